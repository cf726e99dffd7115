import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from proxjax.utils import tree_math
from proxjax.utils.control_flow import run_if


def test_reductions_cover_every_leaf():
    tree = {"u": np.array([1.0, -4.0]), "v": np.array(3.0), "empty": np.zeros(0)}
    assert tree_math.sum_leaves(tree) == 0
    assert tree_math.vdot(tree, tree) == 26
    assert tree_math.max_abs(tree) == 4


@pytest.mark.parametrize("size", [3, 5000])
def test_max_abs_propagates_nan(size):
    for nan_index in (0, size // 2, size - 1):
        leaf = np.where(np.arange(size) == nan_index, np.nan, 1)
        assert np.isnan(tree_math.max_abs([leaf, np.ones(3)]))


def test_cast_preserves_integer_and_boolean_leaves():
    cast = tree_math.cast([1.0, np.ones(2), np.arange(2, dtype=np.int32), np.ones(2, bool)], np.float32)
    assert [leaf.dtype for leaf in cast] == [np.float32, np.float32, np.int32, bool]


def test_run_if_under_vmap_updates_only_selected_elements():
    doubled = jax.vmap(lambda predicate, x: run_if(predicate, lambda x: 2 * x, x))(np.array([True, False]), np.ones(2))
    assert_array_equal(doubled, [2, 1])
