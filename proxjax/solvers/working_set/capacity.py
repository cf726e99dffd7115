"""The capacities through which a working set grows. Each one is a separately compiled program."""

import bisect
import functools

import numpy as np

from proxjax.utils.buckets import round_up_to_bucket

MAX_LOAD_FACTOR = 0.8
"""A support above this fraction of the capacity leaves too few entries for violators."""

TINY_HOST_CAPACITY = 32
"""The smallest working set on host data, unless its columns are long."""

# On host data, unused entries up to these capacities cost less than loading or compiling another program.
_FIRST_HOST_CAPACITY = 96
_FIRST_LARGE_HOST_CAPACITY = 256
# Below this capacity an iteration is all overhead, so a smaller one would only add a compilation.
_MIN_CAPACITY = 64
# From this many values in a step, its time exceeds the overhead, and capacities between the powers of 2 are faster.
_INTERMEDIATE_CAPACITY_MIN_VALUES = 256
# From this capacity on, the time of a subproblem on host data justifies programs between the powers of 2.
_MIN_INTERMEDIATE_HOST_CAPACITY = 256
# A traced solve compiles and allocates every capacity, so it has fewer, and the last is a fraction of the coordinates.
_TRACED_GROWTH_FACTOR = 4
_TRACED_CAPACITY_FRACTION = 1 / 16
_TRACED_MAX_CAPACITY_RANGE = (256, 2048)
# A path's next capacity is at least this multiple of its support, and holds the growth of this many batches.
_PATH_GROWTH_FACTOR = 1.4
_LOOKAHEAD_BATCHES = 1.5
# A support above this fraction of the capacity is only a lower bound, so the next capacity is a larger multiple of it.
_SATURATION_RATIO = 0.9
_SATURATED_GROWTH_FACTOR = 3


def get_max_support_size(capacity: int, coordinate_count: int) -> int:
    """Return the largest support with which a working set of `capacity` entries continues."""
    return capacity if capacity >= coordinate_count else int(MAX_LOAD_FACTOR * capacity)


def _finish_schedule(capacities: list[int], max_capacity: int, min_capacity: int) -> tuple[int, ...]:
    """Append `max_capacity`, and drop the capacities that are near it or far below `min_capacity`."""
    schedule = (*(capacity for capacity in capacities if 4 * capacity <= 3 * max_capacity), max_capacity)
    return schedule[max(bisect.bisect(schedule, min_capacity) - 1, 0) :]


@functools.cache
def compute_eager_schedule(max_capacity: int, min_capacity: int, batch_size: int) -> tuple[int, ...]:
    """Return the increasing capacities of an eager solve, which compiles only those that it uses."""
    capacities = []
    capacity = _MIN_CAPACITY
    while capacity < max_capacity:
        capacities.append(capacity)
        if capacity * batch_size >= _INTERMEDIATE_CAPACITY_MIN_VALUES:
            capacities.append(3 * capacity // 2)
        capacity *= 2
    return _finish_schedule(capacities, max_capacity, min_capacity)


@functools.cache
def compute_host_schedule(
    max_capacity: int, has_long_columns: bool, expects_large_support: bool, is_quadratic: bool
) -> tuple[int, ...]:
    """Return the increasing capacities of a solve on host data. They come from one sequence, whatever the data.

    Args:
        has_long_columns: As in `WorkingSetConfig`.
        expects_large_support: True for a path or a network, which would pass through the small capacities anyway.
    """
    capacity = round_up_to_bucket(max(max_capacity, 1 if has_long_columns else TINY_HOST_CAPACITY), significant_bits=1)
    capacity = min(capacity, _FIRST_LARGE_HOST_CAPACITY if expects_large_support else _FIRST_HOST_CAPACITY)
    # The unused entries of a Gram matrix cost little, so only many solves on tiny data justify another program.
    if is_quadratic and not (expects_large_support and capacity <= TINY_HOST_CAPACITY):
        capacity = max(capacity, _FIRST_HOST_CAPACITY)
    capacities = [capacity]
    while capacity < max_capacity:
        capacity = 2 * capacity if capacity < _MIN_INTERMEDIATE_HOST_CAPACITY else round_up_to_bucket(capacity + 1)
        capacities.append(capacity)
    return tuple(capacities)


def compute_traced_schedule(max_capacity: int, min_capacity: int, coordinate_count: int) -> tuple[int, ...]:
    """Return the increasing capacities of a traced solve that may fall back on all coordinates."""
    traced_limit = int(np.clip(_TRACED_CAPACITY_FRACTION * coordinate_count, *_TRACED_MAX_CAPACITY_RANGE))
    max_capacity = min(max_capacity, traced_limit)
    capacities = []
    capacity = _MIN_CAPACITY
    while capacity < max_capacity:
        capacities.append(capacity)
        capacity *= _TRACED_GROWTH_FACTOR
    return _finish_schedule(capacities, max_capacity, min_capacity)


def estimate_required_capacity(support_size: int, capacity: int) -> float:
    """Return the minimum capacity of the next working set of a single λ."""
    is_saturated = support_size > _SATURATION_RATIO * capacity
    return _SATURATED_GROWTH_FACTOR * support_size if is_saturated else 2 * capacity


def estimate_path_capacity(support_size: int, previous_support_size: int, remaining_batch_count: int) -> float:
    """Return the minimum capacity of the next working set of a batched path, by extrapolating its support size."""
    growth_per_batch = support_size - previous_support_size
    predicted_support_size = support_size + growth_per_batch * min(_LOOKAHEAD_BATCHES, remaining_batch_count)
    return max(_PATH_GROWTH_FACTOR * support_size, predicted_support_size / MAX_LOAD_FACTOR)
