"""Tests of equal partial correlation in two groups, for pairs (row, column) of variables with row > column."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from proxjax.networks.data import SampleData
from proxjax.networks.inputs import ARGUMENT_NAMES
from proxjax.networks.marginals import compute_standardized_scores
from proxjax.networks.nodewise import NodewiseFit, fit_nodewise
from proxjax.networks.partial_correlations import MAX_CORRELATION, estimate_partial_correlations
from proxjax.networks.significance import compute_critical_value, compute_difference_variance, compute_pvalues
from proxjax.utils.progress import show_progress

# The variance of Fisher's z is 1/(n − 3), which is 1/(degrees of freedom − 2).
_FISHER_LOST_DEGREES = 2
# Up to this many variables, testing all pairs costs about as much as a D-trace fit.
_MAX_EXHAUSTIVE_VARIABLE_COUNT = 500
_ROWS_PER_BLOCK = 128
# Below this difference of Fisher's z, the secant slope of tanh is replaced by its derivative.
_MIN_SECANT_WIDTH = 1e-6


class EdgeTests(NamedTuple):
    """The results for k pairs.

    Attributes:
        partial_correlations: Shape (2, k).
        group_errors: Shape (2, k). The standard error of each partial correlation, if its true value were 0.
        standard_errors: Shape (k,). The standard error of the difference between the groups.
    """

    rows: np.ndarray
    columns: np.ndarray
    partial_correlations: np.ndarray
    group_errors: np.ndarray
    standard_errors: np.ndarray
    pvalues: np.ndarray

    def take(self, indices: np.ndarray) -> EdgeTests:
        """Return the results for the pairs that `indices` selects."""
        return EdgeTests(*(field[..., indices] for field in self))


def _concatenate_tests(blocks: Iterable[EdgeTests]) -> EdgeTests:
    no_indices = np.empty(0, int)
    empty = EdgeTests(no_indices, no_indices, np.empty((2, 0)), np.empty((2, 0)), np.empty(0), np.empty(0))
    return EdgeTests(*(np.concatenate(fields, axis=-1) for fields in zip(empty, *blocks, strict=True)))


def is_testable(data: SampleData) -> bool:
    """Return whether both groups have enough degrees of freedom for the tests."""
    return min(data.degrees_of_freedom) > _FISHER_LOST_DEGREES


def validate_testable(data: SampleData, labels: tuple[str, str] = ARGUMENT_NAMES) -> None:
    """Raise unless both groups have enough degrees of freedom for the tests."""
    for label, row_count, degrees in zip(labels, data.row_counts, data.degrees_of_freedom, strict=True):
        if degrees <= _FISHER_LOST_DEGREES:
            min_row_count = math.floor(row_count - degrees + _FISHER_LOST_DEGREES + 1)
            raise ValueError(f"{label} has too few rows to test edges: {row_count}, where {min_row_count} are needed.")


class EdgeTester:
    """The tests for one data set. It caches the regressions and, for few variables, the results for all pairs.

    Attributes:
        scores: Each group's standardized normal scores.
        sizes: Shape (2, 1). The effective sample sizes for Fisher's z.
        is_exhaustive: Whether there are so few variables that any request tests all pairs.
    """

    def __init__(self, data: SampleData) -> None:
        self.scores = compute_standardized_scores(data)
        self.sizes = np.array(data.degrees_of_freedom, float)[:, None] - _FISHER_LOST_DEGREES
        self.variable_count = len(data.names)
        self.pair_count = math.comb(self.variable_count, 2)
        self.is_exhaustive = self.variable_count <= _MAX_EXHAUSTIVE_VARIABLE_COUNT
        self._progress = data.options.progress
        self._fit: NodewiseFit | None = None

    @property
    def null_standard_error(self) -> float:
        """The standard error of a difference of Fisher's z in Gaussian data. No test uses a smaller one."""
        return float(np.sqrt(np.sum(1 / self.sizes)))

    def fit_regressions(self, variables: np.ndarray) -> NodewiseFit:
        """Return regressions that include those of `variables`. A node's regression is the same in every fit."""
        if self._fit is None or not np.isin(variables, self._fit.nodes).all():
            nodes = np.arange(self.variable_count) if self.is_exhaustive else np.unique(variables)
            self._fit = fit_nodewise(self.scores, nodes, self._progress)
        return self._fit

    def _compute_tests(self, fit: NodewiseFit, rows: np.ndarray, columns: np.ndarray, is_block: bool) -> EdgeTests:
        node_rows = np.searchsorted(fit.nodes, rows)
        node_columns = np.searchsorted(fit.nodes, columns)
        estimates = [estimate_partial_correlations(group, node_rows, node_columns, is_block) for group in fit.groups]
        values = np.array([estimate.values for estimate in estimates])
        unit_variances = np.array([estimate.unit_variances for estimate in estimates])
        differences = values[0] - values[1]

        # Fisher's z has nearly normal tails. The secant slope of tanh converts its standard error to the scale of ρ.
        z_differences = np.arctanh(values[0]) - np.arctanh(values[1])
        z_variances = np.maximum(compute_difference_variance(unit_variances, self.sizes), self.null_standard_error**2)
        derivatives = 1 - values**2
        has_secant = np.abs(z_differences) > _MIN_SECANT_WIDTH
        slopes = np.divide(differences, z_differences, out=derivatives.mean(axis=0), where=has_secant)
        # If one group has ρ near ±1, Fisher's z diverges, and only the variance on the scale of ρ is reliable.
        direct_variances = compute_difference_variance(unit_variances * derivatives**2, self.sizes)
        standard_errors = np.sqrt(np.maximum(slopes**2 * z_variances, direct_variances))
        return EdgeTests(
            rows=rows,
            columns=columns,
            partial_correlations=values,
            group_errors=np.sqrt(np.maximum(unit_variances, 1) / self.sizes),
            standard_errors=standard_errors,
            pvalues=compute_pvalues(differences / standard_errors, self.sizes),
        )

    def _iterate_row_blocks(self) -> Iterable[tuple[int, int]]:
        """Return the start and stop of consecutive blocks of the rows 1 to p − 1."""
        starts = range(1, self.variable_count, _ROWS_PER_BLOCK)
        blocks = [(start, min(start + _ROWS_PER_BLOCK, self.variable_count)) for start in starts]
        return show_progress(blocks, "Testing", " blocks", enabled=self._progress)

    @functools.cached_property
    def all_tests(self) -> EdgeTests:
        """The results for all pairs, in the row-major order of the lower triangle."""
        fit = self.fit_regressions(np.arange(self.variable_count))
        blocks = []
        for start, stop in self._iterate_row_blocks():
            row_offsets, columns = np.nonzero(np.tri(stop - start, stop, start - 1, dtype=bool))
            blocks.append(self._compute_tests(fit, start + row_offsets, columns, is_block=True))
        return _concatenate_tests(blocks)

    def find_significant_pairs(self, max_pvalue: float) -> EdgeTests:
        """Return the results for all pairs with a p-value of at most `max_pvalue`, without storing the others."""
        fit = self.fit_regressions(np.arange(self.variable_count))
        min_z_difference = compute_critical_value(max_pvalue, self.sizes) * self.null_standard_error
        coefficient_magnitudes = abs(fit.groups[0].coefficients) + abs(fit.groups[1].coefficients)
        has_coefficient = (coefficient_magnitudes + coefficient_magnitudes.T) != 0
        blocks = []
        for start, stop in self._iterate_row_blocks():
            # For a pair without a coefficient, the partial correlation is the correlation of the residuals.
            z_values = []
            for group in fit.groups:
                correlations = group.residuals[start:stop] @ group.residuals[:stop].T / group.residuals.shape[1]
                z_values.append(np.arctanh(np.clip(correlations, -MAX_CORRELATION, MAX_CORRELATION)))
            is_candidate = np.abs(z_values[0] - z_values[1]) >= min_z_difference
            is_candidate |= has_coefficient[start:stop, :stop].toarray()
            row_offsets, columns = np.nonzero(np.tril(is_candidate, start - 1))
            if len(columns):
                tests = self._compute_tests(fit, start + row_offsets, columns, is_block=False)
                blocks.append(tests.take(tests.pvalues <= max_pvalue))
        return _concatenate_tests(blocks)

    def run_tests(self, rows: np.ndarray, columns: np.ndarray) -> EdgeTests:
        """Return the results for the given pairs."""
        if not len(rows):
            return _concatenate_tests([])
        if self.is_exhaustive:
            return self.all_tests.take(get_pair_indices(rows, columns))
        fit = self.fit_regressions(np.concatenate([rows, columns]))
        return self._compute_tests(fit, rows, columns, is_block=False)


def get_pair_indices(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the index of each pair in `EdgeTester.all_tests`."""
    return rows * (rows - 1) // 2 + columns
