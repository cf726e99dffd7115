"""The nuclear norm."""

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.norm import NormPenalty
from proxjax.penalties.operators.spectral import compute_singular_values, shrink_singular_values
from proxjax.utils.validation import validate_parameter


class NuclearNorm(NormPenalty):
    """The nuclear norm of a matrix, the sum of its singular values: λ·Σᵢ σᵢ(x). It promotes low rank.

    Args:
        lam: The penalty strength λ, a non-negative scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> x = px.NuclearNorm(2.0).prox(jnp.diag(jnp.array([3.0, 1.0])), 1.0)
        >>> jnp.diag(x).tolist()
        [1.0, 0.0]

    References:
        Cai, Candès and Shen (2010). A singular value thresholding algorithm for matrix completion. SIAM Journal on
        Optimization 20(4).
    """

    def __init__(self, lam: ArrayLike = 1.0) -> None:
        self._set_fields(lam=validate_parameter("lam", lam))

    def _compute_value(self, x: Array) -> Array:
        return jnp.sum(compute_singular_values(x)) * self.lam

    def _compute_prox(self, v: Array, step: Array) -> Array:
        return shrink_singular_values(v, jnp.max(step) * self.lam)

    def _compute_block_curvature(self, curvature: Array) -> Array:
        return jnp.max(curvature)

    def _compute_dual_norm(self, grad: Array) -> Array:
        return compute_singular_values(grad)[0]

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if len(shape) != 2:
            raise ValueError(f"NuclearNorm needs a matrix, but the variable has shape {shape}.")
