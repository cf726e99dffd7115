"""The largest entries of a long vector, on one device or on several."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from proxjax.utils.sharding import get_mesh, map_shards

# Ranking costs ten times as much for each entry as a maximum, so a long vector is first reduced by this factor.
_BLOCK_SIZE = 16


def _pad_and_split(values: Array, row_count: int) -> Array:
    return jnp.pad(values, (0, -len(values) % row_count), constant_values=-jnp.inf).reshape(row_count, -1)


def _find_local_top_k(values: Array, k: int) -> tuple[Array, Array]:
    """Use that the top k entries lie in the k blocks with the largest maxima. A block is a column of `rows`."""
    if len(values) < 4 * _BLOCK_SIZE * k:
        return lax.top_k(values, k)
    rows = _pad_and_split(values, _BLOCK_SIZE)
    _, top_blocks = lax.top_k(functools.reduce(jnp.maximum, rows), k)
    candidates = (top_blocks[None, :] + rows.shape[1] * lax.iota(jnp.int32, _BLOCK_SIZE)[:, None]).ravel()
    top_values, order = lax.top_k(rows.ravel()[candidates], k)
    return top_values, candidates[order]


def find_top_k(values: Array, k: int) -> tuple[Array, Array]:
    """Return what `lax.top_k` does. Each device ranks its own shard, where the compiler would gather the vector."""
    mesh = get_mesh(values)
    if mesh is None or len(values) < k * mesh.size:
        return _find_local_top_k(values, k)
    shards = _pad_and_split(values, mesh.size)
    shard_values, shard_indices = map_shards(lambda shard: _find_local_top_k(shard, k), mesh, shards)
    top_values, order = lax.top_k(shard_values.ravel(), k)
    return top_values, shard_indices.ravel()[order] + order // k * shards.shape[1]
