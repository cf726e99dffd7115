"""Conversion of a function with a closure to a program whose constants are arguments."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from proxjax.utils.pytree import Tree


@dataclasses.dataclass(frozen=True)
class Program:
    """A traced function. Programs with the same text are equal, so they share a compilation."""

    text: str = dataclasses.field(repr=False)
    output_structure: Any
    jaxpr: Any = dataclasses.field(compare=False, repr=False)

    def __call__(self, *arguments: Tree) -> Tree:
        leaves = [
            leaf if jax.typeof(leaf).dtype == aval.dtype else jnp.asarray(leaf, aval.dtype)
            for leaf, aval in zip(jax.tree.leaves(arguments), self.jaxpr.in_avals, strict=True)
        ]
        return jax.tree.unflatten(self.output_structure, jax.core.eval_jaxpr(self.jaxpr, self.jaxpr.consts, *leaves))


def hoist_constants(function: Callable[..., Tree], *arguments: Tree) -> tuple[Program, list[Any]]:
    """Return `function` as a program of `(*arguments, constants)`, and the arrays and tracers that it closes over.

    NumPy arrays are copied. JAX reuses the first dtype that it gave an array for as long as a compiled program refers
    to it, so the caller could otherwise not use that array with x64 both on and off.
    """
    # `jax.closure_convert` caches by the identity of its function, and hoists only differentiated tracers.
    jaxpr, output = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)(*arguments)
    constants = [constant if isinstance(constant, jax.Array) else np.array(constant) for constant in jaxpr.consts]

    def evaluate(arguments: Tree, constants: list[Any]) -> list[Any]:
        return jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(arguments))

    open_jaxpr = jax.make_jaxpr(evaluate)(arguments, constants)
    return Program(str(open_jaxpr), jax.tree.structure(output), open_jaxpr), constants
