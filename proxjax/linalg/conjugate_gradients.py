"""Preconditioned conjugate gradients that count their steps and stop at negative curvature, unlike JAX's."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

type LinearMap = Callable[[Tree], Tree]


class _State(NamedTuple):
    """The state before a step. `squared_norm` is the product of the residual with its `preconditioned` form."""

    x: Tree
    residual: Tree
    preconditioned: Tree
    direction: Tree
    squared_norm: Array
    previous_squared_norm: Array
    step_count: Array
    has_curvature: Array


def run_conjugate_gradients(
    matvec: LinearMap, precondition: LinearMap, b: Tree, tol: ArrayLike, max_step_count: ArrayLike
) -> tuple[Tree, Array]:
    """Solve matvec(x) = b until the preconditioned residual has shrunk by the factor `tol`.

    Returns:
        x and the number of steps. If the first direction has no positive curvature, x is that direction.
    """

    def take_step(state: _State) -> _State:
        momentum = state.squared_norm / state.previous_squared_norm
        direction = tree_math.add_scale(state.preconditioned, momentum, state.direction)
        product = matvec(direction)
        curvature = tree_math.vdot(direction, product)
        step = jnp.where(curvature > 0, state.squared_norm / curvature, state.step_count == 0)
        residual = tree_math.add_scale(state.residual, -step, product)
        preconditioned = precondition(residual)
        return _State(
            x=tree_math.add_scale(state.x, step, direction),
            residual=residual,
            preconditioned=preconditioned,
            direction=direction,
            squared_norm=tree_math.vdot(residual, preconditioned),
            previous_squared_norm=state.squared_norm,
            step_count=state.step_count + 1,
            has_curvature=curvature > 0,
        )

    zeros, preconditioned = jax.tree.map(jnp.zeros_like, b), precondition(b)
    squared_norm = tree_math.vdot(b, preconditioned)

    def has_work(state: _State) -> Array:
        return state.has_curvature & (state.squared_norm > tol**2 * squared_norm) & (state.step_count < max_step_count)

    state = _State(zeros, b, preconditioned, zeros, squared_norm, squared_norm, jnp.int32(0), jnp.array(True))
    state = lax.while_loop(has_work, take_step, state)
    return state.x, state.step_count
