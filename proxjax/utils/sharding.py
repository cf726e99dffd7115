"""Computation on arrays that are sharded over several devices. The compiler inserts the collectives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from proxjax.utils.pytree import Tree


def has_accelerator() -> bool:
    """Return whether JAX's default backend is other than the CPU. Only speed may depend on it."""
    return jax.default_backend() != "cpu"


def get_mesh(tree: Tree) -> AbstractMesh | None:
    """Return the mesh of the first sharded leaf. It is None on a single device, and inside `map_shards`."""
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array))
    mesh = next((mesh for mesh in meshes if not mesh.empty and mesh.size > 1), None)
    return None if jax.sharding.get_abstract_mesh().manual_axes else mesh


def enable_auto_sharding[F: Callable[..., Any]](function: F) -> F:
    """Let `function` run on a mesh with explicit axes, such as `jax.make_mesh` returns. The result is replicated.

    On such a mesh, JAX otherwise requires an output sharding for each product over a sharded axis.
    """
    run_with_auto_axes = jax.jit(jax.sharding.auto_axes(function, out_sharding=PartitionSpec()))

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        mesh = get_mesh(args)
        if mesh is None or not mesh.explicit_axes:
            return function(*args, **kwargs)
        with jax.sharding.use_abstract_mesh(mesh):
            return run_with_auto_axes(*args, **kwargs)

    return run  # type: ignore[return-value]


def jit_replicated[F: Callable[..., Any]](function: F) -> F:
    """Apply `jax.jit` to a function whose result is small enough to replicate on every device and process."""

    @jax.jit
    @enable_auto_sharding
    @functools.wraps(function)
    def run(*args: Any) -> Any:
        mesh = get_mesh(args)
        result = function(*args)
        return result if mesh is None else lax.with_sharding_constraint(result, NamedSharding(mesh, PartitionSpec()))

    return run  # type: ignore[return-value]


def map_shards(function: Callable[[Array], Tree], mesh: AbstractMesh, rows: Array) -> Tree:
    """Apply `function` to one row of `rows` on each device, and replicate the stacked results."""

    def process_shard(shard: Array) -> Tree:
        return jax.tree.map(lambda leaf: lax.all_gather(leaf, mesh.axis_names), function(shard[0]))

    in_specs = PartitionSpec(mesh.axis_names)
    return jax.shard_map(process_shard, mesh=mesh, in_specs=in_specs, out_specs=PartitionSpec(), check_vma=False)(rows)


def replicate[T](tree: T, devices: Sequence[jax.Device]) -> T:
    """Return `tree` with a copy of each leaf on each of `devices`."""
    if len(devices) == 1:
        return tree
    return jax.device_put(tree, NamedSharding(Mesh(devices, ("devices",)), PartitionSpec()))
