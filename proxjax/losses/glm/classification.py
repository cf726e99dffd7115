"""The base class of likelihoods for class labels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.capabilities import RecessionDirection
from proxjax.losses.glm.base import RegressionLoss

# The gradient vanishes quickly along a separating direction, so the check must be frequent.
_UNBOUNDEDNESS_CHECK_INTERVAL = 8


class ClassificationLoss(RegressionLoss, init=False):
    """A negative log-likelihood of class labels. On separable classes it tends to zero and has no minimum."""

    def _compute_margins(self, eta: Array) -> Array:
        """Return by how much the predictor of each sample's own class exceeds the others."""
        raise NotImplementedError

    def _validate_classes(self, indicators: Array | np.ndarray) -> None:
        """Raise if an intercept would diverge. `indicators` has one column for each class."""
        if not self.fit_intercept or isinstance(indicators, jax.Array) or isinstance(self.weights, jax.Array):
            return
        is_present = (indicators if self.weights is None else indicators[self.weights > 0]).any(axis=0)
        if not is_present.all():
            raise ValueError(
                f"y has no sample of class {np.argmin(is_present)} with positive weight, so the intercept "
                "has no best value."
            )

    @property
    def has_vanishing_gradient(self) -> bool:
        return True

    @property
    def unboundedness_check_interval(self) -> int:
        return _UNBOUNDEDNESS_CHECK_INTERVAL

    def find_recession_directions(self, x: Array, displacement: Array) -> list[RecessionDirection]:
        eta = self._predict(x)
        is_misclassified = ~(self._compute_margins(eta if self.offset is None else eta - self.offset) > 0)
        is_separating = jnp.sum(self._apply_weights(is_misclassified.astype(x.dtype))) == 0
        return [RecessionDirection(x, slope=jnp.where(is_separating, -jnp.finfo(x.dtype).tiny, jnp.inf))]
