"""Alignment of Series and DataFrame parameters by their labels."""

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from proxjax.penalties.base.parameters import Parameter
from proxjax.utils.dataframes import format_labels, get_column_names

type Labels = tuple[Hashable, ...]


class ParameterLabels(NamedTuple):
    """The axis labels of one parameter. An axis with no labels, or with a default `RangeIndex`, has `None`."""

    name: str
    rows: Labels | None
    columns: Labels | None


def _is_default_range(labels: Sequence[Hashable]) -> bool:
    return list(labels) == list(range(len(labels)))


def get_row_labels(value: object) -> Labels | None:
    """Return the index of a pandas Series or DataFrame, or `None` if `value` has no index or a default one."""
    # pandas is optional. If it has not been imported, `value` is not one of its objects.
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.Series | pandas.DataFrame):
        return None
    is_default = isinstance(value.index, pandas.RangeIndex) and _is_default_range(value.index)
    return None if is_default else tuple(value.index)


def _get_column_labels(value: object) -> Labels | None:
    names = get_column_names(value)
    return None if names is None or _is_default_range(names) else tuple(names)


def collect_labels(**parameters: object) -> tuple[ParameterLabels, ...]:
    """Return the labels of those `parameters` that have any."""
    records = (
        ParameterLabels(name, rows=get_row_labels(value), columns=_get_column_labels(value))
        for name, value in parameters.items()
    )
    return tuple(record for record in records if record.rows or record.columns)


def _find_duplicates(labels: Sequence[Hashable]) -> list[Hashable]:
    return [label for label, count in Counter(labels).items() if count > 1]


def find_label_indices(name: str, labels: Labels, expected: Sequence[Hashable], expected_name: str) -> np.ndarray:
    """Return the index in `labels` of each label in `expected`.

    Args:
        name: The parameter that has `labels`, for the error message.
        labels: The labels of the parameter.
        expected: The labels in the required order.
        expected_name: The description of `expected`, for the error message.

    Raises:
        ValueError: Unless `labels` is a permutation of `expected` with no duplicates.
    """
    index_by_label = {label: index for index, label in enumerate(labels)}
    expected_set = set(expected)
    mismatches = {
        "missing labels": [label for label in expected if label not in index_by_label],
        "extra labels": [label for label in index_by_label if label not in expected_set],
        "duplicate labels": _find_duplicates(labels),
        f"duplicates among {expected_name}": _find_duplicates(expected),
    }
    causes = [f"{kind}: {format_labels(found)}" for kind, found in mismatches.items() if found]
    if causes:
        raise ValueError(
            f"The labels of {name} do not match {expected_name} ({'; '.join(causes)}). "
            f"Correct the labels, or pass {name}.to_numpy() to align by position."
        )
    return np.array([index_by_label[label] for label in expected])


def align_parameter(values: Parameter, labels: ParameterLabels, column_names: Sequence[Hashable]) -> Parameter:
    """Return `values` with each axis that is labeled by features in the order of `column_names`.

    The rows are features. So are the columns of a square DataFrame if any of them is in `column_names`: it
    parameterizes a symmetric matrix. Other columns are responses, and keep their order.
    """

    def find_indices(axis_labels: Labels) -> np.ndarray:
        has_unnamed_columns = _is_default_range(column_names) and set(axis_labels) != set(column_names)
        if has_unnamed_columns:
            return np.arange(len(axis_labels))
        return find_label_indices(labels.name, axis_labels, column_names, "the column names")

    is_square = values.ndim == 2 and values.shape[0] == values.shape[1]
    if is_square and labels.columns and not set(labels.columns).isdisjoint(column_names):
        row_indices = find_indices(labels.rows or labels.columns)
        return values[np.ix_(row_indices, find_indices(labels.columns))]
    return values[find_indices(labels.rows)] if labels.rows else values
