"""The sum of ℓ1 norms, ridges and boxes."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.entrywise_penalty import EntrywisePenalty
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.penalties.base.bounded import BoundedPenalty
from proxjax.penalties.base.merged import merge_penalties
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.pytree import static
from proxjax.utils.tracing import get_array_namespace, is_traced
from proxjax.utils.tree_math import expand_trailing_dims, multiply_finite


def _combine_parameters(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Combine two parameters that index the leading axes of the variable. None is the neutral element."""
    if a is None or b is None:
        return b if a is None else a
    ndim = max(a.ndim, b.ndim)
    return function(expand_trailing_dims(a, ndim), expand_trailing_dims(b, ndim))


class ElasticBox(BoundedPenalty, EntrywisePenalty):
    """Σⱼ weightsⱼ·|xⱼ| + ridgeⱼ·xⱼ²/2 on a box, which need not contain zero.

    A field of None omits its term. An infinite weight fixes its entry at zero, and `ridge` is finite.
    """

    weights: Parameter | None = dataclasses.field(default=None)
    ridge: Parameter | None = None
    lower: Parameter | None = dataclasses.field(default=None)
    upper: Parameter | None = dataclasses.field(default=None)
    positive: bool = static(default=False)

    @classmethod
    def from_levels(cls, l1_level: Any, ridge_level: Any, weights: Any, **constraints: Any) -> Self:
        """Create Σⱼ wⱼ(l1_level·|xⱼ| + ridge_level·xⱼ²/2). A level of None omits its term."""
        xp = get_array_namespace(l1_level, ridge_level, weights)
        if weights is None:
            l1_weights, ridge = (None if level is None else xp.asarray(level) for level in (l1_level, ridge_level))
            return cls(l1_weights, ridge, **constraints)
        ridge = None if ridge_level is None else ridge_level * xp.where(xp.isinf(weights), 0, weights)
        return cls(multiply_finite(0 if l1_level is None else l1_level, weights), ridge, **constraints)

    def add(self, other: Self) -> Self:
        xp = get_array_namespace(self, other)
        lower = _combine_parameters(xp.maximum, self.lower, other.lower)
        positive = self.positive or other.positive
        return self.replace(
            weights=_combine_parameters(xp.add, self.weights, other.weights),
            ridge=_combine_parameters(xp.add, self.ridge, other.ridge),
            lower=xp.where(lower < 0, 0, lower) if positive and lower is not None else lower,
            upper=_combine_parameters(xp.minimum, self.upper, other.upper),
            positive=positive,
        )

    def multiply(self, factor: ArrayLike) -> Self:
        return self.replace(
            weights=None if self.weights is None else multiply_finite(factor, self.weights),
            ridge=None if self.ridge is None else factor * self.ridge,
        )

    def merge(self, other: SolverPenalty) -> SolverPenalty | None:
        return merge_penalties(self, other)

    def get_ridge(self, ndim: int) -> Any:
        """Return the coefficients of the ridge, broadcastable to a variable of `ndim` dimensions."""
        return 0 if self.ridge is None else expand_trailing_dims(self.ridge, ndim)  # type: ignore[type-var]

    def shrink_gradient(self, grad: Any) -> Any:
        """Return the part of `grad` that this penalty's subgradients at zero cannot cancel. It accepts NumPy arrays."""
        xp = get_array_namespace(self, grad)
        excess: Any = self._compute_dual_magnitude(grad)
        if self.weights is not None:
            excess = excess - expand_trailing_dims(self.weights, grad.ndim)  # type: ignore[type-var]
        return xp.where(excess <= 0, 0, xp.where(grad < 0, -excess, excess))

    def _compute_entry_values(self, x: Array) -> Array:
        return jnp.abs(x) * self._get_derivative_at_zero()

    def _compute_value(self, x: Array) -> Array:
        return super()._compute_value(x) + jnp.sum(self.get_ridge(x.ndim) * x**2) / 2

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        return soft_threshold(v, step * self._get_derivative_at_zero(), self.positive)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        divisor = 1 + step * self.get_ridge(v.ndim)
        return super()._compute_prox(v / divisor, step / divisor)

    def _get_derivative_at_zero(self) -> int:
        return 0 if self.weights is None else 1

    def _get_second_derivative(self) -> int:
        """Return 0, because `_compute_ridge` supplies the curvature, which `weights` does not multiply."""
        return 0

    def _compute_ridge(self, x: Array) -> Array:
        return jnp.ones_like(x) * self.get_ridge(x.ndim)

    def _compute_dual_magnitude(self, grad: Array) -> Array:
        magnitude = super()._compute_dual_magnitude(grad)
        if self.bounds is None:
            return magnitude
        lower, upper = self._expand_bounds(grad.ndim)
        return grad.__array_namespace__().where((lower > 0) | (upper < 0), np.inf, magnitude)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        if self.bounds is None or is_traced(self.bounds):
            return
        lower, upper = np.broadcast_arrays(*self._expand_bounds(len(shape)))
        if (is_empty := lower > upper).any():
            raise ValueError(
                f"The constraints of the sum have no common point: one requires x ≥ {lower[is_empty][0]:g}, and "
                f"another x ≤ {upper[is_empty][0]:g}."
            )
