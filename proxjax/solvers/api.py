"""The public solvers for one penalty."""

from jax.typing import ArrayLike

from proxjax.core.loss import Loss
from proxjax.core.penalty import Penalty
from proxjax.core.solution import Solution, Status, warn_unless_converged
from proxjax.solvers.dispatch import solve_problem
from proxjax.solvers.problem import Problem, open_problem
from proxjax.solvers.stopping import DEFAULT_MAX_ITER
from proxjax.utils.pytree import Tree
from proxjax.utils.tracing import is_traced


def _solve_and_report(problem: Problem, warn: bool, history: bool) -> Solution:
    solution = solve_problem(problem.replace(records_history=bool(history)).precompute_on_host(is_path=False))
    if is_traced((solution.status, solution.residual)):
        return solution
    if warn:
        warn_unless_converged(solution, float(problem.criteria.tol))
    return solution.replace(status=Status(int(solution.status)))


def solve(
    f: Loss,
    g: Penalty | Tree,
    x0: Tree = None,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike = DEFAULT_MAX_ITER,
    *,
    warn: bool = True,
    history: bool = False,
) -> Solution:
    """Minimize f + g with the solver that suits the problem.

    A sparse solution or a small regression gets working sets, which switch from FISTA to an active-set Newton method
    if they are ill-conditioned. A loss that is not smooth, or a penalty with no prox, such as most sums and
    `Composed`, gets an augmented Lagrangian method. Any other problem gets FISTA on all coordinates.

    The call works under `jit`, `vmap` and `grad`, where it reports through `status` alone. For a non-convex problem,
    converged means stationary.

    Args:
        f: The loss.
        g: A `Penalty`, or a pytree of penalties that is a prefix of the variable.
        x0: The initial point, with the structure of the variable. By default the loss's own, usually zero.
        tol: The largest `residual` that counts as converged. By default 1e-6 in float64, and 3e-4 in float32.
        max_iter: The largest number of gradient steps and Newton steps, summed over all working sets.
        warn: Whether an eager call that does not converge issues a `ConvergenceWarning`.
        history: Whether to record the objective and the residual at each check, in `Solution.history`.

    Returns:
        The minimizer `x`, with its `status`, `residual` and `objective`.

    Examples:
        >>> import proxjax as px
        >>> solution = px.solve(px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]]), px.NormL1(1.0))
        >>> solution.status.name, solution.x.round(4).tolist()
        ('CONVERGED', [2.0, 0.0])

    References:
        Beck and Teboulle (2009). A fast iterative shrinkage-thresholding algorithm for linear inverse problems.
        SIAM Journal on Imaging Sciences 2(1).

        Johnson and Guestrin (2015). Blitz: a principled meta-algorithm for scaling sparse optimization. ICML.
    """
    with open_problem(f, g, x0, tol, max_iter) as problem:
        return _solve_and_report(problem.select_solver(), warn, history)


def fista(
    f: Loss,
    g: Penalty | Tree,
    x0: Tree = None,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike = DEFAULT_MAX_ITER,
    *,
    warn: bool = True,
    history: bool = False,
) -> Solution:
    """Minimize f + g by accelerated proximal gradient steps on all coordinates.

    Args:
        f: The loss.
        g: A `Penalty`, or a pytree of penalties that is a prefix of the variable.
        x0: The initial point, with the structure of the variable. By default the loss's own, usually zero.
        tol: The largest `residual` that counts as converged. By default 1e-6 in float64, and 3e-4 in float32.
        max_iter: The largest number of steps.
        warn: Whether an eager call that does not converge issues a `ConvergenceWarning`.
        history: Whether to record the objective and the residual at each check, in `Solution.history`.

    Returns:
        The minimizer `x`, with its `status`, `residual` and `objective`.

    Examples:
        >>> import proxjax as px
        >>> solution = px.fista(px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]]), px.NormL1(1.0))
        >>> solution.status.name, solution.x.round(4).tolist()
        ('CONVERGED', [2.0, 0.0])

    References:
        Beck and Teboulle (2009). A fast iterative shrinkage-thresholding algorithm for linear inverse problems.
        SIAM Journal on Imaging Sciences 2(1).
    """
    with open_problem(f, g, x0, tol, max_iter) as problem:
        if problem.needs_splitting:
            raise ValueError(
                f"fista needs a smooth loss and a penalty with a prox, but {problem.objective.display_name} needs "
                "splitting. Use solve."
            )
        return _solve_and_report(problem.disable_working_sets(), warn, history)


def working_set(
    f: Loss,
    g: Penalty | Tree,
    x0: Tree = None,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike = DEFAULT_MAX_ITER,
    *,
    max_support: int | None = None,
    warn: bool = True,
    history: bool = False,
) -> Solution:
    """Minimize f + g on a small set of coordinates, which changes until no other coordinate violates optimality.

    A support that exceeds the largest working set, or a loss or penalty with no `restrict`, gets FISTA on all
    coordinates.

    Args:
        f: The loss.
        g: A `Penalty`, or a pytree of penalties that is a prefix of the variable.
        x0: The initial point, with the structure of the variable. By default the loss's own, usually zero.
        tol: The largest `residual` that counts as converged. By default 1e-6 in float64, and 3e-4 in float32.
        max_iter: The largest number of gradient steps and Newton steps, summed over all working sets.
        max_support: End with `MAX_SUPPORT` once the support exceeds about this many coordinates. Memory then stays
            proportional to the working set. By default there is no limit.
        warn: Whether an eager call that does not converge issues a `ConvergenceWarning`.
        history: Whether to record the objective and the residual at each check, in `Solution.history`.

    Returns:
        The minimizer `x`, with its `status`, `residual` and `objective`.

    Examples:
        >>> import proxjax as px
        >>> solution = px.working_set(px.LeastSquaresLoss([3.0, 0.5], [[1, 0], [0, 1]]), px.NormL1(1.0))
        >>> solution.status.name, solution.x.round(4).tolist()
        ('CONVERGED', [2.0, 0.0])

    References:
        Johnson and Guestrin (2015). Blitz: a principled meta-algorithm for scaling sparse optimization. ICML.
    """
    with open_problem(f, g, x0, tol, max_iter) as problem:
        return _solve_and_report(problem.limit_support(max_support), warn, history)
