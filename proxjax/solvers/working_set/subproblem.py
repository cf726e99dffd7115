"""The solve of a batch of λ on its working set, and the decision whether that set is large enough."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.solvers.restricted_problem import RestrictedProblem
from proxjax.solvers.stopping import (
    RUNNING,
    StoppingCriteria,
)
from proxjax.solvers.working_set.first_order import solve_lambda
from proxjax.solvers.working_set.kkt_check import compute_scores
from proxjax.solvers.working_set.second_order import solve_by_second_order
from proxjax.solvers.working_set.solver_plan import SolverPlan
from proxjax.solvers.working_set.state import LambdaState, WorkingSetState
from proxjax.utils import tree_math
from proxjax.utils.control_flow import map_batch, run_if

# A subproblem counts as solved if its residual is below this fraction of the outer residual.
_INNER_OUTER_RATIO = 0.1
# Between Newton steps on groups, FISTA only has to make groups zero or nonzero, which takes this many steps.
_INTERLEAVED_FISTA_STEP_COUNT = 32


def _compute_support_mask(problem: RestrictedProblem, lams: Array | None, states: LambdaState) -> Array:
    """Return the entries that are nonzero for some λ, or that belong to a group with a nonzero member."""

    def compute_lambda_mask(lam: Array | None, values: Array) -> Array:
        is_nonzero = jnp.any(values != 0, axis=tuple(range(1, values.ndim)))
        scores = compute_scores(problem.get_penalty(lam), jnp.zeros_like(values), is_nonzero)
        return is_nonzero | (tree_math.reduce_max(scores, 1) == jnp.inf)

    return jnp.any(map_batch(compute_lambda_mask, lams, states.values), axis=0)


def _is_blocked(criteria: StoppingCriteria, old: WorkingSetState, new: WorkingSetState) -> Array:
    """Return whether violators entered a solved working set and all stayed zero, as when a group does not fit."""
    kkt = old.lambda_states.kkt
    max_inner_residual = jnp.maximum(_INNER_OUTER_RATIO * kkt.outer_residual, criteria.tol)
    was_solved = kkt.is_solved & (kkt.is_stalled | (kkt.inner_residual <= max_inner_residual))
    has_pending_violator = (old.stats.status == RUNNING) & was_solved & (kkt.outer_residual > criteria.tol)
    is_step_accepted = new.lambda_states.damping <= old.lambda_states.damping
    return jnp.any(has_pending_violator & is_step_accepted) & ~jnp.any(new.support_mask & ~old.support_mask)


def _can_step(criteria: StoppingCriteria, states: LambdaState) -> Array:
    return (states.stats.status == RUNNING) & (states.stats.n_iter < criteria.max_iter)


def _is_unfinished(criteria: StoppingCriteria, states: LambdaState) -> Array:
    """Return the mask of the λ that need, and may take, more steps on this working set."""
    is_unconverged = ~states.kkt.is_solved | ((states.kkt.inner_residual > criteria.tol) & ~states.kkt.is_stalled)
    return _can_step(criteria, states) & is_unconverged


@jax.jit
def solve_subproblem(
    problem: RestrictedProblem,
    plan: SolverPlan,
    criteria: StoppingCriteria,
    max_support_size: Array,
    lams: Array | None,
    state: WorkingSetState,
) -> WorkingSetState:
    """Solve each running λ on the working set, and set `needs_capacity` if the working set is too small."""
    max_step_count = plan.get_fista_step_limit(criteria.max_iter) if plan.has_second_order else criteria.max_iter
    if not problem.g.is_model_exact:
        max_step_count = jnp.where(
            state.needs_both_solvers, jnp.minimum(max_step_count, _INTERLEAVED_FISTA_STEP_COUNT), max_step_count
        )
    run_second_order = functools.partial(solve_by_second_order, problem, plan.tableau_dimension, criteria, lams)
    run_fista = functools.partial(map_batch, functools.partial(solve_lambda, problem, criteria, max_step_count), lams)

    def conclude(old: WorkingSetState, states: LambdaState) -> WorkingSetState:
        new = old._replace(lambda_states=states, support_mask=_compute_support_mask(problem, lams, states))
        is_too_small = (jnp.sum(new.support_mask) > max_support_size) | _is_blocked(criteria, old, new)
        needs_capacity = is_too_small & jnp.any(_can_step(criteria, states))
        is_unfinished = _is_unfinished(criteria, states)
        if plan.starts_with_second_order:
            needs_other_solver = jnp.any(is_unfinished)
        else:
            needs_other_solver = plan.has_second_order & jnp.any(
                is_unfinished & (states.stats.n_iter >= max_step_count)
            )
        # While no violator is known outside the working set, further Newton steps need no KKT check.
        has_no_violator = jnp.all(states.kkt.outer_residual <= criteria.tol)
        return new._replace(
            needs_capacity=needs_capacity,
            needs_both_solvers=old.needs_both_solvers | needs_other_solver,
            needs_solve=jnp.any(is_unfinished) & has_no_violator & ~needs_capacity & ~needs_other_solver,
        )

    if plan.starts_with_second_order:
        states = run_second_order(state.lambda_states)
        if plan.compiles_both_solvers:
            states = run_if(jnp.any(_is_unfinished(criteria, states)), run_fista, states)
        return conclude(state, states)

    def run_solvers(old: WorkingSetState) -> WorkingSetState:
        states = old.lambda_states
        if plan.has_second_order and plan.compiles_both_solvers:
            states = run_if(old.needs_both_solvers, run_second_order, states)
        return conclude(old, run_fista(states))

    if not problem.f.is_model_approximate:
        return run_solvers(state)
    return lax.while_loop(lambda state: state.needs_solve, run_solvers, state)
