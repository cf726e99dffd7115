"""The accuracy of a fit, recomputed in NumPy independently of every solver."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse, special
from threadpoolctl import threadpool_limits

from benchmarks.problem import Array, Batch, Fit, Matrix, Network, NetworkPath, Regression

# The gradient of a network is formed this many rows at a time, so that p = 50,000 fits in memory.
_BLOCK_ROW_COUNT = 64
# From the intercept of a fit that is nearly accurate, Newton's method converges in two or three steps.
_MAX_INTERCEPT_STEP_COUNT = 20
_INTERCEPT_TOL = 1e-13
# A solver that rescales its coefficients may exceed a bound by this relative rounding error.
_BOUND_TOL = 1e-12


def _apply_inverse_link(family: str, eta: Array) -> Array:
    if family == "gaussian":
        return eta
    if family == "multinomial":
        return special.softmax(eta, axis=-1)
    return special.expit(eta) if family == "logistic" else np.exp(eta)


def _compute_log_risk_sums(problem: Regression, eta: Array) -> Array:
    """Return, for each sample, the logarithm of the sum of exp η over the samples whose time is no earlier."""
    order = np.argsort(problem.times)
    return np.logaddexp.accumulate(eta[order][::-1])[::-1][np.searchsorted(problem.times[order], problem.times)]


def _compute_residual(problem: Regression, eta: Array) -> Array:
    """Return the negative gradient of the loss in η."""
    if problem.family == "gamma":
        return problem.y * np.exp(-eta) - 1
    if problem.family == "cox":
        order = np.argsort(problem.times)
        log_increments = np.where(problem.y == 1, -_compute_log_risk_sums(problem, eta), -np.inf)
        last_indices = np.searchsorted(problem.times[order], problem.times, "right") - 1
        return problem.y - np.exp(eta + np.logaddexp.accumulate(log_increments[order])[last_indices])
    return problem.y - _apply_inverse_link(problem.family, eta)


def _compute_loss(problem: Regression, eta: Array) -> float:
    if problem.family == "gamma":
        return np.sum(eta - np.log(problem.y) + _compute_residual(problem, eta))
    if problem.family == "cox":
        return problem.y @ (_compute_log_risk_sums(problem, eta) - eta)
    if problem.family == "gaussian":
        return np.sum((problem.y - eta) ** 2) / 2
    if problem.family == "multinomial":
        return -np.sum(problem.y * special.log_softmax(eta, axis=1))
    log_partition = np.logaddexp(0, eta) if problem.family == "logistic" else np.exp(eta)
    return np.sum(log_partition - problem.y * eta)


def _compute_dual_loss(problem: Regression, eta: Array, unscaled_residual: Array, scale: float) -> float:
    """Return −f*(−residual), where f* is the convex conjugate of the loss, for `scale` times the residual at `eta`.

    Cox's conjugate has no closed form. The result is then a lower bound, from the concavity of −f* in `scale`.
    """
    residual = scale * unscaled_residual
    if problem.family == "cox":
        tie_counts = np.unique(problem.times[problem.y == 1], return_counts=True)[1]
        return scale * _compute_loss(problem, eta) + residual @ eta + (1 - scale) * tie_counts @ np.log(tie_counts)
    if problem.family == "gamma":
        return np.sum(residual * (np.log(problem.y) + 1) + special.entr(1 + residual))
    mean = problem.y - residual
    if problem.family == "gaussian":
        return np.sum(problem.y**2 - mean**2) / 2
    if problem.family == "logistic":
        return np.sum(special.entr(mean) + special.entr(1 - mean))
    if problem.family == "multinomial":
        return np.sum(special.entr(mean))
    return np.sum(special.entr(mean) + mean)


def _center_multinomial_residual(y: Array, eta: Array) -> Array:
    """Return the residual at the optimal intercept, or NaN if Newton's method does not find it."""
    for _ in range(_MAX_INTERCEPT_STEP_COUNT):
        probabilities = special.softmax(eta, axis=1)
        residual = y - probabilities
        if np.abs(residual.mean(axis=0)).max() < _INTERCEPT_TOL:
            return residual
        hessian = np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
        # A common shift changes no probability. Adding 1 to each entry makes the Hessian regular in that direction.
        eta = eta + np.linalg.solve(hessian + 1, residual.sum(axis=0))
    return np.full_like(y, np.nan)


