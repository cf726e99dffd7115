"""The ℓ1 ball."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.base.parameters import (
    Parameter,
)
from proxjax.penalties.operators.simplex import project_l1_ball
from proxjax.utils.validation import validate_parameter


class IndBallL1(ArrayPenalty):
    """The constraint ‖x‖₁ ≤ radius.

    The projection is exact for a scalar step size and for one step size for each entry.

    Args:
        radius: The radius, a non-negative scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndBallL1(2.0).prox(jnp.array([2.0, -1.0, 0.25]), 1.0).tolist()
        [1.5, -0.5, 0.0]

    References:
        Duchi, Shalev-Shwartz, Singer and Chandra (2008). Efficient projections onto the ℓ1-ball for learning in
        high dimensions. International Conference on Machine Learning.
    """

    sparse: ClassVar[bool] = False
    couples_step_sizes: ClassVar[bool] = True
    _is_absolute: ClassVar[bool] = True

    radius: Parameter

    def __init__(self, radius: ArrayLike = 1.0) -> None:
        self._set_fields(radius=validate_parameter("radius", radius))

    def _compute_value(self, x: Array) -> Array:
        return compute_indicator(jnp.sum(jnp.abs(x)) - self.radius, self.radius, x.size)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        return project_l1_ball(v, jnp.asarray(self.radius), step)
