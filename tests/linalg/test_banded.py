"""The band factorization, against NumPy."""

import numpy as np
import pytest

from proxjax.linalg.banded import factorize_band, probe_band


@pytest.mark.parametrize("bandwidth", [1, 4])
def test_band_solve_matches_dense_solve(bandwidth):
    rng = np.random.default_rng(0)
    factor = np.tril(np.triu(rng.standard_normal((23, 23)), -bandwidth))
    matrix, b = factor @ factor.T + np.eye(23), rng.standard_normal(23)
    solution = factorize_band(probe_band(lambda x: matrix @ x, b, bandwidth)).solve(b)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, b), rtol=1e-9)
