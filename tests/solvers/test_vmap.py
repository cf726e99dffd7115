"""`jax.vmap` of a solve matches a loop over the batch elements."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import Lasso

import proxjax as px
from proxjax import Status

rng = np.random.default_rng(0)
designs = rng.standard_normal((4, 30, 12))
responses = designs[:, :, :3] @ [2, -1, 1] + 0.5 * rng.standard_normal((4, 30))
BATCHES = {
    "y": responses,
    "X": designs,
    "lam": np.array([2.0, 0.1, 1e3, 10.0]),
    "weights": rng.uniform(0.5, 1.5, (4, 12)),
    "sample_weights": rng.integers(0, 3, (4, 30)).astype(float),
}


def solve_reference_lasso(y, X, lam, weights=1.0, sample_weights=None):
    alpha = lam / (len(y) if sample_weights is None else sample_weights.sum())
    model = Lasso(alpha, fit_intercept=False, tol=1e-13, max_iter=10**5)
    return model.fit(X / weights, y, sample_weights).coef_ / weights


def assert_same_coefficients(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-7)
    np.testing.assert_array_equal(actual == 0, np.asarray(expected) == 0)


@pytest.mark.parametrize(
    ("solver", "batched"),
    [(px.solve, ["lam"]), (px.solve, ["y"]), (px.solve, ["weights", "sample_weights"]), (px.fista, list(BATCHES))],
)
def test_vmap_solver_matches_sklearn(solver, batched):
    shared = {name: batch[0] for name, batch in BATCHES.items()}

    def fit(y, X, lam, weights, sample_weights):
        return solver(px.LeastSquaresLoss(y, X, weights=sample_weights), px.NormL1(lam, weights), tol=1e-9)

    solutions = jax.jit(jax.vmap(lambda element: fit(**shared | element)))({name: BATCHES[name] for name in batched})
    assert solutions.converged.tolist() == [True] * 4
    elements = [{name: BATCHES[name][index] for name in batched} for index in range(4)]
    assert_same_coefficients(solutions.x, [solve_reference_lasso(**shared | element) for element in elements])


def test_vmap_solve_reports_status_and_gradient_per_element():
    problems = [(px.LeastSquaresLoss(y, X), px.NormL1(2.0)) for y, X in zip(responses, designs, strict=True)]
    f, g = jax.tree.map(lambda *leaves: jnp.stack(leaves), *problems)
    f = f.replace(y=f.y.at[1, 0].set(jnp.nan))

    def fit(g, f, max_iter):
        solution = px.solve(f, g, tol=1e-9, max_iter=max_iter)
        return solution.objective, solution

    gradients, solutions = jax.jit(jax.vmap(jax.grad(fit, has_aux=True)))(g, f, np.array([999, 999, 1, 999]))
    assert solutions.status.tolist() == [Status.CONVERGED, Status.NOT_FINITE, Status.MAX_ITER, Status.CONVERGED]
    assert solutions.n_iter[2] == 1
    assert np.isnan(solutions.x[1]).all()
    first, last = (solve_reference_lasso(responses[k], designs[k], 2.0) for k in (0, 3))
    assert_same_coefficients(solutions.x[::3], [first, last])
    np.testing.assert_allclose(gradients.lam, [np.abs(first).sum(), np.nan, np.nan, np.abs(last).sum()], rtol=1e-7)


def test_vmap_working_set_with_different_capacities():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((400, 600))
    y = rng.standard_normal(400)
    lams = np.array([45.0, 6.0, 25.0])
    batch = jax.vmap(lambda f, lam: px.working_set(f, px.NormL1(lam), tol=1e-9), (None, 0))
    solutions = jax.jit(batch)(px.LeastSquaresLoss(y, X), lams)
    small, large, medium = np.count_nonzero(solutions.x, axis=1)
    assert 0 < small < 50
    assert 64 < medium < 200
    assert large > 256
    assert_same_coefficients(solutions.x, [solve_reference_lasso(y, X, lam) for lam in lams])


def test_vmap_solve_logistic_with_intercept_matches_loop():
    def fit(labels):
        return px.solve(px.LogisticLoss(labels, designs[0], fit_intercept=True), px.NormL1(1.0), tol=1e-9).x

    labels = responses[0] > np.array([[-1], [0], [2]])
    assert_same_coefficients(jax.jit(jax.vmap(fit))(labels), list(map(jax.jit(fit), labels)))


def test_vmap_solve_dtrace_with_one_unbounded_element():
    f = px.DTraceLoss(np.cov(designs[0, :6].T), np.cov(designs[1, :6].T))
    lams = px.lambda_max(f, px.NormL1()) * np.array([1.1, 0.95, 0.01])

    def fit(lam):
        return px.solve(f, px.NormL1(lam), tol=1e-9)

    solutions = jax.jit(jax.vmap(fit))(lams)
    assert solutions.status.tolist() == [Status.CONVERGED, Status.CONVERGED, Status.UNBOUNDED]
    assert solutions.x.nnz[0] == 0 < solutions.x.nnz[1]
    assert_same_coefficients(solutions.x[1].values, jax.jit(fit)(lams[1]).x.values)


def test_vmap_solve_path_uses_default_grid_per_element():
    X = designs[0]

    def fit_path(y):
        return px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), tol=1e-9, n_lams=5)

    paths = jax.jit(jax.vmap(fit_path))(responses)
    np.testing.assert_allclose(paths.lams, np.outer(np.abs(responses @ X).max(axis=1), np.logspace(0, -2, 5)))
    expected = [
        [solve_reference_lasso(y, X, lam) for lam in lams]
        for y, lams in zip(responses, np.asarray(paths.lams), strict=True)
    ]
    np.testing.assert_allclose(paths.x, expected, atol=1e-7)


@pytest.mark.parametrize(("batched", "transform"), [("y", lambda fit: fit), ("lam", jax.value_and_grad)])
def test_vmap_solve_does_not_copy_shared_design(batched, transform):
    n, p, batch_size = 1000, 40_000, 32
    shapes = {"X": (n, p), "y": (n,), "lam": ()}
    shapes[batched] = (batch_size, *shapes[batched])

    def fit(lam, y, X):
        return px.solve(px.LeastSquaresLoss(y, X), px.NormL1(lam)).x.sum()

    names = ("lam", "y", "X")
    batch = jax.jit(jax.vmap(transform(fit), [0 if name == batched else None for name in names]))
    compiled = batch.lower(*(jax.ShapeDtypeStruct(shapes[name], float) for name in names)).compile()
    # Each batch element has its own working set, of up to a sixteenth of the columns.
    assert compiled.memory_analysis().temp_size_in_bytes < batch_size / 4 * (8 * n * p)
