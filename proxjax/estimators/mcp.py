"""Least squares with the minimax concave penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.named_cv import BaseNamedCV
from proxjax.estimators.penalty_parameters import build_feature_weights
from proxjax.penalties.mcp import MCP


@dataclass(eq=False, repr=False)
class MCPRegression(BaseLinearModel):
    """Fit least squares with the minimax concave penalty, which does not shrink large coefficients.

    The objective is ‖y − Xβ − b‖²/(2n) + Σⱼ wⱼφ(|βⱼ|), where φ(a) is αa − a²/(2γ) up to γα and constant beyond. With
    sample weights, the mean over the n samples is weighted. The objective may not be convex, and the result is a
    stationary point.

    Args:
        alpha: The penalty strength α ≥ 0.
        gamma: The concavity parameter γ > 0. The default assumes columns of variance 1, as with `standardize`.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.

    Attributes:
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,).
        intercept_ (float): The intercept b.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> X = [[0, 0], [1, 0], [2, 0]]
        >>> MCPRegression(alpha=0.1).fit(X, [0, 1, 2]).coef_.round(3).tolist()
        [1.0, 0.0]

    References:
        Zhang (2010). Nearly unbiased variable selection under minimax concave penalty. Annals of Statistics 38(2).
    """

    alpha: float = 1.0
    _: KW_ONLY
    gamma: float = 3.0
    penalty_weights: ArrayLike | None = None

    penalty: ClassVar[str] = "l1"
    """It makes `SelectFromModel` keep the nonzero coefficients, as it does for the lasso."""

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        return MCP(1.0, self.gamma, build_feature_weights(self.penalty_weights, data))


@dataclass(kw_only=True, eq=False, repr=False)
class MCPRegressionCV(BaseNamedCV):
    """Fit `MCPRegression` with alpha selected by cross-validation.

    It takes the parameters of `MCPRegression` except `alpha` and `warm_start`, and those of `CrossValidated` except
    `estimator`. It has the attributes of `CrossValidated`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = MCPRegressionCV(alphas=8, eps=0.1).fit(X, 3 * X[:, 4])
        >>> np.flatnonzero(model.coef_).tolist()
        [4]

    References:
        Zhang (2010). Nearly unbiased variable selection under minimax concave penalty. Annals of Statistics 38(2).
    """

    _model_class = MCPRegression

    gamma: float = 3.0
    penalty_weights: ArrayLike | None = None

    penalty: ClassVar[str] = "l1"
    """It makes `SelectFromModel` keep the nonzero coefficients, as it does for the lasso."""
