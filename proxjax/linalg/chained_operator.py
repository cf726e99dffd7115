"""The composition of two linear operators."""

from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import Tree


class ChainedOperator(Operator):
    """The map x ↦ outer(inner(x))."""

    outer: Operator
    inner: Operator

    def apply(self, x: Tree) -> Tree:
        return self.outer.apply(self.inner.apply(x))

    def apply_adjoint(self, u: Tree, x: Tree) -> Tree:
        return self.inner.apply_adjoint(self.outer.apply_adjoint(u, self.inner.compute_output_spec(x)), x)
