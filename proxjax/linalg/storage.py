"""Validation of a user's matrix, and selection of its storage format."""

from typing import Any

import jax
import numpy as np
import scipy  # It imports each subpackage on first use.
from jax.typing import DTypeLike

from proxjax.linalg.banded_operator import BandedOperator
from proxjax.linalg.dense import DenseDesign
from proxjax.linalg.design import Design
from proxjax.linalg.host_matrix import DenseHostMatrix
from proxjax.linalg.matrix_operator import MatrixOperator
from proxjax.linalg.sparse import SparseDesign
from proxjax.utils.tracing import is_traced
from proxjax.utils.transfer import is_accelerator_preferred, transfer_to_device
from proxjax.utils.validation import as_numeric, get_working_dtype, raise_for_non_finite, validate_array

type MatrixLike = Any
"""A two-dimensional array-like, a DataFrame or a SciPy sparse matrix. They share no static type."""

# A matrix-free SciPy operator is converted to a matrix with at most this many entries, which take 268 MB.
_MAX_MATERIALIZED_ENTRIES = 2**25
# An entry of a sparse product costs as much as about 20 entries of a dense one.
_MAX_SPARSE_DENSITY = 0.05
# Each diagonal is a term of the compiled product, so more of them take too long to compile.
_MAX_DIAGONAL_COUNT = 32
# Storage by diagonals is faster than a scatter even if only this fraction of it is nonzero.
_MIN_DIAGONAL_DENSITY = 0.2


def _materialize_operator(name: str, operator: Any) -> np.ndarray:
    """Return the matrix of an object with `shape` and `matvec`, such as SciPy's `LinearOperator`."""
    row_count, column_count = map(int, operator.shape)
    if row_count * column_count > _MAX_MATERIALIZED_ENTRIES:
        raise ValueError(
            f"{name} is a {type(operator).__name__} of shape {(row_count, column_count)}, which JAX cannot trace, and "
            "which is too large to convert to a matrix. Pass a sparse matrix, or the same function written with "
            "jax.numpy, which needs no adjoint."
        )
    columns = [np.array(operator.matvec(np.eye(1, column_count, index)[0])) for index in range(column_count)]
    return np.array(columns).reshape(column_count, row_count).T


def _validate_csc(name: str, X: MatrixLike, dtype: DTypeLike | None) -> Any:
    """Return a SciPy sparse matrix in canonical CSC format, without a copy if possible."""
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{name} must be a matrix with rows and columns, but its shape is {X.shape}.")
    X = X.tocsc()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    entries = as_numeric(name, X.data)
    X = X.astype(dtype or get_working_dtype(entries), copy=False)
    if not np.isfinite(X.data[: X.nnz]).all():
        raise_for_non_finite(name, [X.data[: X.nnz]], X.dtype)
    return X


def _as_sparse_design(X: MatrixLike, dtype: DTypeLike | None, copy: bool) -> SparseDesign:
    X = _validate_csc("X", X, dtype)
    if is_accelerator_preferred(X.nnz):
        return jax.device_put(SparseDesign.from_csc(X))
    return SparseDesign.from_csc(X) if copy or not X.nnz else SparseDesign.view_csc(X)


