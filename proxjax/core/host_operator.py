"""The private interface through which an eager solve reads a loss's data in host memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from proxjax.core.solver_loss import SolverLoss


class HostGradientTile(NamedTuple):
    """A rectangular part of the gradient, for each λ of a batch.

    Attributes:
        grad: Shape (*tile_shape, *block_shape, batch_size).
        region: The tile's range of each index, or None if it is the whole gradient.
        invalid_mask: The positions that are not coordinates, or None if there is none.
    """

    grad: np.ndarray
    region: tuple[slice, ...] | None = None
    invalid_mask: np.ndarray | None = None


class HostOperator:
    """The counterpart of `WorkingSetOperator` in NumPy. It serves one solve, and caches its working set's data.

    `indices` has shape (capacity, index_ndim). It may have unused entries, and its capacity only grows.
    """

    def restrict_to_indices(self, indices: np.ndarray) -> SolverLoss:
        """Return the loss as a function of the coordinates at `indices`. It is valid until the next call.

        Its shapes depend only on the capacity and on coarse buckets, so that other data share its compiled programs.
        """
        raise NotImplementedError

    def iterate_gradient_tiles(self, indices: np.ndarray, values: np.ndarray) -> Iterator[HostGradientTile]:
        """Yield tiles that cover the gradient at `values`, of shape (batch_size, capacity, *block_shape)."""
        raise NotImplementedError
