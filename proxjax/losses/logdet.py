"""The negative Gaussian log-likelihood of a precision matrix."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.capabilities import RecessionDirection
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.iterates import VariableSpec
from proxjax.linalg.psd import compute_diagonal_scales, compute_range_basis, validate_psd_matrix
from proxjax.linalg.symmetric import SymmetricSparseIterate, densify, pack_like, symmetrize
from proxjax.losses.quadratic import MIN_UNBOUNDEDNESS_CHECK_INTERVAL
from proxjax.utils.dataframes import get_column_names
from proxjax.utils.precision import construct_in_float64, preserve_float64
from proxjax.utils.tree_math import matmul
from proxjax.utils.validation import as_numeric, get_working_dtype


class LogDetLoss(SolverLoss):
    """Compute tr(SΘ) − log det Θ over symmetric Θ. It is +∞ unless Θ is positive definite.

    With `NormL1` it is the graphical lasso. Penalty weights of 0 on the diagonal give scikit-learn's version.

    Args:
        S: A covariance of shape (p, p).

    Examples:
        >>> import proxjax as px
        >>> f = px.LogDetLoss([[1.0, 0.1], [0.1, 1.0]])
        >>> px.solve(f, px.NormL1(0.25)).x.to_dense().round(4).tolist()
        [[0.8, 0.0], [0.0, 0.8]]

    References:
        Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical lasso.
        Biostatistics 9(3).
    """

    S: Array

    @construct_in_float64
    def __init__(self, S: ArrayLike) -> None:
        matrix = as_numeric("S", S)
        self._set_fields(
            S=validate_psd_matrix("S", matrix, get_working_dtype(matrix)), column_names=get_column_names(S)
        )

    def _compute_value_and_inverse(self, x: Any) -> tuple[Array, Array]:
        x = jnp.asarray(densify(x))
        self.variable_spec.validate_shape("x", x)
        cholesky_factor = jnp.linalg.cholesky(x)
        log_det = 2 * jnp.sum(jnp.log(jnp.diagonal(cholesky_factor)))
        value = jnp.sum(self.S * x) - jnp.where(jnp.isnan(log_det), -jnp.inf, log_det)
        return value, jax.scipy.linalg.cho_solve((cholesky_factor, True), jnp.eye(len(x), dtype=cholesky_factor.dtype))

    def start(self) -> SymmetricSparseIterate:
        return SymmetricSparseIterate.pack(jnp.diag(compute_diagonal_scales(self.S) ** -2)).dropzeros()

    @preserve_float64
    def value(self, x: Any) -> Array:
        return self._compute_value_and_inverse(x)[0]

    @preserve_float64
    def value_and_grad(self, x: Any) -> tuple[Array, Any]:
        value, inverse = self._compute_value_and_inverse(x)
        return value, pack_like(x, symmetrize(self.S - inverse))

    @preserve_float64
    def curvature(self, x: Array) -> Array:
        variances = jnp.diagonal(self._compute_value_and_inverse(x)[1])
        return jnp.outer(variances, variances)

    @property
    def variable_spec(self) -> VariableSpec:
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(self.S.dtype))
        return VariableSpec(self.S.shape, dtype, index_ndim=2, is_symmetric=True)

    @property
    def unboundedness_check_interval(self) -> int:
        return MIN_UNBOUNDEDNESS_CHECK_INTERVAL

    def to_dense_symmetric(self) -> Self:
        return self

    def find_recession_directions(self, x: Array, displacement: Array) -> list[RecessionDirection]:
        """Propose positive semidefinite directions in the null space of S, along which the loss falls like −log."""
        scales = compute_diagonal_scales(self.S)
        scale_products = jnp.outer(scales, scales)
        basis = compute_range_basis(self.S / scale_products)
        null_space_projector = (jnp.eye(len(x), dtype=x.dtype) - matmul(basis, basis.T)) / scale_products
        is_singular = ~basis[:, 0].any()
        has_zero_variance = jnp.diagonal(self.S) == 0

        def create_direction(direction: Array, exists: Array) -> RecessionDirection:
            return RecessionDirection(direction, slope=jnp.where(exists, -jnp.finfo(x.dtype).tiny, jnp.inf))

        return [
            create_direction(jnp.diag(has_zero_variance).astype(x.dtype), jnp.any(has_zero_variance)),
            create_direction(null_space_projector, is_singular),
        ]
