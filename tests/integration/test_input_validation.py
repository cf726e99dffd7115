"""Every supported container and dtype gives the same fit, and invalid input raises an error that names the argument."""

import gc
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from tests.oracles import make_covariances, make_lasso_data, make_regression_data

Y, X, LAM = make_lasso_data()
SX, SY = make_covariances()
NAMES = list("abcdefghij")

LOSSES = {
    "least squares": (px.LeastSquaresLoss, {"y": Y, "X": X, "weights": np.ones(30), "offset": np.zeros(30)}),
    "logistic": (px.LogisticLoss, {"y": 1.0 * (Y > 0), "X": X}),
    "multinomial": (px.MultinomialLoss, {"y": np.arange(30.0) % 3, "X": X}),
    "poisson": (px.PoissonLoss, {"y": np.abs(Y), "X": X}),
    "huber": (px.HuberLoss, {"y": Y, "X": X}),
    "square root": (px.SqrtLeastSquaresLoss, {"y": Y, "X": X}),
    "quadratic": (px.QuadraticFunction, {"A": SX, "b": SY[0]}),
    "kron": (px.KronQuadratic, {"A": SX, "B": SY, "C": SX - SY}),
    "dtrace": (px.DTraceLoss, {"Sx": SX, "Sy": SY}),
    "factors": (px.DTraceLoss.from_factors, {"Zx": X[:, :10], "Zy": X[:, 10:20]}),
    "logdet": (px.LogDetLoss, {"S": SX}),
}


def parametrize_loss_arguments(*losses):
    return pytest.mark.parametrize(("loss", "name"), [(loss, name) for loss in losses for name in LOSSES[loss][1]])


def inject_value(array, value, flat_index=7):
    array = array.copy()
    array.flat[flat_index] = value
    return array


def fit(y, X, lam=LAM):
    return px.solve(px.LeastSquaresLoss(y, X), px.NormL1(lam), tol=1e-10).x


@parametrize_loss_arguments(*LOSSES)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_loss_raises_on_non_finite_host_value(loss, name, value):
    make_loss, data = LOSSES[loss]
    with pytest.raises(ValueError, match=rf"^{name} has 1 NaN or infinite"):
        make_loss(**data | {name: inject_value(data[name], value)})


@parametrize_loss_arguments("least squares", "huber", "dtrace", "factors")
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("lam", [0.1, 1e9])
@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_solver_reports_non_finite_device_value(loss, name, value, lam, solver):
    make_loss, data = LOSSES[loss]
    f = make_loss(**jax.device_put(data | {name: inject_value(data[name], value)}))
    with pytest.warns(px.ConvergenceWarning, match="NOT_FINITE"):
        solution = solver(f, px.NormL1(lam))
    assert solution.status is px.Status.NOT_FINITE
    assert np.isnan(np.asarray(solution.x)).any()


def test_solve_path_reports_non_finite_device_value_in_every_row():
    f = px.LeastSquaresLoss(Y, jnp.asarray(inject_value(X, np.nan)))
    with pytest.raises(ValueError, match="not finite"):
        px.solve_path(f, px.NormL1())
    with pytest.warns(px.ConvergenceWarning, match="NOT_FINITE"):
        path = px.solve_path(f, px.NormL1(), np.geomspace(100, 1, 20))
    assert np.all(path.status == px.Status.NOT_FINITE)
    assert np.isnan(path.x).any(axis=1).all()


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_solver_rejects_or_reports_non_finite_x0(solver):
    f = px.LeastSquaresLoss(Y, X)
    x0 = inject_value(np.zeros(60), np.nan)
    with pytest.raises(ValueError, match=r"^x0 has 1 NaN"):
        solver(f, px.NormL1(LAM), x0)
    with pytest.warns(px.ConvergenceWarning):
        assert solver(f, px.NormL1(LAM), jnp.asarray(x0)).status is px.Status.NOT_FINITE


