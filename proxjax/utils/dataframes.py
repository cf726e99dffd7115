"""Conversion and column names of DataFrames. pandas, polars and others share one code path, through narwhals."""

import collections
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

if TYPE_CHECKING:
    from narwhals.dtypes import DType
    from narwhals.stable.v2 import DataFrame, Series

# An error message lists at most this many labels.
_MAX_LISTED_LABELS = 10
# These types are recognized without narwhals, whose import takes 80 ms.
_ARRAY_TYPES = (np.ndarray, np.generic, jax.Array, list, tuple, float, int, type(None))


def format_labels(labels: Sequence[Hashable]) -> str:
    """Return a list of labels for an error message, truncated if it is long."""
    omitted_count = len(labels) - _MAX_LISTED_LABELS
    text = str(list(labels[:_MAX_LISTED_LABELS]))
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _wrap_native(value: object) -> DataFrame[Any] | Series[Any] | None:
    """Return the narwhals wrapper of a DataFrame or a Series, or None for any other `value`.

    Raises:
        ValueError: If a DataFrame has duplicate column names.
    """
    if isinstance(value, _ARRAY_TYPES):
        return None
    import narwhals.stable.v2 as nw

    wrapper = nw.from_native(value, allow_series=True, pass_through=True)
    return wrapper if isinstance(wrapper, nw.DataFrame | nw.Series) else None


def get_column_names(value: object) -> list[Hashable] | None:
    """Return the column names of `value`, or None if it is not a DataFrame."""
    try:
        wrapper = _wrap_native(value)
    except ValueError:
        wrapper = value  # type: ignore[assignment]  # pandas allows duplicate names, and narwhals does not.
    columns = getattr(wrapper, "columns", None)
    return None if columns is None else list(columns)


def _convert_column(column: Series[Any]) -> np.ndarray | None:
    """Return `column` as float64 with NaN for missing values, or None if it is not numeric."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        return None
    is_present = ~column.is_null()
    present_values = column.filter(is_present).to_numpy()
    if present_values.dtype.kind == "c":
        return None
    values = np.full(len(column), np.nan)
    try:
        values[is_present.to_numpy()] = present_values
    except TypeError, ValueError:
        return None
    return values


def _is_real_dtype(dtype: DType) -> bool:
    return dtype.is_numeric() or dtype.is_boolean()


def _convert_series(name: str, series: Series[Any]) -> np.ndarray:
    """Return the values of `series` with NaN for missing values, or raise if it is not numeric."""
    if _is_real_dtype(series.dtype) and not series.null_count():
        array = series.to_numpy()
        if array.dtype != object:
            return array
    values = _convert_column(series)
    if values is None:
        raise ValueError(f"{name} must hold real numbers, but its dtype is {series.dtype}.")
    return values


def convert_dataframe(name: str, value: object) -> np.ndarray | None:
    """Return the values of a DataFrame or a Series with NaN for missing values, or None for any other `value`.

    The result is a view if the library can provide one. It is also None if column names are duplicated.

    Raises:
        ValueError: If a column is not numeric. The message names the argument `name` and the columns.
    """
    try:
        wrapper = _wrap_native(value)
    except ValueError:
        return None
    if wrapper is None:
        return None
    import narwhals.stable.v2 as nw

    if isinstance(wrapper, nw.Series):
        return _convert_series(name, wrapper)
    # Reading the schema of a wide DataFrame takes longer than a solve, so check one column of each native dtype.
    native_dtypes = getattr(value, "dtypes", None)
    sample = wrapper
    if native_dtypes is not None:
        index_by_dtype = {dtype: index for index, dtype in enumerate(native_dtypes)}
        sample = wrapper[:, list(index_by_dtype.values())]
    if all(_is_real_dtype(dtype) for dtype in sample.schema.values()):
        array = np.asarray(value)
        if array.dtype != object:
            return array

    columns = {column.name: _convert_column(column) for column in wrapper.iter_columns()}  # type: ignore[arg-type]
    invalid_names = [column_name for column_name, values in columns.items() if values is None]
    if invalid_names:
        raise ValueError(
            f"{name} must hold real numbers, but these columns are not numeric: {format_labels(invalid_names)}. "
            "Encode or drop them."
        )
    return np.array(list(columns.values())).T


def _index_column_names(name: str, column_names: Sequence[Hashable]) -> dict[Hashable, int]:
    """Return the index of each column name, or raise if the DataFrame `name` has duplicates."""
    duplicates = [column for column, count in collections.Counter(column_names).items() if count > 1]
    if duplicates:
        raise ValueError(f"{name} repeats the column names {format_labels(duplicates)}. Rename or drop them.")
    return {column: index for index, column in enumerate(column_names)}


def get_column_order(first: object, second: object, names: tuple[str, str]) -> list[int] | None:
    """Return the index in `second` of each column of `first`, or None unless both are DataFrames.

    Raises:
        ValueError: If column names are duplicated or differ. The message refers to the arguments by `names`.
    """
    first_columns = get_column_names(first)
    second_columns = get_column_names(second)
    if first_columns is None or second_columns is None:
        return None
    first_indices = _index_column_names(names[0], first_columns)
    second_indices = _index_column_names(names[1], second_columns)
    only_in_first = [column for column in first_columns if column not in second_indices]
    only_in_second = [column for column in second_columns if column not in first_indices]
    if only_in_first or only_in_second:
        raise ValueError(
            f"The columns differ. Only in {names[0]}: {format_labels(only_in_first)}; "
            f"only in {names[1]}: {format_labels(only_in_second)}."
        )
    return [second_indices[column] for column in first_columns]


def count_missing_values(value: object) -> int:
    """Return the number of missing values in a Series, a DataFrame or a masked array, and 0 for any other `value`."""
    if isinstance(value, np.ma.MaskedArray):
        return int(np.ma.count_masked(value))
    wrapper = _wrap_native(value)
    return 0 if wrapper is None else int(np.sum(np.asarray(wrapper.null_count())))
