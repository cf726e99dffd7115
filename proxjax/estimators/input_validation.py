"""Validation of the arguments of `fit` and `predict`."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_X_y, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from proxjax.estimators.type_aliases import MatrixLike
from proxjax.losses.glm.survival_response import validate_survival_response
from proxjax.utils.dataframes import convert_dataframe, count_missing_values, get_column_names
from proxjax.utils.validation import as_numeric, validate_array, validate_values

type FeatureMatrix = np.ndarray | scipy.sparse.csc_array | scipy.sparse.csc_matrix

_FLOAT_DTYPES = [np.float64, np.float32]
# X is read in place and converted block by block if it has one of these dtypes, and otherwise copied as the first.
_IN_PLACE_DTYPES = [*_FLOAT_DTYPES, *map(np.dtype, np.typecodes["AllInteger"]), np.float16, np.bool_]
_BOOLEAN_PARAMETER_NAMES = (
    "fit_intercept",
    "standardize",
    "positive",
    "warm_start",
    "copy_X",
    "assume_centered",
    "fuse_diagonal",
)


class ValidatedData(NamedTuple):
    """The arguments of `fit` in canonical form.

    Attributes:
        X: The features, not copied. The design matrix checks that they are finite.
        y: The responses as the loss takes them: 0 and 1 for two classes, one-hot rows for more, and a structured array
            for survival data.
        weights: `sample_weights` times the class weights.
        sample_weights: Shape (n_samples,). All 1 by default.
        offset: None, or an array with the shape of `y`.
        target: The responses or class labels, not encoded.
        classes: The sorted class labels, or None for regression.
        column_names: The column names of X, or None if it was not a DataFrame.
    """

    X: FeatureMatrix
    y: np.ndarray
    weights: np.ndarray
    sample_weights: np.ndarray
    offset: np.ndarray | None
    target: np.ndarray
    classes: np.ndarray | None
    column_names: list[Hashable] | None


def validate_boolean_parameters(estimator: BaseEstimator) -> None:
    """Raise if a Boolean parameter of `estimator` has another value. The string "False" would be true."""
    for name in _BOOLEAN_PARAMETER_NAMES:
        value = getattr(estimator, name, False)
        if np.ndim(value) or value not in (False, True):
            raise ValueError(f"{name} must be True or False, but {value!r} was given.")


def _validate_finite(name: str, value: ArrayLike) -> np.ndarray:
    """Return `value` as a finite float64 NumPy array."""
    return validate_array(name, np.asarray(as_numeric(name, value)), dtype=np.float64)


def _unwrap_container(name: str, value: Any) -> Any:
    """Return the values of a dense DataFrame or a masked array, and any other `value` unchanged.

    scikit-learn would ignore a mask, and its errors would not name a DataFrame's invalid columns.
    """
    is_sparse_dataframe = hasattr(value, "columns") and hasattr(getattr(value, "sparse", None), "to_coo")
    if np.ma.isMaskedArray(value) or (hasattr(value, "columns") and not is_sparse_dataframe):
        return as_numeric(name, value)
    return value


def validate_prediction_features(estimator: BaseEstimator, X: MatrixLike) -> Any:
    """Return X as a finite array or a CSR or CSC matrix, checked against the features that `estimator` was fit on."""
    if not hasattr(X, "columns"):
        X = _unwrap_container("X", X)
        return validate_data(estimator, X, reset=False, accept_sparse=("csr", "csc"), dtype=_IN_PLACE_DTYPES)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    X = _unwrap_container("X", X)
    return check_array(X, accept_sparse=("csr", "csc"), dtype=_IN_PLACE_DTYPES, estimator=estimator, input_name="X")


def validate_offset(offset: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return `offset` with the `shape` of the linear predictor. A scalar applies to every sample."""
    offset = _validate_finite("offset", offset)
    if offset.ndim == 0:
        return np.full(shape, offset)
    differs_by_unit_axis = {offset.shape, shape} == {shape[:1], (shape[0], 1)}
    if offset.shape != shape and not differs_by_unit_axis:
        raise ValueError(f"offset must have shape {shape}, but its shape is {offset.shape}.")
    return offset.reshape(shape)


def validate_sample_weights(sample_weight: ArrayLike | None, sample_count: int) -> np.ndarray:
    """Return non-negative weights of shape (sample_count,) that are not all 0. By default they are all 1."""
    if sample_weight is None:
        return np.ones(sample_count)
    weights = _validate_finite("sample_weight", sample_weight)
    if weights.shape not in ((), (sample_count,)):
        raise ValueError(f"sample_weight must have shape {(sample_count,)}, but its shape is {weights.shape}.")
    validate_values("sample_weight", weights, lambda values: values >= 0, "non-negative")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return np.full(sample_count, weights)


