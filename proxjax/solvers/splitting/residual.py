"""The stopping rule of the splitting solver.

Let uᵢ be a subgradient of hᵢ at zᵢ, let rᵢ = Aᵢx − zᵢ, and let h be the diagonal of the loss's Hessian. The scale

    S² = ‖∇s‖²_{1/h} + Σᵢ (‖Aᵢᵀuᵢ‖²_{1/h} + |hᵢ(zᵢ)|) + σ²

has the units of the objective, and does not depend on those of x. σ is the small scale that `stopping` gives an
unpenalized coordinate, and matters only if no term is active. The residual is the larger of two parts:

- dual: ‖∇s + Σᵢ Aᵢᵀuᵢ‖_{1/h} / S;
- primal: Σᵢ ‖rᵢ‖/S, in the metric of the unit σ, plus the gap Σᵢ (hᵢ(Aᵢx) − hᵢ(zᵢ) − ⟨uᵢ, rᵢ⟩)/S². The gap bounds the
  error of the objective, but only its square root bounds that of x. In it, a constraint counts as satisfied.

Isotropic total variation has no unique multipliers, and its dual part takes five times as many steps as its gap. With
such a term the dual part is squared, which makes it that part's share of the gap.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.solver_penalty import ProxCoupling
from proxjax.solvers.splitting.scaling import Scaling
from proxjax.solvers.splitting.split_problem import SplitProblem, Subgradients, TermValues, Variable
from proxjax.solvers.stopping import Evaluation, compute_common_scales, get_default_tol
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

# The rounding error of the gradient, in machine epsilons of ‖x‖ₕ, and that of a term, in those of its value at zero.
_ROUNDING_ERROR_EPS = 16


class SplitResidual(NamedTuple):
    """The distance from optimality, and the scales that it refers to.

    Attributes:
        scale: S, or the larger scale at which the rounding error of the gradient meets the default tolerance.
        curvature_ratio: For a loss with no curvature, the factor that makes h the ratio of the gradients to x. Else 1.
        objective: The objective at the reported x, with each constraint taken as satisfied.
    """

    primal: Array
    dual: Array
    scale: Array
    curvature_ratio: Array
    objective: Array

    @property
    def total(self) -> Array:
        """The larger part, or NaN if the objective is not finite."""
        return jnp.where(jnp.isfinite(self.objective), jnp.maximum(self.primal, self.dual), jnp.nan)


def compute_squared_norm(values: Tree, weights: Tree) -> Array:
    """Return Σ weights·values²."""
    return tree_math.reduce_sums(lambda v, w: (w * v * v,), values, jax.tree.broadcast(weights, values))[0]


def get_output(problem: SplitProblem, variable: Variable, subgradients: Subgradients) -> Variable:
    """Return the variable to report."""
    index = problem.output_index
    return variable if index is None else problem.project(variable._replace(x=subgradients.points[index]))


def _evaluate_offsets(problem: SplitProblem) -> Array | int:
    """Return the sum of the finite terms that have an offset, at x = 0. Their rounding error is in proportion to it."""
    values = [term.penalty.value(term.offset) for term in problem.terms if term.offset is not None]
    return sum(jnp.where(jnp.isfinite(value), jnp.abs(value), 0) for value in values)


def compute_residual(
    problem: SplitProblem, scaling: Scaling, variable: Variable, arguments: TermValues, subgradients: Subgradients
) -> SplitResidual:
    """Measure the optimality of the output for `variable`, whose terms have the `arguments`."""
    smooth_value, smooth_grad = problem.evaluate_smooth(variable)
    points, multipliers = subgradients
    gradients = [smooth_grad, *problem.apply_adjoints(multipliers, variable)]
    inverse_curvature = jax.tree.map(jnp.reciprocal, scaling.curvature)
    squared_gradient_norm = sum(compute_squared_norm(gradient, inverse_curvature) for gradient in gradients)
    squared_norm = compute_squared_norm(variable, scaling.curvature)
    ratio = jnp.sqrt(squared_gradient_norm / squared_norm)
    ratio = jnp.where(~scaling.has_curvature & (ratio > 0) & (ratio < jnp.inf), ratio, 1)
    scaling, squared_gradient_norm = scaling.multiply(ratio), squared_gradient_norm / ratio
    point_values = problem.evaluate_terms(points)
    norm = jnp.sqrt(ratio * squared_norm)
    gradient_error = _ROUNDING_ERROR_EPS * jnp.finfo(norm.dtype).eps * norm
    penalty_value = tree_math.add(*map(jnp.abs, point_values))
    loss_scale = compute_common_scales(Evaluation(variable, smooth_grad, smooth_value, penalty_value, norm**2)).regular
    scale = jnp.sqrt(squared_gradient_norm + penalty_value + loss_scale**2)
    dual_scale = jnp.maximum(scale, gradient_error / get_default_tol(norm.dtype))

    objective, distance = smooth_value, jnp.zeros_like(scale)
    if problem.output_index is not None:
        output = get_output(problem, variable, subgradients)
        change = tree_math.sub(output, variable)
        arguments = tree_math.add(arguments, problem.apply(change))
        output_value, _ = problem.evaluate_smooth(output)
        is_in_domain = jnp.isfinite(output_value)
        objective = jnp.where(is_in_domain, output_value, smooth_value)
        distance = jnp.where(is_in_domain, jnp.sqrt(compute_squared_norm(change, scaling.curvature)), jnp.inf)
    gradient = tree_math.add(*gradients)
    # A needlessly large x inflates S, and so hides its gradient. The slope toward zero then has the size of S².
    radial_slope = jnp.maximum(tree_math.vdot(gradient, variable) - gradient_error * norm, 0)
    gap = jnp.where(radial_slope == 0, 0, (radial_slope / scale) ** 2)
    differences = tree_math.sub(arguments, points)
    for value, point_value, u, r, unit in zip(
        problem.evaluate_terms(arguments), point_values, multipliers, differences, scaling.unit_parameters, strict=True
    ):
        value = jnp.where(jnp.isinf(value), point_value, value)
        gap += jnp.abs(value - point_value - tree_math.vdot(u, r))
        distance += jnp.sqrt(compute_squared_norm(r, unit))
        objective += value
    gap = jnp.maximum(gap - _ROUNDING_ERROR_EPS * jnp.finfo(gap.dtype).eps * _evaluate_offsets(problem), 0)
    # An exact fit with no active term has no scale but its rounding error.
    is_exact = (squared_gradient_norm <= gradient_error**2) & (distance <= gradient_error)
    stationarity = jnp.sqrt(compute_squared_norm(gradient, inverse_curvature) / ratio)
    dual = jnp.where(stationarity == 0, 0, stationarity / dual_scale)
    has_vector_field = any(term.penalty.prox_coupling is ProxCoupling.LEAVES for term in problem.terms)
    return SplitResidual(
        primal=jnp.where(is_exact, 0, gap / scale**2 + distance / dual_scale),
        dual=dual**2 if has_vector_field else dual,
        scale=dual_scale,
        curvature_ratio=ratio,
        objective=objective,
    )
