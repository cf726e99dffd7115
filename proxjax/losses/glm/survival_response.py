"""Validation of a censored response, in each of the formats that users hold."""

from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from proxjax.utils.dataframes import count_missing_values, get_column_names
from proxjax.utils.tracing import get_array_namespace, is_traced
from proxjax.utils.validation import as_numeric, validate_array, validate_values

_EVENT_COLUMN_NAMES = ("event", "status")
_EXPECTED_FORMAT = "y must have the columns (time, event) or (start, stop, event), or be a structured array of them"


class SurvivalResponse(NamedTuple):
    """The follow-up of each sample, in arrays of shape (n,). They are NumPy arrays unless the input was traced.

    Attributes:
        event: 1 if the sample has its event at `time`, and 0 if it is censored then.
        time: The end of the follow-up.
        start: The sample is at risk in (start, time]. None means from the beginning.
        strata: The label of each sample's stratum, or None for one stratum.
    """

    event: Any
    time: Any
    start: Any
    strata: Any

    def to_structured_array(self) -> np.ndarray:
        """Return the fields that are not None as one array. With two fields, this is scikit-survival's format."""
        fields = self._replace(event=self.event > 0)._asdict()
        columns = {name: values for name, values in fields.items() if values is not None}
        array = np.empty(len(self.time), [(name, values.dtype) for name, values in columns.items()])
        for name, values in columns.items():
            array[name] = values
        return array


def _get_named_columns(y: Any) -> dict[str, Any] | None:
    """Return the columns of a structured array or a DataFrame by lowercase name, or None for any other `y`."""
    names = y.dtype.names if isinstance(y, np.ndarray) else get_column_names(y)
    if names is None:
        return None
    columns = {str(name).lower(): y[name] for name in names}
    if len(columns) < len(names):
        raise ValueError(f"y has the duplicate column names {list(names)}. Rename them.")
    return columns


def _order_named_columns(columns: dict[str, Any]) -> list[Any]:
    """Return the columns in the order ([start,] time, event), as far as their names and dtypes determine it."""
    if len(columns) not in (2, 3):
        raise ValueError(f"{_EXPECTED_FORMAT}, but its columns are {list(columns)}.")
    event_names = [name for name in columns if name in _EVENT_COLUMN_NAMES]
    event_names = event_names or [name for name, values in columns.items() if np.asarray(values).dtype == bool]
    names = sorted(columns, key=lambda name: (name in event_names, name not in ("start", "tstart")))
    return [columns[name] for name in names]


def _split_matrix(y: Any) -> list[Any]:
    matrix = as_numeric("y", y)
    if matrix.shape[1:] not in ((2,), (3,)):
        raise ValueError(f"{_EXPECTED_FORMAT}, but its shape is {matrix.shape}.")
    return list((matrix if is_traced(matrix) else np.asarray(matrix)).T)


def _validate_column(name: str, values: Any) -> Any:
    """Return a finite column. Host times stay float64 in any precision, because rounding would create ties."""
    if is_traced(values):
        return validate_array(name, values, (1,))
    return validate_array(name, as_numeric(name, values), (1,), np.float64)


def validate_strata(strata: ArrayLike, sample_count: int) -> Any:
    """Return the labels `strata` as an array of shape (sample_count,), or raise if any is missing."""
    labels: Any = strata if is_traced(strata) else np.asarray(strata)
    if labels.shape != (sample_count,):
        raise ValueError(f"strata must have shape {(sample_count,)}, but its shape is {labels.shape}.")
    if isinstance(labels, jax.Array):
        return labels
    missing_count = count_missing_values(strata) or np.sum((labels != labels) | (labels.astype(object) == None))  # noqa: E711
    if missing_count:
        raise ValueError(f"strata has {missing_count} missing label(s), such as NaN or None. Drop those samples.")
    return labels


def validate_survival_response(y: Any, strata: ArrayLike | None = None) -> SurvivalResponse:
    """Return the columns of `y`, in a format that `CoxLoss` describes. An invalid traced sample gets a NaN event."""
    named_columns = _get_named_columns(y)
    if named_columns is not None and "strata" in named_columns:
        if strata is not None:
            raise ValueError("strata was given both as an argument and as a column of y. Remove one of them.")
        strata = named_columns.pop("strata")
    *start_columns, time, event = _split_matrix(y) if named_columns is None else _order_named_columns(named_columns)

    event = _validate_column("The event column of y", event)
    event = validate_values("The event column of y", event, lambda e: (e == 0) | (e == 1), "0 (censored) or 1 (event)")
    time = validate_values("Each time in y", _validate_column("The time column of y", time), _is_time, "non-negative")
    start = None
    if start_columns:
        start = _validate_column("The start column of y", start_columns[0])
        start = validate_values("Each start in y", start, _is_time, "non-negative")
        time = validate_values("Each stop in y", time, lambda stop: stop > start, "greater than its start")
    xp = get_array_namespace(time)
    return SurvivalResponse(
        event=xp.where(xp.isnan(time), np.nan, event),
        time=time,
        start=start,
        strata=None if strata is None else validate_strata(strata, len(time)),
    )


def _is_time(values: Any) -> Any:
    return values >= 0
