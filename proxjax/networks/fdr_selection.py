"""Selection of the support at a false discovery rate.

1. The D-trace loss of the normal scores is minimized at a small λ. Its support gives the candidate edges.
2. Each candidate gets the p-value of a test that does not depend on step 1. Every other pair gets a p-value of 1.
3. The weighted Benjamini–Hochberg procedure over all pairs selects among the candidates.
4. The loss is minimized again on the selected support, without a penalty.

An edge that changes is present in at least one group, and so usually in the pooled data. The weights of step 3 favor
such pairs. They are valid because, under the null hypothesis, the pooled data are independent of the difference.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from proxjax.core.solution import ConvergenceWarning
from proxjax.networks.covariances import CovariancePair
from proxjax.networks.covariates import compute_variances, divide_safely
from proxjax.networks.data import SampleData
from proxjax.networks.edge_tests import EdgeTester, EdgeTests
from proxjax.networks.marginals import ScaleEstimate, estimate_scales
from proxjax.networks.nodewise import NodewiseFit
from proxjax.networks.options import NetworkOptions
from proxjax.networks.problem import FitFailure, NetworkFit, NetworkProblem, refit_support
from proxjax.networks.significance import compute_critical_value, compute_joint_qvalues, compute_pvalues
from proxjax.utils.warnings import warn_at_caller

# The first λ lets about this many pairs enter by chance, and at most this fraction of all pairs.
_INITIAL_NULL_CANDIDATE_COUNT = 50
_MAX_CANDIDATE_LEVEL = 0.2
# After a failed fit, λ is multiplied by this factor, at most this many times.
_LAMBDA_GROWTH = 1.15
_MAX_LAMBDA_INCREASES = 40
# If the first fit is ill-conditioned or does not converge, the shrinkage is raised to this value.
_FALLBACK_SHRINKAGE = 0.05
# Above this condition number, nearly collinear variables get huge entries that displace the true edges.
_MAX_CONDITION_NUMBER = 1.25e5
# Up to this many variables, each entry's penalty is weighted by its standard error. That takes a p × p matrix.
_MAX_WEIGHTED_VARIABLE_COUNT = 2000
# A smaller penalty weight would let nearly collinear variables enter on rounding error.
_MIN_PENALTY_WEIGHT = 0.05
# The fraction of the error budget that goes to the pairs that are neighbors in the pooled data.
_NEIGHBOR_BUDGET_FRACTION = 0.75
# Edges are selected at this fraction of `fdr`, as a margin for the asymptotic p-values.
_EDGE_FDR_FRACTION = 0.7
# A network with fewer edges than this is reported only if one of them is significant at this fraction of `fdr`.
# Otherwise, about one in 1/fdr comparisons of identical groups would report an edge.
_SMALL_NETWORK_EDGE_COUNT = 5
_FIRST_EDGE_FDR_FRACTION = 0.03
# Changes of variance are selected at this fraction of `fdr`.
_VARIANCE_FDR_FRACTION = 0.2
_DETECTION_POWER = 0.8


class Candidates(NamedTuple):
    """The result of steps 1 and 2.

    Attributes:
        data: The normal scores, scaled to the units of the data.
        weights: The penalty weights of `fit`.
        weighted_pvalues: For each edge of `fit`, its p-value divided by its weight. All pairs' weights average 1.
        is_variance_changed: Shape (p,).
        detectable_change: See `DifferentialNetwork`.
    """

    data: SampleData
    weights: np.ndarray | None
    covariances: CovariancePair
    fit: NetworkFit
    weighted_pvalues: np.ndarray
    is_variance_changed: np.ndarray
    detectable_change: float

    @property
    def pair_count(self) -> int:
        """The number of pairs of variables."""
        return math.comb(len(self.data.names), 2)


def _estimate_scales(data: SampleData) -> ScaleEstimate:
    options = data.options
    if not options.is_pooled:
        variable_count = len(data.names)
        return ScaleEstimate(
            np.ones((2, variable_count)), np.zeros((2, variable_count)), np.zeros(variable_count, bool)
        )
    # An unpenalized diagonal asks for an estimate of every change of variance, and all q-values are at most 1.
    return estimate_scales(data, _VARIANCE_FDR_FRACTION * options.fdr if options.penalize_diagonal else 1.0)


def _build_score_data(data: SampleData, tester: EdgeTester, scales: np.ndarray) -> SampleData:
    """Return `data` with each column replaced by its normal scores, which have the standard deviations `scales`."""
    first, second = (
        scores * divide_safely(group_scales, np.sqrt(compute_variances(scores)))
        for scores, group_scales in zip(tester.scores, scales, strict=True)
    )
    return dataclasses.replace(
        data,
        variances=(scales[0] ** 2, scales[1] ** 2),
        tables=(first, second),
        bases=(np.empty((len(first), 0)), np.empty((len(second), 0))),
    )


def _compute_noise_weights(score_data: SampleData, tester: EdgeTester) -> np.ndarray:
    """Return the Gaussian standard error of each entry of Σx − Σy, relative to that for uncorrelated variables."""
    scores_x, scores_y = tester.scores
    correlations = (scores_x.T @ scores_x + scores_y.T @ scores_y) / (len(scores_x) + len(scores_y))
    weights = np.maximum(1 - correlations**2, _MIN_PENALTY_WEIGHT)
    np.fill_diagonal(weights, 1)
    relative_variances = divide_safely(np.array(score_data.variances), score_data.compute_pooled_variances())
    factors = relative_variances / np.sqrt(tester.sizes)
    scale_factors = np.sqrt(factors.T @ factors) / tester.null_standard_error
    return weights * np.maximum(scale_factors, _MIN_PENALTY_WEIGHT)


def _compute_candidate_lambda(tester: EdgeTester, null_candidate_count: int, shrinkage: float) -> float:
    """Return the difference of correlations that about `null_candidate_count` unchanged pairs exceed."""
    level = min(null_candidate_count / max(tester.pair_count, 1), _MAX_CANDIDATE_LEVEL)
    z_difference = -special.ndtri(level / 2) * tester.null_standard_error
    return float((1 - shrinkage) * 2 * np.tanh(z_difference / 2))


def _increase_lambda_until_feasible(problem: NetworkProblem, fit: NetworkFit) -> tuple[NetworkFit, FitFailure | None]:
    """Return the first successful fit on an increasing grid from `fit`, and the last failure before it, if any."""
    failure = None
    for _ in range(_MAX_LAMBDA_INCREASES):
        if not fit.failure:
            return fit, failure
        failure = fit.failure
        fit = problem.fit(_LAMBDA_GROWTH * fit.lam)
    return problem.null_fit._replace(lam=fit.lam), failure


def _compute_prior_weights(fit: NodewiseFit, tests: EdgeTests, tester: EdgeTester) -> np.ndarray:
    """Return each pair's weight. Each variable divides 1/p of the neighbors' budget among its pooled neighbors."""
    rows = np.searchsorted(fit.nodes, tests.rows)
    columns = np.searchsorted(fit.nodes, tests.columns)
    degrees = np.maximum(fit.pooled_degrees, 1)
    row_fractions = fit.pooled_support[rows, columns] / degrees[rows]
    column_fractions = fit.pooled_support[columns, rows] / degrees[columns]
    neighbor_weights = (row_fractions + column_fractions) * tester.pair_count / tester.variable_count
    return _NEIGHBOR_BUDGET_FRACTION * neighbor_weights + (1 - _NEIGHBOR_BUDGET_FRACTION)


def _compute_precision_pvalues(
    fit: NodewiseFit, tests: EdgeTests, tester: EdgeTester, scale_estimate: ScaleEstimate
) -> np.ndarray:
    """Return p-values for equal precision entries −ρ/(σᵢσⱼ), where σ is the conditional standard deviation.

    σ counts as equal in both groups unless the variable's variance has changed.
    """
    residual_scales = np.array([group.residual_scales for group in fit.groups])
    conditional_scales = scale_estimate.scales[:, fit.nodes] * residual_scales
    relative_scales = divide_safely(conditional_scales, conditional_scales.max(axis=0))
    relative_scales = np.where(scale_estimate.is_changed[fit.nodes], relative_scales, 1)
    row_scales = relative_scales[:, np.searchsorted(fit.nodes, tests.rows)]
    column_scales = relative_scales[:, np.searchsorted(fit.nodes, tests.columns)]
    factors = divide_safely(np.ones_like(row_scales), row_scales * column_scales)
    entries = tests.partial_correlations * factors

    variance_fractions = 1 / tester.sizes / tester.null_standard_error**2
    correlation_variances = variance_fractions * (factors * tests.standard_errors) ** 2
    log_scale_variances = scale_estimate.log_scale_variances
    scale_variances = entries**2 * (log_scale_variances[:, tests.rows] + log_scale_variances[:, tests.columns])
    standard_errors = np.sqrt(np.sum(correlation_variances + scale_variances, axis=0))
    return compute_pvalues((entries[0] - entries[1]) / standard_errors, tester.sizes)


def _compute_weighted_pvalues(fit: NetworkFit, tester: EdgeTester, scale_estimate: ScaleEstimate) -> np.ndarray:
    if not fit.edge_count:
        return np.empty(0)
    tests = tester.run_tests(fit.rows[fit.is_edge], fit.columns[fit.is_edge])
    regressions = tester.fit_regressions(np.concatenate([tests.rows, tests.columns]))
    precision_pvalues = _compute_precision_pvalues(regressions, tests, tester, scale_estimate)
    # A change of variance adds a second test, and Bonferroni's correction for the two.
    has_changed_variance = scale_estimate.is_changed[tests.rows] | scale_estimate.is_changed[tests.columns]
    pvalues = np.where(has_changed_variance, 2 * np.minimum(tests.pvalues, precision_pvalues), tests.pvalues)
    return pvalues / _compute_prior_weights(regressions, tests, tester)


def _estimate_detectable_change(fit: NetworkFit, tester: EdgeTester, fdr: float) -> float:
    """Return the partial correlation at which a single gained edge is selected with `_DETECTION_POWER`."""
    mean_degree = 0.0
    if fit.edge_count:
        regressions = tester.fit_regressions(np.concatenate([fit.rows[fit.is_edge], fit.columns[fit.is_edge]]))
        mean_degree = float(regressions.pooled_degrees.mean())
    neighbor_pair_count = tester.variable_count * (mean_degree + 1) / 2
    level = _FIRST_EDGE_FDR_FRACTION * fdr * _NEIGHBOR_BUDGET_FRACTION / neighbor_pair_count
    z_margin = special.ndtri(_DETECTION_POWER) * tester.null_standard_error
    test_threshold = compute_critical_value(level, tester.sizes) * tester.null_standard_error
    candidate_threshold = np.arctanh(min(fit.lam, np.nextafter(1, 0)))
    return float(np.tanh(max(test_threshold, candidate_threshold) + z_margin))


def _select_edges(weighted_pvalues: list[np.ndarray], pair_count: int, fdr: float) -> list[np.ndarray]:
    """Return whether each candidate of each comparison is significant, among `pair_count` pairs in total."""
    masks = []
    for qvalues in compute_joint_qvalues(weighted_pvalues, pair_count):
        is_significant = qvalues <= _EDGE_FDR_FRACTION * fdr
        is_small = np.count_nonzero(is_significant) < _SMALL_NETWORK_EDGE_COUNT
        if is_small and qvalues.min(initial=1) > _FIRST_EDGE_FDR_FRACTION * fdr:
            is_significant[:] = False
        masks.append(is_significant)
    return masks


def _fit_initial_lambda(
    score_data: SampleData, weights: np.ndarray | None, tester: EdgeTester, is_distributed: bool
) -> tuple[NetworkProblem, NetworkFit]:
    """Return the problem, with `_FALLBACK_SHRINKAGE` if variables are nearly collinear, and its fit at the first λ."""
    options = score_data.options
    problem = NetworkProblem.from_data(score_data, weights, is_distributed)
    problem.validate_bounded()
    fit = problem.fit(_compute_candidate_lambda(tester, _INITIAL_NULL_CANDIDATE_COUNT, options.shrinkage))
    if options.shrinkage >= _FALLBACK_SHRINKAGE:
        return problem, fit
    condition_number = problem.covariances.estimate_condition_number(fit.rows, fit.columns)
    if fit.failure is not FitFailure.NOT_CONVERGED and condition_number <= _MAX_CONDITION_NUMBER:
        return problem, fit
    shrunk_data = dataclasses.replace(score_data, options=dataclasses.replace(options, shrinkage=_FALLBACK_SHRINKAGE))
    return _fit_initial_lambda(shrunk_data, weights, tester, is_distributed)


def find_candidates(
    data: SampleData, weights: np.ndarray | None, tester: EdgeTester, is_resample: bool = False
) -> tuple[Candidates, FitFailure | None]:
    """Fit and test the candidate edges. Also return the failure that prevented a smaller λ, if any.

    λ is lowered until chance alone would give more candidates than there are significant edges. A resample uses only
    the default device.
    """
    options = data.options
    scale_estimate = _estimate_scales(data)
    score_data = _build_score_data(data, tester, scale_estimate.scales)
    if tester.variable_count <= _MAX_WEIGHTED_VARIABLE_COUNT:
        noise_weights = _compute_noise_weights(score_data, tester)
        weights = noise_weights if weights is None else weights * noise_weights
    problem, fit = _fit_initial_lambda(score_data, weights, tester, is_distributed=not is_resample)
    fit, failure = _increase_lambda_until_feasible(problem, fit)

    null_candidate_count = _INITIAL_NULL_CANDIDATE_COUNT
    weighted_pvalues = _compute_weighted_pvalues(fit, tester, scale_estimate)
    while failure is None:
        edge_count = np.count_nonzero(_select_edges([weighted_pvalues], tester.pair_count, options.fdr)[0])
        lam = _compute_candidate_lambda(tester, 2 * int(edge_count) + 1, problem.options.shrinkage)
        if edge_count <= null_candidate_count or lam >= fit.lam:
            break
        null_candidate_count = 2 * int(edge_count)
        next_fit = problem.fit(lam)
        if next_fit.failure:
            failure = next_fit.failure
            break
        fit = next_fit
        weighted_pvalues = _compute_weighted_pvalues(fit, tester, scale_estimate)
    candidates = Candidates(
        data=dataclasses.replace(score_data, options=problem.options),
        weights=weights,
        covariances=problem.covariances,
        fit=fit,
        weighted_pvalues=weighted_pvalues,
        is_variance_changed=scale_estimate.is_changed,
        detectable_change=_estimate_detectable_change(fit, tester, options.fdr),
    )
    return candidates, failure


def warn_if_limited(candidates: Candidates, failure: FitFailure | None) -> None:
    """Warn if `max_iter` or `max_support` limited the candidates.

    With singular covariances, fits are expected to fail below some λ, in any of the three ways.
    """
    data = candidates.data
    if failure is None or failure is FitFailure.UNBOUNDED:
        return
    has_default_limits = data.options.max_support is None and data.options.max_iter >= NetworkOptions.max_iter
    if has_default_limits and len(data.names) > min(data.degrees_of_freedom):
        return
    warn_at_caller(
        f"The network may omit edges: below lam={candidates.fit.lam:.3g} the fit {failure.description}. "
        f"To consider more candidate edges, {failure.hint}.",
        ConvergenceWarning,
    )


def _refit_selected(candidates: Candidates, is_significant: np.ndarray) -> NetworkFit:
    """Refit on the significant edges, the unpenalized entries, and the diagonal entries of the changed variables."""
    fit = candidates.fit
    is_selected = np.zeros(len(fit.rows), bool)
    is_selected[fit.is_edge] = is_significant
    is_changed = candidates.is_variance_changed.copy()
    is_changed[fit.rows[is_selected]] = True
    is_changed[fit.columns[is_selected]] = True
    is_selected |= ~fit.is_edge & is_changed[fit.rows]
    if candidates.weights is not None:
        is_selected |= candidates.weights[fit.rows, fit.columns] == 0
    rows = fit.rows[is_selected]
    columns = fit.columns[is_selected]
    return refit_support(candidates.covariances, fit.lam, rows, columns, fit.penalized[is_selected])


def select_significant_edges(comparisons: list[Candidates], fdr: float) -> list[NetworkFit]:
    """Return the fit of each comparison, with the false discovery rate controlled over all of them."""
    pair_count = sum(candidates.pair_count for candidates in comparisons)
    masks = _select_edges([candidates.weighted_pvalues for candidates in comparisons], pair_count, fdr)
    return [_refit_selected(candidates, mask) for candidates, mask in zip(comparisons, masks, strict=True)]
