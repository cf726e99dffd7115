"""The meta-estimator that cross-validates any model of this package."""

from dataclasses import dataclass

from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.base_cv import BaseLinearModelCV
from proxjax.estimators.families import Family
from proxjax.estimators.prediction import ProbabilityMixin
from proxjax.estimators.survival import SurvivalMixin


@dataclass(eq=False, repr=False)
class CrossValidated(ProbabilityMixin, SurvivalMixin, BaseLinearModelCV):
    """Fit any estimator of this package with its alpha selected by cross-validation.

    It has `decision_function`, `predict_proba` and `predict_log_proba` only if `estimator` is a classifier, and
    `predict_survival_function` and its plot only if it is a Cox model.

    Args:
        estimator (BaseEstimator): A model of this package with one alpha, such as `MCPRegression(gamma=3)`. It is
            cloned, and its `alpha` is ignored.
        alphas: The values of α, of shape (n_alphas,), or their number on a log scale, starting at the smallest α at
            which all penalized coefficients are zero.
        eps: The ratio of the smallest α to the largest, in (0, 1], if `alphas` is a number.
        cv: A number of folds, a scikit-learn splitter, or an iterable of (train, test) indices. By default 5 folds, not
            shuffled, and stratified by class or by event.
        scoring: A scikit-learn scorer, its name, or a function `scoring(model, X, y)`. By default, the negative mean
            squared error, log loss or deviance.
        rule: "best" to keep the fit at `alpha_best_`, or "1se" for the one at `alpha_1se_`.
        relax: Whether to mix each fit with the unpenalized refit on its support, as γ·fit + (1 − γ)·refit, and select
            `gamma_` too. True tries γ = 0, 0.25, 0.5, 0.75 and 1, and a sequence gives other values in [0, 1].
        n_jobs: The number of threads that fit folds, or -1 for one on each core. By default, that of
            `joblib.parallel_config`, or else one on each core up to 3.
        verbose: Whether to show a progress bar. By default, one appears after a few seconds.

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
        best_estimator_ (BaseEstimator): The model at `alpha_`, fitted to all samples.
        coef_ (np.ndarray): The coefficients in the units of X, of shape (n_features,) for one response, (1, n_features)
            for two classes, and otherwise (n_outputs, n_features).
        intercept_ (float | np.ndarray): A scalar for one response, and otherwise one intercept for each row of `coef_`.
        classes_ (np.ndarray): The sorted class labels of a classifier, of shape (n_classes,).
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> from proxjax.estimators import MCPRegression
        >>> model = CrossValidated(MCPRegression(), alphas=8, eps=0.1).fit(X, 3 * X[:, 4])
        >>> np.flatnonzero(model.coef_).tolist()
        [4]

    References:
        Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, 2nd edition, section 7.10.
    """

    estimator: BaseLinearModel

    @property
    def penalty(self) -> str:
        """ "l1" if `SelectFromModel` should keep the nonzero coefficients as it does for the lasso."""
        return self._get_model()._get_penalty_name()

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._get_model())

    def _get_model(self) -> BaseLinearModel:
        if not isinstance(self.estimator, BaseLinearModel):
            raise TypeError(f"estimator must be a proxjax model such as Lasso(), but {self.estimator!r} was given.")
        return self.estimator

    def _get_family(self) -> Family:
        return self._get_model()._get_family()

    def _build_models(self) -> list[BaseLinearModel]:
        return [clone(self._get_model())]
