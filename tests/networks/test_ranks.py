import numpy as np
import pandas as pd
import pytest
from scipy import stats

from proxjax.networks.ranks import (
    compute_centered_ranks,
    compute_normal_scores,
    compute_rank_correlation,
    make_semidefinite,
)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (50, 6), (5, 0)])
def test_ranks_and_normal_scores_match_scipy_with_ties(shape, order):
    rows = np.round(np.random.default_rng(0).standard_normal(shape) * np.logspace(-1, 4, shape[1])).copy(order)
    ranks = stats.rankdata(rows, axis=0)
    np.testing.assert_array_equal(compute_centered_ranks(rows), ranks - (shape[0] + 1) / 2)
    np.testing.assert_allclose(compute_normal_scores(rows), stats.norm.ppf((ranks - 3 / 8) / (shape[0] + 1 / 4)))


@pytest.mark.parametrize("n", [3, 200])
def test_rank_correlations_match_pandas_with_ties(n):
    rows = np.round(np.random.default_rng(1).standard_normal((n, 5)).cumsum(axis=1) * 3)
    rho, tau = (pd.DataFrame(rows).corr(method).to_numpy() for method in ("spearman", "kendall"))
    np.testing.assert_allclose(compute_rank_correlation(rows, "spearman"), 2 * np.sin(np.pi * rho / 6), atol=1e-12)
    np.testing.assert_allclose(compute_rank_correlation(rows, "kendall"), np.sin(np.pi * tau / 2), atol=1e-12)


def test_make_semidefinite_changes_only_indefinite_matrix():
    rows = np.random.default_rng(0).standard_normal((12, 30))
    correlation = compute_rank_correlation(rows, "kendall")
    repaired = make_semidefinite(correlation)
    assert np.linalg.eigvalsh(correlation)[0] < -0.1
    assert np.linalg.eigvalsh(repaired)[0] > -1e-12
    np.testing.assert_allclose(repaired.diagonal(), 1)
    np.testing.assert_allclose(make_semidefinite(correlation[:3, :3]), correlation[:3, :3])


def test_make_semidefinite_keeps_constant_column_zero():
    rows = np.random.default_rng(0).standard_normal((12, 4)) * [1, 0, 1, 1]
    assert not make_semidefinite(compute_rank_correlation(rows, "spearman"))[1].any()
