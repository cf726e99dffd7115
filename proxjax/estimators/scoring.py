"""Scores of a path on the test samples of a fold."""

import contextlib
import copy
import inspect
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from sklearn.utils.metadata_routing import get_routing_for_object

from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.families import Family
from proxjax.estimators.folds import RegressionFold
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.survival import SurvivalMixin
from proxjax.estimators.survival_metrics import compute_concordance, compute_deviances
from proxjax.estimators.type_aliases import ScorerLike
from proxjax.losses.glm.risk_sets import TieMethod
from proxjax.utils.warnings import warn_at_caller


def sum_test_events(data: ValidatedData, fold: RegressionFold) -> float:
    """Return the weight of the events among the test samples of survival data."""
    return data.weights[fold.test_indices] @ data.y["event"][fold.test_indices]


def _compute_test_deviances(
    ties: TieMethod, data: ValidatedData, path: CoefficientPath, fold: RegressionFold
) -> np.ndarray:
    """Return the deviance that the test samples add to that of the training samples, for each unit of their events.

    The test samples alone would have small risk sets (Verweij and van Houwelingen, 1993).
    """
    event_weight = sum_test_events(data, fold)
    if not event_weight:
        return np.full(len(path.status), np.nan)
    etas = np.where(path.is_converged[:, None], path.compute_linear_predictor(data), 0)
    joint_weights = fold.train_weights.copy()
    np.add.at(joint_weights, fold.test_indices, data.weights[fold.test_indices])
    joint_deviances = compute_deviances(data.y, etas, joint_weights, ties)
    train_deviances = compute_deviances(data.y, etas, fold.train_weights, ties)
    return np.where(path.is_converged, (joint_deviances - train_deviances) / event_weight, np.nan)


def compute_test_errors(family: Family, data: ValidatedData, path: CoefficientPath, fold: RegressionFold) -> np.ndarray:
    """Return the weighted mean of `family.error` at each alpha: NaN for an unconverged fit or an empty fold."""
    if family.ties is not None:
        return _compute_test_deviances(family.ties, data, path, fold)
    alpha_count = len(path.status)
    test_indices = fold.test_indices
    if not len(test_indices):
        return np.full(alpha_count, np.nan)
    errors = family.error(data.y[test_indices], path.compute_linear_predictor(data, test_indices))
    sample_errors = errors.reshape(alpha_count, len(test_indices), -1).mean(axis=2)
    mean_errors = np.average(sample_errors, axis=1, weights=data.weights[test_indices])
    return np.where(path.is_converged, mean_errors, np.nan)


def _score_concordance(model: BaseLinearModel, X: Any, y: Any, sample_weight: np.ndarray | None = None) -> float:
    return compute_concordance(y, model.predict(X), sample_weight)


def resolve_scorer(scoring: ScorerLike | None) -> Callable[..., float] | None:
    """Return `scoring`, or the scorer with that name: "concordance" or one of scikit-learn's."""
    if scoring is None or callable(scoring):
        return scoring
    if not isinstance(scoring, str):
        raise ValueError(f"scoring must be one scorer or its name, but {scoring!r} was given.")
    if scoring == "concordance":
        return _score_concordance
    from sklearn.metrics import get_scorer

    return get_scorer(scoring)


def get_scorer_name(scoring: ScorerLike) -> str:
    """Return the name of a scorer, for an axis label."""
    if isinstance(scoring, str):
        return scoring
    # scikit-learn's scorers expose their metric only in their repr.
    match = re.match(r"make_scorer\((\w+)", repr(scoring))
    if match is None:
        name = getattr(scoring, "__name__", "")
        return name if name.isidentifier() else "score"
    return f"negative {match[1]}" if "greater_is_better=False" in repr(scoring) else match[1]


def _supports_routing(scorer: Callable[..., float]) -> bool:
    return hasattr(scorer, "get_metadata_routing")


def _accepts_parameter(scorer: Callable[..., float], name: str) -> bool:
    """Return whether a scorer function, or the metric of a scikit-learn scorer, has the keyword argument `name`."""
    if _supports_routing(scorer):
        return name in get_routing_for_object(scorer).score.requests
    parameters = inspect.signature(scorer).parameters
    return name in parameters or any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())


