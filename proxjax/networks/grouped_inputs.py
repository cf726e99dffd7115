"""Splitting of one table into groups by a column of labels."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxjax.networks.inputs import Table, is_anndata, read_frame
from proxjax.utils.dataframes import format_labels


class Group(NamedTuple):
    """One group's variables, and its covariates if there are any."""

    table: pd.DataFrame
    covariates: pd.DataFrame | None


def _validate_names(argument: str, names: list[Hashable], annotations: pd.DataFrame, source: str) -> None:
    unknown_names = [name for name in names if name not in annotations.columns]
    if unknown_names:
        raise ValueError(
            f"{argument} names {format_labels(unknown_names)}, but the columns of {source} are "
            f"{format_labels(annotations.columns.tolist())}."
        )


def _read_labels(groupby: Any, annotations: pd.DataFrame) -> pd.Series:
    """Return labels that were given as a sequence. A pandas Series is aligned by row label."""
    if np.ndim(groupby) != 1 or len(groupby) != len(annotations):
        raise ValueError(
            f"groupby must be a column name or {len(annotations)} labels, but its shape is {np.shape(groupby)}."
        )
    if not isinstance(groupby, pd.Series):
        return pd.Series(list(groupby))
    if groupby.index.equals(annotations.index):
        return groupby
    if not groupby.index.is_unique or set(groupby.index) != set(annotations.index):
        raise ValueError("groupby has other row labels than data. To match by position, pass an array.")
    return groupby.loc[annotations.index]


def _sort_labels(labels: pd.Series) -> list[Hashable]:
    if labels.hasnans:
        raise ValueError(f"groupby has no label for {labels.isna().sum()} rows. Label or drop them.")
    unique_labels = labels.drop_duplicates().tolist()
    if len(unique_labels) < 2:
        raise ValueError(f"groupby must give at least two groups, but its only label is {unique_labels[0]!r}.")
    try:
        return sorted(unique_labels)
    except TypeError:
        raise ValueError(f"The labels of groupby cannot be sorted: {format_labels(unique_labels)}.") from None


def split_groups(data: Table, groupby: Any, covariates: Any, layer: str | None) -> dict[Hashable, Group]:
    """Return the groups in the sorted order of their labels. `compare_groups` documents the arguments."""
    if layer is not None and not is_anndata(data):
        raise ValueError(f"layer={layer!r} needs an AnnData, but data is a {type(data).__name__}.")
    frame = read_frame("data", data, layer)
    annotations = data.obs if is_anndata(data) else frame
    source = "data.obs" if is_anndata(data) else "data"

    covariate_names = [] if covariates is None else [covariates] if np.isscalar(covariates) else list(covariates)
    if np.ndim(covariates) > 1 or not all(isinstance(name, Hashable) for name in covariate_names):
        raise ValueError(f"covariates must be names of columns of {source}, but a table was given.")
    _validate_names("covariates", covariate_names, annotations, source)
    annotation_names = list(covariate_names)
    if np.isscalar(groupby) or (isinstance(groupby, tuple) and groupby in annotations.columns):
        _validate_names("groupby", [groupby], annotations, source)
        labels = annotations[groupby]
        annotation_names.append(groupby)
    else:
        labels = _read_labels(groupby, annotations)
        if isinstance(groupby, pd.Series) and groupby.name in annotations.columns:
            annotation_names.append(groupby.name)
    variables = frame if is_anndata(data) else frame.drop(columns=annotation_names)

    groups = {}
    for label in _sort_labels(labels):
        is_member = (labels == label).to_numpy(bool)
        group_covariates = annotations.loc[is_member, covariate_names] if covariate_names else None
        groups[label] = Group(variables[is_member], group_covariates)
    return groups
