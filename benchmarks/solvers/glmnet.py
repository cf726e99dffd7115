"""glmnet, in one R process that measures its own time. glmnet.R is the server."""

import functools
import math
import resource
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.problem import Fit, Regression, Timing

# The default of its argument `thresh`.
_DEFAULT_TOL = 1e-7
_TEMP_DIRECTORY = tempfile.TemporaryDirectory()
_R_PROCESS = subprocess.Popen(
    ["Rscript", Path(__file__).with_suffix(".R"), _TEMP_DIRECTORY.name],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
)


def _send_request(request: str) -> list[float]:
    """Return R's response to one line. If R exceeded its CPU time limit, terminate this process as a timeout does."""
    print(request, file=_R_PROCESS.stdin, flush=True)
    response = _R_PROCESS.stdout.readline() if _R_PROCESS.stdout else ""
    if not response:
        if _R_PROCESS.wait() == -signal.SIGXCPU:
            _TEMP_DIRECTORY.cleanup()
            signal.raise_signal(signal.SIGVTALRM)
        raise RuntimeError("R exited. Is its package glmnet installed?")
    return [float(word) for word in response.split()]


@functools.lru_cache(maxsize=1)
def _load_problem(problem: Regression) -> None:
    X = problem.X
    arrays = {"y": problem.response, "lambda": problem.alphas, "fold": problem.folds + 1, "shape": X.shape}
    arrays |= {"values": X.data, "rows": X.indices, "starts": X.indptr} if sparse.issparse(X) else {"values": X}
    for name, array in arrays.items():
        np.asarray(array, float).ravel("F").tofile(Path(_TEMP_DIRECTORY.name, name))
    family = "mgaussian" if problem.penalty == "rows" else problem.family.replace("logistic", "binomial")
    _send_request(f"load {family} {problem.l1_ratio} {problem.intercept} {sparse.issparse(X)} {problem.bound}")


def _run_glmnet(function: str, problem: Regression, tol: float | None) -> Fit:
    _load_problem(problem)
    cpu_time_limit = math.ceil(_send_request("clock")[0] + signal.getitimer(signal.ITIMER_VIRTUAL)[0])
    resource.prlimit(_R_PROCESS.pid, resource.RLIMIT_CPU, (cpu_time_limit, resource.RLIM_INFINITY))
    wall_seconds, cpu_seconds, selected_alpha = _send_request(f"{function} {tol or _DEFAULT_TOL}")
    resource.prlimit(_R_PROCESS.pid, resource.RLIMIT_CPU, (resource.RLIM_INFINITY,) * 2)
    shape = (*problem.y.shape[1:], -1, problem.X.shape[1] + 1)
    values = np.fromfile(Path(_TEMP_DIRECTORY.name, "coef"))
    rows = np.moveaxis(values.reshape(shape), (-2, -1), (0, 1))
    lam = selected_alpha * len(problem.y)
    return Fit(rows[:, 1:], rows[:, 0], lam=lam, timing=Timing(wall_seconds, cpu_seconds))


solve_regression = functools.partial(_run_glmnet, "glmnet")
cross_validate = functools.partial(_run_glmnet, "cv.glmnet")
cross_validate_with_defaults = functools.partial(_run_glmnet, "default.cv.glmnet")
