"""The validated input of a two-sample analysis: observations or covariance matrices."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from proxjax.networks.covariances import CovariancePair, apply_shrinkage
from proxjax.networks.covariates import (
    ZERO_VARIANCE_RATIO,
    adjust_table,
    compute_basis,
    compute_residuals,
    compute_variances,
    count_degrees_of_freedom,
    divide_safely,
)
from proxjax.networks.inputs import (
    ARGUMENT_NAMES,
    ArrayPair,
    Table,
    raise_for_invalid_columns,
    read_covariates,
    read_tables,
)
from proxjax.networks.options import NetworkOptions, validate_memory, validate_pair
from proxjax.networks.ranks import compute_rank_correlation, make_semidefinite
from proxjax.utils.validation import validate_parameter

type Covariates = tuple[Table | None, Table | None]
"""The covariates of X and of Y."""

# With one degree of freedom, every correlation is ±1.
_MIN_DEGREES_OF_FREEDOM = 2
# A Gaussian value exceeds this many standard deviations with a probability below 1e-11.
_OUTLIER_STANDARD_DEVIATIONS = 7
# Both groups' rank correlations, their copies in the loss, and the workspace of an eigendecomposition.
_RANK_MATRIX_COUNT = 8


@dataclasses.dataclass(frozen=True)
class TwoSampleData(abc.ABC):
    """Two groups over the same variables.

    Attributes:
        names: The variable names.
        variances: Each group's variances, in the units of the data.
        degrees_of_freedom: Each group's weight in the pooled variance.
    """

    options: NetworkOptions
    names: pd.Index
    variances: ArrayPair
    degrees_of_freedom: tuple[float, float]

    def compute_pooled_variances(self) -> np.ndarray:
        """Return the mean of both groups' variances, weighted by their degrees of freedom."""
        return np.average(self.variances, axis=0, weights=self.degrees_of_freedom)

    def compute_scales(self) -> ArrayPair:
        """Return the standard deviations by which each group's columns are divided."""
        if not self.options.is_pooled:
            return np.sqrt(self.variances[0]), np.sqrt(self.variances[1])
        pooled_scales = np.sqrt(self.compute_pooled_variances())
        return pooled_scales, pooled_scales

    @abc.abstractmethod
    def compute_covariances(self) -> CovariancePair:
        """Return both covariances on the standardized scale."""


@dataclasses.dataclass(frozen=True)
class CovarianceData(TwoSampleData):
    """Two groups that are given by their covariance matrices."""

    matrices: ArrayPair

    def compute_covariances(self) -> CovariancePair:
        first, second = (
            apply_shrinkage(matrix / np.outer(scales, scales), self.options.shrinkage)
            for matrix, scales in zip(self.matrices, self.compute_scales(), strict=True)
        )
        return CovariancePair((first, second))


@dataclasses.dataclass(frozen=True)
class SampleData(TwoSampleData):
    """Two groups of observations.

    Attributes:
        tables: Each group's observations, n × p, not adjusted for covariates.
        bases: An orthonormal basis of each group's centered covariates, n × k.
    """

    tables: ArrayPair
    bases: ArrayPair

    @classmethod
    def from_tables(cls, options: NetworkOptions, names: pd.Index, tables: ArrayPair, bases: ArrayPair) -> Self:
        """Return the data for `tables`, which are neither validated nor copied."""
        variances_x, variances_y = map(compute_variances, map(compute_residuals, tables, bases, strict=True))
        return cls(
            options=options,
            names=names,
            variances=(variances_x, variances_y),
            degrees_of_freedom=(count_degrees_of_freedom(bases[0]), count_degrees_of_freedom(bases[1])),
            tables=tables,
            bases=bases,
        )

    @property
    def row_counts(self) -> tuple[int, int]:
        """The number of observations in each group."""
        return len(self.tables[0]), len(self.tables[1])

    def adjust_tables(self) -> ArrayPair:
        """Return each table with its covariates regressed out. A table without covariates is not centered."""
        first, second = map(adjust_table, self.tables, self.bases, strict=True)
        return first, second

    def take_rows(self, row_indices: Sequence[np.ndarray]) -> SampleData:
        """Return a subsample of the adjusted rows. Its `variances` are the pooled variances of all rows."""
        first, second = (table[indices] for table, indices in zip(self.adjust_tables(), row_indices, strict=True))
        degrees_x, degrees_y = (
            degrees * (len(subsample) - 1) / (len(table) - 1)
            for degrees, subsample, table in zip(self.degrees_of_freedom, (first, second), self.tables, strict=True)
        )
        pooled_variances = self.compute_pooled_variances()
        return dataclasses.replace(
            self,
            variances=(pooled_variances, pooled_variances),
            degrees_of_freedom=(degrees_x, degrees_y),
            tables=(first, second),
            bases=(np.empty((len(first), 0)), np.empty((len(second), 0))),
        )

    def find_outlier_columns(self) -> pd.Index:
        """Return the variables whose Pearson correlations a single row dominates."""
        has_outlier = np.zeros(len(self.names), bool)
        for table, basis, variances in zip(self.tables, self.bases, self.variances, strict=True):
            residuals = compute_residuals(table, basis)
            max_deviations = np.abs(residuals, out=residuals).max(axis=0)
            has_outlier |= max_deviations > _OUTLIER_STANDARD_DEVIATIONS * np.sqrt(variances)
        return self.names[has_outlier]

    def compute_covariances(
        self, padded_row_counts: Sequence[int] | None = None, ensure_semidefinite: bool = True
    ) -> CovariancePair:
        """Return both covariances on the standardized scale.

        Args:
            padded_row_counts: Pad each group's factor to this many rows, so that losses share one compilation.
            ensure_semidefinite: False if the loss is only evaluated. Projecting rank correlations would add bias.
        """
        options = self.options
        tables = self.adjust_tables()
        # A variable that is constant in one group of a resample would make the loss unbounded below.
        is_varying = (np.ptp(tables[0], axis=0) > 0) & (np.ptp(tables[1], axis=0) > 0)
        if options.uses_ranks:
            matrices = [compute_rank_correlation(table * is_varying, options.correlation) for table in tables]
            if ensure_semidefinite:
                matrices = [make_semidefinite(matrix) for matrix in matrices]
            first, second = (apply_shrinkage(matrix, options.shrinkage) for matrix in matrices)
            return CovariancePair((first, second))

        factors = (self._compute_factor(table, is_varying) for table in tables)
        row_counts = padded_row_counts or self.row_counts
        if len(self.names) <= sum(row_counts):  # A covariance is then no larger than the data.
            first, second = (apply_shrinkage(factor.T @ factor, options.shrinkage) for factor in factors)
            return CovariancePair((first, second))
        first, second = (
            np.pad(factor * np.sqrt(1 - options.shrinkage), ((0, row_count - len(factor)), (0, 0)))
            for factor, row_count in zip(factors, row_counts, strict=True)
        )
        return CovariancePair((first, second), is_factored=True, ridge=options.shrinkage)

    def _compute_factor(self, table: np.ndarray, is_varying: np.ndarray) -> np.ndarray:
        """Return Z such that ZᵀZ is the standardized covariance of `table`."""
        factor = table - table.mean(axis=0)
        scales = self.compute_scales()[0] if self.options.is_pooled else np.sqrt(compute_variances(factor))
        factor *= divide_safely(is_varying, scales * np.sqrt(len(table) - 1))
        return factor


