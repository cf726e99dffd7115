"""The dual of Σₖ wₖ(tr(SₖΘₖ) − log det Θₖ) + g(Θ), as a loss and a constraint for FISTA.

It minimizes −Σₖ wₖ·log det Wₖ, with Wₖ = Sₖ + Uₖ/wₖ, over the U in the subdifferential of g at zero. At the solution,
Θₖ = Wₖ⁻¹. The few large eigenvalues of a real covariance limit the step size only in the primal problem.

References:
    Dalal and Rajaratnam (2017). Sparse Gaussian graphical model estimation via alternating minimization.
    Biometrika 104(2).
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.graphical.edge_penalties import EdgePenalty
from proxjax.utils.compilation_cache import CachedProgram
from proxjax.utils.tree_math import matmul

# Up to this size, a Cholesky factor inverts a matrix as fast as its Schur complement does.
_MAX_CHOLESKY_SIZE = 64


def _apply_congruence(transforms: Array, matrices: Array) -> Array:
    products = matmul(matmul(transforms, matrices), transforms.mT)
    return (products + products.mT) / 2


def _invert_with_log_det(matrices: Array) -> tuple[Array, Array]:
    """Return the inverses and log determinants, which are NaN for a matrix that is not positive definite.

    A larger matrix than `_MAX_CHOLESKY_SIZE` is inverted through its Schur complement, with half the operations.
    """
    size = matrices.shape[-1]
    if size <= _MAX_CHOLESKY_SIZE:
        factors = lax.linalg.cholesky(matrices, symmetrize_input=False)
        identity = jnp.broadcast_to(jnp.eye(size, dtype=matrices.dtype), matrices.shape)
        log_dets = 2 * jnp.sum(jnp.log(jnp.linalg.diagonal(factors)), axis=-1)
        inverses = jax.scipy.linalg.cho_solve((factors, True), identity)
        return (inverses + inverses.mT) / 2, log_dets
    head, tail = slice(size // 2), slice(size // 2, size)
    head_inverse, head_log_dets = _invert_with_log_det(matrices[:, head, head])
    coefficients = matmul(head_inverse, matrices[:, head, tail])
    schur_complement = matrices[:, tail, tail] - matmul(matrices[:, tail, head], coefficients)
    tail_inverse, tail_log_dets = _invert_with_log_det(schur_complement)
    corner = -matmul(coefficients, tail_inverse)
    update = matmul(corner, coefficients.mT)
    inverses = jnp.block([[head_inverse - (update + update.mT) / 2, corner], [corner.mT, tail_inverse]])
    return inverses, head_log_dets + tail_log_dets


class DualLoss(SolverLoss):
    """Σₖ wₖ(p − log det Wₖ) up to a constant, as a function of U. The term p keeps the value above its rounding error.

    Attributes:
        covariances: S, or T·S·Tᵀ with `whitening`.
        whitening: None, or matrices T for which T·W·Tᵀ is well conditioned. Adding U to a nearly singular S would
            round it, and so make the loss too noisy for a line search.
    """

    covariances: Any
    group_weights: Any
    whitening: Any

    def _invert(self, x: Array) -> tuple[Array, Array]:
        shift = x / self.group_weights[:, None, None]
        if self.whitening is None:
            return _invert_with_log_det(self.covariances + shift)
        inverses, log_dets = _invert_with_log_det(self.covariances + _apply_congruence(self.whitening, shift))
        return _apply_congruence(self.whitening.mT, inverses), log_dets

    def value(self, x: Array) -> Array:
        return self.value_and_grad(x)[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        precisions, log_dets = self._invert(x)
        value = jnp.sum(self.group_weights * (x.shape[-1] - log_dets))
        return jnp.where(jnp.isnan(value), jnp.inf, value), -precisions

    def curvature(self, x: Array) -> Array:
        diagonals = jnp.linalg.diagonal(self._invert(x)[0])
        return diagonals[:, :, None] * diagonals[:, None, :] / self.group_weights[:, None, None]


class DualConstraint(SolverPenalty):
    """The constraint on U. It is evaluated only at feasible points, so its value is always 0."""

    penalty: EdgePenalty

    def value(self, x: Array) -> Array:
        return jnp.zeros((), x.dtype)

    def prox(self, v: Array, step: Array) -> Array:
        return self.penalty.project_dual(v, step)

    def pool(self, curvature: Array) -> Array:
        return curvature

    def compute_level(self, x: Array, subgradient: Array) -> Array:
        """Return 1, so that the residual is an error in the precision matrix of variables with unit variance."""
        return jnp.ones((), x.dtype)


@CachedProgram
def recover_precisions(loss: DualLoss, penalty: EdgePenalty, dual: Array) -> tuple[Array, Array]:
    """Return W⁻¹ after a prox that gives it exact zeros and exactly fused entries, and W⁻¹ itself."""
    inverses = -loss.grad(dual)
    step = 1 / loss.curvature(dual)
    return penalty.shrink(dual + step * inverses, step), inverses
