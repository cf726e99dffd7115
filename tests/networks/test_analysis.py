"""The estimate, against optimality conditions and closed forms in NumPy."""

import subprocess
import sys

import cvxpy as cp
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from benchmarks.planted_edges import get_pairs
from proxjax.networks import differential_network
from tests.networks.simulate import (
    add_column_names,
    compute_gradient,
    compute_pooled_covariances,
    make_groups,
    make_wide_groups,
)

X, Y, TRUE_DELTA = make_groups(sizes=(500, 400))
LAM = 0.15
ESTIMATE_COLUMNS = ["source", "target", "delta", "delta_penalized", "strength"]
TEST_COLUMNS = ["partial_correlation_x", "partial_correlation_y", "qvalue", "change"]


def solve_with_cvxpy(Sx, Sy, thresholds):
    delta = cp.Variable(Sx.shape, symmetric=True)
    left, right = np.linalg.cholesky(Sx).T, np.linalg.cholesky(Sy)
    linear = cp.multiply(Sx - Sy, delta) + cp.multiply(thresholds, cp.abs(delta))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(left @ delta @ right) / 2 + cp.sum(linear)))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return delta.value * (np.abs(delta.value) > 1e-7)


def assert_matches_cvxpy(net, Sx, Sy, units, thresholds):
    """Assert that the penalized entries match cvxpy, and that the refit has a zero gradient on their support."""
    expected, refitted = solve_with_cvxpy(Sx, Sy, thresholds), net.delta.toarray() * units
    indices = net.edges["source"], net.edges["target"]
    assert len(net.edges)
    np.testing.assert_array_equal(refitted != 0, expected != 0)
    np.testing.assert_allclose(net.edges["delta_penalized"], (expected / units)[indices], atol=1e-5)
    np.testing.assert_allclose(compute_gradient(Sx, Sy, refitted)[refitted != 0], 0, atol=1e-8)
    np.testing.assert_allclose(net.edges["strength"], np.abs(refitted[indices]))


def test_pooled_estimate_matches_cvxpy():
    net = differential_network(X, Y, LAM)
    assert sparse.issparse(net.delta)
    assert net.lam == LAM
    assert net.edges.columns.tolist() == [*ESTIMATE_COLUMNS, *TEST_COLUMNS]
    assert net.edges["strength"].is_monotonic_decreasing
    assert_matches_cvxpy(net, *compute_pooled_covariances(X, Y), LAM)


def test_estimate_beyond_working_set_matches_cvxpy():
    first, second, _ = make_groups(p=25)
    net = differential_network(first, second, 0.01)
    assert len(net.edges) > 210
    assert_matches_cvxpy(net, *compute_pooled_covariances(first, second), 0.01)


def test_zero_lam_matches_difference_of_inverses():
    expected = np.linalg.inv(np.cov(X.T)) - np.linalg.inv(np.cov(Y.T))
    np.testing.assert_allclose(differential_network(X, Y, 0).delta.toarray(), expected, atol=1e-7)


def test_single_variable_matches_difference_of_inverse_variances():
    net = differential_network(X[:, :1], 2 * Y[:, :1])
    assert net.edges.empty
    np.testing.assert_allclose(net.delta[0, 0], 1 / X[:, 0].var(ddof=1) - 1 / (2 * Y[:, 0]).var(ddof=1))


@pytest.mark.parametrize("lam", [LAM, None])
def test_swapped_groups_negate_delta(lam):
    net, swapped = differential_network(X, Y, lam), differential_network(Y, X, lam)
    np.testing.assert_allclose(swapped.delta.toarray(), -net.delta.toarray(), atol=1e-10)
    np.testing.assert_allclose(swapped.edges["delta_penalized"], -net.edges["delta_penalized"], atol=1e-6)


@pytest.mark.parametrize("lam", [LAM, None])
def test_edges_are_invariant_to_units_and_means(lam):
    units = np.logspace(-6, 6, 10)
    net, scaled = differential_network(X, Y, lam), differential_network((X + 100) * units, Y * units, lam)
    columns = ["source", "target", "strength"]
    pd.testing.assert_frame_equal(scaled.edges[columns], net.edges[columns])
    np.testing.assert_allclose(scaled.delta.toarray() * np.outer(units, units), net.delta.toarray(), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"lam": 0.1}, {"n_edges": 3}])
