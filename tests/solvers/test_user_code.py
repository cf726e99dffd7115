"""Users' functions and classes in a solve: their globals and closures, and common mistakes in the arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px

target = np.array([3.0, -2.0])
threshold = 1.0


def compute_distance(x):
    return jnp.sum((x - target) ** 2) / 2


class Distance(px.Loss):
    def value(self, x):
        return jax.jit(lambda x: compute_distance(x))(x)


class GlobalThreshold(px.Penalty):
    def value(self, x):
        return threshold * jnp.sum(jnp.abs(x))

    def prox(self, v, step):
        return v - jnp.clip(v, -step * threshold, step * threshold)


@pytest.mark.parametrize("f", [px.SmoothLoss(compute_distance), Distance()])
def test_solve_reads_rebound_and_mutated_globals(f, monkeypatch):
    assert_allclose(px.solve(f, px.NormL1(1.0), np.zeros(2)).x, [2, -1], atol=1e-5)
    monkeypatch.setitem(globals(), "target", np.array([5.0, 0.5]))
    assert_allclose(px.solve(f, px.NormL1(1.0), np.zeros(2)).x, [4, 0], atol=1e-5)
    target[1] = 7
    assert_allclose(px.solve(f, px.NormL1(1.0), np.zeros(2)).x, [4, 6], atol=1e-5)


def test_solve_reads_rebound_scalar_in_penalty(monkeypatch):
    f = px.LeastSquaresLoss([3.0, -2.0], np.eye(2))
    assert_allclose(px.solve(f, GlobalThreshold()).x, [2, -1], atol=1e-5)
    monkeypatch.setitem(globals(), "threshold", 2.5)
    assert_allclose(px.solve(f, GlobalThreshold()).x, [0.5, 0], atol=1e-5)


def test_solve_with_new_args_does_not_recompile(caplog):
    def compute_loss(x, center):
        return jnp.sum((x - center) ** 2) / 2

    px.solve(px.SmoothLoss(compute_loss, np.ones(2)), px.NormL1(0.5), np.zeros(2))
    with jax.log_compiles():
        solution = px.solve(px.SmoothLoss(compute_loss, np.full(2, 2.0)), px.NormL1(0.5), np.zeros(2))
    assert "Compiling" not in caplog.text
    assert_allclose(solution.x, 1.5, atol=1e-5)


def test_smooth_loss_with_auxiliary_output_raises():
    f = px.SmoothLoss(lambda x: (jnp.sum(x**2), {"norm": x}))
    with pytest.raises(ValueError, match=r"returned a tuple. If that is \(loss, aux\), pass lambda"):
        px.solve(f, px.NormL1(1.0), np.zeros(2))


@pytest.mark.parametrize("f", [px.SmoothLoss(compute_distance), px.LeastSquaresLoss([3.0, -2.0], np.eye(2))])
def test_solution_as_x0_raises(f):
    solution = px.solve(f, px.NormL1(1.0), np.zeros(2))
    with pytest.raises(TypeError, match=r"x0 is a Solution.*x0=solution\.x"):
        px.solve(f, px.NormL1(1.0), solution)


@pytest.mark.parametrize("leaf", [3, np.int32(0), jnp.arange(2), np.array([True])])
def test_integer_leaf_in_x0_raises(leaf):
    f = px.SmoothLoss(lambda parameters: compute_distance(parameters["w"]))
    with pytest.raises(TypeError, match=r"x0\['count'\] has an integer type"):
        px.solve(f, px.NormL1(1.0), {"w": np.zeros(2), "count": leaf})


@pytest.mark.parametrize(("g", "expected"), [(px.IndBox(-1, 2), [-1, 2]), (px.IndSimplex(), [0, 1])])
def test_linear_loss_converges_at_vertex(g, expected):
    solution = px.solve(px.SmoothLoss(jnp.vdot, np.array([3.0, -2.0])), g, np.zeros(2))
    assert solution.converged
    assert_allclose(solution.x, expected)


def test_loss_with_minimizer_on_domain_boundary_converges():
    f = px.SmoothLoss(lambda x: jnp.sum(x**1.5 - jnp.array([3.0, -1.0]) * x))
    solution = px.solve(f, px.IndNonnegative(), np.array([1.0, 0.0]))
    assert solution.converged
    assert_allclose(solution.x, [4, 0], rtol=1e-7)


def test_entrywise_loss_of_symmetric_iterate_converges():
    A = np.cov(np.random.default_rng(0).standard_normal((30, 40)))
    f = px.SmoothLoss(lambda D: jnp.sum((D.to_dense() - A) ** 2) / 2)
    solution = px.solve(f, px.NormL1(0.05), px.SymmetricSparseIterate.zeros(30))
    assert solution.converged
    assert_allclose(solution.x.to_dense(), A - np.clip(A, -0.05, 0.05), atol=1e-6)


class RidgeOnSimplex(px.Penalty):
    def value(self, x):
        return jnp.sum(x**2) / 2 + px.IndSimplex().value(x)

    def prox(self, v, step):
        return px.IndSimplex().prox(v / (1 + step), 1.0)


def test_gradient_offset_hides_no_violation_under_penalty_with_constraint():
    b = np.linspace(0, 0.5, 6)
    solution = px.solve(px.QuadraticFunction(np.eye(6), b + 1e6), RidgeOnSimplex())
    assert solution.converged
    assert_allclose(solution.x, 1 / 6 + (b.mean() - b) / 2, atol=1e-5)
