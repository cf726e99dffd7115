"""The results of solvers, and the warning for a solve that did not converge."""

import dataclasses
import enum
from typing import TYPE_CHECKING

import numpy as np
from jax import Array
from jax.typing import DTypeLike

from proxjax.core.history import History
from proxjax.linalg.iterates import DenseIterate, SparseIterate
from proxjax.utils.pytree import Pytree, Tree
from proxjax.utils.warnings import warn_at_caller

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Status(enum.IntEnum):
    """The reason why a solve ended.

    Attributes:
        CONVERGED: `residual <= tol`.
        MAX_ITER: The solver took `max_iter` steps.
        STALLED: Rounding error, a kink in the loss, or constraints that contradict one another, prevent progress.
        NOT_FINITE: The data, a parameter or the initial point gave NaN or ∞. `x` is NaN.
        UNBOUNDED: A recession direction certifies that the objective has no minimum.
        MAX_SUPPORT: The support exceeded `max_support`.

    Examples:
        >>> Status(0).name
        'CONVERGED'
    """

    CONVERGED = 0
    MAX_ITER = 1
    STALLED = 2
    NOT_FINITE = 3
    UNBOUNDED = 4
    MAX_SUPPORT = 5


class ConvergenceWarning(UserWarning):
    """The warning of an eager solve that ended without converging.

    Examples:
        >>> import warnings
        >>> import proxjax as px
        >>> with warnings.catch_warnings(record=True, action="always") as records:
        ...     solution = px.fista(px.LeastSquaresLoss([3.0, 0.5], [[1, 2], [1, 1]]), px.NormL1(0.1), max_iter=1)
        >>> records[0].category is px.ConvergenceWarning
        True
    """


class Solution(Pytree):
    """The result of a solve. Under `vmap`, each attribute gains a leading axis.

    Attributes:
        status: A `Status`, or its integer value after a traced call.
        residual: The largest violation of the optimality conditions, each relative to its coordinate's own scale.
        objective: f(x) + g(x).
        n_iter: The number of steps, summed over all working sets.
        working_set_size: The number of coordinates in the last working set, which is all of them for `fista`.
        step: The smallest step size at the end. `x` is a fixed point of that proximal gradient step, if the
            penalty has a prox.
        history: The progress of a solve with `history=True`, and otherwise None.

    Examples:
        >>> import proxjax as px
        >>> solution = px.solve(px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]]), px.NormL1(1.0))
        >>> (columns,), values = solution.get_nonzeros()
        >>> columns.tolist(), values.round(4).tolist()
        ([0], [2.0])
    """

    _iterate: SparseIterate | DenseIterate
    status: Status | Array
    residual: Array
    objective: Array
    n_iter: Array
    working_set_size: Array
    step: Array
    history: History | None = dataclasses.field(default=None, kw_only=True)

    @property
    def x(self) -> Tree:
        """The minimizer, with the structure of the initial point. Each access builds it anew."""
        return self._iterate.to_user_format()

    @property
    def converged(self) -> bool | Array:
        """Whether `residual <= tol`."""
        return self.status == Status.CONVERGED.value

    def get_nonzeros(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return the nonzero entries of `x` without building it. The solution must be concrete, not traced.

        Returns:
            The indices, as `numpy.nonzero(x)` returns them, and the values there. For a path, the first index array
                selects the row. For a symmetric matrix, only the lower triangle is included.
        """
        return self._iterate.get_nonzeros()

    def plot_history(self, ax: Axes | None = None) -> Axes:
        """Plot the residual and the objective against the number of steps.

        Args:
            ax: The Matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The axes.
        """
        if self.history is None:
            raise ValueError("The solution has no history. Solve with history=True.")
        return self.history.plot(ax)


class Path(Solution):
    """The solutions for several λ. Each attribute of `Solution` has one row for each λ, in the order of `lams`.

    Attributes:
        lams: The values of λ, of shape (n_lams,).

    Examples:
        >>> import proxjax as px
        >>> path = px.solve_path(px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]]), px.NormL1(), [4.0, 1.0])
        >>> path.x.round(4).tolist()
        [[0.0, 0.0], [2.0, 0.0]]
    """

    lams: Array


_STATUS_HINTS = {
    Status.MAX_ITER: "Raise max_iter, or use a larger lam.",
    Status.NOT_FINITE: "Look for NaN, ∞ or invalid values in the data, the penalty's parameters and x0.",
    Status.UNBOUNDED: (
        "The objective has no minimum, as with singular or indefinite covariances, or separable classes. "
        "Use a larger lam."
    ),
    Status.MAX_SUPPORT: "Raise max_support, or use a larger lam.",
}


def get_max_accurate_residual(dtype: DTypeLike) -> float:
    """Return the residual up to which a stalled solve is accurate: 3e-6 in float64, and 4e-3 in float32.

    A kink in the loss leaves a larger one.
    """
    return float(np.finfo(np.dtype(dtype)).eps) ** 0.35


def format_stalled_hint(residual: float, dtype: np.dtype) -> str:
    """Return the advice for solves that ended `STALLED` in `dtype`, given the largest of their residuals."""
    cause = f"Rounding error in {dtype}, or a kink in the loss, prevents further progress."
    if residual <= get_max_accurate_residual(dtype):
        advice = f"x is accurate to a residual of {residual:.2g}, so a tol above that is reachable."
    else:
        advice = "x may be far from the minimizer. Check that the loss is differentiable and that any constraints can "
        advice += "hold together, or use a larger lam."
    if dtype != np.float64:
        advice += " For float64, pass NumPy float64 data to an eager call, or enable JAX's x64 mode."
    return f"{cause} {advice}"


def warn_unless_converged(solution: Solution, tol: float) -> None:
    """Warn once if a concrete solution, or any row of a path, did not converge."""
    statuses = np.ravel(solution.status)
    failed_rows = np.flatnonzero(statuses != Status.CONVERGED)
    if not len(failed_rows):
        return
    residuals = np.ravel(solution.residual)
    first_row = failed_rows[0]
    extent = ""
    if isinstance(solution, Path):
        extent = f" for {len(failed_rows)} of {len(statuses)} lams, first at {solution.lams[first_row]:.3g}"
    stalled_residual = np.max(residuals[statuses == Status.STALLED], initial=0)
    hints = _STATUS_HINTS | {Status.STALLED: format_stalled_hint(stalled_residual, residuals.dtype)}
    reasons = " ".join(f"{status.name}: {hints[status]}" for status in map(Status, np.unique(statuses[failed_rows])))
    message = f"Did not converge{extent}: the residual is {residuals[first_row]:.2g} and tol is {tol:.2g}. {reasons}"
    warn_at_caller(message, ConvergenceWarning)
