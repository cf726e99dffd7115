"""The non-negativity constraint."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.separable import SeparablePenalty


class IndNonnegative(SeparablePenalty):
    """The constraint x ≥ 0. `IndNonnegative()` has no parameters.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndNonnegative().prox(jnp.array([2.0, -1.0]), 1.0).tolist()
        [2.0, 0.0]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    weights: ClassVar[None] = None

    def _compute_entry_values(self, x: Array) -> Array:
        return jnp.where(x >= 0, jnp.zeros_like(x), jnp.inf)

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        return jax.nn.relu(v)

    def _get_second_derivative(self) -> int:
        return 0

    def _get_derivative_at_zero(self) -> int:
        return 0

    def _compute_dual_magnitude(self, grad: Array) -> Array:
        return -grad

    def to_entrywise(self) -> ElasticBox:
        return ElasticBox(positive=True)
