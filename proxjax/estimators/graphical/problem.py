"""The interface to the solver: covariances and a penalty in, sparse precision matrices out, in the data's units."""

import functools
import operator
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
from jax.typing import ArrayLike

from proxjax.core.solution import Solution, Status
from proxjax.estimators.graphical.blocks import find_blocks, get_padded_size
from proxjax.estimators.graphical.column_sweep import sweep_columns
from proxjax.estimators.graphical.dual_problem import DualConstraint, DualLoss, recover_precisions
from proxjax.estimators.graphical.edge_penalties import EdgePenalty
from proxjax.solvers.api import fista
from proxjax.utils.validation import validate_parameter, validate_positive_integer

# The initial point keeps at least this fraction of each variable's correlation with the others.
_MIN_INITIAL_RETENTION = 0.5
# Whitening triples the cost of a step. It is used if less than this fraction of a variable's variance is unexplained.
_MIN_UNEXPLAINED_FRACTION = 1e-4
# A second solve aims for this fraction of `tol`. That may be below the rounding error, so it takes at most as many
# steps as the first, or this number.
_REFINEMENT_TOL_RATIO = 1e-4
_MIN_REFINEMENT_STEPS = 64
# Most fits end within this many steps. A nearly singular one that does not is then swept, which costs about one step
# for each variable, so a large block waits for the given number of steps for each.
_MIN_STEPS_PER_SWEEP = 500
_SWEEP_INTERVAL_RATIO = 2


class PrecisionFit(NamedTuple):
    """The solution for all groups.

    Attributes:
        precisions: Θ, of shape (n_groups, p, p).
        dual: U, with the same shape. S + U/w is the inverse of Θ up to the tolerance.
        status: Shape (n_blocks,), as in `Solution`. So are `residual` and `n_iter`.
    """

    precisions: np.ndarray
    dual: np.ndarray
    objective: float
    dual_gap: float
    status: np.ndarray
    residual: np.ndarray
    n_iter: np.ndarray

    @property
    def is_converged(self) -> bool:
        """Whether every block converged."""
        return bool(np.all(self.status == Status.CONVERGED))


def compute_log_dets(matrices: np.ndarray) -> np.ndarray:
    """Return the log determinant of each matrix, or −∞ for all if any is not positive definite."""
    try:
        factors = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.full(len(matrices), -np.inf)
    return 2 * np.log(np.linalg.diagonal(factors)).sum(axis=-1)


def _multiply_outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


