"""The estimator for any family and penalty."""

from dataclasses import KW_ONLY, dataclass

from sklearn.utils import Tags

from proxjax.core.penalty import Penalty
from proxjax.core.solver_penalty import SolverPenalty, resolve_penalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.families import FAMILIES, Family, resolve_family
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.prediction import ProbabilityMixin
from proxjax.estimators.survival import SurvivalMixin
from proxjax.penalties.norm_l1 import NormL1


@dataclass(eq=False, repr=False)
class GeneralizedLinearEstimator(ProbabilityMixin, SurvivalMixin, BaseLinearModel):
    """Fit a linear model with the mean loss of any family plus any penalty.

    The family makes the estimator a regressor, a classifier or a Cox model. Only a classifier has `decision_function`,
    `predict_proba` and `predict_log_proba`, and only a Cox model has `predict_survival_function` and its plot.

    Args:
        alpha: The penalty strength, which replaces the `lam` of `penalty`. None keeps that `lam`.
        family: "gaussian", "huber", "poisson", "gamma", "tweedie" (of power 1.5), "logistic" (for any number of
            classes), "cox" or a `Family`.
        penalty: A penalty on coefficients of shape (n_features,), or (n_features, n_outputs) for a matrix y or more
            than two classes. Its parameters that are pandas Series are aligned with the column names of X. By default,
            `NormL1(1.0)`.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X, as do the `bounds` of `NormL1` and `ElasticNet`. `IndBox` constrains the scaled coefficients.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.

    Attributes:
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
        >>> import proxjax as px
        >>> model = GeneralizedLinearEstimator(family="gaussian", penalty=px.IndBox(0, 0.5))
        >>> model.fit([[0], [1], [2]], [0, 1, 2]).coef_.tolist()
        [0.5]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    alpha: float | None = None
    _: KW_ONLY
    family: str | Family = "gaussian"
    penalty: Penalty | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._get_family() == FAMILIES["gaussian"]
        return tags

    def _get_family(self) -> Family:
        return resolve_family(self.family)

    def _resolve_penalty(self) -> SolverPenalty:
        if not isinstance(self.penalty, Penalty | None):
            raise TypeError(f"penalty must be a Penalty, such as proxjax.NormL1(0.1), but {self.penalty!r} was given.")
        return NormL1() if self.penalty is None else resolve_penalty(self.penalty)

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        return self._resolve_penalty().align_to_columns(data.column_names)

    def _get_penalty_name(self) -> str:
        return "l1" if self._resolve_penalty().sparse else "other"

    def _apply_alpha(self, penalty: SolverPenalty) -> SolverPenalty:
        return penalty if self.alpha is None else super()._apply_alpha(penalty)
