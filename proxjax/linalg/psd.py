"""Validation and spectral properties of positive semidefinite matrices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from proxjax.linalg.storage import validate_matrix
from proxjax.linalg.symmetric import symmetrize, validate_symmetric
from proxjax.utils.tracing import is_traced
from proxjax.utils.transfer import transfer_to_device
from proxjax.utils.validation import validate_values

ZERO_CURVATURE_EPS = 16
"""Curvature below this many machine epsilons, relative to its natural scale, counts as zero."""

# Above this dimension a Cholesky factorization would cost more than the solve, so only a Krylov subspace is tested.
_MAX_CHOLESKY_DIMENSION = 256
_KRYLOV_DIMENSION = 6
# A unit-diagonal matrix that was computed in float32 may have eigenvalues this far below zero.
_EIGENVALUE_TOLERANCE = 1e-4
# Power iteration approaches the largest eigenvalue from below. The margin covers its remaining error.
_POWER_ITERATION_COUNT = 100
_POWER_ITERATION_MARGIN = 1.02


def _project_onto_krylov_subspace(matrix: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Scale `matrix` to a unit diagonal and project it onto a Krylov subspace, which keeps outlying eigenvalues."""
    basis = np.zeros((_KRYLOV_DIMENSION, len(matrix)), matrix.dtype)
    images = np.zeros_like(basis)
    vector = np.random.default_rng(0).standard_normal(len(matrix))
    for index in range(_KRYLOV_DIMENSION):
        basis[index] = vector / max(np.linalg.norm(vector), 1e-30)
        images[index] = (basis[index] / scales) @ matrix / scales
        vector = images[index] - (basis @ images[index]) @ basis
    return basis @ images.T


def _validate_eigenvalues(name: str, matrix: np.ndarray) -> None:
    diagonal = validate_values(f"The diagonal of {name}", matrix.diagonal(), lambda d: d >= 0, "non-negative")
    scales = np.sqrt(np.where(diagonal > 0, diagonal, max(diagonal.max(), 1e-30)))
    if len(matrix) <= _MAX_CHOLESKY_DIMENSION:
        tested_matrix = matrix / np.outer(scales, scales)
    else:
        tested_matrix = _project_onto_krylov_subspace(matrix, scales)
    try:
        np.linalg.cholesky(tested_matrix + _EIGENVALUE_TOLERANCE * np.eye(len(tested_matrix)))
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{name} must be positive semidefinite, but scaled to a unit diagonal it has an eigenvalue of "
            f"{np.linalg.eigvalsh(tested_matrix)[0]:.3g} or less, so the loss has no minimum."
        ) from None


def validate_psd_matrix(name: str, matrix: Any, dtype: DTypeLike, copy: bool = True) -> Array:
    """Validate a symmetric positive semidefinite matrix. A traced matrix is symmetrized instead."""
    is_column_major = isinstance(matrix, np.ndarray) and matrix.flags.f_contiguous and matrix.shape == matrix.T.shape
    matrix = validate_matrix(name, matrix.T if is_column_major else matrix, dtype, copy=copy)
    if is_traced(matrix) or (isinstance(matrix, jax.Array) and not np.isfinite(np.asarray(matrix)).all()):
        validate_symmetric(name, matrix)
        return symmetrize(matrix)  # This also copies a NaN into the triangle that the KKT check reads.
    host_matrix = np.asarray(matrix)
    validate_symmetric(name, host_matrix.T if is_column_major else host_matrix)
    _validate_eigenvalues(name, host_matrix)
    return transfer_to_device(matrix)


def compute_diagonal_scales(matrix: Array) -> Array:
    """Return the square roots of the diagonal, with 1 in place of 0."""
    diagonal = jnp.diagonal(matrix)
    return jnp.sqrt(jnp.where(diagonal > 0, diagonal, 1))


def compute_range_basis(matrix: Array) -> Array:
    """Return the eigenvectors of a symmetric matrix, with zeros for those whose eigenvalue is not positive."""
    eigenvalues, eigenvectors = jnp.linalg.eigh(matrix)
    tolerance = len(matrix) ** 0.5 * ZERO_CURVATURE_EPS * jnp.finfo(eigenvalues.dtype).eps * eigenvalues[-1]
    return eigenvectors * (eigenvalues > tolerance)


def bound_largest_eigenvalue(matvec: Callable[[Array], Array], dimension: int, dtype: DTypeLike) -> Array:
    """Return a slight overestimate of the largest eigenvalue of a positive semidefinite operator."""
    import optax  # Its import is slow, and no solver needs this function.

    initial_vector = jnp.asarray(np.random.default_rng(0).standard_normal(dimension), dtype)
    _, eigenvector = optax.power_iteration(
        lambda v: lax.stop_gradient(matvec(v)), v0=initial_vector, num_iters=_POWER_ITERATION_COUNT, error_tolerance=0
    )
    # The eigenvector of a zero operator is NaN.
    return _POWER_ITERATION_MARGIN * jnp.linalg.norm(matvec(jnp.nan_to_num(eigenvector)))
