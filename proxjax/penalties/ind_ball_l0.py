"""The cardinality constraint."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.metric import split_step
from proxjax.utils.validation import validate_parameter


def _is_count(value: Parameter) -> Parameter:
    return (value >= 0) & (value < np.inf) & (value == value.round())


class IndBallL0(ArrayPenalty):
    """The constraint that at most k entries are nonzero.

    It is not convex, so a converged solution is a stationary point. The projection keeps the k entries with the
    largest vⱼ²/stepⱼ, and breaks ties by the lowest index.

    Args:
        k: The maximum number of nonzero entries, a non-negative integer.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndBallL0(2).prox(jnp.array([1.0, -3.0, 2.0]), 1.0).tolist()
        [0.0, -3.0, 2.0]

    References:
        Blumensath and Davies (2009). Iterative hard thresholding for compressed sensing. Applied and Computational
        Harmonic Analysis 27(3).
    """

    sparse: ClassVar[bool] = False
    is_convex: ClassVar[bool] = False
    _is_absolute: ClassVar[bool] = True

    k: Parameter

    def __init__(self, k: ArrayLike) -> None:
        self._set_fields(k=validate_parameter("k", k, _is_count, "a non-negative integer"))

    def _compute_value(self, x: Array) -> Array:
        return jnp.where(jnp.count_nonzero(x) <= self.k, jnp.zeros((), x.dtype), jnp.inf)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        scores = jnp.abs(v)
        if step.size > 1:
            relative_step, _ = split_step(step)
            scores = scores / jnp.sqrt(relative_step)
        order = jnp.argsort(-lax.stop_gradient(scores), axis=None)
        ranks = jnp.zeros_like(order).at[order].set(jnp.arange(v.size, dtype=order.dtype))
        x = jnp.where(ranks.reshape(v.shape) < self.k, v, 0)
        return jnp.where(jnp.isnan(scores + self.k), jnp.nan, x)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if symmetric:
            raise ValueError(
                "IndBallL0 may keep entry (i, j) and drop entry (j, i), so its prox would not keep a matrix "
                "symmetric. Use NormL0."
            )
