"""Fits at a given λ, and the bracketing search for the λ that gives a number of edges."""

import math

import numpy as np

from proxjax.core.solution import ConvergenceWarning
from proxjax.networks.problem import FitFailure, NetworkFit, NetworkProblem
from proxjax.utils.warnings import warn_at_caller

# The search accepts an edge count within this fraction of `n_edges`.
_EDGE_COUNT_TOLERANCE = 0.05
# Several edges can enter at one λ, so the search also ends once its bracket has this relative width.
_LAMBDA_TOLERANCE = 1e-4
# The same if the bracket ends at a failed fit, near which solves are slow.
_FAILURE_LAMBDA_TOLERANCE = 0.02
# Until it has a bracket, the search multiplies λ first by this factor, and then by one in this range.
_INITIAL_STEP_FACTOR = 0.85
_STEP_FACTOR_RANGE = (0.6, 0.99)
# Below this fraction of λmax, the penalty has no effect on the support.
_MIN_LAMBDA_RATIO = 1e-6
# The error for a failed λ suggests one with at most about this many edges. More would be slow to find.
_MAX_SUGGESTED_EDGE_COUNT = 100


def _choose_next_lambda(sparse_fits: list[NetworkFit], dense_fit: NetworkFit | None, edge_count: int) -> float:
    """Return the next λ, assuming that the logarithm of the edge count is linear in log λ.

    Args:
        sparse_fits: The fits with too few edges, in descending order of λ.
        dense_fit: The fit with the largest λ that has too many edges or failed, if there is one.
        edge_count: The target.
    """
    if dense_fit is not None and dense_fit.failure:
        return math.sqrt(sparse_fits[-1].lam * dense_fit.lam)
    if dense_fit is None and len(sparse_fits) == 1:
        return _INITIAL_STEP_FACTOR * sparse_fits[0].lam
    upper, lower = sparse_fits[-2:] if dense_fit is None else (sparse_fits[-1], dense_fit)
    upper_log_count, lower_log_count, target_log_count = np.log1p([upper.edge_count, lower.edge_count, edge_count])
    fraction = (target_log_count - upper_log_count) / max(lower_log_count - upper_log_count, 0.1)
    lambda_ratio = lower.lam / upper.lam
    if dense_fit is not None:
        return upper.lam * lambda_ratio ** float(np.clip(fraction, 0.1, 0.9))
    return lower.lam * float(np.clip(lambda_ratio ** (fraction - 1), *_STEP_FACTOR_RANGE))


def search_edge_count(problem: NetworkProblem, edge_count: int) -> tuple[NetworkFit, FitFailure | None]:
    """Return the fit with the nearest number of edges, and the failure that prevented a larger one, if any."""
    best_fit = problem.null_fit._replace(lam=problem.lambda_max)
    sparse_fits = [best_fit]
    dense_fit = None
    while not best_fit.failure and abs(best_fit.edge_count - edge_count) > _EDGE_COUNT_TOLERANCE * edge_count:
        upper = sparse_fits[-1]
        if upper.lam <= _MIN_LAMBDA_RATIO * problem.lambda_max or upper.edge_count > edge_count:
            break
        if dense_fit is not None:
            tolerance = _FAILURE_LAMBDA_TOLERANCE if dense_fit.failure else _LAMBDA_TOLERANCE
            if upper.lam / dense_fit.lam - 1 < tolerance:
                return best_fit, dense_fit.failure
        fit = problem.fit(_choose_next_lambda(sparse_fits, dense_fit, edge_count))
        if fit.failure or fit.edge_count > edge_count:
            dense_fit = fit
        else:
            sparse_fits.append(fit)
        if not fit.failure and abs(fit.edge_count - edge_count) < abs(best_fit.edge_count - edge_count):
            best_fit = fit
    return best_fit, None


def fit_edge_count(problem: NetworkProblem, edge_count: int) -> NetworkFit:
    """Return the fit with about `edge_count` edges, and warn if a failure limits it to fewer."""
    fit, failure = search_edge_count(problem, edge_count)
    if failure:
        warn_at_caller(
            f"The network has {fit.edge_count} edges, not {edge_count}: just below lam={fit.lam:.3g} the fit "
            f"{failure.description}. Lower n_edges, or {failure.hint}.",
            ConvergenceWarning,
        )
    return fit


def _find_feasible_fit(problem: NetworkProblem, failed_lam: float) -> NetworkFit | None:
    """Return a successful fit at a small λ above `failed_lam`. That λ has three digits, so a message can quote it."""
    feasible_fit = None
    lam = float(f"{problem.lambda_max:.3g}")
    while lam > max(failed_lam, _MIN_LAMBDA_RATIO):
        fit = problem.fit(lam)
        if fit.failure:
            break
        feasible_fit = fit
        if fit.edge_count >= _MAX_SUGGESTED_EDGE_COUNT:
            break
        lam = float(f"{_INITIAL_STEP_FACTOR * lam:.3g}")
    return feasible_fit


def fit_at_lambda(problem: NetworkProblem, lam: float) -> NetworkFit:
    """Return the fit at `lam`, or raise a `ValueError` that suggests a feasible λ."""
    fit = problem.fit(lam)
    if not fit.failure:
        return fit
    feasible_fit = _find_feasible_fit(problem, lam)
    suggestion = ""
    if feasible_fit is not None:
        suggestion = f": lam={feasible_fit.lam:g} works and gives {feasible_fit.edge_count} edges"
    raise ValueError(
        f"At lam={lam:g} the fit {fit.failure.description}. Use a larger lam{suggestion}. "
        f"Or omit lam to have it chosen, or {fit.failure.hint}."
    )