class _BlockProblem:
    """The problem on one block, with the variables scaled to a mean variance of 1 over the groups."""

    def __init__(self, covariances: np.ndarray, group_weights: np.ndarray, penalty: EdgePenalty) -> None:
        self.size = covariances.shape[-1]
        self.group_weights = group_weights
        self.stack_weights = group_weights[:, None, None]
        self.scales = _multiply_outer(np.sqrt(np.linalg.diagonal(covariances).mean(axis=0)))
        self.covariances = covariances / self.scales
        self.penalty = penalty.apply_weights(1 / self.scales)

    def _compute_shrinkage(self) -> np.ndarray:
        """Return for each group and variable a fraction by which the ℓ1 term allows all its covariances to shrink."""
        magnitudes = 2 * self.stack_weights * np.abs(self.covariances)
        is_limited = (magnitudes > 0) & ~np.eye(self.size, dtype=bool)
        fractions = np.divide(self.penalty.l1_level, magnitudes, out=np.ones_like(magnitudes), where=is_limited)
        return np.minimum(fractions.min(axis=-1), 1 - _MIN_INITIAL_RETENTION)

    def _create_initial_dual(self) -> np.ndarray:
        """Return a feasible U whose W is positive definite, even if S is singular."""
        off_diagonal = ~np.eye(self.size, dtype=bool)
        return (
            self.stack_weights * self.covariances * (_multiply_outer(1 - self._compute_shrinkage()) - 1) * off_diagonal
        )

    def _compute_objective(self, precisions: np.ndarray) -> float:
        losses = np.sum(self.covariances * precisions, axis=(1, 2)) - compute_log_dets(precisions)
        return self.group_weights @ losses + self.penalty.compute_value(precisions)

    def _pad(self, matrices: np.ndarray, diagonal_value: float = 0) -> np.ndarray:
        """Extend `matrices` to the padded size, with `diagonal_value` on the new diagonal and 0 elsewhere."""
        padded_size = get_padded_size(self.size)
        padded = np.pad(matrices, {-2: (0, padded_size - self.size), -1: (0, padded_size - self.size)})
        new_indices = np.arange(self.size, padded_size)
        padded[..., new_indices, new_indices] = diagonal_value
        return padded

    def _crop(self, matrices: ArrayLike) -> np.ndarray:
        return np.asarray(matrices)[:, : self.size, : self.size]

    def _build_loss(self, dual: np.ndarray) -> DualLoss:
        """Return the loss, whitened at the initial point `dual` if W is nearly singular there."""
        shift = dual / self.stack_weights
        try:
            factors = np.linalg.cholesky(self.covariances + shift)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The covariance is singular, and alpha is below the rounding error of its entries. "
                "Use a larger alpha, or standardize the columns."
            ) from None
        unexplained_fractions = np.linalg.diagonal(factors) ** 2 / np.linalg.diagonal(self.covariances)
        if unexplained_fractions.min() >= _MIN_UNEXPLAINED_FRACTION:
            return DualLoss(self._pad(self.covariances, 1), self.group_weights, whitening=None)
        whitening = scipy.linalg.inv(factors, assume_a="lower triangular")
        whitened_covariances = np.eye(self.size) - whitening @ shift @ whitening.mT
        return DualLoss(self._pad(whitened_covariances, 1), self.group_weights, self._pad(whitening, 1))

    def _build_fit(self, solution: Solution, padded_dual: ArrayLike, padded_precisions: ArrayLike) -> PrecisionFit:
        """Return the fit for these matrices, in the units of the data."""
        dual = self._crop(padded_dual)
        precisions = self._crop(padded_precisions)
        objective = self._compute_objective(precisions)
        log_dets = compute_log_dets(self.covariances + dual / self.stack_weights)
        return PrecisionFit(
            precisions=precisions / self.scales,
            dual=dual * self.scales,
            objective=objective + self.group_weights.sum() * np.log(np.diagonal(self.scales)).sum(),
            dual_gap=objective - self.group_weights @ (self.size + log_dets),
            status=np.asarray(solution.status),
            residual=np.asarray(solution.residual),
            n_iter=np.asarray(solution.n_iter),
        )

    def _sweep_columns(self, loss: DualLoss, dual: np.ndarray) -> np.ndarray:
        """Return `dual` after `sweep_columns` for each group. The penalty must be separable."""
        level = self.penalty.l1_level
        arguments = map(self._crop, (loss.covariances, loss.whitening, dual / self.stack_weights))
        shifts = list(map(sweep_columns, *arguments, level / self.stack_weights, strict=True))
        return np.clip(self.stack_weights * shifts, -level, level)

    def _minimize(
        self, loss: DualLoss, constraint: DualConstraint, padded_dual: ArrayLike, tol: float, max_iter: int
    ) -> Solution:
        """Run FISTA. If W is nearly singular and the penalty is separable, alternate it with sweeps."""
        uses_sweeps = loss.whitening is not None and self.penalty.is_separable
        interval = max(_MIN_STEPS_PER_SWEEP, _SWEEP_INTERVAL_RATIO * self.size) if uses_sweeps else max_iter
        step_count = 0
        while True:
            solution = fista(loss, constraint, padded_dual, tol, min(interval, max_iter - step_count), warn=False)
            step_count += int(solution.n_iter)
            if solution.status != Status.MAX_ITER or step_count >= max_iter:
                return solution.replace(n_iter=step_count)
            padded_dual = self._pad(self._sweep_columns(loss, self._crop(solution.x)))

    def solve(self, initial_dual: np.ndarray | None, tol: float, max_iter: int) -> PrecisionFit:
        """Return the fit. It has converged if both the residual and the gap for each variable are at most `tol`."""
        dual = self._create_initial_dual() if initial_dual is None else initial_dual / self.scales
        loss = self._build_loss(dual)
        penalty = jax.tree.map(self._pad, self.penalty)
        minimize = functools.partial(self._minimize, loss, DualConstraint(penalty))
        solution = minimize(self._pad(dual), tol, max_iter)
        dual = solution.x
        sparse_precisions, inverses = recover_precisions(loss, penalty, dual)
        fit = self._build_fit(solution, dual, sparse_precisions)

        # If W is nearly singular, setting even tiny entries of its inverse to zero raises the objective.
        max_gap = tol * self.size * self.group_weights.sum()
        step_count = int(solution.n_iter)
        if fit.dual_gap > max_gap and fit.is_converged and step_count < max_iter:
            step_budget = min(max(step_count, _MIN_REFINEMENT_STEPS), max_iter - step_count)
            refined = minimize(dual, _REFINEMENT_TOL_RATIO * tol, step_budget)
            solution = solution.replace(n_iter=step_count + refined.n_iter)
            dual = refined.x
            sparse_precisions, inverses = recover_precisions(loss, penalty, dual)
            fit = self._build_fit(solution, dual, sparse_precisions)
        if fit.dual_gap > max_gap:
            fit = min(fit, self._build_fit(solution, dual, inverses), key=operator.attrgetter("dual_gap"))
        return fit._replace(status=np.asarray(Status.STALLED)) if fit.dual_gap > max_gap and fit.is_converged else fit


