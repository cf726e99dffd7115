"""Many lassos that share one correlation matrix, each solved on a few screened predictors.

The compiled program depends only on the number of screened predictors, and never on the shape of the data.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.core.solution import ConvergenceWarning
from proxjax.losses.quadratic import QuadraticFunction
from proxjax.penalties import NormL1
from proxjax.solvers.active_set.pivoting import LinearPenalty, minimize_quadratic_model
from proxjax.solvers.active_set.tableau import Tableau
from proxjax.solvers.api import fista
from proxjax.utils.compilation_cache import CachedProgram
from proxjax.utils.warnings import warn_at_caller

# Each lasso keeps this many predictors times a power of two. Nearly all data need only the first size.
_MIN_PREDICTOR_COUNT = 64
# The predictor count doubles once a support fills this fraction of it.
_MAX_LOAD_FACTOR = 0.875
# The active-set method takes a pivot for each nonzero coefficient. With more predictors than this, FISTA is faster.
_MAX_PIVOTING_PREDICTOR_COUNT = 128
# The Gram matrices of one call have this many entries in all. They stay in the cache, and the call ends soon.
_BATCH_GRAM_ENTRY_COUNT = 2**17
# An excluded predictor violates optimality if its gradient exceeds λ by this relative amount.
_KKT_TOLERANCE = 1e-5
# This ridge makes the minimizer unique, so duplicated predictors get equal coefficients in any column order.
_RIDGE = 1e-7
# The tolerance of the gradients and the pivots. It is far below `_RIDGE`, so that a duplicate enters the support.
_ROUNDING_TOLERANCE = 1e-12
# A larger standardized coefficient means that only the ridge bounds the objective.
_MAX_COEFFICIENT = 1e3
# A lasso that is unbounded below, or whose support exceeds half the sample size, has its λ multiplied by this.
_LAMBDA_GROWTH = 1.25
_MAX_SCREENING_ROUNDS = 50
# Up to this many variables, the correlation matrix is stored even if it is larger than the data.
_MAX_SMALL_VARIABLE_COUNT = 1500


class CorrelationOperator:
    """The correlation matrix R = ZᵀZ/n, where Z stacks the rows of `scores`. For wide data it is never formed."""

    def __init__(self, *scores: np.ndarray) -> None:
        self.row_count = sum(map(len, scores))
        self._is_factored = scores[0].shape[1] > max(self.row_count, _MAX_SMALL_VARIABLE_COUNT)
        if self._is_factored:
            self._array = np.ascontiguousarray((np.vstack(scores) if len(scores) > 1 else scores[0]).T)
        else:
            self._array = functools.reduce(np.add, (block.T @ block for block in scores))

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors @ R` for vectors of shape (k, p) with few nonzeros."""
        used_columns = np.flatnonzero(vectors.any(axis=0))
        product = (vectors[:, used_columns] / self.row_count) @ self._array[used_columns]
        return product @ self._array.T if self._is_factored else product

    def take_submatrices(self, indices: np.ndarray) -> np.ndarray:
        """Return the principal submatrix for each row of `indices`."""
        if self._is_factored:
            factors = self._array[indices]
            products = factors @ factors.mT
        else:
            products = self._array.take(len(self._array) * indices[:, :, None] + indices[:, None, :])
        return np.divide(products, self.row_count, out=products)


class _Lassos(NamedTuple):
    """One lasso on screened predictors, or several along a leading axis. A predictor that is all zeros never enters."""

    gram: Any
    linear: Any
    lam: Any
    initial_point: Any

    def pad(self, batch_size: int, predictor_count: int) -> _Lassos:
        """Return the batch, padded with zeros."""
        shape = (batch_size, predictor_count, predictor_count)
        if self.gram.shape == shape:
            return self
        padded = _Lassos(*(np.zeros(shape[: array.ndim]) for array in self))
        for target, array in zip(padded, self, strict=True):
            target[tuple(map(slice, array.shape))] = array
        return padded


def _solve_by_pivoting(lasso: _Lassos) -> tuple[Array, Array]:
    """Start from zero, because factorizing the support of the initial point would take as many pivots."""
    predictor_count = len(lasso.linear)
    slopes = jnp.full(predictor_count, lasso.lam)
    state = minimize_quadratic_model(
        Tableau.create(lasso.gram, is_active=jnp.zeros(predictor_count, bool)),
        LinearPenalty(slopes, slopes, bounds=None),
        x=jnp.zeros(predictor_count),
        grad=-lasso.linear,
        tolerances=jnp.full(predictor_count, _ROUNDING_TOLERANCE),
        pivot_tolerance=_ROUNDING_TOLERANCE,
    )
    return state.x, state.is_optimal & ~state.is_skipped.any()


