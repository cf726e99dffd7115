"""Random penalized regressions on raw scales, and their optima from an independent solver in NumPy.

A problem is drawn on standardized columns Z and then expressed in raw units, X = (Z + means)·scales. The reference
solves the standardized problem by proximal Newton steps with exact subproblems, and proves its own accuracy.
"""

import dataclasses

import numpy as np
from scipy import special

import proxjax as px

CLASS_COUNT = 3
LOSS_CLASSES = {
    "least_squares": px.LeastSquaresLoss,
    "sqrt": px.SqrtLeastSquaresLoss,
    "huber": px.HuberLoss,
    "logistic": px.LogisticLoss,
    "poisson": px.PoissonLoss,
    "multinomial": px.MultinomialLoss,
}


@dataclasses.dataclass
class RawProblem:
    family: str
    y: np.ndarray
    X: np.ndarray
    weights: np.ndarray
    lam: float

    def cast(self, dtype):
        """Return the problem with every number rounded to `dtype`, stored as float64."""
        y, X, weights, lam = (np.asarray(a, dtype).astype(float) for a in (self.y, self.X, self.weights, self.lam))
        return RawProblem(self.family, y, X, weights, float(lam))


def compute_sample_terms(family, y, eta):
    """Return the loss, its gradient in η, and a positive definite Hessian for each sample."""
    residual = eta - y
    if family == "multinomial":
        probabilities = special.softmax(eta, axis=1)
        hessian = probabilities[:, :, None] * (np.eye(CLASS_COUNT) - probabilities[:, None, :])
        return -np.sum(y * special.log_softmax(eta, axis=1)), probabilities - y, hessian
    if family == "least_squares":
        value, grad, hessian = np.sum(residual**2) / 2, residual, np.ones_like(eta)
    elif family == "sqrt":
        value = np.linalg.norm(residual)
        grad, hessian = residual / value, np.ones_like(eta) / value
    elif family == "huber":
        value, grad = np.sum(special.huber(1, residual)), np.clip(residual, -1, 1)
        hessian = np.where(np.abs(residual) <= 1, 1, 0.1 / np.maximum(np.abs(residual), 1))
    elif family == "logistic":
        value = -np.sum(special.log_expit((2 * y - 1) * eta))
        grad = (1 - 2 * y) * special.expit((1 - 2 * y) * eta)
        hessian = special.expit(eta) * special.expit(-eta)
    else:
        value, grad, hessian = np.sum(np.exp(eta) - y * eta), np.exp(eta) - y, np.exp(eta)
    return value, grad, hessian[:, :, None]


def solve_quadratic_lasso(hessian, grad, x, thresholds):
    """Minimize the quadratic model at `x` plus Σ thresholds·|x| by a primal active-set method."""
    linear_term = grad - hessian @ x
    signs = np.sign(x)
    is_active = (x != 0) | (thresholds == 0)
    for _ in range(20 * len(x)):
        target = np.zeros_like(x)
        right_side = -(linear_term + thresholds * signs)[is_active]
        target[is_active] = np.linalg.solve(hessian[np.ix_(is_active, is_active)], right_side)
        is_crossing = is_active & (thresholds > 0) & (target * signs < 0)
        if is_crossing.any():
            fractions = np.where(is_crossing, x / np.where(is_crossing, x - target, 1), np.inf)
            leaving = np.argmin(fractions)
            x = x + fractions[leaving] * (target - x)
            x[leaving], signs[leaving], is_active[leaving] = 0, 0, False
            continue
        x = target
        model_grad = hessian @ x + linear_term
        violations = np.where(is_active, 0, np.abs(model_grad) - (1 + 1e-10) * thresholds)
        entering = np.argmax(violations)
        if violations[entering] <= 0:
            break
        is_active[entering], signs[entering] = True, -np.sign(model_grad[entering])
    return x


