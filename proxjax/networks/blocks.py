"""Computations on a few columns at a time. Their temporary arrays stay in the cache, and Ctrl-C ends them soon."""

from collections.abc import Callable

import numpy as np

# A block has about this many values.
_BLOCK_VALUE_COUNT = 2**16
# This many float64 columns of a row-major table fill a cache line.
_MIN_BLOCK_COLUMN_COUNT = 8


def map_column_blocks(function: Callable[[np.ndarray], np.ndarray], table: np.ndarray) -> np.ndarray:
    """Return `function(table)` in column-major order, for a `function` that maps each column to a column of floats."""
    row_count, column_count = table.shape
    block_size = max(_MIN_BLOCK_COLUMN_COUNT, _BLOCK_VALUE_COUNT // row_count)
    result = np.empty((0, column_count))
    for start in range(0, column_count, block_size):
        block = slice(start, start + block_size)
        values = function(np.asfortranarray(table[:, block]))
        if not start:
            result = np.empty((len(values), column_count), order="F")
        result[:, block] = values
    return result
