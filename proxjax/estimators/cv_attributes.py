"""The fitted attributes of a cross-validated estimator, and their plots."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.cross_validation import Candidate, CrossValidationResult
from proxjax.estimators.families import get_error_name
from proxjax.estimators.plots import ValidationCurve, plot_coefficient_path, plot_validation_curve
from proxjax.estimators.prediction import LinearPredictorMixin
from proxjax.estimators.problem import TrainingProblem
from proxjax.estimators.scoring import get_scorer_name
from proxjax.estimators.selection import AlphaSelection, CandidateScores
from proxjax.estimators.type_aliases import ScorerLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The attributes of `best_estimator_` that the cross-validated estimator exposes too, if the model has them.
_COPIED_ATTRIBUTE_NAMES = (
    "coef_",
    "intercept_",
    "classes_",
    "n_iter_",
    "residual_",
    "converged_",
    "dual_gap_",
    "_needs_offset",
    "_baseline",
)


class CVAttributesMixin(LinearPredictorMixin):
    """Stores the selected fit, its path and the scores."""

    alphas: int | ArrayLike
    scoring: ScorerLike | None
    rule: Literal["best", "1se"]
    n_features_in_: int

    def _set_fitted_attributes(
        self,
        candidates: list[Candidate],
        full_problem: TrainingProblem,
        result: CrossValidationResult,
        scores: CandidateScores,
        selection: AlphaSelection,
    ) -> None:
        candidate_index = selection.candidate_index
        model, _, alphas, gammas = candidates[candidate_index]
        gamma_index, alpha_index = selection.best if self.rule == "best" else selection.one_se
        # As in scikit-learn, there is a candidate axis only for several candidates. The same holds for γ.
        candidate_axis = slice(None) if len(candidates) > 1 else 0
        gamma_axis = slice(None) if len(gammas) > 1 else 0

        self.alpha_ = alphas[alpha_index]
        self.alpha_best_ = alphas[selection.best.alpha_index]
        self.alpha_1se_ = alphas[selection.one_se.alpha_index]
        self.gamma_ = float(gammas[gamma_index])
        self.gammas_ = gammas
        path_rows = slice(gamma_index * len(alphas), (gamma_index + 1) * len(alphas))
        self._path = result.paths[candidate_index].select_fits(path_rows)
        self._active_scales = full_problem.column_scales[self._path.active_indices] if model.standardize else None
        self._curve = ValidationCurve(
            alphas=alphas,
            mean_scores=scores.means[candidate_index, gamma_axis],
            standard_errors=scores.standard_errors[candidate_index, gamma_axis],
            alpha_best=self.alpha_best_,
            alpha_1se=self.alpha_1se_,
        )

        grids = np.array([candidate.alphas for candidate in candidates])
        self.alphas_ = alphas if np.ndim(self.alphas) else grids[candidate_axis]
        self.scores_ = scores.by_fold[candidate_axis, gamma_axis]
        self.mean_scores_ = scores.means[candidate_axis, gamma_axis]
        self.score_errors_ = scores.standard_errors[candidate_axis, gamma_axis]
        self._errors = result.errors.reshape(scores.by_fold.shape)[candidate_axis, gamma_axis]

        model.alpha = self.alpha_
        model._finalize_fit(full_problem, self._path.select_fit(alpha_index))
        self._set_best_estimator(model)

    def _set_best_estimator(self, model: BaseLinearModel) -> None:
        self.best_estimator_ = model
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        for name in _COPIED_ATTRIBUTE_NAMES:
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
            elif hasattr(self, name):
                delattr(self, name)

    def _format_path(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Reshape `values` from (n_alphas, ...) to (*shape, n_alphas), with NaN where the fit did not converge."""
        values = np.moveaxis(values.reshape(len(values), *shape), 0, -1)
        return np.where(self._path.is_converged, values, np.nan)

    @property
    def coef_path_(self) -> np.ndarray:
        """`coef_` at every alpha, of shape (*coef_.shape, n_alphas). NaN marks a fit that did not converge."""
        check_is_fitted(self)
        return self._format_path(self._path.to_dense(self.n_features_in_), self.coef_.shape)

    @property
    def intercept_path_(self) -> np.ndarray:
        """`intercept_` at every alpha, along the last axis as in `coef_path_`."""
        check_is_fitted(self)
        return self._format_path(self._path.intercept, np.shape(self.intercept_))

    def _get_coefficient_labels(self) -> list[str]:
        """Return a label for each pair of an output and an active feature, in row-major order."""
        active_indices = self._path.active_indices
        if hasattr(self, "feature_names_in_"):
            names = list(self.feature_names_in_[active_indices])
        else:
            names = [f"x{index}" for index in active_indices]
        output_count = self._path.intercept.shape[1]
        if output_count == 1:
            return names
        outputs: list[Hashable] = list(getattr(self, "classes_", range(output_count)))
        return [f"{name} ({output})" for output in outputs for name in names]

    # Matplotlib is imported lazily, so an unquoted annotation would make `inspect.signature` fail.
    def plot_path(self, ax: "Axes | None" = None, n_labels: int = 10) -> "Axes":  # noqa: UP037
        """Plot each coefficient against alpha.

        With `standardize=True`, each coefficient is multiplied by the standard deviation of its column.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            n_labels: The number of curves to color and name: those of largest magnitude at `alpha_`.

        Returns:
            The axes.
        """
        check_is_fitted(self)
        scales = 1 if self._active_scales is None else self._active_scales
        y_label = "coefficient" if self._active_scales is None else "standardized coefficient"
        labels = self._get_coefficient_labels()
        coefficients = self._format_path(self._path.values * scales, (len(labels),))
        magnitudes = np.abs(self.coef_[..., self._path.active_indices] * scales).ravel()
        largest_indices = np.argsort(-magnitudes)[:n_labels]
        shown_labels = {index: labels[index] for index in largest_indices if magnitudes[index]}
        return plot_coefficient_path(ax, self._curve, coefficients, shown_labels, y_label)

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":  # noqa: UP037
        """Plot the mean held-out error, or score if `scoring` is set, against alpha, with its standard error.

        With `relax`, there is a curve for each γ.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.
        """
        check_is_fitted(self)
        if self.scoring is not None:
            return plot_validation_curve(ax, self._curve, get_scorer_name(self.scoring), self.gammas_)
        error_curve = self._curve._replace(mean_scores=-self._curve.mean_scores)
        return plot_validation_curve(ax, error_curve, get_error_name(self._get_family()), self.gammas_)
