"""The check of the optimality conditions on all coordinates, which alone decides convergence."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proxjax.core.capabilities import GradientTile
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.linalg.iterates import EMPTY_INDEX, SparseIterate, VariableSpec
from proxjax.solvers.objective import Objective
from proxjax.solvers.results import Flag
from proxjax.solvers.stopping import RUNNING, StoppingCriteria, compute_status
from proxjax.solvers.working_set.state import WorkingSetState
from proxjax.utils import tree_math
from proxjax.utils.control_flow import map_batch
from proxjax.utils.pytree import Tree
from proxjax.utils.top_k import find_top_k


class ViolationSummary(NamedTuple):
    """The violations outside the support.

    Attributes:
        indices: The coordinates with the highest scores over all λ, in decreasing order.
        scores: Their scores, in float32, in which ranking is many times faster.
        outer_residual: For each λ, the largest relative violation outside the working set.
    """

    indices: Array
    scores: Array
    outer_residual: Array


def restrict_penalty_to_tile(g: SolverPenalty, tile: GradientTile) -> SolverPenalty:
    """Return the penalty on the coordinates of `tile`."""
    if tile.origin is None:
        return g
    offsets = jnp.indices(tile.grad.shape[1 : 1 + len(tile.origin)], jnp.int32)
    return g.restrict(tuple(start + offset for start, offset in zip(tile.origin, offsets, strict=True)))


def compute_scores(g: SolverPenalty, grad: Array, support_mask: Array) -> Array:
    """Return `g.urgency`, with the axes of a coordinate's block still present if the penalty keeps them."""
    scores = g.urgency(grad, support_mask)
    if scores.shape[: support_mask.ndim] != support_mask.shape:
        raise ValueError(
            f"{g.display_name}.kkt_violation gave shape {scores.shape} for a gradient of shape "
            f"{grad.shape}. For working sets, a group penalty must also define urgency."
        )
    return scores


def _compute_relative_violations(g: SolverPenalty, grad: Array, scores: Array, index_ndim: int) -> Array:
    """Divide each positive score by the gradient's magnitude, which is the score plus the penalty level."""
    level = -g.urgency(jnp.zeros_like(grad), jnp.zeros(grad.shape[:index_ndim], bool))
    level = jnp.where((level > 0) & (level < jnp.inf), level, 0)
    return tree_math.reduce_max(
        jnp.where(scores <= 0, 0, jnp.where(scores == jnp.inf, 1, scores / (scores + level))), index_ndim
    )


def _summarize_tile(
    objective: Objective, lams: Array | None, state: WorkingSetState, tile: GradientTile
) -> ViolationSummary:
    index_ndim = state.indices.shape[1]
    tile_shape = tile.grad.shape[1 : 1 + index_ndim]
    origin = 0 if tile.origin is None else tile.origin[None, :]
    invalid_mask = jnp.zeros(tile_shape, bool) if tile.valid_mask is None else ~tile.valid_mask
    tile_objective = objective.replace(g=restrict_penalty_to_tile(objective.g, tile))

    def exclude_entries(entry_mask: Array) -> Array:
        tile_index = tuple(jnp.where(entry_mask[:, None], state.indices - origin, EMPTY_INDEX).T)
        return invalid_mask.at[tile_index].set(True, mode="drop", wrap_negative_indices=False)

    is_unranked = exclude_entries(state.support_mask)
    # The subproblem has already measured its own zeros, against their rounding error too.
    is_measured = exclude_entries(state.indices[:, 0] != EMPTY_INDEX)

    def summarize_lambda(lam: Array | None, grad: Array) -> tuple[Array, Array]:
        g = tile_objective.get_penalty(lam)
        scores = compute_scores(g, grad, is_unranked)
        violations = jnp.where(is_measured, 0, _compute_relative_violations(g, grad, scores, index_ndim))
        (outer_residual,) = tree_math.reduce_maxima(lambda array: (array,), violations)
        return tree_math.reduce_max(scores, index_ndim), outer_residual

    scores, outer_residual = map_batch(summarize_lambda, lams, tile.grad)
    scores = functools.reduce(jnp.maximum, scores.astype(jnp.float32))
    # A coordinate with an infinite weight must rank above the support, or a coordinate could be selected twice.
    scores = jnp.where(is_unranked, -jnp.inf, jnp.maximum(scores, np.finfo(np.float32).min))
    top_scores, flat_indices = find_top_k(scores.ravel(), min(state.capacity, scores.size))
    indices = jnp.stack(jnp.unravel_index(flat_indices, tile_shape), axis=-1) + origin
    return ViolationSummary(indices, top_scores, outer_residual)


