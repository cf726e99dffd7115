"""Sums and multiples of penalties."""

import itertools
import pickle

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from proxjax.estimators import GeneralizedLinearEstimator
from proxjax.solvers.problem import open_problem
from proxjax.testing import check_penalty
from tests.convex_programs import assert_matches_program, solve_program
from tests.differences import TOL, assert_gradient
from tests.migrations.test_current_format import assert_public_and_plain
from tests.oracles import make_regression_data, soft_threshold

P = 12
Y, X = make_regression_data(n=30, p=P, noise=1.0)
F = px.LeastSquaresLoss(Y, X)
GROUPS = np.arange(P) // 3
WEIGHTS = np.linspace(0, 2, P)
EXCLUDING_WEIGHTS = np.where(np.arange(P) == 4, np.inf, WEIGHTS)
V = 2 * np.random.default_rng(0).standard_normal(P)


class UserNorm(px.Penalty):
    lam: float

    def value(self, x):
        return self.lam * jnp.sum(jnp.abs(x))

    def prox(self, v, step):
        return jnp.sign(v) * jnp.maximum(jnp.abs(v) - step * self.lam, 0)


class DoubledNormL1(px.NormL1):
    def value(self, x):
        return 2 * super().value(x)

    def prox(self, v, step):
        return super().prox(v, 2 * step)


def compute_group_norm(x):
    return sum(cp.norm(x[group == GROUPS]) for group in np.unique(GROUPS))


def get_problem(f, g):
    with open_problem(f, g, None, None, 100) as problem:
        return problem.select_solver()


# Each case has the parts of a sum, and the same sum in cvxpy as a function with constraints.
SUMS_WITH_PROX = {
    "l1_ridge_box": (
        [px.NormL1(0.5, WEIGHTS), 2 * px.SqrNormL2(0.3, WEIGHTS[::-1]), px.IndBox(0.2, 1.5)],
        lambda x: (0.5 * WEIGHTS @ cp.abs(x) + 0.3 * WEIGHTS[::-1] @ x**2, [x >= 0.2, x <= 1.5]),
    ),
    "fused_weighted": (
        [px.ElasticNet(0.8, 0.5, WEIGHTS), 0.5 * px.TotalVariation(1.2), px.IndBox(-0.5, 1.5)],
        lambda x: (WEIGHTS @ (0.4 * cp.abs(x) + 0.2 * x**2) + 0.6 * cp.tv(x), [x >= -0.5, x <= 1.5]),
    ),
    "fused_nonnegative": (
        [px.NormL1(0.3), px.TotalVariation(0.4), px.IndNonnegative()],
        lambda x: (0.3 * cp.norm1(x) + 0.4 * cp.tv(x), [x >= 0]),
    ),
    "fused_excluded": (
        [px.NormL1(0.3, EXCLUDING_WEIGHTS), px.TotalVariation(0.4), px.ZeroFunction()],
        lambda x: (0.3 * WEIGHTS @ cp.abs(x) + 0.4 * cp.tv(x), [x[4] == 0]),
    ),
    "group_l1_ridge": (
        [px.GroupNormL2(0.7, GROUPS), px.NormL1(0.4, WEIGHTS), px.SqrNormL2(0.5)],
        lambda x: (0.7 * compute_group_norm(x) + 0.4 * WEIGHTS @ cp.abs(x) + 0.25 * cp.sum_squares(x), []),
    ),
    "ball_l1": (
        [px.IndBallL2(1.0), px.NormL1(0.4), px.IndNonnegative()],
        lambda x: (0.4 * cp.norm1(x), [cp.norm(x) <= 1, x >= 0]),
    ),
    "simplex_ridge": (
        [px.IndSimplex(2.0), px.SqrNormL2(3.0)],
        lambda x: (1.5 * cp.sum_squares(x), [cp.sum(x) == 2, x >= 0]),
    ),
    "user_ridge": (
        [0.5 * UserNorm(0.8), px.SqrNormL2(3.0)],
        lambda x: (0.4 * cp.norm1(x) + 1.5 * cp.sum_squares(x), []),
    ),
    "subclass_ridge": (
        [DoubledNormL1(0.2), px.SqrNormL2(3.0)],
        lambda x: (0.4 * cp.norm1(x) + 1.5 * cp.sum_squares(x), []),
    ),
}


