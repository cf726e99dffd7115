"""adelie: block coordinate descent in C++. It needs NumPy 1, so it runs in an environment of its own."""

import os
from collections.abc import Callable
from dataclasses import replace

import adelie
import numpy as np
from scipy import sparse

from benchmarks.problem import Fit, Regression

# Below about this many entries of X, more threads slow it down.
_MIN_THREADED_ENTRIES = 4_000_000


def _build_family(problem: Regression) -> object:
    y = problem.y
    if problem.family == "cox":
        return adelie.glm.cox(np.zeros(len(y)), problem.times, y, tie_method="breslow")
    families = {"gaussian": adelie.glm.gaussian, "logistic": adelie.glm.binomial, "poisson": adelie.glm.poisson}
    return adelie.glm.multigaussian(y) if y.ndim == 2 else families[problem.family](y)


def _build_arguments(problem: Regression, tol: float) -> dict[str, object]:
    X = problem.X
    thread_count = os.cpu_count() if X.size > _MIN_THREADED_ENTRIES else 1
    groups = np.arange(0, X.shape[1], problem.group_size)
    return {
        "X": (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(X, n_threads=thread_count),
        "glm": _build_family(problem),
        "groups": groups,
        "penalty": np.ones(len(groups)),
        "alpha": problem.l1_ratio,
        "intercept": problem.intercept,
        "tol": tol,
        "irls_tol": tol,
        "max_iters": 10_000_000,
        "n_threads": thread_count,
        "early_exit": False,
        "progress_bar": False,
    }


def solve_regression(problem: Regression, tol: float) -> Fit:
    # Its loss is divided by the number of responses too.
    state = adelie.grpnet(lmda_path=problem.lams / problem.y.size, **_build_arguments(problem, tol))
    return Fit(state.betas, state.intercepts if problem.intercept else 0.0)


def cross_validate(problem: Regression, tol: float) -> Callable[[], Fit]:
    """adelie draws its own folds, and does not refit."""
    grid = {"min_ratio": problem.lams[-1] / problem.lams[0], "lmda_path_size": len(problem.lams)}
    best_index = adelie.cv_grpnet(n_folds=problem.n_folds, seed=0, **grid, **_build_arguments(problem, tol)).best_idx
    solve_regression(replace(problem, lams=problem.lams[: best_index + 1]), tol)
    return lambda: solve_regression(problem, tol)
