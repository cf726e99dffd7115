"""The diagonal preconditioner of the proximal gradient steps."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.solvers.stopping import Evaluation
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree


class Preconditioner(NamedTuple):
    """The scale of each coordinate.

    Attributes:
        sqrt_curvature: The square root of the Hessian's diagonal, with the structure of the variable.
        unit_step: The inverse curvature of each block that the prox couples.
    """

    sqrt_curvature: Tree
    unit_step: Tree

    def compute_step(self, multiplier: Array) -> Tree:
        """Return the step size of each block."""
        return jax.tree.map(lambda unit_step: multiplier * unit_step, self.unit_step)

    def evaluate(self, f: SolverLoss, g: SolverPenalty, x: Tree) -> Evaluation:
        """Evaluate the loss, its gradient, the penalty and the preconditioned norm at `x`."""
        dtype = tree_math.get_dtype(x)
        loss_value, grad = f.value_and_grad(x)
        scaled_x = jax.tree.map(jnp.multiply, self.sqrt_curvature, x)
        return Evaluation(
            x=x,
            grad=grad,
            loss_value=jnp.asarray(loss_value, dtype),
            penalty_value=jnp.asarray(g.value(x), dtype),
            squared_norm=tree_math.vdot(scaled_x, scaled_x),
        )


def _mask_invalid(curvature: Tree) -> Tree:
    return jax.tree.map(lambda h: jnp.where((h > 0) & (h < jnp.inf), h, 0), curvature)


def _find_min_curvature(curvature: Tree, default: ArrayLike) -> Array:
    minima = [jnp.min(jnp.where(h > 0, h, jnp.inf), initial=jnp.inf) for h in jax.tree.leaves(curvature)]
    min_curvature = functools.reduce(jnp.minimum, minima)
    return jnp.where(min_curvature < jnp.inf, min_curvature, default)


def fill_zero_curvature(curvature: Tree, default: ArrayLike = 1) -> Tree:
    """Replace each entry that is not positive and finite by the smallest one that is, or else by `default`."""
    curvature = _mask_invalid(curvature)
    min_curvature = _find_min_curvature(curvature, default)
    return jax.tree.map(lambda h: jnp.where(h > 0, h, min_curvature), curvature)


def compute_preconditioner(f: SolverLoss, g: SolverPenalty, x: Tree) -> Preconditioner:
    """Compute the preconditioner at `x`. A block with no curvature takes the largest step of any coordinate."""
    curvature = _mask_invalid(f.curvature(x))
    min_curvature = _find_min_curvature(curvature, default=1)
    return Preconditioner(
        sqrt_curvature=jax.tree.map(jnp.sqrt, curvature),
        unit_step=jax.tree.map(lambda h: 1 / jnp.where(h > 0, h, min_curvature), g.pool(curvature)),
    )
