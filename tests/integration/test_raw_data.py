"""Raw column scales, column means and gradient offsets, at the default settings with x64 off."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import graphical_lasso
from sklearn.datasets import load_wine
from sklearn.linear_model import Lasso

import proxjax as px
from tests.integration.raw_problems import (
    LOSS_CLASSES,
    RawProblem,
    compute_objective,
    compute_optimum,
    draw_response,
)

parametrize_solvers = pytest.mark.parametrize("solver", [px.solve, px.fista])
parametrize_dtypes = pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-6), (np.float32, 1e-3)])


@pytest.fixture(autouse=True)
def disable_x64():
    with jax.enable_x64(False):
        yield


def assert_optimal(problem, solution, rtol):
    assert solution.converged
    assert compute_objective(problem, solution.x) == pytest.approx(compute_optimum(problem), rel=rtol)


def solve_raw(solver, problem, dtype):
    f = LOSS_CLASSES[problem.family](problem.y, problem.X.astype(dtype), fit_intercept=True)
    return solver(f, px.NormL1(problem.lam, problem.weights))


def make_credit_problem():
    """Return a logistic problem with a dummy, a balance of about 1e3 and an income of about 1e4."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(400) < 0.3, rng.gamma(3, 300, 400), rng.normal(3e4, 1e4, 400)])
    y = rng.random(400) < 1 / (1 + np.exp(5 + X[:, 0] - 0.004 * X[:, 1]))
    return RawProblem("logistic", 1.0 * y, X, np.ones(3), 1.0)


@parametrize_solvers
@parametrize_dtypes
@pytest.mark.parametrize("scale", [2e4, 1e9])
def test_large_column_hides_no_predictor(solver, dtype, rtol, scale):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2000))
    y = X[:, :20] @ np.linspace(3, 0.2, 20) + 0.1 * rng.standard_normal(200)
    X[:, 0] *= scale
    reference = Lasso(10 / 200, tol=1e-14, max_iter=10_000)
    # Column 0 is all but unpenalized, so regress it out for the reference.
    basis = np.linalg.qr(np.column_stack([np.ones(200), X[:, 0]]))[0]
    reference.fit(X[:, 1:] - basis @ (basis.T @ X[:, 1:]), y - basis @ (basis.T @ y))
    problem = RawProblem("least_squares", y, X, np.ones(2000), 10.0)
    solution = solve_raw(solver, problem, dtype)
    assert solution.converged
    assert np.all(solution.x[:20] != 0)
    assert_allclose(solution.x[1:], reference.coef_, atol=max(10 * rtol, 1e-4))


@parametrize_solvers
def test_penalty_weight_hides_no_violation(solver):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 12))
    y = X @ np.ones(12) + rng.standard_normal(80)
    weights = np.logspace(-2, 1.5, 12)
    x = solver(px.LeastSquaresLoss(y, X), px.NormL1(1.0, weights)).x
    assert np.all(x != 0)
    assert_allclose(X.T @ (y - X @ x), weights * np.sign(x), rtol=1e-6)


@parametrize_solvers
@parametrize_dtypes
def test_logistic_fit_on_raw_expression_scales_is_optimal(solver, dtype, rtol):
    rng = np.random.default_rng(1)
    Z = rng.standard_normal((30, 60))
    X = np.round((Z + 3) * 10 ** rng.uniform(1, 4, 60))
    problem = RawProblem("logistic", 1.0 * (Z[:, :5].sum(axis=1) > 0), X, np.ones(60), 1.0)
    assert_optimal(problem, solve_raw(solver, problem, dtype), rtol)


@parametrize_dtypes
@pytest.mark.parametrize("family", ["logistic", "multinomial"])
def test_separable_classes_with_small_lam_reach_optimum(family, dtype, rtol):
    X = np.random.default_rng(0).standard_normal((80, 12))
    y = 1.0 * (X[:, 0] > 0) if family == "logistic" else np.eye(3)[X[:, :3].argmax(axis=1)]
    problem = RawProblem(family, y, X, np.ones(12), 1e-4).cast(dtype)
    assert_optimal(problem, solve_raw(px.solve, problem, dtype), rtol)


@pytest.mark.parametrize(("dtype", "offset", "atol"), [(float, 1e3, 1e-7), (float, 1e9, 1e-5), (np.float32, 1e3, 1e-3)])
def test_constant_gradient_offset_does_not_move_simplex_solution(dtype, offset, atol):
    b = np.linspace(0, 0.5, 6)
    solution = px.solve(px.QuadraticFunction(np.eye(6, dtype=dtype), b + offset), px.IndSimplex())
    assert solution.converged
    assert_allclose(solution.x, np.maximum(0.4 - b, 0), atol=atol)