@pytest.mark.parametrize("name", SUMS_WITH_PROX)
def test_prox_of_sum_matches_cvxpy_in_any_order(name):
    parts, build_program = SUMS_WITH_PROX[name]
    g = sum(parts)
    x = cp.Variable(P)
    penalty, constraints = build_program(x)
    for step in (0.7, 1 / np.asarray(g.pool(np.exp(V[::-1])))):
        expected_value = solve_program(penalty + cp.sum(cp.multiply((x - V) ** 2, 0.5 / step)), constraints)
        for ordered_parts in itertools.permutations(parts):
            assert_allclose(sum(ordered_parts).prox(V, step), x.value, atol=2e-5)
        result = g.prox(V, step)
        assert_allclose(g(result) + np.sum((result - V) ** 2 / step) / 2, expected_value, rtol=1e-8)
    assert not get_problem(F, g).needs_splitting


@pytest.mark.parametrize(
    ("g", "x"),
    [
        (px.NormL1(0.5, EXCLUDING_WEIGHTS) + 2 * px.SqrNormL2(0.3) + px.IndBox(-WEIGHTS, 1.5), V),
        (px.NormL1(0.3, WEIGHTS) + px.TotalVariation(0.4), V),
        (3 * px.GroupNormL2(0.2, GROUPS, [0, 1, 1, 2]) + px.NormL1(0.4, positive=True), V),
        (px.SCAD(0.4, 3.7, WEIGHTS) + px.IndBox(-1.0, WEIGHTS) + px.SqrNormL2(0.1), V),
        (3 * px.MCP(0.4, 3.0, EXCLUDING_WEIGHTS), V),
        (px.IndPSD() + px.SqrNormL2(0.5), np.ones((4, 4))),
    ],
    ids=lambda value: getattr(value, "display_name", ""),
)
def test_check_penalty_passes(g, x):
    check_penalty(g, x)


@pytest.mark.parametrize("concave", [px.MCP(0.6, 1.5), px.SCAD(0.5, 2.5), px.NormL0(0.5)])
def test_prox_of_concave_penalty_in_box_matches_grid_search(concave):
    rng = np.random.default_rng(0)
    v, step = 3 * rng.standard_normal(500), 10 ** rng.uniform(-1, 1, 500)
    lower, upper = np.sort(2 * rng.standard_normal((2, 500)), axis=0)
    x = (concave + px.IndBox(lower, upper) + px.NormL1(0.1)).prox(v, step)
    candidates = np.vstack([x, np.linspace(lower, upper, 1001), np.clip(0, lower, upper)])
    values = jax.vmap(jax.vmap(concave))(candidates) + 0.1 * abs(candidates) + (candidates - v) ** 2 / (2 * step)
    assert np.all((lower <= x) & (x <= upper))
    assert np.all(values[0] <= values.min(axis=0) + 1e-12)


@pytest.mark.parametrize("name", ["l1_ridge_box", "group_l1_ridge"])
def test_solve_with_prox_matches_cvxpy(name):
    parts, build_program = SUMS_WITH_PROX[name]
    x = cp.Variable(P)
    penalty, constraints = build_program(x)
    assert_matches_program(F, 8 * sum(parts), x, cp.sum_squares(X @ x - Y) / 2 + 8 * penalty, constraints)


def test_solve_with_splitting_matches_cvxpy():
    g = 2 * (px.GroupNormL2(2.0, GROUPS) + UserNorm(1.0)) + px.IndBox(-0.1, WEIGHTS) + px.SqrNormL2(2.0)
    x = cp.Variable(P)
    objective = cp.sum_squares(X @ x - Y) / 2 + 4 * compute_group_norm(x) + 2 * cp.norm1(x) + cp.sum_squares(x)
    assert len(g.split(V)) == 3
    assert_matches_program(F, g, x, objective, [x >= -0.1, x <= WEIGHTS])


