"""Rescaling of per-entry step sizes, which define a diagonal metric."""

import jax.numpy as jnp
from jax import Array, lax

from proxjax.penalties.operators.elementwise import replace_zeros
from proxjax.utils import tree_math


def split_step(step: Array) -> tuple[Array, Array]:
    """Return relative step sizes and a scalar whose product is `step`.

    The range of the relative step sizes is centered on 1 in the logarithm, so that they and their reciprocals are far
    from overflow. If all of `step` is zero, as at the start of a learning-rate warmup, they are 1 and the scalar is 0.
    """
    constant_step = lax.stop_gradient(step)
    max_step = tree_math.max_abs(constant_step)
    is_zero = max_step == 0
    scale = jnp.sqrt(jnp.min(constant_step)) * jnp.sqrt(max_step)
    return jnp.where(is_zero, 1, step / replace_zeros(scale)), scale


def normalize_step(step: Array, v: Array, radius: Array | int = 0) -> Array:
    """Return a multiple t of `step`, with the shape of `v`, such that t and v/t have similar ranges.

    A projection is invariant under scaling of its metric. This scaling keeps t, v/t and radius/t finite.
    """
    relative_step, _ = split_step(step)
    magnitude = lax.stop_gradient(jnp.maximum(tree_math.max_abs(v), radius))
    return jnp.broadcast_to(relative_step * jnp.sqrt(replace_zeros(magnitude)), v.shape)
