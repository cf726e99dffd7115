"""The base class of the estimators with one alpha."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, AutoRequestMixin

from proxjax.core.solution import Status
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.convergence import ConvergenceWarning, format_convergence_message
from proxjax.estimators.input_validation import ValidatedData, validate_boolean_parameters, validate_fit_arguments
from proxjax.estimators.prediction import LinearPredictorMixin
from proxjax.estimators.problem import TrainingProblem, view_design
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.migrations.state import VersionedStateMixin
from proxjax.utils.validation import validate_parameter
from proxjax.utils.warnings import warn_at_caller


@dataclass(eq=False, repr=False)
class BaseLinearModel(LinearPredictorMixin, AutoRequestMixin, BaseEstimator, VersionedStateMixin):
    """A linear model that minimizes the weighted mean loss of a family plus a penalty of strength `alpha`.

    A subclass defines `_build_penalty`, and `_get_family` unless its loss is least squares. It is a dataclass, so each
    parameter is declared once and still appears in the signature that scikit-learn reads.
    """

    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    alpha: float | None = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    tol: float = 1e-6
    max_iter: int = 50_000
    warm_start: bool = False

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        """Return the penalty, at any `lam`."""
        raise NotImplementedError

    def _get_penalty_name(self) -> str:
        """Return "l1" if every nonzero coefficient is a selected feature. `SelectFromModel` tests for this name."""
        return "l1"

    def _apply_alpha(self, penalty: SolverPenalty) -> SolverPenalty:
        return penalty.with_lam(validate_parameter("alpha", self.alpha))

    def _get_class_weight(self) -> dict[object, float] | str | None:
        return None

    def _make_problem_factory(self, data: ValidatedData) -> Callable[[np.ndarray], TrainingProblem]:
        """Return a function from the training weights of the samples to their problem."""
        return functools.partial(
            TrainingProblem,
            data,
            family=self._get_family(),
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            design=view_design(data),
        )

    def _get_initial_coef(self, data: ValidatedData) -> np.ndarray | None:
        """Return the previous coefficients if `warm_start` is set and their shape matches `data`."""
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        coef = np.atleast_2d(self.coef_)
        return coef if coef.shape == (data.y[0].size, data.X.shape[1]) else None

    def _set_fitted_attributes(self, data: ValidatedData, fit: CoefficientPath) -> None:
        """Store a path of length 1, in the shapes that scikit-learn uses."""
        self.n_features_in_ = data.X.shape[1]
        self.coef_ = fit.to_dense(self.n_features_in_)[0]
        intercept = fit.intercept[0].copy()
        if data.classes is not None:
            self.classes_ = data.classes
        elif len(self.coef_) == 1 and get_tags(self).target_tags.single_output:
            self.coef_ = self.coef_[0]
            intercept = intercept[0] if data.y.ndim == 1 else intercept
        self.intercept_ = intercept
        # scikit-learn expects a positive count, except from a warm start.
        self.n_iter_ = max(int(fit.n_iter[0]), 0 if self.warm_start else 1)
        self.residual_ = float(fit.residual[0])
        self.converged_ = bool(fit.is_converged[0])
        self._needs_offset = data.offset is not None

    def _finalize_fit(self, problem: TrainingProblem, fit: CoefficientPath) -> None:
        """Store the fit to all samples. A subclass adds the attributes that are too costly to compute for each fold."""
        self._set_fitted_attributes(problem.data, fit)

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        check_input: bool = True,
    ) -> Self:
        """Fit the model. If the solver does not converge, warn once and set `converged_` to False.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            y: The responses or labels, of shape (n_samples,), or (n_samples, n_outputs) if the model supports it.
            sample_weight: Non-negative weights of shape (n_samples,), by default all 1. A weight of 2 counts a
                sample twice.
            offset: A known term of the linear predictor, such as the logarithm of an exposure: a scalar, or an array
                with the shape of y, or (n_samples, n_classes) for more than two classes. By default, none.
            check_input: Accepted for compatibility with scikit-learn. The input is always validated.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, or the loss overflows.
        """
        validate_boolean_parameters(self)
        with jax.enable_x64(True):
            data = validate_fit_arguments(self, X, y, sample_weight, offset, self._get_class_weight())
            penalty = self._apply_alpha(self._build_penalty(data))
            build_problem = self._make_problem_factory(data)
            problem = build_problem(data.weights)
            fit = problem.solve(penalty, self._get_initial_coef(data), self.tol, self.max_iter)
            if not fit.is_converged[0]:
                details = format_convergence_message(fit.status, fit.residual, self.tol)
                message = f"{type(self).__name__} did not converge: {details}"
                if fit.status[0] == Status.NOT_FINITE:
                    raise ValueError(message)
                warn_at_caller(message, ConvergenceWarning)
            self._finalize_fit(problem, fit)
        return self
