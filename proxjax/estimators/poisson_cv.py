"""Poisson regression with cross-validation."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from proxjax.estimators.families import FAMILIES, Family
from proxjax.estimators.named_cv import BaseElasticNetCV
from proxjax.estimators.poisson import SparsePoissonRegression
from proxjax.penalties.base.bounded import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class SparsePoissonRegressionCV(BaseElasticNetCV):
    """Fit `SparsePoissonRegression` with alpha, and optionally `l1_ratio`, selected by cross-validation.

    It takes the parameters of `SparsePoissonRegression` except `alpha` and `warm_start`, and those of `CrossValidated`
    except `estimator`. It has the attributes of `CrossValidated`, and `l1_ratio_`. `l1_ratio` may be a sequence to
    select from, as in `ElasticNetCV`.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = SparsePoissonRegressionCV(alphas=8, eps=0.1).fit(X, np.exp(X[:, 4]).round())
        >>> int(model.coef_.argmax())
        4

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    _model_class = SparsePoissonRegression

    penalty_weights: ArrayLike | None = None
    positive: bool = False
    bounds: Bounds | None = None

    def _get_family(self) -> Family:
        return FAMILIES["poisson"]
