"""`stability_selection`: how often each edge is selected from subsamples."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from proxjax.core.solution import ConvergenceWarning
from proxjax.networks.covariates import compute_basis
from proxjax.networks.data import Covariates, SampleData, read_sample_data, validate_row_counts
from proxjax.networks.edge_table import build_edge_table
from proxjax.networks.edge_tests import EdgeTester
from proxjax.networks.fdr_selection import find_candidates, select_significant_edges
from proxjax.networks.inputs import ARGUMENT_NAMES, Table
from proxjax.networks.lambda_search import search_edge_count
from proxjax.networks.options import RandomState, get_devices, parse_options
from proxjax.networks.problem import FitFailure, NetworkFit, NetworkProblem, build_penalty_weights
from proxjax.networks.selection import Comparison, select_fits, validate_request
from proxjax.utils.parallel import map_in_threads
from proxjax.utils.progress import show_progress
from proxjax.utils.validation import validate_positive_integer
from proxjax.utils.warnings import warn_at_caller

# A half-sample needs three rows for a fit, and four rows plus one for each covariate for the tests.
_MIN_ROWS_FOR_FIT = 3
_MIN_ROWS_FOR_TESTS = 4


def _fit_subsample_at_fdr(data: SampleData, weights: np.ndarray | None, row_indices: list[np.ndarray]) -> NetworkFit:
    tables = (data.tables[0][row_indices[0]], data.tables[1][row_indices[1]])
    bases = (compute_basis(data.bases[0][row_indices[0]]), compute_basis(data.bases[1][row_indices[1]]))
    subsample = SampleData.from_tables(data.options, data.names, tables, bases)
    candidates, _ = find_candidates(subsample, weights, EdgeTester(subsample), is_resample=True)
    return select_significant_edges([candidates], data.options.fdr)[0]


def _fit_subsample(
    data: SampleData, problem: NetworkProblem, lam: float | None, n_edges: int | None, row_indices: list[np.ndarray]
) -> NetworkFit:
    subsample_problem = problem.with_covariances(data.take_rows(row_indices).compute_covariances())
    if lam is not None:
        return subsample_problem.fit(float(lam))
    return search_edge_count(subsample_problem, int(n_edges or 0))[0]


def _warn_failures(failure_counts: collections.Counter[FitFailure], resample_count: int) -> None:
    reasons = " ".join(
        f"In {count} the fit {failure.description}: {failure.hint}." for failure, count in failure_counts.items()
    )
    warn_at_caller(
        f"{failure_counts.total()} of {resample_count} half-samples selected nothing, so the frequencies are too low. "
        f"{reasons} Or give a larger lam, or n_edges.",
        ConvergenceWarning,
    )


def _build_frequency_table(names: pd.Index, fits: list[NetworkFit]) -> pd.DataFrame:
    entries = np.hstack([np.stack([fit.rows, fit.columns]) for fit in fits])
    (rows, columns), counts = np.unique(entries, axis=1, return_counts=True)
    return build_edge_table(names, rows, columns, "frequency", frequency=counts / len(fits))


def stability_selection(
    X: Table,
    Y: Table,
    lam: float | None = None,
    n_edges: int | None = None,
    random_state: RandomState = 0,
    *,
    n_resamples: int = 100,
    covariates: Covariates | None = None,
    weights: Table | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Count how often each edge is selected from a random half of each group.

    By default each half-sample gets the default analysis of `differential_network`, tests included. With
    `selection="cv"`, each is fitted at the λ that cross-validation chooses for all the data.

    Args:
        X: The first group, of shape (n_x, p): an array, a pandas or polars DataFrame, or an AnnData.
        Y: The second group, of shape (n_y, p). If both groups have column names, they are aligned by name.
        lam: Fit every half-sample at this λ.
        n_edges: Choose λ in each half-sample so that it has about this many edges.
        random_state: The seed, or a NumPy generator.
        n_resamples: The number of half-samples.
        covariates: A pair of tables to regress out, as in `differential_network`.
        weights: Symmetric penalty weights of shape (p, p), as in `differential_network`.
        **options: `selection`, `fdr`, `scale`, `correlation`, `shrinkage`, `penalty`, `penalize_diagonal`, `n_folds`,
            `tol`, `max_iter`, `max_support`, `max_gigabytes`, `n_devices` and `progress` of `differential_network`.

    Returns:
        A DataFrame of `source`, `target` and `frequency` for each edge that was ever selected, most frequent first.
            A half-sample whose fit fails selects nothing, and causes a warning. The `attrs` hold `lam` as given or
            as chosen for all the data, `n_resamples`, `n_failed`, and `n_unbounded`, the number of failed fits that
            had no minimum.

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import stability_selection
        >>> X, Y = np.random.default_rng(0).standard_normal((2, 400, 10))
        >>> Y[:, 1] = 0.6 * Y[:, 0] + 0.8 * Y[:, 1]
        >>> stability_selection(X, Y, n_resamples=10).loc[0].tolist()
        [0.0, 1.0, 1.0]

    References:
        Meinshausen and Bühlmann (2010). Stability selection. Journal of the Royal Statistical Society B 72(4).
    """
    resample_count = int(validate_positive_integer("n_resamples", n_resamples))
    rng = np.random.default_rng(random_state)
    data = read_sample_data(X, Y, covariates, parse_options(options))
    validate_request(lam, n_edges, len(data.names))
    is_automatic = lam is None and n_edges is None
    uses_tests = is_automatic and data.options.selection == "fdr"
    covariate_count = max(basis.shape[1] for basis in data.bases)
    min_half_size = _MIN_ROWS_FOR_TESTS + covariate_count if uses_tests else _MIN_ROWS_FOR_FIT
    validate_row_counts(data, 2 * min_half_size, "half-samples", "Collect more.")
    penalty_weights = build_penalty_weights(data, weights)

    with jax.enable_x64(True):
        if is_automatic:
            comparison = Comparison(data, penalty_weights, EdgeTester(data) if uses_tests else None, ARGUMENT_NAMES)
            lam = select_fits([comparison], None, None, rng)[0].fit.lam
        fit_half: Callable[[list[np.ndarray]], NetworkFit]
        if uses_tests:
            fit_half = functools.partial(_fit_subsample_at_fdr, data, penalty_weights)
        else:
            problem = NetworkProblem.from_data(data, penalty_weights)
            problem.validate_bounded()
            fit_half = functools.partial(_fit_subsample, data, problem, lam, n_edges)
        halves = ([rng.permutation(count)[: count // 2] for count in data.row_counts] for _ in range(resample_count))
        results = map_in_threads(fit_half, halves, get_devices(data.options))
        fits = list(
            show_progress(results, "Resampling", " halves", total=resample_count, enabled=data.options.progress)
        )

    failure_counts = collections.Counter(fit.failure for fit in fits if fit.failure)
    if failure_counts:
        _warn_failures(failure_counts, resample_count)
    table = _build_frequency_table(data.names, fits)
    table.attrs.update(
        lam=lam,
        n_resamples=resample_count,
        n_failed=failure_counts.total(),
        n_unbounded=failure_counts[FitFailure.UNBOUNDED],
    )
    return table
