"""Elementwise functions with well-defined derivatives at their singular points."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def soft_threshold(v: Array, threshold: Array, positive: bool = False) -> Array:
    """Return sign(v)·max(|v| − threshold, 0), or max(v − threshold, 0) if `positive`.

    It propagates NaN. With a threshold of zero, its derivative is 1 even at v = 0.
    """
    magnitude = v if positive else jnp.abs(v)
    is_zero = (magnitude <= threshold) & ((threshold > 0) | (v < 0))
    return jnp.where(is_zero, 0, jnp.where(v < 0, v + threshold, v - threshold))


def project_onto_box(v: Array, lower: ArrayLike, upper: ArrayLike) -> Array:
    """Clip `v`, or return NaN unless lower ≤ upper.

    `jnp.clip` has derivative 1/2 on a bound, and a nonzero derivative where the two bounds are equal.
    """
    x = jnp.where(v <= lower, lower, jnp.where(v >= upper, upper, v))
    return jnp.where(jnp.less_equal(lower, upper), x, jnp.nan)


def compute_safe_sqrt(squares: Array) -> Array:
    """Return the square root, with derivatives of 0 in place of NaN at 0."""
    is_zero = squares == 0
    return jnp.where(is_zero, 0, jnp.sqrt(jnp.where(is_zero, 1, squares)))


def replace_zeros(values: ArrayLike) -> Array:
    """Return `values` with 1 in place of 0, for use as a divisor."""
    return jnp.where(values == 0, 1, values)


@jax.custom_jvp
def divide(numerator: Array, denominator: Array) -> Array:
    """Return the quotient. Its derivative does not square `denominator`, which can overflow or underflow."""
    return numerator / denominator


@divide.defjvp
def _compute_divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    numerator, denominator = primals
    numerator_tangent, denominator_tangent = tangents
    quotient = divide(numerator, denominator)
    return quotient, (numerator_tangent - quotient * denominator_tangent) / denominator
