"""The base class of penalties on the Euclidean norms of disjoint blocks."""

from typing import TYPE_CHECKING, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.core.solver_penalty import PenaltyModel
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.norm_l1 import NormL1
from proxjax.penalties.operators.elementwise import compute_safe_sqrt, replace_zeros
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree
from proxjax.utils.tree_math import expand_trailing_dims


class BlockwisePenalty(ArrayPenalty):
    """Σ_b w_b·φ(‖x_b‖₂) over disjoint blocks b: a separable penalty on the norms of the blocks.

    A subclass has the attributes `lam`, `weights` (one for each block) and `positive`, and defines the blocks.
    """

    _is_absolute: ClassVar[bool] = True

    if TYPE_CHECKING:  # Not fields, because some subclasses define them as constants.

        @property
        def lam(self) -> Parameter: ...
        @property
        def weights(self) -> Parameter | None: ...
        @property
        def positive(self) -> bool: ...

    def _sum_blocks(self, entries: Array) -> Array:
        """Return the sum of `entries` over each block."""
        raise NotImplementedError

    def _broadcast_blocks(self, block_values: Parameter, ndim: int) -> Array:
        """Return the value of each entry's block, broadcastable to a variable of `ndim` dimensions."""
        return expand_trailing_dims(jnp.asarray(block_values), ndim)

    def _build_norm_penalty(self) -> SeparablePenalty:
        """Return the penalty on the vector of block norms."""
        return NormL1.from_fields(lam=self.lam, weights=self.weights, positive=False)

    def _broadcast_norm_penalty(self, ndim: int) -> SeparablePenalty:
        """Return the penalty on block norms that have been broadcast to the entries."""
        weights = None if self.weights is None else self._broadcast_blocks(self.weights, ndim)
        return self._build_norm_penalty().replace(weights=weights)

    def _project_feasible(self, v: Array) -> Array:
        return jnp.where(v < 0, 0, v) if self.positive else v

    def _compute_block_norms(self, x: Array) -> Array:
        return compute_safe_sqrt(self._sum_blocks(x * x))

    def _compute_dual_norms(self, grad: Array) -> Array:
        """Return the rate at which the loss decreases as each block leaves zero in a feasible direction."""
        return self._compute_block_norms(self._project_feasible(-grad))

    def _compute_value(self, x: Array) -> Array:
        value = self._build_norm_penalty()._compute_value(self._compute_block_norms(x))
        return jnp.where(jnp.any(x < 0), jnp.inf, value) if self.positive else value

    def _compute_prox(self, v: Array, step: Array) -> Array:
        v = self._project_feasible(v)
        norm_penalty = self._broadcast_norm_penalty(v.ndim)
        norms = self._broadcast_blocks(self._compute_block_norms(v), v.ndim)
        shrinkage = norm_penalty._compute_prox(norms, step) / jnp.where(norms == 0, 1, norms)
        x = jnp.where(shrinkage == 0, 0, shrinkage * v)
        # At a zero block, the derivative of the prox is 1 if the threshold is 0, and otherwise 0.
        weights, is_excluded = norm_penalty._split_infinite_weights(v.ndim)
        is_unpenalized = (step * norm_penalty._compute_threshold(weights) == 0) & jnp.logical_not(is_excluded)
        return jnp.where((norms == 0) & is_unpenalized, v, x)

    def _compute_level(self, subgradient: Array) -> Array:
        return self._broadcast_norm_penalty(subgradient.ndim)._compute_level(subgradient)

    def _compute_violation(self, grad: Array) -> Array:
        return self._build_norm_penalty().kkt_violation(self._compute_dual_norms(grad))

    def _compute_lambda_max(self, grad: Array) -> Array:
        return self._build_norm_penalty().compute_lambda_max(self._compute_dual_norms(grad))

    @preserve_float64
    def kkt_violation(self, grad: Tree) -> Tree:
        return self._map_leaves(type(self)._compute_violation, grad)

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        is_block_nonzero = self._sum_blocks(nonzero.astype(grad.dtype)) > 0
        block_scores = jnp.where(is_block_nonzero, jnp.inf, self.kkt_violation(grad))
        return self._broadcast_blocks(block_scores, nonzero.ndim)

    @property
    def has_model(self) -> bool:
        return True

    def build_model(self, x: Array) -> PenaltyModel:
        """Return the second-order expansion in the nonzero blocks, with the penalized zero blocks fixed."""
        norms = self._broadcast_blocks(self._compute_block_norms(x), x.ndim) * jnp.ones_like(x)
        norm_penalty = self._broadcast_norm_penalty(x.ndim)
        norm_slope = norm_penalty.build_model(lax.stop_gradient(norms)).positive_slope
        is_fixed = (norms == 0) & (norm_slope > 0)
        # The expansion misses the kink at zero, so the largest entries of a block keep their signs in one step.
        block_sizes = self._broadcast_blocks(self._sum_blocks(jnp.ones_like(x)), x.ndim)
        keeps_sign = (2 * block_sizes * x**2 > norms**2) & (norm_slope > 0)
        zeros = jnp.zeros_like(x)
        return PenaltyModel(
            positive_slope=jnp.where(is_fixed | (keeps_sign & (x < 0)), jnp.inf, zeros),
            negative_slope=jnp.where(is_fixed | (keeps_sign & (x > 0)) | self.positive, jnp.inf, zeros),
            smooth_grad=jnp.where(is_fixed, 0, norm_slope) * x / replace_zeros(norms)
            + norm_penalty._compute_ridge(x) * x,
        )

    def _compute_critical_block_lambdas(self, squared_dual_norms: np.ndarray) -> np.ndarray:
        """Return the critical λ of each block, given an array of shape (block_count, batch_size)."""
        no_support = np.zeros(len(squared_dual_norms), bool)
        return self._build_norm_penalty().compute_critical_lambdas(np.sqrt(squared_dual_norms), no_support)

    def _sum_squared_dual_entries(self, grad: Any) -> np.ndarray:
        """Return the squared dual norm of each row of `grad`, with shape (row_count, batch_size)."""
        entries = (np.minimum(grad, 0) if self.positive else grad).reshape(len(grad), -1, grad.shape[-1])
        return np.einsum("jkb,jkb->jb", entries, entries)

    def compute_lambda_max(self, grad: Tree) -> Array:
        return tree_math.max_abs(self._map_leaves(type(self)._compute_lambda_max, grad))

    @property
    def is_fully_penalized(self) -> bool:
        return self._build_norm_penalty().is_fully_penalized
