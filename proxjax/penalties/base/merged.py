"""A penalty plus ℓ1 norms, ridges and boxes, where the prox of the sum follows from that of the penalty.

A ridge r·x²/2 only divides the point and the step size by 1 + step·r. What else a penalty can absorb depends on its
class, which says so in `ArrayPenalty._can_absorb`.

References:
    Yu (2013). On decomposing the proximal map. NeurIPS.
"""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.scaled_penalty import ScaledPenalty
from proxjax.core.solver_penalty import PenaltyModel, SolverPenalty, is_builtin
from proxjax.linalg.symmetric import densify, is_variable
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

if TYPE_CHECKING:
    from proxjax.penalties.base.elastic_box import ElasticBox


def _unwrap_multiple(g: SolverPenalty) -> tuple[Array | np.ndarray | int, SolverPenalty]:
    """Return the factor of a multiple and its penalty, or 1 and `g`."""
    return (g.factor, g.penalty) if isinstance(g, ScaledPenalty) else (1, g)


class RidgeSum(SolverPenalty):
    """Any penalty plus `entrywise`, which is only a ridge with one coefficient for all entries."""

    penalty: SolverPenalty
    entrywise: ElasticBox

    @property
    def couples_step_sizes(self) -> bool:  # type: ignore[override]
        return self.penalty.couples_step_sizes

    @property
    def has_kkt_violation(self) -> bool:
        return self.penalty.has_kkt_violation

    @property
    def has_model(self) -> bool:
        return self.penalty.has_model

    @property
    def has_critical_lambdas(self) -> bool:
        return self.penalty.has_critical_lambdas

    def _shrink_gradient(self, grad: Tree) -> Tree:
        return grad

    def value(self, x: Tree) -> Array:
        return self.penalty.value(x) + self.entrywise.value(x)

    def prox(self, v: Tree, step: Tree) -> Tree:
        ridge = tree_math.cast(self.entrywise, jnp.result_type(*jax.tree.leaves(v), float)).get_ridge(0)
        step = jax.tree.map(densify, step, is_leaf=is_variable)
        return self.penalty.prox(self.entrywise.prox(v, step), jax.tree.map(lambda t: t / (1 + t * ridge), step))

    def pool(self, curvature: Tree) -> Tree:
        _, penalty = _unwrap_multiple(self.penalty)
        if isinstance(penalty, ArrayPenalty) and not penalty._has_blockwise_steps:
            return super().pool(curvature)
        return penalty.pool(curvature)

    def kkt_violation(self, grad: Tree) -> Tree:
        return self.penalty.kkt_violation(self._shrink_gradient(grad))

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        return self.penalty.urgency(self._shrink_gradient(grad), nonzero)

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        return self.penalty.compute_critical_lambdas(self.entrywise.shrink_gradient(grad), support_mask)

    def build_model(self, x: Array) -> PenaltyModel:
        model, entrywise_model = self.penalty.build_model(x), self.entrywise.build_model(x)
        total = jax.tree.map(jnp.add, model._replace(bounds=None), entrywise_model._replace(bounds=None))
        return total._replace(bounds=entrywise_model.bounds or model.bounds)

    def compute_model_hessian(self, x: Array) -> Array:
        return self.penalty.compute_model_hessian(x) + self.entrywise.compute_model_hessian(x)

    def compute_level(self, x: Tree, subgradient: Tree) -> Tree:
        # The rest of the subgradient may be the multiplier of a constraint, which is not a level.
        ridge_grad = self.entrywise._map_leaves(lambda g, array: g.get_ridge(array.ndim) * array, x)
        levels = self.penalty.compute_level(x, tree_math.sub(subgradient, ridge_grad))
        return jax.tree.map(jnp.add, jax.tree.broadcast(levels, x), self.entrywise.compute_level(x, ridge_grad))


class AbsorbedSum(RidgeSum, ArrayPenalty):
    """A multiple of an `ArrayPenalty` plus an `entrywise` penalty that it can absorb."""

    def _shrink_gradient(self, grad: Tree) -> Tree:
        return self.entrywise._map_leaves(type(self.entrywise).shrink_gradient, grad, pack=True)

    def prox(self, v: Tree, step: Tree) -> Tree:
        return ArrayPenalty.prox(self, v, step)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        _unwrap_multiple(self.penalty)[1]._validate_shape(shape, symmetric)  # type: ignore[attr-defined]
        self.entrywise._validate_shape(shape, symmetric)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        factor, penalty = _unwrap_multiple(self.penalty)
        assert isinstance(penalty, ArrayPenalty)
        divisor = 1 + step * self.entrywise.get_ridge(v.ndim)
        step = step / divisor
        return penalty._compute_sum_prox(v / divisor, factor * step, self.entrywise.replace(ridge=None), step)


def merge_penalties(entrywise: ElasticBox, other: SolverPenalty) -> SolverPenalty | None:
    """Return the sum of the two as a penalty with a prox, or None if that has no closed form."""
    if entrywise.weights is None and entrywise.bounds is None and not entrywise.positive:
        return RidgeSum(other, entrywise)
    _, penalty = _unwrap_multiple(other)
    if not (isinstance(penalty, ArrayPenalty) and is_builtin(penalty) and penalty._can_absorb(entrywise)):
        return None
    has_entrywise_ridge = entrywise.ridge is not None and entrywise.ridge.ndim > 0
    return None if has_entrywise_ridge and not penalty._accepts_entrywise_steps else AbsorbedSum(other, entrywise)
