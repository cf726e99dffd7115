"""The LDLᵀ factorization of a symmetric positive definite band matrix."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

# The diagonal is raised by this many machine epsilons for each subdiagonal, so that rounding leaves no pivot negative.
_JITTER_EPS = 4
# XLA compiles a loop with several outputs to one kernel only if they are short. Otherwise it is 30 times slower.
_CHUNK_LENGTH = 256


class BandedFactor(NamedTuple):
    """L and D. Every field holds vectors of length n, so that XLA compiles each recurrence to one scalar loop.

    Attributes:
        subdiagonals: `subdiagonals[k][i]` is L[i, i − k − 1].
        inverse_pivots: The inverse of D.
    """

    subdiagonals: tuple[Array, ...]
    inverse_pivots: Array

    def solve(self, b: Array) -> Array:
        """Return (LDLᵀ)⁻¹b."""
        superdiagonals = tuple(jnp.roll(diagonal, -k) for k, diagonal in enumerate(self.subdiagonals, start=1))
        scaled = self.inverse_pivots * _substitute(self.subdiagonals, b, reverse=False)
        return _substitute(superdiagonals, scaled, reverse=True)


def _substitute(diagonals: tuple[Array, ...], b: Array, reverse: bool) -> Array:
    """Solve a triangular band system with a unit diagonal."""

    def solve_row(previous: tuple[Array, ...], row: tuple[tuple[Array, ...], Array]) -> tuple[tuple[Array, ...], Array]:
        coefficients, value = row
        for coefficient, solved in zip(coefficients[::-1], previous[::-1], strict=True):
            value -= coefficient * solved
        return (value, *previous[:-1]), value

    return lax.scan(solve_row, (jnp.zeros((), b.dtype),) * len(diagonals), (diagonals, b), reverse=reverse)[1]


def probe_band(matvec: Callable[[Array], Array], x: Array, bandwidth: int) -> tuple[Array, ...]:
    """Return the diagonals 0 to `bandwidth` below the main one, of a band matrix that acts on vectors like `x`.

    Columns that are more than 2·bandwidth apart share no row, so one product reads all of them.
    """
    period = 2 * bandwidth + 1
    rows = jnp.arange(len(x), dtype=jnp.int32)
    products = jax.vmap(matvec)((rows[None] % period == rows[:period, None]).astype(x.dtype))
    return tuple(jnp.where(rows >= k, products[(rows - k) % period, rows], 0) for k in range(bandwidth + 1))


def factorize_band(diagonals: tuple[Array, ...]) -> BandedFactor:
    """Factorize the matrix whose entry [i, i − k] is `diagonals[k][i]`."""
    bandwidth = len(diagonals) - 1
    dtype = diagonals[0].dtype
    jitter = _JITTER_EPS * bandwidth * jnp.finfo(dtype).eps

    def factorize_row(
        previous: tuple[BandedFactor, ...], entries: tuple[Array, ...]
    ) -> tuple[tuple[BandedFactor, ...], BandedFactor]:
        scaled_row = list(entries[1:])  # It becomes this row of LD.
        for k in reversed(range(bandwidth)):
            for m in range(k + 1, bandwidth):
                scaled_row[k] -= scaled_row[m] * previous[k].subdiagonals[m - k - 1]
        row = tuple(entry * above.inverse_pivots for entry, above in zip(scaled_row, previous, strict=True))
        pivot = entries[0] * (1 + jitter) - sum(map(jnp.multiply, row, scaled_row, strict=True))
        factor = BandedFactor(row, 1 / jnp.maximum(pivot, jitter * entries[0]))
        return (factor, *previous[:-1]), factor

    zero = jnp.zeros((), dtype)
    length = len(diagonals[0])
    chunks = tuple(jnp.pad(entries, (0, -length % _CHUNK_LENGTH)).reshape(-1, _CHUNK_LENGTH) for entries in diagonals)
    initial = (BandedFactor((zero,) * bandwidth, zero),) * bandwidth
    factor = lax.scan(lambda previous, chunk: lax.scan(factorize_row, previous, chunk), initial, chunks)[1]
    return jax.tree.map(lambda rows: rows.ravel()[:length], factor)
