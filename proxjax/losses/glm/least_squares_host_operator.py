"""The Gram matrices of a least-squares loss whose design matrix is in host memory. They need no compiled program."""

import functools
from typing import Any

import numpy as np

from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.dense import MAX_GRAM_DIMENSION
from proxjax.linalg.design import center
from proxjax.linalg.gram_cache import GramCache
from proxjax.losses.glm.base import RegressionLoss
from proxjax.losses.glm.host_operator import RegressionHostOperator
from proxjax.losses.quadratic import GramQuadratic
from proxjax.utils.tree_math import expand_trailing_dims

# Up to this capacity the Gram matrix is used even if the columns are smaller, because its programs serve every n.
_MAX_UNCONDITIONAL_GRAM_DIMENSION = 256


def _get_weights(f: Any) -> np.ndarray:
    return np.ones(len(f.y), f.y.dtype) if f.weights is None else f.weights


def _compute_centered_response(f: Any) -> np.ndarray:
    """Return the residual at zero coefficients and the best intercept."""
    response = f.y if f.offset is None else f.y - f.offset
    return center(response, f.weights) if f.fit_intercept else response


def build_gram_form(f: RegressionLoss) -> GramQuadratic:
    """Return the least-squares loss `f` as a quadratic in all coordinates, from two passes over X."""
    weights = _get_weights(f)
    sqrt_weights = np.sqrt(weights)
    response = _compute_centered_response(f)
    scaled_response = expand_trailing_dims(sqrt_weights, response.ndim) * response
    gram: Any = 0
    correlations: Any = 0
    column_sums: Any = 0
    matrix = f.design.to_host_matrix()
    shift = matrix.compute_column_means(weights) if f.fit_intercept else np.zeros((), matrix.dtype)
    for rows, block in matrix.iterate_row_blocks(shift):
        if f.weights is not None:
            block *= sqrt_weights[rows, None]
        gram += block.T @ block
        correlations += block.T @ scaled_response[rows]
        column_sums += sqrt_weights[rows] @ block
    if f.fit_intercept:  # This removes the rounding error of the means.
        gram -= np.outer(column_sums, column_sums / weights.sum())
    return GramQuadratic.from_fields(A=gram, b=-correlations, constant=np.sum(scaled_response**2) / 2)


class LeastSquaresHostOperator(RegressionHostOperator):
    """Restricts the loss to the Gram matrix of the gathered columns, unless the columns are faster."""

    def __init__(self, f: RegressionLoss) -> None:
        super().__init__(f)
        self._response = _compute_centered_response(f)
        self._weights = _get_weights(f)
        self._weighted_response = expand_trailing_dims(self._weights, f.y.ndim) * self._response
        self._gram_cache = GramCache(self._matrix.dtype)

    @functools.cached_property
    def _value_at_zero(self) -> np.floating:
        return np.sum(self._weighted_response * self._response) / 2

    def _compute_predictor_gradients(self, products: np.ndarray) -> np.ndarray:
        residuals: Any = (products[:, : self._row_count] - self._response).swapaxes(0, 1)
        if self._f.fit_intercept:
            residuals = residuals - np.tensordot(self._weights / self._weights.sum(), residuals, 1)
        return (expand_trailing_dims(self._weights, residuals.ndim) * residuals).swapaxes(0, 1)

    def _compute_sparse_gram_rows(self, columns: Any, entries: np.ndarray) -> np.ndarray:
        rows = ((columns[:, entries].T * self._weights).tocsr() @ columns).toarray()
        if self._f.fit_intercept:
            sums = self._weights @ columns
            rows -= np.outer(sums[entries] / self._weights.sum(), sums)
        return rows

    def restrict_to_indices(self, indices: np.ndarray) -> SolverLoss:
        self._gather_columns(indices)
        max_capacity = min(MAX_GRAM_DIMENSION, max(2 * self._row_count, _MAX_UNCONDITIONAL_GRAM_DIMENSION))
        if len(indices) > max_capacity:
            return super().restrict_to_indices(indices)
        if self._sparse_columns is None:
            rows = self._dense_columns[:, : self._row_count]
            gram = self._gram_cache.update(indices, lambda changed: (rows[changed] * self._weights) @ rows.T)
        else:
            rows = self._sparse_columns[: self._row_count].T
            gram = self._gram_cache.update(indices, functools.partial(self._compute_sparse_gram_rows, rows.T))
        return GramQuadratic.from_fields(A=gram, b=-(rows @ self._weighted_response), constant=self._value_at_zero)
