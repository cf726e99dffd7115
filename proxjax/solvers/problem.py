"""Validation of a solver's arguments, and selection of the precision."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.typing import ArrayLike

from proxjax.core.loss import Loss
from proxjax.core.solution import Solution
from proxjax.core.solver_loss import SolverLoss, resolve_loss
from proxjax.core.solver_penalty import SolverPenalty, needs_splitting, resolve_penalty
from proxjax.linalg.iterates import VariableSpec
from proxjax.linalg.symmetric import (
    SymmetricSparseIterate,
    densify,
    is_symmetric_iterate,
    is_variable,
    validate_symmetric,
)
from proxjax.solvers.objective import Objective, compute_fingerprint, has_user_code
from proxjax.solvers.restricted_problem import apply_multiplicity
from proxjax.solvers.stopping import StoppingCriteria, get_default_tol
from proxjax.solvers.working_set.capacity import MAX_LOAD_FACTOR
from proxjax.utils import tree_math
from proxjax.utils.precision import needs_float64_scope, to_ambient_precision
from proxjax.utils.pytree import Pytree, Tree, static
from proxjax.utils.tracing import is_in_host_memory, is_traced, is_under_jit, to_host
from proxjax.utils.validation import validate_array, validate_parameter, validate_positive_integer

# A loss whose working sets must stay below this capacity is so inexpensive that they do not amortize their overhead.
_MIN_USEFUL_CAPACITY = 128
# Up to this many coordinates, a solution with no zeros passes through few capacities.
_MAX_DENSE_WORKING_SET_SIZE = 256
# On host data, working sets up to this capacity take less time than compiling FISTA for all coordinates.
_MIN_HOST_MAX_CAPACITY = 1024


class Problem(Pytree):
    """The validated arguments of a solve.

    Attributes:
        x0: The caller's initial point, with a symmetric iterate as its full matrix, or None for the loss's own.
        spec: The description of the variable, if it is known to be one array.
        is_symmetric: Whether the variable is a symmetric matrix.
        max_capacity: The largest working set to use, or 0 for none.
        allows_full_fallback: Whether a support that exceeds that capacity continues with FISTA on all coordinates.
        is_on_host: Whether the call is eager and NumPy reads the data, so that only subproblems are compiled.
        compiles_both_solvers: Whether the working-set loop holds both FISTA and the second-order solver. With only
            the one that suits the problem, it returns to the driver if it needs the other.
        needs_splitting: Whether the objective is more than a smooth loss plus one prox.
        records_history: Whether the solution gets a `History`.
    """

    objective: Objective
    x0: Tree
    criteria: StoppingCriteria
    spec: VariableSpec | None = static()
    is_symmetric: bool = static()
    max_capacity: int = static()
    allows_full_fallback: bool = static(default=True)
    is_on_host: bool = static(default=False)
    compiles_both_solvers: bool = static(default=True)
    needs_splitting: bool = static(default=False)
    records_history: bool = static(default=False)

    @property
    def dtype(self) -> np.dtype:
        """The precision of the solve."""
        return self.criteria.tol.dtype

    def get_spec(self) -> VariableSpec:
        """Return `spec`, which every problem that uses working sets has."""
        assert self.spec is not None
        return self.spec

    def get_initial_point(self) -> Tree:
        """Return `x0`, or else the loss's own initial point, in dense format."""
        return densify(self.objective.f.start()) if self.x0 is None else self.x0

    def without_driver_options(self) -> Self:
        """Reset the fields that only a driver reads, so that they cause no compilation."""
        return self.replace(x0=None, max_capacity=0, allows_full_fallback=True, is_on_host=False)

    def disable_working_sets(self) -> Self:
        """Return the problem for a solver on all coordinates."""
        return self.replace(max_capacity=0, is_on_host=False)

    def select_solver(self) -> Self:
        """Disable working sets, unless they are required or are likely to be faster."""
        if not self.max_capacity or not self.allows_full_fallback:
            return self
        is_large_enough = self.max_capacity >= min(_MIN_USEFUL_CAPACITY, self.get_spec().coordinate_count)
        f, g = self.objective.f, self.objective.g
        # A dense solution of a small regression can use the second-order solver on a working set of all coordinates.
        is_small = self.max_capacity == self.get_spec().coordinate_count <= _MAX_DENSE_WORKING_SET_SIZE
        allows_second_order = is_small and g.is_model_exact and (f.supports_hessian or self.is_on_host)
        return self if (g.sparse and is_large_enough) or allows_second_order else self.disable_working_sets()

    def precompute_on_host(self, is_path: bool) -> Self:
        """Return the problem with a loss on host data in its fastest form, such as a Gram matrix."""
        if not self.is_on_host:
            return self
        with np.errstate(all="ignore"):  # An overflow propagates to the status.
            f = self.objective.f.precompute_on_host(is_path and self.allows_full_fallback)
        return self.replace(objective=self.objective.replace(f=f))

    def limit_support(self, max_support: int | None) -> Self:
        """Allow no working set larger than a support of `max_support` needs, and no fallback."""
        if max_support is None:
            return self
        if not self.max_capacity:
            raise ValueError(f"max_support needs working sets, which {self.objective.display_name} does not use.")
        capacity = math.ceil((int(validate_positive_integer("max_support", max_support)) + 1) / MAX_LOAD_FACTOR)
        if capacity >= self.get_spec().coordinate_count:
            return self
        return self.replace(max_capacity=capacity, allows_full_fallback=False)


