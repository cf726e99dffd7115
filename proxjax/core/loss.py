"""The public interface of a smooth loss."""

from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.arithmetic import Summand
from proxjax.core.curvature import estimate_curvature
from proxjax.linalg.symmetric import SymmetricSparseIterate, is_symmetric_iterate, pack_like, symmetrize
from proxjax.utils.pytree import Tree


class Loss(Summand["Loss"]):
    """Base class of a smooth function f.

    A subclass declares its data as fields and defines `value`. It becomes a frozen dataclass and a pytree. With
    `start`, solvers need no `x0`, and with `restrict` as well they can use working sets.

    `f1 + f2` and `c * f` are losses too, for a non-negative scalar c.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> class Distance(px.Loss):
        ...     target: jax.Array
        ...     def value(self, x):
        ...         return jnp.sum((x - self.target) ** 2) / 2
        >>> Distance(jnp.array([1.0, 2.0])).grad(jnp.zeros(2)).tolist()
        [-1.0, -2.0]
    """

    def value(self, x: Tree) -> Array:
        """Evaluate the loss. Calling the loss does the same.

        Args:
            x: The variable.

        Returns:
            The scalar f(x), which is +∞ or NaN outside the domain.
        """
        raise NotImplementedError(f"{type(self).__name__} must define value(x).")

    def __call__(self, x: Tree) -> Array:
        return self.value(x)

    def _add_term(self, other: object) -> Loss | None:
        from proxjax.core.loss_sum import add_losses  # That module imports this one.

        return add_losses(self, other) if isinstance(other, Loss) else None

    def _multiply_by_factor(self, factor: ArrayLike) -> Loss:
        from proxjax.core.loss_sum import multiply_loss

        return multiply_loss(factor, self)

    def value_and_grad(self, x: Tree) -> tuple[Array, Tree]:
        """Evaluate the loss and its gradient. The default uses `grad` if it is overridden, and otherwise autodiff.

        Args:
            x: The variable.

        Returns:
            f(x) and ∇f(x). For a symmetric iterate, the gradient is taken over symmetric matrices.
        """
        if type(self).grad is not Loss.grad:
            return self.value(x), self.grad(x)
        if is_symmetric_iterate(x):
            value, grad = jax.value_and_grad(evaluate_on_matrix, argnums=1)(self, x.to_dense())
            return value, pack_like(x, grad)
        return jax.value_and_grad(self.value)(x)

    def grad(self, x: Tree) -> Tree:
        """Evaluate the gradient.

        Args:
            x: The variable.

        Returns:
            ∇f(x), with the structure of `x`.
        """
        return self.value_and_grad(x)[1]

    def start(self) -> Tree:
        """Create the initial point that `x0=None` stands for.

        Returns:
            A value of the variable. The default, None, makes solvers require `x0`.
        """
        return None

    def curvature(self, x: Tree) -> Tree:
        """Approximate the diagonal of the Hessian, which solvers use as a preconditioner.

        The default estimates it from a few dozen evaluations of the gradient near `x`.

        Args:
            x: The variable.

        Returns:
            Non-negative values with the structure of `x`.
        """
        return estimate_curvature(self.value_and_grad, x)

    def lipschitz(self) -> Array:
        """Compute a Lipschitz constant of the gradient, for hand-written loops. No solver needs it.

        Returns:
            A scalar L such that ‖∇f(x) − ∇f(y)‖ ≤ L‖x − y‖.
        """
        raise NotImplementedError(f"{type(self).__name__} has no Lipschitz constant. The solvers find their own step.")

    def restrict(self, S: Any) -> Loss:
        """Restrict the loss to some coordinates, with all others at zero.

        Args:
            S: The indices of the coordinates. In a solve it is a traced array in which −1 marks an unused entry.

        Returns:
            The loss as a function of `x[S]`.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot be restricted to some coordinates.")


def evaluate_on_matrix(f: Loss, matrix: Array) -> Array:
    """Evaluate a loss of symmetric iterates at the symmetric part of a full matrix."""
    return f.value(SymmetricSparseIterate.pack(symmetrize(matrix)))
