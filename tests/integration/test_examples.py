"""The two main problems: eagerly, under `jit`, as a manual loop, and from the command line."""

import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from proxjax.__main__ import main, simulate_lasso, simulate_network
from tests.oracles import compute_dtrace_gradient, compute_dtrace_violation, compute_lasso_violation

LAM = 0.15


def solve_dtrace(Sx, Sy):
    return px.solve(px.DTraceLoss(Sx, Sy), px.NormL1(LAM), tol=1e-11)


def solve_kron_quadratic(Sx, Sy):
    return px.fista(px.KronQuadratic(Sx, Sy, Sx - Sy), px.NormL1(LAM), px.SymmetricSparseIterate.zeros(20), tol=1e-11)


def solve_lasso_with_both_solvers(y, X):
    f = px.LeastSquaresLoss(y, X)
    g = px.NormL1(0.2 * px.lambda_max(f, px.NormL1()))
    return px.working_set(f, g, tol=1e-11), px.fista(f, g, tol=1e-11)


def assert_true_edges(D):
    assert [px.tril_cartesian(20, k) for k in D.active_coordinates()] == [(4, 1), (10, 9)]
    assert (D.nnz, D.ncoordinates) == (2, 210)
    assert D[4, 1] < 0 < D[10, 9]
    assert D[1, 4] == D[4, 1]


@pytest.mark.parametrize(
    "solve",
    [solve_dtrace, jax.jit(solve_dtrace), solve_kron_quadratic, jax.jit(solve_kron_quadratic)],
    ids=["eager", "jit", "kron", "kron-jit"],
)
def test_network_example_is_optimal_and_recovers_edges(solve):
    for seed in range(20):
        for n in (2000, 8000):
            Sx, Sy, _ = simulate_network(seed, n)
            solution = solve(Sx, Sy)
            assert solution.converged
            assert compute_dtrace_violation(solution.x, Sx, Sy, LAM) < 1e-11
        assert_true_edges(solution.x)


@pytest.mark.parametrize("transform", [lambda step: step, jax.jit], ids=["eager", "jit"])
def test_manual_proximal_gradient_recovers_edges(transform):
    Sx, Sy, _ = simulate_network()
    f = px.KronQuadratic(Sx, Sy, Sx - Sy)
    g = px.NormL1(LAM)
    L = f.lipschitz()
    D = px.SymmetricSparseIterate.zeros(20)
    step = transform(lambda D: g.prox(D - f.grad(D) / L, 1 / L).dropzeros())
    for _ in range(150):
        D = step(D)
    assert_allclose(f.grad(D).to_dense(), compute_dtrace_gradient(D, Sx, Sy), atol=1e-14)
    assert compute_dtrace_violation(D, Sx, Sy, LAM) < 1e-6
    assert_true_edges(D)


@pytest.mark.parametrize(
    "solve", [solve_lasso_with_both_solvers, jax.jit(solve_lasso_with_both_solvers)], ids=["eager", "jit"]
)
def test_lasso_example_working_set_matches_fista(solve):
    for seed in range(3):
        y, X, true_coefficients = simulate_lasso(seed)
        working_set_solution, fista_solution = solve(y, X)
        assert working_set_solution.converged
        assert fista_solution.converged
        assert compute_lasso_violation(working_set_solution.x, y, X, 0.2 * np.abs(X.T @ y).max()) < 1e-8
        assert working_set_solution.objective == pytest.approx(float(fista_solution.objective), rel=1e-8)
        assert working_set_solution.working_set_size < 100
        assert np.asarray(working_set_solution.x)[true_coefficients != 0].all()


def test_main_prints_edges_supports_residuals_and_times(capsys):
    main()
    output = capsys.readouterr().out
    assert re.findall(r"edge (\(.*\)): (.)", output) == [("(4, 1)", "-"), ("(10, 9)", "+")]
    assert len(re.findall(r"CONVERGED, residual .* ms", output)) == 3
    support, true_support = (set(line.split(", ")) for line in re.findall(r"support: +\[(.*)\]", output))
    assert len(true_support) == 10
    assert true_support <= support
