"""The smoothly clipped absolute deviation penalty."""

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.concave import ConcavePenalty
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import Parameter, validate_gamma, validate_penalty_weights
from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.validation import validate_parameter


class SCAD(ConcavePenalty):
    """The smoothly clipped absolute deviation: Σⱼ wⱼ·φ(|xⱼ|), with φ′(a) = min(λ, max(γλ − a, 0)/(γ − 1)).

    It does not shrink large coefficients. It is not convex, so a converged solution is a stationary point. The prox
    is the global minimizer for every step size, and returns v where the minimizer is not unique.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        gamma: The concavity parameter γ, a scalar greater than 1. The concavity w/(γ − 1) offsets the curvature of
            the loss, so a suitable value depends on the scale of the data.
        weights: The non-negative weights w: a scalar, or an array with the shape of x or of its leading axes. 0
            leaves an entry unpenalized, and +∞ fixes it at zero. A Series or a DataFrame is aligned by name with
            the columns of X. `None` means 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.SCAD(1.0).prox(jnp.array([0.5, 1.5, 4.0]), 1.0).tolist()
        [0.0, 0.5, 4.0]

    References:
        Fan and Li (2001). Variable selection via nonconcave penalized likelihood and its oracle properties. Journal
        of the American Statistical Association 96(456).
    """

    lam: Parameter
    gamma: Parameter
    weights: Parameter | None

    def __init__(self, lam: ArrayLike = 1.0, gamma: ArrayLike = 3.7, weights: ArrayLike | None = None) -> None:
        self._set_fields(
            lam=validate_parameter("lam", lam),
            gamma=validate_gamma(gamma, lower_bound=1),
            weights=validate_penalty_weights(weights),
            _labels=collect_labels(weights=weights),
        )

    def _compute_entry_values(self, x: Array) -> Array:
        saturation_point = self.gamma * self.lam
        magnitude = jnp.where(jnp.abs(x) >= saturation_point, saturation_point, jnp.abs(x))
        excess = jnp.where(magnitude > self.lam, magnitude - self.lam, 0)
        return magnitude * self.lam - excess**2 / (2 * (self.gamma - 1))

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        lam = self.lam
        gamma = self.gamma
        magnitude = jnp.abs(v)
        thresholded = soft_threshold(v, step * lam)
        # The shrinkage decreases on the quadratic segment. For step ≥ γ − 1 the prox skips that segment.
        excess = jnp.where(magnitude > (1 + step) * lam, thresholded - jnp.sign(v) * lam, 0)
        shrunk = thresholded + excess * step / jnp.where(step >= gamma - 1, 1, gamma - 1 - step)
        discontinuity = jnp.where(step > gamma + 1, jnp.sqrt(step * (gamma + 1)), (gamma + 1 + step) / 2)
        identity_threshold = lam * jnp.maximum(discontinuity, gamma)
        return jnp.where(magnitude >= identity_threshold, v, shrunk)

    def _get_derivative_at_zero(self) -> Parameter:
        return self.lam

    def _compute_concave_slope(self, magnitude: Array) -> Array:
        return jnp.clip((self.gamma * self.lam - magnitude) / (self.gamma - 1), 0, self.lam)
