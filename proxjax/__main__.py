"""`python -m proxjax` solves a differential network and a wide lasso on simulated data."""

import time
from collections.abc import Callable

import jax
import numpy as np

import proxjax as px

# Tight enough that optimality holds to about nine digits in the units of these data.
TOL = 1e-11


def simulate_network(seed: int = 0, n: int = 8000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sample covariances of a chain graph and of a copy with two edges changed, and the true Ωx − Ωy."""
    rng = np.random.default_rng(seed)
    p = 20
    omega_x = np.eye(p) + 0.3 * (np.eye(p, k=1) + np.eye(p, k=-1))
    omega_y = omega_x.copy()
    omega_y[4, 1] = omega_y[1, 4] = 0.3
    omega_y[10, 9] = omega_y[9, 10] = 0.0
    X, Y = (rng.standard_normal((n, p)) @ np.linalg.inv(np.linalg.cholesky(omega)) for omega in (omega_x, omega_y))
    return X.T @ X / n, Y.T @ Y / n, omega_x - omega_y


def simulate_lasso(seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return y, a 200 × 5000 Gaussian X, and the true coefficients, of which ten are ±2."""
    rng = np.random.default_rng(seed)
    n, p = 200, 5000
    X = rng.standard_normal((n, p))
    true_coefficients = np.zeros(p)
    true_coefficients[rng.choice(p, 10, replace=False)] = rng.choice([-2, 2], 10)
    y = X @ true_coefficients + 0.5 * rng.standard_normal(n)
    return y, X, true_coefficients


def time_solve(name: str, solve: Callable[[], px.Solution]) -> px.Solution:
    """Call `solve` twice, because the first call compiles, and print its status and both durations."""
    milliseconds = []
    for _ in range(2):
        start_time = time.perf_counter()
        solution = jax.block_until_ready(solve())
        milliseconds.append(1e3 * (time.perf_counter() - start_time))
    print(
        f"  {name}: {solution.status.name}, residual {solution.residual:.1e}, n_iter {solution.n_iter}, "
        f"{milliseconds[1]:.1f} ms (first call {milliseconds[0]:.0f} ms)"
    )
    return solution


def run_network_example() -> None:
    """Estimate the simulated differential network, and print its edges beside the true values."""
    Sx, Sy, true_difference = simulate_network()
    print(f"Differential network of {len(Sx)} variables")
    solution = time_solve("solve", lambda: px.solve(px.DTraceLoss(Sx, Sy), px.NormL1(0.15), tol=TOL))
    (rows, columns), values = solution.get_nonzeros()
    print(f"  nonzero entries: {len(values)} of {solution.x.ncoordinates} coordinates")
    for row, column, value in zip(rows, columns, values, strict=True):
        print(f"  edge ({row}, {column}): {value:+.3f}, true value {true_difference[row, column]:+.1f}")


def run_lasso_example() -> None:
    """Solve the simulated lasso with both solvers, and print its support beside the true one."""
    y, X, true_coefficients = simulate_lasso()
    print(f"Lasso with {X.shape[0]} samples and {X.shape[1]} predictors")
    f = px.LeastSquaresLoss(y, X)
    g = px.NormL1(0.2 * px.lambda_max(f, px.NormL1()))
    solution = time_solve("working_set", lambda: px.working_set(f, g, tol=TOL))
    time_solve("fista", lambda: px.fista(f, g, tol=TOL))
    print(f"  last working set: {solution.working_set_size} coordinates")
    print(f"  support:      {np.flatnonzero(solution.x).tolist()}")
    print(f"  true support: {np.flatnonzero(true_coefficients).tolist()}")


def main() -> None:
    """Run both examples."""
    run_network_example()
    print()
    run_lasso_example()


if __name__ == "__main__":
    main()
