"""Selection of the eager or the traced driver, and attachment of the implicit derivative."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from proxjax.core.solution import Solution
from proxjax.solvers.eager_driver import solve_eagerly
from proxjax.solvers.implicit_diff import compute_tangents
from proxjax.solvers.objective import Objective
from proxjax.solvers.path_loop import LambdaBatches
from proxjax.solvers.problem import Problem
from proxjax.solvers.results import densify_solution
from proxjax.solvers.traced_driver import solve_traced
from proxjax.solvers.working_set.capacity import TINY_HOST_CAPACITY
from proxjax.utils.blas_threads import limit_blas_threads
from proxjax.utils.buckets import round_up_to_bucket
from proxjax.utils.control_flow import serialize_vmap_on_cpu
from proxjax.utils.progress import ProgressBar
from proxjax.utils.sharding import jit_replicated
from proxjax.utils.tracing import get_array_namespace, is_traced, is_under_jit
from proxjax.utils.tree_math import count_values

# A step on fewer values than this is all overhead, so a small problem solves more λ together.
_MIN_VALUES_PER_STEP = 512
# On host data, the second-order solver takes the λ of a batch in sequence, so a long batch only saves KKT checks.
_HOST_BATCH_SIZE = 20
# On tiny host data, the calls cost more than the solves, so a default grid takes only two batches.
_TINY_HOST_BATCH_SIZE = 50
# On host data up to this size, a path gains less from BLAS threads than its subproblems lose while these spin.
_MAX_SINGLE_THREAD_VALUES = 2**21


def _get_batch_size(problem: Problem, lambda_count: int) -> int:
    batch_size = problem.objective.f.working_set_config.path_batch_size if problem.max_capacity else 1
    if batch_size == 1:
        return 1
    value_count = math.prod(problem.get_spec().shape)
    if problem.is_on_host:  # Each batch size is a program, so it must not follow the data or the grid.
        if not problem.objective.g.is_model_exact:
            return batch_size
        return _TINY_HOST_BATCH_SIZE if value_count <= TINY_HOST_CAPACITY else _HOST_BATCH_SIZE
    batch_size = max(batch_size, _MIN_VALUES_PER_STEP // value_count)
    return min(batch_size, round_up_to_bucket(lambda_count, significant_bits=1))


@jit_replicated
def _precompute_loss(objective: Objective) -> Objective:
    return objective.replace(f=objective.f.precompute())


def _run_driver(driver: Callable[[Problem, LambdaBatches | None], Solution], problem: Problem, lams: Any) -> Solution:
    """Run `driver` on batches of decreasing λ, and return the rows in the order of `lams`."""
    # FISTA on all coordinates would compute a Gram matrix again after each pause, and working sets for each batch.
    reuses_gram = problem.allows_full_fallback and (lams is not None or not problem.max_capacity)
    if reuses_gram and not problem.is_on_host and problem.objective.f.is_gram_preferred:
        problem = problem.replace(objective=_precompute_loss(problem.objective))
    if lams is None:
        return driver(problem, None)
    xp = get_array_namespace(lams)
    batch_size = _get_batch_size(problem, len(lams))
    order = xp.argsort(-lams, stable=True)
    batch_count = math.ceil(len(lams) / batch_size)
    # Eager paths of similar lengths share a compiled program.
    padded_batch_count = round_up_to_bucket(batch_count, significant_bits=1) if xp is np else batch_count
    positions = np.minimum(np.arange(padded_batch_count * batch_size), len(lams) - 1)
    count: Any = np.int32(batch_count)
    solution = driver(problem, LambdaBatches(lams[order[positions]].reshape(-1, batch_size), count))
    inverse_order = xp.argsort(order)
    return jax.tree.map(lambda leaf: leaf[inverse_order], solution)


@jax.jit
def _solve_under_trace(problem: Problem, lams: Array | None) -> Solution:
    return serialize_vmap_on_cpu(lambda: _run_driver(solve_traced, problem, lams))


def _solve_without_derivative(problem: Problem, lams: Any, progress: bool = False) -> Solution:
    fingerprint = problem.objective.fingerprint
    has_closure_tracers = fingerprint is not None and fingerprint.has_tracers
    if not problem.is_on_host and (is_traced((problem, lams)) or is_under_jit() or has_closure_tracers):
        return _solve_under_trace(problem, lams)
    lams = None if lams is None else np.asarray(lams)
    is_small_path = (
        problem.is_on_host and np.size(lams) > 1 and count_values(problem.objective) <= _MAX_SINGLE_THREAD_VALUES
    )
    with (
        limit_blas_threads(1) if is_small_path else contextlib.nullcontext(),
        ProgressBar("Computing the path", " lam", np.size(lams), enabled=progress) as progress_bar,
    ):
        return _run_driver(functools.partial(solve_eagerly, progress_bar=progress_bar), problem, lams)


@jax.custom_jvp
def _solve_with_implicit_diff(problem: Problem, lams: Array | None) -> Solution:
    solution = _solve_without_derivative(problem, lams)
    return densify_solution(solution, problem.is_symmetric) if problem.allows_full_fallback else solution


def _compute_jvp(primals: tuple[Problem, Array | None], tangents: tuple[Problem, Any]) -> tuple[Solution, Solution]:
    problem, lams = primals
    solution = _solve_with_implicit_diff(problem, lams)
    zero_tangents = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype if leaf.dtype.kind == "f" else jax.dtypes.float0), solution
    )
    # x0 and the stopping criteria do not move a solution. Omitting zero tangents saves passes over X.
    leaf_tangents = {
        index: tangent
        for index, tangent in enumerate(jax.tree.leaves((tangents[1], tangents[0].objective)))
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }
    if not leaf_tangents:
        return solution, zero_tangents
    values, objective = compute_tangents(problem.replace(x0=None), lams, leaf_tangents, solution)
    return solution, zero_tangents.replace(_iterate=zero_tangents._iterate.replace(values=values), objective=objective)


_solve_with_implicit_diff.defjvp(_compute_jvp, symbolic_zeros=True)


def solve_lambdas(problem: Problem, lams: Any, progress: bool = False) -> Solution:
    """Return a solution with one row for each of `lams`, or one row for the penalty as it is if `lams` is None."""
    if not problem.is_on_host and is_traced((problem, lams)):
        solution = _solve_with_implicit_diff(problem, lams)
    else:
        solution = _solve_without_derivative(problem, lams, progress)
    if not problem.needs_splitting:
        return solution
    point: Any = solution._iterate.values
    return solution.replace(_iterate=solution._iterate.replace(values=point.variable.x))


def solve_problem(problem: Problem) -> Solution:
    """Return the solution for the penalty as it is."""
    return jax.tree.map(lambda rows: rows[0], solve_lambdas(problem, None))
