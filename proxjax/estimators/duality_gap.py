"""The duality gap of penalized least squares, which scikit-learn reports as `dual_gap_`."""

import numpy as np

from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.problem import TrainingProblem

# A dual constraint is an outlier if its relative violation exceeds the solver's residual by this factor.
_OUTLIER_VIOLATION_RATIO = 10


def _solve_min_norm_correction(
    problem: TrainingProblem, column_indices: np.ndarray, correlations: np.ndarray
) -> np.ndarray:
    """Return, for each output, the smallest vector whose weighted products with these columns are `correlations`."""
    columns = problem.data.X[:, column_indices]
    columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
    columns = columns / problem.column_scales[column_indices]
    if problem.fit_intercept:
        columns -= problem.weights @ columns
    norms = np.sqrt(problem.weights @ np.square(columns))
    norms[norms == 0] = 1
    columns /= norms
    gram = (columns.T * problem.weights) @ columns
    steps, *_ = np.linalg.lstsq(gram, (correlations / norms).T)
    return (columns @ steps).T


def compute_duality_gap(
    problem: TrainingProblem,
    fit: CoefficientPath,
    *,
    alpha: float,
    l1_ratio: float,
    penalty_weights: np.ndarray | None,
    positive: bool = False,
    bounds: tuple[np.ndarray, np.ndarray] | None = None,
    is_multi_task: bool = False,
) -> np.ndarray:
    """Return the duality gap of each output, at a feasible dual point that is derived from the residual.

    The gap bounds the excess of the objective over its minimum, if the unpenalized coefficients are optimal.

    Args:
        problem: A least-squares problem.
        fit: A path of length 1.
        alpha: α in the penalty α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2).
        l1_ratio: r.
        penalty_weights: w, with shape (n_features,), or None for all 1.
        positive: Whether β is constrained to be non-negative.
        bounds: The lower and the upper bounds on β, each of shape (n_features,), in the units of the data.
        is_multi_task: Whether |βⱼ| is the ℓ2 norm over all outputs. The result then has one entry.
    """
    if penalty_weights is None:
        penalty_weights = np.ones(len(problem.column_scales))
    # An excluded feature, like an unpenalized one, puts no constraint on the dual scaling.
    levels = alpha * np.where(np.isinf(penalty_weights), 0, penalty_weights)
    l1_levels = l1_ratio * levels
    l2_levels = (1 - l1_ratio) * levels
    active_indices = fit.active_indices

    def compute_magnitude(values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values, axis=0, keepdims=True) if is_multi_task else np.abs(values)

    def find_binding_bounds(correlations: np.ndarray) -> np.ndarray | bool:
        """Mask the coefficients that a bound holds back. Dropping the other bounds can only lower the minimum."""
        if bounds is None:
            return False
        dense_coef = fit.to_dense(len(levels))[0]
        return np.where(correlations > 0, dense_coef >= bounds[1], dense_coef <= bounds[0])

    def compute_violation(correlations: np.ndarray) -> np.ndarray:
        dual_magnitude = compute_magnitude(np.maximum(correlations, 0) if positive else correlations)
        return np.where(find_binding_bounds(correlations), 0, np.maximum(dual_magnitude - l1_levels, 0))

    def sum_terms(terms: np.ndarray) -> np.ndarray:
        return terms.sum(keepdims=True)[0] if is_multi_task else terms.sum(axis=1)

    residual = problem.data.y - fit.compute_linear_predictor(problem.data)[0]
    residual = residual.reshape(len(residual), -1).T
    coef = fit.values[0] * problem.column_scales[active_indices]
    magnitude = compute_magnitude(coef)
    dual_point = residual
    correlations = problem.compute_correlations(dual_point * problem.weights)
    violation = compute_violation(correlations)

    # On a column of very large scale, a negligible error in the residual violates the dual constraint by a multiple
    # of alpha. Rescaling alone would then shrink the dual point to nearly 0, so first project that violation out.
    kkt_violation = np.maximum(violation[:, active_indices] - l2_levels[active_indices] * magnitude, 0)
    threshold = _OUTLIER_VIOLATION_RATIO * fit.residual[0] * levels[active_indices]
    is_outlier = (kkt_violation > threshold).any(axis=0) & (l1_levels[active_indices] > 0)
    if is_outlier.any():
        outlier_indices = active_indices[is_outlier]
        excess_fraction = kkt_violation[:, is_outlier] / (violation + l1_levels)[:, outlier_indices]
        excess = excess_fraction * correlations[:, outlier_indices]
        dual_point = residual - _solve_min_norm_correction(problem, outlier_indices, excess)
        correlations = problem.compute_correlations(dual_point * problem.weights)
        violation = compute_violation(correlations)

    is_constrained = (l1_levels > 0) & (l2_levels == 0)
    relative_violation = np.divide(violation, l1_levels, out=np.zeros_like(violation), where=is_constrained)
    dual_scale = 1 / (1 + relative_violation.max(axis=1, keepdims=True))
    loss_gap = sum_terms(problem.weights * np.square(residual - dual_scale * dual_point) / 2)
    penalty_value = sum_terms(magnitude * (l1_levels[active_indices] + l2_levels[active_indices] * magnitude / 2))
    conjugate_terms = np.divide(violation**2 / 2, l2_levels, out=np.zeros_like(violation), where=l2_levels > 0)
    if bounds is not None:
        # The supremum that defines the conjugate of such a coefficient's penalty extends only up to its magnitude.
        slopes = np.maximum(dual_scale * np.abs(correlations) - l1_levels, 0) * find_binding_bounds(correlations)
        slopes, ridges = slopes[:, active_indices], l2_levels[active_indices]
        maximizers = np.divide(slopes, ridges, out=magnitude.copy(), where=slopes < ridges * magnitude)
        conjugate_terms[:, active_indices] += maximizers * (slopes - ridges * maximizers / 2)
    inner_product = sum_terms(dual_scale * coef * correlations[:, active_indices])
    return loss_gap + penalty_value + sum_terms(conjugate_terms) - inner_product
