"""Exact block coordinate descent on the dual problem, for the directions in which FISTA is slow.

If some variables are collinear, their covariances with another variable have a huge curvature one by one, but not
along the joint changes that keep the collinearity. No diagonal step size suits both. All those entries lie in one
column of W, where the problem is a least-squares problem with bounds.

References:
    Banerjee, El Ghaoui and d'Aspremont (2008). Model selection through sparse maximum likelihood estimation for
    multivariate Gaussian or binary data. Journal of Machine Learning Research 9.
"""

import numpy as np
import scipy  # It imports each subpackage on first use.

# The bounded solve is slow for many entries, so only those of the variables with the largest precisions are updated.
_MAX_UPDATED_ENTRY_COUNT = 32


def _solve_column_change(factor: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the change δ of some entries in column j of W, within the bounds, that maximizes det W.

    With W⁻¹ = GᵀG, `factor` holds column j of G and then those of the entries. If the R of its QR decomposition is
    [[r, qᵀ], [0, A]], the determinant is multiplied by 1 + 2r·qᵀδ − r²‖Aδ‖².
    """
    triangle = np.linalg.qr(factor, mode="r")
    matrix = triangle[1:, 1:]
    target = scipy.linalg.solve_triangular(matrix, triangle[0, 1:] / triangle[0, 0], trans="T")
    norms = np.linalg.norm(matrix, axis=0)
    bounds = (lower * norms, upper * norms)
    return scipy.optimize.lsq_linear(matrix / norms, target, bounds, method="bvls", tol=np.finfo(float).eps).x / norms


def sweep_columns(
    whitened_covariance: np.ndarray, whitening: np.ndarray, shift: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Return `shift` with each column in turn optimized within ±`limits`. All arguments have shape (p, p).

    Args:
        whitened_covariance: T·S·Tᵀ, as in `DualLoss`.
        whitening: T.
        shift: W − S.
        limits: The non-negative bounds on its magnitudes, with a zero diagonal.
    """
    shift = shift.copy()
    for column in range(len(shift)):
        cholesky_factor = np.linalg.cholesky(whitened_covariance + whitening @ shift @ whitening.T)
        factor = scipy.linalg.solve_triangular(cholesky_factor, whitening, lower=True)
        rows = np.argsort(-np.linalg.norm(factor, axis=0))
        rows = rows[limits[column, rows] > 0][:_MAX_UPDATED_ENTRY_COUNT]
        if len(rows):
            entries, entry_limits = shift[column, rows], limits[column, rows]
            change = _solve_column_change(factor[:, [column, *rows]], -entry_limits - entries, entry_limits - entries)
            shift[column, rows] = shift[rows, column] = entries + change
    return shift
