"""Gamma regression with the elastic-net penalty."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from proxjax.estimators.elastic_net_glm import BaseElasticNetGLM
from proxjax.estimators.families import FAMILIES, Family
from proxjax.estimators.named_cv import BaseElasticNetCV
from proxjax.penalties.base.bounded import Bounds


class SparseGammaRegression(BaseElasticNetGLM):
    """Fit positive responses, such as costs or durations, with a log link and the elastic-net penalty.

    The objective is Σᵢ(ηᵢ + yᵢ exp(−ηᵢ))/n + α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2), where η = Xβ + b + offset. With sample
    weights, the mean over the n samples is weighted. The unit of y changes only the intercept.

    It takes the parameters of `SparsePoissonRegression` except `verbose`, and has its attributes.

    Examples:
        >>> model = SparseGammaRegression(alpha=0.0001).fit([[0], [1], [2]], [1.5, 3.0, 6.0])
        >>> model.predict([[3]]).round(1).tolist()
        [12.0]

    References:
        Tay, Narasimhan and Hastie (2023). Elastic net regularization paths for all generalized linear models. Journal
        of Statistical Software 106(1).
    """

    def _get_family(self) -> Family:
        return FAMILIES["gamma"]


@dataclass(kw_only=True, eq=False, repr=False)
class SparseGammaRegressionCV(BaseElasticNetCV):
    """Fit `SparseGammaRegression` with alpha, and optionally `l1_ratio`, selected by cross-validation.

    It takes the parameters of `SparsePoissonRegression` except `alpha` and `warm_start`, and those of `CrossValidated`
    except `estimator`. It has the attributes of `CrossValidated`, and `l1_ratio_`. `l1_ratio` may be a sequence to
    select from, as in `ElasticNetCV`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = SparseGammaRegressionCV(alphas=8, eps=0.1).fit(X, np.exp(X[:, 4]))
        >>> int(model.coef_.argmax())
        4

    References:
        Tay, Narasimhan and Hastie (2023). Elastic net regularization paths for all generalized linear models. Journal
        of Statistical Software 106(1).
    """

    _model_class = SparseGammaRegression

    penalty_weights: ArrayLike | None = None
    positive: bool = False
    bounds: Bounds | None = None

    def _get_family(self) -> Family:
        return FAMILIES["gamma"]
