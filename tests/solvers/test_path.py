"""`solve_path`: accuracy, the λ grid, and rows that do not converge."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import lars_path

import proxjax as px
from tests.oracles import compute_dtrace_violation, compute_lasso_violation, make_covariances, make_regression_data


def compute_max_relative_violation(path, y, X):
    return max(
        compute_lasso_violation(x, y, X, lam) / lam for x, lam in zip(np.asarray(path.x), path.lams, strict=True)
    )


@pytest.mark.parametrize("seed", range(5))
def test_solve_path_matches_lars_at_knots(seed):
    y, X = make_regression_data(seed, noise=1.0)
    alphas, _, coefficients = lars_path(X, y, method="lasso")
    knot_mask = alphas > 1e-3 * alphas[0]
    path = px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), len(y) * alphas[knot_mask], tol=1e-10)
    assert knot_mask.sum() > 20
    assert_allclose(path.x, coefficients.T[knot_mask], atol=1e-7)


def test_solve_path_default_grid_spans_two_decades():
    y, X = make_regression_data()
    path = px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(123.0))
    assert_allclose(path.lams, np.abs(X.T @ y).max() * np.geomspace(1, 0.01, 100))
    assert path.x.shape == (100, 60)
    assert np.count_nonzero(path.x[:2], axis=1).tolist() == [0, 1]
    assert compute_max_relative_violation(path, y, X) <= 2e-6


@pytest.mark.parametrize("lams", [[5], [1, 300, 20, 1, 0.5, 20, 40, 3, 3, 3, 2]])
def test_solve_path_preserves_order_of_lams(lams):
    y, X = make_regression_data()
    path = px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), lams)
    assert_array_equal(path.lams, lams)
    assert path.status.shape == path.converged.shape == path.objective.shape == (len(lams),)
    assert compute_max_relative_violation(path, y, X) <= 2e-6


def test_solve_path_traced_matches_eager():
    y, X = make_regression_data()

    def fit_path(y, X):
        return px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), tol=1e-10, n_lams=11)

    traced = jax.jit(fit_path)(y, X)
    eager = fit_path(y, X)
    assert traced.converged.all()
    assert_allclose(traced.lams, eager.lams)
    assert_allclose(traced.x, eager.x, atol=1e-8)


def test_solve_path_converges_in_float32():
    with jax.enable_x64(False):
        for seed in range(5):
            y, X = make_regression_data(seed)
            path = px.solve_path(px.LeastSquaresLoss(y, X.astype(np.float32)), px.NormL1())
            assert path.x.dtype == np.float32
            assert compute_max_relative_violation(path, y, X) <= 1e-3


def test_solve_path_dtrace_stays_optimal_as_capacity_grows():
    Sx, Sy = make_covariances()
    path = px.solve_path(px.DTraceLoss(Sx, Sy), px.NormL1(), n_lams=20)
    assert path.x[0].nnz == 0
    assert path.x[-1].nnz > 50
    for D, lam in zip(np.asarray(path.x), path.lams, strict=True):
        assert compute_dtrace_violation(D, Sx, Sy, lam) <= 2e-6 * lam


def test_solve_path_reports_unbounded_rows_separately():
    Sx, Sy = make_covariances(n=5)
    lams = np.abs(Sx - Sy).max() * np.array([0.01, 2, 0.02, 0.95, 0.001])
    with pytest.warns(px.ConvergenceWarning, match="3 of 5") as caught:
        path = px.solve_path(px.DTraceLoss(Sx, Sy), px.NormL1(), lams)
    assert len(caught) == 1
    assert path.converged.tolist() == [False, True, False, True, False]
    assert np.all(path.status[::2] == px.Status.UNBOUNDED)
    assert compute_dtrace_violation(path.x[3], Sx, Sy, lams[3]) <= 2e-6 * lams[3]


def test_solve_path_converges_on_rows_within_max_support():
    Sx, Sy = make_covariances()
    f = px.DTraceLoss(Sx, Sy)
    full_path = px.solve_path(f, px.NormL1(), n_lams=40)
    with pytest.warns(px.ConvergenceWarning, match="max_support"):
        limited_path = px.solve_path(f, px.NormL1(), n_lams=40, max_support=10)
    assert limited_path.converged[np.asarray(full_path.x.nnz) <= 10].all()
    assert limited_path.status[-1] == px.Status.MAX_SUPPORT
    assert_allclose(
        np.asarray(limited_path.x)[limited_path.converged], np.asarray(full_path.x)[limited_path.converged], atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lams": []}, "lams must be a non-empty sequence"),
        ({"lams": 1.0}, "lams must be a non-empty sequence"),
        ({"lams": [1, -1]}, "lams must be finite and non-negative"),
        ({"lams": [1, np.nan]}, "lams must be finite"),
        ({"n_lams": 0}, "n_lams must be a positive integer"),
        ({"lam_ratio": 2}, "lam_ratio must be in"),
    ],
)
def test_solve_path_raises_on_invalid_grid(options, message):
    with pytest.raises(ValueError, match=message):
        px.solve_path(px.LeastSquaresLoss(*make_regression_data()), px.NormL1(), **options)


def test_solve_path_raises_on_penalty_without_lam():
    with pytest.raises(TypeError, match="has no lam"):
        px.solve_path(px.LeastSquaresLoss(*make_regression_data()), px.IndNonnegative(), [1.0])
