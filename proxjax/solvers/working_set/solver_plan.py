"""The choice between FISTA and the second-order solver for the subproblems of one capacity."""

import jax.numpy as jnp
from jax import Array

from proxjax.solvers.restricted_problem import RestrictedProblem
from proxjax.utils.pytree import Pytree, static
from proxjax.utils.sharding import has_accelerator

# A tableau of this dimension takes 32 MB, and building it takes a good part of a second.
_MAX_DIMENSION = 2048
# Up to these dimensions the second-order solver is as fast as FISTA even on well-conditioned data: for a single λ,
# and for a path, whose λ share a tableau. An ill-conditioned loss also gets the larger one.
_MAX_PREFERRED_DIMENSION = 256
_MAX_PREFERRED_PATH_DIMENSION = 1536
# In a sparse solution with several classes, a row rarely has a second nonzero. The tableau holds this many for each.
_ENTRIES_PER_ROW = 1.5
# The solver costs about as much as this many FISTA steps for each coordinate: with an exact model, which it factorizes
# once, and with one that changes.
_FISTA_STEP_RATIO_EXACT = 1
_FISTA_STEP_RATIO_INEXACT = 6
# A solve that FISTA ends within this many steps does not amortize the compilation of a second solver.
_MIN_FISTA_STEP_COUNT = 256
# FISTA leaves the second-order solver the rest of a small `max_iter` after this fraction of it.
_MAX_ITER_FRACTION = 0.25


class SolverPlan(Pytree):
    """Which solvers a compiled subproblem holds, and when the second one joins the first.

    Attributes:
        has_second_order: Whether the second-order solver applies.
        tableau_dimension: The number of entries that it factorizes.
        starts_with_second_order: Whether it is the first solver, so that FISTA only follows a failure.
        switch_step_count: Otherwise, the number of FISTA steps for one λ after which it is faster.
        compiles_both_solvers: Whether the program holds the second solver too. If not, it can only request it.
    """

    has_second_order: bool = static()
    tableau_dimension: int = static()
    starts_with_second_order: bool = static()
    switch_step_count: int = static()
    compiles_both_solvers: bool = static()

    def get_fista_step_limit(self, max_iter: Array) -> Array:
        """Return the number of FISTA steps for one λ after which the second-order solver should join it."""
        return jnp.minimum(self.switch_step_count, jnp.ceil(_MAX_ITER_FRACTION * max_iter).astype(max_iter.dtype))


def plan_solvers(
    problem: RestrictedProblem, values: Array, coordinate_count: int, compiles_both_solvers: bool, is_on_host: bool
) -> SolverPlan:
    """Choose the solvers for `values`, the coordinates in the working set with a leading batch axis."""
    f, g = problem.f, problem.g
    dimension = values.size // len(values)
    capacity = values.shape[1]
    if g.is_model_exact and f.is_model_approximate and capacity < coordinate_count:
        dimension = min(dimension, max(int(_ENTRIES_PER_ROW * capacity), _MAX_PREFERRED_DIMENSION))
    is_path = len(values) > 1
    has_second_order = g.has_model and f.supports_hessian and dimension <= _MAX_DIMENSION
    # Pivots are sequential, so they leave most of an accelerator idle.
    is_suitable = is_on_host or (is_path and not f.is_model_approximate and not has_accelerator())
    is_fista_slow = is_path or f.working_set_config.is_ill_conditioned
    is_small = dimension <= (_MAX_PREFERRED_PATH_DIMENSION if is_fista_slow else _MAX_PREFERRED_DIMENSION)
    step_ratio = (
        _FISTA_STEP_RATIO_EXACT if g.is_model_exact and not f.is_model_approximate else _FISTA_STEP_RATIO_INEXACT
    )
    return SolverPlan(
        has_second_order=has_second_order,
        tableau_dimension=dimension,
        starts_with_second_order=has_second_order and g.is_model_exact and is_suitable and is_small,
        switch_step_count=max(_MIN_FISTA_STEP_COUNT, step_ratio * dimension),
        compiles_both_solvers=compiles_both_solvers,
    )
