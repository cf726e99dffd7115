"""The ℓ0 penalty."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.concave import ConcavePenalty
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import Parameter, validate_penalty_weights
from proxjax.utils.pytree import Tree
from proxjax.utils.validation import validate_parameter


class NormL0(ConcavePenalty):
    """The weighted number of nonzero entries: λ·Σⱼ wⱼ[xⱼ ≠ 0].

    It is not convex. The minimizer of the loss on any fixed support is a local minimum, so the solution depends on
    the initial point and the step size. It has no `lambda_max`, so `solve_path` needs `lams`.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        weights: The non-negative weights w: a scalar, or an array with the shape of x or of its leading axes. 0
            leaves an entry unpenalized, and +∞ fixes it at zero. A Series or a DataFrame is aligned by name with
            the columns of X. `None` means 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.NormL0(2.0).prox(jnp.array([3.0, -1.0]), 1.0).tolist()
        [3.0, 0.0]

    References:
        Blumensath and Davies (2008). Iterative thresholding for sparse approximations. Journal of Fourier Analysis
        and Applications 14.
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

    def _compute_entry_values(self, x: Array) -> Array:
        return jnp.abs(jnp.sign(x)) * self.lam

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        excess = jnp.abs(v) - jnp.sqrt(2 * step * self.lam)
        return jnp.where(excess >= 0, v, jnp.where(excess < 0, 0, jnp.nan))

    def _compute_threshold(self, weights: Array | int) -> Array:
        return jnp.where(weights * self.lam > 0, jnp.inf, 0)

    def supports_restriction(self, index_ndim: int) -> bool:
        # Zero is a local minimum of every coordinate, so none would enter a working set.
        return False

    def compute_lambda_max(self, grad: Tree) -> Array:
        raise TypeError("Zero is stationary for NormL0 at every lam, so it has no lambda_max. Pass lams to solve_path.")