def _select_rows(value: Any, sample_count: int, row_indices: np.ndarray) -> Any:
    """Return the rows `row_indices` of metadata that has a row for each sample, and other metadata unchanged."""
    if np.shape(value)[:1] != (sample_count,):
        return value
    rows = value.tocsr() if scipy.sparse.issparse(value) else np.asarray(value)
    return rows[row_indices]


class PathScorer:
    """A scikit-learn scorer, applied to each fit of a path.

    A scorer given by name receives class indices in place of labels, so its positive class is `classes_[1]`.

    Args:
        scoring: The scorer or its name.
        data: All samples.
        routed_params: The metadata that the scorer requests, or None if metadata routing is disabled.
    """

    def __init__(self, scoring: ScorerLike, data: ValidatedData, routed_params: Mapping[str, Any] | None) -> None:
        scorer = resolve_scorer(scoring)
        assert scorer is not None
        self._scorer = scorer
        self._lock = threading.Lock()  # A user's scorer may not be thread-safe.
        self._accepts_labels = _supports_routing(scorer) and _accepts_parameter(scorer, "labels")
        if isinstance(scoring, str) and data.classes is not None:
            class_indices = np.searchsorted(data.classes, data.target)
            data = data._replace(target=class_indices, classes=np.arange(len(data.classes)))
        self._data = data

        self._params: dict[str, Any] = {}
        has_unequal_weights = np.ptp(data.sample_weights[data.sample_weights > 0]) > 0
        if routed_params is not None and _supports_routing(scorer):
            self._params.update(routed_params)
        elif has_unequal_weights and _accepts_parameter(scorer, "sample_weight"):
            self._params["sample_weight"] = data.sample_weights
        elif has_unequal_weights:
            warn_at_caller(
                f"scoring={scoring!r} does not accept sample_weight. The fits are weighted, but the scores are not.",
                UserWarning,
            )

    def score_path(
        self, model: BaseLinearModel, alphas: np.ndarray, path: CoefficientPath, fold: RegressionFold
    ) -> np.ndarray:
        """Return the score at each alpha: NaN if the fit did not converge or the score is undefined on this fold."""
        scores = np.full(len(alphas), np.nan)
        test_indices = fold.test_indices
        if not len(test_indices):
            return scores
        data = self._data
        X = data.X[test_indices]
        target = data.target[test_indices]
        params = {name: _select_rows(value, len(data.y), test_indices) for name, value in self._params.items()}
        is_class_missing = data.classes is not None and len(np.unique(target)) < len(data.classes)
        call_scorer = self._score_with_missing_class if is_class_missing else self._scorer
        with self._lock:
            for alpha_index in np.flatnonzero(path.is_converged).tolist():
                fitted_model = self._build_model(model, alphas[alpha_index], path.select_fit(alpha_index), fold)
                scores[alpha_index] = call_scorer(fitted_model, X, target, **params)
        return scores

    def _build_model(
        self, model: BaseLinearModel, alpha: float, fit: CoefficientPath, fold: RegressionFold
    ) -> BaseLinearModel:
        """Return a copy of `model` that predicts the test samples of `fold` with `fit`."""
        test_indices = fold.test_indices
        fitted_model = copy.copy(model)
        fitted_model.alpha = alpha
        fitted_model._set_fitted_attributes(self._data._replace(offset=None), fit)
        if isinstance(fitted_model, SurvivalMixin) and self._scorer is not _score_concordance:
            fitted_model._fit_baseline(self._data, fold.train_weights, fit)
        if self._data.offset is not None:
            # A scorer passes no offset to `predict`, so each test sample gets its own intercept.
            offset = self._data.offset[test_indices].reshape(len(test_indices), *fitted_model.coef_.shape[:-1])
            fitted_model.intercept_ = fitted_model.intercept_ + offset
        return fitted_model

    def _score_with_missing_class(self, model: BaseLinearModel, X: Any, target: np.ndarray, **params: Any) -> float:
        """Score test samples that lack a class. A metric that cannot infer the classes gets them as `labels`."""
        with contextlib.suppress(ValueError):
            return self._scorer(model, X, target, **params)
        if self._accepts_labels:
            # A scorer forwards keyword arguments to its metric only if metadata routing is enabled.
            with contextlib.suppress(ValueError), sklearn.config_context(enable_metadata_routing=True):
                return self._scorer(model, X, target, **(params | {"labels": model.classes_}))
        return np.nan
