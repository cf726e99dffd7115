"""Poisson regression with the elastic-net penalty."""

from dataclasses import KW_ONLY, dataclass

from proxjax.estimators.elastic_net_glm import BaseElasticNetGLM
from proxjax.estimators.families import FAMILIES, Family


@dataclass(eq=False, repr=False)
class SparsePoissonRegression(BaseElasticNetGLM):
    """Fit non-negative counts with a log link and the elastic-net penalty.

    The objective is Σᵢ(exp ηᵢ − yᵢηᵢ)/n + α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2), where η = Xβ + b + offset. With sample
    weights, the mean over the n samples is weighted.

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
        verbose: Accepted for compatibility with scikit-learn, and ignored.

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
        >>> model = SparsePoissonRegression(alpha=0.001).fit([[0], [1], [2]], [1, 2, 4])
        >>> model.predict([[3]]).round(1).tolist()
        [8.0]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    alpha: float = 1.0
    _: KW_ONLY
    verbose: bool | int = False

    def _get_family(self) -> Family:
        return FAMILIES["poisson"]
