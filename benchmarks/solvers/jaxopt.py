"""jaxopt's accelerated proximal gradient, jitted, with implicit differentiation."""

import functools

import jax
import jax.numpy as jnp
import jaxopt
import numpy as np
from jax.typing import ArrayLike

from benchmarks.problem import Fit, Regression

type Dataset = tuple[jax.Array, jax.Array]


def _compute_squared_error(coef: jax.Array, data: Dataset) -> jax.Array:
    X, y = data
    return jnp.sum((X @ coef - y) ** 2) / 2


def _solve_lasso(lam: ArrayLike, data: Dataset, tol: ArrayLike) -> jax.Array:
    linear_solve = functools.partial(jaxopt.linear_solve.solve_normal_cg, tol=tol**2)
    solver = jaxopt.ProximalGradient(
        _compute_squared_error, jaxopt.prox.prox_lasso, maxiter=100_000, tol=tol, implicit_diff_solve=linear_solve
    )
    return solver.run(jnp.zeros(data[0].shape[1]), lam, data).params


def _compute_held_out_loss(
    lam: ArrayLike, data: Dataset, held_out: Dataset, tol: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    coef = _solve_lasso(lam, data, tol)
    return _compute_squared_error(coef, held_out), coef


_solve_lasso_jitted = jax.jit(_solve_lasso)
_differentiate_held_out_loss = jax.jit(jax.grad(_compute_held_out_loss, has_aux=True), static_argnames="tol")


def solve_jitted(problem: Regression, tol: float) -> Fit:
    coef = _solve_lasso_jitted(problem.lams[0], (problem.X, problem.y), tol)
    return Fit(np.asarray(coef)[None])


def compute_hypergradient(problem: Regression, tol: float) -> Fit:
    derivative, coef = _differentiate_held_out_loss(problem.lams[0], (problem.X, problem.y), problem.held_out, tol)
    return Fit(np.asarray(coef)[None], derivative=float(derivative))
