"""Proximal Newton steps with a line search. A factorization serves many steps, and neighboring λ, while it is accurate.

References:
    Lee, Sun and Saunders (2014). Proximal Newton-type methods for minimizing composite functions.
    SIAM Journal on Optimization 24(3).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.linalg.psd import compute_diagonal_scales
from proxjax.solvers.active_set.pivoting import LinearPenalty, PivotingState, minimize_quadratic_model
from proxjax.solvers.active_set.tableau import Tableau, build_tableau
from proxjax.solvers.preconditioner import Preconditioner
from proxjax.solvers.stopping import OBJECTIVE_TOLERANCE_EPS, Evaluation, Residual, StoppingCriteria, compute_residual
from proxjax.utils import tree_math
from proxjax.utils.control_flow import run_if

# A pivot below this many machine epsilons is rounding error.
_PIVOT_TOLERANCE_EPS = 64
# The active-set method ignores violations below this fraction of the tolerance, or this many machine epsilons.
_PRICING_TOL_RATIO = 0.5
_PRICING_TOLERANCE_EPS = 2
# A factorization is kept while each step multiplies the residual by at most this factor.
_MAX_CONTRACTION_FACTOR = 0.2
# Newton's method converges in far fewer steps. After these, FISTA takes over.
_MAX_NEWTON_STEP_COUNT = 40
# The model of a group penalty cannot change which groups are zero, so FISTA takes over sooner.
_MAX_INEXACT_STEP_COUNT = 8
# The line search halves the step down to this length.
_MIN_STEP_LENGTH = 1e-4


class Factorization(NamedTuple):
    """The tableau of a Hessian that was divided by outer(scales, scales). It is unusable unless `is_valid`.

    Attributes:
        entries: The entries of the raveled x that the tableau holds, or None for all. A step leaves the others as
            they are.
    """

    tableau: Tableau
    scales: Array
    entries: Array | None
    is_valid: Array

    def gather(self, values: Array) -> Array:
        """Return those of `values`, which has one for each entry of x, that the tableau holds."""
        return values.ravel() if self.entries is None else values.ravel()[self.entries]

    def scatter(self, values: Array, like: Array) -> Array:
        """Return `like` with the entries that the tableau holds set to `values`."""
        return (values if self.entries is None else like.ravel().at[self.entries].set(values)).reshape(like.shape)


class NewtonState(NamedTuple):
    """The state between two Newton steps.

    Attributes:
        point: The last accepted iterate.
        target: The minimizer of the quadratic model there, which the next line search approaches.
        is_fresh: Whether `factorization` was computed for that model.
        step_count: The number of models that have been solved.
    """

    point: Evaluation
    residual: Residual
    target: Array
    factorization: Factorization
    is_fresh: Array
    is_running: Array
    step_count: Array


class _LineSearchState(NamedTuple):
    point: Evaluation
    length: Array
    is_accepted: Array


def _compute_scales(curvature: Array) -> Array:
    return jnp.sqrt(jnp.where(curvature > 0, curvature, 1))


def create_empty_factorization(f: SolverLoss, x: Array, dimension: int) -> Factorization:
    """Return an invalid factorization of `dimension` entries of `x`. Its scales are right for a constant curvature."""
    curvature = f.curvature(x).ravel() if f.has_constant_curvature else jnp.ones(x.size, x.dtype)
    return Factorization(
        tableau=Tableau.create(jnp.zeros((dimension, dimension), x.dtype), jnp.zeros(dimension, bool)),
        scales=_compute_scales(curvature),
        entries=None if dimension == x.size else jnp.arange(dimension),
        is_valid=jnp.array(False),
    )


class _ProximalNewton(NamedTuple):
    f: SolverLoss
    g: SolverPenalty
    criteria: StoppingCriteria

    @property
    def may_be_unbounded(self) -> bool:
        """Whether the loss is a quadratic that may decrease along a direction with no curvature."""
        return self.f.has_constant_curvature and self.f.unboundedness_check_interval is not None

    @property
    def pivot_tolerance(self) -> float:
        """The relative pivot below which a coordinate is dependent.

        If the loss may be unbounded, a pivot that is only rounding error could produce a distant false minimum.
        """
        eps = float(jnp.finfo(self.criteria.tol.dtype).eps)
        return eps**0.5 if self.may_be_unbounded else _PIVOT_TOLERANCE_EPS * eps

    def factorize(self, point: Evaluation, old: Factorization) -> Factorization:
        """Factorize the Hessian at `point`, including the penalty's, on the coordinates that are not at a kink."""
        x, model = point.x, self.g.build_model(point.x)
        if old.entries is None:
            hessian = self.f.compute_hessian(x) + self.g.compute_model_hessian(x)
        else:  # The support comes first, and then the zeros that are closest to entering it.
            slopes = jnp.where(point.grad < 0, model.positive_slope, model.negative_slope)
            slacks = jnp.where((x != 0) | (slopes == 0), 0, slopes / jnp.abs(point.grad))
            entries = jnp.argsort(slacks.ravel())[: len(old.entries)]
            hessian = self.f.compute_partial_hessian(x, entries) + self.g.compute_model_hessian(x)[entries][:, entries]
            old = old._replace(entries=entries, scales=_compute_scales(self.f.curvature(x).ravel()))
        scales = compute_diagonal_scales(hessian)
        lower, upper = model.bounds or (-jnp.inf, jnp.inf)
        is_active = old.gather((x != 0) & (lower < x) & (x < upper))
        tableau = build_tableau(hessian / jnp.outer(scales, scales), is_active, self.pivot_tolerance)
        return old._replace(tableau=tableau, scales=old.scatter(scales, old.scales), is_valid=jnp.array(True))

    def get_preconditioner(self, x: Array, factorization: Factorization) -> Preconditioner:
        """Return the preconditioner that the diagonal of the factorized Hessian gives."""
        scales = factorization.scales.reshape(x.shape)
        return Preconditioner(sqrt_curvature=scales, unit_step=1 / self.g.pool(scales**2))

    def evaluate(self, x: Array, factorization: Factorization) -> Evaluation:
        """Evaluate the objective and the gradient."""
        return self.get_preconditioner(x, factorization).evaluate(self.f, self.g, x)

    def measure_residual(self, point: Evaluation, factorization: Factorization) -> Residual:
        """Apply the stopping rule, with the curvature of `factorization`."""
        preconditioner = self.get_preconditioner(point.x, factorization)
        return compute_residual(self.g, point, preconditioner.unit_step, preconditioner.sqrt_curvature)

    def solve_model(self, point: Evaluation, factorization: Factorization) -> tuple[Array, PivotingState]:
        """Return the minimizer of the quadratic model at `point`, and the final state of the pivoting."""
        model = jax.tree.map(factorization.gather, self.g.build_model(point.x))
        scales = factorization.gather(factorization.scales)
        bounds = jax.tree.map(lambda bound: bound * scales, model.bounds)
        penalty = LinearPenalty(model.positive_slope / scales, model.negative_slope / scales, bounds)
        scaled_x = factorization.gather(point.x) * scales
        rounding_error = _PRICING_TOLERANCE_EPS * jnp.finfo(scales.dtype).eps * jnp.linalg.norm(scaled_x)
        levels = jnp.where(jnp.isinf(penalty.positive_slope), 0, penalty.positive_slope)
        result = minimize_quadratic_model(
            factorization.tableau,
            penalty,
            x=scaled_x,
            grad=(factorization.gather(point.grad) + model.smooth_grad) / scales,
            tolerances=jnp.maximum(_PRICING_TOL_RATIO * self.criteria.tol * levels, rounding_error),
            pivot_tolerance=self.pivot_tolerance,
        )
        x = result.x / scales
        if bounds is not None:  # The division would move a coordinate off its bound by a rounding error.
            lower, upper = model.bounds
            x = jnp.where(result.x <= bounds[0], lower, jnp.where(result.x >= bounds[1], upper, x))
        return factorization.scatter(x, point.x), result

    def search_line(self, point: Evaluation, target: Array, factorization: Factorization) -> tuple[Evaluation, Array]:
        """Halve the step toward `target` until the objective does not increase. A length of 0 means failure."""
        magnitude = jnp.abs(point.objective) + point.squared_norm
        max_objective = point.objective + OBJECTIVE_TOLERANCE_EPS * jnp.finfo(magnitude.dtype).eps * magnitude

        def try_step(previous: _LineSearchState) -> _LineSearchState:
            length = previous.length / 2
            trial = self.evaluate(target + (1 - length) * (point.x - target), factorization)
            return _LineSearchState(trial, length, is_accepted=trial.objective <= max_objective)

        state = _LineSearchState(point, length=jnp.full_like(magnitude, 2), is_accepted=jnp.array(False))
        state = lax.while_loop(lambda s: ~s.is_accepted & (s.length > _MIN_STEP_LENGTH), try_step, state)
        return tree_math.where(state.is_accepted, state.point, point), jnp.where(state.is_accepted, state.length, 0)

    def update_target(self, state: NewtonState) -> NewtonState:
        """Solve the next model, with a new factorization if the last one has become inaccurate."""
        is_fresh = ~state.factorization.is_valid
        factorization = run_if(is_fresh, lambda old: self.factorize(state.point, old), state.factorization)
        target, result = self.solve_model(state.point, factorization)
        # The model then has no minimum. Its last point may be so distant that FISTA could no longer certify this.
        is_unbounded = self.may_be_unbounded and jnp.any(result.is_skipped)
        return state._replace(
            target=target,
            factorization=factorization._replace(tableau=result.tableau, is_valid=jnp.logical_not(is_unbounded)),
            is_running=jnp.logical_not(is_unbounded),
            is_fresh=is_fresh,
            step_count=state.step_count + 1,
        )

    def take_step(self, state: NewtonState) -> NewtonState:
        """Move toward the target, and compute the next one unless the solve ends."""
        point, length = self.search_line(state.point, state.target, state.factorization)
        residual = self.measure_residual(point, state.factorization)
        has_curvature = state.factorization.is_valid | self.f.has_constant_curvature
        is_converged = (residual.reducible <= self.criteria.tol) & has_curvature
        is_contracting = (residual.reducible <= _MAX_CONTRACTION_FACTOR * state.residual.reducible) | (
            state.step_count <= 1
        )
        # With an exact model, a step that does not contract cannot be improved on.
        is_exact = self.f.has_constant_curvature and self.g.is_model_exact
        is_descending = (point.objective < state.point.objective) & (not is_exact)
        has_failed = (state.is_fresh & ~is_contracting & ~is_descending) | ~jnp.isfinite(point.objective)
        if state.factorization.entries is not None:
            has_failed |= jnp.count_nonzero(point.x) >= len(state.factorization.entries)
        max_step_count = _MAX_NEWTON_STEP_COUNT if self.g.is_model_exact else _MAX_INEXACT_STEP_COUNT
        has_budget = state.step_count < jnp.minimum(self.criteria.max_iter, max_step_count)
        is_accurate = state.factorization.is_valid & (length == 1) & (is_contracting | is_converged)
        state = state._replace(
            point=point,
            residual=residual,
            factorization=state.factorization._replace(is_valid=is_accurate),
            is_running=~is_converged & ~has_failed & has_budget,
        )
        return run_if(state.is_running, self.update_target, state)


def minimize(
    f: SolverLoss, g: SolverPenalty, x: Array, criteria: StoppingCriteria, factorization: Factorization
) -> NewtonState:
    """Decrease f + g from the feasible point `x`, until it is optimal or rounding error prevents progress.

    Args:
        criteria: Its `max_iter` limits the Newton steps of this call. If that is 0, nothing is evaluated.
        factorization: The factorization with which a neighboring problem ended, or an invalid one. Its active
            coordinates are those of `x`.
    """
    infinity = jnp.full((), jnp.inf, x.dtype)
    # The first line search evaluates x, so that the loss is compiled once.
    state = NewtonState(
        point=Evaluation(x, grad=jnp.zeros_like(x), loss_value=infinity, penalty_value=infinity, squared_norm=infinity),
        residual=Residual(total=infinity, reducible=infinity),
        target=x,
        factorization=factorization,
        is_fresh=jnp.array(False),
        is_running=criteria.max_iter > 0,
        step_count=jnp.zeros_like(criteria.max_iter),
    )
    return lax.while_loop(lambda state: state.is_running, _ProximalNewton(f, g, criteria).take_step, state)
