"""`QuadraticFunction` and `KronQuadratic`."""

import cvxpy as cp
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from tests.oracles import compute_l1_violation, make_covariances

A, B = make_covariances()
B_SMALL = make_covariances(1, p=6)[0]
C = np.random.default_rng(2).standard_normal((10, 10))


def compute_cholesky_factor(M):
    return np.linalg.cholesky(M).T


def assert_matches_cvxpy(solution, x, objective, *constraints):
    optimum = cp.Problem(cp.Minimize(objective), constraints).solve(cp.SCS, eps=1e-10)
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert_allclose(np.asarray(solution.x), x.value, atol=1e-4)


def test_quadratic_solution_matches_cvxpy():
    f = px.QuadraticFunction(A, C[0])
    x = cp.Variable(10)
    loss = cp.quad_form(x, A) / 2 + C[0] @ x
    for lam in (1.5, 0.05):
        assert_matches_cvxpy(px.working_set(f, px.NormL1(lam), tol=1e-9), x, loss + lam * cp.norm1(x))
    assert_matches_cvxpy(px.solve(f, px.IndBox(0.1, 0.5), tol=1e-9), x, loss, x >= 0.1, x <= 0.5)


def test_singular_quadratic_is_unbounded_only_if_slope_exceeds_penalty():
    f = px.QuadraticFunction(np.eye(10) - 0.1, C[0] - C[0].mean() + 0.3)
    assert px.working_set(f, px.NormL1(0.31)).converged
    with pytest.warns(px.ConvergenceWarning):
        assert px.working_set(f, px.NormL1(0.29)).status is px.Status.UNBOUNDED
    assert px.solve(f, px.IndBox(-1e4, 1e4)).converged


def test_kron_quadratic_rectangular_solution_matches_cvxpy():
    f = px.KronQuadratic(A, B_SMALL, C[:, :6])
    D = cp.Variable((10, 6))
    transformed = compute_cholesky_factor(A) @ D @ compute_cholesky_factor(B_SMALL).T
    loss = cp.sum_squares(transformed) / 2 + cp.sum(cp.multiply(C[:, :6], D))
    for lam in (1.5, 0.05):
        assert_matches_cvxpy(px.working_set(f, px.NormL1(lam), tol=1e-9), D, loss + lam * cp.sum(cp.abs(D)))
    assert_matches_cvxpy(px.solve(f, px.RowNormL2(2.0), tol=1e-9), D, loss + 2 * cp.sum(cp.norm(D, axis=1)))


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_kron_quadratic_symmetric_x0_gives_symmetric_solution(solver):
    solution = solver(px.KronQuadratic(A, B, C), px.NormL1(1.0), px.SymmetricSparseIterate.zeros(10), tol=1e-10)
    D = np.asarray(solution.x)
    grad = A @ D @ B + C
    assert solution.x.nnz == np.count_nonzero(np.tril(D)) > 0
    assert compute_l1_violation(D, (grad + grad.T) / 2, 1.0) <= 2e-10
    assert solution.objective == pytest.approx(np.sum(D * (A @ D @ B / 2 + C)) + np.abs(D).sum())


def test_kron_quadratic_rectangular_raises_on_symmetric_x0():
    with pytest.raises(ValueError, match="shape"):
        px.solve(px.KronQuadratic(A, B_SMALL, C[:, :6]), px.NormL1(1.0), px.SymmetricSparseIterate.zeros(10))


def test_kron_quadratic_grad_in_stored_values_doubles_off_diagonal():
    f = px.KronQuadratic(A, B, C)
    D = px.SymmetricSparseIterate.from_dense(C + C.T)
    grad = jax.jit(lambda: f.grad(D))()
    values_grad = jax.jit(jax.grad(lambda values: f(D.replace(values=values))))(D.values)
    full_grad = A @ (C + C.T) @ B + C
    assert_allclose(grad.to_dense(), (full_grad + full_grad.T) / 2)
    rows, columns = px.tril_cartesian(10, np.arange(55))
    assert_allclose(values_grad, np.where(rows == columns, 1, 2) * np.asarray(grad.values))


@pytest.mark.parametrize(
    ("f", "hessian", "linear"),
    [
        (px.QuadraticFunction(A, C[0]), A, C[0]),
        (px.KronQuadratic(A, B_SMALL, C[:, :6]), np.kron(A, B_SMALL), C[:, :6].ravel()),
    ],
)
def test_quadratic_restrict_and_lipschitz_match_hessian(f, hessian, linear):
    S = [7, 0, 3]
    x = np.array([1.0, -2.0, 0.5])
    grad, lipschitz = jax.jit(lambda f: (f.restrict(S).grad(x), f.lipschitz()))(f)
    assert_allclose(grad, hessian[np.ix_(S, S)] @ x + linear[S])
    assert 1 <= lipschitz / np.linalg.norm(hessian, 2) <= 1.05
