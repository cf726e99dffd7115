"""The private interface through which solvers use a penalty."""

import enum
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from proxjax.core.penalty import Penalty
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.subtree_operator import SubtreeOperator
from proxjax.utils import tree_math
from proxjax.utils.pytree import Pytree, Tree

if TYPE_CHECKING:
    from proxjax.core.entrywise_penalty import EntrywisePenalty

# Halving the exponent range of float64 this many times leaves less than one unit in the last place.
_BISECTION_COUNT = 64


def get_max_finite_lambda(dtype: DTypeLike) -> float:
    """Return a λ that exceeds any gradient, and whose square is finite in `dtype`."""
    return float(jnp.finfo(dtype).max) ** 0.45


def bisect_lambda(function: Callable[[Array], Array], dtype: DTypeLike) -> Array:
    """Return the smallest λ from which on `function` is not positive."""

    def halve_bracket(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        lower, upper = bracket
        middle = jnp.sqrt(lower) * jnp.sqrt(upper)
        return tree_math.where(function(middle) > 0, (middle, upper), (lower, middle))

    min_lambda, max_lambda = jnp.array([jnp.finfo(dtype).tiny, get_max_finite_lambda(dtype)], dtype)
    return lax.fori_loop(0, _BISECTION_COUNT, halve_bracket, (min_lambda, max_lambda))[1]


class ProxCoupling(enum.Enum):
    """The entries of its input on which one entry of a prox depends."""

    NONE = "only that entry"
    LEAVES = "the entries with that index in all leaves, which have one shape"
    ANY = "any entries"


class PenaltyModel(NamedTuple):
    """A penalty near one point: a smooth part, plus Σⱼ positive_slopeⱼ·max(xⱼ, 0) + negative_slopeⱼ·max(−xⱼ, 0).

    Each array has the shape and dtype of the point. A slope of +∞ forbids that side of zero.

    Attributes:
        smooth_grad: The gradient of the smooth part at the point.
        bounds: The lower and the upper bounds, which contain zero, or None.
    """

    positive_slope: Array
    negative_slope: Array
    smooth_grad: Array
    bounds: tuple[Array, Array] | None = None


class SolverPenalty(Penalty):
    """A penalty with the methods that only solvers call. `resolve_penalty` gives any penalty this interface."""

    couples_step_sizes: ClassVar[bool] = False
    """Whether the penalty is convex, and its prox couples entries that have different step sizes."""

    prox_coupling: ClassVar[ProxCoupling] = ProxCoupling.ANY
    """Which entries the prox couples. The splitting solver stores a Jacobian that has only small blocks."""

    is_convex: ClassVar[bool] = True
    """False if the penalty is known not to be convex, so that the splitting solver must refuse it."""

    is_zero: ClassVar[bool] = False
    """Whether the penalty is the zero function, which a sum omits."""

    @property
    def display_name(self) -> str:
        """The class name to use in error messages."""
        return type(self).__name__

    @property
    def is_quadratic(self) -> bool:
        """Whether the penalty is a finite sum of squares of the entries, which needs no splitting."""
        return False

    @property
    def has_lam(self) -> bool:
        """Whether the penalty has a field `lam`."""
        return hasattr(self, "lam")

    @property
    def has_kkt_violation(self) -> bool:
        """Whether the penalty defines `kkt_violation`."""
        return _overrides_method(self, "kkt_violation")

    @property
    def is_fully_penalized(self) -> bool:
        """Whether a large `lam` is known to make every coordinate zero, which saves `lambda_max` a solve."""
        return False

    @property
    def has_model(self) -> bool:
        """Whether `build_model` and `compute_model_hessian` are available."""
        return False

    @property
    def is_model_exact(self) -> bool:
        """Whether the model is the penalty itself, and not only an upper bound or an expansion at one point."""
        return False

    def build_model(self, x: Array) -> PenaltyModel:
        """Return the model of the penalty at `x`, for the second-order solver."""
        raise NotImplementedError

    def compute_model_hessian(self, x: Array) -> Array:
        """Return the Hessian of the model's smooth part, in the coordinates of `x.ravel()`."""
        return jax.jacfwd(lambda x: self.build_model(x).smooth_grad)(x).reshape(x.size, x.size)

    @property
    def has_critical_lambdas(self) -> bool:
        """Whether `compute_critical_lambdas` is available."""
        return False

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        """Return the `lam` below which each zero coordinate violates optimality, in NumPy.

        It is +∞ for a violator that no `lam` keeps at zero, such as an unpenalized one or a member of a nonzero group.

        Args:
            grad: The gradient of the loss, of shape (*support_mask.shape, *block_shape, batch_size).
            support_mask: The nonzero coordinates.

        Returns:
            A new array of shape (*support_mask.shape, batch_size).
        """
        raise NotImplementedError

    def split(self, x: Tree) -> tuple[SplitTerm, ...]:
        """Return the penalty as a sum of terms h(Ax). Anything but one term with no operator needs splitting.

        The number and the structure of the terms may depend on the shapes of `x`, but not on any leaf's value.
        """
        return (SplitTerm(self),)

    def to_entrywise(self) -> EntrywisePenalty | None:
        """Return the penalty in the form that merges with others in a sum, if it has that form."""
        return None

    def convert_closure(self, x: Tree) -> Self:
        """Return the same penalty of variables like `x`, with the arrays in the closures of its operators as leaves."""
        return self

    def with_lam(self, lam: ArrayLike) -> Self:
        """Return the penalty with `lam` replaced."""
        if not self.has_lam:
            raise TypeError(f"{self.display_name} has no lam, so it has no path and no lambda_max.")
        return self._replace_lam(lam)

    def _replace_lam(self, lam: ArrayLike) -> Self:
        return self.replace(lam=lam)

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        """Return the penalty with its labeled parameters in the order of `column_names`, and the labels dropped.

        Args:
            column_names: The names of the columns of X, or `None` to align by position.

        Raises:
            ValueError: If a parameter has missing, extra or duplicate labels.
        """
        return self

    def supports_restriction(self, index_ndim: int) -> bool:
        """Return whether `restrict` accepts coordinates that index this many leading axes."""
        return self.has_kkt_violation and _overrides_method(self, "restrict")

    def compute_level(self, x: Tree, subgradient: Tree) -> Tree:
        """Return the penalty level of each coordinate: the scale of its optimality condition, λ·wⱼ for the lasso.

        A constraint has level 0, because its multiplier grows with any constant offset in the gradient.

        Args:
            x: A result of `prox`.
            subgradient: The subgradient of the penalty at `x` that this `prox` implies.
        """
        # For a norm, Σⱼ levelⱼ·|xⱼ| is its value, and for a ridge twice that. Any excess is such a multiplier.
        levels = jax.tree.map(jnp.abs, subgradient)
        implied_value = tree_math.vdot(levels, jax.tree.map(jnp.abs, x))
        fraction = jnp.minimum(2 * jnp.abs(self.value(x)) / jnp.where(implied_value > 0, implied_value, jnp.inf), 1)
        return jax.tree.map(lambda level: fraction.astype(level.dtype) * level, levels)

    def compute_lambda_max(self, grad: Tree) -> Array:
        """Return the smallest `lam` at which no penalized coordinate violates optimality. The default bisects."""
        dtype = tree_math.get_dtype(grad)
        min_lambda, max_lambda = jnp.array([jnp.finfo(dtype).tiny, get_max_finite_lambda(dtype)], dtype)
        violation_at_max_lambda = self.with_lam(max_lambda).kkt_violation(grad)

        def reduce_penalized(violation: Array, limit: Array) -> Array:
            return jnp.max(jnp.where(limit < 0, violation, -jnp.inf))

        def compute_max_violation(lam: Array) -> Array:
            maxima = jax.tree.map(reduce_penalized, self.with_lam(lam).kkt_violation(grad), violation_at_max_lambda)
            return functools.reduce(jnp.maximum, jax.tree.leaves(maxima))

        def bisect(function: Callable[[Array], Array], _: Array) -> Array:
            return bisect_lambda(function, dtype)

        root = lax.custom_root(
            compute_max_violation, max_lambda, bisect, lambda linear, b: b / linear(jnp.ones_like(b))
        )
        nan_if_not_finite = 0 * tree_math.max_abs(grad)
        return jnp.where(compute_max_violation(min_lambda) <= 0, 0, root) + nan_if_not_finite


def is_builtin(g: SolverPenalty) -> bool:
    """Return whether `g` is of a class of proxjax. A user's subclass may redefine what its private hooks describe."""
    return type(g).__module__.startswith("proxjax.")


def convert_to_entrywise(g: SolverPenalty) -> EntrywisePenalty | None:
    """Return `g.to_entrywise()` for a built-in class, and otherwise None."""
    return g.to_entrywise() if is_builtin(g) else None


def needs_splitting(terms: Sequence[SplitTerm]) -> bool:
    """Return whether the result of `split` is anything but one term with no operator."""
    return len(terms) != 1 or terms[0].operator is not None


def create_closed_form_error(description: str, missing: str) -> TypeError:
    """Return the error for a penalty that needs splitting, and so lacks the method or the quantity `missing`."""
    hint = "Give solve_path its lams." if missing == "lambda_max" else "Use solve, which splits it."
    return TypeError(f"{description} has no {missing} in closed form. {hint}")


def _overrides_method(g: Penalty, name: str) -> bool:
    return getattr(type(g), name) is not getattr(Penalty, name)


class PenaltyAdapter(SolverPenalty):
    """A user's penalty behind the solver interface, so that its own fields may have any name."""

    penalty: Penalty

    @property
    def display_name(self) -> str:
        return type(self.penalty).__name__

    @property
    def has_lam(self) -> bool:
        return hasattr(self.penalty, "lam")

    @property
    def has_kkt_violation(self) -> bool:
        return _overrides_method(self.penalty, "kkt_violation")

    @property
    def sparse(self) -> bool:  # type: ignore[override]
        return self.penalty.sparse

    def value(self, x: Tree) -> Array:
        return self.penalty.value(x)

    def prox(self, v: Tree, step: Tree) -> Tree:
        return self.penalty.prox(v, step)

    def pool(self, curvature: Tree) -> Tree:
        return self.penalty.pool(curvature)

    def check(self, x: Tree, symmetric: bool = False) -> None:
        self.penalty.check(x, symmetric)

    def kkt_violation(self, grad: Tree) -> Tree:
        return self.penalty.kkt_violation(grad)

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        return self.penalty.urgency(grad, nonzero)

    def restrict(self, S: Tree) -> Self:
        return self.replace(penalty=self.penalty.restrict(S))

    def supports_restriction(self, index_ndim: int) -> bool:
        return self.has_kkt_violation and _overrides_method(self.penalty, "restrict")

    def _replace_lam(self, lam: ArrayLike) -> Self:
        return self.replace(penalty=self.penalty.replace(lam=lam))


def _is_penalty(node: object) -> bool:
    return isinstance(node, Penalty)


def _flatten_one_level(tree: Tree) -> tuple[dict[str, Tree], Callable[[Iterable[Tree]], Tree]]:
    """Return the children of the root of `tree` by key, and a function that rebuilds the root from new children."""
    children_with_paths, structure = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    children = {jax.tree_util.keystr(path, simple=True): child for path, child in children_with_paths}
    return children, functools.partial(jax.tree.unflatten, structure)


def _match_containers(penalties: Tree, variable: Tree, path: str = "") -> Tree:
    """Return `penalties` in the container types of `variable`, matching children by key.

    A dict of penalties thereby applies to any mapping, such as Flax's `nnx.State`. A subtree of `variable` with no
    leaves, such as one that `optax.masked` hides, gets no penalty.
    """
    if not jax.tree.leaves(variable):
        return variable
    if _is_penalty(penalties):
        return penalties
    penalty_children, _ = _flatten_one_level(penalties)
    variable_children, rebuild_variable = _flatten_one_level(variable)
    if penalty_children.keys() != variable_children.keys():
        location = f" at {path!r}" if path else ""
        is_array = jax.tree_util.all_leaves([variable])
        actual = "are one array" if is_array else f"have the keys {list(variable_children)}"
        raise ValueError(
            f"The pytree of penalties does not match the parameters{location}: the penalties have the keys "
            f"{list(penalty_children)}, but the parameters {actual}."
        )
    return rebuild_variable(
        [_match_containers(penalty_children[key], child, f"{path}/{key}") for key, child in variable_children.items()]
    )


class _Unpenalized(SolverPenalty):
    """The member of a pytree of penalties for a subtree whose terms all have operators."""

    def value(self, x: Tree) -> Array:
        return jnp.zeros((), tree_math.get_dtype(x))

    def prox(self, v: Tree, step: Tree) -> Tree:
        return v

    def pool(self, curvature: Tree) -> Tree:
        return curvature


class PytreePenalty(SolverPenalty):
    """A pytree of penalties, each applied to the subtree of the variable that has the same keys."""

    penalties: Tree

    def _map_penalties(self, method: Callable[..., Tree], variable: Tree, *other_trees: Tree) -> Tree:
        penalties = _match_containers(self.penalties, variable)
        return jax.tree.map(method, penalties, variable, *other_trees, is_leaf=_is_penalty)

    @property
    def display_name(self) -> str:
        return "The pytree of penalties"

    @property
    def has_lam(self) -> bool:
        return any(g.has_lam for g in jax.tree.leaves(self.penalties, is_leaf=_is_penalty))

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return all(g.is_convex for g in jax.tree.leaves(self.penalties, is_leaf=_is_penalty))

    def value(self, x: Tree) -> Array:
        return tree_math.sum_leaves(self._map_penalties(lambda g, subtree: g.value(subtree), x))

    def prox(self, v: Tree, step: Tree) -> Tree:
        if jax.tree_util.all_leaves([step]):
            return self._map_penalties(lambda g, subtree: g.prox(subtree, step), v)
        return self._map_penalties(lambda g, subtree, subtree_step: g.prox(subtree, subtree_step), v, step)

    def pool(self, curvature: Tree) -> Tree:
        return self._map_penalties(lambda g, subtree: g.pool(subtree), curvature)

    def check(self, x: Tree, symmetric: bool = False) -> None:
        self._map_penalties(lambda g, subtree: g.check(subtree, symmetric), x)

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        penalties = jax.tree.map(lambda g: g.align_to_columns(column_names), self.penalties, is_leaf=_is_penalty)
        return self.replace(penalties=penalties)

    def convert_closure(self, x: Tree) -> Self:
        return self.replace(penalties=self._map_penalties(lambda g, subtree: g.convert_closure(subtree), x))

    def compute_level(self, x: Tree, subgradient: Tree) -> Tree:
        return self._map_penalties(lambda g, *subtrees: g.compute_level(*subtrees), x, subgradient)

    def compute_lambda_max(self, grad: Tree) -> Array:
        lambdas = self._map_penalties(lambda g, subtree: g.compute_lambda_max(subtree) if g.has_lam else None, grad)
        return tree_math.max_abs(lambdas)

    def split(self, x: Tree) -> tuple[SplitTerm, ...]:
        """Join one term with no operator from each member into one term. The other terms select their subtree."""
        members, structure = jax.tree.flatten(_match_containers(self.penalties, x), is_leaf=_is_penalty)
        direct_penalties: list[SolverPenalty] = []
        other_terms = []
        first_leaf = 0
        for member, subtree in zip(members, structure.flatten_up_to(x), strict=True):  # type: ignore[attr-defined]
            terms = list(member.split(subtree))
            direct_index = next((index for index, term in enumerate(terms) if term.operator is None), None)
            direct_penalties.append(_Unpenalized() if direct_index is None else terms.pop(direct_index).penalty)
            subtree_structure = jax.tree.structure(subtree)
            for term in terms:
                other_terms.append(term.replace(operator=SubtreeOperator(term.operator, first_leaf, subtree_structure)))
            first_leaf += len(jax.tree.leaves(subtree))
        if other_terms and all(isinstance(g, _Unpenalized) or g.is_zero for g in direct_penalties):
            return tuple(other_terms)
        return (SplitTerm(PytreePenalty(jax.tree.unflatten(structure, direct_penalties))), *other_terms)

    def _replace_lam(self, lam: ArrayLike) -> Self:
        penalties = jax.tree.map(lambda g: g.with_lam(lam) if g.has_lam else g, self.penalties, is_leaf=_is_penalty)
        return self.replace(penalties=penalties)


def resolve_penalty(g: Penalty | Tree) -> SolverPenalty:
    """Return a penalty, or a pytree of penalties, as one `SolverPenalty`."""
    if isinstance(g, SolverPenalty):
        return g
    if isinstance(g, Penalty):
        return PenaltyAdapter(g)
    leaves = jax.tree.leaves(g, is_leaf=lambda node: node is None or isinstance(node, Pytree))
    if not leaves or not all(map(_is_penalty, leaves)):
        invalid = next((leaf for leaf in leaves if not _is_penalty(leaf)), g)
        raise TypeError(
            f"g must be a Penalty or a pytree of them, but it holds a {type(invalid).__name__}. "
            "ZeroFunction() leaves a part unpenalized."
        )
    return PytreePenalty(jax.tree.map(resolve_penalty, g, is_leaf=_is_penalty))