def test_identical_groups_give_zero_delta(options):
    net = differential_network(X, X, **options)
    assert net.delta.nnz == 0
    assert np.isfinite(net.lam)


def test_within_scale_matches_cvxpy_on_correlations():
    rescaled = Y * np.arange(1, 11)
    net = differential_network(X, rescaled, LAM, scale="within")
    assert_matches_cvxpy(net, np.corrcoef(X.T), np.corrcoef(Y.T), 1, LAM)
    np.testing.assert_allclose(net.nodes["variance_ratio"], X.var(axis=0, ddof=1) / rescaled.var(axis=0, ddof=1))


def test_variance_change_gives_edges_only_on_pooled_scale():
    first, second, _ = make_groups("hub", sizes=(2000, 2000), n_changed=0)
    second[:, 0] *= 2
    assert differential_network(first, second).hubs().index[0] == 0
    assert differential_network(first, second, scale="within").edges.empty


@pytest.mark.parametrize("correlation", ["spearman", "kendall"])
def test_rank_correlation_is_robust_to_outliers(correlation):
    first, second, true_delta = make_groups(sizes=(800, 800))
    first[:5] *= 100
    net = differential_network(np.sinh(first / 4), np.exp(second), correlation=correlation)
    assert get_pairs(net.edges.head(4)) == get_pairs(true_delta)
    assert "spearman" not in repr(net)
    assert 'correlation="spearman"' in repr(differential_network(first, second, 1.0))


def test_spearman_matches_cvxpy():
    Sx, Sy = (2 * np.sin(np.pi / 6 * stats.spearmanr(table).statistic) for table in (X, Y))
    assert_matches_cvxpy(differential_network(X, Y, LAM, correlation="spearman"), Sx, Sy, 1, LAM)


def test_shrinkage_matches_cvxpy():
    Sx, Sy, units = compute_pooled_covariances(X, Y)
    shrunk = [0.7 * S + 0.3 * np.eye(10) for S in (Sx, Sy)]
    assert_matches_cvxpy(differential_network(X, Y, 0.1, shrinkage=0.3), *shrunk, units, 0.1)


def test_weights_and_unpenalized_diagonal_match_cvxpy():
    weights = np.ones((10, 10))
    strongest = tuple(differential_network(X, Y, LAM).edges.loc[0, ["source", "target"]].astype(int))
    weights[strongest] = weights[strongest[::-1]] = np.inf
    weights[0, 5] = weights[5, 0] = 0
    net = differential_network(X, Y, LAM, weights=weights, penalize_diagonal=False)
    assert strongest not in get_pairs(net.edges)
    assert (0, 5) in get_pairs(net.edges)
    assert (weights.diagonal() == 1).all()
    assert_matches_cvxpy(net, *compute_pooled_covariances(X, Y), LAM * np.minimum(weights, 100) * (1 - np.eye(10)))


@pytest.mark.parametrize("selection", ["fdr", "cv"])
def test_selection_keeps_unpenalized_diagonal(selection):
    net = differential_network(X, Y, penalize_diagonal=False, selection=selection)
    assert net.delta.diagonal().all()
    assert get_pairs(net.edges) >= get_pairs(TRUE_DELTA)
    same = differential_network(*make_groups(n_changed=0)[:2], penalize_diagonal=False, selection=selection)
    assert same.edges.empty
    assert same.delta.diagonal().all()


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_concave_penalty_has_less_bias(penalty):
    first, second, true_delta = make_groups(sizes=(8000, 8000))
    concave, convex = (differential_network(first, second, 0.07, penalty=name).edges for name in (penalty, "l1"))
    assert get_pairs(concave) == get_pairs(true_delta)
    np.testing.assert_allclose(concave["delta_penalized"], concave["delta"], atol=1e-5)
    assert (convex["delta_penalized"] - convex["delta"]).abs().min() > 0.01


