"""The penalized D-trace solves of networks, which share a few compiled programs whatever the shape of the data."""

import numpy as np
from scipy import linalg

from proxjax.core.solution import Solution, Status
from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.losses.dtrace import DTraceLoss, FactoredDTraceLoss
from proxjax.networks.covariances import CovariancePair
from proxjax.networks.options import NetworkOptions
from proxjax.solvers.api import fista, working_set
from proxjax.utils.buckets import round_up_to_bucket
from proxjax.utils.compilation_cache import CachedProgram
from proxjax.utils.tracing import is_in_host_memory

# Covariances up to the larger dimension are padded to a bucket. Beyond it, a support almost always fits a working set.
_MIN_PADDED_DIMENSION = 64
_MAX_PADDED_DIMENSION = 384
# Steps on all coordinates are faster than a working set for a support above this multiple of p^1.5.
_MAX_WORKING_SET_SUPPORT_RATIO = 0.375
# They are also allowed without padding, if `max_support` exceeds this size.
_MAX_DENSE_WORKING_SET_SUPPORT = 1024


def _count_padding(variable_count: int) -> int:
    if variable_count > _MAX_PADDED_DIMENSION:
        return 0
    return max(_MIN_PADDED_DIMENSION, round_up_to_bucket(variable_count)) - variable_count


def pad_weights(weights: np.ndarray) -> np.ndarray:
    """Return the penalty weights for the variables of `build_loss`."""
    padding = _count_padding(len(weights))
    return np.pad(weights, (0, padding), constant_values=1) if padding else weights


def build_loss(covariances: CovariancePair) -> SolverLoss:
    """Return the D-trace loss. Padding variables are independent and equal in both groups, so they never enter."""
    first, second = covariances.arrays
    padding = _count_padding(first.shape[1])
    if covariances.is_factored:
        if padding:
            first, second = (np.pad(factor, ((0, 0), (0, padding))) for factor in covariances.arrays)
        return FactoredDTraceLoss(first, second, ridge=covariances.ridge or None, copy=False)
    if padding:
        first, second = (linalg.block_diag(matrix, np.eye(padding)) for matrix in covariances.arrays)
    return DTraceLoss(first, second, copy=False)


@CachedProgram
def _solve_on_all_coordinates(
    loss: SolverLoss, penalty: SolverPenalty, x0: np.ndarray, tol: float | None, max_iter: int
) -> Solution:
    return fista(loss, penalty, x0, tol, max_iter)


def solve_dtrace(loss: SolverLoss, penalty: SolverPenalty, max_support: int, options: NetworkOptions) -> Solution:
    """Minimize from zero. The result may have more than `max_support` entries, or the status `MAX_SUPPORT`."""

    def run_working_sets(support_limit: int | None) -> Solution:
        return working_set(
            loss, penalty, tol=options.tol, max_iter=options.max_iter, max_support=support_limit, warn=False
        )

    if not isinstance(loss, DTraceLoss) or max_support <= _MAX_DENSE_WORKING_SET_SUPPORT:
        return run_working_sets(max_support)
    dimension = len(loss.A)
    if dimension > _MAX_PADDED_DIMENSION or not is_in_host_memory(loss):
        return run_working_sets(None)
    solution = run_working_sets(int(_MAX_WORKING_SET_SUPPORT_RATIO * dimension**1.5))
    if solution.status != Status.MAX_SUPPORT:
        return solution
    (rows, columns), values = solution.get_nonzeros()
    x0 = np.zeros((dimension, dimension))
    x0[rows, columns] = x0[columns, rows] = values
    tol = None if options.tol is None else float(options.tol)
    return _solve_on_all_coordinates(loss, penalty, x0, tol, max(1, int(options.max_iter - solution.n_iter)))