def minimize_by_newton(family, y, design, thresholds, offset=0):
    """Return the minimum of the loss at design·x + offset plus Σ thresholds·|x|, and the last Newton decrement."""
    y = y.reshape(len(y), -1)
    shape = (design.shape[1], y.shape[1])
    thresholds = np.repeat(thresholds, shape[1])

    def evaluate(x):
        with np.errstate(over="ignore"):
            value, grad, hessian = compute_sample_terms(family, y, design @ x.reshape(shape) + offset)
        return value + thresholds @ np.abs(x), grad, hessian

    x = np.zeros(thresholds.size)
    for _ in range(500):
        objective, sample_grads, sample_hessians = evaluate(x)
        grad = (design.T @ sample_grads).ravel()
        hessian = np.einsum("ia,ikl,ib->akbl", design, sample_hessians, design, optimize=True).reshape(len(x), -1)
        hessian += (1e-11 * hessian.diagonal().max() + 1e-300) * np.eye(len(x))
        direction = solve_quadratic_lasso(hessian, grad, x, thresholds) - x
        decrement = -grad @ direction - thresholds @ (np.abs(x + direction) - np.abs(x))
        if decrement <= 1e-13 * abs(objective):
            break
        step = 1.0
        while step > 1e-12 and not evaluate(x + step * direction)[0] <= objective - 1e-4 * step * decrement:
            step /= 2
        if step <= 1e-12:
            break
        x = x + step * direction
    return objective, decrement


def standardize(X):
    """Return the standardized columns, and their standard deviations."""
    centered = X - X[0]
    centered -= centered.mean(axis=0)
    scales = centered.std(axis=0)
    return centered / scales, scales


def compute_optimum(problem):
    """Return the minimal objective, with an intercept."""
    Z, scales = standardize(problem.X)
    design = np.column_stack([np.ones(len(Z)), Z])
    thresholds = np.append(0, problem.lam * problem.weights / scales)
    optimum, decrement = minimize_by_newton(problem.family, problem.y, design, thresholds)
    assert decrement <= 1e-8 * abs(optimum), "The reference solver did not converge."
    return optimum


def compute_objective(problem, x):
    """Return the objective at the coefficients `x` and their best intercept, in float64."""
    Z, scales = standardize(problem.X)
    x = np.asarray(x, float).reshape(len(scales), -1)
    loss, _ = minimize_by_newton(problem.family, problem.y, np.ones((len(Z), 1)), [0], Z @ (scales[:, None] * x))
    return loss + problem.lam * np.sum(problem.weights[:, None] * np.abs(x))


def draw_response(family, Z, rng):
    output_count = CLASS_COUNT if family == "multinomial" else 1
    eta = Z[:, :4] @ rng.uniform(-1, 1, (4, output_count))
    if family == "multinomial":
        labels = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
        return np.eye(CLASS_COUNT)[labels]
    eta = eta[:, 0]
    if family == "logistic":
        return 1.0 * (rng.random(len(eta)) < special.expit(eta))
    if family == "poisson":
        return 1.0 * rng.poisson(np.exp(1 + eta / 2))
    return 5 + eta + 10 ** rng.uniform(-2, 0.3) * rng.standard_normal(len(eta))


def draw_problem(family, seed, n, p):
    """Draw column scales from 1e-6 to 1e9, means up to 1e4 standard deviations, weights, and λ down to 1e-6 λmax."""
    rng = np.random.default_rng(seed)
    correlation = rng.choice([0, 0.5, 0.9])
    Z = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal((n, 1))
    y = draw_response(family, Z, rng)
    scales = 10 ** rng.uniform(*np.sort(rng.uniform(-6, 9, 2)), p)
    scales[rng.integers(p, size=2)] = rng.choice([1e-6, 1, 1e9], 2)
    means = np.where(rng.random(p) < 0.3, 10 ** rng.uniform(0, 4, p), 0)
    X = (Z + means) * scales
    # Weights that match the scales let the small columns enter too.
    weights = 10 ** (rng.choice([0, 3]) * rng.uniform(-1, 1, p)) * scales ** rng.choice([0, 1])
    centered_y = (y - y.mean(axis=0)).reshape(n, -1)
    derivatives = {"sqrt": centered_y / np.linalg.norm(centered_y), "huber": np.clip(centered_y, -1, 1)}
    correlations = np.abs(standardize(X)[0].T @ derivatives.get(family, centered_y)).max(axis=1)
    lambda_max = np.max(correlations * scales / weights)
    weights[rng.integers(p)] *= rng.choice([0, 1])
    return RawProblem(family, y, X, weights, lambda_max * 10 ** rng.uniform(-6, 0))
