"""Time the cases that are too large for the baselines on JAX's default device, and print a Markdown table."""

import argparse
import dataclasses
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from benchmarks import accuracy, data
from benchmarks.measure import time_call
from benchmarks.problem import Fit, Network, Problem
from benchmarks.report import format_duration
from benchmarks.solvers import proxjax

HEADER = "| Job | First call | From NumPy | On the device | One read | Accuracy |\n|---|--:|--:|--:|--:|--:|"
_TOL = 1e-7
_MAX_ERROR = 1e-6
_CALL_COUNT = 3


class Case(NamedTuple):
    """A problem, its solver, the function that recomputes the error, and the names of its large arrays."""

    build_problem: Callable[[], Problem]
    solve: Callable[..., Fit]
    compute_error: Callable[..., float]
    array_names: tuple[str, ...]


def _build_path_problem(n: int, p: int) -> Problem:
    return data.build_regression(data.make_large_gaussian_data(n, p, n // 50), 0.01, path=True)


def _build_network_case(p: int) -> Case:
    def build_problem() -> Network:
        return Network(*data.make_paired_factors(500, p, 50), lam=0.45, factored=True)

    return Case(build_problem, proxjax.solve_factored_network, accuracy.compute_network_violation, ("first", "second"))


CASES = {
    "lasso-path/10000x200000": Case(
        partial(_build_path_problem, 10_000, 200_000), proxjax.solve_regression, accuracy.compute_duality_gap, ("X",)
    ),
    "vmap/10000x50x100": Case(
        partial(data.build_batch, 10_000, 50, 100, 0.2), proxjax.solve_batch, accuracy.compute_batch_gap, ("X", "y")
    ),
    "network/p20000": _build_network_case(20_000),
    "network/p50000": _build_network_case(50_000),
}


def _time_warm_call(function: Callable[[], object]) -> float:
    """Return the median time of a few calls, which excludes one that compiles."""
    return statistics.median(time_call(lambda: jax.block_until_ready(function()))[1] for _ in range(_CALL_COUNT))


def measure_case(case: Case) -> tuple[list[float], float]:
    """Return the times in the order of `HEADER`, and the recomputed error."""
    problem = case.build_problem()
    fit, first_call_seconds = time_call(lambda: case.solve(problem, _TOL))
    host_seconds = _time_warm_call(lambda: case.solve(problem, _TOL))
    host_arrays = {name: getattr(problem, name) for name in case.array_names}
    arrays = jax.block_until_ready(jax.device_put(host_arrays))
    device_seconds = _time_warm_call(lambda: case.solve(dataclasses.replace(problem, **arrays), _TOL))
    read_seconds = _time_warm_call(lambda: jax.tree.map(jnp.sum, arrays))
    return [first_call_seconds, host_seconds, device_seconds, read_seconds], case.compute_error(problem, fit)


def main() -> int:
    """Run the cases, and return the exit status: 1 if any missed its accuracy, and otherwise 0."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="JOB", help=", ".join(CASES))
    names = parser.parse_args().only
    errors = []
    jax.config.update("jax_enable_x64", True)
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}\n\n{HEADER}", flush=True)
    for name in names:
        times, error = measure_case(CASES[name])
        errors.append(error)
        print(f"| {name} | {' | '.join(map(format_duration, times))} | {error:.1e} |", flush=True)
    return int(not all(error <= _MAX_ERROR for error in errors))


if __name__ == "__main__":
    sys.exit(main())
