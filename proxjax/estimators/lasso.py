"""Least squares with the ℓ1 or elastic-net penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from sklearn.utils import Tags

from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.duality_gap import compute_duality_gap
from proxjax.estimators.elastic_net_glm import BaseElasticNetGLM
from proxjax.estimators.ignored_parameters import IgnoredParametersMixin
from proxjax.estimators.path_functions import enet_path
from proxjax.estimators.penalty_parameters import (
    build_feature_bounds,
    build_feature_weights,
)
from proxjax.estimators.problem import TrainingProblem


@dataclass(eq=False, repr=False)
class ElasticNet(IgnoredParametersMixin, BaseElasticNetGLM):
    """Fit least squares with a mixture of the ℓ1 and ridge penalties.

    The objective is ‖y − Xβ − b‖²/(2n) + α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2). With sample weights, the mean over the n
    samples is weighted. Each column of a matrix y is a separate regression.

    Args:
        alpha: The penalty strength α ≥ 0.
        l1_ratio: The fraction r in [0, 1] of the penalty that is ℓ1.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
        positive: Whether to constrain the coefficients to be non-negative.
        bounds: A pair (lower, upper) of limits on the coefficients, in the units of X, with lower ≤ 0 ≤ upper. Each is
            None, a scalar, or of shape (n_features,). A pandas Series is aligned with the column names of X.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.
        precompute: Accepted for compatibility with scikit-learn, and ignored.
        copy_X: Accepted for compatibility with scikit-learn, and ignored. X is never modified.
        random_state: Accepted for compatibility with scikit-learn, and ignored. The solver is deterministic.
        selection: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,), or (n_outputs, n_features) for
            several responses.
        intercept_ (float | np.ndarray): The intercept b, or shape (n_outputs,) if y is a matrix.
        dual_gap_ (float | np.ndarray): The duality gap, which bounds the excess of the objective over its minimum.
            Shape (n_outputs,) for several responses.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> X = [[0, 0], [1, 0], [2, 0]]
        >>> ElasticNet(alpha=0.1, l1_ratio=0.5).fit(X, [0, 1, 2]).coef_.round(3).tolist()
        [0.86, 0.0]

    References:
        Zou and Hastie (2005). Regularization and variable selection via the elastic net. Journal of the Royal
        Statistical Society B 67(2).
    """

    path = staticmethod(enet_path)
    """Solve a path with no intercept, with the arguments and results of scikit-learn's `enet_path`."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _finalize_fit(self, problem: TrainingProblem, fit: CoefficientPath) -> None:
        super()._finalize_fit(problem, fit)
        weights = build_feature_weights(self.penalty_weights, problem.data)
        gaps = compute_duality_gap(
            problem,
            fit,
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            penalty_weights=weights,
            positive=self.positive,
            bounds=build_feature_bounds(self.bounds, problem.data),
        )
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else gaps


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Fit least squares with the ℓ1 penalty.

    The objective is ‖y − Xβ − b‖²/(2n) + α·Σⱼ wⱼ|βⱼ|. With sample weights, the mean over the n samples is weighted.
    Each column of a matrix y is a separate regression.

    Args:
        alpha: The penalty strength α ≥ 0.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
        positive: Whether to constrain the coefficients to be non-negative.
        bounds: A pair (lower, upper) of limits on the coefficients, in the units of X, with lower ≤ 0 ≤ upper. Each is
            None, a scalar, or of shape (n_features,). A pandas Series is aligned with the column names of X.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.
        precompute: Accepted for compatibility with scikit-learn, and ignored.
        copy_X: Accepted for compatibility with scikit-learn, and ignored. X is never modified.
        random_state: Accepted for compatibility with scikit-learn, and ignored. The solver is deterministic.
        selection: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,), or (n_outputs, n_features) for
            several responses.
        intercept_ (float | np.ndarray): The intercept b, or shape (n_outputs,) if y is a matrix.
        dual_gap_ (float | np.ndarray): The duality gap, which bounds the excess of the objective over its minimum.
            Shape (n_outputs,) for several responses.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> X = [[0, 0], [1, 0], [2, 0]]
        >>> Lasso(alpha=0.1).fit(X, [0, 1, 2]).coef_.round(3).tolist()
        [0.85, 0.0]

    References:
        Tibshirani (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical Society B
        58(1).
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
