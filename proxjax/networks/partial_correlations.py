"""One group's partial correlations and their sampling variances, from nodewise residuals.

Let e and f be the standardized residuals of nodes i and j, a the coefficient of j for i, and b that of i for j. Then
u = e + a·f and v = f + b·e are the residuals of i and j on the other p − 2 variables, up to scale, and the estimate is
their correlation. Errors in the lasso coefficients affect it only at second order.
"""

from typing import NamedTuple

import numpy as np

from proxjax.networks.nodewise import GroupRegressions

MAX_CORRELATION = 0.9999
"""Estimates are clipped to this magnitude, which keeps Fisher's z finite for duplicated variables."""

_MIN_RESIDUAL_VARIANCE = 1e-12
# The residuals of individual pairs are gathered in blocks of this many values.
_GATHER_BLOCK_VALUES = 2**18
# The powers of the residuals are formed for this many samples at a time, so that they stay small for tall data.
_SAMPLES_PER_PRODUCT = 2048


class ResidualMoments(NamedTuple):
    """The means of products of e and f, for each pair. `m31` is the mean of e³f, and so on."""

    m11: np.ndarray
    m40: np.ndarray
    m31: np.ndarray
    m22: np.ndarray
    m13: np.ndarray
    m04: np.ndarray


class PartialCorrelations(NamedTuple):
    """The estimate for each pair, and n times the sampling variance of its Fisher z, which is 1 for Gaussian data."""

    values: np.ndarray
    unit_variances: np.ndarray


def _compute_block_moments(residuals: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> ResidualMoments:
    """Return the moments by matrix products, which is efficient if the pairs fill a block of consecutive rows."""
    first_row = rows.min()
    row_offsets = rows - first_row
    entries = row_offsets * (columns.max() + 1) + columns
    sums = np.zeros((len(ResidualMoments._fields), len(rows)))
    for start in range(0, residuals.shape[1], _SAMPLES_PER_PRODUCT):
        samples = slice(start, start + _SAMPLES_PER_PRODUCT)
        e = residuals[first_row : rows.max() + 1, samples]
        f = residuals[: columns.max() + 1, samples]
        e_squared = e * e
        f_squared = f * f
        sums += ResidualMoments(
            m11=(e @ f.T).take(entries),
            m40=np.vecdot(e_squared, e_squared)[row_offsets],
            m31=((e_squared * e) @ f.T).take(entries),
            m22=(e_squared @ f_squared.T).take(entries),
            m13=(e @ (f_squared * f).T).take(entries),
            m04=np.vecdot(f_squared, f_squared)[columns],
        )
    return ResidualMoments(*(sums / residuals.shape[1]))


def _compute_pair_moments(residuals: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> ResidualMoments:
    """Return the moments pair by pair, which is efficient if the pairs are scattered."""
    sums = np.empty((len(ResidualMoments._fields), len(rows)))
    block_size = max(1, _GATHER_BLOCK_VALUES // residuals.shape[1])
    for start in range(0, len(rows), block_size):
        block = slice(start, start + block_size)
        e = residuals[rows[block]]
        f = residuals[columns[block]]
        e_squared = e * e
        f_squared = f * f
        products = e * f
        sums[:, block] = ResidualMoments(
            m11=products.sum(axis=1),
            m40=np.vecdot(e_squared, e_squared),
            m31=np.vecdot(e_squared, products),
            m22=np.vecdot(products, products),
            m13=np.vecdot(f_squared, products),
            m04=np.vecdot(f_squared, f_squared),
        )
    return ResidualMoments(*(sums / residuals.shape[1]))


def _compute_mean_square(moments: ResidualMoments, ee: np.ndarray, ef: np.ndarray, ff: np.ndarray) -> np.ndarray:
    """Return the mean of (ee·e² + ef·e·f + ff·f²)²."""
    even_terms = ee**2 * moments.m40 + (ef**2 + 2 * ee * ff) * moments.m22 + ff**2 * moments.m04
    return even_terms + 2 * ef * (ee * moments.m31 + ff * moments.m13)


def estimate_partial_correlations(
    regressions: GroupRegressions, rows: np.ndarray, columns: np.ndarray, is_block: bool
) -> PartialCorrelations:
    """Return the estimates for pairs of indices into `regressions`. `is_block` says that they fill consecutive rows."""
    compute_moments = _compute_block_moments if is_block else _compute_pair_moments
    moments = compute_moments(regressions.residuals, rows, columns)
    a = regressions.coefficients[rows, columns]
    b = regressions.coefficients[columns, rows]
    u_variance = np.maximum(1 + 2 * a * moments.m11 + a**2, _MIN_RESIDUAL_VARIANCE)
    v_variance = np.maximum(1 + 2 * b * moments.m11 + b**2, _MIN_RESIDUAL_VARIANCE)
    norm = np.sqrt(u_variance * v_variance)
    values = np.clip((a + b + (1 + a * b) * moments.m11) / norm, -MAX_CORRELATION, MAX_CORRELATION)

    # With u and v standardized, the influence function of their correlation ρ is u·v − ρ·(u² + v²)/2.
    product_ee = b / norm
    product_ef = (1 + a * b) / norm
    product_ff = a / norm
    influence_ee = product_ee - values / 2 * (1 / u_variance + b**2 / v_variance)
    influence_ef = product_ef - values * (a / u_variance + b / v_variance)
    influence_ff = product_ff - values / 2 * (a**2 / u_variance + 1 / v_variance)
    sandwich_variances = _compute_mean_square(moments, influence_ee, influence_ef, influence_ff) / (1 - values**2) ** 2
    # The sandwich estimate is too low if one row determines ρ. The estimate for elliptical distributions is not.
    elliptical_variances = _compute_mean_square(moments, product_ee, product_ef, product_ff) / (1 + 2 * values**2)
    return PartialCorrelations(values, np.maximum(sandwich_variances, elliptical_variances))
