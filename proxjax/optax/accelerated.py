"""FISTA as a transformation, and its iterate."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.optax.transformation import PenaltyOrSchedule, build_transformation
from proxjax.solvers.fista import extrapolate
from proxjax.solvers.stopping import take_proximal_step
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree


class FistaState(NamedTuple):
    """The result of the last prox, and the number of steps since the momentum was restarted."""

    x: Tree
    steps_since_restart: Array


def fista(learning_rate: optax.ScalarOrSchedule, g: PenaltyOrSchedule) -> optax.GradientTransformationExtraArgs:
    """Take accelerated proximal gradient steps, with gradient restarts. The gradients must be exact.

    The parameters are the extrapolated point, at which the next gradient is needed. They may be neither sparse nor
    feasible, so read the result with `fista_params`.

    Args:
        learning_rate: A non-negative scalar, or a schedule. It must be at most 1/L, where L is the Lipschitz
            constant of the gradient.
        g: A penalty, a pytree of penalties that is a prefix of the parameters, or a function from the step count
            to either.

    Returns:
        A transformation whose `update` needs `params`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> optimizer = px.optax.fista(0.5, px.NormL1(1.0))
        >>> params = jnp.array([3.0, 0.25])
        >>> updates, state = optimizer.update(jnp.ones(2), optimizer.init(params), params)
        >>> px.optax.fista_params(state).tolist()
        [2.0, 0.0]

    References:
        Beck and Teboulle (2009). A fast iterative shrinkage-thresholding algorithm for linear inverse problems.
        SIAM Journal on Imaging Sciences 2(1).

        O'Donoghue and Candès (2015). Adaptive restart for accelerated gradient schemes. Foundations of
        Computational Mathematics 15(3).
    """

    def init_state(params: Tree) -> FistaState:
        # One buffer cannot be donated as both the parameters and the state, so copy it.
        return FistaState(x=jax.tree.map(jnp.copy, params), steps_since_restart=jnp.zeros((), jnp.int32))

    def update_rule(
        g: SolverPenalty, step_size: ArrayLike, grads: Tree, state: FistaState, params: Tree
    ) -> tuple[Tree, FistaState]:
        if not jax.tree.leaves(params):
            return grads, state
        x = take_proximal_step(g, params, grads, step_size)
        restart_product = tree_math.vdot(tree_math.sub(x, params), tree_math.sub(x, state.x))
        steps_since_restart = jnp.where(restart_product < 0, 0, state.steps_since_restart + 1)
        extrapolated_point = extrapolate(x, state.x, steps_since_restart.astype(float))
        updates = tree_math.sub(extrapolated_point, params)
        return updates, FistaState(x=x, steps_since_restart=steps_since_restart)

    return build_transformation(g, learning_rate, init_state, update_rule)


def _is_masked(node: object) -> bool:
    return isinstance(node, optax.MaskedNode)


def _fill_masked_nodes(fallback: Tree, tree: Tree) -> Tree:
    """Return `tree` with each masked node replaced by the corresponding subtree of `fallback`."""
    return jax.tree.map(lambda node, other: other if _is_masked(node) else node, tree, fallback, is_leaf=_is_masked)


def fista_params(state: optax.OptState, params: Tree = None) -> Tree:
    """Return the sparse, feasible iterate of `fista`.

    Args:
        state: The state of `fista`, or of any chain or wrapper around it.
        params: The current parameters. They supply the subtrees that a mask hides from `fista`.

    Returns:
        The result of the last prox, with the structure of the parameters.

    Raises:
        ValueError: If `state` has no state of `fista`, or if a mask hides parameters and `params` is `None`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import optax
        >>> import proxjax as px
        >>> optimizer = optax.chain(optax.clip(10.0), px.optax.fista(0.5, px.IndNonnegative()))
        >>> params = jnp.array([3.0, 0.25])
        >>> updates, state = optimizer.update(jnp.ones(2), optimizer.init(params), params)
        >>> px.optax.fista_params(state).tolist()
        [2.5, 0.0]
    """
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, FistaState))
    iterates = [node.x for node in nodes if isinstance(node, FistaState)]
    if not iterates:
        raise ValueError("state holds no state of proxjax.optax.fista.")
    x = functools.reduce(_fill_masked_nodes, iterates, iterates[0] if params is None else params)
    if any(map(_is_masked, jax.tree.leaves(x, is_leaf=_is_masked))):
        raise ValueError("A mask hides some parameters from fista. Call fista_params(state, params).")
    return x
