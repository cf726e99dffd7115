"""Non-separable penalties with one step size for each entry, against cvxpy and high-precision bisection."""

import decimal
import itertools

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import proxjax as px

apply_prox = jax.jit(lambda g, v, step: g.prox(v, step))

# Each class, with a function of a cvxpy variable and the class's parameter that gives a value and constraints.
CVXPY_FORMS = {
    px.IndBallL1: lambda x, radius: (0, [cp.norm1(x) <= radius]),
    px.IndSimplex: lambda x, radius: (0, [x >= 0, cp.sum(x) == radius]),
    px.IndBallL2: lambda x, radius: (0, [cp.norm2(x) <= radius]),
    px.NormL2: lambda x, lam: (lam * cp.norm2(x), []),
    px.NormLinf: lambda x, lam: (lam * cp.norm_inf(x), []),
}
parametrize_convex = pytest.mark.parametrize("cls", CVXPY_FORMS)


def minimize_with_cvxpy(cls, parameter, x, loss):
    value, constraints = CVXPY_FORMS[cls](x, parameter)
    return cp.Problem(cp.Minimize(loss + value), constraints).solve(cp.CLARABEL, tol_gap_rel=1e-9)


def compute_reference_prox(cls, parameter, v, step):
    """Return the prox by bisection on its multiplier, in the precision of the `decimal` context."""
    to_decimal = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])
    signs = np.sign(v)
    v = to_decimal(v)
    step = to_decimal(step)
    parameter = decimal.Decimal(float(parameter))

    # Each entry gives x as a function of the multiplier, and a residual that decreases in the multiplier.
    compute_x, compute_residual = {
        px.IndSimplex: (lambda mu: np.maximum(v - mu * step, 0), lambda x, mu: sum(x) - parameter),
        px.IndBallL1: (lambda mu: np.maximum(abs(v) - mu * step, 0), lambda x, mu: sum(x) - parameter),
        px.IndBallL2: (lambda mu: abs(v) / (1 + mu * step), lambda x, mu: sum(x * x) - parameter**2),
        px.NormL2: (lambda mu: abs(v) * mu / (mu + parameter * step), lambda x, mu: sum(x * x) - mu**2),
        px.NormLinf: (lambda mu: np.minimum(abs(v), mu), lambda x, mu: sum((abs(v) - x) / step) - parameter),
    }[cls]
    upper = decimal.Decimal("1e70")
    lower = -upper if cls is px.IndSimplex else decimal.Decimal(0)
    for _ in range(600):
        middle = (lower + upper) / 2
        if compute_residual(compute_x(middle), middle) > 0:
            lower = middle
        else:
            upper = middle
    x = compute_x(lower).astype(float)
    return x if cls is px.IndSimplex else signs * x


@parametrize_convex
def test_prox_matches_cvxpy(cls):
    rng = np.random.default_rng(0)
    for parameter in (0.1, 2.0, 50.0):
        v = rng.standard_normal(8)
        step = np.exp(2 * rng.standard_normal(8))
        x = cp.Variable(8)
        minimize_with_cvxpy(cls, parameter, x, cp.sum_squares((x - v) / np.sqrt(2 * step)))
        np.testing.assert_allclose(apply_prox(cls(parameter), v, step), x.value, atol=1e-4)


@parametrize_convex
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prox_is_accurate_and_feasible_with_extreme_steps(cls, dtype):
    rng = np.random.default_rng(1)
    eps = np.finfo(dtype).eps
    for min_exponent, magnitude in itertools.product([-30, -15, 0], [1e-6, 1, 1e6]):
        step = 10 ** rng.permutation(np.linspace(min_exponent, min_exponent + 30, 7))
        noise = magnitude * rng.standard_normal(7)
        # The kinds of input: unscaled, with an offset, on the scale of each column, and a step on an offset gradient.
        for v in (noise, noise + 1e4 * magnitude, noise * np.sqrt(step), step / step.max() * (noise + 1e9)):
            v = v.astype(dtype)
            step = step.astype(dtype)
            parameter = dtype(10 ** rng.uniform(-3, 3))
            x = apply_prox(cls(parameter), v, step)
            with decimal.localcontext(prec=120):
                expected = compute_reference_prox(cls, parameter, v, step)
            assert x.dtype == dtype
            # The input itself is uncertain by eps·|v|. On a polytope, the active entries exchange that error.
            is_polytope = cls in (px.IndSimplex, px.IndBallL1)
            exchanged_error = np.sum(np.abs(v) * np.minimum(step[:, None] / step, 1) * (expected != 0), axis=1)
            tolerance = 16 * eps * (np.abs(v) + np.abs(expected) + is_polytope * exchanged_error)
            assert np.all(np.abs(x - expected) <= tolerance + np.finfo(dtype).tiny)
            if not hasattr(cls(parameter), "lam"):
                assert cls(parameter).value(x) == 0


