"""Time composite problems at equal objective, which NumPy recomputes, and print a Markdown table.

Each solver runs at its loosest tolerance, or its fewest iterations, that reaches the job's relative error. The optimum
is the lowest objective of an accurate baseline and of proxjax at its defaults. A time includes building the problem.
"""

import argparse
import contextlib
import math
import os
import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple

import jax

from benchmarks.composite_jobs import JOB_BUILDERS, Job, Solver
from benchmarks.measure import time_call
from benchmarks.problem import Array
from benchmarks.report import format_cells, format_duration, format_speedup
from proxjax.utils.compilation_cache import release_programs

HEADER = "| Job | Solver | Setting | Warm | First call | Error | proxjax's speedup |\n|---|---|--:|--:|--:|--:|--:|"
_PROXJAX_TOLERANCES = tuple(mantissa * 10.0**-exponent for exponent in range(1, 10) for mantissa in (3, 1))
_MAX_ITERATION_COUNT = 8192
_INITIAL_ITERATION_COUNT = 128
# The search for an iteration count stops within this factor of the smallest.
_ITERATION_COUNT_RESOLUTION = 1.1
# A call is repeated until it has this many timings, or until they sum to this time.
_MAX_TIMING_COUNT = 7
_TIMING_BUDGET_SECONDS = 3.0


class Run(NamedTuple):
    """The objective that one setting of a solver reaches, and the duration of each call with it."""

    objective: float
    seconds: list[float]


class _TargetReachedError(Exception):
    """Ends a monitored call."""


class Runner:
    """Calls one solver, and keeps each run so that no slow call is repeated."""

    def __init__(self, job: Job, solver: Solver) -> None:
        self.solver = solver
        self._compute_objective = job.compute_objective
        self._runs: dict[float | None, Run] = {}

    def get_run(self, setting: float | None) -> Run:
        """Return the run with `setting`, and make it if it is new."""
        if setting not in self._runs:
            x, seconds = time_call(lambda: self.solver.solve(setting))
            self._runs[setting] = Run(float(self._compute_objective(x)), [seconds])
        return self._runs[setting]

    def measure_seconds(self, setting: float | None) -> float:
        """Return the median duration of a call with `setting`."""
        seconds = self.get_run(setting).seconds
        while len(seconds) < _MAX_TIMING_COUNT and sum(seconds) < _TIMING_BUDGET_SECONDS:
            seconds.append(time_call(lambda: self.solver.solve(setting))[1])
        return statistics.median(seconds)

    def find_setting(self, target: float) -> float | None:
        """Return the cheapest setting whose objective is at most `target`, or else the most accurate one."""

        def is_accurate(setting: float | None) -> bool:
            return self.get_run(setting).objective <= target

        if self.solver.tolerances:
            return next(filter(is_accurate, self.solver.tolerances), self.solver.tolerances[-1])
        return self._count_iterations(target) if self.solver.has_callback else _search_iteration_count(is_accurate)

    def _count_iterations(self, target: float) -> int:
        objectives = []

        def record_objective(x: Array) -> None:
            objectives.append(self._compute_objective(x))
            if objectives[-1] <= target:
                raise _TargetReachedError

        with contextlib.suppress(_TargetReachedError):
            self.solver.solve(_MAX_ITERATION_COUNT, callback=record_objective)
        return len(objectives)


def _search_iteration_count(is_accurate: Callable[[int], bool]) -> int:
    """Double the count until it is accurate, and then bisect."""
    lower, upper = 1, _INITIAL_ITERATION_COUNT
    while not is_accurate(upper):
        if upper >= _MAX_ITERATION_COUNT:
            return upper
        lower, upper = upper, 2 * upper
    while upper > _ITERATION_COUNT_RESOLUTION * lower + 1:
        middle = (lower + upper) // 2
        lower, upper = (lower, middle) if is_accurate(middle) else (middle, upper)
    return upper


def _format_setting(solver: Solver, setting: float | None) -> str:
    if setting is None:
        return "default"
    return f"tol={setting:.0e}" if solver.tolerances else f"{setting} iterations"


def run_job(name: str, job: Job, includes_defaults: bool) -> bool:
    """Print the rows of one job, and return whether proxjax reaches its error, at the defaults too."""
    runner = Runner(job, Solver("proxjax", job.solve, _PROXJAX_TOLERANCES))
    baselines = [Runner(job, solver) for solver in job.baselines]
    if job.solve_accurately is None:
        optimum = min(baseline.get_run(None).objective for baseline in baselines)
    else:
        optimum = job.compute_objective(job.solve_accurately())
    job.solve(_PROXJAX_TOLERANCES[0])  # All tolerances share the program that this call compiles.
    if includes_defaults:
        optimum = min(optimum, runner.get_run(None).objective)
    target = optimum + job.max_error * abs(optimum)
    setting = runner.find_setting(target)
    is_accurate = runner.get_run(setting).objective <= target
    proxjax_seconds = runner.measure_seconds(setting) if is_accurate else math.nan
    jax.clear_caches()
    release_programs()
    _, first_call_seconds = time_call(lambda: job.solve(setting))

    def print_row(solver_runner: Runner, setting: float | None, first_call_seconds: float | None = None) -> None:
        seconds = solver_runner.measure_seconds(setting)
        objective = solver_runner.get_run(setting).objective
        speedup = "" if solver_runner is runner or not is_accurate else format_speedup(seconds / proxjax_seconds)
        cells = [name, solver_runner.solver.name, _format_setting(solver_runner.solver, setting)]
        cells += [format_duration(seconds), format_duration(first_call_seconds)]
        cells += [f"{(objective - optimum) / abs(optimum):.1e}", speedup if objective <= target else "inaccurate"]
        print(format_cells(cells), flush=True)

    print_row(runner, setting, first_call_seconds)
    if includes_defaults:
        print_row(runner, None)
    for baseline in baselines:
        print_row(baseline, baseline.find_setting(target))
    return is_accurate and (not includes_defaults or runner.get_run(None).objective <= target)


def main() -> int:
    """Run the jobs, and return the exit status: 1 if proxjax missed an accuracy, and otherwise 0."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.composite", description=__doc__)
    job_names = list(JOB_BUILDERS)
    parser.add_argument("--only", nargs="+", choices=job_names, default=job_names, metavar="JOB", help="%(choices)s")
    parser.add_argument("--size", type=int, help="the side of an image, the length of a signal or the number of rows")
    parser.add_argument("--skip-defaults", action="store_true", help="omit proxjax at its default tolerance")
    arguments = parser.parse_args()
    options = {} if arguments.size is None else {"size": arguments.size}
    # A first call must compile.
    os.environ["PROXJAX_CACHE_DIR"] = ""
    jax.config.update("jax_enable_compilation_cache", False)
    print(HEADER, flush=True)
    results = [run_job(name, JOB_BUILDERS[name](**options), not arguments.skip_defaults) for name in arguments.only]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
