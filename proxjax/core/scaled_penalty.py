"""A non-negative multiple of a penalty."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.entrywise_penalty import EntrywisePenalty
from proxjax.core.solver_penalty import PenaltyModel, ProxCoupling, SolverPenalty, convert_to_entrywise, needs_splitting
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.symmetric import densify, is_variable, pack_like
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import get_array_namespace, is_traced


class ScaledPenalty(SolverPenalty):
    """The penalty factor·g. A factor of 0 keeps the constraints of g, and a path keeps the factor."""

    factor: Array | np.ndarray
    penalty: SolverPenalty

    @property
    def display_name(self) -> str:
        return self.penalty.display_name

    @property
    def lam(self) -> ArrayLike:
        """The `lam` of g."""
        return self.penalty.lam  # type: ignore[attr-defined]

    @property
    def sparse(self) -> bool:  # type: ignore[override]
        return self.penalty.sparse

    @property
    def couples_step_sizes(self) -> bool:  # type: ignore[override]
        return self.penalty.couples_step_sizes

    @property
    def prox_coupling(self) -> ProxCoupling:  # type: ignore[override]
        return self.penalty.prox_coupling

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return self.penalty.is_convex

    @property
    def is_quadratic(self) -> bool:
        return self.penalty.is_quadratic

    @property
    def has_lam(self) -> bool:
        return self.penalty.has_lam

    @property
    def has_kkt_violation(self) -> bool:
        return self.penalty.has_kkt_violation

    @property
    def is_fully_penalized(self) -> bool:
        return self.penalty.is_fully_penalized and not is_traced(self.factor) and bool(self.factor > 0)

    @property
    def has_model(self) -> bool:
        return self.penalty.has_model

    @property
    def is_model_exact(self) -> bool:
        return self.penalty.is_model_exact

    @property
    def has_critical_lambdas(self) -> bool:
        return self.penalty.has_critical_lambdas

    def _multiply(self, tree: Tree) -> Tree:
        """Multiply the finite entries by the factor."""
        return _map_variables(lambda array: tree_math.multiply_finite(self.factor.astype(array.dtype), array), tree)

    def _divide(self, tree: Tree) -> Tree:
        """Convert a gradient to the units of g. A factor of 0 counts as a tiny one."""

        def divide_array(array: Any) -> Any:
            factor = self.factor.astype(array.dtype)
            return array / (factor + (factor == 0) * np.finfo(array.dtype).tiny ** 0.25)

        return _map_variables(divide_array, tree)

    @preserve_float64
    def value(self, x: Tree) -> Array:
        return self._multiply(self.penalty.value(x))

    @preserve_float64
    def prox(self, v: Tree, step: Tree) -> Tree:
        factor = self.factor.astype(jnp.result_type(*jax.tree.leaves(v), float))
        return self.penalty.prox(v, jax.tree.map(lambda leaf: factor * densify(leaf), step, is_leaf=is_variable))

    def pool(self, curvature: Tree) -> Tree:
        return self.penalty.pool(curvature)

    def check(self, x: Tree, symmetric: bool = False) -> None:
        self.penalty.check(x, symmetric)

    def _scale_violation(self, violation: Tree) -> Tree:
        return _map_variables(lambda array: array / self._divide(jnp.ones((), array.dtype)), violation)

    @preserve_float64
    def kkt_violation(self, grad: Tree) -> Tree:
        return self._scale_violation(self.penalty.kkt_violation(self._divide(grad)))

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        return self._scale_violation(self.penalty.urgency(self._divide(grad), nonzero))

    def restrict(self, S: Any) -> Self:
        return self.replace(penalty=self.penalty.restrict(S))

    def supports_restriction(self, index_ndim: int) -> bool:
        return self.penalty.supports_restriction(index_ndim)

    def build_model(self, x: Array) -> PenaltyModel:
        model = self.penalty.build_model(x)
        return self._multiply(model._replace(bounds=None))._replace(bounds=model.bounds)

    def compute_model_hessian(self, x: Array) -> Array:
        return self._multiply(self.penalty.compute_model_hessian(x))

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        return self.penalty.compute_critical_lambdas(self._divide(grad), support_mask)

    def compute_level(self, x: Tree, subgradient: Tree) -> Tree:
        return self._multiply(self.penalty.compute_level(x, self._divide(subgradient)))

    def compute_lambda_max(self, grad: Tree) -> Array:
        return jnp.where(self.factor == 0, jnp.inf, self.penalty.compute_lambda_max(self._divide(grad)))

    def to_entrywise(self) -> EntrywisePenalty | None:
        entrywise = convert_to_entrywise(self.penalty)
        return None if entrywise is None else entrywise.multiply(self.factor)

    def split(self, x: Tree) -> tuple[SplitTerm, ...]:
        terms = self.penalty.split(x)
        return scale_terms(self.factor, terms) if needs_splitting(terms) else (SplitTerm(self),)

    def convert_closure(self, x: Tree) -> Self:
        return self.replace(penalty=self.penalty.convert_closure(x))

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        return self.replace(penalty=self.penalty.align_to_columns(column_names))

    def _replace_lam(self, lam: ArrayLike) -> Self:
        return self.replace(penalty=self.penalty.with_lam(lam))


def _map_variables(function: Any, tree: Tree) -> Tree:
    """Apply `function` to each leaf as a floating-point array. A symmetric iterate maps to one."""

    def apply_function(leaf: Any) -> Any:
        array = densify(leaf)
        return pack_like(leaf, function(get_array_namespace(array).asarray(array) * 1.0))

    return jax.tree.map(apply_function, tree, is_leaf=is_variable)


def scale_penalty(factor: Array | np.ndarray, g: SolverPenalty) -> ScaledPenalty:
    """Return factor·g, without nesting two multiples."""
    if isinstance(g, ScaledPenalty):
        return g.replace(factor=(factor * g.factor)[...])
    return ScaledPenalty(factor, g)


def scale_terms(factor: Array | np.ndarray, terms: Sequence[SplitTerm]) -> tuple[SplitTerm, ...]:
    """Multiply each term by `factor`."""
    return tuple(term.replace(penalty=scale_penalty(factor, term.penalty)) for term in terms)
