"""Time whole processes at each library's defaults, with an empty and a filled disk cache, on random shapes."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import time_call
from benchmarks.report import format_cells, format_duration

HEADER = (
    "| Job | Library | Whole process | Range | The call alone | Compilations | Time over scikit-learn's |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)
_ROOT_DIRECTORY = Path(__file__).parents[1]
# Each run draws n and p within this fraction of the job's.
_SHAPE_VARIATION = 0.1
_BASELINE = "scikit-learn"
_BASELINE_MODULE_NAME = "sklearn.linear_model"
_WARM_UP_SHAPE = (20, 4)


class ProcessJob(NamedTuple):
    """A class or function of a module of proxjax, the shape of its data, and whether scikit-learn has it too."""

    module_name: str
    name: str
    shape: tuple[int, int]
    has_baseline: bool = True


class ProcessTiming(NamedTuple):
    process_seconds: float
    call_seconds: float
    compilation_count: int


JOBS = {
    "LassoCV/200x5000": ProcessJob("proxjax.estimators", "LassoCV", (200, 5000)),
    "Lasso/200x5000": ProcessJob("proxjax.estimators", "Lasso", (200, 5000)),
    "Lasso/442x10": ProcessJob("proxjax.estimators", "Lasso", (442, 10)),
    "differential_network/p100": ProcessJob("proxjax.networks", "differential_network", (500, 100), has_baseline=False),
}


def _time_process(module_name: str, name: str, shape: Sequence[int], cache_directory: str = "") -> ProcessTiming:
    command = [sys.executable, "-m", "benchmarks.user_script", module_name, name, *map(str, shape)]
    environment = {variable: value for variable, value in os.environ.items() if not variable.startswith("JAX_")}
    # The untimed first runs write the bytecode that an installation by pip has. Without it, imports take far longer.
    environment |= {"PROXJAX_CACHE_DIR": cache_directory, "PYTHONDONTWRITEBYTECODE": ""}
    process, seconds = time_call(
        lambda: subprocess.run(command, cwd=_ROOT_DIRECTORY, env=environment, capture_output=True, text=True)
    )
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} exited with status {process.returncode}:\n{process.stderr}")
    call_seconds, compilation_count = process.stdout.split()
    return ProcessTiming(seconds, float(call_seconds), int(compilation_count))


def _draw_shapes(shape: tuple[int, int], count: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Return `count` shapes near `shape`, whose numbers of rows differ from its own and from one another."""
    n, p = shape
    row_counts = np.arange(round(n * (1 - _SHAPE_VARIATION)), round(n * (1 + _SHAPE_VARIATION)) + 1)
    rows = rng.choice(row_counts[row_counts != n], count, replace=False)
    columns = np.rint(p * rng.uniform(1 - _SHAPE_VARIATION, 1 + _SHAPE_VARIATION, count)).astype(int)
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


def measure_job(job: ProcessJob, run_count: int, rng: np.random.Generator) -> dict[str, list[ProcessTiming]]:
    """Return the timings of each configuration. A run times all of them on one new shape."""
    timings: dict[str, list[ProcessTiming]] = {"proxjax, empty cache": [], "proxjax, filled cache": [], _BASELINE: []}
    empty_timings, filled_timings, baseline_timings = timings.values()
    with tempfile.TemporaryDirectory() as filled_directory:
        _time_process(job.module_name, job.name, job.shape, filled_directory)
        if job.has_baseline:
            _time_process(_BASELINE_MODULE_NAME, job.name, _WARM_UP_SHAPE)
        for shape in _draw_shapes(job.shape, run_count, rng):
            with tempfile.TemporaryDirectory() as empty_directory:
                empty_timings.append(_time_process(job.module_name, job.name, shape, empty_directory))
            filled_timings.append(_time_process(job.module_name, job.name, shape, filled_directory))
            if job.has_baseline:
                baseline_timings.append(_time_process(_BASELINE_MODULE_NAME, job.name, shape))
    return {label: runs for label, runs in timings.items() if runs}


def format_rows(job_name: str, timings: dict[str, list[ProcessTiming]]) -> list[str]:
    """Return one line for each configuration. A ratio is the median over the runs, each on its own shape."""
    lines = []
    for label, runs in timings.items():
        process_seconds, call_seconds, compilation_counts = zip(*runs, strict=True)
        baseline_seconds = [run.process_seconds for run in timings.get(_BASELINE, [])]
        cells = [
            job_name,
            label,
            format_duration(statistics.median(process_seconds)),
            f"{format_duration(min(process_seconds))} to {format_duration(max(process_seconds))}",
            format_duration(statistics.median(call_seconds)),
            "" if label == _BASELINE else ", ".join(map(str, compilation_counts)),
            f"{np.median(np.divide(process_seconds, baseline_seconds)):.2f}" if baseline_seconds else "",
        ]
        lines.append(format_cells(cells))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fresh_process", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 21), metavar="COUNT", help="default: 3")
    parser.add_argument("--seed", type=int, help="the seed of the shapes, which are otherwise new each time")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    print(HEADER, flush=True)
    for name in arguments.only:
        print(*format_rows(name, measure_job(JOBS[name], arguments.runs, rng)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
