"""Problems that are difficult to solve or to stop on: extreme scales, step limits, degenerate data and no minimum."""

import re

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import proxjax as px
from tests.oracles import (
    compute_dtrace_violation,
    compute_l1_violation,
    compute_lasso_violation,
    make_covariances,
    make_lasso_data,
    make_regression_data,
    soft_threshold,
)

parametrize_solvers = pytest.mark.parametrize("solver", [px.fista, px.working_set])


def assert_warns_once(call):
    with pytest.warns(px.ConvergenceWarning) as caught:
        result = call()
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return result, str(caught[0].message)


@parametrize_solvers
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_lasso_is_equivariant_to_scale_of_y_and_X(solver, scale):
    y, X, lam = make_lasso_data()
    unscaled = np.asarray(solver(px.LeastSquaresLoss(y, X), px.NormL1(lam)).x)
    with_scaled_y = solver(px.LeastSquaresLoss(scale * y, X), px.NormL1(scale * lam)).x / scale
    with_scaled_X = solver(px.LeastSquaresLoss(y, scale * X), px.NormL1(scale * lam)).x * scale
    assert np.count_nonzero(unscaled) >= 3
    assert_allclose(with_scaled_y, unscaled, rtol=1e-5, atol=0)
    assert_allclose(with_scaled_X, unscaled, rtol=1e-5, atol=0)


@parametrize_solvers
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_dtrace_is_equivariant_to_covariance_scale(solver, scale):
    Sx, Sy = make_covariances()
    lam = 0.5 * np.abs(Sx - Sy).max()
    unscaled = solver(px.DTraceLoss(Sx, Sy), px.NormL1(lam), tol=1e-9).x
    scaled = solver(px.DTraceLoss(scale * Sx, scale * Sy), px.NormL1(scale * lam), tol=1e-9).x
    assert unscaled.nnz > 0
    assert_allclose(scale * scaled.values, unscaled.values, rtol=1e-5, atol=0)


@parametrize_solvers
@pytest.mark.parametrize("lam_ratio", [0.1, 1e-3])
@pytest.mark.parametrize("seed", range(5))
def test_solver_converges_with_column_scales_over_six_decades(solver, lam_ratio, seed):
    y, X = make_regression_data(seed)
    X = X * np.random.default_rng(seed).permutation(np.logspace(-3, 3, 60))
    lam = lam_ratio * np.abs(X.T @ y).max()
    solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam))
    assert compute_lasso_violation(solution.x, y, X, lam) <= 2e-6 * lam


@pytest.mark.parametrize("solver", [px.fista, px.working_set, px.solve])
def test_solver_warns_once_at_max_iter(solver):
    y, X, _ = make_lasso_data()
    f = px.LogisticLoss(y > 0, X)  # One Newton step solves a quadratic.
    solution, message = assert_warns_once(lambda: solver(f, px.NormL1(2.0), tol=1e-7, max_iter=1))
    assert solution.status is px.Status.MAX_ITER
    assert not solution.converged
    assert solution.n_iter == 1
    residual, tol = map(float, re.search(r"residual is (\S+) and tol is (\S+)\. ", message).groups())
    assert residual == pytest.approx(solution.residual, rel=0.06)
    assert tol == 1e-7 < residual
    assert "max_iter" in message


def test_solve_path_warns_once_at_max_iter():
    y, X, _ = make_lasso_data()
    lams = np.array([1000, 2, 1])
    path, message = assert_warns_once(lambda: px.solve_path(px.LogisticLoss(y > 0, X), px.NormL1(), lams, max_iter=1))
    assert path.status.tolist() == [px.Status.CONVERGED, px.Status.MAX_ITER, px.Status.MAX_ITER]
    assert "2 of 3" in message


@parametrize_solvers
@pytest.mark.parametrize("seed", range(3))
def test_solver_converges_on_noise_free_data_with_tiny_lam(solver, seed):
    y, X = make_regression_data(seed, 25, 50, noise=0)
    lam = 1e-5 * np.abs(X.T @ y).max()
    solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam))
    assert solution.converged
    assert compute_lasso_violation(solution.x, y, X, lam) <= 1e-4 * lam


