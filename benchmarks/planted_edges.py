"""Measure how well differential networks find changed edges, and how often they report false ones.

python -m benchmarks.planted_edges planted FILE.npz:KEY[:COLUMNS] ...      edges planted in halves of a real group
python -m benchmarks.planted_edges nulls FILE.npz:KEY[:COLUMNS] ...        halves of a real group, with no change
python -m benchmarks.planted_edges permutation FILE.npz:KEY[:COLUMNS] ...  the level of permutation_test on those
python -m benchmarks.planted_edges gaussian                                simulated Gaussian graphical models

In place of a file, "breast_cancer", "wine" or "digits" names the largest class of that scikit-learn data set.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets
from sklearn.covariance import GraphicalLassoCV

from proxjax.networks import compare_edges, differential_network, permutation_test

type Pairs = set[tuple[int, int]]

_PLANTED_EDGE_COUNT = 5
_PLANTED_COEFFICIENT = 0.75
_OUTLIER_STANDARD_DEVIATIONS = 100
_ZERO_FRACTION = 0.8
_CHANGE_MAGNITUDE = 0.3
_FDR = 0.1
_LEVEL = 0.05
# This is the smallest number of permutations that can give a p-value of _LEVEL.
_PERMUTATION_COUNT = 19
# This limits the time of the 4,000 permutations for each option.
_MAX_PERMUTATION_ROWS = 600
_SPLIT_FRACTIONS = {"1:1": 1 / 2, "1:5": 1 / 6}
_DISTORTIONS = ("none", "outlier", "counts", "zeros")
_PERMUTATION_OPTIONS = ({"scale": "pooled"}, {"scale": "within"}, {"correlation": "spearman"})


def _make_graph(kind: str, variable_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the off-diagonal part of a precision matrix."""
    upper = np.zeros((variable_count, variable_count))
    if kind == "chain":
        upper += 0.3 * np.eye(variable_count, k=1)
    elif kind == "hub":
        for hub in range(0, variable_count, 10):
            upper[hub, hub + 1 : hub + 10] = 0.2
    else:
        is_edge = np.triu(rng.random(upper.shape) < 2 / variable_count, 1)
        upper[is_edge] = rng.choice([-0.3, 0.3], is_edge.sum())
    return upper + upper.T


