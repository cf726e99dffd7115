"""Solves with `Composed` and with operator losses, against cvxpy, closed forms and finite differences."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import proxjax as px
from tests.differences import assert_gradient

rng = np.random.default_rng(0)
signal = np.sin(9 * np.linspace(0, 1, 200) ** 2) + 0.2 * rng.standard_normal(200)
SECOND_DIFFERENCE = np.diff(np.eye(200), 2, axis=0)
X = rng.standard_normal((30, 6)) * np.logspace(-2, 3, 6)
y = rng.standard_normal(30)
A, b = rng.standard_normal((2, 6)), rng.standard_normal(2)


def solve_with_cvxpy(shape, build_objective):
    x = cp.Variable(shape)
    objective = cp.Problem(cp.Minimize(build_objective(x))).solve(cp.CLARABEL)
    return x.value, objective


def solve_constrained_least_squares(X, y, A, b):
    kkt_matrix = np.block([[X.T @ X, A.T], [A, np.zeros((len(b), len(b)))]])
    return np.linalg.solve(kkt_matrix, np.r_[X.T @ y, b])[: X.shape[1]]


@pytest.mark.parametrize("operator", [SECOND_DIFFERENCE, lambda x: jnp.diff(x, 2)], ids=["matrix", "function"])
def test_trend_filter_path_matches_cvxpy_in_few_steps(operator):
    path = px.solve_path(px.LeastSquaresLoss(signal), px.Composed(px.NormL1(), operator), [50.0, 0.5])
    for lam, x in zip(path.lams, path.x, strict=True):
        expected, _ = solve_with_cvxpy(
            200, lambda x, lam=lam: cp.sum_squares(x - signal) / 2 + lam * cp.norm1(cp.diff(x, 2))
        )
        assert_allclose(x, expected, atol=1e-4)
    assert path.n_iter.max() < 200  # Conjugate gradients without the band take thousands.


def test_batch_of_isotonic_regressions_matches_scipy():
    g = px.Composed(px.IndNonnegative(), jnp.diff)
    signals = np.stack([signal, -1e4 * signal])
    solutions = jax.jit(jax.vmap(lambda y: px.solve(px.LeastSquaresLoss(y), g)))(signals)
    assert solutions.converged.all()
    for x, y in zip(solutions.x, signals, strict=True):
        assert_allclose(x, scipy.optimize.isotonic_regression(y).x, atol=1e-4 * np.abs(y).max())


def test_equality_constraint_is_aligned_by_names_on_raw_columns():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    constraints = pd.DataFrame(A, ["first", "second"], frame.columns)[list("fcadbe")]
    g = px.Composed(px.IndPoint(pd.Series(b, constraints.index)[::-1]), constraints)
    solution = px.solve(px.LeastSquaresLoss(y, frame), g)
    assert_allclose(solution.x, solve_constrained_least_squares(X, y, A, b), rtol=1e-4)


def test_gradient_in_constraint_matches_finite_differences():
    def solve(A, b):
        return px.solve(px.LeastSquaresLoss(y, X), px.Composed(px.IndPoint(), A, offset=-b), tol=1e-10).x

    assert_gradient(solve, {"A": A, "b": b})


def test_gradient_in_closed_over_kernel_matches_finite_differences():
    def solve(kernel, lam):
        g = lam * px.Composed(px.NormL1(), lambda x: jnp.convolve(x, kernel, "valid")) + px.NormL1(0.1)
        return px.solve(px.LeastSquaresLoss(y), g, tol=1e-10).x

    assert_gradient(solve, {"kernel": [1.0, -0.8], "lam": 0.4})


def test_solve_distinguishes_constants_of_jitted_functions():
    def solve(scales):
        g = px.Composed(px.SqrNormL2(1.0), jax.jit(lambda x: scales * x))
        return px.solve(px.LeastSquaresLoss(y), g, tol=1e-12).x

    for scales in (np.ones(30), np.arange(30.0)):
        assert_allclose(solve(scales), y / (1 + scales**2), atol=1e-5)


def test_robust_deconvolution_with_sum_and_offset_matches_cvxpy():
    kernel = np.array([0.25, 0.5, 0.25])
    matrix = scipy.sparse.random_array((10, 30), density=0.2, rng=0)
    f = px.QuantileLoss(y, lambda x: jnp.convolve(x, kernel, "same"))
    solution = px.solve(f, px.Composed(px.NormL1(0.3) + px.NormL2(0.5), matrix, 1.0) + px.TotalVariation(0.2))

    def build_objective(x):
        loss = cp.norm1(cp.convolve(kernel, x)[1:-1] - y) / 2
        return loss + 0.3 * cp.norm1(matrix @ x + 1) + 0.5 * cp.norm2(matrix @ x + 1) + 0.2 * cp.tv(x)

    _, expected = solve_with_cvxpy(30, build_objective)
    assert_allclose(build_objective(np.asarray(solution.x)).value, expected, rtol=2e-6)


def test_deblurring_with_total_variation_of_difference_matches_cvxpy():
    image, reference = rng.standard_normal((2, 6, 5))
    mixing = np.eye(6) + 0.5 * np.eye(6, k=1)
    g = px.Composed(px.TotalVariation(0.3), lambda x: x, offset=-reference)
    solution = px.solve(px.LeastSquaresLoss(image, lambda x: mixing @ x), g)

    def build_objective(x):
        rows, columns = (np.diff(np.eye(n), axis=0, append=np.eye(n)[-1:]) for n in image.shape)
        gradient = cp.vstack([cp.vec(rows @ (x - reference), "C"), cp.vec((x - reference) @ columns.T, "C")])
        return cp.sum_squares(mixing @ x - image) / 2 + 0.3 * cp.sum(cp.norm(gradient, axis=0))

    assert_allclose(solution.x, solve_with_cvxpy(image.shape, build_objective)[0], atol=1e-3)
