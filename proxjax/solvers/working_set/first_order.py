"""FISTA on the subproblem of one λ: directly for a quadratic loss, and otherwise on a damped Newton model."""

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.solvers import fista
from proxjax.solvers.restricted_problem import RestrictedProblem
from proxjax.solvers.stopping import (
    OBJECTIVE_TOLERANCE_EPS,
    RUNNING,
    STALLED,
    StoppingCriteria,
    check_unboundedness,
    compute_residual,
    is_fatal,
)
from proxjax.solvers.working_set.state import LambdaState
from proxjax.utils import tree_math

# While the subproblem is not the final one, its tolerance is this fraction of the residual that remains.
_INNER_TOL_RATIO = 0.01
# The final tolerance is this fraction of `tol`, which leaves a margin for the error of a Newton model.
_FINAL_TOL_RATIO = 0.5
# A subproblem takes at most this many steps, or as many as all earlier ones together. One that converges slowly, or
# has no minimum, may only lack coordinates.
_MIN_STEP_BUDGET = 256
# A rejected Newton step multiplies the damping by this factor, and an accepted one divides it.
_DAMPING_FACTOR = 10.0
_INITIAL_DAMPING = 0.01


def _compute_inner_criteria(
    criteria: StoppingCriteria, max_step_count: Array, state: LambdaState, is_approximate: bool
) -> StoppingCriteria:
    """Return how accurately to solve. An incomplete working set or an approximate model needs no exact solution."""
    kkt = state.kkt
    if is_approximate:
        inner_residual = jnp.where(kkt.is_solved & jnp.isfinite(kkt.inner_residual), kkt.inner_residual, 1)
        remaining_residual = jnp.maximum(kkt.outer_residual, inner_residual)
    else:
        remaining_residual = jnp.where(kkt.has_overflow, kkt.outer_residual, 0)
    n_iter = state.stats.n_iter
    step_budget = jnp.minimum(jnp.maximum(n_iter, _MIN_STEP_BUDGET), max_step_count)
    step_budget = jnp.where(state.stats.status == RUNNING, step_budget, 0)
    return StoppingCriteria(
        tol=jnp.maximum(_FINAL_TOL_RATIO * criteria.tol, _INNER_TOL_RATIO * remaining_residual),
        max_iter=jnp.minimum(criteria.max_iter, n_iter + step_budget),
    )


def _record_result(problem: RestrictedProblem, state: LambdaState, result: fista.FistaResult) -> LambdaState:
    """Return `state` at the result's point. Only a fatal status is final without a KKT check."""
    final = result.state
    stats = state.stats._replace(
        status=jnp.where(is_fatal(final.status), final.status, RUNNING),
        residual=final.residual,
        objective=final.point.objective,
        n_iter=final.n_iter,
        step=problem.compute_min_entry_step(result.preconditioner.compute_step(final.step_size.multiplier)),
    )
    kkt = state.kkt._replace(
        is_solved=jnp.array(True), inner_residual=final.residual, is_stalled=final.status == STALLED
    )
    return state._replace(values=final.point.x, step_multiplier=final.step_size.multiplier, kkt=kkt, stats=stats)


def _evaluate_newton_step(
    problem: RestrictedProblem, g: SolverPenalty, tol: Array, old: LambdaState, result: fista.FistaResult
) -> LambdaState:
    """Return the state at the minimizer of the model, with the objective and the residual of the loss itself."""
    new = _record_result(problem, old, result)
    # Damping inflates the curvature, which would loosen the stopping rule.
    sqrt_curvature = result.preconditioner.sqrt_curvature / jnp.sqrt(1 + old.damping)
    point = result.preconditioner._replace(sqrt_curvature=sqrt_curvature).evaluate(problem.f, g, new.values)
    residual = compute_residual(g, point, result.preconditioner.compute_step(new.step_multiplier), sqrt_curvature)
    has_no_progress = old.kkt.is_solved & (residual.total >= old.kkt.inner_residual / 2)
    is_stalled = (residual.total > tol) & ((residual.reducible <= tol) | (new.kkt.is_stalled & has_no_progress))

    status = new.stats.status
    if problem.f.unboundedness_check_interval:
        is_penalty_flat = g.value(jax.tree.map(lambda x: 2 * x, point.x)) <= point.penalty_value
        is_due = (old.stats.status == RUNNING) & is_penalty_flat
        status = check_unboundedness(problem.f, g, point.x, point.x, status, is_due)
    return new._replace(
        damping=old.damping / _DAMPING_FACTOR,
        kkt=new.kkt._replace(inner_residual=residual.total, is_stalled=is_stalled),
        stats=new.stats._replace(status=status, residual=residual.total, objective=point.objective),
    )


def _accept_or_reject_step(old_objective: Array, old: LambdaState, new: LambdaState) -> LambdaState:
    """Return `new` unless the objective increased, and otherwise `old` with more damping."""
    tolerance = OBJECTIVE_TOLERANCE_EPS * jnp.finfo(old_objective.dtype).eps * jnp.abs(old_objective)
    is_accepted = (new.stats.objective <= old_objective + tolerance) | ~jnp.isfinite(old_objective)
    rejected = old._replace(
        damping=(old.damping + _INITIAL_DAMPING) * _DAMPING_FACTOR,
        # The violators of the last KKT check are now inside the working set.
        kkt=old.kkt._replace(
            inner_residual=jnp.maximum(old.kkt.inner_residual, old.kkt.outer_residual),
            is_stalled=old.kkt.is_stalled & (old.kkt.outer_residual == 0),
        ),
        stats=old.stats._replace(n_iter=new.stats.n_iter),
    )
    return tree_math.where(is_accepted, new, rejected)


def solve_lambda(
    problem: RestrictedProblem, criteria: StoppingCriteria, max_step_count: Array, lam: Array | None, old: LambdaState
) -> LambdaState:
    """Minimize the restricted objective for one λ, or take one Newton step on it, in at most `max_step_count` steps."""
    f, g = problem.f, problem.get_penalty(lam)
    is_running = old.stats.status == RUNNING
    model = f.build_quadratic_model(old.values, old.damping) if f.is_model_approximate else f
    inner_criteria = _compute_inner_criteria(criteria, max_step_count, old, f.is_model_approximate)
    # A λ that the KKT check has rejected must move, even if it meets a loose inner tolerance.
    force_step = is_running & (old.kkt.is_solved | (old.kkt.outer_residual > criteria.tol))
    result = fista.minimize(model, g, old.values, inner_criteria, old.stats.n_iter, old.step_multiplier, force_step)
    if f.is_model_approximate:
        new = _evaluate_newton_step(problem, g, criteria.tol, old, result)
        new = _accept_or_reject_step(model.value(old.values) + g.value(old.values), old, new)
    else:
        new = _record_result(problem, old, result)
    return tree_math.where(is_running, new, old)
