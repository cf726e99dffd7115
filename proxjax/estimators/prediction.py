"""The prediction methods that estimators with one alpha and cross-validated estimators share."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from proxjax.estimators.families import FAMILIES, Family
from proxjax.estimators.input_validation import validate_offset, validate_prediction_features
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.linalg.host_matrix import DenseHostMatrix


def _multiply_in_place(features: Any, coef: np.ndarray) -> np.ndarray:
    """Return `features @ coef.T`. NumPy's product would first convert all of `features` to the dtype of `coef`."""
    if not isinstance(features, np.ndarray):
        return features @ coef.T
    product = DenseHostMatrix(features.T, np.dtype(np.float64)).premultiply(np.atleast_2d(coef))
    return product.T if coef.ndim == 2 else product[0]


class LinearPredictorMixin:
    """Prediction from `coef_` and `intercept_`. The family makes the estimator a regressor or a classifier."""

    coef_: np.ndarray
    intercept_: float | np.ndarray
    classes_: np.ndarray
    _needs_offset: bool

    def _get_family(self) -> Family:
        return FAMILIES["gaussian"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        family = self._get_family()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.target_tags.positive_only = family.non_negative
        if family.classifies:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        elif not family.is_survival:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    @property
    def sparse_coef_(self) -> scipy.sparse.csr_array:
        """`coef_` as a sparse matrix of shape (n_outputs, n_features)."""
        check_is_fitted(self)
        return scipy.sparse.csr_array(np.atleast_2d(self.coef_))

    def _compute_linear_predictor(self, X: MatrixLike, offset: ArrayLike | None) -> np.ndarray:
        check_is_fitted(self)
        features = validate_prediction_features(self, X)
        if offset is None and self._needs_offset:
            raise ValueError(f"This {type(self).__name__} was fitted with an offset. Pass one here too, or offset=0.")
        eta = _multiply_in_place(features, self.coef_) + self.intercept_
        if self._get_family().classifies and len(self.classes_) == 2:
            eta = eta[:, 0]
        return eta if offset is None else eta + validate_offset(offset, eta.shape)

    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the expected response, the most probable label of a classifier, or the log risk η of a Cox model.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            offset: A known term of the linear predictor, as in `fit`. Required if `fit` had one; pass 0 for none.

        Returns:
            The predictions, of shape (n_samples,), or (n_samples, n_outputs) for several responses.
        """
        eta = self._compute_linear_predictor(X, offset)
        family = self._get_family()
        if not family.classifies:
            return family.mean(eta)
        class_indices = (eta > 0).astype(int) if eta.ndim == 1 else eta.argmax(axis=1)
        return self.classes_[class_indices]

    def score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """Score the predictions for X against y.

        Args:
            X: The features, as in `predict`.
            y: The true responses or labels, as in `fit`.
            sample_weight: Non-negative weights of shape (n_samples,). By default, all 1.
            offset: As in `predict`.

        Returns:
            R²; for the Poisson, Gamma and Tweedie families, the fraction of deviance explained; for a classifier, the
            accuracy; for a Cox model, the concordance index.
        """
        return self._get_family().score(y, self.predict(X, offset), sample_weight)


def _is_classifier(estimator: LinearPredictorMixin) -> bool:
    return estimator._get_family().classifies


class ProbabilityMixin(LinearPredictorMixin):
    """The methods of a classifier. They are available while the estimator's family classifies."""

    @available_if(_is_classifier)
    def decision_function(self, X: MatrixLike, offset: ArrayLike | None = None) -> np.ndarray:
        """Compute the linear predictor of a classifier.

        Args:
            X: The features, as in `predict`.
            offset: As in `predict`.

        Returns:
            For two classes, the log odds of `classes_[1]`, of shape (n_samples,). Otherwise, (n_samples, n_classes).
        """
        return self._compute_linear_predictor(X, offset)

    @available_if(_is_classifier)
    def predict_proba(self, X: MatrixLike, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the probability of each class of a classifier.

        Args:
            X: The features, as in `predict`.
            offset: As in `predict`.

        Returns:
            The probabilities, of shape (n_samples, n_classes), in the order of `classes_`.
        """
        return self._get_family().mean(self._compute_linear_predictor(X, offset))

    @available_if(_is_classifier)
    def predict_log_proba(self, X: MatrixLike, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the logarithm of the probability of each class of a classifier.

        Args:
            X: The features, as in `predict`.
            offset: As in `predict`.

        Returns:
            The log probabilities, of shape (n_samples, n_classes), in the order of `classes_`.
        """
        return np.log(self.predict_proba(X, offset))
