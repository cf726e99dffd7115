"""The base classes of the graphical models."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from proxjax.core.solution import Status
from proxjax.estimators.convergence import ConvergenceWarning
from proxjax.estimators.graphical.covariance import Moments, compute_log_likelihood, compute_moments, densify_rows
from proxjax.estimators.graphical.edge_penalties import EdgePenalty
from proxjax.estimators.graphical.problem import PrecisionFit, solve_precisions
from proxjax.estimators.input_validation import validate_prediction_features, validate_sample_weights
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.migrations.state import VersionedStateMixin
from proxjax.utils.warnings import warn_at_caller


@dataclass(kw_only=True, eq=False, repr=False)
class BaseGraphicalModel(BaseEstimator, VersionedStateMixin):
    """The parameters and the convergence report that all graphical models share."""

    assume_centered: bool = False
    tol: float = 1e-6
    max_iter: int = 10_000

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "precision_")

    def _get_known_location(self) -> np.ndarray | None:
        return np.zeros(self.n_features_in_) if self.assume_centered else None

    def _report_convergence(self, fit: PrecisionFit) -> None:
        """Set the attributes that describe the solve, and warn unless it converged."""
        self.n_iter_ = int(fit.n_iter.max(initial=0))
        self.residual_ = float(fit.residual.max(initial=0))
        self.dual_gap_ = fit.dual_gap
        self.converged_ = fit.is_converged
        if not fit.is_converged:
            hint = "Increase max_iter, standardize" if Status.MAX_ITER in fit.status else "Standardize"
            warn_at_caller(
                f"{type(self).__name__} did not converge: the residual is {self.residual_:.2g}, tol is {self.tol:.2g} "
                f"and the duality gap is {fit.dual_gap:.2g}. {hint} the columns, drop those that are exact "
                "combinations of others, or use a larger alpha.",
                ConvergenceWarning,
            )


@dataclass(kw_only=True, eq=False, repr=False)
class BaseGraphicalLasso(BaseGraphicalModel):
    """A graphical model of one group, with the methods of scikit-learn's covariance estimators."""

    __metadata_request__score: ClassVar[dict[str, str]] = {"X_test": UNUSED}

    mode: str = "cd"
    enet_tol: float = 1e-4
    eps: float = float(np.finfo(np.float64).eps)
    verbose: bool | int | None = False

    def _solve(self, covariance: np.ndarray, alpha: float, initial_dual: np.ndarray | None = None) -> PrecisionFit:
        return solve_precisions(covariance[None], np.ones(1), EdgePenalty(alpha), self.tol, self.max_iter, initial_dual)

    def _set_fitted_attributes(self, moments: Moments, fit: PrecisionFit) -> None:
        self.location_ = moments.location
        self.covariance_ = moments.covariance + fit.dual[0]
        self.precision_ = fit.precisions[0]
        sklearn_constant = 2 * self.n_features_in_ * np.log(2 * np.pi)
        self.costs_ = [(fit.objective + sklearn_constant, fit.dual_gap)]
        self._report_convergence(fit)

    def _validate_test_features(self, X: MatrixLike) -> Any:
        check_is_fitted(self)
        return validate_prediction_features(self, X)

    def get_precision(self) -> np.ndarray:
        """Return `precision_`, of shape (n_features, n_features)."""
        check_is_fitted(self)
        return self.precision_

    def score(self, X_test: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the mean log-likelihood of samples under the fitted Gaussian.

        Args:
            X_test: The samples, of shape (n_samples, n_features).
            y: Ignored.
            sample_weight: Non-negative weights of shape (n_samples,). By default, all 1.

        Returns:
            The mean log-likelihood.
        """
        features = self._validate_test_features(X_test)
        moments = compute_moments(features, validate_sample_weights(sample_weight, features.shape[0]), self.location_)
        return compute_log_likelihood(moments.covariance, self.precision_)

    def mahalanobis(self, X: MatrixLike) -> np.ndarray:
        """Compute the squared Mahalanobis distance of samples from `location_`.

        Args:
            X: The samples, of shape (n_samples, n_features).

        Returns:
            The squared distances, of shape (n_samples,).
        """
        features = self._validate_test_features(X)
        deviations = densify_rows(features, np.arange(features.shape[0])) - self.location_
        return np.vecdot(deviations @ self.precision_, deviations)

    def error_norm(
        self,
        comp_cov: ArrayLike,
        norm: Literal["frobenius", "spectral"] = "frobenius",
        scaling: bool = True,
        squared: bool = True,
    ) -> float:
        """Compute the distance between `covariance_` and another covariance.

        Args:
            comp_cov: The other covariance, of shape (n_features, n_features).
            norm: The norm of the difference.
            scaling: Whether to divide the squared norm by the number of features.
            squared: Whether to return the square of the distance.

        Returns:
            The distance.
        """
        # scikit-learn's class is no base of this one, because importing it imports all of `sklearn.linear_model`.
        from sklearn.covariance import EmpiricalCovariance

        check_is_fitted(self)
        return EmpiricalCovariance.error_norm(self, np.asarray(comp_cov), norm, scaling, squared)