def _find_violators(
    objective: Objective, spec: VariableSpec, columns: Tree, lams: Array | None, state: WorkingSetState
) -> ViolationSummary:
    values = state.lambda_states.values

    def combine(first: ViolationSummary, second: ViolationSummary) -> ViolationSummary:
        scores, order = lax.top_k(jnp.concatenate([first.scores, second.scores]), state.capacity)
        indices = jnp.concatenate([first.indices, second.indices])[order]
        return ViolationSummary(indices, scores, jnp.maximum(first.outer_residual, second.outer_residual))

    empty_summary = ViolationSummary(
        indices=jnp.full_like(state.indices, EMPTY_INDEX),
        scores=jnp.full(state.capacity, -jnp.inf, jnp.float32),
        outer_residual=jnp.zeros(len(values), values.dtype),
    )
    summarize_tile = functools.partial(_summarize_tile, objective, lams, state)
    iterate = SparseIterate(state.indices, values, spec)
    return objective.f.reduce_gradient_tiles(iterate, columns, summarize_tile, combine, empty_summary)


@functools.partial(jax.jit, static_argnames="spec")
def check_kkt(
    objective: Objective,
    spec: VariableSpec,
    criteria: StoppingCriteria,
    columns: Tree,
    lams: Array | None,
    state: WorkingSetState,
) -> WorkingSetState:
    """Update the status of each running λ, and replace the zeros of the working set with the worst violators."""
    violators = _find_violators(objective, spec, columns, lams, state)
    violator_rank = jnp.cumsum(~state.support_mask) - 1
    is_full = (violators.scores[violator_rank[-1]] > 0) & (state.capacity < spec.coordinate_count)
    indices = jnp.where(state.support_mask[:, None], state.indices, violators.indices[violator_rank])
    return record_violations(criteria, state, indices, violators.outer_residual, is_full)


def record_violations(
    criteria: StoppingCriteria, state: WorkingSetState, indices: Any, outer_residual: Any, is_full: Flag
) -> WorkingSetState:
    """Return the state after a KKT check, in JAX or in NumPy.

    Args:
        indices: The next working set.
        outer_residual: For each λ, the largest relative violation outside the checked working set.
        is_full: Whether violators take every free entry of the next working set.
    """
    xp = outer_residual.__array_namespace__()
    old = state.lambda_states
    kkt = old.kkt._replace(outer_residual=outer_residual, has_overflow=is_full & (outer_residual > 0))
    residual = xp.maximum(xp.where(kkt.is_solved, kkt.inner_residual, np.inf), outer_residual)
    is_stalled = kkt.is_stalled & (outer_residual <= criteria.tol)
    status = compute_status(residual, is_stalled, old.stats.n_iter, criteria)
    was_running = old.stats.status == RUNNING
    stats = old.stats._replace(
        status=xp.where(was_running, status, old.stats.status),
        residual=xp.where(was_running, residual, old.stats.residual),
    )
    return state._replace(
        indices=indices,
        lambda_states=old._replace(kkt=kkt, stats=stats),
        is_running=(stats.status == RUNNING).any(),
        needs_solve=np.True_,
    )