@parametrize_solvers
@pytest.mark.parametrize("seed", range(8))
def test_solver_stalls_early_in_float32_with_unreachable_tol(solver, seed):
    y, X, lam = make_lasso_data(seed)
    f = px.LeastSquaresLoss(y.astype(np.float32), X.astype(np.float32))
    solution, message = assert_warns_once(lambda: solver(f, px.NormL1(lam), tol=1e-12))
    assert solution.status is px.Status.STALLED
    assert solution.n_iter < 2000
    assert "float64" in message
    assert compute_lasso_violation(solution.x, y, X, lam) <= 1e-4 * lam


def test_working_set_does_not_truncate_support_above_max_capacity():
    Sx, Sy = make_covariances()
    f = px.DTraceLoss(Sx, Sy)
    g = px.NormL1(0.01)
    solution = px.working_set(f, g, tol=1e-10)
    assert solution.x.nnz > 45
    assert compute_dtrace_violation(solution.x, Sx, Sy, 0.01) <= 1e-11
    assert_allclose(solution.x.values, px.fista(f, g, tol=1e-10).x.values, atol=1e-9)


ZERO_GRADIENT_LOSSES = {
    "zero y": lambda: px.LeastSquaresLoss(np.zeros(30), make_regression_data()[1]),
    "zero X": lambda: px.LeastSquaresLoss(make_regression_data()[0], np.zeros((30, 60))),
    "constant y": lambda: px.LeastSquaresLoss(np.full(30, 0.1), make_regression_data()[1], fit_intercept=True),
    "equal covariances": lambda: px.DTraceLoss(make_covariances()[0], make_covariances()[0]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", ZERO_GRADIENT_LOSSES)
def test_zero_gradient_gives_zero_solution_and_finite_grid(case):
    f = ZERO_GRADIENT_LOSSES[case]()
    assert px.lambda_max(f, px.NormL1()) == 0
    for solver in (px.fista, px.working_set):
        for lam in (0.0, 0.1):
            solution = solver(f, px.NormL1(lam))
            assert solution.converged
            assert not np.asarray(solution.x).any()
    path = px.solve_path(f, px.NormL1())
    assert np.all(np.isfinite(path.lams) & (path.lams > 0))
    assert path.converged.all()
    assert not np.asarray(path.x).any()


@pytest.mark.filterwarnings("error")
def test_solve_path_equal_factors_give_empty_network():
    Z = make_regression_data(p=10)[1]
    path = px.solve_path(px.DTraceLoss.from_factors(Z, Z), px.NormL1())
    assert path.converged.all()
    assert not path.x.mask.any()


@parametrize_solvers
def test_solver_single_column_matches_closed_form(solver):
    y, X = make_regression_data()
    column = X[:, 0]
    solution = solver(px.LeastSquaresLoss(y, X[:, :1]), px.NormL1(3.0), tol=1e-12)
    assert_allclose(solution.x, [soft_threshold(column @ y, 3.0) / (column @ column)], rtol=1e-10)


@parametrize_solvers
def test_solver_single_row_selects_largest_column(solver):
    solution = solver(px.LeastSquaresLoss([5.0], [[1.0, -4.0, 2.0]]), px.NormL1(2.0), tol=1e-12)
    assert_allclose(solution.x, [0, -18 / 16, 0], rtol=1e-10, atol=0)


@parametrize_solvers
def test_solver_single_variable_dtrace_matches_closed_form(solver):
    solution = solver(px.DTraceLoss([[2.0]], [[4.0]]), px.NormL1(0.5), tol=1e-12)
    assert_allclose(solution.x.to_dense(), [[1.5 / 8]], rtol=1e-10)


@parametrize_solvers
@pytest.mark.parametrize("lam", [0.0, 5.0])
def test_solver_gives_zero_and_constant_columns_zero_coefficients(solver, lam):
    y, X = make_regression_data()
    X[:, 5] = 0
    X[:, 6] = 0.1
    solution = solver(px.LeastSquaresLoss(y, X, fit_intercept=True), px.NormL1(lam))
    assert np.isfinite(solution.x).all()
    assert solution.x[5] == solution.x[6] == 0


@parametrize_solvers
def test_solver_splits_coefficient_between_duplicate_columns(solver):
    y, X, lam = make_lasso_data()
    X[:, 10] = X[:, 0]
    solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam))
    assert compute_lasso_violation(solution.x, y, X, lam) <= 2e-6 * lam

    # The minimizers are the splits, with equal signs, of the coefficient that one copy of the column would get.
    reference = Lasso(lam / len(y), fit_intercept=False, tol=1e-13, max_iter=10**5)
    expected = reference.fit(np.delete(X, 10, axis=1), y).coef_
    x = np.asarray(solution.x)
    merged = np.delete(x, 10)
    merged[0] += x[10]
    assert expected[0] > 1
    assert min(x[0], x[10]) >= 0
    assert_allclose(merged, expected, atol=1e-5)


