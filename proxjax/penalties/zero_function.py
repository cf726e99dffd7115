"""The zero function."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from proxjax.penalties.base.separable import SeparablePenalty


class ZeroFunction(SeparablePenalty):
    """The zero function, which leaves a variable or one part of a pytree unpenalized. Its prox is the identity.

    `ZeroFunction()` has no parameters.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.ZeroFunction().prox(jnp.array([3.0, -1.0]), 1.0).tolist()
        [3.0, -1.0]
    """

    sparse: ClassVar[bool] = False
    is_zero: ClassVar[bool] = True
    weights: ClassVar[None] = None

    def _compute_entry_values(self, x: Array) -> Array:
        return jnp.zeros_like(x)

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        return v

    def _get_second_derivative(self) -> int:
        return 0

    def _get_derivative_at_zero(self) -> int:
        return 0