class _Variable(NamedTuple):
    """The validated `x0`, and the shapes and dtypes of the variable in dense format."""

    x0: Tree
    shapes: Tree
    is_symmetric: bool


def _reject_integer_leaves(x0: Tree) -> None:
    """Raise for a leaf such as a step counter, which would be converted and optimized. A literal 0 is a number."""
    for path, leaf in jax.tree.leaves_with_path(x0, is_leaf=is_variable):
        is_integer_array = hasattr(leaf, "dtype") and leaf.dtype.kind in "biu"
        if path and (is_integer_array or (isinstance(leaf, int) and leaf != 0)):
            raise TypeError(
                f"x0{jax.tree_util.keystr(path)} has an integer type, so it cannot be optimized. Convert it to "
                "floating point, or pass it to the loss as data."
            )


def _validate_pytree_variable(x0: Tree) -> Tree:
    leaves = jax.tree.leaves(x0, is_leaf=is_symmetric_iterate)
    if not is_symmetric_iterate(x0) and any(map(is_symmetric_iterate, leaves)):
        raise TypeError("A symmetric iterate must be the whole of x0, not a part of a pytree.")
    x0 = densify(x0)
    _reject_integer_leaves(x0)
    x0 = jax.tree.map(lambda leaf: validate_array("x0", leaf), x0, is_leaf=is_variable)
    return tree_math.cast(x0, tree_math.get_dtype(x0))


def _validate_variable(f: SolverLoss, spec: VariableSpec | None, x0: Tree) -> _Variable:
    if isinstance(x0, Solution):
        raise TypeError(
            f"x0 is a {type(x0).__name__}, but it must be a point. Pass its attribute x, as in x0=solution.x."
        )
    is_symmetric = is_symmetric_iterate(x0) or (spec is not None and spec.is_symmetric)
    if x0 is None:
        shapes = jax.ShapeDtypeStruct(spec.shape, spec.dtype) if spec else jax.eval_shape(lambda: f.start())
        if shapes is None:
            raise ValueError(f"{f.display_name} does not know the shape of its variable. Give x0.")
        return _Variable(None, shapes, is_symmetric)
    if spec is None:
        x0 = _validate_pytree_variable(x0)
    else:
        x0 = validate_array("x0", densify(x0), dtype=spec.dtype)
        spec.validate_shape("x0", x0)
        if is_symmetric:
            validate_symmetric("x0", x0)
    return _Variable(x0, x0, is_symmetric)


