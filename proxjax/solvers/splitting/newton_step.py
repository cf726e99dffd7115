"""One primal-dual semismooth Newton step on the augmented Lagrangian.

Where a prox has the Jacobian 1, its term has no curvature, and a plain Newton step overshoots the next kink. So each
step predicts the multipliers, and the next one adds the curvature of the secant through that prediction and the
current subgradient. The two meet at the solution, where the step is Newton's again. Without the secant, a trend filter
takes thousands of steps.

References:
    Hintermüller and Stadler (2006). An infeasible primal-dual algorithm for total bounded variation-based
    inf-convolution-type image restoration. SIAM Journal on Scientific Computing 28(1).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.linalg.conjugate_gradients import run_conjugate_gradients
from proxjax.solvers.splitting.line_search import search_step
from proxjax.solvers.splitting.newton_system import NewtonSystem, linearize
from proxjax.solvers.splitting.preconditioner import build_preconditioner
from proxjax.solvers.splitting.residual import compute_squared_norm
from proxjax.solvers.splitting.scaling import Scaling
from proxjax.solvers.splitting.split_problem import SplitProblem, Subgradients, TermValues, Variable
from proxjax.utils import tree_math

# A predicted multiplier stays some fraction inside its domain, so that no secant is entirely flat. That fraction damps
# the steps: it shrinks by a factor after a step above 1, and grows after one below a threshold.
MAX_MARGIN = 1e-3
_MARGIN_FACTOR = 10
SHORT_STEP = 0.3
_MIN_MARGIN_EXPONENT = 0.6
# The rounding error of a prox, in machine epsilons of its result.
_POINT_ERROR_EPS = 4
# A relative curvature below machine epsilon to the opposite of this power cannot be told from none.
_MIN_CURVATURE_EXPONENT = -0.9
# A more accurate solve than this costs more conjugate gradient steps than it saves.
_LINEAR_SOLVE_TOLERANCE = 0.1
# The iteration checks the residual, and so can stop or pause, at least once in this many conjugate gradient steps.
_MAX_LINEAR_STEP_COUNT = 500


class Iterate(NamedTuple):
    """The unknowns of the Newton steps.

    Attributes:
        arguments: Each Aᵢx + cᵢ + bᵢ. Steps update it, because σ would amplify the rounding error of a new product.
        predicted_multipliers: The multipliers that the last linearization gave for a full step.
        margin: The fraction by which they are moved into their domain.
    """

    variable: Variable
    arguments: TermValues
    predicted_multipliers: TermValues
    margin: Array


class StepInfo(NamedTuple):
    """What one Newton step found.

    Attributes:
        decrement: The decrease that it predicted.
        length: Its length, as a multiple of Newton's.
        linear_step_count: The number of its conjugate gradient steps.
        is_unbounded: Whether the objective decreased as far as the precision can follow it.
    """

    decrement: Array
    length: Array
    linear_step_count: Array
    is_unbounded: Array


def _find_predicted_subgradients(
    problem: SplitProblem, scaling: Scaling, points: TermValues, predicted: TermValues, margin: Array
) -> Subgradients:
    """Move the predicted multipliers into their domain, and find the points at which they are subgradients."""
    eps = jnp.finfo(tree_math.get_dtype(points)).eps
    # With a σ near zero, the update of a multiplier is its projection.
    parameters = jax.tree.map(lambda unit: eps**0.5 * unit, scaling.unit_parameters)
    projected = problem.compute_subgradients(points, predicted, parameters).multipliers
    interior = jax.tree.map(lambda u: (1 - margin) * u, projected)
    return problem.compute_subgradients(points, interior, parameters)


def _add_secant_curvature(system: NewtonSystem, current: Subgradients, predicted: Subgradients) -> NewtonSystem:
    """Raise W by the part of the secant's slope that it does not explain."""
    point_change, multiplier_change = tree_math.sub(current, predicted)
    multiplier_change = tree_math.divide(multiplier_change, system.parameters)
    explained = system.apply_weights(tree_math.add(point_change, multiplier_change))

    def compute_slope(dz: Array, du: Array, explained: Array, z: Array) -> Array:
        unexplained = jnp.abs(du - explained) - _POINT_ERROR_EPS * jnp.finfo(z.dtype).eps * jnp.abs(z)
        return jnp.where(unexplained > 0, jnp.minimum(unexplained / (jnp.abs(du) + jnp.abs(dz)), 1), 0)

    slopes = jax.tree.map(compute_slope, point_change, multiplier_change, explained, current.points)
    factors = jax.tree.map(jnp.sqrt, slopes)

    def compute_multiplier_change(values: TermValues) -> TermValues:
        # This is W + F(I − W)F. The slope enters as a product, because 1 − slope would round it away.
        scaled = tree_math.multiply(values, factors)
        secant_part = tree_math.multiply(tree_math.sub(scaled, system.apply_weights(scaled)), factors)
        return tree_math.add(
            system.compute_multiplier_change(values), tree_math.multiply(secant_part, system.parameters)
        )

    return system._replace(compute_multiplier_change=compute_multiplier_change).store_weights()


