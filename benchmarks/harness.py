"""Run jobs: manage the workers, cache tolerances, and compare each solver with the fastest baseline."""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from benchmarks.jobs import Job
from benchmarks.measure import FAR_SLOWER_RATIO, MAX_REPETITION_COUNT, Row, Trial
from benchmarks.report import format_speedup
from benchmarks.solvers import Solver
from benchmarks.worker import Worker

# A far slower baseline is skipped in later runs only if that saves this much time.
_MIN_SKIP_SAVING_SECONDS = 0.5
# Baselines within this factor of the fastest are timed again, interleaved with proxjax.
_COMPETITIVE_RATIO = 1.7
# The resolution of R's CPU clock.
_MIN_COST_SECONDS = 1e-3


class Harness:
    """A context manager that runs jobs, and closes its workers on exit.

    Args:
        adelie_python: The interpreter of adelie's environment.
        tolerance_file: A JSON file that caches, for each job and solver, the tolerance or the reason to skip it.
    """

    def __init__(self, adelie_python: str | None = None, tolerance_file: Path | None = None) -> None:
        self._adelie_python = adelie_python
        self._tolerance_file = tolerance_file
        self._workers: dict[str, Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def _get_worker(self, solver: Solver) -> Worker:
        if solver.module not in self._workers or not self._workers[solver.module].is_alive:
            python = self._adelie_python if solver.module == "adelie" and self._adelie_python else sys.executable
            self._workers[solver.module] = Worker(python)
        return self._workers[solver.module]

    def _read_cache(self) -> dict[str, dict[str, float | str]]:
        if self._tolerance_file is None or not self._tolerance_file.exists():
            return {}
        return json.loads(self._tolerance_file.read_text())

    def _cache_tolerances(self, job: Job, rows: list[Row]) -> None:
        if self._tolerance_file is None:
            return
        cache = self._read_cache()
        entries = cache.setdefault(job.name, {})
        best_cost = _get_best_cost(rows)
        for row in rows:
            slowdown = row.cost / best_cost
            total_seconds = row.cost + (row.first or 0)
            if row.role == "baseline" and row.outcome == "inaccurate":
                entries[row.solver] = "never accurate enough"
            elif row.role == "baseline" and slowdown > FAR_SLOWER_RATIO and total_seconds > _MIN_SKIP_SAVING_SECONDS:
                entries[row.solver] = f"at least {math.floor(slowdown)}× slower than the fastest baseline"
            elif row.tol is not None:
                entries[row.solver] = row.tol
        self._tolerance_file.write_text(json.dumps(cache, indent=1, ensure_ascii=False) + "\n")

    def _get_tolerance_or_skip_reason(self, job: Job, solver: Solver) -> float | str | None:
        if solver.module == "adelie" and not self._adelie_python:
            return "needs --adelie"
        return self._read_cache().get(job.name, {}).get(solver.name)

    def run_job(self, job: Job, solvers: Sequence[Solver]) -> list[Row]:
        """Return one row for each of `solvers`."""
        problem = job.build_problem()
        rows = []
        trials = []
        loaded_workers = set()
        for solver in solvers:
            cached = self._get_tolerance_or_skip_reason(job, solver)
            if isinstance(cached, str):
                rows.append(Row(job.name, solver.name, solver.role, outcome="skipped", note=cached))
                continue
            worker = self._get_worker(solver)
            if worker not in loaded_workers:
                worker.call_method("load_problem", problem)
                loaded_workers.add(worker)
            trial = Trial(job, problem, solver, worker, _get_best_cost(rows))
            trials.append(trial)
            rows.append(trial.run(cached))
            self._cache_tolerances(job, rows)
        _run_interleaved(trials)
        for worker in loaded_workers:
            if worker.is_alive:
                worker.call_method("load_problem", None)
        _set_speedups(rows)
        return rows


def _run_interleaved(trials: list[Trial]) -> None:
    """Time proxjax and the competitive baselines alternately, so that drift in machine speed affects all equally."""
    if len({trial.row.role for trial in trials}) == 1:
        return
    for _ in range(MAX_REPETITION_COUNT - 1):
        timed_trials = [trial for trial in trials if trial.row.outcome == "timed" and trial.worker.is_alive]
        best_seconds = min((trial.row.warm for trial in timed_trials if trial.row.role == "baseline"), default=0)
        for trial in timed_trials:
            is_competitive = trial.row.role != "baseline" or trial.row.warm <= _COMPETITIVE_RATIO * best_seconds
            if is_competitive and trial.worker.is_alive:
                trial.run_repetition()


def _get_best_cost(rows: list[Row]) -> float:
    """Return the lowest cost among the accurate baselines."""
    accurate_rows = [row for row in rows if row.role == "baseline" and row.outcome == "timed"]
    return min((max(row.cost, _MIN_COST_SECONDS) for row in accurate_rows), default=math.inf)


def _set_speedups(rows: list[Row]) -> None:
    """Set `ratio` of each timed row to its speedup over the fastest baseline, and compare proxjax with references."""
    proxjax_seconds = max((row.warm for row in rows if row.role == "proxjax" and row.outcome == "timed"), default=0)
    for row in rows:
        if row.role == "reference" and row.warm and proxjax_seconds:
            row.note = f"proxjax's speedup over this row is {format_speedup(row.warm / proxjax_seconds)}"
    baselines = [row for row in rows if row.role == "baseline"]
    accurate_baselines = [row for row in baselines if row.outcome == "timed"]
    compared_baselines = accurate_baselines or [row for row in baselines if row.outcome == "timeout"]
    if not compared_baselines:
        return
    best_seconds = min(row.warm for row in compared_baselines)
    for row in rows:
        if row.outcome == "timed" and row.role in ("proxjax", "baseline"):
            row.ratio = best_seconds / row.warm
            row.note = "" if accurate_baselines else "the ratio is a lower bound"
