"""The Poisson loss."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from proxjax.losses.glm.base import RegressionLoss
from proxjax.utils.validation import validate_array, validate_values


class PoissonLoss(RegressionLoss, init=False):
    """Compute Σᵢ wᵢ(exp ηᵢ − yᵢηᵢ), where η = Xβ + offset + intercept. An offset is the logarithm of an exposure.

    Args:
        y: The non-negative counts, of shape (n,).
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = PoissonLoss([0, 3], [[1.0], [2.0]])
        >>> f.grad([0.0]).tolist()
        [-3.0]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    def _validate_response(self, y: Any, dtype: DTypeLike) -> Array:
        y = validate_values("y", validate_array("y", y, (1,), dtype), lambda y: y >= 0, "non-negative")
        weighted_counts = y if self.weights is None else y * self.weights
        if self.fit_intercept and isinstance(weighted_counts, np.ndarray) and not weighted_counts.any():
            raise ValueError("y is zero in every sample with positive weight, so the intercept has no best value.")
        return y

    def _compute_sample_losses(self, eta: Array) -> Array:
        return jnp.exp(eta) - self.y * eta

    def _compute_first_derivative(self, eta: Array) -> Array:
        return jnp.exp(eta) - self.y

    def _compute_second_derivative(self, eta: Array) -> Array:
        return jnp.exp(eta)

    def _solve_intercept(self, eta: Array) -> Array:
        weighted_eta = eta if self.weights is None else jnp.where(self.weights > 0, eta, -jnp.inf)
        max_eta = lax.stop_gradient(jnp.max(weighted_eta))  # Subtracting it avoids overflow.
        return jnp.log(self._compute_mean(self.y) / self._compute_mean(jnp.exp(eta - max_eta))) - max_eta
