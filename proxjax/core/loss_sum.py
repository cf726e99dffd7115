"""A sum of losses."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.capabilities import RecessionDirection, WorkingSetConfig
from proxjax.core.loss import Loss
from proxjax.core.scaled_loss import ScaledLoss
from proxjax.core.solver_loss import SolverLoss, resolve_loss
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.iterates import VariableSpec
from proxjax.linalg.symmetric import densify, is_symmetric_iterate, pack_like
from proxjax.utils import tree_math
from proxjax.utils.dataframes import format_labels
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree
from proxjax.utils.validation import validate_parameter


def _add_trees(trees: Sequence[Tree]) -> Tree:
    def add_leaves(*leaves: Tree) -> Tree:
        return pack_like(leaves[0], functools.reduce(operator.add, map(densify, leaves)))

    return jax.tree.map(add_leaves, *trees, is_leaf=is_symmetric_iterate)


class LossSum(SolverLoss):
    """The sum of `parts`, which are functions of one variable. A regression among them keeps its own intercept."""

    parts: tuple[SolverLoss, ...]

    def _map_parts(self, function: Callable[[SolverLoss], SolverLoss]) -> Self:
        return self.replace(parts=tuple(map(function, self.parts)))

    @preserve_float64
    def value(self, x: Tree) -> Array:
        return _add_trees([part.value(x) for part in self.parts])

    @preserve_float64
    def value_and_grad(self, x: Tree) -> tuple[Array, Tree]:
        return _add_trees([part.value_and_grad(x) for part in self.parts])

    def start(self) -> Tree:
        """Return the first initial point of a part that is not zero, since zero may be outside that part's domain."""
        points = [point for part in self.parts if (point := part.start()) is not None]
        if len(points) < 2:
            return points[0] if points else None
        selected = functools.reduce(lambda a, b: tree_math.where(tree_math.max_abs(a) > 0, a, b), map(densify, points))
        return pack_like(points[0], selected)

    @preserve_float64
    def curvature(self, x: Tree) -> Tree:
        return _add_trees([part.curvature(x) for part in self.parts])

    @preserve_float64
    def lipschitz(self) -> Array:
        return _add_trees([part.lipschitz() for part in self.parts])

    @property
    def column_names(self) -> list[object] | None:  # type: ignore[override]
        return next((part.column_names for part in self.parts if part.column_names is not None), None)

    @property
    def display_name(self) -> str:
        return " + ".join(part.display_name for part in self.parts)

    @property
    def has_user_code(self) -> bool:
        return any(part.has_user_code for part in self.parts)

    @property
    def variable_spec(self) -> VariableSpec | None:
        specs = [spec for part in self.parts if (spec := part.variable_spec) is not None]
        return specs[0]._replace(dtype=np.result_type(*(spec.dtype for spec in specs))) if specs else None

    @property
    def is_smooth(self) -> bool:
        return all(part.is_smooth for part in self.parts)

    def split(self) -> tuple[SolverLoss | None, tuple[SplitTerm, ...]]:
        smooth_parts, terms = zip(*(part.split() for part in self.parts), strict=True)
        smooth_parts = tuple(part for part in smooth_parts if part is not None)
        return _create_sum(smooth_parts) if smooth_parts else None, tuple(itertools.chain(*terms))

    def convert_closure(self, x: Tree) -> Self:
        return self._map_parts(lambda part: part.convert_closure(x))

    def to_dense_symmetric(self) -> Self:
        return self._map_parts(lambda part: part.to_dense_symmetric())

    # Working sets.

    @property
    def working_set_config(self) -> WorkingSetConfig:
        spec = self.variable_spec
        if spec is None or spec.is_symmetric or any(part.variable_spec != spec for part in self.parts):
            return WorkingSetConfig()
        configs = [part.working_set_config for part in self.parts]
        return WorkingSetConfig(
            max_capacity=min(config.max_capacity for config in configs),
            min_capacity=min(config.min_capacity for config in configs),
            path_batch_size=min(config.path_batch_size for config in configs),
            is_ill_conditioned=any(config.is_ill_conditioned for config in configs),
            has_long_columns=any(config.has_long_columns for config in configs),
        )

    def gather_columns(self, indices: Array) -> Tree:
        return tuple(part.gather_columns(indices) for part in self.parts)

    def restrict_to_indices(self, indices: Array, columns: Tree) -> Self:
        pairs = zip(self.parts, columns, strict=True)
        return self.replace(parts=tuple(part.restrict_to_indices(indices, gathered) for part, gathered in pairs))

    # Quadratic models.

    @property
    def has_constant_curvature(self) -> bool:
        return all(part.has_constant_curvature for part in self.parts)

    @property
    def is_model_approximate(self) -> bool:
        return any(part.is_model_approximate for part in self.parts)

    @property
    def is_gram_preferred(self) -> bool:
        return any(part.is_gram_preferred for part in self.parts)

    @property
    def supports_hessian(self) -> bool:
        return all(part.supports_hessian for part in self.parts)

    def compute_hessian(self, x: Array) -> Array:
        return _add_trees([part.compute_hessian(x) for part in self.parts])

    def precompute(self) -> Self:
        return self._map_parts(lambda part: part.precompute())

    def build_quadratic_model(self, x: Array, damping: Array) -> Self:
        return self._map_parts(
            lambda part: part.build_quadratic_model(x, damping) if part.is_model_approximate else part
        )

    # Unboundedness.

    @property
    def unboundedness_check_interval(self) -> int | None:
        return min(filter(None, (part.unboundedness_check_interval for part in self.parts)), default=None)

    @property
    def has_vanishing_gradient(self) -> bool:
        return any(part.has_vanishing_gradient for part in self.parts)

    def find_recession_directions(self, x: Tree, displacement: Tree) -> list[RecessionDirection]:
        """Propose the directions of each part, with the mean slope of the other parts over a long distance added."""
        directions = []
        for index, part in enumerate(self.parts):
            if part.unboundedness_check_interval is None:
                continue
            others = _create_sum(self.parts[:index] + self.parts[index + 1 :])
            for direction, slope, curvature in part.find_recession_directions(x, displacement):
                distance = tree_math.max_abs(x) / tree_math.max_abs(direction) / jnp.finfo(slope.dtype).eps
                increase = others.value(tree_math.add_scale(x, distance, direction)) - others.value(x)
                directions.append(RecessionDirection(direction, slope + increase / distance, curvature))
        return directions


