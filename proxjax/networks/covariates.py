"""Least-squares adjustment of a group for its mean and covariates."""

import numpy as np
from scipy import linalg

ZERO_VARIANCE_RATIO = 1e-20
"""A residual with less than this fraction of the original variance is rounding error."""


def compute_basis(covariates: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the centered covariates, independently of their units."""
    nonconstant = covariates[:, np.ptp(covariates, axis=0) > 0]
    if not nonconstant.size:
        return nonconstant
    centered = nonconstant - nonconstant.mean(axis=0)
    return linalg.orth(centered / np.abs(centered).max(axis=0), rcond=ZERO_VARIANCE_RATIO**0.5)


def count_degrees_of_freedom(basis: np.ndarray) -> int:
    """Return the residual degrees of freedom after fitting the mean and the columns of `basis`."""
    return len(basis) - 1 - basis.shape[1]


def compute_residuals(table: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the residuals of each column, scaled so that a divisor of n − 1 gives their unbiased variance."""
    centered = table - table.mean(axis=0)
    if not basis.size:
        return centered
    centered -= basis @ (basis.T @ centered)
    centered *= np.sqrt((len(table) - 1) / count_degrees_of_freedom(basis))
    return centered


def adjust_table(table: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return `table` with its covariates regressed out, or `table` itself if there are none.

    Centering it would round values to ties if an extreme outlier dominates the mean.
    """
    return compute_residuals(table, basis) if basis.size else table


def compute_variances(centered: np.ndarray) -> np.ndarray:
    """Return the variance of each centered column, with a divisor of n − 1."""
    return np.einsum("ij,ij->j", centered, centered) / (len(centered) - 1)


def divide_safely(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return `values / scales`, with a scale of 0 replaced by 1."""
    return values / np.where(scales > 0, scales, 1)
