"""The scales of the coordinates and of the terms' entries, which make the solver independent of units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.split_term import SplitTerm
from proxjax.solvers.preconditioner import fill_zero_curvature
from proxjax.solvers.splitting.split_problem import SplitProblem, TermValues, Variable
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree


class Scaling(NamedTuple):
    """Diagonal metrics in which each squared norm has the units of the objective.

    Attributes:
        curvature: A positive estimate h of the diagonal of the whole loss's Hessian.
        smooth_curvature: That of the smooth part alone, which may be zero.
        unit_parameters: For each term, the σ at which it has about as much curvature as the loss.
        has_curvature: Whether the loss has any. If not, `curvature` is the ratio of a gradient to x.
    """

    curvature: Variable
    smooth_curvature: Tree
    unit_parameters: TermValues
    has_curvature: Array

    def multiply(self, factor: Array) -> Scaling:
        """Return the scales of a loss with `factor` times the curvature."""
        curvature, unit_parameters = tree_math.multiply((self.curvature, self.unit_parameters), factor)
        return self._replace(curvature=curvature, unit_parameters=unit_parameters)


def create_probe(like: Tree) -> Tree:
    """Return a chirp of variance 1 in each leaf. It has the flat spectrum of noise, and compiles much faster."""

    def create_chirp(leaf: Array) -> Array:
        phases = jnp.arange(1, leaf.size + 1, dtype=leaf.dtype) ** 2
        return 2**0.5 * jnp.sin(phases).reshape(leaf.shape)

    return jax.tree.map(create_chirp, like)


def _compute_unit_parameters(term: SplitTerm, curvature: Tree) -> Tree:
    variances = jax.tree.map(jnp.reciprocal, curvature)
    if term.operator is None:
        # Entries that must share σ take their smallest curvature, since σ can grow but is hard to start large.
        return jax.tree.map(jnp.reciprocal, term.penalty.pool(variances))
    if squared_operator := term.operator.square_entries():
        row_variances = squared_operator.apply(variances)
    else:
        rows = term.operator.apply(tree_math.multiply(create_probe(variances), jax.tree.map(jnp.sqrt, variances)))
        mean_variance = tree_math.vdot(rows, rows) / tree_math.count_values(rows)
        row_variances = jax.tree.map(lambda leaf: jnp.full_like(leaf, mean_variance), rows)
    row_fraction = min(tree_math.count_values(curvature) / max(tree_math.count_values(row_variances), 1), 1)
    parameters = fill_zero_curvature(jax.tree.map(lambda variance: row_fraction / variance, row_variances))
    return term.penalty.pool(tree_math.cast(parameters, tree_math.get_dtype(curvature)))


def compute_scaling(problem: SplitProblem, x: Tree, default_curvature: Array) -> Scaling:
    """Compute the scales at `x`. A loss with no curvature at all gets `default_curvature`."""
    loss_curvature = tree_math.cast(problem.f.curvature(x), default_curvature.dtype)
    has_curvature = tree_math.max_abs(loss_curvature) > 0
    curvature = fill_zero_curvature(loss_curvature, default_curvature)
    if problem.smooth is None:
        smooth_curvature = jax.tree.map(jnp.zeros_like, x)
    else:
        smooth_curvature = loss_curvature if problem.smooth is problem.f else problem.smooth.curvature(x)
    ones = jax.tree.map(jnp.ones_like, x)
    smooth_curvature = tree_math.add(smooth_curvature, *(jax.grad(ridge.value)(ones) for ridge in problem.ridges))
    parameters = tuple(_compute_unit_parameters(term, curvature) for term in problem.terms)
    # The harmonic mean is unaffected by rows near zero, whose σ is huge.
    intercept_curvatures = tuple(
        sigma.size / jnp.mean(1 / sigma) if term.has_intercept else None
        for term, sigma in zip(problem.terms, parameters, strict=True)
    )
    return Scaling(Variable(curvature, intercept_curvatures), smooth_curvature, parameters, has_curvature)
