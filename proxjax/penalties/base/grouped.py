"""The base class of penalties on labeled groups of coordinates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from proxjax.linalg.iterates import EMPTY_INDEX
from proxjax.penalties.base.blockwise import BlockwisePenalty
from proxjax.penalties.base.labels import collect_labels, find_label_indices, get_row_labels
from proxjax.penalties.base.parameters import (
    Coordinates,
    Parameter,
    take_coordinates,
    to_index,
    validate_entrywise_shape,
    validate_penalty_weights,
)
from proxjax.utils.tracing import get_array_namespace, is_traced
from proxjax.utils.tree_math import expand_trailing_dims


def _rank_labels(labels: Parameter) -> tuple[Parameter, Parameter]:
    """Return the sorted distinct labels, padded to `labels.size` if traced, and each label's index among them."""
    if is_traced(labels):
        distinct_labels, indices = jnp.unique(labels, return_inverse=True, size=labels.size)
    else:
        distinct_labels, indices = np.unique(labels, return_inverse=True)
    return distinct_labels, indices.reshape(labels.shape).astype(np.int32)


def _encode_groups(groups: ArrayLike) -> tuple[Parameter, Parameter]:
    """Validate `groups`, and return its sorted distinct labels and the group index of each coordinate."""
    try:
        # With dtype object, NumPy does not convert the numbers and NaNs in a list of strings to strings.
        dtype = object if isinstance(groups, list | tuple) else None
        labels = jnp.asarray(groups) if is_traced(groups) else np.asarray(groups, dtype)
        distinct_labels, group_indices = _rank_labels(labels)
        has_missing_labels = not is_traced(labels) and bool(np.any(distinct_labels != distinct_labels))
    except (TypeError, ValueError) as error:
        raise ValueError(f"groups must hold one label for each coordinate, all of one sortable type: {error}") from None
    if not labels.ndim or not labels.size or isinstance(distinct_labels[0], list):
        raise ValueError("groups must hold one label for each coordinate, not a group size or lists of members.")
    if has_missing_labels:
        raise ValueError("groups has missing labels. Give each such coordinate a group of its own.")
    return distinct_labels, group_indices


def _validate_group_weights(weights: ArrayLike | None, distinct_labels: Parameter) -> Parameter | None:
    """Return one weight for each of `distinct_labels`, in that order."""
    values = validate_penalty_weights(weights)
    if values is None:
        return None
    group_count = len(distinct_labels)
    if values.ndim == 0:
        return values * np.ones(group_count, values.dtype)
    if weight_labels := get_row_labels(weights):
        # Traced labels are unknown, but their order is the sorted one.
        expected = np.unique(np.array(weight_labels, object)) if is_traced(distinct_labels) else distinct_labels
        values = values[find_label_indices("weights", weight_labels, expected.tolist(), "the group labels")]
    if is_traced(distinct_labels):
        group_count = values.size
    if values.shape != (group_count,):
        raise ValueError(f"weights must have one entry for each of {group_count} groups, not shape {values.shape}.")
    return values


class GroupPenalty(BlockwisePenalty):
    """A penalty whose blocks are given by a field `groups`, which holds the group index of each entry or row.

    `groups` is a leaf, so new labels cause no recompilation. A trace therefore does not know the number of groups.
    Without weights it allocates one group for each label, and the unused groups are empty.
    """

    if TYPE_CHECKING:  # Not a field, so that each subclass lists its fields in the order of its signature.

        @property
        def groups(self) -> Parameter: ...

    def _set_groups(self, groups: ArrayLike, weights: ArrayLike | None) -> None:
        """Validate and assign `groups` and `weights` during construction."""
        distinct_labels, group_indices = _encode_groups(groups)
        self._set_fields(
            groups=group_indices,
            weights=_validate_group_weights(weights, distinct_labels),
            _labels=collect_labels(groups=groups),
        )

    @property
    def _group_count(self) -> int:
        if self.weights is not None:
            return len(self.weights)
        return self.groups.size if is_traced(self.groups) else int(np.asarray(self.groups).max()) + 1

    def _reduce_groups(
        self, reduce_axes: Callable[..., Array], reduce_segments: Callable[..., Array], entries: Array
    ) -> Array:
        unlabeled_axes = tuple(range(self.groups.ndim, entries.ndim))
        values = reduce_axes(entries, axis=unlabeled_axes)
        return reduce_segments(values.ravel(), self.groups.ravel(), self._group_count)

    def _sum_blocks(self, entries: Array) -> Array:
        return self._reduce_groups(jnp.sum, jax.ops.segment_sum, entries)

    def _compute_block_maxima(self, entries: Array) -> Array:
        return self._reduce_groups(jnp.max, jax.ops.segment_max, entries)

    def _broadcast_blocks(self, block_values: Parameter, ndim: int) -> Array:
        # If traced labels outnumber the weights, the fill value NaN reports it.
        values = jnp.asarray(block_values).at[self.groups].get(mode="fill", wrap_negative_indices=False)
        return expand_trailing_dims(values, ndim)

    def _compute_block_curvature(self, curvature: Array) -> Array:
        return self._broadcast_blocks(self._compute_block_maxima(curvature), curvature.ndim)

    def _has_symmetric_groups(self) -> bool:
        if self.groups.ndim != 2:
            return False
        return is_traced(self.groups) or np.array_equal(self.groups, np.transpose(self.groups))

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if symmetric and not self._has_symmetric_groups():
            raise ValueError(
                f"{type(self).__name__} keeps a matrix symmetric only if groups is a symmetric matrix of labels."
            )
        validate_entrywise_shape("groups", self.groups, shape, symmetric=False)

    @property
    def has_critical_lambdas(self) -> bool:
        return True

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        groups, group_count = np.asarray(self.groups), self._group_count
        squared_norms = [np.bincount(groups, row, group_count) for row in self._sum_squared_dual_entries(grad).T]
        lambdas = self._compute_critical_block_lambdas(np.stack(squared_norms).T)
        lambdas[groups[support_mask]] = np.inf
        return np.take(lambdas.T, groups, axis=1).T

    def restrict(self, S: Coordinates) -> Self:
        indices = to_index(S, len(self.groups))[0]
        # Unused working-set entries form their own group. In a nonzero group they could never be replaced.
        is_unused = expand_trailing_dims(indices == EMPTY_INDEX, self.groups.ndim)
        xp = get_array_namespace(self.groups, indices)
        labels = xp.where(is_unused, EMPTY_INDEX, take_coordinates(self.groups, (indices,)))
        present_groups, groups = _rank_labels(labels)
        if self.weights is None:
            return self.replace(groups=groups)
        # One weight for each coordinate gives every working set of this capacity the same shapes.
        present_groups = xp.pad(present_groups, (0, labels.size - len(present_groups)))
        weights = get_array_namespace(self.weights, present_groups).asarray(self.weights)
        return self.replace(groups=groups, weights=weights[present_groups])

    def supports_restriction(self, index_ndim: int) -> bool:
        return index_ndim == 1 and self.groups.ndim == 1
