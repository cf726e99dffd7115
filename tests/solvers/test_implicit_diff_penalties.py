"""The derivative of a solution under each penalty, compared with central differences."""

import jax
import numpy as np
import pytest

import proxjax as px
from tests.differences import TOL, assert_gradient, project_to_scalar

rng = np.random.default_rng(0)
X = rng.standard_normal((30, 12)) / 30**0.5
y = X[:, :4] @ [4, -2, 1.2, 0.6] + 0.15 * rng.standard_normal(30)
y_pairs = np.c_[y, y + X[:, 1] + 0.1 * rng.standard_normal(30)]
y_low_rank = np.outer(y, [1, -1, 2, 0.5]) + np.outer(X[:, 5], [1, 2, 0, 1]) + 0.03 * rng.standard_normal((30, 4))
y_square = X @ rng.standard_normal((12, 12))
GROUPS = np.array([0, 1, 2, 0, 3, 3, 4, 4, 4, 1, 5, 2])
ENTRY_WEIGHTS = rng.uniform(0.7, 1.3, 12)
GROUP_WEIGHTS = rng.uniform(0.7, 1.3, 6)

# The penalty, its arrays, its other arguments and the response.
CASES = [
    (px.NormL1, {"lam": 0.1, "weights": ENTRY_WEIGHTS}, {"positive": True}, y),
    (px.ElasticNet, {"lam": 0.3, "l1_ratio": 0.6, "weights": ENTRY_WEIGHTS}, {}, y),
    (px.SqrNormL2, {"lam": 0.3, "weights": ENTRY_WEIGHTS}, {}, y),
    (px.ZeroFunction, {}, {}, y),
    (px.MCP, {"lam": 0.3, "gamma": 6.0, "weights": ENTRY_WEIGHTS}, {}, y),
    (px.SCAD, {"lam": 0.3, "gamma": 6.0, "weights": ENTRY_WEIGHTS}, {}, y),
    (px.NormL0, {"lam": 0.1}, {}, y),
    (px.GroupNormL2, {"lam": 0.3, "weights": GROUP_WEIGHTS}, {"groups": GROUPS}, y),
    (
        px.SparseGroup,
        {"lam": 0.3, "l1_ratio": 0.5, "weights": GROUP_WEIGHTS, "l1_weights": ENTRY_WEIGHTS},
        {"groups": GROUPS},
        y,
    ),
    (px.GroupMCP, {"lam": 0.3, "gamma": 8.0, "weights": GROUP_WEIGHTS}, {"groups": GROUPS}, y),
    (px.GroupSCAD, {"lam": 0.3, "gamma": 8.0, "weights": GROUP_WEIGHTS}, {"groups": GROUPS}, y),
    (px.RowNormL2, {"lam": 0.4, "weights": ENTRY_WEIGHTS}, {}, y_pairs),
    (px.RowElasticNet, {"lam": 0.4, "l1_ratio": 0.6, "weights": ENTRY_WEIGHTS}, {}, y_pairs),
    (px.SortedL1, {"lam": 0.3, "weights": np.linspace(2, 0.5, 12)}, {}, y),
    (px.PairwiseFused, {"lam": 0.2, "lam_fuse": 0.2, "weights": ENTRY_WEIGHTS}, {}, y_pairs),
    (px.NormL2, {"lam": 0.5}, {}, y),
    (px.NormLinf, {"lam": 3.0}, {}, y),
    (px.NuclearNorm, {"lam": 0.5}, {}, y_low_rank),
    (px.IndNonnegative, {}, {}, y),
    (px.IndBox, {"lower": -0.5 * ENTRY_WEIGHTS, "upper": 1.0}, {}, y),
    (px.IndBallL1, {"radius": 5.0}, {}, y),
    (px.IndBallL2, {"radius": 2.0}, {}, y),
    (px.IndBallL0, {}, {"k": 3}, y),
    (px.IndSimplex, {"radius": 5.0}, {}, y),
    (px.IndPSD, {}, {}, y_square),
    (px.IndPoint, {"point": ENTRY_WEIGHTS}, {}, y),
    (px.TotalVariation, {"lam": 0.2}, {}, y),
    (px.TrendFilter, {"lam": 0.2}, {}, y),
    (px.GraphTotalVariation, {"lam": 0.1}, {"graph": np.c_[np.arange(12), (np.arange(12) + 5) % 12]}, y),
    (px.Composed, {"A": X[:5], "offset": y[:5]}, {"g": px.NormL1(0.3)}, y),
]


