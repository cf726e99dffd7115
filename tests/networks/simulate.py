"""Data with known changes, and the D-trace problem in plain NumPy."""

import numpy as np
import pandas as pd
from sklearn import datasets

from benchmarks.planted_edges import get_pairs, simulate_gaussian_groups


def make_groups(kind="chain", p=10, sizes=(500, 500), n_changed=4, seed=0):
    """Return X, Y and Ωx − Ωy of a Gaussian graphical model."""
    X, Y, precision_x, precision_y = simulate_gaussian_groups(kind, p, sizes, n_changed, seed)
    return X, Y, precision_x - precision_y


def make_wide_groups(p=300, n=40, seed=0):
    """Return groups with more variables than rows. The correlations of (0, 1) and (2, 3) change sign."""
    X, Y = np.random.default_rng(seed).standard_normal((2, n, p))
    X[:, [1, 3]] = -0.9 * X[:, [0, 2]] + 0.19**0.5 * X[:, [1, 3]]
    Y[:, [1, 3]] = 0.9 * Y[:, [0, 2]] + 0.19**0.5 * Y[:, [1, 3]]
    return X, Y


def make_heavy_tailed_group(row_count=1000, p=10, seed=0):
    """Return correlated log-normal columns with widely different units, in which most values are zero."""
    rng = np.random.default_rng(seed)
    latent = rng.standard_normal((row_count, p)) + 0.5 * rng.standard_normal((row_count, 1))
    return np.where(latent > 0.5, np.exp(2 * latent), 0) * np.logspace(-2, 3, p)


def load_tumor_groups():
    """Return ten skewed and nearly collinear measurements of benign and of malignant breast tumors."""
    table, labels = datasets.load_breast_cancer(return_X_y=True)
    return table[labels == 1, :10], table[labels == 0, :10]


def add_column_names(*tables):
    return [pd.DataFrame(table, columns=[f"g{k}" for k in range(table.shape[1])]) for table in tables]


def compute_f1(net, true_delta):
    actual = get_pairs(net.edges)
    expected = get_pairs(true_delta)
    return 2 * len(actual & expected) / (len(actual) + len(expected))


def compute_pooled_covariances(X, Y):
    """Return both covariances on the pooled scale, and the products of the pooled standard deviations."""
    Sx = np.cov(X.T)
    Sy = np.cov(Y.T)
    scale = np.sqrt(((len(X) - 1) * np.diag(Sx) + (len(Y) - 1) * np.diag(Sy)) / (len(X) + len(Y) - 2))
    units = np.outer(scale, scale)
    return Sx / units, Sy / units, units


def compute_gradient(Sx, Sy, delta):
    return (Sx @ delta @ Sy + Sy @ delta @ Sx) / 2 + Sx - Sy
