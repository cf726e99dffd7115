"""The selection of λ, and fits that fail."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from benchmarks.planted_edges import get_pairs
from proxjax import ConvergenceWarning
from proxjax.networks import differential_network
from proxjax.networks.cross_validation import assign_folds, compute_training_lambda
from tests.networks.simulate import compute_f1, compute_pooled_covariances, make_groups, make_wide_groups

X, Y, _ = make_groups()
SINGULAR = np.random.default_rng(0).standard_normal((2, 4, 10))


@pytest.mark.parametrize("kind", ["chain", "hub", "random"])
@pytest.mark.parametrize("selection", ["fdr", "cv"])
def test_selection_finds_changed_edges(kind, selection):
    problems = [make_groups(kind, p=50, n_changed=10, seed=seed) for seed in range(8)]
    assert (
        np.mean(
            [
                compute_f1(differential_network(first, second, selection=selection), true_delta)
                for first, second, true_delta in problems
            ]
        )
        >= 0.9
    )


@pytest.mark.parametrize("selection", ["fdr", "cv"])
def test_mean_shift_gives_empty_network(selection):
    problems = [make_groups(p=50, n_changed=0, seed=seed) for seed in range(10)]
    assert (
        sum(
            differential_network(first, second + np.arange(50), selection=selection).edges.empty
            for first, second, _ in problems
        )
        >= 9
    )


def test_cv_table_matches_validation_loss_of_refit():
    net = differential_network(X, Y, random_state=3, selection="cv")
    row, units = net.cv.set_index("lam").loc[net.lam], compute_pooled_covariances(X, Y)[2]
    labels, losses = assign_folds((500, 500), 5, np.random.default_rng(3)), []
    for k in range(5):
        training = [table[label != k] for table, label in zip((X, Y), labels, strict=True)]
        Sx, Sy = (np.cov(table[label == k].T) for table, label in zip((X, Y), labels, strict=True))
        # These weights put the fold's penalty on the scale of all the data.
        weights = units / compute_pooled_covariances(*training)[2]
        delta = differential_network(*training, compute_training_lambda(net.lam, 5), weights=weights).delta.toarray()
        losses.append(np.trace(Sx @ delta @ Sy @ delta) / 2 + np.sum((Sx - Sy) * delta))
    assert row["loss"] == pytest.approx(np.mean(losses))
    assert row["standard_error"] == pytest.approx(np.std(losses, ddof=1) / 5**0.5)
    assert row["loss"] == net.cv["loss"].min()


def test_cv_is_deterministic_and_matches_fit_at_lam():
    net = differential_network(X, Y, random_state=1, selection="cv")
    pd.testing.assert_frame_equal(differential_network(X, Y, random_state=1, selection="cv").cv, net.cv)
    assert not differential_network(X, Y, random_state=2, selection="cv").cv.equals(net.cv)
    pd.testing.assert_frame_equal(differential_network(X, Y, net.lam).edges, net.edges)


@pytest.mark.parametrize("scale", ["pooled", "within"])
def test_cv_handles_column_constant_in_fold(scale):
    first, second, true_delta = make_groups(seed=1)
    first, second = (np.column_stack([table, np.arange(500) == 0]) for table in (first, second))
    net = differential_network(first, second, scale=scale, selection="cv")
    assert np.isfinite(net.cv).all(axis=None)
    assert get_pairs(net.edges) >= get_pairs(true_delta)


@pytest.mark.parametrize("selection", ["fdr", "cv"])
def test_selection_finds_edges_in_wide_data(selection):
    assert get_pairs(differential_network(*make_wide_groups(), selection=selection).edges.head(2)) == {(0, 1), (2, 3)}


def test_wide_data_allocate_no_square_array():
    first, second = make_wide_groups(p=2000, n=20)
    differential_network(first, second, n_edges=2)  # Compiling is not what is measured.
    tracemalloc.start()
    net = differential_network(first, second, n_edges=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(net.edges) == 2
    assert peak < 2000**2 * 8 / 4


@pytest.mark.parametrize("n_edges", [0, 1, 4, 12, 30, 45])
def test_n_edges_is_within_tolerance(n_edges):
    net = differential_network(X, Y, n_edges=n_edges)
    assert abs(len(net.edges) - n_edges) <= 0.05 * n_edges
    assert get_pairs(differential_network(X, Y, net.lam).edges) == get_pairs(net.edges)


def test_n_edges_warns_if_unbounded():
    with pytest.warns(ConvergenceWarning, match="edges, not 40") as caught:
        net = differential_network(*SINGULAR, n_edges=40)
    assert [warning.filename for warning in caught] == [__file__]
    assert get_pairs(differential_network(*SINGULAR, net.lam).edges) == get_pairs(net.edges)


def test_unbounded_lam_raises_with_feasible_lam():
    with pytest.raises(ValueError, match=r"has no minimum.*shrinkage") as error:
        differential_network(*SINGULAR, 0.05)
    lam, n_edges = re.search(r"lam=(\S+) works and gives (\d+) edges", str(error.value)).groups()
    assert len(differential_network(*SINGULAR, float(lam)).edges) == int(n_edges)
    assert len(differential_network(*SINGULAR, 0.05, shrinkage=0.2).edges) > int(n_edges)


@pytest.mark.parametrize("limit", [{"max_iter": 1, "penalty": "mcp"}, {"max_support": 5}])
def test_lam_raises_at_solver_limit(limit):
    with pytest.raises(ValueError, match=f"raise {next(iter(limit))}"):
        differential_network(X, Y, 0.01, **limit)


@pytest.mark.parametrize("options", [{}, {"selection": "cv"}, {"n_edges": 5}])
def test_selection_skips_unconverged_fits(options):
    # Under the ℓ1 penalty, one Newton step is exact.
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        net = differential_network(X, Y, max_iter=1, penalty="mcp", **options)
    assert [warning.filename for warning in caught] == [__file__]
    pd.testing.assert_frame_equal(net.edges, differential_network(X, Y, net.lam, penalty="mcp").edges)


def test_unbounded_unpenalized_entries_raise():
    with pytest.raises(ValueError, match="no minimum over the 55 unpenalized entries"):
        differential_network(*SINGULAR, 1.0, weights=np.zeros((10, 10)))
