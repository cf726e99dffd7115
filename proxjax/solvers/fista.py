"""FISTA with a diagonal preconditioner, an adaptive step size and gradient restart.

References:
    Beck and Teboulle (2009). A fast iterative shrinkage-thresholding algorithm for linear inverse problems.
    SIAM Journal on Imaging Sciences 2(1).

    O'Donoghue and Candès (2015). Adaptive restart for accelerated gradient schemes. Foundations of Computational
    Mathematics 15(3).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.solvers.preconditioner import Preconditioner, compute_preconditioner
from proxjax.solvers.stopping import (
    CONVERGED,
    RUNNING,
    STALLED,
    Evaluation,
    StoppingCriteria,
    check_unboundedness,
    compute_residual,
    compute_status,
    take_proximal_step,
)
from proxjax.utils import tree_math
from proxjax.utils.control_flow import run_if
from proxjax.utils.pytree import Tree

INITIAL_STEP_MULTIPLIER = 0.5
"""A multiplier of 1 is stable only for uncorrelated coordinates."""

# On a small problem the line search and the stopping rule cost several steps, so they run once in this many.
_STEPS_PER_CHECK = 4
# Steps are stable up to 4/3 of the inverse curvature. The step size aims for this multiple of the measured one.
_TARGET_STEP_CURVATURE_PRODUCT = 1.1
# The curvature along a diverging step is unreliable, so the step size shrinks by at most this factor.
_MIN_STEP_FACTOR = 1e-3
# The step size grows by a rate in this range. Instability costs the momentum, so it resets the rate to the minimum.
_MIN_GROWTH_RATE = 0.002
_MAX_GROWTH_RATE = 0.2
_GROWTH_RATE_RECOVERY_FACTOR = 1.04
# Rejected steps, such as those that leave the domain, are retried with at most this factor of the step size.
_BACKTRACKING_FACTOR = 0.4
# A gradient restart multiplies `steps_since_restart` by this factor. Resetting it to 0 would discard the large
# momentum coefficient that an ill-conditioned problem needs.
_RESTART_RETENTION_FACTOR = 0.75
# The coefficient of the sufficient-decrease condition, which rules out cycles.
_SUFFICIENT_DECREASE = 1e-2
# A relative increase of the objective below machine epsilon to this power may be rounding error.
_OBJECTIVE_TOLERANCE_EXPONENT = 0.7
# Along a recession direction the residual levels off, so no check is due while it shrinks by this factor.
_RESIDUAL_PROGRESS_FACTOR = 0.25
# The preconditioner of a non-quadratic loss is updated after this many steps, and then whenever their number triples.
_FIRST_PRECONDITIONER_INTERVAL = 128


class NesterovState(NamedTuple):
    """An iterate, its extrapolated point, and the gradient at the extrapolated point."""

    x: Tree
    extrapolated_point: Tree
    extrapolated_grad: Tree


class StepSizeState(NamedTuple):
    """The step size as a multiple of the preconditioner's unit step, and the largest rate at which it may grow."""

    multiplier: Array
    growth_rate: Array


class FistaState(NamedTuple):
    """The state between two checks. `point` is the last accepted iterate."""

    point: Evaluation
    extrapolated_point: Tree
    extrapolated_grad: Tree
    steps_since_restart: Array
    step_size: StepSizeState
    residual: Array
    status: Array
    n_iter: Array


class FistaResult(NamedTuple):
    """The final state, and the preconditioner that its step size refers to."""

    state: FistaState
    preconditioner: Preconditioner


class Checkpoint(NamedTuple):
    """All that a paused solve needs to continue as if it had not paused. An epoch is the use of one preconditioner.

    Attributes:
        first_iter: The value of `n_iter` when the solve began.
        epoch_first_iter: Its value when the current epoch began.
        is_epoch_over: Whether the next step needs a new preconditioner. Only x, the multiplier and `n_iter` of
            `result` are then read.
    """

    result: FistaResult
    first_iter: Array
    epoch_first_iter: Array
    is_epoch_over: Array
    is_running: Array


def extrapolate(x: Tree, previous_x: Tree, steps_since_restart: Array) -> Tree:
    """Return Nesterov's extrapolated point."""
    coefficient = steps_since_restart / (steps_since_restart + 2)
    return jax.tree.map(lambda new, old: new + coefficient.astype(new.dtype) * (new - old), x, previous_x)