def test_pytree_with_split_member_matches_cvxpy():
    f = px.SmoothLoss(lambda x: jnp.sum((X @ x["w"] + x["b"] - Y) ** 2) / 2)
    g = {"w": px.TrendFilter(3.0) + px.NormL1(2.0), "b": px.IndBox(0.5, 1.0)}
    solution = px.solve(f, g, {"w": np.zeros(P), "b": 0.0})
    w, b = cp.Variable(P), cp.Variable()
    objective = cp.sum_squares(X @ w + b - Y) / 2 + 3 * cp.norm1(cp.diff(w, 2)) + 2 * cp.norm1(w)
    assert_allclose(solution.objective, solve_program(objective, [b >= 0.5, b <= 1]), rtol=2e-6)
    assert_allclose(solution.x["w"], w.value, atol=1e-4)


@pytest.mark.parametrize(
    ("g", "equivalent"),
    [
        (px.IndBox(-0.5, 1.0) + px.NormL1(5.0), px.NormL1(5.0, bounds=(-0.5, 1.0))),
        (0.25 * px.NormL1(5.0) + 0.75 * px.SqrNormL2(5.0), px.ElasticNet(5.0, 0.25)),
        (px.GroupNormL2(5.0, GROUPS) * 2 + px.IndNonnegative(), px.GroupNormL2(5.0, GROUPS, 2, positive=True)),
    ],
    ids=["box", "ridge", "group"],
)
def test_sum_uses_host_driver_and_has_path_of_equivalent_penalty(g, equivalent):
    assert get_problem(F, g).is_on_host
    path = px.solve_path(F, g, n_lams=4)
    assert_allclose([path.lams[0], g.compute_lambda_max(-X.T @ Y)], px.lambda_max(F, equivalent))
    for lam, x in zip(path.lams, np.asarray(path.x), strict=True):
        assert_allclose(equivalent.replace(lam=lam).prox(x - 0.01 * X.T @ (X @ x - Y), 0.01), x, atol=1e-6)


def test_path_of_fused_lasso_starts_at_zero_and_keeps_factors():
    g = px.NormL1(7.0) + 0.5 * px.TotalVariation(9.0)
    lambda_max = px.lambda_max(F, g)
    path = px.solve_path(F, g, lambda_max * np.array([1.001, 0.999, 0.1]))
    assert path.x.any(axis=1).tolist() == [False, True, True]
    x = cp.Variable(P)
    objective = cp.sum_squares(X @ x - Y) / 2 + path.lams[2] * (cp.norm1(x) + cp.tv(x) / 2)
    assert_allclose(path.objective[2], solve_program(objective), rtol=1e-6)
    assert_gradient(lambda y, c: px.lambda_max(px.LeastSquaresLoss(y, X), g + c * px.NormL1()), {"y": Y, "c": 0.5})


def test_gradient_of_solution_matches_finite_differences():
    def solve(c, lam, upper):
        return px.solve(F, c * (px.NormL1(lam) + px.TotalVariation(1.0)) + px.IndBox(-1.0, upper), tol=TOL).x

    assert_gradient(solve, {"c": 2.0, "lam": 0.7, "upper": 1.2})


def test_zero_factor_keeps_constraints():
    g = 0 * px.NormL1(1.0, EXCLUDING_WEIGHTS, positive=True)
    assert g(-abs(V)) == np.inf
    x = cp.Variable(P)
    assert_matches_program(F, g, x, cp.sum_squares(X @ x - Y) / 2, [x >= 0, x[4] == 0])


def test_operators_accept_scalars_of_any_type_and_vmap():
    for factor in (2, np.float32(2), np.array(2.0), jnp.array(2.0)):
        assert_allclose([(factor * UserNorm(1.5))(V), (UserNorm(1.5) * factor)(V)], 3 * abs(V).sum())
    factors = np.array([0.0, 0.5, -1.0])
    actual = jax.vmap(lambda c: (c * (2 * px.NormL1(0.5))).prox(V, 1.0))(factors)
    assert_allclose(actual, [V, soft_threshold(V, 0.5), np.full(P, np.nan)])


def test_prox_keeps_precision_of_input():
    g = 2 * UserNorm(0.1) + px.SqrNormL2(1.0)
    assert g.prox(V.astype(np.float32), 0.5).dtype == np.float32
    with jax.enable_x64(False):
        assert_allclose(g.prox(V, 0.5), soft_threshold(V, 0.1) / 1.5, rtol=1e-14)


