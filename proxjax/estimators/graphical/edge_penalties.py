"""Seminorms on a stack of precision matrices, of shape (n_groups, p, p). `shrink` is in JAX, and the rest in NumPy."""

import itertools
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.pytree import Pytree, static

# Newton's method for the group norm converges quadratically, so it is exact one step after this relative error.
_NORM_TOLERANCE = 1e-8
# It needs about 10 steps if the step sizes differ by 1e12. The limit only guards against values that are not finite.
_MAX_NEWTON_STEP_COUNT = 50


def _zero_diagonal(matrix: np.ndarray) -> np.ndarray:
    return np.where(np.eye(len(matrix), dtype=bool), 0, matrix)


class EdgePenalty(Pytree):
    """The ℓ1 norm of the off-diagonal entries. A level is a scalar until `apply_weights` makes it a matrix."""

    l1_level: Any

    is_separable: ClassVar[bool] = True
    """Whether the subdifferential at zero is the box of half-width `l1_level`."""

    @property
    def penalizes_diagonal(self) -> bool:
        """Whether a variable with no edges lacks the closed-form precision 1/variance."""
        return False

    def apply_weights(self, weights: np.ndarray) -> Self:
        """Return the penalty with each level multiplied by `weights` of shape (p, p), and 0 on unpenalized entries."""
        return self.replace(l1_level=self.l1_level * _zero_diagonal(weights))

    def compute_value(self, x: np.ndarray) -> float:
        """Return the penalty g(x)."""
        return np.sum(self.l1_level * np.abs(x))

    def find_violators(self, grad: np.ndarray) -> np.ndarray:
        """Return the mask, of shape (p, p), of the entries at which `grad` is outside the subdifferential at zero."""
        return np.any(np.abs(grad) > self.l1_level, axis=0)

    def shrink(self, v: Array, step: Array) -> Array:
        """Return the minimizer of g(x) + Σ(step·x²/2 − v·x), for a `step` with the shape of `v`."""
        return soft_threshold(v, self.l1_level) / step

    def project_dual(self, v: Array, step: Array) -> Array:
        """Project onto the subdifferential at zero, in the metric 1/step."""
        return jnp.clip(v, -self.l1_level, self.l1_level)


class JointEdgePenalty(EdgePenalty):
    """Adds a term that couples the groups."""

    joint_level: Any

    is_separable: ClassVar[bool] = False

    def apply_weights(self, weights: np.ndarray) -> Self:
        joint_weights = weights if self.penalizes_diagonal else _zero_diagonal(weights)
        return super().apply_weights(weights).replace(joint_level=self.joint_level * joint_weights)

    def project_dual(self, v: Array, step: Array) -> Array:
        return v - step * self.shrink(v, step)  # Moreau's identity


class GroupEdgePenalty(JointEdgePenalty):
    """Adds the ℓ2 norm over the groups of each off-diagonal entry."""

    def compute_value(self, x: np.ndarray) -> float:
        return super().compute_value(x) + np.sum(self.joint_level * np.linalg.norm(x, axis=0))

    def find_violators(self, grad: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.maximum(np.abs(grad) - self.l1_level, 0), axis=0) > self.joint_level

    def shrink(self, v: Array, step: Array) -> Array:
        """Return r·u, with u = y/(level + r·step) for the thresholded y, at the root r = ‖x‖ of 1/‖u‖ = 1."""
        y = soft_threshold(v, self.l1_level)
        excess = jnp.sqrt(sum(y**2)) - self.joint_level
        is_nonzero = excess > 0

        def take_newton_step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            radius, _, step_count = state
            factors = 1 / (self.joint_level + radius * step)
            squares = (y * factors) ** 2
            norm = jnp.sqrt(sum(squares))
            increment = jnp.where(is_nonzero, (norm - 1) * norm**2 / sum(squares * step * factors), 0)
            return radius + increment, jnp.any(increment > _NORM_TOLERANCE * radius), step_count + 1

        # 1/‖u‖ is concave in r, so the iterates increase monotonically from this lower bound.
        initial = (excess / jnp.max(step, axis=0), jnp.array(True), jnp.int32(0))
        radius, *_ = lax.while_loop(lambda s: s[1] & (s[2] < _MAX_NEWTON_STEP_COUNT), take_newton_step, initial)
        return jnp.where(excess <= 0, 0, radius * y / (self.joint_level + radius * step))


