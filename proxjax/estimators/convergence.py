"""The warning for fits that did not converge, in terms of an estimator's parameters."""

import numpy as np
import sklearn.exceptions

from proxjax.core import solution
from proxjax.core.solution import Status, get_max_accurate_residual

_STATUS_HINTS = {
    Status.MAX_ITER: "Increase max_iter, which counts solver steps, or set standardize=True, or use a larger alpha.",
    Status.STALLED: (
        "Rounding errors prevent further progress, so the coefficients may be far from optimal. "
        "Set standardize=True, center and rescale X and y, or use a larger alpha."
    ),
    Status.NOT_FINITE: "The loss overflowed. Rescale X, y or the offset.",
    Status.UNBOUNDED: "The objective is unbounded below, as with separable classes. Use a larger alpha.",
}
_UNATTAINABLE_TOL_HINT = "tol is below the rounding error of float64 on these data. Set tol above the residual."


class ConvergenceWarning(solution.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """A warning that matches a filter on either proxjax's or scikit-learn's `ConvergenceWarning`."""


def format_convergence_message(status: np.ndarray, residual: np.ndarray, tol: float) -> str:
    """Return the largest residual of the fits that did not converge, and a hint for each status among them."""
    hints = dict(_STATUS_HINTS)
    if np.all(residual[status == Status.STALLED] <= get_max_accurate_residual(np.float64)):
        hints[Status.STALLED] = _UNATTAINABLE_TOL_HINT
    hint_text = " ".join(f"{key.name}: {hint}" for key, hint in hints.items() if key in status)
    finite_residuals = residual[(status != Status.CONVERGED) & np.isfinite(residual)]
    max_residual = finite_residuals.max() if finite_residuals.size else np.inf
    return f"the residual is {max_residual:.2g} and tol is {tol:.2g}. {hint_text}"
