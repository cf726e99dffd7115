"""A primal active-set method for a quadratic plus a piecewise linear penalty.

The active coordinates keep their signs and minimize the quadratic, with the inactive ones fixed. Each step moves the
worst inactive violator until it is optimal and becomes active, or until an active coordinate reaches zero or a bound
and becomes inactive. A dependent column has no curvature, so its step always ends in the second way.

References:
    Osborne, Presnell and Turlach (2000). A new approach to variable selection in least squares problems.
    IMA Journal of Numerical Analysis 20(3).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from proxjax.solvers.active_set.tableau import Tableau, get_entry, sweep_while

# The method takes about one step for each change of the support. Many more mean that it cycles.
_MAX_STEPS_PER_COORDINATE = 4


class LinearPenalty(NamedTuple):
    """The cost of each coordinate per unit above and below zero. +∞ forbids that direction.

    Attributes:
        bounds: The lower and the upper bounds, which contain zero, or None.
    """

    positive_slope: Array
    negative_slope: Array
    bounds: tuple[Array, Array] | None

    def compute_derivative(self, sign: Array) -> Array:
        """Return the derivative on the side of zero that `sign` gives. A sign of 0 means the positive side."""
        return jnp.where(sign < 0, -self.negative_slope, self.positive_slope)


class PivotingState(NamedTuple):
    """The state of the active-set method.

    Attributes:
        x: A feasible point.
        target: At the minimizer over the active set: the active coordinates, and the gradient of the inactive ones.
        derivative: The derivative of the penalty at each active coordinate.
        is_at_target: Whether `x` is that minimizer.
        is_skipped: The dependent coordinates whose step nothing limits.
    """

    tableau: Tableau
    x: Array
    target: Array
    derivative: Array
    is_at_target: Array
    is_skipped: Array
    is_optimal: Array
    step_count: Array


def _compute_reduced_gradient(penalty: LinearPenalty, x: Array, grad: Array) -> Array:
    """Return the subgradient of the objective that has the smallest magnitude."""
    at_zero = jnp.minimum(grad + penalty.positive_slope, 0) + jnp.maximum(grad - penalty.negative_slope, 0)
    reduced_grad = jnp.where(x == 0, at_zero, grad + penalty.compute_derivative(x))
    if penalty.bounds is None:
        return reduced_grad
    lower, upper = penalty.bounds
    return jnp.where(jnp.where(reduced_grad > 0, x <= lower, x >= upper), 0, reduced_grad)


class _SearchDirection(NamedTuple):
    """The direction of one step.

    Attributes:
        entering: The inactive coordinate that moves, if `is_entering`. Otherwise x moves toward the target.
        is_independent: Whether that coordinate has a usable pivot.
        x: The change of x for a step of length 1.
        target: The change of the target.
        length: The length that minimizes the objective, if no kink intervenes.
        noise_level: The largest entry of `x` that cannot limit the step. Along a direction with no curvature, an entry
            that is only rounding error would limit it at a distant point.
    """

    entering: Array
    is_entering: Array
    is_independent: Array
    x: Array
    target: Array
    length: Array
    noise_level: Array


def _get_signed_row(tableau: Tableau, row: Array) -> Array:
    """Return the change of the target when the coordinate of `row` increases by 1."""
    return jnp.where(tableau.is_active, -row, row)


def _find_direction(
    penalty: LinearPenalty, tolerances: Array, pivot_tolerance: float, state: PivotingState
) -> _SearchDirection:
    """Move the worst inactive violator, unless x must first reach the target."""
    tableau = state.tableau
    reduced_grad = _compute_reduced_gradient(penalty, state.x, state.target)
    violations = jnp.where(tableau.is_active | state.is_skipped, 0, jnp.abs(reduced_grad) - tolerances)
    entering = jnp.argmax(violations)
    is_entering = state.is_at_target & (get_entry(violations, entering) > 0)
    row = tableau.get_row(entering)
    sign = jnp.where(is_entering, -jnp.sign(get_entry(reduced_grad, entering)), 0)
    target_direction = sign * _get_signed_row(tableau, row)
    active_direction = jnp.where(state.is_at_target, target_direction, state.target - state.x)
    is_independent = tableau.is_independent(entering, row, pivot_tolerance)
    return _SearchDirection(
        entering=entering,
        is_entering=is_entering,
        is_independent=is_independent,
        noise_level=jnp.where(is_entering & ~is_independent, pivot_tolerance**0.5, jnp.zeros_like(sign)),
        x=jnp.where(tableau.is_active, active_direction, sign * (jnp.arange(len(row)) == entering)),
        target=target_direction,
        length=jnp.where(
            is_entering, jnp.abs(get_entry(reduced_grad, entering)) / jnp.maximum(get_entry(row, entering), 0), 1
        ),
    )


def _apply_pivot(penalty: LinearPenalty, state: PivotingState, pivot: Array, is_enabled: Array) -> PivotingState:
    """Activate or deactivate the coordinate `pivot`. Fixing an active one at its kink moves the target."""
    tableau = state.tableau
    row = tableau.get_row(pivot)
    is_leaving = is_enabled & get_entry(tableau.is_active, pivot)
    multiplier = jnp.where(
        is_leaving, (get_entry(state.target, pivot) - get_entry(state.x, pivot)) / get_entry(row, pivot), 0
    )
    is_pivot = is_enabled & (jnp.arange(len(row)) == pivot)
    pivot_target = jnp.where(is_leaving, multiplier - state.derivative, state.x)
    return state._replace(
        tableau=tableau.sweep(pivot, row, is_enabled),
        target=jnp.where(is_pivot, pivot_target, state.target + multiplier * _get_signed_row(tableau, row)),
        derivative=jnp.where(is_pivot, penalty.compute_derivative(state.x), state.derivative),
    )


def _take_step(penalty: LinearPenalty, direction: _SearchDirection, state: PivotingState) -> PivotingState:
    """Follow `direction` up to the first kink, which the ratio test finds, and then pivot."""
    positions = jnp.arange(len(state.x))
    is_active = state.tableau.is_active
    side = jnp.where(is_active & (state.x == 0), jnp.where(state.derivative < 0, -1, 1), jnp.sign(state.x))
    has_kink = penalty.positive_slope + penalty.negative_slope > 0
    approaches_zero = has_kink & (side * direction.x < 0)
    lower, upper = penalty.bounds or (-jnp.inf, jnp.inf)
    next_kink = jnp.where(approaches_zero, 0, jnp.where(direction.x < 0, lower, upper))
    ratios = jnp.abs((next_kink - state.x) / direction.x)
    ratios = jnp.where(jnp.abs(direction.x) <= direction.noise_level, jnp.inf, ratios)
    blocking = jnp.argmin(ratios)
    is_blocked = get_entry(ratios, blocking) < direction.length
    is_full_entry = direction.is_entering & ~is_blocked
    is_skipping = is_full_entry & ~direction.is_independent
    length = jnp.where(is_skipping, 0, jnp.minimum(get_entry(ratios, blocking), direction.length))
    x = state.x + length * direction.x
    is_at_kink = (is_blocked & (positions == blocking)) | ((x - next_kink) * direction.x > 0)
    state = state._replace(
        x=jnp.where(is_at_kink, next_kink, x),
        target=state.target + length * direction.target,
        is_at_target=state.is_at_target | ~is_blocked,
        is_skipped=state.is_skipped | (is_skipping & (positions == direction.entering)),
        is_optimal=state.is_at_target & ~direction.is_entering,
        step_count=state.step_count + 1,
    )
    has_pivot = (is_blocked & get_entry(is_active, blocking)) | (is_full_entry & direction.is_independent)
    return _apply_pivot(penalty, state, jnp.where(is_blocked, blocking, direction.entering), has_pivot)


def minimize_quadratic_model(
    tableau: Tableau,
    penalty: LinearPenalty,
    x: Array,
    grad: Array,
    tolerances: Array,
    pivot_tolerance: float,
) -> PivotingState:
    """Minimize the quadratic that has the gradient `grad` at `x` and the Hessian of `tableau`, plus `penalty`.

    Args:
        tolerances: The violation up to which each inactive coordinate counts as optimal.
        pivot_tolerance: The relative pivot below which a coordinate counts as dependent.
    """
    derivative = penalty.compute_derivative(x)
    newton_step = tableau.matvec(jnp.where(tableau.is_active, grad + derivative, 0))
    state = PivotingState(
        tableau=tableau,
        x=x,
        target=jnp.where(tableau.is_active, x + newton_step, grad - newton_step),
        derivative=derivative,
        is_at_target=~jnp.any(tableau.is_active),
        is_skipped=jnp.zeros_like(tableau.is_active),
        is_optimal=jnp.array(False),
        step_count=jnp.array(0),
    )
    return sweep_while(
        lambda state: ~state.is_optimal & (state.step_count < _MAX_STEPS_PER_COORDINATE * (len(x) + 1)),
        lambda state: _take_step(penalty, _find_direction(penalty, tolerances, pivot_tolerance, state), state),
        state,
    )
