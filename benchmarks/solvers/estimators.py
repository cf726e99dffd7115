"""proxjax's estimators."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from benchmarks.problem import Fit, GraphicalModel, Regression
from benchmarks.solvers.sklearn import fit_cv_model, fit_model
from proxjax import estimators


def _build_estimator(problem: Regression, tol: float) -> BaseEstimator:
    options = {"alpha": problem.alphas[0], "tol": tol}
    match problem.family, problem.penalty:
        case "logistic", _:
            return estimators.SparseLogisticRegression(**options)
        case "poisson", _:
            return estimators.SparsePoissonRegression(**options)
        case _, "elastic-net":
            return estimators.ElasticNet(l1_ratio=problem.l1_ratio, **options)
        case _, "mcp":
            return estimators.MCPRegression(gamma=problem.gamma * len(problem.y), **options)
        case _, "groups":
            return estimators.GroupLasso(groups=problem.group_size, **options)
        case _, "rows":
            return estimators.MultiTaskLasso(**options)
    return estimators.Lasso(**options)


def fit_estimator(problem: Regression, tol: float) -> Fit:
    return fit_model(_build_estimator(problem, tol), problem)


def cross_validate_with_defaults(problem: Regression, tol: None) -> Fit:
    model = estimators.LassoCV() if problem.penalty == "l1" else estimators.ElasticNetCV(l1_ratio=problem.l1_ratio)
    return fit_cv_model(model, problem)


def cross_validate(problem: Regression, tol: float) -> Callable[[], Fit]:
    estimator_class = estimators.LassoCV if problem.family == "gaussian" else estimators.SparseLogisticRegressionCV
    model = estimator_class(alphas=problem.alphas, cv=PredefinedSplit(problem.folds), tol=tol).fit(problem.X, problem.y)
    return lambda: Fit(model.coef_path_.reshape(-1, len(problem.lams)).T, model.intercept_path_)


def fit_graphical_model(problem: GraphicalModel, tol: float | None) -> Fit:
    options = {} if tol is None else {"tol": tol}
    if len(problem.tables) == 1:
        return Fit(estimators.GraphicalLasso(problem.lam, **options).fit(problem.tables[0]).precision_)
    model = estimators.JointGraphicalLasso(
        problem.lam, problem.joint_lam, penalty=problem.penalty, fuse_diagonal=False, **options
    )
    labels = np.repeat(np.arange(len(problem.tables)), [len(X) for X in problem.tables])
    return Fit(model.fit(np.vstack(problem.tables), labels).precision_)
