"""The loss of the square-root lasso."""

import jax.numpy as jnp
from jax import Array

from proxjax.losses.glm.least_squares import SquaredResidualLoss


class SqrtLeastSquaresLoss(SquaredResidualLoss, init=False):
    """Compute √(Σᵢ wᵢ‖yᵢ − ηᵢ‖²), where η = Xβ + offset + intercept. A good λ does not depend on the noise level.

    The loss has a kink where the fit is exact, so a solve whose solution interpolates may end `STALLED`.

    Args:
        y: The responses, of shape (n,), or (n, k) for coefficients of shape (p, k).
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = SqrtLeastSquaresLoss([3.0, 4.0], [[1.0], [1.0]])
        >>> float(f([0.0]))
        5.0

    References:
        Belloni, Chernozhukov and Wang (2011). Square-root lasso: pivotal recovery of sparse signals via conic
        programming. Biometrika 98(4).
    """

    def _compute_residual_norm(self, eta: Array) -> tuple[Array, Array]:
        """Return the norm of the residual, and the same with 1 in place of 0."""
        squared_norm = 2 * super()._sum_sample_losses(eta)
        safe_norm = jnp.sqrt(jnp.where(squared_norm == 0, 1, squared_norm))
        return jnp.where(squared_norm == 0, 0, safe_norm), safe_norm

    def _sum_sample_losses(self, eta: Array) -> Array:
        return self._compute_residual_norm(eta)[0]

    def _compute_first_derivative(self, eta: Array) -> Array:
        return super()._compute_first_derivative(eta) / self._compute_residual_norm(eta)[1]

    def _compute_second_derivative(self, eta: Array) -> Array:
        return super()._compute_second_derivative(eta) / self._compute_residual_norm(eta)[1]
