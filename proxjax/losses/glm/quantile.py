"""The quantile, or pinball, loss."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from proxjax.linalg.storage import MatrixLike
from proxjax.losses.glm.piecewise_linear import PiecewiseLinearLoss
from proxjax.utils import tree_math
from proxjax.utils.precision import construct_in_float64
from proxjax.utils.validation import validate_parameter


class QuantileLoss(PiecewiseLinearLoss):
    """Compute Σᵢ wᵢ·max(τrᵢ, (τ − 1)rᵢ), where r = y − η and η = Xβ + offset + intercept.

    The loss is not smooth, so `solve` minimizes it by splitting, and `grad` returns a subgradient.

    Args:
        y: The responses, of shape (n,).
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        quantile: The scalar τ in (0, 1). The default fits the median.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = QuantileLoss([1.0, -2.0], [[1.0], [1.0]], quantile=0.75)
        >>> float(f([0.0]))
        1.25

    References:
        Koenker and Bassett (1978). Regression quantiles. Econometrica 46(1).
    """

    quantile: Array

    @construct_in_float64
    def __init__(
        self,
        y: ArrayLike,
        X: MatrixLike = None,
        *,
        quantile: ArrayLike = 0.5,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        fit_intercept: bool = False,
        copy: bool = True,
    ) -> None:
        super().__init__(y, X, weights=weights, offset=offset, fit_intercept=fit_intercept, copy=copy)
        quantile = validate_parameter("quantile", quantile, lambda q: (q > 0) & (q < 1), "in (0, 1)")
        self._set_fields(quantile=tree_math.cast(quantile, self.design.dtype))

    def _get_slopes(self) -> tuple[Array, Array]:
        ones = jnp.ones_like(self.y)
        return -self.quantile * ones, (1 - self.quantile) * ones
