"""The contract of a penalty."""

import contextlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from proxjax.core.penalty import Penalty
from proxjax.core.solver_penalty import SolverPenalty, get_max_finite_lambda, resolve_penalty
from proxjax.linalg.iterates import SparseIterate, VariableSpec, to_restrict_argument
from proxjax.linalg.symmetric import is_symmetric_iterate
from proxjax.testing.checker import POINT_COUNT, ContractChecker
from proxjax.utils.pytree import Tree

# The result of the prox is compared with candidate points at these relative distances.
_CANDIDATE_DISTANCES = np.geomspace(1e-3, 3, 16).tolist()
# At this step size, even a non-convex prox leaves zero exactly where the first-order conditions are violated.
_SHORT_STEP = 1e-9


class _ProxEvaluation(NamedTuple):
    """The result of the prox, its directional derivative, and the step size of each entry, all flattened."""

    x: Tree
    tangent: Tree
    step: Tree


def check_penalty(g: Penalty | Tree, x: Tree, *, seed: int = 0) -> None:
    """Check a penalty at random points, under `jit` and `vmap`. It need not be convex.

    No candidate point may have a lower prox objective than the result of `prox`, for small, large and per-block step
    sizes. The prox must propagate NaN, and its derivatives must match finite differences and be finite at zero. `lam`,
    `pool`, `kkt_violation`, `restrict` and `urgency`, if the class defines them, must agree with `value` and `prox`.

    Args:
        g: A penalty, or a pytree of penalties.
        x: A variable, which gives the structure, the dtype and the scale of the random points. If it is a
            `SymmetricSparseIterate`, the prox must also keep a matrix symmetric.
        seed: The seed of the random points.

    Raises:
        AssertionError: If the penalty violates a requirement. The message names it.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> from proxjax.testing import check_penalty
        >>> class Ridge(px.Penalty):
        ...     def value(self, x):
        ...         return jnp.sum(x**2) / 2
        ...     def prox(self, v, step):
        ...         return v / (1 + step)
        >>> check_penalty(Ridge(), jnp.ones(3))
    """
    penalty = resolve_penalty(g)
    checker = ContractChecker(g, penalty.display_name, x, is_symmetric_iterate(x), seed)
    penalty.check(checker.x, checker.is_symmetric)
    _check_prox(checker)
    if penalty.has_lam:
        _check_extreme_lams(checker, penalty.is_fully_penalized)
    if penalty.has_kkt_violation:
        _check_kkt_violation(checker)
        _check_lambda_max(checker)
    for index_ndim in (1, 2):
        if index_ndim <= getattr(checker.x, "ndim", 0) and penalty.supports_restriction(index_ndim):
            _check_restriction(checker, VariableSpec(checker.x.shape, checker.dtype, index_ndim))


def _apply_flat_prox(checker: ContractChecker, penalty: SolverPenalty, flat_v: Array, step: Tree) -> Array:
    return checker.ravel_result(penalty.prox(checker.unravel(flat_v), step), "prox")


def _compute_flat_violation(checker: ContractChecker, penalty: SolverPenalty, flat_grad: Array) -> Array:
    return ravel_pytree(penalty.kkt_violation(checker.unravel(flat_grad)))[0]


