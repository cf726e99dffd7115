"""The private interface through which solvers use a loss."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.capabilities import (
    SupportsQuadraticModel,
    SupportsRecessionCheck,
    WorkingSetConfig,
    WorkingSetOperator,
)
from proxjax.core.curvature import estimate_curvature
from proxjax.core.loss import Loss, evaluate_on_matrix
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.iterates import VariableSpec
from proxjax.linalg.symmetric import SymmetricSparseIterate, densify, is_symmetric_iterate
from proxjax.utils.pytree import Tree


class SolverLoss(WorkingSetOperator, SupportsQuadraticModel, SupportsRecessionCheck):
    """A loss with the methods that only solvers call. `resolve_loss` gives any loss this interface."""

    _caches_float32_leaves: ClassVar[bool] = True

    column_names: ClassVar[list[object] | None] = None
    """The labels of the coordinates, if the data had some. Flattening drops them, so they cause no compilation."""

    @property
    def display_name(self) -> str:
        """The class name to use in error messages."""
        return type(self).__name__

    @property
    def has_user_code(self) -> bool:
        """Whether evaluating the loss runs a user's code, which may read globals or closures."""
        return not type(self).__module__.startswith("proxjax.")

    @property
    def variable_spec(self) -> VariableSpec | None:
        """The shape and dtype of the variable, if it is known to be one array."""
        return None

    @property
    def multiplicity(self) -> Array | None:
        """The number of entries of a symmetric matrix that each coordinate stands for, or None if all are 1."""
        return None

    @property
    def is_smooth(self) -> bool:
        """Whether `split` returns no terms."""
        return True

    def split(self) -> tuple[SolverLoss | None, tuple[SplitTerm, ...]]:
        """Return the loss as its smooth part, if it has one, plus non-smooth terms h(Ax), which need splitting."""
        return self, ()

    def convert_closure(self, x: Tree) -> SolverLoss:
        """Return the same loss of variables like `x`, with the arrays and tracers in its closure as leaves."""
        return self

    def to_dense_symmetric(self) -> SolverLoss:
        """Return the loss as a function of full symmetric matrices, the solvers' format of a symmetric iterate."""
        return DenseSymmetricLoss(self)


class LossAdapter(SolverLoss):
    """A user's loss behind the solver interface, so that its own fields may have any name."""

    loss: Loss

    @property
    def display_name(self) -> str:
        return type(self.loss).__name__

    @property
    def has_user_code(self) -> bool:
        return True

    @property
    def variable_spec(self) -> VariableSpec | None:
        start = jax.eval_shape(lambda f: f.start(), self.loss)
        if is_symmetric_iterate(start):
            return VariableSpec(start.shape, start.dtype, index_ndim=2, is_symmetric=True)
        return VariableSpec(start.shape, start.dtype) if hasattr(start, "shape") else None

    @property
    def working_set_config(self) -> WorkingSetConfig:
        spec = self.variable_spec
        if type(self.loss).restrict is Loss.restrict or spec is None or spec.is_symmetric:
            return WorkingSetConfig()
        return WorkingSetConfig(max_capacity=spec.coordinate_count // 2)

    def value(self, x: Tree) -> Array:
        return self.loss.value(x)

    def grad(self, x: Tree) -> Tree:
        return self.loss.grad(x)

    def value_and_grad(self, x: Tree) -> tuple[Array, Tree]:
        return self.loss.value_and_grad(x)

    def start(self) -> Tree:
        return self.loss.start()

    def curvature(self, x: Tree) -> Tree:
        return self.loss.curvature(x)

    def lipschitz(self) -> Array:
        return self.loss.lipschitz()

    def restrict_to_indices(self, indices: Array, columns: None) -> SolverLoss:
        return resolve_loss(self.loss.restrict(indices[:, 0]))


class DenseSymmetricLoss(SolverLoss):
    """A loss of symmetric iterates, as a function of full matrices."""

    loss: SolverLoss

    @property
    def display_name(self) -> str:
        return self.loss.display_name

    @property
    def has_user_code(self) -> bool:
        return self.loss.has_user_code

    def value(self, x: Array) -> Array:
        return evaluate_on_matrix(self.loss, x)

    def start(self) -> Tree:
        return densify(self.loss.start())

    def curvature(self, x: Array) -> Array:
        # Probes of the full matrix could move an entry and its transpose in opposite directions, which cancel.
        iterate = SymmetricSparseIterate.pack(x)
        value_and_grad = jax.value_and_grad(lambda values: self.loss.value(iterate.replace(values=values)))
        curvature = iterate.replace(values=estimate_curvature(value_and_grad, iterate.values)).to_dense()
        return curvature / (2 - jnp.eye(len(x), dtype=x.dtype))


def resolve_loss(f: Loss) -> SolverLoss:
    """Return any loss as a `SolverLoss`."""
    if not isinstance(f, Loss):
        raise TypeError(f"f must be a Loss, but it is a {type(f).__name__}. SmoothLoss wraps a plain function.")
    return f if isinstance(f, SolverLoss) else LossAdapter(f)
