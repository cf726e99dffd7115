"""The stopping rule, and the status with which a solve ends.

Let x⁺ = prox(x − t∇f(x), t), and let h be the diagonal of the Hessian. Coordinate j violates optimality by
vⱼ = |xⱼ − x⁺ⱼ|/tⱼ. The residual compares each violation with the scale of its own coordinate:

    residual = maxⱼ vⱼ / max(levelⱼ, √hⱼ·σ).

The first term is the penalty level, λ·wⱼ for the lasso. The second serves coordinates whose level is zero or below
their rounding error. √hⱼ carries the units of coordinate j, so that σ has those of √f:

    σ = min(√(2|f|), ε^¼·M),    M² = max(Σⱼ hⱼxⱼ², 2|f|),

where ε is machine epsilon.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from proxjax.core.solution import Status
from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.utils import tree_math
from proxjax.utils.control_flow import run_if
from proxjax.utils.pytree import Tree

CONVERGED = np.int32(Status.CONVERGED)
MAX_ITER = np.int32(Status.MAX_ITER)
STALLED = np.int32(Status.STALLED)
NOT_FINITE = np.int32(Status.NOT_FINITE)
UNBOUNDED = np.int32(Status.UNBOUNDED)
MAX_SUPPORT = np.int32(Status.MAX_SUPPORT)
RUNNING = np.int32(-1)

OBJECTIVE_TOLERANCE_EPS = 32
"""A Newton step that raises the objective by this many machine epsilons may only show rounding error."""

DEFAULT_MAX_ITER = 50_000
"""Far more steps than a solve needs, unless it is very ill-conditioned."""

# The rounding error of a gradient entry, in machine epsilons of √hⱼ times the magnitude of the problem.
_GRADIENT_ERROR_EPS = 4
# The rounding error of a loss in Gram form, in machine epsilons of Σⱼ hⱼxⱼ².
_LOSS_ERROR_EPS = 8


class StoppingCriteria(NamedTuple):
    """The largest residual that counts as converged, and the largest number of steps."""

    tol: Array
    max_iter: Array


class Evaluation(NamedTuple):
    """An iterate with what the stopping rule needs to know about it.

    Attributes:
        grad: ∇f(x).
        squared_norm: Σⱼ hⱼxⱼ², which does not depend on the units of the coordinates.
    """

    x: Tree
    grad: Tree
    loss_value: Array
    penalty_value: Array
    squared_norm: Array

    @property
    def objective(self) -> Array:
        """f(x) + g(x)."""
        return self.loss_value + self.penalty_value


class Residual(NamedTuple):
    """The distance from optimality.

    Attributes:
        total: The largest relative violation. It is NaN if the objective or the gradient is not finite.
        reducible: The largest one among the coordinates whose violation exceeds their rounding error.
    """

    total: Array
    reducible: Array


def get_default_tol(dtype: DTypeLike) -> float:
    """Return 1e-6 for float64, and for float32 the smallest round tolerance that correlated real data reach."""
    return 1e-6 if dtype == np.float64 else 3e-4


def take_proximal_step(g: SolverPenalty, x: Tree, grad: Tree, step: Tree) -> Tree:
    """Return prox(x − step·grad, step)."""
    prox_input = jax.tree.map(lambda x, grad, t: x - t * grad, x, grad, jax.tree.broadcast(step, x))
    return g.prox(prox_input, step)


class CommonScales(NamedTuple):
    """Scales that all coordinates share, in the units of √f.

    Attributes:
        gradient_error: The rounding error of ∇ⱼf/√hⱼ.
        regular: σ.
        at_rounding_error: The σ for a violation that is within its rounding error, and so cannot be reduced.
    """

    gradient_error: Array
    regular: Array
    at_rounding_error: Array


def compute_common_scales(point: Evaluation) -> CommonScales:
    """Return the scales at `point`, whose `x` and `grad` are not read."""
    eps = jnp.finfo(point.loss_value.dtype).eps
    # For least squares this is the norm of the residual, and so a bound on every scaled gradient entry.
    squared_loss_scale = 2 * (jnp.abs(point.loss_value) - _LOSS_ERROR_EPS * eps * point.squared_norm)
    loss_scale = jnp.sqrt(jnp.maximum(squared_loss_scale, 0))
    magnitude = jnp.maximum(jnp.sqrt(point.squared_norm), loss_scale)
    # The default tol times this scale is still well above the rounding error.
    reachable_scale = eps**0.25 * magnitude
    # Violations below tol times this scale change the objective by at most about tol times the penalty.
    penalty_scale = jnp.abs(point.penalty_value) / jnp.where(magnitude > 0, magnitude, jnp.inf)
    scale = jnp.minimum(reachable_scale, loss_scale)
    return CommonScales(
        gradient_error=_GRADIENT_ERROR_EPS * eps * magnitude,
        regular=scale,
        at_rounding_error=jnp.where(point.penalty_value == 0, reachable_scale, jnp.maximum(scale, penalty_scale)),
    )


def compute_residual(g: SolverPenalty, point: Evaluation, step: Tree, sqrt_curvature: Tree) -> Residual:
    """Compare `point` with its proximal gradient step, as the module's docstring defines."""
    scales = compute_common_scales(point)
    next_x = take_proximal_step(g, point.x, point.grad, step)
    steps = jax.tree.broadcast(step, point.x)
    gradient_mapping = jax.tree.map(lambda x, next_x, t: (x - next_x) / t, point.x, next_x, steps)
    levels = g.compute_level(next_x, tree_math.sub(gradient_mapping, point.grad))

    def compute_terms(
        x: Array, next_x: Array, grad: Array, mapping: Array, t: Array, level: Array, sqrt_h: Array
    ) -> tuple[Array, Array]:
        # A violation that is too small to change x reads as zero, so it counts as half a unit in the last place.
        resolution = jnp.finfo(x.dtype).eps * jnp.abs(x) / t
        violation = jnp.maximum(jnp.abs(mapping), jnp.where((grad == 0) & (level == 0), 0, resolution / 2))
        is_rounding_error = violation <= jnp.maximum(resolution, sqrt_h * scales.gradient_error)
        # A coordinate that should be zero must become zero, however large its penalty is.
        level = jnp.where(next_x == 0, 0, level)
        scale = jnp.maximum(level, sqrt_h * jnp.where(is_rounding_error, scales.at_rounding_error, scales.regular))
        # Where the loss is linear, only its gradient gives a scale for the rounding error of x.
        scale = jnp.maximum(scale, jnp.where(is_rounding_error & (sqrt_h == 0), jnp.abs(grad), 0))
        relative_violation = jnp.where(violation == 0, 0, violation / scale)
        return relative_violation, jnp.where(is_rounding_error, 0, relative_violation)

    trees = (point.x, next_x, point.grad, gradient_mapping, steps, jax.tree.broadcast(levels, point.x), sqrt_curvature)
    total, reducible = tree_math.reduce_maxima(compute_terms, *trees)
    return Residual(total=jnp.where(jnp.isfinite(point.objective), total, jnp.nan), reducible=reducible)