def _solve_by_fista(lasso: _Lassos) -> tuple[Array, Array | bool]:
    solution = fista(QuadraticFunction(lasso.gram, -lasso.linear), NormL1(lasso.lam), lasso.initial_point)
    return solution.x, solution.converged


@CachedProgram
def _solve_batch(lassos: _Lassos) -> tuple[Array, Array]:
    """Return the coefficients and convergence flags. Under `vmap`, each lasso would take as long as the slowest."""
    predictor_count = lassos.linear.shape[1]
    solve = _solve_by_pivoting if predictor_count <= _MAX_PIVOTING_PREDICTOR_COUNT else _solve_by_fista
    return lax.map(solve, lassos._replace(gram=lassos.gram + _RIDGE * jnp.eye(predictor_count)))


def _solve_screened_lassos(
    correlation: CorrelationOperator,
    indices: np.ndarray,
    linear: np.ndarray,
    lams: np.ndarray,
    initial_points: np.ndarray,
    predictor_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each lasso's coefficients for its row of `indices`, and whether they are an acceptable solution."""
    batch_size = max(1, _BATCH_GRAM_ENTRY_COUNT // predictor_count**2)
    results = []
    for start in range(0, len(lams), batch_size):
        batch = slice(start, start + batch_size)
        grams = correlation.take_submatrices(indices[batch])
        lassos = _Lassos(grams, linear[batch], lams[batch], initial_points[batch])
        with jax.enable_x64(True):
            results.append(_solve_batch(lassos.pad(batch_size, predictor_count)))
    values, is_converged = (np.concatenate(arrays)[: len(lams)] for arrays in zip(*results, strict=True))
    is_bounded = np.abs(values).max(axis=1) <= _MAX_COEFFICIENT
    is_sparse = np.count_nonzero(values, axis=1) <= correlation.row_count / 2
    return values[:, : indices.shape[1]], is_converged & is_bounded & is_sparse


def solve_lassos(
    correlation: CorrelationOperator, linear: np.ndarray, lams: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Return the minimizer of βᵀRβ/2 − linear[k]ᵀβ + lams[k]·‖β‖₁ subject to β[nodes[k]] = 0, for each row k.

    Each round solves on the support and the predictors with the largest gradients, until no other predictor
    violates the optimality conditions. The result has the shape of `linear`, and no row depends on another.
    """
    lams = lams.copy()
    coefficients = np.zeros_like(linear)
    gradients = -linear
    pending = np.arange(len(nodes))
    predictor_counts = np.full(len(nodes), _MIN_PREDICTOR_COUNT)
    for _ in range(_MAX_SCREENING_ROUNDS):
        is_active = coefficients[pending] != 0
        scores = np.where(is_active, 0, np.abs(gradients))
        scores[np.arange(len(pending)), nodes[pending]] = -1
        has_violator = scores.max(axis=1) > (1 + _KKT_TOLERANCE) * lams[pending]
        if not has_violator.any():
            return coefficients
        pending = pending[has_violator]
        is_active = is_active[has_violator]
        scores = np.where(is_active, np.inf, scores[has_violator])
        is_saturated = is_active.sum(axis=1) > _MAX_LOAD_FACTOR * predictor_counts[pending]
        predictor_counts[pending[is_saturated]] *= 2

        for predictor_count in np.unique(predictor_counts[pending]).tolist():
            is_selected = predictor_counts[pending] == predictor_count
            rows = pending[is_selected]
            column_count = min(predictor_count, linear.shape[1] - 1)
            indices = np.argpartition(-scores[is_selected], column_count - 1, axis=1)[:, :column_count]
            entries = (rows[:, None], indices)
            values, is_accepted = _solve_screened_lassos(
                correlation, indices, linear[entries], lams[rows], coefficients[entries], predictor_count
            )
            coefficients[entries] = np.where(is_accepted[:, None], values, 0)
            lams[rows[~is_accepted]] *= _LAMBDA_GROWTH
        gradients = correlation.multiply(coefficients[pending]) - linear[pending]
    warn_at_caller(
        f"{len(pending)} nodewise lassos did not converge in {_MAX_SCREENING_ROUNDS} screening rounds, so their "
        "partial correlations may be inaccurate. Drop nearly collinear columns.",
        ConvergenceWarning,
    )
    return coefficients
