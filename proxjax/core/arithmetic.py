"""The operators + and * of losses and penalties."""

import numbers
from typing import Literal

from jax.typing import ArrayLike

from proxjax.utils.pytree import Pytree


class Summand[T](Pytree):
    """A term of an objective. It can be added to another of its kind T, and multiplied by a non-negative scalar."""

    __array_ufunc__ = None  # NumPy's operators then defer to the reflected ones of this class.

    def _add_term(self, other: object) -> T | None:
        """Return the sum with a term of the same kind, and otherwise None."""
        raise NotImplementedError

    def _multiply_by_factor(self, factor: ArrayLike) -> T:
        raise NotImplementedError

    def __add__(self, other: T | Literal[0]) -> T:
        if isinstance(other, numbers.Real) and other == 0:  # The builtin `sum` starts from 0.
            return self  # type: ignore[return-value]
        if not isinstance(other, Summand):
            return NotImplemented
        total = self._add_term(other)
        if total is None:
            raise TypeError(
                f"A loss and a penalty cannot be added, as in {type(self).__name__} + {type(other).__name__}. "
                "Pass them separately: solve(f, g) minimizes f + g."
            )
        return total

    def __mul__(self, factor: ArrayLike) -> T:
        return NotImplemented if isinstance(factor, Summand) else self._multiply_by_factor(factor)

    __radd__ = __add__
    __rmul__ = __mul__
