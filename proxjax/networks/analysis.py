"""`differential_network`: from two tables to a network."""

import copy

import jax
import numpy as np

from proxjax.networks.data import Covariates, TwoSampleData, read_covariance_data, read_sample_data
from proxjax.networks.edge_table import compute_edge_statistics
from proxjax.networks.inputs import ARGUMENT_NAMES, Table
from proxjax.networks.options import (
    Correlation,
    NetworkOptions,
    PenaltyName,
    RandomState,
    Scale,
    SelectionMethod,
    parse_options,
    validate_pair,
)
from proxjax.networks.result import DifferentialNetwork
from proxjax.networks.selection import Comparison, build_comparison, select_fits


def fit_networks(
    comparisons: list[Comparison],
    group_names: list[tuple[str, str]],
    lam: float | None,
    n_edges: int | None,
    random_state: RandomState,
) -> list[DifferentialNetwork]:
    """Return the network of each comparison, with error rates controlled over all of them."""
    with jax.enable_x64(True):
        selections = select_fits(comparisons, lam, n_edges, np.random.default_rng(random_state))
    fits = [selection.fit for selection in selections]
    statistics = compute_edge_statistics(fits, [comparison.tester for comparison in comparisons])
    # A network computes its path on first use, so it must not share memory with the caller's arrays.
    selections = [
        selection._replace(data=copy.deepcopy(selection.data)) if selection.data is comparison.data else selection
        for selection, comparison in zip(selections, comparisons, strict=True)
    ]
    variance_ratios = [np.divide(*comparison.data.variances) for comparison in comparisons]
    return list(map(DifferentialNetwork, selections, statistics, variance_ratios, group_names, strict=True))


def differential_network(
    X: Table,
    Y: Table,
    lam: float | None = None,
    n_edges: int | None = None,
    random_state: RandomState = 0,
    *,
    selection: SelectionMethod = NetworkOptions.selection,
    fdr: float = NetworkOptions.fdr,
    group_names: tuple[str, str] = ARGUMENT_NAMES,
    scale: Scale = NetworkOptions.scale,
    correlation: Correlation = NetworkOptions.correlation,
    covariates: Covariates | None = None,
    shrinkage: float = NetworkOptions.shrinkage,
    penalty: PenaltyName = NetworkOptions.penalty,
    weights: Table | None = None,
    penalize_diagonal: bool = NetworkOptions.penalize_diagonal,
    covariances: bool = False,
    sample_sizes: tuple[int, int] | None = None,
    n_folds: int = NetworkOptions.n_folds,
    tol: float | None = NetworkOptions.tol,
    max_iter: int = NetworkOptions.max_iter,
    max_support: int | None = NetworkOptions.max_support,
    max_gigabytes: float = NetworkOptions.max_gigabytes,
    n_devices: int = NetworkOptions.n_devices,
    progress: bool = NetworkOptions.progress,
) -> DifferentialNetwork:
    """Estimate Δ = Ωx − Ωy, the difference of two groups' precision matrices, as a sparse network.

    The penalized D-trace loss selects entries, which are then refitted without a penalty. By default the loss is
    built from normal scores, and only the entries that are significant at the false discovery rate `fdr` are kept.
    With `lam`, `n_edges` or `selection="cv"`, it is built from the values themselves, and no entry is dropped.

    Args:
        X: The first group, of shape (n_x, p): an array, a pandas or polars DataFrame, or an AnnData.
        Y: The second group, of shape (n_y, p). If both groups have column names, they are aligned by name.
        lam: λ ≥ 0, on the standardized scale.
        n_edges: Choose λ so that the network has about this many edges.
        random_state: The seed of the folds, or a NumPy generator. Only `selection="cv"` uses it.
        selection: Without `lam` and `n_edges`, "fdr" tests the edges and "cv" cross-validates λ.
        fdr: The target fraction of false edges among those reported, in (0, 1).
        group_names: The names of the groups in summaries and legends.
        scale: "pooled" divides both groups by the same standard deviations, and finds any change in the precision
            matrix. "within" divides each group by its own, and ignores changes of variance.
        correlation: "pearson", or the rank correlations "spearman" and "kendall", which ignore `scale`.
        covariates: A pair of tables with n_x and n_y rows, to regress out within each group. Either may be None.
            Strings and categories become indicators.
        shrinkage: The weight of the identity in each standardized covariance, in [0, 1).
        penalty: "l1", "mcp" or "scad".
        weights: Symmetric penalty weights of shape (p, p). A DataFrame is aligned by name. 0 keeps an entry in the
            network, and ∞ excludes it. Default: None, for weights of 1.
        penalize_diagonal: If False, every diagonal entry is estimated.
        covariances: Whether X and Y are covariance matrices of shape (p, p). They need `lam` or `n_edges`.
        sample_sizes: The sample sizes of two covariances, which weight them in the pooled scale. Default: None, for
            equal sizes.
        n_folds: The number of folds for `selection="cv"`.
        tol: The tolerance of each D-trace fit. Default: None, for 1e-6.
        max_iter: The maximum number of steps in one fit.
        max_support: The maximum number of penalized entries in one fit. Default: None, for 8,000, or 1,600 if
            p > n_x + n_y.
        max_gigabytes: Raise for an option whose p × p matrices would take more memory than this.
        n_devices: The number of this process's devices that share each D-trace fit.
        progress: Whether to show a progress bar after two seconds.

    Returns:
        The network, with its `edges`, `nodes`, `delta` and plots.

    Raises:
        ValueError: If a column is not numeric, has missing values or is constant in a group, or if the fit at a
            given `lam` has no minimum or does not converge.

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import differential_network
        >>> X, Y = np.random.default_rng(0).standard_normal((2, 400, 10))
        >>> Y[:, 1] = 0.6 * Y[:, 0] + 0.8 * Y[:, 1]
        >>> differential_network(X, Y).edges[["source", "target", "change"]].to_numpy().tolist()
        [[0, 1, 'gained']]

    References:
        Yuan, Xi, Chen and Deng (2017). Differential network analysis via lasso penalized D-trace loss.
        Biometrika 104(4).

        Liu, Lafferty and Wasserman (2009). The nonparanormal: semiparametric estimation of high dimensional
        undirected graphs. Journal of Machine Learning Research 10.

        Genovese, Roeder and Wasserman (2006). False discovery control with p-value weighting. Biometrika 93(3).
    """
    keywords = {
        "selection": selection,
        "fdr": fdr,
        "scale": scale,
        "correlation": correlation,
        "shrinkage": shrinkage,
        "penalty": penalty,
        "penalize_diagonal": penalize_diagonal,
        "n_folds": n_folds,
        "tol": tol,
        "max_iter": max_iter,
        "max_support": max_support,
        "max_gigabytes": max_gigabytes,
        "n_devices": n_devices,
        "progress": progress,
    }
    options = parse_options(keywords)
    validate_pair("group_names", group_names)
    if sample_sizes is not None and not covariances:
        raise ValueError("sample_sizes describes two covariances. Set covariances=True if X and Y are those.")
    if covariances and (options.uses_ranks or covariates is not None):
        raise ValueError("Rank correlations and covariates need the data, not their covariances.")
    data: TwoSampleData
    if covariances:
        data = read_covariance_data(X, Y, sample_sizes, options)
    else:
        data = read_sample_data(X, Y, covariates, options)
    comparison = build_comparison(data, weights, ARGUMENT_NAMES)
    names = (str(group_names[0]), str(group_names[1]))
    return fit_networks([comparison], [names], lam, n_edges, random_state)[0]
