"""The hinge loss of a support vector machine."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from proxjax.losses.glm.piecewise_linear import PiecewiseLinearLoss
from proxjax.utils.validation import validate_array, validate_values


class HingeLoss(PiecewiseLinearLoss, init=False):
    """Compute Σᵢ wᵢ·max(0, 1 − sᵢηᵢ), where sᵢ = ±1 is the label and η = Xβ + offset + intercept.

    The loss is not smooth, so `solve` minimizes it by splitting, and `grad` returns a subgradient.

    Args:
        y: The labels, of shape (n,): 0 or 1, or else −1 or 1.
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = HingeLoss([0, 1], [[-2.0], [0.5]])
        >>> float(f([1.0]))
        0.5

    References:
        Cortes and Vapnik (1995). Support-vector networks. Machine Learning 20(3).
    """

    def _validate_response(self, y: Any, dtype: DTypeLike) -> Array:
        def is_label(y: Array) -> Array:
            return (y == 1) | ((y == y.min()) & ((y == 0) | (y == -1)))

        y = validate_values("y", validate_array("y", y, (1,), dtype), is_label, "0 or 1, or else -1 or 1")
        return y - (y == 0)

    def _get_slopes(self) -> tuple[Array, Array]:
        return jnp.minimum(-self.y, 0), jnp.maximum(-self.y, 0)
