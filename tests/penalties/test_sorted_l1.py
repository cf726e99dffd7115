"""The sorted ℓ1 norm and its estimator, against isotonic regression and cvxpy."""

import cvxpy as cp
import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression
from scipy.stats import norm

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data


def compute_bh_weights(count, fdr=0.1):
    return norm.isf(fdr * np.arange(1, count + 1) / (2 * count))


def assert_subgradient(subgradient, x, levels, rtol):
    """Check that `subgradient` is in the dual ball, and that its product with `x` is the norm of `x`."""
    assert np.all(np.cumsum(-np.sort(-np.abs(subgradient))) <= (1 + rtol) * np.cumsum(levels))
    assert subgradient @ x == pytest.approx(levels @ -np.sort(-np.abs(x)), rel=rtol)


def test_prox_matches_isotonic_regression():
    rng = np.random.default_rng(0)
    apply_prox = jax.jit(px.SortedL1.prox)
    for _ in range(50):
        v = (3 * rng.standard_normal(40)).round(1)
        weights = -np.sort(-rng.exponential(size=40).round(1))
        order = np.argsort(-np.abs(v))
        expected = np.zeros(40)
        expected[order] = isotonic_regression(np.abs(v)[order] - 1.5 * weights, increasing=False).x.clip(0)
        assert_allclose(apply_prox(px.SortedL1(3.0, weights), v, 0.5), np.sign(v) * expected, atol=1e-12)


@pytest.mark.parametrize("log_spread", [0.1, 2, 6])
def test_prox_with_step_for_each_entry_is_optimal(log_spread):
    rng = np.random.default_rng(1)
    apply_prox = jax.jit(px.SortedL1.prox)
    for _ in range(50):
        step = np.exp(rng.uniform(-log_spread, log_spread, 40))
        v = 3 * rng.standard_normal(40) * step ** rng.uniform()
        weights = -np.sort(-rng.exponential(size=40))
        x = np.asarray(apply_prox(px.SortedL1(1.0, weights), v, step))
        assert_subgradient((v - x) / step, x, weights, rtol=1e-9)


@pytest.mark.parametrize("weights", [[1, 2], [0, 0], [1, -1], [np.inf, 1], [1, np.nan]])
def test_invalid_weights_raise(weights):
    with pytest.raises(ValueError, match="weights must be finite, non-negative and non-increasing"):
        px.SortedL1(1.0, weights)


def test_path_on_wide_raw_data_is_optimal_and_uses_working_sets():
    rng = np.random.default_rng(2)
    Z = rng.standard_normal((40, 600)) + rng.standard_normal((40, 1))
    X, y = Z * np.exp(rng.standard_normal(600)), Z[:, :5].sum(axis=1)
    weights = compute_bh_weights(600)
    path = px.solve_path(px.LeastSquaresLoss(y, X), px.SortedL1(1.0, weights), n_lams=8, lam_ratio=0.05)
    assert np.max(path.working_set_size) < 600
    assert np.abs(path.x[0]).max() < 1e-12 < np.abs(path.x[1]).max()
    for lam, x in zip(path.lams[1:], path.x[1:], strict=True):
        assert_subgradient(X.T @ (y - X @ x), x, lam * weights, rtol=1e-5)


def test_solve_finds_cluster_that_exceeds_working_set():
    """No proper subset of these equal columns has a nonzero solution."""
    rng = np.random.default_rng(2)
    y = rng.standard_normal(40)
    X = np.tile(y[:, None], 300)
    weights = compute_bh_weights(300)
    level = 0.999 * (y @ y)
    solution = px.solve(px.LeastSquaresLoss(y, X), px.SortedL1(level / weights.mean(), weights))
    assert_allclose(solution.x, 0.001 / 300, rtol=1e-2)


def test_slope_matches_cvxpy():
    X, y = data.make_regression()
    X = X * np.geomspace(0.1, 1000, data.N_FEATURES)
    sample_weight = data.make_sample_weights()
    coef, intercept = cp.Variable(data.N_FEATURES), cp.Variable()
    loss = sample_weight @ cp.square(y - X @ coef - intercept) / (2 * sample_weight.sum())
    penalty = cp.dotsort(cp.abs(coef), compute_bh_weights(data.N_FEATURES, 0.2))
    cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    for features in (X, scipy.sparse.csr_array(X)):
        model = pe.Slope(0.1, fdr=0.2).fit(features, y, sample_weight)
        assert_allclose(model.predict(X), X @ coef.value + intercept.value, atol=1e-5)
        assert_array_equal(model.coef_ != 0, np.abs(coef.value) > 1e-8)


def test_slope_cv_with_equal_weights_matches_lasso_cv():
    X, y = data.make_regression()
    options = {"alphas": 6, "eps": 0.05, "cv": 3, "standardize": True}
    actual = pe.SlopeCV(rank_weights=np.ones(data.N_FEATURES), **options).fit(X, y)
    expected = pe.LassoCV(**options).fit(X, y)
    assert_allclose(actual.scores_, expected.scores_, rtol=1e-5)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 0}, r"fdr must be in \(0, 1\)"),
        ({"rank_weights": [2, 1]}, "rank_weights must have one entry per feature"),
    ],
)
def test_slope_raises_on_invalid_parameter(options, message):
    with pytest.raises(ValueError, match=message):
        pe.Slope(**options).fit(*data.make_regression())
