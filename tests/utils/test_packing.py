"""Packed leaves are the same leaves."""

import numpy as np
import pytest

from proxjax.utils.compilation_cache import CachedProgram
from proxjax.utils.packing import MAX_PACKED_SIZE, PackedLayout

SHAPES = [(), (0,), (1,), (3, 0), (2, 3), (2, 1, 4), (MAX_PACKED_SIZE + 1,)]
DTYPES = [np.float64, np.float32, np.int32, np.bool_]


def make_leaves(seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(0, 9, rng.choice(np.array(SHAPES, object))) for _ in range(12)]
    return [np.asarray(array).astype(rng.choice(DTYPES), order=rng.choice(["C", "F"]))[()] for array in arrays]


def assert_leaves_equal(actual, expected):
    for actual_leaf, expected_leaf in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_leaf, expected_leaf, strict=True)


@pytest.mark.parametrize("seed", range(20))
def test_unpack_leaves_inverts_pack_leaves(seed):
    leaves = make_leaves(seed)
    layout = PackedLayout.from_leaves(leaves)
    assert_leaves_equal(layout.unpack_leaves(layout.pack_leaves(leaves)), leaves)


@pytest.mark.parametrize("seed", range(4))
def test_compiled_program_preserves_leaves(seed):
    leaves = make_leaves(seed)
    assert_leaves_equal(CachedProgram(lambda leaves: leaves[::-1])(leaves), leaves[::-1])


def test_pack_leaves_joins_only_small_arrays():
    large = np.zeros(MAX_PACKED_SIZE + 1)
    leaves = [np.ones(2), large, 2.0, np.float64(3.0)]
    joined, passed, scalar = PackedLayout.from_leaves(leaves).pack_leaves(leaves)
    np.testing.assert_array_equal(joined, [1.0, 1.0, 3.0])
    assert passed is large
    assert type(scalar) is float
