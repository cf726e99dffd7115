"""Rank statistics, which are robust to outliers and invariant under monotone transformations."""

import numpy as np
from scipy import special

from proxjax.networks.blocks import map_column_blocks

# Kendall's signs are multiplied in blocks of about this many row pairs, which float32 counts exactly.
_PAIRS_PER_PRODUCT = 4096


def _compute_doubled_ranks(table: np.ndarray) -> np.ndarray:
    """Return twice the zero-based rank of each value in its column. Ties get their mean rank, so these are integers.

    `scipy.stats.rankdata` takes several times as long, and importing its package takes longer than most analyses.
    """
    row_count = len(table)
    columns = np.ascontiguousarray(table.T)
    order = np.argsort(columns, axis=1)
    order += row_count * np.arange(len(columns))[:, None]
    ordered = columns.take(order)
    is_run_start = np.ones(ordered.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_run_start[:, 1:])
    run_starts = np.flatnonzero(is_run_start)
    run_lengths = np.diff(run_starts, append=ordered.size)
    doubled_ranks = np.empty(ordered.size, np.int64)
    doubled_ranks[order.ravel()] = np.repeat(2 * (run_starts % row_count) + run_lengths - 1, run_lengths)
    return doubled_ranks.reshape(columns.shape).T


def compute_centered_ranks(table: np.ndarray) -> np.ndarray:
    """Return the ranks in each column minus their mean. Ties get their mean rank."""
    return (_compute_doubled_ranks(table) - (len(table) - 1)) / 2


def compute_normal_scores(table: np.ndarray) -> np.ndarray:
    """Return Blom's normal scores, Φ⁻¹((rank − 3/8) / (n + 1/4)), of each column."""
    possible_ranks = np.linspace(1, len(table), 2 * len(table) - 1)
    return special.ndtri((possible_ranks - 0.375) / (len(table) + 0.25))[_compute_doubled_ranks(table)]


def find_tied_columns(table: np.ndarray, min_tie_count: int) -> np.ndarray:
    """Return whether each column has a value that occurs at least `min_tie_count` times, which is 2 or more."""
    ordered = np.sort(table, axis=0)
    lag = min_tie_count - 1
    return (ordered[lag:] == ordered[:-lag]).any(axis=0)


def _normalize_diagonal(products: np.ndarray) -> np.ndarray:
    """Return the matrix scaled to a unit diagonal. The row of a constant variable stays zero."""
    norms = np.sqrt(products.diagonal())
    norms[norms == 0] = 1
    return products / np.outer(norms, norms)


def _count_concordance(ranks: np.ndarray) -> np.ndarray:
    """Return the number of concordant minus discordant row pairs, for each pair of columns."""
    row_count, column_count = ranks.shape
    ranks = np.ascontiguousarray(ranks, np.float32)
    concordance = np.zeros((column_count, column_count))
    block_count = min(row_count - 1, 1 + row_count**2 // (2 * _PAIRS_PER_PRODUCT))
    for lags in np.array_split(np.arange(1, row_count), block_count):
        signs = np.sign(np.vstack([ranks[lag:] - ranks[:-lag] for lag in lags]))
        concordance += signs.T @ signs
    return concordance


def compute_rank_correlation(table: np.ndarray, method: str) -> np.ndarray:
    """Return 2·sin(πρ/6) of Spearman's ρ, or sin(πτ/2) of Kendall's τ-b.

    If the variables are monotone functions of Gaussian variables, both estimate the correlations of the latter.
    """
    ranks = map_column_blocks(compute_centered_ranks, table)
    if method == "spearman":
        return 2 * np.sin(np.pi / 6 * _normalize_diagonal(ranks.T @ ranks))
    return np.sin(np.pi / 2 * _normalize_diagonal(_count_concordance(ranks)))


def make_semidefinite(correlation: np.ndarray) -> np.ndarray:
    """Return `correlation` with its negative eigenvalues set to zero and its unit diagonal restored."""
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    factor = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    factor[correlation.diagonal() == 0] = 0
    return _normalize_diagonal(factor @ factor.T)