def _move_to_host(problem: Problem, other_arguments: Tree) -> Problem:
    """Return `problem` with NumPy leaves and `is_on_host` set, if it supports that."""
    f, g = problem.objective.f, problem.objective.g
    is_supported = problem.objective.fingerprint is None and f.has_host_operator and g.has_critical_lambdas
    if not (is_supported and problem.max_capacity and is_in_host_memory((problem, other_arguments))) or is_under_jit():
        return problem
    max_capacity = max(problem.max_capacity, min(_MIN_HOST_MAX_CAPACITY, problem.get_spec().coordinate_count))
    return to_host(problem).replace(max_capacity=max_capacity, is_on_host=True)


def _check_splitting(f: SolverLoss, g: SolverPenalty, x: Tree) -> bool:
    """Return whether f + g needs the splitting solver, and raise if that cannot take it."""
    terms = g.split(x)
    if f.is_smooth and not needs_splitting(terms):
        return False
    for term in terms:
        if not term.penalty.is_convex:
            raise ValueError(
                f"{term.penalty.display_name} is not convex, so it can only be the one non-smooth term of an "
                "objective. Splitting, which a second such term or an operator needs, may not converge with it."
            )
    return True


def _build_problem(f: SolverLoss, g: SolverPenalty, x0: Tree, tol: ArrayLike | None, max_iter: ArrayLike) -> Problem:
    g = g.align_to_columns(f.column_names)
    f = to_ambient_precision(f)
    spec = f.variable_spec
    x0, shapes, is_symmetric = _validate_variable(f, spec, x0)
    g.check(shapes, is_symmetric)
    if f.has_user_code:
        f = f.convert_closure(jax.eval_shape(SymmetricSparseIterate.pack, shapes) if is_symmetric else shapes)
    if is_symmetric:
        f = f.to_dense_symmetric()
        spec = f.variable_spec
    dtype = tree_math.get_dtype(shapes)
    g = tree_math.cast(g, dtype)
    g = apply_multiplicity(f, g.convert_closure(shapes) if has_user_code(g) else g)
    tolerance: Any = get_default_tol(dtype) if tol is None else validate_parameter("tol", tol)
    criteria = StoppingCriteria(tree_math.cast(tolerance, dtype), validate_positive_integer("max_iter", max_iter))
    is_split = _check_splitting(f, g, shapes)
    supports_working_sets = spec is not None and not is_split and g.supports_restriction(spec.index_ndim)
    return Problem(
        objective=Objective(f, g, compute_fingerprint(f, g, shapes)),
        x0=x0,
        criteria=criteria,
        spec=spec,
        is_symmetric=is_symmetric,
        max_capacity=f.working_set_config.max_capacity if supports_working_sets else 0,
        needs_splitting=is_split,
    )


@contextlib.contextmanager
def open_problem(
    f: Loss, g: Tree, x0: Tree, tol: ArrayLike | None, max_iter: ArrayLike, other_arguments: Tree = None
) -> Iterator[Problem]:
    """Validate a solver's arguments, inside `jax.enable_x64` if the call is eager and its data are float64."""
    f = resolve_loss(f)
    g = resolve_penalty(g)
    # x0 sets the precision of a loss that has no variable of its own.
    data = f if f.variable_spec is not None else (f, x0)
    uses_float64_scope = needs_float64_scope(data, (g, x0, tol, max_iter, other_arguments))
    if uses_float64_scope and (f.has_user_code or has_user_code(g)):
        # The closure of a user's function is data too.
        objective = _build_problem(f, g, x0, tol, max_iter).objective
        has_jax_arrays = f.has_user_code and objective.fingerprint.has_jax_arrays  # type: ignore[union-attr]
        uses_float64_scope = not (has_jax_arrays or is_traced(objective))
    with jax.enable_x64(True) if uses_float64_scope else contextlib.nullcontext():
        yield _move_to_host(_build_problem(f, g, x0, tol, max_iter), other_arguments)
