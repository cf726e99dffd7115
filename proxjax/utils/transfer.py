"""Copies of host arrays that a device can read."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from proxjax.utils.parallel import map_in_threads
from proxjax.utils.sharding import has_accelerator
from proxjax.utils.tracing import is_under_jit

# The CPU device shares a NumPy buffer with this alignment, and copies any other buffer again.
_ALIGNMENT_BYTES = 64
# A block of this many values and its copy fit in a core's cache.
_VALUES_PER_BLOCK = 50_000
# A solve on fewer entries ends on the host before an accelerator has compiled it.
_MIN_ACCELERATOR_ENTRIES = 2**24
# One thread reaches a fifth of an accelerator's link bandwidth, so large arrays are transferred in parallel chunks.
_CHUNKED_TRANSFER_MIN_BYTES = 2**27
_CHUNK_BYTES = 2**24
_TRANSFER_THREAD_COUNT = 8


def _allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike, allocate: Callable[..., np.ndarray]) -> np.ndarray:
    buffer = allocate(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % _ALIGNMENT_BYTES)


def pad_aligned(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a copy that the CPU device can share, padded with zeros to `shape`."""
    padded = _allocate_aligned(shape, array.dtype, np.zeros)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def copy_aligned(value: np.ndarray, dtype: DTypeLike) -> tuple[np.ndarray, float]:
    """Return a copy that the CPU device can share, and the sum of its entries.

    The sum is the fastest test for NaN and ∞, because it is taken while each block is in the cache.
    """
    copy = _allocate_aligned(value.shape, dtype, np.empty)
    source, target = np.atleast_1d(value, copy)
    rows_per_block = max(_VALUES_PER_BLOCK * len(source) // max(source.size, 1), 1)
    total = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for row_offset in range(0, len(source), rows_per_block):
            rows = slice(row_offset, row_offset + rows_per_block)
            target[rows] = source[rows]
            total += np.einsum("i->", target[rows].ravel())
    return copy, total


def is_accelerator_preferred(entry_count: int) -> bool:
    """Return whether host data of this size should be moved to an accelerator."""
    return entry_count >= _MIN_ACCELERATOR_ENTRIES and has_accelerator()


def transfer_to_device(array: Any) -> Any:
    """Move a large validated array to an accelerator. The CPU device reads any other in place."""
    return jax.device_put(array) if is_accelerator_preferred(array.size) and isinstance(array, np.ndarray) else array


@functools.partial(jax.jit, donate_argnums=0)
def _write_chunk(copy: Array, total: Array, chunk: Array, row_offset: int) -> tuple[Array, Array]:
    return lax.dynamic_update_slice_in_dim(copy, chunk, row_offset, axis=0), total + jnp.sum(chunk)


def copy_to_device(value: np.ndarray, dtype: DTypeLike) -> tuple[Array | np.ndarray, float]:
    """Do what `copy_aligned` does, on the default device. A large array reaches an accelerator with no host copy."""
    if value.nbytes < _CHUNKED_TRANSFER_MIN_BYTES or not has_accelerator() or is_under_jit():
        host_copy, host_total = copy_aligned(value, dtype)
        return transfer_to_device(host_copy), host_total
    rows_per_chunk = max(_CHUNK_BYTES * len(value) // value.nbytes, 1)

    def transfer_chunk(row_offset: int) -> tuple[Array, int]:
        with np.errstate(over="ignore"):
            chunk = np.asarray(value[row_offset : row_offset + rows_per_chunk], dtype)
        return jax.device_put(chunk).block_until_ready(), row_offset

    copy = jnp.zeros(value.shape, dtype)
    total = jnp.zeros((), dtype)
    devices = [copy.addressable_shards[0].device] * _TRANSFER_THREAD_COUNT
    for chunk, row_offset in map_in_threads(transfer_chunk, range(0, len(value), rows_per_chunk), devices):
        copy, total = _write_chunk(copy, total, chunk, row_offset)
    return copy, float(total)
