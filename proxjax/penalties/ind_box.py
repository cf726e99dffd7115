"""Bounds on each entry."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import ProxCoupling
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.base.elastic_box import ElasticBox
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import (
    Coordinates,
    Parameter,
    take_coordinates,
    validate_entrywise_shape,
)
from proxjax.penalties.operators.elementwise import project_onto_box
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import is_traced
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import validate_parameter, validate_values


class IndBox(ArrayPenalty):
    """The constraint lower ≤ x ≤ upper. The box need not contain zero.

    Args:
        lower: The lower bounds: a scalar, or an array with the shape of x or of its leading axes. −∞ is no bound. A
            Series or a DataFrame is aligned by name with the columns of X.
        upper: The upper bounds, in any form that `lower` accepts. +∞ is no bound.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.IndBox(0.0, [1.0, 2.0, 3.0]).prox(jnp.array([-1.0, 5.0, 2.5]), 1.0).tolist()
        [0.0, 2.0, 2.5]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    prox_coupling: ClassVar[ProxCoupling] = ProxCoupling.NONE
    sparse: ClassVar[bool] = False

    lower: Parameter
    upper: Parameter

    def __init__(self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> None:
        self._set_fields(
            lower=validate_parameter("lower", lower, lambda value: value < np.inf, "below +inf", scalar=False),
            upper=validate_parameter("upper", upper, lambda value: value > -np.inf, "above -inf", scalar=False),
            _labels=collect_labels(lower=lower, upper=upper),
        )
        shared_ndim = min(self.lower.ndim, self.upper.ndim)
        if self.lower.shape[:shared_ndim] != self.upper.shape[:shared_ndim]:
            raise ValueError(f"lower has shape {self.lower.shape}, but upper has shape {self.upper.shape}.")
        # Two arrays with labels can be compared only after `align_to_columns`.
        if not self._labels or shared_ndim == 0:
            self._set_fields(lower=self._validate_order())

    def _validate_order(self) -> Parameter:
        """Return `lower`, or raise if it exceeds `upper`. A traced bound becomes NaN instead."""
        lower, upper = self._expand_bounds(max(self.lower.ndim, self.upper.ndim))
        is_ordered = lower <= upper
        if is_traced(is_ordered):
            return jnp.where(jnp.all(is_ordered), self.lower, jnp.nan)
        validate_values("lower", np.broadcast_to(lower, is_ordered.shape), lambda _: is_ordered, "at most upper")
        return self.lower

    def _expand_bounds(self, ndim: int) -> tuple[Parameter, Parameter]:
        return expand_trailing_dims(self.lower, ndim), expand_trailing_dims(self.upper, ndim)  # type: ignore[type-var]

    def _project(self, v: Array) -> Array:
        return project_onto_box(v, *self._expand_bounds(v.ndim))

    def _compute_value(self, x: Array) -> Array:
        # An update that is applied as x + (new − x) can violate a bound by rounding.
        return compute_indicator(jnp.abs(x - self._project(x)), jnp.abs(x), term_count=1)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        return self._project(v)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        validate_entrywise_shape("lower", self.lower, shape, symmetric)
        validate_entrywise_shape("upper", self.upper, shape, symmetric)

    def _compute_violation(self, grad: Array) -> Array:
        lower, upper = self._expand_bounds(grad.ndim)
        upward_rate = jnp.where(upper > 0, -grad, -jnp.inf)
        downward_rate = jnp.where(lower < 0, grad, -jnp.inf)
        is_zero_infeasible = (lower > 0) | (upper < 0)
        return jnp.where(is_zero_infeasible, jnp.inf, jnp.maximum(upward_rate, downward_rate))

    @preserve_float64
    def kkt_violation(self, grad: Tree) -> Tree:
        return self._map_leaves(IndBox._compute_violation, grad, pack=True)

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        if not self._labels:
            return self
        aligned = super().align_to_columns(column_names)
        return aligned.replace(lower=aligned._validate_order())

    def restrict(self, S: Coordinates) -> Self:
        return self.replace(lower=take_coordinates(self.lower, S), upper=take_coordinates(self.upper, S))

    def supports_restriction(self, index_ndim: int) -> bool:
        # A working set fixes all other coordinates at zero, which must be known to be feasible.
        return not is_traced(self) and bool(np.max(self.lower) <= 0 <= np.min(self.upper))

    def to_entrywise(self) -> ElasticBox:
        return ElasticBox(lower=self.lower, upper=self.upper)
