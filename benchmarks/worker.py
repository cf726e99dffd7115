"""A solver in a subprocess, which can use another interpreter and be terminated on a timeout.

`Worker` is the client and `WorkerSession` the server. They exchange pickles over standard input and output.
"""

import contextlib
import dataclasses
import importlib
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.problem import Batch, Fit, Problem, Regression, Timing
from benchmarks.solvers import Solver

# The newest protocol in which NumPy 1 reads NumPy 2's arrays.
_PICKLE_PROTOCOL = 4
# How often a call that has exceeded its timeout in CPU time is checked for its wall time.
_TIMEOUT_POLL_SECONDS = 0.02


class SolverTimeoutError(BaseException):
    """A call exceeded its timeout. It is not an `Exception`, which a solver might catch."""


class SolverError(Exception):
    """A solver could not be imported, or raised an exception."""


def _send_message(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, _PICKLE_PROTOCOL)
    stream.flush()


class Worker:
    """A subprocess that runs a `WorkerSession`."""

    def __init__(self, python: str) -> None:
        self._process = subprocess.Popen(
            [python, "-m", "benchmarks.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[1],
            env=os.environ | {"JAX_ENABLE_X64": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call_method(self, method: str, *args: object) -> Any:
        """Call a method of the `WorkerSession`, and return its result."""
        try:
            _send_message(self._process.stdin, (method, args))
            error_message, result = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            exit_status = self._process.wait()
            if exit_status == -signal.SIGVTALRM:
                raise SolverTimeoutError from None
            raise SolverError(f"exit status {exit_status}") from None
        if error_message == SolverTimeoutError.__name__:
            raise SolverTimeoutError
        if error_message:
            raise SolverError(error_message)
        return result

    def close(self) -> None:
        self._process.communicate()


def _read_clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def _solve_sequentially(
    solve: Callable[[Regression, float], Fit], problems: list[Regression], tol: float
) -> Fit | Callable[[], Fit]:
    """Solve each of `problems`, and stack the fits outside the timed section."""
    fits = [solve(problem, tol) for problem in problems]

    def stack_fits() -> Fit:
        return Fit(np.vstack([fit.coef.toarray() if hasattr(fit.coef, "toarray") else fit.coef for fit in fits]))

    if fits[0].timing:
        return stack_fits()._replace(timing=Timing(*np.sum([fit.timing for fit in fits], axis=0)))
    return stack_fits


def _convert_problem(problem: Problem, solver: Solver) -> Problem | list[Regression]:
    """Return `problem` with the memory layout and on the device that `solver` expects."""
    if solver.on_device:
        X, y, held_out = importlib.import_module("jax").device_put((problem.X, problem.y, problem.held_out))
        return dataclasses.replace(problem, X=X, y=y, held_out=held_out)
    if isinstance(problem, Regression):
        return problem.copy_with_order(solver.order)
    if isinstance(problem, Batch) and not solver.is_batched:
        return problem.split_problems(solver.order)
    return problem


@contextlib.contextmanager
def _limit_time(timeout: float, kill_timeout: float) -> Iterator[None]:
    """Raise once the CPU time and the wall time both exceed `timeout`, which keeps the process and its compiled code.

    Native code cannot raise, so SIGVTALRM terminates the process after `kill_timeout` seconds of CPU time.
    """
    deadline = time.perf_counter() + timeout

    def raise_after_deadline(*_: object) -> None:
        if time.perf_counter() > deadline:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise SolverTimeoutError

    signal.signal(signal.SIGPROF, raise_after_deadline)
    signal.setitimer(signal.ITIMER_PROF, timeout, _TIMEOUT_POLL_SECONDS)
    signal.setitimer(signal.ITIMER_VIRTUAL, kill_timeout)
    try:
        yield
    except SystemError as error:
        # Numba wraps an exception that a signal handler raises while it converts a result.
        if time.perf_counter() > deadline:
            raise SolverTimeoutError from error
        raise
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


class WorkerSession:
    """The state of a worker process: one problem, and its copy for each solver."""

    def load_problem(self, problem: Problem | None) -> None:
        """Replace the problem. None releases its memory."""
        self._problem = problem
        self._converted_problems: dict[Solver, Problem | list[Regression]] = {}
        if "jax" in sys.modules:
            sys.modules["jax"].clear_caches()

    def _run_solver(
        self, solver: Solver, tol: float | None, timeouts: tuple[float, float], call_count: int
    ) -> tuple[Fit | Callable[[], Fit], list[Timing]]:
        """Return the last result and the timing of each of `call_count` calls."""
        solve = getattr(importlib.import_module(f"benchmarks.solvers.{solver.module}"), solver.function)
        if solver not in self._converted_problems:
            self._converted_problems[solver] = _convert_problem(self._problem, solver)
        problem = self._converted_problems[solver]
        timings = []
        with threadpool_limits(solver.thread_count):
            for _ in range(call_count):
                with _limit_time(*timeouts):
                    start_clocks = _read_clocks()
                    result = (
                        _solve_sequentially(solve, problem, tol) if isinstance(problem, list) else solve(problem, tol)
                    )
                    timing = Timing(*(_read_clocks() - start_clocks))
                timings.append(getattr(result, "timing", None) or timing)
        return result, timings

    def fit_problem(self, solver: Solver, tol: float | None, timeouts: tuple[float, float]) -> Fit:
        """Return the fit of one call, with its timing."""
        result, (timing,) = self._run_solver(solver, tol, timeouts, 1)
        fit = result() if callable(result) else result
        return fit._replace(timing=timing)

    def time_solver(
        self, solver: Solver, tol: float | None, timeouts: tuple[float, float], call_count: int
    ) -> list[Timing]:
        """Return the timings of `call_count` calls, without the postprocessing of their results."""
        return self._run_solver(solver, tol, timeouts, call_count)[1]


def _serve_requests() -> None:
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The output of a solver must not mix with the responses.
    warnings.simplefilter("ignore")  # The accuracy is recomputed, so convergence warnings add nothing.
    session = WorkerSession()
    while sys.stdin.buffer.peek(1):
        method, args = pickle.load(sys.stdin.buffer)
        try:
            result = getattr(session, method)(*args)
            _send_message(responses, (None, result))
        except SolverTimeoutError:
            _send_message(responses, (SolverTimeoutError.__name__, None))
        except Exception as error:
            _send_message(responses, (f"{type(error).__name__}: {error}", None))


if __name__ == "__main__":
    _serve_requests()
