"""celer: working sets with dual extrapolation."""

from collections.abc import Callable
from functools import partial

import celer
from celer.homotopy import mtl_path
from sklearn.model_selection import PredefinedSplit

from benchmarks.problem import Fit, Regression
from benchmarks.solvers.sklearn import fit_model, solve_centered_path


def solve_regression(problem: Regression, tol: float) -> Fit:
    X = problem.X
    y = problem.y
    options = {"tol": tol, "max_iter": 100, "prune": True}
    if problem.family == "logistic":
        path = celer.celer_path(X, 2 * y - 1, "logreg", alphas=problem.lams, use_PN=True, **options)
    elif problem.penalty == "rows":
        path = mtl_path(X, y, alphas=problem.alphas, **options)
    elif problem.penalty == "groups":
        path = celer.celer_path(X, y, "grouplasso", alphas=problem.alphas, groups=problem.group_size, **options)
    else:
        path = celer.celer_path(X, y, "lasso", alphas=problem.alphas, l1_ratio=problem.l1_ratio, **options)
    return Fit(path[1].T)


def fit_estimator(problem: Regression, tol: float) -> Fit:
    estimator_class = {
        "l1": celer.Lasso,
        "elastic-net": partial(celer.ElasticNet, l1_ratio=problem.l1_ratio),
        "groups": partial(celer.GroupLasso, groups=problem.group_size),
        "rows": celer.MultiTaskLasso,
    }[problem.penalty]
    return fit_model(estimator_class(alpha=problem.alphas[0], tol=tol), problem)


def cross_validate(problem: Regression, tol: float) -> Callable[[], Fit]:
    celer.LassoCV(alphas=problem.alphas, cv=PredefinedSplit(problem.folds), tol=tol).fit(problem.X, problem.y)
    return lambda: solve_centered_path(solve_regression, problem, tol)
