"""proxjax's own solvers, from NumPy arrays to a NumPy result."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax.typing import ArrayLike
from scipy import sparse

import proxjax as px
from benchmarks.problem import Batch, Fit, Network, NetworkPath, Regression

_LOSSES = {
    "gaussian": px.LeastSquaresLoss,
    "logistic": px.LogisticLoss,
    "poisson": px.PoissonLoss,
    "multinomial": px.MultinomialLoss,
    "gamma": partial(px.TweedieLoss, power=2),
    "cox": partial(px.CoxLoss, ties="breslow"),
}


def _build_penalty(problem: Regression) -> px.Penalty:
    lam = problem.lams[0]
    match problem.penalty:
        case "elastic-net":
            return px.ElasticNet(lam, problem.l1_ratio)
        case "mcp":
            return px.MCP(lam, problem.gamma)
        case "groups":
            return px.GroupNormL2(lam, np.arange(problem.X.shape[1]) // problem.group_size)
        case "rows":
            return px.RowNormL2(lam)
        case "slope":
            return px.SortedL1(lam, problem.rank_weights)
    return px.NormL1(lam, bounds=(-problem.bound, problem.bound) if problem.bound < np.inf else None)


def solve_regression(problem: Regression, tol: float) -> Fit | Callable[[], Fit]:
    f = _LOSSES[problem.family](problem.response, problem.X, fit_intercept=problem.intercept, copy=False)
    g = _build_penalty(problem)
    if len(problem.lams) > 1:
        coefs = np.asarray(px.solve_path(f, g, problem.lams, tol=tol).x)
    else:
        coefs = np.asarray(px.solve(f, g, tol=tol).x)[None]
    if not problem.intercept:
        return Fit(coefs)
    # The solver optimizes the intercept in every step, and returns only the coefficients.
    return lambda: Fit(coefs, np.array([f.intercept(coef) for coef in coefs]))


def solve_with_working_set(problem: Regression, tol: float) -> Fit:
    solution = px.working_set(px.LeastSquaresLoss(problem.y, problem.X, copy=False), _build_penalty(problem), tol=tol)
    return Fit(np.asarray(solution.x)[None])


def solve_network(problem: Network, tol: float) -> Fit:
    solution = px.solve(px.DTraceLoss(problem.first, problem.second, copy=False), px.NormL1(problem.lam), tol=tol)
    return Fit(np.asarray(solution.x.to_dense()))


def solve_network_path(problem: NetworkPath, tol: float) -> Callable[[], Fit]:
    path = px.solve_path(px.DTraceLoss(problem.first, problem.second, copy=False), px.NormL1(), problem.lams, tol=tol)
    return lambda: Fit(sparse.csr_array(np.vstack(path.x.to_dense())))


def solve_factored_network(problem: Network, tol: float) -> Fit:
    f = px.DTraceLoss.from_factors(problem.first, problem.second)
    p = problem.first.shape[1]
    solution = px.working_set(f, px.NormL1(problem.lam), tol=tol, max_support=4000)
    indices, values = solution.get_nonzeros()
    lower = sparse.coo_array((values, indices), shape=(p, p))
    return Fit(lower + sparse.tril(lower, -1).T)


def _solve_lasso(lam: ArrayLike, f: px.Loss, tol: ArrayLike) -> jax.Array:
    return px.solve(f, px.NormL1(lam), tol=tol).x


def _compute_held_out_loss(
    lam: ArrayLike, f: px.Loss, held_out: px.Loss, tol: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    coef = _solve_lasso(lam, f, tol)
    return held_out(coef), coef


@jax.jit
def _solve_lasso_batch(lams: ArrayLike, X: ArrayLike, y: ArrayLike, tol: ArrayLike) -> jax.Array:
    return jax.vmap(lambda lam, X, y: _solve_lasso(lam, px.LeastSquaresLoss(y, X), tol))(lams, X, y)


_solve_lasso_jitted = jax.jit(_solve_lasso)
_compute_held_out_loss_jitted = jax.jit(_compute_held_out_loss)
_differentiate_held_out_loss = jax.jit(jax.grad(_compute_held_out_loss, has_aux=True))


def solve_batch(problem: Batch, tol: float) -> Fit:
    return Fit(np.asarray(_solve_lasso_batch(problem.lams, problem.X, problem.y, tol)))


def solve_jitted(problem: Regression, tol: float) -> Fit:
    coef = _solve_lasso_jitted(problem.lams[0], px.LeastSquaresLoss(problem.y, problem.X), tol)
    return Fit(np.asarray(coef)[None])


def _build_losses(problem: Regression) -> tuple[px.Loss, px.Loss]:
    assert problem.held_out is not None
    held_out_X, held_out_y = problem.held_out
    return px.LeastSquaresLoss(problem.y, problem.X), px.LeastSquaresLoss(held_out_y, held_out_X)


def solve_and_validate(problem: Regression, tol: float) -> Fit:
    _, coef = _compute_held_out_loss_jitted(problem.lams[0], *_build_losses(problem), tol)
    return Fit(np.asarray(coef)[None])


def compute_hypergradient(problem: Regression, tol: float) -> Fit:
    derivative, coef = _differentiate_held_out_loss(problem.lams[0], *_build_losses(problem), tol)
    return Fit(np.asarray(coef)[None], derivative=float(derivative))
