"""Penalized least squares in cvxpy, as the independent answer for composite problems."""

import cvxpy as cp
import numpy as np

import proxjax as px


def solve_program(objective, constraints=()):
    """Return the minimum of a convex program."""
    problem = cp.Problem(cp.Minimize(objective), constraints)
    return problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def assert_matches_program(f, g, x, objective, constraints=(), rtol=2e-6):
    """Solve f + g at the defaults, and compare with the cvxpy `objective` of the variable `x`. Return the solution."""
    expected = solve_program(objective, constraints)
    solution = px.solve(f, g)
    assert solution.converged
    x.value = np.asarray(solution.x)
    np.testing.assert_allclose([objective.value, solution.objective], expected, rtol=rtol)
    assert all(np.max(constraint.violation()) <= 1e-6 for constraint in constraints)
    return solution
