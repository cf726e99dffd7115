"""Validation of the data of a graphical model, and their empirical moments."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, gen_batches
from sklearn.utils.validation import validate_data

from proxjax.estimators.graphical.problem import compute_log_dets
from proxjax.estimators.input_validation import validate_boolean_parameters, validate_prediction_features
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.utils.dataframes import format_labels

# Rows are centered in chunks of this many, so that a sparse X is never dense all at once.
_ROWS_PER_CHUNK = 4096


class Moments(NamedTuple):
    """A location of shape (p,), and the second moments about it, of shape (p, p)."""

    location: np.ndarray
    covariance: np.ndarray


def validate_fit_features(estimator: BaseEstimator, X: MatrixLike) -> Any:
    """Return X as a finite array or CSR matrix, and set `n_features_in_` and `feature_names_in_` of `estimator`."""
    validate_boolean_parameters(estimator)
    validate_data(estimator, X, skip_check_array=True)
    features = validate_prediction_features(estimator, X)
    return check_array(features, accept_sparse="csr", ensure_min_samples=2, estimator=estimator)


def densify_rows(X: Any, row_indices: np.ndarray) -> np.ndarray:
    """Return the rows `row_indices` of X as a new float64 array."""
    rows = X[row_indices]
    return np.asarray(rows.toarray() if scipy.sparse.issparse(rows) else rows, np.float64)


def compute_moments(X: Any, weights: np.ndarray, location: np.ndarray | None = None) -> Moments:
    """Return the weighted moments about `location`, by default the weighted mean."""
    row_indices = np.flatnonzero(weights)
    weights = weights / weights.sum()
    chunks = [row_indices[chunk] for chunk in gen_batches(len(row_indices), _ROWS_PER_CHUNK)]
    if location is None:
        # Averaging the differences from one row gives a constant column a variance of exactly 0.
        first_row = densify_rows(X, row_indices[:1])[0]
        location = first_row + sum(weights[chunk] @ (densify_rows(X, chunk) - first_row) for chunk in chunks)
    covariance = np.zeros((len(location), len(location)))
    for chunk in chunks:
        deviations = (densify_rows(X, chunk) - location) * np.sqrt(weights[chunk, None])
        covariance += deviations.T @ deviations
    return Moments(location, covariance)


def reject_zero_variance(estimator: BaseEstimator, covariance: np.ndarray, group_label: Hashable = None) -> None:
    """Raise if a feature is constant, since its precision would be infinite."""
    constant_indices = np.flatnonzero(np.diagonal(covariance) == 0)
    if len(constant_indices):
        names = getattr(estimator, "feature_names_in_", np.arange(len(covariance)))[constant_indices]
        location = "" if group_label is None else f" in the group {group_label!r}"
        raise ValueError(
            f"The columns {format_labels(names.tolist())} of X have zero variance{location}, so their precision is "
            "infinite. Drop them."
        )


def compute_log_likelihood(covariance: np.ndarray, precision: np.ndarray) -> float:
    """Return the mean Gaussian log-likelihood of samples whose second moments about the mean are `covariance`."""
    log_det = compute_log_dets(precision[None])[0]
    return float(log_det - np.sum(covariance * precision) - len(precision) * np.log(2 * np.pi)) / 2
