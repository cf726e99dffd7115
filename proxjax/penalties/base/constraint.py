"""The indicator function of a constraint, with a tolerance for rounding."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# A sum of n terms has a relative error of about √n·eps. Projecting and then measuring adds a few such errors.
_TOLERANCE_EPS = 8


def compute_indicator(violation: Array, magnitude: ArrayLike, term_count: int) -> Array:
    """Return 0 if no entry of `violation` exceeds the rounding error of a sum, and otherwise +∞.

    Args:
        violation: The amounts by which the constraints are violated.
        magnitude: The sum of the absolute values of the terms.
        term_count: The number of terms in the sum.
    """
    eps = float(jnp.finfo(violation.dtype).eps)
    tolerance = _TOLERANCE_EPS * term_count**0.5 * eps * magnitude
    return jnp.where(jnp.all(violation <= tolerance), jnp.zeros((), violation.dtype), jnp.inf)
