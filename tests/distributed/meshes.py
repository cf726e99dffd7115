"""Meshes with automatic or explicit axes, and arrays sharded over them."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def make_mesh(kind, rows=1, columns=1):
    """Return a mesh with an axis for each count above 1: automatic if `kind` is "Mesh", explicit if "make_mesh"."""
    axis_sizes = {name: size for name, size in (("rows", rows), ("columns", columns)) if size > 1}
    shape = tuple(axis_sizes.values())
    axis_names = tuple(axis_sizes)
    devices = jax.devices()[: rows * columns]
    if kind == "Mesh":
        return Mesh(np.reshape(devices, shape), axis_names)
    return jax.make_mesh(shape, axis_names, devices=devices)


def make_sharding(mesh, ndim):
    """Return the sharding of X (`ndim=2`) or of y (`ndim=1`) along the axes that `mesh` has."""
    axes = [name if name in mesh.axis_names else None for name in ("rows", "columns")]
    return NamedSharding(mesh, PartitionSpec(*axes[:ndim]))


def shard_arrays(mesh, *arrays):
    return [jax.device_put(array, make_sharding(mesh, array.ndim)) for array in arrays]
