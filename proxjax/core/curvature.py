"""A diagonal preconditioner for any smooth function, from finite differences of its gradient.

The estimate is a stochastic equilibration of the Hessian H (Bradley and Murray, 2011). It seeks displacements d such
that all rows of diag(d)·H·diag(d) have the same norm. Unlike Hutchinson's estimator of the diagonal, its error in one
coordinate does not grow with the scale of another. It needs no second derivative, which a `custom_vjp` may lack.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from proxjax.utils import tree_math
from proxjax.utils.pytree import Tree

# The number of random sign vectors in each round: the bits of one byte for each coordinate.
_PROBE_COUNT = 8
# A round rescales a displacement by at most this factor, since a gradient far from x may overflow.
_MAX_RESCALING = 1e3
# The estimate is final once no displacement changes by more than this factor.
_FINAL_RESCALING = 2.0
# A coordinate has no curvature if this many rounds, each with a larger displacement, leave its gradient unchanged.
_ZERO_CURVATURE_ROUND_COUNT = 4
# After this many rounds with NaN, a zero coordinate may be on the boundary of the domain, so probes only increase it.
_ONE_SIDED_FAILURE_COUNT = 3
# A round halves the logarithmic spread of the scales, so this many cover the range of float32.
_MAX_ROUND_COUNT = 16


class _EquilibrationState(NamedTuple):
    displacement: Array
    curvature: Array
    round_count: Array
    failure_count: Array
    is_final: Array


def estimate_curvature(value_and_grad: Callable[[Tree], tuple[Array, Tree]], x: Tree) -> Tree:
    """Return an estimate of the Hessian's diagonal at `x`, to within a small factor."""
    flat_x, unravel = ravel_pytree(x)
    eps = jnp.finfo(flat_x.dtype).eps
    random_bits = jnp.asarray(np.random.default_rng(0).integers(2**_PROBE_COUNT, size=flat_x.shape, dtype=np.uint8))

    def evaluate(flat_point: Array) -> tuple[Array, Array]:
        value, grad = value_and_grad(unravel(flat_point))
        return value.astype(flat_x.dtype), ravel_pytree(grad)[0]

    value, grad = evaluate(flat_x)

    def measure_gradient_change(displacement: Array, is_one_sided: Array) -> Array:
        """Return the mean absolute change of each gradient entry, or NaN if a probe leaves the domain."""

        downward_displacement = jnp.where(is_one_sided & (flat_x == 0), 0, -displacement)

        def add_probe(index: Array, total: Array) -> Array:
            is_positive = (random_bits >> index.astype(np.uint8)) & 1
            probe_value, probe_grad = evaluate(flat_x + jnp.where(is_positive, displacement, downward_displacement))
            return total + jnp.abs(probe_grad - grad) + 0 * probe_value

        return lax.fori_loop(0, _PROBE_COUNT, add_probe, jnp.zeros_like(flat_x)) / _PROBE_COUNT

    def run_round(state: _EquilibrationState) -> _EquilibrationState:
        change = measure_gradient_change(state.displacement, state.failure_count >= _ONE_SIDED_FAILURE_COUNT)
        is_finite = jnp.all(jnp.isfinite(change))
        curvature = jnp.where(is_finite & (change > 0), change / state.displacement, state.curvature)
        # Each row norm aims for a change of the objective that is local, yet far above the rounding of f and of x.
        target = jnp.maximum(eps**0.5 * jnp.abs(value), eps * jnp.max(curvature * flat_x**2))
        target = jnp.where(target > 0, target, eps**0.5)
        rescaling = jnp.clip(jnp.sqrt(target / (change * state.displacement)), 1 / _MAX_RESCALING, _MAX_RESCALING)
        is_settled = (rescaling < _FINAL_RESCALING) & (rescaling > 1 / _FINAL_RESCALING)
        is_flat = (curvature == 0) & (state.round_count + 1 >= _ZERO_CURVATURE_ROUND_COUNT)
        return _EquilibrationState(
            displacement=state.displacement
            * jnp.where(is_finite, jnp.where(is_flat, 1, rescaling), 1 / _MAX_RESCALING),
            curvature=curvature,
            round_count=state.round_count + 1,
            failure_count=state.failure_count + ~is_finite,
            is_final=is_finite & jnp.all(is_settled | is_flat),
        )

    magnitude = tree_math.max_abs(flat_x)
    initial_state = _EquilibrationState(
        displacement=jnp.full_like(flat_x, eps**0.25 * jnp.where(magnitude > 0, magnitude, 1)),
        curvature=jnp.zeros_like(flat_x),
        round_count=jnp.array(0),
        failure_count=jnp.array(0),
        is_final=jnp.array(False),
    )
    final_state = lax.while_loop(lambda s: ~s.is_final & (s.round_count < _MAX_ROUND_COUNT), run_round, initial_state)
    return unravel(final_state.curvature)
