"""The private interfaces through which a loss speeds up the solvers. Each default means "not supported"."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.host_operator import HostOperator
from proxjax.core.loss import Loss
from proxjax.linalg.iterates import SparseIterate
from proxjax.utils.pytree import Tree

if TYPE_CHECKING:
    from proxjax.core.solver_loss import SolverLoss


class WorkingSetConfig(NamedTuple):
    """The working-set sizes that suit a loss.

    Attributes:
        max_capacity: The largest working set on which the restricted loss is faster than the loss. 0 disables them.
        min_capacity: The largest working set whose solve costs little beside a KKT check. Smaller ones are skipped.
        path_batch_size: The number of neighboring λ that a path solves together, sharing each pass over the data.
        is_ill_conditioned: Whether FISTA is usually slow on this loss, so that the second-order solver should start.
        has_long_columns: Whether unused entries take so much memory that few coordinates get a capacity of their own.
        has_short_columns: Whether so few samples bound the support that a path should skip no small capacity.
    """

    max_capacity: int = 0
    min_capacity: int = 0
    path_batch_size: int = 1
    is_ill_conditioned: bool = False
    has_long_columns: bool = False
    has_short_columns: bool = False


class GradientTile(NamedTuple):
    """A rectangular part of the gradient, for each λ of a batch.

    Attributes:
        grad: Shape (batch, *tile_shape, *block_shape).
        origin: The index of the first coordinate, or None if the tile is the whole gradient.
        valid_mask: The positions that are coordinates and belong to no other tile, or None for all positions.
    """

    grad: Array
    origin: Array | None = None
    valid_mask: Array | None = None


class WorkingSetOperator(Loss):
    """A loss that can be restricted to a working set. Its `indices` have shape (capacity, index_ndim)."""

    @property
    def working_set_config(self) -> WorkingSetConfig:
        """The working-set sizes that suit the loss."""
        return WorkingSetConfig()

    @property
    def has_host_operator(self) -> bool:
        """Whether `create_host_operator` is available."""
        return False

    def create_host_operator(self) -> HostOperator:
        """Return the NumPy counterpart of the following methods, for a loss whose leaves are NumPy arrays."""
        raise NotImplementedError

    def gather_columns(self, indices: Array) -> Tree:
        """Return the data that both of the following methods need at `indices`, so that it is gathered once."""
        return None

    def restrict_to_indices(self, indices: Array, columns: Tree) -> SolverLoss:
        """Return the loss as a function of the coordinates at `indices`."""
        raise NotImplementedError

    def reduce_gradient_tiles[T](
        self,
        iterate: SparseIterate,
        columns: Tree,
        map_tile: Callable[[GradientTile], T],
        combine: Callable[[T, T], T],
        initial_value: T,
    ) -> T:
        """Map `map_tile` over tiles that cover the gradient, and reduce the results with `combine`.

        `iterate.values` has a leading batch axis, and `iterate.indices` has none. The default makes one tile.
        """
        grad = jax.vmap(lambda values: self.grad(iterate.replace(values=values).to_dense()))(iterate.values)
        return map_tile(GradientTile(grad))


class SupportsQuadraticModel(Loss):
    """A loss that has an equivalent or approximate form that is faster to minimize."""

    @property
    def has_constant_curvature(self) -> bool:
        """Whether the loss is quadratic, so that its preconditioner never needs an update."""
        return False

    @property
    def is_model_approximate(self) -> bool:
        """Whether subproblems are solved by Newton steps on `build_quadratic_model`."""
        return False

    @property
    def is_gram_preferred(self) -> bool:
        """Whether `precompute` gives a form so much smaller that a whole path should use it."""
        return False

    @property
    def supports_hessian(self) -> bool:
        """Whether `compute_hessian` is available within a moderate amount of memory."""
        return False

    def compute_hessian(self, x: Array) -> Array:
        """Return the Hessian at `x`, or a positive semidefinite surrogate, in the coordinates of `x.ravel()`."""
        raise NotImplementedError

    def compute_partial_hessian(self, x: Array, entries: Array) -> Array:
        """Return the rows and columns `entries` of `compute_hessian`, for an `x` with several outputs."""
        return self.compute_hessian(x)[entries][:, entries]

    def precompute(self) -> SolverLoss:
        """Return the same function in the form that is fastest and most accurate to evaluate many times."""
        return self  # type: ignore[return-value]

    def precompute_on_host(self, is_path: bool) -> SolverLoss:
        """Return the same function in the form that is fastest for a `HostOperator`, computed in NumPy."""
        return self  # type: ignore[return-value]

    def build_quadratic_model(self, x: Array, damping: Array) -> SolverLoss:
        """Return the second-order model at `x`, with `damping` times the mean curvature added."""
        raise NotImplementedError


class RecessionDirection(NamedTuple):
    """A direction d along which f(x + s·d) ≤ constant + slope·s + curvature·s²/2 for large s.

    The slope is +∞ if the loss has positive curvature along d.
    """

    direction: Tree
    slope: Array
    curvature: ArrayLike = 0


class SupportsRecessionCheck(Loss):
    """A loss that may have no minimum, and that can propose directions which certify this."""

    @property
    def unboundedness_check_interval(self) -> int | None:
        """The number of steps between calls of `find_recession_directions`, or None if it is never called."""
        return None

    @property
    def has_vanishing_gradient(self) -> bool:
        """Whether the gradient vanishes along the recession directions, so that divergence resembles convergence."""
        return False

    def find_recession_directions(self, x: Tree, displacement: Tree) -> list[RecessionDirection]:
        """Propose directions from the iterate and its displacement since the last call."""
        return []
