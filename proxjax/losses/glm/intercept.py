"""Minimization of a regression loss over its intercept."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from proxjax.linalg.psd import ZERO_CURVATURE_EPS
from proxjax.losses.glm.hessian import SampleHessian
from proxjax.losses.glm.reductions import sum_samples
from proxjax.utils import tree_math
from proxjax.utils.tree_math import matmul, max_abs

# The first trust radius, in units of `predictor_scale`. The logistic loss is nearly linear beyond it.
_INITIAL_RADIUS = 4.0
# The search ends once the relative derivative or the relative step is below machine epsilon to this power.
_TOLERANCE_EXPONENT = 0.8
# The search takes under ten steps, unless the radius must first double many times to reach a distant intercept.
_MAX_STEP_COUNT = 200


def invert_intercept_hessian(hessian: Array, ridge: ArrayLike = 0) -> Array:
    """Invert the Hessian in the intercept. A matrix is singular along a common shift, which is excluded."""
    finfo = jnp.finfo(hessian.dtype)
    if hessian.ndim < 2:
        return 1 / (hessian + ridge + finfo.tiny**0.5)
    magnitude = jnp.abs(jnp.trace(hessian)) + ridge + finfo.tiny**0.5
    total_ridge = ridge + ZERO_CURVATURE_EPS * finfo.eps * magnitude
    return jnp.linalg.inv(hessian + magnitude / hessian.size + total_ridge * jnp.eye(len(hessian), dtype=hessian.dtype))


def compute_newton_step(inverse_hessian: Array, derivative: Array) -> Array:
    """Multiply a derivative in the intercept by a result of `invert_intercept_hessian`."""
    if inverse_hessian.ndim < 2:
        return inverse_hessian * derivative
    return matmul(inverse_hessian, derivative - jnp.mean(derivative))


class _NewtonPoint(NamedTuple):
    intercept: Array
    derivative: Array
    newton_step: Array


class _TrustRegionState(NamedTuple):
    point: _NewtonPoint
    radius: Array
    step_count: Array
    is_converged: Array


def solve_intercept(
    compute_derivatives: Callable[[Array], Array],
    compute_hessian: Callable[[Array], SampleHessian],
    initial_intercept: Array,
    predictor_scale: ArrayLike,
) -> Array:
    """Find the intercept at which the samples' derivatives sum to zero, by a trust-region Newton method.

    Args:
        compute_derivatives: Maps an intercept to each sample's weighted first derivative.
        compute_hessian: Maps an intercept to the weighted second derivatives.
        initial_intercept: The initial point.
        predictor_scale: A change of the linear predictor over which the curvature may change completely.
    """
    eps = jnp.finfo(initial_intercept.dtype).eps
    tolerance = eps**_TOLERANCE_EXPONENT

    def take_step(state: _TrustRegionState) -> _TrustRegionState:
        previous = state.point
        step_length = jnp.minimum(state.radius, max_abs(previous.newton_step))
        step_fraction = jnp.where(step_length > 0, step_length / max_abs(previous.newton_step), 0)
        intercept = previous.intercept - step_fraction * previous.newton_step
        derivatives = compute_derivatives(intercept)
        derivative = sum_samples(derivatives)
        derivative_scale = jnp.sum(sum_samples(jnp.abs(derivatives)))
        hessian = compute_hessian(intercept).compute_intercept_hessian()
        inverse_hessian = invert_intercept_hessian(hessian, eps * derivative_scale / predictor_scale)
        trial = _NewtonPoint(intercept, derivative, compute_newton_step(inverse_hessian, derivative))

        # The loss is convex, so the step has lowered it unless the directional derivative changed sign.
        is_descent = jnp.sum(derivative * previous.newton_step) >= 0
        is_accepted = is_descent | (2 * max_abs(derivative) < max_abs(previous.derivative))
        point = tree_math.where(is_accepted, trial, previous)
        radius = jnp.where(is_accepted, jnp.maximum(state.radius, 2 * step_length), step_length / 4)
        relative_step = jnp.minimum(radius, max_abs(point.newton_step)) / (max_abs(point.intercept) + predictor_scale)
        is_running = (max_abs(point.derivative) > tolerance * derivative_scale) & (relative_step > tolerance)
        # Convergence is quadratic, so a step this small needs no evaluation.
        is_last_step = max_abs(point.newton_step) <= tolerance**0.5 * predictor_scale
        point = point._replace(intercept=point.intercept - jnp.where(is_last_step, point.newton_step, 0))
        return _TrustRegionState(point, radius, state.step_count + 1, is_converged=is_last_step | ~is_running)

    def find_root(_: object, intercept: Array) -> Array:
        zeros = jnp.zeros_like(intercept)
        state = _TrustRegionState(
            point=_NewtonPoint(intercept, derivative=zeros, newton_step=zeros),
            radius=jnp.asarray(_INITIAL_RADIUS * predictor_scale, intercept.dtype),
            step_count=jnp.array(0),
            is_converged=jnp.array(False),
        )
        state = lax.while_loop(lambda s: ~s.is_converged & (s.step_count < _MAX_STEP_COUNT), take_step, state)
        return state.point.intercept

    def sum_derivatives(intercept: Array) -> Array:
        return jnp.sum(compute_derivatives(intercept), axis=0)

    def solve_tangent(matvec: Callable[[Array], Array], b: Array) -> Array:
        return compute_newton_step(invert_intercept_hessian(jax.jacfwd(matvec)(b)), b)

    return lax.custom_root(sum_derivatives, initial_intercept, find_root, solve_tangent)