def is_step_underflow(multiplier: Array) -> Array:
    """Return whether backtracking has reduced the step size to nothing."""
    return multiplier < float(jnp.finfo(multiplier.dtype).eps) ** 4


def carry_step_multiplier(multiplier: Array) -> Array:
    """Return the step multiplier with which the next λ of a path starts. It recovers from an underflow."""
    return multiplier.__array_namespace__().maximum(multiplier, np.finfo(multiplier.dtype).eps ** 0.5)


def _adapt_step_size(
    step_size: StepSizeState, step_curvature_product: Array, is_accepted: Array, has_momentum: Array
) -> StepSizeState:
    factor = jnp.clip(
        _TARGET_STEP_CURVATURE_PRODUCT / step_curvature_product, _MIN_STEP_FACTOR, 1 + step_size.growth_rate
    )
    factor = jnp.where(jnp.isfinite(step_curvature_product), factor, 1)
    is_momentum_failure = has_momentum & (step_curvature_product < 1)
    factor = jnp.where(is_accepted | is_momentum_failure, factor, jnp.minimum(factor, _BACKTRACKING_FACTOR))
    growth_rate = jnp.where((factor < 1) & has_momentum, 0, _GROWTH_RATE_RECOVERY_FACTOR * step_size.growth_rate)
    return StepSizeState(factor * step_size.multiplier, jnp.clip(growth_rate, _MIN_GROWTH_RATE, _MAX_GROWTH_RATE))


