"""A sharded X gives the single-device solution, and is never gathered."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from tests.distributed.collectives import find_iteration_transfers, find_transfers
from tests.distributed.meshes import make_mesh, shard_arrays
from tests.oracles import compute_lasso_violation

N, P, TOL = 160, 4400, 1e-10
ROWS = {"rows": 4}
COLUMNS = {"columns": 4}
BOTH = {"rows": 2, "columns": 2}

_rng = np.random.default_rng(0)
X = _rng.standard_normal((N, P))
# The true support has a column in each shard, and includes the first and the last column.
y = X[:, [0, 1500, 2900, P - 1]] @ [2.0, -1.5, 1.0, -2.0] + 0.1 * _rng.standard_normal(N)
LAM = 0.2 * np.abs(X.T @ y).max()


def parametrize_meshes(*cases):
    """Parametrize by the kind of mesh, its shape, and whether it is also the current mesh."""
    names = [f"{kind}-{'-'.join(shape)}{'-set_mesh' * is_current}" for kind, shape, is_current in cases]
    return pytest.mark.parametrize(("kind", "shape", "is_current"), cases, ids=names)


def get_mesh_context(mesh, is_current):
    return jax.set_mesh(mesh) if is_current else contextlib.nullcontext()


def run_compiled(function, *arguments):
    """Return the result under `jit` and the compiled program, whose transfers must be below half a shard of X."""
    compiled = jax.jit(function).lower(*arguments).compile()
    assert 0 < max(transfer.byte_count for transfer in find_transfers(compiled)) < X.nbytes / 8
    return compiled(*arguments), compiled


def assert_gradient_transfer_count(compiled, shape):
    """Assert that an iteration transfers one gradient-sized array with row shards, and none with column shards."""
    assert find_iteration_transfers(compiled)
    for transfers in find_iteration_transfers(compiled):
        gradient_transfers = [transfer for transfer in transfers if max(transfer.shape, default=0) >= P // 4]
        assert len(gradient_transfers) == ("rows" in shape), gradient_transfers


def assert_same_solution(solution, expected):
    assert np.all(solution.converged)
    assert_allclose(solution.x, expected.x, atol=1e-8)
    assert_array_equal(np.asarray(solution.x) != 0, np.asarray(expected.x) != 0)
    assert_allclose(solution.objective, expected.objective, rtol=1e-10)


def solve_lasso(y, X, lam=LAM):
    return px.solve(px.LeastSquaresLoss(y, X), px.NormL1(lam), tol=TOL)


def solve_lasso_path(y, X):
    return px.solve_path(px.LeastSquaresLoss(y, X), px.NormL1(), tol=TOL, n_lams=12, lam_ratio=0.2)


def solve_logistic(y, X, x0):
    f = px.LogisticLoss(y > 1, X, fit_intercept=True)
    lambda_max = px.lambda_max(f, px.NormL1())
    solution = px.solve(f, px.NormL1(0.6 * lambda_max), x0, tol=TOL)
    return solution, lambda_max, f.intercept(solution.x), f(solution.x)


@parametrize_meshes(
    ("Mesh", ROWS, False),
    ("Mesh", COLUMNS, True),
    ("make_mesh", ROWS, True),
    ("make_mesh", COLUMNS, False),
    ("make_mesh", BOTH, False),
)
def test_sharded_eager_solve_matches_single_device(kind, shape, is_current):
    mesh = make_mesh(kind, **shape)
    with get_mesh_context(mesh, is_current):
        solution = solve_lasso(y, *shard_arrays(mesh, X))
        assert compute_lasso_violation(solution.x, y, X, LAM) < 10 * TOL * LAM
    assert_same_solution(solution, solve_lasso(y, X))


@parametrize_meshes(("make_mesh", ROWS, True), ("Mesh", COLUMNS, False))
def test_sharded_traced_solve_matches_single_device(kind, shape, is_current):
    mesh = make_mesh(kind, **shape)
    with get_mesh_context(mesh, is_current):
        solution, compiled = run_compiled(solve_lasso, *shard_arrays(mesh, y, X))
    assert_same_solution(solution, solve_lasso(y, X))
    assert_gradient_transfer_count(compiled, shape)


@parametrize_meshes(("make_mesh", ROWS, False), ("Mesh", COLUMNS, False))
def test_sharded_eager_path_matches_single_device(kind, shape, is_current):
    assert_same_solution(solve_lasso_path(*shard_arrays(make_mesh(kind, **shape), y, X)), solve_lasso_path(y, X))


@parametrize_meshes(("Mesh", ROWS, False), ("make_mesh", COLUMNS, True))
def test_sharded_traced_path_matches_single_device(kind, shape, is_current):
    mesh = make_mesh(kind, **shape)
    with get_mesh_context(mesh, is_current):
        solution, compiled = run_compiled(solve_lasso_path, *shard_arrays(mesh, y, X))
    assert_same_solution(solution, solve_lasso_path(y, X))
    assert_gradient_transfer_count(compiled, shape)


@pytest.mark.parametrize(("shape", "is_traced"), [(ROWS, False), (COLUMNS, True)], ids=["rows-eager", "columns-jit"])
def test_sharded_logistic_with_intercept_and_x0_matches_single_device(shape, is_traced):
    x0 = np.where(np.arange(P) % 1000 == 0, 0.1, 0)
    arguments = (*shard_arrays(make_mesh("make_mesh", **shape), y, X), x0)
    solution, *scalars = run_compiled(solve_logistic, *arguments)[0] if is_traced else solve_logistic(*arguments)
    expected, *expected_scalars = solve_logistic(y, X, x0)
    assert_same_solution(solution, expected)
    assert_allclose(scalars, expected_scalars, rtol=1e-8)


def test_sharded_fista_and_path_support_unpenalized_columns():
    g = px.NormL1(LAM, weights=np.arange(P) % 2000 > 0)
    sharded = px.LeastSquaresLoss(y, *shard_arrays(make_mesh("make_mesh", **COLUMNS), X))
    unsharded = px.LeastSquaresLoss(y, X)
    assert_same_solution(px.fista(sharded, g, tol=TOL), px.solve(unsharded, g, tol=TOL))
    actual, expected = (px.solve_path(f, g, tol=TOL, n_lams=12, lam_ratio=0.3) for f in (sharded, unsharded))
    assert_same_solution(actual, expected)


@parametrize_meshes(("make_mesh", COLUMNS, False), ("Mesh", ROWS, False))
def test_sharded_solve_reports_nan_in_one_shard(kind, shape, is_current):
    X_with_nan = X.copy()
    X_with_nan[100, 3000] = np.nan
    with pytest.warns(px.ConvergenceWarning, match="NOT_FINITE"):
        assert np.isnan(solve_lasso(y, *shard_arrays(make_mesh(kind, **shape), X_with_nan)).x).any()


def test_sharded_grad_matches_closed_form():
    mesh = make_mesh("make_mesh", **COLUMNS)
    gradient = jax.grad(lambda lam, X: jnp.sum(solve_lasso(y, X, lam).x))
    derivative, _ = run_compiled(gradient, LAM, *shard_arrays(mesh, X))
    x = np.asarray(solve_lasso(y, X).x)
    support_columns = X[:, x != 0]
    expected = -np.linalg.solve(support_columns.T @ support_columns, np.sign(x[x != 0])).sum()
    assert derivative == pytest.approx(expected, rel=1e-7)
