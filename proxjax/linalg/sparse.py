"""A design matrix with only its nonzero entries stored."""

import functools
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy  # It imports each subpackage on first use.
from jax import Array, lax

from proxjax.linalg.design import Design
from proxjax.linalg.host_matrix import SparseHostMatrix
from proxjax.utils.buckets import round_up_to_bucket
from proxjax.utils.pytree import static
from proxjax.utils.transfer import pad_aligned
from proxjax.utils.tree_math import expand_trailing_dims

# Segments take the first of these widths whose padding is at most `_MAX_PADDING_RATIO` times the stored entries.
_SEGMENT_WIDTHS = (4, 2, 1)
_MAX_PADDING_RATIO = 0.5
# A number of segments is rounded up to this many significant bits, which adds at most 25%.
_SEGMENT_COUNT_BITS = 3
# A fit, such as that of a fold, is expected to give at least this fraction of the rows a positive weight.
_MIN_TRAINING_FRACTION = 0.25
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class SparseDesign(Design):
    """A sparse matrix as fixed-width segments of its columns, sorted by column, as in sliced ELLPACK.

    Xᵀr then sums each segment before the slow scatter. Zeros pad the last segment of each column, and the number of
    segments is rounded up so that similar sizes share a compiled program.

    Attributes:
        values: Shape (segments, width).
        row_indices: The row of each value.
        column_indices: The column of each segment.
        column_offsets: The first segment of each column, and the end of the last column.
        row_count: n.
        segment_count_bounds: Increasing pairs of a number of columns and a bound on their number of segments.
        has_dense_columns: Whether some column may be nonzero in every row that a fit uses.
    """

    values: Array
    row_indices: Array
    column_indices: Array
    column_offsets: Array
    row_count: int = static()
    segment_count_bounds: tuple[tuple[int, int], ...] = static()
    has_dense_columns: bool = static()

    @classmethod
    def from_csc(cls, X: Any, is_bucketed: bool = False) -> Self:
        """Copy a canonical CSC array.

        Args:
            is_bucketed: Whether to pad more, so that unrelated working sets share a compiled program. The result does
                not support `take_columns`.
        """
        n, p = X.shape
        entry_counts = np.diff(X.indptr)
        width = next(w for w in _SEGMENT_WIDTHS if np.sum(-entry_counts % w) <= _MAX_PADDING_RATIO * X.nnz)
        padding_counts = -entry_counts % width
        segment_counts = (entry_counts + padding_counts) // width
        bounds = () if is_bucketed else _compute_segment_count_bounds(segment_counts)
        segment_count = round_up_to_bucket(int(segment_counts.sum())) if is_bucketed else bounds[-1][1]
        is_stored = np.repeat(np.tile([True, False], p), np.stack([entry_counts, padding_counts], axis=1).ravel())

        def arrange_in_segments(entries: np.ndarray) -> Any:
            padded = pad_aligned(entries[:0], (segment_count * width,))
            padded[: len(is_stored)][is_stored] = entries[: X.nnz]
            return padded.reshape(segment_count, width)

        column_indices: Any = pad_aligned(np.repeat(np.arange(p, dtype=np.int32), segment_counts), (segment_count,))
        column_offsets: Any = np.cumulative_sum(segment_counts, include_initial=True, dtype=np.int32)
        return cls(
            values=arrange_in_segments(X.data),
            row_indices=arrange_in_segments(X.indices.astype(np.int32, copy=False)),
            column_indices=column_indices,
            column_offsets=column_offsets,
            row_count=n,
            segment_count_bounds=bounds,
            has_dense_columns=_has_dense_columns(X),
        )

    @classmethod
    def view_csc(cls, X: Any) -> Self:
        """Share the arrays of a canonical CSC array, as segments of width 1."""
        entry_counts = np.diff(X.indptr)
        column_indices: Any = np.repeat(np.arange(X.shape[1], dtype=np.int32), entry_counts)
        return cls(
            values=X.data[: X.nnz, None],
            row_indices=X.indices[: X.nnz, None].astype(np.int32, copy=False),
            column_indices=column_indices,
            column_offsets=X.indptr.astype(np.int32, copy=False),
            row_count=X.shape[0],
            segment_count_bounds=_compute_segment_count_bounds(entry_counts),
            has_dense_columns=_has_dense_columns(X),
        )

    def to_csc(self) -> Any:
        """Return a CSC array that shares the arrays of a concrete matrix. The padding becomes explicit zeros."""
        offsets = np.asarray(self.column_offsets) * np.int32(self.values.shape[1])
        entries, rows = (np.asarray(array).ravel()[: offsets[-1]] for array in (self.values, self.row_indices))
        return scipy.sparse.csc_array((entries, rows, offsets), self.shape)

    def to_host_matrix(self) -> SparseHostMatrix:
        return SparseHostMatrix(self.to_csc())

    @property
    def is_dense(self) -> bool:
        return False

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, self.column_offsets.shape[0] - 1

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def to_array(self) -> Array:
        return jnp.zeros(self.shape, self.dtype).at[self.row_indices, self.column_indices[:, None]].add(self.values)

    def matvec(self, x: Array) -> Array:
        terms = expand_trailing_dims(self.values, x.ndim + 1) * _gather(x, self.column_indices)[:, None]
        return _scatter_add(self.row_count, self.row_indices, terms)

    def rmatvec(self, r: Array) -> Array:
        pairs = zip(self.values.T, self.row_indices.T, strict=True)
        terms = [expand_trailing_dims(values, r.ndim) * _gather(r, rows) for values, rows in pairs]
        return _scatter_add(self.shape[1], self.column_indices, functools.reduce(jnp.add, terms))

    def square_entries(self) -> Self:
        return self.replace(values=jnp.square(self.values))

    def take_columns(self, indices: Array) -> Self:
        source_offsets = jnp.asarray(self.column_offsets)
        segment_counts = jnp.where(indices < 0, 0, source_offsets[indices + 1] - source_offsets[indices])
        column_offsets = jnp.cumulative_sum(segment_counts, include_initial=True, dtype=jnp.int32)
        bounds = self.segment_count_bounds
        segment_count = next(bound for count, bound in bounds if count >= len(indices)) if len(indices) else 0
        column_indices = jnp.repeat(
            lax.iota(jnp.int32, len(indices)), segment_counts, total_repeat_length=segment_count
        )
        output_index = lax.iota(jnp.int32, segment_count)
        source_index = output_index + (source_offsets[indices] - column_offsets[:-1])[column_indices]
        values = jnp.take(self.values, source_index, axis=0, mode="clip")
        return self.replace(
            values=jnp.where(output_index[:, None] < column_offsets[-1], values, 0),
            row_indices=jnp.take(self.row_indices, source_index, axis=0, mode="clip"),
            column_indices=column_indices,
            column_offsets=column_offsets,
            segment_count_bounds=tuple((count, min(bound, segment_count)) for count, bound in bounds),
        )

    def shift_columns(self, weights: Array | None) -> Self:
        """Center the columns that are nonzero in every row of positive weight, which adds no entry.

        The mean of any other column is at most √n standard deviations.
        """
        if not self.has_dense_columns:
            return self
        weights = jnp.ones(self.row_count, self.dtype) if weights is None else weights
        is_used_row = weights > 0
        is_counted = (self.values != 0) & _gather(is_used_row, self.row_indices)
        entry_counts = _scatter_add(self.shape[1], self.column_indices, jnp.sum(is_counted, axis=1))
        is_dense = _gather(entry_counts == jnp.sum(is_used_row), self.column_indices)
        is_shifted = is_counted & is_dense[:, None]

        def subtract_weighted_sums(design: Self, row_weights: Array) -> Self:
            shifts = _gather(design.rmatvec(row_weights), self.column_indices)[:, None]
            return design.replace(values=jnp.where(is_shifted, design.values - shifts, design.values))

        # Subtracting one row first makes a constant column exactly zero.
        reference_row_indicator = jnp.zeros_like(weights).at[jnp.argmax(weights)].set(1)
        return subtract_weighted_sums(subtract_weighted_sums(self, reference_row_indicator), weights / jnp.sum(weights))


def _gather(array: Array, indices: Array) -> Array:
    return jnp.asarray(array).at[indices].get(**_IN_BOUNDS)


def _scatter_add(length: int, indices: Array, terms: Array) -> Array:
    return jnp.zeros((length, *terms.shape[indices.ndim :]), terms.dtype).at[indices].add(terms, **_IN_BOUNDS)


def _has_dense_columns(X: Any) -> bool:
    return bool(np.diff(X.indptr).max(initial=0) > _MIN_TRAINING_FRACTION * X.shape[0])


def _compute_segment_count_bounds(segment_counts: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Return `SparseDesign.segment_count_bounds` for the working-set capacities, 2ᵏ and 3·2ᵏ."""
    p = len(segment_counts)
    cumulative_segment_counts = np.cumsum(np.sort(segment_counts)[::-1])
    column_counts = sorted({min(base << exponent, p) for base in (2, 3) for exponent in range(p.bit_length())})
    return tuple(
        (count, round_up_to_bucket(int(cumulative_segment_counts[count - 1]), _SEGMENT_COUNT_BITS))
        for count in column_counts
    )
