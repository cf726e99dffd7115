"""The default analysis on data that are not Gaussian."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from benchmarks.planted_edges import count_false_edges, get_pairs, plant_edges, split_group
from proxjax.networks import differential_network
from tests.networks.simulate import add_column_names, load_tumor_groups, make_groups, make_heavy_tailed_group

BENIGN, MALIGNANT = load_tumor_groups()


@pytest.mark.parametrize(
    ("table", "min_recall"), [(make_heavy_tailed_group(p=30), 0.85), (datasets.load_breast_cancer().data, 0.65)]
)
def test_default_finds_planted_edges(table, min_recall):
    found_count = false_count = reported_count = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, Y = split_group(table, rng)
        Y, planted = plant_edges(Y, rng)
        reported = get_pairs(differential_network(X, Y).edges)
        found_count += len(reported & planted)
        false_count += count_false_edges(reported, planted)
        reported_count += len(reported)
    assert found_count >= min_recall * 6 * 5
    assert false_count <= 0.12 * reported_count


@pytest.mark.parametrize("fraction", [1 / 2, 1 / 6])
def test_default_is_empty_on_halves_of_one_group(fraction):
    rng = np.random.default_rng(0)
    distortions = 5 * ["none", "outlier", "counts", "zeros"]
    networks = [differential_network(*split_group(BENIGN, rng, fraction, distortion)) for distortion in distortions]
    assert sum(net.edges.empty for net in networks) >= 18


def test_default_finds_many_edges_between_different_heavy_tailed_groups():
    latent = np.random.default_rng(0).standard_normal((2, 2000, 10))
    latent[1, :, 1:] = (latent[1, :, 1:] + latent[1, :, :-1]) / 2**0.5
    X, Y = np.where(latent > 0.5, np.exp(3 * latent), 0)
    assert get_pairs(differential_network(X, Y).edges) >= {(k, k + 1) for k in range(9)}


def test_default_is_invariant_to_seed_and_order():
    X, Y = add_column_names(BENIGN, MALIGNANT)
    expected = differential_network(X, Y)
    assert len(expected.edges) > 1
    pd.testing.assert_frame_equal(differential_network(X, Y, random_state=5).edges, expected.edges, check_exact=True)
    order = np.random.default_rng(0).permutation(10)
    shuffled = differential_network(X.iloc[::-1, order], Y.sample(frac=1, random_state=0))
    np.testing.assert_allclose(shuffled.delta.toarray(), expected.delta.toarray()[np.ix_(order, order)], rtol=1e-6)
    np.testing.assert_allclose(differential_network(Y, X).delta.toarray(), -expected.delta.toarray(), rtol=1e-6)


def test_default_delta_has_units_of_data():
    X, Y, true_delta = make_groups(sizes=(20_000, 20_000))
    units = np.logspace(-2, 2, 10)
    delta = differential_network(X * units, Y * units).delta.toarray()
    np.testing.assert_allclose(delta * np.outer(units, units), true_delta, atol=0.06)


def test_larger_fdr_selects_more_edges():
    X, Y, _ = make_groups(sizes=(200, 200), n_changed=8)
    strict = get_pairs(differential_network(X, Y, fdr=0.01).edges)
    assert strict < get_pairs(differential_network(X, Y, fdr=0.5).edges)


def test_default_respects_zero_and_infinite_weights():
    X, Y, true_delta = make_groups()
    excluded = min(get_pairs(true_delta))
    forced = min(get_pairs(true_delta == 0))
    weights = np.ones((10, 10))
    weights[excluded] = weights[excluded[::-1]] = np.inf
    weights[forced] = weights[forced[::-1]] = 0
    reported = get_pairs(differential_network(X, Y, weights=weights).edges)
    assert forced in reported
    assert excluded not in reported


def test_covariates_create_no_edges_between_sparse_columns():
    rng = np.random.default_rng(0)
    X, Y = split_group(make_heavy_tailed_group(), rng)
    assert differential_network(X, Y, covariates=tuple(rng.standard_normal((2, 500)))).edges.empty


def test_empty_network_reports_change_that_it_would_detect():
    rng = np.random.default_rng(0)
    empty = differential_network(*rng.standard_normal((2, 200, 10)))
    assert f"smallest detectable change of a partial correlation is about {empty.detectable_change:.2g}" in repr(empty)
    detection_count = 0
    for X, Y in rng.standard_normal((40, 2, 200, 10)):
        Y[:, 1] = empty.detectable_change * Y[:, 0] + np.sqrt(1 - empty.detectable_change**2) * Y[:, 1]
        detection_count += (0, 1) in get_pairs(differential_network(X, Y).edges)
    assert 0.6 * 40 <= detection_count < 40


def test_nearly_collinear_columns_get_shrinkage():
    table, labels = datasets.load_breast_cancer(return_X_y=True)
    net = differential_network(table[labels == 1], table[labels == 0])
    assert "shrinkage = 0.05" in repr(net)
    pd.testing.assert_frame_equal(
        net.edges, differential_network(table[labels == 1], table[labels == 0], shrinkage=0.05).edges
    )
    assert "shrinkage" not in repr(differential_network(*make_groups()[:2]))
