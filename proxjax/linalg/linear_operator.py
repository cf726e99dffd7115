"""A user's linear JAX function as an operator."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.linalg.operator import Operator
from proxjax.utils import tree_math
from proxjax.utils.closures import hoist_constants
from proxjax.utils.pytree import Tree, static
from proxjax.utils.validation import copy_if_mutable, validate_positive_integer


class LinearOperator(Operator):
    """Define the linear map x ↦ `fun(x, *args)`, for `Composed` or as the X of a regression loss.

    JAX derives the adjoint. A bare function stands for `LinearOperator(fun)`, so this class is needed only to pass
    `args` or `input_shape`.

    Args:
        fun: A JAX function that is linear in its first argument.
        *args: Its parameters, as pytrees of arrays. A solve is differentiable in them, as in the arrays that `fun`
            closes over. Unlike those, they are leaves of the loss or the penalty, which `jit` and `vmap` can take.
        input_shape: The shape of x. By default, that of `y` in a loss, and any shape in `Composed`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import numpy as np
        >>> import proxjax as px
        >>> blur = px.LinearOperator(lambda x, k: jnp.convolve(x, k, "valid"), np.array([0.5, 0.5]), input_shape=(3,))
        >>> px.LeastSquaresLoss([1.0, 3.0], blur).grad(np.zeros(3)).tolist()
        [-0.5, -2.0, -1.5]

    References:
        Frostig et al. (2021). Decomposing reverse-mode automatic differentiation. arXiv:2105.09469.
    """

    fun: Callable[..., Tree] = static()
    args: tuple[Tree, ...]
    input_shape: tuple[int, ...] | None = static()

    def __init__(self, fun: Callable[..., Tree], *args: Tree, input_shape: int | Sequence[int] | None = None) -> None:
        if not callable(fun):
            raise TypeError(f"fun must be a function of (x, *args), but it is a {type(fun).__name__}.")
        shape = None
        if input_shape is not None:
            lengths = np.atleast_1d(input_shape).tolist()
            shape = tuple(int(validate_positive_integer("Each entry of input_shape", length)) for length in lengths)
        self._set_fields(fun=fun, args=jax.tree.map(copy_if_mutable, args), input_shape=shape)

    def apply(self, x: Tree) -> Tree:
        """Apply the operator. Calling it does the same.

        Args:
            x: The input.

        Returns:
            `fun(x, *args)`, in the dtype of `x`.
        """
        x = jax.tree.map(jnp.asarray, x)
        dtype = jnp.result_type(tree_math.get_dtype(x), float)
        x = jax.tree.map(lambda leaf: leaf.astype(dtype), x)
        try:
            output = self.fun(x, *self.args)
        except jax.errors.TracerArrayConversionError as error:
            raise TypeError(
                "The operator passes its input to NumPy or SciPy, which JAX cannot trace. Write it with jax.numpy, "
                "or pass the matrix itself."
            ) from error
        return jax.tree.map(lambda leaf: _convert_output(leaf, dtype), output)

    def __call__(self, x: Tree) -> Tree:
        return self.apply(x)

    def convert_closure(self, x: Tree) -> LinearOperator:
        """Return the same operator on variables like `x`, with every array that it reads as a leaf."""
        program, constants = hoist_constants(lambda x, args: self.replace(args=args).apply(x), x, self.args)
        return self.replace(fun=program, args=(self.args, constants))

    def split_complex_output(self) -> LinearOperator:
        """Return the operator whose output has a last axis for the real and the imaginary part."""
        return LinearOperator.from_fields(fun=_evaluate_complex_parts, args=(self,), input_shape=self.input_shape)


def _convert_output(output: Any, dtype: np.dtype) -> Array:
    if jnp.iscomplexobj(output):
        raise ValueError(
            "The operator returns complex numbers z, which only a least-squares loss with a complex y accepts. "
            "Return z.real, or both parts as jnp.stack([z.real, z.imag], axis=-1)."
        )
    return jnp.asarray(output, dtype)


def _evaluate_complex_parts(x: Array, operator: LinearOperator) -> Array:
    output = operator.fun(x, *operator.args)
    return jnp.stack([output.real, output.imag], axis=-1)


def is_function(value: object) -> bool:
    """Return whether `value` is a function or a `LinearOperator`. SciPy's operators are callable, but are not."""
    return callable(value) and not hasattr(value, "matvec")


def as_linear_operator(fun: Callable[..., Tree]) -> LinearOperator:
    """Wrap a bare function."""
    return fun if isinstance(fun, LinearOperator) else LinearOperator(fun)
