"""Eager solves on host data: their results, their compilations and their memory."""

import contextlib
import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import linear_model

import proxjax as px
from proxjax import estimators as pe
from proxjax.linalg import host_matrix
from proxjax.losses import kronecker_host_operator
from tests.oracles import compute_dtrace_violation, compute_l1_violation, make_covariances


@contextlib.contextmanager
def record_lowerings():
    """Yield a list that receives an entry for each program that JAX lowers, in any thread."""
    lowerings = []

    def record_event(event, duration, **metadata):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            lowerings.append(metadata)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        yield lowerings
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def make_genotypes(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.2, (n, p)).astype(np.int8)
    return X[:, :3] @ [2.0, -1.5, 1.0] + rng.standard_normal(n), X


def solve_regression(loss_class, to_matrix, n, p):
    y, X = make_genotypes(n, p)
    f = loss_class(y > y.mean(), to_matrix(X), fit_intercept=True)
    solution = px.solve(f, px.NormL1(0.4 * px.lambda_max(f, px.NormL1())))
    return f.intercept(solution.x), px.solve_path(f, px.NormL1(), n_lams=n // 3, lam_ratio=0.3).x


def solve_network(n, p):
    f = px.DTraceLoss(*make_covariances(n=n, p=p))
    return px.solve(f, px.NormL1(0.8 * px.lambda_max(f, px.NormL1()))).x.to_dense()


def fit_estimators(n, p):
    y, X = make_genotypes(n, p)
    return pe.Lasso(0.2, standardize=True).fit(X, y).predict(X), pe.LassoCV(eps=0.1).fit(X, y)


@pytest.mark.parametrize(
    "solve",
    [
        lambda n, p: solve_regression(px.LeastSquaresLoss, np.asarray, n, p),
        lambda n, p: solve_regression(px.LeastSquaresLoss, scipy.sparse.csr_array, n, p),
        lambda n, p: solve_regression(px.LogisticLoss, np.asarray, n, p),
        solve_network,
        fit_estimators,
    ],
    ids=["lasso", "sparse lasso", "logistic", "network", "estimators"],
)
def test_new_shape_compiles_nothing(solve):
    solve(120, 400)
    with record_lowerings() as lowerings:
        for n, p in [(101, 333), (127, 290)]:
            solve(n, p)
        assert lowerings == []
        jax.jit(lambda x: x + 1)(0.0)
    assert len(lowerings) == 1


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        lambda X: X.astype(np.float64),
        lambda X: X.astype(">f8"),
        lambda X: np.repeat(X.astype(np.float64), 2, axis=1)[:, ::2],
        lambda X: X[::-1, ::-1].astype(np.float64)[::-1, ::-1],
        scipy.sparse.csc_array,
    ],
)
def test_loss_without_copy_matches_sklearn(convert, monkeypatch):
    monkeypatch.setattr(host_matrix, "_TILE_SHAPE", (16, 64))
    y, X = make_genotypes(70, 300)
    expected = linear_model.Lasso(0.1, tol=1e-12, max_iter=100_000).fit(X.astype(float), y)
    f = px.LeastSquaresLoss(y, convert(X), fit_intercept=True, copy=False)
    x = px.solve(f, px.NormL1(7.0)).x
    assert_allclose(x, expected.coef_, atol=1e-8)
    assert f.intercept(x) == pytest.approx(expected.intercept_)
    assert_allclose(f.grad(x), X.T @ (expected.predict(X) - y), atol=1e-6)