@parametrize_solvers
@pytest.mark.parametrize("to_matrix", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("family", ["least_squares", "logistic", "poisson"])
def test_shifted_columns_change_only_the_intercept(solver, to_matrix, family):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((80, 12))
    Z[:, 4:] *= rng.random((80, 8)) < 0.3
    y = draw_response(family, Z, rng)
    centered = Z * [1e3, 5, 3e4, *np.ones(9)]
    shifts = np.array([1.7e9, 2010, 1.7e9, *np.zeros(9)])
    weights = np.arange(80) % 5
    f = LOSS_CLASSES[family](y, to_matrix(centered), weights=weights, fit_intercept=True)
    shifted_f = LOSS_CLASSES[family](y, to_matrix(centered + shifts), weights=weights, fit_intercept=True)
    expected = solver(f, px.NormL1(1.0)).x
    actual = solver(shifted_f, px.NormL1(1.0)).x
    assert np.all(expected[:3] != 0)
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-10)
    assert shifted_f.intercept(actual) + shifts @ actual == pytest.approx(f.intercept(expected), abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_logistic_path_with_year_column_matches_centered_path(dtype):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((80, 12))
    y = draw_response("logistic", Z, rng)
    Z[:, 0] = np.round(5 * Z[:, 0])
    years = Z + 2010 * (np.arange(12) == 0)
    expected, actual = (
        px.solve_path(px.LogisticLoss(y, X.astype(dtype), fit_intercept=True), px.NormL1()) for X in (Z, years)
    )
    assert actual.converged.all()
    assert_allclose(actual.x, expected.x, atol=1e-5 if dtype == np.float64 else 2e-3)


def compute_logistic_loss(parameters, X, y):
    eta = X @ parameters["w"] + parameters["b"]
    return jnp.sum(jax.nn.softplus(eta) - y * eta)


@pytest.mark.parametrize(("xp", "rtol"), [(np, 1e-6), (jnp, 1e-3)])
def test_smooth_loss_logistic_on_raw_columns_is_optimal(xp, rtol):
    problem = make_credit_problem()
    f = px.SmoothLoss(compute_logistic_loss, xp.asarray(problem.X), xp.asarray(problem.y))
    solution = px.solve(f, {"w": px.NormL1(1.0), "b": px.ZeroFunction()}, {"w": xp.zeros(3), "b": 0.0})
    assert solution.converged
    assert solution.objective == pytest.approx(compute_optimum(problem), rel=rtol)


class SquaredError(px.Loss):
    X: jax.Array
    y: jax.Array

    def value(self, x):
        return jnp.sum((self.X @ x - self.y) ** 2) / 2


@jax.custom_vjp
def square_with_reverse_rule(r):
    return r**2


square_with_reverse_rule.defvjp(lambda r: (square_with_reverse_rule(r), r), lambda r, cotangent: (2 * r * cotangent,))


def compute_reverse_only_error(x, X, y):
    return jnp.sum(square_with_reverse_rule(X @ x - y)) / 2


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("scales", [[1e6, 1, 1], [1e9, 1e-3, 1]])
@pytest.mark.parametrize("create_loss", [SquaredError, lambda X, y: px.SmoothLoss(compute_reverse_only_error, X, y)])
def test_user_loss_with_raw_column_scales_finds_every_coefficient(xp, scales, create_loss):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((100, 3))
    y = Z @ [1, 2, -1] + 0.1 * rng.standard_normal(100)
    solution = px.solve(create_loss(xp.asarray(Z * scales), xp.asarray(y)), px.NormL1(1e-5), xp.zeros(3))
    assert solution.converged
    assert_allclose(solution.x * np.array(scales), np.linalg.lstsq(Z, y)[0], atol=1e-3)


def test_graphical_lasso_on_raw_covariance_converges():
    S = np.cov(load_wine().data.T)
    weights = 1 - np.eye(13)
    solution = px.solve(px.LogDetLoss(S), px.NormL1(0.1, weights))
    expected = graphical_lasso(S, 0.1, tol=1e-10, enet_tol=1e-13, max_iter=1000)[1]
    assert solution.converged
    scale_products = np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    assert_allclose(solution.x.to_dense() * scale_products, expected * scale_products, atol=1e-4)


def test_stalled_solve_at_kink_does_not_advise_larger_tol():
    f = px.SmoothLoss(lambda x: jnp.sum(jnp.abs(x - 0.3)) + jnp.sum(x) / 3)
    with pytest.warns(px.ConvergenceWarning, match="STALLED.*may be far from the minimizer") as records:
        solution = px.solve(f, px.NormL1(0.1), np.array([1.0, -2.0]))
    assert solution.status is px.Status.STALLED
    assert "tol above" not in str(records[0].message)


def test_labeled_weights_are_aligned_with_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((80, 12)), columns=list("abcdefghijkl"))
    f = px.LeastSquaresLoss(X.sum(axis=1), X)
    weights = pd.Series(np.where(X.columns == "b", np.inf, 1), index=X.columns)
    assert_array_equal(px.solve(f, px.NormL1(1.0, weights[::-1])).x == 0, X.columns == "b")


def test_least_squares_inside_inactive_l1_ball_matches_cvxpy():
    problem = make_credit_problem()
    solution = px.solve(px.LeastSquaresLoss(problem.y, problem.X, fit_intercept=True), px.IndBallL1(100.0))
    x = cp.Variable(4)
    design = np.column_stack([np.ones(400), problem.X / problem.X.std(axis=0)])
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(design @ x - problem.y) / 2)).solve(cp.CLARABEL)
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
