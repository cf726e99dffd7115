"""Derivatives of a primal-dual solution, from its optimality conditions

    ∇s(x) + Aᵀu = 0,    u = u + σ(Ax − prox(Ax + u/σ)).

A perturbation that moves the left side of the first by −a, and the right side of the second by b, moves the solution by

    ∇²s·dx + Aᵀdu = a,    du = W(du + σA·dx) + b.

These are the optimality conditions of a quadratic problem, which the solver's own method and Newton matrix solve.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.linalg.conjugate_gradients import run_conjugate_gradients
from proxjax.solvers.objective import Objective
from proxjax.solvers.splitting.newton_system import NewtonSystem, linearize
from proxjax.solvers.splitting.preconditioner import build_preconditioner
from proxjax.solvers.splitting.residual import compute_squared_norm
from proxjax.solvers.splitting.scaling import compute_scaling
from proxjax.solvers.splitting.split_problem import PrimalDualPoint, SplitProblem, Subgradients, TermValues, Variable
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

type _Pair = tuple[Variable, TermValues]

# The iteration aims for a relative change of machine epsilon to this power, and has failed above its square root.
_TOLERANCE_EXPONENT = 0.5
# σ is at least its unit value times machine epsilon to this power, so that few iterations are needed.
_MIN_PARAMETER_EXPONENT = -0.25
_MAX_ITERATION_COUNT = 100
# Each iteration corrects the error of the last, so its conjugate gradients need little accuracy.
_LINEAR_SOLVE_TOLERANCE = 1e-3
_MAX_LINEAR_STEP_COUNT = 5000


class _State(NamedTuple):
    solution: _Pair
    relative_change: Array
    iteration_count: Array


def _apply_kkt_matrix(system: NewtonSystem, pair: _Pair) -> _Pair:
    dx, du = pair
    stationarity = tree_math.add(system.apply_hessian(dx), system.problem.apply_adjoint(du, dx))
    update = tree_math.add(system.apply_weights(du), system.compute_multiplier_change(system.problem.apply(dx)))
    return stationarity, tree_math.sub(du, update)


def _solve_kkt_system(system: NewtonSystem, b: _Pair) -> _Pair:
    """Return (dx, du) for the right side (a, b), or NaN if the solution is not a differentiable function."""
    problem, precondition = system.problem, build_preconditioner(system)
    dtype = tree_math.get_dtype(b)
    tolerance = float(jnp.finfo(dtype).eps) ** _TOLERANCE_EXPONENT
    curvature = system.scaling.curvature
    input_norm = compute_squared_norm(b[0], jax.tree.map(jnp.reciprocal, curvature))

    def iterate(state: _State) -> _State:
        dx, du = state.solution
        stationarity_error, update_error = tree_math.sub(b, _apply_kkt_matrix(system, state.solution))
        descent = tree_math.sub(stationarity_error, problem.apply_adjoint(update_error, dx))
        step, _ = run_conjugate_gradients(
            system.apply, precondition, descent, _LINEAR_SOLVE_TOLERANCE, _MAX_LINEAR_STEP_COUNT
        )
        dx = tree_math.add(dx, step)
        du = tree_math.add(du, update_error, system.compute_multiplier_change(problem.apply(step)))
        squared_scale = compute_squared_norm(dx, curvature) + tolerance * (input_norm + first_norm)
        squared_change = compute_squared_norm(step, curvature)
        change = jnp.where(squared_change == 0, 0, jnp.sqrt(squared_change / squared_scale))
        return _State((dx, du), change, state.iteration_count + 1)

    def has_work(state: _State) -> Array:
        return (state.relative_change > tolerance) & (state.iteration_count < _MAX_ITERATION_COUNT)

    first_norm = compute_squared_norm(tree_math.divide(b[1], system.parameters), system.scaling.unit_parameters)
    state = _State(jax.tree.map(jnp.zeros_like, b), jnp.full((), jnp.inf, dtype), jnp.int32(0))
    state = lax.while_loop(has_work, iterate, state)
    return jax.tree.map(lambda leaf: jnp.where(state.relative_change <= tolerance**0.5, leaf, jnp.nan), state.solution)


def _solve_transposed_kkt_system(system: NewtonSystem, b: _Pair) -> _Pair:
    """Solve with the transposed matrix. The substitution m = −σW·v turns it into the matrix itself."""
    w, m = _solve_kkt_system(system, (b[0], jax.tree.map(jnp.negative, system.compute_multiplier_change(b[1]))))
    return w, tree_math.sub(b[1], tree_math.add(system.problem.apply(w), tree_math.divide(m, system.parameters)))


def compute_split_tangents[L](
    rebuild: Callable[[L], Objective], leaves: L, tangents: L, point: PrimalDualPoint, is_symmetric: bool
) -> tuple[PrimalDualPoint, Array]:
    """Return the tangents of `point` and of the objective, given those of the `leaves` of `rebuild`."""
    variable, (points, multipliers), parameters = point

    def split(leaves: L) -> SplitProblem:
        objective = rebuild(leaves)
        return SplitProblem.create(objective.f.precompute(), objective.g, variable.x, is_symmetric)

    problem = split(leaves)
    dtype = tree_math.get_dtype(variable)
    scaling = lax.stop_gradient(compute_scaling(problem, variable.x, default_curvature=jnp.ones((), dtype)))
    min_ratio = float(jnp.finfo(dtype).eps) ** _MIN_PARAMETER_EXPONENT
    parameters = jax.tree.map(lambda s, unit: jnp.maximum(s, min_ratio * unit), parameters, scaling.unit_parameters)
    prox_inputs = tree_math.add(points, tree_math.divide(multipliers, parameters))
    system = linearize(problem, scaling, variable, prox_inputs, parameters)

    def evaluate_conditions(leaves: L) -> Tree:
        problem = split(leaves)
        smooth_value, smooth_grad = problem.evaluate_smooth(variable)
        arguments, moved_points = problem.compute_arguments(variable), problem.apply_proxes(prox_inputs, parameters)
        # By the envelope theorem, the objective has the tangent of the Lagrangian at the fixed x and u.
        lagrangian = smooth_value + sum(problem.evaluate_terms(moved_points))
        lagrangian += tree_math.vdot(multipliers, tree_math.sub(arguments, moved_points))
        stationarity = tree_math.add(smooth_grad, problem.apply_adjoint(multipliers, variable))
        return stationarity, arguments, moved_points, lagrangian

    stationarity, arguments, moved_points, objective = jax.jvp(evaluate_conditions, (leaves,), (tangents,))[1]
    update = tree_math.sub(system.compute_multiplier_change(arguments), tree_math.multiply(moved_points, parameters))
    dx, du = lax.custom_linear_solve(
        lambda pair: _apply_kkt_matrix(system, pair),
        (problem.project(jax.tree.map(jnp.negative, stationarity)), update),
        solve=lambda _, b: _solve_kkt_system(system, b),
        transpose_solve=lambda _, b: _solve_transposed_kkt_system(system, b),
    )
    subgradients = Subgradients(tree_math.add(arguments, problem.apply(dx)), du)
    return PrimalDualPoint(dx, subgradients, jax.tree.map(jnp.zeros_like, parameters)), objective
