"""The problem on a working set. It alone applies the factor of 2 for off-diagonal entries of a symmetric matrix."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import PenaltyModel, SolverPenalty
from proxjax.linalg.iterates import gather_values, to_restrict_argument
from proxjax.solvers.objective import Objective
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import is_traced


class MultiplicityWeightedPenalty(SolverPenalty):
    """An entrywise penalty on coordinates that each stand for 1 or 2 entries of a symmetric matrix."""

    penalty: SolverPenalty
    multiplicity: Array

    @property
    def display_name(self) -> str:
        return self.penalty.display_name

    @property
    def has_lam(self) -> bool:
        return self.penalty.has_lam

    @property
    def is_fully_penalized(self) -> bool:
        return self.penalty.is_fully_penalized

    @property
    def has_model(self) -> bool:
        return self.penalty.has_model

    @property
    def is_model_exact(self) -> bool:
        return self.penalty.is_model_exact

    def build_model(self, x: Array) -> PenaltyModel:
        model = self.penalty.build_model(x)
        weighted = jax.tree.map(lambda terms: terms * self.multiplicity, model._replace(bounds=None))
        return weighted._replace(bounds=model.bounds)

    def compute_model_hessian(self, x: Array) -> Array:
        return self.multiplicity[:, None] * self.penalty.compute_model_hessian(x)

    def value(self, x: Array) -> Array:
        return self.penalty.value(x) + self.penalty.value(x * (self.multiplicity - 1))

    def prox(self, v: Array, step: Array) -> Array:
        return self.penalty.prox(v, step * self.multiplicity)

    def pool(self, curvature: Array) -> Array:
        return self.penalty.pool(curvature / self.multiplicity) * self.multiplicity

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        return self.penalty.urgency(grad / self.multiplicity, nonzero)

    def compute_level(self, x: Array, subgradient: Array) -> Array:
        return self.penalty.compute_level(x, subgradient / self.multiplicity) * self.multiplicity

    def compute_lambda_max(self, grad: Array) -> Array:
        return self.penalty.compute_lambda_max(grad / self.multiplicity)

    def _replace_lam(self, lam: ArrayLike) -> Self:
        return self.replace(penalty=self.penalty.with_lam(lam))


def apply_multiplicity(f: SolverLoss, g: SolverPenalty) -> SolverPenalty:
    """Return `g` with each coordinate counted as often as `f` counts it."""
    return g if f.multiplicity is None else MultiplicityWeightedPenalty(g, f.multiplicity)


class RestrictedProblem(Objective):
    """The objective as a function of the coordinates at `indices`, with all others at zero.

    No shape in it depends on the total number of coordinates.
    """

    indices: Array

    def gather_gradient(self, grad: Array) -> Array:
        """Convert a gradient or a cotangent of the full variable to one of the coordinates."""
        return self._get_multiplicity() * gather_values(grad, self.indices)

    def to_entry_gradient(self, grad: Array) -> Array:
        """Convert a gradient of the coordinates to that of each entry that they stand for."""
        return grad / self._get_multiplicity()

    def to_coordinate_step(self, entry_step: Array) -> Array:
        """Convert a step size for the full variable to the equivalent one for the coordinates."""
        return entry_step / self._get_multiplicity()

    def compute_min_entry_step(self, coordinate_step: Array) -> Array:
        """Return the smallest of the step sizes for the full variable that are equivalent to `coordinate_step`."""
        return jnp.min(coordinate_step * self._get_multiplicity())

    def _get_multiplicity(self) -> Array | int:
        return 1 if self.f.multiplicity is None else self.f.multiplicity


@jax.jit
def gather_columns(objective: Objective, indices: Array) -> Tree:
    """Gather the data of a working set, which `restrict_problem` and `check_kkt` both read."""
    return objective.f.gather_columns(indices)


@jax.jit
def restrict_problem(objective: Objective, indices: Array, columns: Tree) -> RestrictedProblem:
    """Restrict the objective to a working set. A quadratic loss becomes its Gram matrix."""
    return build_restricted_problem(objective, objective.f.restrict_to_indices(indices, columns), indices)


def build_restricted_problem(objective: Objective, f: SolverLoss, indices: Array) -> RestrictedProblem:
    """Combine the restricted loss `f` with the restricted penalty."""
    # A concrete array would be validated as a user's, in which an unused entry is an error.
    coordinates = to_restrict_argument(indices) if is_traced(indices) else tuple(indices.T)
    g = apply_multiplicity(f, objective.g.restrict(coordinates))
    return RestrictedProblem(f=f, g=g, fingerprint=objective.fingerprint, indices=indices)
