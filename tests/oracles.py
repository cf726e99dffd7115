"""Small seeded problems, and optimality conditions recomputed in NumPy.

Each new shape costs a compilation, so most tests use the default shapes.
"""

import numpy as np


def make_regression_data(seed=0, n=30, p=60, noise=0.1):
    """Return (y, X) with a Gaussian X and y = 2·x₀ − x₁ + x₂ + noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = X[:, :3] @ [2.0, -1.0, 1.0] + noise * rng.standard_normal(n)
    return y, X


def make_lasso_data(seed=0, n=30, p=60, lam_ratio=0.1):
    """Return (y, X, λ) with λ = `lam_ratio` × λmax."""
    y, X = make_regression_data(seed, n, p)
    return y, X, lam_ratio * np.abs(X.T @ y).max()


def make_covariances(seed=0, n=60, p=10):
    """Return the second-moment matrices of two N(0, I) samples."""
    X, Y = np.random.default_rng(seed).standard_normal((2, n, p))
    return X.T @ X / n, Y.T @ Y / n


def compute_l1_violation(x, grad, lam):
    """Return the largest distance of −grad from the subdifferential of Σ lam·|x|. `lam` may be an array."""
    x = np.asarray(x, float)
    grad = np.asarray(grad, float)
    violation_at_zero = np.maximum(np.abs(grad) - lam, 0)
    violation_on_support = np.abs(grad + np.copysign(lam, x))
    return np.where(x == 0, violation_at_zero, violation_on_support).max()


def compute_lasso_violation(x, y, X, lam):
    grad = X.T @ (X @ np.asarray(x, float) - y)
    return compute_l1_violation(x, grad, lam)


def compute_dtrace_gradient(D, Sx, Sy):
    D = np.asarray(D, float)
    return (Sx @ D @ Sy + Sy @ D @ Sx) / 2 + Sx - Sy


def compute_dtrace_violation(D, Sx, Sy, lam):
    return compute_l1_violation(D, compute_dtrace_gradient(D, Sx, Sy), lam)


def soft_threshold(v, threshold):
    return np.sign(v) * np.maximum(np.abs(v) - threshold, 0)
