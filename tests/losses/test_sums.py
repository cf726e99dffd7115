"""Sums and multiples of losses."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from proxjax.solvers.problem import open_problem
from proxjax.testing import check_loss
from tests.convex_programs import assert_matches_program
from tests.differences import TOL, assert_gradient
from tests.oracles import make_covariances, make_regression_data

P = 12
Y, X = make_regression_data(n=30, p=P, noise=1.0)
OTHER_Y, OTHER_X = make_regression_data(seed=1, n=30, p=P, noise=2.0)
LABELS = (OTHER_Y > 0).astype(float)
SQUARES = px.LeastSquaresLoss(Y, X)
LOGISTIC = px.LogisticLoss(LABELS, OTHER_X)
FRAME = pd.DataFrame(X, columns=list("abcdefghijkl"))


class Distance(px.Loss):
    target: jax.Array

    def value(self, x):
        return jnp.sum((x - self.target) ** 2) / 2


def test_check_loss_passes():
    check_loss(sum([0.5 * SQUARES, LOGISTIC * 3]))
    check_loss(2 * (Distance(X[0]) + SQUARES))


def test_multiple_uses_host_driver_and_scales_path():
    f = px.LogisticLoss(LABELS, OTHER_X, fit_intercept=True)
    with open_problem(0.01 * f, px.NormL1(), None, None, 100) as problem:
        assert problem.is_on_host
    actual, expected = (px.solve_path(loss, px.NormL1(), n_lams=4, lam_ratio=0.1) for loss in (0.01 * f, f))
    assert_allclose(actual.lams, 0.01 * expected.lams)
    assert_allclose(actual.x, expected.x, atol=1e-5)
    assert_allclose((0.01 * f).intercept(actual.x[-1]), f.intercept(expected.x[-1]), atol=1e-5)


def test_sum_on_working_sets_matches_cvxpy():
    x = cp.Variable(P)
    logistic = cp.sum(cp.logistic(OTHER_X @ x)) - LABELS @ OTHER_X @ x
    objective = cp.sum_squares(X @ x - Y) / 2 + 3 * logistic + 8 * cp.norm1(x)
    with open_problem(SQUARES + 3 * LOGISTIC, px.NormL1(), None, None, 100) as problem:
        assert problem.select_solver().max_capacity
    assert_matches_program(SQUARES + 3 * LOGISTIC, px.NormL1(8.0), x, objective)


def test_sum_with_non_smooth_part_matches_cvxpy():
    f = 2 * (px.QuantileLoss(OTHER_Y, OTHER_X, quantile=0.5) + 0.25 * SQUARES)
    x = cp.Variable(P)
    objective = cp.norm1(OTHER_X @ x - OTHER_Y) + cp.sum_squares(X @ x - Y) / 4 + 3 * cp.norm1(x)
    assert_matches_program(f, px.NormL1(3.0), x, objective)


def test_gradient_in_factor_and_closure_matches_finite_differences():
    def solve(c, target):
        return px.solve(c * SQUARES + px.SmoothLoss(lambda x: jnp.sum((x - target) ** 4)), px.NormL1(2.0), tol=TOL).x

    assert_gradient(solve, {"c": 0.7, "target": X[0]})


def test_sum_of_symmetric_losses_matches_pooled_loss():
    first, second = make_covariances(p=4)
    actual = px.solve(px.LogDetLoss(first) + 3 * px.LogDetLoss(second), px.NormL1(0.2))
    expected = px.solve(px.LogDetLoss((first + 3 * second) / 4), px.NormL1(0.05))
    assert_allclose(actual.x.to_dense(), expected.x.to_dense(), atol=1e-5)


def test_start_is_in_domain_in_either_order():
    covariance, other_covariance = make_covariances(p=4)
    parts = [px.DTraceLoss(covariance, other_covariance), px.LogDetLoss(covariance)]
    for f in (sum(parts), sum(reversed(parts))):
        assert np.isfinite(f(f.start()))


def test_sum_of_separable_logistic_losses_is_unbounded():
    f = px.LogisticLoss(X[:, 0] > 0, X) + 0.5 * px.LogisticLoss(OTHER_X[:, 0] > 0, OTHER_X)
    assert px.fista(f, px.ZeroFunction(), warn=False).status == px.Status.UNBOUNDED


def test_multiple_keeps_precision_of_data():
    assert (0.1 * px.LeastSquaresLoss(np.float32(Y), np.float32(X))).grad(np.float32(X[0])).dtype == np.float32
    with jax.enable_x64(False):
        assert_allclose((0.1 * SQUARES + SQUARES)(X[0]), 0.55 * np.sum((X @ X[0] - Y) ** 2), rtol=1e-14)


def test_sum_has_column_names_of_its_parts():
    assert (SQUARES + 2 * px.LeastSquaresLoss(Y, FRAME)).column_names == list(FRAME)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: -2 * SQUARES, ValueError, "factor of a loss must be finite and non-negative, but -2"),
        (lambda: SQUARES + px.NormL1(), TypeError, r"LeastSquaresLoss \+ NormL1.*solve\(f, g\)"),
        (lambda: SQUARES + px.HuberLoss(Y, X[:, :3]), ValueError, r"shape \(12,\), and HuberLoss has .* \(3,\)"),
        (lambda: px.HuberLoss(Y, FRAME) + px.HuberLoss(Y, FRAME.iloc[:, ::-1]), ValueError, "same columns.*'a'.*'l'"),
    ],
)
def test_invalid_use_raises(call, error, message):
    with pytest.raises(error, match=message):
        call()
