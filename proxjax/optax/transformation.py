"""What all proximal transformations share: validation, schedules and the step count."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.penalty import Penalty
from proxjax.core.solver_penalty import PytreePenalty, SolverPenalty, resolve_penalty
from proxjax.linalg.symmetric import is_symmetric_iterate
from proxjax.utils.pytree import Tree
from proxjax.utils.validation import validate_parameter

type PenaltyOrSchedule = Penalty | Tree | Callable[[Array], Penalty | Tree]
"""A penalty, a pytree of penalties, or a function from the step count to either."""

type UpdateRule[State] = Callable[[SolverPenalty, ArrayLike, Tree, State, Tree], tuple[Tree, State]]
"""A function from the penalty, step size, incoming updates, state and parameters to the updates and a new state."""


class ProximalState(NamedTuple):
    """The step count, which schedules read, and the state of the update rule."""

    count: Array  # type: ignore[assignment]
    inner_state: optax.OptState


def _resolve_penalty_tree(g: Penalty | Tree) -> SolverPenalty:
    """Validate `g`, and return one penalty that skips the parameters that `optax.masked` hides."""
    if isinstance(g, jax.Array):
        raise TypeError(
            "g must be a Penalty or a pytree of them, but it is an array. optax.inject_hyperparams calls a "
            'penalty as a schedule, unless it is given static_args="g".'
        )
    return PytreePenalty(resolve_penalty(g))


def _validate_params(params: Tree) -> Tree:
    if params is None:
        raise ValueError("A proximal step needs the parameters: call update(grads, state, params).")
    if any(map(is_symmetric_iterate, jax.tree.leaves(params, is_leaf=is_symmetric_iterate))):
        raise TypeError(
            "optax would treat the mask of a SymmetricSparseIterate as a parameter. Optimize M = D.to_dense(), "
            "with the gradient of f((M + M.T) / 2), and convert back with SymmetricSparseIterate.from_dense(M)."
        )
    return jax.tree.map(jnp.asarray, params)


def validate_decay_rate(name: str, value: ArrayLike) -> None:
    validate_parameter(name, value, lambda decay: (decay >= 0) & (decay < 1), "in [0, 1)")


def build_transformation[State](
    g: PenaltyOrSchedule,
    step_size: optax.ScalarOrSchedule,
    init_state: Callable[[Tree], State],
    update_rule: UpdateRule[State],
    step_size_name: str = "learning_rate",
) -> optax.GradientTransformationExtraArgs:
    """Wrap `update_rule` in a transformation that validates its arguments and evaluates the schedules."""
    # A penalty is callable too, but unlike a function it is not a pytree leaf.
    is_penalty_scheduled = callable(g) and jax.tree_util.all_leaves([g])
    constant_penalty = None if is_penalty_scheduled else _resolve_penalty_tree(g)
    if not callable(step_size):
        validate_parameter(step_size_name, step_size)

    def get_penalty(count: Array) -> SolverPenalty:
        return _resolve_penalty_tree(g(count)) if constant_penalty is None else constant_penalty

    def init_fn(params: Tree) -> ProximalState:
        params = _validate_params(params)
        count = jnp.zeros((), jnp.int32)
        get_penalty(count).check(params)
        return ProximalState(count=count, inner_state=init_state(params))

    def update_fn(updates: Tree, state: ProximalState, params: Tree = None, **_: object) -> tuple[Tree, ProximalState]:
        params = _validate_params(params)
        current_step_size = step_size(state.count) if callable(step_size) else step_size
        inner_state: Tree = state.inner_state
        updates, inner_state = update_rule(get_penalty(state.count), current_step_size, updates, inner_state, params)
        # A step size or a penalty of higher precision must not change the dtypes of a loop carry.
        updates = optax.tree.cast_like(updates, params)
        inner_state = optax.tree.cast_like(inner_state, state.inner_state)
        return updates, ProximalState(count=jnp.asarray(optax.safe_increment(state.count)), inner_state=inner_state)

    return optax.GradientTransformationExtraArgs(init_fn, update_fn)
