"""The base classes of the cross-validated estimators that take the parameters of their model, such as `LassoCV`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.base_cv import BaseLinearModelCV
from proxjax.estimators.ignored_parameters import IgnoredParametersMixin
from proxjax.estimators.penalty_parameters import get_elastic_net_name


@dataclass(kw_only=True, eq=False, repr=False)
class BaseNamedCV(BaseLinearModelCV):
    """The parameters of `CrossValidated`, and those that every model has.

    A subclass sets `_model_class`, and declares the other parameters of that class as fields.
    """

    _model_class: ClassVar[type[BaseLinearModel]]

    fit_intercept: bool = True
    standardize: bool = False
    tol: float = 1e-6
    max_iter: int = 50_000

    def _build_model(self) -> BaseLinearModel:
        """Return a `_model_class` with the parameters that it shares with this estimator."""
        model = self._model_class()
        return model.set_params(**{name: getattr(self, name) for name in model.get_params() if name in vars(self)})

    def _build_models(self) -> list[BaseLinearModel]:
        return [self._build_model()]


@dataclass(kw_only=True, eq=False, repr=False)
class BaseElasticNetCV(BaseNamedCV):
    """A cross-validated estimator that also selects `l1_ratio`, if it is a sequence."""

    l1_ratio: float | ArrayLike = 1.0

    @property
    def l1_ratio_(self) -> float:
        """The `l1_ratio` with the best score."""
        check_is_fitted(self)
        return self.best_estimator_.get_params()["l1_ratio"]

    @property
    def penalty(self) -> str:
        """ "l1" if `l1_ratio_` is 1, and otherwise "elasticnet". It determines the threshold of `SelectFromModel`."""
        return get_elastic_net_name(getattr(self, "l1_ratio_", self.l1_ratio))

    def _build_models(self) -> list[BaseLinearModel]:
        l1_ratios = list(self.l1_ratio) if np.ndim(self.l1_ratio) else [self.l1_ratio]  # type: ignore[arg-type]
        if not l1_ratios:
            raise ValueError("l1_ratio is empty. Pass one value or several.")
        return [self._build_model().set_params(l1_ratio=value) for value in l1_ratios]


@dataclass(kw_only=True, eq=False, repr=False)
class BaseLeastSquaresCV(IgnoredParametersMixin, BaseNamedCV):
    """The parameters and attributes that scikit-learn's cross-validated least-squares estimators share."""

    penalty_weights: ArrayLike | None = None
    precompute: bool | str | ArrayLike = "auto"

    @property
    def mse_path_(self) -> np.ndarray:
        """The test mean squared error, with the shape of `scores_`, regardless of `scoring`."""
        check_is_fitted(self)
        return self._errors
