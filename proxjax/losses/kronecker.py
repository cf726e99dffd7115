"""The base class of quadratics in a matrix variable whose Hessian is a Kronecker product."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.core.capabilities import GradientTile, WorkingSetConfig
from proxjax.core.host_operator import HostOperator
from proxjax.linalg.iterates import SparseIterate, VariableSpec, validate_indices
from proxjax.linalg.psd import bound_largest_eigenvalue, compute_range_basis
from proxjax.linalg.symmetric import SymmetricSparseIterate, is_symmetric_iterate, pack_like, symmetrize, tril_cartesian
from proxjax.linalg.tiling import CPU_TILE_DIMENSION, Tile, reduce_tiles
from proxjax.losses.kronecker_host_operator import KroneckerHostOperator
from proxjax.losses.quadratic import (
    MIN_UNBOUNDEDNESS_CHECK_INTERVAL,
    Quadratic,
    QuadraticFunction,
    RestrictedSymmetricQuadratic,
)
from proxjax.utils.control_flow import map_batch
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import static
from proxjax.utils.sharding import get_mesh
from proxjax.utils.tree_math import matmul

# The nonzero rows of Δ enter the gradient in chunks, so that its cost follows the support and not the capacity.
_ROWS_PER_CHUNK = 128
# NumPy copies this many contiguous values in the time in which it gathers one.
_MAX_HOST_ROW_COPY_RATIO = 8
# Working sets take as long as dense FISTA at a capacity of about this multiple of p^1.5.
_BREAK_EVEN_CAPACITY_RATIO = 0.25
# A Gram matrix up to this dimension stays in the cache, which doubles that ratio.
_MAX_CACHED_GRAM_DIMENSION = 1024
# A Gram matrix of this dimension takes 134 MB.
_MAX_GRAM_DIMENSION = 4096


class LowRankFactors(NamedTuple):
    """The matrix Σₖ left[k]·right[k], summed over the first `chunk_count` chunks."""

    left: Array
    right: Array
    chunk_count: Array | None = None
    """None for one chunk. A loop of static length keeps the reverse-mode derivative of `lambda_max`."""


def symmetrize_coo(indices: Array, values: Array) -> tuple[Array, Array, Array]:
    """Return the rows, columns and values of terms that sum to the symmetric matrix with this lower triangle."""
    xp = values.__array_namespace__()
    rows, columns = xp.concatenate([indices, indices[:, ::-1]]).T
    return rows, columns, xp.tile(values, 2) * xp.where(rows == columns, 0.5, 1).astype(values.dtype)


def _take_submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    """Return matrix[rows][:, columns] of a symmetric matrix. Copying whole rows is faster, unless they are long."""
    if isinstance(matrix, np.ndarray) and len(matrix) <= _MAX_HOST_ROW_COPY_RATIO * len(columns):
        return matrix[rows].take(columns, axis=1)
    if isinstance(matrix, np.ndarray) or len(matrix) > 2 * len(rows):
        return matrix[rows[:, None], columns]
    return matrix[columns].T[rows]


class KroneckerQuadratic(Quadratic):
    """⟨Δ, AΔB⟩/2 + ⟨C, Δ⟩. A subclass has the attributes A and B or overrides their uses, and defines C."""

    symmetric: bool = static()

    def _get_kronecker_factors(self) -> tuple[Array, Array]:
        """Return A and B."""
        return self.A, self.B  # type: ignore[attr-defined]

    def _take_factor_blocks(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the submatrices of A and B at these rows and columns."""
        A, B = self._get_kronecker_factors()
        return _take_submatrix(A, rows, columns), _take_submatrix(B, rows, columns)

    def _take_linear_entries(self, rows: Array, columns: Array) -> Array:
        """Return C[rows, columns]."""
        raise NotImplementedError

    def _take_linear_tile(self, origin: Array, shape: tuple[int, ...]) -> Array:
        """Return the part of a gradient tile that `_factor_gradient` omits."""
        return lax.dynamic_slice(self._get_linear_term(), tuple(origin), shape)

    def _add_linear_tile(self, grad: Any, rows: slice, columns: slice) -> None:
        """Add the part that `_factor_gradient_on_host` omits to a gradient tile in host memory."""
        raise NotImplementedError

    def _create_spec(self, shape: tuple[int, int], dtype: np.dtype) -> VariableSpec:
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(dtype))
        return VariableSpec(shape, dtype, index_ndim=2, is_symmetric=self.symmetric)

    def _multiply_by_hessian(self, x: Array) -> Array:
        A, B = self._get_kronecker_factors()
        product = matmul(matmul(A, jnp.asarray(x)), B)
        return symmetrize(product) if self.symmetric else product

    def _project_onto_null_space(self, direction: Array) -> Array:
        """Return the nearest Δ with UᵀΔV = 0, where U and V span the ranges of A and B."""
        U, V = map(compute_range_basis, self._get_kronecker_factors())
        if not self.symmetric:
            return direction - matmul(matmul(U, matmul(matmul(U.T, direction), V)), V.T)
        # In the principal vectors of the two ranges, with cosines c, the multiplier Λ of that constraint solves
        # Λ + cΛᵀc = 2·UᵀΔV, which splits into a symmetric and an antisymmetric equation.
        left_rotation, cosines, right_rotation = jnp.linalg.svd(matmul(U.T, V))
        U = matmul(U, left_rotation)
        V = matmul(V, right_rotation.T)
        overlap = jnp.outer(cosines, cosines)
        projection = matmul(matmul(U.T, direction), V)
        complement = jnp.where(1 - overlap > jnp.finfo(direction.dtype).eps ** 0.5, 1 - overlap, jnp.inf)
        multiplier = (projection + projection.T) / (1 + overlap) + (projection - projection.T) / complement
        return direction - symmetrize(matmul(matmul(U, multiplier), V.T))

    def _factor_gradient(self, indices: Array, values: Array) -> LowRankFactors:
        """Return the Hessian times the matrix Δ with these entries. AΔB sums over the nonzero rows of Δ alone."""
        A, B = self._get_kronecker_factors()
        if not len(indices):
            return LowRankFactors(A[None, :, :0], B[None, :0])
        rows, columns, values = symmetrize_coo(indices, values / 2) if self.symmetric else (*indices.T, values)
        is_used_row = jnp.zeros(len(A), jnp.int32).at[rows].max(values != 0)
        compact_row_index = jnp.where(values != 0, jnp.cumsum(is_used_row)[rows] - 1, -1)
        max_row_count = min(len(rows), len(A))
        chunks_shape = (math.ceil(max_row_count / _ROWS_PER_CHUNK), min(max_row_count, _ROWS_PER_CHUNK))

        def sum_scaled_rows(matrix: Array) -> Array:
            sums = jnp.zeros((math.prod(chunks_shape), matrix.shape[1]), matrix.dtype)
            sums = sums.at[compact_row_index].add(values[:, None] * matrix[columns], wrap_negative_indices=False)
            return sums.reshape(*chunks_shape, -1)

        used_rows = jnp.zeros(math.prod(chunks_shape), rows.dtype)
        used_rows = used_rows.at[compact_row_index].set(rows, wrap_negative_indices=False).reshape(chunks_shape)
        factor_pairs = [(A, B), (B, A)] if self.symmetric else [(A, B)]
        left = jnp.hstack([first[used_rows] for first, _ in factor_pairs])
        right = jnp.hstack([sum_scaled_rows(second) for _, second in factor_pairs])
        return LowRankFactors(left.mT, right, chunk_count=-(-jnp.sum(is_used_row) // _ROWS_PER_CHUNK))

    def _factor_gradient_on_host(self, indices: Any, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the product of `_factor_gradient` as leftᵀ·right, in NumPy and without padding."""
        A, B = self._get_kronecker_factors()
        rows, columns, values = symmetrize_coo(indices, values / 2) if self.symmetric else (*indices.T, values)
        used_rows, compact_rows = np.unique(rows, return_inverse=True)
        used_columns, compact_columns = np.unique(columns, return_inverse=True)
        compact_delta = np.zeros((len(used_rows), len(used_columns)), values.dtype)
        np.add.at(compact_delta, (compact_rows, compact_columns), values)
        factor_pairs = [(A, B), (B, A)] if self.symmetric else [(A, B)]
        left = np.vstack([first[used_rows] for first, _ in factor_pairs])
        return left, np.vstack([compact_delta @ second[used_columns] for _, second in factor_pairs])

    # The public interface.

    def start(self) -> Array | SymmetricSparseIterate:
        spec = self.variable_spec
        return SymmetricSparseIterate.zeros(spec.shape[0], spec.dtype) if self.symmetric else super().start()

    @preserve_float64
    def value_and_grad(self, x: Any) -> tuple[Array, Any]:
        if not is_symmetric_iterate(x):
            return super().value_and_grad(x)
        value, grad = self.to_dense_symmetric().value_and_grad(x.to_dense())
        return value, pack_like(x, grad)

    @preserve_float64
    def lipschitz(self) -> Array:
        """Return a slight overestimate of ‖A‖·‖B‖."""
        factors = self._get_kronecker_factors()
        norm_a, norm_b = (bound_largest_eigenvalue(functools.partial(matmul, M), len(M), M.dtype) for M in factors)
        return norm_a * norm_b

    @preserve_float64
    def curvature(self, x: Array) -> Array:
        products = jnp.outer(*map(jnp.diagonal, self._get_kronecker_factors()))
        return symmetrize(products) if self.symmetric else products

    @preserve_float64
    def restrict(self, S: Any) -> QuadraticFunction:
        """Return the quadratic in the coordinates `S`: of the lower triangle if Δ is symmetric, else of `Δ.ravel()`."""
        spec = self.variable_spec
        coordinates = validate_indices(S, spec.coordinate_count)
        index = tril_cartesian(spec.shape[0], coordinates) if self.symmetric else divmod(coordinates, spec.shape[1])
        return jax.tree.map(jnp.asarray, self).restrict_to_indices(jnp.stack(index, axis=1), None)

    # The solver interface.

    @property
    def variable_spec(self) -> VariableSpec:
        return self._create_spec((len(self.A), len(self.B)), self.A.dtype)  # type: ignore[attr-defined]

    @property
    def unboundedness_check_interval(self) -> int:
        return MIN_UNBOUNDEDNESS_CHECK_INTERVAL

    @property
    def working_set_config(self) -> WorkingSetConfig:
        spec = self.variable_spec
        break_even = int(_BREAK_EVEN_CAPACITY_RATIO * math.sqrt(math.prod(spec.shape) * sum(spec.shape) / 2))
        max_capacity = max(break_even, min(2 * break_even, _MAX_CACHED_GRAM_DIMENSION))
        return WorkingSetConfig(
            max_capacity=min(max_capacity, _MAX_GRAM_DIMENSION, spec.coordinate_count),
            min_capacity=_ROWS_PER_CHUNK if min(spec.shape) > CPU_TILE_DIMENSION else 0,
        )

    def to_dense_symmetric(self) -> Self:
        shape = self.variable_spec.shape
        if shape[0] != shape[1]:
            raise ValueError(f"The variable has shape {shape}, so it cannot be symmetric.")
        return self.replace(symmetric=True)

    def _count_entries(self, indices: Array) -> Array:
        """Return the number of entries of a symmetric Δ that each coordinate stands for."""
        return 2 - (indices[:, 0] == indices[:, 1]).astype(self.variable_spec.dtype)

    def _compute_hessian_rows(self, row_indices: Array, indices: Array) -> Array:
        """Return the Hessian's entries between the coordinates at `row_indices` and those at `indices`."""
        (i, j), (k, m) = row_indices.T, indices.T
        if not self.symmetric:
            A, B = self._get_kronecker_factors()
            return _take_submatrix(A, i, k) * _take_submatrix(B, j, m)
        A_ik, B_ik = self._take_factor_blocks(i, k)
        A_jm, B_jm = self._take_factor_blocks(j, m)
        A_im, B_im = self._take_factor_blocks(i, m)
        A_jk, B_jk = self._take_factor_blocks(j, k)
        factors = self._count_entries(row_indices)[:, None] * self._count_entries(indices)[None, :] / 4
        return factors * (A_ik * B_jm + A_im * B_jk + A_jk * B_im + A_jm * B_ik)

    def _build_restricted_loss(self, indices: Array, gram: Array) -> QuadraticFunction:
        linear_term = self._take_linear_entries(*indices.T)
        if not self.symmetric:
            return QuadraticFunction.from_fields(A=gram, b=linear_term)
        counts = self._count_entries(indices)
        return RestrictedSymmetricQuadratic.from_fields(A=gram, b=counts * linear_term, entry_counts=counts)

    def restrict_to_indices(self, indices: Array, columns: None) -> QuadraticFunction:
        return self._build_restricted_loss(indices, self._compute_hessian_rows(indices, indices))

    @property
    def has_host_operator(self) -> bool:
        return True

    def create_host_operator(self) -> HostOperator:
        return KroneckerHostOperator(self)

    def reduce_gradient_tiles[T](
        self,
        iterate: SparseIterate,
        columns: None,
        map_tile: Callable[[GradientTile], T],
        combine: Callable[[T, T], T],
        initial_value: T,
    ) -> T:
        batch_factors = map_batch(lambda values: self._factor_gradient(iterate.indices, values), iterate.values)

        def process_tile(tile: Tile) -> T:
            grad = map_batch(lambda factors: self._compute_gradient_tile(factors, tile), batch_factors)
            return map_tile(GradientTile(grad, tile.origin, tile.valid_mask))

        shape = self.variable_spec.shape
        return reduce_tiles(shape, self.symmetric, get_mesh(self), process_tile, combine, initial_value)

    def _compute_gradient_tile(self, factors: LowRankFactors, tile: Tile) -> Array:
        height, width = tile.valid_mask.shape

        def add_chunk(chunk_index: Array, total: Array) -> Array:
            left = lax.dynamic_slice_in_dim(factors.left[chunk_index], tile.origin[0], height, axis=0)
            right = lax.dynamic_slice_in_dim(factors.right[chunk_index], tile.origin[1], width, axis=1)
            return total + matmul(left, right)

        chunk_count = 1 if factors.chunk_count is None else factors.chunk_count
        return lax.fori_loop(0, chunk_count, add_chunk, self._take_linear_tile(tile.origin, (height, width)))
