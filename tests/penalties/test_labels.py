"""Alignment of Series and DataFrame parameters with the columns of X."""

import pickle

import chex
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import proxjax as px
from proxjax.core.solver_penalty import resolve_penalty

COLUMNS = ["a", "b", "c", "d"]
SHUFFLED = ["c", "a", "d", "b"]
WEIGHTS = pd.Series([0.0, 1, 2, np.inf], COLUMNS)
GROUPS = pd.Series(["y", "x", "y", "z"], COLUMNS)
LOWER = pd.Series([-4.0, 1, 2, 5], COLUMNS)

# Each function builds a penalty from Series that `convert` has transformed.
BUILDERS = {
    "NormL1": lambda convert: px.NormL1(1, convert(WEIGHTS)),
    "ElasticNet": lambda convert: px.ElasticNet(1, 0.5, convert(WEIGHTS)),
    "SqrNormL2": lambda convert: px.SqrNormL2(1, convert(WEIGHTS)),
    "MCP": lambda convert: px.MCP(1, 3, convert(WEIGHTS)),
    "SCAD": lambda convert: px.SCAD(1, 3, convert(WEIGHTS)),
    "NormL0": lambda convert: px.NormL0(1, convert(WEIGHTS)),
    "RowNormL2": lambda convert: px.RowNormL2(1, convert(WEIGHTS)),
    "PairwiseFused": lambda convert: px.PairwiseFused(1, 1, convert(WEIGHTS)),
    "GroupNormL2": lambda convert: px.GroupNormL2(1, convert(GROUPS), [1, 2, 3]),
    "GroupMCP": lambda convert: px.GroupMCP(1, 3, convert(GROUPS)),
    "GroupSCAD": lambda convert: px.GroupSCAD(1, 3, convert(GROUPS)),
    "SparseGroup": lambda convert: px.SparseGroup(1, 0.5, convert(GROUPS), l1_weights=convert(WEIGHTS)),
    "IndBox": lambda convert: px.IndBox(convert(LOWER), convert(LOWER + 1)),
    "IndBox-one-labeled": lambda convert: px.IndBox(convert(LOWER), LOWER.to_numpy() + 1),
    "pytree": lambda convert: resolve_penalty({"w": px.NormL1(1, convert(WEIGHTS)), "b": px.ZeroFunction()}),
}


