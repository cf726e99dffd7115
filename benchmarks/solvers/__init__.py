"""The solvers that can be timed.

Each is a function of a problem and a tolerance. It returns a `Fit` or, to exclude postprocessing from the timing, a
function that builds one. Only a worker process imports it.
"""

from typing import Literal, NamedTuple

from benchmarks.problem import MemoryOrder

type Role = Literal["proxjax", "baseline", "reference", "lower bound"]


class Solver(NamedTuple):
    """The configuration of one row of the table.

    Attributes:
        name: The label of the row.
        module: A module of this package. Solvers of one module share a process.
        function: The name of the function in `module`.
        initial_tol: The start of the tolerance search, or `None` if the tolerance is the job's `max_error`.
        order: The memory order of the X that it receives.
        role: Speedups are relative to the fastest "baseline". A "reference" need not reach the accuracy, and is
            compared with proxjax separately. A "lower bound" solves nothing.
        tol_exponent: Its tolerance is proportional to the error to this power.
        compiles: Whether its first call includes compilation.
        is_batched: Whether it accepts a `Batch`. Otherwise it is called in a loop.
        thread_count: The maximum number of BLAS threads.
        on_device: Whether its data are JAX arrays already, as they are inside a JAX program.
        is_multithreaded: Whether its native code runs on several cores.
        uses_defaults: Whether it runs at its default tolerance, which it receives as `None`, whatever its accuracy.
    """

    name: str
    module: str
    function: str = "solve_regression"
    initial_tol: float | None = 5e-7
    order: MemoryOrder = "F"
    role: Role = "baseline"
    tol_exponent: int = 1
    compiles: bool = False
    is_batched: bool = False
    thread_count: int | None = None
    on_device: bool = False
    is_multithreaded: bool = False
    uses_defaults: bool = False


PROXJAX = Solver("proxjax", "proxjax", initial_tol=2e-6, order="C", role="proxjax", compiles=True)
ESTIMATOR = PROXJAX._replace(module="estimators", function="fit_estimator")
SKLEARN = Solver("scikit-learn", "sklearn")
CELER = Solver("celer", "celer")
SKGLM = Solver("skglm", "skglm", initial_tol=2e-7, compiles=True)
ADELIE = Solver("adelie", "adelie", initial_tol=2e-14, tol_exponent=2, is_multithreaded=True)
GLMNET = Solver("glmnet", "glmnet", initial_tol=5e-14, tol_exponent=2)
GGLASSO = Solver("gglasso", "gglasso", "fit_graphical_model", initial_tol=1e-5, compiles=True, is_multithreaded=True)
JAXOPT = Solver("jaxopt", "jaxopt", initial_tol=1e-3, order="C", compiles=True, on_device=True)
DENSE_FISTA = Solver("dense FISTA", "numpy", "solve_network", initial_tol=None, is_multithreaded=True)
PLAIN_FISTA = Solver("plain FISTA", "numpy", initial_tol=None, is_multithreaded=True)
READ_X = Solver("one read of X", "numpy", "read_design", initial_tol=None, role="lower bound")


def replace_function(function: str, *solvers: Solver) -> tuple[Solver, ...]:
    """Return `solvers`, each with another function of its module."""
    return tuple(solver._replace(function=function) for solver in solvers)


def use_defaults(solver: Solver) -> Solver:
    """Return `solver` at its default tolerance. A baseline becomes a reference."""
    role = "reference" if solver.role == "baseline" else solver.role
    return solver._replace(name=f"{solver.name} (defaults)", role=role, uses_defaults=True)


def vary_thread_count(solver: Solver) -> tuple[Solver, Solver]:
    """Return `solver` with one thread and with all. Threads can slow small matrix products down."""
    return solver._replace(name=f"{solver.name} (1 thread)", thread_count=1), solver


def vary_memory_order(solver: Solver) -> tuple[Solver, Solver]:
    """Return `solver` for X in C order and in Fortran order."""
    return solver._replace(name=f"{solver.name} (C)"), solver._replace(name=f"{solver.name} (F)", order="F")
