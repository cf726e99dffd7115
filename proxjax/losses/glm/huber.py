"""The Huber loss."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from proxjax.linalg.storage import MatrixLike
from proxjax.losses.glm.base import RegressionLoss
from proxjax.losses.glm.hessian import SampleHessian
from proxjax.utils import tree_math
from proxjax.utils.precision import construct_in_float64
from proxjax.utils.validation import validate_parameter

# An outlier has no curvature, but a quadratic model with none may have no minimum. It gets this fraction of the
# curvature of the parabola that majorizes h.
_OUTLIER_CURVATURE_FRACTION = 0.3


class HuberLoss(RegressionLoss):
    """Compute Σᵢ wᵢ·h(yᵢ − ηᵢ), where η = Xβ + offset + intercept, and h(r) is r²/2 up to |r| = δ, then δ(|r| − δ/2).

    Args:
        y: The responses, of shape (n,).
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        delta: The scalar δ > 0, in the units of `y`.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = HuberLoss([0.5, 10.0], [[1.0], [1.0]], delta=1.0)
        >>> float(f([0.0]))
        9.625

    References:
        Huber (1964). Robust estimation of a location parameter. Annals of Mathematical Statistics 35(1).
    """

    delta: Array

    second_derivative_bound: ClassVar[float | None] = 1.0

    @construct_in_float64
    def __init__(
        self,
        y: ArrayLike,
        X: MatrixLike = None,
        *,
        delta: ArrayLike = 1.0,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        fit_intercept: bool = False,
        copy: bool = True,
    ) -> None:
        super().__init__(y, X, weights=weights, offset=offset, fit_intercept=fit_intercept, copy=copy)
        delta = validate_parameter("delta", delta, lambda d: (d > 0) & (d < jnp.inf), "finite and positive")
        self._set_fields(delta=tree_math.cast(delta, self.design.dtype))

    def _compute_sample_losses(self, eta: Array) -> Array:
        derivatives = self._compute_first_derivative(eta)
        return derivatives * (eta - self.y - derivatives / 2)

    def _compute_first_derivative(self, eta: Array) -> Array:
        return jnp.clip(eta - self.y, -self.delta, self.delta)

    def _compute_second_derivative(self, eta: Array) -> Array:
        distance = jnp.abs(eta - self.y)
        return jnp.where(distance <= self.delta, 1, _OUTLIER_CURVATURE_FRACTION * self.delta / distance)

    def _solve_intercept(self, eta: Array) -> Array:
        def compute_exact_hessian(eta: Array) -> SampleHessian:
            is_inlier = jnp.abs(eta - self.y) <= self.delta
            return SampleHessian(self._apply_weights(is_inlier.astype(eta.dtype)))

        return self._solve_intercept_by_newton(eta, compute_exact_hessian, predictor_scale=self.delta)
