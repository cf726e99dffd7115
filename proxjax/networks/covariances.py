"""The standardized covariances of both groups, and the D-trace loss that they define."""

import dataclasses

import numpy as np
from scipy import linalg

from proxjax.networks.covariates import divide_safely
from proxjax.networks.inputs import ArrayPair

# The Hessian is built this many rows at a time, so that its temporary arrays stay small.
_HESSIAN_BLOCK_SIZE = 128
# This ridge, relative to the Hessian's diagonal, splits a refit evenly between duplicated variables.
_RELATIVE_RIDGE = 1e-10
# If the ridge balances more than this fraction of the gradient, the refit without it is unbounded below.
_MAX_RIDGE_GRADIENT_RATIO = 1e-3


def apply_shrinkage(matrix: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return (1 − shrinkage)·matrix + shrinkage·I."""
    return (1 - shrinkage) * matrix + shrinkage * np.eye(len(matrix)) if shrinkage else matrix


@dataclasses.dataclass(frozen=True)
class CovariancePair:
    """Σx and Σy in host memory.

    Attributes:
        arrays: The two p × p matrices, or if `is_factored` two n × p factors Z with Σ = ZᵀZ + ridge·I.
    """

    arrays: ArrayPair
    is_factored: bool = False
    ridge: float = 0.0

    def _take_submatrices(self, variables: np.ndarray) -> list[np.ndarray]:
        if not self.is_factored:
            return [matrix[np.ix_(variables, variables)] for matrix in self.arrays]
        factors = [factor[:, variables] for factor in self.arrays]
        return [factor.T @ factor + self.ridge * np.eye(len(variables)) for factor in factors]

    def _restrict_loss(self, rows: np.ndarray, columns: np.ndarray) -> ArrayPair:
        """Return H and b such that the loss on these lower-triangle entries is xᵀHx/2 + bᵀx."""
        variables, (i, j) = np.unique([rows, columns], return_inverse=True)
        A, B = self._take_submatrices(variables)
        multiplicity = np.where(i == j, 1.0, 2.0)
        hessian = np.zeros((len(i), len(i)))
        for start in range(0, len(i), _HESSIAN_BLOCK_SIZE):
            block = slice(start, start + _HESSIAN_BLOCK_SIZE)
            for left, right in ((A, B), (B, A)):
                left_rows = left[i[block]]
                right_rows = right[j[block]]
                hessian[block] += left_rows.take(i, axis=1) * right_rows.take(j, axis=1)
                hessian[block] += left_rows.take(j, axis=1) * right_rows.take(i, axis=1)
            hessian[block] *= np.outer(multiplicity[block], multiplicity / 4)
        return hessian, multiplicity * (A[i, j] - B[i, j])

    def evaluate_loss(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> float:
        """Return the loss at the symmetric matrix with these lower-triangle entries."""
        if not len(rows):
            return 0.0
        hessian, linear = self._restrict_loss(rows, columns)
        return float(values @ (hessian @ values / 2 + linear))

    def estimate_condition_number(self, rows: np.ndarray, columns: np.ndarray) -> float:
        """Return the 1-norm condition number of the Hessian on these lower-triangle entries, with a unit diagonal."""
        if not len(rows):
            return 1.0
        hessian, _ = self._restrict_loss(rows, columns)
        scales = np.sqrt(hessian.diagonal())
        hessian = divide_safely(hessian, np.outer(scales, scales))
        norm = np.linalg.norm(hessian, 1)
        cholesky_factor, is_singular = linalg.lapack.dpotrf(hessian.T, overwrite_a=True)
        return np.inf if is_singular else 1 / linalg.lapack.dpocon(cholesky_factor, norm)[0]

    def minimize_loss(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """Return the unpenalized minimizer over these lower-triangle entries, or None if there is none."""
        if not len(rows):
            return np.empty(0)
        hessian, linear = self._restrict_loss(rows, columns)
        ridge = _RELATIVE_RIDGE * max(hessian.diagonal().max(), 1)
        hessian[np.diag_indices_from(hessian)] += ridge
        try:
            cholesky_factor = linalg.cho_factor(hessian.T, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            return None
        values = -linalg.cho_solve(cholesky_factor, linear, check_finite=False)
        is_bounded = ridge * np.abs(values).max() <= _MAX_RIDGE_GRADIENT_RATIO * np.abs(linear).max()
        return values if is_bounded else None
