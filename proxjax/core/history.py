"""The record of a solve's progress, in a buffer whose size does not depend on the number of steps."""

from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from jax import Array

from proxjax.utils.plotting import get_axes
from proxjax.utils.pytree import Pytree
from proxjax.utils.tracing import get_array_namespace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BUFFER_LENGTH = 512
# This many checks get an entry each. Later ones share entries, of which this many span a factor of e in their number.
_DENSE_ENTRY_COUNT = 128
_ENTRIES_PER_LOG_UNIT = 64


class History(Pytree):
    """The objective and the residual at the checks of a solve. The arrays have 512 entries, and unused ones are last.

    The first 128 checks are all kept, and later ones at logarithmic spacing. The last used entry is the final state.

    Attributes:
        n_iter: The number of steps at each check, or −1 in an unused entry.
        objective: The objective there, or NaN.
        residual: The residual there, or NaN.
        check_count: The number of checks.

    Examples:
        >>> import proxjax as px
        >>> f = px.LeastSquaresLoss([3.0, 0.5], [[1, 2], [1, 1]])
        >>> solution = px.fista(f, px.NormL1(0.1), history=True)
        >>> int(solution.history.n_iter.max()) == int(solution.n_iter)
        True
    """

    n_iter: Array
    objective: Array
    residual: Array
    check_count: Array

    @classmethod
    def _create(cls, dtype: np.dtype) -> Self:
        unused: Any = np.full(_BUFFER_LENGTH, np.nan, dtype)
        return cls.from_fields(
            n_iter=np.full(_BUFFER_LENGTH, -1, np.int32), objective=unused, residual=unused, check_count=np.int32(0)
        )

    def _append(self, n_iter: Array, objective: Array, residual: Array) -> Self:
        """Add a check, unless the solver has not evaluated anything yet."""
        xp = get_array_namespace(self, n_iter)
        is_evaluated = (objective != np.inf) | (residual != np.inf)
        excess = xp.log(xp.maximum(self.check_count / _DENSE_ENTRY_COUNT, 1))
        index = xp.minimum(self.check_count, _DENSE_ENTRY_COUNT) + xp.floor(_ENTRIES_PER_LOG_UNIT * excess)
        is_written = (xp.arange(_BUFFER_LENGTH) == xp.minimum(index, _BUFFER_LENGTH - 1)) & is_evaluated
        written = jax.tree.map(
            lambda value, buffer: xp.where(is_written, value, buffer),
            {"n_iter": n_iter, "objective": objective, "residual": residual},
            {"n_iter": self.n_iter, "objective": self.objective, "residual": self.residual},
        )
        return self.replace(**written, check_count=self.check_count + is_evaluated)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the residual and the objective's excess over its smallest value against the number of steps.

        Args:
            ax: The Matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The axes.
        """
        if np.ndim(self.n_iter) != 1:
            raise ValueError(
                f"plot needs the history of one solve, but n_iter has shape {np.shape(self.n_iter)}. Select one, as "
                "in jax.tree.map(lambda leaf: leaf[0], history)."
            )
        is_used = np.asarray(self.n_iter) >= 0
        n_iter, objective, residual = (np.asarray(a)[is_used] for a in (self.n_iter, self.objective, self.residual))
        ax = get_axes(ax)
        ax.plot(n_iter, residual, ".-", label="residual")
        ax.plot(n_iter, objective - np.nanmin(objective, initial=np.inf), ".-", label="objective − smallest objective")
        ax.set_yscale("log", nonpositive="mask")
        ax.set_xlabel("steps")
        ax.legend()
        return ax
