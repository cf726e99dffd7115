"""The concordance index and the partial likelihood deviance, in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from proxjax.estimators.input_validation import validate_sample_weights
from proxjax.losses.glm.risk_sets import EventTerms, RiskDistributions, RiskSets, TieMethod
from proxjax.losses.glm.survival_response import validate_survival_response


def _sum_ranges(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return the sum of `values[lower:upper]` for each column (lower, upper) of `ranges`."""
    lower_sums, upper_sums = np.cumulative_sum(values, include_initial=True)[ranges]
    return upper_sums - lower_sums


def _sum_lower_ranks(ranks: np.ndarray, weights: np.ndarray, ranges: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return the weight in each of `ranges` of the ranks below its limit, plus half the weight of those equal to it.

    Each pass partitions the entries stably by one bit of their rank, as a wavelet matrix does. A range then holds the
    entries that agree with its limit in all higher bits.
    """
    sums = np.zeros(len(limits))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_clear = (ranks >> bit) & 1 == 0
        is_limit_set = (limits >> bit) & 1 == 1
        sums += is_limit_set * _sum_ranges(weights * is_clear, ranges)
        clear_counts = np.cumulative_sum(is_clear, include_initial=True)
        ranges = np.where(is_limit_set, clear_counts[-1] + ranges - clear_counts[ranges], clear_counts[ranges])
        order = np.concatenate([np.flatnonzero(is_clear), np.flatnonzero(~is_clear)])
        ranks = ranks[order]
        weights = weights[order]
    return sums + _sum_ranges(weights, ranges) / 2


def compute_concordance(y: Any, risk_scores: np.ndarray, sample_weight: ArrayLike | None) -> float:
    """Return Harrell's concordance index in O(n log n), or NaN if no pair is comparable.

    A pair is an event and a sample at risk then that has no event then. It has the product of their weights, and
    counts as half concordant if their scores are equal.
    """
    samples = validate_survival_response(y).to_structured_array()
    if len(samples) != len(risk_scores):
        raise ValueError(f"X has {len(risk_scores)} rows, but y has {len(samples)}.")
    weights = validate_sample_weights(sample_weight, len(samples))
    _, ranks = np.unique(risk_scores[weights > 0], return_inverse=True)
    response = validate_survival_response(samples[weights > 0])
    weights = weights[weights > 0]

    risk_sets = RiskSets.from_response(response)
    is_event = response.event > 0
    segment_starts = np.flatnonzero(risk_sets.is_segment_start)
    range_ends = risk_sets.first_indices[is_event]
    range_starts = segment_starts[np.searchsorted(segment_starts, range_ends, "right") - 1]
    if np.all(range_starts == range_ends):
        return np.nan
    ranges = np.stack([range_starts, range_ends])
    entry_weights = risk_sets.signs * weights[risk_sets.sample_indices]
    concordant_weights = _sum_lower_ranks(ranks[risk_sets.sample_indices], entry_weights, ranges, ranks[is_event])
    return float(np.average(concordant_weights, weights=weights[is_event])) / float(
        np.average(_sum_ranges(entry_weights, ranges), weights=weights[is_event])
    )


def compute_deviances(y: np.ndarray, etas: np.ndarray, weights: np.ndarray, ties: TieMethod) -> np.ndarray:
    """Return twice the excess of the Cox loss over its infimum, for each row of `etas`, of shape (n_alphas, n)."""
    response = validate_survival_response(y)
    risk_sets = RiskSets.from_response(response)
    event_weights = weights * response.event
    terms = EventTerms.from_weights(risk_sets, event_weights, ties, np.float64)
    log_normalizers = RiskDistributions.from_predictor(risk_sets, terms, weights, etas.T).log_normalizers
    losses = terms.weights @ log_normalizers - etas @ event_weights

    # The loss tends to its infimum as the tied events come to outweigh the rest of their risk set.
    tie_fractions = 0 if terms.tie_fractions is None else terms.tie_fractions
    saturated_normalizers = (1 - tie_fractions) * risk_sets.sum_tied(event_weights)
    is_event = event_weights > 0
    return 2 * (losses - terms.weights[is_event] @ np.log(saturated_normalizers[is_event]))
