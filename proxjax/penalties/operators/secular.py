"""The secular equation, which gives the ℓ2 proximal operators in a diagonal metric."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from proxjax.penalties.operators.elementwise import divide

# Newton's method stops when the norm exceeds 1 by at most this many machine epsilons.
_TOLERANCE_EPS = 2
# It usually takes fewer than 10 iterations. Next to a pole it converges linearly, and takes up to about 50.
_MAX_ITERATIONS = 100


class _NewtonState(NamedTuple):
    root: Array
    is_running: Array
    iteration_count: Array


def _run_newton(numerators: Array, offsets: Array) -> Array:
    """Apply Newton's method to 1/‖numerators/(offsets + s)‖₂ = 1.

    The left side is concave and increasing in s, so from a lower bound the iterates increase monotonically to the
    root. At the initial bound no quotient exceeds 1, so no square overflows.
    """
    float_info = jnp.finfo(numerators.dtype)

    def take_step(state: _NewtonState) -> _NewtonState:
        denominators = offsets + state.root
        squares = (numerators / denominators) ** 2
        squared_norm = jnp.sum(squares)
        excess = jnp.sqrt(squared_norm) - 1
        root = state.root + jnp.maximum(excess, 0) * squared_norm / jnp.sum(squares / denominators)
        is_running = (excess > _TOLERANCE_EPS * float_info.eps) & (state.iteration_count < _MAX_ITERATIONS)
        return _NewtonState(root=root, is_running=is_running, iteration_count=state.iteration_count + 1)

    lower_bound = jnp.max(jnp.abs(numerators) - offsets, initial=float_info.tiny)
    initial_state = _NewtonState(root=lower_bound, is_running=jnp.array(True), iteration_count=jnp.array(0))
    return lax.while_loop(lambda state: state.is_running, take_step, initial_state).root


def solve_secular_equation(numerators: Array, offsets: Array, has_root: Array) -> Array:
    """Return the s > 0 at which ‖numerators/(offsets + s)‖₂ = 1, with implicit derivatives of every order.

    Args:
        numerators: An array of any shape.
        offsets: Non-negative values, broadcastable to `numerators`.
        has_root: Whether the norm exceeds 1 at s = 0. If not, the result is positive and has zero derivatives.

    References:
        Moré and Sorensen (1983). Computing a trust region step. SIAM Journal on Scientific and Statistical
        Computing 4(3).
    """
    numerators = jnp.where(has_root, numerators, 1)
    offsets = jnp.where(has_root, offsets, 0)

    def compute_residual(root: Array) -> Array:
        return jnp.sum(divide(numerators, offsets + root) ** 2) - 1

    def solve_tangent(linear_map: Callable[[Array], Array], right_side: Array) -> Array:
        return right_side / linear_map(jnp.ones_like(right_side))

    initial_guess = jnp.zeros((), numerators.dtype)
    return lax.custom_root(compute_residual, initial_guess, lambda *_: _run_newton(numerators, offsets), solve_tangent)
