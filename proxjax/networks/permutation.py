"""`permutation_test`: a global test of equal covariances."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from proxjax.networks.blocks import map_column_blocks
from proxjax.networks.data import Covariates, SampleData, read_sample_data
from proxjax.networks.inputs import ArrayPair, Table
from proxjax.networks.marginals import winsorize_deviations
from proxjax.networks.options import RandomState, get_devices, parse_options
from proxjax.networks.problem import NetworkProblem, build_penalty_weights
from proxjax.networks.ranks import compute_centered_ranks, find_tied_columns
from proxjax.utils.parallel import map_in_threads
from proxjax.utils.progress import show_progress
from proxjax.utils.validation import validate_positive_integer

# Statistics with a relative difference below this are tied, up to rounding.
_TIE_TOLERANCE = 1e-9
# A column with ties counts as having the same distribution in both groups if its p-value is above this.
_EQUAL_DISTRIBUTION_LEVEL = 1e-4


@dataclasses.dataclass(frozen=True, eq=False)
class PermutationTest:
    """The result of `permutation_test`.

    Attributes:
        statistic: λmax of the data.
        pvalue: (1 + the number of permuted statistics that are at least as large) / (1 + `n_permutations`).
        null_distribution: λmax of each permutation, of shape (n_permutations,).

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import permutation_test
        >>> X = np.random.default_rng(0).standard_normal((400, 10))
        >>> result = permutation_test(X, X, n_permutations=19)
        >>> result.statistic, result.pvalue, result.null_distribution.shape
        (0.0, 1.0, (19,))
    """

    statistic: float
    pvalue: float
    null_distribution: np.ndarray = dataclasses.field(repr=False)


def _align_values(table: np.ndarray, should_scale: bool) -> np.ndarray:
    """Return one group minus its location and, if `should_scale`, divided by its scale.

    Both estimates are robust. A standard deviation that an outlier inflates would shrink all other rows of the
    outlier's group, and the groups' rows would no longer be exchangeable.
    """
    deviations = winsorize_deviations(table)
    aligned = table - np.median(table, axis=0) - deviations.mean(axis=0)
    aligned *= np.sqrt(len(table) / (len(table) - 1))  # Centering shrinks a small group more than a large one.
    if not should_scale:
        return aligned
    # Only nonzero deviations count, so that the scale of a sparse column does not depend on its number of nonzeros.
    mean_squares = np.sum(deviations**2, axis=0) / np.count_nonzero(deviations, axis=0)
    return aligned / np.sqrt(mean_squares)


def _align_ranks(tables: ArrayPair) -> np.ndarray:
    """Return the stacked ranks of both groups, each on the interval (−1/2, 1/2).

    Ranks within groups would give a tied value a different rank in each group, and so correlate all columns with
    ties. Such a column gets its ranks in the pooled data, unless its distribution differs between the groups.
    """
    aligned = np.vstack([compute_centered_ranks(table) / len(table) for table in tables])
    pooled = np.vstack(tables)
    tied_columns = np.flatnonzero(find_tied_columns(tables[0], 2) | find_tied_columns(tables[1], 2))
    if len(tied_columns):
        from scipy import stats  # This import takes longer than most tests.

        pvalues = stats.ks_2samp(tables[0][:, tied_columns], tables[1][:, tied_columns], method="asymp").pvalue
        equal_columns = tied_columns[pvalues > _EQUAL_DISTRIBUTION_LEVEL]
        aligned[:, equal_columns] = compute_centered_ranks(pooled[:, equal_columns]) / len(pooled)
    return aligned


def pool_aligned_rows(data: SampleData) -> np.ndarray:
    """Return the rows of both groups, without the differences between the groups that the null hypothesis allows."""
    tables = data.adjust_tables()
    if data.options.uses_ranks:
        return _align_ranks(tables)
    align_values = functools.partial(_align_values, should_scale=not data.options.is_pooled)
    return np.vstack([map_column_blocks(align_values, table) for table in tables])


def _compute_lambda_max(problem: NetworkProblem, is_weighted: bool) -> float:
    """Return λmax. For unweighted matrices it is max|Σx − Σy|, which costs much less than building the loss."""
    if is_weighted or problem.covariances.is_factored:
        return problem.lambda_max
    return float(np.abs(np.subtract(*problem.covariances.arrays)).max())


def permutation_test(
    X: Table,
    Y: Table,
    n_permutations: int = 999,
    random_state: RandomState = 0,
    *,
    covariates: Covariates | None = None,
    weights: Table | None = None,
    **options: Any,
) -> PermutationTest:
    """Test whether two groups' covariances differ at all.

    The statistic is λmax, the λ at which the first entry enters the D-trace fit. Each group is centered before the
    rows are permuted, so means are ignored. With `scale="within"` or a rank correlation, so are variances.

    Args:
        X: The first group, of shape (n_x, p): an array, a pandas or polars DataFrame, or an AnnData.
        Y: The second group, of shape (n_y, p). If both groups have column names, they are aligned by name.
        n_permutations: The number of permutations.
        random_state: The seed, or a NumPy generator.
        covariates: A pair of tables to regress out, as in `differential_network`.
        weights: Symmetric penalty weights of shape (p, p), as in `differential_network`.
        **options: `scale`, `correlation`, `shrinkage`, `penalty`, `penalize_diagonal`, `max_gigabytes`, `n_devices`
            and `progress` of `differential_network`.

    Returns:
        The `statistic`, its `pvalue` and its `null_distribution`.

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import permutation_test
        >>> X, Y = np.random.default_rng(0).standard_normal((2, 400, 10))
        >>> Y[:, 1] = 0.6 * Y[:, 0] + 0.8 * Y[:, 1]
        >>> permutation_test(X, Y, n_permutations=99).pvalue
        0.01

    References:
        Phipson and Smyth (2010). Permutation p-values should never be zero: calculating exact p-values when
        permutations are randomly drawn. Statistical Applications in Genetics and Molecular Biology 9(1).
    """
    permutation_count = int(validate_positive_integer("n_permutations", n_permutations))
    rng = np.random.default_rng(random_state)
    data = read_sample_data(X, Y, covariates, parse_options(options))
    penalty_weights = build_penalty_weights(data, weights)
    pooled_rows = np.ascontiguousarray(pool_aligned_rows(data))
    row_count_x = data.row_counts[0]
    with jax.enable_x64(True):
        problem = NetworkProblem.from_data(data, penalty_weights)
        problem.validate_bounded()
        statistic = _compute_lambda_max(problem, is_weighted=penalty_weights is not None)

        def compute_statistic(rows: np.ndarray) -> float:
            tables = (rows[:row_count_x], rows[row_count_x:])
            permuted_data = SampleData.from_tables(data.options, data.names, tables, data.bases)
            permuted_problem = problem.with_covariances(permuted_data.compute_covariances())
            return _compute_lambda_max(permuted_problem, is_weighted=penalty_weights is not None)

        permutations = (rng.permutation(pooled_rows) for _ in range(permutation_count))
        results = map_in_threads(compute_statistic, permutations, get_devices(data.options))
        results_with_progress = show_progress(
            results, "Permuting", " permutations", total=permutation_count, enabled=data.options.progress
        )
        null_distribution = np.array(list(results_with_progress))
    exceedance_count = int(np.count_nonzero(null_distribution >= statistic * (1 - _TIE_TOLERANCE)))
    return PermutationTest(statistic, (1 + exceedance_count) / (1 + permutation_count), null_distribution)
