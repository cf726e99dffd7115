"""Find the loosest tolerance at which a solver reaches the required accuracy, and time it there."""

import contextlib
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.jobs import Job
from benchmarks.problem import Problem, Timing
from benchmarks.solvers import Role, Solver
from benchmarks.worker import SolverError, SolverTimeoutError, Worker

TOLERANCE_GRID = [float(f"{digit}e-{exponent}") for exponent in range(1, 25) for digit in (5, 2, 1)]
_GRID_POINTS_PER_DECADE = 3
# One search step covers at most two decades of error, because a far too tight tolerance can take minutes.
_MAX_INDEX_STEP = 6

FAR_SLOWER_RATIO = 2
"""A baseline that is this many times slower than the fastest cannot become the fastest through noise."""

# A call times out at this multiple of the fastest baseline. Its tolerance may be tighter than it needs to be.
_TIMEOUT_RATIO = 4
# Shorter timeouts would end calls that only load code or fill caches.
_MIN_TIMEOUT_SECONDS = 0.25
# A call that is still in native code this long after its timeout is terminated. A restart takes about as long.
_RESTART_SECONDS = 1.5
_COMPILE_TIMEOUT_SECONDS = 90
# A baseline compiles in a call at this tolerance, which is quick and still reaches its inner loops.
_WARM_UP_TOL = 1e-3
# A solver gets this many repetitions, or fewer once its calls have taken this long.
MAX_REPETITION_COUNT = 3
_MAX_REPEATED_SECONDS = 3
# A repetition consists of warm calls for about this long, and of at most this many.
_REPETITION_SECONDS = 0.12
_MAX_CALLS_PER_REPETITION = 21
# The threads of OpenBLAS and OpenMP spin for about 0.1 s after a call.
_SPIN_SECONDS = 0.12


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """Call `function` in this process, and return its result and the elapsed seconds."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


@dataclass
class Row:
    """The result of one solver on one job. The fields are the keys of the JSON output, and times are in seconds.

    Attributes:
        outcome: After "far slower" and "timeout", `warm` is a lower bound.
        tol: The loosest tolerance that reached the required accuracy.
        warm: The wall time of a warm call.
        first: The wall time of the first call.
        cpu: The CPU time of a warm call, which other load on the machine affects less.
        error: The recomputed error.
        ratio: The speedup over the fastest baseline.
    """

    job: str
    solver: str
    role: Role
    outcome: Literal["timed", "inaccurate", "far slower", "timeout", "skipped", "failed"] = "timed"
    tol: float | None = None
    warm: float | None = None
    first: float | None = None
    cpu: float | None = None
    error: float | None = None
    ratio: float | None = None
    note: str = ""

    @property
    def cost(self) -> float:
        """The smaller of the wall time, which other load inflates, and the CPU time, which threads inflate."""
        return min(self.warm or 0, self.cpu or 0)


def _compute_median(timings: list[Timing]) -> Timing:
    return Timing(*(statistics.median(column) for column in zip(*timings, strict=True)))


class Trial:
    """The calls of one solver on one job. `best_cost` is the `Row.cost` of the fastest baseline so far."""

    def __init__(self, job: Job, problem: Problem, solver: Solver, worker: Worker, best_cost: float) -> None:
        self.job = job
        self.problem = problem
        self.solver = solver
        self.worker = worker
        self.row = Row(job.name, solver.name, solver.role)
        self._best_cost = best_cost if solver.role == "baseline" else math.inf
        self._is_compiled = not solver.compiles
        self._repetitions: list[Timing] = []

    @property
    def _is_far_slower(self) -> bool:
        return self.row.cost > FAR_SLOWER_RATIO * self._best_cost

    @property
    def _timeouts(self) -> tuple[float, float]:
        """The times at which a call raises, and at which its process is terminated."""
        timeout = min(self.job.timeout, max(_TIMEOUT_RATIO * self._best_cost, _MIN_TIMEOUT_SECONDS))
        # proxjax may compile in any call: another tolerance can need another capacity.
        if not self._is_compiled or self.solver.role == "proxjax":
            timeout += _COMPILE_TIMEOUT_SECONDS
        restart_seconds = _COMPILE_TIMEOUT_SECONDS if self.solver.compiles else _RESTART_SECONDS
        thread_count = os.cpu_count() if self.solver.is_multithreaded else 1
        return timeout, timeout * thread_count + restart_seconds

    def _record_timing(self, timing: Timing | None) -> None:
        self.row.warm = timing and timing.wall
        self.row.cpu = timing and timing.cpu

    def _call_solver(self, tol: float | None) -> tuple[float | None, Timing]:
        """Return the error and the timing of one call."""
        if (self.row.warm or 0) > _REPETITION_SECONDS:
            time.sleep(_SPIN_SECONDS)
        fit = self.worker.call_method("fit_problem", self.solver, tol, self._timeouts)
        self.row.first = self.row.first or fit.timing.wall
        self._is_compiled = True
        if self.solver.role == "lower bound":
            return None, fit.timing
        with np.errstate(all="ignore"):
            error = float(self.job.compute_error(self.problem, fit))
        return math.inf if math.isnan(error) else error, fit.timing

    def _estimate_index_step(self, error: float) -> int:
        """Estimate the distance on the grid to the tolerance that just reaches the required accuracy."""
        distance = _GRID_POINTS_PER_DECADE * math.log10(max(error, 1e-300) / self.job.max_error)
        return round(self.solver.tol_exponent * np.clip(distance, -_MAX_INDEX_STEP, _MAX_INDEX_STEP))

    def _search_tolerance(self, initial_tol: float, accept_first: bool) -> None:
        """Bracket the loosest accurate tolerance on the grid. With `accept_first`, stop at any accurate one."""
        row = self.row
        index = TOLERANCE_GRID.index(initial_tol)
        inaccurate_index = -1
        accurate_index = len(TOLERANCE_GRID)
        while accurate_index - inaccurate_index > 1:
            error, timing = self._call_solver(TOLERANCE_GRID[index])
            is_accurate = error <= self.job.max_error
            if is_accurate or row.tol is None:
                row.error = error
                self._record_timing(timing)
            if is_accurate:
                accurate_index = index
                row.tol = TOLERANCE_GRID[index]
                # A tolerance ten times looser does not halve the time.
                if accept_first or (self._is_far_slower and error > self.job.max_error / 10):
                    return
            else:
                inaccurate_index = index
                if row.tol is None and self._is_far_slower:
                    row.outcome = "far slower"
                    return
            index += self._estimate_index_step(error)
            index = min(max(index, inaccurate_index + 1), accurate_index - 1)
        if row.tol is None:
            row.outcome = "inaccurate"

    def _time_calls(self, call_count: int) -> Timing:
        """Return the median timing of `call_count` calls."""
        timings = self.worker.call_method("time_solver", self.solver, self.row.tol, self._timeouts, call_count)
        return _compute_median(timings)

    def _time_first_repetition(self) -> None:
        """Time the solver once. A slow call of the search is reused, unless it may have compiled."""
        if self.solver.compiles and (self.solver.role == "proxjax" or self._best_cost == math.inf):
            self._record_timing(self._time_calls(1))
        if self.row.warm > _REPETITION_SECONDS:
            self._repetitions.append(Timing(self.row.warm, self.row.cpu))
        else:
            self.run_repetition()

    def run_repetition(self) -> None:
        """Time the solver again if it needs another repetition, and record the median over its repetitions."""
        total_seconds = sum(timing.wall for timing in self._repetitions)
        if len(self._repetitions) < MAX_REPETITION_COUNT and total_seconds < _MAX_REPEATED_SECONDS:
            time.sleep(_SPIN_SECONDS)
            call_count = min(math.ceil(_REPETITION_SECONDS / (self.row.warm or 1e-9)), _MAX_CALLS_PER_REPETITION)
            with self._record_failure():
                self._repetitions.append(self._time_calls(call_count))
                self._record_timing(_compute_median(self._repetitions))

    @contextlib.contextmanager
    def _record_failure(self) -> Iterator[None]:
        try:
            yield
        except SolverTimeoutError:
            self.row.outcome = "timeout"
            timeout, _ = self._timeouts
            self._record_timing(Timing(timeout, timeout))
        except SolverError as error:
            self.row.outcome = "failed"
            self.row.note = str(error)
            self._record_timing(None)

    def run(self, cached_tol: float | None) -> Row:
        """Search the tolerance and time the solver. For proxjax, which changes, `cached_tol` only starts the search."""
        row = self.row
        solver = self.solver
        with self._record_failure():
            if solver.compiles and solver.role == "baseline":
                self._call_solver(_WARM_UP_TOL)
            if solver.uses_defaults or solver.role == "lower bound":
                row.error, timing = self._call_solver(None)
                self._record_timing(timing)
            elif solver.initial_tol is None:
                self._search_tolerance(self.job.max_error, accept_first=True)
            else:
                accept_first = bool(cached_tol) and solver.role == "baseline"
                self._search_tolerance(cached_tol or solver.initial_tol, accept_first)
            if row.outcome == "timed":
                self._time_first_repetition()
        return row
