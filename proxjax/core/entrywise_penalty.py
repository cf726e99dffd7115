"""The interface through which the parts of a sum of penalties merge into one prox."""

from typing import Self

from jax.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty


class EntrywisePenalty(SolverPenalty):
    """A weighted ℓ1 norm plus a weighted ridge, on a box. This family is closed under sums and multiples.

    It has no `lam`, so its critical λ are multiples of its own weights.
    """

    def add(self, other: Self) -> Self:
        """Return the sum of the two penalties."""
        raise NotImplementedError

    def multiply(self, factor: ArrayLike) -> Self:
        """Return a non-negative multiple of the penalty, with the same constraints."""
        raise NotImplementedError

    def merge(self, other: SolverPenalty) -> SolverPenalty | None:
        """Return the sum with any other penalty, or None if its prox does not follow from that of `other`."""
        raise NotImplementedError
