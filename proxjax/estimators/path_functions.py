"""Least-squares paths with scikit-learn's interface. The estimators also expose them as their static method `path`."""

from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from proxjax.estimators.alpha_grid import build_alpha_grid
from proxjax.estimators.convergence import ConvergenceWarning, format_convergence_message
from proxjax.estimators.duality_gap import compute_duality_gap
from proxjax.estimators.families import FAMILIES
from proxjax.estimators.input_validation import validate_fit_arguments
from proxjax.estimators.penalty_parameters import build_elastic_net_penalty, build_multi_task_penalty
from proxjax.estimators.problem import TrainingProblem, view_design
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.utils.validation import validate_array
from proxjax.utils.warnings import warn_at_caller

# Options of scikit-learn's coordinate descent that do not affect the solution.
_IGNORED_PARAMETER_NAMES = {"precompute", "Xy", "copy_X", "verbose", "check_input", "random_state", "selection"}


class _PathInput(BaseEstimator):
    """The estimator tags against which the data of a path are validated."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags


def _validate_initial_coef(coef_init: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if coef_init is None:
        return None
    coef = np.asarray(validate_array("coef_init", coef_init))
    if coef.shape != shape:
        raise ValueError(f"coef_init must have shape {shape}, but its shape is {coef.shape}.")
    return np.atleast_2d(coef)


def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: int | ArrayLike | None = 100,
    coef_init: ArrayLike | None = None,
    return_n_iter: bool = False,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = 50_000,
    **params: object,
) -> tuple[Any, ...]:
    """Solve the elastic net with no intercept at each alpha of a grid.

    Args:
        X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
        y: Shape (n_samples,), or (n_samples, n_tasks) for the penalty of `MultiTaskElasticNet`.
        l1_ratio: The fraction in [0, 1] of the penalty that is ℓ1.
        eps: The ratio of the smallest α to the largest, in (0, 1], if `alphas` is a number.
        alphas: The values of α, of shape (n_alphas,), or their number on a log scale, starting at the smallest α at
            which all coefficients are zero.
        coef_init: The initial coefficients, of shape (n_features,) or (n_tasks, n_features). By default, zero.
        return_n_iter: Whether to return the number of solver steps at each alpha too.
        positive: Whether to constrain the coefficients to be non-negative. It requires a vector y.
        tol: The largest residual at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        **params: Options of scikit-learn's coordinate descent, which are ignored.

    Returns:
        The decreasing alphas; the coefficients, with a last axis for the alphas; and the duality gaps.

    Examples:
        >>> alphas, coefs, gaps = enet_path([[1, 0], [0, 1]], [3, 0], alphas=[4.0, 1.0])
        >>> coefs.round(3).tolist()
        [[0.0, 1.0], [0.0, 0.0]]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """
    unexpected_names = params.keys() - _IGNORED_PARAMETER_NAMES
    if unexpected_names:
        raise ValueError(f"path got the unexpected keyword arguments {sorted(unexpected_names)}.")
    with jax.enable_x64(True):
        data = validate_fit_arguments(_PathInput(), X, y, sample_weight=None, offset=None)
        is_multi_task = data.y.ndim == 2
        if is_multi_task and positive:
            raise ValueError(f"positive=True requires a vector y, but y has shape {data.y.shape}.")
        coef_shape = (*data.y.shape[1:], data.X.shape[1])
        initial_coef = _validate_initial_coef(coef_init, coef_shape)
        if is_multi_task:
            penalty = build_multi_task_penalty(l1_ratio, None)
        else:
            penalty = build_elastic_net_penalty(l1_ratio, None, positive)
        problem = TrainingProblem(
            data,
            data.weights,
            family=FAMILIES["gaussian"],
            fit_intercept=False,
            standardize=False,
            design=view_design(data),
        )
        grid = build_alpha_grid(alphas, eps, problem, penalty)
        path = problem.solve_path(penalty, grid, tol, max_iter, initial_coef)
        gaps = [
            compute_duality_gap(
                problem,
                path.select_fit(alpha_index),
                alpha=alpha,
                l1_ratio=l1_ratio,
                penalty_weights=None,
                positive=positive,
                is_multi_task=is_multi_task,
            )
            for alpha_index, alpha in enumerate(grid)
        ]
    if not path.is_converged.all():
        details = format_convergence_message(path.status, path.residual, tol)
        failure_count = np.sum(~path.is_converged)
        warn_at_caller(f"path did not converge at {failure_count} of {len(grid)} alphas: {details}", ConvergenceWarning)
    coefs = np.moveaxis(path.to_dense(data.X.shape[1]), 0, -1).reshape(*coef_shape, len(grid))
    results = (grid, coefs, np.concatenate(gaps))
    return (*results, path.n_iter.tolist()) if return_n_iter else results


def lasso_path(X: MatrixLike, y: ArrayLike, **params: Any) -> tuple[Any, ...]:
    """Solve the lasso with no intercept at each alpha of a grid.

    Args:
        X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
        y: Shape (n_samples,), or (n_samples, n_tasks) for the multi-task lasso.
        **params: The keyword arguments of `enet_path`, except `l1_ratio`, which is 1.

    Returns:
        The results of `enet_path`.

    Examples:
        >>> alphas, coefs, gaps = lasso_path([[1, 0], [0, 1]], [3, 0], alphas=[4.0, 1.0])
        >>> coefs.round(3).tolist()
        [[0.0, 1.0], [0.0, 0.0]]

    References:
        Tibshirani (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical
        Society B 58(1).
    """
    return enet_path(X, y, l1_ratio=1.0, **params)
