"""The interface of a linear operator A, as in g(Ax)."""

import jax
import jax.numpy as jnp

from proxjax.utils.pytree import Pytree, Tree


class Operator(Pytree):
    """A linear map between pytrees of arrays."""

    @property
    def bandwidth(self) -> int | None:
        """For a vector x, a bound on |i − j| over the entries xᵢ and xⱼ that share a row, or None if unknown."""
        return None

    @property
    def is_dense(self) -> bool:
        """Whether the operator is a matrix with every entry stored."""
        return False

    def square_entries(self) -> Operator | None:
        """Return the operator of the squared entries, from which preconditioners come, or None if it is unknown."""
        return None

    def apply(self, x: Tree) -> Tree:
        """Return Ax."""
        raise NotImplementedError

    def apply_adjoint(self, u: Tree, x: Tree) -> Tree:
        """Return Aᵀu. Only the shapes and dtypes of `x` are read. The default transposes `apply`."""
        return jax.vjp(self.apply, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), x))[1](u)[0]

    def compute_output_spec(self, x: Tree) -> Tree:
        """Return the shapes and dtypes of Ax, given those of `x`."""
        return jax.eval_shape(lambda x: self.apply(x), x)
