"""The baselines in NumPy."""

from scipy import sparse

from benchmarks.dense_fista import compute_network_step, solve_lasso_with_fista, solve_network_with_fista
from benchmarks.problem import Fit, Network, NetworkPath, Regression


def solve_regression(problem: Regression, tol: float) -> Fit:
    return Fit(solve_lasso_with_fista(problem.X, problem.y, problem.lams[0], tol)[None])


def solve_network(problem: Network, tol: float) -> Fit:
    return Fit(solve_network_with_fista(problem.first, problem.second, problem.lam, tol))


def solve_network_path(problem: NetworkPath, tol: float) -> Fit:
    delta = None
    deltas = []
    step = compute_network_step(problem.first, problem.second)
    for lam in problem.lams:
        delta = solve_network_with_fista(problem.first, problem.second, lam, tol, start=delta, step=step)
        deltas.append(sparse.csr_array(delta))
    return Fit(sparse.vstack(deltas))


def read_design(problem: Regression, tol: float) -> Fit:
    """Make one pass over X, which is a lower bound on the time of any solver."""
    return Fit(problem.y @ problem.X)
