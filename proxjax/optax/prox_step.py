"""The prox at the end of a step, as an update of the parameters."""

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.optax.transformation import PenaltyOrSchedule, build_transformation
from proxjax.utils.pytree import Tree


def _compute_feasible_update(param: Array, prox_input: Array, prox_output: Array) -> Array:
    """Return the update that moves `param` to `prox_output`.

    `param + (prox_output − param)` is exact at zero, but can violate a bound by rounding. The update is then
    adjusted by one machine epsilon in the direction from `prox_input` to `prox_output`, which is the feasible one.
    """
    prox_output = prox_output.astype(param.dtype)
    update = prox_output - param
    prox_direction = jnp.sign(prox_output - prox_input).astype(param.dtype)
    is_infeasible = prox_direction * (param + update - prox_output) < 0
    correction = prox_direction * jnp.finfo(param.dtype).eps * jnp.abs(update)
    return jnp.where(is_infeasible, update + correction, update)


def compute_prox_updates(g: SolverPenalty, step: Tree, updates: Tree, params: Tree) -> Tree:
    """Return the updates that move `params` to prox(params + updates, step)."""
    prox_input = optax.apply_updates(params, updates)
    return jax.tree.map(_compute_feasible_update, params, prox_input, g.prox(prox_input, step))


def apply_prox(g: PenaltyOrSchedule, step: optax.ScalarOrSchedule) -> optax.GradientTransformationExtraArgs:
    """End a chain with the prox of g, so that the new parameters are prox(params + updates, step).

    The chain minimizes f + g if the incoming updates are −step·∇f, as those of plain SGD at the same learning rate
    are. After momentum or Adam it would minimize another objective: use `proximal_sgd` or `proximal_adam`.

    Args:
        g: A penalty, a pytree of penalties that is a prefix of the parameters, or a function from the step count
            to either.
        step: The step size of the prox: a non-negative scalar, or a schedule.

    Returns:
        A transformation whose `update` needs `params`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import optax
        >>> import proxjax as px
        >>> optimizer = optax.chain(optax.sgd(0.5), px.optax.apply_prox(px.NormL1(1.0), 0.5))
        >>> params = jnp.array([3.0, 0.25])
        >>> updates, state = optimizer.update(jnp.ones(2), optimizer.init(params), params)
        >>> optax.apply_updates(params, updates).tolist()
        [2.0, 0.0]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    def update_rule(
        g: SolverPenalty, step_size: ArrayLike, updates: Tree, state: optax.EmptyState, params: Tree
    ) -> tuple[Tree, optax.EmptyState]:
        return compute_prox_updates(g, step_size, updates, params), state

    return build_transformation(g, step, lambda _: optax.EmptyState(), update_rule, step_size_name="step")
