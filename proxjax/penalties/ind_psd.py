"""The positive semidefinite cone."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from proxjax.linalg.symmetric import symmetrize
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.operators.elementwise import replace_zeros
from proxjax.penalties.operators.metric import split_step
from proxjax.penalties.operators.spectral import clip_eigenvalues, mask_non_finite

# Each iteration halves the logarithm of the excess of the bound. This many reduce a factor of 1e30 to 1.07.
_EQUILIBRATION_ITERATIONS = 10


def _compute_rank_one_bound(curvature: Array) -> Array:
    """Return an outer product a·aᵀ that is at least `curvature` in every entry, by Ruiz equilibration.

    The update aᵢ ← √(aᵢ·maxⱼ cᵢⱼ/aⱼ) gives a bound from any positive a, and does not increase an a that is a bound.
    """
    curvature = jnp.maximum(curvature, curvature.T)
    row_maxima = jnp.max(curvature, axis=1)
    # A row with no curvature takes the largest, so that the inverse of the bound is finite and of rank one.
    is_zero_row = row_maxima == 0
    initial_factors = jnp.sqrt(jnp.where(is_zero_row, jnp.max(row_maxima), row_maxima))

    def update_factors(_: Array, factors: Array) -> Array:
        required_factors = jnp.max(curvature / replace_zeros(factors), axis=1)
        return jnp.where(is_zero_row, factors, jnp.sqrt(factors) * jnp.sqrt(required_factors))

    factors = lax.fori_loop(0, _EQUILIBRATION_ITERATIONS, update_factors, initial_factors)
    return jnp.outer(factors, factors)


class IndPSD(ArrayPenalty):
    """The constraint that a square matrix is symmetric and positive semidefinite. `IndPSD()` has no parameters.

    The projection is exact for a scalar step size and for a matrix of step sizes of the form t·tᵀ, because the cone
    is invariant under congruence. `pool` returns a curvature of that form.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> x = px.IndPSD().prox(jnp.diag(jnp.array([2.0, -1.0])), 1.0)
        >>> jnp.diag(x).tolist()
        [2.0, 0.0]

    References:
        Higham (1988). Computing a nearest symmetric positive semidefinite matrix. Linear Algebra and its
        Applications 103.
    """

    sparse: ClassVar[bool] = False
    couples_step_sizes: ClassVar[bool] = True
    _has_blockwise_steps: ClassVar[bool] = False

    def _compute_value(self, x: Array) -> Array:
        matrix, nan_factor = mask_non_finite(lax.stop_gradient(x))
        eigenvalues = nan_factor * jnp.linalg.eigvalsh(matrix)
        asymmetry = jnp.max(jnp.abs(matrix - matrix.T))
        return compute_indicator(jnp.maximum(-eigenvalues[0], asymmetry), eigenvalues[-1], x.size)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        if step.size == 1:
            return clip_eigenvalues(symmetrize(v))
        # With stepᵢⱼ = tᵢtⱼ, the metric is the Euclidean one on xᵢⱼ/√(tᵢtⱼ).
        relative_step, _ = split_step(jnp.diagonal(jnp.broadcast_to(step, v.shape)))
        factors = jnp.sqrt(jnp.sqrt(relative_step))
        scaling = jnp.outer(factors, factors)
        return scaling * clip_eigenvalues(symmetrize(v) / scaling)

    def _compute_block_curvature(self, curvature: Array) -> Array:
        return _compute_rank_one_bound(curvature) if curvature.ndim == 2 else jnp.max(curvature)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"IndPSD needs a square matrix, but the variable has shape {shape}.")
