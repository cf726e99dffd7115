"""Validation of the arguments of a regression loss whose X is a function or is omitted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.linalg.linear_operator import LinearOperator, as_linear_operator
from proxjax.linalg.operator_design import IdentityDesign, MatrixFreeDesign, OperatorDesign
from proxjax.linalg.probing import validate_linearity
from proxjax.utils.tracing import get_array_namespace
from proxjax.utils.validation import as_numeric, get_working_dtype


class FlatSamples(NamedTuple):
    """The arguments of a regression loss, with one row for each entry of y."""

    y: Any
    design: MatrixFreeDesign
    weights: Any
    offset: Any


def _is_complex(value: object) -> bool:
    return isinstance(value, np.ndarray | jax.Array) and value.dtype.kind == "c"


def _create_operator_design(operator: LinearOperator, y: Any, has_complex_parts: bool) -> OperatorDesign:
    """Validate `operator` against `y`, whose last axis holds the real and imaginary parts if `has_complex_parts`."""
    sample_axes = slice(-1 if has_complex_parts else None)
    shape = y.shape[sample_axes]
    x = jax.ShapeDtypeStruct(operator.input_shape or shape, get_working_dtype(y))
    operator = operator.split_complex_output() if has_complex_parts else operator
    advice = "If x has another shape, pass LinearOperator(fun, input_shape=...) as X."
    try:
        output = operator.compute_output_spec(x)
    except (TypeError, ValueError) as error:
        error.add_note(f"X was called with an x of shape {x.shape}. {advice}")
        raise
    if not hasattr(output, "shape"):
        raise ValueError(f"X must return one array, but it returned a {type(output).__name__}.")
    if output.shape != y.shape:
        raise ValueError(
            f"X maps an x of shape {x.shape} to shape {output.shape[sample_axes]}, but y has shape {shape}. {advice}"
        )
    validate_linearity("X", operator, x)
    return OperatorDesign(x.shape, y.size, x.dtype, operator)


def flatten_samples(
    y: ArrayLike,
    X: Callable[..., Array] | None,
    weights: ArrayLike | None,
    offset: ArrayLike | None,
    accepts_complex: bool,
) -> FlatSamples:
    """Return the arguments with each entry of `y` as one sample, or as two if it is complex."""
    is_complex = accepts_complex and X is not None and _is_complex(y)

    def convert(name: str, value: Any) -> Any:
        if not is_complex:
            return as_numeric(name, value)
        if name == "weights":
            parts = [as_numeric(name, value)] * 2
        else:
            value = value if _is_complex(value) else as_numeric(name, value)
            parts = [value.real, value.imag]
        return get_array_namespace(parts).stack(parts, axis=-1)

    response = convert("y", y)

    def flatten(name: str, value: Any) -> Any:
        if value is None:
            return None
        array = convert(name, value)
        if array.shape != response.shape:
            raise ValueError(f"{name} must have the shape of y, {np.shape(y)}, but its shape is {np.shape(value)}.")
        return array.ravel()

    design: MatrixFreeDesign
    if X is None:
        design = IdentityDesign(response.shape, response.size, get_working_dtype(response))
    else:
        design = _create_operator_design(as_linear_operator(X), response, is_complex)
    return FlatSamples(response.ravel(), design, flatten("weights", weights), flatten("offset", offset))
