"""A sparse symmetric matrix with static shapes: its lower triangle and a mask."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from proxjax.utils.precision import preserve_float64, to_result_type
from proxjax.utils.pytree import Pytree
from proxjax.utils.tracing import get_array_namespace, is_traced
from proxjax.utils.validation import as_numeric, validate_array

# A matrix that was computed in float32 may be this asymmetric, relative to the natural scale of an entry.
_SYMMETRY_TOLERANCE = 1e-5
# A tile of this dimension and its transpose fit in the cache.
_COMPARISON_TILE_DIMENSION = 128


def _validate_index(name: str, index: ArrayLike, length: int) -> Any:
    """Validate a concrete index array, which JAX would silently clamp or wrap."""
    if is_traced(index):
        return index
    index = np.asarray(index)
    if index.size and index.dtype.kind not in "iu":
        raise IndexError(f"{name} must be an integer, but its dtype is {index.dtype}.")
    is_out_of_range = (index < 0) | (index >= length)
    if is_out_of_range.any():
        raise IndexError(f"{name} must be in 0..{length - 1}, but {np.extract(is_out_of_range, index)[0]} was given.")
    return index.astype(np.int64)


def _compute_column_offset(p: int, column: Any) -> Any:
    return column * p - column * (column - 1) // 2


def _unwrap_scalar(index: Any) -> Any:
    return index if is_traced(index) or np.ndim(index) else int(index)


def tril_index(p: int, r: ArrayLike, c: ArrayLike) -> ArrayLike:
    """Convert a row and a column to a coordinate of a lower triangle that is stored column by column.

    Args:
        p: The dimension of the symmetric matrix.
        r: The 0-based row, or an array of them.
        c: The 0-based column, or an array of them. Entries (r, c) and (c, r) have the same coordinate.

    Returns:
        The coordinate, or an array of them.

    Examples:
        >>> tril_index(3, 2, 1)
        4
    """
    row = _validate_index("r", r, p)
    column = _validate_index("c", c, p)
    lower_column = get_array_namespace(row, column).minimum(row, column)
    return _unwrap_scalar(_compute_column_offset(p, lower_column) + abs(row - column))


def tril_cartesian(p: int, k: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    """Convert a coordinate of a lower triangle to its row and column. It is the inverse of `tril_index`.

    Args:
        p: The dimension of the symmetric matrix.
        k: The coordinate, or an array of them.

    Returns:
        The row and the column, with row ≥ column.

    Examples:
        >>> tril_cartesian(3, 4)
        (2, 1)
    """
    coordinate = _validate_index("k", k, p * (p + 1) // 2)
    column_offsets = _compute_column_offset(p, np.arange(p))
    column = get_array_namespace(coordinate).searchsorted(column_offsets, coordinate, side="right") - 1
    row = coordinate - _compute_column_offset(p, column) + column
    return _unwrap_scalar(row), _unwrap_scalar(column)


def validate_symmetric(name: str, matrix: Array | np.ndarray) -> None:
    """Raise unless `matrix` is square and, if it is a NumPy array, symmetric up to rounding."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, but its shape is {matrix.shape}.")
    if isinstance(matrix, jax.Array):
        return
    scales = np.sqrt(np.abs(np.nan_to_num(matrix.diagonal(), posinf=0)))
    with np.errstate(all="ignore"):  # Penalty weights may be zero or infinite.
        # Two products with a random vector accept most matrices.
        probe = (1 + np.random.default_rng(0).random(len(matrix))) / scales
        asymmetry = matrix @ probe - probe @ matrix
        if np.all(np.abs(asymmetry) <= _SYMMETRY_TOLERANCE * scales):
            return
        for row_offset in range(0, len(matrix), _COMPARISON_TILE_DIMENSION):
            for column_offset in range(0, row_offset + 1, _COMPARISON_TILE_DIMENSION):
                _validate_symmetric_tile(name, matrix, scales, row_offset, column_offset)


