"""An objective in the form s(x) + Σᵢ hᵢ(Aᵢx + cᵢ + bᵢ), for a smooth s, offsets cᵢ and free intercepts bᵢ."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.symmetric import symmetrize
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

type TermValues = tuple[Tree, ...]
"""One pytree for each term, with the structure of its argument Aᵢx."""


class Variable(NamedTuple):
    """x, and for each term its scalar intercept, or None."""

    x: Tree
    intercepts: tuple[Array | None, ...]


class Subgradients(NamedTuple):
    """For each term, a point z and a subgradient u of h at z."""

    points: TermValues
    multipliers: TermValues


class PrimalDualPoint(NamedTuple):
    """What the drivers store as the iterate of a split problem. Its derivative needs more than x.

    Attributes:
        penalty_parameters: The σ of the augmented Lagrangian, for each entry of each term.
    """

    variable: Variable
    subgradients: Subgradients
    penalty_parameters: TermValues


class SplitProblem(NamedTuple):
    """The parts of the objective.

    Attributes:
        f: The whole loss.
        smooth: Its smooth part, if it has one.
        ridges: The quadratic penalties, which belong to s. As terms, their multipliers would be lost to rounding.
        terms: The non-smooth terms, with those of the loss first.
    """

    f: SolverLoss
    smooth: SolverLoss | None
    ridges: tuple[SolverPenalty, ...]
    terms: tuple[SplitTerm, ...]
    is_symmetric: bool

    @classmethod
    def create(cls, f: SolverLoss, g: SolverPenalty, x: Tree, is_symmetric: bool) -> Self:
        """Split f + g for a variable like `x`."""
        smooth, loss_terms = f.split()
        ridges, terms = [], []
        for term in loss_terms + g.split(x):
            if term.operator is None and term.offset is None and term.penalty.is_quadratic:
                ridges.append(term.penalty)
            else:
                terms.append(term)
        return cls(f, smooth, tuple(ridges), tuple(terms), is_symmetric)

    @property
    def output_index(self) -> int | None:
        """The term with no operator whose prox gives the reported x its exact zeros or its exact feasibility."""
        indices = [index for index, term in enumerate(self.terms) if term.operator is None]
        return min(indices, key=lambda index: not self.terms[index].penalty.sparse, default=None)

    def create_variable(self, x: Tree) -> Variable:
        """Return `x` with intercepts of zero."""
        zero = jnp.zeros((), tree_math.get_dtype(x))
        return Variable(x, tuple(zero if term.has_intercept else None for term in self.terms))

    def project(self, variable: Variable) -> Variable:
        """Return `variable` with a matrix made symmetric, if the problem requires that."""
        return variable._replace(x=symmetrize(variable.x)) if self.is_symmetric else variable

    def apply(self, variable: Variable) -> TermValues:
        """Return each Aᵢx + bᵢ."""

        def apply_term(term: SplitTerm, intercept: Array | None) -> Tree:
            product = variable.x if term.operator is None else term.operator.apply(variable.x)
            product = tree_math.cast(product, tree_math.get_dtype(variable))
            return product if intercept is None else product + intercept

        return tuple(map(apply_term, self.terms, variable.intercepts, strict=True))

    def compute_arguments(self, variable: Variable) -> TermValues:
        """Return each Aᵢx + cᵢ + bᵢ."""
        pairs = zip(self.terms, self.apply(variable), strict=True)
        return tuple(z if term.offset is None else tree_math.add(z, term.offset) for term, z in pairs)

    def apply_adjoints(self, values: TermValues, like: Variable) -> list[Variable]:
        """Return the adjoint of `apply` for each term separately."""
        zeros = jax.tree.map(jnp.zeros_like, like.intercepts)

        def apply_adjoint(index: int, term: SplitTerm, value: Tree) -> Variable:
            x = value if term.operator is None else term.operator.apply_adjoint(value, like.x)
            intercept = jnp.sum(value) if term.has_intercept else None
            x = tree_math.cast(x, tree_math.get_dtype(like))
            return self.project(Variable(x, (*zeros[:index], intercept, *zeros[index + 1 :])))

        return list(map(apply_adjoint, range(len(values)), self.terms, values, strict=True))

    def apply_adjoint(self, values: TermValues, like: Variable) -> Variable:
        """Return the adjoint of `apply`."""
        return tree_math.add(*self.apply_adjoints(values, like))

    def evaluate_smooth(self, variable: Variable) -> tuple[Array, Variable]:
        """Return s(x) and its gradient."""
        zeros = jax.tree.map(jnp.zeros_like, variable)
        dtype = tree_math.get_dtype(variable)
        parts = [jax.value_and_grad(ridge.value)(variable.x) for ridge in self.ridges]
        if self.smooth is not None:
            parts.append(self.smooth.value_and_grad(variable.x))
        value, grad = tree_math.cast(tree_math.add((jnp.zeros((), dtype), zeros.x), *parts), dtype)
        return value, zeros._replace(x=grad)

    def evaluate_terms(self, arguments: TermValues) -> list[Array]:
        """Return each hᵢ at its argument."""
        dtype = tree_math.get_dtype(arguments)
        return [jnp.asarray(term.penalty.value(z), dtype) for term, z in zip(self.terms, arguments, strict=True)]

    def apply_proxes(self, values: TermValues, parameters: TermValues) -> TermValues:
        """Return each prox with the step 1/σ. `parameters` holds σ in the shapes that `pool` returns."""
        steps = jax.tree.map(jnp.reciprocal, parameters)
        return tuple(term.penalty.prox(v, step) for term, v, step in zip(self.terms, values, steps, strict=True))

    def compute_subgradients(
        self, arguments: TermValues, multipliers: TermValues, parameters: TermValues
    ) -> Subgradients:
        """Minimize the augmented Lagrangian over each z, and return z with the updated multipliers."""
        points = self.apply_proxes(tree_math.add(arguments, tree_math.divide(multipliers, parameters)), parameters)
        # The difference comes first, so that the multiplier keeps its precision where the prox returns a constant.
        change = tree_math.multiply(tree_math.sub(arguments, points), parameters)
        return Subgradients(points, tree_math.add(multipliers, change))
