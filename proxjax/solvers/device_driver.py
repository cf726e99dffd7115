"""The compiled calls of an eager solve on the data's own shapes.

A compiled call cannot be interrupted, so each one pauses after a limited number of steps. A pause changes no result.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from proxjax.solvers.full_problem import FullState, create_idle_checkpoints
from proxjax.solvers.path_loop import LambdaBatches, PathState, resume_on_all_coordinates, run_at_capacity, stop_path
from proxjax.solvers.problem import Problem
from proxjax.solvers.working_set.state import WorkingSetState
from proxjax.utils.compilation_cache import CachedProgram
from proxjax.utils.sharding import has_accelerator
from proxjax.utils.tracing import is_in_host_memory, to_host
from proxjax.utils.tree_math import count_values

# The step limit adapts toward calls of this duration, by at most this factor for each call.
_TARGET_CALL_SECONDS = 0.3
_MAX_GROWTH_FACTOR = 8
# The first call reads at most about this many values. A user's function may hide its data, hence the second limit.
_FIRST_CALL_VALUE_COUNT = 2**28
_MAX_FIRST_STEP_COUNT = 256
# One working-set iteration counts as this many steps.
_STEPS_PER_ITERATION = 8
_MAX_STEP_COUNT = 2**29
# A host array of this size is transferred once, because each call might otherwise copy it.
_MIN_TRANSFERRED_SIZE = 2**16

_resume_on_host_data = CachedProgram(resume_on_all_coordinates)


def _transfer_if_large(leaf: Any) -> Any:
    return jax.device_put(leaf) if isinstance(leaf, np.ndarray) and leaf.size >= _MIN_TRANSFERRED_SIZE else leaf


class DeviceLoop:
    """The iterations of a solve whose data are on an accelerator, or that has no `HostOperator`."""

    def __init__(self, problem: Problem, batches: LambdaBatches | None) -> None:
        self._problem = jax.tree.map(_transfer_if_large, problem.without_driver_options())
        self._batches = batches
        self._is_cacheable = (
            problem.objective.fingerprint is None and is_in_host_memory(problem) and not has_accelerator()
        )
        self._checkpoints: Any = None
        value_count = count_values((problem.objective, problem.x0))
        self._step_count = min(_FIRST_CALL_VALUE_COUNT / max(value_count, 1), _MAX_FIRST_STEP_COUNT)

    def _run_limited[T](self, run: Callable[[Any], T], steps_per_unit: int = 1) -> T:
        """Call `run` with the number of units of work after which it pauses."""
        # All processes must make the same calls, and their clocks differ.
        step_count = self._step_count if jax.process_count() == 1 else _MAX_STEP_COUNT
        start_time = time.perf_counter()
        result = to_host(run(np.int32(max(step_count / steps_per_unit, 1))))
        growth_factor = np.clip(_TARGET_CALL_SECONDS / (time.perf_counter() - start_time), 0.5, _MAX_GROWTH_FACTOR)
        self._step_count = np.clip(growth_factor * step_count, 1, _MAX_STEP_COUNT)
        return result

    def advance(self, path: PathState[WorkingSetState]) -> PathState[WorkingSetState]:
        """Iterate at the capacity that the state has."""
        problem = self._problem.replace(compiles_both_solvers=bool(path.state.needs_both_solvers))
        return self._run_limited(
            lambda count: run_at_capacity(problem, self._batches, path, count), _STEPS_PER_ITERATION
        )

    def advance_on_all_coordinates(self, path: PathState[FullState]) -> PathState[FullState]:
        """Take steps on all coordinates."""
        problem, batches = self._problem, self._batches
        if self._checkpoints is None:
            self._checkpoints = create_idle_checkpoints(problem, path.get_lams(batches), path.state)
        resume = _resume_on_host_data if self._is_cacheable else resume_on_all_coordinates
        path, self._checkpoints = self._run_limited(
            lambda count: resume(problem, batches, path, self._checkpoints, count)
        )
        return path

    def stop(self, path: PathState[WorkingSetState]) -> PathState[WorkingSetState]:
        """End a path whose support exceeds the last capacity."""
        return to_host(stop_path(self._problem, self._batches, path))
