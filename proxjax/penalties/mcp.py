"""The minimax concave penalty."""

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.concave import ConcavePenalty
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import Parameter, validate_gamma, validate_penalty_weights
from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.validation import validate_parameter


class MCP(ConcavePenalty):
    """The minimax concave penalty: Σⱼ wⱼ·φ(|xⱼ|), with φ(a) = λa − a²/(2γ) for a ≤ γλ, and γλ²/2 otherwise.

    It does not shrink large coefficients. It is not convex, so a converged solution is a stationary point. The prox
    is the global minimizer for every step size, and returns v where the minimizer is not unique.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        gamma: The concavity parameter γ, a scalar greater than 0. The concavity w/γ offsets the curvature of the
            loss, so a suitable value depends on the scale of the data.
        weights: The non-negative weights w: a scalar, or an array with the shape of x or of its leading axes. 0
            leaves an entry unpenalized, and +∞ fixes it at zero. A Series or a DataFrame is aligned by name with
            the columns of X. `None` means 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.MCP(1.0, gamma=2.0).prox(jnp.array([0.5, 1.5, 4.0]), 1.0).tolist()
        [0.0, 1.0, 4.0]

    References:
        Zhang (2010). Nearly unbiased variable selection under minimax concave penalty. Annals of Statistics 38(2).
    """

    lam: Parameter
    gamma: Parameter
    weights: Parameter | None

    def __init__(self, lam: ArrayLike = 1.0, gamma: ArrayLike = 3.0, weights: ArrayLike | None = None) -> None:
        self._set_fields(
            lam=validate_parameter("lam", lam),
            gamma=validate_gamma(gamma, lower_bound=0),
            weights=validate_penalty_weights(weights),
            _labels=collect_labels(weights=weights),
        )

    def _compute_entry_values(self, x: Array) -> Array:
        saturation_point = self.gamma * self.lam
        magnitude = jnp.where(jnp.abs(x) >= saturation_point, saturation_point, jnp.abs(x))
        return magnitude * (self.lam - magnitude / (2 * self.gamma))

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        # For step ≥ γ the prox objective is not convex, and the prox is a hard threshold.
        divisor = jnp.where(step >= self.gamma, 1, (self.gamma - step) / self.gamma)
        shrunk = soft_threshold(v, step * self.lam) / divisor
        identity_threshold = self.lam * jnp.sqrt(self.gamma * jnp.maximum(step, self.gamma))
        return jnp.where(jnp.abs(v) >= identity_threshold, v, shrunk)

    def _get_derivative_at_zero(self) -> Parameter:
        return self.lam

    def _compute_concave_slope(self, magnitude: Array) -> Array:
        return jnp.maximum(self.lam - magnitude / self.gamma, 0)
