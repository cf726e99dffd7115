"""The prox of the total variation of a vector, by dynamic programming in O(n).

Let Fₖ(b) be the minimum of the first k terms of the objective, given xₖ = b. Its derivative is increasing and piecewise
linear. Minimizing over xₖ clips that derivative to [−λ, λ], and the next entry adds a linear function to it. Each entry
adds two knots to a deque and each knot is removed at most once, so the worst case is linear too.

Clipping subtracts the terms of earlier entries, which may be far larger than those that remain. So the lines are
accumulated in twice the working precision, and step sizes may span about 22 decades in float64, and 12 in float32.

XLA compiles a loop to a single CPU kernel only if its body is small, and its accesses to large arrays depend on one
another. That is 30 times as fast as a kernel for each operation, so the forward pass keeps all its data in one array,
and carries the rows that it reads next.

References:
    Johnson (2013). A dynamic programming algorithm for the fused lasso and L0-segmentation. Journal of Computational
    and Graphical Statistics 22(2).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from proxjax.penalties.operators.metric import split_step
from proxjax.utils import tree_math

type _Sum = tuple[Array, Array]
"""A number in twice the working precision: its rounded value, and the rounding error."""


class _Line(NamedTuple):
    """The function slope·b + intercept."""

    slope: _Sum
    intercept: _Sum


class _End(NamedTuple):
    """An end of the deque: the index of its outermost knot, and that knot's row."""

    knot_index: Array
    knot: Array


class _ForwardState(NamedTuple):
    """The state of the forward pass.

    Attributes:
        rows: Row j < n holds the slope and the intercept that entry j adds, and later the interval on which the
            derivative of Fⱼ is not clipped. The other rows are the deque: the position of each knot, and the `_Line`
            that is added to its right.
        entry: The slope and the intercept of the next entry.
    """

    rows: Array
    left: _End
    right: _End
    entry: Array


def _add_sums(a: _Sum, b: _Sum) -> _Sum:
    """Add with Knuth's error-free transformation."""
    total = a[0] + b[0]
    rounded_b = total - a[0]
    error = (a[0] - (total - rounded_b)) + (b[0] - rounded_b) + (a[1] + b[1])
    value = total + error
    return value, error - (value - total)


def _get_row(rows: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False)


def _cross_knot(line: _Line, knot: Array, direction: int) -> _Line:
    _, slope, slope_error, intercept, intercept_error = direction * knot
    return _Line(_add_sums(line.slope, (slope, slope_error)), _add_sums(line.intercept, (intercept, intercept_error)))


def _clip_end(rows: Array, end: _End, line: _Line, stop_index: Array, direction: int, level: Array) -> _End:
    """Replace the knots at which the derivative is beyond −direction·level by one at which it reaches that value.

    `line` is the derivative outside `end`, and `direction` points inward.
    """

    def is_clipped(state: tuple[_End, _Line]) -> Array:
        end, line = state
        inner_line = _cross_knot(line, end.knot, direction)
        # The flatter of the two lines that meet at the knot is less sensitive to the rounding of its position.
        slope, intercept = tree_math.where(inner_line.slope[0] < line.slope[0], inner_line, line)
        return (end.knot_index != stop_index) & (direction * (slope[0] * end.knot[0] + intercept[0]) < -level)

    def remove_knot(state: tuple[_End, _Line]) -> tuple[_End, _Line]:
        end, line = state
        index = end.knot_index + direction
        return _End(index, _get_row(rows, index)), _cross_knot(line, end.knot, direction)

    end, (slope, intercept) = lax.while_loop(is_clipped, remove_knot, (end, line))
    intercept = _add_sums(intercept, (direction * level, jnp.zeros_like(level)))
    knot = jnp.stack([-intercept[0] / slope[0], *(direction * word for word in (*slope, *intercept))])
    return _End(end.knot_index - direction, knot)