@pytest.mark.parametrize("cls", [px.IndBallL1, px.IndBallL2, px.IndSimplex])
def test_large_float32_projection_is_on_boundary(cls):
    rng = np.random.default_rng(2)
    noise = rng.standard_normal(20_000).astype(np.float32)
    for span in (1, 15):
        step = (10 ** rng.uniform(-span, span, 20_000)).astype(np.float32)
        for v in (noise, 1e25 * noise, 1e4 + noise, step * (1e4 + noise)):
            x = apply_prox(cls(0.7), v, step)
            assert cls(0.7).value(x) == 0
            assert cls(0.7).value(1.001 * x) == np.inf
            assert not np.any(apply_prox(cls(0), v, step))


@parametrize_convex
def test_prox_derivatives_match_finite_differences(cls):
    rng = np.random.default_rng(3)
    function = jax.jit(lambda v, step, parameter: cls(parameter).prox(v, step))
    for parameter in (1.5, 50.0):
        arguments = (rng.standard_normal(6), np.exp(rng.standard_normal(6)), parameter)
        check_grads(function, arguments, order=2, eps=1e-6)


@parametrize_convex
def test_prox_derivatives_are_finite_at_singular_points(cls):
    compute_jacobians = jax.jit(jax.jacrev(lambda v, parameter, step: cls(parameter).prox(v, step), (0, 1)))
    steps = np.float32([[1, 2, 3], [1e-15, 1, 1e15], [1e-30, 1e-15, 1], [0, 0, 0]])
    for v, parameter, step in itertools.product(np.float32([[0, 0, 0], [1, 0, -1]]), np.float32([0, 1, 1e9]), steps):
        assert all(np.isfinite(jacobian).all() for jacobian in compute_jacobians(v, parameter, step))


@pytest.mark.parametrize("cls", [px.NormL2, px.NormLinf])
def test_prox_is_identity_at_zero_lam(cls):
    step = np.array([1.0, 2, 3])
    for v in (np.zeros(3), np.array([1.0, 0, -1]), np.array([3.0, 2, 1])):
        np.testing.assert_array_equal(apply_prox(cls(0), v, step), v)
        np.testing.assert_allclose(jax.jacobian(apply_prox, 1)(cls(0), v, step), np.eye(3), atol=1e-15)


@pytest.mark.parametrize("g", [cls(2) for cls in (*CVXPY_FORMS, px.IndBallL0)] + [px.IndPSD()], ids=repr)
def test_prox_propagates_nan_and_accepts_constant_steps(g):
    v = np.array([[3.0, -1], [0.5, 2]])
    ones = np.ones((2, 2))
    with_nan = np.where(v == 2, np.nan, 1)
    assert np.isnan(apply_prox(g, with_nan * v, 2 * ones)[1, 1])
    assert np.isnan(apply_prox(g, v, with_nan)[1, 1])
    for step in (0.0, 0.3):
        np.testing.assert_allclose(apply_prox(g, v, step * ones), apply_prox(g, v, step), atol=1e-14)


@parametrize_convex
def test_prox_preserves_symmetry_exactly(cls):
    v, log_step = np.random.default_rng(4).standard_normal((2, 9, 9))
    x = apply_prox(cls(3.0), v + v.T, np.exp(3 * (log_step + log_step.T)))
    assert np.any(x)
    np.testing.assert_array_equal(x, x.T)


def test_l0_ball_prox_matches_enumeration():
    rng = np.random.default_rng(5)
    step = 10 ** rng.uniform(-15, 15, 7)
    v = np.sqrt(step) * rng.standard_normal(7)
    supports = map(list, itertools.combinations(range(7), 3))
    expected = min(supports, key=lambda support: np.sum(np.delete(v**2 / step, support)))
    for dtype in (np.float32, np.float64):
        assert np.flatnonzero(apply_prox(px.IndBallL0(3), v.astype(dtype), step)).tolist() == expected


