"""The relaxed lasso: each fit of a path, mixed with the unpenalized refit on its support.

References:
    Hastie, Tibshirani and Tibshirani (2020). Best subset, forward stepwise or lasso? Statistical Science 35(4).
"""

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.penalty import Penalty
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.problem import TrainingProblem
from proxjax.penalties.elastic_net import ElasticNet
from proxjax.penalties.norm_l1 import NormL1
from proxjax.utils.validation import validate_parameter

_DEFAULT_GAMMAS = (0, 0.25, 0.5, 0.75, 1)
# A refit needs this many more samples than features, as in glmnet. With fewer it nearly interpolates.
_MIN_SAMPLE_EXCESS = 3


def build_gamma_grid(relax: bool | ArrayLike) -> np.ndarray:
    """Return the distinct values of γ that `relax` stands for, in increasing order. Without relaxation γ is 1."""
    if isinstance(relax, bool | np.bool_):
        return np.array(_DEFAULT_GAMMAS if relax else [1], np.float64)
    if np.ndim(relax) != 1 or not np.size(relax):
        raise ValueError(f"relax must be True, False or a non-empty sequence of γ, but {relax!r} was given.")
    return np.unique(validate_parameter("relax", relax, lambda g: (g >= 0) & (g <= 1), "in [0, 1]", scalar=False))


def _build_refit_penalty(penalty: Penalty, support: np.ndarray, column_count: int) -> Penalty:
    """Return a penalty that keeps the constraints of `penalty`, and is otherwise 0 on `support` and ∞ elsewhere."""
    weights = np.full(column_count, np.inf)
    weights[support] = 1
    if isinstance(penalty, NormL1 | ElasticNet):
        return penalty.replace(lam=np.zeros(()), weights=weights)
    return NormL1(0.0, weights, positive=getattr(penalty, "positive", False))


def _refit_path(
    problem: TrainingProblem, path: CoefficientPath, penalty: Penalty, tol: float, max_iter: int
) -> CoefficientPath:
    """Return `path` with each fit replaced by its refit, if that has a minimum. Equal supports share one solve."""
    refitted = path._replace(values=path.values.copy(), intercept=path.intercept.copy())
    feature_count = problem.data.X.shape[1]
    max_support_size = np.count_nonzero(problem.weights) - _MIN_SAMPLE_EXCESS
    masks = path.values.any(axis=1)
    is_pending = path.is_converged & masks.any(axis=1) & (masks.sum(axis=1) <= max_support_size)
    while is_pending.any():
        alpha_index = int(np.argmax(is_pending))
        refit_penalty = _build_refit_penalty(penalty, path.active_indices[masks[alpha_index]], feature_count)
        refit = problem.solve(refit_penalty, path.select_fit(alpha_index).to_dense(feature_count)[0], tol, max_iter)
        if not refit.is_converged[0]:
            break  # The support separates the classes or orders the events, as the larger ones that follow would.
        has_same_support = (masks == masks[alpha_index]).all(axis=1)
        refitted.values[has_same_support] = refit.to_dense(feature_count)[..., path.active_indices]
        refitted.intercept[has_same_support] = refit.intercept
        is_pending &= ~has_same_support
    return refitted


def relax_path(
    problem: TrainingProblem, path: CoefficientPath, penalty: Penalty, gammas: np.ndarray, tol: float, max_iter: int
) -> CoefficientPath:
    """Return γ·fit + (1 − γ)·refit for each of `gammas` and each fit of `path`, with γ varying slowest."""
    refitted = _refit_path(problem, path, penalty, tol, max_iter) if np.any(gammas < 1) else path

    def mix(fits: np.ndarray, refits: np.ndarray) -> np.ndarray:
        return np.concatenate([fits + (1 - gamma) * (refits - fits) for gamma in gammas])

    return path._replace(
        values=mix(path.values, refitted.values),
        intercept=mix(path.intercept, refitted.intercept),
        status=np.tile(path.status, len(gammas)),
        residual=np.tile(path.residual, len(gammas)),
        n_iter=np.tile(path.n_iter, len(gammas)),
    )
