"""Any JAX function as a loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.solver_loss import SolverLoss
from proxjax.utils.closures import hoist_constants
from proxjax.utils.pytree import Tree, static
from proxjax.utils.tracing import is_traced
from proxjax.utils.validation import copy_if_mutable


class SmoothLoss(SolverLoss):
    """Compute `fun(x, *args)`, with its gradient by autodiff. x may be any pytree, so solvers need `x0`.

    Args:
        fun: A JAX function that returns a scalar.
        *args: Its data, as pytrees of arrays. Solves with the same `fun` and new `args` share one compilation.

    Examples:
        >>> import numpy as np
        >>> import proxjax as px
        >>> f = px.SmoothLoss(lambda x, target: jnp.sum((x - target) ** 2) / 2, np.array([3.0, 0.5]))
        >>> px.solve(f, px.NormL1(1.0), x0=np.zeros(2)).x.round(4).tolist()
        [2.0, 0.0]

    References:
        Bradley and Murray (2011). Matrix-free approximate equilibration. arXiv:1110.2805.
    """

    fun: Callable[..., Array] = static()
    args: tuple[Tree, ...]

    def __init__(self, fun: Callable[..., Array], *args: Tree) -> None:
        if not callable(fun):
            raise TypeError(f"fun must be a function of (x, *args), but it is a {type(fun).__name__}.")
        self._set_fields(fun=fun, args=jax.tree.map(copy_if_mutable, args))

    @property
    def has_user_code(self) -> bool:
        return True

    def value(self, x: Tree) -> Array:
        result = self.fun(x, *self.args)
        if isinstance(result, tuple | list | dict):
            raise ValueError(
                f"fun must return one number, but it returned a {type(result).__name__}. If that is (loss, aux), "
                "pass lambda *arguments: fun(*arguments)[0]."
            )
        value = jnp.asarray(result)
        if value.ndim:
            raise ValueError(f"fun must return one number, but it returned shape {value.shape}.")
        return value

    def convert_closure(self, x: Tree) -> SolverLoss:
        program, constants = hoist_constants(lambda x, args: self.replace(args=args).value(x), x, self.args)
        # JAX arrays in a closure set the precision of the solve, which the fingerprint of `fun` reports.
        has_jax_arrays = any(isinstance(constant, jax.Array) for constant in constants)
        if not constants or (has_jax_arrays and not is_traced(constants)):
            return self
        return SmoothLoss.from_fields(fun=program, args=(self.args, constants))
