"""The working sets of a Kronecker quadratic whose factors are in host memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from proxjax.core.host_operator import HostGradientTile, HostOperator
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.gram_cache import GramCache
from proxjax.linalg.iterates import EMPTY_INDEX

if TYPE_CHECKING:
    from proxjax.losses.kronecker import KroneckerQuadratic

# A tile of this shape stays in a core's cache, and amortizes the Python calls that rank it.
_TILE_SHAPE = (128, 1024)


class KroneckerHostOperator(HostOperator):
    """Computes the gradient in tiles from low-rank factors, so that it is never stored in full."""

    def __init__(self, f: KroneckerQuadratic) -> None:
        self._f: Any = f
        self._gram_cache = GramCache(f.variable_spec.dtype, index_ndim=2)

    def restrict_to_indices(self, indices: np.ndarray) -> SolverLoss:
        gram = self._gram_cache.update(
            indices, lambda changed: self._f._compute_hessian_rows(indices[changed], indices)
        )
        restricted = self._f._build_restricted_loss(indices, gram)
        return restricted.replace(b=np.where(indices[:, 0] == EMPTY_INDEX, 0, restricted.b))

    def iterate_gradient_tiles(self, indices: np.ndarray, values: np.ndarray) -> Iterator[HostGradientTile]:
        (entries,) = values  # Each λ has its own products, so a path gains nothing from batches.
        left, right = self._f._factor_gradient_on_host(indices[entries != 0], entries[entries != 0])
        row_count, column_count = self._f.variable_spec.shape
        for row in range(0, row_count, _TILE_SHAPE[0]):
            rows = slice(row, min(row + _TILE_SHAPE[0], row_count))
            column_limit = rows.stop if self._f.symmetric else column_count
            for column in range(0, column_limit, _TILE_SHAPE[1]):
                columns = slice(column, min(column + _TILE_SHAPE[1], column_limit))
                grad = left[:, rows].T @ right[:, columns]
                self._f._add_linear_tile(grad, rows, columns)
                has_upper_triangle = self._f.symmetric and columns.stop > row
                invalid_mask = ~np.tri(len(grad), grad.shape[1], row - column, bool) if has_upper_triangle else None
                yield HostGradientTile(grad[..., None], (rows, columns), invalid_mask)
