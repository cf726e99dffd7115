"""The time and the peak memory of a lasso path, with an intercept, on a 20,000 × 1,000,000 sparse X."""

import resource
import time

import jax
import numpy as np
from scipy import sparse

import proxjax as px


def main(n: int = 20_000, p: int = 1_000_000, nonzero_count: int = 2_000_000) -> None:
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (n, p), density=nonzero_count / n / p, format="csc", rng=rng, data_sampler=rng.standard_normal
    )
    y = X[:, :500] @ rng.standard_normal(500) + 0.05 * rng.standard_normal(n) + 3
    for call in "first", "warm":
        start_time = time.perf_counter()
        path = px.solve_path(px.LeastSquaresLoss(y, X, fit_intercept=True), px.NormL1())
        seconds = time.perf_counter() - start_time
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        converged_count = path.converged.sum()
        print(f"{call} call: {converged_count} of 100 lams converged in {seconds:.1f} s, peak {peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