def simulate_gaussian_groups(
    kind: str, variable_count: int, sizes: tuple[int, int], change_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return X, Y, Ωx and Ωy. Half of the changes are to existing edges, and half add edges."""
    rng = np.random.default_rng(seed)
    graph = _make_graph(kind, variable_count, rng)
    change = np.zeros_like(graph)
    for i, j in rng.permutation(np.argwhere(np.triu(graph) != 0))[: change_count // 2]:
        change[i, j] = -_CHANGE_MAGNITUDE * np.sign(graph[i, j])
    for i, j in rng.permutation(np.argwhere(np.triu(graph == 0, 1)))[: change_count - change_count // 2]:
        change[i, j] = rng.choice([-_CHANGE_MAGNITUDE, _CHANGE_MAGNITUDE])
    graphs = (graph, graph + change + change.T)
    min_eigenvalue = min(np.linalg.eigvalsh(matrix)[0] for matrix in graphs)
    precisions = [matrix + max(1, 0.2 - min_eigenvalue) * np.eye(variable_count) for matrix in graphs]
    X, Y = (
        np.linalg.solve(np.linalg.cholesky(precision).T, rng.standard_normal((variable_count, size))).T
        for precision, size in zip(precisions, sizes, strict=True)
    )
    return X, Y, precisions[0], precisions[1]


def split_group(
    table: np.ndarray, rng: np.random.Generator, fraction: float = 0.5, distortion: str = "none"
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random split of the standardized rows, without the columns that are constant in either part."""
    table = stats.zscore(rng.permutation(table[:, np.ptp(table, axis=0) > 0]))
    if distortion == "counts":
        table = rng.poisson(np.exp(np.clip(table, -3, 3))).astype(float)
    elif distortion == "zeros":
        table = np.maximum(table - np.quantile(table, _ZERO_FRACTION, axis=0), 0)
    elif distortion == "outlier":
        table[rng.integers(len(table)), rng.integers(table.shape[1])] = _OUTLIER_STANDARD_DEVIATIONS
    X, Y = np.split(table, [int(fraction * len(table))])
    is_varying = (np.ptp(X, axis=0) > 0) & (np.ptp(Y, axis=0) > 0)
    return X[:, is_varying], Y[:, is_varying]


def plant_edges(Y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Pairs]:
    """Add a multiple of column i to column j for disjoint pairs, at a constant variance. Return the pairs too."""
    Y = Y.copy()
    pairs = rng.permutation(Y.shape[1])[: 2 * _PLANTED_EDGE_COUNT].reshape(-1, 2).tolist()
    for i, j in pairs:
        mixture = Y[:, j] + _PLANTED_COEFFICIENT * Y[:, i]
        Y[:, j] = mixture * Y[:, j].std() / mixture.std()
    return Y, {(min(pair), max(pair)) for pair in pairs}


def get_pairs(edges: pd.DataFrame | np.ndarray) -> Pairs:
    """Return the (source, target) of a table's rows, or the nonzero positions in a matrix's upper triangle."""
    if isinstance(edges, pd.DataFrame):
        return set(zip(edges["source"], edges["target"], strict=True))
    return set(map(tuple, np.argwhere(np.triu(edges, 1)).tolist()))


def count_false_edges(reported: Pairs, planted: Pairs) -> int:
    """Return the number of edges between variables that planting left unchanged."""
    changed_variables = {variable for pair in planted for variable in pair}
    return sum(changed_variables.isdisjoint(pair) for pair in reported)


def _run_default(X: np.ndarray, Y: np.ndarray) -> Pairs:
    return get_pairs(differential_network(X, Y, progress=False).edges)


def _run_compare_edges(X: np.ndarray, Y: np.ndarray) -> Pairs:
    return get_pairs(compare_edges(X, Y, max_qvalue=_FDR, progress=False))


def _run_graphical_lassos(X: np.ndarray, Y: np.ndarray) -> Pairs:
    """Return the support of the difference of two cross-validated graphical lassos."""
    with warnings.catch_warnings(action="ignore"):
        first, second = (GraphicalLassoCV(n_refinements=2, cv=3).fit(stats.zscore(table)) for table in (X, Y))
    return get_pairs(first.precision_ - second.precision_)


def _run_fisher_test(X: np.ndarray, Y: np.ndarray) -> Pairs:
    """Return the pairs whose Pearson correlations differ by Fisher's z test, with the Benjamini–Hochberg correction."""
    rows, columns = np.triu_indices(X.shape[1], 1)
    z_x, z_y = (np.arctanh(np.clip(np.corrcoef(table.T)[rows, columns], -0.9999, 0.9999)) for table in (X, Y))
    pvalues = 2 * stats.norm.sf(np.abs(z_x - z_y) / np.sqrt(1 / (len(X) - 3) + 1 / (len(Y) - 3)))
    is_significant = stats.false_discovery_control(pvalues) <= _FDR
    return set(zip(rows[is_significant].tolist(), columns[is_significant].tolist(), strict=True))


METHODS: dict[str, Callable[[np.ndarray, np.ndarray], Pairs]] = {
    "default": _run_default,
    "compare_edges": _run_compare_edges,
    "fisher_z": _run_fisher_test,
    "graphical_lassos": _run_graphical_lassos,
}


def load_group(source: str) -> np.ndarray:
    """Return the array that a command-line argument names."""
    if source in ("breast_cancer", "wine", "digits"):
        table, labels = getattr(datasets, f"load_{source}")(return_X_y=True)
        return table[labels == np.bincount(labels).argmax()]
    file_name, key, *column_count = source.split(":")
    with np.load(file_name) as arrays:
        table = arrays[key].astype(float)
    return table[:, : int(column_count[0])] if column_count else table


def report_planted(table: np.ndarray, methods: list[str], draw_count: int) -> None:
    """Print each method's fraction of planted edges found, and the false fraction of all edges that it reports."""
    for method in methods:
        counts = np.zeros(3)
        for seed in range(draw_count):
            rng = np.random.default_rng(seed)
            X, Y = split_group(table, rng)
            Y, planted = plant_edges(Y, rng)
            reported = METHODS[method](X, Y)
            counts += len(reported & planted), count_false_edges(reported, planted), len(reported)
        found_count, false_count, reported_count = counts
        print(
            f"  {method}: found {found_count / (_PLANTED_EDGE_COUNT * draw_count):.2f}, "
            f"false {false_count / max(reported_count, 1):.2f}, {reported_count / draw_count:.1f} edges",
            flush=True,
        )


def report_nulls(table: np.ndarray, draw_count: int) -> None:
    """Print how often the default network is empty, and the fraction of the p-values of `compare_edges` below 0.05."""
    for split_name, fraction in _SPLIT_FRACTIONS.items():
        for distortion in _DISTORTIONS:
            splits = [
                split_group(table, np.random.default_rng(seed), fraction, distortion) for seed in range(draw_count)
            ]
            empty_count = sum(not _run_default(X, Y) for X, Y in splits)
            rate = np.mean([(compare_edges(X, Y, progress=False)["pvalue"] < _LEVEL).mean() for X, Y in splits])
            print(
                f"  {split_name}, {distortion}: {empty_count} of {draw_count} empty, p < 0.05: {rate:.3f}", flush=True
            )


def report_permutation(table: np.ndarray, draw_count: int, option_sets: list[dict[str, str]]) -> None:
    """Print how often `permutation_test` rejects at 0.05. The draws cycle through the splits and distortions."""
    cases = [(fraction, distortion) for fraction in _SPLIT_FRACTIONS.values() for distortion in _DISTORTIONS]
    for options in option_sets:
        rejection_count = 0
        for seed in range(draw_count):
            rng = np.random.default_rng(seed)
            X, Y = split_group(table, rng, *cases[seed % len(cases)])
            rejection_count += (
                permutation_test(X, Y, _PERMUTATION_COUNT, rng, progress=False, **options).pvalue <= _LEVEL
            )
        print(f"  {options}: rejects {rejection_count} of {draw_count}", flush=True)


def _compute_partial_correlations(precision: np.ndarray) -> np.ndarray:
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))


