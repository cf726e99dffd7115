"""Logistic regression with the elastic-net penalty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from proxjax.estimators.elastic_net_glm import BaseElasticNetGLM
from proxjax.estimators.families import FAMILIES, Family
from proxjax.estimators.named_cv import BaseElasticNetCV
from proxjax.estimators.prediction import ProbabilityMixin
from proxjax.penalties.base.bounded import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class SparseLogisticRegression(ProbabilityMixin, BaseElasticNetGLM):
    """Fit a binomial or multinomial logistic classifier with the elastic-net penalty.

    The objective is the mean log loss plus α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2). With sample weights, the mean over the n
    samples is weighted. More than two classes use the multinomial loss. Labels may be of any sortable type.

    Args:
        alpha: The penalty strength α ≥ 0. scikit-learn's `LogisticRegression` sums the loss, so its `alpha` is n times
            this.
        l1_ratio: The fraction r in [0, 1] of the penalty that is ℓ1.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
        positive: Whether to constrain the coefficients to be non-negative.
        bounds: A pair (lower, upper) of limits on the coefficients, in the units of X, with lower ≤ 0 ≤ upper. Each is
            None, a scalar, or of shape (n_features,). A pandas Series is aligned with the column names of X.
        class_weight: A dict from labels to factors for the sample weights, or "balanced" to give each class the same
            total weight. By default, all factors are 1.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.
        random_state: Accepted for compatibility with scikit-learn, and ignored. The solver is deterministic.
        verbose: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        coef_ (np.ndarray): The coefficients in the units of X, of shape (1, n_features) for two classes, and otherwise
            (n_classes, n_features).
        intercept_ (np.ndarray): One intercept for each row of `coef_`.
        classes_ (np.ndarray): The sorted class labels, of shape (n_classes,).
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> model = SparseLogisticRegression(alpha=0.1).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict([[0.5], [2.5]]).tolist()
        ['no', 'yes']

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    class_weight: dict[object, float] | str | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False

    def _get_family(self) -> Family:
        return FAMILIES["logistic"]

    def _get_class_weight(self) -> dict[object, float] | str | None:
        return self.class_weight


@dataclass(kw_only=True, eq=False, repr=False)
class SparseLogisticRegressionCV(ProbabilityMixin, BaseElasticNetCV):
    """Fit `SparseLogisticRegression` with alpha, and optionally `l1_ratio`, selected by cross-validation.

    If `l1_ratio` has several values, `scores_`, `mean_scores_`, `score_errors_` and a default `alphas_` gain a leading
    axis for them, and `coef_path_` is that of `l1_ratio_`.

    Args:
        l1_ratio: The fraction r in [0, 1] of the penalty that is ℓ1, or a sequence of fractions to select from.
        alphas: The values of α, of shape (n_alphas,), or their number on a log scale, starting at the smallest α at
            which all penalized coefficients are zero.
        eps: The ratio of the smallest α to the largest, in (0, 1], if `alphas` is a number.
        cv: A number of folds, a scikit-learn splitter, or an iterable of (train, test) indices. By default 5 folds, not
            shuffled, and stratified for a classifier.
        scoring: A scikit-learn scorer, its name, or a function `scoring(model, X, y)`. By default, the negative log
            loss.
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
        class_weight: A dict from labels to factors for the sample weights, or "balanced" to give each class the same
            total weight. By default, all factors are 1.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        random_state: Accepted for compatibility with scikit-learn, and ignored. The solver is deterministic.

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
        best_estimator_ (SparseLogisticRegression): The model at `alpha_`, fitted to all samples.
        coef_ (np.ndarray): The coefficients in the units of X, of shape (1, n_features) for two classes, and otherwise
            (n_classes, n_features).
        intercept_ (np.ndarray): One intercept for each row of `coef_`.
        classes_ (np.ndarray): The sorted class labels, of shape (n_classes,).
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = SparseLogisticRegressionCV(alphas=8, eps=0.1, cv=3).fit(X, X[:, 4] > 0)
        >>> int(np.abs(model.coef_).argmax())
        4

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).

        Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, 2nd edition, section 7.10.
    """

    _model_class = SparseLogisticRegression

    penalty_weights: ArrayLike | None = None
    positive: bool = False
    bounds: Bounds | None = None
    class_weight: dict[object, float] | str | None = None
    random_state: int | np.random.RandomState | None = None

    def _get_family(self) -> Family:
        return FAMILIES["logistic"]
