"""One non-smooth term of an objective, as the splitting solver takes it."""

from typing import TYPE_CHECKING

from jax import Array

from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import Pytree, static

if TYPE_CHECKING:
    from proxjax.core.solver_penalty import SolverPenalty


class SplitTerm(Pytree):
    """The function h(Ax + offset + intercept), for a convex h that has a prox.

    Attributes:
        penalty: h. Its `prox` must be differentiable in forward mode wherever it is differentiable at all.
        operator: A, or None for the identity.
        offset: A constant with the shape of Ax, or None.
        has_intercept: Whether the term is minimized over a scalar intercept.
    """

    penalty: SolverPenalty
    operator: Operator | None = None
    offset: Array | None = None
    has_intercept: bool = static(default=False)
