"""The sweep operator, which keeps the inverse of the active block of a Hessian under rank-one updates.

One update would read and write the whole matrix, at the speed of the memory. Updates therefore stay pending as
low-rank factors, and one matrix product applies many of them.

References:
    Goodnight (1979). A tutorial on the SWEEP operator. The American Statistician 33(3).
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
from jax import Array, lax

from proxjax.utils.control_flow import run_if
from proxjax.utils.tree_math import matmul

# For dimension K, this multiple of √K pending updates balances the cost of reading a row and that of applying them.
_PENDING_UPDATE_RATIO = 2


class Tableau(NamedTuple):
    """A Hessian H with a unit diagonal, swept on the active set A. I is the set of the other coordinates.

    It is the symmetric matrix with the blocks −H_AA⁻¹, H_AA⁻¹H_AI and the Schur complement of H_AA, stored as
    matrix ∘ outer(keep, keep) − factorsᵀ·diag(inverse_pivots)·factors.

    Attributes:
        keep: 0 for the coordinates that a pending update has swept, and 1 for the others.
        factors: One row for each pending update.
        inverse_pivots: The coefficient of each row of `factors`, which is 0 from `pending_count` on.
        is_active: The mask of A.
    """

    matrix: Array
    keep: Array
    factors: Array
    inverse_pivots: Array
    pending_count: Array
    is_active: Array

    @classmethod
    def create(cls, matrix: Array, is_active: Array) -> Self:
        """Create the tableau that equals `matrix`, with no pending update."""
        dimension = len(matrix)
        max_pending_count = _PENDING_UPDATE_RATIO * math.isqrt(dimension)
        return cls(
            matrix=matrix,
            keep=jnp.ones(dimension, matrix.dtype),
            factors=jnp.zeros((max_pending_count, dimension), matrix.dtype),
            inverse_pivots=jnp.zeros(max_pending_count, matrix.dtype),
            pending_count=jnp.zeros((), jnp.int32),
            is_active=is_active,
        )

    @property
    def is_full(self) -> Array:
        """Whether `apply_pending_updates` must precede the next `sweep`."""
        return self.pending_count == len(self.factors)

    def get_row(self, index: Array) -> Array:
        """Return a row. The barrier keeps this read out of `sweep`, which can then overwrite the factors."""
        coefficients = self.inverse_pivots * get_entry(self.factors, index, axis=1)
        stored_row = get_entry(self.keep, index) * self.keep * get_entry(self.matrix, index)
        return lax.optimization_barrier(stored_row - matmul(coefficients, self.factors))

    def matvec(self, vector: Array) -> Array:
        """Return the product with `vector`."""
        coefficients = self.inverse_pivots * matmul(self.factors, vector)
        return self.keep * matmul(self.keep * vector, self.matrix) - matmul(coefficients, self.factors)

    def is_independent(self, index: Array, row: Array, pivot_tolerance: float) -> Array:
        """Return whether the pivot of an inactive coordinate exceeds its rounding error."""
        return get_entry(row, index) > pivot_tolerance * (1 + jnp.sum(jnp.where(self.is_active, row, 0) ** 2))

    def sweep(self, index: Array, row: Array, is_enabled: Array) -> Self:
        """Move the coordinate `index`, whose row is `row`, into or out of the active set if `is_enabled` is true."""
        is_pivot = (jnp.arange(len(row)) == index) & is_enabled
        # With the pivot's row and column set to zero, one outer product gives all blocks of the result.
        factor = jnp.where(is_pivot, jnp.where(self.is_active, 1, -1), row)
        column = jnp.where(is_enabled, 0, get_entry(self.factors, index, axis=1))
        factors = _set_entry(self.factors, lax.optimization_barrier(column), index, axis=1)
        inverse_pivot = jnp.where(is_enabled, 1 / get_entry(row, index), 0)
        return self._replace(
            keep=jnp.where(is_pivot, 0, self.keep),
            factors=_set_entry(factors, factor, self.pending_count),
            inverse_pivots=_set_entry(self.inverse_pivots, inverse_pivot, self.pending_count),
            pending_count=self.pending_count + is_enabled,
            is_active=self.is_active ^ is_pivot,
        )

    def apply_pending_updates(self) -> Self:
        """Return the same tableau with no pending update."""
        update = matmul(self.factors.T, self.inverse_pivots[:, None] * self.factors)
        return self.create(self.matrix * self.keep[:, None] * self.keep[None, :] - update, self.is_active)


def get_entry(array: Array, index: Array, axis: int = 0) -> Array:
    """Return the slice of `array` at a valid `index`, without the kernels that would wrap a negative one."""
    return lax.dynamic_index_in_dim(array, index, axis, keepdims=False, allow_negative_indices=False)


def _set_entry(array: Array, value: Array, index: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, index, axis, allow_negative_indices=False)


class _HasTableau(Protocol):
    @property
    def tableau(self) -> Tableau: ...
    def _replace(self, *, tableau: Tableau) -> Self: ...


def sweep_while[S: _HasTableau](is_running: Callable[[S], Array], take_step: Callable[[S], S], state: S) -> S:
    """Repeat `take_step`, which sweeps `state.tableau` at most once, and apply the pending updates when necessary."""

    def run_until_full(state: S) -> S:
        state = state._replace(tableau=run_if(state.tableau.is_full, Tableau.apply_pending_updates, state.tableau))
        return lax.while_loop(lambda state: is_running(state) & ~state.tableau.is_full, take_step, state)

    return lax.while_loop(is_running, run_until_full, state)


class _BuildState(NamedTuple):
    tableau: Tableau
    remaining_mask: Array


def build_tableau(hessian: Array, active_mask: Array, pivot_tolerance: float) -> Tableau:
    """Sweep `hessian` on the coordinates in `active_mask`, except for those that depend on earlier ones."""

    def activate_next(state: _BuildState) -> _BuildState:
        index = jnp.argmax(state.remaining_mask)
        row = state.tableau.get_row(index)
        tableau = state.tableau.sweep(index, row, state.tableau.is_independent(index, row, pivot_tolerance))
        return _BuildState(tableau, state.remaining_mask & (jnp.arange(len(row)) != index))

    state = _BuildState(Tableau.create(hessian, jnp.zeros_like(active_mask)), active_mask)
    return sweep_while(lambda state: jnp.any(state.remaining_mask), activate_next, state).tableau
