"""The working-set loop on host data. It compiles only the subproblem, whose shapes do not follow the data."""

from typing import Any

import numpy as np

from proxjax.core.host_operator import HostOperator
from proxjax.linalg.iterates import EMPTY_INDEX
from proxjax.solvers.path_loop import LambdaBatches, PathState
from proxjax.solvers.problem import Problem
from proxjax.solvers.restricted_problem import build_restricted_problem
from proxjax.solvers.working_set.capacity import get_max_support_size
from proxjax.solvers.working_set.host_kkt_check import check_kkt_on_host
from proxjax.solvers.working_set.iteration import mark_max_support
from proxjax.solvers.working_set.solver_plan import plan_solvers
from proxjax.solvers.working_set.state import WorkingSetState
from proxjax.solvers.working_set.subproblem import solve_subproblem
from proxjax.utils.compilation_cache import CachedProgram

_solve_subproblem = CachedProgram(solve_subproblem)


def _include_all_coordinates(problem: Problem, state: WorkingSetState) -> WorkingSetState:
    """Fill a working set that has an entry for every coordinate, which needs no pass over the data."""
    indices = np.array(state.indices)
    is_unused = indices[:, 0] == EMPTY_INDEX
    is_missing = problem.get_spec().create_coordinate_mask()
    is_missing[tuple(indices[~is_unused].T)] = False
    missing_indices = np.argwhere(is_missing)
    indices[np.flatnonzero(is_unused)[: len(missing_indices)]] = missing_indices
    return state._replace(indices=indices, needs_solve=np.True_)  # type: ignore[arg-type]


class HostLoop:
    """The iterations of one solve, with the methods of `DeviceLoop`."""

    def __init__(self, problem: Problem, batches: LambdaBatches | None) -> None:
        self._problem = problem
        self._batches = batches
        self._operator: HostOperator = problem.objective.f.create_host_operator()

    def _get_usable_capacity(self, state: WorkingSetState) -> int:
        """Return the capacity, or less if the last one was rounded up beyond what `max_support` allows."""
        problem = self._problem
        return state.capacity if problem.allows_full_fallback else min(state.capacity, problem.max_capacity)

    def _solve_subproblem(self, lams: Any, state: WorkingSetState) -> WorkingSetState:
        problem = self._problem
        indices: Any = state.indices
        restricted = build_restricted_problem(problem.objective, self._operator.restrict_to_indices(indices), indices)
        coordinate_count = problem.get_spec().coordinate_count
        plan = plan_solvers(
            restricted, state.lambda_states.values, coordinate_count, bool(state.needs_both_solvers), is_on_host=True
        )
        capacity = self._get_usable_capacity(state)
        max_support_size: Any = np.int32(get_max_support_size(capacity, coordinate_count))
        result = _solve_subproblem(restricted, plan, problem.criteria, max_support_size, lams, state)
        return result._replace(indices=indices)  # The operator recognizes this array, and so its cached columns.

    def _check_kkt(self, lams: Any, state: WorkingSetState) -> WorkingSetState:
        problem = self._problem
        g, capacity = problem.objective.g, self._get_usable_capacity(state)
        return check_kkt_on_host(self._operator, g, problem.get_spec(), problem.criteria, lams, state, capacity)

    def advance(self, path: PathState[WorkingSetState]) -> PathState[WorkingSetState]:
        """Run one iteration, and start the next batch if it ends the current one."""
        state = path.state
        lams = path.get_lams(self._batches)
        if not state.needs_solve and self._get_usable_capacity(state) >= self._problem.get_spec().coordinate_count:
            state = _include_all_coordinates(self._problem, state)
        if state.needs_solve:
            state = self._solve_subproblem(lams, state)
        if not state.needs_capacity:
            state = self._check_kkt(lams, state)
        return path.update_state(state) if state.is_running else path.end_batch(self._problem, self._batches, state)

    def stop(self, path: PathState[WorkingSetState]) -> PathState[WorkingSetState]:
        """End a path whose support exceeds the last capacity."""
        state = self._check_kkt(path.get_lams(self._batches), path.state)
        return path.record_state(self._problem, mark_max_support(state))
