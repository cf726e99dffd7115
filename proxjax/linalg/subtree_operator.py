"""A linear operator on one subtree of a pytree."""

import jax
import jax.numpy as jnp
from jax.tree_util import PyTreeDef

from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import Tree, static


class SubtreeOperator(Operator):
    """The selection of a subtree of x, followed by `operator` unless that is None.

    Attributes:
        first_leaf: The index of the subtree's first leaf among those of x.
        structure: The structure of the subtree.
    """

    operator: Operator | None
    first_leaf: int = static()
    structure: PyTreeDef = static()

    @property
    def _leaf_range(self) -> slice:
        return slice(self.first_leaf, self.first_leaf + self.structure.num_leaves)

    def _select_subtree(self, x: Tree) -> Tree:
        return jax.tree.unflatten(self.structure, jax.tree.leaves(x)[self._leaf_range])

    @property
    def is_dense(self) -> bool:
        return self.operator is not None and self.operator.is_dense

    def square_entries(self) -> Operator | None:
        if self.operator is None:
            return self
        squared = self.operator.square_entries()
        return None if squared is None else self.replace(operator=squared)

    def apply(self, x: Tree) -> Tree:
        subtree = self._select_subtree(x)
        return subtree if self.operator is None else self.operator.apply(subtree)

    def apply_adjoint(self, u: Tree, x: Tree) -> Tree:
        subtree = u if self.operator is None else self.operator.apply_adjoint(u, self._select_subtree(x))
        leaves, structure = jax.tree.flatten(jax.tree.map(jnp.zeros_like, x))
        leaves[self._leaf_range] = jax.tree.leaves(subtree)
        return jax.tree.unflatten(structure, leaves)
