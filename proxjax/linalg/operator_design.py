"""The design matrices that store no entries: the identity, and a linear function."""

import math
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.linalg.design import Design
from proxjax.linalg.linear_operator import LinearOperator
from proxjax.utils.pytree import static

# The number of random sign vectors that estimate the column norms: the bits of one uint16 for each row.
_PROBE_COUNT = 16
# With that many probes, 99.9% of the estimates are within this factor of the squared norm.
_ESTIMATE_ERROR_FACTOR = 4


class MatrixFreeDesign(Design):
    """A design that maps an x of any shape to a vector. It has only products, so it allows no working sets."""

    x_shape: tuple[int, ...] = static()
    row_count: int = static()
    working_dtype: np.dtype = static()

    is_matrix_free: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, math.prod(self.input_shape)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.x_shape

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(jax.dtypes.canonicalize_dtype(self.working_dtype))

    @property
    def is_dense(self) -> bool:
        return False

    def take_columns(self, indices: Array) -> Self:
        raise NotImplementedError("A loss can be restricted to some coordinates only if its X is a matrix.")

    def shift_columns(self, weights: Array | None) -> Self:
        return self

    def estimate_gram_diagonal(self, weights: Array, centered: bool) -> Array:
        """Return the diagonal of XᵀWX to within a small factor, of the centered columns if `centered` is true."""
        raise NotImplementedError


class IdentityDesign(MatrixFreeDesign):
    """The identity matrix."""

    def matvec(self, x: Array) -> Array:
        return x.ravel()

    def rmatvec(self, r: Array) -> Array:
        return r.reshape(self.input_shape)

    def square_entries(self) -> Self:
        return self

    def estimate_gram_diagonal(self, weights: Array, centered: bool) -> Array:
        return self.rmatvec(weights * (1 - weights / jnp.sum(weights)) if centered else weights)


class OperatorDesign(MatrixFreeDesign):
    """The matrix of a linear function, with its output flattened."""

    operator: LinearOperator

    has_user_code: ClassVar[bool] = True

    def matvec(self, x: Array) -> Array:
        # Without the barrier, XLA fuses a stencil with its adjoint, and so evaluates it again for each tap.
        return lax.optimization_barrier(self.operator.apply(x)).ravel()

    def rmatvec(self, r: Array) -> Array:
        return jax.vjp(self.matvec, jnp.zeros(self.input_shape, r.dtype))[1](r)[0]

    def estimate_gram_diagonal(self, weights: Array, centered: bool) -> Array:
        """Average (Xᵀ√W·z)² over random signs z, and move each entry toward the mean by up to its sampling error.

        A convolution thereby gets one value for all coordinates, and columns in different units keep their scales.
        """
        weights = lax.stop_gradient(weights)
        random_bits = jnp.asarray(
            np.random.default_rng(0).integers(2**_PROBE_COUNT, size=len(weights), dtype=np.uint16)
        )
        design = lax.stop_gradient(self)

        def add_probe(index: Array, total: Array) -> Array:
            probe = jnp.where((random_bits >> index.astype(np.uint16)) & 1, 1, -1) * jnp.sqrt(weights)
            if centered:
                probe -= weights * (jnp.sum(probe) / jnp.sum(weights))
            return total + jnp.square(design.rmatvec(probe))

        estimate = lax.fori_loop(0, _PROBE_COUNT, add_probe, jnp.zeros(self.input_shape, weights.dtype)) / _PROBE_COUNT
        return jnp.clip(jnp.mean(estimate), estimate / _ESTIMATE_ERROR_FACTOR, estimate * _ESTIMATE_ERROR_FACTOR)
