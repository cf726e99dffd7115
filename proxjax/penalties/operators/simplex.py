"""Projections onto the simplex and the ℓ1 ball, in the Euclidean metric or a diagonal one."""

import jax.numpy as jnp
from jax import Array, lax

from proxjax.penalties.operators.elementwise import replace_zeros
from proxjax.penalties.operators.metric import normalize_step


def find_last_active_breakpoint(breakpoints: Array, weights: Array, total: Array) -> Array:
    """Return the smallest breakpoint above the root μ of Σⱼ weightsⱼ·max(breakpointsⱼ − μ, 0) = total.

    The sum at each sorted breakpoint is accumulated from non-negative increments, so it has no cancellation. If
    `total` is 0, the result is the largest breakpoint. It is constant under differentiation.
    """
    breakpoints, weights = lax.stop_gradient((breakpoints.ravel(), weights.ravel()))
    negated_breakpoints, sorted_weights = lax.sort((-breakpoints, weights), num_keys=1, is_stable=False)
    increments = jnp.cumsum(sorted_weights[:-1]) * jnp.diff(negated_breakpoints)
    last_active_index = jnp.sum(jnp.cumsum(increments) < total)
    return -negated_breakpoints[last_active_index]


def _project_simplex_euclidean(v: Array, radius: Array) -> Array:
    # Importing optax is slow, and few penalties need it.
    from optax.projections import projection_simplex

    # optax divides by the radius, and loses the sum to rounding if v is large. Only entries within `radius` of the
    # maximum can be positive, so it receives those, shifted and in units of the radius.
    shifted = v - lax.stop_gradient(jnp.max(v))
    is_inactive = shifted < -radius
    scaled = jnp.where(is_inactive, 0, shifted) / replace_zeros(radius)
    fractions = projection_simplex(jnp.where(is_inactive, -2, scaled))
    return radius * (fractions / jnp.sum(fractions)).astype(v.dtype)


def _project_simplex_diagonal(v: Array, radius: Array, step: Array) -> Array:
    """Return xⱼ = stepⱼ·max(vⱼ/stepⱼ − μ, 0), with the μ at which the entries sum to `radius`.

    Each entry is its value at the last active breakpoint plus a fraction of the rest of the radius. Both terms are
    non-negative and at most `radius`, so the sum is exact up to rounding however large `v` is.
    """
    step = normalize_step(step, v, radius)
    breakpoints = v / step
    last_breakpoint = find_last_active_breakpoint(breakpoints, step, radius)
    is_inactive = breakpoints < last_breakpoint
    x_at_breakpoint = step * jnp.where(is_inactive | (radius == 0), 0, breakpoints - last_breakpoint)
    active_step = jnp.where(is_inactive, 0, step)
    fractions = active_step / jnp.sum(active_step)
    x = x_at_breakpoint + fractions * (radius - jnp.sum(x_at_breakpoint))
    return jnp.where(x < 0, 0, x)


def project_simplex(v: Array, radius: Array, step: Array) -> Array:
    """Return the minimizer of Σⱼ (xⱼ − vⱼ)²/stepⱼ over x ≥ 0 with Σⱼ xⱼ = `radius`."""
    if step.size == 1:
        return _project_simplex_euclidean(v, radius)
    return _project_simplex_diagonal(v, radius, step)


def project_l1_ball(v: Array, radius: Array, step: Array) -> Array:
    """Return the minimizer of Σⱼ (xⱼ − vⱼ)²/stepⱼ over ‖x‖₁ ≤ `radius`."""
    is_feasible = (jnp.sum(jnp.abs(v)) <= radius) & (radius > 0)
    magnitudes = project_simplex(jnp.abs(v), radius, step)
    # Subtraction from 0, unlike negation, does not produce −0.
    projection = jnp.where(v < 0, 0 - magnitudes, magnitudes * (v != 0))
    return jnp.where(is_feasible, v, projection)
