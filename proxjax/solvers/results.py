"""The record of one λ's progress, and its conversion to a `Solution`."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from proxjax.core.solution import Solution
from proxjax.linalg.iterates import DenseIterate, SparseIterate
from proxjax.solvers.stopping import MAX_SUPPORT, NOT_FINITE, RUNNING, is_fatal
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import get_array_namespace
from proxjax.utils.tree_math import expand_trailing_dims

type Flag = Array | np.bool_
"""A scalar Boolean of a state, which a driver sets in NumPy and a compiled loop in JAX."""


class SolveStats(NamedTuple):
    """The attributes of `Solution` that a solve updates. Each has a leading axis over the λ of a batch."""

    status: Array
    residual: Array
    objective: Array
    n_iter: Array
    step: Array


def init_stats(batch_size: int, dtype: np.dtype) -> SolveStats:
    """Create the statistics of solves that have not started."""
    fields = {
        "status": np.full(batch_size, RUNNING),
        "residual": np.full(batch_size, np.inf, dtype),
        "objective": np.full(batch_size, np.inf, dtype),
        "n_iter": np.zeros(batch_size, np.int32),
        "step": np.zeros(batch_size, dtype),
    }
    return SolveStats(**fields)  # type: ignore[arg-type]


def repeat_leaves[T](tree: T, count: int) -> T:
    """Give every leaf a leading axis with `count` copies."""
    xp = get_array_namespace(tree)
    return jax.tree.map(lambda leaf: xp.asarray(leaf)[None].repeat(count, axis=0), tree)


def build_solution(iterate: SparseIterate | DenseIterate, stats: SolveStats, working_set_size: Array | int) -> Solution:
    """Create the solution of a batch, with one row for each λ."""
    sizes = get_array_namespace(stats, working_set_size).full(stats.status.shape, working_set_size, np.int32)
    return Solution(_iterate=iterate, working_set_size=sizes, **stats._asdict())


def densify_solution(solution: Solution, is_symmetric: bool) -> Solution:
    """Return the solution with every coordinate stored."""
    return solution.replace(_iterate=DenseIterate(solution._iterate.to_dense(), is_symmetric))


def mark_unattempted(solution: Solution) -> Solution:
    """Return a solution of the same shapes for λ that were not attempted."""
    stats = init_stats(len(solution.residual), solution.residual.dtype)
    return build_solution(solution._iterate, stats, working_set_size=0)


def finalize_solution(solution: Solution, last_status: Array) -> Solution:
    """Give unattempted rows the status that ended the path, and set the values of all invalid rows to NaN."""
    xp = get_array_namespace(solution)
    ending_status = xp.where(is_fatal(last_status), last_status, MAX_SUPPORT)
    is_unattempted = xp.equal(solution.status, RUNNING)
    is_invalid = is_unattempted | xp.equal(solution.status, NOT_FINITE)
    if xp is np and not is_invalid.any():
        return solution

    def invalidate(values: Array) -> Tree:
        return xp.where(expand_trailing_dims(is_invalid, values.ndim), np.nan, values)

    iterate = solution._iterate.replace(values=jax.tree.map(invalidate, solution._iterate.values))
    return solution.replace(_iterate=iterate, status=xp.where(is_unattempted, ending_status, solution.status))