@parametrize_solvers
def test_solver_zero_lam_matches_least_squares(solver):
    y, X = make_regression_data()
    X[:, 10:] = 0
    solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(0))
    assert_allclose(solution.x, np.linalg.lstsq(X, y)[0], atol=1e-8)


@parametrize_solvers
def test_solver_zero_lam_matches_difference_of_inverses(solver):
    Sx, Sy = make_covariances()
    solution = solver(px.DTraceLoss(Sx, Sy), px.NormL1(0))
    assert_allclose(solution.x.to_dense(), np.linalg.inv(Sx) - np.linalg.inv(Sy), atol=1e-8)


@parametrize_solvers
@pytest.mark.parametrize("seed", range(10))
def test_solver_returns_exact_zero_from_lambda_max(solver, seed):
    y, X = make_regression_data(seed)
    for f in (
        px.LeastSquaresLoss(y, X),
        px.LeastSquaresLoss(y, X, fit_intercept=True),
        px.DTraceLoss(*make_covariances(seed)),
    ):
        lambda_max = px.lambda_max(f, px.NormL1())
        for lam in (lambda_max, 1.001 * lambda_max, 1e300):
            assert not np.asarray(solver(f, px.NormL1(lam)).x).any()
        assert np.asarray(solver(f, px.NormL1(0.999 * lambda_max)).x).any()


@parametrize_solvers
def test_solver_supports_zero_and_infinite_penalty_weights(solver):
    y, X = make_regression_data()
    weights = np.linspace(0.5, 2, 60)
    weights[[1, 7]] = 0
    weights[0] = np.inf
    f = px.LeastSquaresLoss(y, X)
    unpenalized = weights == 0
    penalized = weights > 0
    unpenalized_coefficients = np.linalg.lstsq(X[:, unpenalized], y)[0]
    gradient = X.T @ (X[:, unpenalized] @ unpenalized_coefficients - y)
    expected = np.max(np.abs(gradient[penalized]) / weights[penalized])
    lambda_max = px.lambda_max(f, px.NormL1(weights=weights))
    assert lambda_max == pytest.approx(expected, rel=1e-9)

    null_model = np.asarray(solver(f, px.NormL1(1.001 * lambda_max, weights), tol=1e-10).x)
    assert not null_model[penalized].any()
    assert_allclose(null_model[unpenalized], unpenalized_coefficients, rtol=1e-7)
    solution = solver(f, px.NormL1(0.2 * lambda_max, weights), tol=1e-10)
    assert solution.x[0] == 0
    assert compute_lasso_violation(solution.x, y, X, 0.2 * lambda_max * weights) <= 1e-8 * lambda_max
    assert solver(f, px.NormL1(0, weights)).x[0] == 0


@pytest.mark.parametrize("seed", range(10))
def test_solve_path_starts_with_penalized_coordinates_at_zero(seed):
    y, X = make_regression_data(seed)
    path = px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(weights=np.arange(60) >= 2), n_lams=8)
    assert np.flatnonzero(path.x[0]).tolist() == [0, 1]


@parametrize_solvers
def test_solver_keeps_tolerance_with_large_excluded_column(solver):
    y, X, lam = make_lasso_data()
    X[:, 59] = 1e8 * y
    weights = np.where(np.arange(60) == 59, np.inf, 1)
    solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam, weights))
    assert compute_lasso_violation(solution.x, y, X, lam * weights) <= 1e-4 * lam


