"""The sum of the Euclidean norms of a vector field."""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.solver_penalty import ProxCoupling, SolverPenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.elementwise import compute_safe_sqrt
from proxjax.utils.pytree import Tree

type Field = tuple[Array, ...]
"""The components of a vector field, which have one shape. XLA fuses a sum of them, but not a sum over a short axis."""


def _compute_squared_norms(field: Field) -> Array:
    return functools.reduce(jnp.add, map(jnp.square, field))


class PointwiseNorm(SolverPenalty):
    """λ·Σⱼ ‖(u₁ⱼ, …, uₖⱼ)‖₂. The components share the step size of each point."""

    prox_coupling: ClassVar[ProxCoupling] = ProxCoupling.LEAVES
    sparse: ClassVar[bool] = False

    lam: Parameter

    def value(self, x: Field) -> Array:
        return jnp.sum(compute_safe_sqrt(_compute_squared_norms(x))) * self.lam

    def prox(self, v: Field, step: Tree) -> Field:
        threshold = jax.tree.leaves(step)[0] * self.lam
        squared_norms = _compute_squared_norms(v)
        is_zero = (squared_norms <= threshold**2) & (threshold > 0)
        factor = jnp.where(is_zero, 0, 1 - threshold / jnp.sqrt(jnp.where(squared_norms == 0, 1, squared_norms)))
        return tuple(factor * component for component in v)

    def pool(self, curvature: Field) -> Field:
        return (functools.reduce(jnp.maximum, curvature),) * len(curvature)
