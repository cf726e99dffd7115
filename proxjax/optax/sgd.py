"""Proximal stochastic gradient descent."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.optax.prox_step import compute_prox_updates
from proxjax.optax.transformation import PenaltyOrSchedule, build_transformation, validate_decay_rate
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree


class MomentumState(NamedTuple):
    """The exponentially weighted sum of the gradients, and the sum of those weights."""

    trace: Tree
    weight_sum: Array


def proximal_sgd(
    learning_rate: optax.ScalarOrSchedule, g: PenaltyOrSchedule, momentum: ArrayLike | None = None
) -> optax.GradientTransformationExtraArgs:
    """Take the step of `optax.sgd`, and then apply the prox of g.

    Momentum accumulates past gradients, so the step size of the prox grows with it, toward
    learning_rate/(1 − momentum). With exact gradients, a fixed point is then a stationary point of f + g.

    Args:
        learning_rate: A non-negative scalar, or a schedule.
        g: A penalty, a pytree of penalties that is a prefix of the parameters, or a function from the step count
            to either.
        momentum: The decay rate of the momentum, a scalar in [0, 1). `None` means no momentum.

    Returns:
        A transformation whose `update` needs `params`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import optax
        >>> import proxjax as px
        >>> optimizer = px.optax.proximal_sgd(0.5, px.NormL1(1.0))
        >>> params = jnp.array([3.0, 0.25])
        >>> updates, state = optimizer.update(jnp.ones(2), optimizer.init(params), params)
        >>> optax.apply_updates(params, updates).tolist()
        [2.0, 0.0]

    References:
        Duchi and Singer (2009). Efficient online and batch learning using forward backward splitting. Journal of
        Machine Learning Research 10.
    """
    if momentum is not None:
        validate_decay_rate("momentum", momentum)

    def init_state(params: Tree) -> MomentumState | None:
        if momentum is None:
            return None
        return MomentumState(trace=optax.tree.zeros_like(params), weight_sum=jnp.zeros((), float))

    def update_rule(
        g: SolverPenalty, step_size: ArrayLike, grads: Tree, state: MomentumState | None, params: Tree
    ) -> tuple[Tree, MomentumState | None]:
        direction = grads
        prox_step = step_size
        if momentum is not None and state is not None:
            increment = MomentumState(trace=grads, weight_sum=jnp.ones((), float))
            state = tree_math.add_scale(increment, momentum, state)
            direction = state.trace
            prox_step = step_size * state.weight_sum
        updates = optax.tree.scale(jnp.negative(step_size), direction)
        return compute_prox_updates(g, prox_step, updates, params), state

    return build_transformation(g, learning_rate, init_state, update_rule)
