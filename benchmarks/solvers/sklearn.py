"""scikit-learn: coordinate descent, and liblinear for the logistic lasso."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn import covariance, linear_model
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from benchmarks.problem import Fit, GraphicalModel, Regression

# High enough that only the tolerance ends a solve.
_MAX_ITER = 1_000_000


def solve_regression(problem: Regression, tol: float) -> Fit:
    X = problem.X
    y = problem.y
    if problem.family == "logistic":
        options = {"l1_ratio": 1, "solver": "liblinear", "fit_intercept": False, "tol": tol, "random_state": 0}
        models = [linear_model.LogisticRegression(alpha=lam, **options).fit(X, y) for lam in problem.lams]
        return Fit(np.vstack([model.coef_ for model in models]))
    # A Gram matrix is faster only along a path. Without one, the fastest call is the one that skips validation.
    use_gram = len(problem.lams) > 1 and X.shape[0] > X.shape[1]
    options = {"precompute": use_gram, "check_input": use_gram or y.ndim == 2, "copy_X": False, "max_iter": _MAX_ITER}
    path = linear_model.enet_path(X, y, l1_ratio=problem.l1_ratio, alphas=problem.alphas, tol=tol, **options)
    return Fit(path[1].T)


def fit_model(model: BaseEstimator, problem: Regression) -> Fit:
    """Fit any estimator with scikit-learn's interface."""
    model.fit(problem.X, problem.y)
    return Fit(model.coef_.T[None], model.intercept_)


def fit_cv_model(model: BaseEstimator, problem: Regression) -> Fit:
    """Fit any estimator that selects `alpha_`."""
    return fit_model(model, problem)._replace(lam=model.alpha_ * len(problem.y))


def solve_centered_path(solve: Callable[[Regression, float], Fit], problem: Regression, tol: float) -> Fit:
    """Solve the lasso path with an intercept, to measure the accuracy of a cross-validation that stores no path."""
    means = problem.X.mean(axis=0)
    coef = solve(replace(problem, X=problem.X - means, y=problem.y - problem.y.mean()), tol).coef
    return Fit(coef, problem.y.mean() - coef @ means)


def fit_estimator(problem: Regression, tol: float) -> Fit:
    estimator_class = linear_model.MultiTaskElasticNet if problem.penalty == "rows" else linear_model.ElasticNet
    model = estimator_class(problem.alphas[0], l1_ratio=problem.l1_ratio, tol=tol, max_iter=_MAX_ITER)
    return fit_model(model, problem)


def cross_validate_with_defaults(problem: Regression, tol: None) -> Fit:
    is_lasso = problem.penalty == "l1"
    model = linear_model.LassoCV() if is_lasso else linear_model.ElasticNetCV(l1_ratio=problem.l1_ratio)
    return fit_cv_model(model, problem)


def cross_validate(problem: Regression, tol: float) -> Callable[[], Fit]:
    model = linear_model.LassoCV(alphas=problem.alphas, cv=PredefinedSplit(problem.folds), max_iter=_MAX_ITER, tol=tol)
    model.fit(problem.X, problem.y)
    return lambda: solve_centered_path(solve_regression, problem, tol)


def fit_graphical_model(problem: GraphicalModel, tol: float | None) -> Fit:
    """Fit with the inner tolerance far below `tol`, without which the outer iteration never meets it."""
    options = (
        {} if tol is None else {"tol": tol, "enet_tol": tol / problem.tables[0].shape[1] ** 2, "max_iter": _MAX_ITER}
    )
    return Fit(covariance.GraphicalLasso(problem.lam, **options).fit(problem.tables[0]).precision_)
