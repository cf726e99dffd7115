"""Least squares with the sorted ℓ1 penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
import scipy  # It imports each subpackage on first use.
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.named_cv import BaseNamedCV
from proxjax.penalties.sorted_l1 import SortedL1, validate_rank_weights
from proxjax.utils.validation import validate_parameter


@dataclass(eq=False, repr=False)
class Slope(BaseLinearModel):
    """Fit least squares with the sorted ℓ1 penalty, which is strongest on the largest coefficient.

    The objective is ‖y − Xβ − b‖²/(2n) + α·Σᵢ wᵢ|β|₍ᵢ₎, where |β|₍₁₎ ≥ |β|₍₂₎ ≥ … are the sorted magnitudes. With
    sample weights, the mean over the n samples is weighted. If the columns are uncorrelated with variance 1, and the
    noise is Gaussian with standard deviation σ, the default weights with α = σ/√n keep the false discovery rate at most
    `fdr`.

    Args:
        alpha: The penalty strength α ≥ 0.
        fdr: The level q in (0, 1) of the Benjamini–Hochberg weights wᵢ = Φ⁻¹(1 − q·i/(2p)), for p features.
        rank_weights: Other weights w, of shape (n_features,), non-negative and non-increasing. `fdr` is then ignored.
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
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> X = [[0, 0], [1, 1], [2, 2]]
        >>> Slope(alpha=0.1).fit(X, [0, 1, 2]).coef_.round(3).tolist()
        [0.365, 0.365]

    References:
        Bogdan, van den Berg, Sabatti, Su and Candès (2015). SLOPE: adaptive variable selection via convex
        optimization. Annals of Applied Statistics 9(3).
    """

    alpha: float = 0.1
    _: KW_ONLY
    fdr: float = 0.1
    rank_weights: ArrayLike | None = None

    penalty: ClassVar[str] = "l1"
    """It makes `SelectFromModel` keep the nonzero coefficients, as it does for the lasso."""

    def _compute_rank_weights(self, feature_count: int) -> np.ndarray:
        if self.rank_weights is None:
            fdr = validate_parameter("fdr", self.fdr, lambda value: (value > 0) & (value < 1), "in (0, 1)")
            return -scipy.special.ndtri(fdr * np.arange(1, feature_count + 1) / (2 * feature_count))
        weights = validate_rank_weights("rank_weights", self.rank_weights)
        if weights.shape != (feature_count,):
            raise ValueError(
                f"rank_weights must have one entry per feature, {feature_count}, but has shape {weights.shape}."
            )
        return np.asarray(weights)

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        return SortedL1(1.0, self._compute_rank_weights(data.X.shape[1]))


@dataclass(kw_only=True, eq=False, repr=False)
class SlopeCV(BaseNamedCV):
    """Fit `Slope` with alpha selected by cross-validation, which aims for prediction and not for `fdr`.

    It takes the parameters of `Slope` except `alpha` and `warm_start`, and those of `CrossValidated` except
    `estimator`. It has the attributes of `CrossValidated`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = SlopeCV(alphas=8, eps=0.1).fit(X, 3 * X[:, 4])
        >>> np.flatnonzero(model.coef_).tolist()
        [4]

    References:
        Bogdan, van den Berg, Sabatti, Su and Candès (2015). SLOPE: adaptive variable selection via convex
        optimization. Annals of Applied Statistics 9(3).
    """

    _model_class = Slope

    fdr: float = 0.1
    rank_weights: ArrayLike | None = None

    penalty: ClassVar[str] = "l1"
    """It makes `SelectFromModel` keep the nonzero coefficients, as it does for the lasso."""
