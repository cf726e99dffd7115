"""Regularization paths, and the λ at which they begin."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.capabilities import GradientTile
from proxjax.core.loss import Loss
from proxjax.core.penalty import Penalty
from proxjax.core.solution import Path, warn_unless_converged
from proxjax.core.solver_penalty import get_max_finite_lambda
from proxjax.linalg.iterates import DenseIterate, SparseIterate
from proxjax.solvers.dispatch import solve_lambdas, solve_problem
from proxjax.solvers.objective import Objective
from proxjax.solvers.problem import Problem, open_problem
from proxjax.solvers.stopping import DEFAULT_MAX_ITER, get_default_tol
from proxjax.solvers.working_set.host_kkt_check import compute_lambda_max_on_host
from proxjax.solvers.working_set.kkt_check import restrict_penalty_to_tile
from proxjax.utils.pytree import Tree
from proxjax.utils.sharding import jit_replicated
from proxjax.utils.tracing import get_array_namespace, is_traced, to_host
from proxjax.utils.validation import validate_parameter, validate_positive_integer

# λmax is read from the gradient of the null model, whose tolerance is therefore machine epsilon to this power.
_NULL_MODEL_TOL_EXPONENT = 0.7


class _NullModel(NamedTuple):
    """λmax, and the solution there, or None if that is zero."""

    lambda_max: Array
    iterate: SparseIterate | DenseIterate | None


@jit_replicated
def _compute_lambda_max_on_device(objective: Objective, iterate: SparseIterate | DenseIterate) -> Array:
    f, g = objective.f, objective.g
    if isinstance(iterate, DenseIterate):
        return g.compute_lambda_max(f.grad(iterate.values))

    def process_tile(tile: GradientTile) -> Array:
        return restrict_penalty_to_tile(g, tile).compute_lambda_max(tile.grad[0])

    batch = iterate.replace(values=iterate.values[None])
    zero = jnp.zeros((), iterate.values.dtype)
    return f.reduce_gradient_tiles(batch, f.gather_columns(iterate.indices), process_tile, jnp.maximum, zero)


def _compute_lambda_max(problem: Problem, iterate: SparseIterate | DenseIterate) -> Any:
    objective = problem.objective
    if not (problem.is_on_host and objective.g.sparse and isinstance(iterate, SparseIterate)):
        return _compute_lambda_max_on_device(objective, iterate)
    with np.errstate(all="ignore"):
        return compute_lambda_max_on_host(objective.f.create_host_operator(), objective.g, iterate)


def _create_zero_iterate(problem: Problem) -> SparseIterate | DenseIterate:
    if problem.max_capacity:
        return SparseIterate.zeros(problem.get_spec(), capacity=0)
    return DenseIterate(jax.tree.map(jnp.zeros_like, problem.get_initial_point()))


def _fit_null_model(problem: Problem) -> _NullModel:
    """Fit the unpenalized coordinates with all others at zero."""
    objective, dtype = problem.objective, problem.dtype
    max_penalty = objective.g.with_lam(dtype.type(get_max_finite_lambda(dtype)))
    iterate = None
    if objective.g.is_fully_penalized:
        lam = _compute_lambda_max(problem, _create_zero_iterate(problem))
    else:
        if problem.needs_splitting:  # A penalty with no lambda_max then raises before a solve that may be long.
            jax.eval_shape(lambda: objective.g.compute_lambda_max(problem.get_initial_point()))
        criteria = problem.criteria._replace(tol=dtype.type(np.finfo(dtype).eps ** _NULL_MODEL_TOL_EXPONENT))
        solution = solve_problem(problem.replace(objective=objective.replace(g=max_penalty), criteria=criteria))
        iterate = solution._iterate
        is_solved = (solution.residual <= problem.criteria.tol) | (solution.residual <= get_default_tol(dtype))
        lam = _compute_lambda_max(problem, iterate)
        lam = get_array_namespace(is_solved, lam).where(is_solved, lam, np.nan)
    if not is_traced(lam) and not math.isfinite(lam):
        raise ValueError(
            "No lam makes the penalized coordinates zero: the data are not finite, the loss is not finite "
            "there, the penalty has no kink at zero, or the loss has no minimum "
            "over the unpenalized coordinates. Give solve_path its lams."
        )
    return _NullModel(to_host(lam)[()], iterate)


def lambda_max(f: Loss, g: Penalty | Tree, x0: Tree = None) -> Array | np.floating:
    """Compute the smallest `lam` of `g` at which every penalized coordinate of the solution is zero.

    Args:
        f: The loss.
        g: A `Penalty` or a pytree of them. Its unpenalized coordinates are fitted first, and its own `lam` is ignored.
        x0: A point with the structure of the variable, for a loss that has no initial point of its own.

    Returns:
        The scalar λmax.

    Examples:
        >>> import proxjax as px
        >>> float(px.lambda_max(px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]]), px.NormL1()))
        3.0

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """
    with open_problem(f, g, x0, None, DEFAULT_MAX_ITER) as problem:
        return _fit_null_model(problem.select_solver()).lambda_max


def _create_default_grid(problem: Problem, n_lams: int, lam_ratio: float) -> tuple[Problem, Array]:
    """Return the problem, started from the null model, and the default values of λ."""
    ratio = validate_parameter("lam_ratio", lam_ratio, lambda r: (r > 0) & (r <= 1), "in (0, 1]")
    exponents = np.linspace(0, 1, validate_positive_integer("n_lams", n_lams))
    largest, iterate = _fit_null_model(problem)
    if iterate is not None and problem.allows_full_fallback:
        problem = problem.replace(x0=iterate.to_dense())
    return problem, get_array_namespace(largest).where(largest == 0, 1, largest) * ratio**exponents


def _validate_grid(problem: Problem, lams: ArrayLike) -> Array:
    grid = validate_parameter("lams", lams, scalar=False)
    if grid.ndim != 1 or not len(grid):
        raise ValueError(f"lams must be a non-empty sequence, but its shape is {grid.shape}.")
    problem.objective.g.with_lam(0.0)  # This raises if the penalty has no lam.
    return grid


def solve_path(
    f: Loss,
    g: Penalty | Tree,
    lams: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    *,
    x0: Tree = None,
    max_iter: ArrayLike = DEFAULT_MAX_ITER,
    max_support: int | None = None,
    n_lams: int = 100,
    lam_ratio: float = 0.01,
    warn: bool = True,
    progress: bool = True,
) -> Path:
    """Minimize f + g for each of several values of the penalty's `lam`, with warm starts.

    Below a λ that ends `UNBOUNDED` or `MAX_SUPPORT`, rows may not be attempted. They have that status and NaN values.

    Args:
        f: The loss.
        g: A `Penalty` or a pytree of them. Its own `lam` is ignored.
        lams: The values of λ, of shape (n_lams,), in any order. By default a logarithmic grid from `lambda_max` down.
        tol: The largest `residual` that counts as converged. By default 1e-6 in float64, and 3e-4 in float32.
        x0: The initial point of the first solve, which for the default grid fits the unpenalized coordinates.
        max_iter: The largest number of gradient steps and Newton steps for each λ.
        max_support: End with `MAX_SUPPORT` once the support exceeds about this many coordinates.
        n_lams: The length of the default grid.
        lam_ratio: The ratio of the smallest to the largest λ of the default grid.
        warn: Whether an eager call that does not converge issues a `ConvergenceWarning`.
        progress: Whether an eager call shows a progress bar once it has run for a few seconds.

    Returns:
        One row for each λ, in the order of `lams`.

    Examples:
        >>> import proxjax as px
        >>> f = px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]])
        >>> px.solve_path(f, px.NormL1(), [1.0, 0.25]).x.round(4).tolist()
        [[2.0, 0.0], [2.75, 0.25]]

    References:
        Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via coordinate
        descent. Journal of Statistical Software 33(1).
    """
    with open_problem(f, g, x0, tol, max_iter, (lams, lam_ratio)) as problem:
        problem = problem.limit_support(max_support).select_solver().precompute_on_host(is_path=True)
        if lams is None:
            problem, grid = _create_default_grid(problem, n_lams, lam_ratio)
        else:
            grid = _validate_grid(problem, lams)
        fields: dict[str, Any] = vars(solve_lambdas(problem, grid.astype(problem.dtype), progress))
    path = Path(**fields, lams=grid)
    if warn and not is_traced((path.status, path.residual, grid)):
        warn_unless_converged(path, float(problem.criteria.tol))
    return path
