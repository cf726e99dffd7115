"""One iteration of the working-set method, from its three stages."""

import numpy as np
from jax import Array

from proxjax.solvers.problem import Problem
from proxjax.solvers.restricted_problem import gather_columns, restrict_problem
from proxjax.solvers.results import Flag
from proxjax.solvers.stopping import MAX_SUPPORT, RUNNING
from proxjax.solvers.working_set.capacity import get_max_support_size
from proxjax.solvers.working_set.kkt_check import check_kkt
from proxjax.solvers.working_set.solver_plan import plan_solvers
from proxjax.solvers.working_set.state import WorkingSetState
from proxjax.solvers.working_set.subproblem import solve_subproblem
from proxjax.utils.control_flow import run_if


def can_iterate(problem: Problem, state: WorkingSetState) -> Flag:
    """Return whether the batch is still running, and needs neither a larger capacity nor a solver that is missing."""
    has_solver = problem.compiles_both_solvers | ~state.needs_both_solvers
    return state.is_running & ~state.needs_capacity & has_solver


def run_iteration(problem: Problem, lams: Array | None, state: WorkingSetState) -> WorkingSetState:
    """Solve the subproblem if the working set is filled, and then check the KKT conditions unless it is too small."""
    objective, criteria, spec = problem.objective, problem.criteria, problem.get_spec()
    max_support_size = np.int32(get_max_support_size(state.capacity, spec.coordinate_count))
    columns = gather_columns(objective, state.indices)

    def run_subproblem(state: WorkingSetState) -> WorkingSetState:
        restricted = restrict_problem(objective, state.indices, columns)
        plan = plan_solvers(
            restricted,
            state.lambda_states.values,
            spec.coordinate_count,
            problem.compiles_both_solvers,
            is_on_host=False,
        )
        return solve_subproblem(restricted, plan, criteria, max_support_size, lams, state)

    def run_kkt_check(state: WorkingSetState) -> WorkingSetState:
        return check_kkt(objective, spec, criteria, columns, lams, state)

    state = run_if(state.needs_solve, run_subproblem, state)
    return run_if(~state.needs_capacity, run_kkt_check, state)


def stop_at_max_support(problem: Problem, lams: Array | None, state: WorkingSetState) -> WorkingSetState:
    """End a batch whose support exceeds the last capacity. A final KKT check accepts the λ that have converged."""
    return mark_max_support(
        run_iteration(problem, lams, state._replace(needs_solve=np.False_, needs_capacity=np.False_))
    )


def mark_max_support(state: WorkingSetState) -> WorkingSetState:
    """End the running λ with `MAX_SUPPORT`."""
    status = state.stats.status
    stats = state.stats._replace(status=status.__array_namespace__().where(status == RUNNING, MAX_SUPPORT, status))
    return state._replace(lambda_states=state.lambda_states._replace(stats=stats), is_running=np.False_)
