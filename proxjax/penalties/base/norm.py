"""The base class of norms whose prox couples all entries of the variable."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree


class NormPenalty(ArrayPenalty):
    """λ times a norm. Zero is optimal if the dual norm of the gradient is at most λ."""

    sparse: ClassVar[bool] = False

    lam: Parameter

    def _compute_dual_norm(self, grad: Array) -> Array:
        raise NotImplementedError

    def _compute_level(self, subgradient: Array) -> Array:
        return jnp.asarray(self.lam)

    @preserve_float64
    def kkt_violation(self, grad: Tree) -> Tree:
        return self._map_leaves(lambda penalty, array: penalty._compute_dual_norm(array) - penalty.lam, grad)

    def compute_lambda_max(self, grad: Tree) -> Array:
        return tree_math.max_abs(self._map_leaves(type(self)._compute_dual_norm, grad))

    @property
    def is_fully_penalized(self) -> bool:
        return True
