"""The second-order solver on a batch of λ. `solve_subproblem` continues with FISTA wherever a violation remains."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from proxjax.solvers.active_set import newton
from proxjax.solvers.restricted_problem import RestrictedProblem
from proxjax.solvers.stopping import RUNNING, StoppingCriteria
from proxjax.solvers.working_set.state import LambdaState
from proxjax.utils import tree_math

# The tolerance is this fraction of `tol`, so that FISTA, which has a new preconditioner, accepts the result as it is.
_TOL_RATIO = 0.1
# The solutions of two λ whose ratio exceeds this may differ mostly by their errors, so they give no slope.
_MAX_LAMBDA_RATIO = 0.999


class _BatchCarry(NamedTuple):
    """The last λ that was solved, with its solution and its factorization, if `has_solution` is true.

    Attributes:
        slope: The change of x for each unit of λ since the λ before, or zero.
        previous_lam: That λ.
        curvature: The second divided difference of the last three solutions, or zero.
    """

    lam: Array
    x: Array
    slope: Array
    previous_lam: Array
    curvature: Array
    factorization: newton.Factorization
    has_solution: Array


def _record_result(problem: RestrictedProblem, tol: Array, old: LambdaState, result: newton.NewtonState) -> LambdaState:
    residual = result.residual
    step = old.step_multiplier / result.factorization.scales.reshape(old.values.shape) ** 2
    stats = old.stats._replace(
        residual=residual.total,
        objective=result.point.objective,
        n_iter=old.stats.n_iter + result.step_count,
        step=problem.compute_min_entry_step(step),
    )
    is_stalled = (residual.total > tol) & (residual.reducible <= tol)
    kkt = old.kkt._replace(is_solved=jnp.array(True), inner_residual=residual.total, is_stalled=is_stalled)
    return old._replace(values=result.point.x, kkt=kkt, stats=stats)


def solve_by_second_order(
    problem: RestrictedProblem, dimension: int, criteria: StoppingCriteria, lams: Array | None, states: LambdaState
) -> LambdaState:
    """Solve the running λ in decreasing order, each from the solution and the factorization of the one before."""

    def solve_lambda(carry: _BatchCarry, inputs: tuple[Array | None, LambdaState]) -> tuple[_BatchCarry, LambdaState]:
        lam, old = inputs
        max_step_count = jnp.where(old.stats.status == RUNNING, criteria.max_iter - old.stats.n_iter, 0)
        lambda_criteria = StoppingCriteria(_TOL_RATIO * criteria.tol, max_step_count)
        g = problem.get_penalty(lam)
        x = old.values
        if lam is not None:
            # The signs, and so the active set of the factorization, must not change.
            extrapolated = carry.x + (lam - carry.lam) * (carry.slope + (lam - carry.previous_lam) * carry.curvature)
            x = jnp.where(carry.has_solution, jnp.where(extrapolated * carry.x > 0, extrapolated, carry.x), x)
        # A warm start may violate a constraint. With a step of zero, the prox projects it.
        x = g.prox(x, jnp.zeros((), x.dtype))
        result = newton.minimize(problem.f, g, x, lambda_criteria, carry.factorization)
        is_measured = jnp.isfinite(result.point.objective) & ~jnp.isnan(result.residual.total)
        new = tree_math.where(is_measured, _record_result(problem, criteria.tol, old, result), old)
        if lam is None or not problem.g.is_model_exact:  # FISTA has chosen the groups, or the local minimum, of each λ.
            return carry, new
        has_slope = carry.has_solution & (lam < _MAX_LAMBDA_RATIO * carry.lam)
        slope = jnp.where(has_slope, (result.point.x - carry.x) / (lam - carry.lam), 0)
        # A path has a kink wherever its support changes, and for a quadratic loss it is linear in between.
        is_curved = problem.f.is_model_approximate & jnp.all((slope != 0) == (carry.slope != 0)) & has_slope
        curvature = jnp.where(is_curved, (slope - carry.slope) / (lam - carry.previous_lam), 0)
        return _BatchCarry(lam, result.point.x, slope, carry.lam, curvature, result.factorization, is_measured), new

    x = states.values[0]
    initial = _BatchCarry(
        lam=jnp.zeros((), x.dtype),
        x=x,
        slope=jnp.zeros_like(x),
        previous_lam=jnp.zeros((), x.dtype),
        curvature=jnp.zeros_like(x),
        factorization=newton.create_empty_factorization(problem.f, x, dimension),
        has_solution=jnp.array(False),
    )
    return lax.scan(solve_lambda, initial, (lams, states))[1]
