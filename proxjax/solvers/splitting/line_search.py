"""A line search that reads only slopes, which stay accurate where differences of values are lost to rounding."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from proxjax.utils import tree_math

# A step is accepted if its slope is in this range, in units of the magnitude of the initial slope.
_MIN_SLOPE, _MAX_SLOPE = -0.3, 0.02
# The first step at which the slope is still below that range is multiplied by this factor, and so on.
_EXPANSION_FACTOR = 8
# Each trial keeps at least this fraction of the bracket on either side.
_MIN_BRACKET_FRACTION = 0.1
_MAX_TRIAL_COUNT = 32


class _Trial(NamedTuple):
    step: Array
    slope: Array


class _Bracket(NamedTuple):
    lower: _Trial
    upper: _Trial
    trial_count: Array


def _choose_step(bracket: _Bracket) -> Array:
    lower, upper, trial_count = bracket
    secant_fraction = jnp.nan_to_num(lower.slope / (lower.slope - upper.slope))
    fraction = jnp.clip(secant_fraction, _MIN_BRACKET_FRACTION, 1 - _MIN_BRACKET_FRACTION)
    # Along a flat direction the first step may be many orders of magnitude too long, so it shrinks ever faster.
    backtracked = upper.step * jnp.minimum(fraction, jnp.exp2(1 - trial_count.astype(fraction.dtype)))
    # Bisection in every other trial bounds the cost of a kink, at which the secant method is slow.
    is_bisection = (trial_count % 2 == 0) | (upper.step > _EXPANSION_FACTOR * lower.step)
    bisected = jnp.sqrt(lower.step) * jnp.sqrt(upper.step)
    step = jnp.where(is_bisection, bisected, lower.step + fraction * (upper.step - lower.step))
    step = jnp.where(lower.step == 0, backtracked, step)
    return jnp.where(jnp.isinf(upper.step), jnp.maximum(_EXPANSION_FACTOR * lower.step, 1), step)


def search_step(compute_slope: Callable[[Array], Array], initial_slope: Array) -> Array:
    """Return a step near the minimum of a convex function, trying 1 first. A slope of NaN counts as positive."""

    def try_step(bracket: _Bracket) -> _Bracket:
        lower, upper, trial_count = bracket
        step = _choose_step(bracket)
        trial = _Trial(step, compute_slope(step) / -initial_slope)
        is_lower = trial.slope <= _MAX_SLOPE
        return _Bracket(
            tree_math.where(is_lower, trial, lower), tree_math.where(is_lower, upper, trial), trial_count + 1
        )

    def has_work(bracket: _Bracket) -> Array:
        return (bracket.lower.slope < _MIN_SLOPE) & (bracket.trial_count < _MAX_TRIAL_COUNT) & (initial_slope < 0)

    zero = jnp.zeros_like(initial_slope)
    bracket = _Bracket(_Trial(zero, zero - 1), _Trial(zero + jnp.inf, zero + jnp.inf), jnp.int32(0))
    return lax.while_loop(has_work, try_step, bracket).lower.step
