"""The interface of a design matrix: what a regression loss needs from X, whatever its storage format."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.linalg.host_matrix import HostMatrix
from proxjax.utils.pytree import Pytree
from proxjax.utils.tree_math import matmul


class Design(Pytree):
    """An n × p matrix X."""

    _caches_float32_leaves: ClassVar[bool] = True

    is_matrix_free: ClassVar[bool] = False
    """Whether this is a `MatrixFreeDesign`."""

    has_user_code: ClassVar[bool] = False
    """Whether a product runs a user's function."""

    @property
    def shape(self) -> tuple[int, int]:
        """(n, p)."""
        raise NotImplementedError

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of an x for which Xx is a vector."""
        return self.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the entries."""
        raise NotImplementedError

    @property
    def supports_gram(self) -> bool:
        """Whether products with XᵀX cost less than those with X. `compute_gram` and `rmatvec_shifted` then exist."""
        return False

    @property
    def is_dense(self) -> bool:
        """Whether every entry is stored."""
        return True

    def to_array(self) -> Array:
        """Return the matrix with every entry stored."""
        raise NotImplementedError

    def to_host_matrix(self) -> HostMatrix:
        """Return a view of a concrete matrix for NumPy."""
        raise NotImplementedError

    def matvec(self, x: Array) -> Array:
        """Return Xx, for a vector or a matrix `x`."""
        raise NotImplementedError

    def rmatvec(self, r: Array) -> Array:
        """Return Xᵀr, for a vector or a matrix `r`."""
        raise NotImplementedError

    def square_entries(self) -> Self:
        """Return the matrix of squared entries."""
        raise NotImplementedError

    def take_columns(self, indices: Array) -> Self:
        """Return the matrix of the columns at `indices`."""
        raise NotImplementedError

    def shift_columns(self, weights: Array | None) -> Self:
        """Subtract a constant from each column whose weighted mean may greatly exceed its standard deviation.

        With an intercept this changes no fit, and it avoids cancellation. Rows of weight 0 become arbitrary.
        """
        raise NotImplementedError

    def rmatvec_shifted(self, r: Array, weights: Array | None) -> Array:
        """Return Xᵀr for an `r` that sums to zero, free of the cancellation that large column means cause."""
        raise NotImplementedError

    def compute_gram(self, weights: Array | None, centered: bool) -> Array:
        """Return XᵀWX, of the centered columns if `centered` is true."""
        raise NotImplementedError


def center(array: Any, weights: Any) -> Any:
    """Subtract the weighted mean along the first axis. Subtracting a row first makes a constant column exactly 0."""
    xp = np if isinstance(array, np.ndarray) and not isinstance(weights, jax.Array) else jnp
    shifted = array - (array[0] if weights is None else xp.asarray(array)[weights.argmax()])
    shifted -= shifted.mean(axis=0) if weights is None else matmul(weights, shifted) / weights.sum()
    return shifted
