"""Conversion of arrays, DataFrames and AnnData objects to validated arrays that are aligned by name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeIs

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from proxjax.linalg.symmetric import validate_symmetric
from proxjax.utils.dataframes import format_labels, get_column_names, get_column_order

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame


class AnnDataLike(Protocol):
    """The attributes of `anndata.AnnData` that are read. The package itself is never imported."""

    X: Any
    layers: Mapping[str, Any]
    obs: pd.DataFrame
    var_names: pd.Index


type Table = ArrayLike | IntoDataFrame | sparse.sparray | AnnDataLike
"""A two-dimensional input with one row for each observation."""

type ArrayPair = tuple[np.ndarray, np.ndarray]
"""One array for each group."""

ARGUMENT_NAMES = ("X", "Y")


def raise_for_invalid_columns(is_invalid: ArrayLike, names: pd.Index, message: str, hint: str) -> None:
    """Raise a `ValueError` that lists the columns for which `is_invalid` is true, if there are any."""
    invalid_names = names[np.asarray(is_invalid, bool)].tolist()
    if invalid_names:
        raise ValueError(f"{message}: {format_labels(invalid_names)}. {hint}")


def is_anndata(table: object) -> TypeIs[AnnDataLike]:
    """Return whether `table` has the interface of an AnnData object."""
    return all(hasattr(type(table), name) for name in ("X", "obs", "var_names"))


def has_column_names(table: object) -> bool:
    """Return whether `table` labels its columns."""
    return is_anndata(table) or get_column_names(table) is not None


def _convert_anndata(name: str, data: AnnDataLike, layer: str | None) -> pd.DataFrame:
    layer_names = [key for key in data.layers if key is not None]
    if layer is not None and layer not in layer_names:
        raise ValueError(f"{name} has no layer {layer!r}. Its layers are {format_labels(layer_names)}.")
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise ValueError(f"{name}.X is None. Its layers are {format_labels(layer_names)}.")
    matrix = matrix[:]  # This loads a matrix that is backed by a file.
    values = matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
    return pd.DataFrame(values, index=data.obs.index, columns=data.var_names, copy=False)


def _convert_to_pandas(name: str, table: Any, layer: str | None) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if is_anndata(table):
        return _convert_anndata(name, table, layer)
    if get_column_names(table) is not None:
        import narwhals.stable.v2 as nw

        columns = nw.from_native(table, eager_only=True).iter_columns()
        return pd.DataFrame({column.name: column.to_numpy() for column in columns})
    # Without dtype=object, NumPy converts the numbers in a list to strings if the list also holds strings.
    dtype = object if isinstance(table, list | tuple) else None
    values = table.toarray() if sparse.issparse(table) else np.asanyarray(table, dtype)
    if values.ndim != 2:
        raise ValueError(
            f"{name} must be a table of rows and columns, but its shape is {values.shape}. "
            "For one table with group labels, use compare_groups(data, groupby=...)."
        )
    return pd.DataFrame(values, copy=False)


def read_frame(name: str, table: Table, layer: str | None = None) -> pd.DataFrame:
    """Return the argument `name` as a nonempty pandas DataFrame with unique column names."""
    frame = _convert_to_pandas(name, table, layer)
    if frame.empty:
        raise ValueError(f"{name} is empty: its shape is {frame.shape}.")
    columns = frame.columns
    raise_for_invalid_columns(columns.duplicated(), columns, f"{name} repeats column names", "Rename or drop them.")
    if not isinstance(columns, pd.MultiIndex) and columns.hasnans:
        raise ValueError(f"{name} has no name for column {columns.isna().argmax()}. Name or drop it.")
    return frame.infer_objects()


def _convert_to_float(name: str, frame: pd.DataFrame, allow_infinite: bool = False) -> np.ndarray:
    is_non_numeric = [dtype.kind not in "biuf" for dtype in frame.dtypes]
    message = f"{name} has columns that are not real numbers"
    raise_for_invalid_columns(is_non_numeric, frame.columns, message, "Drop or convert them.")
    values = frame.to_numpy(np.float64, na_value=np.nan)
    is_invalid = np.isnan(values) if allow_infinite else ~np.isfinite(values)
    description = "missing" if allow_infinite else "missing or infinite"
    message = f"{name} has {description} values in the columns"
    raise_for_invalid_columns(is_invalid.any(axis=0), frame.columns, message, "Drop or impute them.")
    return values


def _read_square_frame(name: str, table: Table) -> pd.DataFrame:
    """Return a matrix of variables by variables, with its rows in the order of its columns."""
    frame = read_frame(name, table)
    if len(frame) != frame.shape[1]:
        raise ValueError(f"{name} must be a square matrix, but its shape is {frame.shape}.")
    return frame.loc[frame.columns] if set(frame.index) == set(frame.columns) else frame


def _match_columns(labels: tuple[str, str], first: pd.DataFrame, second: pd.DataFrame, by_name: bool) -> np.ndarray:
    """Return the index in `second` of each column of `first`."""
    if by_name:
        return np.array(get_column_order(first, second, labels))
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"{labels[0]} has {first.shape[1]} columns, but {labels[1]} has {second.shape[1]}.")
    return np.arange(first.shape[1])


def read_tables(
    X: Table, Y: Table, labels: tuple[str, str] = ARGUMENT_NAMES, is_square: bool = False
) -> tuple[pd.Index, ArrayPair]:
    """Return the variable names, and both tables in that column order. They are aligned by name if both have names."""
    read = _read_square_frame if is_square else read_frame
    first = read(labels[0], X)
    second = read(labels[1], Y)
    order = _match_columns(labels, first, second, has_column_names(X) and has_column_names(Y))
    names = (first if has_column_names(X) else second).columns.to_flat_index()
    second = second.iloc[order, order] if is_square else second.iloc[:, order]
    first_values = _convert_to_float(labels[0], first.set_axis(names, axis=1))
    second_values = _convert_to_float(labels[1], second.set_axis(names, axis=1))
    return names, (first_values, second_values)


def read_weights(weights: Table, names: pd.Index) -> np.ndarray:
    """Return penalty weights as a new symmetric matrix in the order of `names`."""
    frame = _read_square_frame("weights", weights)
    order = _match_columns(("X", "weights"), pd.DataFrame(columns=names), frame, has_column_names(weights))
    matrix = _convert_to_float("weights", frame, allow_infinite=True)[np.ix_(order, order)]
    validate_symmetric("weights", matrix)
    return matrix


def _get_row_labels(table: object) -> pd.Index | None:
    if is_anndata(table):
        return table.obs.index
    return table.index if isinstance(table, pd.DataFrame | pd.Series) else None


def read_covariates(label: str, covariates: Any, table: Table, row_count: int) -> np.ndarray:
    """Return one group's covariates in the row order of `table`, with strings and categories as indicators."""
    if covariates is None:
        return np.empty((row_count, 0))
    name = f"The covariate table of {label}"
    covariate_labels = _get_row_labels(covariates)
    table_labels = _get_row_labels(table)
    if np.ndim(covariates) == 1:
        covariates = pd.Series(covariates).to_frame()
    frame = read_frame(name, covariates)
    if len(frame) != row_count:
        raise ValueError(f"{name} has {len(frame)} rows, but {label} has {row_count}.")
    if covariate_labels is not None and table_labels is not None and not covariate_labels.equals(table_labels):
        if not covariate_labels.is_unique or set(covariate_labels) != set(table_labels):
            raise ValueError(f"{name} has other row labels than {label}. To match by position, pass an array.")
        frame = frame.loc[table_labels]
    message = f"{name} has missing values in the columns"
    raise_for_invalid_columns(frame.isna().any(), frame.columns, message, "Impute them.")
    return _convert_to_float(name, pd.get_dummies(frame))