def test_psd_pool_returns_rank_one_bound():
    rng = np.random.default_rng(6)
    factors = 10 ** rng.uniform(-7, 7, 5)
    rank_one = np.outer(factors, factors)
    by_row = np.tile(factors[:, None], 5)
    pool = jax.jit(px.IndPSD().pool)
    for curvature in (rank_one, by_row, rank_one * rng.random((5, 5)), np.diag([0.0, 1, 2, 0, 9])):
        bound = np.asarray(pool(curvature))
        assert np.all((bound >= (1 - 1e-12) * curvature) & (bound > 0) & (bound <= (1 + 1e-12) * curvature.max()))
        np.testing.assert_allclose(bound**2, np.outer(bound.diagonal(), bound.diagonal()))
    np.testing.assert_allclose(pool(rank_one), rank_one, rtol=0.05)


def test_psd_prox_matches_cvxpy():
    rng = np.random.default_rng(7)
    v = rng.standard_normal((4, 4))
    factors = np.exp(rng.standard_normal(4))
    step = np.outer(factors, factors)
    x = cp.Variable((4, 4), PSD=True)
    cp.Problem(cp.Minimize(cp.sum_squares((x - v) / np.sqrt(step)))).solve(cp.CLARABEL)
    np.testing.assert_allclose(apply_prox(px.IndPSD(), v, step), x.value, atol=1e-4)


def make_raw_regression():
    """Return standardized columns, their scales from 1e-3 to 1e6, and a response."""
    rng = np.random.default_rng(8)
    Z = rng.standard_normal((60, 6))
    return Z, np.array([1e-3, 1, 1e6, 30, 1e4, 0.1]), Z @ [1, -2, 3, 1, 0.5, 2] + rng.standard_normal(60)


@pytest.mark.parametrize("cls", [px.IndBallL1, px.IndBallL2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_solve_on_raw_columns_in_inactive_ball_matches_least_squares(cls, dtype):
    Z, scales, y = make_raw_regression()
    solution = px.solve(px.LeastSquaresLoss(y.astype(dtype), (Z * scales).astype(dtype)), cls(1e5))
    assert solution.converged
    np.testing.assert_allclose(solution.x * scales, np.linalg.lstsq(Z, y)[0], atol=1e-3)


@parametrize_convex
@pytest.mark.parametrize("parameter", [1.0, 10.0])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-3), (np.float64, 1e-6)])
def test_solve_on_raw_columns_with_active_penalty_matches_cvxpy(cls, parameter, dtype, rtol):
    Z, scales, y = make_raw_regression()
    standardized = cp.Variable(6)
    loss = cp.sum_squares(y - Z @ standardized) / 2
    expected = minimize_with_cvxpy(cls, parameter, standardized / scales, loss)
    solution = px.solve(px.LeastSquaresLoss(y.astype(dtype), (Z * scales).astype(dtype)), cls(parameter))
    assert solution.converged
    assert expected > 1.1 * np.linalg.lstsq(Z, y)[1][0] / 2
    np.testing.assert_allclose(solution.objective, expected, rtol=rtol)


def test_solve_with_psd_constraint_is_invariant_to_variable_scales():
    Sx, Sy = (np.cov(sample) for sample in np.random.default_rng(9).standard_normal((2, 4, 30)))
    x = cp.Variable((4, 4), PSD=True)
    quadratic = cp.sum_squares(np.linalg.cholesky(Sx).T @ x @ np.linalg.cholesky(Sy)) / 2
    expected = cp.Problem(cp.Minimize(quadratic + cp.trace((Sx - Sy) @ x))).solve(cp.CLARABEL)
    scaling = np.outer(*[[1e-3, 1, 30, 1e4]] * 2)
    solution = px.solve(px.DTraceLoss(Sx * scaling, Sy * scaling), px.IndPSD())
    assert solution.converged
    np.testing.assert_allclose(solution.objective, expected, rtol=1e-6)


@parametrize_convex
def test_solve_derivative_on_raw_columns_matches_finite_differences(cls):
    Z, scales, y = make_raw_regression()
    f = px.LeastSquaresLoss(y, Z * scales)

    @jax.jit
    @jax.value_and_grad
    def summarize_solution(parameter):
        return jnp.sum(scales * px.solve(f, cls(parameter), tol=1e-11).x)

    expected = (summarize_solution(10.01)[0] - summarize_solution(9.99)[0]) / 0.02
    np.testing.assert_allclose(summarize_solution(10.0)[1], expected, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 2e-4), (np.float64, 1e-6)])
def test_solve_on_simplex_is_invariant_to_gradient_offset(dtype, atol):
    f = px.QuadraticFunction(np.eye(6, dtype=dtype), (np.linspace(0, 0.5, 6) + 1000).astype(dtype))
    solution = px.solve(f, px.IndSimplex())
    assert solution.converged
    np.testing.assert_allclose(solution.x, [0.4, 0.3, 0.2, 0.1, 0, 0], atol=atol)
