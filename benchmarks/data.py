"""Seeded simulations, data files, and the problems that are built from them.

Throughout, n is the number of samples, p the number of features, and `lam_ratio` is λ/λmax.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import linalg, sparse, special

from benchmarks.accuracy import compute_lambda_max, reduce_network_gradient
from benchmarks.problem import Array, Batch, Matrix, Network, NetworkPath, Regression

PATH_LENGTH = 100
_NOISE_SCALE = 0.5

type Dataset = tuple[Matrix, Array]


def _standardize(values: Array) -> Array:
    centered = values.astype(float) - values.mean(axis=0, dtype=float)
    standard_deviations = centered.std(axis=0)
    return centered / np.where(standard_deviations > 0, standard_deviations, 1)


def _draw_coefficients(rng: np.random.Generator, p: int, support_size: int) -> Array:
    """Return p coefficients, of which `support_size` are ±2 and the others 0."""
    coef = np.zeros(p)
    values = rng.choice([-2.0, 2.0], support_size)
    coef[rng.choice(p, support_size, replace=False)] = values
    return coef


def _draw_response(rng: np.random.Generator, X: Matrix, coef: Array) -> Array:
    signal = X @ coef
    return signal + rng.normal(0, _NOISE_SCALE, signal.shape)


def make_gaussian_data(n: int, p: int, support_size: int = 10, correlation: float = 0.0, seed: int = 0) -> Dataset:
    """Simulate a linear model whose adjacent columns have the given `correlation`."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    if correlation:
        for column in range(1, p):
            X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    return X, _draw_response(rng, X, _draw_coefficients(rng, p, support_size))


def make_large_gaussian_data(n: int, p: int, support_size: int) -> Dataset:
    """Simulate a linear model with independent columns, on all cores."""
    rng = np.random.default_rng(0)
    X = np.empty((n, p))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda row_rng, row: row_rng.standard_normal(out=row), rng.spawn(n), X))
    return X, _draw_response(rng, X, _draw_coefficients(rng, p, support_size))


def make_binary_data(n: int, p: int, support_size: int) -> Dataset:
    X, signal = make_gaussian_data(n, p, support_size)
    probabilities = special.expit(3 * _standardize(signal))
    return X, np.random.default_rng(1).binomial(1, probabilities).astype(float)


def make_count_data(n: int, p: int) -> Dataset:
    X, signal = make_gaussian_data(n, p)
    rates = np.exp(_standardize(signal))
    return X, np.random.default_rng(1).poisson(rates).astype(float)


def make_cost_data(n: int, p: int) -> Dataset:
    """Simulate a Gamma model with a log link and a shape of 4."""
    X, signal = make_gaussian_data(n, p)
    return X, np.random.default_rng(1).gamma(4, np.exp(_standardize(signal)) / 4)


def make_survival_data(n: int, p: int) -> Dataset:
    """Simulate a Cox model. y has the columns time and event, with about a third censored and some ties."""
    X, signal = make_gaussian_data(n, p)
    rng = np.random.default_rng(1)
    event_times = rng.exponential(np.exp(-2 * _standardize(signal)))
    censoring_times = rng.exponential(3, n)
    # glmnet 4.1 orders a censored time after a tied event by adding 2e-14 to it, which large times would round away.
    times = np.ceil(1000 * np.minimum(event_times, censoring_times)) / 1000
    return X, np.column_stack([times, event_times < censoring_times])


def make_multiclass_data(n: int, p: int, class_count: int) -> Dataset:
    """Simulate a multinomial model. The response is one-hot."""
    X, signals = make_multi_response_data(n, p, class_count)
    scores = 3 * _standardize(signals) + np.random.default_rng(1).gumbel(size=signals.shape)
    return X, np.eye(class_count)[scores.argmax(axis=1)]


