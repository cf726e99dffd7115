"""The multinomial loss."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from proxjax.losses.glm.classification import ClassificationLoss
from proxjax.losses.glm.hessian import SampleHessian
from proxjax.losses.glm.reductions import max_columns, sum_columns
from proxjax.utils.tracing import is_traced
from proxjax.utils.validation import validate_array, validate_values


class MultinomialLoss(ClassificationLoss, init=False):
    """Compute Σᵢ wᵢ(log Σₖ exp ηᵢₖ − ηᵢ,yᵢ), where η = Xβ + offset + intercept has one column for each class.

    The coefficients have shape (p, k), and the intercepts sum to zero.

    Args:
        y: The labels 0, …, k − 1, of shape (n,), or one-hot rows of shape (n, k). A traced `y` must be one-hot.
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = MultinomialLoss([0, 1, 2], [[-1.0], [0.0], [1.0]])
        >>> f.start().shape, round(float(f(f.start())), 4)
        ((1, 3), 3.2958)

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """

    second_derivative_bound: ClassVar[float | None] = 0.5

    def _validate_response(self, y: Any, dtype: DTypeLike) -> Array:
        if y.shape[1:] == (1,):
            raise ValueError(f"y must be a vector of labels, or have a column for each class, not shape {y.shape}.")
        y = validate_array("y", _encode_one_hot(y) if y.ndim == 1 else y, (2,), dtype)
        y = validate_values("y", y, lambda y: (y == 0) | (y == 1), "one-hot")
        y = validate_values("y", y, lambda y: (y.sum(axis=1, keepdims=True) + 0 * y) == 1, "one-hot in every row")
        self._validate_classes(y)
        return y

    def _compute_margins(self, eta: Array) -> Array:
        return (sum_columns(self.y * eta) - max_columns(jnp.where(self.y == 1, -jnp.inf, eta)))[:, 0]

    def _compute_sample_losses(self, eta: Array) -> Array:
        # This and the derivative sum the other classes, which avoids cancellation for a probability near 1.
        shifted = _subtract_row_maxima(eta)
        excess = sum_columns(self.y * (jnp.exp(shifted) - 1)) + sum_columns((1 - self.y) * jnp.exp(shifted))
        return (jnp.log1p(excess) - sum_columns(self.y * shifted))[:, 0]

    def _compute_first_derivative(self, eta: Array) -> Array:
        other_probabilities = (1 - self.y) * _compute_probabilities(eta)
        return other_probabilities - self.y * sum_columns(other_probabilities)

    def _compute_hessian(self, eta: Array) -> SampleHessian:
        probabilities = _compute_probabilities(eta)
        coupling = probabilities if self.weights is None else jnp.sqrt(self.weights)[:, None] * probabilities
        return SampleHessian(self._apply_weights(probabilities), coupling)

    def _apply_link(self, mean: Array) -> Array:
        return jnp.log(mean)


def _subtract_row_maxima(eta: Array) -> Array:
    return eta - max_columns(lax.stop_gradient(eta))


def _compute_probabilities(eta: Array) -> Array:
    exponentials = jnp.exp(_subtract_row_maxima(eta))
    return exponentials * (1 / sum_columns(exponentials))


def _encode_one_hot(labels: Any) -> np.ndarray:
    if is_traced(labels):
        raise ValueError("Traced labels do not tell the number of classes. Pass jax.nn.one_hot(y, k).")
    labels = validate_array("y", np.asarray(labels))
    validate_values("y", labels, lambda y: (y >= 0) & (y % 1 == 0) & (y <= len(y)), "labels 0, …, k − 1")
    return labels[:, None] == np.arange(max(labels.max() + 1, 2))
