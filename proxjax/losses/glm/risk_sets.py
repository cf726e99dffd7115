"""The risk sets of censored data, as prefixes of one sorted sequence.

The functions of this module compute in NumPy on NumPy arrays, and in JAX otherwise.
"""

from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from proxjax.losses.glm.survival_response import SurvivalResponse
from proxjax.utils.prefix_scan import accumulate_max, accumulate_sum
from proxjax.utils.pytree import Pytree
from proxjax.utils.tracing import get_array_namespace, is_traced, to_host
from proxjax.utils.tree_math import expand_trailing_dims

type TieMethod = Literal["efron", "breslow"]

# The order of the entries at one time. A sample that starts then is not at risk, and one that is censored then is.
_START_ENTRY, _CENSORED_ENTRY, _EVENT_ENTRY = range(3)


def validate_tie_method(ties: Any) -> TieMethod:
    """Return `ties`, or raise unless it names a method for tied event times."""
    if not isinstance(ties, str) or ties not in ("efron", "breslow"):
        raise ValueError(f"ties must be 'efron' or 'breslow', but {ties!r} was given.")
    return "efron" if ties == "efron" else "breslow"


class RiskSets(Pytree):
    """The samples that are at risk at each event.

    The entries are sorted by stratum and by decreasing time. Each sample has an entry that adds it at its time, and
    with start times another that removes it. A segment begins wherever the risk set is empty. So the risk set of an
    event is the part of its segment up to the last event that is tied with it.

    Attributes:
        sample_indices: The sample of each entry.
        signs: For each entry, 1 if it adds its sample, and −1 if it removes it.
        is_segment_start: For each entry, whether it begins a segment.
        entry_indices: For each sample, the entry that adds it.
        first_indices: For each sample, the first entry of its tied events, or its own entry if it is censored.
        last_indices: Likewise, the last entry.
    """

    sample_indices: Any
    signs: Any
    is_segment_start: Any
    entry_indices: Any
    first_indices: Any
    last_indices: Any

    @classmethod
    def from_response(cls, response: SurvivalResponse) -> Self:
        """Sort the samples of `response`."""
        xp = get_array_namespace(response)
        sample_count = len(response.time)
        times = response.time
        kinds = xp.where(response.event > 0, _EVENT_ENTRY, _CENSORED_ENTRY)
        strata = np.zeros(sample_count, int) if response.strata is None else response.strata
        if not is_traced(strata):
            _, strata = np.unique(strata, return_inverse=True)
        if response.start is not None:
            times = xp.concatenate([times, response.start])
            kinds = xp.concatenate([kinds, xp.full(sample_count, _START_ENTRY)])
            strata = xp.tile(strata, 2)

        order = xp.lexsort((kinds, -xp.asarray(times), strata))
        times, kinds, strata = (xp.asarray(values)[order] for values in (times, kinds, strata))
        signs = xp.where(kinds == _START_ENTRY, -1, 1)
        is_segment_start = (strata != xp.roll(strata, 1)) | (xp.cumsum(signs) == signs)
        is_tied = ~is_segment_start & (times == xp.roll(times, 1)) & (xp.roll(kinds, 1) == _EVENT_ENTRY)
        tie_indices = xp.cumsum(~is_tied)
        entry_indices = xp.argsort(order)[:sample_count]
        return cls(
            sample_indices=(order % sample_count).astype(np.int32),
            signs=signs.astype(np.int8),
            is_segment_start=is_segment_start,
            entry_indices=entry_indices.astype(np.int32),
            first_indices=xp.searchsorted(tie_indices, tie_indices, "left")[entry_indices].astype(np.int32),
            last_indices=xp.searchsorted(tie_indices, tie_indices, "right")[entry_indices].astype(np.int32) - 1,
        )

    def pad_samples(self, row_count: int) -> Self:
        """Add censored samples up to `row_count`, with each of their entries in a segment of its own."""
        sample_count = len(self.entry_indices)
        new_samples = np.arange(sample_count, row_count, dtype=np.int32)
        new_entry_indices = new_samples + (len(self.signs) - sample_count)
        new_entries = np.tile(new_samples, len(self.signs) // sample_count)
        padding = self.replace(
            sample_indices=new_entries,
            signs=np.ones(len(new_entries), np.int8),
            is_segment_start=np.ones(len(new_entries), bool),
            entry_indices=new_entry_indices,
            first_indices=new_entry_indices,
            last_indices=new_entry_indices,
        )
        return jax.tree.map(lambda *parts: np.concatenate(parts), self, padding)

    def sum_tied(self, values: Any) -> Any:
        """Return, for each sample, the sum of `values` over the events that are tied with it."""
        if is_traced((self, values)):
            return jax.ops.segment_sum(values, self.last_indices, len(self.signs))[self.last_indices]
        return np.bincount(self.last_indices, values)[self.last_indices]

    def accumulate_max(self, values: Any) -> Any:
        """Return, for each entry, the maximum of the samples' `values` over its segment up to that entry."""
        return accumulate_max(expand_trailing_dims(self.is_segment_start, values.ndim), values[self.sample_indices])


class EventTerms(Pytree):
    """The term eᵢ·log(Rᵢ − fᵢDᵢ) of each sample i in the negative log partial likelihood.

    Rᵢ is the sum of wⱼ·exp ηⱼ over its risk set, and Dᵢ that over its tied events.

    Attributes:
        weights: eᵢ, which is 0 for a censored sample. Efron's method gives tied events their mean weight.
        tie_fractions: fᵢ, which runs through 0, 1/d, …, (d − 1)/d over d tied events. None for Breslow's method.
    """

    weights: Any
    tie_fractions: Any

    _caches_float32_leaves: ClassVar[bool] = True

    @classmethod
    def from_weights(cls, risk_sets: RiskSets, event_weights: Any, ties: TieMethod, dtype: DTypeLike) -> Self:
        """Build the terms from the weight of each sample's event, which is 0 if it is censored."""
        risk_sets, event_weights = to_host((risk_sets, event_weights))
        if ties == "breslow":
            return cls(weights=event_weights.astype(dtype), tie_fractions=None)
        xp = get_array_namespace(risk_sets, event_weights)
        is_counted = xp.asarray(event_weights != 0)
        tie_counts = xp.maximum(risk_sets.sum_tied(is_counted.astype(dtype)), 1)
        cumulative_counts = xp.cumsum(is_counted[risk_sets.sample_indices])
        ranks = cumulative_counts[risk_sets.last_indices] - cumulative_counts[risk_sets.entry_indices]
        return cls(
            weights=(is_counted * risk_sets.sum_tied(event_weights) / tie_counts).astype(dtype),
            tie_fractions=(is_counted * ranks / tie_counts).astype(dtype),
        )


class RiskDistributions(Pytree):
    """For each event, the probability that each sample at risk is the one to fail, at one linear predictor η.

    Each partial sum is relative to the largest term of its segment so far, so that no η overflows.

    Attributes:
        risks: For each entry, ±wⱼ·exp ηⱼ relative to that largest term.
        decays: For each entry, the factor that converts the previous partial sum to its scale.
        last_factors: For each sample, the factor of the partial sum that ends with its tied events.
        previous_factors: That of the partial sum before its tied events, or None for Breslow's method.
        log_normalizers: For each sample, log(Rᵢ − fᵢDᵢ).
    """

    risk_sets: RiskSets
    risks: Any
    decays: Any
    last_factors: Any
    previous_factors: Any
    log_normalizers: Any

    @classmethod
    def from_predictor(cls, risk_sets: RiskSets, terms: EventTerms, weights: Any, eta: Any) -> Self:
        """Sum the risks for `eta`, of shape (n,) or (n, batch_size). `weights` are those of the samples."""
        xp = jnp if isinstance(eta, jax.Array) else np
        finfo = xp.finfo(eta.dtype)
        weights = expand_trailing_dims(weights, eta.ndim)
        log_risks = xp.where(weights == 0, -np.inf, eta + xp.log(xp.where(weights == 0, 1, weights)))
        shifts = xp.maximum(risk_sets.accumulate_max(log_risks), -(finfo.max**0.5))
        signs = expand_trailing_dims(risk_sets.signs, eta.ndim)
        risks = signs * xp.exp(log_risks[risk_sets.sample_indices] - shifts)
        is_segment_start = expand_trailing_dims(risk_sets.is_segment_start, eta.ndim)
        previous_shifts = xp.where(is_segment_start, -np.inf, xp.roll(shifts, 1, axis=0))
        decays = xp.exp(previous_shifts - shifts)
        sums = accumulate_sum(decays, risks)

        # Rᵢ − fᵢDᵢ is a convex combination of two partial sums, so it needs no subtraction.
        event_shifts = shifts[risk_sets.last_indices]
        normalizers = sums[risk_sets.last_indices]
        last_factors: Any = 1
        previous_factors = None
        if terms.tie_fractions is not None:
            fractions = expand_trailing_dims(terms.tie_fractions, eta.ndim)
            last_factors = 1 - fractions
            previous_factors = fractions * xp.exp(previous_shifts[risk_sets.first_indices] - event_shifts)
            normalizers = last_factors * normalizers + previous_factors * sums[risk_sets.first_indices - 1]
        normalizers = xp.maximum(normalizers, finfo.eps)  # Removing samples leaves this rounding error in a sum.
        return cls(
            risk_sets=risk_sets,
            risks=risks,
            decays=decays,
            last_factors=last_factors / normalizers,
            previous_factors=None if previous_factors is None else previous_factors / normalizers,
            log_normalizers=event_shifts + xp.log(normalizers),
        )

    def compute_means(self, values: jax.Array) -> jax.Array:
        """Return the mean of the samples' `values`, of shape (n,) or (n, k), under the distribution of each event."""
        risk_sets = self.risk_sets
        terms = expand_trailing_dims(self.risks, values.ndim) * values[risk_sets.sample_indices]
        sums = accumulate_sum(expand_trailing_dims(self.decays, values.ndim), terms)
        means = expand_trailing_dims(self.last_factors, values.ndim) * sums[risk_sets.last_indices]
        if self.previous_factors is None:
            return means
        return means + expand_trailing_dims(self.previous_factors, values.ndim) * sums[risk_sets.first_indices - 1]

    def distribute(self, event_values: jax.Array) -> jax.Array:
        """Split each event's value among its risk set by probability. This is the transpose of `compute_means`."""
        risk_sets = self.risk_sets
        terms = jnp.zeros_like(self.risks).at[risk_sets.last_indices].add(self.last_factors * event_values)
        if self.previous_factors is not None:
            terms = terms.at[risk_sets.first_indices - 1].add(self.previous_factors * event_values)
        sums = accumulate_sum(jnp.roll(self.decays, -1), terms, reverse=True)
        return jnp.zeros_like(event_values).at[risk_sets.sample_indices].add(self.risks * sums)
