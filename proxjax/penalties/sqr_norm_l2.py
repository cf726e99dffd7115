"""The squared ℓ2 norm."""

from typing import ClassVar

from jax import Array
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import is_builtin
from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import Parameter, validate_penalty_weights
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.utils.pytree import Tree
from proxjax.utils.validation import validate_parameter


class SqrNormL2(SeparablePenalty):
    """The weighted squared ℓ2 norm, or ridge penalty: λ·Σⱼ wⱼxⱼ²/2.

    No λ makes the solution zero, so `solve_path` needs `lams`.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        weights: The non-negative weights w: a scalar, or an array with the shape of x or of its leading axes. 0
            leaves an entry unpenalized, and +∞ fixes it at zero. A Series or a DataFrame is aligned by name with
            the columns of X. `None` means 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.SqrNormL2(1.0).prox(jnp.array([4.0, -1.0]), 1.0).tolist()
        [2.0, -0.5]

    References:
        Hoerl and Kennard (1970). Ridge regression: biased estimation for nonorthogonal problems. Technometrics 12(1).
    """

    sparse: ClassVar[bool] = False

    lam: Parameter
    weights: Parameter | None

    def __init__(self, lam: ArrayLike = 1.0, weights: ArrayLike | None = None) -> None:
        self._set_fields(
            lam=validate_parameter("lam", lam),
            weights=validate_penalty_weights(weights),
            _labels=collect_labels(weights=weights),
        )

    @property
    def is_quadratic(self) -> bool:
        return self.weights is None and is_builtin(self)  # An infinite weight is a constraint.

    def _compute_entry_values(self, x: Array) -> Array:
        return x**2 * self.lam / 2

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        return v / (1 + step * self.lam)

    def _get_second_derivative(self) -> Parameter:
        return self.lam

    def _get_derivative_at_zero(self) -> int:
        return 0

    def compute_lambda_max(self, grad: Tree) -> Array:
        raise TypeError(
            "No lam makes the solution of SqrNormL2 zero, so it has no lambda_max. Pass lams to solve_path."
        )

    def to_entrywise(self) -> ElasticBox:
        return ElasticBox.from_levels(None, self.lam, self.weights)
