"""Fit data sets of different shapes in one process with no disk cache, and print the compilations and the memory.

The largest comes first, so any later compilation is one that the largest alone does not need.
"""

import argparse
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.measure import time_call
from benchmarks.memory import read_allocated_bytes
from benchmarks.report import format_cells, format_duration
from benchmarks.user_script import count_compilations, simulate_regression
from proxjax import estimators

HEADER = "| Shape | Time | Compilations | Allocated afterwards |\n|---|--:|--:|--:|"
MODEL_NAMES = ("Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "MCPRegression")
# The smallest n and p, as a fraction of the largest.
_MIN_SHAPE_FRACTION = 0.25


class ShapeResult(NamedTuple):
    shape: tuple[int, int]
    seconds: float
    compilation_count: int
    allocated_bytes: int


def fit_shapes(model_name: str, largest_shape: tuple[int, int], shape_count: int) -> Iterator[ShapeResult]:
    """Fit the estimator at its defaults on `largest_shape`, and then on smaller shapes in random order."""
    rng = np.random.default_rng(0)
    fractions = np.linspace(_MIN_SHAPE_FRACTION, 1, shape_count)[:-1]
    sizes = [[size, *np.rint(size * rng.permutation(fractions)).astype(int).tolist()] for size in largest_shape]
    compilations = count_compilations()

    def time_fit(shape: tuple[int, int]) -> float:
        X, y = simulate_regression(*shape)
        return time_call(lambda: getattr(estimators, model_name)().fit(X, y))[1]

    for shape in zip(*sizes, strict=True):
        previous_count = len(compilations)
        seconds = time_fit(shape)
        yield ShapeResult(shape, seconds, len(compilations) - previous_count, read_allocated_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_shapes", description=__doc__)
    parser.add_argument("--model", choices=MODEL_NAMES, default="Lasso", help="default: Lasso")
    parser.add_argument("--shape", type=int, nargs=2, default=(200, 5000), metavar=("N", "P"), help="the largest")
    parser.add_argument("--count", type=int, default=20, help="the number of shapes; default: 20")
    arguments = parser.parse_args()
    os.environ["PROXJAX_CACHE_DIR"] = ""
    print(HEADER, flush=True)
    for shape, seconds, compilation_count, allocated_bytes in fit_shapes(
        arguments.model, arguments.shape, arguments.count
    ):
        cells = [
            " × ".join(map(str, shape)),
            format_duration(seconds),
            str(compilation_count),
            f"{allocated_bytes / 1e6:.0f} MB",
        ]
        print(format_cells(cells), flush=True)


if __name__ == "__main__":
    main()
