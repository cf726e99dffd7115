"""`Composed` as a function and as terms of the splitting solver, against dense NumPy matrices."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import proxjax as px
from proxjax.linalg.banded_operator import BandedOperator

P = 80
rng = np.random.default_rng(0)
x = rng.standard_normal(P)
DENSE = rng.standard_normal((5, P))
SECOND_DIFFERENCE = np.diff(np.eye(P), 2, axis=0)
SCATTERED = rng.standard_normal((60, P)) * (rng.random((60, P)) < 0.03)
TALL_BANDED = np.eye(P + 4, P, -4) * x + np.eye(P + 4, P, 1)
MATRICES = [DENSE, SECOND_DIFFERENCE, SCATTERED, TALL_BANDED, np.zeros((2, P))]


def compute_bandwidth(matrix):
    rows, columns = np.nonzero(np.abs(matrix).T @ np.abs(matrix))
    return np.max(rows - columns, initial=0)


def get_operator(g):
    (term,) = g.split(jax.ShapeDtypeStruct((P,), float))
    return term.operator


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.coo_matrix, scipy.sparse.linalg.aslinearoperator])
@pytest.mark.parametrize("matrix", MATRICES, ids=["dense", "difference", "scattered", "tall", "zero"])
def test_matrix_products_and_bandwidth_match_numpy(matrix, convert):
    operator = get_operator(px.Composed(px.NormL1(), convert(matrix)))
    assert operator.bandwidth == compute_bandwidth(matrix)
    for v in (x, np.c_[x, x**2]):
        product, gram_product = jax.jit(lambda A, v: (A.apply(v), A.apply_adjoint(A.apply(v), v)))(operator, v)
        assert_allclose(product, matrix @ v, atol=1e-12)
        assert_allclose(gram_product, matrix.T @ matrix @ v, atol=1e-10)


def test_storage_format_depends_on_sparsity_pattern():
    dense, banded, scattered = (px.Composed(px.NormL1(), matrix).operator for matrix in MATRICES[:3])
    assert dense.design.is_dense
    assert isinstance(banded, BandedOperator)
    assert not scattered.design.is_dense


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: jnp.diff(x, 2), 2),
        (lambda x: (jnp.diff(x)[::-1], 1e6 * x), 1),
        (lambda x: jnp.convolve(x, np.ones(8), "valid"), 7),
        (lambda x: jnp.fft.irfft(jnp.fft.rfft(x, 2 * P) * jnp.fft.rfft(np.ones(3), 2 * P)), 2),
        (lambda x: 2 * x, 0),
        (lambda x: x - jnp.roll(x, 1), None),
        (jnp.cumsum, None),
    ],
)
def test_bandwidth_of_function(function, expected):
    assert get_operator(px.Composed(px.NormL1(), function)).bandwidth == expected


def test_bandwidth_of_traced_operators():
    bandwidths = []

    @jax.jit
    def record_bandwidths(g, kernel, indices):
        operators = [px.LinearOperator(jnp.convolve, kernel), lambda x: x[indices] - x[:3], lambda x: kernel[0] * x]
        penalties = [g, *(px.Composed(px.NormL1(), operator) for operator in operators)]
        bandwidths.extend(get_operator(penalty).bandwidth for penalty in penalties)

    nested = px.Composed(px.Composed(px.NormL1(), jnp.diff), SECOND_DIFFERENCE)
    record_bandwidths(nested, np.ones(5), np.arange(3))
    assert bandwidths == [3, 4, None, 0]


def test_nested_terms_with_offsets_match_numpy():
    inner_offset = rng.standard_normal(5)
    g = px.Composed(px.Composed(px.NormL1(2.0), DENSE, inner_offset), jnp.cumsum, offset=0.5)
    matrix, offset = DENSE @ np.tri(P), DENSE @ np.full(P, 0.5) + inner_offset
    (term,) = g.split(x)
    u = matrix @ x
    assert_allclose([g(x), term.penalty(term.operator.apply(x) + term.offset)], 2 * np.abs(u + offset).sum())
    assert_allclose(term.operator.apply_adjoint(u, x), matrix.T @ u)
    assert g.lam == 2
    assert_allclose(g.with_lam(4.0)(x), 2 * g(x))


def test_dataframe_is_aligned_by_labels():
    A = pd.DataFrame([[1.0, 2.0, 0.0], [0.0, 1.0, -3.0]], index=["first", "second"], columns=["c", "a", "b"])
    weights, offset = pd.Series({"second": 10.0, "first": 1.0}), pd.Series({"second": 0.5, "first": 0.0})
    g = px.Composed(px.NormL1(1.0, weights), A, offset)
    assert_allclose(g.align_to_columns(["a", "b", "c"])([1.0, 2.0, 4.0]), 6 + 10 * 4.5)
    with pytest.raises(ValueError, match=r"labels of A do not match.*missing labels: \['d'\]"):
        g.align_to_columns(["a", "b", "d"])


def test_value_keeps_float64_without_x64():
    with jax.enable_x64(False):
        for matrix in MATRICES[:3]:
            g = pickle.loads(pickle.dumps(px.Composed(px.NormL1(), matrix)))
            assert_allclose(g(x), np.abs(matrix @ x).sum(), rtol=1e-13)
            assert g(jnp.asarray(x)).dtype == np.float32


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (px.Composed(px.NormL1(), DENSE.T), rf"A has shape \({P}, 5\), so the variable must have shape \(5,\)"),
        (px.Composed(px.NormL1(1.0, np.ones(P)), DENSE), r"inner penalty is Ax: weights has shape"),
        (px.Composed(px.NormL1(), DENSE, np.ones(P)), r"offset has shape .* but Ax has shape \(5,\)"),
        (px.Composed(px.NormL1(), px.LinearOperator(jnp.diff, input_shape=3)), r"input_shape \(3,\)"),
        (px.Composed(px.NormL1(), lambda x: x + 1e-9), "does not map zero to zero.*offset"),
        (px.Composed(px.NormL1(), lambda x: x[:0]), r"at least one value, but Ax has shape \(0,\)"),
        (px.Composed(px.NormL1(), jnp.abs), "must be a linear function"),
        (px.Composed(px.NormL1(), jnp.sort), "must be a linear function"),
        (px.Composed(px.NormL1(), lambda x: jnp.clip(x, -255, 255)), "must be a linear function"),
        (px.Composed(px.NormL1(), jnp.fft.fft), r"complex numbers.*jnp.stack\(\[z.real, z.imag\]"),
    ],
)
def test_invalid_operator_raises(g, message):
    with pytest.raises(ValueError, match=message):
        px.solve(px.LeastSquaresLoss(x), g)


def test_traced_affine_function_raises():
    with pytest.raises(ValueError, match="does not map zero to zero"):
        jax.jit(lambda c: px.solve(px.LeastSquaresLoss(x), px.Composed(px.NormL1(), lambda x: x - c)))(x)


@pytest.mark.parametrize(
    ("A", "message"),
    [
        (x, "A must have 2 dimension"),
        (np.nan * DENSE, "A has 400 NaN"),
        (scipy.sparse.csr_array([[np.inf]]), "A has 1 NaN"),
        (scipy.sparse.linalg.LinearOperator((10**5, 10**5), np.negative), "too large to convert.*jax.numpy"),
    ],
)
def test_invalid_matrix_raises(A, message):
    with pytest.raises(ValueError, match=message):
        px.Composed(px.NormL1(), A)


def test_prox_raises():
    with pytest.raises(TypeError, match=r"Composed\(NormL1, A\) has no prox.*Use solve"):
        px.Composed(px.NormL1(), DENSE).prox(x, 1.0)