def test_loss_raises_on_masked_none_and_nullable_values():
    with pytest.raises(ValueError, match=r"^y has masked"):
        px.LeastSquaresLoss(np.ma.masked_greater(Y, 0), X)
    with pytest.raises(ValueError, match=r"^y "):
        px.LeastSquaresLoss([None, *Y[1:]], X)
    with pytest.raises(ValueError, match=r"^X "):
        px.LeastSquaresLoss(Y, pd.DataFrame(inject_value(X, np.nan)).astype("Float64"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.LeastSquaresLoss(X, Y), r"arguments are \(y, X\)"),
        (lambda: px.LeastSquaresLoss(Y[:-1], X), r"X has 30 rows, but y has shape \(29,\)"),
        (lambda: px.LeastSquaresLoss(Y, X.T), "X has 60 rows"),
        (lambda: px.LeastSquaresLoss(Y, X[:, 0]), "X must have 2 dimension"),
        (lambda: px.LeastSquaresLoss(Y[:0], X[:0]), "X is empty"),
        (lambda: px.LeastSquaresLoss(Y, X[:, :0]), "X is empty"),
        (lambda: px.LeastSquaresLoss(Y, X + 0j), "X must hold real numbers"),
        (lambda: px.LeastSquaresLoss([1, 2], [[1, 2], [3]]), "X must be a rectangular"),
        (lambda: px.LeastSquaresLoss(Y, X, weights=np.ones((30, 1))), r"weights must have shape \(30,\)"),
        (lambda: px.LeastSquaresLoss(Y, X, weights=inject_value(np.ones(30), -1)), "weights must be non-negative"),
        (lambda: px.LeastSquaresLoss(Y, X, weights=np.zeros(30)), "weight must be positive"),
        (lambda: px.LeastSquaresLoss(Y, X, offset=np.ones((30, 1))), r"offset must have shape \(30,\)"),
        (lambda: px.LeastSquaresLoss(Y, X).value(np.ones((60, 1))), r"x must have shape \(60,\)"),
        (lambda: px.HuberLoss(Y[:, None], X), "y must have 1 dimension"),
        (lambda: px.LogisticLoss(Y[:, None] > 0, X), "y must have 1 dimension"),
        (lambda: px.DTraceLoss(SX, SY[:9, :9]), r"Sy has shape \(9, 9\)"),
        (lambda: px.DTraceLoss(X, X), "Sx must be a square"),
        (lambda: px.NormL1(-1), "lam must be finite and non-negative"),
        (lambda: px.NormL1(np.nan), "lam must be finite"),
        (lambda: px.NormL1([1, 2]), "lam must be a single number"),
        (lambda: px.NormL1(1, [1, -1]), "weights must be non-negative"),
        (lambda: px.NormL1(1, [1, np.nan]), "weights must be non-negative"),
        (lambda: px.solve(px.LeastSquaresLoss(Y, X), px.NormL1(1, np.ones(59))), r"weights has shape \(59,\)"),
        (lambda: px.solve(px.DTraceLoss(SX, SY), px.NormL1(1, np.tri(10))), "weights must be symmetric"),
    ],
)
def test_invalid_shape_or_sign_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_solve_column_response_gives_column_coefficients():
    assert_allclose(fit(Y[:, None], X), fit(Y, X)[:, None], atol=1e-9, strict=True)


COVARIANCE_ARGUMENTS = [
    ("quadratic", "A"),
    ("kron", "A"),
    ("kron", "B"),
    ("dtrace", "Sx"),
    ("dtrace", "Sy"),
    ("logdet", "S"),
]


@pytest.mark.parametrize(("loss", "name"), COVARIANCE_ARGUMENTS)
def test_loss_requires_symmetric_psd_matrix_up_to_rounding(loss, name):
    make_loss, data = LOSSES[loss]
    x = np.ones(10) if loss == "quadratic" else np.eye(10)
    rounded = make_loss(**data | {name: data[name] + 1e-15 * np.tri(10)})
    assert_allclose(rounded.grad(x), make_loss(**data).grad(x), atol=1e-13)
    with pytest.raises(ValueError, match=f"^{name} must be symmetric"):
        make_loss(**data | {name: data[name] + 0.01 * np.tri(10)})
    with pytest.raises(ValueError, match=f"diagonal of {name} must be non-negative"):
        make_loss(**data | {name: np.diag([1, -1] * 5)})
    with pytest.raises(ValueError, match=f"^{name} must be positive semidefinite"):
        make_loss(**data | {name: 1.5 * np.eye(10) - 0.5})


def copy_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


CONTAINER_CONVERTERS = {
    "list": np.ndarray.tolist,
    "int8": lambda a: a.astype(np.int8),
    "int64": lambda a: a.astype(np.int64),
    "object": lambda a: a.astype(object),
    "big-endian": lambda a: a.astype(">f8"),
    "read-only": copy_read_only,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "pandas": lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    "nullable": lambda a: (pd.DataFrame(a) if a.ndim == 2 else pd.Series(a)).astype("Int64"),
    "jax": jnp.asarray,
    "jax int8": lambda a: jnp.asarray(a, jnp.int8),
}


@pytest.mark.parametrize("container", CONTAINER_CONVERTERS)
def test_solve_matches_float_fit_for_any_container_and_dtype(container):
    y = np.round(10 * Y)
    design = np.round(20 * X)
    expected = fit(y, design, 200 * LAM)
    convert = CONTAINER_CONVERTERS[container]
    actual = fit(convert(y), convert(design), 200 * LAM)
    assert_allclose(actual, expected, atol=1e-9, strict=True)
    assert np.count_nonzero(expected) >= 3


