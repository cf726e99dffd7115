"""The bounds of `NormL1` and `ElasticNet`."""

import cvxpy as cp
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from tests.oracles import make_regression_data


def make_bounded_problem(seed):
    """Return a problem with raw scales, duplicate columns, and bounds that are zero, finite or infinite."""
    rng = np.random.default_rng(seed)
    y, X = make_regression_data(seed, n=40, p=200)
    X[:, 20:25] = X[:, :5]
    scales = 10 ** rng.uniform(-1, 1, 200)
    lower, upper = rng.choice([0, 0.05, 0.3, np.inf], (2, 200)) / scales
    return y, X * scales, -lower, upper


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_bounded_solve_and_path_match_cvxpy(seed, l1_ratio):
    y, X, lower, upper = make_bounded_problem(seed)
    f = px.LeastSquaresLoss(y, X)
    g = px.ElasticNet(1.0, l1_ratio, bounds=(lower, upper))
    path = px.solve_path(f, g, lam_ratio=1e-3)
    lam = path.lams[-1]
    solution = px.solve(f, g.replace(lam=lam))
    x = cp.Variable(200, bounds=[lower, upper])
    penalty = l1_ratio * cp.norm1(x) + (1 - l1_ratio) * cp.sum_squares(x) / 2
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y) / 2 + lam * penalty)).solve(cp.CLARABEL)
    assert_allclose([solution.objective, path.objective[-1]], optimum, rtol=1e-6)
    assert np.all((lower <= path.x) & (path.x <= upper))
    assert np.sum((path.x[-1] == upper) & (upper > 0)) > 2
    assert not path.x[0].any() and path.x[1].any()
    assert path.n_iter.max() < 30


def test_derivative_in_bound_matches_finite_difference():
    y, X = make_regression_data(n=40, p=20)

    @jax.jit
    def compute_sum(bound):
        return px.solve(px.LeastSquaresLoss(y, X), px.NormL1(1.0, bounds=(-bound, bound)), tol=1e-10).x.sum()

    expected = float(compute_sum(0.3 + 1e-6) - compute_sum(0.3 - 1e-6)) / 2e-6
    assert abs(expected) > 0.1
    assert float(jax.jacfwd(compute_sum)(0.3)) == pytest.approx(expected, rel=1e-3)


def test_bounds_align_with_column_names():
    X = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    g = px.NormL1(1.0, bounds=(None, pd.Series({"c": 3.0, "a": 1.0, "b": 2.0})))
    assert px.solve(px.LeastSquaresLoss([9.0, 9.0, -9.0], X), g).x.tolist() == pytest.approx([1, 2, -8])


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((1, 2), "lower bounds must be at most 0, but 1"),
        ((-2, -1), "upper bounds must be at least 0, but -1"),
        ((np.nan, 1), "lower bounds must be at most 0"),
        (3, "bounds must be a pair"),
        (([-1, -1], 1), r"has shape \(2,\), but the variable has shape \(3,\)"),
    ],
)
def test_invalid_bounds_raise(bounds, message):
    with pytest.raises(ValueError, match=message):
        px.solve(px.LeastSquaresLoss(np.ones(3), np.eye(3)), px.NormL1(bounds=bounds))
