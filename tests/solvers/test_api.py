"""`solve`, `fista` and `working_set`: results, warm starts, limits on the support, and tracing."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from tests.oracles import (
    compute_dtrace_violation,
    compute_l1_violation,
    compute_lasso_violation,
    make_covariances,
    make_lasso_data,
)

parametrize_solvers = pytest.mark.parametrize("solver", [px.fista, px.working_set])


def make_quadratic_problem(lam_ratio):
    """Return (A, b, `lam_ratio` × λmax) on 200 coordinates, of which 62 are nonzero at 0.3 and nearly all at 0.01."""
    A = make_covariances(n=600, p=200)[0]
    b = np.random.default_rng(1).standard_normal(200)
    return A, b, lam_ratio * np.abs(b).max()


@jax.jit
def solve_traced(A, b, lam, x0):
    return px.working_set(px.QuadraticFunction(A, b), px.NormL1(lam), x0, tol=1e-10)


def solve_eagerly(A, b, lam, x0):
    return px.working_set(px.QuadraticFunction(A, b), px.NormL1(lam), x0, tol=1e-10)


@parametrize_solvers
@pytest.mark.parametrize("tol", [1e-4, 1e-6, 1e-11])
def test_solver_reports_relative_violation_and_objective(solver, tol):
    for seed in range(20):
        y, X, lam = make_lasso_data(seed, lam_ratio=0.5 * 0.8**seed)
        solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam), tol=tol)
        x = np.asarray(solution.x)
        assert solution.status is px.Status.CONVERGED
        assert solution.residual <= tol
        assert solution.residual == pytest.approx(compute_lasso_violation(x, y, X, lam) / lam, rel=0.02, abs=1e-12)
        assert solution.objective == pytest.approx(np.sum((y - X @ x) ** 2) / 2 + lam * np.abs(x).sum(), rel=1e-12)


@parametrize_solvers
def test_solver_takes_no_step_from_solution(solver):
    y, X, lam = make_lasso_data()
    f = px.LeastSquaresLoss(y, X)
    g = px.NormL1(lam)
    x = solver(f, g, tol=1e-10).x
    restarted = solver(f, g, x)
    assert restarted.n_iter == 0
    assert_array_equal(restarted.x, x)


@parametrize_solvers
def test_solver_keeps_tolerance_from_distant_initial_point(solver):
    y, X, lam = make_lasso_data()
    solution = solver(px.LeastSquaresLoss(y, X), px.NormL1(lam), np.full(60, 1e3))
    assert compute_lasso_violation(solution.x, y, X, lam) <= 2e-6 * lam


@pytest.mark.parametrize("solver", [solve_eagerly, solve_traced])
@pytest.mark.parametrize("lam_ratio", [0.8, 0.3, 0.01])
def test_working_set_matches_fista_for_any_initial_support(solver, lam_ratio):
    A, b, lam = make_quadratic_problem(lam_ratio)
    expected = np.asarray(px.fista(px.QuadraticFunction(A, b), px.NormL1(lam), tol=1e-10).x)
    assert compute_l1_violation(expected, A @ expected + b, lam) <= 2e-10 * lam
    for support_size in (0, 10, 60, 70, 90, 200):
        solution = solver(A, b, lam, 1.0 * (np.arange(200)[::-1] < support_size))
        assert solution.converged
        assert solution.working_set_size >= np.count_nonzero(expected)
        assert_allclose(solution.x, expected, atol=1e-8)
        assert_array_equal(solution.x != 0, expected != 0)


@pytest.mark.parametrize("solver", [solve_eagerly, solve_traced])
@pytest.mark.parametrize("lam_ratio", [0.25, 0.01])
def test_working_set_does_not_truncate_large_warm_start(solver, lam_ratio):
    A, b, lam = make_quadratic_problem(lam_ratio)
    x = np.asarray(px.fista(px.QuadraticFunction(A, b), px.NormL1(lam), tol=1e-12).x)
    assert np.count_nonzero(x) > 64
    assert solver(A, b, lam, x).n_iter == 0


def test_working_set_traced_reports_not_finite_without_warning():
    A, b, lam = make_quadratic_problem(0.3)
    for case_lam, case_b in [(-1.0, b), (np.nan, b), (lam, np.where(np.arange(200) == 150, np.nan, b))]:
        solution = solve_traced(A, case_b, np.float64(case_lam), np.zeros(200))
        assert solution.status == px.Status.NOT_FINITE
        assert np.isnan(solution.x).any()


def test_working_set_stops_only_above_max_support():
    A, b, lam = make_quadratic_problem(0.8)
    f = px.QuadraticFunction(A, b)
    x = px.working_set(f, px.NormL1(lam), max_support=20).x
    assert compute_l1_violation(x, A @ x + b, lam) <= 2e-6 * lam
    with pytest.warns(px.ConvergenceWarning, match="max_support"):
        solution = px.working_set(f, px.NormL1(lam / 10), max_support=20)
    assert solution.status is px.Status.MAX_SUPPORT
    assert 20 < np.count_nonzero(solution.x) <= solution.working_set_size <= 40


@parametrize_solvers
def test_solver_converges_in_float32_at_default_tol(solver):
    with jax.enable_x64(False):
        for seed in range(10):
            y, X, lam = make_lasso_data(seed, lam_ratio=0.1 * 0.8**seed)
            x = solver(px.LeastSquaresLoss(y, X.astype(np.float32)), px.NormL1(lam)).x
            assert x.dtype == np.float32
            assert compute_lasso_violation(x, y, X, lam) <= 1e-3 * lam
            Sx, Sy = (S.astype(np.float32) for S in make_covariances(seed))
            D = solver(px.DTraceLoss(Sx, Sy), px.NormL1(0.3)).x
            assert D.values.dtype == np.float32
            assert compute_dtrace_violation(D, Sx, Sy, 0.3) <= 1e-3 * 0.3


@parametrize_solvers
@pytest.mark.parametrize(
    ("make_loss", "data"), [(px.LeastSquaresLoss, make_lasso_data()[:2]), (px.DTraceLoss, make_covariances())]
)
def test_solver_traces_to_loop_without_host_callback(solver, make_loss, data):
    program = str(jax.make_jaxpr(lambda data, lam: solver(make_loss(*data), px.NormL1(lam)))(data, 1.0))
    assert "while" in program
    assert "callback" not in program
    assert "debug_print" not in program


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": -1}, "tol must be finite and non-negative"),
        ({"max_iter": 0}, "max_iter must be a positive integer"),
        ({"max_iter": 2.5}, "max_iter must be a positive integer"),
        ({"max_iter": np.inf}, "max_iter must be a positive integer"),
        ({"max_support": 0}, "max_support must be a positive integer"),
        ({"x0": np.zeros(59)}, r"x0 must have shape \(60,\)"),
    ],
)
def test_working_set_raises_on_invalid_option(options, message):
    with pytest.raises(ValueError, match=message):
        px.working_set(px.LeastSquaresLoss(*make_lasso_data()[:2]), px.NormL1(1), **options)


def test_solve_raises_on_non_penalty():
    f = px.LeastSquaresLoss(*make_lasso_data()[:2])
    for g in (0.1, f, None):
        with pytest.raises(TypeError, match="g must be a Penalty"):
            px.solve(f, g)
