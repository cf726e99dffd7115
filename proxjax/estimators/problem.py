"""The interface to the solvers: one weighted training problem, and its solutions in the units of the data.

Build and solve a problem inside `jax.enable_x64(True)`.
"""

import numpy as np

from proxjax.core.penalty import Penalty
from proxjax.core.penalty_sum import PenaltySum
from proxjax.core.scaled_penalty import ScaledPenalty
from proxjax.core.solution import Solution, Status
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.families import Family
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.scaling import compute_column_scales
from proxjax.linalg.design import Design
from proxjax.linalg.scaled import ScaledDesign
from proxjax.linalg.storage import as_design
from proxjax.losses.glm.base import RegressionLoss
from proxjax.losses.glm.host_operator import solve_intercepts_on_host
from proxjax.losses.glm.least_squares import LeastSquaresLoss
from proxjax.penalties.base.bounded import BoundedPenalty
from proxjax.solvers.api import solve
from proxjax.solvers.path import lambda_max, solve_path
from proxjax.utils.tracing import is_in_host_memory


def _gather_active_values(solution: Solution, output_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `active_indices` and `values` of a `CoefficientPath`."""
    indices, nonzero_values = solution.get_nonzeros()
    zero_indices = np.zeros(len(nonzero_values), int)
    if np.ndim(solution.status) == 0:
        indices = (zero_indices, *indices)
    alpha_indices, feature_indices = indices[:2]
    output_indices = indices[2] if len(indices) == 3 else zero_indices

    active_indices, compact_indices = np.unique(feature_indices, return_inverse=True)
    values = np.zeros((np.size(solution.status), output_count, len(active_indices)))
    values[alpha_indices, output_indices, compact_indices] = nonzero_values
    return active_indices, values


def view_design(data: ValidatedData) -> Design:
    """Return a float64 design matrix that reads X in place, or raise if X is not finite."""
    return as_design(data.X, np.float64, copy=False)


class TrainingProblem:
    """The weighted mean loss over the samples with positive weight.

    The other samples stay in the design matrix with weight 0, so all folds share X and one compilation.

    Args:
        data: All samples.
        weights: Their training weights, in any scale.
        family: The family of the response.
        fit_intercept: Whether the linear predictor has an intercept.
        standardize: Whether to divide each column by its standard deviation under `weights`.
        design: The result of `view_design`.
    """

    def __init__(
        self,
        data: ValidatedData,
        weights: np.ndarray,
        *,
        family: Family,
        fit_intercept: bool,
        standardize: bool,
        design: Design,
    ) -> None:
        self.data = data
        self.weights = weights / weights.sum()
        self.fit_intercept = fit_intercept
        self.column_scales = compute_column_scales(data.X, self.weights) if standardize else np.ones(data.X.shape[1])
        if standardize:
            design = ScaledDesign(design, self.column_scales)  # type: ignore[arg-type]
        self._design = design

        # Rows with weight 0 repeat a training row, whose response is valid for any family.
        row_indices = np.where(self.weights > 0, np.arange(len(weights)), np.argmax(weights))
        y = data.y[row_indices]
        offset = None if data.offset is None else data.offset[row_indices]

        # An output with an infinite intercept, such as a class that a fold lacks, is excluded from the solve.
        self._degenerate_intercept = np.atleast_1d(family.get_degenerate_intercept(y) * fit_intercept)
        self._solved_outputs = np.flatnonzero(self._degenerate_intercept == 0)
        if y.ndim == 2:
            y = y[:, self._solved_outputs]
            offset = None if offset is None else offset[:, self._solved_outputs]
        self._coef_shape = (data.X.shape[1], *y.shape[1:])
        self._loss = None
        if len(self._solved_outputs):
            self._loss = family.loss(y, design, weights=self.weights, offset=offset, fit_intercept=fit_intercept)

    def compute_alpha_max(self, penalty: Penalty) -> float:
        """Return the smallest alpha at which every penalized coefficient is zero."""
        return 0.0 if self._loss is None else float(lambda_max(self._loss, self._scale_bounds(penalty)))

    def compute_correlations(self, vectors: np.ndarray) -> np.ndarray:
        """Return the product of `vectors`, of shape (n_vectors, n_samples), with the scaled X."""
        if is_in_host_memory(self._design):
            return self._design.to_host_matrix().premultiply(vectors)
        return np.asarray(self._design.rmatvec(vectors.T)).T  # type: ignore[arg-type]

    def solve(self, penalty: Penalty, initial_coef: np.ndarray | None, tol: float, max_iter: int) -> CoefficientPath:
        """Solve at the `lam` of `penalty`, from zero or from `initial_coef` of shape (n_outputs, n_features)."""
        if self._loss is None:
            return self._build_intercept_only_path(1)
        x0 = self._convert_to_iterate(initial_coef)
        solution = solve(self._loss, self._scale_bounds(penalty), x0, tol=tol, max_iter=max_iter, warn=False)
        return self._extract_path(self._loss, penalty, solution)

    def solve_path(
        self, penalty: Penalty, alphas: np.ndarray, tol: float, max_iter: int, initial_coef: np.ndarray | None = None
    ) -> CoefficientPath:
        """Solve at each of `alphas`."""
        if self._loss is None:
            return self._build_intercept_only_path(len(alphas))
        x0 = self._convert_to_iterate(initial_coef)
        solution = solve_path(
            self._loss,
            self._scale_bounds(penalty),
            alphas,
            tol=tol,
            x0=x0,
            max_iter=max_iter,
            warn=False,
            progress=False,
        )
        return self._extract_path(self._loss, penalty, solution)

    def _broadcast_bounds(self, penalty: Penalty) -> list[np.ndarray]:
        """Return the bounds of `penalty`, if it has any, with shape (n_solved_outputs, n_features)."""
        if isinstance(penalty, PenaltySum):
            return [bound for part in penalty.parts for bound in self._broadcast_bounds(part)]
        if isinstance(penalty, ScaledPenalty):
            return self._broadcast_bounds(penalty.penalty)
        if not isinstance(penalty, BoundedPenalty) or penalty.bounds is None:
            return []
        penalty.check(np.empty(self._coef_shape))
        shape = (len(self._solved_outputs), len(self.column_scales))
        return [np.broadcast_to(bound.T, shape) for bound in penalty.bounds]

    def _scale_bounds(self, penalty: Penalty) -> Penalty:
        """Convert the bounds of `penalty` from the units of the data to those of the scaled columns."""
        if isinstance(penalty, PenaltySum):
            return penalty.replace(parts=tuple(map(self._scale_bounds, penalty.parts)))
        if isinstance(penalty, ScaledPenalty):
            return penalty.replace(penalty=self._scale_bounds(penalty.penalty))
        bounds = [(bound * self.column_scales).T.reshape(self._coef_shape) for bound in self._broadcast_bounds(penalty)]
        return penalty.replace(lower=bounds[0], upper=bounds[1]) if bounds else penalty

    def _unscale_values(self, scaled_values: np.ndarray, active_indices: np.ndarray, penalty: Penalty) -> np.ndarray:
        """Return coefficients in the units of the data. Those at a bound equal it exactly, despite rounding."""
        scales = self.column_scales[active_indices]
        values = scaled_values / scales
        for bound in self._broadcast_bounds(penalty):
            values = np.where(scaled_values == bound[:, active_indices] * scales, bound[:, active_indices], values)
        return values

    def _convert_to_iterate(self, coef: np.ndarray | None) -> np.ndarray | None:
        if coef is None:
            return None
        scaled_coef = coef[self._solved_outputs] * self.column_scales
        return scaled_coef.T.reshape(self._coef_shape)

    def _build_intercept_only_path(self, alpha_count: int) -> CoefficientPath:
        intercept = np.tile(self._degenerate_intercept, (alpha_count, 1))
        return CoefficientPath(
            active_indices=np.zeros(0, int),
            values=np.zeros((*intercept.shape, 0)),
            intercept=intercept,
            status=np.full(alpha_count, Status.CONVERGED.value),
            residual=np.zeros(alpha_count),
            n_iter=np.zeros(alpha_count, int),
        )

    def _extract_path(self, loss: RegressionLoss, penalty: Penalty, solution: Solution) -> CoefficientPath:
        active_indices, scaled_values = _gather_active_values(solution, len(self._solved_outputs))
        intercept = np.tile(self._degenerate_intercept, (len(scaled_values), 1))
        values = np.zeros((*intercept.shape, len(active_indices)))
        values[:, self._solved_outputs] = self._unscale_values(scaled_values, active_indices, penalty)
        path = CoefficientPath(
            active_indices=active_indices,
            values=values,
            intercept=intercept,
            status=np.atleast_1d(solution.status),
            residual=np.atleast_1d(solution.residual),
            n_iter=np.atleast_1d(solution.n_iter),
        )
        if self.fit_intercept:
            etas = path.compute_linear_predictor(self.data)
            path.intercept[:, self._solved_outputs] = self._compute_intercepts(loss, etas).reshape(len(etas), -1)
        return path

    def _compute_intercepts(self, loss: RegressionLoss, etas: np.ndarray) -> np.ndarray:
        if type(loss) is LeastSquaresLoss:  # The weighted mean residual needs no compiled call.
            return np.einsum("i,ai...->a...", self.weights, self.data.y - etas)
        return solve_intercepts_on_host(loss, etas if etas.ndim == 2 else etas[..., self._solved_outputs])
