import jax
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from tests.oracles import make_regression_data

Y, X = make_regression_data()
X = X * (np.random.default_rng(1).random(X.shape) < 0.3)
X[:, 0] = make_regression_data()[1][:, 0] + 3
X[:, 9] = 0
X[4] = 0
WEIGHTS = np.arange(30) % 4
POINT = np.random.default_rng(2).standard_normal(60)


@jax.jit
def value_and_grad(f, x):
    return f.value_and_grad(x)


def make_noncanonical_csc(X):
    """Return X in CSC format with unsorted row indices, and every entry stored as two halves."""
    A = scipy.sparse.csc_array(X[::-1])
    return scipy.sparse.csc_array((A.data.repeat(2) / 2, len(X) - 1 - A.indices.repeat(2), 2 * A.indptr), X.shape)


FORMATS = [f"{layout}_{kind}" for layout in ("csr", "csc", "coo", "lil", "dok", "bsr") for kind in ("array", "matrix")]


@pytest.mark.parametrize(
    "convert", [*(getattr(scipy.sparse, name) for name in FORMATS), make_noncanonical_csc, np.asfortranarray]
)
def test_design_formats_give_same_loss(convert):
    value, grad = value_and_grad(px.LeastSquaresLoss(Y, convert(X)), POINT)
    assert_allclose(value, np.sum((X @ POINT - Y) ** 2) / 2)
    assert_allclose(grad, X.T @ (X @ POINT - Y))


def test_sparse_design_casts_integers_before_products():
    counts = np.round(30 * X).astype(np.int8)
    grad = value_and_grad(px.LeastSquaresLoss(Y, scipy.sparse.csr_array(counts)), POINT)[1]
    assert_allclose(grad, counts.T @ (counts @ POINT - Y))


def test_sparse_design_copies_input_without_modifying_it():
    for A in make_noncanonical_csc(X), scipy.sparse.csc_array(X):
        indices = A.indices.copy()
        f = px.LeastSquaresLoss(Y, A)
        assert_array_equal(A.indices, indices)
        A.data[:] = 0
        A.indices[:] = 0
        A.indptr[:] = 0
        assert_allclose(value_and_grad(f, POINT)[1], X.T @ (X @ POINT - Y))


def test_sparse_design_raises_on_invalid_input():
    with pytest.raises(ValueError, match="X has 1 NaN"):
        px.LeastSquaresLoss([1, 2], scipy.sparse.csr_array([[np.nan, 0], [0, 1]]))
    with pytest.raises(ValueError, match="only in SciPy's formats"):
        px.LeastSquaresLoss(Y, BCOO.fromdense(X))
    with pytest.raises(ValueError, match="X must be a matrix with rows"):
        px.LeastSquaresLoss([], scipy.sparse.csr_array((0, 3)))
    with pytest.raises(ValueError, match=r"arguments are \(y, X\)"):
        px.LeastSquaresLoss(scipy.sparse.csr_array(X), Y)


def test_sparse_design_path_matches_dense():
    def fit_path(X):
        f = px.LeastSquaresLoss(Y, X, weights=WEIGHTS, fit_intercept=True)
        path = px.solve_path(f, px.NormL1(), tol=1e-10, n_lams=12)
        return path.lams, path.x, jax.jit(lambda f, x: f.intercept(x))(f, path.x[-1])

    dense_outputs = fit_path(X)
    lambda_max = np.abs(X.T @ (WEIGHTS * (Y - np.average(Y, weights=WEIGHTS)))).max()
    assert dense_outputs[0][0] == pytest.approx(lambda_max)
    for convert in scipy.sparse.csr_array, scipy.sparse.csc_matrix:
        for actual, expected in zip(fit_path(convert(X)), dense_outputs, strict=True):
            assert_allclose(actual, expected, atol=1e-7)


def test_sparse_design_is_not_densified():
    rng = np.random.default_rng(0)
    n = 100_000
    p = 200_000
    A = scipy.sparse.random_array((n, p), density=5e-6, rng=rng, format="csc")
    y = rng.standard_normal(n) + 5
    lam = 0.7 * np.abs(A.T @ (y - y.mean())).max()
    x = np.asarray(px.solve(px.LeastSquaresLoss(y, A, fit_intercept=True), px.NormL1(lam)).x)
    residual = y - A @ x
    negative_grad = A.T @ (residual - residual.mean())
    assert x.any()
    assert np.abs(negative_grad).max() <= lam * (1 + 1e-5)
    assert_allclose(negative_grad[x != 0], lam * np.sign(x[x != 0]), rtol=1e-5)


@pytest.mark.parametrize("density", [0.02, 0.1, 0.8])
def test_sparse_design_restrict_matches_dense_at_any_density(density):
    A = make_regression_data()[1] * (np.random.default_rng(3).random(X.shape) < density)
    A[:, 5] = 1
    S = [5, 0, 59, 17, 30]
    grad = value_and_grad(px.LeastSquaresLoss(Y, scipy.sparse.csr_array(A)).restrict(S), POINT[:5])[1]
    assert_allclose(grad, A[:, S].T @ (A[:, S] @ POINT[:5] - Y))


@pytest.mark.parametrize("order", "CF")
def test_gram_matrix_matches_numpy_without_copying_design(order):
    rng = np.random.default_rng(0)
    A = np.asarray(rng.normal(5, 1, (40_003, 100)), order=order)
    weights = rng.integers(3, size=40_003)
    A[:, 7] = 0.1
    f = px.LeastSquaresLoss(A[:, 0], A, weights=weights, fit_intercept=True)
    gram = jax.jit(lambda f: f.precompute().A).lower(f).compile()
    assert_allclose(gram(f), weights.sum() * np.cov(A.T, fweights=weights, ddof=0), atol=1e-8)
    assert not gram(f)[7].any()
    assert gram.memory_analysis().temp_size_in_bytes < A.nbytes / 4
