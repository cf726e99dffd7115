"""The compiled loops that both drivers call. Each solves batch after batch of λ without returning to the host."""

import functools
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array, lax

from proxjax.core.history import History
from proxjax.core.solution import Solution
from proxjax.linalg.iterates import SparseIterate
from proxjax.solvers.full_problem import (
    Checkpoint,
    FullState,
    create_checkpoints,
    create_idle_checkpoints,
    resume_full_problem,
    solve_full_problem,
)
from proxjax.solvers.problem import Problem
from proxjax.solvers.results import Flag, densify_solution, finalize_solution, mark_unattempted, repeat_leaves
from proxjax.solvers.stopping import is_fatal
from proxjax.solvers.working_set.iteration import can_iterate, run_iteration, stop_at_max_support
from proxjax.solvers.working_set.state import WorkingSetState
from proxjax.utils import tree_math
from proxjax.utils.pytree import Pytree
from proxjax.utils.sharding import jit_replicated
from proxjax.utils.tracing import is_traced


class LambdaBatches(NamedTuple):
    """Decreasing values of λ, of shape (batches, batch_size). Only the first `batch_count` are solved."""

    lams: Array
    batch_count: Array


class PathState[S: (WorkingSetState, FullState)](Pytree):
    """The state of the current batch, its index, and the solutions of all batches along a leading axis.

    A single solve is one batch with no λ of its own. An eager one stores no solutions, because the driver can read
    the final state, and each array that enters or leaves a compiled call costs time.
    """

    state: S
    batch_index: Array
    solutions: Solution | None
    history: History | None

    @classmethod
    def create(cls, problem: Problem, batches: LambdaBatches | None, state: S, stores_solutions: bool = True) -> Self:
        """Create a path that starts from `state`, and that stores its solutions in the same format."""
        solutions = None
        if stores_solutions:
            batch_count = 1 if batches is None else len(batches.lams)
            solutions = repeat_leaves(mark_unattempted(state.to_solution(problem)), batch_count)
        history = History._create(problem.dtype) if problem.records_history else None
        return cls(state, np.int32(0), solutions, history)  # type: ignore[arg-type]

    def update_state(self, state: S) -> Self:
        """Make `state` the current one, and add it to the history of a single solve."""
        stats = state.stats
        history = self.history and self.history._append(stats.n_iter[0], stats.objective[0], stats.residual[0])
        return self.replace(state=state, history=history)

    def get_lams(self, batches: LambdaBatches | None) -> Array | None:
        """Return the λ of the current batch."""
        return None if batches is None else batches.lams[self.batch_index]

    def pad_solutions(self, capacity: int) -> Self:
        """Pad the stored solutions to a working set of `capacity`."""
        return self.replace(solutions=self.solutions and pad_solution(self.solutions, capacity))

    def densify_solutions(self, is_symmetric: bool) -> Self:
        """Convert the stored solutions to dense format."""
        return self.replace(solutions=self.solutions and densify_solution(self.solutions, is_symmetric))

    def record_state(self, problem: Problem, state: S) -> Self:
        """Make `state` the current one, and store its solution."""
        if self.solutions is None:
            return self.update_state(state)
        solution = state.to_solution(problem)
        stored_iterate = self.solutions._iterate
        if isinstance(stored_iterate, SparseIterate):
            solution = pad_solution(solution, stored_iterate.indices.shape[-2])
        else:
            solution = densify_solution(solution, problem.is_symmetric)
        solutions = jax.tree.map(functools.partial(_set_row, self.batch_index), self.solutions, solution)
        return self.update_state(state).replace(solutions=solutions)

    def end_batch(self, problem: Problem, batches: LambdaBatches | None, state: S) -> Self:
        """Record `state`, and start the next batch unless `state` is running, is the last or has a fatal status."""
        path = self.record_state(problem, state)
        if batches is None:
            return path
        next_index = path.batch_index + 1
        advances = ~state.is_running & (next_index < batches.batch_count) & ~is_fatal(state.stats.status[-1])
        if not is_traced(advances) and not advances:
            return path
        next_state = state.warm_start(batches.lams[path.batch_index], batches.lams[next_index])
        next_state = tree_math.where(advances, next_state, state) if is_traced(advances) else next_state
        return path.replace(state=next_state, batch_index=path.batch_index + advances)

    def to_solution(self, problem: Problem) -> Solution:
        """Return the final result, with one row for each λ."""
        if self.solutions is None:
            solution = self.state.to_solution(problem)
        else:
            solution = jax.tree.map(lambda a: a.reshape(len(a) * a.shape[1], *a.shape[2:]), self.solutions)
        solution = finalize_solution(solution, self.state.stats.status[-1])
        return solution.replace(history=repeat_leaves(self.history, 1)) if self.history else solution


