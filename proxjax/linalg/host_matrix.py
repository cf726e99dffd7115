"""A design matrix in host memory, which NumPy and SciPy read in place.

XLA shares a host buffer only at an alignment that NumPy's allocations lack, and compiles a program for each shape.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from proxjax.utils.parallel import raise_if_cancelled

# A converted tile of this shape takes 2 MB, and so stays in the cache for its product.
_TILE_SHAPE = (256, 1024)
# One product with a larger matrix would delay a KeyboardInterrupt by more than a second.
_MAX_UNTILED_ENTRIES = 2**28
# A Gram matrix accumulates over blocks of this many entries, which amortizes the update of the matrix.
_GRAM_BLOCK_ENTRIES = 2**19
_MIN_GRAM_BLOCK_ROWS = 1024


class HostMatrix:
    """An n × p matrix X. Its methods compute in `dtype`, whatever the dtype of the stored entries."""

    shape: tuple[int, int]
    dtype: np.dtype

    def premultiply(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows @ X`, for `rows` of shape (k, n)."""
        raise NotImplementedError

    def take_columns(self, indices: np.ndarray) -> Any:
        """Return a copy of the columns at `indices`: an array, or a CSC array if X is sparse."""
        raise NotImplementedError

    def take_rows(self, rows: slice) -> np.ndarray:
        """Return some rows as an array, which may be a view in another dtype."""
        raise NotImplementedError

    def count_entries(self, indices: np.ndarray) -> int:
        """Return the number of stored entries in the columns at `indices`."""
        return self.shape[0] * len(indices)

    def multiply_by_sparse(self, x: np.ndarray) -> np.ndarray:
        """Return `X @ x`, from only the columns at which `x`, of shape (p,) or (p, k), is nonzero."""
        support = np.flatnonzero(x.reshape(len(x), -1).any(axis=1))
        product = np.zeros((self.shape[0], *x.shape[1:]), self.dtype)
        for offset in range(0, len(support), _TILE_SHAPE[0]):
            indices = support[offset : offset + _TILE_SHAPE[0]]
            product += self.take_columns(indices) @ x[indices]
        return product

    def compute_column_means(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted means. That of a column which is constant over the positive weights is exact."""
        mean = self.premultiply(weights[None] / weights.sum())[0]
        row_index = int(np.argmax(weights))
        reference = self.take_rows(slice(row_index, row_index + 1))[0].astype(self.dtype)
        rounding_error = math.sqrt(len(weights)) * np.finfo(self.dtype).eps * np.abs(mean)
        return np.where(np.abs(mean - reference) <= rounding_error, reference, mean)

    def iterate_row_blocks(self, shift: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of rows, minus the row `shift`, in a reused buffer."""
        n, p = self.shape
        rows_per_block = min(max(_GRAM_BLOCK_ENTRIES // p, _MIN_GRAM_BLOCK_ROWS), n)
        buffer = np.empty_like(self.take_rows(slice(rows_per_block)), self.dtype, subok=False)
        for row_offset in range(0, n, rows_per_block):
            rows = slice(row_offset, min(row_offset + rows_per_block, n))
            yield rows, np.subtract(self.take_rows(rows), shift, out=buffer[: rows.stop - row_offset])


class DenseHostMatrix(HostMatrix):
    """A NumPy array or a memory map, in any real dtype and memory order."""

    def __init__(self, matrix: np.ndarray, dtype: np.dtype) -> None:
        self.shape = (matrix.shape[0], matrix.shape[1])
        self.dtype = dtype
        self._matrix = matrix
        self._is_column_major = abs(matrix.strides[0]) < abs(matrix.strides[1])

    def iterate_tiles(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield the rows, the columns and a converted copy of each tile, in the order of memory."""
        stored = self._matrix.T if self._is_column_major else self._matrix
        width = min(_TILE_SHAPE[1], stored.shape[1])
        height = _TILE_SHAPE[0] * _TILE_SHAPE[1] // width
        for row, column in itertools.product(range(0, len(stored), height), range(0, stored.shape[1], width)):
            rows, columns = slice(row, row + height), slice(column, column + width)
            raise_if_cancelled()
            tile = stored[rows, columns].astype(self.dtype)
            yield (columns, rows, tile.T) if self._is_column_major else (rows, columns, tile)

    def premultiply(self, rows: np.ndarray) -> np.ndarray:
        matrix = self._matrix
        is_blas_layout = matrix.dtype == self.dtype and min(matrix.strides) == matrix.itemsize and matrix.flags.aligned
        if is_blas_layout and matrix.size <= _MAX_UNTILED_ENTRIES:
            return rows @ matrix
        product = np.zeros((len(rows), self.shape[1]), self.dtype)
        for tile_rows, tile_columns, tile in self.iterate_tiles():
            product[:, tile_columns] += rows[:, tile_rows] @ tile
        return product

    def take_columns(self, indices: np.ndarray) -> np.ndarray:
        # `np.take` is faster across rows, but it would first copy an array that is not contiguous.
        matrix = self._matrix
        columns = np.take(matrix, indices, axis=1) if matrix.flags.c_contiguous else matrix[:, indices]
        return columns.astype(self.dtype, copy=False)

    def take_rows(self, rows: slice) -> np.ndarray:
        return self._matrix[rows]


class SparseHostMatrix(HostMatrix):
    """A SciPy array in CSC format."""

    def __init__(self, matrix: Any) -> None:
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        self._matrix = matrix
        self._transpose = matrix.T

    def premultiply(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._transpose @ rows.T).T)

    def take_columns(self, indices: np.ndarray) -> Any:
        columns = self._matrix[:, indices]
        columns.sum_duplicates()
        return columns

    def count_entries(self, indices: np.ndarray) -> int:
        return int(np.sum(self._matrix.indptr[indices + 1] - self._matrix.indptr[indices]))


class ScaledHostMatrix(HostMatrix):
    """Another matrix with each column divided by its entry of `scales`."""

    def __init__(self, matrix: HostMatrix, scales: np.ndarray) -> None:
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        self._matrix = matrix
        self._scales = scales

    def premultiply(self, rows: np.ndarray) -> np.ndarray:
        return self._matrix.premultiply(rows) / self._scales

    def take_columns(self, indices: np.ndarray) -> Any:
        columns = self._matrix.take_columns(indices)
        if isinstance(columns, np.ndarray):
            columns /= self._scales[indices]
        else:
            columns.data /= np.repeat(self._scales[indices], np.diff(columns.indptr))
        return columns

    def take_rows(self, rows: slice) -> np.ndarray:
        return self._matrix.take_rows(rows) / self._scales

    def count_entries(self, indices: np.ndarray) -> int:
        return self._matrix.count_entries(indices)