def assert_same_penalty(actual, expected):
    """Check the leaves and the structure. Equal structures share one compilation."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    chex.assert_trees_all_equal(actual, expected)


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_align_to_columns_matches_positional_parameters(build):
    labeled = pickle.loads(pickle.dumps(build(lambda series: series[SHUFFLED])))
    assert_same_penalty(labeled.align_to_columns(COLUMNS), build(np.asarray))


@pytest.mark.parametrize("column_names", [None, pd.RangeIndex(4), [0, 1, 2, 3]])
def test_align_to_columns_is_positional_without_column_names(column_names):
    weights = WEIGHTS[SHUFFLED]
    assert_same_penalty(px.NormL1(1, weights).align_to_columns(column_names), px.NormL1(1, weights.to_numpy()))


@pytest.mark.parametrize("series_type", [pd.Series, pl.Series])
def test_align_to_columns_is_positional_without_index(series_type):
    g = px.NormL1(1, series_type(WEIGHTS.to_numpy()))
    assert_same_penalty(g.align_to_columns(SHUFFLED), px.NormL1(1, WEIGHTS.to_numpy()))


def test_align_to_columns_matches_integer_labels():
    g = px.NormL1(1, pd.Series([3.0, 1, 2]).sort_values())
    assert g.align_to_columns([0, 1, 2]).weights.tolist() == [3, 1, 2]


def test_align_to_columns_works_under_jit():
    aligned = jax.jit(lambda g: g.align_to_columns(COLUMNS))(px.NormL1(1, WEIGHTS[SHUFFLED]))
    np.testing.assert_array_equal(aligned.weights, WEIGHTS)


@pytest.mark.parametrize(
    ("index", "columns", "message"),
    [
        (["a", "b", "c"], COLUMNS, r"weights do not match the column names \(missing labels: \['d'\]\)"),
        ([*COLUMNS, "e"], COLUMNS, r"\(extra labels: \['e'\]\)"),
        (["a", "a", "c", "e"], COLUMNS, r"missing labels: \['b', 'd'\]; extra .*'e'.*duplicate labels: \['a'\]"),
        (["a", "b"], ["a", "b", "b"], r"duplicates among the column names: \['b'\]"),
    ],
)
def test_align_to_columns_raises_on_mismatched_labels(index, columns, message):
    with pytest.raises(ValueError, match=message):
        px.NormL1(1, pd.Series(1.0, index)).align_to_columns(columns)


def test_align_to_columns_validates_order_of_aligned_bounds():
    g = px.IndBox(pd.Series([0, 2], ["a", "b"]), pd.Series([1, 3], ["b", "a"]))
    with pytest.raises(ValueError, match="lower must be at most upper"):
        g.align_to_columns(["a", "b"])


def test_align_to_columns_aligns_both_axes_of_square_dataframe():
    weights = pd.DataFrame(np.add.outer(np.arange(4.0), np.arange(4.0)) ** 2, COLUMNS, COLUMNS)
    shuffled = weights.loc[SHUFFLED, SHUFFLED]
    polars_weights = pl.DataFrame(shuffled.to_numpy(), SHUFFLED, orient="row")
    for labeled in (weights.loc[SHUFFLED, COLUMNS[::-1]], shuffled.reset_index(drop=True), polars_weights):
        assert_same_penalty(px.NormL1(1, labeled).align_to_columns(COLUMNS), px.NormL1(1, weights.to_numpy()))
    with pytest.raises(ValueError, match=r"missing labels: \['a'\]; extra labels: \['e'\]"):
        px.NormL1(1, weights.rename(columns={"a": "e"})).align_to_columns(COLUMNS)


def test_align_to_columns_keeps_order_of_responses():
    weights = pd.DataFrame(np.arange(8.0).reshape(4, 2), COLUMNS, ["second", "first"])
    np.testing.assert_array_equal(px.NormL1(1, weights.loc[SHUFFLED]).align_to_columns(COLUMNS).weights, weights)


def test_replace_drops_labels_of_replaced_field_only():
    g = px.NormL1(1, WEIGHTS[SHUFFLED])
    assert g.replace(weights=np.arange(4.0)).align_to_columns(COLUMNS).weights.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(g.with_lam(2.0).align_to_columns(COLUMNS).weights, WEIGHTS)


def test_group_weights_series_is_aligned_with_group_labels():
    weights = pd.Series({"z": 3.0, "x": 1.0, "y": 2.0})
    assert px.GroupNormL2(1, GROUPS, weights).weights.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"group labels \(missing labels: \['z'\]; extra labels: \['w'\]\)"):
        px.GroupNormL2(1, GROUPS, weights.rename({"z": "w"}))


def test_group_weights_series_is_aligned_with_traced_group_labels():
    weights = pd.Series({9: 3.0, -1: 1.0, 7: 2.0})
    actual = jax.jit(lambda groups: px.GroupNormL2(1, groups, weights).weights)(np.array([7, -1, 7, 9]))
    assert actual.tolist() == [1, 2, 3]


def test_solvers_align_weights_with_dataframe_columns():
    f = px.LeastSquaresLoss(np.full(4, 3.0), pd.DataFrame(np.eye(4), columns=COLUMNS))
    g = px.NormL1(1, WEIGHTS[SHUFFLED])
    np.testing.assert_allclose(px.solve(f, g).x, [3, 2, 1, 0], atol=1e-5)
    np.testing.assert_allclose(px.solve_path(f, g, [2.0]).x, [[3, 1, 0, 0]], atol=1e-5)
    np.testing.assert_allclose(px.lambda_max(f, g), 3)


def test_solve_aligns_weights_of_symmetric_variable():
    samples = np.random.default_rng(0).standard_normal((2, 30, 4))
    Sx, Sy = (pd.DataFrame(sample, columns=COLUMNS).cov() for sample in samples)
    weights = pd.DataFrame(np.inf, COLUMNS, COLUMNS)
    weights.loc["a", "b"] = weights.loc["b", "a"] = 0
    solution = px.solve(px.DTraceLoss(Sx, Sy), px.NormL1(1, weights.loc[SHUFFLED, SHUFFLED]))
    assert np.argwhere(np.asarray(solution.x)).tolist() == [[0, 1], [1, 0]]