def _add_entry(index: Array, state: _ForwardState, previous_level: Array, level: Array) -> _ForwardState:
    """Add an entry to a derivative that is clipped at `previous_level`, and clip the sum at `level`."""
    rows, left, right, (slope, intercept) = state
    zero = jnp.zeros_like(slope)
    left_line, right_line = (
        _Line((slope, zero), _add_sums((intercept, zero), (sign * previous_level, zero))) for sign in (-1, 1)
    )
    left = _clip_end(rows, left, left_line, right.knot_index + 1, 1, level)
    right = _clip_end(rows, right, right_line, left.knot_index, -1, level)
    for row_index, row in (left, right, (index, jnp.stack([left.knot[0], right.knot[0]]))):
        start = row_index, jnp.zeros_like(row_index)
        rows = lax.dynamic_update_slice(rows, row[None], start, allow_negative_indices=False)
    return _ForwardState(rows, left, right, entry=_get_row(rows, index + 1)[:2])


@sequential_vmap  # A vectorized loop would copy every deque in each iteration.
def _run_dynamic_program(v: Array, curvature: Array, level: Array) -> Array:
    """Return the minimizer of Σⱼ curvatureⱼ(xⱼ − vⱼ)²/2 + level·Σⱼ|xⱼ₊₁ − xⱼ|."""
    size = len(v)

    def add_entry(index: Array, state: _ForwardState) -> _ForwardState:
        return _add_entry(index, state, jnp.where(index > 0, level, 0), jnp.where(index < size - 1, level, 0))

    rows = jnp.pad(jnp.stack([curvature, -curvature * v], axis=-1), [(0, 2 * size), (0, 3)])
    left, right = (_End(jnp.int32(index), jnp.zeros_like(rows[0])) for index in (2 * size, 2 * size - 1))
    intervals = lax.fori_loop(0, size, add_entry, _ForwardState(rows, left, right, rows[0, :2])).rows[:size, :2]

    def clip_entry(next_x: Array, interval: Array) -> tuple[Array, Array]:
        x = jnp.clip(next_x, *interval)
        return x, x

    return lax.scan(clip_entry, intervals[-1, 0], intervals, reverse=True)[1]


def _find_segments(v: Array, curvature: Array, level: Array) -> tuple[Array, Array, Array]:
    """Return an estimate of the minimizer, the label of each entry's segment, and the sign of each xⱼ₊₁ − xⱼ."""
    mean = jnp.sum(curvature * v) / jnp.sum(curvature)
    # The minimizer is constant from half of this level on. A far larger one would absorb `v` in rounding.
    max_level = jnp.sum(curvature * jnp.abs(v - mean))
    x = jnp.where(level < max_level, _run_dynamic_program(v - mean, curvature, jnp.minimum(level, max_level)), 0)
    signs = jnp.sign(jnp.diff(x))
    labels = jnp.cumsum(jnp.pad((signs != 0) | (level == 0), (1, 0)), dtype=jnp.int32)
    return jnp.where(level == 0, v, x + mean), labels, signs


@jax.jit
def compute_chain_prox(v: Array, step: Array, lam: Array) -> Array:
    """Return the minimizer of Σⱼ (xⱼ − vⱼ)²/(2·stepⱼ) + λ·Σⱼ|xⱼ₊₁ − xⱼ|, for vectors `v` and `step`.

    The loops only find the segments and the signs of the jumps. The value on a segment is an explicit function of the
    arguments, which gives the derivatives and corrects the rounding errors of the loops.
    """
    relative_step, step_scale = split_step(step)
    curvature = 1 / relative_step
    level = step_scale * lam
    estimate, labels, signs = _find_segments(*lax.stop_gradient((v, curvature, level)))
    residuals = curvature * (v - estimate)
    terms = jnp.stack([residuals, jnp.diff(jnp.pad(signs, 1)), curvature], axis=-1)
    residual_sums, sign_sums, curvature_sums = jax.ops.segment_sum(terms, labels, len(v))[labels].T
    return estimate + (residual_sums + level * sign_sums) / curvature_sums
