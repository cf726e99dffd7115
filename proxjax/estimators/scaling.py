"""Column scaling for `standardize=True`. The intercept makes centering unnecessary."""

import numpy as np
from sklearn.utils import assert_all_finite
from sklearn.utils.sparsefuncs import mean_variance_axis

from proxjax.estimators.input_validation import FeatureMatrix
from proxjax.linalg.host_matrix import DenseHostMatrix

# A column is constant if its standard deviation is within this many machine epsilons, relative to its mean.
_ZERO_VARIANCE_EPS = 64


def _compute_dense_moments(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    matrix = DenseHostMatrix(X, weights.dtype)
    mean = matrix.compute_column_means(weights)
    variance = np.zeros_like(mean)
    for rows, columns, tile in matrix.iterate_tiles():
        tile -= mean[columns]
        variance[columns] += np.einsum("i,ij,ij->j", weights[rows], tile, tile)
    return mean, variance


def compute_column_scales(X: FeatureMatrix, weights: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation under `weights` that sum to 1, or 1 if the column is constant."""
    if isinstance(X, np.ndarray):
        mean, variance = _compute_dense_moments(X, weights)
    else:
        X = X if X.has_canonical_format else X.tocoo().tocsc()  # This sums duplicate entries in a copy.
        mean, variance = mean_variance_axis(X.astype(np.float64, copy=False), axis=0, weights=weights)
    assert_all_finite(variance, input_name="X")
    standard_deviation = np.sqrt(np.maximum(variance, 0))
    threshold = _ZERO_VARIANCE_EPS * np.finfo(np.float64).eps * np.abs(mean)
    return np.where(standard_deviation > threshold, standard_deviation, 1)
