"""The driver of traced calls: one program with a `lax.while_loop` for each capacity, and no host callback."""

import functools

from proxjax.core.solution import Solution
from proxjax.solvers.full_problem import FullState
from proxjax.solvers.path_loop import LambdaBatches, PathState, run_at_capacity, run_on_all_coordinates, stop_path
from proxjax.solvers.problem import Problem
from proxjax.solvers.working_set import capacity
from proxjax.solvers.working_set.state import WorkingSetState, count_support
from proxjax.utils import tree_math
from proxjax.utils.control_flow import run_if


def _compute_schedule(problem: Problem, batch_size: int) -> tuple[int, ...]:
    min_capacity = problem.objective.f.working_set_config.min_capacity
    if not problem.allows_full_fallback:
        return capacity.compute_eager_schedule(problem.max_capacity, min_capacity, batch_size)
    return capacity.compute_traced_schedule(problem.max_capacity, min_capacity, problem.get_spec().coordinate_count)


def _run_working_sets(problem: Problem, batches: LambdaBatches | None, batch_size: int) -> PathState[WorkingSetState]:
    """Run every capacity in turn. The loop of a capacity that is not needed takes no iteration."""
    spec = problem.get_spec()
    first_capacity, *later_capacities = _compute_schedule(problem, batch_size)
    path = PathState.create(problem, batches, WorkingSetState.create(problem.x0, spec, first_capacity, batch_size))
    path = run_at_capacity(problem, batches, path, None)
    for size in later_capacities:
        state = path.state.pad_to_capacity(size)
        if problem.x0 is not None:
            max_support_size = capacity.get_max_support_size(path.state.capacity, spec.coordinate_count)
            has_not_started = count_support(problem.x0, spec) > max_support_size
            state = tree_math.where(has_not_started, WorkingSetState.create(problem.x0, spec, size, batch_size), state)
        path = run_at_capacity(problem, batches, path.replace(state=state).pad_solutions(size), None)
    return path


def _densify_path(problem: Problem, path: PathState[WorkingSetState], batch_size: int) -> PathState[FullState]:
    state = path.state.to_full_state(problem.get_spec())
    if problem.x0 is not None:
        is_truncated = count_support(problem.x0, problem.get_spec()) > path.state.capacity
        state = tree_math.where(is_truncated, FullState.create(problem.x0, batch_size), state)
    return PathState(state, path.batch_index, path.solutions, path.history).densify_solutions(problem.is_symmetric)


def solve_traced(problem: Problem, batches: LambdaBatches | None) -> Solution:
    """Return a solution with one row for each λ of `batches`, or one row for the penalty as it is."""
    batch_size = 1 if batches is None else batches.lams.shape[1]
    if not problem.max_capacity:
        state = FullState.create_initial(problem, problem.get_initial_point(), batch_size)
        full_path = PathState.create(problem, batches, state)
        return run_on_all_coordinates(problem, batches, full_path).to_solution(problem)
    path = _run_working_sets(problem, batches, batch_size)
    if problem.allows_full_fallback:
        return run_on_all_coordinates(problem, batches, _densify_path(problem, path, batch_size)).to_solution(problem)
    return run_if(path.state.is_running, functools.partial(stop_path, problem, batches), path).to_solution(problem)
