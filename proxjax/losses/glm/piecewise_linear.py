"""The base class of regression losses with one kink for each sample. The splitting solver minimizes them exactly."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from proxjax.core.capabilities import WorkingSetConfig
from proxjax.core.solver_penalty import ProxCoupling, SolverPenalty
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.matrix_operator import MatrixOperator
from proxjax.losses.glm.base import RegressionLoss


class _AsymmetricNorm(SolverPenalty):
    """Σᵢ max(left_slopesᵢ·zᵢ, right_slopesᵢ·zᵢ), where left_slopes ≤ 0 ≤ right_slopes."""

    prox_coupling: ClassVar[ProxCoupling] = ProxCoupling.NONE
    sparse: ClassVar[bool] = False

    left_slopes: Array
    right_slopes: Array

    def value(self, x: Array) -> Array:
        return jnp.sum(jnp.maximum(self.left_slopes * x, self.right_slopes * x))

    def prox(self, v: Array, step: Array) -> Array:
        lower, upper = step * self.left_slopes, step * self.right_slopes
        return jnp.where(v >= upper, v - upper, jnp.where(v > lower, 0, v - lower))

    def pool(self, curvature: Array) -> Array:
        return curvature


class PiecewiseLinearLoss(RegressionLoss, init=False):
    """A loss whose φ is zero at η = y, and linear on either side. A subclass defines the two slopes."""

    def _get_slopes(self) -> tuple[Array, Array]:
        """Return φ′ of each sample below and above its kink."""
        raise NotImplementedError

    def _compute_sample_losses(self, eta: Array) -> Array:
        left_slopes, right_slopes = self._get_slopes()
        return jnp.maximum(left_slopes * (eta - self.y), right_slopes * (eta - self.y))

    def _compute_first_derivative(self, eta: Array) -> Array:
        left_slopes, right_slopes = self._get_slopes()
        return jnp.where(eta < self.y, left_slopes, jnp.where(eta > self.y, right_slopes, 0))

    def _compute_predictor_gradient(self, eta: Array) -> Array:
        """Return a subgradient. With an intercept, the samples at their kinks make it sum to zero."""
        derivatives = self._apply_weights(self._compute_first_derivative(eta))
        if not self.fit_intercept:
            return derivatives
        distances = jnp.abs(eta - self.y)
        is_at_kink = distances <= jnp.finfo(eta.dtype).eps * (jnp.abs(self.y) + jnp.max(jnp.abs(eta)))
        derivatives = jnp.where(is_at_kink, 0, derivatives)
        excess = jnp.sum(derivatives)
        capacities = is_at_kink * self._apply_weights(jnp.where(excess > 0, *self._get_slopes()))
        return derivatives - jnp.where(capacities == 0, 0, excess * capacities / jnp.sum(capacities))

    def _compute_second_derivative(self, eta: Array) -> Array:
        """Return the mean slope over the mean distance to a kink. An exact fit counts as a small distance."""
        left_slopes, right_slopes = self._get_slopes()
        distance = self._compute_mean(jnp.abs(eta - self.y))
        distance += jnp.finfo(eta.dtype).eps ** 0.5 * self._compute_mean(jnp.abs(self.y - self._compute_mean(self.y)))
        return (right_slopes - left_slopes) / 2 / jnp.where(distance > 0, distance, 1)

    def _solve_intercept(self, eta: Array) -> Array:
        """Return the first kink at which the slope of the loss becomes non-negative."""
        left_slopes, right_slopes = map(self._apply_weights, self._get_slopes())
        kinks = self.y - eta
        order = jnp.argsort(kinks)
        jumps = (right_slopes - left_slopes)[order]
        # Each side is summed from its own end, so that a slope of zero beyond the last kink is exactly zero.
        slopes_above = jnp.cumsum(left_slopes[order][::-1])[::-1]
        slopes = jnp.cumsum(right_slopes[order]) + jnp.append(slopes_above[1:], 0)
        return kinks[order[jnp.argmax((slopes >= 0) & (jumps > 0))]]

    def split(self) -> tuple[None, tuple[SplitTerm, ...]]:
        offset = -self.y if self.offset is None else self.offset - self.y
        if self.fit_intercept:  # The intercept then starts near its solution, however far y is from zero.
            offset -= self._compute_mean(offset)
        penalty = _AsymmetricNorm(*map(self._apply_weights, self._get_slopes()))
        return None, (SplitTerm(penalty, MatrixOperator(self.design), offset, self.fit_intercept),)

    @property
    def is_smooth(self) -> bool:
        return False

    @property
    def is_model_approximate(self) -> bool:
        return False

    @property
    def working_set_config(self) -> WorkingSetConfig:
        return WorkingSetConfig()
