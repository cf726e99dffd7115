"""The baseline hazard of a Cox model, and the survival functions that it gives."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from proxjax.losses.glm.risk_sets import EventTerms, RiskDistributions, RiskSets, TieMethod
from proxjax.losses.glm.survival_response import validate_strata, validate_survival_response
from proxjax.utils.dataframes import format_labels


class BaselineHazard(NamedTuple):
    """The cumulative hazard at η = 0 of each stratum, as a step function.

    Attributes:
        strata: The sorted labels of the strata, or None if the data had none.
        times: For each stratum, its distinct event times in increasing order.
        log_hazards: For each stratum, the logarithm of its cumulative hazard at those times. The hazard itself may
            overflow if the columns of X have large means.
    """

    strata: np.ndarray | None
    times: list[np.ndarray]
    log_hazards: list[np.ndarray]

    @classmethod
    def from_predictor(cls, y: np.ndarray, eta: np.ndarray, weights: np.ndarray, ties: TieMethod) -> Self:
        """Compute Breslow's estimator, with Efron's correction if `ties` is "efron"."""
        response = validate_survival_response(y)
        risk_sets = RiskSets.from_response(response)
        terms = EventTerms.from_weights(risk_sets, weights * response.event, ties, np.float64)
        log_normalizers = RiskDistributions.from_predictor(risk_sets, terms, weights, eta).log_normalizers
        strata, stratum_indices = None, np.zeros(len(y), int)
        if response.strata is not None:
            strata, stratum_indices = np.unique(response.strata, return_inverse=True)

        event_indices = np.flatnonzero(terms.weights)
        event_indices = event_indices[np.lexsort((response.time[event_indices], stratum_indices[event_indices]))]
        boundaries = np.searchsorted(stratum_indices[event_indices], np.arange(stratum_indices.max()), "right")
        baseline = cls(strata, times=[], log_hazards=[])
        for indices in np.split(event_indices, boundaries):
            log_hazards = np.logaddexp.accumulate(np.log(terms.weights[indices]) - log_normalizers[indices])
            times, tie_counts = np.unique(response.time[indices], return_counts=True)
            baseline.times.append(times)
            baseline.log_hazards.append(log_hazards[np.cumsum(tie_counts) - 1])
        return baseline

    def _get_stratum_indices(self, strata: ArrayLike | None, sample_count: int) -> np.ndarray:
        """Return the index in `self.strata` of each sample's label. A scalar applies to every sample."""
        if self.strata is None:
            if strata is not None:
                raise ValueError("strata was given, but the model was fitted without strata. Omit it.")
            return np.zeros(sample_count, int)
        known_labels = self.strata.tolist()
        if strata is None:
            raise ValueError(f"The model was fitted with strata. Pass strata, from {format_labels(known_labels)}.")
        labels = validate_strata(strata if np.ndim(strata) else np.full(sample_count, strata), sample_count).tolist()
        index_by_label = {label: index for index, label in enumerate(known_labels)}
        if unknown_labels := [label for label in dict.fromkeys(labels) if label not in index_by_label]:
            raise ValueError(
                f"strata has the unknown labels {format_labels(unknown_labels)}. "
                f"The model was fitted with {format_labels(known_labels)}."
            )
        return np.array([index_by_label[label] for label in labels])

    def compute_survival(self, eta: np.ndarray, times: np.ndarray, strata: ArrayLike | None) -> np.ndarray:
        """Return the probability of no event up to and including each of `times`, with shape (len(eta), len(times))."""
        stratum_indices, row_indices = np.unique(self._get_stratum_indices(strata, len(eta)), return_inverse=True)
        log_hazards = [
            np.append(-np.inf, self.log_hazards[index])[np.searchsorted(self.times[index], times, "right")]
            for index in stratum_indices
        ]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(np.array(log_hazards)[row_indices] + eta[:, None]))
