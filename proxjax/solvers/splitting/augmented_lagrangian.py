"""The augmented Lagrangian method for s(x) + Σᵢ hᵢ(zᵢ) subject to zᵢ = Aᵢx.

Minimizing over each zᵢ is a prox, and leaves a smooth function of x. Newton steps decrease that function until the
multipliers are worth updating, and each update raises the penalty parameters σ. Unlike ADMM, the method converges
faster the larger σ is, so it needs no step size.

References:
    Li, Sun and Toh (2018). A highly efficient semismooth Newton augmented Lagrangian method for solving lasso
    problems. SIAM Journal on Optimization 28(1).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.symmetric import densify
from proxjax.solvers.results import SolveStats
from proxjax.solvers.splitting.newton_step import MAX_MARGIN, SHORT_STEP, Iterate, take_newton_step
from proxjax.solvers.splitting.residual import SplitResidual, compute_residual, compute_squared_norm, get_output
from proxjax.solvers.splitting.scaling import Scaling, compute_scaling
from proxjax.solvers.splitting.split_problem import PrimalDualPoint, SplitProblem, Subgradients, TermValues
from proxjax.solvers.stopping import RUNNING, UNBOUNDED, StoppingCriteria, compute_status
from proxjax.utils import tree_math
from proxjax.utils.control_flow import run_if
from proxjax.utils.pytree import Tree

# The multipliers are updated once the Newton decrement is below this multiple of ‖Δu‖²/σ, the gain of that update.
_INNER_TOLERANCE = 1.0
# They are also updated once the dual residual is below this fraction of `tol`.
_NEGLIGIBLE_RESIDUAL_FRACTION = 1e-3
# σ grows by this factor after an update that took up to this many linear steps, and by a root of it after more. A
# larger σ needs fewer updates, but more steps for each unless M is factorized.
_MAX_GROWTH_FACTOR = 30.0
_EASY_STEP_COUNT = 6
# σ stays below this multiple of its unit value divided by machine epsilon, where M has long been singular.
_MAX_PARAMETER_RATIO = 1e3
# The solve has stalled if no measure of its error has reached a new minimum in this many Newton steps.
_MAX_STAGNANT_STEP_COUNT = 200
# A new minimum must be below this fraction of the last one.
_PROGRESS_FACTOR = 0.9


class SplittingState(NamedTuple):
    """All that a paused solve needs to continue.

    Attributes:
        subgradients: Those of the iterate, whose multipliers are the next value of `multipliers`.
        inner_step_count: The number of linear steps since the multipliers were updated.
        best_errors: The smallest residual, and the smallest estimated error of the objective, so far.
        stagnant_step_count: The number of Newton steps since either of them fell.
    """

    iterate: Iterate
    subgradients: Subgradients
    multipliers: TermValues
    parameters: TermValues
    scaling: Scaling
    stats: SolveStats
    inner_step_count: Array
    best_errors: Array
    stagnant_step_count: Array

    @property
    def is_running(self) -> Array:
        """Whether the solve has no final status yet."""
        return self.stats.status == RUNNING

    def to_point(self, problem: SplitProblem) -> PrimalDualPoint:
        """Return the result to store."""
        variable = get_output(problem, self.iterate.variable, self.subgradients)
        return PrimalDualPoint(variable, self.subgradients, self.parameters)


def _select_initial_point(f: SolverLoss, x: Tree) -> Tree:
    """Return `x`, unless a built-in loss is lower at its own initial point. A distant `x` gives useless scales."""
    start = None if f.has_user_code else densify(f.start())
    return x if start is None else tree_math.where(f.value(start) < f.value(x), start, x)


def create_state(problem: SplitProblem, x: Tree, n_iter: Array) -> SplittingState:
    """Create the state at `x`, with multipliers of zero."""
    x = _select_initial_point(problem.f, x)
    variable = problem.create_variable(x)
    one = jnp.ones((), tree_math.get_dtype(x))
    scaling = compute_scaling(problem, x, default_curvature=one)
    arguments = problem.compute_arguments(variable)
    zeros = jax.tree.map(jnp.zeros_like, arguments)
    step = 1 / tree_math.max_abs(scaling.curvature.x)
    return SplittingState(
        iterate=Iterate(variable, arguments, predicted_multipliers=zeros, margin=MAX_MARGIN * one),
        subgradients=Subgradients(arguments, zeros),
        multipliers=zeros,
        parameters=scaling.unit_parameters,
        scaling=scaling,
        stats=SolveStats(jnp.asarray(RUNNING), jnp.inf * one, jnp.inf * one, n_iter, step),
        inner_step_count=jnp.int32(0),
        best_errors=jnp.full(2, jnp.inf, one.dtype),
        stagnant_step_count=jnp.int32(0),
    )


def _update_scaling(problem: SplitProblem, state: SplittingState, residual: SplitResidual) -> SplittingState:
    """Follow the curvature of the loss. If it has none, the ratio of the gradients to x takes its place."""
    scaling, ratio = state.scaling, residual.curvature_ratio
    if not problem.f.has_constant_curvature:
        scaling = compute_scaling(problem, state.iterate.variable.x, tree_math.max_abs(scaling.curvature))
    return state._replace(scaling=scaling.multiply(ratio), parameters=tree_math.multiply(state.parameters, ratio))


def _update_multipliers(
    problem: SplitProblem, tol: Array, state: SplittingState, residual: SplitResidual
) -> SplittingState:
    eps = jnp.finfo(tol.dtype).eps
    growth = _MAX_GROWTH_FACTOR ** jnp.minimum(_EASY_STEP_COUNT / state.inner_step_count.astype(tol.dtype), 1)
    growth = jnp.where(residual.primal > tol, growth, 1)

    def grow_parameters(parameters: Tree, unit: Tree, points: Tree) -> Tree:
        ratio = tree_math.divide(parameters, unit)
        # A multiplier has the rounding error σ·ε·|z|, which must stay below the tolerance of the dual residual.
        error = eps * jnp.sqrt(compute_squared_norm(points, tree_math.multiply(parameters, ratio)))
        max_growth = jnp.fmin(tol * residual.scale / error, _MAX_PARAMETER_RATIO / eps / tree_math.max_abs(ratio))
        return jax.tree.map(lambda sigma: jnp.clip(max_growth, 1 / _MAX_GROWTH_FACTOR, growth) * sigma, parameters)

    terms = (state.parameters, state.scaling.unit_parameters, state.subgradients.points)
    state = state._replace(
        multipliers=state.subgradients.multipliers,
        parameters=tuple(map(grow_parameters, *terms, strict=True)),
        inner_step_count=jnp.int32(0),
    )
    return _update_scaling(problem, state, residual)


def _take_step(problem: SplitProblem, criteria: StoppingCriteria, state: SplittingState) -> SplittingState:
    multipliers, parameters = state.multipliers, state.parameters
    remaining_count = criteria.max_iter - state.stats.n_iter
    iterate, info = take_newton_step(problem, state.scaling, multipliers, parameters, state.iterate, remaining_count)
    subgradients = problem.compute_subgradients(iterate.arguments, multipliers, parameters)
    residual = compute_residual(problem, state.scaling, iterate.variable, iterate.arguments, subgradients)

    # The decrement reveals a gradient along a flat direction, which the diagonal metric hides.
    relative_decrement = jnp.where(info.decrement == 0, 0, info.decrement / residual.scale**2)
    total = jnp.maximum(residual.total, relative_decrement)
    errors = jnp.stack([total, residual.primal + relative_decrement])
    has_progress = errors < _PROGRESS_FACTOR * state.best_errors
    stagnant_step_count = jnp.where(has_progress.any(), 0, state.stagnant_step_count + 1)
    step_count = jnp.maximum(info.linear_step_count, 1)
    n_iter = state.stats.n_iter + step_count
    status = compute_status(total, stagnant_step_count > _MAX_STAGNANT_STEP_COUNT, n_iter, criteria)
    status = jnp.where(info.is_unbounded, UNBOUNDED, status)
    state = state._replace(
        iterate=iterate,
        subgradients=subgradients,
        stats=state.stats._replace(status=status, residual=total, objective=residual.objective, n_iter=n_iter),
        inner_step_count=state.inner_step_count + step_count,
        best_errors=jnp.where(has_progress, errors, state.best_errors),
        stagnant_step_count=stagnant_step_count,
    )
    gain = compute_squared_norm(tree_math.sub(iterate.arguments, subgradients.points), parameters)
    # Rounding error may leave the Newton steps nothing to gain, even though the decrement is above that.
    is_exhausted = (info.length == 0) | (residual.dual < _NEGLIGIBLE_RESIDUAL_FRACTION * criteria.tol)
    is_exhausted |= (info.length < SHORT_STEP) & (residual.dual < criteria.tol)
    is_due = ((info.decrement <= _INNER_TOLERANCE * gain) | is_exhausted) & state.is_running
    return run_if(is_due, lambda state: _update_multipliers(problem, criteria.tol, state, residual), state)


def resume(
    problem: SplitProblem, criteria: StoppingCriteria, state: SplittingState, pause_iter: Array
) -> SplittingState:
    """Iterate until the solve ends, or until `n_iter` has reached `pause_iter`."""
    return lax.while_loop(
        lambda state: state.is_running & (state.stats.n_iter < pause_iter),
        lambda state: _take_step(problem, criteria, state),
        state,
    )
