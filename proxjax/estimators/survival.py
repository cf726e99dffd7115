"""The methods of an estimator whose response is a censored time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from proxjax.estimators.baseline_hazard import BaselineHazard
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.input_validation import ValidatedData, is_survival_model
from proxjax.estimators.plots import plot_survival_curves
from proxjax.estimators.prediction import LinearPredictorMixin
from proxjax.estimators.problem import TrainingProblem
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.losses.glm.survival_response import validate_survival_response
from proxjax.utils.validation import validate_parameter

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SurvivalMixin(LinearPredictorMixin):
    """The survival functions of a Cox model. They are available while the estimator's family is Cox's."""

    _baseline: BaselineHazard

    def _finalize_fit(self, problem: TrainingProblem, fit: CoefficientPath) -> None:
        super()._finalize_fit(problem, fit)  # type: ignore[misc]
        self._fit_baseline(problem.data, problem.weights, fit)

    def _fit_baseline(self, data: ValidatedData, weights: np.ndarray, fit: CoefficientPath) -> None:
        """Store the baseline hazard of a path of length 1 that was trained with `weights`, if the family has one."""
        if ties := self._get_family().ties:
            eta = fit.compute_linear_predictor(data)[0]
            self._baseline = BaselineHazard.from_predictor(data.y, eta, weights, ties)

    def score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        check_is_fitted(self)
        is_stratified = is_survival_model(self) and self._baseline.strata is not None
        if is_stratified and validate_survival_response(y).strata is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted with strata, so its score needs them too. Pass y with a column "
                "named 'strata', which also works in GridSearchCV."
            )
        return super().score(X, y, sample_weight, offset)

    @property
    def event_times_(self) -> np.ndarray:
        """The distinct event times in the training data of a Cox model, in increasing order."""
        check_is_fitted(self)
        if not is_survival_model(self):
            raise AttributeError("event_times_ is available only for the Cox family.")
        return np.unique(np.concatenate(self._baseline.times))

    @available_if(is_survival_model)
    def predict_survival_function(
        self,
        X: MatrixLike,
        times: ArrayLike | None = None,
        *,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> np.ndarray:
        """Predict the probability that each sample has no event up to and including each time, in a Cox model.

        It is exp(−H₀(t)·exp η), where H₀ is Breslow's estimate of the cumulative baseline hazard, with the same method
        for ties as the fit. The features of a sample are constant from time 0.

        Args:
            X: The features, as in `predict`.
            times: Non-negative times, as a scalar or of shape (n_times,). By default, `event_times_`.
            strata: One label, or labels of shape (n_samples,). Required if `fit` had strata.
            offset: As in `predict`.

        Returns:
            The probabilities, of shape (n_samples, n_times), or (n_samples,) for a scalar `times`.
        """
        eta = self._compute_linear_predictor(X, offset)
        grid = self.event_times_ if times is None else validate_parameter("times", times, scalar=False)
        if grid.ndim > 1:
            raise ValueError(f"times must be a scalar or a sequence, but its shape is {grid.shape}.")
        return self._baseline.compute_survival(eta, grid.ravel(), strata).reshape(len(eta), *grid.shape)

    # Matplotlib is imported lazily, so an unquoted annotation would make `inspect.signature` fail.
    @available_if(is_survival_model)
    def plot_survival_function(
        self,
        X: MatrixLike,
        ax: "Axes | None" = None,  # noqa: UP037
        *,
        labels: Sequence[object] | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> "Axes":  # noqa: UP037
        """Plot `predict_survival_function` of each sample against time.

        Args:
            X: The features, as in `predict`.
            ax: The axes to draw on. By default, those of a new figure.
            labels: A name for each curve. By default, the index of a pandas DataFrame, or else the row numbers. More
                than 10 curves have no legend.
            strata: As in `predict_survival_function`.
            offset: As in `predict`.

        Returns:
            The axes.
        """
        probabilities = self.predict_survival_function(X, strata=strata, offset=offset)
        if labels is None:
            labels = getattr(X, "index", None) if hasattr(X, "columns") else None
        names = [str(label) for label in (range(len(probabilities)) if labels is None else labels)]
        if len(names) != len(probabilities):
            raise ValueError(f"labels must have one entry per row of X, {len(probabilities)}, but has {len(names)}.")
        return plot_survival_curves(ax, self.event_times_, probabilities, names)
