"""Columns with extreme scales or means, at the default settings."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import linear_model

from proxjax import estimators as pe
from tests.estimators import data

UNIX_TIME = 1.7e9
parametrize_containers = pytest.mark.parametrize(
    "convert", [np.asarray, scipy.sparse.csc_array], ids=["dense", "sparse"]
)


def make_timestamp_data(family):
    """Return X with a first column of seconds within an hour, and y. X is too wide to be converted to dense."""
    X, eta, rng = data.make_design(n=100, p=70)
    X[:, 3:] *= rng.random((100, 67)) < 0.3
    X[:, 0] = rng.integers(0, 3600, 100)
    eta = 0.3 * eta + (X[:, 0] - 1800) / 2000
    if family == "logistic":
        return X, 2 * eta + rng.logistic(size=100) > 0
    return X, rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.standard_normal(100)


@parametrize_containers
@pytest.mark.parametrize("scale", [2e4, 1e9])
def test_lasso_matches_sklearn_with_one_large_column(scale, convert):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2000))
    y = X[:, :20] @ np.linspace(3, 0.2, 20) + 0.1 * rng.standard_normal(200)
    X[:, 0] *= scale

    def compute_objective(model):
        return np.mean((y - model.predict(X)) ** 2) / 2 + 0.05 * np.abs(model.coef_).sum()

    actual = pe.Lasso(0.05).fit(convert(X), y)
    # scikit-learn's duality gap cannot close at this scale, so it solves the equivalent problem without column 0.
    basis, _ = np.linalg.qr(np.c_[np.ones(200), X[:, 0]])
    projector = np.eye(200) - basis @ basis.T
    expected = linear_model.Lasso(0.05, fit_intercept=False, tol=1e-12).fit(projector @ X[:, 1:], projector @ y)
    lower_bound = np.mean((projector @ (y - X[:, 1:] @ expected.coef_)) ** 2) / 2 + 0.05 * np.abs(expected.coef_).sum()
    assert compute_objective(actual) == pytest.approx(lower_bound + 0.05 * abs(actual.coef_[0]), rel=1e-8)
    assert_allclose(actual.coef_[1:], expected.coef_, atol=1e-5)
    assert actual.coef_[:20].all()
    assert abs(actual.dual_gap_) < 1e-4


@parametrize_containers
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson"])
def test_cv_with_unix_times_matches_centered_fit(family, standardize, convert):
    X, y = make_timestamp_data(family)
    shifted_X = X.copy()
    shifted_X[:, 0] += UNIX_TIME
    X[:, 0] -= X[:, 0].mean()
    estimator = pe.GeneralizedLinearEstimator(family=family, standardize=standardize)
    options = {"alphas": 8, "eps": 0.1 if standardize else 2e-4, "cv": 3}
    actual = pe.CrossValidated(estimator, **options).fit(convert(shifted_X), y)
    expected = pe.CrossValidated(estimator, **options).fit(X, y)
    assert np.isfinite(actual.scores_).all()
    assert actual.coef_path_[..., 0, :].any()
    assert_allclose(actual.alphas_, expected.alphas_, rtol=1e-6)
    assert_allclose(actual.scores_, expected.scores_, rtol=1e-4)
    assert_allclose(actual.coef_path_, expected.coef_path_, atol=1e-5)
    assert_allclose(actual.predict(convert(shifted_X)), expected.predict(X), atol=1e-4)


@pytest.mark.parametrize("model", [pe.Lasso(0.1, positive=True), pe.ElasticNet(0.1), pe.MultiTaskLasso(0.1)], ids=str)
def test_dual_gap_closes_with_large_columns(model):
    X, Y = data.make_multi_task()
    X[:, :2] *= [1e9, 1e11]
    assert np.abs(model.fit(X, Y).dual_gap_).max() < 1e-4