def _reject_singular(covariances: np.ndarray) -> None:
    correlations = covariances / _multiply_outer(np.sqrt(np.linalg.diagonal(covariances)))
    rank = np.linalg.matrix_rank(correlations, hermitian=True).min()
    if rank < covariances.shape[-1]:
        raise ValueError(
            f"alpha=0 requires a nonsingular covariance, but its rank is {rank} with {covariances.shape[-1]} features. "
            "Use a positive alpha."
        )


def solve_precisions(
    covariances: np.ndarray,
    group_weights: np.ndarray,
    penalty: EdgePenalty,
    tol: float,
    max_iter: int,
    initial_dual: np.ndarray | None = None,
) -> PrecisionFit:
    """Minimize Σₖ wₖ(tr(SₖΘₖ) − log det Θₖ) + g(Θ).

    Args:
        covariances: S, of shape (n_groups, p, p), with a positive diagonal.
        group_weights: w, of shape (n_groups,).
        penalty: g, with scalar levels.
        tol: The largest residual at which a block has converged.
        max_iter: The maximum number of gradient steps for each block.
        initial_dual: A feasible U with S + U/w positive definite, or None to create one.
    """
    validate_parameter("tol", tol)
    validate_positive_integer("max_iter", max_iter)
    if penalty.l1_level == 0:
        _reject_singular(covariances)
    variances = np.linalg.diagonal(covariances)
    identity = np.eye(variances.shape[1])
    precisions = identity / variances[:, None]
    weighted_covariances = group_weights[:, None, None] * covariances
    dual = weighted_covariances * (identity - 1)
    is_isolated = np.ones(len(identity), bool)
    fits = []
    for indices in find_blocks(weighted_covariances, penalty):
        block = (slice(None), *np.ix_(indices, indices))
        problem = _BlockProblem(covariances[block], group_weights, penalty)
        with jax.enable_x64(True):
            fit = problem.solve(None if initial_dual is None else initial_dual[block], tol, max_iter)
        precisions[block] = fit.precisions
        dual[block] = fit.dual
        is_isolated[indices] = False
        fits.append(fit)
    isolated_objective = group_weights @ np.sum(1 + np.log(variances[:, is_isolated]), axis=1)
    return PrecisionFit(
        precisions=precisions,
        dual=dual,
        objective=float(isolated_objective + sum(fit.objective for fit in fits)),
        dual_gap=float(sum(fit.dual_gap for fit in fits)),
        status=np.array([fit.status for fit in fits]),
        residual=np.array([fit.residual for fit in fits]),
        n_iter=np.array([fit.n_iter for fit in fits]),
    )
