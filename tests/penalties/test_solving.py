"""Penalties through the solvers, against cvxpy and against optimality conditions recomputed in NumPy."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import proxjax as px

rng = np.random.default_rng(0)
X = rng.standard_normal((20, 6)) * [1, 3, 0.5, 1, 2, 1]
Y = X @ [[1, 1], [0, 0], [-2, 1], [0, 0], [0.5, 0.6], [0, -1]] + rng.standard_normal((20, 2))
W = np.array([1, 0, 2, 1, 0.5, 1])
GROUPS = np.array(list("cacbdc"))
GROUP_WEIGHTS = np.array([0, 3, 1.5, 1])
LOWER = np.array([1.2, -np.inf, -1, 0, 0.3, -0.2])


def build_group_norms(x, groups):
    return cp.hstack([cp.norm(cp.vec(x[groups == label], order="C")) for label in np.unique(groups)])


def build_l1_norm(x, weights=W):
    return cp.sum(weights @ cp.abs(x))


def solve_with_cvxpy(objective, x, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(cp.CLARABEL, tol_gap_rel=1e-9)
    return x.value, problem.value


def assert_solution_matches(solution, x, objective):
    assert solution.converged
    np.testing.assert_allclose(solution.objective, objective, rtol=1e-7)
    np.testing.assert_allclose(np.asarray(solution.x), x, atol=2e-4)


# Each penalty, and its cvxpy form: a value followed by constraints.
CONVEX_CASES = [
    (px.NormL1(5, W, positive=True), lambda x: [5 * build_l1_norm(x), x >= 0]),
    (px.ElasticNet(9, 0.6, W), lambda x: [9 * (0.6 * build_l1_norm(x) + 0.2 * cp.sum(W @ cp.square(x)))]),
    (px.SqrNormL2(9, np.where(W == 2, np.inf, W)), lambda x: [4.5 * cp.sum(W @ cp.square(x)), x[2] == 0]),
    (px.ZeroFunction(), lambda x: [0]),
    (
        px.GroupNormL2(9, GROUPS, GROUP_WEIGHTS, True),
        lambda x: [9 * GROUP_WEIGHTS @ build_group_norms(x, GROUPS), x >= 0],
    ),
    (
        px.SparseGroup(9, 0.4, GROUPS, GROUP_WEIGHTS, l1_weights=W),
        lambda x: [9 * (0.4 * build_l1_norm(x) + 0.6 * GROUP_WEIGHTS @ build_group_norms(x, GROUPS))],
    ),
    (px.RowNormL2(9, W), lambda x: [9 * W @ cp.norm(x, axis=1)]),
    (px.PairwiseFused(4, 6, W), lambda x: [4 * build_l1_norm(x) + 6 * build_l1_norm(x[:, 0] - x[:, 1])]),
    (px.NormL2(9), lambda x: [9 * cp.norm(x, "fro")]),
    (px.NormLinf(30), lambda x: [30 * cp.max(cp.abs(x))]),
    (px.NuclearNorm(30), lambda x: [30 * cp.normNuc(x)]),
    (px.IndBox(LOWER, 1.3), lambda x: [0, x >= np.maximum(LOWER, -99)[:, None], x <= 1.3]),
    (px.IndNonnegative(), lambda x: [0, x >= 0]),
    (px.IndBallL1(2), lambda x: [0, cp.sum(cp.abs(x)) <= 2]),
    (px.IndBallL2(1), lambda x: [0, cp.norm(x, "fro") <= 1]),
    (px.IndSimplex(2), lambda x: [0, x >= 0, cp.sum(x) == 2]),
]


@pytest.mark.parametrize(("g", "build_expression"), CONVEX_CASES, ids=[type(g).__name__ for g, _ in CONVEX_CASES])
def test_solve_matches_cvxpy(g, build_expression):
    x = cp.Variable((6, 2))
    value, *constraints = build_expression(x)
    expected = solve_with_cvxpy(cp.sum_squares(Y - X @ x) / 2 + value, x, constraints)
    assert_solution_matches(px.solve(px.LeastSquaresLoss(Y, X), g, tol=1e-9), *expected)


Sx, Sy = np.cov(rng.standard_normal((2, 4, 30)).reshape(8, 30)).reshape(2, 4, 2, 4)[[0, 1], :, [0, 1]]
BANDS = np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
SYMMETRIC_CASES = [
    (px.IndPSD(), lambda x: [0, x >> 0]),
    (px.NuclearNorm(0.3), lambda x: [0.3 * cp.normNuc(x)]),
    (px.GroupNormL2(0.4, BANDS), lambda x: [0.4 * cp.sum(build_group_norms(x, BANDS))]),
    (px.ElasticNet(0.2, 0.5, BANDS), lambda x: [0.1 * cp.sum(cp.multiply(BANDS, cp.abs(x) + cp.square(x) / 2))]),
]


@pytest.mark.parametrize(("g", "build_expression"), SYMMETRIC_CASES, ids=[type(g).__name__ for g, _ in SYMMETRIC_CASES])
def test_solve_on_symmetric_matrix_matches_cvxpy(g, build_expression):
    x = cp.Variable((4, 4), symmetric=True)
    value, *constraints = build_expression(x)
    loss = cp.sum_squares(np.linalg.cholesky(Sx).T @ x @ np.linalg.cholesky(Sy)) / 2 + cp.trace((Sx - Sy) @ x)
    assert_solution_matches(
        px.solve(px.DTraceLoss(Sx, Sy), g, tol=1e-9), *solve_with_cvxpy(loss + value, x, constraints)
    )


WIDE_X = rng.standard_normal((60, 300))
SCATTERED_GROUPS = rng.permutation(np.repeat(np.arange(60), [1, 2, 3, 5, 14] * 12))
UNBALANCED_GROUPS = rng.permutation(np.concatenate([np.zeros(90, int), 1 + np.arange(210) % 59]))


def make_wide_response(groups):
    return WIDE_X @ np.isin(groups, [0, 3, 4, 7]) + rng.standard_normal(60)


@pytest.mark.parametrize("groups", [SCATTERED_GROUPS, UNBALANCED_GROUPS], ids=["scattered", "one group of 90"])
def test_group_working_set_matches_cvxpy(groups):
    y = make_wide_response(groups)
    weights = np.sqrt(np.bincount(groups))
    x = cp.Variable(300)
    f = px.LeastSquaresLoss(y, WIDE_X)
    g = px.GroupNormL2(1, groups, weights)
    for lam_ratio in (0.8, 0.3):
        lam = lam_ratio * px.lambda_max(f, g)
        expected = solve_with_cvxpy(
            cp.sum_squares(y - WIDE_X @ x) / 2 + lam * weights @ build_group_norms(x, groups), x
        )
        solution = px.solve(f, g.with_lam(lam), tol=1e-9)
        assert_solution_matches(solution, *expected)
        assert 0 < np.count_nonzero(solution.x) < 300
    assert np.all(np.asarray(solution.x)[groups == (0 if groups is UNBALANCED_GROUPS else 4)] != 0)


def test_group_path_starts_at_lambda_max_and_is_optimal():
    y = make_wide_response(SCATTERED_GROUPS)
    weights = np.sqrt(np.bincount(SCATTERED_GROUPS))
    weights[[3, 4]] = 0, np.inf
    path = px.solve_path(
        px.LeastSquaresLoss(y, WIDE_X), px.GroupNormL2(1, SCATTERED_GROUPS, weights), n_lams=12, lam_ratio=0.2
    )

    def compute_group_norms(a):
        return np.sqrt(np.bincount(SCATTERED_GROUPS, a**2))

    unpenalized_columns = WIDE_X[:, SCATTERED_GROUPS == 3]
    is_regular_group = ~np.isin(np.arange(60), [3, 4])
    gradient_norms = compute_group_norms(
        WIDE_X.T @ (y - unpenalized_columns @ np.linalg.lstsq(unpenalized_columns, y)[0])
    )
    np.testing.assert_allclose(
        path.lams[0], np.max(gradient_norms[is_regular_group] / weights[is_regular_group]), rtol=1e-8
    )
    assert np.flatnonzero(compute_group_norms(np.asarray(path.x[0])) > 1e-9).tolist() == [3]
    for lam, x in zip(path.lams, np.asarray(path.x), strict=True):
        grad = WIDE_X.T @ (WIDE_X @ x - y)
        magnitude = compute_group_norms(x)
        is_nonzero = (magnitude > 0)[SCATTERED_GROUPS]
        assert magnitude[4] == 0
        assert np.all(compute_group_norms(grad)[magnitude == 0] <= lam * weights[magnitude == 0] * (1 + 1e-5))
        np.testing.assert_allclose(
            grad[is_nonzero],
            -lam * x[is_nonzero] * weights[SCATTERED_GROUPS[is_nonzero]] / magnitude[SCATTERED_GROUPS[is_nonzero]],
            atol=1e-4 * lam,
        )


def compute_mcp_derivative(magnitude, lam, gamma):
    return np.maximum(lam - magnitude / gamma, 0)


def compute_scad_derivative(magnitude, lam, gamma):
    return np.clip((gamma * lam - magnitude) / (gamma - 1), 0, lam)


@pytest.mark.parametrize(
    ("g", "compute_derivative"),
    [
        (px.MCP(1, 3), compute_mcp_derivative),
        (px.SCAD(1, 3), compute_scad_derivative),
        (px.GroupMCP(1, 3, SCATTERED_GROUPS), compute_mcp_derivative),
    ],
    ids=["MCP", "SCAD", "GroupMCP"],
)
def test_nonconvex_path_is_stationary(g, compute_derivative):
    groups = getattr(g, "groups", np.arange(300))
    y = WIDE_X[:, :4] @ [3, -2, 2, 1] + 0.3 * np.random.default_rng(1).standard_normal(60)
    # The three scales put the step below, near and far above gamma.
    for scale in (1, 0.1, 0.01):
        A = scale * WIDE_X
        path = px.solve_path(px.LeastSquaresLoss(y, A), g, n_lams=8, lam_ratio=0.2)
        assert np.any(path.x[-1])
        # If the concavity exceeds the curvature of the loss, zero is stationary but a lower point may be found.
        assert not np.any(path.x[0]) or (scale == 0.01 and path.objective[0] < y @ y / 2)
        for lam, x in zip(path.lams, np.asarray(path.x), strict=True):
            grad = A.T @ (A @ x - y)
            magnitude = np.sqrt(np.bincount(groups, x**2))[groups]
            is_nonzero = magnitude > 0
            assert np.all(np.sqrt(np.bincount(groups, grad**2))[groups][~is_nonzero] <= lam * (1 + 1e-5))
            np.testing.assert_allclose(
                grad[is_nonzero],
                -compute_derivative(magnitude[is_nonzero], lam, 3) * x[is_nonzero] / magnitude[is_nonzero],
                atol=1e-5 * lam,
            )


@pytest.mark.parametrize(
    "g",
    [
        px.GroupMCP(1, 3, np.arange(12).reshape(6, 2) // 2, np.where(W == 2, np.inf, 1)),
        px.NormL0(1, np.where(W == 2, np.inf, 1)),
    ],
    ids=["GroupMCP", "NormL0"],
)
def test_stopping_rule_ignores_large_excluded_column(g):
    design = np.where(W == 2, 1e9 * Y[:, :1], X)
    x = np.asarray(px.solve(px.LeastSquaresLoss(Y, design), g.with_lam(0.0)).x)
    np.testing.assert_allclose(x[W != 2], np.linalg.lstsq(X[:, W != 2], Y)[0], atol=1e-6)


@pytest.mark.parametrize("g", [px.NormL0(3), px.IndBallL0(5)], ids=["NormL0", "IndBallL0"])
def test_l0_solution_is_least_squares_on_support(g):
    x = np.asarray(px.working_set(px.LeastSquaresLoss(Y, X), g).x)
    assert 0 < np.count_nonzero(x) < 12
    np.testing.assert_allclose((X.T @ (X @ x - Y))[x != 0], 0, atol=1e-4)


def test_pytree_of_penalties_matches_cvxpy():
    f = px.SmoothLoss(lambda x, X, Y: jnp.sum((Y - X @ x["w"] - x["b"]) ** 2) / 2, X, Y)
    g = {"w": px.RowNormL2(9), "b": px.IndBox(0.5, 1)}
    x0 = {"w": np.zeros((6, 2)), "b": np.zeros(2)}
    solution = px.solve(f, g, x0, tol=1e-9)
    x = cp.Variable((7, 2))
    objective = cp.sum_squares(Y - np.c_[X, np.ones(20)] @ x) / 2 + 9 * cp.sum(cp.norm(x[:6], axis=1))
    expected, value = solve_with_cvxpy(objective, x, [x[6] >= 0.5, x[6] <= 1])
    np.testing.assert_allclose(np.vstack([solution.x["w"], solution.x["b"]]), expected, atol=2e-4)
    np.testing.assert_allclose(solution.objective, value, rtol=1e-7)


@pytest.mark.parametrize("g", [px.GroupNormL2(1, GROUPS), px.NuclearNorm(1)], ids=["GroupNormL2", "NuclearNorm"])
def test_solve_derivative_in_lam_matches_finite_differences(g):
    f = px.LeastSquaresLoss(Y, X)

    @jax.jit
    @jax.value_and_grad
    def compute_output(lam):
        solution = px.solve(f, g.with_lam(lam), tol=1e-12)
        return jnp.sum(solution.x * X[:6, :2]) + solution.objective

    for lam in (30.0, 1e4):
        expected = (compute_output(lam + 1e-3)[0] - compute_output(lam - 1e-3)[0]) / 2e-3
        np.testing.assert_allclose(compute_output(lam)[1], expected, rtol=1e-6, atol=1e-9)


def test_solve_projects_infeasible_stationary_initial_point():
    solution = px.solve(px.LeastSquaresLoss(0 * Y, X), px.IndSimplex(2))
    assert solution.converged and np.isclose(np.sum(solution.x), 2)


VECTOR_LOSS = px.LeastSquaresLoss(Y[:, 0], X)
NETWORK_LOSS = px.DTraceLoss(Sx, Sy)


@pytest.mark.parametrize(
    ("f", "g", "message"),
    [
        (VECTOR_LOSS, px.NuclearNorm(1), "needs a matrix"),
        (VECTOR_LOSS, px.IndPSD(), "needs a square matrix"),
        (VECTOR_LOSS, px.PairwiseFused(1, 1), r"shape \(p, ..., 2\)"),
        (VECTOR_LOSS, px.GroupNormL2(1, [0, 1]), r"groups has shape \(2,\)"),
        (VECTOR_LOSS, px.SparseGroup(1, 0.5, GROUPS, l1_weights=[1, 2]), "l1_weights has shape"),
        (VECTOR_LOSS, px.MCP(1, 3, [1, 2]), "weights has shape"),
        (VECTOR_LOSS, px.IndBox([0, 1], 2), "lower has shape"),
        (VECTOR_LOSS, {"w": px.NormL1(1)}, "does not match"),
        (px.LeastSquaresLoss(Y, X), px.RowNormL2(1, np.ones((6, 2))), "each row"),
        (px.LeastSquaresLoss(Y, X), px.PairwiseFused(1, 1, np.ones((6, 2))), "each pair"),
        (NETWORK_LOSS, px.RowNormL2(1), "symmetric"),
        (NETWORK_LOSS, px.GroupNormL2(1, [0, 0, 1, 1]), "symmetric"),
        (NETWORK_LOSS, px.GroupNormL2(1, np.tri(4)), "symmetric"),
        (NETWORK_LOSS, px.IndBallL0(3), "symmetric"),
        (NETWORK_LOSS, px.IndBox(-np.tri(4), 1), "lower must be symmetric"),
        (NETWORK_LOSS, px.IndBox(-1, np.arange(4)), "upper has shape"),
        (px.DTraceLoss(Sx[:2, :2], Sy[:2, :2]), px.PairwiseFused(1, 1), "symmetric"),
    ],
)
def test_solve_raises_on_incompatible_penalty(f, g, message):
    with pytest.raises(ValueError, match=message):
        px.solve(f, g)


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (px.SqrNormL2(1), "no lambda_max"),
        (px.NormL0(1), "no lambda_max"),
        (px.IndSimplex(), "has no lam"),
        (px.ElasticNet(1, 0), "No lam makes"),
    ],
)
def test_lambda_max_raises_if_undefined(g, message):
    with pytest.raises((TypeError, ValueError), match=message):
        px.lambda_max(VECTOR_LOSS, g)
