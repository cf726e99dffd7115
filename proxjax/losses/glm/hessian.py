"""The Hessian of a regression loss with respect to its linear predictor."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from proxjax.linalg.design import Design
from proxjax.linalg.psd import ZERO_CURVATURE_EPS
from proxjax.losses.glm.reductions import sum_columns, sum_samples
from proxjax.utils.pytree import Pytree
from proxjax.utils.tree_math import expand_trailing_dims, matmul


class SampleHessian(Pytree):
    """A block-diagonal Hessian whose block for sample i is diag(diagonal[i]) − coupling[i]·coupling[i]ᵀ."""

    diagonal: Array
    coupling: Array | None = None

    @property
    def full_diagonal(self) -> Array:
        """The diagonal of the Hessian, including the coupling term."""
        return self.diagonal if self.coupling is None else self.diagonal - self.coupling**2

    def matvec(self, direction: Array) -> Array:
        """Return the product with a change of the linear predictor."""
        product = expand_trailing_dims(self.diagonal, direction.ndim) * direction
        if self.coupling is None:
            return product
        return product - self.coupling * sum_columns(self.coupling * direction)

    def add_damping(self, damping: Array, weights: Array | None) -> Self:
        """Add `damping` times the mean curvature to each sample, in proportion to its weight."""
        weights = jnp.ones(len(self.diagonal), damping.dtype) if weights is None else weights
        fractions = expand_trailing_dims(weights / jnp.sum(weights), self.diagonal.ndim)
        total_curvature = jnp.sum(self.full_diagonal, axis=0, keepdims=True)
        return self.replace(diagonal=self.diagonal + damping * fractions * total_curvature)

    def compute_intercept_hessian(self) -> Array:
        """Return the Hessian in the intercept: a matrix if the responses are coupled, and otherwise its diagonal."""
        total = sum_samples(self.diagonal)
        return total if self.coupling is None else jnp.diag(total) - matmul(self.coupling.T, self.coupling)

    def compute_multi_output_gram(self, columns: Array, outputs: Array) -> Array:
        """Return the Hessian in some coefficients, given the column of X (as a row) and the output of each."""
        weights = self.diagonal[None] if self.diagonal.ndim == 1 else self.diagonal.T[outputs]
        gram = jnp.where(outputs[:, None] == outputs[None], matmul(columns * weights, columns.T), 0)
        if self.coupling is None:
            return gram
        coupled = columns * self.coupling.T[outputs]
        return gram - matmul(coupled, coupled.T)

    def compute_column_curvature(self, design: Design, centered: bool, shape: tuple[int, ...]) -> Array:
        """Return the diagonal of XᵀWX, broadcast to `shape`, of the centered columns if `centered` is true."""
        weights = self.full_diagonal
        curvature = design.square_entries().rmatvec(weights)
        if centered:
            centered_curvature = curvature - design.rmatvec(weights) ** 2 / jnp.sum(weights, axis=0, keepdims=True)
            tolerance = ZERO_CURVATURE_EPS * jnp.finfo(curvature.dtype).eps * curvature
            curvature = jnp.where(centered_curvature > tolerance, centered_curvature, 0)
        return jnp.broadcast_to(expand_trailing_dims(curvature, len(shape)), shape)