def test_loss_copies_matrix_unless_copy_is_false():
    y, X = make_genotypes(30, 5)
    X = X.astype(float)
    expected = -X.T @ y
    copied, shared = (px.LeastSquaresLoss(y, X, copy=copy) for copy in (True, False))
    X *= 2
    assert_allclose(copied.grad(np.zeros(5)), expected)
    assert_allclose(shared.grad(np.zeros(5)), 2 * expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_loss_without_copy_raises_on_non_finite_values(dtype):
    X = np.ones((4, 3), dtype)
    X[1, 2], X[2, 2] = np.inf, -np.inf
    with pytest.raises(ValueError, match="X has 2 NaN or infinite"):
        px.LeastSquaresLoss(np.ones(4), X, copy=False)


@pytest.mark.parametrize("loss_class", [px.LeastSquaresLoss, px.LogisticLoss])
def test_path_on_memory_map_allocates_little(loss_class, tmp_path):
    y, X = make_genotypes(1000, 12_000)
    y = 1.0 * (y > y.mean())
    X.tofile(tmp_path / "genotypes")
    memory_map = np.memmap(tmp_path / "genotypes", np.int8, "r", shape=X.shape)

    def solve_path():
        f = loss_class(y, memory_map, fit_intercept=True, copy=False)
        return f, px.solve_path(f, px.NormL1(), n_lams=10, lam_ratio=0.2)

    f, path = solve_path()
    eta = X @ np.asarray(path.x[-1]) + f.intercept(path.x[-1])
    mean = eta if loss_class is px.LeastSquaresLoss else 1 / (1 + np.exp(-eta))
    assert compute_l1_violation(path.x[-1], np.asarray(mean - y) @ X, path.lams[-1]) <= 2e-6 * path.lams[-1]
    assert measure_peak_bytes(solve_path) < 8 * X.size / 5


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize(
    "model", [pe.Lasso(0.2), pe.Lasso(0.2, standardize=True), pe.LassoCV(alphas=3, eps=0.2, n_jobs=1)], ids=str
)
def test_estimator_does_not_copy_features(model, dtype):
    y, X = make_genotypes(1500, 8000)
    X = X.astype(dtype)
    assert model.fit(X, y).score(X, y) > 0.5
    assert measure_peak_bytes(lambda: model.fit(X, y).predict(X)) < 8 * X.size / 4


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_large_sparse_matrix_with_offset_column_matches_dense(family):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((3000, 400), density=0.01, rng=rng).toarray()
    X[:, 0] = 1e7 + rng.standard_normal(3000)
    X[:, 1] = 5
    y = X[:, 0] - 1e7 + 20 * X[:, 2] + rng.standard_normal(3000) > 0
    model = pe.GeneralizedLinearEstimator(0.01, family=family, standardize=True)
    weights = rng.integers(0, 3, 3000)
    expected = model.fit(X, y, weights).coef_
    assert_allclose(model.fit(scipy.sparse.csc_array(X), y, weights).coef_, expected, atol=1e-4)
    assert np.count_nonzero(expected) > 10


@pytest.mark.parametrize("is_factored", [False, True])
def test_tiled_network_check_covers_every_entry(is_factored, monkeypatch):
    monkeypatch.setattr(kronecker_host_operator, "_TILE_SHAPE", (7, 16))
    rng = np.random.default_rng(0)
    Zx, Zy = rng.standard_normal((2, 100, 40)) / 10
    Sx, Sy = (Z.T @ Z + 0.1 * np.eye(40) for Z in (Zx, Zy))
    weights = rng.uniform(0.5, 1, (40, 40))
    weights += weights.T
    f = px.DTraceLoss.from_factors(Zx, Zy, 0.1) if is_factored else px.DTraceLoss(Sx, Sy, copy=False)
    assert px.lambda_max(f, px.NormL1(1, weights)) == pytest.approx(np.max(np.abs(Sx - Sy) / weights))
    solution = px.solve(f, px.NormL1(0.12, weights))
    assert 128 < solution.working_set_size < 820
    assert compute_dtrace_violation(solution.x, Sx, Sy, 0.12 * weights) <= 1e-6


@pytest.mark.parametrize("seed", [2, 3])
def test_path_converges_until_its_support_nears_max_support(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 600)) + 2 * rng.normal(size=(50, 1))
    f = px.LeastSquaresLoss(X[:, :10] @ rng.normal(size=10) + rng.normal(size=50), X)
    expected = np.asarray(px.solve_path(f, px.NormL1(), n_lams=20).x)
    path = px.solve_path(f, px.NormL1(), n_lams=20, max_support=15, warn=False)
    assert path.converged[np.maximum.accumulate(np.count_nonzero(expected, axis=1)) <= 12].all()
    assert path.status[-1] == px.Status.MAX_SUPPORT
    assert_allclose(path.x[path.converged], expected[path.converged], atol=1e-6)


def test_tall_narrow_glm_allocates_few_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2**16, 2))
    f = px.LogisticLoss(X[:, 0] + rng.logistic(size=len(X)) > 0, X)
    assert_allclose(px.solve(f, px.NormL1(1.0)).x, [1, 0], atol=0.03)
    assert measure_peak_bytes(lambda: px.solve(f, px.NormL1(1.0))) < 6 * X.nbytes
