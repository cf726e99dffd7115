"""Arithmetic on pytrees.

Functions that `optax.tree` also offers have its names. They are defined here because importing optax takes longer
than importing the rest of the package.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import get_array_namespace

type Terms = Callable[..., tuple[Array, ...]]
"""A function from corresponding leaves of several pytrees to the arrays to reduce."""


def get_dtype(tree: Tree) -> np.dtype:
    """Return the dtype that the leaves promote to."""
    return jnp.result_type(*jax.tree.leaves(tree))


def count_values(tree: Tree) -> int:
    """Return the number of entries of all leaves."""
    return sum(np.size(leaf) for leaf in jax.tree.leaves(tree))


def cast[T](tree: T, dtype: DTypeLike) -> T:
    """Return `tree` with every floating-point leaf converted to `dtype`."""

    def cast_leaf(leaf: Any) -> Any:
        if isinstance(leaf, float):
            return np.asarray(leaf, dtype)
        needs_cast = hasattr(leaf, "dtype") and leaf.dtype != dtype and jnp.issubdtype(leaf.dtype, jnp.floating)
        return leaf.astype(dtype) if needs_cast else leaf

    return jax.tree.map(cast_leaf, tree)


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """Return `a @ b` in full precision. By default a GPU rounds float32 operands to TF32."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b
    # `precision="highest"` is equivalent, but makes matrix-vector products five times slower on a CPU.
    is_float32 = jnp.result_type(a, b) == np.float32
    return jnp.matmul(a, b, precision=lax.DotAlgorithmPreset.F32_F32_F32 if is_float32 else lax.Precision.DEFAULT)


def add_at(array: Any, index: Any, values: Any) -> Any:
    """Return `array` with `values` added at `index`, which may repeat. A NumPy array is updated in place."""
    if not isinstance(array, np.ndarray):
        return array.at[index].add(values)
    np.add.at(array, index, values)
    return array


def multiply_finite(factor: Any, array: Any) -> Any:
    """Return factor·array with the infinite entries unchanged, even for a factor of 0. It accepts NumPy arrays."""
    xp = get_array_namespace(factor, array)
    is_infinite = xp.isinf(array)
    return xp.where(is_infinite, array, factor * xp.where(is_infinite, 0, array))


def expand_trailing_dims[A: (Array, np.ndarray)](array: A, ndim: int) -> A:
    """Append axes of length 1, so that `array` broadcasts along the leading axes of an `ndim`-dimensional array."""
    return array.reshape(array.shape + (1,) * (ndim - array.ndim))


def sum_leaves(tree: Tree) -> Array:
    """Return the sum of all entries."""
    return functools.reduce(jnp.add, [jnp.sum(leaf) for leaf in jax.tree.leaves(tree)])


def vdot(a: Tree, b: Tree) -> Array:
    """Return the Euclidean inner product."""
    return sum_leaves(jax.tree.map(jnp.multiply, a, b))


def reduce_max(array: Array, first_axis: int = 0) -> Array:
    """Return the maximum over the axes from `first_axis` on. It propagates NaN, which `jnp.max` can drop."""
    axes = tuple(range(first_axis, array.ndim))
    if not axes:
        return array
    return jnp.where(jnp.isnan(array).any(axes), jnp.nan, jnp.max(array, axes, initial=-jnp.inf))


def max_abs(tree: Tree) -> Array:
    """Return the infinity norm over all leaves. It propagates NaN."""
    initial_value: Any = 0
    return functools.reduce(jnp.maximum, [reduce_max(jnp.abs(leaf)) for leaf in jax.tree.leaves(tree)], initial_value)


def _reduce_jointly(combine: Callable[[Array, Array], Array], compute_terms: Terms, trees: Tree) -> list[Array]:
    def combine_lists(a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
        return list(map(combine, a, b, strict=True))

    def reduce_leaves(*leaves: Array) -> list[Array]:
        terms = list(jnp.broadcast_arrays(*compute_terms(*leaves)))
        initial_values = [np.zeros((), term.dtype) for term in terms]
        return lax.reduce(terms, initial_values, combine_lists, range(terms[0].ndim))

    return functools.reduce(combine_lists, map(reduce_leaves, *map(jax.tree.leaves, trees), strict=True))


def reduce_sums(compute_terms: Terms, *trees: Tree) -> list[Array]:
    """Return the sum of each array that `compute_terms` makes from corresponding leaves of `trees`.

    A variadic reduction compiles to one kernel. Separate reductions take three kernels each, and five times as long.
    """
    return _reduce_jointly(lax.add, compute_terms, trees)


def reduce_maxima(compute_terms: Terms, *trees: Tree) -> list[Array]:
    """Return maxima as `reduce_sums` returns sums. Each is at least 0, and propagates NaN."""
    return _reduce_jointly(lax.max, compute_terms, trees)


def add[T](*trees: T) -> T:
    """Return the sum of pytrees that have one structure."""
    return jax.tree.map(lambda *leaves: functools.reduce(jnp.add, leaves), *trees)


def multiply[T](a: T, factors: Tree) -> T:
    """Return the entrywise product. The structure of `factors` may be a prefix of that of `a`."""
    return jax.tree.map(jnp.multiply, a, jax.tree.broadcast(factors, a))


def divide[T](a: T, divisors: Tree) -> T:
    """Return the entrywise quotient. The structure of `divisors` may be a prefix of that of `a`."""
    return jax.tree.map(jnp.divide, a, jax.tree.broadcast(divisors, a))


def sub[T](a: T, b: T) -> T:
    """Return a − b."""
    return jax.tree.map(jnp.subtract, a, b)


def add_scale[T](a: T, factor: ArrayLike, b: T) -> T:
    """Return a + factor·b."""
    return jax.tree.map(lambda u, v: u + factor * v, a, b)


def where[T](condition: ArrayLike, a: T, b: T) -> T:
    """Return `a` if the scalar `condition` is true, and otherwise `b`."""
    return jax.tree.map(lambda u, v: jnp.where(condition, u, v), a, b)
