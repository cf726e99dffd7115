"""Time `differential_network`, from tables to edges. Each case is one process, so that its peak memory is its own.

python -m benchmarks.network_analysis default       the default analysis of 1,000 variables
python -m benchmarks.network_analysis cv            the same with selection="cv"
python -m benchmarks.network_analysis wide          one fit of about 100 edges in 20,000 variables, and a blocked ZᵀZ
python -m benchmarks.network_analysis wide-default  the same with the default analysis instead of lam
python -m benchmarks.network_analysis wide-search   the same with n_edges=100 instead of lam
python -m benchmarks.network_analysis FILE.npz      the default analysis of the arrays X and Y
"""

import argparse
import resource
from pathlib import Path

import numpy as np
from scipy import linalg

from benchmarks.measure import time_call
from benchmarks.problem import Array
from proxjax.networks import differential_network

# NumPy's matrix product reaches its full speed at about this dimension.
_BLOCK_SIZE = 1000


def _time_analysis(task: str, X: Array, Y: Array, call_count: int = 2, **options: float | str) -> float:
    """Print the time of the first call, which compiles, and return the best time of the other calls."""
    runs = [time_call(lambda: differential_network(X, Y, progress=False, **options)) for _ in range(call_count)]
    network, first_seconds = runs[0]
    warm_seconds = min(seconds for _, seconds in runs[1:])
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{task}, p = {X.shape[1]}, n = {len(X)} and {len(Y)}: {len(network.edges)} edges at lam = {network.lam:.4g}; "
        f"first call {first_seconds:.2f} s, warm {warm_seconds:.2f} s, peak {peak_gigabytes:.2f} GB",
        flush=True,
    )
    return warm_seconds


def _simulate_chains(n: int, p: int, change_count: int) -> list[Array]:
    """Return two groups on a chain graph. The second has `change_count` more edges, which share no node."""
    rng = np.random.default_rng(0)
    chain = np.eye(p) + 0.3 * (np.eye(p, k=1) + np.eye(p, k=-1))
    added = np.zeros((p, p))
    added[tuple(rng.permutation(p)[: 2 * change_count].reshape(2, -1))] = 0.3
    factors = map(linalg.cholesky, (chain, chain + added + added.T))
    return [np.ascontiguousarray(linalg.solve_triangular(factor, rng.standard_normal((p, n))).T) for factor in factors]


def time_chains(selection: str, n: int = 500, p: int = 1000, change_count: int = 50) -> None:
    """Time a whole analysis on chain graphs."""
    _time_analysis(f"selection={selection!r}", *_simulate_chains(n, p, change_count), call_count=3, selection=selection)


def _compute_gram_blocks(Z: Array) -> None:
    """Compute and discard each block of the lower triangle of ZᵀZ."""
    for row in range(0, Z.shape[1], _BLOCK_SIZE):
        for column in range(0, row + 1, _BLOCK_SIZE):
            np.matmul(Z[:, row : row + _BLOCK_SIZE].T, Z[:, column : column + _BLOCK_SIZE])


def time_wide(n: int = 200, p: int = 20_000, change_count: int = 100, **options: float) -> None:
    """Time an analysis of independent variables, except for `change_count` correlated pairs in the second group."""
    X, Y = np.random.default_rng(0).standard_normal((2, n, p))
    Y[:, :change_count] = (Y[:, :change_count] + Y[:, -change_count:]) / np.sqrt(2)
    product_seconds = min(time_call(lambda: _compute_gram_blocks(np.vstack([X, Y])))[1] for _ in range(2))
    ratio = _time_analysis(f"With {options or 'the defaults'}", X, Y, **options) / product_seconds
    print(f"The lower triangle of ZᵀZ in NumPy: {product_seconds:.2f} s. The warm time is {ratio:.1f}× that")


CASES = {
    "default": lambda: time_chains("fdr"),
    "cv": lambda: time_chains("cv"),
    "wide": lambda: time_wide(lam=0.55),
    "wide-default": time_wide,
    "wide-search": lambda: time_wide(n_edges=100),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", help=f"{', '.join(CASES)}, or a file")
    case = parser.parse_args().case
    if case in CASES:
        CASES[case]()
    else:
        with np.load(case) as arrays:
            _time_analysis(Path(case).stem, arrays["X"], arrays["Y"])


if __name__ == "__main__":
    main()
