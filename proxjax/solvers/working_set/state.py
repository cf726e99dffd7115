"""The state of the working-set method, and its transitions between capacities and between batches of λ.

A concrete state is manipulated in NumPy, because each JAX operation would be compiled by itself.
"""

from typing import NamedTuple, Self

import numpy as np
from jax import Array

from proxjax.core.solution import Solution
from proxjax.linalg.iterates import EMPTY_INDEX, SparseIterate, VariableSpec, compute_support_mask, pad_axis
from proxjax.solvers import fista
from proxjax.solvers.full_problem import FullState
from proxjax.solvers.problem import Problem
from proxjax.solvers.results import Flag, SolveStats, build_solution, init_stats, repeat_leaves
from proxjax.solvers.stopping import CONVERGED
from proxjax.solvers.working_set.capacity import get_max_support_size
from proxjax.utils.tree_math import expand_trailing_dims


class KKTInfo(NamedTuple):
    """What is known about the optimality of one λ. Both residuals are relative, as in `stopping`.

    Attributes:
        is_solved: Whether a subproblem has been solved, so that `inner_residual` is meaningful.
        inner_residual: The residual over the working set.
        outer_residual: The residual over all other coordinates, at the last KKT check.
        is_stalled: Whether rounding error prevents a smaller `inner_residual`.
        has_overflow: Whether the last KKT check found more violators than the working set could take.
    """

    is_solved: Array
    inner_residual: Array
    outer_residual: Array
    is_stalled: Array
    has_overflow: Array


class LambdaState(NamedTuple):
    """The state of one λ. In a `WorkingSetState`, each leaf has a leading axis over the batch.

    Attributes:
        values: The coordinates in the working set, of shape (capacity, *block_shape).
        step_multiplier: FISTA's last step size, as a multiple of the inverse curvature.
        damping: The damping of the next Newton step.
    """

    values: Array
    step_multiplier: Array
    damping: Array
    kkt: KKTInfo
    stats: SolveStats


def _init_lambda_states(values: Array, step_multiplier: Array) -> LambdaState:
    batch_size = len(values)
    zeros = np.zeros(batch_size, values.dtype)
    flags = np.zeros(batch_size, bool)
    kkt = KKTInfo(is_solved=flags, inner_residual=zeros, outer_residual=zeros, is_stalled=flags, has_overflow=flags)  # type: ignore[arg-type]
    return LambdaState(
        values=values,
        step_multiplier=repeat_leaves(step_multiplier, batch_size),
        damping=zeros,  # type: ignore[arg-type]
        kkt=kkt,
        stats=init_stats(batch_size, values.dtype),
    )


class WorkingSetState(NamedTuple):
    """The state of a batch of λ that share one working set.

    Attributes:
        indices: The coordinates in the working set, of shape (capacity, index_ndim).
        support_mask: The entries that some λ needs, and that violators therefore cannot replace.
        is_running: Whether some λ has not ended.
        needs_solve: Whether a KKT check has filled the working set, so that a subproblem is next.
        needs_capacity: Whether the working set is too small to continue.
        needs_both_solvers: Whether one solver was not enough, so that later subproblems get Newton steps, then FISTA.
    """

    indices: Array
    support_mask: Array
    lambda_states: LambdaState
    is_running: Flag
    needs_solve: Flag
    needs_capacity: Flag
    needs_both_solvers: Flag

    @classmethod
    def create(cls, x0: Array | None, spec: VariableSpec, capacity: int, batch_size: int) -> Self:
        """Create the state with every λ at `x0`, or at zero. A support above `capacity` is truncated."""
        iterate = SparseIterate.zeros(spec, capacity) if x0 is None else SparseIterate.from_dense(x0, spec, capacity)
        step_multiplier = spec.dtype.type(fista.INITIAL_STEP_MULTIPLIER)
        return cls(
            indices=iterate.indices,
            support_mask=iterate.indices[:, 0] != EMPTY_INDEX,
            lambda_states=_init_lambda_states(repeat_leaves(iterate.values, batch_size), step_multiplier),
            is_running=np.True_,
            needs_solve=np.False_,
            needs_capacity=count_support(x0, spec) > get_max_support_size(capacity, spec.coordinate_count),
            needs_both_solvers=np.False_,
        )

    @property
    def capacity(self) -> int:
        """The number of entries of the working set."""
        return len(self.indices)

    @property
    def stats(self) -> SolveStats:
        """The statistics of each λ."""
        return self.lambda_states.stats

    def pad_to_capacity(self, capacity: int) -> Self:
        """Return the state in a larger working set, whose new entries the next KKT check fills."""
        return self._replace(
            indices=pad_axis(self.indices, 0, capacity, EMPTY_INDEX),
            support_mask=pad_axis(self.support_mask, 0, capacity, False),
            lambda_states=self.lambda_states._replace(values=pad_axis(self.lambda_states.values, 1, capacity, 0)),
            needs_solve=np.False_,
            needs_capacity=np.False_,
        )

    def warm_start(self, lams: Array, next_lams: Array) -> Self:
        """Return the state from which the next batch starts. The last KKT check has filled its working set."""
        previous_values = self.lambda_states.values
        xp = previous_values.__array_namespace__()
        values = repeat_leaves(previous_values[-1], len(next_lams))
        if len(lams) > 1:
            # A path is smooth between changes of the support, so extrapolate linearly, but not through zero.
            spacing = lams[-1] - lams[-2]
            is_smooth = (spacing < 0) & xp.all(self.stats.status[-2:] == CONVERGED)
            factors = xp.minimum((next_lams - lams[-1]) / xp.where(is_smooth, spacing, np.inf), 2 * len(lams))
            slope = previous_values[-1] - previous_values[-2]
            extrapolated = values + expand_trailing_dims(factors, values.ndim) * slope[None]
            values = xp.where(extrapolated * xp.sign(values) > 0, extrapolated, 0)
        step_multiplier = fista.carry_step_multiplier(self.lambda_states.step_multiplier[-1])
        lambda_states = _init_lambda_states(values, step_multiplier)
        return self._replace(lambda_states=lambda_states, is_running=np.True_, needs_solve=np.True_)

    def to_iterate(self, spec: VariableSpec) -> SparseIterate:
        """Return the iterate of each λ."""
        values = self.lambda_states.values
        return SparseIterate(repeat_leaves(self.indices, len(values)), values, spec)

    def to_full_state(self, spec: VariableSpec) -> FullState:
        """Return the state for FISTA on all coordinates."""
        return FullState(
            x=self.to_iterate(spec).to_dense(),
            step_multiplier=self.lambda_states.step_multiplier,
            stats=self.stats,
            is_running=self.is_running,
        )

    def to_solution(self, problem: Problem) -> Solution:
        """Return the solution of the batch."""
        working_set_size = (self.indices[:, 0] != EMPTY_INDEX).sum()
        return build_solution(self.to_iterate(problem.get_spec()), self.stats, working_set_size)


def count_support(x0: Array | None, spec: VariableSpec) -> Array:
    """Return the number of nonzero coordinates of the initial point."""
    return np.int32(0) if x0 is None else compute_support_mask(x0, spec).sum()  # type: ignore[return-value]