def test_covariates_remove_confounded_edges():
    first, second, _ = make_groups(n_changed=0)
    rng = np.random.default_rng(1)
    age, batch = rng.uniform(20, 80, (2, 500)), rng.choice(["a", "b"], (2, 500))
    first[:, :3] += 0.05 * age[0][:, None]
    second[:, 5:] += 2.0 * (batch[1] == "b")[:, None]
    covariates = [pd.DataFrame({"age": a, "batch": b}) for a, b in zip(age, batch, strict=True)]
    assert len(differential_network(first, second).edges) >= 5
    assert differential_network(first, second, covariates=covariates).delta.nnz == 0


def test_covariates_reduce_degrees_of_freedom():
    C = np.random.default_rng(0).standard_normal((500, 3))
    design = np.column_stack([np.ones(500), C])
    residuals = X - design @ np.linalg.lstsq(design, X)[0]
    expected = np.linalg.inv(residuals.T @ residuals / 496) - np.linalg.inv(np.cov(Y.T))
    redundant = np.column_stack([C * [1e-9, 1, 1e9], C.sum(axis=1), np.ones(500)])
    net = differential_network(X, Y, 0, covariates=(redundant, None))
    np.testing.assert_allclose(net.delta.toarray(), expected, atol=1e-7)


@pytest.mark.parametrize("options", [{"lam": LAM}, {"n_edges": 3}, {"lam": LAM, "scale": "within"}])
def test_covariance_input_matches_data_input(options):
    first, second = add_column_names(X, Y)
    reordered = second.cov().iloc[::-1, np.roll(np.arange(10), 3)]
    net = differential_network(first.cov(), reordered, covariances=True, sample_sizes=(500, 400), **options)
    expected = differential_network(first, second, **options).edges
    pd.testing.assert_frame_equal(net.edges[ESTIMATE_COLUMNS], expected[ESTIMATE_COLUMNS], atol=1e-6)
    assert net.edges[TEST_COLUMNS].isna().all(axis=None)


@pytest.mark.parametrize("shrinkage", [0, 0.2])
def test_factored_loss_matches_covariance_input(shrinkage):
    first, second = make_wide_groups()
    Sx, Sy, units = compute_pooled_covariances(first, second)
    Sx, Sy = ((1 - shrinkage) * S + shrinkage * np.eye(300) for S in (Sx, Sy))
    net = differential_network(first, second, 0.8 * (1 - shrinkage), shrinkage=shrinkage)
    refitted = net.delta.toarray() * units
    assert len(net.edges) > 2
    np.testing.assert_allclose(compute_gradient(Sx, Sy, refitted)[refitted != 0], 0, atol=1e-8)
    dense = differential_network(np.cov(first.T), np.cov(second.T), net.lam, covariances=True, shrinkage=shrinkage)
    pd.testing.assert_frame_equal(net.edges[ESTIMATE_COLUMNS], dense.edges[ESTIMATE_COLUMNS], atol=1e-5)


def test_duplicated_variables_give_finite_refit():
    first, second = X.copy(), Y.copy()
    source, target = min(get_pairs(TRUE_DELTA))
    duplicate = max(set(range(10)) - {source, target})
    first[:, duplicate], second[:, duplicate] = first[:, source], second[:, source]
    delta = differential_network(first, second, LAM).delta.toarray()
    assert np.abs(delta).max() < 1
    assert delta[source, target] + delta[duplicate, target] == pytest.approx(TRUE_DELTA[source, target], abs=0.15)


def test_result_is_independent_of_x64_flag():
    expected = differential_network(X, Y, LAM)
    with jax.enable_x64(False):
        net = differential_network(X, Y, LAM)
        pd.testing.assert_frame_equal(net.path, expected.path, check_exact=True)
        assert not jax.config.jax_enable_x64
    pd.testing.assert_frame_equal(net.edges, expected.edges, check_exact=True)


def test_import_without_extra_reports_install_command():
    script = "import sys; sys.modules['pandas'] = None; import proxjax; import proxjax.networks"
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "proxjax.networks needs pandas" in stderr
    assert "pip install 'proxjax[stats]'" in stderr
