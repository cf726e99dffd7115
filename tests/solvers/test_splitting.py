"""The splitting solver at its defaults, against cvxpy, linear programming and finite differences."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special

import proxjax as px
from tests.differences import assert_gradient

N, P = 60, 12
TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def make_regression(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((N, P)) + rng.standard_normal((N, 1))
    return X, X[:, :3] @ [2.0, -1.0, 1.0] + rng.standard_t(3, N), rng


def make_signal(length):
    t = np.linspace(0, 1, length)
    return np.sin(8 * t) + 2 * abs(t - 0.4) + (t > 0.7) / 2 + 0.3 * np.random.default_rng(0).standard_normal(length)


def make_difference_matrix(length, order):
    matrix = scipy.sparse.eye_array(length, format="csr")
    for _ in range(order):
        matrix = matrix[1:] - matrix[:-1]
    return matrix


def solve_quantile_program(y, X, quantile, weights, penalty_weights):
    """Return the minimum of the penalized quantile loss with an intercept, from the dual linear program."""
    bounds = np.c_[(quantile - 1) * weights, quantile * weights]
    result = scipy.optimize.linprog(
        -y, np.r_[X.T, -X.T], np.tile(penalty_weights, 2), np.ones((1, len(y))), [0], bounds
    )
    return -result.fun


@pytest.mark.parametrize("seed", range(24))
def test_quantile_regression_matches_linear_program_in_any_units(seed):
    X, y, rng = make_regression(seed)
    if seed % 3 == 0:  # Ties, a duplicate column and a constant one.
        X, y = np.c_[X[:, :-2].round(), X[:, 0].round(), np.ones(N)], y.round()
    quantile, lam, weights = rng.uniform(0.05, 0.95), rng.choice([0, 0.5, 5, 500]), rng.integers(0, 3, N).astype(float)
    expected = solve_quantile_program(y, X, quantile, weights, np.full(P, lam))
    column_scales, y_scale = 10 ** rng.uniform(-4, 4, P), 10 ** rng.uniform(-6, 6)
    raw_y, raw_X = y_scale * (y + 1e4), column_scales * (X + 100)
    f = px.QuantileLoss(raw_y, raw_X, quantile=quantile, weights=weights, fit_intercept=True)
    solution = px.solve(f, px.NormL1(lam, column_scales))
    residuals = raw_y - raw_X @ solution.x - f.intercept(solution.x)
    loss = weights @ np.maximum(quantile * residuals, (quantile - 1) * residuals)
    objective = loss + lam * column_scales @ abs(solution.x)
    np.testing.assert_allclose([objective, solution.objective], y_scale * expected, rtol=3e-6)
    assert lam < 500 or not solution.x.any()


@pytest.mark.parametrize("lam", [1e-3, 1.0, 300.0])
def test_hinge_loss_matches_cvxpy(lam):
    X, y, _ = make_regression(0)
    x, intercept = cp.Variable(P), cp.Variable()
    objective = cp.sum(cp.pos(1 - cp.multiply(np.sign(y), X @ x + intercept))) + lam * cp.sum_squares(x) / 2
    expected = cp.Problem(cp.Minimize(objective)).solve(**TIGHT)
    solution = px.solve(px.HingeLoss(y > 0, X, fit_intercept=True), px.SqrNormL2(lam))
    np.testing.assert_allclose(solution.objective, expected, rtol=3e-6)
    np.testing.assert_allclose(solution.x, x.value, atol=2e-3 * abs(x.value).max())


@pytest.mark.parametrize(("order", "lam"), [(2, 1.0), (2, 300.0), (2, 1e4), (3, 30.0), (3, 1e4)])
@pytest.mark.parametrize(("scale", "shift"), [(1.0, 0.0), (1e-7, 0.0), (1e5, 1e8)])
def test_trend_filter_matches_cvxpy(order, lam, scale, shift):
    y, D = make_signal(2000), make_difference_matrix(2000, order)
    x = cp.Variable(len(y))
    expected = cp.Problem(cp.Minimize(cp.sum_squares(x - y) / 2 + lam * cp.norm1(D @ x))).solve(**TIGHT)
    solution = px.solve(px.LeastSquaresLoss(scale * y + shift), px.Composed(px.NormL1(scale * lam), D))
    np.testing.assert_allclose(solution.objective, scale**2 * expected, rtol=2e-5 if shift else 3e-6)
    np.testing.assert_allclose((solution.x - shift) / scale, x.value, atol=1e-3)
    assert solution.n_iter < 150


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1.0, 1e6, 1e12])
def test_basis_pursuit_recovers_sparse_vector(scale):
    A = make_regression(0)[0].T
    expected = np.zeros(N)
    expected[[3, 20]] = scale * np.array([2.0, -1.0])
    zero = px.LeastSquaresLoss(np.zeros(1), np.zeros((1, N)))
    solution = px.solve(zero, px.NormL1() + px.Composed(px.IndPoint(A @ expected), A))
    np.testing.assert_allclose(solution.x, expected, atol=1e-5 * scale)
    assert np.count_nonzero(solution.x) == 2


def test_logistic_loss_with_inequalities_matches_cvxpy():
    X, y, rng = make_regression(1)
    A = 10 ** rng.uniform(-3, 3, (P - 1, 1)) * make_difference_matrix(P, 1).toarray()
    x = cp.Variable(P)
    objective = cp.sum(cp.logistic(-cp.multiply(np.sign(y), X @ x)))
    expected = cp.Problem(cp.Minimize(objective), [cp.diff(x) <= 0]).solve(solver=cp.CLARABEL)
    solution = px.solve(px.LogisticLoss(y > 0, X), px.Composed(px.IndBox(upper=0), A))
    np.testing.assert_allclose(solution.objective, expected, rtol=3e-6)
    np.testing.assert_allclose(solution.x, x.value, atol=1e-3)


def test_inactive_constraints_give_the_unconstrained_solution():
    X, y, _ = make_regression(1)
    A = np.eye(P)[1:] + 0.5
    solution = px.solve(px.LogisticLoss(y > 1, X), px.Composed(px.IndBox(upper=1e3), A))
    np.testing.assert_allclose(X.T @ (scipy.special.expit(X @ solution.x) - (y > 1)), 0, atol=1e-7)


@pytest.mark.parametrize("shift", [0.0, 10.0, 1e5])
def test_huber_trend_filter_does_not_depend_on_a_shift(shift):
    y = make_signal(300)
    x = cp.Variable(300)
    expected = cp.Problem(cp.Minimize(cp.sum(cp.huber(x - y)) / 2 + 10 * cp.norm1(cp.diff(x, 2)))).solve(**TIGHT)
    np.testing.assert_allclose(px.solve(px.HuberLoss(y + shift), px.TrendFilter(10.0)).objective, expected, rtol=3e-6)


def test_float32_trend_filter_does_not_depend_on_a_shift():
    y, g = make_signal(300).astype("f"), px.TrendFilter(100.0)
    centered, shifted = (px.solve(px.LeastSquaresLoss(y + shift), g) for shift in (0, 3000))
    np.testing.assert_allclose(shifted.objective, centered.objective, rtol=2e-3)
    np.testing.assert_allclose(shifted.x - 3000, centered.x, atol=0.02)


@pytest.mark.parametrize("lam", [1.0, 1e2, 1e6])
def test_wide_hinge_loss_on_raw_columns_matches_maximum_margin(lam):
    rng = np.random.default_rng(0)
    X, signs = rng.lognormal(6, 1.5, (20, 300)), np.tile([-1.0, 1.0], 10)
    x, intercept = cp.Variable(300), cp.Variable()
    constraint = cp.multiply(signs, X / 1e4 @ x + intercept) >= 1
    cp.Problem(cp.Minimize(cp.sum_squares(x)), [constraint]).solve(**TIGHT)
    solution = px.solve(px.HingeLoss(signs, X, fit_intercept=True), px.SqrNormL2(lam))
    np.testing.assert_allclose(1e4 * solution.x, x.value, atol=1e-3 * abs(x.value).max())


def test_nuclear_and_l1_norms_on_raw_columns_match_cvxpy():
    X, y, rng = make_regression(0)
    X, Y = X[:, :5] * np.logspace(-2, 3, 5), np.c_[y, rng.standard_normal(N)]
    W = cp.Variable((5, 2))
    objective = cp.sum_squares(X @ W - Y) / 2 + cp.normNuc(W) + cp.sum(cp.abs(W))
    expected = cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    solution = px.solve(px.LeastSquaresLoss(Y, X), px.NuclearNorm(1.0) + px.NormL1(1.0))
    np.testing.assert_allclose(solution.objective, expected, rtol=3e-6)


@pytest.mark.parametrize("value", [0.0, 3.3])
def test_constant_response_converges_from_a_distant_point(value):
    f = px.QuantileLoss(np.full(N, value), make_regression(0)[0], weights=np.ones(N), fit_intercept=True)
    assert abs(px.solve(f, px.NormL1(1.0, np.ones(P)), x0=np.ones(P)).x).max() < 1e-12


def test_inpainting_a_constant_image_converges():
    mask = np.random.default_rng(0).random((12, 12)) < 0.5
    solution = px.solve(px.LeastSquaresLoss(5.0 * mask, weights=mask), px.TotalVariation(1.0))
    np.testing.assert_allclose(solution.x, 5, rtol=1e-9)


def test_hinge_loss_of_one_class_is_zero_at_its_intercept():
    X, _, rng = make_regression(0)
    for _ in range(10):
        assert px.HingeLoss(np.ones(N), X, weights=rng.random(N), fit_intercept=True)(np.ones(P)) < 1e-12


def test_contradictory_constraints_end_stalled():
    X, y, _ = make_regression(1)
    A = np.zeros((P - 1, P))
    A[:2] = 1
    with pytest.warns(px.ConvergenceWarning, match="constraints can hold together"):
        solution = px.solve(px.LeastSquaresLoss(y, X), px.Composed(px.IndPoint(np.eye(P - 1)[0]), A))
    assert solution.status == px.Status.STALLED


@pytest.mark.parametrize("curvature", [0.0, 1.0])
def test_objective_with_a_descending_flat_direction_ends_unbounded(curvature):
    D = make_difference_matrix(P, 1).toarray()
    solution = px.solve(px.QuadraticFunction(curvature * D.T @ D, np.ones(P)), px.TrendFilter(1.0), warn=False)
    assert solution.status == px.Status.UNBOUNDED


def test_linear_objective_reaches_a_distant_bound():
    f = px.QuadraticFunction(np.zeros((P, P)), np.full(P, 1e-9))
    solution = px.solve(f, px.TrendFilter(1e-9) + px.IndBox(-1e7, 1e7))
    np.testing.assert_allclose(solution.x, -1e7, rtol=1e-5)


def test_non_finite_traced_data_end_not_finite():
    X, y, _ = make_regression(0)
    responses = np.stack([y, np.where(np.arange(N) == 4, np.nan, y), -y])
    solve = jax.jit(jax.vmap(lambda y: px.solve(px.QuantileLoss(y, X), px.NormL1(2.0))))
    solutions = solve(responses)
    assert solutions.status.tolist() == [px.Status.CONVERGED, px.Status.NOT_FINITE, px.Status.CONVERGED]
    assert np.isnan(solutions.x[1]).all()
    np.testing.assert_allclose(solutions.x[0], -solutions.x[2], atol=1e-6)


def test_float32_solution_is_near_float64_solution():
    X, y, _ = make_regression(0)
    solution = px.solve(px.QuantileLoss(y.astype("f"), X.astype("f"), fit_intercept=True), px.NormL1(2.0))
    assert solution.x.dtype == np.float32
    expected = solve_quantile_program(y, X, 0.5, np.ones(N), np.full(P, 2.0))
    np.testing.assert_allclose(solution.objective, expected, rtol=1e-3)


def test_default_path_starts_where_the_solution_leaves_zero():
    X, y, _ = make_regression(0)
    path = px.solve_path(px.QuantileLoss(y, X, quantile=0.33, fit_intercept=True), px.NormL1(), n_lams=6)
    expected = [solve_quantile_program(y, X, 0.33, np.ones(N), np.full(P, lam)) for lam in path.lams]
    np.testing.assert_allclose(path.objective, expected, rtol=3e-6)
    null_objective = solve_quantile_program(y, X, 0.33, np.ones(N), np.full(P, 1e3))
    np.testing.assert_allclose(expected[0], null_objective, rtol=1e-9)
    assert solve_quantile_program(y, X, 0.33, np.ones(N), np.full(P, 0.99 * path.lams[0])) < null_objective - 1e-6


def test_quantile_gradient_matches_finite_differences():
    X, y, _ = make_regression(2)

    def solve(y, X, lam, quantile):
        f = px.QuantileLoss(y, X, quantile=quantile, fit_intercept=True)
        solution = px.solve(f, px.NormL1(lam), tol=1e-10)
        return solution.x, f.intercept(solution.x), solution.objective

    assert_gradient(solve, {"y": y, "X": X, "lam": 2.0, "quantile": 0.33})


def test_curved_penalty_gradient_matches_finite_differences():
    X, y, rng = make_regression(2)

    def solve(y, A, lam, b):
        g = px.Composed(px.GroupNormL2(lam, np.arange(8) // 2), A) + px.Composed(px.IndPoint(b), np.ones((1, P)))
        solution = px.solve(px.LeastSquaresLoss(y, X), g, tol=1e-11)
        return solution.x, solution.objective

    assert_gradient(solve, {"y": y, "A": rng.standard_normal((8, P)), "lam": 8.0, "b": 1.0})


def test_trend_filter_tangent_matches_finite_differences():
    y = make_signal(500)

    def solve(lam):
        return px.solve(px.LeastSquaresLoss(y), px.Composed(px.NormL1(lam), lambda x: jnp.diff(x, 2))).x

    differentiate = jax.jit(lambda lam: jax.jvp(solve, (lam,), (1.0,)))
    expected = (differentiate(20.01)[0] - differentiate(19.99)[0]) / 0.02
    np.testing.assert_allclose(differentiate(20.0)[1], expected, atol=1e-2 * abs(expected).max())


def test_isotropic_denoising_gradient_matches_finite_differences():
    image = np.kron(np.eye(2), np.ones((8, 8)))
    y = image + 0.3 * np.random.default_rng(0).standard_normal(image.shape)

    @jax.jit
    @jax.value_and_grad
    def compute_error(lam):
        return jnp.sum((px.solve(px.LeastSquaresLoss(y), px.TotalVariation(lam)).x - image) ** 2)

    expected = (compute_error(0.101)[0] - compute_error(0.099)[0]) / 0.002
    np.testing.assert_allclose(compute_error(0.1)[1], expected, rtol=1e-2)


def test_fista_refuses_a_problem_that_needs_splitting():
    X, y, _ = make_regression(0)
    with pytest.raises(ValueError, match=r"QuantileLoss with NormL1 needs splitting\. Use solve"):
        px.fista(px.QuantileLoss(y, X), px.NormL1())


def test_solve_refuses_a_non_convex_term():
    X, y, _ = make_regression(0)
    with pytest.raises(ValueError, match="MCP is not convex"):
        px.solve(px.QuantileLoss(y, X), px.MCP())


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: px.QuantileLoss([1.0], [[1.0]], quantile=1), r"quantile must be in \(0, 1\)"),
        (lambda: px.HingeLoss([-1, 0, 1], np.eye(3)), "y must be 0 or 1, or else -1 or 1"),
    ],
)
def test_loss_raises_on_invalid_argument(create, message):
    with pytest.raises(ValueError, match=message):
        create()