def _validate_symmetric_tile(
    name: str, matrix: np.ndarray, scales: np.ndarray, row_offset: int, column_offset: int
) -> None:
    rows = slice(row_offset, row_offset + _COMPARISON_TILE_DIMENSION)
    columns = slice(column_offset, column_offset + _COMPARISON_TILE_DIMENSION)
    lower, upper = matrix[rows, columns], matrix[columns, rows].T
    if np.abs(lower - upper).max() <= _SYMMETRY_TOLERANCE * scales[rows].min() * scales[columns].min():
        return
    tolerances = _SYMMETRY_TOLERANCE * np.outer(scales[rows], scales[columns])
    is_close = np.isclose(lower, upper, rtol=_SYMMETRY_TOLERANCE, atol=tolerances)
    if not is_close.all():
        row, column = np.argwhere(~is_close)[0] + (row_offset, column_offset)
        raise ValueError(
            f"{name} must be symmetric, but {name}[{row}, {column}] = {matrix[row, column]:g} "
            f"and {name}[{column}, {row}] = {matrix[column, row]:g}."
        )


def symmetrize(matrix: Array) -> Array:
    """Return (M + Mᵀ)/2."""
    return (matrix + matrix.mT) / 2


class SymmetricSparseIterate(Pytree):
    """Store a symmetric p × p matrix as its lower triangle, column by column, with a mask of the stored entries.

    Losses and penalties evaluate it as the full matrix. A path or a batch has leading axes in both fields. It supports
    `D[i, j]`, addition and subtraction, and multiplication by a scalar.

    Args:
        values: The coordinates, of shape (..., p(p + 1)/2). They are zero where nothing is stored.
        mask: A Boolean array of the same shape that marks the stored coordinates.

    Examples:
        >>> D = SymmetricSparseIterate.from_dense([[2.0, 0.5], [0.5, 0.0]])
        >>> D.active_coordinates().tolist(), float(D[0, 1])
        ([0, 1], 0.5)
    """

    values: Array
    mask: Array

    __array_ufunc__ = None  # NumPy then defers `array - iterate` to this class.

    def __init__(self, values: ArrayLike, mask: ArrayLike) -> None:
        values, mask = _convert_fields(values, mask)
        self._set_fields(values=values, mask=mask)
        if values.shape != mask.shape or not values.shape or self.p * (self.p + 1) != 2 * values.shape[-1]:
            raise ValueError(
                "values and mask must both have length p(p + 1)/2, but their shapes are "
                f"{values.shape} and {mask.shape}."
            )

    @classmethod
    def zeros(cls, p: int, dtype: DTypeLike | None = None) -> Self:
        """Create the zero matrix, with no entry stored.

        Args:
            p: The dimension.
            dtype: The dtype of the values. By default, JAX's default floating-point type.

        Returns:
            The iterate.
        """
        if p < 1:
            raise ValueError(f"p must be at least 1, but {p} was given.")
        coordinate_count = p * (p + 1) // 2
        return cls(jnp.zeros(coordinate_count, dtype), jnp.zeros(coordinate_count, bool))

    @classmethod
    @preserve_float64
    def from_dense(cls, M: ArrayLike) -> Self:
        """Create an iterate that stores the nonzero entries of a matrix.

        Args:
            M: A symmetric matrix of shape (p, p).

        Returns:
            The iterate.
        """
        matrix = validate_array("M", M)
        validate_symmetric("M", matrix)
        return cls.pack(matrix).dropzeros()

    @classmethod
    def pack(cls, matrix: Array) -> Self:
        """Store every entry of the lower triangle of `matrix`, of shape (..., p, p), without validation."""
        values = _pack(matrix)
        return cls.from_fields(values=values, mask=values.__array_namespace__().ones(values.shape, bool))

    @property
    def ncoordinates(self) -> int:
        """The number of coordinates, p(p + 1)/2."""
        return self.values.shape[-1]

    @property
    def p(self) -> int:
        """The dimension of the matrix."""
        return math.isqrt(2 * self.ncoordinates)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the full matrix."""
        return (*self.values.shape[:-1], self.p, self.p)

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the values."""
        return self.values.dtype

    @property
    def nnz(self) -> Array:
        """The number of stored coordinates. An off-diagonal pair counts once."""
        return self.mask.sum(axis=-1)

    def active_coordinates(self) -> np.ndarray:
        """List the stored coordinates. Their number is not static, so use `mask` in `jit`.

        Returns:
            The coordinates in ascending order, of shape (nnz,).
        """
        if self.mask.ndim > 1:
            raise ValueError("This is a stack of iterates. Pick one first, as in `path.x[k]`.")
        return np.flatnonzero(self.mask)

    def dropzeros(self) -> Self:
        """Remove the zeros from the mask.

        Returns:
            An iterate for the same matrix.
        """
        return self.replace(mask=self.mask & (self.values != 0))

    def to_dense(self) -> Array:
        """Build the full matrix.

        Returns:
            A symmetric array of shape (..., p, p).
        """
        return _unpack(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.to_dense(), dtype)

    def __getitem__(self, key: Any) -> Any:
        """Return the entry `D[i, j]`, or the iterate `D[k]` of a batch."""
        iterate = jax.tree.map(jnp.asarray, self) if is_traced(key) else self
        if isinstance(key, tuple) and len(key) == 2:
            return iterate.values[..., tril_index(self.p, *key)][()]
        if self.values.ndim == 1:
            raise IndexError("Index an iterate by row and column, as in D[i, j].")
        key = key if isinstance(key, slice) or is_traced(key) else np.arange(len(self.values))[key]
        return self.replace(values=iterate.values[key], mask=iterate.mask[key])

    @preserve_float64
    def _combine(self, other: Any, operation: Callable[[Array, Array], Array]) -> Self:
        other = other if isinstance(other, SymmetricSparseIterate) else as_numeric("The operand", other)
        if other.shape[-2:] != self.shape[-2:]:
            raise ValueError(f"Cannot combine an iterate of shape {self.shape} with shape {other.shape}.")
        if not isinstance(other, SymmetricSparseIterate):
            other = self.pack(symmetrize(other))
        values = operation(self.values, other.values)
        return self.replace(values=values, mask=jnp.ones(values.shape, bool))

    def __add__(self, other: Self | ArrayLike) -> Self:
        """Return the sum, with every entry stored. A dense operand is symmetrized."""
        return self._combine(other, jnp.add)

    def __sub__(self, other: Self | ArrayLike) -> Self:
        return self._combine(other, jnp.subtract)

    def __rsub__(self, other: Self | ArrayLike) -> Self:
        return -(self - other)

    @preserve_float64
    def __mul__(self, factor: ArrayLike) -> Self:
        if np.ndim(factor):
            raise ValueError(f"An iterate is scaled by a number, not by shape {np.shape(factor)}.")
        values = jnp.asarray(self.values)
        return self.replace(values=values * jnp.asarray(factor, values.dtype))

    def __truediv__(self, divisor: ArrayLike) -> Self:
        return self * (1 / divisor)

    def __neg__(self) -> Self:
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__


