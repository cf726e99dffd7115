"""`compare_groups`."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import sparse, stats

from proxjax.networks import compare_edges, compare_groups, differential_network
from tests.networks.simulate import add_column_names


def make_data():
    """Return three groups in shuffled rows. Only "c" has the edge (g0, g1), and its batches confound g5 and g6."""
    rng = np.random.default_rng(0)
    (data,) = add_column_names(rng.standard_normal((900, 10)))
    data["group"] = rng.permutation(np.repeat(["c", "a", "b"], 300))
    data["batch"] = rng.choice(["u", "v"], 900)
    is_changed = data["group"] == "c"
    data.loc[is_changed, "g1"] = 0.6 * data["g0"] + 0.8 * data["g1"]
    data.loc[is_changed & (data["batch"] == "v"), ["g5", "g6"]] += 3
    return data


DATA = make_data()
VARIABLES = DATA.drop(columns=["group", "batch"])


@pytest.fixture(scope="module")
def result():
    return compare_groups(DATA, groupby="group", covariates="batch", fdr=0.02)


def test_compare_groups_compares_sorted_pairs(result):
    assert list(result.networks) == [("a", "b"), ("a", "c"), ("b", "c")]
    actual = result.edges[["group_x", "group_y", "source", "target", "change"]].to_numpy().tolist()
    assert actual == [["a", "c", "g0", "g1", "gained"], ["b", "c", "g0", "g1", "gained"]]
    assert "a − b: 0 edges; the smallest detectable change" in repr(result)


def test_compare_groups_puts_reference_first():
    actual = compare_groups(DATA, groupby="group", reference="c", covariates=["batch"], fdr=0.02)
    assert list(actual.networks) == [("c", "a"), ("c", "b")]
    assert actual.edges["change"].tolist() == ["lost", "lost"]


def test_compare_groups_corrects_over_all_comparisons():
    actual = compare_groups(VARIABLES, groupby=DATA["group"].to_numpy(), n_edges=3)
    groups = dict(list(VARIABLES.groupby(DATA["group"])))
    tests = pd.concat([compare_edges(groups[x], groups[y]).assign(group_x=x, group_y=y) for x, y in actual.networks])
    expected = actual.edges.iloc[:, :4].merge(tests.assign(qvalue=stats.false_discovery_control(tests["pvalue"])))
    np.testing.assert_allclose(actual.edges["qvalue"], expected["qvalue"])


def test_compare_groups_is_empty_for_many_identical_groups():
    tables = np.random.default_rng(0).standard_normal((10, 500, 10))
    assert sum(compare_groups(table, groupby=np.arange(500) % 5).edges.empty for table in tables) >= 9


def test_two_groups_match_differential_network():
    is_changed = DATA["group"] == "c"
    actual = compare_groups(VARIABLES, groupby=is_changed[::-1], scale="within").networks[False, True]
    expected = differential_network(VARIABLES[~is_changed], VARIABLES[is_changed], scale="within")
    pd.testing.assert_frame_equal(actual.edges, expected.edges)


def test_compare_groups_polars_matches_pandas(result):
    actual = compare_groups(pl.DataFrame(DATA.to_dict("list")), groupby="group", covariates=["batch"], fdr=0.02)
    pd.testing.assert_frame_equal(actual.edges, result.edges)


@pytest.mark.parametrize("layer", [None, "values"])
def test_compare_groups_anndata_matches_pandas(result, layer):
    matrix = sparse.csr_matrix(VARIABLES.to_numpy())
    annotations = DATA[["group", "batch"]].astype("category").rename(index=str)
    annotations["group"] = annotations["group"].cat.set_categories(["c", "unused", "b", "a"])
    data = pytest.importorskip("anndata").AnnData(
        0 * matrix if layer else matrix, obs=annotations, var=pd.DataFrame(index=VARIABLES.columns)
    )
    data.layers["values"] = matrix
    actual = compare_groups(data, groupby="group", covariates=["batch"], layer=layer, fdr=0.02)
    pd.testing.assert_frame_equal(actual.edges, result.edges)
    with pytest.raises(ValueError, match=r"no layer 'counts'.*\['values'\]"):
        compare_groups(data, groupby="group", layer="counts")


def test_plot_shares_one_layout():
    labels = DATA["group"].replace({"c": r"<b>$\bad{$"}).to_numpy()
    result = compare_groups(VARIABLES, groupby=labels)
    axes = result.plot(color_by="change")
    axes[0].figure.savefig(io.BytesIO(), format="svg")
    pyplot.close(axes[0].figure)
    assert [len(ax.lines) for ax in axes] == [len(net.edges) for net in result.networks.values()]
    for ax in axes[1:]:
        np.testing.assert_array_equal(ax.collections[0].get_offsets(), axes[0].collections[0].get_offsets())
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"groupby": "dose"}, r"groupby names \['dose'\]"),
        (DATA, {"groupby": ["a", "b"]}, "column name or 900 labels"),
        (DATA, {"covariates": ["age"]}, r"covariates names \['age'\]"),
        (DATA, {"covariates": DATA[["batch"]]}, "covariates must be names"),
        (DATA, {"covariates": None}, r"not real numbers: \['batch'\]"),
        (DATA, {"reference": "d"}, r"reference must be one of the groups \['a', 'b', 'c'\]"),
        (DATA, {"layer": "counts"}, "needs an AnnData"),
        (DATA.assign(group="a"), {}, "at least two groups"),
        (DATA.assign(group=DATA["group"].mask(DATA.index < 2)), {}, "no label for 2 rows"),
        (DATA.assign(group=DATA["group"].mask(DATA.index < 2, "d")), {}, "Group 'd' has too few rows"),
        (DATA.assign(g3=DATA["g3"].mask(DATA["group"] == "b", 0)), {}, r"Group 'b' has constant columns: \['g3'\]"),
    ],
)
def test_compare_groups_raises_on_invalid_input(data, options, message):
    with pytest.raises(ValueError, match=message):
        compare_groups(data, **({"groupby": "group", "covariates": "batch"} | options))
