"""`compare_edges`: a table of tests for all pairs of variables."""

import numpy as np
import pandas as pd

from proxjax.networks.data import Covariates, read_sample_data
from proxjax.networks.edge_tests import EdgeTester, validate_testable
from proxjax.networks.inputs import Table
from proxjax.networks.options import NetworkOptions, validate_probability
from proxjax.networks.significance import compute_critical_value, compute_qvalues

# A table of this many pairs takes 240 MB.
_MAX_STORED_PAIR_COUNT = 3_000_000
_DEFAULT_MAX_QVALUE = 0.1


def compare_edges(
    X: Table,
    Y: Table,
    *,
    covariates: Covariates | None = None,
    confidence: float = 0.95,
    max_qvalue: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Test each pair of variables for a difference in partial correlation between two groups.

    Each column is replaced by its normal scores within its group, and regressed on all other columns by the lasso.
    The partial correlations are bias-corrected correlations of the residuals. No pair is selected before it is
    tested, and there may be more variables than rows, provided that each variable has few neighbors.

    Args:
        X: The first group, of shape (n_x, p): an array, a pandas or polars DataFrame, or an AnnData.
        Y: The second group, of shape (n_y, p). If both groups have column names, they are aligned by name.
        covariates: A pair of tables with n_x and n_y rows, to regress out within each group. Either may be None.
            Strings and categories become indicators.
        confidence: The coverage of each confidence interval, in (0, 1).
        max_qvalue: Keep only the rows with at most this q-value, in (0, 1). The correction is still over all pairs.
            Default: None, which keeps every row up to 3 million pairs (p = 2,449), and means 0.1 above that.
        progress: Whether to show a progress bar after two seconds.

    Returns:
        A DataFrame with one row for each pair, in ascending order of `pvalue`. Its columns are `source`, `target`,
            `partial_correlation_x`, `partial_correlation_y`, their `difference` (X minus Y), its `standard_error`,
            `ci_lower`, `ci_upper`, the two-sided `pvalue`, and the Benjamini–Hochberg `qvalue`. Its `attrs` hold
            `n_pairs`, the number of pairs tested, and `max_qvalue`, which is None if no row was dropped.

    Raises:
        ValueError: If a column is not numeric, has missing values or is constant in a group, or if a group has
            fewer than four rows.

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import compare_edges
        >>> X, Y = np.random.default_rng(0).standard_normal((2, 400, 10))
        >>> Y[:, 1] = 0.6 * Y[:, 0] + 0.8 * Y[:, 1]
        >>> table = compare_edges(X, Y)
        >>> len(table)
        45
        >>> table.loc[table["qvalue"] < 0.01, ["source", "target"]].to_numpy().tolist()
        [[0, 1]]

    References:
        Xia, Cai and Cai (2015). Testing differential networks with applications to the detection of gene-gene
        interactions. Biometrika 102(2).

        Benjamini and Hochberg (1995). Controlling the false discovery rate: a practical and powerful approach to
        multiple testing. Journal of the Royal Statistical Society B 57(1).
    """
    validate_probability("confidence", confidence)
    if max_qvalue is not None:
        validate_probability("max_qvalue", max_qvalue)
    data = read_sample_data(X, Y, covariates, NetworkOptions(progress=progress))
    validate_testable(data)
    tester = EdgeTester(data)
    if tester.pair_count <= _MAX_STORED_PAIR_COUNT:
        tests = tester.all_tests
    else:
        max_qvalue = max_qvalue or _DEFAULT_MAX_QVALUE
        # A larger p-value can reach max_qvalue only if its rank exceeds _MAX_STORED_PAIR_COUNT.
        tests = tester.find_significant_pairs(max_qvalue * _MAX_STORED_PAIR_COUNT / tester.pair_count)
    qvalues = compute_qvalues(tests.pvalues, tester.pair_count)
    order = np.lexsort((tests.rows, tests.columns, tests.pvalues))
    if max_qvalue is not None:
        order = order[qvalues[order] <= max_qvalue]
    tests = tests.take(order)

    values_x, values_y = tests.partial_correlations
    differences = values_x - values_y
    margins = compute_critical_value(1 - confidence, tester.sizes) * tests.standard_errors
    table = pd.DataFrame(
        {
            "source": data.names[tests.columns],
            "target": data.names[tests.rows],
            "partial_correlation_x": values_x,
            "partial_correlation_y": values_y,
            "difference": differences,
            "standard_error": tests.standard_errors,
            "ci_lower": differences - margins,
            "ci_upper": differences + margins,
            "pvalue": tests.pvalues,
            "qvalue": qvalues[order],
        }
    )
    table.attrs.update(n_pairs=tester.pair_count, max_qvalue=max_qvalue)
    return table
