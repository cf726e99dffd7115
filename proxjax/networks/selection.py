"""The choice among the four ways to select a support: `lam`, `n_edges`, cross-validation and a false discovery rate."""

import math
import numbers
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxjax.networks.cross_validation import cross_validate, validate_folds
from proxjax.networks.data import SampleData, TwoSampleData
from proxjax.networks.edge_tests import EdgeTester, is_testable, validate_testable
from proxjax.networks.fdr_selection import find_candidates, select_significant_edges, warn_if_limited
from proxjax.networks.inputs import Table, is_anndata
from proxjax.networks.lambda_search import fit_at_lambda, fit_edge_count
from proxjax.networks.problem import NetworkFit, NetworkProblem, build_penalty_weights
from proxjax.utils.validation import validate_parameter


class Comparison(NamedTuple):
    """Two groups to compare.

    Attributes:
        weights: The p × p penalty weights that the options ask for, or None.
        tester: The tests of the groups' edges, or None if the data allow none.
        labels: The names of the groups in error messages.
    """

    data: TwoSampleData
    weights: np.ndarray | None
    tester: EdgeTester | None
    labels: tuple[str, str]


class Selection(NamedTuple):
    """A selected fit.

    Attributes:
        data: The data of the loss. At a false discovery rate, these are normal scores.
        weights: The penalty weights of the fit, or None.
        description: How the fit was selected, for summaries.
        cv: The cross-validation table, if there is one.
        detectable_change: See `DifferentialNetwork`.
    """

    data: TwoSampleData
    weights: np.ndarray | None
    fit: NetworkFit
    description: str
    cv: pd.DataFrame | None = None
    detectable_change: float | None = None


def build_comparison(data: TwoSampleData, weights: Table | None, labels: tuple[str, str]) -> Comparison:
    """Validate `weights`, and prepare the tests if `data` allow them."""
    penalty_weights = build_penalty_weights(data, weights)
    tester = EdgeTester(data) if isinstance(data, SampleData) and is_testable(data) else None
    return Comparison(data, penalty_weights, tester, labels)


def validate_request(lam: object, n_edges: object, variable_count: int) -> None:
    """Raise unless at most one of `lam` and `n_edges` is given, and it is valid for `variable_count` variables."""
    if is_anndata(lam) or np.ndim(lam) == 2:  # type: ignore[arg-type]
        raise ValueError(
            "lam must be a single number, but a table was given. For more than two groups, use "
            "compare_groups(data, groupby=...)."
        )
    if lam is not None and n_edges is not None:
        raise ValueError("Give lam or n_edges, not both.")
    if lam is not None:
        validate_parameter("lam", lam)
    pair_count = math.comb(variable_count, 2)
    if n_edges is not None and not (isinstance(n_edges, numbers.Integral) and 0 <= int(n_edges) <= pair_count):
        raise ValueError(f"n_edges must be an integer from 0 to {pair_count}, but {n_edges!r} was given.")


def _get_sample_data(comparison: Comparison) -> SampleData:
    if not isinstance(comparison.data, SampleData):
        raise ValueError("Covariances cannot be cross-validated or tested. Give lam or n_edges, or pass the data.")
    return comparison.data


def _build_problem(comparison: Comparison) -> NetworkProblem:
    problem = NetworkProblem.from_data(comparison.data, comparison.weights)
    problem.validate_bounded()
    return problem


def _select_lambda(
    comparison: Comparison, lam: float | None, n_edges: int | None, rng: np.random.Generator
) -> Selection:
    data = comparison.data
    weights = comparison.weights
    if lam is not None:
        return Selection(data, weights, fit_at_lambda(_build_problem(comparison), float(lam)), "as given")
    if n_edges is not None:
        fit = fit_edge_count(_build_problem(comparison), int(n_edges))
        return Selection(data, weights, fit, f"chosen for about {n_edges} edges")
    sample_data = _get_sample_data(comparison)
    validate_folds(sample_data, comparison.labels)
    fit, table = cross_validate(sample_data, _build_problem(comparison), rng)
    return Selection(data, weights, fit, f"chosen by {data.options.n_folds}-fold cross-validation", table)


def _select_at_fdr(comparisons: list[Comparison], fdr: float) -> list[Selection]:
    all_candidates = []
    for comparison in comparisons:
        data = _get_sample_data(comparison)
        validate_testable(data, comparison.labels)
        assert comparison.tester is not None
        candidates, failure = find_candidates(data, comparison.weights, comparison.tester)
        warn_if_limited(candidates, failure)
        all_candidates.append(candidates)
    return [
        Selection(
            data=candidates.data,
            weights=candidates.weights,
            fit=fit,
            description=f"on normal scores, with edges selected at fdr = {fdr:g}",
            detectable_change=candidates.detectable_change,
        )
        for candidates, fit in zip(all_candidates, select_significant_edges(all_candidates, fdr), strict=True)
    ]


def select_fits(
    comparisons: list[Comparison], lam: float | None, n_edges: int | None, rng: np.random.Generator
) -> list[Selection]:
    """Return the fit of each comparison. All comparisons have the same variables and options."""
    options = comparisons[0].data.options
    validate_request(lam, n_edges, len(comparisons[0].data.names))
    if lam is None and n_edges is None and options.selection == "fdr":
        return _select_at_fdr(comparisons, float(options.fdr))
    return [_select_lambda(comparison, lam, n_edges, rng) for comparison in comparisons]
