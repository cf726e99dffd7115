"""The logistic loss."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from proxjax.losses.glm.classification import ClassificationLoss
from proxjax.utils.validation import validate_array, validate_values


class LogisticLoss(ClassificationLoss, init=False):
    """Compute Σᵢ wᵢ(log(1 + exp ηᵢ) − yᵢηᵢ), where η = Xβ + offset + intercept.

    Args:
        y: The labels, 0 or 1, of shape (n,).
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear function, or by default the identity, as in `LeastSquaresLoss`.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = LogisticLoss([0, 1], [[-1.0], [1.0]])
        >>> f.grad([0.0]).tolist()
        [-1.0]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    second_derivative_bound: ClassVar[float | None] = 0.25

    def _validate_response(self, y: Any, dtype: DTypeLike) -> Array:
        y = validate_values("y", validate_array("y", y, (1,), dtype), lambda y: (y == 0) | (y == 1), "0 or 1")
        self._validate_classes(y[:, None] == np.array([[0, 1]]))
        return y

    def _compute_margins(self, eta: Array) -> Array:
        return (2 * self.y - 1) * eta

    def _compute_minor_odds(self, eta: Array) -> tuple[Array, Array]:
        """Return the mask of the correctly classified samples, and exp(−|η|), which φ, φ′ and φ″ then share."""
        margins = self._compute_margins(eta)
        return margins > 0, jnp.exp(jnp.where(margins > 0, -margins, margins))

    def _compute_sample_losses(self, eta: Array) -> Array:
        is_correct, odds = self._compute_minor_odds(eta)
        return jnp.log1p(odds) - jnp.where(is_correct, 0, self._compute_margins(eta))

    def _compute_first_derivative(self, eta: Array) -> Array:
        is_correct, odds = self._compute_minor_odds(eta)
        return (1 - 2 * self.y) * jnp.where(is_correct, odds, 1) / (1 + odds)

    def _compute_second_derivative(self, eta: Array) -> Array:
        _, odds = self._compute_minor_odds(eta)
        return odds / (1 + odds) ** 2

    def _apply_link(self, mean: Array) -> Array:
        return jax.scipy.special.logit(mean)