@parametrize_solvers
@pytest.mark.parametrize("seed", range(5))
def test_solver_reports_unbounded_for_singular_covariances(solver, seed):
    Sx, Sy = make_covariances(seed, n=10, p=20)
    lam = 0.1 * np.abs(Sx - Sy).max()
    solution, message = assert_warns_once(lambda: solver(px.DTraceLoss(Sx, Sy), px.NormL1(lam)))
    assert solution.status is px.Status.UNBOUNDED
    assert solution.n_iter < 2000
    assert "larger lam" in message


@parametrize_solvers
@pytest.mark.filterwarnings("ignore::proxjax.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(2))
def test_solver_status_changes_at_unboundedness_threshold(solver, seed):
    X, Y = np.random.default_rng(seed).standard_normal((2, 10, 20)) / np.sqrt(10)
    Sx = X.T @ X
    Sy = Y.T @ Y
    D = cp.Variable((20, 20), symmetric=True)
    descent_rate = cp.Maximize(cp.sum(cp.multiply(Sy - Sx, D)))
    threshold = cp.Problem(descent_rate, [X @ D @ Y.T == 0, cp.sum(cp.abs(D)) <= 1]).solve(cp.CLARABEL)

    def solve_for_status(lam_ratio):
        return solver(px.DTraceLoss(Sx, Sy), px.NormL1(lam_ratio * threshold), max_iter=10_000).status

    assert solve_for_status(0.8) is px.Status.UNBOUNDED
    assert solve_for_status(0.999) in (px.Status.UNBOUNDED, px.Status.MAX_ITER)
    assert solve_for_status(1.001) in (px.Status.CONVERGED, px.Status.MAX_ITER)
    assert solve_for_status(1.2) is px.Status.CONVERGED


@parametrize_solvers
def test_indefinite_device_matrix_raises_eagerly_and_is_unbounded_under_jit(solver):
    indefinite = jnp.diag(jnp.ones(10).at[1].set(-1))
    with pytest.raises(ValueError, match="diagonal of Sx must be non-negative"):
        px.DTraceLoss(indefinite, jnp.eye(10))
    solution = jax.jit(lambda Sx: solver(px.DTraceLoss(Sx, jnp.eye(10)), px.NormL1(0.1)))(indefinite)
    assert solution.status == px.Status.UNBOUNDED


def test_solve_singular_logdet_without_penalty_does_not_converge():
    solution, _ = assert_warns_once(lambda: px.solve(px.LogDetLoss(np.diag([1.0, 2.0, 0.0])), px.NormL1(0)))
    assert not solution.converged


@parametrize_solvers
@pytest.mark.parametrize("lam_ratio", [0.1, 1e-3])
@pytest.mark.parametrize("seed", range(3))
def test_solver_converges_on_poisson_counts_over_many_decades(solver, lam_ratio, seed):
    X = make_regression_data(seed)[1]
    y = np.random.default_rng(seed).poisson(np.exp(5 * X[:, 0] + 3 * X[:, 1]))
    f = px.PoissonLoss(y, X, fit_intercept=True)
    lam = lam_ratio * np.abs(X.T @ (y - y.mean())).max()
    x = np.asarray(solver(f, px.NormL1(lam)).x)
    assert compute_l1_violation(x, X.T @ (np.exp(X @ x + f.intercept(x)) - y), lam) <= 2e-6 * lam


@parametrize_solvers
def test_solver_on_separable_classes_is_unbounded_only_without_penalty(solver):
    X = make_regression_data()[1]
    y = X[:, 0] > 0
    f = px.LogisticLoss(y, X)
    for lam in (1.0, 1e-3):
        x = np.asarray(solver(f, px.NormL1(lam)).x)
        assert compute_l1_violation(x, X.T @ (1 / (1 + np.exp(-X @ x)) - y), lam) <= 1e-5 * lam
    solution, message = assert_warns_once(lambda: solver(f, px.NormL1(0)))
    assert solution.status is px.Status.UNBOUNDED
    assert "separable" in message
