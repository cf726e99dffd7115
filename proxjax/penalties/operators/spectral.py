"""Thresholding of singular values and eigenvalues, with derivatives that are correct at repeated values.

The derivatives of an SVD divide by differences of singular values, so decompositions here give primal values only.
Derivatives of every order come from the same maps written in terms of the modulus |A| = (AᵀA)^½.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.linalg.symmetric import symmetrize
from proxjax.utils.tree_math import matmul


def mask_non_finite(matrix: Array) -> tuple[Array, Array]:
    """Return a finite input for LAPACK and a factor for its output: (`matrix`, 1), or (0, NaN) if it is not finite."""
    is_finite = jnp.all(jnp.isfinite(matrix))
    return jnp.where(is_finite, matrix, 0), jnp.where(is_finite, 1, jnp.nan).astype(matrix.dtype)


def compute_singular_values(matrix: Array) -> Array:
    """Return the singular values in decreasing order, or NaN if `matrix` is not finite."""
    matrix, nan_factor = mask_non_finite(matrix)
    return nan_factor * jnp.linalg.svd(matrix, compute_uv=False)


def _compute_svd(matrix: Array) -> tuple[Array, Array, Array]:
    matrix, nan_factor = mask_non_finite(matrix)
    left_vectors, values, right_vectors = jnp.linalg.svd(matrix, full_matrices=False)
    return left_vectors, values * nan_factor, right_vectors


@jax.custom_jvp
def _compute_modulus(matrix: Array) -> Array:
    """Return (AᵀA)^½ for a matrix A with at least as many rows as columns."""
    _, values, vectors = _compute_svd(matrix)
    return matmul(vectors.T * values, vectors)


@_compute_modulus.defjvp
def _compute_modulus_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Solve R·dR + dR·R = AᵀdA + dAᵀA, the derivative of R² = AᵀA. It divides only by sums of singular values."""
    (matrix,) = primals
    (matrix_tangent,) = tangents
    modulus = _compute_modulus(matrix)
    _, values, vectors = _compute_svd(lax.stop_gradient(matrix))
    pair_sums = values[:, None] + values
    rank_tolerance = len(values) * jnp.finfo(values.dtype).eps * values[0]
    inverse_sums = 1 / jnp.where(pair_sums <= rank_tolerance, jnp.inf, pair_sums)

    def apply_sylvester(tangent: Array) -> Array:
        return matmul(modulus, tangent) + matmul(tangent, modulus)

    def solve_sylvester(_: Callable[[Array], Array], right_side: Array) -> Array:
        rotated = matmul(matmul(vectors, right_side), vectors.T)
        return matmul(matmul(vectors.T, inverse_sums * rotated), vectors)

    right_side = 2 * symmetrize(matmul(matrix.T, matrix_tangent))
    return modulus, lax.custom_linear_solve(apply_sylvester, right_side, solve_sylvester, symmetric=True)


def _compute_positive_part(symmetric_matrix: Array) -> Array:
    return (symmetric_matrix + _compute_modulus(symmetric_matrix)) / 2


@jax.custom_jvp
def clip_eigenvalues(symmetric_matrix: Array) -> Array:
    """Return `symmetric_matrix` with its negative eigenvalues set to zero."""
    matrix, nan_factor = mask_non_finite(symmetric_matrix)
    values, vectors = jnp.linalg.eigh(matrix)
    clipped_values = jnp.maximum(values * nan_factor, 0)
    return symmetrize(matmul(vectors * clipped_values, vectors.T))


@clip_eigenvalues.defjvp
def _compute_clip_eigenvalues_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = clip_eigenvalues(*primals)
    _, tangent = jax.jvp(_compute_positive_part, primals, tangents)
    return result, tangent * jnp.any(result != 0)


@jax.custom_jvp
def shrink_singular_values(matrix: Array, threshold: Array) -> Array:
    """Return `matrix` with each singular value σ replaced by max(σ − threshold, 0)."""
    left_vectors, values, right_vectors = _compute_svd(matrix)
    return matmul(left_vectors * jnp.maximum(values - threshold, 0), right_vectors)


def _shrink_by_modulus(matrix: Array, threshold: Array) -> Array:
    """Return A − t·A·max(|A|, t)⁻¹ for the matrix A and the threshold t."""
    if matrix.shape[0] < matrix.shape[1]:
        return _shrink_by_modulus(matrix.T, threshold).T
    # At t = 0, a small lower bound keeps the inverse finite. It affects only the derivative in t.
    max_entry = lax.stop_gradient(jnp.max(jnp.abs(matrix)))
    min_threshold = jnp.where(max_entry == 0, 1, jnp.finfo(matrix.dtype).eps ** 0.5 * max_entry)
    identity = jnp.eye(matrix.shape[1], dtype=matrix.dtype)
    lower_bound = jnp.where(threshold == 0, min_threshold, threshold) * identity
    clipped_modulus = lower_bound + _compute_positive_part(_compute_modulus(matrix) - lower_bound)
    return matrix - threshold * jnp.linalg.solve(clipped_modulus, matrix.T).T


@shrink_singular_values.defjvp
def _compute_shrink_singular_values_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    matrix, threshold = primals
    result = shrink_singular_values(matrix, threshold)
    _, tangent = jax.jvp(_shrink_by_modulus, primals, tangents)
    # If every singular value is thresholded, the derivative is exactly zero, not a difference that nearly cancels.
    return result, tangent * (jnp.any(result != 0) | (threshold == 0))
