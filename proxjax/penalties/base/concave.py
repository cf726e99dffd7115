"""The base class of separable penalties that are concave in the magnitude of each entry."""

from typing import TYPE_CHECKING, ClassVar

import jax.numpy as jnp
from jax import Array

from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.operators.elementwise import project_onto_box, soft_threshold


class ConcavePenalty(SeparablePenalty):
    """Σⱼ wⱼ·φ(|xⱼ|), where φ is piecewise linear with slope `lam`, concave quadratic, and constant."""

    is_convex: ClassVar[bool] = False

    if TYPE_CHECKING:  # Not a field, so that each subclass lists its fields in the order of its signature.

        @property
        def lam(self) -> Parameter: ...

    def _can_absorb(self, other: ElasticBox) -> bool:
        return True

    def _compute_sum_prox(self, v: Array, step: Array, other: ElasticBox, other_step: Array) -> Array:
        """On a box, select the best among the projections of the local minimizers of the unconstrained problem."""
        v = other.replace(lower=None, upper=None)._compute_prox(v, other_step)
        unconstrained = self._compute_prox(v, step)
        if other.bounds is None:
            return unconstrained
        bounds = other._expand_bounds(v.ndim)
        weights, is_excluded = self._split_infinite_weights(v.ndim)

        def compute_objective(x: Array) -> Array:
            return step * weights * self._compute_entry_values(x) + (x - v) ** 2 / 2

        best = project_onto_box(unconstrained, *bounds)
        is_final = (best == unconstrained) | is_excluded
        for minimizer in (jnp.zeros_like(v), soft_threshold(v, step * weights * self.lam), v):
            candidate = project_onto_box(minimizer, *bounds)
            best = jnp.where(~is_final & (compute_objective(candidate) < compute_objective(best)), candidate, best)
        return best