class _Fista(NamedTuple):
    """The iteration for one preconditioner."""

    f: SolverLoss
    g: SolverPenalty
    preconditioner: Preconditioner
    criteria: StoppingCriteria

    def init(self, x: Tree, step_multiplier: ArrayLike, n_iter: Array, force_step: Array | bool) -> FistaState:
        """Create the state at `x`, or at its prox if `x` violates a constraint."""
        x = tree_math.where(jnp.isinf(self.g.value(x)), self.g.prox(x, self.preconditioner.unit_step), x)
        point = self.preconditioner.evaluate(self.f, self.g, x)
        zero = jnp.zeros_like(point.loss_value)
        state = FistaState(
            point=point,
            extrapolated_point=x,
            extrapolated_grad=point.grad,
            steps_since_restart=zero,
            step_size=StepSizeState(multiplier=zero + step_multiplier, growth_rate=zero + _MAX_GROWTH_RATE),
            residual=zero,
            status=jnp.asarray(RUNNING),
            n_iter=n_iter,
        )
        state = self.update_status(state)
        return state._replace(status=jnp.where(force_step & ~jnp.isnan(state.residual), RUNNING, state.status))

    def update_status(self, state: FistaState) -> FistaState:
        """Apply the stopping rule."""
        step = self.preconditioner.compute_step(state.step_size.multiplier)
        residual = compute_residual(self.g, state.point, step, self.preconditioner.sqrt_curvature)
        is_stalled = (residual.reducible <= self.criteria.tol) | is_step_underflow(state.step_size.multiplier)
        status = compute_status(residual.total, is_stalled, state.n_iter, self.criteria)
        return state._replace(residual=residual.total, status=status)

    def take_steps(self, state: FistaState, step: Tree, step_count: Array) -> NesterovState:
        """Take up to `_STEPS_PER_CHECK` plain FISTA steps, all with the momentum coefficient of the middle one."""

        def take_step(index: Array, current: NesterovState) -> NesterovState:
            x = take_proximal_step(self.g, current.extrapolated_point, current.extrapolated_grad, step)
            x = tree_math.where(index < step_count, x, current.x)
            extrapolated_point = extrapolate(x, current.x, state.steps_since_restart + _STEPS_PER_CHECK / 2)
            return NesterovState(x, extrapolated_point, self.f.grad(extrapolated_point))

        initial = NesterovState(state.point.x, state.extrapolated_point, state.extrapolated_grad)
        # Two unrolled steps swap their buffers, where a single one must copy them.
        return lax.fori_loop(0, _STEPS_PER_CHECK, take_step, initial, unroll=2)

    def take_checked_steps(self, state: FistaState) -> FistaState:
        """Take some steps, reject them if the objective did not decrease, and adapt the step size and momentum."""
        step = self.preconditioner.compute_step(state.step_size.multiplier)
        step_count = jnp.minimum(_STEPS_PER_CHECK, self.criteria.max_iter - state.n_iter)
        trial = self.take_steps(state, step, step_count)
        point = self.preconditioner.evaluate(self.f, self.g, trial.x)

        def compute_terms(
            old_x: Array, x: Array, next_x: Array, extrapolated: Array, grad_change: Array, t: Array, sqrt_h: Array
        ) -> tuple[Array, ...]:
            momentum = extrapolated - x
            grad_change = jnp.where(momentum == 0, 0, grad_change)
            return momentum**2 / t, grad_change**2 * t, (x - old_x) * (next_x - x) / t, old_x**2 / t, (sqrt_h * x) ** 2

        squared_momentum, squared_grad_change, restart_product, squared_old_x, squared_norm = tree_math.reduce_sums(
            compute_terms,
            state.point.x,
            point.x,
            take_proximal_step(self.g, point.x, point.grad, step),
            trial.extrapolated_point,
            tree_math.sub(trial.extrapolated_grad, point.grad),
            jax.tree.broadcast(step, point.x),
            self.preconditioner.sqrt_curvature,
        )
        point = point._replace(squared_norm=squared_norm)  # This one shares a kernel with the other sums.

        # A small objective may be a difference of terms as large as `squared_old_x`, and round as they do.
        relative_tolerance = jnp.finfo(squared_norm.dtype).eps ** _OBJECTIVE_TOLERANCE_EXPONENT
        tolerance = relative_tolerance * (jnp.abs(state.point.objective) + squared_old_x)
        max_objective = state.point.objective + tolerance - _SUFFICIENT_DECREASE * squared_momentum
        is_accepted = (point.objective <= max_objective) & jnp.isfinite(point.objective)
        point = tree_math.where(is_accepted, point, state.point)

        step_curvature_product = jnp.sqrt(squared_grad_change / squared_momentum)
        keeps_momentum = is_accepted & (restart_product > 0) & jnp.isfinite(step_curvature_product)
        steps_after_restart = jnp.where(is_accepted, _RESTART_RETENTION_FACTOR * state.steps_since_restart, 0)
        has_momentum = state.steps_since_restart > 0
        state = state._replace(
            point=point,
            extrapolated_point=tree_math.where(keeps_momentum, trial.extrapolated_point, point.x),
            extrapolated_grad=tree_math.where(keeps_momentum, trial.extrapolated_grad, point.grad),
            steps_since_restart=jnp.where(
                keeps_momentum, state.steps_since_restart + _STEPS_PER_CHECK, steps_after_restart
            ),
            step_size=_adapt_step_size(state.step_size, step_curvature_product, is_accepted, has_momentum),
            n_iter=state.n_iter + step_count,
        )
        return self.update_status(state)

    def run(self, state: FistaState, last_iter: Array) -> FistaState:
        """Iterate until the solve ends or `n_iter` reaches `last_iter`, with periodic unboundedness checks."""
        interval = self.f.unboundedness_check_interval

        def iterate_until(state: FistaState, limit: Array) -> FistaState:
            return lax.while_loop(lambda s: (s.status == RUNNING) & (s.n_iter < limit), self.take_checked_steps, state)

        if interval is None:
            return iterate_until(state, last_iter)

        def run_interval(previous: FistaState) -> FistaState:
            check_iter = (previous.n_iter // interval + 1) * interval
            state = iterate_until(previous, check_iter)
            is_slow = self.f.has_vanishing_gradient | (state.residual > _RESIDUAL_PROGRESS_FACTOR * previous.residual)
            is_due = (state.n_iter >= check_iter) & (state.status != CONVERGED) & is_slow
            displacement = tree_math.sub(state.point.x, previous.point.x)
            status = check_unboundedness(self.f, self.g, state.point.x, displacement, state.status, is_due)
            return state._replace(status=status)

        return lax.while_loop(lambda s: (s.status == RUNNING) & (s.n_iter < last_iter), run_interval, state)


def _begin_epoch(
    f: SolverLoss,
    g: SolverPenalty,
    x: Tree,
    criteria: StoppingCriteria,
    n_iter: Array,
    step_multiplier: Array,
    force_step: Array | bool = False,
) -> FistaResult:
    fista = _Fista(f, g, compute_preconditioner(f, g, x), criteria)
    return FistaResult(fista.init(x, step_multiplier, n_iter, force_step), fista.preconditioner)


def create_checkpoint(
    f: SolverLoss, g: SolverPenalty, x: Tree, criteria: StoppingCriteria, n_iter: Array, step_multiplier: Array
) -> Checkpoint:
    """Return the checkpoint of a solve that has not begun. The arguments are those of `minimize`."""
    shapes = jax.eval_shape(_begin_epoch, f, g, x, criteria, n_iter, step_multiplier)
    state, preconditioner = jax.tree.map(jnp.zeros_like, shapes)
    state = state._replace(
        point=state.point._replace(x=x), step_size=state.step_size._replace(multiplier=step_multiplier), n_iter=n_iter
    )
    result = FistaResult(state, preconditioner)
    return Checkpoint(result, n_iter, n_iter, is_epoch_over=jnp.array(True), is_running=jnp.array(True))


def resume(
    f: SolverLoss, g: SolverPenalty, criteria: StoppingCriteria, checkpoint: Checkpoint, pause_iter: Array | None
) -> Checkpoint:
    """Iterate until the solve ends, or until `n_iter` has reached `pause_iter`."""

    def begin_epoch(checkpoint: Checkpoint) -> Checkpoint:
        state = checkpoint.result.state
        multiplier = state.step_size.multiplier
        if not f.has_constant_curvature:
            multiplier = jnp.minimum(multiplier, INITIAL_STEP_MULTIPLIER)
        result = _begin_epoch(f, g, state.point.x, criteria, state.n_iter, multiplier)
        return checkpoint._replace(result=result, epoch_first_iter=state.n_iter)

    def run_epoch(checkpoint: Checkpoint) -> Checkpoint:
        checkpoint = run_if(pause_iter is None or checkpoint.is_epoch_over, begin_epoch, checkpoint)
        epoch_length = jnp.maximum(
            _FIRST_PRECONDITIONER_INTERVAL, 2 * (checkpoint.epoch_first_iter - checkpoint.first_iter)
        )
        last_iter = criteria.max_iter if f.has_constant_curvature else checkpoint.epoch_first_iter + epoch_length
        state, preconditioner = checkpoint.result
        state = _Fista(f, g, preconditioner, criteria).run(
            state, last_iter if pause_iter is None else jnp.minimum(last_iter, pause_iter)
        )
        # The stopping rule uses the curvature, so its result is final only with the curvature at the final point.
        has_stale_curvature = (state.n_iter > checkpoint.epoch_first_iter) & (not f.has_constant_curvature)
        needs_confirmation = ((state.status == CONVERGED) | (state.status == STALLED)) & has_stale_curvature
        return checkpoint._replace(
            result=FistaResult(state, preconditioner),
            is_epoch_over=needs_confirmation | (state.n_iter >= last_iter),
            is_running=(state.status == RUNNING) | needs_confirmation,
        )

    def has_work(checkpoint: Checkpoint) -> Array:
        return checkpoint.is_running & (pause_iter is None or checkpoint.result.state.n_iter < pause_iter)

    return lax.while_loop(has_work, run_epoch, checkpoint)


def minimize(
    f: SolverLoss,
    g: SolverPenalty,
    x: Tree,
    criteria: StoppingCriteria,
    n_iter: Array,
    step_multiplier: Array,
    force_step: Array | bool = False,
) -> FistaResult:
    """Minimize f + g from `x`.

    Args:
        n_iter: The number of steps that already count toward `criteria.max_iter`.
        step_multiplier: The first step size, as a multiple of the inverse curvature.
        force_step: Whether to take some steps even if `x` meets the tolerance. It applies to a quadratic `f`.
    """
    if not f.has_constant_curvature:
        return resume(f, g, criteria, create_checkpoint(f, g, x, criteria, n_iter, step_multiplier), None).result
    state, preconditioner = _begin_epoch(f, g, x, criteria, n_iter, step_multiplier, force_step)
    return FistaResult(_Fista(f, g, preconditioner, criteria).run(state, criteria.max_iter), preconditioner)
