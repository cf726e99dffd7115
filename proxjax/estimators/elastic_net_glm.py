"""The base class of the generalized linear models with the elastic-net penalty."""

from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.penalty_parameters import (
    build_elastic_net_penalty,
    build_feature_bounds,
    build_feature_weights,
    get_elastic_net_name,
)
from proxjax.penalties.base.bounded import Bounds


@dataclass(eq=False, repr=False)
class BaseElasticNetGLM(BaseLinearModel):
    """A model with the penalty α·Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2). A subclass may define `_get_family`."""

    alpha: float = 0.01
    _: KW_ONLY
    l1_ratio: float = 1.0
    penalty_weights: ArrayLike | None = None
    positive: bool = False
    bounds: Bounds | None = None

    @property
    def penalty(self) -> str:
        """ "l1" if `l1_ratio` is 1, and otherwise "elasticnet". It determines the threshold of `SelectFromModel`."""
        return self._get_penalty_name()

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        weights = build_feature_weights(self.penalty_weights, data)
        return build_elastic_net_penalty(self.l1_ratio, weights, self.positive, build_feature_bounds(self.bounds, data))

    def _get_penalty_name(self) -> str:
        return get_elastic_net_name(self.l1_ratio)
