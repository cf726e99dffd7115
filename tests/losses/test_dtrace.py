import cvxpy as cp
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxjax as px
from tests.oracles import compute_dtrace_gradient, compute_dtrace_violation, make_covariances


def make_factors(n, p, seed=0):
    """Return the factors of two groups of unequal size, which differ in column pairs spread over the matrix."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    Y = rng.standard_normal((n + 5, p))
    for i, j in [(1, 0), (p - 1, 2), (p - 2, p - 3), (p // 2, p // 2 - 1)]:
        X[:, i] = 0.9 * X[:, j] + 0.45 * X[:, i]
    return X / np.sqrt(len(X)), Y / np.sqrt(len(Y))


def test_dtrace_solution_matches_cvxpy():
    Sx, Sy = make_covariances()
    f = px.DTraceLoss(Sx, Sy)
    D = cp.Variable((10, 10), symmetric=True)
    loss = cp.sum_squares(np.linalg.cholesky(Sx).T @ D @ np.linalg.cholesky(Sy)) / 2 + cp.trace((Sx - Sy) @ D)
    weights = np.add.outer(np.arange(10), np.arange(10)) / 9 * (1 - np.eye(10))
    for g, penalty_expression in [
        (px.NormL1(0.3, weights), 0.3 * cp.sum(cp.multiply(weights, cp.abs(D)))),
        (px.ElasticNet(0.6, 0.5), 0.3 * cp.sum(cp.abs(D)) + 0.15 * cp.sum_squares(D)),
    ]:
        solution = px.solve(f, g, tol=1e-9)
        optimum = cp.Problem(cp.Minimize(loss + penalty_expression)).solve(cp.CLARABEL)
        assert solution.objective == pytest.approx(optimum, abs=1e-7)
        assert_allclose(solution.x.to_dense(), D.value, atol=1e-4)


def test_dtrace_restrict_selects_lower_triangle_entries():
    Sx, Sy = make_covariances()
    S = [0, 23, 4, 54]
    x = np.array([1.0, -2.0, 0.5, 3.0])
    rows, columns = px.tril_cartesian(10, S)
    D = np.zeros((10, 10))
    D[rows, columns] = D[columns, rows] = x
    value, grad = jax.jit(lambda f: f.restrict(S).value_and_grad(x))(px.DTraceLoss(Sx, Sy))
    assert value == pytest.approx(np.trace(Sx @ D @ Sy @ D) / 2 - np.trace(D @ (Sy - Sx)))
    assert_allclose(grad, np.where(rows == columns, 1, 2) * compute_dtrace_gradient(D, Sx, Sy)[rows, columns])


@pytest.mark.parametrize(("form", "ridge"), [("matrices", 0), ("factors", 0), ("factors", 0.3)])
def test_dtrace_tiled_gradient_covers_every_entry(form, ridge):
    p = 301  # Odd, so that the last tiles overlap the first.
    Zx, Zy = make_factors(150, p)
    Sx, Sy = (Z.T @ Z + ridge * np.eye(p) for Z in (Zx, Zy))
    f = px.DTraceLoss(Sx, Sy) if form == "matrices" else px.DTraceLoss.from_factors(Zx, Zy, ridge or None)
    assert px.lambda_max(f, px.NormL1()) == pytest.approx(np.abs(Sx - Sy).max(), rel=1e-12)
    solution = px.working_set(f, px.NormL1(0.5), tol=1e-10)
    D = np.asarray(solution.x)
    assert D[1, 0]
    assert D[p - 1, 2]
    assert D[p - 2, p - 3]
    assert compute_dtrace_violation(D, Sx, Sy, 0.5) <= 1e-10
    assert solution.objective == pytest.approx(np.sum(D * (Sx @ D @ Sy / 2 + Sx - Sy)) + 0.5 * np.abs(D).sum())


def test_from_factors_ridge_bounds_singular_problem():
    Zx, Zy = make_factors(3, 10)
    with pytest.warns(px.ConvergenceWarning):
        assert px.solve(px.DTraceLoss.from_factors(Zx, Zy, 0.0), px.NormL1(0.01)).status is px.Status.UNBOUNDED
    solution = px.solve(px.DTraceLoss.from_factors(Zx, Zy, 0.2), px.NormL1(0.01))
    Sx, Sy = (Z.T @ Z + 0.2 * np.eye(10) for Z in (Zx, Zy))
    assert compute_dtrace_violation(solution.x, Sx, Sy, 0.01) <= 2e-8


def test_from_factors_raises_on_invalid_arguments():
    with pytest.raises(ValueError, match="Zx has 3 columns, but Zy has 4"):
        px.DTraceLoss.from_factors(np.eye(3), np.eye(4))
    with pytest.raises(ValueError, match="ridge must be finite and non-negative"):
        px.DTraceLoss.from_factors(np.eye(3), np.eye(3), -1)


@pytest.mark.parametrize("seed", range(5))
def test_dtrace_positive_definite_covariances_are_not_reported_unbounded(seed):
    # Strong correlation makes the solve long enough to check for unboundedness, on steps dominated by rounding error.
    rng = np.random.default_rng(seed)
    Sx, Sy = (np.corrcoef((rng.standard_normal((80, 30)) + 2 * rng.standard_normal((80, 1))).T) for _ in range(2))
    f = px.DTraceLoss(Sx, Sy)
    lam = 0.05 * np.abs(Sx - Sy).max()
    solution = px.fista(f, px.NormL1(lam), tol=1e-9)
    assert solution.n_iter > f.unboundedness_check_interval
    assert compute_dtrace_violation(solution.x, Sx, Sy, lam) <= 1e-8 * lam

    noise = rng.standard_normal((30, 30))
    for direction in f.find_recession_directions(solution.x.to_dense(), noise - noise.T + 1e-3 * noise):
        assert direction.slope == np.inf
        assert direction.curvature == 0
