"""The time, the peak allocation and the passes of a path on a memory-mapped file of int8 genotypes."""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import special

import proxjax as px
from benchmarks.accuracy import compute_l1_violation
from benchmarks.measure import time_call
from benchmarks.memory import measure_peak_bytes
from benchmarks.problem import Array
from proxjax.linalg.host_matrix import DenseHostMatrix

LOSSES = {"gaussian": px.LeastSquaresLoss, "logistic": px.LogisticLoss}
_SUPPORT_SIZE = 50
# The file is written and verified this many columns at a time.
_BLOCK_COLUMN_COUNT = 500


class PathResult(NamedTuple):
    """The measurements of one path. `violation` is the recomputed KKT violation at the last λ, relative to it."""

    seconds: float
    peak_bytes: int
    pass_count: int
    gathered_column_count: int
    converged_count: int
    support_size: int
    violation: float


def write_genotypes(file: Path, n: int, p: int) -> np.memmap:
    """Write allele counts with each variant contiguous, as genotype files have them, and map them read-only."""
    rng = np.random.default_rng(0)
    with file.open("wb") as stream:
        for offset in range(0, p, _BLOCK_COLUMN_COUNT):
            column_count = min(_BLOCK_COLUMN_COUNT, p - offset)
            thresholds = rng.integers(13, 128, (column_count, 1), np.uint8)  # Allele frequencies of 5% to 50%.
            alleles = np.frombuffer(rng.bytes(2 * column_count * n), np.uint8).reshape(2, -1, n) < thresholds
            stream.write(alleles.sum(axis=0, dtype=np.int8))
    return np.memmap(file, np.int8, "r", shape=(n, p), order="F")


def simulate_response(X: np.memmap, family: str) -> Array:
    """Simulate a trait of which a few variants explain half the variance, or whether that trait is positive."""
    rng = np.random.default_rng(1)
    signal = X[:, rng.choice(X.shape[1], _SUPPORT_SIZE, replace=False)] @ rng.standard_normal(_SUPPORT_SIZE)
    trait = (signal - signal.mean()) / signal.std() + rng.standard_normal(len(X))
    return trait if family == "gaussian" else (trait > 0).astype(float)


def _compute_violation(X: np.memmap, y: Array, family: str, coef: Array, intercept: float, lam: float) -> float:
    support = np.flatnonzero(coef)
    eta = X[:, support] @ coef[support] + intercept
    residual = (eta if family == "gaussian" else special.expit(eta)) - y
    offsets = range(0, X.shape[1], _BLOCK_COLUMN_COUNT)
    grad = np.concatenate([residual @ X[:, offset : offset + _BLOCK_COLUMN_COUNT].astype(float) for offset in offsets])
    return compute_l1_violation(coef, grad, lam) / lam


def measure_path(X: np.memmap, family: str, lam_ratio: float) -> PathResult:
    """Solve a path of 100 λ with an intercept, and count the reads of X."""
    y = simulate_response(X, family)

    def solve_path() -> tuple[px.Loss, px.Path]:
        f = LOSSES[family](y, X, fit_intercept=True, copy=False)
        return f, px.solve_path(f, px.NormL1(), lam_ratio=lam_ratio)

    def record_calls(name: str) -> mock._patch:
        return mock.patch.object(DenseHostMatrix, name, autospec=True, side_effect=getattr(DenseHostMatrix, name))

    with record_calls("iterate_tiles") as iterate_tiles, record_calls("take_columns") as take_columns:
        ((f, path), seconds), peak_bytes = measure_peak_bytes(lambda: time_call(solve_path))
    coef = np.asarray(path.x[-1])
    return PathResult(
        seconds=seconds,
        peak_bytes=peak_bytes,
        pass_count=iterate_tiles.call_count,
        gathered_column_count=sum(len(call.args[1]) for call in take_columns.call_args_list),
        converged_count=int(path.converged.sum()),
        support_size=np.count_nonzero(coef),
        violation=_compute_violation(X, y, family, coef, float(f.intercept(coef)), float(path.lams[-1])),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory_map", description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=(10_000, 400_000), metavar=("N", "P"))
    parser.add_argument("--family", nargs="+", choices=LOSSES, default=["gaussian"], help="default: gaussian")
    parser.add_argument("--lam-ratio", type=float, default=0.1, help="the last λ over λmax; default: 0.1")
    parser.add_argument("--directory", type=Path, help="where to write the temporary file of N·P bytes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        X = write_genotypes(Path(directory, "genotypes.int8"), *arguments.shape)
        print(f"{X.shape[0]} × {X.shape[1]} int8: {X.nbytes / 1e9:.2f} GB, or {8 * X.nbytes / 1e9:.1f} GB as float64")
        for family in arguments.family:
            result = measure_path(X, family, arguments.lam_ratio)
            print(
                f"{family}: {result.converged_count} of 100 lams converged in {result.seconds:.1f} s; "
                f"peak allocation {result.peak_bytes / 1e9:.2f} GB; "
                f"{result.pass_count} passes and {result.gathered_column_count} gathered columns; "
                f"{result.support_size} nonzeros and a KKT violation of {result.violation:.1e} at the last lam",
                flush=True,
            )


if __name__ == "__main__":
    main()
