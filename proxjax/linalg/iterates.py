"""The two storage formats of a solver's iterate: coordinate (COO) format and dense."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.linalg.symmetric import SymmetricSparseIterate, symmetrize, tril_index
from proxjax.utils.precision import to_result_type
from proxjax.utils.pytree import Pytree, Tree, static
from proxjax.utils.tracing import get_array_namespace, is_traced
from proxjax.utils.transfer import pad_aligned
from proxjax.utils.tree_math import expand_trailing_dims

EMPTY_INDEX = -1
"""The index of an unused entry of a `SparseIterate`. Its value is zero."""

type Index = tuple[Any, ...]
"""Coordinates in NumPy's convention: one integer array for each indexed axis."""


class VariableSpec(NamedTuple):
    """The shape and dtype of a loss's variable, and what counts as one coordinate of it.

    Attributes:
        index_ndim: The number of leading axes that index a coordinate. For a matrix, 1 means rows and 2 entries.
        is_symmetric: Whether the variable is a symmetric matrix, whose coordinates are its lower triangle.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    index_ndim: int = 1
    is_symmetric: bool = False

    @property
    def coordinate_count(self) -> int:
        """The number of coordinates."""
        if self.is_symmetric:
            return math.comb(self.shape[0] + 1, 2)
        return math.prod(self.shape[: self.index_ndim])

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The shape of one coordinate's value."""
        return self.shape[self.index_ndim :]

    def create_coordinate_mask(self) -> np.ndarray:
        """Return the mask of the indices that are coordinates."""
        return np.tri(self.shape[0], dtype=bool) if self.is_symmetric else np.ones(self.shape[: self.index_ndim], bool)

    def validate_shape(self, name: str, x: Any) -> None:
        """Raise unless `x` has the variable's shape. A different shape could broadcast silently."""
        if x.shape != self.shape:
            raise ValueError(f"{name} must have shape {self.shape}, but its shape is {x.shape}.")


