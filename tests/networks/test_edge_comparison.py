"""`compare_edges`, and the test results in `edges`."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.planted_edges import get_pairs, simulate_gaussian_groups, split_group
from proxjax.networks import compare_edges, differential_network, edge_comparison, edge_tests
from tests.networks.simulate import load_tumor_groups, make_groups, make_heavy_tailed_group, make_wide_groups

X, Y, _ = make_groups()
SHARED_COLUMNS = ["source", "target", "partial_correlation_x", "partial_correlation_y", "qvalue"]


def compute_partial_correlations(precision):
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))


def test_compare_edges_matches_inverse_covariance_in_large_samples():
    first, second, _ = make_groups(sizes=(20_000, 10_000))
    table = compare_edges(np.exp(first), second)
    expected_x, expected_y = (
        compute_partial_correlations(np.linalg.inv(np.cov(group.T)))[table["source"], table["target"]]
        for group in (first, second)
    )
    np.testing.assert_allclose(table["partial_correlation_x"], expected_x, atol=0.005)
    np.testing.assert_allclose(table["partial_correlation_y"], expected_y, atol=0.005)
    expected_errors = np.sqrt((1 - expected_x**2) ** 2 / 20_000 + (1 - expected_y**2) ** 2 / 10_000)
    np.testing.assert_allclose(table["standard_error"], expected_errors, rtol=0.1)


def test_compare_edges_columns_are_consistent():
    table = compare_edges(X, Y, confidence=0.9)
    assert table.columns.tolist() == [
        *SHARED_COLUMNS[:4],
        *["difference", "standard_error", "ci_lower", "ci_upper", "pvalue", "qvalue"],
    ]
    assert get_pairs(table) == get_pairs(np.ones((10, 10)))
    assert table["pvalue"].is_monotonic_increasing
    np.testing.assert_allclose(table["difference"], table["partial_correlation_x"] - table["partial_correlation_y"])
    np.testing.assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))
    np.testing.assert_array_equal(table["ci_lower"] * table["ci_upper"] > 0, table["pvalue"] < 0.1)


@pytest.mark.parametrize(("p", "sizes"), [(30, (500, 500)), (30, (100, 500)), (100, (80, 80))])
def test_compare_edges_controls_coverage_and_false_discovery_rate(p, sizes):
    coverages = []
    false_fractions = []
    for seed in range(15):
        first, second, precision_x, precision_y = simulate_gaussian_groups("chain", p, sizes, 10, seed)
        table = compare_edges(first, second)
        differences = compute_partial_correlations(precision_x) - compute_partial_correlations(precision_y)
        expected = differences[table["source"], table["target"]]
        coverages.append(np.mean((table["ci_lower"] <= expected) & (expected <= table["ci_upper"])))
        is_discovery = table["qvalue"] <= 0.1
        false_fractions.append(np.sum(is_discovery & (expected == 0)) / max(is_discovery.sum(), 1))
    assert 0.93 <= np.mean(coverages) <= 0.98
    assert np.mean(false_fractions) <= 0.1 + 2 * stats.sem(false_fractions)


@pytest.mark.parametrize("table", [load_tumor_groups()[0], make_heavy_tailed_group()])
@pytest.mark.parametrize("fraction", [1 / 2, 1 / 6])
def test_compare_edges_null_pvalues_are_calibrated(table, fraction):
    rng = np.random.default_rng(0)
    pvalues = pd.concat([compare_edges(*split_group(table, rng, fraction))["pvalue"] for _ in range(30)])
    assert 0.02 <= (pvalues < 0.05).mean() <= 0.07


def test_compare_edges_removes_covariate_effects():
    first, second, _ = make_groups(n_changed=0)
    batch = np.arange(500) % 2
    second[:, [2, 7]] += 3 * batch[:, None]
    assert (2, 7) in get_pairs(compare_edges(first, second, max_qvalue=0.01))
    assert compare_edges(first, second, covariates=(None, batch), max_qvalue=0.01).empty


def test_compare_edges_filtered_table_matches_full_table(monkeypatch):
    first, second = make_wide_groups()
    expected = compare_edges(first, second).query("qvalue <= 0.1")
    monkeypatch.setattr(edge_comparison, "_MAX_STORED_PAIR_COUNT", 1000)
    actual = compare_edges(first, second)
    assert get_pairs(actual) >= {(0, 1), (2, 3)}
    assert actual.attrs == {"n_pairs": 300 * 299 // 2, "max_qvalue": 0.1}
    pd.testing.assert_frame_equal(actual, expected)


def test_compare_edges_handles_duplicated_and_single_columns():
    table = compare_edges(X[:, [0, 0, 1]], Y[:, [0, 0, 1]]).set_index(["source", "target"])
    assert np.isfinite(table).all(axis=None)
    assert table.loc[(0, 1), "pvalue"] == 1
    assert compare_edges(X[:, :1], Y[:, :1]).empty


def test_compare_edges_is_independent_of_x64_flag():
    with jax.enable_x64(False):
        actual = compare_edges(X, Y)
    pd.testing.assert_frame_equal(actual, compare_edges(X, Y), check_exact=True)


@pytest.mark.parametrize("options", [{"confidence": 95}, {"max_qvalue": 0}])
def test_compare_edges_raises_on_invalid_probability(options):
    with pytest.raises(ValueError, match=rf"{next(iter(options))} must be in \(0, 1\)"):
        compare_edges(X, Y, **options)


@pytest.mark.parametrize("options", [{}, {"n_edges": 12}])
def test_network_edges_match_compare_edges(options):
    edges = differential_network(X, Y, **options).edges
    expected = edges[["source", "target"]].merge(compare_edges(X, Y))
    pd.testing.assert_frame_equal(edges[SHARED_COLUMNS], expected[SHARED_COLUMNS])


def test_network_qvalues_are_upper_bounds_with_many_variables(monkeypatch):
    monkeypatch.setattr(edge_tests, "_MAX_EXHAUSTIVE_VARIABLE_COUNT", 5)
    edges = differential_network(X, Y, n_edges=3).edges
    expected = edges[["source", "target"]].merge(compare_edges(X, Y))
    np.testing.assert_allclose(edges["partial_correlation_x"], expected["partial_correlation_x"], atol=1e-6)
    padded_pvalues = np.pad(expected["pvalue"], (0, 45 - len(edges)), constant_values=1)
    np.testing.assert_allclose(edges["qvalue"], stats.false_discovery_control(padded_pvalues)[: len(edges)], rtol=1e-4)


def test_network_edges_classify_changes():
    correlations = {"gained": (0, 0.5), "lost": (-0.5, 0), "reversed": (0.4, -0.4), "stronger": (-0.3, -0.7)}
    correlations["weaker"] = (0.7, 0.3)
    groups = np.random.default_rng(0).standard_normal((2, 1000, 10))
    for index, values in enumerate(correlations.values()):
        for group, value in zip(groups, values, strict=True):
            group[:, 2 * index + 1] = value * group[:, 2 * index] + np.sqrt(1 - value**2) * group[:, 2 * index + 1]
    changes = differential_network(*groups).edges.set_index(["source", "target"])["change"]
    assert [changes[2 * index, 2 * index + 1] for index in range(5)] == list(correlations)
