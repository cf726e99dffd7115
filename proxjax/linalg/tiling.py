"""Reduction over the tiles of a matrix that is too large to hold, on one device or on several."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import AbstractMesh

from proxjax.utils.sharding import has_accelerator, map_shards

CPU_TILE_DIMENSION = 256
"""A tile of this dimension stays in a core's cache while it is ranked."""

# On an accelerator, a tile of this dimension takes longer to compute than to launch.
_ACCELERATOR_TILE_DIMENSION = 4096


class Tile(NamedTuple):
    """A rectangle of a matrix.

    Attributes:
        origin: The row and the column of its first entry.
        valid_mask: The entries that belong to no other tile and, in a symmetric matrix, to the lower triangle.
    """

    origin: Array
    valid_mask: Array


def _compute_tile_length(length: int) -> int:
    """Return the length of equal tiles that cover `length`. A multiple of 4 is ranked without padding."""
    tile_count = math.ceil(length / (_ACCELERATOR_TILE_DIMENSION if has_accelerator() else CPU_TILE_DIMENSION))
    return min(4 * math.ceil(length / tile_count / 4), length)


def reduce_tiles[T](
    shape: tuple[int, ...],
    is_symmetric: bool,
    mesh: AbstractMesh | None,
    map_tile: Callable[[Tile], T],
    combine: Callable[[T, T], T],
    initial_value: T,
) -> T:
    """Map `map_tile` over equal tiles that cover a matrix, and reduce the results. The devices of `mesh` share them."""
    height, width = map(_compute_tile_length, shape)
    corner_list = [
        (row, column)
        for row in range(0, shape[0], height)
        for column in range(0, row + 1 if is_symmetric else shape[1], width)
    ]
    corners = np.array(corner_list, np.int32)
    last_origin = np.subtract(shape, (height, width), dtype=np.int32)

    def add_tile(result: T, corner: Array) -> tuple[T, None]:
        origin = jnp.minimum(corner, last_origin)  # A tile at the edge overlaps its neighbor.
        rows = origin[0] + jnp.arange(height)[:, None]
        columns = origin[1] + jnp.arange(width)[None, :]
        valid_mask = (rows >= corner[0]) & (columns >= corner[1]) & ((rows >= columns) | (not is_symmetric))
        return combine(result, map_tile(Tile(origin, valid_mask))), None

    def reduce_corners(corners: Array) -> T:
        return lax.scan(add_tile, initial_value, corners)[0]

    if mesh is None:
        return reduce_corners(jnp.asarray(corners))
    # A corner outside the matrix makes a tile with no valid entry, so that every device gets as many tiles.
    corners = np.concatenate([corners, np.full((-len(corners) % mesh.size, 2), max(shape), np.int32)])
    device_results = map_shards(reduce_corners, mesh, jnp.asarray(corners.reshape(mesh.size, -1, 2)))
    return lax.scan(
        lambda result, device_result: (combine(result, device_result), None), initial_value, device_results
    )[0]