def test_cases_cover_every_exported_penalty():
    exported = (getattr(px, name) for name in px.__all__)
    penalties = {item for item in exported if isinstance(item, type) and issubclass(item, px.Penalty)}
    assert penalties - {px.Penalty} == {case[0] for case in CASES}


@pytest.mark.parametrize(("penalty", "arrays", "options", "y"), CASES, ids=[case[0].__name__ for case in CASES])
def test_grad_matches_differences(penalty, arrays, options, y):
    # Working sets triple the compilation, so of penalties that share their `restrict`, only some use them.
    solver = px.fista if penalty in (px.ElasticNet, px.RowElasticNet, px.SCAD, px.GroupMCP, px.GroupSCAD) else px.solve

    def fit(y, X, **arrays):
        solution = solver(px.LeastSquaresLoss(y, X), penalty(**arrays, **options), tol=TOL)
        return solution.x, solution.objective

    assert_gradient(fit, {"y": y, "X": X} | arrays)


@pytest.mark.parametrize(
    ("penalty", "outer_jacobian"),
    [(px.GroupNormL2, jax.jacfwd), (px.NuclearNorm, jax.jacfwd), (px.IndBallL2, jax.jacrev)],
)
def test_hessian_with_nonlinear_prox_matches_differences(penalty, outer_jacobian):
    _, arrays, options, y = next(case for case in CASES if case[0] is penalty)

    def compute_validation_loss(theta):
        g = penalty(**{name: theta[0] * array for name, array in arrays.items()}, **options)
        solution = px.fista(px.LeastSquaresLoss(y, X + (theta[1] - 1) * X[::-1]), g, tol=TOL)
        return project_to_scalar((solution.x, solution.objective))

    hessian_and_grad = jax.jit(
        outer_jacobian(lambda theta: (jax.grad(compute_validation_loss)(theta),) * 2, has_aux=True)
    )
    differences = [(hessian_and_grad(1 + h)[1] - hessian_and_grad(1 - h)[1]) / 2e-5 for h in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(hessian_and_grad(np.ones(2))[0], differences, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    ("penalty", "compute_constrained_value"),
    [(px.IndSimplex, lambda x: 0.3 * x.sum()), (px.IndBallL2, lambda x: 0.3 * (x @ x) ** 0.5)],
)
def test_grad_of_constrained_quantity_depends_only_on_radius(penalty, compute_constrained_value):
    def fit(y, radius):
        return compute_constrained_value(px.solve(px.LeastSquaresLoss(y, X), penalty(radius), tol=TOL).x)

    y_gradient, radius_gradient = jax.jit(jax.grad(fit, (0, 1)))(y, 3.0)
    np.testing.assert_allclose(np.r_[radius_gradient, y_gradient], np.r_[0.3, 0 * y], atol=1e-9)


def test_jacobian_in_zero_lower_bound_matches_differences():
    def fit(lower):
        return px.working_set(px.LeastSquaresLoss(y, X), px.IndBox(lower), tol=TOL).x

    jacobian_and_x = jax.jit(jax.jacrev(lambda lower: (fit(lower),) * 2, has_aux=True))
    expected = (jacobian_and_x(1e-5)[1] - jacobian_and_x(-1e-5)[1]) / 2e-5
    np.testing.assert_allclose(jacobian_and_x(0.0)[0], expected, atol=1e-5, equal_nan=False)
