"""`converged` implies the optimal objective, for random column scales, column means, penalty weights and λ."""

import functools

import jax
import numpy as np
import pytest

import proxjax as px
from tests.integration.raw_problems import LOSS_CLASSES, compute_objective, compute_optimum, draw_problem

DRAW_COUNT = 15
# The square-root loss has a kink at an interpolating solution, which only a wide problem has.
CASES = [(family, (80, 12)) for family in LOSS_CLASSES] + [
    (family, (30, 60)) for family in ("least_squares", "logistic")
]


def solve_raw(family, y, X, lam, weights):
    return px.solve(LOSS_CLASSES[family](y, X, fit_intercept=True), px.NormL1(lam, weights), warn=False)


def compute_relative_error(problem, x):
    optimum = compute_optimum(problem)
    return (compute_objective(problem, x) - optimum) / abs(optimum)


@pytest.mark.parametrize(("family", "shape"), CASES)
def test_eager_solve_converges_to_optimum_in_float64(family, shape):
    for seed in range(DRAW_COUNT):
        problem = draw_problem(family, seed, *shape)
        with jax.enable_x64(False):
            solution = solve_raw(family, problem.y, problem.X, problem.lam, problem.weights)
            x = solution.x
        assert solution.converged, seed
        assert abs(compute_relative_error(problem, x)) <= 1e-6, seed


@pytest.mark.parametrize(("family", "shape"), CASES)
def test_jitted_solve_reports_converged_only_at_optimum_in_float32(family, shape):
    solve = jax.jit(functools.partial(solve_raw, family))
    converged_count = 0
    for seed in range(DRAW_COUNT):
        problem = draw_problem(family, seed, *shape).cast(np.float32)
        with jax.enable_x64(False):
            solution = solve(problem.y, problem.X, problem.lam, problem.weights)
            x = solution.x
        assert x.dtype == np.float32
        if solution.converged:
            converged_count += 1
            assert abs(compute_relative_error(problem, x)) <= 1e-3, seed
    assert converged_count >= 0.7 * DRAW_COUNT
