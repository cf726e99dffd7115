"""The ℓ2 norm."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.blockwise import BlockwisePenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.elementwise import divide
from proxjax.penalties.operators.secular import solve_secular_equation
from proxjax.utils.validation import validate_parameter


class NormL2(BlockwisePenalty):
    """The ℓ2 norm, not squared: λ‖x‖₂. On a matrix it is the Frobenius norm.

    The prox is exact for a scalar step size and for one step size for each entry.

    Args:
        lam: The penalty strength λ, a non-negative scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.NormL2(2.5).prox(jnp.array([3.0, 4.0]), 1.0).tolist()
        [1.5, 2.0]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    sparse: ClassVar[bool] = False
    couples_step_sizes: ClassVar[bool] = True
    weights: ClassVar[None] = None
    positive: ClassVar[bool] = False

    lam: Parameter

    def __init__(self, lam: ArrayLike = 1.0) -> None:
        self._set_fields(lam=validate_parameter("lam", lam))

    def _sum_blocks(self, entries: Array) -> Array:
        return jnp.sum(entries)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        if step.size == 1:
            return super()._compute_prox(v, step)
        # The solution is xⱼ = vⱼ·ρ/(ρ + λ·stepⱼ) with ρ = ‖x‖₂, or zero if no ρ > 0 satisfies that.
        thresholds = step * self.lam
        is_unpenalized = thresholds == 0
        dual_point = jnp.where(is_unpenalized & (v == 0), 0, v / thresholds)
        is_zero = jnp.sum(dual_point**2) <= 1
        norm = solve_secular_equation(v, thresholds, has_root=~is_zero)
        x = jnp.where(is_zero, 0, v * divide(norm, norm + thresholds))
        return jnp.where(is_zero & is_unpenalized, v, x)
