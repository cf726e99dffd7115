"""Detection of JAX tracing, and dispatch between NumPy and `jax.numpy`."""

from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from proxjax.utils.pytree import Tree


def is_traced(tree: Tree) -> bool:
    """Return whether any leaf of `tree` is a tracer."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_under_jit() -> bool:
    """Return whether the caller is being staged for compilation, so that even constants become tracers."""
    # This primitive is the identity, so an eager call compiles nothing.
    return isinstance(checkpoint_name(np.False_, "probe"), jax.core.Tracer)


def get_array_namespace(*trees: Tree) -> ModuleType:
    """Return `jax.numpy` if any leaf is a tracer, and otherwise NumPy, whose operations need no compilation."""
    return jnp if is_traced(trees) else np


def is_in_host_memory(tree: Tree) -> bool:
    """Return whether NumPy can read every leaf without a copy: none is traced, sharded or on an accelerator."""
    return all(
        not isinstance(leaf, jax.core.Tracer) and [device.platform for device in leaf.devices()] == ["cpu"]
        for leaf in jax.tree.leaves(tree)
        if isinstance(leaf, jax.Array)
    )


def to_host[T](tree: T) -> T:
    """Return `tree` with NumPy leaves if it is concrete, and otherwise unchanged."""
    return tree if is_traced(tree) else jax.tree.map(np.asarray, tree)
