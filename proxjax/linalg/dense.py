"""A design matrix with every entry stored."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from proxjax.linalg.design import Design
from proxjax.linalg.host_matrix import DenseHostMatrix
from proxjax.utils.pytree import static
from proxjax.utils.sharding import get_mesh
from proxjax.utils.tree_math import expand_trailing_dims, matmul

MAX_GRAM_DIMENSION = 2048
"""A Gram matrix of this dimension fills a 32 MB cache. A larger one is read no faster than X."""

# Up to this dimension, one product with the Gram matrix beats two with X even if X has few rows.
_SMALL_GRAM_DIMENSION = 128
# A larger X accumulates its Gram matrix over blocks of rows that fit in the cache.
_MAX_UNBLOCKED_ENTRIES = 2**21
_ROWS_PER_BLOCK = 1024


class DenseDesign(Design):
    """A dense matrix in the memory order of its input, because transposing costs more than it saves.

    Attributes:
        matrix: X, or Xᵀ if `transposed` is true.
        working_dtype: The dtype to which the entries are converted as they are read, if `matrix` has another.
    """

    matrix: Array
    transposed: bool = static(default=False)
    working_dtype: np.dtype | None = static(default=None)

    @property
    def shape(self) -> tuple[int, int]:
        row_count, column_count = self.matrix.shape
        return (column_count, row_count) if self.transposed else (row_count, column_count)

    @property
    def dtype(self) -> np.dtype:
        if self.working_dtype is None:
            return self.matrix.dtype
        return np.dtype(jax.dtypes.canonicalize_dtype(self.working_dtype))

    def _convert(self, entries: Array) -> Array:
        return jnp.asarray(entries, None if self.working_dtype is None else self.dtype)

    def _replace_matrix(self, matrix: Array) -> Self:
        return self.replace(matrix=matrix, working_dtype=None)

    @property
    def supports_gram(self) -> bool:
        n, p = self.shape
        return p <= min(MAX_GRAM_DIMENSION, max(2 * n, _SMALL_GRAM_DIMENSION))

    def _contract(self, operand: Array, axis: int) -> Array:
        """Contract the first axis of `operand` with `axis` of the stored matrix."""
        if axis == 0:
            return matmul(operand.T, self._convert(self.matrix)).T
        return matmul(self._convert(self.matrix), operand)

    def to_array(self) -> Array:
        return self._convert(self.matrix.T if self.transposed else self.matrix)

    def to_host_matrix(self) -> DenseHostMatrix:
        matrix = np.asarray(self.matrix)
        return DenseHostMatrix(matrix.T if self.transposed else matrix, self.dtype)

    def matvec(self, x: Array) -> Array:
        return self._contract(x, 0 if self.transposed else 1)

    def rmatvec(self, r: Array) -> Array:
        # Without the barrier, XLA moves the batch axis of this product to the front, which can halve its speed.
        return lax.optimization_barrier(self._contract(r, 1 if self.transposed else 0))

    def square_entries(self) -> Self:
        return self._replace_matrix(jnp.square(self._convert(self.matrix)))

    def take_columns(self, indices: Array) -> Self:
        columns = jnp.take(self.matrix, indices, axis=0 if self.transposed else 1, mode="clip")
        # Products are faster with each column contiguous.
        return type(self)(self._convert(columns if self.transposed else columns.T), transposed=True)

    def shift_columns(self, weights: Array | None) -> Self:
        shifted = self._subtract_row(self._get_reference_row(weights))
        weights = jnp.ones(self.shape[0], self.dtype) if weights is None else weights
        return shifted._subtract_row(shifted.rmatvec(weights) / jnp.sum(weights))

    def rmatvec_shifted(self, r: Array, weights: Array | None) -> Array:
        reference_row = self._get_reference_row(weights)[None]
        return self._sum_row_blocks(lambda rows, r: matmul(r.T, rows - reference_row).T, r)

    def _get_reference_row(self, weights: Array | None) -> Array:
        """Return a row of positive weight. Subtracting it makes a constant column exactly zero."""
        return self.to_array()[0 if weights is None else jnp.argmax(weights)]

    def _subtract_row(self, row: Array) -> Self:
        return self._replace_matrix(self._convert(self.matrix) - jnp.expand_dims(row, 1 if self.transposed else 0))

    def compute_gram(self, weights: Array | None, centered: bool) -> Array:
        weights = jnp.ones(self.shape[0], self.dtype) if weights is None else weights
        if not centered:
            return self._sum_row_blocks(_compute_weighted_gram, weights)
        reference_row = self._get_reference_row(weights)[None]
        mean = self._sum_row_blocks(lambda rows, w: matmul(w, rows - reference_row), weights) / jnp.sum(weights)
        return self._sum_row_blocks(
            lambda rows, w: _compute_weighted_gram(rows - reference_row - mean[None], w), weights
        )

    def _sum_row_blocks(self, compute_term: Callable[[Array, Array], Array], weights: Array) -> Array:
        """Sum `compute_term(rows, row_weights)` over blocks of rows, so that X is never copied in full."""
        n, p = self.shape
        if n * p <= _MAX_UNBLOCKED_ENTRIES or n <= _ROWS_PER_BLOCK or get_mesh(self):
            return compute_term(self.to_array(), weights)

        def process_block(first_row: ArrayLike) -> Array:
            # The last block overlaps the one before it, and gives the repeated rows weight 0.
            row_offset = jnp.minimum(first_row, n - _ROWS_PER_BLOCK)
            is_new_row = row_offset + jnp.arange(_ROWS_PER_BLOCK) >= first_row
            rows = lax.dynamic_slice_in_dim(self.matrix, row_offset, _ROWS_PER_BLOCK, int(self.transposed))
            row_weights = expand_trailing_dims(is_new_row, weights.ndim) * lax.dynamic_slice_in_dim(
                weights, row_offset, _ROWS_PER_BLOCK
            )
            return compute_term(self._convert(rows.T if self.transposed else rows), row_weights)

        initial_total = jnp.zeros_like(jax.eval_shape(process_block, 0))
        first_rows = np.arange(0, n, _ROWS_PER_BLOCK)
        return lax.scan(lambda total, row: (total + process_block(row), None), initial_total, first_rows)[0]


def _compute_weighted_gram(X: Array, weights: Array) -> Array:
    return matmul(X.T * weights[None], X)
