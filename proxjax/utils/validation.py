"""Validation of users' arrays and parameters.

Host input is copied once and checked in NumPy. JAX arrays get shape checks only: their invalid values
become NaN, which a solver reports as `NOT_FINITE`.
"""

import itertools
import numbers
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from proxjax.utils.dataframes import convert_dataframe, format_labels, get_column_names
from proxjax.utils.tracing import is_traced
from proxjax.utils.transfer import copy_aligned, copy_to_device

# Integer parameters are clipped to this value, so that the sum of two fits in an int32.
_MAX_INTEGER_PARAMETER = 2**30


def _convert_to_host_array(name: str, value: Any) -> np.ndarray:
    """Return `value` as a NumPy array, with Python objects converted to float64."""
    if hasattr(value, "todense") and get_column_names(value) is None:
        raise ValueError(
            f"{name} must be dense. Only a regression's X or the A of Composed may be sparse, "
            "and only in SciPy's formats."
        )
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Fill or drop them.")
    array = convert_dataframe(name, value)
    if array is not None:
        return array
    try:
        array = np.asarray(value)
        return array.astype(float) if array.dtype == object and value is not None else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers, but {error}") from None


def _convert_to_real_array(name: str, value: Any) -> Any:
    """Return `value` as a NumPy or JAX array with a real dtype."""
    if isinstance(value, list | tuple) and is_traced(value):
        return jnp.asarray(value)
    array = value if isinstance(value, jax.Array) else _convert_to_host_array(name, value)
    if array.dtype.kind not in "biuf" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise ValueError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    return array


def raise_for_non_finite(
    name: str, blocks: Iterable[np.ndarray], dtype: np.dtype, column_names: Sequence[Hashable] | None = None
) -> None:
    """Raise if any block of an array has values that are not finite as `dtype`. `column_names` label a single block."""
    invalid_count = 0
    for block in blocks:
        is_invalid = ~(np.abs(block) <= np.finfo(dtype).max)
        invalid_count += int(np.count_nonzero(is_invalid))
    if not invalid_count:
        return
    location = ""
    if column_names is not None:
        invalid_names = list(itertools.compress(column_names, is_invalid.any(axis=0)))
        location = f", in the columns {format_labels(invalid_names)}"
    raise ValueError(
        f"{name} has {invalid_count} NaN or infinite value(s) as {dtype}{location}. Remove or impute them."
    )


def as_numeric(name: str, value: Any) -> Any:
    """Return `value` as a NumPy or JAX array of real numbers, without a copy if possible.

    Raises:
        ValueError: If `value` is sparse, masked or not numeric, or is a DataFrame with missing or infinite values.
            A DataFrame's values are checked here because the result has no column names to report.
    """
    array = _convert_to_real_array(name, value)
    if hasattr(value, "columns") and array.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            has_finite_sum = np.isfinite(array.sum())
        if not has_finite_sum:
            raise_for_non_finite(name, [array], array.dtype, get_column_names(value))
    return array


def copy_if_mutable(leaf: object) -> object:
    """Return a NumPy copy of a host array or a DataFrame, and any other `leaf` as it is."""
    return np.array(leaf) if hasattr(leaf, "__array__") and not isinstance(leaf, jax.Array) else leaf


def get_working_dtype(*arrays: Any) -> np.dtype:
    """float32 if the floating-point arrays are all that narrow or x64 is off, else float64."""
    widths = [a.dtype.itemsize for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float32 if max(widths, default=8) < 8 else np.float64))


def validate_array(
    name: str,
    value: Any,
    ndim: tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
    *,
    on_device: bool = False,
) -> Any:
    """Return `value` as a finite floating-point array that the caller cannot mutate.

    Args:
        name: The argument's name in error messages.
        value: An array-like or a DataFrame.
        ndim: The valid numbers of dimensions. By default, any.
        dtype: The dtype of the result. By default, `get_working_dtype(value)`.
        on_device: Whether to put the copy on the default device.
    """
    array = _convert_to_real_array(name, value)
    if ndim is not None and array.ndim not in ndim:
        valid_ndims = " or ".join(map(str, ndim))
        raise ValueError(f"{name} must have {valid_ndims} dimension(s), but its shape is {array.shape}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    dtype = get_working_dtype(array) if dtype is None else np.dtype(dtype)
    if isinstance(array, jax.Array):
        return array if array.dtype == dtype else array.astype(dtype)
    result, total = (copy_to_device if on_device else copy_aligned)(array, dtype)
    if not np.isfinite(total):
        raise_for_non_finite(name, [array], dtype, get_column_names(value))
    return result


def validate_values(name: str, value: Any, holds: Callable[[Any], Any], expected: str) -> Any:
    """Return the array `value` if the elementwise predicate `holds` is true for all its entries.

    Otherwise raise an error with the description `expected`. In a JAX array, invalid entries become NaN instead.
    """
    is_valid = holds(value)
    if isinstance(value, jax.Array):
        return jnp.where(is_valid, value, jnp.nan)
    if not is_valid.all():
        raise ValueError(f"{name} must be {expected}, but {np.extract(~is_valid, value)[0]:g} was given.")
    return value


def validate_parameter(
    name: str,
    value: Any,
    holds: Callable[[Any], Any] = lambda array: (array >= 0) & (array < np.inf),
    expected: str = "finite and non-negative",
    *,
    scalar: bool = True,
) -> Any:
    """Return a parameter of a loss or a penalty as an array, checked by `validate_values`.

    A concrete value is stored as NumPy float64, so that it is not rounded when x64 is disabled, and so that an
    int, a float and a NumPy scalar share one trace.
    """
    array = _convert_to_real_array(name, value)
    if scalar and array.ndim:
        raise ValueError(f"{name} must be a single number, but its shape is {array.shape}.")
    array = array.astype(get_working_dtype(array)) if is_traced(array) else np.array(array, np.float64)
    return validate_values(name, array, holds, expected)


def validate_positive_integer(name: str, value: Any) -> Any:
    """Return `value` as an int32, or raise unless it is a positive integer. Values above 2**30 are clipped."""
    if is_traced(value):
        return value.astype(np.int32)
    is_scalar = isinstance(value, numbers.Real | np.ndarray | jax.Array) and np.ndim(value) == 0  # type: ignore[arg-type]
    if not is_scalar or not value >= 1 or value % 1:
        raise ValueError(f"{name} must be a positive integer, but {value!r} was given.")
    return np.int32(min(int(value), _MAX_INTEGER_PARAMETER))
