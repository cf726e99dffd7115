"""The working sets of a regression loss whose design matrix is in host memory."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # It imports each subpackage on first use.
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.host_operator import HostGradientTile, HostOperator
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.dense import DenseDesign
from proxjax.linalg.design import center
from proxjax.linalg.gram_cache import find_changed_entries
from proxjax.linalg.iterates import EMPTY_INDEX
from proxjax.linalg.sparse import SparseDesign
from proxjax.utils.buckets import round_up_to_bucket
from proxjax.utils.compilation_cache import CachedProgram
from proxjax.utils.control_flow import map_batch
from proxjax.utils.transfer import pad_aligned

if TYPE_CHECKING:
    from proxjax.losses.glm.base import RegressionLoss

# A subproblem with fewer samples is no faster, because its time is overhead.
_MIN_PADDED_ROW_COUNT = 128
# Sparse columns are stored densely up to this many values, or this multiple of their entries. XLA's dense products
# are that much faster for each value than its sparse ones.
_MAX_DENSIFIED_VALUES = 2**18
_MAX_DENSIFICATION_RATIO = 8
# The linear predictors of a path enter a program in batches of this size, so that one program serves every length.
_BATCH_SIZE = 20


def get_padded_row_count(row_count: int) -> int:
    """Return the number of samples for which the programs of a loss with `row_count` samples are compiled."""
    return round_up_to_bucket(max(row_count, _MIN_PADDED_ROW_COUNT))


@CachedProgram
def _compute_predictor_gradients(f: RegressionLoss, products: Array) -> Array:
    return map_batch(lambda product: f._compute_predictor_gradient(f._complete_predictor(product)), products)


@CachedProgram
def _solve_intercepts(f: RegressionLoss, etas: Array) -> Array:
    return map_batch(f._solve_intercept, etas)


def _map_in_batches(
    program: CachedProgram[[RegressionLoss, Array], Array], f: RegressionLoss, rows: np.ndarray
) -> np.ndarray:
    """Apply `program` to `rows`, padded to the samples of `f`, in batches whose size does not follow their number."""
    batch_size = 1 if len(rows) == 1 else _BATCH_SIZE
    results = []
    for offset in range(0, len(rows), batch_size):
        batch: Any = pad_aligned(rows[offset : offset + batch_size], (batch_size, len(f.y), *rows.shape[2:]))
        results.append(program(f, batch))
    return np.concatenate(results)[: len(rows)]


def solve_intercepts_on_host(f: RegressionLoss, etas: np.ndarray) -> np.ndarray:
    """Return the best intercept for each row of `etas`, a linear predictor that includes the offset."""
    padded_loss = f.pad_samples(get_padded_row_count(len(f.y))).replace(design=None, offset=None)
    return _map_in_batches(_solve_intercepts, padded_loss, etas)


def compute_intercept_on_host(f: RegressionLoss, x: ArrayLike) -> np.ndarray:
    """Return the best intercept for the coefficients `x`, from the columns of their support."""
    coefficients = np.asarray(x, f.variable_spec.dtype)
    f.variable_spec.validate_shape("x", coefficients)
    eta = f.design.to_host_matrix().multiply_by_sparse(coefficients)
    return solve_intercepts_on_host(f, (eta if f.offset is None else eta + f.offset)[None])[0]


def _center_dense_columns(columns: Any, weights: np.ndarray) -> None:
    """Do what `SparseDesign.shift_columns` does to a CSC array, in place."""
    used_row_count = np.count_nonzero(weights)
    for column in np.flatnonzero(np.diff(columns.indptr) >= used_row_count):
        entries = slice(*columns.indptr[column : column + 2])
        entry_weights = weights[columns.indices[entries]]
        if np.count_nonzero(entry_weights) == used_row_count:
            columns.data[entries] = center(columns.data[entries], entry_weights)


class RegressionHostOperator(HostOperator):
    """Gathers the columns of a working set, padded with samples of weight 0 to a bucket of their number."""

    def __init__(self, f: RegressionLoss) -> None:
        self._f = f
        self._matrix = f.design.to_host_matrix()
        self._row_count = self._matrix.shape[0]
        self._padded_row_count = get_padded_row_count(self._row_count)
        self._indices = np.empty((0, 1), np.int32)
        # One row for each entry of the working set, unless the columns are sparse.
        self._dense_columns = np.empty((0, self._padded_row_count), self._matrix.dtype)
        self._sparse_columns: Any = None

    @functools.cached_property
    def _padded_loss(self) -> RegressionLoss:
        return self._f.pad_samples(self._padded_row_count).replace(design=None)

    def _gather_columns(self, indices: np.ndarray) -> None:
        if indices is self._indices:
            return
        used_indices = indices[indices[:, 0] != EMPTY_INDEX, 0]
        max_dense_size = max(_MAX_DENSIFIED_VALUES, _MAX_DENSIFICATION_RATIO * self._matrix.count_entries(used_indices))
        is_too_sparse = not self._f.design.is_dense and self._row_count * len(indices) > max_dense_size
        if self._sparse_columns is not None or is_too_sparse:
            self._gather_sparse_columns(indices[:, 0])
        else:
            self._gather_dense_columns(indices)
        self._indices = indices

    def _gather_dense_columns(self, indices: np.ndarray) -> None:
        if len(indices) > len(self._dense_columns):
            self._dense_columns = pad_aligned(self._dense_columns, (len(indices), self._padded_row_count))
        changed = find_changed_entries(self._indices, indices)
        if not len(changed):
            return
        columns = self._matrix.take_columns(indices[changed, 0])
        columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
        if self._f.fit_intercept:
            columns = center(columns, self._f.weights)
        self._dense_columns[changed, : self._row_count] = columns.T

    def _gather_sparse_columns(self, indices: np.ndarray) -> None:
        """Gather every column anew, which is cheap."""
        is_used = indices != EMPTY_INDEX
        used_columns = self._matrix.take_columns(indices[is_used])
        offsets = used_columns.indptr[np.cumulative_sum(is_used, include_initial=True)]
        shape = (self._padded_row_count, len(indices))
        self._sparse_columns = scipy.sparse.csc_array((used_columns.data, used_columns.indices, offsets), shape)
        if self._f.fit_intercept:
            _center_dense_columns(self._sparse_columns, self._padded_loss.weights)  # type: ignore[arg-type]

    def _multiply_by_columns(self, rows: np.ndarray) -> np.ndarray:
        """Return the product of the gathered columns with each row of `rows`, as rows."""
        if self._sparse_columns is None:
            return rows @ self._dense_columns
        return (self._sparse_columns @ rows.T).T

    def _compute_predictor_gradients(self, products: np.ndarray) -> np.ndarray:
        """Return the gradient in η, given Xβ of shape (batch_size, padded samples, *block_shape)."""
        return _map_in_batches(_compute_predictor_gradients, self._padded_loss, products)

    def restrict_to_indices(self, indices: np.ndarray) -> SolverLoss:
        self._gather_columns(indices)
        if self._sparse_columns is not None:
            return self._padded_loss.replace(design=SparseDesign.from_csc(self._sparse_columns, is_bucketed=True))
        return self._padded_loss.replace(design=DenseDesign(self._dense_columns, transposed=True))  # type: ignore[arg-type]

    def iterate_gradient_tiles(self, indices: np.ndarray, values: np.ndarray) -> Iterator[HostGradientTile]:
        # With the batch and the responses as rows, one product with X serves them all.
        batch_shape = (len(values), *values.shape[2:])
        if values.any():
            self._gather_columns(indices)
            products = self._multiply_by_columns(values.swapaxes(1, -1).reshape(-1, len(indices)))
            products = products.reshape(*batch_shape, -1).swapaxes(1, -1)
        else:
            products = np.zeros((1, self._padded_row_count, *batch_shape[1:]), values.dtype)
        gradients = self._compute_predictor_gradients(products)[:, : self._row_count]
        grad = self._matrix.premultiply(gradients.swapaxes(1, -1).reshape(-1, self._row_count))
        grad = grad.reshape(len(products), *batch_shape[1:], -1)
        yield HostGradientTile(np.broadcast_to(grad, (len(values), *grad.shape[1:])).T)