def validate_row_counts(
    data: SampleData, min_row_count: int, task: str, hint: str, labels: tuple[str, str] = ARGUMENT_NAMES
) -> None:
    """Raise unless each group has `min_row_count` rows, which `task` needs."""
    for label, row_count in zip(labels, data.row_counts, strict=True):
        if row_count < min_row_count:
            raise ValueError(
                f"{label} has too few rows for {task}: {row_count}, where {min_row_count} are needed. {hint}"
            )


def validate_rank_memory(data: SampleData, extra_loss_count: int = 0) -> None:
    """Raise if rank correlations exceed `max_gigabytes` while `extra_loss_count` more losses are in memory."""
    options = data.options
    if options.uses_ranks:
        matrix_count = _RANK_MATRIX_COUNT + 2 * extra_loss_count
        validate_memory(options, f"correlation={options.correlation!r}", len(data.names), matrix_count)


def read_sample_data(
    X: Table,
    Y: Table,
    covariates: Covariates | None,
    options: NetworkOptions,
    labels: tuple[str, str] = ARGUMENT_NAMES,
) -> SampleData:
    """Validate two tables and their covariates, without a copy. Error messages refer to the groups by `labels`."""
    if covariates is not None:
        validate_pair("covariates", covariates)
    names, tables = read_tables(X, Y, labels)
    bases = []
    for label, table, argument, group_covariates in zip(
        labels, tables, (X, Y), covariates or (None, None), strict=True
    ):
        basis = compute_basis(read_covariates(label, group_covariates, argument, len(table)))
        min_row_count = 1 + basis.shape[1] + _MIN_DEGREES_OF_FREEDOM
        if len(table) < min_row_count:
            reason = "" if group_covariates is None else " with these covariates"
            raise ValueError(f"{label} has too few rows: {len(table)}, where {min_row_count} are needed{reason}.")
        raise_for_invalid_columns(np.ptp(table, axis=0) == 0, names, f"{label} has constant columns", "Drop them.")
        bases.append(basis)
    data = SampleData.from_tables(options, names, tables, (bases[0], bases[1]))
    if covariates is not None:
        for label, table, residual_variances in zip(labels, tables, data.variances, strict=True):
            is_explained = residual_variances < ZERO_VARIANCE_RATIO * table.var(axis=0)
            message = f"The covariates of {label} explain all of the columns"
            raise_for_invalid_columns(is_explained, names, message, "Drop them.")
    validate_rank_memory(data)
    return data


def read_covariance_data(
    Sx: Table, Sy: Table, sample_sizes: tuple[int, int] | None, options: NetworkOptions
) -> CovarianceData:
    """Validate two covariance matrices, without a copy. Without `sample_sizes`, they have equal weights."""
    if sample_sizes is not None:
        validate_pair("sample_sizes", sample_sizes)
    size_x, size_y = validate_parameter(
        "sample_sizes", sample_sizes or (2, 2), lambda size: (size > 1) & (size < np.inf), "above 1", scalar=False
    )
    names, matrices = read_tables(Sx, Sy, is_square=True)
    for label, matrix in zip(ARGUMENT_NAMES, matrices, strict=True):
        raise_for_invalid_columns(matrix.diagonal() <= 0, names, f"{label} has no positive variance for", "Drop them.")
    return CovarianceData(
        options=options,
        names=names,
        variances=(matrices[0].diagonal().copy(), matrices[1].diagonal().copy()),
        degrees_of_freedom=(float(size_x - 1), float(size_y - 1)),
        matrices=matrices,
    )
