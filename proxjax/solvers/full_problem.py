"""Solves on all coordinates: by FISTA, which is also the fallback of the working-set method, or by splitting."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.solution import Solution
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.iterates import DenseIterate
from proxjax.solvers import fista
from proxjax.solvers.problem import Problem
from proxjax.solvers.results import Flag, SolveStats, build_solution, init_stats, repeat_leaves
from proxjax.solvers.splitting import augmented_lagrangian
from proxjax.solvers.splitting.augmented_lagrangian import SplittingState
from proxjax.solvers.splitting.split_problem import PrimalDualPoint, SplitProblem
from proxjax.utils import tree_math
from proxjax.utils.control_flow import map_batch
from proxjax.utils.pytree import Tree
from proxjax.utils.sharding import jit_replicated

type Checkpoint = fista.Checkpoint | SplittingState


class FullState(NamedTuple):
    """The state of a batch of λ with all coordinates stored. Each field but the flag has a leading batch axis.

    For the splitting solver, `x` is a `PrimalDualPoint`.
    """

    x: Tree
    step_multiplier: Array
    stats: SolveStats
    is_running: Flag

    def warm_start(self, lams: Array, next_lams: Array) -> Self:
        """Return the state from which the next batch starts: every λ at the last solution."""
        x = jax.tree.map(lambda leaf: leaf[-1], self.x)
        return type(self).create(x, len(next_lams), fista.carry_step_multiplier(self.step_multiplier[-1]))

    @classmethod
    def create(cls, x: Tree, batch_size: int, step_multiplier: Array | None = None) -> Self:
        """Create the state with every λ at `x`."""
        dtype = tree_math.get_dtype(x)
        multiplier = dtype.type(fista.INITIAL_STEP_MULTIPLIER) if step_multiplier is None else step_multiplier
        return cls(
            x=repeat_leaves(x, batch_size),
            step_multiplier=repeat_leaves(multiplier, batch_size),
            stats=init_stats(batch_size, dtype),
            is_running=np.True_,
        )

    @classmethod
    def create_initial(cls, problem: Problem, x: Tree, batch_size: int) -> Self:
        """Create the state in which `problem` starts from the variable `x`."""
        if problem.needs_splitting:
            shapes = _create_primal_dual_point.eval_shape(problem.without_driver_options(), x)
            point = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
            x = point._replace(variable=point.variable._replace(x=x))
        return cls.create(x, batch_size)

    def to_solution(self, problem: Problem) -> Solution:
        """Return the solution of the batch."""
        x = self.x.variable.x if problem.needs_splitting else self.x
        entry_count = sum(leaf[0].size for leaf in jax.tree.leaves(x))
        coordinate_count = problem.spec.coordinate_count if problem.spec else entry_count
        return build_solution(DenseIterate(self.x, problem.is_symmetric), self.stats, coordinate_count)


@jax.jit
def _create_primal_dual_point(problem: Problem, x: Tree) -> PrimalDualPoint:
    split_problem = SplitProblem.create(problem.objective.f, problem.objective.g, x, problem.is_symmetric)
    return augmented_lagrangian.create_state(split_problem, x, jnp.int32(0)).to_point(split_problem)


class _FistaMethod(NamedTuple):
    """FISTA for one λ. `f` is the precomputed loss, and each `state` is one row of a `FullState`."""

    problem: Problem
    f: SolverLoss

    def create_checkpoint(self, lam: Array | None, state: FullState) -> fista.Checkpoint:
        g, criteria = self.problem.objective.get_penalty(lam), self.problem.criteria
        return fista.create_checkpoint(self.f, g, state.x, criteria, state.stats.n_iter, state.step_multiplier)

    def resume(
        self, lam: Array | None, checkpoint: fista.Checkpoint, step_count: Array
    ) -> tuple[FullState, Checkpoint]:
        g, pause_iter = self.problem.objective.get_penalty(lam), checkpoint.result.state.n_iter + step_count
        checkpoint = fista.resume(self.f, g, self.problem.criteria, checkpoint, pause_iter)
        return self._to_state(checkpoint.result, checkpoint.is_running), checkpoint

    def solve(self, lam: Array | None, state: FullState) -> FullState:
        g, criteria = self.problem.objective.get_penalty(lam), self.problem.criteria
        result = fista.minimize(self.f, g, state.x, criteria, state.stats.n_iter, state.step_multiplier)
        return self._to_state(result, np.False_)

    @staticmethod
    def _to_state(result: fista.FistaResult, is_running: Flag) -> FullState:
        final, multiplier = result.state, result.state.step_size.multiplier
        inverse_steps = jax.tree.map(jnp.reciprocal, result.preconditioner.compute_step(multiplier))
        stats = SolveStats(
            status=final.status,
            residual=final.residual,
            objective=final.point.objective,
            n_iter=final.n_iter,
            step=1 / tree_math.max_abs(inverse_steps),
        )
        return FullState(x=final.point.x, step_multiplier=multiplier, stats=stats, is_running=is_running)


class _SplittingMethod(NamedTuple):
    """The splitting solver, with the methods of `_FistaMethod`."""

    problem: Problem
    f: SolverLoss

    def _split(self, lam: Array | None, x: Tree) -> SplitProblem:
        return SplitProblem.create(self.f, self.problem.objective.get_penalty(lam), x, self.problem.is_symmetric)

    def create_checkpoint(self, lam: Array | None, state: FullState) -> SplittingState:
        x = state.x.variable.x
        return augmented_lagrangian.create_state(self._split(lam, x), x, state.stats.n_iter)

    def resume(self, lam: Array | None, checkpoint: SplittingState, step_count: Array) -> tuple[FullState, Checkpoint]:
        split_problem = self._split(lam, checkpoint.iterate.variable.x)
        pause_iter = checkpoint.stats.n_iter + step_count
        checkpoint = augmented_lagrangian.resume(split_problem, self.problem.criteria, checkpoint, pause_iter)
        stats = checkpoint.stats
        return FullState(checkpoint.to_point(split_problem), stats.step, stats, checkpoint.is_running), checkpoint

    def solve(self, lam: Array | None, state: FullState) -> FullState:
        return self.resume(lam, self.create_checkpoint(lam, state), self.problem.criteria.max_iter)[0]


def _select_method(problem: Problem) -> _FistaMethod | _SplittingMethod:
    return (_SplittingMethod if problem.needs_splitting else _FistaMethod)(problem, problem.objective.f.precompute())


def _map_rows(function: Callable[[Array | None, FullState], Any], lams: Array | None, state: FullState) -> Any:
    """Map `function` over the λ of a batch, without the flag that they share."""
    return map_batch(function, lams, state._replace(is_running=None))  # type: ignore[arg-type]


def _merge_flags(state: FullState) -> FullState:
    return state._replace(is_running=jnp.any(state.is_running))


def solve_full_problem(problem: Problem, lams: Array | None, state: FullState) -> FullState:
    """Solve on all coordinates for each λ of the batch."""
    return _merge_flags(_map_rows(_select_method(problem).solve, lams, state))


@jit_replicated
def create_checkpoints(problem: Problem, lams: Array | None, state: FullState) -> Checkpoint:
    """Return the checkpoint of each λ of a batch that has not begun."""
    return _map_rows(_select_method(problem).create_checkpoint, lams, state)


def resume_full_problem(
    problem: Problem, lams: Array | None, checkpoints: Checkpoint, step_count: Array
) -> tuple[FullState, Checkpoint]:
    """Do what `solve_full_problem` does, from `checkpoints`, but pause after about `step_count` steps."""
    method = _select_method(problem)
    state, checkpoints = map_batch(lambda lam, row: method.resume(lam, row, step_count), lams, checkpoints)
    return _merge_flags(state), checkpoints


def create_idle_checkpoints(problem: Problem, lams: Array | None, state: FullState) -> Checkpoint:
    """Return checkpoints of the right shapes that are not running, without compiling anything."""
    shapes = create_checkpoints.eval_shape(problem, lams, state)  # type: ignore[attr-defined]
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
