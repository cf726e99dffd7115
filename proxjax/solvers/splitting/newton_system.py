"""The Newton system M·d = b of the augmented Lagrangian, with M = ∇²s + Σᵢ AᵢᵀσᵢWᵢAᵢ plus a little damping.

W is the identity minus the Jacobian of the prox. M is only ever applied, and conjugate gradients solve the system.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from proxjax.core.solver_penalty import ProxCoupling
from proxjax.linalg.conjugate_gradients import LinearMap
from proxjax.solvers.splitting.scaling import Scaling
from proxjax.solvers.splitting.split_problem import SplitProblem, TermValues, Variable
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

# The damping is the curvature times machine epsilon to this power. A step along a flat direction then stays finite.
_DAMPING_EXPONENT = 0.65


class NewtonSystem(NamedTuple):
    """M at one point.

    Attributes:
        parameters: σ.
        apply_hessian: The product with ∇²s.
        compute_multiplier_change: The product of each σᵢWᵢ with a change of the term's argument.
    """

    problem: SplitProblem
    scaling: Scaling
    parameters: TermValues
    apply_hessian: LinearMap
    compute_multiplier_change: Callable[[TermValues], TermValues]

    @property
    def damping(self) -> Variable:
        """The diagonal that keeps M positive definite."""
        curvature = self.scaling.curvature
        return tree_math.multiply(curvature, float(jnp.finfo(tree_math.get_dtype(curvature)).eps) ** _DAMPING_EXPONENT)

    def apply_weights(self, values: TermValues) -> TermValues:
        """Return the product with each Wᵢ."""
        return tree_math.divide(self.compute_multiplier_change(values), self.parameters)

    def store_weights(self) -> NewtonSystem:
        """Return the same system with each σW stored, if it is diagonal or has a small block for each index."""
        like = jax.eval_shape(self.problem.apply, self.scaling.curvature)

        def multiply_by_probe(index: int, probe: Tree) -> Tree:
            zeros = jax.tree.map(jnp.zeros_like, like)
            return self.compute_multiplier_change((*zeros[:index], probe, *zeros[index + 1 :]))[index]

        def store_term(index: int, coupling: ProxCoupling) -> LinearMap | None:
            if coupling is ProxCoupling.NONE:
                diagonal = multiply_by_probe(index, jax.tree.map(jnp.ones_like, like[index]))
                return lambda value: tree_math.multiply(value, diagonal)
            if coupling is ProxCoupling.ANY:
                return None
            leaves, structure = jax.tree.flatten(like[index])
            probes = [[jnp.full_like(leaves[0], entry) for entry in row] for row in np.eye(len(leaves))]
            columns = [multiply_by_probe(index, jax.tree.unflatten(structure, probe)) for probe in probes]
            return lambda value: tree_math.add(*map(tree_math.multiply, columns, jax.tree.leaves(value), strict=True))

        stored = [store_term(index, term.penalty.prox_coupling) for index, term in enumerate(self.problem.terms)]

        def compute_multiplier_change(values: TermValues) -> TermValues:
            results = zip(stored, values, self.compute_multiplier_change(values), strict=True)
            return tuple(change if multiply is None else multiply(value) for multiply, value, change in results)

        return self._replace(compute_multiplier_change=compute_multiplier_change)

    def apply(self, direction: Variable) -> Variable:
        """Return M·direction."""
        change = self.compute_multiplier_change(self.problem.apply(direction))
        product = tree_math.add(self.apply_hessian(direction), self.problem.apply_adjoint(change, direction))
        return tree_math.add(product, tree_math.multiply(direction, self.damping))


def linearize(
    problem: SplitProblem, scaling: Scaling, variable: Variable, prox_inputs: TermValues, parameters: TermValues
) -> NewtonSystem:
    """Return the Newton system at `variable`, where the proxes have the inputs `prox_inputs`."""
    _, apply_hessian = jax.linearize(lambda variable: problem.evaluate_smooth(variable)[1], variable)
    _, apply_jacobians = jax.linearize(lambda values: problem.apply_proxes(values, parameters), prox_inputs)

    def compute_multiplier_change(values: TermValues) -> TermValues:
        return tree_math.multiply(tree_math.sub(values, apply_jacobians(values)), parameters)

    return NewtonSystem(problem, scaling, parameters, apply_hessian, compute_multiplier_change).store_weights()