def test_labels_of_each_part_are_aligned():
    names = list("abcdefghijkl")
    f = px.LeastSquaresLoss(Y, pd.DataFrame(X, columns=names))
    weights, upper = pd.Series(WEIGHTS, names), pd.Series(np.linspace(1, 0.1, P), names)
    actual = px.solve(f, 2 * px.NormL1(2.0, weights[::-1]) + px.IndBox(-1, upper.sample(P, random_state=0)))
    expected = px.solve(F, px.NormL1(4.0, WEIGHTS, bounds=(-1, upper.to_numpy())))
    assert_allclose(actual.x, expected.x, atol=1e-8)


def test_estimator_keeps_bounds_of_sum_in_units_of_data():
    def fit(penalty):
        return GeneralizedLinearEstimator(penalty=penalty, standardize=True).fit(10 * X, Y).coef_

    actual = fit(0.5 * px.NormL1(0.2, bounds=(-0.05, 0.1)) + px.SqrNormL2(0.1))
    assert (actual.min(), actual.max()) == (-0.05, 0.1)
    assert_allclose(actual, fit(px.ElasticNet(0.2, bounds=(-0.05, 0.1))), atol=1e-7)


def test_solve_follows_rebound_global_of_part():
    class Ridge(px.Penalty):
        def value(self, x):
            return strength * jnp.sum(x**2) / 2

        def prox(self, v, step):
            return v / (1 + step * strength)

    for strength in (1.0, 3.0):
        solution = px.fista(px.LeastSquaresLoss(V), 2 * Ridge() + px.SqrNormL2(1.0))
        assert_allclose(solution.x, V / (2 + 2 * strength), rtol=1e-5)


def test_optax_accepts_sum_with_prox():
    optimizer = px.optax.proximal_sgd(0.5, {"w": px.NormL1(1.0) + px.IndBox(-1, 1)})
    params = {"w": jnp.asarray(V)}
    updates, _ = optimizer.update({"w": jnp.ones(P)}, optimizer.init(params), params)
    assert_allclose(optax.apply_updates(params, updates)["w"], np.clip(soft_threshold(V - 0.5, 0.5), -1, 1))


def test_pickle_round_trip_names_only_public_paths():
    g = 2 * UserNorm(1.0) + px.TotalVariation(axes=0) + px.TrendFilter(positions=np.arange(P) ** 2)
    g += px.GraphTotalVariation(1.0, [(0, 3), (2, 5)], [1, 2])
    assert_public_and_plain(g)
    assert_array_equal(pickle.loads(pickle.dumps(g))(V), g(V))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: -1 * px.NormL1(), ValueError, "factor of a penalty must be finite and non-negative, but -1"),
        (lambda: np.ones(3) * px.NormL1(), ValueError, r"single number, but its shape is \(3,\)"),
        (lambda: px.NormL1() * px.NormL1(), TypeError, "unsupported operand"),
        (lambda: px.NormL1() + 1, TypeError, "unsupported operand"),
        (lambda: px.NormL1() + F, TypeError, r"solve\(f, g\)"),
        (lambda: (px.NormL2() + px.NormLinf()).prox(V, 1.0), TypeError, r"NormL2 \+ NormLinf has no prox"),
        (lambda: px.solve(F, 2 * px.MCP() + px.TotalVariation()), ValueError, "MCP is not convex"),
        (lambda: px.solve(F, px.IndBallL0(2) + px.IndBox(-1, 1)), ValueError, "IndBallL0.* is not convex"),
        (lambda: px.solve(F, px.IndBox(-2, -1) + px.IndNonnegative()), ValueError, "x ≥ 0, and another x ≤ -1"),
        (lambda: px.solve(F, px.NormL1() + px.IndBox(0, [1, 1])), ValueError, r"upper has shape \(2,\)"),
        (lambda: px.solve_path(F, px.SqrNormL2() + px.IndNonnegative()), TypeError, "no lambda_max"),
        (lambda: px.solve_path(F, px.NormL1() + px.IndBox(1, 2)), ValueError, "Give solve_path its lams"),
    ],
)
def test_invalid_use_raises(call, error, message):
    with pytest.raises(error, match=message):
        call()
