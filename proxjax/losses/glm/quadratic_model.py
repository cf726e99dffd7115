"""The second-order model of a regression loss."""

import jax
import jax.numpy as jnp
from jax import Array

from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.dense import DenseDesign
from proxjax.linalg.design import Design
from proxjax.losses.glm.hessian import SampleHessian
from proxjax.losses.glm.intercept import compute_newton_step
from proxjax.losses.glm.reductions import sum_samples
from proxjax.utils.tree_math import matmul


class QuadraticModel(SolverLoss):
    """The second-order Taylor expansion of a regression loss, with the intercept minimized out.

    It keeps the design matrix, because a Gram matrix would differ for each λ of a batch and each Newton step.

    Attributes:
        origin: The point of expansion.
        origin_value: The loss there.
        derivatives: Its gradient in the linear predictor.
        inverse_intercept_hessian: None if the loss has no intercept.
    """

    design: Design
    origin: Array
    origin_value: Array
    derivatives: Array
    hessian: SampleHessian
    inverse_intercept_hessian: Array | None

    @property
    def has_constant_curvature(self) -> bool:
        return True

    def value(self, x: Array) -> Array:
        return self.value_and_grad(x)[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        predictor_change = self.design.matvec(x - self.origin)
        if self.inverse_intercept_hessian is not None:
            intercept_derivative = sum_samples(self.hessian.matvec(predictor_change))
            predictor_change -= compute_newton_step(self.inverse_intercept_hessian, intercept_derivative)[None]
        derivative_change = self.hessian.matvec(predictor_change)
        value = self.origin_value + jnp.sum(predictor_change * (self.derivatives + derivative_change / 2))
        return value, self.design.rmatvec(self.derivatives + derivative_change)

    def compute_hessian(self, x: Array) -> Array:
        if x.ndim > 1:
            return self.compute_partial_hessian(x, jnp.arange(x.size))
        design = self.design if self.design.is_dense else DenseDesign(self.design.to_array())
        return design.compute_gram(self.hessian.diagonal, centered=self.inverse_intercept_hessian is not None)

    def compute_partial_hessian(self, x: Array, entries: Array) -> Array:
        rows, outputs = jnp.divmod(entries, x.shape[1])
        columns = self.design.to_array().T[rows]
        if self.inverse_intercept_hessian is None:
            return self.hessian.compute_multi_output_gram(columns, outputs)
        # Each intercept is the coefficient of a column of ones, which the Schur complement eliminates.
        columns = jnp.pad(columns, ((0, x.shape[1]), (0, 0)), constant_values=1)
        gram = self.hessian.compute_multi_output_gram(columns, jnp.append(outputs, jnp.arange(x.shape[1])))
        border = gram[: len(entries), len(entries) :]
        steps = jax.vmap(compute_newton_step, (None, 0))(self.inverse_intercept_hessian, border)
        return gram[: len(entries), : len(entries)] - matmul(steps, border.T)

    def curvature(self, x: Array) -> Array:
        return self.hessian.compute_column_curvature(self.design, self.inverse_intercept_hessian is not None, x.shape)