def make_dummy_data(n: int, factor_count: int, level_count: int) -> Dataset:
    """Simulate an imbalanced, nearly separable table: standardized dummies of correlated factors, and 6% positives.

    Factors come in pairs that differ in 1% of the rows. Each level is a third as frequent as the one before, so that
    many rare levels have only one class. The first level has no dummy.
    """
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((n, 1)) + rng.standard_normal((n, factor_count))
    is_copied = rng.random((n, factor_count // 2)) > 0.01
    latent[:, 1::2] = np.where(is_copied, latent[:, :-1:2], latent[:, 1::2])
    thresholds = np.sqrt(2) * special.ndtri(1 - 3.0 ** -np.arange(1, level_count))
    levels = np.searchsorted(thresholds, latent)
    dummies = (levels[:, :, None] == np.arange(1, level_count)).reshape(n, -1)
    scores = dummies @ rng.normal(0, 3, dummies.shape[1]) + rng.logistic(size=n)
    return _standardize(dummies), (scores > np.quantile(scores, 0.94)).astype(float)


def standardize_dataset(dataset: Dataset) -> Dataset:
    X, y = dataset
    return _standardize(X), y


def make_unit_norm_data(n: int, p: int) -> Dataset:
    """Simulate a linear model with columns of norm 1, for which the gamma of MCP has its conventional meaning."""
    X, y = make_gaussian_data(n, p)
    return X / np.linalg.norm(X, axis=0), y


def make_grouped_data(n: int, p: int, group_size: int, active_group_count: int = 10) -> Dataset:
    """Simulate a linear model whose support consists of groups of adjacent columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    group_scales = _draw_coefficients(rng, p // group_size, active_group_count)
    coef = np.repeat(group_scales, group_size) * rng.standard_normal(p)
    return X, _draw_response(rng, X, coef)


def make_multi_response_data(n: int, p: int, response_count: int, support_size: int = 10) -> Dataset:
    """Simulate a linear model whose responses share one support."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    row_scales = _draw_coefficients(rng, p, support_size)
    coef = row_scales[:, None] * rng.standard_normal((p, response_count))
    return X, _draw_response(rng, X, coef)


def make_sparse_data(n: int, p: int, density: float, support_size: int = 50) -> Dataset:
    """Simulate a linear model with a sparse X. It has 32-bit indices, which the baselines require."""
    rng = np.random.default_rng(0)
    nonzero_count = round(n * p * density)
    rows = rng.integers(n, size=nonzero_count, dtype=np.int32)
    columns = rng.integers(p, size=nonzero_count, dtype=np.int32)
    X = sparse.csc_matrix((rng.standard_normal(nonzero_count), (rows, columns)), shape=(n, p))
    return X, _draw_response(rng, X, _draw_coefficients(rng, p, support_size))


def load_regression_data(file: Path) -> Dataset:
    with np.load(file) as arrays:
        return _standardize(arrays["X"]), arrays["y"].astype(float)


def build_regression(dataset: Dataset, lam_ratio: float, path: bool = False, **model_options: object) -> Regression:
    """Return the problem at lam_ratio·λmax or, with `path`, on the path from λmax down to that value."""
    X, y = dataset
    problem = Regression(X, y, lams=np.empty(0), **model_options)
    if problem.family == "cox":
        problem = replace(problem, times=y[:, 0].copy(), y=y[:, 1].copy())
    if problem.family == "gaussian":
        # glmnet's elastic net agrees with the other solvers only for a response of unit variance.
        problem = replace(problem, y=_standardize(y))
    lam_ratios = np.geomspace(1, lam_ratio, PATH_LENGTH) if path else np.array([lam_ratio])
    return replace(problem, lams=compute_lambda_max(problem) * lam_ratios)


def build_held_out_regression(n: int, p: int, lam_ratio: float) -> Regression:
    """Return a lasso problem with n training samples and n held-out samples."""
    X, y = make_gaussian_data(2 * n, p)
    return build_regression((X[:n], y[:n]), lam_ratio, held_out=(X[n:], _standardize(y[n:])))


def build_batch(batch_size: int, n: int, p: int, lam_ratio: float) -> Batch:
    problems = [build_regression(make_gaussian_data(n, p, 5, seed=seed), lam_ratio) for seed in range(batch_size)]
    return Batch(
        X=np.array([problem.X for problem in problems]),
        y=np.array([problem.y for problem in problems]),
        lams=np.array([problem.lams[0] for problem in problems]),
    )


def _build_network(first: Array, second: Array, lam_ratio: float, factored: bool = False) -> Network:
    network = Network(first, second, np.nan, factored)
    p = first.shape[1]
    lambda_max = reduce_network_gradient(network, sparse.csr_array((p, p)), lambda _, grad: np.abs(grad).max())
    return replace(network, lam=lam_ratio * lambda_max)


def load_network(file: Path, lam_ratio: float) -> Network:
    with np.load(file) as arrays:
        first, second = (np.corrcoef(arrays[name].T.astype(float)) for name in ("X", "Y"))
    return _build_network(first, second, lam_ratio)


def build_chain_network(n: int, p: int, changed_edge_count: int, lam_ratio: float) -> Network:
    """Simulate two groups on a chain graph. The second has `changed_edge_count` more edges, which share no node."""
    rng = np.random.default_rng(0)
    chain = np.eye(p) + 0.3 * (np.eye(p, k=1) + np.eye(p, k=-1))
    rows, columns = rng.permutation(p)[: 2 * changed_edge_count].reshape(2, -1)
    added_edges = np.zeros((p, p))
    added_edges[rows, columns] = 0.3

    def draw_covariance(precision: Array) -> Array:
        samples = linalg.solve_triangular(linalg.cholesky(precision), rng.standard_normal((p, n)))
        return np.cov(samples)

    first = draw_covariance(chain)
    second = draw_covariance(chain + added_edges + added_edges.T)
    return _build_network(first, second, lam_ratio)


def build_network_path(network: Network, lam_ratio: float, path_length: int) -> NetworkPath:
    """Return the path of the covariances of `network` from λmax down to lam_ratio·λmax."""
    lambda_max = np.abs(network.first - network.second).max()
    return NetworkPath(network.first, network.second, lambda_max * np.geomspace(1, lam_ratio, path_length))


def make_paired_factors(n: int, p: int, changed_edge_count: int) -> tuple[Array, Array]:
    """Simulate independent variables, with `changed_edge_count` correlated pairs in the second group. λmax ≈ 0.75."""
    first, second = np.random.default_rng(0).standard_normal((2, n, p))
    second[:, :changed_edge_count] += second[:, -changed_edge_count:]
    return _standardize(first) / np.sqrt(n), _standardize(second) / np.sqrt(n)


def build_paired_network(n: int, p: int, changed_edge_count: int, lam_ratio: float) -> Network:
    return _build_network(*make_paired_factors(n, p, changed_edge_count), lam_ratio, factored=True)
