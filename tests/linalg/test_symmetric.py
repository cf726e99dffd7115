import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proxjax as px
from tests.oracles import soft_threshold

M = np.array([[1.0, 0.0, -2.0], [0.0, 0.0, 0.5], [-2.0, 0.5, 4.0]])


def make_iterate():
    return px.SymmetricSparseIterate.from_dense(M)


@pytest.mark.parametrize("p", [1, 2, 7])
def test_tril_index_is_column_major(p):
    for k, (r, c) in enumerate((i, j) for j in range(p) for i in range(j, p)):
        assert px.tril_index(p, r, c) == px.tril_index(p, c, r) == k
        assert px.tril_cartesian(p, k) == (r, c)


def test_tril_index_does_not_overflow_int32():
    p = 100_000
    r, c = np.sort(np.random.default_rng(0).integers(p, size=(2, 1000), dtype=np.int32), axis=0)[::-1]
    assert_array_equal(px.tril_cartesian(p, px.tril_index(p, r, c)), (r, c))
    assert px.tril_index(p, np.int32(p - 1), np.int32(p - 1)) == p * (p + 1) // 2 - 1


def test_tril_index_traced_matches_eager():
    k = np.arange(28)
    r, c = jax.jit(lambda k: px.tril_cartesian(7, k))(k)
    assert_array_equal((r, c), px.tril_cartesian(7, k))
    assert_array_equal(jax.jit(lambda r, c: px.tril_index(7, r, c))(c, r), k)


@pytest.mark.parametrize(
    "call",
    [
        lambda: px.tril_index(3, 3, 0),
        lambda: px.tril_index(3, 0, -1),
        lambda: px.tril_index(3, 0.5, 0),
        lambda: px.tril_cartesian(3, 6),
        lambda: make_iterate()[0, 3],
        lambda: make_iterate()[0],
    ],
)
def test_invalid_index_raises(call):
    with pytest.raises(IndexError):
        call()


def test_from_dense_stores_lower_triangle_nonzeros():
    D = make_iterate()
    assert_array_equal(D.values, [1, 0, -2, 0, 0.5, 4])
    assert_array_equal(D.active_coordinates(), [0, 2, 4, 5])
    assert (D.nnz, D.ncoordinates, D.shape) == (4, 6, (3, 3))
    assert (D[0, 2], D[2, 0], D[1, 1]) == (-2, -2, 0)
    assert_array_equal(D.to_dense(), M)
    assert px.SymmetricSparseIterate.zeros(3).nnz == 0


def test_mask_grows_in_arithmetic_and_shrinks_only_in_dropzeros():
    stepped = make_iterate() - make_iterate() / 4
    thresholded = px.NormL1(2.0).prox(stepped, 0.5)
    assert_allclose(thresholded.to_dense(), soft_threshold(0.75 * M, 1.0))
    assert (stepped.nnz, thresholded.nnz, thresholded.dropzeros().nnz) == (6, 6, 2)


def test_iterate_arithmetic_matches_dense():
    D = make_iterate()
    other = np.arange(9.0).reshape(3, 3)
    symmetric_part = (other + other.T) / 2
    assert_allclose((np.float64(2) * D + D * 3 - -D).to_dense(), 6 * M)
    assert_allclose((D - other).to_dense(), M - symmetric_part)
    assert_allclose((other - D).to_dense(), symmetric_part - M)


def test_l1_norm_counts_off_diagonal_entries_twice():
    assert px.NormL1(2.0)(make_iterate()) == 2 * np.abs(M).sum()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.SymmetricSparseIterate.from_dense(np.tri(3)), "must be symmetric"),
        (lambda: px.SymmetricSparseIterate.from_dense(np.eye(300) + np.eye(300, k=299)), r"M\[299, 0\] = 0"),
        (lambda: px.SymmetricSparseIterate.from_dense(np.ones((2, 3))), "square"),
        (lambda: px.SymmetricSparseIterate.zeros(0), "at least 1"),
        (lambda: px.SymmetricSparseIterate(np.ones(4), np.ones(4)), "length"),
        (lambda: make_iterate() - np.eye(4), "Cannot combine"),
        (lambda: make_iterate() * M, "scaled by a number"),
    ],
)
def test_iterate_raises_on_invalid_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