def _adapt_margin(margin: Array, step: Array) -> Array:
    margin = jnp.where(step > 1, margin / _MARGIN_FACTOR, jnp.where(step < SHORT_STEP, margin * _MARGIN_FACTOR, margin))
    return jnp.clip(margin, jnp.finfo(margin.dtype).eps ** _MIN_MARGIN_EXPONENT, MAX_MARGIN)


def take_newton_step(
    problem: SplitProblem,
    scaling: Scaling,
    multipliers: TermValues,
    parameters: TermValues,
    iterate: Iterate,
    max_step_count: Array,
) -> tuple[Iterate, StepInfo]:
    """Decrease the augmented Lagrangian that has these `multipliers` and penalty `parameters`."""
    variable, arguments, predicted_multipliers, margin = iterate
    current = problem.compute_subgradients(arguments, multipliers, parameters)
    grad = tree_math.add(problem.evaluate_smooth(variable)[1], problem.apply_adjoint(current.multipliers, variable))
    prox_inputs = tree_math.add(arguments, tree_math.divide(multipliers, parameters))
    system = _add_secant_curvature(
        linearize(problem, scaling, variable, prox_inputs, parameters),
        current,
        _find_predicted_subgradients(problem, scaling, current.points, predicted_multipliers, margin),
    )
    direction, linear_step_count = run_conjugate_gradients(
        system.apply,
        build_preconditioner(system),
        jax.tree.map(jnp.negative, grad),
        _LINEAR_SOLVE_TOLERANCE,
        jnp.minimum(max_step_count, _MAX_LINEAR_STEP_COUNT),
    )
    argument_change = problem.apply(direction)

    def compute_slope(step: Array) -> Array:
        value, smooth_grad = problem.evaluate_smooth(tree_math.add_scale(variable, step, direction))
        trial = problem.compute_subgradients(
            tree_math.add_scale(arguments, step, argument_change), multipliers, parameters
        )
        slope = tree_math.vdot((smooth_grad, trial.multipliers), (direction, argument_change))
        return jnp.where(jnp.isfinite(value), slope, jnp.nan)

    initial_slope = tree_math.vdot(grad, direction)
    step = search_step(compute_slope, initial_slope)
    iterate = Iterate(
        variable=tree_math.add_scale(variable, step, direction),
        arguments=tree_math.add_scale(arguments, step, argument_change),
        predicted_multipliers=tree_math.add(current.multipliers, system.compute_multiplier_change(argument_change)),
        margin=_adapt_margin(margin, step),
    )
    # This is the inverse of the mean curvature along the step, relative to the diagonal.
    flatness = step * compute_squared_norm(direction, scaling.curvature) / -initial_slope
    max_flatness = float(jnp.finfo(step.dtype).eps) ** _MIN_CURVATURE_EXPONENT
    # A linear loss has no rounding error to stop the search, and its diagonal may not have found its scale yet.
    is_unbounded = flatness > jnp.where(scaling.has_curvature, max_flatness, max_flatness**2)
    is_unbounded &= problem.smooth is not None  # The losses that are not smooth are non-negative.
    return iterate, StepInfo(-initial_slope, step, linear_step_count, is_unbounded)
