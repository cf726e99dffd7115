"""The ℓ∞ norm."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.norm import NormPenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.metric import split_step
from proxjax.penalties.operators.simplex import find_last_active_breakpoint, project_l1_ball
from proxjax.utils import tree_math
from proxjax.utils.validation import validate_parameter


def _compute_diagonal_prox(v: Array, lam: Parameter, step: Array) -> Array:
    """Return v clipped to [−τ, τ], where Σⱼ max(|vⱼ| − τ, 0)/stepⱼ = λ, or zero if no τ > 0 satisfies that.

    Moreau's identity gives the same result, but subtracts nearly equal terms where the step size is large.
    """
    magnitudes = jnp.abs(v)
    relative_step, step_scale = split_step(step)
    weights = jnp.broadcast_to(1 / relative_step, v.shape)
    total = step_scale * lam
    is_unpenalized = total == 0
    last_breakpoint = find_last_active_breakpoint(magnitudes, weights, total)
    active_weights = jnp.where(magnitudes < last_breakpoint, 0, weights)
    sum_at_breakpoint = jnp.sum(active_weights * (magnitudes - last_breakpoint))
    shrinkage = (total - jnp.where(is_unpenalized, 0, sum_at_breakpoint)) / jnp.sum(active_weights)
    bound = last_breakpoint - shrinkage
    clipped = jnp.where(bound <= 0, 0, jnp.sign(v) * bound)
    # At λ = 0 the derivative in v is the identity, even if several entries have the largest magnitude.
    clipped = jnp.where(is_unpenalized, v - jnp.sign(v) * shrinkage, clipped)
    return jnp.where(magnitudes < bound, v, clipped)


class NormLinf(NormPenalty):
    """The ℓ∞ norm: λ·maxⱼ|xⱼ|.

    The prox is exact for a scalar step size and for one step size for each entry.

    Args:
        lam: The penalty strength λ, a non-negative scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.NormLinf(1.0).prox(jnp.array([4.0, -1.0]), 1.0).tolist()
        [3.0, -1.0]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    couples_step_sizes: ClassVar[bool] = True
    _is_absolute: ClassVar[bool] = True

    def __init__(self, lam: ArrayLike = 1.0) -> None:
        self._set_fields(lam=validate_parameter("lam", lam))

    def _compute_value(self, x: Array) -> Array:
        return tree_math.max_abs(x) * self.lam

    def _compute_prox(self, v: Array, step: Array) -> Array:
        if step.size == 1:
            return v - project_l1_ball(v, step.reshape(()) * self.lam, step)
        return _compute_diagonal_prox(v, self.lam, step)

    def _compute_dual_norm(self, grad: Array) -> Array:
        return jnp.sum(jnp.abs(grad))
