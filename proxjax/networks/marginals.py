"""Robust treatment of each variable's marginal distribution: normal scores, winsorizing and tests of variance."""

import functools
from typing import NamedTuple

import numpy as np

from proxjax.networks.blocks import map_column_blocks
from proxjax.networks.covariates import adjust_table, compute_residuals, compute_variances, divide_safely
from proxjax.networks.data import SampleData
from proxjax.networks.inputs import ArrayPair
from proxjax.networks.ranks import compute_normal_scores, find_tied_columns
from proxjax.networks.significance import compute_difference_variance, compute_pvalues, compute_qvalues

# A column counts as discrete if one value fills this fraction of the rows.
_DISCRETE_TIE_FRACTION = 0.1
# Winsorizing clips at this many median absolute deviations, which is 4 standard deviations of a Gaussian.
_WINSORIZING_RADIUS = 6.0


class ScaleEstimate(NamedTuple):
    """The standard deviations of both groups.

    Attributes:
        scales: Shape (2, p). Both rows hold a robust pooled estimate, except where `is_changed`.
        log_scale_variances: Shape (2, p). The sampling variance of log(scales) where `is_changed`, and otherwise 0.
        is_changed: Shape (p,). Whether the groups' variances differ.
    """

    scales: np.ndarray
    log_scale_variances: np.ndarray
    is_changed: np.ndarray


def _compute_scores(basis: np.ndarray, table: np.ndarray) -> np.ndarray:
    adjusted = adjust_table(table, basis)
    if basis.size:
        # Regressing before ranking would order the ties of all discrete columns alike, and so correlate them.
        is_discrete = find_tied_columns(table, 2 + int(_DISCRETE_TIE_FRACTION * len(table)))
        adjusted = np.where(is_discrete, table, adjusted)
    scores = compute_residuals(compute_normal_scores(adjusted), basis)
    root_mean_squares = np.sqrt(np.mean(scores**2, axis=0))
    is_varying = np.ptp(adjusted, axis=0) > 0  # In a resample, a column may be constant.
    return scores * divide_safely(is_varying, root_mean_squares)


def compute_standardized_scores(data: SampleData) -> ArrayPair:
    """Return each group's normal scores, adjusted for covariates, with a mean of 0 and a mean square of 1."""
    first, second = (
        map_column_blocks(functools.partial(_compute_scores, basis), table)
        for table, basis in zip(data.tables, data.bases, strict=True)
    )
    return first, second


def winsorize_deviations(table: np.ndarray) -> np.ndarray:
    """Return each column's deviations from its median, clipped at a multiple of their typical magnitude.

    The typical magnitude is the median of the nonzero magnitudes, so that it is positive in a column of mostly zeros.
    """
    deviations = table - np.median(table, axis=0)
    magnitudes = np.sort(np.abs(deviations), axis=0)
    zero_counts = np.count_nonzero(magnitudes == 0, axis=0)
    median_indices = (zero_counts + len(table) - 1) // 2
    limits = _WINSORIZING_RADIUS * magnitudes[median_indices, np.arange(table.shape[1])]
    return np.clip(deviations, -limits, limits)


def _compute_dispersions(basis: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return three rows: the variances, the winsorized variances, and the variances of the standardized squares."""
    adjusted = adjust_table(table, basis)
    centered = adjusted - adjusted.mean(axis=0)
    variances = compute_variances(centered)
    unit_square_variances = divide_safely(centered**2, variances).var(axis=0)
    return np.array([variances, winsorize_deviations(adjusted).var(axis=0, ddof=1), unit_square_variances])


def estimate_scales(data: SampleData, fdr: float) -> ScaleEstimate:
    """Test each variable for a change of variance at the false discovery rate `fdr`, and return the scales.

    The test is Levene's on squared deviations. Its standard error grows with an outlier as fast as the variance
    does, so a few extreme rows cannot make a change significant.
    """
    degrees = np.array(data.degrees_of_freedom)[:, None]
    dispersions = [
        map_column_blocks(functools.partial(_compute_dispersions, basis), table)
        for table, basis in zip(data.tables, data.bases, strict=True)
    ]
    variances, robust_variances, unit_square_variances = np.stack(dispersions, axis=1)
    relative_variances = divide_safely(variances, variances.max(axis=0))
    square_variances = unit_square_variances * relative_variances**2
    standard_errors = np.sqrt(compute_difference_variance(square_variances, degrees))
    statistics = divide_safely(relative_variances[0] - relative_variances[1], standard_errors)
    is_changed = compute_qvalues(compute_pvalues(statistics, degrees), len(statistics)) <= fdr
    is_changed &= variances.min(axis=0) > 0

    pooled_variances = np.average(robust_variances, axis=0, weights=data.degrees_of_freedom)
    log_scale_variances = unit_square_variances / (4 * degrees)
    return ScaleEstimate(
        scales=np.sqrt(np.where(is_changed, variances, pooled_variances)),
        log_scale_variances=log_scale_variances * is_changed,
        is_changed=is_changed,
    )
