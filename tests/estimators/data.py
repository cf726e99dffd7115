"""Small data sets. All pad to 128 × 32, so that the tests share compiled code."""

import numpy as np

N_SAMPLES = 50
N_FEATURES = 20


def make_design(seed=0, n=N_SAMPLES, p=N_FEATURES):
    """Return columns of unequal scale and mean, and a linear predictor that uses the first three."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, p))
    return Z * rng.uniform(0.5, 2, p) + rng.uniform(-1, 1, p), Z[:, :3] @ [2.0, -1.0, 1.0], rng


def make_regression(seed=0, n=N_SAMPLES, p=N_FEATURES):
    X, eta, rng = make_design(seed, n, p)
    return X, 3 + eta + rng.standard_normal(n)


def make_multi_task(seed=0):
    X, eta, rng = make_design(seed)
    return X, np.outer(eta, [1, -0.5, 2]) + rng.standard_normal((N_SAMPLES, 3))


def make_classification(class_count=2, seed=0):
    X, eta, rng = make_design(seed)
    noisy_eta = eta + rng.logistic(size=N_SAMPLES)
    return X, np.digitize(noisy_eta, np.quantile(noisy_eta, np.arange(1, class_count) / class_count - 0.1))


def make_counts(seed=0):
    """Return X, y and the logarithm of an exposure."""
    X, eta, rng = make_design(seed)
    offset = np.log(rng.uniform(0.5, 4, N_SAMPLES))
    return X, rng.poisson(np.exp(0.3 * eta + offset)).astype(float), offset


def make_sample_weights(seed=1):
    return np.random.default_rng(seed).uniform(0.2, 3, N_SAMPLES)


def make_costs(seed=0):
    """Return X and a positive y."""
    X, eta, rng = make_design(seed)
    return X, rng.gamma(2, np.exp(5 + 0.3 * eta))


def make_survival(seed=0):
    """Return X and the columns (start, stop, event). The stop times have ties, and never equal a start time."""
    X, eta, rng = make_design(seed)
    start = rng.integers(0, 3, N_SAMPLES) + 0.5
    stop = np.ceil(start + 6 * rng.exponential(np.exp(-0.4 * eta)))
    return X, np.column_stack([start, stop, rng.random(N_SAMPLES) < 0.7])
