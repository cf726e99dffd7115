"""Tables, graphs, summaries and figures."""

import inspect
import io
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure

from benchmarks.planted_edges import get_pairs
from proxjax.networks import DifferentialNetwork, GroupComparison, differential_network
from tests.networks.simulate import make_groups

NAMES = [rf"<b>{k}</b> $\bad{{$" for k in range(10)]
X, Y = (pd.DataFrame(table, columns=NAMES) for table in make_groups()[:2])
GROUPS = ("<i>ill</i>", r"$\well{$")
PLOTS = ["plot", "plot_path", "plot_cv"]


@pytest.fixture(scope="module")
def net():
    return differential_network(X, Y, group_names=GROUPS)


def render_plot(method, **options):
    ax = Figure().subplots()
    assert method(ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")  # Names that were parsed as mathtext would raise here.
    return ax


def test_nodes_and_hubs_match_delta():
    net = differential_network(X, 1.2 * Y, 0.1)
    delta, hubs = net.delta.toarray(), net.hubs(3)
    assert net.nodes.index.tolist() == NAMES
    assert delta.diagonal().any()
    np.testing.assert_array_equal(net.nodes["diagonal_change"], delta.diagonal())
    np.testing.assert_array_equal(net.nodes["degree"], np.count_nonzero(delta, axis=0) - (delta.diagonal() != 0))
    assert hubs["degree"].tolist() == sorted(net.nodes["degree"], reverse=True)[:3]
    is_incident = net.edges[["source", "target"]].eq(hubs.index[0]).any(axis=1)
    assert hubs["strength"].iloc[0] == pytest.approx(net.edges["strength"][is_incident].sum())


def test_to_networkx_has_node_and_edge_attributes(net):
    graph, edge = net.to_networkx(), net.edges.iloc[0]
    assert list(graph) == NAMES
    assert dict(graph.degree) == dict(graph.nodes(data="degree")) == net.nodes["degree"].to_dict()
    assert graph.edges[edge["source"], edge["target"]] == edge.iloc[2:].to_dict()


def test_repr_html_escapes_names(net):
    assert f"{len(net.edges)} edges" in repr(net)
    assert net.edges["source"][0] in repr(net)
    page = net._repr_html_()
    assert "<b>" not in page
    assert "<i>" not in page
    assert "&lt;b&gt;" in page


def test_path_ends_at_network(net):
    path, edges = net.path, net.edges
    assert path.index.is_monotonic_decreasing
    assert path.index[-1] == net.lam
    assert not path.iloc[0].any()
    assert set(path.columns[path.iloc[-1] != 0]) == get_pairs(edges)
    standardized = edges["delta_penalized"] * edges["strength"] / edges["delta"].abs()
    np.testing.assert_allclose(path.iloc[-1][list(zip(edges["source"], edges["target"], strict=True))], standardized)


@pytest.mark.parametrize("method", PLOTS[:2])
def test_plot_legend_describes_sign_colors(method):
    first, second = np.random.default_rng(0).standard_normal((2, 500, 10))
    second[:, 1] = (second[:, 0] + second[:, 1]) / 2**0.5
    net = differential_network(first, second, n_edges=1, group_names=("ill", "well"))
    ax = render_plot(getattr(net, method))
    positive = ax.get_legend().legend_handles[0]
    assert net.edges["delta"][0] > 0
    assert positive.get_label() == "delta > 0: the dependence is more positive in well than in ill"
    assert sum(same_color(line.get_color(), positive.get_color()) for line in ax.lines) == 1


@pytest.mark.parametrize(("method", "selection"), [*itertools.product(PLOTS[:2], ["fdr", "cv"]), ("plot_cv", "cv")])
def test_plots_render_special_names_and_empty_networks(method, selection):
    net = differential_network(X, Y, group_names=GROUPS, selection=selection)
    assert render_plot(getattr(net, method)).lines
    for groups in ((X, X), make_groups(n_changed=0)[:2]):
        empty = differential_network(*groups, selection=selection)
        assert empty.edges.empty
        assert empty.hubs().empty
        assert render_plot(getattr(empty, method)).get_legend()


def test_plot_layout_is_deterministic():
    net = differential_network(X, Y, n_edges=20)
    first, again, other = (render_plot(net.plot, random_state=seed).collections[0].get_offsets() for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_plot_title_reports_truncation(net):
    assert f"the 3 strongest of {len(net.edges)} edges" in render_plot(net.plot, max_edges=3).get_title()


def test_plot_cv_raises_without_cv(net):
    with pytest.raises(ValueError, match=r'not cross-validated.*selection="cv"'):
        net.plot_cv()


def test_network_survives_pickle_round_trip(net):
    copy = pickle.loads(pickle.dumps(differential_network(X, Y, group_names=GROUPS)))
    assert repr(copy) == repr(net)
    pd.testing.assert_frame_equal(copy.path, net.path)


def test_plot_colors_edges_by_change(net):
    ax = render_plot(net.plot, color_by="change")
    colors = {handle.get_label(): handle.get_color() for handle in ax.get_legend().legend_handles}
    assert len(set(colors.values())) == 5
    assert [line.get_color() for line in ax.lines] == [colors[change] for change in net.edges["change"]]


def test_plot_raises_on_invalid_color_by(net):
    with pytest.raises(ValueError, match="color_by must be one of"):
        net.plot(color_by="delta")
    with pytest.raises(ValueError, match="needs tested edges"):
        differential_network(X.cov(), Y.cov(), n_edges=2, covariances=True).plot(color_by="change")


@pytest.mark.parametrize("cls", [DifferentialNetwork, GroupComparison])
def test_public_methods_have_inspectable_signatures(cls):
    methods = inspect.getmembers(cls, inspect.isfunction)
    assert all("self" in inspect.signature(method).parameters for name, method in methods if not name.startswith("_"))
