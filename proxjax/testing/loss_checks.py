"""The contract of a loss."""

import contextlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.loss import Loss
from proxjax.core.solver_loss import LossAdapter, SolverLoss, resolve_loss
from proxjax.linalg.iterates import SparseIterate, VariableSpec
from proxjax.linalg.symmetric import is_symmetric_iterate
from proxjax.testing.checker import ContractChecker
from proxjax.utils.pytree import Tree

# The initial distance of the test points from x, relative to the scale of x.
_RELATIVE_OFFSET = 0.1


class _LossEvaluation(NamedTuple):
    """The results of a loss's methods, flattened. The `joint` ones are those of `value_and_grad`."""

    value: Tree
    grad: Tree
    hessian_product: Tree
    joint_value: Tree
    joint_grad: Tree
    curvature: Tree


def check_loss(f: Loss, x: Tree = None, *, seed: int = 0) -> None:
    """Check a loss at random points near `x`, under `jit` and `vmap`.

    The gradient and its derivative must match finite differences of `value`. `value_and_grad`, `lipschitz` and
    `restrict`, if the class defines them, must agree with `value`, and `curvature` must be non-negative.

    Args:
        f: The loss.
        x: A point in the interior of the domain, with the structure of the variable. `None` means `f.start()`.
        seed: The seed of the random points.

    Raises:
        AssertionError: If the loss violates a requirement. The message names it.
        ValueError: If `x` is `None` and the loss does not define `start`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> from proxjax.testing import check_loss
        >>> class Cosh(px.Loss):
        ...     def value(self, x):
        ...         return jnp.sum(jnp.cosh(x))
        ...     def grad(self, x):
        ...         return 2 * jnp.sinh(x)
        >>> check_loss(Cosh(), jnp.ones(3))
        Traceback (most recent call last):
        AssertionError: Cosh: grad must be the gradient of value.
    """
    loss = resolve_loss(f)
    x = f.start() if x is None else x
    if x is None:
        raise ValueError(f"{loss.display_name} does not define start(), so check_loss needs x.")
    spec = loss.variable_spec
    is_symmetric = is_symmetric_iterate(x) or (spec is not None and spec.is_symmetric)
    checker = ContractChecker(f, loss.display_name, x, is_symmetric, seed)
    _check_derivatives(checker, f)
    is_restrictable = isinstance(loss, LossAdapter) or loss.working_set_config.max_capacity > 0
    if spec is not None and type(f).restrict is not Loss.restrict and is_restrictable:
        _check_restriction(checker, spec)


def _resolve_dense_loss(checker: ContractChecker, f: Loss) -> SolverLoss:
    """Return `f` as the solvers evaluate it."""
    loss = resolve_loss(f)
    return loss.to_dense_symmetric() if checker.is_symmetric else loss


def _check_derivatives(checker: ContractChecker, f: Loss) -> None:
    @checker.compile_batched
    def evaluate(f: Loss, flat_x: Array, direction: Array) -> _LossEvaluation:
        loss = _resolve_dense_loss(checker, f)

        def compute_flat_grad(flat_x: Array) -> Array:
            return checker.ravel_result(loss.grad(checker.unravel(flat_x)), "grad")

        x = checker.unravel(flat_x)
        value = checker.validate_scalar(loss.value(x))
        grad, hessian_product = jax.jvp(compute_flat_grad, (flat_x,), (direction,))
        joint_value, joint_grad = loss.value_and_grad(x)
        return _LossEvaluation(
            value=value,
            grad=grad,
            hessian_product=hessian_product,
            joint_value=joint_value,
            joint_grad=checker.ravel_result(joint_grad, "value_and_grad"),
            curvature=checker.ravel_result(loss.curvature(x), "curvature"),
        )

    def is_in_domain(offsets: np.ndarray) -> np.ndarray:
        return np.isfinite(evaluate(checker.flat_x + offsets, offsets).value)

    offsets = _RELATIVE_OFFSET * checker.scale * checker.draw_normal()
    checker.assert_all(is_in_domain(0 * offsets), "value must be finite at x")
    while not is_in_domain(2 * offsets).all():
        offsets = offsets / 2
    points = checker.flat_x + offsets
    directions = offsets[::-1]
    result = evaluate(points, directions)

    checker.assert_derivative(
        lambda points: evaluate(points, directions).value,
        points,
        directions,
        np.sum(result.grad * directions, axis=1),
        "grad must be the gradient of value",
    )
    checker.assert_derivative(
        lambda points: evaluate(points, directions).grad,
        points,
        directions,
        result.hessian_product,
        "autodiff of grad must match finite differences",
    )
    checker.assert_close(result.joint_value, result.value, "value_and_grad must agree with value")
    checker.assert_close(result.joint_grad, result.grad, "value_and_grad must agree with grad")
    checker.assert_all(~(result.curvature < 0), "curvature must not be negative")
    checker.assert_all(~is_in_domain(np.nan * offsets), "value must not be finite at NaN")
    with contextlib.suppress(NotImplementedError):
        bound = (1 + checker.eps**0.5) * float(f.lipschitz()) * np.linalg.norm(directions, axis=1)
        is_bounded = np.linalg.norm(result.hessian_product, axis=1) <= bound
        checker.assert_all(is_bounded, "lipschitz() must bound the norm of the Hessian")


def _check_restriction(checker: ContractChecker, spec: VariableSpec) -> None:
    @checker.compile_batched
    def evaluate(f: Loss, indices: Array, values: Array) -> tuple[Tree, ...]:
        loss = _resolve_dense_loss(checker, f)

        def compute_full_value(values: Array) -> Array:
            return loss.value(SparseIterate(indices, values, spec).to_dense())

        restricted_loss = loss.restrict_to_indices(indices, loss.gather_columns(indices))
        model: Loss = restricted_loss
        if restricted_loss.is_model_approximate:
            model = restricted_loss.build_quadratic_model(values, jnp.zeros((), checker.dtype))
        expected = jax.value_and_grad(compute_full_value)(values)
        return expected, restricted_loss.value_and_grad(values), model.grad(values)

    iterate = checker.draw_sparse_iterate(spec)
    expected, actual, model_grad = evaluate(iterate.indices[None], _RELATIVE_OFFSET * iterate.values[None])
    expected_value, expected_grad = expected
    value, grad = actual
    checker.assert_close(value, expected_value, "restrict(S) must be the loss with all other coordinates at zero")
    checker.assert_close(grad, expected_grad, "restrict(S) must have the gradient of the loss on S")
    checker.assert_close(model_grad, expected_grad, "the quadratic model at x must have the gradient of the loss at x")