def _compute_class_weights(class_weight: object, classes: np.ndarray, class_totals: np.ndarray) -> np.ndarray:
    """Return the weight of each class, given the sum of its sample weights.

    scikit-learn's `compute_class_weight` would give an infinite weight to a class whose sum is 0.
    """
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(1, class_totals, out=np.zeros(len(classes)), where=class_totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, but {class_weight!r} was given.")
    labels = classes.tolist()
    unknown_labels = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so an unknown key is an error only if it may be a typo for a missing key.
    if unknown_labels and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown_labels}, but the classes are {labels}.")
    weights = _validate_finite("class_weight", [class_weight.get(label, 1) for label in labels])
    return validate_values("class_weight", weights, lambda values: values >= 0, "non-negative")


def _encode_classes(
    target: np.ndarray, sample_weights: np.ndarray, class_weight: object
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted classes, the encoded responses and the products of sample and class weights."""
    check_classification_targets(target)
    classes, class_indices = np.unique(target, return_inverse=True)
    class_weights = _compute_class_weights(class_weight, classes, np.bincount(class_indices, sample_weights))
    weights = sample_weights * class_weights[class_indices]
    weighted_class_count = len(np.unique(class_indices[weights > 0]))
    if weighted_class_count < 2:
        raise ValueError(f"y needs two classes or more, but it has {weighted_class_count} class with positive weight.")
    y = class_indices.astype(np.float64) if len(classes) == 2 else np.eye(len(classes))[class_indices]
    return classes, y, weights


def _needs_conversion(X: Any, y: Any) -> bool:
    """Return whether `check_X_y` may convert or reject its input. It takes a sixth of the time of a wide lasso."""
    are_float_arrays = all(type(array) is np.ndarray and array.dtype in _FLOAT_DTYPES for array in (X, y))
    return not (are_float_arrays and X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1])


def _unwrap_target(y: Any, is_classifier: bool) -> Any:
    """Return y in a form in which scikit-learn detects its missing values, or raise if it has any."""
    if not is_classifier:
        y = _unwrap_container("y", y)
        series_values = convert_dataframe("y", y)
        return y if series_values is None else _validate_finite("y", series_values)
    missing_count = count_missing_values(y)
    if missing_count:
        raise ValueError(f"y has {missing_count} missing class label(s), such as NaN or None. Drop those samples.")
    return y


def is_survival_model(estimator: Any) -> bool:
    """Return whether the response of `estimator` is a censored time."""
    return hasattr(estimator, "_get_family") and estimator._get_family().is_survival


def validate_fit_arguments(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    class_weight: object = None,
) -> ValidatedData:
    """Check the data against the tags of `estimator`, and set its `n_features_in_` and `feature_names_in_`."""
    tags = get_tags(estimator)
    is_classifier = tags.estimator_type == "classifier"
    validate_data(estimator, X, y, skip_check_array=True)
    features = _unwrap_container("X", X)
    samples = validate_survival_response(y).to_structured_array() if is_survival_model(estimator) else None
    target = _unwrap_target(y, is_classifier) if samples is None else samples["time"]
    if is_classifier or _needs_conversion(features, target):
        features, target = check_X_y(
            features,
            target,
            accept_sparse="csc",
            dtype=_IN_PLACE_DTYPES,
            ensure_all_finite=False,
            multi_output=tags.target_tags.multi_output,
            y_numeric=not is_classifier,
            estimator=estimator,
        )
    sample_weights = validate_sample_weights(sample_weight, features.shape[0])
    if is_classifier:
        classes, responses, weights = _encode_classes(target, sample_weights, class_weight)
    elif samples is not None:
        classes = None
        responses = target = samples
        weights = sample_weights
    else:
        classes = None
        responses = _validate_finite("y", target)
        weights = sample_weights
        if responses.ndim == 1 and not tags.target_tags.single_output:
            raise ValueError(f"y must have a column for each task, but its shape is {target.shape}. Use Lasso for one.")
        if tags.target_tags.positive_only:
            validate_values("y", responses, lambda values: values >= 0, "non-negative")
    return ValidatedData(
        X=features,
        y=responses,
        weights=weights,
        sample_weights=sample_weights,
        offset=None if offset is None else validate_offset(offset, responses.shape),
        target=target,
        classes=classes,
        column_names=get_column_names(X),
    )
