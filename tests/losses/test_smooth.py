import cvxpy as cp
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from tests.oracles import make_regression_data, soft_threshold


def compute_squared_error(params, y, X):
    return jnp.sum((y - X @ params["w"] - params["b"]) ** 2) / 2


def test_smooth_loss_with_pytree_penalties_matches_cvxpy():
    y, X = make_regression_data(p=8)
    w = cp.Variable(8)
    b = cp.Variable()
    objective = cp.sum_squares(y + 3 - X @ w - b) / 2 + 5 * cp.norm1(w)
    optimum = cp.Problem(cp.Minimize(objective), [b <= 2]).solve(cp.CLARABEL)
    g = {"w": px.NormL1(5), "b": px.IndBox(-np.inf, 2)}
    solution = px.solve(px.SmoothLoss(compute_squared_error, y + 3, X), g, {"w": np.zeros(8), "b": 0}, tol=1e-9)
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert_allclose(solution.x["w"], w.value, atol=1e-5)
    assert solution.x["b"] == 2


def test_solve_backtracks_into_loss_domain():
    counts = np.array([1e-3, 1.0, 50.0])
    f = px.SmoothLoss(lambda x, counts: -jnp.sum(counts * jnp.log(x)), counts)
    assert_allclose(px.solve(f, px.NormL1(2), np.full(3, 10.0)).x, counts / 2, rtol=1e-5)


def test_working_set_solves_loss_with_only_value():
    class Distance(px.Loss):
        target: np.ndarray

        def value(self, x):
            return jnp.sum((x - self.target) ** 2) / 2

    target = np.array([3.0, -0.5, -2.0])
    assert_allclose(px.working_set(Distance(target), px.NormL1(1), np.zeros(3)).x, soft_threshold(target, 1), atol=1e-6)


def test_solve_raises_on_invalid_smooth_loss():
    with pytest.raises(ValueError, match="Give x0"):
        px.solve(px.SmoothLoss(jnp.sum), px.NormL1(1))
    with pytest.raises(ValueError, match="must return one number"):
        px.solve(px.SmoothLoss(jnp.square), px.NormL1(1), np.zeros(2))
    with pytest.raises(TypeError, match="SmoothLoss wraps"):
        px.solve(jnp.sum, px.NormL1(1), np.zeros(2))
