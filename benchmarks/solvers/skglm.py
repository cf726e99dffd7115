"""skglm: working sets with Anderson acceleration, compiled by Numba."""

from collections.abc import Callable
from functools import partial

import numpy as np
import skglm
from skglm import datafits, penalties, solvers
from skglm.covariance import GraphicalLasso
from skglm.utils.data import grp_converter
from skglm.utils.jit_compilation import compiled_clone

from benchmarks.problem import Fit, GraphicalModel, Regression
from benchmarks.solvers.sklearn import fit_model

_LOSSES = {"logistic": datafits.Logistic, "poisson": datafits.Poisson, "gamma": datafits.Gamma, "cox": datafits.Cox}

# High enough that only the tolerance ends a solve.
_MAX_ITER = 1_000_000


def _build_fista(tol: float, fit_intercept: bool) -> solvers.FISTA:
    assert not fit_intercept, "skglm's FISTA has no intercept."
    return solvers.FISTA(_MAX_ITER, tol, opt_strategy="fixpoint")


def _select_components(
    problem: Regression,
) -> tuple[Callable[..., object], datafits.BaseDatafit, penalties.BasePenalty]:
    """Return the solver class, the loss and the penalty, as skglm's own estimators combine them."""
    if problem.family != "gaussian":
        return solvers.ProxNewton, _LOSSES[problem.family](), penalties.L1(1.0)
    match problem.penalty:
        case "elastic-net":
            return solvers.AndersonCD, datafits.Quadratic(), penalties.L1_plus_L2(1.0, problem.l1_ratio)
        case "mcp":
            return solvers.AndersonCD, datafits.Quadratic(), penalties.MCPenalty(1.0, problem.gamma * len(problem.y))
        case "slope":
            return _build_fista, datafits.Quadratic(), penalties.SLOPE(problem.rank_weights)
        case "rows":
            return solvers.MultiTaskBCD, datafits.QuadraticMultiTask(), penalties.L2_1(1.0)
        case "groups":
            members, starts = grp_converter(problem.group_size, problem.X.shape[1])
            penalty = penalties.WeightedGroupL2(1.0, np.ones(len(starts) - 1), starts, members)
            return solvers.GroupBCD, datafits.QuadraticGroup(starts, members), penalty
    return solvers.AndersonCD, datafits.Quadratic(), penalties.L1(1.0)


def solve_regression(problem: Regression, tol: float) -> Fit:
    solver_class, loss, penalty = _select_components(problem)
    solver = solver_class(tol=tol, fit_intercept=problem.intercept)
    loss = compiled_clone(loss)
    penalty = compiled_clone(penalty)
    X = problem.X
    y = 2 * problem.y - 1 if problem.family == "logistic" else problem.response
    coefs = [np.zeros((X.shape[1] + problem.intercept, *problem.y.shape[1:]))]
    predictor = np.zeros(problem.y.shape)  # The solver keeps it up to date in place.
    for alpha in problem.alphas:
        penalty.alpha = alpha
        coef, *_ = solver.solve(X, y, loss, penalty, coefs[-1].copy(), predictor, run_checks=False)
        coefs.append(coef)
    rows = np.array(coefs[1:])
    return Fit(rows[:, :-1], rows[:, -1]) if problem.intercept else Fit(rows)


def fit_estimator(problem: Regression, tol: float) -> Fit:
    alpha = problem.alphas[0]
    if problem.family == "poisson":
        model = skglm.GeneralizedLinearEstimator(datafits.Poisson(), penalties.L1(alpha), solvers.ProxNewton(tol=tol))
        return fit_model(model, problem)
    estimator_class = {
        "l1": skglm.SparseLogisticRegression if problem.family == "logistic" else skglm.Lasso,
        "elastic-net": partial(skglm.ElasticNet, l1_ratio=problem.l1_ratio),
        "mcp": partial(skglm.MCPRegression, gamma=problem.gamma * len(problem.y)),
        "groups": partial(skglm.GroupLasso, problem.group_size),
        "rows": skglm.MultiTaskLasso,
    }[problem.penalty]
    return fit_model(estimator_class(alpha=alpha, tol=tol), problem)


def fit_graphical_model(problem: GraphicalModel, tol: float) -> Fit:
    model = GraphicalLasso(problem.lam, tol=tol, inner_tol=tol / 10, max_iter=_MAX_ITER)
    return Fit(model.fit(problem.tables[0]).precision_)
