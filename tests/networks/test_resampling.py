import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.planted_edges import get_pairs, split_group
from proxjax import ConvergenceWarning
from proxjax.networks import (
    cross_validation,
    differential_network,
    permutation,
    permutation_test,
    stability,
    stability_selection,
)
from proxjax.utils.progress import show_progress
from tests.networks.simulate import (
    add_column_names,
    compute_pooled_covariances,
    load_tumor_groups,
    make_groups,
    make_heavy_tailed_group,
)

X, Y, TRUE_DELTA = make_groups(sizes=(1000, 1000))


@pytest.mark.parametrize("selection", ["fdr", "cv"])
def test_stability_selection_ranks_true_edges_first(selection):
    net = differential_network(X, Y, selection=selection)
    stable = stability_selection(X, Y, n_resamples=30, selection=selection)
    assert stable.attrs == {"lam": net.lam, "n_resamples": 30, "n_failed": 0, "n_unbounded": 0}
    assert get_pairs(stable.head(4)) == get_pairs(TRUE_DELTA)
    assert stable["frequency"].is_monotonic_decreasing
    assert net.edges.merge(stable)["frequency"].head(4).min() >= 0.8


def test_stability_selection_matches_separate_fits():
    first, second = add_column_names(X, Y)
    rng, edge_tables = np.random.default_rng(5), []
    for _ in range(10):
        halves = [table.iloc[rng.permutation(1000)[:500]] for table in (first, second)]
        edge_tables.append(differential_network(*halves, 0.1, scale="within").edges)
    expected = pd.concat(edge_tables).value_counts(["source", "target"]) / 10
    stable = stability_selection(first, second, 0.1, random_state=5, n_resamples=10, scale="within")
    assert stable.set_index(["source", "target"])["frequency"].to_dict() == expected.to_dict()


def test_stability_selection_with_n_edges():
    assert stability_selection(X, Y, n_edges=6, n_resamples=5)["frequency"].sum() == pytest.approx(6)


def test_stability_selection_counts_unbounded_fits():
    first, second = np.random.default_rng(0).standard_normal((2, 10, 10))
    with pytest.warns(ConvergenceWarning, match="of 20 half-samples selected nothing") as caught:
        stable = stability_selection(first, second, 1.2, n_resamples=20)
    assert len(caught) == 1
    assert 0 < stable.attrs["n_unbounded"] <= stable.attrs["n_failed"] < 20
    assert stable["frequency"].max() <= 1 - stable.attrs["n_failed"] / 20


def test_stability_selection_empty_result_merges_with_edges():
    first, second = add_column_names(X, Y)
    stable = stability_selection(first, second, 10.0, n_resamples=2)
    assert stable.empty
    assert differential_network(first, second, 0.1).edges.merge(stable, how="left")["frequency"].isna().all()


def test_permutation_test_statistic_is_lambda_max():
    Sx, Sy, _ = compute_pooled_covariances(X, Y)
    test = permutation_test(X, Y, 49)
    assert test.statistic == pytest.approx(np.abs(Sx - Sy).max())
    assert test.pvalue == 1 / 50


def test_permutation_test_pvalue_is_deterministic():
    first, second, _ = make_groups(n_changed=0)
    test, again, other = (permutation_test(first, second, 49, seed) for seed in (1, 1, 2))
    assert test.pvalue == (1 + np.sum(test.null_distribution >= test.statistic)) / 50
    np.testing.assert_array_equal(test.null_distribution, again.null_distribution)
    assert not np.array_equal(test.null_distribution, other.null_distribution)
    assert permutation_test(first, first, 9).pvalue == 1


@pytest.mark.parametrize(("scale", "scale_factor"), [("pooled", 1), ("within", 3)])
def test_permutation_test_null_pvalues_are_uniform(scale, scale_factor):
    problems = [make_groups(sizes=(25, 100), n_changed=0, seed=seed) for seed in range(100)]
    pvalues = [
        permutation_test(x, scale_factor * y + 3, 19, k, scale=scale).pvalue for k, (x, y, _) in enumerate(problems)
    ]
    assert stats.chisquare(np.histogram(pvalues, np.linspace(0.01, 1.01, 6))[0]).pvalue > 0.01


@pytest.mark.parametrize("progress", [True, False])
def test_progress_option_controls_progress_bars(progress, capsys, monkeypatch):
    for module in (cross_validation, permutation, stability):
        monkeypatch.setattr(module, "show_progress", functools.partial(show_progress, delay_seconds=0))
    permutation_test(X, Y, 2, progress=progress)
    stability_selection(X, Y, n_resamples=2, progress=progress, selection="cv")
    shown = capsys.readouterr().err
    assert [task in shown for task in ("Permuting", "Cross-validating", "Resampling")] == [progress] * 3


def test_resampling_raises_on_invalid_arguments():
    with pytest.raises(ValueError, match="n_permutations must be a positive integer"):
        permutation_test(X, Y, 0)
    with pytest.raises(ValueError, match="too few rows for half-samples"):
        stability_selection(X[:5], Y, 0.5)
    with pytest.raises(TypeError, match="scael"):
        permutation_test(X, Y, scael="within")


@pytest.mark.parametrize(
    "options", [{"scale": "pooled"}, {"scale": "within"}, {"correlation": "spearman"}, {"correlation": "kendall"}]
)
def test_permutation_test_holds_level_with_outliers_ties_and_unequal_sizes(options):
    rng = np.random.default_rng(0)
    correlated = rng.standard_normal((120, 10)) + 2 * rng.standard_normal((120, 1))
    cases = [
        (correlated, 1 / 2, "outlier"),
        (correlated, 1 / 6, "outlier"),
        (load_tumor_groups()[0][:120], 1 / 6, "counts"),
        (make_heavy_tailed_group(120), 1 / 2, "none"),
    ]
    splits = [split_group(table, rng, fraction, distortion) for table, fraction, distortion in 10 * cases]
    rejection_count = sum(permutation_test(*groups, 19, rng, **options).pvalue <= 0.05 for groups in splits)
    assert stats.binomtest(rejection_count, len(splits), 0.05, alternative="greater").pvalue > 0.01
