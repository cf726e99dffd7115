"""The base class of penalties that are a weighted sum of one function of each entry."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.solver_penalty import PenaltyModel, ProxCoupling
from proxjax.penalties.base.array import ArrayPenalty
from proxjax.penalties.base.parameters import Coordinates, Parameter, take_coordinates, validate_entrywise_shape
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import is_traced
from proxjax.utils.tree_math import expand_trailing_dims


class SeparablePenalty(ArrayPenalty):
    """Σⱼ wⱼ·φ(xⱼ). A subclass has a field `weights`, and defines φ, its prox and its derivative at zero.

    The weights have the shape of x, or of its leading axes.
    """

    prox_coupling: ClassVar[ProxCoupling] = ProxCoupling.NONE

    if TYPE_CHECKING:  # Not a field, because some subclasses have no weights.

        @property
        def weights(self) -> Parameter | None: ...

    def _compute_entry_values(self, x: Array) -> Array:
        """Return φ of each entry."""
        raise NotImplementedError

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        """Return the prox of step·φ. `step` includes the weight, so it may be zero."""
        raise NotImplementedError

    def _get_derivative_at_zero(self) -> Parameter | int:
        """Return φ′(0⁺), which is proportional to `lam`."""
        raise NotImplementedError

    def _get_second_derivative(self) -> Parameter | int:
        """Return φ″ away from zero. Only a subclass for which it is constant defines this."""
        raise NotImplementedError

    def _compute_concave_slope(self, magnitude: Array) -> Array:
        """Return φ′ at `magnitude` ≥ 0. Only a subclass that is concave there defines this."""
        raise NotImplementedError

    def _compute_threshold(self, weights: Array | int) -> Parameter | int:
        """Return the largest dual magnitude at which zero is optimal, given finite `weights`."""
        return weights * self._get_derivative_at_zero()

    def _compute_dual_magnitude(self, grad: Array) -> Array:
        """Return the rate at which the loss decreases as each entry leaves zero in a feasible direction."""
        return abs(grad)

    def _split_infinite_weights(self, ndim: int) -> tuple[Array | int, Array | bool]:
        """Return the weights with +∞ replaced by 1, which avoids ∞·0, and the mask of the replaced entries."""
        if self.weights is None:
            return 1, False
        weights = expand_trailing_dims(jnp.asarray(self.weights), ndim)
        is_excluded = jnp.isinf(weights)
        return jnp.where(is_excluded, 1, weights), is_excluded

    def _compute_value(self, x: Array) -> Array:
        weights, is_excluded = self._split_infinite_weights(x.ndim)
        values = self._compute_entry_values(x)
        is_infeasible = (is_excluded & (x != 0)) | jnp.isinf(values)
        return jnp.sum(jnp.where(is_infeasible, jnp.inf, weights * values))

    def _compute_prox(self, v: Array, step: Array) -> Array:
        weights, is_excluded = self._split_infinite_weights(v.ndim)
        x = self._compute_entry_prox(v, step * weights)
        return x if self.weights is None else jnp.where(is_excluded & ~jnp.isnan(x), 0, x)

    def _compute_level(self, subgradient: Array) -> Array:
        weights, _ = self._split_infinite_weights(subgradient.ndim)
        threshold = self._compute_threshold(weights)
        return jnp.maximum(jnp.abs(subgradient), jnp.where(jnp.isinf(threshold), 0, threshold))

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        validate_entrywise_shape("weights", self.weights, shape, symmetric)

    def _compute_violation(self, grad: Array) -> Array:
        weights, is_excluded = self._split_infinite_weights(grad.ndim)
        violation = self._compute_dual_magnitude(grad) - self._compute_threshold(weights)
        return jnp.where(is_excluded, -jnp.inf, violation)

    def _compute_entry_lambda_max(self, grad: Array) -> Array:
        """Return the `lam` at which each penalized entry leaves zero, as a multiple of `self.lam`."""
        weights, is_excluded = self._split_infinite_weights(grad.ndim)
        magnitude = jnp.maximum(self._compute_dual_magnitude(grad), 0)
        magnitude = jnp.where(is_excluded | (weights == 0), 0, magnitude)
        return magnitude / jnp.where(magnitude == 0, 1, self._compute_threshold(weights))

    @preserve_float64
    def kkt_violation(self, grad: Tree) -> Tree:
        return self._map_leaves(type(self)._compute_violation, grad, pack=True)

    @property
    def has_model(self) -> bool:
        return self.is_model_exact or type(self)._compute_concave_slope is not SeparablePenalty._compute_concave_slope

    @property
    def is_model_exact(self) -> bool:
        return type(self)._get_second_derivative is not SeparablePenalty._get_second_derivative

    def _compute_ridge(self, x: Array) -> Array:
        weights, _ = self._split_infinite_weights(x.ndim)
        return jnp.ones_like(x) * weights * (self._get_second_derivative() if self.is_model_exact else 0)

    def build_model(self, x: Array) -> PenaltyModel:
        """Return the penalty itself or, if it is concave in |x|, the weighted ℓ1 norm that is tangent to it."""
        weights, is_excluded = self._split_infinite_weights(x.ndim)
        ones = jnp.ones_like(x)
        slope = self._get_derivative_at_zero() if self.is_model_exact else self._compute_concave_slope(jnp.abs(x))
        slope = jnp.where(is_excluded, jnp.inf, ones * weights * slope)
        allows_negative = self._compute_dual_magnitude(ones) > 0
        return PenaltyModel(
            positive_slope=slope,
            negative_slope=jnp.where(allows_negative, slope, jnp.inf),
            smooth_grad=self._compute_ridge(x) * x,
        )

    def compute_model_hessian(self, x: Array) -> Array:
        return jnp.diag(self._compute_ridge(x).ravel())

    @property
    def has_critical_lambdas(self) -> bool:
        return self.has_model

    def compute_critical_lambdas(self, grad: Any, support_mask: np.ndarray) -> np.ndarray:
        lambdas: Any = self._compute_dual_magnitude(grad)
        unit_threshold: Any = (self.with_lam(1) if self.has_lam else self)._get_derivative_at_zero()
        if self.weights is not None:
            weights = expand_trailing_dims(np.asarray(self.weights), grad.ndim)
            unit_threshold = weights * unit_threshold if unit_threshold else np.where(np.isinf(weights), weights, 0)
        np.divide(lambdas, unit_threshold, out=lambdas, where=True if np.all(unit_threshold) else lambdas != 0)
        block_axes = tuple(range(support_mask.ndim, grad.ndim - 1))
        return lambdas.max(block_axes) if block_axes else lambdas

    def compute_lambda_max(self, grad: Tree) -> Array:
        lambdas = self.with_lam(1.0)._map_leaves(type(self)._compute_entry_lambda_max, grad)
        return tree_math.max_abs(lambdas)

    @property
    def is_fully_penalized(self) -> bool:
        if self.weights is None:
            return True
        return not is_traced(self.weights) and bool(np.all(self.weights > 0))

    def restrict(self, S: Coordinates) -> Self:
        return self if self.weights is None else self.replace(weights=take_coordinates(self.weights, S))
