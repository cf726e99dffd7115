"""The regression of each variable on all others, in both groups.

A lasso is fitted to the pooled groups, and a second lasso fits each group's deviation from it. Where the groups do
not differ, the deviations are zero and both groups have the same shrinkage bias, which cancels in their difference.
Separate lassos would have unequal biases at unequal sample sizes, and so give false discoveries.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from proxjax.networks.batched_lasso import CorrelationOperator, solve_lassos
from proxjax.networks.covariates import divide_safely
from proxjax.networks.inputs import ArrayPair
from proxjax.utils.progress import show_progress

# A deviation's λ is √(this·log p) standard errors of its gradient, which noise alone rarely exceeds.
_DEVIATION_LOG_FACTOR = 3.0
# A batch of nodes has about this many coefficients, so that its arrays stay in the cache.
_BATCH_VALUE_COUNT = 2**16
# With fewer nodes in a batch, the matrix products would be memory-bound.
_MIN_BATCH_SIZE = 32


class GroupRegressions(NamedTuple):
    """One group's regressions for k nodes.

    Attributes:
        coefficients: Shape (k, k). Entry (i, j) is the coefficient of node j for node i, times σⱼ/σᵢ.
        residuals: Shape (k, n), with a mean square of 1.
        residual_scales: Shape (k,). The residual standard deviations σ.
    """

    coefficients: sparse.csr_array
    residuals: np.ndarray
    residual_scales: np.ndarray


class NodewiseFit(NamedTuple):
    """The regressions for k nodes, each on all other p − 1 variables.

    Attributes:
        nodes: Shape (k,). The sorted variable indices.
        groups: The regressions in X and in Y.
        pooled_support: Shape (k, k). Whether the pooled lasso of node i selects node j.
        pooled_degrees: Shape (k,). The number of variables, out of all p − 1, that each pooled lasso selects.
    """

    nodes: np.ndarray
    groups: tuple[GroupRegressions, GroupRegressions]
    pooled_support: sparse.csr_array
    pooled_degrees: np.ndarray


def _fit_batch(
    pooled: CorrelationOperator, groups: list[CorrelationOperator], nodes: np.ndarray, variable_count: int
) -> list[sparse.csr_array]:
    """Return the pooled coefficients and those of each group for `nodes`, each of shape (len(nodes), p)."""
    log_count = np.log(variable_count)
    targets = np.zeros((len(nodes), variable_count))
    targets[np.arange(len(nodes)), nodes] = 1
    pooled_lams = np.full(len(nodes), np.sqrt(log_count / pooled.row_count))
    pooled_coefficients = solve_lassos(pooled, pooled.multiply(targets), pooled_lams, nodes)

    # Row k of `contrasts` maps the variables to the pooled residual of node k.
    contrasts = targets - pooled_coefficients
    group_covariances = [group.multiply(contrasts) for group in groups]
    pooled_covariances = np.average(group_covariances, axis=0, weights=[group.row_count for group in groups])
    pooled_variances = np.vecdot(contrasts, pooled_covariances)
    coefficients = [pooled_coefficients]
    for group, covariances in zip(groups, group_covariances, strict=True):
        residual_variances = np.maximum(np.vecdot(contrasts, covariances), pooled_variances)
        gradient_variances = residual_variances * (1 / group.row_count - 1 / pooled.row_count)
        lams = np.sqrt(_DEVIATION_LOG_FACTOR * log_count * gradient_variances)
        deviations = solve_lassos(group, covariances - pooled_covariances, lams, nodes)
        coefficients.append(pooled_coefficients + deviations)
    return [sparse.csr_array(matrix) for matrix in coefficients]


def _standardize_regressions(scores: np.ndarray, coefficients: sparse.csr_array, nodes: np.ndarray) -> GroupRegressions:
    targets = sparse.eye_array(scores.shape[1], format="csr")[nodes]
    residuals = (targets - coefficients) @ scores.T
    scales = np.sqrt(np.vecdot(residuals, residuals) / len(scores))
    inverse_scales = divide_safely(np.ones(len(nodes)), scales)
    residuals *= inverse_scales[:, None]
    scaled_coefficients = sparse.diags_array(inverse_scales) @ coefficients[:, nodes] @ sparse.diags_array(scales)
    return GroupRegressions(sparse.csr_array(scaled_coefficients), residuals, scales)


def fit_nodewise(scores: ArrayPair, nodes: np.ndarray, progress: bool) -> NodewiseFit:
    """Regress each of the sorted, nonempty `nodes` on all other columns of the standardized `scores`."""
    variable_count = scores[0].shape[1]
    pooled = CorrelationOperator(*scores)
    groups = [CorrelationOperator(group_scores) for group_scores in scores]
    batch_size = max(_MIN_BATCH_SIZE, _BATCH_VALUE_COUNT // variable_count)
    starts = show_progress(range(0, len(nodes), batch_size), "Regressing", " batches", enabled=progress)
    batches = [_fit_batch(pooled, groups, nodes[start : start + batch_size], variable_count) for start in starts]
    pooled_coefficients, coefficients_x, coefficients_y = (
        sparse.vstack(matrices, format="csr") for matrices in zip(*batches, strict=True)
    )
    return NodewiseFit(
        nodes=nodes,
        groups=(
            _standardize_regressions(scores[0], coefficients_x, nodes),
            _standardize_regressions(scores[1], coefficients_y, nodes),
        ),
        pooled_support=pooled_coefficients[:, nodes] != 0,
        pooled_degrees=pooled_coefficients.count_nonzero(axis=1),
    )
