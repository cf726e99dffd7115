"""The ℓ2 ball."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.base.parameters import (
    Parameter,
)
from proxjax.penalties.operators.elementwise import compute_safe_sqrt, divide, replace_zeros
from proxjax.penalties.operators.metric import normalize_step
from proxjax.penalties.operators.secular import solve_secular_equation
from proxjax.utils.validation import validate_parameter


def _project_euclidean(v: Array, radius: Array) -> Array:
    # `optax.projections.projection_l2_ball` has NaN derivatives at v = 0.
    norm = compute_safe_sqrt(jnp.sum(v * v))
    return jnp.where(norm < radius, v, v * (radius / replace_zeros(norm)))


def _project_diagonal(v: Array, radius: Array, step: Array) -> Array:
    """Return xⱼ = vⱼ/(1 + μ·stepⱼ), with the smallest μ ≥ 0 at which ‖x‖₂ ≤ `radius`."""
    is_feasible = jnp.sum(jnp.where(v == 0, 0, v / radius) ** 2) <= 1
    step = normalize_step(step, v, radius)
    # The unknown is μ·radius, which stays finite as the radius tends to 0.
    offsets = radius / step
    multiplier = solve_secular_equation(v / step, offsets, has_root=~is_feasible)
    return v * jnp.where(is_feasible & (radius > 0), 1, divide(offsets, offsets + multiplier))


class IndBallL2(ArrayPenalty):
    """The constraint ‖x‖₂ ≤ radius. On a matrix it bounds the Frobenius norm.

    The projection is exact for a scalar step size and for one step size for each entry.

    Args:
        radius: The radius, a non-negative scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndBallL2(2.5).prox(jnp.array([3.0, 4.0]), 1.0).tolist()
        [1.5, 2.0]

    References:
        Moré and Sorensen (1983). Computing a trust region step. SIAM Journal on Scientific and Statistical
        Computing 4(3).
    """

    sparse: ClassVar[bool] = False
    couples_step_sizes: ClassVar[bool] = True
    _is_absolute: ClassVar[bool] = True

    radius: Parameter

    def __init__(self, radius: ArrayLike = 1.0) -> None:
        self._set_fields(radius=validate_parameter("radius", radius))

    def _compute_value(self, x: Array) -> Array:
        return compute_indicator(compute_safe_sqrt(jnp.sum(x * x)) - self.radius, self.radius, x.size)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        radius = jnp.asarray(self.radius)
        return _project_euclidean(v, radius) if step.size == 1 else _project_diagonal(v, radius, step)
