"""The least-squares loss."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from proxjax.core.host_operator import HostOperator
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.design import Design
from proxjax.losses.glm.base import RegressionLoss
from proxjax.losses.glm.least_squares_host_operator import LeastSquaresHostOperator, build_gram_form
from proxjax.losses.quadratic import GramQuadratic
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import validate_array

# With this few features, a working set would copy most of X, so even a single solve takes the whole Gram matrix.
_MAX_NARROW_FEATURE_COUNT = 128


class SquaredResidualLoss(RegressionLoss, init=False):
    """Base class of the losses that depend on the sum of squared residuals."""

    _accepts_complex: ClassVar[bool] = True

    def _validate_response(self, y: Any, dtype: DTypeLike) -> Array:
        return validate_array("y", y, (1, 2), dtype)

    def _compute_sample_losses(self, eta: Array) -> Array:
        return jnp.square(eta - self.y) / 2

    def _compute_first_derivative(self, eta: Array) -> Array:
        return eta - self.y

    def _compute_second_derivative(self, eta: Array) -> Array:
        return jnp.ones(len(eta), eta.dtype)

    def _solve_intercept(self, eta: Array) -> Array:
        return self._compute_mean(self.y - eta)


class LeastSquaresLoss(SquaredResidualLoss, init=False):
    """Compute Σᵢ wᵢ‖yᵢ − ηᵢ‖²/2, where η = Xβ + offset + intercept. The sum is not divided by n.

    Args:
        y: The responses, of shape (n,), or (n, k) for coefficients of shape (p, k).
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
            Or a linear JAX function, a `LinearOperator`, or by default the identity. Then `y` may have any shape, which
            is also that of `weights`, and it sets the precision. With a function and no intercept, it may be complex.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 2 counts the sample twice.
        offset: A known term of η, with the shape of η.
        fit_intercept: Whether η has an unpenalized intercept, which `intercept` returns.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> import proxjax as px
        >>> f = px.LeastSquaresLoss([1.0, 3.0, 5.0], [[0.0], [1.0], [2.0]], fit_intercept=True)
        >>> x = px.solve(f, px.NormL1(1.0)).x
        >>> x.round(4).tolist(), round(float(f.intercept(x)), 4)
        ([1.5], 1.5)

    References:
        Tibshirani (1996). Regression shrinkage and selection via the lasso. JRSS B 58(1).
    """

    second_derivative_bound: ClassVar[float | None] = 1.0

    @property
    def is_model_approximate(self) -> bool:
        return False

    @property
    def has_constant_curvature(self) -> bool:
        return True

    @property
    def is_gram_preferred(self) -> bool:
        n, p = self.design.shape
        return self.design.supports_gram and p <= n

    def precompute(self) -> SolverLoss:
        return self._build_gram_form(self.fit_intercept) if self.design.supports_gram else super().precompute()

    def precompute_on_host(self, is_path: bool) -> SolverLoss:
        is_narrow = self.design.is_dense and self.design.shape[1] <= _MAX_NARROW_FEATURE_COUNT
        return build_gram_form(self) if is_narrow or (is_path and self.is_gram_preferred) else self

    def create_host_operator(self) -> HostOperator:
        return LeastSquaresHostOperator(self)

    def restrict_to_indices(self, indices: Array, columns: Design) -> SolverLoss:
        restricted = self.replace(design=columns)
        return restricted._build_gram_form(needs_centering=False) if columns.supports_gram else restricted

    def _build_gram_form(self, needs_centering: bool) -> GramQuadratic:
        gram = self.design.compute_gram(self.weights, needs_centering)
        eta = self._add_intercept(jnp.zeros_like(self.y) if self.offset is None else self.offset)
        residual = self._compute_predictor_gradient(eta)
        linear_term = (
            self.design.rmatvec_shifted(residual, self.weights) if needs_centering else self.design.rmatvec(residual)
        )
        # The computed gradient of a constant column is only rounding error.
        is_constant = expand_trailing_dims(jnp.diagonal(gram) == 0, linear_term.ndim)
        linear_term = jnp.where(is_constant, 0, linear_term)
        return GramQuadratic.from_fields(A=gram, b=linear_term, constant=self._sum_sample_losses(eta))
