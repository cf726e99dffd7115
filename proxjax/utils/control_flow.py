"""Control flow that stays efficient under `jax.vmap`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from proxjax.utils.pytree import Tree
from proxjax.utils.sharding import get_mesh
from proxjax.utils.tracing import is_traced


def map_batch[T](function: Callable[..., T], *batches: Tree) -> T:
    """Return `jax.vmap(function)(*batches)`. A batch of size 1 runs unbatched, which is faster."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(function)(*batches)
    result = function(*jax.tree.map(lambda leaf: leaf[0], batches))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)


def run_if[T](condition: ArrayLike, update: Callable[[T], T], state: T) -> T:
    """Return `update(state)` if `condition` is true, and otherwise `state`.

    A traced condition compiles to a loop of at most one iteration. Under `vmap`, `lax.cond` would always run
    `update`, and would copy every array in its closure once for each batch element.
    """
    if not is_traced(condition):
        return update(state) if condition else state
    return lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.array(False), update(carry[1])), (condition, state)
    )[1]


def serialize_vmap_on_cpu[T](function: Callable[[], T]) -> T:
    """Return `function()`, with a batching rule that runs the batch elements sequentially on a CPU.

    The data of one element then stay in the cache, and no element waits for a slower one. That is up to nine times
    faster than vectorized execution, which accelerators keep. The result has no reverse-mode derivative.
    """
    # Tracing converts the closure of `function` to arguments, which are all that a batching rule receives.
    jaxpr, output_shapes = jax.make_jaxpr(function, return_shape=True)()

    def evaluate(*inputs: Array) -> list[Array]:
        return jax.core.eval_jaxpr(jaxpr, inputs)

    evaluate_with_rule = custom_vmap(evaluate)

    @evaluate_with_rule.def_vmap
    def evaluate_batch(batch_size: int, is_batched: list[bool], *inputs: Array) -> tuple[list[Array], list[bool]]:
        def evaluate_element(index: Array) -> list[Array]:
            pairs = zip(inputs, is_batched, strict=True)
            return evaluate_with_rule(*(array[index] if has_axis else array for array, has_axis in pairs))

        def run_vectorized() -> list[Array]:
            return jax.vmap(evaluate, tuple(0 if has_axis else None for has_axis in is_batched))(*inputs)

        def run_sequentially() -> list[Array]:
            return lax.map(evaluate_element, jnp.arange(batch_size))

        if get_mesh(inputs) or not batch_size:
            outputs = run_vectorized()
        else:
            outputs = lax.platform_dependent(cpu=run_sequentially, default=run_vectorized)
        return outputs, [True] * len(outputs)

    return jax.tree.unflatten(jax.tree.structure(output_shapes), evaluate_with_rule(*jaxpr.consts))
