"""The lasso and the elastic net with cross-validation."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from proxjax.estimators.lasso import ElasticNet, Lasso
from proxjax.estimators.named_cv import BaseElasticNetCV, BaseLeastSquaresCV
from proxjax.estimators.path_functions import enet_path, lasso_path
from proxjax.penalties.base.bounded import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class LassoCV(BaseLeastSquaresCV):
    """Fit `Lasso` with alpha selected by cross-validation.

    The default grid and folds are those of scikit-learn's `LassoCV`.

    Args:
        alphas: The values of α, of shape (n_alphas,), or their number on a log scale, starting at the smallest α at
            which all penalized coefficients are zero.
        eps: The ratio of the smallest α to the largest, in (0, 1], if `alphas` is a number.
        cv: A number of folds, a scikit-learn splitter, or an iterable of (train, test) indices. By default 5 folds, not
            shuffled, and stratified for a classifier.
        scoring: A scikit-learn scorer, its name, or a function `scoring(model, X, y)`. By default, the negative mean
            squared error.
        rule: "best" to keep the fit at `alpha_best_`, or "1se" for the one at `alpha_1se_`.
        relax: Whether to mix each fit with the unpenalized refit on its support, as γ·fit + (1 − γ)·refit, and select
            `gamma_` too. True tries γ = 0, 0.25, 0.5, 0.75 and 1, and a sequence gives other values in [0, 1].
        n_jobs: The number of threads that fit folds, or -1 for one on each core. By default, that of
            `joblib.parallel_config`, or else one on each core up to 3.
        verbose: Whether to show a progress bar. By default, one appears after a few seconds.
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
        precompute: Accepted for compatibility with scikit-learn, and ignored.
        copy_X: Accepted for compatibility with scikit-learn, and ignored. X is never modified.
        random_state: Accepted for compatibility with scikit-learn, and ignored. The solver is deterministic.
        selection: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        alpha_ (float): The α that `rule` selected, to which `coef_` belongs.
        alpha_best_ (float): The α with the best mean score.
        alpha_1se_ (float): The largest α whose mean score is within one standard error of the best.
        alphas_ (np.ndarray): The grid in decreasing order, of shape (n_alphas,).
        gamma_ (float): The γ that `rule` selected. It is 1 without `relax`.
        gammas_ (np.ndarray): The values of γ in increasing order. If there are several, the scores and their errors
            have an axis for them before that of α.
        scores_ (np.ndarray): The test scores, of shape (n_alphas, n_folds). Greater is better. NaN marks a fit that did
            not converge or a fold that has no score.
        mean_scores_ (np.ndarray): Their mean over the folds, of shape (n_alphas,).
        score_errors_ (np.ndarray): Its standard error, of shape (n_alphas,).
        best_estimator_ (Lasso): The model at `alpha_`, fitted to all samples.
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,).
        intercept_ (float): The intercept b.
        dual_gap_ (float): The duality gap, which bounds the excess of the objective over its minimum.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = LassoCV(alphas=8, rule="1se").fit(X, 3 * X[:, 4])
        >>> np.flatnonzero(model.coef_).tolist()
        [4]

    References:
        Tibshirani (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical Society B
        58(1).

        Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, 2nd edition, section 7.10.
    """

    path = staticmethod(lasso_path)
    """Solve a path with no intercept, with the arguments and results of scikit-learn's `lasso_path`."""

    _model_class = Lasso

    positive: bool = False
    bounds: Bounds | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNetCV(BaseElasticNetCV, BaseLeastSquaresCV):
    """Fit `ElasticNet` with alpha, and optionally `l1_ratio`, selected by cross-validation.

    If `l1_ratio` has several values, `scores_`, `mean_scores_`, `score_errors_` and a default `alphas_` gain a leading
    axis for them, and `coef_path_` is that of `l1_ratio_`.

    Args:
        l1_ratio: The fraction r in [0, 1] of the penalty that is ℓ1, or a sequence of fractions to select from.
        alphas: The values of α, of shape (n_alphas,), or their number on a log scale, starting at the smallest α at
            which all penalized coefficients are zero.
        eps: The ratio of the smallest α to the largest, in (0, 1], if `alphas` is a number.
        cv: A number of folds, a scikit-learn splitter, or an iterable of (train, test) indices. By default 5 folds, not
            shuffled, and stratified for a classifier.
        scoring: A scikit-learn scorer, its name, or a function `scoring(model, X, y)`. By default, the negative mean
            squared error.
        rule: "best" to keep the fit at `alpha_best_`, or "1se" for the one at `alpha_1se_`.
        relax: Whether to mix each fit with the unpenalized refit on its support, as γ·fit + (1 − γ)·refit, and select
            `gamma_` too. True tries γ = 0, 0.25, 0.5, 0.75 and 1, and a sequence gives other values in [0, 1].
        n_jobs: The number of threads that fit folds, or -1 for one on each core. By default, that of
            `joblib.parallel_config`, or else one on each core up to 3.
        verbose: Whether to show a progress bar. By default, one appears after a few seconds.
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
        precompute: Accepted for compatibility with scikit-learn, and ignored.
        copy_X: Accepted for compatibility with scikit-learn, and ignored. X is never modified.
        random_state: Accepted for compatibility with scikit-learn, and ignored. The solver is deterministic.
        selection: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        alpha_ (float): The α that `rule` selected, to which `coef_` belongs.
        alpha_best_ (float): The α with the best mean score.
        alpha_1se_ (float): The largest α whose mean score is within one standard error of the best.
        alphas_ (np.ndarray): The grid in decreasing order, of shape (n_alphas,).
        gamma_ (float): The γ that `rule` selected. It is 1 without `relax`.
        gammas_ (np.ndarray): The values of γ in increasing order. If there are several, the scores and their errors
            have an axis for them before that of α.
        scores_ (np.ndarray): The test scores, of shape (n_alphas, n_folds). Greater is better. NaN marks a fit that did
            not converge or a fold that has no score.
        mean_scores_ (np.ndarray): Their mean over the folds, of shape (n_alphas,).
        score_errors_ (np.ndarray): Its standard error, of shape (n_alphas,).
        best_estimator_ (ElasticNet): The model at `alpha_`, fitted to all samples.
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,).
        intercept_ (float): The intercept b.
        dual_gap_ (float): The duality gap, which bounds the excess of the objective over its minimum.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = ElasticNetCV(l1_ratio=[0.5, 1.0], alphas=8).fit(X, 3 * X[:, 4])
        >>> model.l1_ratio_, model.scores_.shape
        (1.0, (2, 8, 5))

    References:
        Zou and Hastie (2005). Regularization and variable selection via the elastic net. Journal of the Royal
        Statistical Society B 67(2).

        Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, 2nd edition, section 7.10.
    """

    path = staticmethod(enet_path)
    """Solve a path with no intercept, with the arguments and results of scikit-learn's `enet_path`."""

    _model_class = ElasticNet

    l1_ratio: float | ArrayLike = 0.5
    positive: bool = False
    bounds: Bounds | None = None