def _is_host_matrix(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.ndim == 2 and array.size > 0


def _validate_finite_in_place(name: str, matrix: np.ndarray, dtype: np.dtype) -> None:
    """Raise unless `matrix` is finite as `dtype`. Only if its column sums are not finite is it read a second time."""
    if matrix.dtype.kind != "f":
        return
    host_matrix = DenseHostMatrix(np.asarray(matrix), dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(host_matrix.premultiply(np.ones((1, len(matrix)), dtype))).all():
            raise_for_non_finite(name, (tile for _, _, tile in host_matrix.iterate_tiles()), dtype)


def validate_matrix(name: str, matrix: Any, dtype: DTypeLike, *, copy: bool, on_device: bool = False) -> Any:
    """Return `validate_array` of a matrix. If `copy` is false, a host matrix that has this `dtype` is not copied."""
    if copy or not _is_host_matrix(matrix) or matrix.dtype != dtype:
        return validate_array(name, matrix, (2,), dtype, on_device=on_device)
    _validate_finite_in_place(name, matrix, matrix.dtype)
    return transfer_to_device(matrix) if on_device else matrix


def _view_dense_design(X: np.ndarray, is_column_major: bool, dtype: np.dtype) -> DenseDesign:
    _validate_finite_in_place("X", X, dtype)
    matrix: Any = np.asarray(X.T if is_column_major else X)
    return DenseDesign(matrix, transposed=is_column_major, working_dtype=None if X.dtype == dtype else dtype)


def as_design(X: MatrixLike, dtype: DTypeLike | None = None, copy: bool = True) -> Design:
    """Validate an array, a DataFrame, or a SciPy sparse matrix or `LinearOperator`.

    Args:
        X: The matrix.
        dtype: The dtype to compute in. By default, `get_working_dtype(X)`.
        copy: Whether the result must be independent of X. If not, it shares the memory of a host array or a CSC
            matrix, unless that is large enough to move to an accelerator. A memory map is never moved.
    """
    if isinstance(X, Design):
        return X
    if callable(getattr(X, "matvec", None)):
        X = _materialize_operator("X", X)
    if not isinstance(X, np.ndarray) and scipy.sparse.issparse(X):
        return _as_sparse_design(X, dtype, copy)
    is_memory_map = isinstance(X, np.memmap)
    X = as_numeric("X", X)
    is_host_matrix = _is_host_matrix(X)
    is_column_major = is_host_matrix and X.strides[0] < X.strides[1]
    is_viewable = is_host_matrix and X.dtype.isnative and X.itemsize <= 8
    if not copy and is_viewable and (is_memory_map or not is_accelerator_preferred(X.size)):
        return _view_dense_design(X, is_column_major, np.dtype(dtype or get_working_dtype(X)))
    matrix = validate_array("X", X.T if is_column_major else X, (2,), dtype, on_device=True)
    return DenseDesign(matrix, transposed=is_column_major)


def _compute_dense_bandwidth(A: np.ndarray) -> int:
    is_nonzero = A != 0
    spans = A.shape[1] - 1 - is_nonzero[:, ::-1].argmax(axis=1) - is_nonzero.argmax(axis=1)
    return int(spans.max(initial=0, where=is_nonzero.any(axis=1)))


def _as_sparse_operator(A: Any) -> MatrixOperator | BandedOperator:
    """Store a canonical CSC array by diagonals if it has few of them."""
    entries = A.tocoo(copy=True)
    entries.eliminate_zeros()
    first_columns = np.full(A.shape[0], A.shape[1])
    np.minimum.at(first_columns, entries.row, entries.col)
    bandwidth = int(np.max(entries.col - first_columns[entries.row], initial=0))
    diagonal_count = len(np.unique(entries.col - entries.row))
    if 0 < diagonal_count <= min(_MAX_DIAGONAL_COUNT, entries.nnz / (_MIN_DIAGONAL_DENSITY * A.shape[0])):
        return BandedOperator.from_coo(entries, bandwidth)
    return MatrixOperator(SparseDesign.from_csc(A), bandwidth)


def as_matrix_operator(name: str, A: MatrixLike) -> MatrixOperator | BandedOperator:
    """Validate and copy a matrix, in the format whose products are fastest. A concrete one is stored as float64."""
    if callable(getattr(A, "matvec", None)):
        A = _materialize_operator(name, A)
    if scipy.sparse.issparse(A):
        return _as_sparse_operator(_validate_csc(name, A, np.float64))
    if is_traced(A):
        return MatrixOperator(DenseDesign(validate_array(name, A, (2,))))
    A = validate_array(name, np.asarray(A) if isinstance(A, jax.Array) else A, (2,), np.float64)
    if 0 < np.count_nonzero(A) <= _MAX_SPARSE_DENSITY * A.size:
        return _as_sparse_operator(scipy.sparse.csc_array(A))
    return MatrixOperator(DenseDesign(A), _compute_dense_bandwidth(A))
