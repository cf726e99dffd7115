"""Prefix scans along the first axis that restart at each segment, in O(n) for NumPy and JAX arrays.

A difference of two cumulative sums would lose a segment whose terms are far smaller than those before it.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from proxjax.utils.sharding import has_accelerator

type _Elements = tuple[Any, Any]
type _Combine = Callable[[_Elements, _Elements], _Elements]


def _scan_on_host(combine: _Combine, elements: _Elements) -> _Elements:
    """Scan the combined pairs of neighbors, and then fill in the even indices."""
    length = len(elements[0])
    if length < 2:
        return elements

    def select(arrays: _Elements, rows: slice) -> _Elements:
        return arrays[0][rows], arrays[1][rows]

    pairs = combine(select(elements, np.s_[:-1:2]), select(elements, np.s_[1::2]))
    odd_results = _scan_on_host(combine, pairs)
    even_results = combine(select(odd_results, np.s_[: (length - 1) // 2]), select(elements, np.s_[2::2]))
    results = elements[0].copy(), elements[1].copy()
    for result, odd_rows, even_rows in zip(results, odd_results, even_results, strict=True):
        result[1::2] = odd_rows
        result[2::2] = even_rows
    return results


def _scan(combine: _Combine, coefficients: Any, values: Any, identity: float, reverse: bool = False) -> Any:
    """Return the scanned values for an associative `combine` of (coefficient, value) pairs."""
    if not isinstance(values, jax.Array):
        rows = slice(None, None, -1 if reverse else 1)
        return _scan_on_host(combine, (coefficients[rows], values[rows]))[1][rows]
    elements = jnp.asarray(coefficients), values
    if has_accelerator():
        return lax.associative_scan(combine, elements, reverse=reverse)[1]

    # On a CPU, a sequential loop runs twice as fast as `associative_scan`, and compiles seven times as fast.
    def take_step(total: Any, element: _Elements) -> tuple[Any, Any]:
        _, total = combine((element[0], total), element)
        return total, total

    return lax.scan(take_step, jnp.full_like(values[0], identity), elements, reverse=reverse)[1]


def _compose_affine_maps(first: _Elements, second: _Elements) -> _Elements:
    return first[0] * second[0], second[0] * first[1] + second[1]


def _combine_maxima(first: _Elements, second: _Elements) -> _Elements:
    xp = jnp if isinstance(second[1], jax.Array) else np
    return first[0] | second[0], xp.where(second[0], second[1], xp.maximum(first[1], second[1]))


def accumulate_sum(factors: Any, terms: Any, reverse: bool = False) -> Any:
    """Return s with s[i] = factors[i]·s[i − 1] + terms[i], or with s[i + 1] if `reverse`. A factor of 0 restarts it."""
    return _scan(_compose_affine_maps, factors, terms, 0, reverse)


def accumulate_max(is_segment_start: Any, values: Any) -> Any:
    """Return the running maximum of `values` within each segment."""
    return _scan(_combine_maxima, is_segment_start, values, -np.inf)
