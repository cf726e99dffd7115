"""float64 for eager calls on float64 host data while JAX's x64 mode is off.

Such a call runs inside `jax.enable_x64`. It returns NumPy arrays, because a float64 JAX array would be truncated
to float32 by the first operation outside that context.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from proxjax.utils.pytree import Pytree, Tree
from proxjax.utils.tracing import is_traced, is_under_jit


def _is_narrow_float(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.itemsize < 8


def needs_float64_scope(data: Tree, other_arguments: Tree = None) -> bool:
    """Return whether x64 is off, nothing is traced, and `data` has no floating-point array narrower than float64."""
    if jax.enable_x64.value or is_under_jit():
        return False
    with jax.enable_x64(True):  # Flattening a loss would otherwise convert its data to float32.
        return not is_traced((data, other_arguments)) and not any(map(_is_narrow_float, jax.tree.leaves(data)))


def to_ambient_precision[T](value: T) -> T:
    """Return a loss with the leaves that `jit` would receive, which are float32 while x64 is off."""
    if jax.enable_x64.value or not isinstance(value, Pytree):
        return value
    return jax.tree.map(lambda leaf: leaf, value)


def _convert_to_numpy(leaf: Any) -> Any:
    return np.array(leaf)[()] if isinstance(leaf, jax.Array) else leaf


def to_result_type[T](tree: T) -> T:
    """Return a result that was computed in NumPy as JAX arrays, unless they would truncate it. Nothing is compiled."""
    if needs_float64_scope(tree):
        return jax.tree.map(lambda leaf: np.asarray(leaf)[()], tree)
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf), tree)


def preserve_float64[F: Callable[..., Any]](function: F) -> F:
    """Run `function` in float64 and return NumPy arrays, if its arguments satisfy `needs_float64_scope`."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if jax.enable_x64.value:
            return function(*args, **kwargs)
        if not needs_float64_scope((args, kwargs)):
            return function(*map(to_ambient_precision, args), **kwargs)
        with jax.enable_x64(True):
            return jax.tree.map(_convert_to_numpy, function(*args, **kwargs))

    return run  # type: ignore[return-value]


def construct_in_float64[F: Callable[..., Any]](constructor: F) -> F:
    """Let a loss's constructor keep float64 host data, unless it also receives JAX arrays or runs under `jit`."""

    @functools.wraps(constructor)
    def run(self: object, *args: Any, **kwargs: Any) -> Any:
        if jax.enable_x64.value or is_under_jit():
            return constructor(self, *args, **kwargs)
        has_jax_array = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((args, kwargs)))
        with jax.enable_x64(not has_jax_array):
            return constructor(self, *args, **kwargs)

    return run  # type: ignore[return-value]
