"""The elastic net."""

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.bounded import BoundedPenalty, Bounds
from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.parameters import Parameter, validate_l1_ratio
from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.pytree import static
from proxjax.utils.validation import validate_parameter


class ElasticNet(BoundedPenalty):
    """The elastic net: λ·Σⱼ wⱼ(r|xⱼ| + (1 − r)xⱼ²/2).

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        l1_ratio: The fraction r of the ℓ1 term, a scalar in [0, 1]. At 0 no λ makes the solution zero, so
            `solve_path` needs `lams`.
        weights: The non-negative weights w: a scalar, or an array with the shape of x or of its leading axes. 0
            leaves an entry unpenalized, and +∞ fixes it at zero. A Series or a DataFrame is aligned by name with
            the columns of X. `None` means 1.
        positive: Whether to add the constraint x ≥ 0.
        bounds: A pair (lower, upper) that adds the constraint lower ≤ x ≤ upper, where lower ≤ 0 ≤ upper. Each
            takes any form that `weights` does, and `None` or ±∞ is no bound.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.ElasticNet(2.0, l1_ratio=0.5).prox(jnp.array([5.0, -0.5]), 1.0).tolist()
        [2.0, 0.0]

    References:
        Zou and Hastie (2005). Regularization and variable selection via the elastic net. Journal of the Royal
        Statistical Society B 67(2).
    """

    lam: Parameter
    l1_ratio: Parameter
    weights: Parameter | None
    positive: bool = static()
    lower: Parameter | None = None
    upper: Parameter | None = None

    def __init__(
        self,
        lam: ArrayLike = 1.0,
        l1_ratio: ArrayLike = 0.5,
        weights: ArrayLike | None = None,
        positive: bool = False,
        *,
        bounds: Bounds | None = None,
    ) -> None:
        self._set_fields(lam=validate_parameter("lam", lam), l1_ratio=validate_l1_ratio(l1_ratio))
        self._set_entrywise_fields(weights, positive, bounds)

    def _compute_entry_values(self, x: Array) -> Array:
        return (jnp.abs(x) * self.l1_ratio + x**2 * (1 - self.l1_ratio) / 2) * self.lam

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        thresholded = soft_threshold(v, step * self._get_derivative_at_zero(), self.positive)
        return thresholded / (1 + step * self.lam * (1 - self.l1_ratio))

    def _get_second_derivative(self) -> Parameter:
        return self.lam * (1 - self.l1_ratio)

    def _get_derivative_at_zero(self) -> Parameter:
        return self.lam * self.l1_ratio

    def to_entrywise(self) -> ElasticBox:
        l1_level, ridge_level = self._get_derivative_at_zero(), self._get_second_derivative()
        return ElasticBox.from_levels(
            l1_level, ridge_level, self.weights, lower=self.lower, upper=self.upper, positive=self.positive
        )
