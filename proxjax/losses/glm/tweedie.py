"""The Tweedie loss with a log link, which includes the Gamma loss."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.linalg.storage import MatrixLike
from proxjax.losses.glm.base import RegressionLoss
from proxjax.utils import tree_math
from proxjax.utils.precision import construct_in_float64
from proxjax.utils.tracing import is_traced
from proxjax.utils.validation import validate_parameter, validate_values


def validate_tweedie_power(power: ArrayLike) -> Any:
    """Return `power` as an array, or raise unless it is at least 1."""
    return validate_parameter("power", power, lambda p: (p >= 1) & (p < np.inf), "finite and at least 1")


def compute_half_deviance(y: Any, eta: Any, power: Any) -> Any:
    """Return half the Tweedie deviance of each sample at the mean exp η, in NumPy if `eta` is a NumPy array."""
    xp = jnp if isinstance(eta, jax.Array) else np

    def integrate_exponential(rate: Any, limit: Any) -> Any:
        """Return the integral of exp(rate·t) from 0 to `limit`. At rate 0, a series keeps its derivative in `rate`."""
        return xp.where(rate == 0, limit + rate * limit**2 / 2, xp.expm1(rate * limit) / xp.where(rate == 0, 1, rate))

    log_y = xp.log(xp.where(y == 0, 1, y))
    log_ratio = xp.where(y == 0, 0, eta - log_y)
    integral = integrate_exponential(2 - power, log_ratio) - integrate_exponential(1 - power, log_ratio)
    scale = xp.exp((2 - power) * xp.where(y == 0, eta, log_y))
    return scale * xp.where(y == 0, 1 / xp.where(power == 2, 1, 2 - power), integral)


class TweedieLoss(RegressionLoss):
    """Compute half the Tweedie deviance, Σᵢ wᵢ ∫ (t − yᵢ)/tᵖ dt from yᵢ to exp ηᵢ, where η = Xβ + offset + intercept.

    The variance of y is proportional to its mean to the power p. Up to a constant, p = 1 is `PoissonLoss`, and p = 2 is
    the Gamma loss Σᵢ wᵢ(ηᵢ + yᵢ exp(−ηᵢ)). A power in between suits a continuous y with exact zeros, such as insurance
    claims. Above 2 the loss is not convex, and a solver finds a local minimum.

    Args:
        y: The responses, of shape (n,): non-negative, and positive if `power` is 2 or more.
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        power: The scalar p ≥ 1.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = TweedieLoss([1.0, 3.0], [[1.0], [2.0]], power=2)
        >>> f.grad([0.0]).round(6).tolist()
        [-4.0]

    References:
        Jørgensen (1987). Exponential dispersion models. Journal of the Royal Statistical Society B 49(2).
    """

    power: Array

    @construct_in_float64
    def __init__(
        self,
        y: ArrayLike,
        X: MatrixLike = None,
        *,
        power: ArrayLike = 1.5,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        fit_intercept: bool = False,
        copy: bool = True,
    ) -> None:
        super().__init__(y, X, weights=weights, offset=offset, fit_intercept=fit_intercept, copy=copy)
        power = validate_tweedie_power(power)
        y = validate_values("y", jnp.asarray(self.y) if is_traced(power) else self.y, lambda y: y >= 0, "non-negative")
        y = validate_values("y", y, lambda y: (y > 0) | (power < 2), "positive for the Gamma family or power ≥ 2")
        weighted_y = y if self.weights is None else y * self.weights
        if self.fit_intercept and isinstance(weighted_y, np.ndarray) and not weighted_y.any():
            raise ValueError("y is zero in every sample with positive weight, so the intercept has no best value.")
        self._set_fields(y=y, power=tree_math.cast(power, self.design.dtype))

    def _compute_sample_losses(self, eta: Array) -> Array:
        return compute_half_deviance(self.y, eta, self.power)

    def _compute_mean_powers(self, eta: Array) -> tuple[Array, Array]:
        """Return μ²⁻ᵖ and y·μ¹⁻ᵖ, where μ = exp η."""
        return jnp.exp((2 - self.power) * eta), self.y * jnp.exp((1 - self.power) * eta)

    def _compute_first_derivative(self, eta: Array) -> Array:
        expected, observed = self._compute_mean_powers(eta)
        return expected - observed

    def _compute_second_derivative(self, eta: Array) -> Array:
        expected, observed = self._compute_mean_powers(eta)
        return jnp.maximum(2 - self.power, 0) * expected + (self.power - 1) * observed  # Without a concave term.

    def _solve_intercept(self, eta: Array) -> Array:
        weights = jnp.ones_like(eta) if self.weights is None else self.weights
        log_observed = jax.nn.logsumexp((1 - self.power) * eta, b=weights * self.y)
        return log_observed - jax.nn.logsumexp((2 - self.power) * eta, b=weights)