class SparseIterate(Pytree):
    """An iterate in coordinate format with a fixed capacity, or a batch of them along leading axes.

    Concrete iterates are manipulated in NumPy.

    Attributes:
        indices: Shape (..., capacity, index_ndim). In a symmetric matrix, row ≥ column.
        values: Shape (..., capacity, *block_shape).
    """

    indices: Array
    values: Array
    spec: VariableSpec = static()

    @classmethod
    def zeros(cls, spec: VariableSpec, capacity: int) -> Self:
        """Create the zero iterate, with every entry unused."""
        indices: Any = np.full((capacity, spec.index_ndim), EMPTY_INDEX, np.int32)
        values: Any = np.zeros((capacity, *spec.block_shape), spec.dtype)
        return cls(indices, values, spec)

    @classmethod
    def from_dense(cls, x: Array, spec: VariableSpec, capacity: int, pattern: Array | None = None) -> Self:
        """Store `x` at the first `capacity` coordinates where `pattern`, by default `x`, is nonzero."""
        xp = get_array_namespace(x)
        is_nonzero = compute_support_mask(x if pattern is None else pattern, spec)
        if xp is np:
            flat_indices: Any = np.argsort(~is_nonzero.ravel(), kind="stable")[:capacity]
        else:
            flat_indices = lax.top_k(is_nonzero.ravel().astype(jnp.float32), capacity)[1]
        index = xp.unravel_index(flat_indices, is_nonzero.shape)
        indices = xp.where(is_nonzero[index][:, None], xp.stack(index, axis=-1), EMPTY_INDEX).astype(np.int32)
        return cls(indices, gather_values(x, indices), spec).pad_to_capacity(capacity)

    def pad_to_capacity(self, capacity: int) -> Self:
        """Return the same iterate with unused entries appended."""
        if self.indices.shape[-2] == capacity:
            return self
        indices = pad_axis(self.indices, -2, capacity, EMPTY_INDEX)
        values = pad_axis(self.values, -1 - len(self.spec.block_shape), capacity, 0)
        return self.replace(indices=indices, values=values)

    def _scatter(self, shape: tuple[int, ...], index: Index) -> Any:
        """Put the values into zeros at `index`. Unused entries have no effect, wherever they point."""
        batch_shape = self.indices.shape[:-2]
        batch_index = tuple(axis[..., None] for axis in np.indices(batch_shape, sparse=True))
        if is_traced((index, self.values)):
            return jnp.zeros(batch_shape + shape, self.values.dtype).at[batch_index + index].add(self.values)
        result = pad_aligned(np.empty((0,) * len(batch_shape + shape), self.values.dtype), batch_shape + shape)
        values = np.asarray(self.values)
        is_used = np.asarray(self.indices)[..., 0] != EMPTY_INDEX
        result[tuple(np.broadcast_to(axis, is_used.shape)[is_used] for axis in batch_index + index)] = values[is_used]
        # A failed solve has NaN in every entry, even if none is used.
        result[np.isnan(values).any(axis=tuple(range(len(batch_shape), values.ndim)))] = np.nan
        return result

    def to_dense(self) -> Array:
        """Return the iterate as a full array."""
        xp = get_array_namespace(self)
        x = self._scatter(self.spec.shape, tuple(xp.moveaxis(xp.asarray(self.indices), -1, 0)))
        return x + xp.tril(x, -1).mT if self.spec.is_symmetric else x

    def to_user_format(self) -> Array | SymmetricSparseIterate:
        """Return the iterate as an array, or as a `SymmetricSparseIterate`."""
        if not self.spec.is_symmetric:
            return to_result_type(self.to_dense())
        indices = get_array_namespace(self.indices).maximum(self.indices, 0)
        coordinates = tril_index(self.spec.shape[0], indices[..., 0], indices[..., 1])
        values = self._scatter((self.spec.coordinate_count,), (coordinates,))
        return to_result_type(SymmetricSparseIterate.from_fields(values=values, mask=values != 0))

    def get_nonzeros(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return the indices and values of the nonzero entries, in row-major order."""
        values = np.asarray(self.values)
        positions = np.nonzero(values)
        batch_ndim = self.indices.ndim - 2
        coordinates = np.asarray(self.indices)[positions[: batch_ndim + 1]].T.astype(int)
        is_used = coordinates[0] != EMPTY_INDEX  # A failed solve has NaN in unused entries too.
        index = np.array([*positions[:batch_ndim], *coordinates, *positions[batch_ndim + 1 :]])[:, is_used]
        order = np.lexsort(index[::-1])
        return tuple(index[:, order]), values[positions][is_used][order]


class DenseIterate(Pytree):
    """An iterate with every coordinate stored, or a batch of them. It has the accessors of `SparseIterate`."""

    values: Tree
    is_symmetric: bool = static(default=False)

    def to_dense(self) -> Tree:
        """Return the iterate as a full array, or a pytree of them."""
        return self.values

    def to_user_format(self) -> Tree:
        """Return the iterate as a pytree of arrays, or as a `SymmetricSparseIterate`."""
        if self.is_symmetric:
            return to_result_type(SymmetricSparseIterate.pack(symmetrize(self.values)).dropzeros())
        return to_result_type(jax.tree.map(lambda leaf: leaf.copy(), self.values))

    def get_nonzeros(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return the indices and values of the nonzero entries, in row-major order."""
        if not jax.tree_util.all_leaves([self.values]):
            raise TypeError("get_nonzeros needs a variable that is one array, but x is a pytree. Read x instead.")
        values = np.tril(self.values) if self.is_symmetric else np.atleast_1d(self.values)
        index = np.nonzero(values)
        return index, values[index]


def pad_axis(array: Array, axis: int, length: int, fill_value: int) -> Array:
    """Append `fill_value` along `axis` until that axis has `length` entries."""
    xp = get_array_namespace(array)
    padding_shape = list(array.shape)
    padding_shape[axis] = length - array.shape[axis]
    return xp.concatenate([array, xp.full(padding_shape, fill_value, array.dtype)], axis)


def gather_values(x: Array, indices: Array) -> Array:
    """Return the values of the dense `x` at `indices`, of shape (capacity, index_ndim). Unused entries are zero."""
    xp = get_array_namespace(x, indices)
    values = xp.asarray(x)[tuple(indices.T)]
    return xp.where(expand_trailing_dims(indices[:, 0] != EMPTY_INDEX, values.ndim), values, 0)


def compute_support_mask(x: Array, spec: VariableSpec) -> Array:
    """Return a mask of the nonzero coordinates of the dense `x`."""
    xp = get_array_namespace(x)
    is_nonzero = (xp.asarray(x) != 0).any(axis=tuple(range(spec.index_ndim, len(spec.shape))))
    return xp.tril(is_nonzero) if spec.is_symmetric else is_nonzero


def to_restrict_argument(indices: Array) -> Array | Index:
    """Convert indices of shape (capacity, index_ndim) to the argument of `Penalty.restrict`."""
    return tuple(indices.T) if indices.shape[1] > 1 else indices[:, 0]


def validate_indices(S: Any, coordinate_count: int) -> Any:
    """Convert a sequence of integers or a Boolean mask to an integer array.

    A concrete `S` is validated, because JAX would silently clamp, wrap or repeat an invalid index.
    """
    if is_traced(S):
        return jnp.asarray(S)
    S = np.asarray(S)
    if S.dtype == bool and S.shape == (coordinate_count,):
        return np.flatnonzero(S)
    if S.ndim != 1 or (S.size and S.dtype.kind not in "iu"):
        raise ValueError(f"S must be a list of integers, but it has shape {S.shape} and dtype {S.dtype}.")
    is_out_of_range = (S < 0) | (coordinate_count <= S)
    if is_out_of_range.any():
        raise IndexError(f"S must lie in 0..{coordinate_count - 1}, but it holds {S[is_out_of_range][0]}.")
    if len(np.unique(S)) < len(S):
        raise ValueError("S names a coordinate more than once.")
    return S.astype(int)