def _check_prox(checker: ContractChecker) -> None:
    @checker.compile_batched
    def evaluate_prox(g: Tree, v: Array, curvature: Array, direction: Array) -> _ProxEvaluation:
        penalty = resolve_penalty(g)
        step = jax.tree.map(jnp.reciprocal, penalty.pool(checker.unravel(curvature)))
        x, tangent = jax.jvp(lambda v: _apply_flat_prox(checker, penalty, v, step), (v,), (direction,))
        leaf_steps = jax.tree.broadcast(step, checker.x)
        entry_steps = jax.tree.map(lambda leaf_step, leaf: leaf_step + jnp.zeros_like(leaf), leaf_steps, checker.x)
        return _ProxEvaluation(x=x, tangent=tangent, step=checker.ravel_result(entry_steps, "pool"))

    @checker.compile_batched
    def evaluate_value_and_grad(g: Tree, flat_x: Array) -> tuple[Tree, Tree]:
        def compute_value(flat_x: Array) -> Array:
            return checker.validate_scalar(resolve_penalty(g).value(checker.unravel(flat_x)))

        return jax.value_and_grad(compute_value)(flat_x)

    v = checker.scale * checker.draw_normal()
    directions = checker.scale * checker.draw_normal()
    # The curvature is constant at the points with an even index, and differs between entries at the others.
    is_nonuniform = np.arange(POINT_COUNT)[:, None] % 2
    curvature = np.geomspace(100, 0.01, POINT_COUNT)[:, None] * np.exp(is_nonuniform * checker.draw_normal())
    x, tangent, step = evaluate_prox(v, curvature, directions)
    checker.assert_all(step * curvature <= 1 + checker.eps**0.5, "pool must give each block its largest curvature")

    def compute_prox(v: np.ndarray, curvature_factor: float = 1.0) -> np.ndarray:
        return evaluate_prox(v, curvature_factor * curvature, directions).x

    def compute_objective(x: np.ndarray) -> np.ndarray:
        value, _ = evaluate_value_and_grad(x)
        return value + np.sum((x - v) ** 2 / (2 * step), axis=1)

    objective = compute_objective(x)
    checker.assert_all(np.isfinite(objective), "value must be finite at the result of prox, despite rounding")
    tolerance = checker.eps**0.5 * np.abs(objective) + checker.eps * np.sum(v**2 / step, axis=1)
    for distance in _CANDIDATE_DISTANCES:
        noise = distance * checker.scale * checker.draw_normal()
        factor = np.exp(distance * checker.rng.choice([-1, 1]))
        feasible_candidates = (compute_prox(v + noise), compute_prox(v, factor))
        nearby_candidates = (x + noise, x + noise * (x != 0), x * factor, x + distance * (v - x))
        for candidate in (*feasible_candidates, *nearby_candidates, v, 0 * v):
            is_lower = compute_objective(candidate) < objective - tolerance
            requirement = "prox(v, step) must minimize value(x) + ‖x − v‖²/(2·step), but another point is lower"
            checker.assert_all(~is_lower, requirement)

    if checker.is_symmetric:
        checker.assert_close(checker.symmetrize_points(x), x, "prox must keep a matrix symmetric")
    checker.assert_derivative(compute_prox, v, directions, tangent, "autodiff of prox must match finite differences")
    result_at_zero = evaluate_prox(0 * v, curvature, directions)
    checker.assert_all(np.isfinite(result_at_zero), "prox and its derivative must be finite at zero")
    _, grad_at_zero = evaluate_value_and_grad(0 * v)
    checker.assert_all(np.isfinite(grad_at_zero), "value must have a finite gradient at zero")
    checker.assert_all(np.isnan(compute_prox(np.nan * v)), "prox must propagate NaN, or a failed solve looks converged")


def _check_extreme_lams(checker: ContractChecker, is_fully_penalized: bool) -> None:
    @checker.compile_batched
    def evaluate_prox(g: Tree, lam: Array, v: Array) -> Array:
        return _apply_flat_prox(checker, resolve_penalty(g).with_lam(lam), v, jnp.ones((), checker.dtype))

    lams = np.array([0, get_max_finite_lambda(checker.dtype)])
    x = np.asarray(evaluate_prox(lams, checker.scale * checker.draw_normal(len(lams))))
    checker.assert_all(np.isfinite(x), f"prox must be finite at lam = 0 and at lam = {lams[1]:.0e}")
    if is_fully_penalized:
        checker.assert_all(x[1] == 0, f"is_fully_penalized is true, so prox must be zero at lam = {lams[1]:.0e}")


