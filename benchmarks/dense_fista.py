"""The baselines written in NumPy: FISTA for the differential network, and for the lasso."""

import itertools

import numpy as np

from benchmarks.accuracy import compute_l1_violation
from benchmarks.problem import Array

# Checking optimality costs a few passes over Δ, so it is done only once in this many steps.
_NETWORK_CHECK_INTERVAL = 10
# A check of the lasso costs as much as a step.
_LASSO_CHECK_INTERVAL = 25


def _soft_threshold(v: Array, threshold: float) -> Array:
    return v - np.clip(v, -threshold, threshold)


def _update_momentum(t: float) -> tuple[float, float]:
    """Return Nesterov's next t, and the extrapolation weight."""
    next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2
    return next_t, (t - 1) / next_t


def compute_network_step(Sx: Array, Sy: Array) -> float:
    """Return the inverse of the Lipschitz constant of the D-trace loss's gradient."""
    return 1 / (np.linalg.eigvalsh(Sx)[-1] * np.linalg.eigvalsh(Sy)[-1])


def solve_network_with_fista(
    Sx: Array,
    Sy: Array,
    lam: float,
    tol: float = 1e-6,
    start: Array | None = None,
    max_iter: int = 100_000,
    step: float | None = None,
) -> Array:
    """Minimize the D-trace loss plus λ‖Δ‖₁ to a KKT violation of tol·λ, by FISTA with gradient restart.

    A step takes two p × p products. After `max_iter` steps, the last iterate is returned as it is.
    """
    step = step or compute_network_step(Sx, Sy)
    linear = Sx - Sy

    def compute_gradient(delta: Array) -> Array:
        product = Sx @ delta @ Sy
        return (product + product.T) / 2 + linear

    delta = extrapolated = np.zeros_like(Sx) if start is None else start
    t = 1.0
    for iteration in range(1, max_iter + 1):
        previous = delta
        delta = _soft_threshold(extrapolated - step * compute_gradient(extrapolated), step * lam)
        displacement = delta - previous
        prox_residual = extrapolated - delta
        # The proximal step's length estimates the violation at no cost. The exact violation needs a gradient.
        is_check_due = iteration % _NETWORK_CHECK_INTERVAL == 0 and np.abs(prox_residual).max() <= step * tol * lam
        if is_check_due and compute_l1_violation(delta, compute_gradient(delta), lam) <= tol * lam:
            break
        t, weight = _update_momentum(1.0 if np.vdot(prox_residual, displacement) > 0 else t)
        extrapolated = delta + weight * displacement
    return delta


def solve_lasso_with_fista(X: Array, y: Array, lam: float, tol: float) -> Array:
    """Solve the lasso to a KKT violation of tol·λ, by FISTA on all coordinates with a fixed step and no restart."""
    step = 1 / np.linalg.eigvalsh(X @ X.T)[-1]
    beta = extrapolated = np.zeros(X.shape[1])
    t = 1.0
    for iteration in itertools.count(1):
        previous = beta
        beta = _soft_threshold(extrapolated - step * ((X @ extrapolated - y) @ X), step * lam)
        t, weight = _update_momentum(t)
        extrapolated = beta + weight * (beta - previous)
        if iteration % _LASSO_CHECK_INTERVAL == 0 and compute_l1_violation(beta, (X @ beta - y) @ X, lam) <= tol * lam:
            break
    return beta
