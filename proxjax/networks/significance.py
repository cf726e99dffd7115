"""Two-sample standard errors, p-values and false discovery rates.

`sizes` holds the two effective sample sizes, with shape (2, 1).
"""

import numpy as np
from scipy import special


def compute_difference_variance(unit_variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the variance of a difference of two means, given each group's variance per observation, shape (2, k).

    It is the larger of Welch's estimate and the pooled estimate. With heavy tails, a small group usually has none of
    the rare large values, and Welch's estimate alone would be too low.
    """
    welch_variance = np.sum(unit_variances / sizes, axis=0)
    pooled_variance = np.sum(unit_variances * sizes, axis=0) / sizes.sum() * np.sum(1 / sizes)
    return np.maximum(welch_variance, pooled_variance)


def _compute_degrees_of_freedom(sizes: np.ndarray) -> float:
    """Return the Welch–Satterthwaite degrees of freedom for equal variances per observation."""
    return float(np.sum(1 / sizes) ** 2 / np.sum(1 / sizes**3))


def compute_pvalues(statistics: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the two-sided p-values of t statistics."""
    return 2 * special.stdtr(_compute_degrees_of_freedom(sizes), -np.abs(statistics))


def compute_critical_value(level: float, sizes: np.ndarray) -> float:
    """Return the t statistic whose two-sided p-value is `level`."""
    return float(-special.stdtrit(_compute_degrees_of_freedom(sizes), level / 2))


def compute_qvalues(pvalues: np.ndarray, hypothesis_count: int) -> np.ndarray:
    """Return the Benjamini–Hochberg adjusted `pvalues` in a family of `hypothesis_count` hypotheses.

    Hypotheses that are not in `pvalues` count as having a p-value of 1, which can only raise the result.
    """
    order = np.argsort(pvalues)
    ratios = pvalues[order] * hypothesis_count / np.arange(1, len(order) + 1)
    qvalues = np.empty(len(order))
    qvalues[order] = np.minimum.accumulate(ratios[::-1])[::-1]
    return np.minimum(qvalues, 1)


def compute_joint_qvalues(pvalue_arrays: list[np.ndarray], hypothesis_count: int) -> list[np.ndarray]:
    """Return the q-values of each array, where all arrays belong to one family of `hypothesis_count` hypotheses."""
    qvalues = compute_qvalues(np.concatenate(pvalue_arrays), hypothesis_count)
    return np.split(qvalues, np.cumsum([len(pvalues) for pvalues in pvalue_arrays[:-1]], dtype=int))
