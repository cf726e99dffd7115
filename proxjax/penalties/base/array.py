"""The base class of penalties that are defined on one array."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.linalg.symmetric import SymmetricSparseIterate, densify, is_symmetric_iterate, is_variable, pack_like
from proxjax.penalties.base.labels import ParameterLabels, align_parameter
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree, static
from proxjax.utils.validation import as_numeric

if TYPE_CHECKING:
    from proxjax.penalties.base.elastic_box import ElasticBox

type Leaf = ArrayLike | SymmetricSparseIterate
"""One array of a variable."""


def _convert_leaf(leaf: Leaf) -> Array:
    array = as_numeric("x", densify(leaf))
    return jnp.asarray(array) if jnp.issubdtype(array.dtype, jnp.floating) else jnp.asarray(array, float)


class ArrayPenalty(SolverPenalty):
    """A penalty defined on one array. It applies to each leaf of a pytree, and to symmetric iterates.

    The private methods receive one floating-point JAX array, with the fields cast to its dtype.
    """

    _preserves_symmetry: ClassVar[bool] = True
    """Whether the prox of a symmetric matrix is symmetric."""

    _is_absolute: ClassVar[bool] = False
    """Whether the penalty depends only on the magnitudes of the entries, and is non-decreasing in each."""

    _has_blockwise_steps: ClassVar[bool] = True
    """Whether `prox` accepts any step sizes that are constant on the blocks of `pool`, as a ridge in a sum needs."""

    _labels: tuple[ParameterLabels, ...] = static(default=(), init=False, repr=False)
    """The labels of the parameters that were given as a Series or a DataFrame, until `align_to_columns`."""

    def _compute_value(self, x: Array) -> Array:
        raise NotImplementedError

    def _compute_prox(self, v: Array, step: Array) -> Array:
        raise NotImplementedError

    def _compute_level(self, subgradient: Array) -> Array:
        """Return the penalty level of each entry. The default, 0, is that of a constraint."""
        return jnp.zeros((), subgradient.dtype)

    def _compute_block_curvature(self, curvature: Array) -> Array:
        """Implement `pool`. The default is for a prox that accepts a step size for each entry."""
        return curvature

    @property
    def _accepts_entrywise_steps(self) -> bool:
        return type(self)._compute_block_curvature is ArrayPenalty._compute_block_curvature

    def _can_absorb(self, other: ElasticBox) -> bool:
        """Return whether `_compute_sum_prox` accepts the ℓ1 norm and the constraints of `other`."""
        return self._is_absolute and other.bounds is None

    def _compute_sum_prox(self, v: Array, step: Array, other: ElasticBox, other_step: Array) -> Array:
        """Return the prox of step·self + other_step·other, for proportional step sizes and an `other` with no ridge.

        The prox of an absolute penalty keeps the signs of `v`. The ℓ1 norm is then linear, and so only shifts `v`.
        """
        return self._compute_prox(other._compute_prox(v, other_step), step)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if symmetric and not self._preserves_symmetry:
            raise ValueError(
                f"{type(self).__name__} treats rows and columns differently, so its prox would not keep "
                "a matrix symmetric. Use a penalty on entries or on the whole matrix."
            )

    def _prepare_leaf(self, leaf: Leaf) -> tuple[Self, Array]:
        """Return this penalty in the dtype of `leaf`, and `leaf` as a validated array."""
        array = _convert_leaf(leaf)
        self._validate_shape(array.shape, is_symmetric_iterate(leaf))
        return tree_math.cast(self, array.dtype), array

    def _map_leaves(self, function: Callable[[Self, Array], Array], tree: Tree, *, pack: bool = False) -> Tree:
        """Apply `function(penalty, array)` to each leaf. With `pack`, a symmetric iterate maps to one."""

        def apply_function(leaf: Leaf) -> Leaf:
            result = function(*self._prepare_leaf(leaf))
            return pack_like(leaf, result) if pack else result

        return jax.tree.map(apply_function, tree, is_leaf=is_symmetric_iterate)

    @preserve_float64
    def value(self, x: Tree) -> Array:
        prepared_leaves = map(self._prepare_leaf, jax.tree.leaves(x, is_leaf=is_variable))
        values = [penalty._compute_value(array) for penalty, array in prepared_leaves]
        return functools.reduce(jnp.add, values) if values else jnp.zeros(())

    @preserve_float64
    def prox(self, v: Tree, step: Tree) -> Tree:
        def apply_prox(leaf: Leaf, leaf_step: Leaf) -> Leaf:
            penalty, array = self._prepare_leaf(leaf)
            step_array = jnp.asarray(densify(leaf_step), array.dtype)
            x = pack_like(leaf, penalty._compute_prox(array, step_array))
            if isinstance(leaf, SymmetricSparseIterate):
                return x.replace(mask=leaf.mask | (x.values != 0))
            return x

        if jax.tree_util.all_leaves([step]):
            return jax.tree.map(lambda leaf: apply_prox(leaf, step), v, is_leaf=is_variable)
        return jax.tree.map(apply_prox, v, step, is_leaf=is_variable)

    def pool(self, curvature: Tree) -> Tree:
        return jax.tree.map(self._compute_block_curvature, curvature)

    def check(self, x: Tree, symmetric: bool = False) -> None:
        for leaf in jax.tree.leaves(x):
            self._validate_shape(leaf.shape, symmetric)

    def compute_level(self, x: Tree, subgradient: Tree) -> Tree:
        return jax.tree.map(lambda leaf: tree_math.cast(self, leaf.dtype)._compute_level(leaf), subgradient)

    def replace(self, **changes: object) -> Self:
        """Return a copy with the fields in `changes` replaced, unvalidated and without labels."""
        remaining_labels = tuple(labels for labels in self._labels if labels.name not in changes)
        return super().replace(_labels=remaining_labels, **changes)

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        if not self._labels:
            return self
        aligned = {}
        for labels in self._labels:
            values = getattr(self, labels.name)
            aligned[labels.name] = values if column_names is None else align_parameter(values, labels, column_names)
        return self.replace(**aligned)
