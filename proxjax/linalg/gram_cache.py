"""The Gram matrix of a working set in host memory, of which only the rows of new coordinates are computed."""

from collections.abc import Callable

import numpy as np

from proxjax.linalg.iterates import EMPTY_INDEX
from proxjax.utils.transfer import pad_aligned


def find_changed_entries(old_indices: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the entries of a working set that hold another coordinate than before. It may have grown."""
    is_changed = indices[:, 0] != EMPTY_INDEX
    is_changed[: len(old_indices)] &= (old_indices != indices[: len(old_indices)]).any(axis=1)
    return np.flatnonzero(is_changed)


class GramCache:
    """A symmetric matrix with one row for each entry of a working set. The rows of unused entries are zero."""

    def __init__(self, dtype: np.dtype, index_ndim: int = 1) -> None:
        self._indices = np.empty((0, index_ndim), np.int32)
        self._matrix = np.empty((0, 0), dtype)

    def update(self, indices: np.ndarray, compute_rows: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the matrix for `indices`, in a buffer that the next call overwrites.

        Args:
            indices: The working set. An entry that has been used never becomes unused.
            compute_rows: Maps the positions of some entries to a new array of their rows.
        """
        if len(indices) > len(self._matrix):
            self._matrix = pad_aligned(self._matrix, (len(indices), len(indices)))
        changed = find_changed_entries(self._indices, indices)
        if len(changed):
            rows = compute_rows(changed)
            rows[:, indices[:, 0] == EMPTY_INDEX] = 0
            self._matrix[changed] = rows
            self._matrix[:, changed] = rows.T
        self._indices = indices
        return self._matrix