def test_solve_boolean_data_matches_float_fit():
    assert_allclose(fit(Y > 0, X > 0, 0.5), fit(1.0 * (Y > 0), 1.0 * (X > 0), 0.5), atol=1e-12, strict=True)


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_solver_keeps_float32_with_float64_parameters(solver):
    f = px.LeastSquaresLoss(Y, X.astype(np.float32))
    solution = solver(f, px.NormL1(np.float64(LAM), np.ones(60)), x0=np.zeros(60), tol=np.float64(1e-4))
    assert solution.x.dtype == solution.objective.dtype == solution.residual.dtype == np.float32
    assert_allclose(solution.x, fit(Y, X), atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_loss_copies_input_arrays(loss):
    make_loss, data = LOSSES[loss]
    data = {name: array.copy() for name, array in data.items()}
    f = make_loss(**data)
    original_leaves = jax.tree.map(np.array, jax.tree.leaves(f))
    for array in data.values():
        array[...] = -7
    jax.tree.map(assert_array_equal, jax.tree.leaves(f), original_leaves)


@pytest.mark.parametrize("order", "CF")
def test_loss_copies_large_aligned_array(order):
    y, original = make_regression_data(n=100, p=100)
    # XLA's CPU backend would share a buffer with 64-byte alignment instead of copying it.
    buffer = np.empty(original.nbytes + 64, np.uint8)
    aligned = np.ndarray(original.shape, float, buffer, -buffer.ctypes.data % 64, order=order)
    aligned[...] = original
    f = px.LeastSquaresLoss(y, aligned)
    aligned[...] = 0
    assert_allclose(f.grad(np.zeros(100)), -original.T @ y)


def test_penalty_copies_weights():
    weights = np.ones(3)
    g = px.NormL1(2, weights)
    weights[...] = 0
    assert g(np.ones(3)) == 6


@pytest.mark.parametrize("solver", [px.fista, px.working_set])
def test_solver_does_not_retrace_or_leak_for_same_shape(solver):
    def solve(seed):
        scalar_type = (int, float, np.float32, np.float64, jnp.float64)[seed % 5]
        f = px.LeastSquaresLoss(*make_regression_data(seed))
        g = px.NormL1(scalar_type(5 + seed))
        return np.asarray(solver(f, g, tol=10.0 ** -(3 + seed % 7), max_iter=5000 + seed).x)

    solve(4)
    gc.collect()
    live_array_count = len(jax.live_arrays())
    with jax.no_tracing(True):
        assert all(solve(seed).any() for seed in range(10))
    gc.collect()
    assert len(jax.live_arrays()) <= live_array_count


def test_solve_path_does_not_retrace_for_same_shape():
    px.solve_path(px.LeastSquaresLoss(Y, X), px.NormL1())
    with jax.no_tracing(True):
        for seed in range(1, 5):
            f = px.LeastSquaresLoss(*make_regression_data(seed))
            path = px.solve_path(f, px.NormL1(), n_lams=90 + seed)
            assert path.converged.all()


def make_covariance_dataframe(S, names=NAMES):
    return pd.DataFrame(S, index=names, columns=names)


def test_dtrace_loss_aligns_dataframes_by_name():
    shuffled = list("cjabdihgef")
    D = SX
    expected = px.DTraceLoss(SX, SY).grad(D)
    shuffled_Sy = make_covariance_dataframe(SY).loc[shuffled, shuffled]
    assert_allclose(px.DTraceLoss(make_covariance_dataframe(SX), shuffled_Sy).grad(D), expected)
    Zx, Zy = (pd.DataFrame(np.linalg.cholesky(S).T, columns=NAMES) for S in (SX, SY))
    assert_allclose(px.DTraceLoss.from_factors(Zx, Zy[shuffled]).grad(D), expected)


@pytest.mark.parametrize("make_loss", [px.DTraceLoss, px.DTraceLoss.from_factors])
def test_dtrace_loss_raises_on_mismatched_dataframe_columns(make_loss):
    with pytest.raises(ValueError, match=r"'j'.*'other'"):
        make_loss(make_covariance_dataframe(SX), make_covariance_dataframe(SY, [*NAMES[:-1], "other"]))
    with pytest.raises(ValueError, match=r"repeats.*'a'"):
        make_loss(make_covariance_dataframe(SX), make_covariance_dataframe(SY, [*NAMES[:-1], "a"]))
    with pytest.raises(ValueError, match="'j'"):
        make_loss(make_covariance_dataframe(SX), make_covariance_dataframe(SY).assign(j="text"))


GLOBAL_STATE_SCRIPT = """
import sys
import jax
before = dict(jax.config.values)
import proxjax as px
assert px.solve(px.LeastSquaresLoss([3.0, 1.0], [[1, 0], [0, 1]]), px.NormL1(1.0)).converged
changed = {name for name, value in before.items() if jax.config.values[name] != value}
assert not changed, changed
loaded = {"sklearn", "pandas", "matplotlib", "networkx", "tqdm"} & sys.modules.keys()
assert not loaded, loaded
"""


def test_import_and_solve_keep_jax_config_and_load_no_extra():
    environment = {name: value for name, value in os.environ.items() if name != "JAX_ENABLE_X64"}
    command = [sys.executable, "-c", GLOBAL_STATE_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
