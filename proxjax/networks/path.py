"""The regularization path of a network."""

import numpy as np
import pandas as pd

from proxjax.networks.data import TwoSampleData
from proxjax.networks.edge_table import build_edge_table
from proxjax.networks.problem import NetworkFit, NetworkProblem
from proxjax.utils.progress import show_progress

_PATH_LENGTH = 20
# The path of an empty network extends at least to this fraction of λmax, to show which edges would enter next.
_EMPTY_PATH_LAMBDA_RATIO = 0.8


def _fit_path(problem: NetworkProblem, min_lam: float) -> list[NetworkFit]:
    """Return the fits from λmax down to `min_lam`, up to the first failure."""
    lams = np.unique(np.linspace(problem.lambda_max, min_lam, _PATH_LENGTH))[::-1]
    fits = []
    for lam in show_progress(lams, "Computing the path", " lam", enabled=problem.options.progress):
        fit = problem.fit(lam) if lam < problem.lambda_max else problem.null_fit._replace(lam=lam)
        if fit.failure:
            break
        fits.append(fit)
    return fits


def compute_path(data: TwoSampleData, weights: np.ndarray | None, selected_fit: NetworkFit) -> pd.DataFrame:
    """Return the table that `DifferentialNetwork.path` documents."""
    problem = NetworkProblem.from_data(data, weights, is_distributed=False)
    max_ratio = 1 if selected_fit.edge_count else _EMPTY_PATH_LAMBDA_RATIO
    fits = _fit_path(problem, min(selected_fit.lam, max_ratio * problem.lambda_max))
    rows = np.concatenate([fit.rows for fit in fits])
    columns = np.concatenate([fit.columns for fit in fits])
    values = np.concatenate([fit.penalized for fit in fits])
    lams = np.concatenate([np.full(len(fit.rows), fit.lam) for fit in fits])

    is_shown = np.ones(len(rows), bool)
    if selected_fit.edge_count:
        variable_count = len(data.names)
        keys = rows * variable_count + columns
        selected_keys = selected_fit.rows * variable_count + selected_fit.columns
        rejected_keys = np.setdiff1d(keys[lams == fits[-1].lam], selected_keys)
        is_shown = ~np.isin(keys, rejected_keys)
    entries = build_edge_table(
        data.names, rows[is_shown], columns[is_shown], "lam", lam=lams[is_shown], value=values[is_shown]
    )
    table = entries.set_index(["lam", "source", "target"])["value"].unstack(["source", "target"], 0.0, sort=False)
    return table.reindex(pd.Index([fit.lam for fit in fits], name="lam"), fill_value=0.0)