def report_gaussian(kind: str, variable_count: int, draw_count: int) -> None:
    """Print the default's F1 and empty null networks, and the coverage and false fraction of `compare_edges`."""
    results = []
    for draw in range(draw_count):
        X, Y, precision_x, precision_y = simulate_gaussian_groups(kind, variable_count, (500, 500), 10, 100 + draw)
        expected = get_pairs(precision_x - precision_y)
        reported = _run_default(X, Y)
        tests = compare_edges(X, Y, progress=False)
        differences = _compute_partial_correlations(precision_x) - _compute_partial_correlations(precision_y)
        true_values = differences[tests["source"], tests["target"]]
        discoveries = get_pairs(tests[tests["qvalue"] <= _FDR])
        null_x, null_y, _, _ = simulate_gaussian_groups(kind, variable_count, (500, 500), 0, 200 + draw)
        results.append(
            {
                "F1": 2 * len(reported & expected) / (len(reported) + len(expected)),
                "empty": not _run_default(null_x, null_y + draw % 2 * np.arange(variable_count)),
                "coverage": np.mean((tests["ci_lower"] <= true_values) & (true_values <= tests["ci_upper"])),
                "false discovery rate": len(discoveries - expected) / max(len(discoveries), 1),
            }
        )
    print(f"{kind}, p = {variable_count}: {pd.DataFrame(results).mean().round(3).to_dict()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["planted", "nulls", "permutation", "gaussian"])
    parser.add_argument("sources", nargs="*")
    parser.add_argument("--draws", type=int, help="by default 20, or 200 for permutation")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--kendall", action="store_true", help="also permute Kendall's correlation, which is slow")
    arguments = parser.parse_args()
    draw_count = arguments.draws or (200 if arguments.case == "permutation" else 20)
    if arguments.case == "gaussian":
        for kind in ("chain", "hub", "random"):
            for variable_count in (50, 100):
                report_gaussian(kind, variable_count, draw_count)
    for source in arguments.sources:
        table = load_group(source)
        print(f"{Path(source).name}, {table.shape[0]} × {table.shape[1]}", flush=True)
        if arguments.case == "planted":
            report_planted(table, arguments.methods, draw_count)
        elif arguments.case == "nulls":
            report_nulls(table, draw_count)
        elif arguments.case == "permutation":
            extra_options = [{"correlation": "kendall"}] if arguments.kendall else []
            report_permutation(table[:_MAX_PERMUTATION_ROWS], draw_count, [*_PERMUTATION_OPTIONS, *extra_options])


if __name__ == "__main__":
    main()
