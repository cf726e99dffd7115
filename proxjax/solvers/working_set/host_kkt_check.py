"""The search for violators in NumPy, which compiles nothing for the number of coordinates."""

from typing import Any, NamedTuple

import numpy as np

from proxjax.core.host_operator import HostGradientTile, HostOperator
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.linalg.iterates import EMPTY_INDEX, SparseIterate, VariableSpec
from proxjax.solvers.stopping import RUNNING, StoppingCriteria
from proxjax.solvers.working_set.kkt_check import record_violations
from proxjax.solvers.working_set.state import WorkingSetState


class _Candidates(NamedTuple):
    """Coordinates, of shape (count, index_ndim), and the score by which each enters a working set."""

    indices: np.ndarray
    scores: np.ndarray


def _find_highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` highest scores, or of all that exceed −∞ if those are fewer."""
    # Partitioning the values is several times faster than `np.argpartition`, above all with many ties.
    threshold = np.partition(scores, -count - 1)[-count - 1] if len(scores) > count else -np.inf
    positions = np.flatnonzero(scores > threshold)
    if len(positions) == count or threshold == -np.inf:
        return positions
    return np.concatenate([positions, np.flatnonzero(scores == threshold)[: count - len(positions)]])


def _locate_entries(tile: HostGradientTile, indices: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Return the entries of a working set that lie in `tile`, and their index into it."""
    if tile.region is None:
        entries = np.flatnonzero(indices[:, 0] != EMPTY_INDEX)
    else:
        indices = indices - [axis.start for axis in tile.region]
        entries = np.flatnonzero(((indices >= 0) & (indices < tile.grad.shape[: len(tile.region)])).all(axis=1))
    return entries, tuple(indices[entries].T)


def _compute_critical_lambdas(g: SolverPenalty, tile: HostGradientTile, support_mask: np.ndarray) -> np.ndarray:
    """Return the critical λ of each position of `tile`, or −∞ if it is not a coordinate."""
    lambdas = (g if tile.region is None else g.restrict(tile.region)).compute_critical_lambdas(tile.grad, support_mask)
    if tile.invalid_mask is not None:
        np.copyto(lambdas, -np.inf, where=tile.invalid_mask[..., None])
    return lambdas


def _compute_scores(lambdas: np.ndarray, lams: np.ndarray) -> np.ndarray:
    """Return the largest λⱼ/λ over the batch, times its last λ. `lambdas` is overwritten."""
    if len(lams) == 1:
        return lambdas[..., 0]
    if lams[-1] > 0:
        lambdas *= lams[-1] / lams
    return lambdas.max(axis=-1)


def _add_candidates(old: _Candidates | None, tile: HostGradientTile, scores: np.ndarray, count: int) -> _Candidates:
    """Return the `count` best among the candidates `old` and the positions of `tile`."""
    flat_scores = scores.ravel()
    if old is not None and len(old.scores) == count:  # Few positions of a later tile exceed the earlier ones.
        positions = np.flatnonzero(flat_scores > old.scores.min(initial=np.inf))
    else:
        positions = _find_highest(flat_scores, count)
    indices = np.transpose(np.unravel_index(positions, scores.shape))
    new = _Candidates(
        indices if tile.region is None else indices + [axis.start for axis in tile.region], flat_scores[positions]
    )
    if old is None:
        return new
    indices, scores = map(np.concatenate, zip(old, new, strict=True))
    best = _find_highest(scores, count)
    return _Candidates(indices[best], scores[best])


def _replace_entries(
    indices: np.ndarray, free_entries: np.ndarray, entry_scores: np.ndarray, candidates: _Candidates
) -> tuple[np.ndarray, np.ndarray]:
    """Let candidates replace the zeros with lower scores. The other zeros keep their entries, and so their cached data.

    Returns:
        The next working set, and the scores of its zeros.
    """
    free_count = len(free_entries)
    scores = np.concatenate([entry_scores[free_entries], candidates.scores])
    is_selected = np.zeros(len(scores), bool)
    is_selected[_find_highest(scores, free_count)] = True
    entering = candidates.indices[is_selected[free_count:]]
    indices = indices.copy()
    # Neighboring columns share cache lines, so they are gathered in order.
    indices[free_entries[~is_selected[:free_count]][: len(entering)]] = entering[np.argsort(entering[:, 0])]
    return indices, scores[is_selected]


def check_kkt_on_host(
    operator: HostOperator,
    g: SolverPenalty,
    spec: VariableSpec,
    criteria: StoppingCriteria,
    lams: np.ndarray | None,
    state: WorkingSetState,
    usable_capacity: int,
) -> WorkingSetState:
    """Do what `check_kkt` does, with only the first `usable_capacity` entries.

    A zero coordinate's relative violation is 1 − λ/λⱼ, where λⱼ is its critical λ.
    """
    indices: Any = state.indices
    values: Any = state.lambda_states.values
    outer_residual = np.zeros(len(values), values.dtype)
    if np.count_nonzero(indices[:, 0] != EMPTY_INDEX) == spec.coordinate_count:
        return record_violations(criteria, state, indices, outer_residual, np.False_)

    # The λ that have ended need no check, but the last one ranks the candidates of the next batch.
    rows = slice(np.argmax(state.stats.status == RUNNING), None)
    lams = np.reshape(getattr(g, "lam", 1), 1) if lams is None else lams[rows]
    free_entries = np.flatnonzero(~state.support_mask[:usable_capacity])
    entry_scores = np.full(state.capacity, -np.inf, values.dtype)
    candidates = None
    max_lambdas = outer_residual[rows]
    for tile in operator.iterate_gradient_tiles(indices, values[rows]):
        entries, entry_index = _locate_entries(tile, indices)
        support_mask = np.zeros(tile.grad.shape[: spec.index_ndim], bool)
        support_mask[entry_index] = state.support_mask[entries]
        lambdas = _compute_critical_lambdas(g, tile, support_mask)
        entry_scores[entries] = _compute_scores(lambdas[entry_index], lams)
        # The subproblem has already measured its own zeros, against their rounding error too.
        lambdas[entry_index] = -np.inf
        max_lambdas = np.maximum(max_lambdas, lambdas.max(axis=tuple(range(spec.index_ndim))))
        candidates = _add_candidates(candidates, tile, _compute_scores(lambdas, lams), len(free_entries))

    assert candidates is not None
    outer_residual[rows] = np.where(max_lambdas <= lams, 0, 1 - lams / max_lambdas)
    indices, zero_scores = _replace_entries(indices, free_entries, entry_scores, candidates)
    is_full = np.count_nonzero(zero_scores > lams[-1]) == len(free_entries)
    return record_violations(criteria, state, indices, outer_residual, np.bool_(is_full))


def compute_lambda_max_on_host(operator: HostOperator, g: SolverPenalty, iterate: SparseIterate) -> np.floating:
    """Return the largest critical λ of the penalized coordinates, at the solution `iterate` of the others."""
    indices: Any = iterate.indices
    values: Any = iterate.values
    maxima = []
    for tile in operator.iterate_gradient_tiles(indices, values[None]):
        lambdas = _compute_critical_lambdas(g, tile, np.zeros(tile.grad.shape[: indices.shape[1]], bool))
        is_penalized = g.is_fully_penalized | (lambdas < np.inf) | ~np.isfinite(tile.grad).all()
        maxima.append(lambdas.max(where=is_penalized, initial=0))
    return np.max(maxima)
