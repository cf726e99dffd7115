"""The base class of norms of finite differences."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.core.solver_penalty import PytreePenalty, create_closed_form_error
from proxjax.core.split_term import SplitTerm
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.chain import compute_chain_prox
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree


class DifferencePenalty(ArrayPenalty):
    """λ·h(Dx), for a norm h and a difference operator D.

    It has a prox if it is the total variation along one axis, which is then its chain axis. Otherwise it is split.
    """

    sparse: ClassVar[bool] = False
    couples_step_sizes: ClassVar[bool] = True
    _preserves_symmetry: ClassVar[bool] = False

    lam: Parameter

    def _build_term(self, shape: tuple[int, ...]) -> SplitTerm:
        """Return λ·h and D for a variable of this shape."""
        raise NotImplementedError

    def _find_chain_axis(self, shape: tuple[int, ...]) -> int | None:
        """Return the chain axis for a variable of this shape, or None."""
        return None

    def _require_chain_axis(self, shape: tuple[int, ...], missing: str) -> int:
        axis = self._find_chain_axis(shape)
        if axis is None:
            raise create_closed_form_error(f"{self.display_name} on a variable of shape {shape}", missing)
        return axis

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if symmetric:
            raise ValueError(f"{self.display_name} does not apply to a symmetric matrix.")
        if not shape:
            raise ValueError(f"{self.display_name} needs a variable with at least one axis, but it is a scalar.")

    def _compute_value(self, x: Array) -> Array:
        term = self._build_term(x.shape)
        assert term.operator is not None
        return term.penalty.value(term.operator.apply(x))

    def _compute_prox(self, v: Array, step: Array) -> Array:
        axis = self._require_chain_axis(v.shape, "prox")
        chains, steps = (jnp.moveaxis(array, axis, -1) for array in jnp.broadcast_arrays(v, step))
        x = jnp.vectorize(compute_chain_prox, signature="(n),(n),()->(n)")(chains, steps, self.lam)
        return jnp.moveaxis(x, -1, axis)

    def _compute_level(self, subgradient: Array) -> Array:
        # A λ that makes the solution constant may exceed every gradient by far.
        return jnp.minimum(self.lam, tree_math.max_abs(subgradient))

    def _can_absorb(self, other: ElasticBox) -> bool:
        return all(bound.ndim == 0 for bound in other.bounds or ())

    def _compute_sum_prox(self, v: Array, step: Array, other: ElasticBox, other_step: Array) -> Array:
        """Threshold the prox of the total variation if all entries have the same threshold.

        Otherwise use that the level sets {x > s} of the result are independent problems, in which the ℓ1 norm is
        linear. So the positive part is the prox of v − threshold, and the negative part is that of v + threshold.
        """
        if other.weights is None or (other.weights.ndim == 0 and other_step.size == 1):
            return other._compute_prox(self._compute_prox(v, step), other_step)
        weights, is_excluded = other._split_infinite_weights(v.ndim)
        # Half of this threshold makes an entry zero. A far larger one would absorb its neighbors in rounding.
        max_threshold = lax.stop_gradient(2 * (jnp.abs(v) + 2 * step * self.lam))
        threshold = other_step * weights
        threshold = jnp.where(is_excluded | (threshold > max_threshold), max_threshold, threshold)
        if other.positive:
            x = self._compute_prox(v - threshold, step)
        else:
            below, above = lax.map(lambda v: self._compute_prox(v, step), jnp.stack([v - threshold, v + threshold]))
            x = jnp.where((below <= 0) & (above >= 0) & (below != above), 0, jnp.where(below > 0, below, above))
        return other.replace(weights=None)._compute_prox(x, other_step)

    def compute_lambda_max(self, grad: Tree) -> Array:
        """Return the smallest `lam` at which the solution is constant along the chain axis."""

        def compute_partial_sums(penalty: DifferencePenalty, array: Array) -> Array:
            axis = penalty._require_chain_axis(array.shape, "lambda_max")
            return jnp.cumsum(array - jnp.mean(array, axis, keepdims=True), axis)

        return tree_math.max_abs(self._map_leaves(compute_partial_sums, grad))

    def split(self, x: Tree) -> tuple[SplitTerm, ...]:
        if not hasattr(x, "shape"):
            return PytreePenalty(jax.tree.map(lambda _: self, x)).split(x)
        return (self._build_term(x.shape) if self._find_chain_axis(x.shape) is None else SplitTerm(self),)
