"""A penalty of a linear function of the variable."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.penalty import Penalty
from proxjax.core.solver_penalty import SolverPenalty, resolve_penalty
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.banded_operator import BandedOperator
from proxjax.linalg.chained_operator import ChainedOperator
from proxjax.linalg.dense import DenseDesign
from proxjax.linalg.linear_operator import LinearOperator, as_linear_operator, is_function
from proxjax.linalg.matrix_operator import MatrixOperator
from proxjax.linalg.operator import Operator
from proxjax.linalg.probing import ProbedOperator, validate_linearity
from proxjax.linalg.storage import MatrixLike, as_matrix_operator
from proxjax.linalg.symmetric import densify, is_variable
from proxjax.penalties.base.labels import ParameterLabels, align_parameter, collect_labels, get_row_labels
from proxjax.penalties.base.parameters import Parameter
from proxjax.utils import tree_math
from proxjax.utils.precision import preserve_float64
from proxjax.utils.pytree import Tree, static
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import validate_array, validate_parameter


class Composed(SolverPenalty):
    """The penalty g(Ax + offset), for a linear operator A. It has no prox, so `solve` uses the splitting solver.

    Args:
        g: A convex penalty, which may be a sum or another `Composed`. A path varies its `lam`.
        A: A matrix of shape (m, p), for an x of shape (p,) or (p, k): an array, a SciPy sparse matrix, or a DataFrame,
            whose columns are aligned by name with those of X. Or a linear JAX function of x, or a `LinearOperator`.
        offset: A scalar, or an array with the shape of Ax or of its leading axes. By default none.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> float(px.Composed(px.NormL1(2.0), jnp.diff)(jnp.array([1.0, 4.0, 3.0])))
        8.0
        >>> sum_is_one = px.Composed(px.IndPoint(1.0), [[1, 1]])
        >>> float(sum_is_one([0.25, 0.75])), float(sum_is_one([1.0, 1.0]))
        (0.0, inf)

    References:
        Tibshirani and Taylor (2011). The solution path of the generalized lasso. Annals of Statistics 39(3).
    """

    sparse: ClassVar[bool] = False

    penalty: SolverPenalty
    operator: MatrixOperator | BandedOperator | LinearOperator
    offset: Parameter | None
    _column_labels: tuple[Hashable, ...] | None = static(repr=False)
    """The column names of a DataFrame A, until `align_to_columns`."""

    def __init__(self, g: Penalty | Tree, A: MatrixLike | Callable[..., Tree], offset: ArrayLike | None = None) -> None:
        if isinstance(A, Penalty):
            raise TypeError(
                f"A must be a matrix or a function, but it is a {type(A).__name__}. The arguments are (g, A)."
            )
        column_labels = next((labels.columns for labels in collect_labels(A=A)), None)
        operator: Operator
        if is_function(A):
            operator = as_linear_operator(A)
        elif column_labels:  # The order of the columns, which decides the storage format, is not yet known.
            operator = MatrixOperator(DenseDesign(validate_array("A", A, (2,), np.float64)))
        else:
            operator = as_matrix_operator("A", A)
        row_labels = get_row_labels(A)
        self._set_fields(
            penalty=resolve_penalty(g).align_to_columns(row_labels),
            operator=operator,
            offset=None if offset is None else _validate_offset(offset, row_labels),
            _column_labels=column_labels,
        )

    @property
    def display_name(self) -> str:
        return f"Composed({self.penalty.display_name}, A)"

    @property
    def lam(self) -> ArrayLike:
        """The `lam` of g."""
        return self.penalty.lam  # type: ignore[attr-defined]

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return self.penalty.is_convex

    @property
    def has_lam(self) -> bool:
        return self.penalty.has_lam

    def _replace_lam(self, lam: ArrayLike) -> Self:
        return self.replace(penalty=self.penalty.with_lam(lam))

    @preserve_float64
    def value(self, x: Tree) -> Array:
        x = jax.tree.map(lambda leaf: jnp.asarray(densify(leaf)), x, is_leaf=is_variable)
        dtype = jnp.result_type(tree_math.get_dtype(x), float)
        x = jax.tree.map(lambda leaf: leaf.astype(dtype), x)
        self._validate_input(x)
        g = tree_math.cast(self, dtype)
        output = g.operator.apply(x)
        return g.penalty.value(output if g.offset is None else output + _broadcast_offset(g.offset, output))

    def prox(self, v: Tree, step: Tree) -> NoReturn:
        raise TypeError(
            f"{self.display_name} has no prox, because that of g(Ax) has no closed form. Use solve, which splits it."
        )

    def check(self, x: Tree, symmetric: bool = False) -> None:
        self._validate_input(x)
        g = tree_math.cast(self, tree_math.get_dtype(x))
        try:
            output = g.operator.compute_output_spec(x)
        except (TypeError, ValueError) as error:
            error.add_note(f"A was called with an x of shape {jax.tree.map(np.shape, x)}.")
            raise
        if not any(leaf.size for leaf in jax.tree.leaves(output)):
            raise ValueError(f"A must return at least one value, but Ax has shape {jax.tree.map(np.shape, output)}.")
        if isinstance(g.operator, LinearOperator):
            validate_linearity("A", g.operator, x)
        if self.offset is not None:
            _validate_offset_shape(self.offset, output)
        try:
            self.penalty.check(output)
        except ValueError as error:
            raise ValueError(f"In {self.display_name}, the variable of the inner penalty is Ax: {error}") from None

    def _validate_input(self, x: Tree) -> None:
        shape = getattr(x, "shape", None)
        actual = f"is a {type(x).__name__}" if shape is None else f"has shape {shape}"
        if isinstance(self.operator, LinearOperator):
            if self.operator.input_shape not in (None, shape):
                raise ValueError(f"A has input_shape {self.operator.input_shape}, but the variable {actual}.")
            return
        column_count = self.operator.shape[1]
        if shape is None or len(shape) > 2 or shape[:1] != (column_count,):
            raise ValueError(
                f"A has shape {self.operator.shape}, so the variable must have shape ({column_count},) or "
                f"({column_count}, k), but it {actual}. For another variable, pass a function as A."
            )

    def convert_closure(self, x: Tree) -> Self:
        operator = self.operator.convert_closure(x) if isinstance(self.operator, LinearOperator) else self.operator
        return self.replace(operator=operator, penalty=self.penalty.convert_closure(operator.compute_output_spec(x)))

    def split(self, x: Tree) -> tuple[SplitTerm, ...]:
        output = self.operator.compute_output_spec(x)

        def compose_term(term: SplitTerm) -> SplitTerm:
            if self.offset is not None:
                offset = _broadcast_offset(self.offset, output)
                offset = offset if term.operator is None else term.operator.apply(offset)
                term = term.replace(offset=offset if term.offset is None else tree_math.add(offset, term.offset))
            operator: Operator = (
                self.operator if term.operator is None else ChainedOperator(term.operator, self.operator)
            )
            if getattr(x, "ndim", None) == 1 and isinstance(operator, LinearOperator | ChainedOperator):
                operator = ProbedOperator(operator, jax.ShapeDtypeStruct(x.shape, x.dtype))
            return term.replace(operator=operator)

        return tuple(map(compose_term, self.penalty.split(output)))

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        if self._column_labels is None:
            return self
        matrix = self.operator.design.matrix  # type: ignore[union-attr]
        if column_names is not None:
            labels = ParameterLabels("A", rows=self._column_labels, columns=None)
            matrix = align_parameter(matrix.T, labels, column_names).T
        return self.replace(operator=as_matrix_operator("A", matrix), _column_labels=None)


def _validate_offset(offset: ArrayLike, row_labels: Sequence[Hashable] | None) -> Parameter:
    values = validate_parameter("offset", offset, lambda value: abs(value) < np.inf, "finite", scalar=False)
    labels = collect_labels(offset=offset)
    return align_parameter(values, labels[0], row_labels) if labels and row_labels else values


def _validate_offset_shape(offset: Parameter, output: Tree) -> None:
    if not hasattr(output, "shape"):
        raise ValueError(f"offset needs an A that returns one array, but it returns a {type(output).__name__}.")
    if offset.shape != output.shape[: offset.ndim]:
        raise ValueError(f"offset has shape {offset.shape}, but Ax has shape {output.shape}.")


def _broadcast_offset(offset: Parameter, output: Tree) -> Array:
    _validate_offset_shape(offset, output)
    return jnp.broadcast_to(expand_trailing_dims(jnp.asarray(offset, output.dtype), output.ndim), output.shape)
