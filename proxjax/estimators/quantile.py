"""Quantile regression with the ℓ1 penalty."""

import functools
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.families import Family
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.penalty_parameters import build_feature_weights
from proxjax.losses.glm.quantile import QuantileLoss
from proxjax.penalties.norm_l1 import NormL1


def _compute_pinball_loss(y: np.ndarray, eta: np.ndarray, quantile: float) -> np.ndarray:
    return (y - eta) * (quantile - (y < eta))


@dataclass(eq=False, repr=False)
class QuantileRegressor(BaseLinearModel):
    """Fit a conditional quantile of the response, with the ℓ1 penalty.

    The objective is Σᵢ max(τrᵢ, (τ − 1)rᵢ)/n + α·Σⱼ wⱼ|βⱼ|, where r = y − Xβ − b, as in scikit-learn's class of this
    name. With sample weights, the mean over the n samples is weighted. The minimizer need not be unique.

    Args:
        alpha: The penalty strength α ≥ 0.
        quantile: The quantile τ in (0, 1). The default fits the median.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps.
        warm_start: Whether `fit` starts from the previous `coef_`.
        solver: Accepted for compatibility with scikit-learn, and ignored.
        solver_options: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,).
        intercept_ (float): The intercept b.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The larger of the relative primal and dual residuals.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> model = QuantileRegressor(alpha=0.01).fit([[0], [1], [2], [3], [4]], [0, 1, 100, 3, 4])
        >>> model.coef_.round(3).tolist()
        [1.0]

    References:
        Koenker and Bassett (1978). Regression quantiles. Econometrica 46(1).
    """

    alpha: float = 1.0
    _: KW_ONLY
    quantile: float = 0.5
    penalty_weights: ArrayLike | None = None
    solver: str = "highs"
    solver_options: dict[str, object] | None = None

    penalty: ClassVar[str] = "l1"
    """It makes `SelectFromModel` keep the nonzero coefficients, as it does for the lasso."""

    def _get_family(self) -> Family:
        return Family(
            loss=functools.partial(QuantileLoss, quantile=self.quantile),
            error=functools.partial(_compute_pinball_loss, quantile=self.quantile),
        )

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        return NormL1(1.0, build_feature_weights(self.penalty_weights, data))
