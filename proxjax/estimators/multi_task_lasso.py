"""Least squares for several responses that share one support."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.duality_gap import compute_duality_gap
from proxjax.estimators.ignored_parameters import IgnoredParametersMixin
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.named_cv import BaseElasticNetCV, BaseLeastSquaresCV
from proxjax.estimators.path_functions import enet_path, lasso_path
from proxjax.estimators.penalty_parameters import build_feature_weights, build_multi_task_penalty, get_elastic_net_name
from proxjax.estimators.problem import TrainingProblem


class _MultiTaskMixin:
    """The tags of an estimator whose y must be a matrix."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


@dataclass(eq=False, repr=False)
class MultiTaskElasticNet(_MultiTaskMixin, IgnoredParametersMixin, BaseLinearModel):
    """Fit several responses by least squares, with a mixture of the multi-task lasso and ridge penalties.

    The objective is ‖Y − XB − b‖²/(2n) + α·Σⱼ wⱼ(r‖Bⱼ‖₂ + (1 − r)‖Bⱼ‖₂²/2), where Y has shape (n_samples, n_tasks) and
    Bⱼ holds the coefficients of feature j. It has the attributes of `MultiTaskLasso`, and its parameters as well as
    this one.

    Args:
        l1_ratio: The fraction r in [0, 1] of the penalty that selects features.

    Examples:
        >>> X = [[0, 0], [1, 0], [2, 0]]
        >>> MultiTaskElasticNet(alpha=0.1).fit(X, [[0, 0], [3, 4], [6, 8]]).coef_.round(3).tolist()
        [[2.749, 0.0], [3.665, 0.0]]

    References:
        Simon, Friedman and Hastie (2013). A blockwise descent algorithm for group-penalized multiresponse and
        multinomial regression. arXiv:1311.6529.
    """

    path = staticmethod(enet_path)
    """Solve a path with no intercept, with the arguments and results of scikit-learn's `enet_path`."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    penalty_weights: ArrayLike | None = None

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        weights = build_feature_weights(self.penalty_weights, data)
        return build_multi_task_penalty(self.l1_ratio, weights)

    def _get_penalty_name(self) -> str:
        return get_elastic_net_name(self.l1_ratio)

    def _finalize_fit(self, problem: TrainingProblem, fit: CoefficientPath) -> None:
        super()._finalize_fit(problem, fit)
        weights = build_feature_weights(self.penalty_weights, problem.data)
        gaps = compute_duality_gap(
            problem, fit, alpha=self.alpha, l1_ratio=self.l1_ratio, penalty_weights=weights, is_multi_task=True
        )
        self.dual_gap_ = gaps[0]


@dataclass(eq=False, repr=False)
class MultiTaskLasso(MultiTaskElasticNet):
    """Fit several responses by least squares, with a penalty that selects the same features for all.

    The objective is ‖Y − XB − b‖²/(2n) + α·Σⱼ wⱼ‖Bⱼ‖₂, where Y has shape (n_samples, n_tasks) and Bⱼ holds the
    coefficients of feature j. With sample weights, the mean over the n samples is weighted.

    Args:
        alpha: The penalty strength α ≥ 0.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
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
        coef_ (np.ndarray): The coefficients Bᵀ in the units of X, of shape (n_tasks, n_features).
        intercept_ (np.ndarray): The intercepts b, of shape (n_tasks,).
        dual_gap_ (float): The duality gap, which bounds the excess of the objective over its minimum.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> X = [[0, 0], [1, 0], [2, 0]]
        >>> MultiTaskLasso(alpha=0.1).fit(X, [[0, 0], [3, 4], [6, 8]]).coef_.round(3).tolist()
        [[2.91, 0.0], [3.88, 0.0]]

    References:
        Obozinski, Taskar and Jordan (2010). Joint covariate selection and joint subspace selection for multiple
        classification problems. Statistics and Computing 20(2).
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]


@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskLassoCV(_MultiTaskMixin, BaseLeastSquaresCV):
    """Fit `MultiTaskLasso` with alpha selected by cross-validation.

    It takes the parameters of `MultiTaskLasso` except `alpha` and `warm_start`, and those of `CrossValidated` except
    `estimator`. It has the attributes of `CrossValidated`, `dual_gap_` and `mse_path_`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = MultiTaskLassoCV(alphas=8, eps=0.1).fit(X, np.outer(X[:, 4], [3, -2]))
        >>> np.flatnonzero(model.coef_.any(axis=0)).tolist()
        [4]

    References:
        Obozinski, Taskar and Jordan (2010). Joint covariate selection and joint subspace selection for multiple
        classification problems. Statistics and Computing 20(2).
    """

    path = staticmethod(lasso_path)
    """Solve a path with no intercept, with the arguments and results of scikit-learn's `lasso_path`."""

    _model_class = MultiTaskLasso


@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskElasticNetCV(_MultiTaskMixin, BaseElasticNetCV, BaseLeastSquaresCV):
    """Fit `MultiTaskElasticNet` with alpha, and optionally `l1_ratio`, selected by cross-validation.

    It takes `l1_ratio`, the parameters of `MultiTaskLasso` except `alpha` and `warm_start`, and those of
    `CrossValidated` except `estimator`. It has the attributes of `CrossValidated`, `dual_gap_`, `mse_path_` and
    `l1_ratio_`. `l1_ratio` may be a sequence to select from, as in `ElasticNetCV`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = MultiTaskElasticNetCV(l1_ratio=[0.5, 1.0], alphas=8).fit(X, np.outer(X[:, 4], [3, -2]))
        >>> model.l1_ratio_
        1.0

    References:
        Simon, Friedman and Hastie (2013). A blockwise descent algorithm for group-penalized multiresponse and
        multinomial regression. arXiv:1311.6529.
    """

    path = staticmethod(enet_path)
    """Solve a path with no intercept, with the arguments and results of scikit-learn's `enet_path`."""

    _model_class = MultiTaskElasticNet

    l1_ratio: float | ArrayLike = 0.5
