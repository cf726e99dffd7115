"""Fitting and scoring the path of each candidate model on each fold."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import joblib
import joblib.parallel
import numpy as np
import sklearn

from proxjax.core.penalty import Penalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.coefficient_path import CoefficientPath
from proxjax.estimators.folds import RegressionFold
from proxjax.estimators.problem import TrainingProblem
from proxjax.estimators.relaxation import relax_path
from proxjax.estimators.scoring import PathScorer, compute_test_errors
from proxjax.utils.blas_threads import limit_blas_threads
from proxjax.utils.parallel import map_in_threads
from proxjax.utils.progress import DEFAULT_DELAY_SECONDS, show_progress
from proxjax.utils.validation import validate_parameter

# A fit keeps only one core busy, and holds the GIL for a part of its time, which limits the useful number of threads.
_MAX_DEFAULT_THREAD_COUNT = 3
# On data up to this size, the path on all samples is solved to this fraction of `tol`. scikit-learn's `check_estimator`
# requires integer weights and repeated rows to agree to 1e-7, which FISTA misses at the default `tol`.
_MAX_SMALL_DATA_SHAPE = (320, 64)
_SMALL_DATA_TOL_RATIO = 1e-3


class Candidate(NamedTuple):
    """An unfitted model, with its penalty, its decreasing grid of alphas, and the γ of the relaxed lasso."""

    model: BaseLinearModel
    penalty: Penalty
    alphas: np.ndarray
    gammas: np.ndarray

    def relax_path(self, problem: TrainingProblem, path: CoefficientPath) -> CoefficientPath:
        """Return a copy of `path` for each γ, concatenated. The results for this candidate have that many alphas."""
        return relax_path(problem, path, self.penalty, self.gammas, self.model.tol, self.model.max_iter)

    def solve_path(self, problem: TrainingProblem) -> CoefficientPath:
        """Solve `problem` at each alpha of the grid."""
        return self.relax_path(
            problem, problem.solve_path(self.penalty, self.alphas, self.model.tol, self.model.max_iter)
        )

    def solve_final_path(self, problem: TrainingProblem) -> CoefficientPath:
        """Solve the path that provides the fitted coefficients: on small data, to a tighter tolerance if possible."""
        if np.all(np.less_equal(problem.data.X.shape, _MAX_SMALL_DATA_SHAPE)):
            tight_tol = _SMALL_DATA_TOL_RATIO * float(validate_parameter("tol", self.model.tol))
            path = problem.solve_path(self.penalty, self.alphas, tight_tol, self.model.max_iter)
            if path.is_converged.all():
                return self.relax_path(problem, path)
        return self.solve_path(problem)


class FoldResult(NamedTuple):
    """The results of one candidate on one fold, each of shape (n_alphas,)."""

    errors: np.ndarray
    scores: np.ndarray
    status: np.ndarray
    residual: np.ndarray


class CrossValidationResult(NamedTuple):
    """The results of all candidates.

    Attributes:
        paths: The path of each candidate on all samples.
        errors: The family's mean test error, of shape (n_candidates, n_alphas, n_folds).
        scores: The test scores, with the same shape.
        status: Shape (n_candidates, n_alphas, n_folds + 1), with the fit to all samples last. So is `residual`.
    """

    paths: list[CoefficientPath]
    errors: np.ndarray
    scores: np.ndarray
    status: np.ndarray
    residual: np.ndarray


def get_thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`. None defers to `joblib.parallel_config`, and then to the default."""
    if n_jobs is None:
        _, n_jobs = joblib.parallel.get_active_backend()
    if n_jobs is None:
        return min(joblib.cpu_count(), joblib.effective_n_jobs(_MAX_DEFAULT_THREAD_COUNT))
    return joblib.effective_n_jobs(n_jobs)


def show_fit_progress[T](estimator: Any, items: Iterable[T], total: int, unit: str) -> Iterable[T]:
    """Count `items` in a progress bar: at once if `estimator.verbose` is true, after a delay if it is None."""
    is_automatic = estimator.verbose is None
    return show_progress(
        items,
        type(estimator).__name__,
        unit,
        total=total,
        enabled=is_automatic or bool(estimator.verbose),
        delay_seconds=DEFAULT_DELAY_SECONDS if is_automatic else 0,
    )


def _run_tasks(
    tasks: Sequence[Callable[[], Any]], n_jobs: int | None, show_tasks: Callable[[Iterable[Any], int], Iterable[Any]]
) -> list[Any]:
    """Return the results of `tasks` in order. Threads share X and compiled code, which processes would duplicate."""
    sklearn_config = sklearn.get_config()  # It is thread-local.

    def run_task(task: Callable[[], Any]) -> Any:
        with sklearn.config_context(**sklearn_config):
            return task()

    thread_count = get_thread_count(n_jobs)
    with (
        limit_blas_threads(max(joblib.cpu_count() // thread_count, 1)) if thread_count > 1 else contextlib.nullcontext()
    ):
        return list(show_tasks(map_in_threads(run_task, tasks, [None] * thread_count), len(tasks)))


def _evaluate_fold(
    build_problem: Callable[[np.ndarray], TrainingProblem],
    scorer: PathScorer | None,
    candidate: Candidate,
    fold: RegressionFold,
) -> FoldResult:
    problem = build_problem(fold.train_weights)
    path = candidate.solve_path(problem)
    errors = compute_test_errors(candidate.model._get_family(), problem.data, path, fold)
    scores = -errors
    if scorer is not None:
        scores = scorer.score_path(candidate.model, np.tile(candidate.alphas, len(candidate.gammas)), path, fold)
    return FoldResult(errors=errors, scores=scores, status=path.status, residual=path.residual)


def cross_validate_paths(
    candidates: Sequence[Candidate],
    folds: Sequence[RegressionFold],
    *,
    full_problem: TrainingProblem,
    build_problem: Callable[[np.ndarray], TrainingProblem],
    scorer: PathScorer | None,
    n_jobs: int | None,
    show_tasks: Callable[[Iterable[Any], int], Iterable[Any]],
) -> CrossValidationResult:
    """Solve the path of each candidate on all samples and on each fold, and score the latter.

    Args:
        candidates: The models to compare. Their grids have equal length.
        folds: The folds.
        full_problem: The problem on all samples.
        build_problem: A function from the training weights of a fold to its problem.
        scorer: The scorer, or None for the negative of the family's error.
        n_jobs: As in `get_thread_count`.
        show_tasks: Wraps the results of the tasks, given their number, in a progress bar.
    """
    tasks: list[Callable[[], Any]] = [
        functools.partial(candidate.solve_final_path, full_problem) for candidate in candidates
    ]
    for candidate, fold in itertools.product(candidates, folds):
        tasks.append(functools.partial(_evaluate_fold, build_problem, scorer, candidate, fold))
    results = _run_tasks(tasks, n_jobs, show_tasks)
    paths: list[CoefficientPath] = results[: len(candidates)]
    fold_results: list[FoldResult] = results[len(candidates) :]

    def stack_folds(rows: list[np.ndarray]) -> np.ndarray:
        return np.reshape(rows, (len(candidates), len(folds), -1)).mT

    fold_status = stack_folds([result.status for result in fold_results])
    fold_residual = stack_folds([result.residual for result in fold_results])
    return CrossValidationResult(
        paths=paths,
        errors=stack_folds([result.errors for result in fold_results]),
        scores=stack_folds([result.scores for result in fold_results]),
        status=np.dstack([fold_status, [path.status for path in paths]]),
        residual=np.dstack([fold_residual, [path.residual for path in paths]]),
    )
