import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import proxjax as px
from proxjax.utils.dataframes import format_labels, get_column_names, get_column_order
from proxjax.utils.validation import as_numeric, validate_array, validate_parameter

parametrize_libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
AGES = [31.0, 45.0, 27.0]
Y = [1.0, 0.0, 2.0]


@parametrize_libraries
@pytest.mark.parametrize(
    "values",
    [["a", "b", "c"], [datetime.date(2020, 1, 1)] * 3, [datetime.datetime(2020, 1, 1)] * 3, [[1], [2], [3]]],
    ids=["string", "date", "datetime", "list"],
)
def test_loss_names_non_numeric_column(library, values):
    with pytest.raises(ValueError, match=r"^X .* not numeric: \['city'\]"):
        px.LeastSquaresLoss(Y, library.DataFrame({"age": AGES, "city": values}))


@pytest.mark.parametrize(
    ("library", "column"),
    [
        (pd, [1.0, np.nan, 2.0]),
        (pd, [1.0, np.inf, 2.0]),
        (pd, [1, pd.NA, 2]),
        (pd, pd.array([1, None, 2], "Int64")),
        (pd, pd.array([1, None, 2], "Float64")),
        (pd, pd.array([True, None, False], "boolean")),
        (pl, [1.0, np.nan, 2.0]),
        (pl, [1, None, 2]),
        (pl, [True, None, False]),
    ],
)
def test_loss_names_column_with_missing_value(library, column):
    X = library.DataFrame({"age": AGES, "dose": column})
    with pytest.raises(ValueError, match=r"^X has 1 NaN or infinite .* columns \['dose'\]"):
        px.LeastSquaresLoss(Y, X)
    with pytest.raises(ValueError, match=r"^Z has 1 NaN or infinite .* columns \['dose'\]"):
        validate_array("Z", X)
    with pytest.raises(ValueError, match=r"^y has 1 NaN or infinite"):
        px.LeastSquaresLoss(X["dose"], np.eye(3))


@parametrize_libraries
def test_as_numeric_converts_mixed_numeric_columns(library):
    X = library.DataFrame({"a": [1, 2], "b": [True, False], "c": [decimal.Decimal("0.5")] * 2})
    assert_array_equal(as_numeric("X", X), [[1.0, 1.0, 0.5], [2.0, 0.0, 0.5]], strict=True)


@parametrize_libraries
def test_as_numeric_raises_on_string_series(library):
    with pytest.raises(ValueError, match=r"^y must hold real numbers, but its dtype is String"):
        as_numeric("y", library.Series(["a", "b"]))


def test_as_numeric_returns_view_of_homogeneous_dataframe():
    array = np.ones((3, 2), np.float32)
    assert np.shares_memory(as_numeric("X", pd.DataFrame(array, copy=False)), array)


def test_as_numeric_accepts_duplicate_column_names():
    assert_array_equal(as_numeric("X", pd.DataFrame(np.eye(2), columns=["a", "a"])), np.eye(2))
    with pytest.raises(ValueError, match=r"columns \['a'\]"):
        as_numeric("X", pd.DataFrame([[1, np.nan]], columns=["a", "a"]))


@parametrize_libraries
def test_validate_parameter_accepts_infinite_dataframe_values(library):
    weights = library.DataFrame({"a": [1.0, np.inf]})
    actual = validate_parameter("weights", weights, lambda array: array >= 0, scalar=False)
    assert_array_equal(actual, [[1.0], [np.inf]])


@pytest.mark.parametrize("value", [np.eye(2), [[1]], pd.Series([1], ["columns"]), pl.Series([1]), None, {"a": 1}])
def test_get_column_names_returns_none_without_dataframe(value):
    assert get_column_names(value) is None


def test_get_column_order_matches_names_across_libraries():
    first = pd.DataFrame({"a": [1], "b": [2], "c": [3]})
    second = pl.DataFrame({"c": [3], "a": [1], "b": [2]})
    assert get_column_order(first, second, ("X", "Y")) == [1, 2, 0]
    assert get_column_order(first, second.to_numpy(), ("X", "Y")) is None
    with pytest.raises(ValueError, match=r"Only in X: \['a'\]; only in Y: \['d'\]"):
        get_column_order(first, second.rename({"a": "d"}), ("X", "Y"))
    with pytest.raises(ValueError, match=r"X repeats the column names \['a'\]"):
        get_column_order(first[["a", "a"]], second, ("X", "Y"))


def test_format_labels_reports_truncation():
    assert format_labels(range(12)) == "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9] and 2 more"