class FusedEdgePenalty(JointEdgePenalty):
    """Adds the absolute difference of each entry between every two groups."""

    fuses_diagonal: bool = static()

    @property
    def penalizes_diagonal(self) -> bool:
        return self.fuses_diagonal

    def _compute_fusion_slope(self, above_count: Any, count: Any, group_count: int) -> Any:
        """Return the derivative of the fusion term as `count` entries rise together, with `above_count` above them."""
        return self.joint_level * count * (group_count - 2 * above_count - count)

    def compute_value(self, x: np.ndarray) -> float:
        differences = sum(np.abs(first - second) for first, second in itertools.combinations(x, 2))
        return super().compute_value(x) + np.sum(self.joint_level * differences)

    def find_violators(self, grad: np.ndarray) -> np.ndarray:
        counts = np.arange(1, len(grad) + 1)[:, None, None]
        limits = counts * self.l1_level + self._compute_fusion_slope(0, counts, len(grad))
        ascending = np.sort(grad, axis=0)
        return np.any(np.maximum(-ascending.cumsum(axis=0), ascending[::-1].cumsum(axis=0)) > limits, axis=0)

    def shrink(self, v: Array, step: Array) -> Array:
        """Start with all groups of an entry in one cluster, and split each cluster along its steepest descent.

        The two parts never merge again, so there are fewer rounds than groups. A cluster is identified by the number
        of groups above it.
        """
        group_count = len(v)
        indices = jnp.arange(group_count)[:, None, None]

        def fit_clusters(above_counts: Array) -> tuple[Array, Array, Array]:
            """Return each cluster's optimal common value, its size, and the rate at which its smooth terms decrease."""
            is_member = [above_counts == other for other in above_counts]
            sizes, totals, curvatures = (
                sum(jnp.where(mask, value, 0) for mask, value in zip(is_member, values, strict=True))
                for values in (jnp.ones(group_count, v.dtype), v, step)
            )
            totals -= self._compute_fusion_slope(above_counts, sizes, group_count)
            x = soft_threshold(totals, sizes * self.l1_level) / curvatures
            return x, jnp.asarray(sizes), totals - curvatures * x

        def split_clusters(_: Array, above_counts: Array) -> Array:
            x, sizes, cluster_rates = fit_clusters(above_counts)
            rates = v - step * x
            # Each group proposes to separate itself and the members with a higher rate from the other members.
            counts = gains = jnp.zeros_like(v)
            for index, rate in enumerate(rates):
                is_ahead = (rate > rates) | ((rate == rates) & (index <= indices))
                is_counted = is_ahead & (above_counts == above_counts[index])
                counts += is_counted
                gains += jnp.where(is_counted, rate, 0)
            gains -= self._compute_fusion_slope(above_counts, counts, group_count)
            upward_gains = gains - counts * jnp.where(x < 0, -self.l1_level, self.l1_level)
            downward_gains = gains - cluster_rates - (sizes - counts) * jnp.where(x > 0, -self.l1_level, self.l1_level)
            gains = jnp.where(counts < sizes, jnp.maximum(upward_gains, downward_gains), 0)
            best_gains = best_counts = jnp.zeros_like(v)
            for index, gain in enumerate(gains):
                is_better = (gain > best_gains) & (above_counts == above_counts[index])
                best_gains = jnp.where(is_better, gain, best_gains)
                best_counts = jnp.where(is_better, counts[index], best_counts)
            return above_counts + jnp.where(counts > best_counts, best_counts, 0)

        return fit_clusters(lax.fori_loop(1, group_count, split_clusters, jnp.zeros_like(v)))[0]
