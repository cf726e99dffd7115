"""The ℓ1 norm."""

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.bounded import BoundedPenalty, Bounds
from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.pytree import static
from proxjax.utils.validation import validate_parameter


class NormL1(BoundedPenalty):
    """The weighted ℓ1 norm, or lasso penalty: λ·Σⱼ wⱼ|xⱼ|.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        weights: The non-negative weights w: a scalar, or an array with the shape of x or of its leading axes. 0
            leaves an entry unpenalized, and +∞ fixes it at zero. A Series or a DataFrame is aligned by name with
            the columns of X. `None` means 1.
        positive: Whether to add the constraint x ≥ 0.
        bounds: A pair (lower, upper) that adds the constraint lower ≤ x ≤ upper, where lower ≤ 0 ≤ upper. Each
            takes any form that `weights` does, and `None` or ±∞ is no bound.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.NormL1(1.0, weights=[1, 1, 0])
        >>> g.prox(jnp.array([3.0, -0.5, 2.0]), 1.0).tolist()
        [2.0, 0.0, 2.0]

    References:
        Tibshirani (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical
        Society B 58(1).
    """

    lam: Parameter
    weights: Parameter | None
    positive: bool = static()
    lower: Parameter | None = None
    upper: Parameter | None = None

    def __init__(
        self,
        lam: ArrayLike = 1.0,
        weights: ArrayLike | None = None,
        positive: bool = False,
        *,
        bounds: Bounds | None = None,
    ) -> None:
        self._set_fields(lam=validate_parameter("lam", lam))
        self._set_entrywise_fields(weights, positive, bounds)

    def _compute_entry_values(self, x: Array) -> Array:
        return jnp.abs(x) * self.lam

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        return soft_threshold(v, step * self.lam, self.positive)

    def _get_second_derivative(self) -> int:
        return 0

    def _get_derivative_at_zero(self) -> Parameter:
        return self.lam

    def to_entrywise(self) -> ElasticBox:
        return ElasticBox.from_levels(
            self.lam, None, self.weights, lower=self.lower, upper=self.upper, positive=self.positive
        )
