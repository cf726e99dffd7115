"""An equality constraint."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import ProxCoupling
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import Parameter, validate_entrywise_shape
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import validate_parameter


class IndPoint(ArrayPenalty):
    """The constraint x = point. `Composed(IndPoint(b), A)` is the affine constraint Ax = b.

    Args:
        point: A scalar, or an array with the shape of x or of its leading axes. By default 0. In `Composed`, a Series
            is aligned by name with the rows of A.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndPoint([1.0, 2.0]).prox(jnp.zeros(2), 1.0).tolist()
        [1.0, 2.0]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    prox_coupling: ClassVar[ProxCoupling] = ProxCoupling.NONE
    sparse: ClassVar[bool] = False

    point: Parameter

    def __init__(self, point: ArrayLike = 0.0) -> None:
        self._set_fields(
            point=validate_parameter("point", point, lambda value: abs(value) < np.inf, "finite", scalar=False),
            _labels=collect_labels(point=point),
        )

    def _expand_point(self, ndim: int) -> Array:
        return expand_trailing_dims(jnp.asarray(self.point), ndim)

    def _compute_value(self, x: Array) -> Array:
        return compute_indicator(jnp.abs(x - self._expand_point(x.ndim)), jnp.abs(x), term_count=1)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        return self._expand_point(v.ndim) + 0 * v  # The product propagates NaN.

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        validate_entrywise_shape("point", self.point, shape, symmetric)