def compute_status(residual: Array, is_stalled: Array, n_iter: Array, criteria: StoppingCriteria) -> Array:
    """Return the first reason to stop that applies, or `RUNNING`."""
    xp = residual.__array_namespace__()
    status = xp.where(n_iter >= criteria.max_iter, MAX_ITER, RUNNING)
    status = xp.where(is_stalled, STALLED, status)
    status = xp.where(residual <= criteria.tol, CONVERGED, status)
    return xp.where(xp.isnan(residual), NOT_FINITE, status)


def is_fatal(status: Array) -> Array:
    """Return whether `status` also holds for every smaller λ, so that a path ends."""
    return (status == NOT_FINITE) | (status == UNBOUNDED) | (status == MAX_SUPPORT)


def check_unboundedness(
    f: SolverLoss, g: SolverPenalty, x: Tree, displacement: Tree, status: Array, is_due: ArrayLike
) -> Array:
    """Return `UNBOUNDED` if the check is due and f + g decreases along a recession direction, and else `status`."""

    def check_directions(status: Array) -> Array:
        eps = jnp.finfo(tree_math.get_dtype(x)).eps
        for direction, slope, curvature in f.find_recession_directions(x, displacement):
            # Over this distance, the mean slope of the penalty is its asymptotic slope.
            distance = tree_math.max_abs(x) / tree_math.max_abs(direction) / eps
            penalty_slope = (g.value(tree_math.add_scale(x, distance, direction)) - g.value(x)) / distance
            status = jnp.where(slope + curvature * distance / 2 + penalty_slope < 0, UNBOUNDED, status)
        return status

    return run_if(is_due, check_directions, status)
