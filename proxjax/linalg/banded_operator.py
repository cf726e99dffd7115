"""A matrix with few nonzero diagonals, whose products are sums of slices."""

import functools
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import static
from proxjax.utils.tree_math import expand_trailing_dims


class BandedOperator(Operator):
    """The product of a matrix A, stored by diagonals, with a vector or with each column of a matrix.

    Attributes:
        diagonals: Entry (k, i) is A[i, i + offsets[k]], or zero outside A.
        bandwidth: See `Operator.bandwidth`.
    """

    diagonals: Array
    offsets: tuple[int, ...] = static()
    column_count: int = static()
    bandwidth: int | None = static(default=None)

    @classmethod
    def from_coo(cls, matrix: Any, bandwidth: int | None) -> Self:
        """Copy a SciPy COO array that has no duplicate entries."""
        offsets, diagonal_indices = np.unique(matrix.col - matrix.row, return_inverse=True)
        diagonals: Any = np.zeros((len(offsets), matrix.shape[0]), matrix.dtype)
        diagonals[diagonal_indices, matrix.row] = matrix.data
        return cls(diagonals, tuple(offsets.tolist()), matrix.shape[1], bandwidth)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.diagonals.shape[1], self.column_count

    def square_entries(self) -> Self:
        return self.replace(diagonals=self.diagonals**2)

    def apply(self, x: Array) -> Array:
        terms = [
            expand_trailing_dims(diagonal, x.ndim) * _shift_rows(x, -offset, self.shape[0])
            for diagonal, offset in zip(self.diagonals, self.offsets, strict=True)
        ]
        return functools.reduce(jnp.add, terms)

    def apply_adjoint(self, u: Array, x: Array) -> Array:
        terms = [
            _shift_rows(expand_trailing_dims(diagonal, u.ndim) * u, offset, self.column_count)
            for diagonal, offset in zip(self.diagonals, self.offsets, strict=True)
        ]
        return functools.reduce(jnp.add, terms)


def _shift_rows(array: Array, offset: int, row_count: int) -> Array:
    """Return `row_count` rows, of which row i + `offset` is row i of `array`, and the others are zero."""
    padding = [(offset, row_count - len(array) - offset, 0)] + [(0, 0, 0)] * (array.ndim - 1)
    return lax.pad(array, np.zeros((), array.dtype), padding)
