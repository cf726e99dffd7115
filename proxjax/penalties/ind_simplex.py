"""The simplex."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.base.parameters import (
    Parameter,
)
from proxjax.penalties.operators.simplex import project_simplex
from proxjax.utils.validation import validate_parameter


class IndSimplex(ArrayPenalty):
    """The constraint x ≥ 0 and Σⱼ xⱼ = radius.

    The projection is exact for a scalar step size and for one step size for each entry.

    Args:
        radius: The sum of the entries, a non-negative scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndSimplex().prox(jnp.array([1.0, 0.5, -1.0]), 1.0).tolist()
        [0.75, 0.25, 0.0]

    References:
        Held, Wolfe and Crowder (1974). Validation of subgradient optimization. Mathematical Programming 6.
    """

    sparse: ClassVar[bool] = False
    couples_step_sizes: ClassVar[bool] = True

    radius: Parameter

    def __init__(self, radius: ArrayLike = 1.0) -> None:
        self._set_fields(radius=validate_parameter("radius", radius))

    def _compute_value(self, x: Array) -> Array:
        sum_violation = jnp.abs(jnp.sum(x) - self.radius)
        return compute_indicator(jnp.maximum(sum_violation, -jnp.min(x)), self.radius, x.size)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        return project_simplex(v, jnp.asarray(self.radius), step)
