"""The base class of the estimators that select alpha by cross-validation."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import jax
import numpy as np
import sklearn
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import AutoRequestMixin, MetadataRouter, MethodMapping, process_routing

from proxjax.estimators.alpha_grid import build_alpha_grid
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.cross_validation import (
    Candidate,
    CrossValidationResult,
    cross_validate_paths,
    show_fit_progress,
)
from proxjax.estimators.cv_attributes import CVAttributesMixin
from proxjax.estimators.folds import RegressionFold, split_folds
from proxjax.estimators.input_validation import ValidatedData, validate_boolean_parameters, validate_fit_arguments
from proxjax.estimators.problem import TrainingProblem
from proxjax.estimators.relaxation import build_gamma_grid
from proxjax.estimators.scoring import PathScorer, resolve_scorer, sum_test_events
from proxjax.estimators.selection import (
    CandidateScores,
    aggregate_scores,
    find_unscored_folds,
    select_converged_alpha,
)
from proxjax.estimators.type_aliases import MatrixLike, ScorerLike, SplitterLike
from proxjax.migrations.state import VersionedStateMixin
from proxjax.utils.warnings import warn_at_caller


@dataclass(kw_only=True, eq=False, repr=False)
class BaseLinearModelCV(CVAttributesMixin, AutoRequestMixin, BaseEstimator, VersionedStateMixin):
    """A linear model that solves a path on each fold and on all samples, and keeps the fit with the best score.

    A subclass defines `_build_models`, and `_get_family` unless its loss is least squares.
    """

    # The splitter requests `groups`, so this estimator does not have to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    alphas: int | ArrayLike = 100
    eps: float = 1e-3
    cv: SplitterLike | None = None
    scoring: ScorerLike | None = None
    rule: Literal["best", "1se"] = "best"
    relax: bool | ArrayLike = False
    n_jobs: int | None = None
    verbose: bool | int | None = None

    def _build_models(self) -> list[BaseLinearModel]:
        """Return the unfitted candidate models, which differ only in their penalties."""
        raise NotImplementedError

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` routes metadata, if scikit-learn's metadata routing is enabled.

        Returns:
            A router from `fit` to the `split` method of `cv` and to the scorer.
        """
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        scorer = resolve_scorer(self.scoring)
        return router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))

    def _route_metadata(
        self, sample_weight: ArrayLike | None, groups: ArrayLike | None, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Return the keyword arguments of the splitter, and those of the scorer or None if routing is disabled."""
        split_params = {} if groups is None else {"groups": groups}
        if not sklearn.get_config()["enable_metadata_routing"]:
            if params:
                raise TypeError(
                    f"{type(self).__name__}.fit got the unexpected keyword arguments {sorted(params)}. To pass "
                    "metadata to cv or scoring, call sklearn.set_config(enable_metadata_routing=True)."
                )
            return split_params, None
        routed_params = process_routing(self, "fit", sample_weight=sample_weight, **split_params, **params)
        return split_params | routed_params["splitter"]["split"], routed_params["scorer"]["score"]

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Select alpha by cross-validation, and keep its fit to all samples.

        An alpha at which any fit did not converge is excluded, with one warning for all such alphas.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            y: The responses or labels, of shape (n_samples,), or (n_samples, n_outputs) if the model supports it.
            sample_weight: Non-negative weights of shape (n_samples,) for fitting and scoring. By default, all 1.
            offset: A known term of the linear predictor, for fitting and scoring: a scalar, or an array with the
                shape of y, or (n_samples, n_classes) for more than two classes. By default, none.
            groups: Labels of shape (n_samples,), for a splitter such as `GroupKFold`.
            **params: Metadata that `cv` or `scoring` requests, if scikit-learn's metadata routing is enabled.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, or `scoring` is NaN at every alpha.
            RuntimeError: If the fit to all samples converged at no alpha.
        """
        if self.rule not in ("best", "1se"):
            raise ValueError(f"rule must be 'best' or '1se', but {self.rule!r} was given.")
        gammas = build_gamma_grid(self.relax)
        models = self._build_models()
        validate_boolean_parameters(models[0])
        split_params, score_params = self._route_metadata(sample_weight, groups, params)
        with jax.enable_x64(True):
            data = validate_fit_arguments(self, X, y, sample_weight, offset, models[0]._get_class_weight())
            scorer = None if self.scoring is None else PathScorer(self.scoring, data, score_params)
            folds = split_folds(self.cv, data, split_params)
            build_problem = models[0]._make_problem_factory(data)
            full_problem = build_problem(data.weights)
            candidates = [self._build_candidate(model, full_problem, gammas) for model in models]
            result = cross_validate_paths(
                candidates,
                folds,
                full_problem=full_problem,
                build_problem=build_problem,
                scorer=scorer,
                n_jobs=self.n_jobs,
                show_tasks=functools.partial(show_fit_progress, self, unit="path"),
            )
            scores = aggregate_scores(result, len(gammas), self._compute_fold_weights(data, folds))
            self._validate_scores(scores)
            selection = select_converged_alpha(type(self).__name__, result, scores, models[0].tol)
            self._set_fitted_attributes(candidates, full_problem, result, scores, selection)
        self._warn_unscored_folds(folds, result)
        return self

    def _build_candidate(self, model: BaseLinearModel, full_problem: TrainingProblem, gammas: np.ndarray) -> Candidate:
        penalty = model._build_penalty(full_problem.data)
        alphas = build_alpha_grid(self.alphas, self.eps, full_problem, penalty)
        return Candidate(model=model, penalty=penalty, alphas=alphas, gammas=gammas)

    def _compute_fold_weights(self, data: ValidatedData, folds: list[RegressionFold]) -> np.ndarray:
        """Return the weight of each fold in the mean score: its events for the partial likelihood, and otherwise 1."""
        if self.scoring is None and self._get_family().is_survival:
            return np.array([sum_test_events(data, fold) for fold in folds])
        return np.ones(len(folds))

    def _validate_scores(self, scores: CandidateScores) -> None:
        if scores.is_converged.any() and np.isnan(scores.means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN at every alpha. The folds may be too small for it.")

    def _warn_unscored_folds(self, folds: list[RegressionFold], result: CrossValidationResult) -> None:
        """Warn of folds that have test samples and converged fits, but on which `scoring` is undefined."""
        is_undefined = find_unscored_folds(result.scores) & ~find_unscored_folds(result.errors)
        if is_undefined.any():
            warn_at_caller(
                f"scoring={self.scoring!r} is undefined on {is_undefined.sum()} of {len(folds)} folds, which the mean "
                "score excludes. Their test samples may lack a class or an event. Use fewer folds or the default "
                "scoring.",
                UserWarning,
            )
