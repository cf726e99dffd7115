"""Fitted coefficients for a sequence of alphas, in the units of the data."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from proxjax.core.solution import Status
from proxjax.estimators.input_validation import ValidatedData


class CoefficientPath(NamedTuple):
    """One fit for each alpha. A single fit is a path of length 1, and a single response is one output.

    Attributes:
        active_indices: The columns of X that have a nonzero coefficient in any fit.
        values: Their coefficients, of shape (n_alphas, n_outputs, n_active).
        intercept: Shape (n_alphas, n_outputs).
        status: Shape (n_alphas,), as in `Solution`. So are `residual` and `n_iter`.
    """

    active_indices: np.ndarray
    values: np.ndarray
    intercept: np.ndarray
    status: np.ndarray
    residual: np.ndarray
    n_iter: np.ndarray

    @property
    def is_converged(self) -> np.ndarray:
        """The mask of fits that converged."""
        return self.status == Status.CONVERGED

    def to_dense(self, feature_count: int) -> np.ndarray:
        """Return all coefficients, with shape (n_alphas, n_outputs, feature_count)."""
        coef = np.zeros((*self.intercept.shape, feature_count))
        coef[..., self.active_indices] = self.values
        return coef

    def select_fit(self, alpha_index: int) -> Self:
        """Return the fit at `alpha_index` as a path of length 1."""
        return self.select_fits(slice(alpha_index, alpha_index + 1))

    def select_fits(self, rows: slice) -> Self:
        """Return the path of the fits at `rows`."""
        return self._replace(
            values=self.values[rows],
            intercept=self.intercept[rows],
            status=self.status[rows],
            residual=self.residual[rows],
            n_iter=self.n_iter[rows],
        )

    def compute_linear_predictor(
        self, data: ValidatedData, row_indices: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return η for the samples `row_indices`, with shape (n_alphas, n_rows, *data.y.shape[1:])."""
        X = data.X[:, self.active_indices][row_indices].astype(np.float64, copy=False)
        alpha_count, output_count = self.intercept.shape
        values = self.values.reshape(alpha_count * output_count, -1)
        # A sparse product skips the zeros, and starts no BLAS threads that would compete with the solver's.
        use_sparse_values = len(values) > 1 and not scipy.sparse.issparse(X)
        eta = scipy.sparse.csr_array(values) @ X.T if use_sparse_values else (X @ values.T).T
        eta = eta.reshape(alpha_count, output_count, -1) + self.intercept[..., None]
        eta = eta.mT.reshape(alpha_count, -1, *data.y.shape[1:])
        return eta if data.offset is None else eta + data.offset[row_indices]
