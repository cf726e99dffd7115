"""The base class of separable penalties with constraints on the sign or the range of each entry."""

from typing import TYPE_CHECKING, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import PenaltyModel
from proxjax.penalties.base.constraint import compute_indicator
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import (
    Coordinates,
    Parameter,
    take_coordinates,
    validate_entrywise_shape,
    validate_penalty_weights,
)
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.operators.elementwise import project_onto_box
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import validate_parameter

type Bounds = tuple[ArrayLike | None, ArrayLike | None]
"""The lower and the upper bounds as a user gives them. `None` is no bound."""


class BoundedPenalty(SeparablePenalty):
    """A convex separable penalty on lower ≤ x ≤ upper, and on x ≥ 0 if `positive`.

    The bounds contain zero, at which a working set fixes all other coordinates. Both are `None`, or neither.
    """

    if TYPE_CHECKING:  # Not fields, so that each subclass lists its fields in the order of its signature.

        @property
        def positive(self) -> bool: ...
        @property
        def lower(self) -> Parameter | None: ...
        @property
        def upper(self) -> Parameter | None: ...

    def _set_entrywise_fields(self, weights: ArrayLike | None, positive: bool, bounds: Bounds | None) -> None:
        """Validate and assign the weights and the constraints during construction."""
        self._set_fields(weights=validate_penalty_weights(weights), positive=positive, lower=None, upper=None)
        if bounds is None:
            self._set_fields(_labels=collect_labels(weights=weights))
            return
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper), but {bounds!r} was given.")
        lower = -np.inf if bounds[0] is None else bounds[0]
        upper = np.inf if bounds[1] is None else bounds[1]
        self._set_fields(
            lower=validate_parameter("The lower bounds", lower, lambda value: value <= 0, "at most 0", scalar=False),
            upper=validate_parameter("The upper bounds", upper, lambda value: value >= 0, "at least 0", scalar=False),
            _labels=collect_labels(weights=weights, lower=lower, upper=upper),
        )

    @property
    def bounds(self) -> tuple[Parameter, Parameter] | None:
        """The lower and the upper bounds, or `None`."""
        return None if self.lower is None or self.upper is None else (self.lower, self.upper)

    def _expand_bounds(self, ndim: int) -> list[Array]:
        return [expand_trailing_dims(bound, ndim) for bound in self.bounds or ()]  # type: ignore[type-var, misc]

    def _compute_value(self, x: Array) -> Array:
        value = super()._compute_value(x)
        if self.bounds is not None:
            distance = jnp.abs(x - project_onto_box(x, *self._expand_bounds(x.ndim)))
            value += compute_indicator(distance, jnp.abs(x), term_count=1)
        return jnp.where(jnp.any(x < 0), jnp.inf, value) if self.positive else value

    def _compute_prox(self, v: Array, step: Array) -> Array:
        x = super()._compute_prox(v, step)
        return x if self.bounds is None else project_onto_box(x, *self._expand_bounds(x.ndim))

    def _compute_dual_magnitude(self, grad: Array) -> Array:
        magnitude = -grad if self.positive else abs(grad)
        if self.bounds is None:
            return magnitude
        lower, upper = self._expand_bounds(grad.ndim)
        is_blocked = ((grad < 0) & (upper == 0)) | ((grad > 0) & (lower == 0))
        return grad.__array_namespace__().where(is_blocked, -abs(grad), magnitude)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        validate_entrywise_shape("The lower bounds", self.lower, shape, symmetric)
        validate_entrywise_shape("The upper bounds", self.upper, shape, symmetric)

    def build_model(self, x: Array) -> PenaltyModel:
        model = super().build_model(x)
        if self.bounds is None:
            return model
        lower, upper = (jnp.broadcast_to(bound, x.shape) for bound in self._expand_bounds(x.ndim))
        return model._replace(bounds=(lower, upper))

    def restrict(self, S: Coordinates) -> Self:
        restricted = super().restrict(S)
        if self.bounds is None:
            return restricted
        return restricted.replace(lower=take_coordinates(self.lower, S), upper=take_coordinates(self.upper, S))
