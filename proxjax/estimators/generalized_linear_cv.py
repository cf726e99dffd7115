"""The estimator for any family and penalty, with cross-validation."""

from dataclasses import dataclass

from sklearn.utils import Tags, get_tags

from proxjax.core.penalty import Penalty
from proxjax.estimators.families import Family, resolve_family
from proxjax.estimators.generalized_linear import GeneralizedLinearEstimator
from proxjax.estimators.named_cv import BaseNamedCV
from proxjax.estimators.prediction import ProbabilityMixin
from proxjax.estimators.survival import SurvivalMixin


@dataclass(kw_only=True, eq=False, repr=False)
class GeneralizedLinearEstimatorCV(ProbabilityMixin, SurvivalMixin, BaseNamedCV):
    """Fit `GeneralizedLinearEstimator` with alpha selected by cross-validation.

    It takes the parameters of `GeneralizedLinearEstimator` except `alpha` and `warm_start`, and those of
    `CrossValidated` except `estimator`. It has the attributes of `CrossValidated`. Each alpha replaces the `lam` of
    `penalty`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = GeneralizedLinearEstimatorCV(family="huber", alphas=8, eps=0.1).fit(X, 3 * X[:, 4])
        >>> np.flatnonzero(model.coef_).tolist()
        [4]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    _model_class = GeneralizedLinearEstimator

    family: str | Family = "gaussian"
    penalty: Penalty | None = None

    def __sklearn_tags__(self) -> Tags:
        return get_tags(GeneralizedLinearEstimator(family=self.family))

    def _get_family(self) -> Family:
        return resolve_family(self.family)
