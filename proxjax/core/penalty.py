"""The public interface of a penalty."""

from typing import Any, ClassVar, Self

from jax import Array
from jax.typing import ArrayLike

from proxjax.core.arithmetic import Summand
from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree


class Penalty(Summand["Penalty"]):
    """Base class of a function g with an inexpensive proximal operator.

    A subclass declares its parameters as fields and defines `value` and `prox`. It becomes a frozen dataclass and a
    pytree. Paths also need a field `lam`, `lambda_max` needs `kkt_violation`, and working sets need both
    `kkt_violation` and `restrict`. Solvers pass a symmetric iterate as its full matrix.

    `g1 + g2` and `c * g` are penalties too, for a non-negative scalar c. A sum has a prox where that has a closed form,
    and otherwise `solve` splits it.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> class Ridge(px.Penalty):
        ...     lam: float
        ...     def value(self, x):
        ...         return self.lam * jnp.sum(x**2) / 2
        ...     def prox(self, v, step):
        ...         return v / (1 + step * self.lam)
        >>> Ridge(1.0).prox(jnp.array([2.0, 4.0]), 1.0).tolist()
        [1.0, 2.0]

    References:
        Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).
    """

    sparse: ClassVar[bool] = True
    """Whether most coordinates of a solution are zero, so that `solve` should try working sets."""

    def value(self, x: Tree) -> Array:
        """Evaluate the penalty. Calling the penalty does the same.

        Args:
            x: The variable.

        Returns:
            The scalar g(x), which is +∞ if `x` violates a constraint.
        """
        raise NotImplementedError(f"{type(self).__name__} must define value(x).")

    def __call__(self, x: Tree) -> Array:
        return self.value(x)

    def _add_term(self, other: object) -> Penalty | None:
        from proxjax.core.penalty_sum import add_penalties  # That module imports this one.

        return add_penalties(self, other) if isinstance(other, Penalty) else None

    def _multiply_by_factor(self, factor: ArrayLike) -> Penalty:
        from proxjax.core.penalty_sum import multiply_penalty

        return multiply_penalty(factor, self)

    def prox(self, v: Tree, step: Tree) -> Tree:
        """Apply the proximal operator.

        Args:
            v: A point with the structure of the variable.
            step: A positive step size: a scalar, or an array with the shape that `pool` returns.

        Returns:
            The minimizer over x of g(x) + ‖x − v‖²/(2·step).
        """
        raise NotImplementedError(f"{type(self).__name__} must define prox(v, step).")

    def pool(self, curvature: Tree) -> Tree:
        """Bound the curvature by one whose inverse is a step size that `prox` accepts.

        The default treats the whole variable as one block, so `prox` receives a scalar step size.

        Args:
            curvature: The diagonal of the loss's Hessian, with the structure of the variable.

        Returns:
            The maximum over each block of coordinates that must share a step size, broadcastable to the variable.
        """
        return tree_math.max_abs(curvature)

    def check(self, x: Tree, symmetric: bool = False) -> None:
        """Validate the shape of the variable before a solve. The default accepts every shape.

        Args:
            x: The variable. Its leaves have a `shape`, but may hold no data.
            symmetric: Whether the variable is a symmetric matrix.

        Raises:
            ValueError: If the penalty does not apply to the variable.
        """

    def kkt_violation(self, grad: Tree) -> Tree:
        """Measure by how much zero violates the optimality conditions.

        Args:
            grad: The gradient of the loss.

        Returns:
            One value for each coordinate or group. It is positive if leaving zero would lower the objective.
        """
        raise TypeError(
            f"{type(self).__name__} has no kkt_violation, so no lam is known to make the solution zero. "
            "Give solve_path its lams."
        )

    def restrict(self, S: Any) -> Self:
        """Restrict the penalty to some coordinates, with all others at zero.

        Args:
            S: The indices of the coordinates. In a solve it is a traced array in which −1 marks an unused entry.

        Returns:
            The penalty as a function of `x[S]`.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot be restricted to some coordinates.")

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        """Compute the score by which each coordinate enters a working set. The default is `kkt_violation`.

        Args:
            grad: The gradient of the loss.
            nonzero: A Boolean mask of the coordinates in the support.

        Returns:
            One score for each coordinate. A group penalty gives each member the violation of its group, or +∞ if
                any member is nonzero.
        """
        return self.kkt_violation(grad)
