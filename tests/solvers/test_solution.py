"""`Solution.get_nonzeros`, compared with `numpy.nonzero` for each kind of variable and storage format."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from proxjax.linalg.iterates import DenseIterate, SparseIterate
from tests.oracles import make_covariances, make_regression_data

y, X = make_regression_data()
Y = np.column_stack([y, X[:, 7] - y])
Sx, Sy = make_covariances()

PROBLEMS = {
    "vector": lambda: (px.LeastSquaresLoss(y, X), px.NormL1()),
    "matrix-rows": lambda: (px.LeastSquaresLoss(Y, X), px.NormL1()),
    "matrix-entries": lambda: (px.KronQuadratic(Sx, Sy[:6, :6], X[:10, :6]), px.NormL1()),
    "symmetric": lambda: (px.DTraceLoss(Sx, Sy), px.NormL1()),
}


def assert_nonzeros_match_numpy(solution):
    x = np.asarray(solution.x)
    if isinstance(solution.x, px.SymmetricSparseIterate):
        x = np.tril(x)
    indices, values = solution.get_nonzeros()
    assert 0 < len(values) < x.size
    assert isinstance(indices, tuple)
    assert_array_equal(indices, np.nonzero(x), strict=True)
    assert_allclose(values, x[np.nonzero(x)], rtol=1e-14, strict=True)


@pytest.mark.parametrize(("solver", "storage_type"), [(px.working_set, SparseIterate), (px.fista, DenseIterate)])
@pytest.mark.parametrize("variable", PROBLEMS)
def test_get_nonzeros_of_solution_matches_numpy(variable, solver, storage_type):
    f, g = PROBLEMS[variable]()
    solution = solver(f, g.replace(lam=0.4 * px.lambda_max(f, g)))
    assert isinstance(solution._iterate, storage_type)
    assert_nonzeros_match_numpy(solution)


@pytest.mark.parametrize(("is_traced", "storage_type"), [(False, SparseIterate), (True, DenseIterate)])
@pytest.mark.parametrize("variable", ["vector", "matrix-rows", "symmetric"])
def test_get_nonzeros_of_path_matches_numpy(variable, is_traced, storage_type):
    f, g = PROBLEMS[variable]()
    lams = px.lambda_max(f, g) * np.array([0.7, 2.0, 0.9])
    # Without max_support, an eager path on a small network would use FISTA on all coordinates.
    path = jax.jit(px.solve_path)(f, g, lams) if is_traced else px.solve_path(f, g, lams, max_support=20)
    assert isinstance(path._iterate, storage_type)
    assert_nonzeros_match_numpy(path)
    row_indices = path.get_nonzeros()[0][0]
    assert set(row_indices) == {0, 2}


@pytest.mark.parametrize("solver", [px.working_set, px.fista])
def test_get_nonzeros_of_zero_solution_is_empty(solver):
    (indices,), values = solver(px.LeastSquaresLoss(y, X), px.NormL1(1e6)).get_nonzeros()
    assert indices.shape == values.shape == (0,)
    assert indices.dtype.kind == "i"


def test_get_nonzeros_raises_on_pytree_variable():
    f = px.SmoothLoss(lambda x: jnp.sum((x["w"] - 2) ** 2))
    solution = px.fista(f, px.NormL1(1.0), {"w": np.zeros(2)})
    with pytest.raises(TypeError, match="x is a pytree"):
        solution.get_nonzeros()
