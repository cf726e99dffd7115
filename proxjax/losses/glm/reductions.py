"""Reductions of an array with one row for each sample. XLA's own are several times slower on a few columns."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from proxjax.utils.tree_math import matmul

# Up to this many columns, a chain of elementwise operations fuses with its neighbors and compiles quickly.
_MAX_UNROLLED_COLUMN_COUNT = 16


def _reduce_columns(combine: Callable[[Array, Array], Array], reduce: Callable[..., Array], array: Array) -> Array:
    if array.shape[1] > _MAX_UNROLLED_COLUMN_COUNT:
        return reduce(array, axis=1, keepdims=True)
    return functools.reduce(combine, [array[:, index : index + 1] for index in range(array.shape[1])])


def sum_columns(array: Array) -> Array:
    """Return the sum of each row, with shape (n, 1)."""
    return _reduce_columns(jnp.add, jnp.sum, array)


def max_columns(array: Array) -> Array:
    """Return the maximum of each row, with shape (n, 1)."""
    return _reduce_columns(jnp.maximum, jnp.max, array)


def sum_samples(array: Array) -> Array:
    """Return the sum over the first axis."""
    return matmul(jnp.ones(len(array), array.dtype), array) if array.ndim == 2 else jnp.sum(array, axis=0)
