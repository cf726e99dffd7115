"""Tables with one row for each edge, and the test results that they report."""

import numpy as np
import pandas as pd

from proxjax.networks.edge_tests import EdgeTester, EdgeTests, get_pair_indices
from proxjax.networks.problem import NetworkFit
from proxjax.networks.significance import compute_joint_qvalues

# An edge is present in a group if its partial correlation is this many standard errors from 0, which is p < 0.01.
_PRESENCE_STANDARD_ERRORS = 2.576


def build_edge_table(
    names: pd.Index, rows: np.ndarray, columns: np.ndarray, sort_key: str, **fields: np.ndarray
) -> pd.DataFrame:
    """Return the off-diagonal lower-triangle entries with their `fields`, in descending order of `fields[sort_key]`."""
    order = np.lexsort((rows, columns, -fields[sort_key]))
    order = order[rows[order] != columns[order]]
    endpoints = {"source": names[columns[order]], "target": names[rows[order]]}
    return pd.DataFrame(endpoints | {name: values[order] for name, values in fields.items()})


def _classify_changes(tests: EdgeTests) -> np.ndarray:
    magnitudes = np.abs(tests.partial_correlations)
    is_present_x, is_present_y = magnitudes > _PRESENCE_STANDARD_ERRORS * tests.group_errors
    is_stronger = magnitudes[1] > magnitudes[0]
    conditions = {
        "gained": is_stronger & is_present_y & ~is_present_x,
        "lost": ~is_stronger & is_present_x & ~is_present_y,
        "reversed": tests.partial_correlations.prod(axis=0) < 0,
        "stronger": is_stronger,
    }
    return np.select(list(conditions.values()), list(conditions), "weaker")


def build_missing_statistics(edge_count: int) -> dict[str, np.ndarray]:
    """Return the test columns for edges that cannot be tested."""
    missing = np.full(edge_count, np.nan)
    return {
        "partial_correlation_x": missing,
        "partial_correlation_y": missing,
        "qvalue": missing,
        "change": np.full(edge_count, None),
    }


def compute_edge_statistics(fits: list[NetworkFit], testers: list[EdgeTester | None]) -> list[dict[str, np.ndarray]]:
    """Return the test columns for the edges of each fit, with q-values over all pairs of all comparisons.

    With many variables only the edges are tested. Other pairs then count as having a p-value of 1.
    """
    statistics = [build_missing_statistics(fit.edge_count) for fit in fits]
    if not any(fit.edge_count for fit in fits):
        return statistics
    testable = [(index, tester) for index, tester in enumerate(testers) if tester is not None]
    if not testable:
        return statistics
    edge_tests = []
    family_pvalues = []
    for index, tester in testable:
        fit = fits[index]
        tests = tester.run_tests(fit.rows[fit.is_edge], fit.columns[fit.is_edge])
        edge_tests.append(tests)
        family_pvalues.append(tester.all_tests.pvalues if tester.is_exhaustive else tests.pvalues)
    family_qvalues = compute_joint_qvalues(family_pvalues, sum(tester.pair_count for _, tester in testable))
    for (index, tester), tests, qvalues in zip(testable, edge_tests, family_qvalues, strict=True):
        statistics[index] = {
            "partial_correlation_x": tests.partial_correlations[0],
            "partial_correlation_y": tests.partial_correlations[1],
            "qvalue": qvalues[get_pair_indices(tests.rows, tests.columns)] if tester.is_exhaustive else qvalues,
            "change": _classify_changes(tests),
        }
    return statistics