def _set_row(index: Array, rows: Any, row: Array) -> Array:
    """Return `rows` with one row replaced. A NumPy array, which the driver owns, is updated in place."""
    if not isinstance(rows, np.ndarray):
        return rows.at[index].set(row)
    rows[index] = row
    return rows  # type: ignore[return-value]


def pad_solution(solution: Solution, capacity: int) -> Solution:
    """Pad a solution in coordinate format to a working set of `capacity`."""
    assert isinstance(solution._iterate, SparseIterate)
    return solution.replace(_iterate=solution._iterate.pad_to_capacity(capacity))


@jit_replicated
def run_at_capacity(
    problem: Problem, batches: LambdaBatches | None, path: PathState[WorkingSetState], max_iteration_count: Array | None
) -> PathState[WorkingSetState]:
    """Run the working-set method at the capacity that the state has, for at most `max_iteration_count` iterations."""

    def has_work(carry: tuple[PathState[WorkingSetState], Any]) -> Flag:
        path, remaining_count = carry
        return can_iterate(problem, path.state) & (remaining_count is None or remaining_count > 0)

    def iterate(carry: tuple[PathState[WorkingSetState], Any]) -> tuple[PathState[WorkingSetState], Any]:
        path, remaining_count = carry
        path = path.end_batch(problem, batches, run_iteration(problem, path.get_lams(batches), path.state))
        return path, None if remaining_count is None else remaining_count - 1

    return lax.while_loop(has_work, iterate, (path, max_iteration_count))[0]


@jit_replicated
def run_on_all_coordinates(
    problem: Problem, batches: LambdaBatches | None, path: PathState[FullState]
) -> PathState[FullState]:
    """Solve on all coordinates until the path ends."""
    if problem.records_history:
        checkpoints = create_idle_checkpoints(problem, path.get_lams(batches), path.state)
        no_pause: Any = np.iinfo(np.int32).max
        return resume_on_all_coordinates(problem, batches, path, checkpoints, no_pause)[0]

    def solve_batch(path: PathState[FullState]) -> PathState[FullState]:
        state = solve_full_problem(problem, path.get_lams(batches), path.state)
        return path.end_batch(problem, batches, state)

    return lax.while_loop(lambda path: path.state.is_running, solve_batch, path)


class _PausableState(NamedTuple):
    path: PathState[FullState]
    checkpoints: Checkpoint
    remaining_step_count: Array


@jit_replicated
def resume_on_all_coordinates(
    problem: Problem,
    batches: LambdaBatches | None,
    path: PathState[FullState],
    checkpoints: Checkpoint,
    step_count: Array,
) -> tuple[PathState[FullState], Checkpoint]:
    """Solve on all coordinates for about `step_count` steps. If no checkpoint is running, a batch begins."""

    def resume_batch(carry: _PausableState) -> _PausableState:
        path, checkpoints, remaining_step_count = carry
        lams = path.get_lams(batches)
        initial_checkpoints = create_checkpoints(problem, lams, path.state)
        checkpoints = tree_math.where(checkpoints.is_running.any(), checkpoints, initial_checkpoints)
        steps_to_pause: Any = 1 if problem.records_history else remaining_step_count
        state, checkpoints = resume_full_problem(problem, lams, checkpoints, steps_to_pause)
        remaining_step_count -= 1 + (state.stats.n_iter - path.state.stats.n_iter).max()
        return _PausableState(path.end_batch(problem, batches, state), checkpoints, remaining_step_count)

    def has_work(carry: _PausableState) -> Flag:
        return carry.path.state.is_running & (carry.remaining_step_count > 0)

    return lax.while_loop(has_work, resume_batch, _PausableState(path, checkpoints, step_count))[:2]


@jit_replicated
def stop_path(
    problem: Problem, batches: LambdaBatches | None, path: PathState[WorkingSetState]
) -> PathState[WorkingSetState]:
    """End a path whose support exceeds the last capacity."""
    return path.record_state(problem, stop_at_max_support(problem, path.get_lams(batches), path.state))