def _center_residual(problem: Regression, eta: Array, residual: Array) -> Array:
    """Return a nearby residual that sums to zero, as the dual of a problem with an intercept requires."""
    if problem.family == "gaussian":
        return residual - residual.mean(axis=0)
    if problem.family == "multinomial":
        return _center_multinomial_residual(problem.y, eta)
    positive_part = np.maximum(residual, 0)
    negative_part = np.minimum(residual, 0)
    common_sum = min(positive_part.sum(), -negative_part.sum())
    return common_sum * (positive_part / positive_part.sum() - negative_part / negative_part.sum())


def _compute_block_norms(problem: Regression, values: Array) -> Array:
    if problem.penalty == "l1":
        return np.abs(values)
    return np.linalg.norm(values.reshape(len(values) // problem.group_size, -1), axis=1)


def _compute_norm(problem: Regression, coef: Array) -> float:
    if problem.penalty == "slope":
        return np.sort(np.abs(coef))[::-1] @ problem.rank_weights
    return _compute_block_norms(problem, coef).sum()


def _compute_dual_norm(problem: Regression, correlation: Array) -> float:
    if problem.penalty == "slope":
        return np.max(np.sort(np.abs(correlation))[::-1].cumsum() / problem.rank_weights.cumsum())
    return _compute_block_norms(problem, correlation).max()


def compute_lambda_max(problem: Regression) -> float:
    """Return the smallest λ at which the solution is zero."""
    residual = _compute_residual(problem, 0 * problem.y)
    if problem.intercept:
        mean = problem.y.mean(axis=0)
        residual = (problem.y - mean) / (mean if problem.family == "gamma" else 1)
    return _compute_dual_norm(problem, problem.X.T @ residual) / problem.l1_ratio


def _multiply_batch(X: Matrix, batch: Array) -> Array:
    """Return X times each element of `batch`, computed as one product."""
    columns = np.moveaxis(batch, 0, 1).reshape(X.shape[1], -1)
    products = X @ columns.astype(X.dtype)
    products = products.reshape(X.shape[0], len(batch), *batch.shape[2:])
    return np.moveaxis(products, 1, 0).astype(float)


def _get_dense_coefficients(problem: Regression, fit: Fit) -> Array:
    coef = fit.coef.toarray() if sparse.issparse(fit.coef) else np.asarray(fit.coef)
    return coef.reshape(len(coef), problem.X.shape[1], *problem.y.shape[1:])


def _compute_predictors(problem: Regression, coefs: Array, fit: Fit) -> Array:
    """Return the linear predictors, with one row for each λ."""
    intercepts = np.reshape(fit.intercept, (len(coefs), 1, *problem.y.shape[1:])) if problem.intercept else 0.0
    return _multiply_batch(problem.X, coefs) + intercepts


def compute_duality_gap(problem: Regression, fit: Fit) -> float:
    """Return the largest duality gap over the λ, relative to the objective at zero, or ∞ if a λ has no solution."""
    coefs = _get_dense_coefficients(problem, fit)
    if len(coefs) != len(problem.lams) or np.abs(coefs).max() > problem.bound * (1 + _BOUND_TOL):
        return np.inf
    etas = _compute_predictors(problem, coefs, fit)
    residuals = np.array([_compute_residual(problem, eta) for eta in etas])
    if problem.intercept:
        residuals = np.array([_center_residual(problem, *pair) for pair in zip(etas, residuals, strict=True)])
    correlations = _multiply_batch(problem.X.T, residuals)
    gaps = []
    for lam, coef, eta, residual, correlation in zip(problem.lams, coefs, etas, residuals, correlations, strict=True):
        # The ridge term is treated as additional samples of the loss, which leaves a norm as the penalty.
        l1_strength = lam * problem.l1_ratio
        ridge_strength = lam * (1 - problem.l1_ratio)
        dual_norm = _compute_dual_norm(problem, correlation - ridge_strength * coef)
        dual_scale = l1_strength / max(l1_strength, dual_norm)
        bound_term = 0.0
        if problem.bound < np.inf:  # Every dual point is then feasible.
            dual_scale = 1.0
            bound_term = problem.bound * np.maximum(np.abs(correlation) - l1_strength, 0).sum()
        ridge_term = ridge_strength * np.sum(coef**2) / 2
        primal = _compute_loss(problem, eta) + ridge_term + l1_strength * _compute_norm(problem, coef)
        dual = _compute_dual_loss(problem, eta, residual, dual_scale) - dual_scale**2 * ridge_term - bound_term
        gaps.append(primal - dual)
    null_eta = problem.y.mean(axis=0) if problem.intercept and problem.family == "gaussian" else 0.0
    return np.max(gaps) / _compute_loss(problem, np.full(problem.y.shape, null_eta))


def compute_selected_gap(problem: Regression, fit: Fit) -> float:
    """Return the relative duality gap at the λ that cross-validation selected."""
    return compute_duality_gap(replace(problem, lams=np.array([fit.lam])), fit)


def compute_l1_violation(x: Array, grad: Array, lam: Array | float) -> float:
    """Return the largest distance of an entry of −grad from the subdifferential of lam·|x|."""
    distances = np.where(x == 0, np.abs(grad) - lam, np.abs(grad + lam * np.sign(x)))
    return np.max(distances, initial=0.0)


def compute_kkt_violation(problem: Regression, fit: Fit) -> float:
    """Return the largest violation of stationarity over the λ, relative to λ, for least squares with ℓ1 or MCP."""
    coefs = _get_dense_coefficients(problem, fit)
    lams = problem.lams[:, None]
    grads = _multiply_batch(problem.X.T, _compute_predictors(problem, coefs, fit) - problem.y)
    penalty_derivatives = np.maximum(lams - np.abs(coefs) / problem.gamma, 0) if problem.penalty == "mcp" else lams
    return compute_l1_violation(coefs, grads / lams, penalty_derivatives / lams)


def compute_batch_gap(batch: Batch, fit: Fit) -> float:
    """Return the largest relative duality gap in a batch."""
    pairs = zip(batch.split_problems(), fit.coef, strict=True)
    return np.max([compute_duality_gap(problem, Fit(coef[None])) for problem, coef in pairs])


def compute_hypergradient_error(problem: Regression, fit: Fit) -> float:
    """Return the larger of the duality gap and the relative error of the derivative against its closed form."""
    gap = compute_duality_gap(problem, fit)
    if fit.derivative is None or problem.held_out is None:
        return gap
    support = np.flatnonzero(fit.coef[0])
    signs = np.sign(fit.coef[0, support])
    X = problem.X[:, support]
    held_out_X, held_out_y = problem.held_out
    held_out_X = held_out_X[:, support]
    # On a fixed support, the coefficients are affine in λ.
    right_sides = np.column_stack([X.T @ problem.y, -signs])
    unpenalized_coef, coef_derivative = np.linalg.lstsq(X.T @ X, right_sides, rcond=None)[0].T
    held_out_residual = held_out_X @ (unpenalized_coef + problem.lams[0] * coef_derivative) - held_out_y
    expected = held_out_residual @ (held_out_X @ coef_derivative)
    return np.max([gap, abs(fit.derivative / expected - 1)])


def reduce_network_gradient(network: Network, delta: Matrix, reduce_block: Callable[[Array, Array], float]) -> float:
    """Return the maximum of `reduce_block(Δ, gradient)` over blocks of rows, computed on all cores."""
    delta = sparse.csr_array(delta)
    support = np.unique(delta.indices)
    restricted_delta = delta[support][:, support]
    delta_A, delta_B = (restricted_delta @ block for block in network.get_covariance_blocks(support, slice(None)))

    def process_block(row_offset: int) -> float:
        rows = slice(row_offset, row_offset + _BLOCK_ROW_COUNT)
        A, B = network.get_covariance_blocks(rows, slice(None))
        grad = (A[:, support] @ delta_B + B[:, support] @ delta_A) / 2 + A - B
        return reduce_block(delta[rows].toarray(), grad)

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.max(list(pool.map(process_block, range(0, delta.shape[0], _BLOCK_ROW_COUNT))))


def compute_network_violation(network: Network, fit: Fit) -> float:
    """Return the largest violation of the optimality conditions, relative to λ."""
    return reduce_network_gradient(network, fit.coef, partial(compute_l1_violation, lam=network.lam)) / network.lam


def compute_network_path_violation(path: NetworkPath, fit: Fit) -> float:
    """Return the largest violation of the optimality conditions along a path, each relative to its λ."""
    p = len(path.first)
    deltas = sparse.csr_array(fit.coef)
    return np.max(
        [
            compute_network_violation(Network(path.first, path.second, lam), Fit(deltas[index * p : (index + 1) * p]))
            for index, lam in enumerate(path.lams)
        ]
    )
