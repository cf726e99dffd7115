"""The second-order subproblem solver, on ill-conditioned and degenerate problems at the default settings."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

import proxjax as px
from proxjax.solvers.active_set.tableau import build_tableau
from tests.integration.raw_problems import RawProblem, compute_objective, compute_optimum
from tests.oracles import compute_dtrace_violation, compute_l1_violation, make_covariances, make_regression_data


def test_sweep_matches_block_inverse_and_is_reversible():
    covariance = make_covariances()[0]
    hessian = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    is_active = np.arange(10) < 4
    tableau = build_tableau(jnp.asarray(hessian), jnp.arange(10) < 5, 1e-12)
    tableau = tableau.sweep(4, tableau.get_row(4), True).apply_pending_updates()
    inverse = np.linalg.inv(hessian[:4, :4])
    coefficients = inverse @ hessian[:4, 4:]
    schur_complement = hessian[4:, 4:] - hessian[4:, :4] @ coefficients
    assert_allclose(
        tableau.matrix, np.block([[-inverse, coefficients], [coefficients.T, schur_complement]]), atol=1e-12
    )
    assert tableau.is_active.tolist() == is_active.tolist()


def test_deep_path_matches_lars_in_few_steps():
    y, X = make_regression_data(noise=1.0)
    alphas, _, coefficients = lars_path(X, y, method="lasso")
    path = px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), lam_ratio=1e-5)
    expected = [np.interp(-path.lams / len(y), -alphas, row) for row in coefficients]
    assert np.count_nonzero(path.x[-1]) == len(y)
    assert_allclose(path.x, np.transpose(expected), atol=1e-7)
    assert path.n_iter.max() < 100


def make_degenerate_design(seed):
    """Return a problem with ties, duplicate and dependent columns, and a support that reaches the rank of X."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (30, 60)).astype(float)
    X[:, 10:15] = X[:, :5]
    X[:, 15:20] = -X[:, :5]
    X[:, 20:25] = (X[:, :5] + X[:, 5:10]) / 2
    X[:, 25] = 0
    if seed % 2:
        X[15:] = X[:15]
    return rng.integers(-3, 4, 30).astype(float), X


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
def test_path_on_degenerate_design_satisfies_kkt_conditions(positive, l1_ratio):
    for seed in range(10):
        y, X = make_degenerate_design(seed)
        path = px.solve_path(px.LeastSquaresLoss(y, X), px.ElasticNet(1, l1_ratio, positive=positive), lam_ratio=1e-4)
        for x, lam in zip(np.asarray(path.x), path.lams, strict=True):
            grad = X.T @ (X @ x - y) + lam * (1 - l1_ratio) * x
            if positive:
                assert x.min() >= 0
                grad = np.where(x == 0, np.minimum(grad, 0), grad)
            assert compute_l1_violation(x, grad, lam * l1_ratio) <= 2e-6 * lam
        assert path.n_iter.max() < 256


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit])
def test_polynomial_design_matches_cvxpy(transform):
    t = np.linspace(0, 10, 200)
    X = t[:, None] ** np.arange(1, 9)
    y = np.sin(t) + 0.1 * np.random.default_rng(0).standard_normal(200)
    solution = transform(lambda X: px.solve(px.LeastSquaresLoss(y, X, fit_intercept=True), px.NormL1(2.0)))(X)
    scales = X.std(axis=0)
    z = cp.Variable(8)
    residual = (X - X.mean(axis=0)) / scales @ z - (y - y.mean())
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(residual) / 2 + 2 * cp.norm1(z / scales))).solve(cp.CLARABEL)
    assert solution.converged
    assert compute_objective(RawProblem("least_squares", y, X, np.ones(8), 2.0), solution.x) <= optimum * (1 + 1e-6)


def test_nonnegative_deblurring_matches_cvxpy():
    rng = np.random.default_rng(0)
    positions = np.arange(500)
    X = np.exp(-(((positions[:, None] - positions) / 4) ** 2) / 2)
    y = X @ (rng.random(500) * (rng.random(500) < 0.05)) + 0.01 * rng.standard_normal(500)
    lam = 1e-3 * np.max(X.T @ y)
    solution = px.solve(px.LeastSquaresLoss(y, X), px.NormL1(lam, positive=True))
    x = cp.Variable(500, nonneg=True)
    banded_X = scipy.sparse.csc_array(np.where(X > 1e-14, X, 0))
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(banded_X @ x - y) / 2 + lam * cp.sum(x))).solve(cp.CLARABEL)
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("to_matrix", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("g", [px.ZeroFunction(), px.NormL1(0)])
def test_unpenalized_logistic_with_raw_interactions_matches_newton(g, to_matrix):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal([50, 14, 300], [2, 0.5, 10], (300, 3)).T
    X = np.column_stack([a, b, c, a * b, a * c, b * c, a * b * c])
    y = 1.0 * (rng.random(300) < 1 / (1 + np.exp(50 - a)))
    solution = px.solve(px.LogisticLoss(y, to_matrix(X), fit_intercept=True), g, max_iter=1000)
    assert solution.converged
    assert solution.objective == pytest.approx(compute_optimum(RawProblem("logistic", y, X, np.ones(7), 0)), rel=1e-7)


def test_multinomial_with_rare_separating_dummy_converges():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((80, 8)), rng.random((80, 4)) < 0.04])
    y = np.eye(3)[np.where(X[:, 8], 0, np.argmax(3 * X[:, :3] + rng.gumbel(size=(80, 3)), axis=1))]
    problem = RawProblem("multinomial", y, X, np.ones(12), 1e-3)
    solution = px.solve(px.MultinomialLoss(y, X, fit_intercept=True), px.NormL1(1e-3))
    assert solution.converged
    assert solution.objective == pytest.approx(compute_optimum(problem), rel=1e-7)


