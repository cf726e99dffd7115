"""The driver of eager calls. It reads the state between compiled calls, and so compiles only the programs it needs.

Each call is short, so that Python can raise `KeyboardInterrupt` and update a progress bar between them.
"""

from typing import Any

import jax
import numpy as np

from proxjax.core.solution import Solution, Status
from proxjax.solvers.device_driver import DeviceLoop
from proxjax.solvers.full_problem import FullState
from proxjax.solvers.host_driver import HostLoop
from proxjax.solvers.path_loop import LambdaBatches, PathState, pad_solution
from proxjax.solvers.problem import Problem
from proxjax.solvers.working_set import capacity
from proxjax.solvers.working_set.state import WorkingSetState, count_support
from proxjax.utils.parallel import raise_if_cancelled
from proxjax.utils.progress import ProgressBar
from proxjax.utils.tracing import to_host


def _compute_schedule(problem: Problem, batch_size: int) -> list[int]:
    """Return the capacities that hold the initial point. With no fallback, the last one is always included."""
    if not problem.max_capacity:
        return []
    spec = problem.get_spec()
    f = problem.objective.f
    if problem.is_on_host:
        expects_large_support = (batch_size > 1 and not f.working_set_config.has_short_columns) or spec.index_ndim > 1
        schedule = capacity.compute_host_schedule(
            problem.max_capacity, f.working_set_config.has_long_columns, expects_large_support, f.has_constant_curvature
        )
    else:
        schedule = capacity.compute_eager_schedule(problem.max_capacity, f.working_set_config.min_capacity, batch_size)
    support_size = count_support(to_host(problem.x0), spec)
    usable = [size for size in schedule if support_size <= capacity.get_max_support_size(size, spec.coordinate_count)]
    return usable if usable or problem.allows_full_fallback else [schedule[-1]]


def _estimate_capacity(path: PathState[WorkingSetState], batches: LambdaBatches | None) -> float:
    support_size = int(path.state.support_mask.sum())
    if batches is None or path.solutions is None or batches.lams.shape[1] == 1:
        return capacity.estimate_required_capacity(support_size, path.state.capacity)
    previous_values = path.solutions._iterate.values[path.batch_index - 1]
    is_nonzero = previous_values.any(axis=(0, *range(2, previous_values.ndim)))
    previous_support_size = int(is_nonzero.sum()) if path.batch_index else 0
    return capacity.estimate_path_capacity(
        support_size, previous_support_size, int(batches.batch_count - 1 - path.batch_index)
    )


def _report_pause(path: PathState[Any], progress_bar: ProgressBar) -> None:
    raise_if_cancelled()
    progress_bar.set_count(int(path.batch_index) * len(path.state.stats.status))


def _run_working_sets(
    problem: Problem, batches: LambdaBatches | None, schedule: list[int], batch_size: int, progress_bar: ProgressBar
) -> PathState[WorkingSetState]:
    """Iterate until the path ends, or until it exceeds the last capacity and can continue on all coordinates."""
    loop = (HostLoop if problem.is_on_host else DeviceLoop)(problem, batches)
    state = WorkingSetState.create(to_host(problem.x0), problem.get_spec(), schedule[0], batch_size)
    path = PathState.create(problem, batches, state, stores_solutions=batches is not None)
    while path.state.is_running:
        if path.state.needs_capacity:
            if path.state.capacity == schedule[-1]:
                return path if problem.allows_full_fallback else loop.stop(path)
            min_capacity = min(max(_estimate_capacity(path, batches), path.state.capacity + 1), schedule[-1])
            size = next(size for size in schedule if size >= min_capacity)
            path = path.replace(state=path.state.pad_to_capacity(size)).pad_solutions(size)
        with np.errstate(all="ignore"):  # NaN and ∞ propagate to the status, as they do in a compiled program.
            path = loop.advance(path)
        _report_pause(path, progress_bar)
    return path


def _retry_without_batches(
    problem: Problem, batches: LambdaBatches, solution: Solution, progress_bar: ProgressBar
) -> Solution:
    """Solve again from the first λ that ended `MAX_SUPPORT`. Its batch may have overflowed only as a whole."""
    first_row = int(np.argmax(solution.status == Status.MAX_SUPPORT))
    if first_row:
        problem = problem.replace(x0=jax.tree.map(lambda rows: rows[first_row - 1], solution._iterate).to_dense())
    lams = batches.lams.reshape(-1, 1)
    remaining_count: Any = np.int32(int(batches.batch_count) * batches.lams.shape[1] - first_row)
    tail = solve_eagerly(problem, LambdaBatches(np.roll(lams, -first_row), remaining_count), progress_bar)  # type: ignore[arg-type]
    capacity = max(part._iterate.indices.shape[1] for part in (solution, tail))  # type: ignore[union-attr]
    parts = [pad_solution(part, capacity) for part in (solution, tail)]
    return jax.tree.map(lambda head, tail: np.concatenate([head[:first_row], tail[: len(lams) - first_row]]), *parts)


def solve_eagerly(problem: Problem, batches: LambdaBatches | None, progress_bar: ProgressBar) -> Solution:
    """Return a solution with one row for each λ of `batches`, or one row for the penalty as it is."""
    batch_size = 1 if batches is None else batches.lams.shape[1]
    if schedule := _compute_schedule(problem, batch_size):
        path = _run_working_sets(problem, batches, schedule, batch_size, progress_bar)
        if not path.state.is_running:
            solution = path.to_solution(problem)
            if batches is None or batch_size == 1 or not np.any(path.state.stats.status == Status.MAX_SUPPORT):
                return solution
            return _retry_without_batches(problem, batches, solution, progress_bar)
        full_path: Any = path.replace(state=path.state.to_full_state(problem.get_spec()))
        full_path = full_path.densify_solutions(problem.is_symmetric)
    else:
        state = FullState.create_initial(problem, to_host(problem.get_initial_point()), batch_size)
        full_path = PathState.create(problem, batches, state, stores_solutions=batches is not None)
    loop = DeviceLoop(problem, batches)
    while full_path.state.is_running:
        full_path = loop.advance_on_all_coordinates(full_path)
        _report_pause(full_path, progress_bar)
    return full_path.to_solution(problem)
