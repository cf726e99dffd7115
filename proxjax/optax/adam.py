"""Proximal Adam."""

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.optax.prox_step import compute_prox_updates
from proxjax.optax.transformation import PenaltyOrSchedule, build_transformation, validate_decay_rate
from proxjax.utils.pytree import Tree
from proxjax.utils.validation import validate_parameter


def proximal_adam(
    learning_rate: optax.ScalarOrSchedule, g: PenaltyOrSchedule, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8
) -> optax.GradientTransformationExtraArgs:
    """Take the step of `optax.adam`, and then apply the prox of g with Adam's step size for each coordinate.

    Coordinates that must share a step size in the prox, such as those of a group, take the smallest of theirs. With
    exact gradients, a fixed point is a stationary point of f + g.

    Args:
        learning_rate: A non-negative scalar, or a schedule.
        g: A penalty, a pytree of penalties that is a prefix of the parameters, or a function from the step count
            to either.
        b1: The decay rate of the first moment, a scalar in [0, 1).
        b2: The decay rate of the second moment, a scalar in [0, 1).
        eps: A non-negative scalar that is added to the square root of the second moment.

    Returns:
        A transformation whose `update` needs `params`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import optax
        >>> import proxjax as px
        >>> optimizer = px.optax.proximal_adam(0.5, {"w": px.NormL1(1.0), "b": px.ZeroFunction()})
        >>> params = {"w": jnp.array([3.0, 0.25]), "b": jnp.zeros(())}
        >>> grads = {"w": jnp.ones(2), "b": jnp.ones(())}
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> (optax.apply_updates(params, updates)["w"] != 0).tolist()
        [True, False]

    References:
        Kingma and Ba (2015). Adam: a method for stochastic optimization. International Conference on Learning
        Representations.

        Melchior, Joseph and Moolekamp (2019). Proximal Adam: robust adaptive update scheme for constrained
        optimization. arXiv:1910.10094.
    """
    validate_decay_rate("b1", b1)
    validate_decay_rate("b2", b2)
    validate_parameter("eps", eps)
    adam = optax.scale_by_adam(b1, b2, eps)

    def update_rule(
        g: SolverPenalty, step_size: ArrayLike, grads: Tree, state: Tree, params: Tree
    ) -> tuple[Tree, Tree]:
        _, state = adam.update(grads, state)
        first_moment = optax.tree.bias_correction(state.mu, b1, state.count)
        second_moment = optax.tree.bias_correction(state.nu, b2, state.count)
        curvature = jax.tree.map(lambda moment: jnp.sqrt(moment) + eps, second_moment)
        steps = jax.tree.map(lambda block_curvature: step_size / block_curvature, g.pool(curvature))
        leaf_steps = jax.tree.broadcast(steps, first_moment)
        updates = jax.tree.map(lambda step, moment: -step * moment, leaf_steps, first_moment)
        return compute_prox_updates(g, steps, updates, params), state

    return build_transformation(g, learning_rate, adam.init, update_rule)
