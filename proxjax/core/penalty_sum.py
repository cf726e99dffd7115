"""A sum of penalties.

The ℓ1 norms, ridges and boxes among the parts add up to one `EntrywisePenalty`. The sum has a prox if that is all of
it, or if it merges with the only other part. Any other sum needs splitting.

A path sets the `lam` of every part that has one, as it does in a pytree of penalties.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from proxjax.core.entrywise_penalty import EntrywisePenalty
from proxjax.core.penalty import Penalty
from proxjax.core.scaled_penalty import scale_penalty
from proxjax.core.solver_penalty import (
    PenaltyModel,
    SolverPenalty,
    bisect_lambda,
    convert_to_entrywise,
    create_closed_form_error,
    get_max_finite_lambda,
    is_builtin,
    needs_splitting,
    resolve_penalty,
)
from proxjax.core.split_term import SplitTerm
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree
from proxjax.utils.validation import validate_parameter

# At this step size, even a non-convex prox leaves zero exactly where the first-order conditions are violated.
_SHORT_STEP = 1e-9


class PenaltySum(SolverPenalty):
    """The sum of `parts`, none of which is a sum."""

    parts: tuple[SolverPenalty, ...]

    def _partition_parts(self) -> tuple[EntrywisePenalty | None, list[SolverPenalty]]:
        """Return the sum of the entrywise parts, if there are any, and the other parts."""
        forms = list(map(convert_to_entrywise, self.parts))
        other_parts = [part for part, form in zip(self.parts, forms, strict=True) if form is None]
        entrywise_forms = [form for form in forms if form is not None]
        return functools.reduce(lambda a, b: a.add(b), entrywise_forms) if entrywise_forms else None, other_parts

    def _merge_parts(self) -> SolverPenalty | None:
        """Return the sum as one penalty with a prox, if the classes of the parts allow that."""
        entrywise, other_parts = self._partition_parts()
        if entrywise is None or len(other_parts) > 1:
            return None
        return entrywise.merge(other_parts[0]) if other_parts else entrywise

    def _require_merged(self, missing: str = "prox") -> SolverPenalty:
        merged = self._merge_parts()
        if merged is None:
            raise create_closed_form_error(self.display_name, missing)
        return merged

    def _get_merged_flag(self, name: str) -> bool:
        return getattr(self._merge_parts(), name, False)

    def _map_parts(self, function: Callable[[SolverPenalty], SolverPenalty]) -> Self:
        return self.replace(parts=tuple(map(function, self.parts)))

    @property
    def _thresholding_parts(self) -> list[SolverPenalty]:
        """The parts that have a `lam`, except ridges, whose `lam` does not decide which coordinates are zero."""
        return [part for part in self.parts if part.has_lam and (part.sparse or convert_to_entrywise(part) is None)]

    @property
    def display_name(self) -> str:
        return " + ".join(part.display_name for part in self.parts)

    @property
    def lam(self) -> ArrayLike:
        """The `lam` of the only thresholding part, with which solvers compare the critical λ."""
        parts = self._thresholding_parts
        if len(parts) != 1:
            raise AttributeError(f"{self.display_name} has no single lam. Each of its parts has its own.")
        return parts[0].lam  # type: ignore[attr-defined]

    @property
    def sparse(self) -> bool:  # type: ignore[override]
        return any(part.sparse for part in self.parts)

    @property
    def couples_step_sizes(self) -> bool:  # type: ignore[override]
        return self._get_merged_flag("couples_step_sizes")

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return all(part.is_convex for part in self.parts)

    @property
    def has_lam(self) -> bool:
        return any(part.has_lam for part in self.parts)

    @property
    def has_kkt_violation(self) -> bool:
        return self._get_merged_flag("has_kkt_violation")

    @property
    def is_fully_penalized(self) -> bool:
        # A constraint that supports restriction is known to contain zero.
        is_zero_feasible = all(part.has_lam or part.supports_restriction(1) for part in self.parts)
        return is_zero_feasible and any(part.is_fully_penalized for part in self._thresholding_parts)

    @property
    def has_model(self) -> bool:
        return self._get_merged_flag("has_model")

    @property
    def is_model_exact(self) -> bool:
        return self._get_merged_flag("is_model_exact")

    @property
    def has_critical_lambdas(self) -> bool:
        return len(self._thresholding_parts) == 1 and self._get_merged_flag("has_critical_lambdas")

    @preserve_float64
    def value(self, x: Tree) -> Array:
        return functools.reduce(operator.add, [part.value(x) for part in self.parts])

    @preserve_float64
    def prox(self, v: Tree, step: Tree) -> Tree:
        return self._require_merged().prox(v, step)

    def pool(self, curvature: Tree) -> Tree:
        merged = self._merge_parts()
        return super().pool(curvature) if merged is None else merged.pool(curvature)

    def check(self, x: Tree, symmetric: bool = False) -> None:
        for part in self.parts:
            part.check(x, symmetric)
        entrywise, _ = self._partition_parts()
        if entrywise is not None:
            entrywise.check(x, symmetric)

    @preserve_float64
    def kkt_violation(self, grad: Tree) -> Tree:
        return self._require_merged("kkt_violation").kkt_violation(grad)

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        return self._require_merged("kkt_violation").urgency(grad, nonzero)

    def restrict(self, S: Any) -> Self:
        return self._map_parts(lambda part: part.restrict(S))

    def supports_restriction(self, index_ndim: int) -> bool:
        return all(part.supports_restriction(index_ndim) for part in self.parts) and self.has_kkt_violation

    def build_model(self, x: Array) -> PenaltyModel:
        return tree_math.cast(self._require_merged(), x.dtype).build_model(x)

    def compute_model_hessian(self, x: Array) -> Array:
        return tree_math.cast(self._require_merged(), x.dtype).compute_model_hessian(x)

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        return self.with_lam(grad.dtype.type(1))._require_merged().compute_critical_lambdas(grad, support_mask)

    def compute_level(self, x: Tree, subgradient: Tree) -> Tree:
        merged = self._merge_parts()
        return super().compute_level(x, subgradient) if merged is None else merged.compute_level(x, subgradient)

    def compute_lambda_max(self, grad: Tree) -> Array:
        self._require_merged("lambda_max")
        parts = self._thresholding_parts
        has_ridge = sum(part.has_lam for part in self.parts) > len(parts)
        lambdas = [part.compute_lambda_max(grad) for part in parts]
        if any(part.has_kkt_violation for part in parts):
            is_zero_feasible = jnp.isfinite(self.value(jax.tree.map(jnp.zeros_like, grad)))
            is_finite = is_zero_feasible & jnp.isfinite(jnp.min(jnp.stack(lambdas)))
            return jnp.where(is_finite, _find_zero_threshold(self, grad), jnp.inf)
        if has_ridge or not parts:
            raise TypeError(
                f"No lam makes the solution of {self.display_name} zero, so it has no lambda_max. "
                "Pass lams to solve_path."
            )
        # Total variation makes the solution constant and not zero, and a box keeps it constant.
        return lambdas[0]

    def split(self, x: Tree) -> tuple[SplitTerm, ...]:
        entrywise, other_parts = self._partition_parts()
        entrywise_parts = [part for part in self.parts if convert_to_entrywise(part) is not None]
        terms: list[SplitTerm] = []
        for part in other_parts:
            part_terms = part.split(x)
            if entrywise is not None and not needs_splitting(part_terms) and entrywise.merge(part) is not None:
                part_terms = (SplitTerm(_create_sum([part, *entrywise_parts])),)
                entrywise = None
            terms += part_terms
        return tuple(terms) if entrywise is None else (SplitTerm(_create_sum(entrywise_parts)), *terms)

    def convert_closure(self, x: Tree) -> Self:
        return self._map_parts(lambda part: part.convert_closure(x))

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        return self._map_parts(lambda part: part.align_to_columns(column_names))

    def _replace_lam(self, lam: ArrayLike) -> Self:
        return self._map_parts(lambda part: part.with_lam(lam) if part.has_lam else part)


def _find_zero_threshold(g: SolverPenalty, grad: Tree) -> Array:
    """Return the smallest `lam` at which a short proximal step from zero leaves every penalized coordinate at zero."""
    dtype = tree_math.get_dtype(grad)
    step = jnp.asarray(_SHORT_STEP, dtype)

    def take_step(g: SolverPenalty, grad: Tree, lam: ArrayLike) -> Array:
        return ravel_pytree(g.with_lam(lam).prox(jax.tree.map(lambda leaf: -step * leaf, grad), step))[0] / step

    constants = lax.stop_gradient((g, grad))
    is_penalized = take_step(*constants, dtype.type(get_max_finite_lambda(dtype))) == 0

    def measure_step(g: SolverPenalty, grad: Tree, lam: Array) -> Array:
        return jnp.max(jnp.where(is_penalized, jnp.abs(take_step(g, grad, lam)), 0))

    root = bisect_lambda(functools.partial(measure_step, *constants), dtype)
    # The step is zero above the root, so the implicit derivative is taken just below it.
    lam = root * (1 - jnp.finfo(dtype).eps ** 0.5)
    constant_size, slope = jax.jvp(functools.partial(measure_step, *constants), (lam,), (jnp.ones_like(lam),))
    size = measure_step(g, grad, lam)
    root -= (size - lax.stop_gradient(size)) / jnp.where(slope == 0, 1, slope)
    return jnp.where(constant_size == 0, 0, root)


def _create_sum(parts: Sequence[SolverPenalty]) -> SolverPenalty:
    return parts[0] if len(parts) == 1 else PenaltySum(tuple(parts))


def _get_parts(g: Penalty) -> tuple[SolverPenalty, ...]:
    return g.parts if isinstance(g, PenaltySum) else (resolve_penalty(g),)


def _is_zero(g: Penalty) -> bool:
    return isinstance(g, SolverPenalty) and is_builtin(g) and g.is_zero


def add_penalties(first: Penalty, second: Penalty) -> Penalty:
    """Return the sum of two penalties."""
    if _is_zero(first) or _is_zero(second):
        return second if _is_zero(first) else first
    return PenaltySum(_get_parts(first) + _get_parts(second))


def multiply_penalty(factor: ArrayLike, g: Penalty) -> Penalty:
    """Validate `factor`, and multiply each part of `g` by it."""
    validated = validate_parameter("The factor of a penalty", factor)
    return g if _is_zero(g) else _create_sum([scale_penalty(validated, part) for part in _get_parts(g)])