def _create_sum(parts: tuple[SolverLoss, ...]) -> SolverLoss:
    return parts[0] if len(parts) == 1 else LossSum(parts)


def _get_parts(f: SolverLoss) -> tuple[SolverLoss, ...]:
    return f.parts if isinstance(f, LossSum) else (f,)


def _describe_variable(spec: VariableSpec) -> str:
    return f"a {'symmetric matrix' if spec.is_symmetric else 'variable'} of shape {spec.shape}"


def _validate_same_variable(first: SolverLoss, second: SolverLoss) -> None:
    first_spec, second_spec = first.variable_spec, second.variable_spec
    if first_spec and second_spec and _describe_variable(first_spec) != _describe_variable(second_spec):
        raise ValueError(
            f"The losses of a sum must have the same variable, but {first.display_name} has "
            f"{_describe_variable(first_spec)}, and {second.display_name} has {_describe_variable(second_spec)}."
        )
    if first.column_names is None or second.column_names is None:
        return
    pairs = [pair for pair in zip(first.column_names, second.column_names, strict=True) if pair[0] != pair[1]]
    if pairs:
        first_names, second_names = map(format_labels, zip(*pairs, strict=True))
        raise ValueError(
            f"The losses of a sum must have the same columns in the same order, but the first has {first_names} where "
            f"the second has {second_names}. Select the columns of one X by those of the other."
        )


def add_losses(first: Loss, second: Loss) -> Loss:
    """Validate that two losses have the same variable, and return their sum."""
    first, second = resolve_loss(first), resolve_loss(second)
    _validate_same_variable(first, second)
    return LossSum(_get_parts(first) + _get_parts(second))


def multiply_loss(factor: ArrayLike, f: Loss) -> Loss:
    """Validate `factor`, and return that multiple of `f`."""
    return ScaledLoss(validate_parameter("The factor of a loss", factor), resolve_loss(f))
