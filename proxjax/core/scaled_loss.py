"""A non-negative multiple of a loss."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.capabilities import GradientTile, RecessionDirection, WorkingSetConfig
from proxjax.core.host_operator import HostGradientTile, HostOperator
from proxjax.core.scaled_penalty import scale_terms
from proxjax.core.solver_loss import SolverLoss
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.iterates import SparseIterate, VariableSpec
from proxjax.linalg.symmetric import densify, is_symmetric_iterate, pack_like
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree


class ScaledLoss(SolverLoss):
    """The loss factor·f. It has every capability of f, so solvers treat the two alike."""

    factor: Array | np.ndarray
    loss: SolverLoss

    def _multiply(self, tree: Tree) -> Tree:
        def multiply_leaf(leaf: Any) -> Any:
            array = densify(leaf)
            return pack_like(leaf, self.factor.astype(jnp.result_type(array, float)) * array)

        return jax.tree.map(multiply_leaf, tree, is_leaf=is_symmetric_iterate)

    @preserve_float64
    def value(self, x: Tree) -> Array:
        return self._multiply(self.loss.value(x))

    @preserve_float64
    def value_and_grad(self, x: Tree) -> tuple[Array, Tree]:
        return self._multiply(self.loss.value_and_grad(x))

    def start(self) -> Tree:
        return self.loss.start()

    @preserve_float64
    def curvature(self, x: Tree) -> Tree:
        return self._multiply(self.loss.curvature(x))

    @preserve_float64
    def lipschitz(self) -> Array:
        return self._multiply(self.loss.lipschitz())

    @property
    def intercept(self) -> Callable[[Array], Array]:
        """The method `intercept` of a regression loss, whose result does not depend on the factor."""
        return self.loss.intercept  # type: ignore[attr-defined]

    @property
    def column_names(self) -> list[object] | None:  # type: ignore[override]
        return self.loss.column_names

    @property
    def display_name(self) -> str:
        return self.loss.display_name

    @property
    def has_user_code(self) -> bool:
        return self.loss.has_user_code

    @property
    def variable_spec(self) -> VariableSpec | None:
        return self.loss.variable_spec

    @property
    def multiplicity(self) -> Array | None:
        return self.loss.multiplicity

    @property
    def is_smooth(self) -> bool:
        return self.loss.is_smooth

    def split(self) -> tuple[SolverLoss | None, tuple[SplitTerm, ...]]:
        smooth_part, terms = self.loss.split()
        return None if smooth_part is None else self.replace(loss=smooth_part), scale_terms(self.factor, terms)

    def convert_closure(self, x: Tree) -> Self:
        return self.replace(loss=self.loss.convert_closure(x))

    def to_dense_symmetric(self) -> Self:
        return self.replace(loss=self.loss.to_dense_symmetric())

    # Working sets.

    @property
    def working_set_config(self) -> WorkingSetConfig:
        return self.loss.working_set_config

    @property
    def has_host_operator(self) -> bool:
        return self.loss.has_host_operator

    def create_host_operator(self) -> HostOperator:
        return _ScaledHostOperator(self)

    def gather_columns(self, indices: Array) -> Tree:
        return self.loss.gather_columns(indices)

    def restrict_to_indices(self, indices: Array, columns: Tree) -> Self:
        return self.replace(loss=self.loss.restrict_to_indices(indices, columns))

    def reduce_gradient_tiles[T](
        self,
        iterate: SparseIterate,
        columns: Tree,
        map_tile: Callable[[GradientTile], T],
        combine: Callable[[T, T], T],
        initial_value: T,
    ) -> T:
        def map_scaled_tile(tile: GradientTile) -> T:
            return map_tile(tile._replace(grad=self._multiply(tile.grad)))

        return self.loss.reduce_gradient_tiles(iterate, columns, map_scaled_tile, combine, initial_value)

    # Quadratic models.

    @property
    def has_constant_curvature(self) -> bool:
        return self.loss.has_constant_curvature

    @property
    def is_model_approximate(self) -> bool:
        return self.loss.is_model_approximate

    @property
    def is_gram_preferred(self) -> bool:
        return self.loss.is_gram_preferred

    @property
    def supports_hessian(self) -> bool:
        return self.loss.supports_hessian

    def compute_hessian(self, x: Array) -> Array:
        return self._multiply(self.loss.compute_hessian(x))

    def precompute(self) -> Self:
        return self.replace(loss=self.loss.precompute())

    def precompute_on_host(self, is_path: bool) -> Self:
        return self.replace(loss=self.loss.precompute_on_host(is_path))

    def build_quadratic_model(self, x: Array, damping: Array) -> Self:
        return self.replace(loss=self.loss.build_quadratic_model(x, damping))

    # Unboundedness.

    @property
    def unboundedness_check_interval(self) -> int | None:
        return self.loss.unboundedness_check_interval

    @property
    def has_vanishing_gradient(self) -> bool:
        return self.loss.has_vanishing_gradient

    def find_recession_directions(self, x: Tree, displacement: Tree) -> list[RecessionDirection]:
        def scale_direction(recession: RecessionDirection) -> RecessionDirection:
            slope, curvature = self._multiply((recession.slope, jnp.zeros_like(recession.slope) + recession.curvature))
            # A slope that only marks a strict decrease is tiny, and must not underflow.
            is_decreasing = (recession.slope < 0) & (self.factor > 0)
            slope = jnp.where(is_decreasing, jnp.minimum(slope, -jnp.finfo(slope.dtype).tiny), slope)
            return RecessionDirection(recession.direction, slope, curvature)

        return list(map(scale_direction, self.loss.find_recession_directions(x, displacement)))


class _ScaledHostOperator(HostOperator):
    def __init__(self, f: ScaledLoss) -> None:
        self._factor = f.factor
        self._operator = f.loss.create_host_operator()

    def restrict_to_indices(self, indices: np.ndarray) -> SolverLoss:
        return ScaledLoss(self._factor, self._operator.restrict_to_indices(indices))

    def iterate_gradient_tiles(self, indices: np.ndarray, values: np.ndarray) -> Iterator[HostGradientTile]:
        for tile in self._operator.iterate_gradient_tiles(indices, values):
            yield tile._replace(grad=np.asarray(self._factor, tile.grad.dtype) * tile.grad)
