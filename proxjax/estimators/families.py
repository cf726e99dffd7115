"""Response families: a regression loss with its inverse link and its metrics."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy  # It imports each subpackage on first use.
from numpy.typing import ArrayLike

from proxjax.estimators.survival_metrics import compute_concordance
from proxjax.losses.glm.base import RegressionLoss
from proxjax.losses.glm.cox import CoxLoss
from proxjax.losses.glm.huber import HuberLoss
from proxjax.losses.glm.least_squares import LeastSquaresLoss
from proxjax.losses.glm.logistic import LogisticLoss
from proxjax.losses.glm.multinomial import MultinomialLoss
from proxjax.losses.glm.poisson import PoissonLoss
from proxjax.losses.glm.risk_sets import TieMethod, validate_tie_method
from proxjax.losses.glm.tweedie import TweedieLoss, compute_half_deviance, validate_tweedie_power
from proxjax.migrations.state import VersionedStateMixin

# The substitute for an infinite intercept. It gives a probability of machine epsilon, where log loss is clipped.
_MAX_ABS_INTERCEPT = -np.log(np.finfo(np.float64).eps)


def _compute_squared_error(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    return np.square(y - eta)


def _compute_r2(y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike | None) -> float:
    from sklearn.metrics import r2_score

    return r2_score(y, predicted, sample_weight=sample_weight)


def _get_zero_intercept(y: np.ndarray) -> np.ndarray:
    return np.zeros(y.shape[1:])


@dataclasses.dataclass(frozen=True)
class Family(VersionedStateMixin):
    """Describe a response for `GeneralizedLinearEstimator`: its loss, its predictions and their metrics.

    The defaults suit any loss that is a function of the residual y − η, where η is the linear predictor.

    Args:
        loss (Callable[..., Loss]): A regression loss class or factory, called as
            `loss(y, X, weights=..., offset=..., fit_intercept=...)`.
        mean: The inverse link, which maps η to the prediction. By default, the identity.
        error: `error(y, eta)` for each sample, whose mean cross-validation minimizes by default. `eta` has shape
            (n_alphas, *y.shape). By default, the squared error.
        score: `score(y, predicted, sample_weight)`, which the estimator's `score` returns. By default, R².
        get_degenerate_intercept: A function of the training responses, with a result of shape `y.shape[1:]`: a finite
            substitute for each intercept whose optimum is infinite, and 0 for the others. By default, all 0.
        classifies: Whether y holds class labels. `loss` and `error` then receive 0 and 1, or one-hot rows for more
            than two classes, and `mean` returns probabilities of shape (n_samples, n_classes).
        non_negative: Whether y must be non-negative.
        ties: The method for tied event times if y holds survival data, and otherwise None. Cross-validation then uses
            the partial likelihood in place of `error`. `create_cox` sets it.

    Examples:
        >>> import functools
        >>> import proxjax as px
        >>> from proxjax.estimators import GeneralizedLinearEstimator
        >>> family = Family(functools.partial(px.HuberLoss, delta=0.5))
        >>> model = GeneralizedLinearEstimator(0.01, family=family)
        >>> model.fit([[0], [1], [2], [3], [4]], [0, 1, 100, 3, 4]).coef_.round(1).tolist()
        [1.0]

    References:
        Nelder and Wedderburn (1972). Generalized linear models. Journal of the Royal Statistical Society A 135(3).
    """

    loss: Callable[..., RegressionLoss]
    mean: Callable[[np.ndarray], np.ndarray] = np.asarray
    error: Callable[[np.ndarray, np.ndarray], np.ndarray] = _compute_squared_error
    score: Callable[[ArrayLike, np.ndarray, ArrayLike | None], float] = _compute_r2
    get_degenerate_intercept: Callable[[np.ndarray], np.ndarray] = _get_zero_intercept
    classifies: bool = False
    non_negative: bool = False
    ties: TieMethod | None = None

    @property
    def is_survival(self) -> bool:
        """Whether y holds survival data."""
        return self.ties is not None

    @classmethod
    def create_tweedie(cls, power: float) -> Self:
        """Create the Tweedie family with a log link.

        Args:
            power: The `power` of `TweedieLoss`, at least 1. "tweedie" stands for 1.5, and "gamma" for 2.

        Returns:
            The family. Its error is the deviance, and its score is the fraction of deviance explained.

        Examples:
            >>> from proxjax.estimators import GeneralizedLinearEstimator
            >>> model = GeneralizedLinearEstimator(0.0, family=Family.create_tweedie(1.2))
            >>> model.fit([[0], [0], [1], [1]], [0, 2, 1, 5]).predict([[0], [1]]).round(3).tolist()
            [1.0, 3.0]
        """
        power = float(validate_tweedie_power(power))
        return cls(
            loss=functools.partial(TweedieLoss, power=power),
            mean=np.exp,
            error=functools.partial(_compute_tweedie_deviance, power=power),
            score=functools.partial(_compute_tweedie_d2, power=power),
            get_degenerate_intercept=_get_degenerate_poisson_intercept if power < 2 else _get_zero_intercept,
            non_negative=True,
        )

    @classmethod
    def create_cox(cls, ties: TieMethod) -> Self:
        """Create the family of Cox's proportional hazards model.

        Args:
            ties: "efron", which "cox" stands for, or "breslow".

        Returns:
            The family. Its prediction is η, and its score is the concordance index.

        Examples:
            >>> Family.create_cox("breslow").is_survival
            True
        """
        return cls(
            loss=functools.partial(CoxLoss, ties=ties), score=compute_concordance, ties=validate_tie_method(ties)
        )


def _compute_poisson_deviance(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # A prediction that overflows has infinite deviance.
        return 2 * (scipy.special.xlogy(y, y) - y * eta - y + np.exp(eta))


def _compute_tweedie_deviance(y: np.ndarray, eta: np.ndarray, power: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 2 * compute_half_deviance(y, eta, power)


def _compute_tweedie_d2(y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike | None, power: float) -> float:
    from sklearn.metrics import d2_tweedie_score

    return d2_tweedie_score(y, predicted, sample_weight=sample_weight, power=power)


def _compute_poisson_d2(y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike | None) -> float:
    return _compute_tweedie_d2(y, predicted, sample_weight, power=1)


def _get_degenerate_poisson_intercept(y: np.ndarray) -> np.ndarray:
    return np.where(y.any(), 0, -_MAX_ABS_INTERCEPT)


def _build_logistic_loss(y: np.ndarray, X: Any, **options: Any) -> RegressionLoss:
    loss_class = LogisticLoss if y.ndim == 1 else MultinomialLoss
    return loss_class(y, X, **options)


def _compute_probabilities(eta: np.ndarray) -> np.ndarray:
    if eta.ndim == 1:
        return scipy.special.expit(np.column_stack([-eta, eta]))
    return scipy.special.softmax(eta, axis=1)


def _compute_log_loss(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    if y.ndim == 1:
        return -scipy.special.log_expit((2 * y - 1) * eta)
    return -np.sum(y * scipy.special.log_softmax(eta, axis=-1), axis=-1)


def _compute_accuracy(y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike | None) -> float:
    from sklearn.metrics import accuracy_score

    return accuracy_score(y, predicted, sample_weight=sample_weight)


def _get_degenerate_logistic_intercept(y: np.ndarray) -> np.ndarray:
    if y.ndim == 1 and y.all():
        return np.array(_MAX_ABS_INTERCEPT)
    return np.where(y.any(axis=0), 0, -_MAX_ABS_INTERCEPT)


FAMILIES = {
    "gaussian": Family(LeastSquaresLoss),
    "huber": Family(HuberLoss),
    "logistic": Family(
        loss=_build_logistic_loss,
        mean=_compute_probabilities,
        error=_compute_log_loss,
        score=_compute_accuracy,
        get_degenerate_intercept=_get_degenerate_logistic_intercept,
        classifies=True,
    ),
    "poisson": Family(
        loss=PoissonLoss,
        mean=np.exp,
        error=_compute_poisson_deviance,
        score=_compute_poisson_d2,
        get_degenerate_intercept=_get_degenerate_poisson_intercept,
        non_negative=True,
    ),
    "gamma": Family.create_tweedie(2),
    "tweedie": Family.create_tweedie(1.5),
    "cox": Family.create_cox("efron"),
}
_ERROR_NAMES: dict[Callable[..., np.ndarray], str] = {
    _compute_squared_error: "mean squared error",
    _compute_log_loss: "log loss",
    _compute_poisson_deviance: "mean Poisson deviance",
    _compute_tweedie_deviance: "mean deviance",
}


def resolve_family(family: str | Family) -> Family:
    """Return `family`, or the built-in family with that name."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise ValueError(f"family must be one of {list(FAMILIES)} or a Family, but {family!r} was given.")
    return FAMILIES[family]


def get_error_name(family: Family) -> str:
    """Return the name of the mean of `family.error`, for an axis label."""
    if family.is_survival:
        return "partial likelihood deviance per event"
    function = family.error.func if isinstance(family.error, functools.partial) else family.error
    return _ERROR_NAMES.get(function) or getattr(function, "__name__", "error")
