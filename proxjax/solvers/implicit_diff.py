"""Derivatives of a solution, from its fixed-point equation x = prox(x − t∇f(x), t).

Let J be the Jacobian of the prox and H the Hessian. A perturbation that moves the result of the prox by c and the
gradient by r moves x by the dx with

    A·dx = c − t·Jr,    A = I − J + t·JH.

A is not symmetric, but A⁻¹ = I + JM⁺J·(I/t − H) with M = (J − J²)/t + JHJ. M is symmetric, and positive semidefinite
at a minimum, so conjugate gradients apply. Outside the support A is the identity, so they run on the smallest working
set that holds the support.

If t is a diagonal matrix of step sizes, J is not symmetric but J·t is. Then A = I − J + J·t·H, and
A⁻¹ = I + JM⁺Jᵀ(t⁻¹ − H) with M = Jᵀ(t⁻¹(I − J) + HJ).

References:
    Blondel et al. (2022). Efficient and modular implicit differentiation. NeurIPS.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from proxjax.core.solution import Solution
from proxjax.linalg.conjugate_gradients import LinearMap
from proxjax.linalg.iterates import EMPTY_INDEX, SparseIterate, compute_support_mask, gather_values
from proxjax.linalg.symmetric import symmetrize
from proxjax.solvers.objective import Objective
from proxjax.solvers.preconditioner import compute_preconditioner
from proxjax.solvers.problem import Problem
from proxjax.solvers.restricted_problem import gather_columns, restrict_problem
from proxjax.solvers.splitting.implicit_diff import compute_split_tangents
from proxjax.solvers.working_set.capacity import compute_traced_schedule
from proxjax.utils import tree_math
from proxjax.utils.control_flow import map_batch, run_if
from proxjax.utils.pytree import Tree
from proxjax.utils.sharding import enable_auto_sharding

type Leaves = dict[int, Array]
"""Some leaves of (λ, objective), or their tangents, by index."""

# Conjugate gradients aim for machine epsilon to this power, and have failed if they miss the square root of that.
_CG_TOLERANCE_EXPONENT = 0.65
# Where J annihilates a vector, its result holds rounding errors of up to this many machine epsilons.
_JACOBIAN_ERROR_EPS = 64


class FixedPoint(NamedTuple):
    """A minimizer x of the objective, the gradient there, and a step size t for which x is a fixed point."""

    objective: Objective
    x: Tree
    grad: Tree
    step: Tree

    @property
    def prox_input(self) -> Tree:
        """x − t∇f(x)."""
        return tree_math.sub(self.x, self.multiply_by_step(self.grad))

    def multiply_by_step(self, v: Tree) -> Tree:
        """Return t·v."""
        return tree_math.multiply(v, self.step)

    def divide_by_step(self, v: Tree) -> Tree:
        """Return v/t."""
        return tree_math.divide(v, self.step)

    def linearize(self) -> tuple[LinearMap, LinearMap]:
        """Return the products with J and with H."""
        _, apply_jacobian = jax.linearize(lambda v: self.objective.g.prox(v, self.step), self.prox_input)
        _, apply_hessian = jax.linearize(self.objective.f.grad, self.x)
        return apply_jacobian, apply_hessian


def _run_conjugate_gradients(matvec: LinearMap, b: Tree, b_error: Tree, unit_step: Tree) -> Tree:
    """Solve matvec(u) = b down to the rounding error of b, preconditioned by `unit_step`. NaN if it has no solution."""
    scales = jax.tree.map(jnp.sqrt, jax.tree.broadcast(unit_step, b))
    rescale = functools.partial(jax.tree.map, jnp.multiply, scales)
    # A right-hand side of norm 1 keeps the squares in `cg` from overflow and underflow.
    norm = tree_math.max_abs(rescale(b))
    norm = jnp.where(norm == 0, 1, norm)
    b, b_error = jax.tree.map(lambda leaf: leaf / norm, (rescale(b), rescale(b_error)))
    tol = jnp.maximum(
        float(jnp.finfo(norm.dtype).eps) ** _CG_TOLERANCE_EXPONENT, jnp.sqrt(tree_math.vdot(b_error, b_error))
    )
    u = rescale(jax.scipy.sparse.linalg.cg(lambda v: rescale(matvec(rescale(v))), b, tol=0, atol=tol)[0])
    is_solved = tree_math.max_abs(tree_math.sub(rescale(matvec(u)), b)) <= jnp.maximum(tol, jnp.sqrt(tol))
    return jax.tree.map(lambda leaf: jnp.where(is_solved, norm * leaf, jnp.nan), u)


def _solve_linear_system(point: FixedPoint, b: Tree, transposed: bool, mask: ArrayLike = 1) -> Tree:
    """Return A⁻¹b or A⁻ᵀb, on the coordinates in `mask`."""
    apply_unmasked_jacobian, apply_hessian = point.linearize()
    apply_mask = functools.partial(jax.tree.map, lambda leaf: mask * leaf)

    def apply_jacobian(v: Tree) -> Tree:
        return apply_mask(apply_unmasked_jacobian(apply_mask(v)))

    def apply_transposed_jacobian(v: Tree) -> Tree:
        if not point.objective.g.couples_step_sizes:
            return apply_jacobian(v)
        return point.divide_by_step(apply_jacobian(point.multiply_by_step(v)))

    def apply_shifted_hessian(v: Tree) -> Tree:
        """Return (I/t − H)·v."""
        return tree_math.sub(point.divide_by_step(v), apply_hessian(v))

    def apply_symmetric_operator(u: Tree) -> Tree:
        """Return M·u. The difference u − Ju comes first, because it is often exactly zero."""
        Ju = apply_jacobian(u)
        prox_term = point.divide_by_step(tree_math.sub(u, Ju))
        return apply_transposed_jacobian(jax.tree.map(jnp.add, prox_term, apply_hessian(Ju)))

    v = b if transposed else apply_shifted_hessian(b)
    Jv = apply_transposed_jacobian(v)
    Jv_error = jax.tree.map(lambda v, Jv: _JACOBIAN_ERROR_EPS * jnp.finfo(v.dtype).eps * v * (Jv != 0), v, Jv)
    unit_step = compute_preconditioner(point.objective.f, point.objective.g, point.x).unit_step
    correction = apply_jacobian(_run_conjugate_gradients(apply_symmetric_operator, Jv, Jv_error, unit_step))
    return tree_math.add_scale(b, 1, apply_shifted_hessian(correction) if transposed else correction)


def _solve_on_all_coordinates(point: FixedPoint, b: Tree, transposed: bool) -> Tree:
    objective = point.objective.replace(f=point.objective.f.precompute())
    return _solve_linear_system(point._replace(objective=objective), b, transposed)


def _solve_on_working_set(point: FixedPoint, iterate: SparseIterate, b: Array, transposed: bool) -> Array:
    """Solve on the coordinates of `iterate`, which must include all that have a derivative."""
    indices = iterate.indices
    problem = restrict_problem(point.objective, indices, gather_columns(point.objective, indices))
    restricted_point = FixedPoint(
        objective=problem,
        x=iterate.values,
        grad=problem.gather_gradient(point.grad),
        step=problem.to_coordinate_step(point.step),
    )
    mask = tree_math.expand_trailing_dims(indices[:, 0] != EMPTY_INDEX, iterate.values.ndim)
    restricted_b = problem.gather_gradient(b) if transposed else gather_values(b, indices)
    values = mask * _solve_linear_system(restricted_point, restricted_b, transposed, mask)
    return iterate.replace(values=problem.to_entry_gradient(values) if transposed else values).to_dense()


def _solve_on_smallest_capacity(
    problem: Problem, point: FixedPoint, pattern: Array, b: Array, transposed: bool
) -> Array:
    """Solve on the first working set that holds the nonzeros of `pattern`, or else on all coordinates."""
    spec = problem.get_spec()
    support_size = jnp.sum(compute_support_mask(pattern, spec))
    previous_capacity = -1
    for capacity in compute_traced_schedule(problem.max_capacity, 0, spec.coordinate_count):

        def solve_at_capacity(b: Array, capacity: int = capacity) -> Array:
            return _solve_on_working_set(
                point, SparseIterate.from_dense(point.x, spec, capacity, pattern), b, transposed
            )

        b = run_if((previous_capacity < support_size) & (support_size <= capacity), solve_at_capacity, b)
        previous_capacity = capacity
    if previous_capacity == spec.coordinate_count:
        return b
    return run_if(support_size > previous_capacity, lambda b: _solve_on_all_coordinates(point, b, transposed), b)


def _compute_row_tangents(
    problem: Problem, rebuild: Callable[[Leaves], Objective], leaves: Leaves, tangents: Leaves, x: Tree, step: Tree
) -> tuple[Tree, Array]:
    """Return the tangents of one solution `x` and of its objective, given those of the `leaves` of `rebuild`."""
    objective = rebuild(leaves)
    if objective.g.couples_step_sizes:
        # With the smallest step for all coordinates, I − J would be lost to rounding for those with low curvature.
        step = compute_preconditioner(objective.f, objective.g, x).unit_step
    point = FixedPoint(objective, x, objective.f.grad(x), step)
    apply_jacobian, apply_hessian = point.linearize()
    # One entry of a symmetric argument may be perturbed alone, but the variable stays symmetric.
    project: LinearMap = symmetrize if problem.is_symmetric else lambda v: v

    def apply_prox(leaves: Leaves, v: Tree) -> Tree:
        return rebuild(leaves).g.prox(v, step)

    def take_proximal_step(leaves: Leaves) -> Tree:
        return apply_prox(leaves, tree_math.sub(x, point.multiply_by_step(rebuild(leaves).f.grad(x))))

    def evaluate_objective(leaves: Leaves, x: Tree) -> Array:
        return rebuild(leaves).f.value(x) + rebuild(leaves).g.value(x)

    def apply_operator(dx: Tree) -> Tree:
        """Return A·dx."""
        dx = project(dx)
        prox_input_tangent = tree_math.sub(dx, point.multiply_by_step(apply_hessian(dx)))
        return project(tree_math.sub(dx, apply_jacobian(prox_input_tangent)))

    def solve(_: LinearMap, b: Tree, transposed: bool = False) -> Tree:
        if not problem.max_capacity:
            return _solve_on_all_coordinates(point, b, transposed)
        # A zero has a derivative too if it is unpenalized, or at a bound that is perturbed.
        inputs = (leaves, point.prox_input)
        _, prox_tangent = jax.jvp(apply_prox, inputs, jax.tree.map(jnp.ones_like, inputs))
        return _solve_on_smallest_capacity(problem, point, (x != 0) | (prox_tangent != 0), b, transposed)

    b = project(jax.jvp(take_proximal_step, (leaves,), (tangents,))[1])
    dx = project(lax.custom_linear_solve(apply_operator, b, solve, functools.partial(solve, transposed=True)))
    # The objective is stationary along all of dx but c, so its tangent needs no linear solve.
    c = project(jax.jvp(lambda leaves: apply_prox(leaves, point.prox_input), (leaves,), (tangents,))[1])
    return dx, jax.jvp(evaluate_objective, (leaves, x), (tangents, c))[1]


@jax.jit
@enable_auto_sharding
def compute_tangents(problem: Problem, lams: Array | None, tangents: Leaves, solution: Solution) -> tuple[Tree, Array]:
    """Return the tangents of the stored values and of the objective, for each row of `solution`."""

    def process_row(
        lam: Array | None, lam_tangent: Array | None, x: Tree, step: Array, is_converged: Array
    ) -> tuple[Tree, Array]:
        leaves, structure = jax.tree.flatten((lam, problem.objective))
        row_tangents = tangents if lam_tangent is None else tangents | {0: lam_tangent}

        def rebuild(perturbed: Leaves) -> Objective:
            lam, objective = jax.tree.unflatten(
                structure, [perturbed.get(index, leaf) for index, leaf in enumerate(leaves)]
            )
            return objective.replace(g=objective.get_penalty(lam))

        primals = {index: leaves[index] for index in row_tangents}
        if problem.needs_splitting:
            result = compute_split_tangents(rebuild, primals, row_tangents, x, problem.is_symmetric)
        else:
            result = _compute_row_tangents(problem, rebuild, primals, row_tangents, x, step)
        # Reverse mode would turn the NaN of a `where` into a plausible zero, so multiply by it.
        return jax.tree.map(lambda leaf: leaf * jnp.where(is_converged, 1, jnp.nan).astype(leaf.dtype), result)

    iterate = solution._iterate
    lam_tangents = None if lams is None else tangents.get(0)
    dx, objective = map_batch(process_row, lams, lam_tangents, iterate.to_dense(), solution.step, solution.converged)
    return jax.vmap(gather_values)(dx, iterate.indices) if isinstance(iterate, SparseIterate) else dx, objective
