"""The precision of eager and traced calls while x64 is off."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import proxjax as px

rng = np.random.default_rng(0)
X = rng.standard_normal((30, 60))
y = X[:, :3] @ [2.0, -1.0, 1.0] + 0.1 * rng.standard_normal(30)
g = px.NormL1(5.0)


@pytest.fixture(autouse=True)
def disable_x64():
    with jax.enable_x64(False):
        yield
        assert not jax.enable_x64.value


def assert_numpy_float64(*values):
    for value in values:
        assert isinstance(value, np.ndarray | np.generic)
        assert value.dtype == np.float64


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, scipy.sparse.csr_array])
def test_eager_solve_on_float64_host_data_has_six_digits(convert):
    f = px.LeastSquaresLoss(y, convert(X), fit_intercept=True)
    solution = px.solve(f, g)
    x = solution.x
    assert_numpy_float64(x, solution.objective, f.intercept(x), f.value(x), f.grad(x), g.value(x), px.lambda_max(f, g))
    correlations = X.T @ (y - X @ x - f.intercept(x))
    assert_allclose(correlations[x != 0], 5 * np.sign(x[x != 0]), rtol=1e-6)


def test_eager_path_and_symmetric_iterate_stay_float64():
    Sx, Sy = np.cov(X[:, :10].T), np.cov(X[:, 10:20].T)
    path = px.solve_path(px.DTraceLoss(Sx, Sy), px.NormL1(), [0.4, 0.3])
    D = path.x[1]
    assert_numpy_float64(path.objective, D.values, D.to_dense(), D[1, 0], (2 * D - D).values, np.asarray(D))
    matrix = D.to_dense()
    grad = (Sx @ matrix @ Sy + Sy @ matrix @ Sx) / 2 + Sx - Sy
    assert_allclose(grad[matrix != 0], -0.3 * np.sign(matrix[matrix != 0]), rtol=1e-6)


@pytest.mark.parametrize("data", [X.astype(np.float32), jnp.asarray(X, np.float32)])
def test_float32_data_and_jax_arrays_give_jax_float32(data):
    x = px.solve(px.LeastSquaresLoss(y, data), g).x
    assert isinstance(x, jax.Array)
    assert x.dtype == np.float32


@pytest.mark.filterwarnings("error")
def test_float64_loss_becomes_float32_under_every_transformation():
    f = px.LeastSquaresLoss(y, X)
    expected = px.solve(f, g).x

    def solve_at(lam):
        return px.solve(f, px.NormL1(lam)).x

    results = [jax.jit(lambda f: px.solve(f, g).x)(f), jax.jit(solve_at)(5.0), jax.vmap(solve_at)(jnp.full(1, 5.0))[0]]
    for x in [*results, jax.jvp(solve_at, (5.0,), (1.0,))[0]]:
        assert x.dtype == np.float32
        assert_allclose(x, expected, atol=1e-3)
    assert f.grad(f.start()).dtype == np.float32


def test_jit_arguments_are_converted_to_float32_once():
    f = px.LeastSquaresLoss(y, X)
    for first, second in zip(jax.tree.leaves(f), jax.tree.leaves(f), strict=True):
        assert first is second
        assert first.dtype == np.float32


def test_closure_over_jax_arrays_keeps_float32():
    kernel = jnp.ones((1, 1, 3))
    f = px.SmoothLoss(lambda x: jnp.sum((jax.lax.conv(x[None, None], kernel, (1,), "SAME") - 1) ** 2))
    assert px.solve(f, px.NormL1(0.1), np.zeros(4)).x.dtype == np.float32