@preserve_float64
def _convert_fields(values: ArrayLike, mask: ArrayLike) -> tuple[Array, Array]:
    return jnp.asarray(values), jnp.asarray(mask, bool)


def _pack(matrix: Array) -> Array:
    columns, rows = np.triu_indices(matrix.shape[-1])
    return matrix[..., rows, columns]


def _unpack(values: Array) -> Array:
    p = math.isqrt(2 * values.shape[-1])
    if is_traced(values):
        return values[..., tril_index(p, *jnp.indices((p, p), sparse=True))]
    host_values = np.asarray(values)
    *batch_index, coordinates = np.nonzero(host_values != 0)
    rows, columns = map(np.asarray, tril_cartesian(p, coordinates))
    matrix = np.zeros((*values.shape[:-1], p, p), values.dtype)
    matrix[*batch_index, rows, columns] = matrix[*batch_index, columns, rows] = host_values[*batch_index, coordinates]
    return to_result_type(matrix)  # type: ignore[return-value]


def is_symmetric_iterate(x: Any) -> bool:
    """Return whether `x` is a `SymmetricSparseIterate`."""
    return isinstance(x, SymmetricSparseIterate)


def densify(x: Any) -> Any:
    """Return the full matrix if `x` is a symmetric iterate, and otherwise `x`."""
    return x.to_dense() if is_symmetric_iterate(x) else x


def pack_like(x: Any, matrix: Array) -> Any:
    """Return `matrix` as an iterate with every entry stored if `x` is an iterate, and otherwise unchanged."""
    return SymmetricSparseIterate.pack(matrix) if is_symmetric_iterate(x) else matrix


def is_variable(node: Any) -> bool:
    """Return whether a pytree node is one variable. A flat list of plain numbers is a vector, not a pytree."""
    is_number_list = isinstance(node, list) and bool(node) and all(type(item) in (int, float) for item in node)
    return is_number_list or is_symmetric_iterate(node)