def test_wide_multinomial_path_satisfies_kkt_conditions_in_few_steps():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 400))
    y = np.argmax(2 * X[:, :4] + rng.gumbel(size=(50, 4)), axis=1)
    f = px.MultinomialLoss(y, X, fit_intercept=True)
    path = px.solve_path(f, px.NormL1(), n_lams=40)
    for x, lam in zip(path.x, path.lams, strict=True):
        residuals = scipy.special.softmax(X @ x + f.intercept(x), axis=1) - np.eye(4)[y]
        assert compute_l1_violation(x, X.T @ residuals, lam) <= 2e-6 * lam
    assert path.n_iter.max() < 50


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_partial_hessian_matches_autodiff(fit_intercept):
    rng = np.random.default_rng(0)
    X, x, entries = rng.standard_normal((20, 5)), rng.standard_normal((5, 3)), np.array([13, 2, 3, 4, 9])
    f = px.MultinomialLoss(np.arange(20) % 3, X, weights=rng.random(20), fit_intercept=fit_intercept)
    actual, expected = jax.jit(lambda x: (f.compute_partial_hessian(x, entries), jax.jacfwd(f.grad)(x)))(x)
    assert_allclose(actual, expected.reshape(15, 15)[np.ix_(entries, entries)], atol=1e-10)


def test_ill_conditioned_sparse_network_converges_sooner_than_fista():
    Sx, Sy = (S + 300 for S in make_covariances())
    f, g = px.DTraceLoss(Sx, Sy), px.NormL1(0.3)
    assert not px.fista(f, g, max_iter=400, warn=False).converged
    solution = px.working_set(f, g, max_iter=400)
    assert solution.converged
    assert compute_dtrace_violation(solution.x, Sx, Sy, 0.3) <= 2e-6 * 0.3


def make_ill_conditioned_regression():
    """Return powers of one variable, which FISTA cannot solve, beside independent columns."""
    rng = np.random.default_rng(0)
    t = np.linspace(1, 3, 100)
    X = np.column_stack([t[:, None] ** np.arange(1, 7), rng.standard_normal((100, 6))])
    return 50 * np.sin(3 * t) + X[:, 6] + rng.standard_normal(100), X


GROUPS = np.array([0, 0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 4])


@pytest.mark.parametrize(
    ("g", "build_penalty"),
    [
        (px.GroupNormL2(1.0, GROUPS), lambda x: sum(cp.norm(x[group == GROUPS]) for group in range(5))),
        (
            px.SparseGroup(1.0, 0.5, GROUPS),
            lambda x: (cp.norm1(x) + sum(cp.norm(x[group == GROUPS]) for group in range(5))) / 2,
        ),
        (px.RowElasticNet(1.0, 0.99), lambda x: 0.99 * cp.sum(cp.norm(x, axis=1)) + 0.005 * cp.sum_squares(x)),
    ],
)
def test_newton_finish_on_ill_conditioned_groups_matches_cvxpy(g, build_penalty):
    y, X = make_ill_conditioned_regression()
    y = np.column_stack([y, y[::-1]]) if isinstance(g, px.RowNormL2) else y
    f = px.LeastSquaresLoss(y, X)
    for lam in (0.1, 3.0, 30.0):
        solution = px.solve(f, g.replace(lam=lam), max_iter=1000)
        x = cp.Variable(solution.x.shape)
        optimum = cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y) / 2 + lam * build_penalty(x))).solve(cp.CLARABEL)
        assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert not px.fista(f, g.replace(lam=0.1), max_iter=1000, warn=False).converged


@pytest.mark.parametrize(
    ("g", "compute_slope"),
    [
        (px.MCP(2.0, 3.0), lambda size: np.maximum(2 - size / 3, 0)),
        (px.SCAD(2.0, 3.7), lambda size: np.clip((7.4 - size) / 2.7, 0, 2)),
    ],
)
def test_concave_penalty_on_ill_conditioned_design_is_stationary(g, compute_slope):
    y, X = make_ill_conditioned_regression()
    x = np.asarray(px.solve(px.LeastSquaresLoss(y, X), g, max_iter=1000).x)
    violation = compute_l1_violation(
        x, X.T @ (X @ x - y) / np.linalg.norm(X, axis=0), compute_slope(np.abs(x)) / np.linalg.norm(X, axis=0)
    )
    assert violation <= 1e-6 * np.linalg.norm(y)
    assert not px.fista(px.LeastSquaresLoss(y, X), g, max_iter=1000, warn=False).converged


def test_dense_ill_conditioned_network_matches_inverse_difference():
    Sx, Sy = (S + 300 for S in make_covariances())
    solution = px.solve(px.DTraceLoss(Sx, Sy), px.NormL1(0), max_iter=100)
    assert_allclose(solution.x.to_dense(), np.linalg.inv(Sx) - np.linalg.inv(Sy), atol=1e-6)