def _check_kkt_violation(checker: ContractChecker) -> None:
    @checker.compile_batched
    def is_consistent(g: Tree, grad: Array) -> Array:
        penalty = resolve_penalty(g)
        x = _apply_flat_prox(checker, penalty, -_SHORT_STEP * grad, jnp.asarray(_SHORT_STEP, checker.dtype))
        return jnp.any(x != 0) == jnp.any(_compute_flat_violation(checker, penalty, grad) > 0)

    magnitudes = np.geomspace(1e-3, 1e3, 8 * POINT_COUNT)
    grads = magnitudes[:, None] * checker.draw_normal(len(magnitudes))
    requirement = "kkt_violation must be positive exactly when a short proximal step leaves zero"
    checker.assert_all(is_consistent(grads), requirement)


def _check_lambda_max(checker: ContractChecker) -> None:
    @checker.compile_batched
    def is_threshold(g: Tree, grad: Array) -> Array:
        penalty = resolve_penalty(g)

        def count_violations(lam: Array) -> Array:
            return jnp.sum(_compute_flat_violation(checker, penalty.with_lam(lam), grad) > 0)

        lambda_max = penalty.compute_lambda_max(checker.unravel(grad))
        lams = jnp.stack([0.99 * lambda_max, 1.01 * lambda_max, get_max_finite_lambda(checker.dtype)])
        count_below, count_above, unpenalized_count = jax.vmap(count_violations)(lams)
        is_minimal = (lambda_max == 0) | (count_below > unpenalized_count)
        return (lambda_max == jnp.inf) | (is_minimal & (count_above == unpenalized_count))

    # A penalty raises TypeError if it has no lam, or none that makes the solution zero.
    with contextlib.suppress(TypeError):
        requirement = (
            "lambda_max must be the smallest lam at which no penalized coordinate has a positive kkt_violation"
        )
        checker.assert_all(is_threshold(checker.draw_normal()), requirement)


def _check_restriction(checker: ContractChecker, spec: VariableSpec) -> None:
    iterate = checker.draw_sparse_iterate(spec)
    coordinate_shape = spec.shape[: spec.index_ndim]

    @checker.compile_batched
    def evaluate_prox_and_value(g: Tree, indices: Array, v: Array, step: Array) -> tuple[Tree, ...]:
        penalty = resolve_penalty(g)
        restricted_penalty = penalty.restrict(to_restrict_argument(indices))
        expected_x = penalty.prox(SparseIterate(indices, v, spec).to_dense(), step)[tuple(indices.T)]
        expected_value = penalty.value(SparseIterate(indices, expected_x, spec).to_dense())
        return restricted_penalty.prox(v, step), expected_x, restricted_penalty.value(expected_x), expected_value

    @checker.compile_batched
    def is_score_positive_on_support(g: Tree, grad: Array) -> Array:
        penalty = resolve_penalty(g)
        scores = penalty.urgency(grad, jnp.zeros(coordinate_shape, bool))
        requirement = "urgency must have an entry for each coordinate, so a group penalty must define it"
        checker.assert_all(scores.shape[: spec.index_ndim] == coordinate_shape, requirement)
        has_positive_score = (scores > 0).reshape(*coordinate_shape, -1).any(axis=-1)
        x = penalty.prox(-_SHORT_STEP * grad, _SHORT_STEP)
        is_nonzero = (x != 0).reshape(*coordinate_shape, -1).any(axis=-1)
        return has_positive_score | ~is_nonzero

    steps = np.geomspace(0.01, 100, POINT_COUNT)
    indices = np.stack([iterate.indices] * POINT_COUNT)
    values = np.stack([iterate.values] * POINT_COUNT)
    x, expected_x, value, expected_value = evaluate_prox_and_value(indices, values, steps)
    checker.assert_close(x, expected_x, "restrict(S).prox must be the prox with all other coordinates at zero")
    checker.assert_close(
        value, expected_value, "restrict(S).value must be the value with all other coordinates at zero"
    )
    grads = np.multiply.outer(-1 / steps, iterate.to_dense())
    requirement = "urgency must be positive wherever a short proximal step leaves zero"
    checker.assert_all(is_score_positive_on_support(grads), requirement)
