"""Small arrays joined into one vector for each dtype.

A compiled call has a fixed cost of about 10 µs for each array that enters or leaves it, and NumPy joins or splits
one in under 1 µs.
"""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from jax.experimental.xla_metadata import xla_metadata_call

# Copying more values than this takes as long as passing their array by itself.
MAX_PACKED_SIZE = 4096


class PackedLayout(NamedTuple):
    """The position of each of a list of leaves in a shorter list of buffers.

    Attributes:
        groups: For each buffer, the indices of its leaves. A single leaf is its own buffer.
        locations: For each leaf, the index of its buffer, its slice of that buffer (None for all of it) and its shape.
    """

    groups: list[list[int]]
    locations: list[tuple[int, slice | None, tuple[int, ...]]]

    @classmethod
    def from_leaves(cls, leaves: Sequence[Any]) -> Self:
        """Create the layout of leaves like these. Python scalars are not packed, because they have no dtype."""
        groups: dict[Any, list[int]] = {}
        for index, leaf in enumerate(leaves):
            is_packed = hasattr(leaf, "dtype") and leaf.size <= MAX_PACKED_SIZE
            groups.setdefault(leaf.dtype if is_packed else index, []).append(index)
        locations = {}
        for buffer_index, group in enumerate(groups.values()):
            start = 0
            for index in group:
                shape = np.shape(leaves[index])
                stop = start + math.prod(shape)
                locations[index] = (buffer_index, slice(start, stop) if len(group) > 1 else None, shape)
                start = stop
        return cls(list(groups.values()), [locations[index] for index in range(len(leaves))])

    def pack_leaves(self, leaves: Sequence[Any], xp: ModuleType = np) -> list[Any]:
        """Join `leaves` into buffers, with the array module `xp`."""
        return [
            xp.concatenate([leaves[index] for index in group], axis=None) if len(group) > 1 else leaves[group[0]]
            for group in self.groups
        ]

    def unpack_leaves(self, buffers: Sequence[Any]) -> list[Any]:
        """Split `buffers` into leaves, which are views if the buffers are NumPy arrays."""
        return [
            buffers[index] if span is None else buffers[index][span].reshape(shape)
            for index, span, shape in self.locations
        ]

    def unpack_tracers(self, buffers: Sequence[Any]) -> list[Any]:
        """Split traced `buffers` into leaves in one kernel. XLA would schedule a kernel for each on its thread pool."""

        @xla_metadata_call(xla_cpu_small_call="true", inlineable="false")
        def split_buffers(joined_buffers: list[Any]) -> list[Any]:
            return self.unpack_leaves(joined_buffers)

        # A buffer with a single leaf bypasses the kernel, which would copy it.
        joined_buffers = [
            buffer if len(group) > 1 else None for buffer, group in zip(buffers, self.groups, strict=True)
        ]
        leaves = split_buffers(joined_buffers) if len(buffers) < len(self.locations) else buffers
        return [
            buffers[index] if span is None else leaf
            for leaf, (index, span, _) in zip(leaves, self.locations, strict=True)
        ]
