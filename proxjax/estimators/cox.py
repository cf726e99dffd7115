"""Cox regression with the elastic-net penalty."""

from dataclasses import dataclass
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from proxjax.estimators.elastic_net_glm import BaseElasticNetGLM
from proxjax.estimators.families import Family
from proxjax.estimators.named_cv import BaseElasticNetCV
from proxjax.estimators.survival import SurvivalMixin
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.losses.glm.risk_sets import TieMethod
from proxjax.losses.glm.survival_response import validate_survival_response
from proxjax.penalties.base.bounded import Bounds


def _attach_strata(y: ArrayLike, strata: ArrayLike | None) -> ArrayLike:
    return y if strata is None else validate_survival_response(y, strata).to_structured_array()


class _CoxMixin(SurvivalMixin):
    """The family of both Cox estimators, and their score within strata."""

    ties: TieMethod

    def _get_family(self) -> Family:
        return Family.create_cox(self.ties)

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        strata: ArrayLike | None = None,
    ) -> float:
        """Compute Harrell's concordance index of the predictions for X.

        Each event is paired with every sample that is at risk in its stratum then, except the tied events.

        Args:
            X: The features, as in `predict`.
            y: The times and events, as in `fit`.
            sample_weight: Non-negative weights of shape (n_samples,), by default all 1. A pair has their product.
            offset: As in `predict`.
            strata: As in `fit`. A model that was fitted with strata requires them, here or in y.

        Returns:
            The fraction of pairs in which the event has the higher prediction, with equal predictions counted as
            half. It is 0.5 for a random order, and NaN if there is no pair.
        """
        return super().score(X, _attach_strata(y, strata), sample_weight, offset)


@dataclass(eq=False, repr=False)
class SparseCoxRegression(_CoxMixin, BaseElasticNetGLM):
    """Fit Cox's proportional hazards model to censored times, with the elastic-net penalty.

    The objective is `CoxLoss` divided by n, or by the sum of the sample weights, plus α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2).
    `predict` returns the log risk η = Xβ + offset, and exp βⱼ is the hazard ratio for one unit of feature j.

    Args:
        alpha: The penalty strength α ≥ 0.
        ties: The method for tied event times: "efron", or "breslow" as in glmnet 4.
        l1_ratio: The fraction r in [0, 1] of the penalty that is ℓ1.
        penalty_weights: The non-negative weights w, of shape (n_features,), used as given. 0 leaves a feature
            unpenalized, and `np.inf` excludes it. A pandas Series is aligned with the column names of X. By default,
            all 1.
        positive: Whether to constrain the coefficients to be non-negative.
        bounds: A pair (lower, upper) of limits on the coefficients, in the units of X, with lower ≤ 0 ≤ upper. Each is
            None, a scalar, or of shape (n_features,). A pandas Series is aligned with the column names of X.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.

    Attributes:
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,).
        intercept_ (float): 0, because the baseline hazard absorbs an intercept.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> X = [[1], [1], [0], [1], [0], [0]]
        >>> y = [[1, 1], [2, 1], [3, 1], [4, 1], [5, 0], [6, 1]]
        >>> model = SparseCoxRegression(alpha=0.05).fit(X, y)
        >>> model.predict_survival_function([[0], [1]], times=3).round(2).tolist()
        [0.73, 0.31]

    References:
        Simon, Friedman, Hastie and Tibshirani (2011). Regularization paths for Cox's proportional hazards model via
        coordinate descent. Journal of Statistical Software 39(5).
    """

    ties: TieMethod = "efron"
    fit_intercept: ClassVar[bool] = False  # type: ignore[misc]

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        strata: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the model. If the solver does not converge, warn once and set `converged_` to False.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            y: The columns (time, event) or (start, stop, event), in a format that `CoxLoss` accepts: an array, a
                DataFrame or scikit-survival's structured array.
            sample_weight: Non-negative weights of shape (n_samples,), as in `CoxLoss`. By default, all 1.
            offset: A known term of η: a scalar, or an array of shape (n_samples,). By default, none.
            strata: A label for each sample, of shape (n_samples,). Each stratum has its own baseline hazard. By
                default, the column "strata" of y if it has one, and otherwise one stratum.
            check_input: Accepted for compatibility with scikit-learn. The input is always validated.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, as with a negative time or no event.
        """
        return super().fit(X, _attach_strata(y, strata), sample_weight, offset)


@dataclass(kw_only=True, eq=False, repr=False)
class SparseCoxRegressionCV(_CoxMixin, BaseElasticNetCV):
    """Fit `SparseCoxRegression` with alpha, and optionally `l1_ratio`, selected by cross-validation.

    It takes the parameters of `SparseCoxRegression` except `alpha` and `warm_start`, and those of `CrossValidated`
    except `estimator`. It has the attributes of `CrossValidated`, and `l1_ratio_`. `l1_ratio` may be a sequence to
    select from, as in `ElasticNetCV`.

    As in glmnet, the error of a fold is the partial likelihood deviance of all samples minus that of the training
    samples, for each test event. The mean weights the folds by their events. `scoring="concordance"` selects by the
    concordance index instead.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 20))
        >>> time = rng.exponential(np.exp(-2 * X[:, 4]))
        >>> y = np.column_stack([np.minimum(time, 3), time < 3])
        >>> model = SparseCoxRegressionCV(alphas=8, eps=0.1, rule="1se").fit(X, y)
        >>> np.flatnonzero(model.coef_).tolist()
        [4]

    References:
        Verweij and van Houwelingen (1993). Cross-validation in survival analysis. Statistics in Medicine 12(24).
    """

    _model_class = SparseCoxRegression

    ties: TieMethod = "efron"
    penalty_weights: ArrayLike | None = None
    positive: bool = False
    bounds: Bounds | None = None
    fit_intercept: ClassVar[bool] = False  # type: ignore[misc]

    def fit(  # type: ignore[override]
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        strata: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Select alpha by cross-validation, and keep its fit to all samples.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            y: The times and events, as in `SparseCoxRegression.fit`. A splitter receives the events as its y.
            sample_weight: Non-negative weights of shape (n_samples,) for fitting and scoring. By default, all 1.
            offset: A known term of η: a scalar, or an array of shape (n_samples,). By default, none.
            groups: Labels of shape (n_samples,), for a splitter such as `GroupKFold`. Pass the subject of each row if a
                subject has several.
            strata: As in `SparseCoxRegression.fit`.
            **params: Metadata that `cv` or `scoring` requests, if scikit-learn's metadata routing is enabled.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, or the training samples of a fold have no event.
            RuntimeError: If the fit to all samples converged at no alpha.
        """
        return super().fit(X, _attach_strata(y, strata), sample_weight, offset, groups, **params)
