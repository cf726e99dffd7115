"""Quadratic losses with an explicit matrix, and the base class of all quadratic losses."""

from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.capabilities import RecessionDirection, WorkingSetConfig
from proxjax.core.host_operator import HostGradientTile, HostOperator
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.gram_cache import GramCache
from proxjax.linalg.iterates import VariableSpec, gather_values, validate_indices
from proxjax.linalg.psd import (
    ZERO_CURVATURE_EPS,
    bound_largest_eigenvalue,
    compute_diagonal_scales,
    compute_range_basis,
    validate_psd_matrix,
)
from proxjax.linalg.symmetric import symmetrize
from proxjax.utils.dataframes import get_column_names
from proxjax.utils.precision import construct_in_float64, preserve_float64
from proxjax.utils.tree_math import expand_trailing_dims, matmul, max_abs, vdot
from proxjax.utils.validation import as_numeric, get_working_dtype, validate_array

MIN_UNBOUNDEDNESS_CHECK_INTERVAL = 128
"""Most solves end within this many steps, and so never pay for the eigendecomposition of a check."""

# That eigendecomposition costs about this many steps for each coordinate.
_CHECK_COST_IN_STEPS_PER_COORDINATE = 2
# A product of the matrix with this many vectors takes little longer than with one.
_PATH_BATCH_SIZE = 8


class Quadratic(SolverLoss):
    """⟨x, Hx⟩/2 + ⟨c, x⟩, which has no minimum if c has a component in the null space of H."""

    @property
    def variable_spec(self) -> VariableSpec:
        raise NotImplementedError

    @property
    def has_constant_curvature(self) -> bool:
        return True

    def _multiply_by_hessian(self, x: Array) -> Array:
        """Return Hx."""
        raise NotImplementedError

    def _get_linear_term(self) -> Array:
        """Return c."""
        raise NotImplementedError

    def _project_onto_null_space(self, direction: Array) -> Array:
        """Return the component of `direction` that has no positive curvature."""
        raise NotImplementedError

    def value(self, x: ArrayLike) -> Array:
        return self.value_and_grad(x)[0]

    @preserve_float64
    def value_and_grad(self, x: ArrayLike) -> tuple[Array, Array]:
        x = jnp.asarray(x)
        self.variable_spec.validate_shape("x", x)
        product = self._multiply_by_hessian(x)
        linear_term = self._get_linear_term()
        return jnp.sum(x * (product / 2 + linear_term)), product + linear_term

    def start(self) -> Any:
        return jnp.zeros(self.variable_spec.shape, self.variable_spec.dtype)

    def find_recession_directions(self, x: Array, displacement: Array) -> list[RecessionDirection]:
        eps = jnp.finfo(x.dtype).eps
        linear_term = self._get_linear_term()

        def evaluate_direction(direction: Array) -> RecessionDirection:
            if self.variable_spec.is_symmetric:  # A projected displacement may be mostly asymmetric rounding error.
                direction = symmetrize(direction)
            direction = direction / max_abs(direction)
            curvature = vdot(direction, self._multiply_by_hessian(direction))
            curvature_scale = vdot(direction**2, jnp.abs(self.curvature(x)))
            slope_tolerance = eps**0.5 * max_abs(linear_term) * jnp.sum(jnp.abs(direction))
            has_positive_curvature = curvature > ZERO_CURVATURE_EPS * eps * curvature_scale
            return RecessionDirection(
                direction,
                slope=jnp.where(has_positive_curvature, jnp.inf, vdot(linear_term, direction) + slope_tolerance),
                curvature=jnp.where(curvature < -(eps**0.5) * curvature_scale, curvature, 0),
            )

        return [evaluate_direction(displacement), evaluate_direction(self._project_onto_null_space(displacement))]


class QuadraticFunction(Quadratic):
    """Compute ⟨x, Ax⟩/2 + ⟨b, x⟩.

    Args:
        A: A symmetric positive semidefinite matrix of shape (p, p). It sets the precision.
        b: The linear term, of shape (p,), or (p, k) for a variable of that shape.

    Examples:
        >>> f = QuadraticFunction([[2.0, 0.0], [0.0, 1.0]], [-2.0, 1.0])
        >>> f.grad([1.0, 1.0]).tolist()
        [0.0, 2.0]
    """

    A: Array
    b: Array

    @construct_in_float64
    def __init__(self, A: ArrayLike, b: ArrayLike) -> None:
        matrix = as_numeric("A", A)
        self._set_fields(
            A=validate_psd_matrix("A", matrix, get_working_dtype(matrix)), column_names=get_column_names(A)
        )
        self._set_fields(b=validate_array("b", b, (1, 2), self.A.dtype))
        if len(self.b) != len(self.A):
            raise ValueError(f"A has shape {self.A.shape}, but b has shape {self.b.shape}.")

    @property
    def variable_spec(self) -> VariableSpec:
        return VariableSpec(self.b.shape, np.dtype(jax.dtypes.canonicalize_dtype(self.A.dtype)))

    @property
    def working_set_config(self) -> WorkingSetConfig:
        return WorkingSetConfig(max_capacity=len(self.A) // 2, path_batch_size=_PATH_BATCH_SIZE)

    @property
    def unboundedness_check_interval(self) -> int | None:
        return max(MIN_UNBOUNDEDNESS_CHECK_INTERVAL, _CHECK_COST_IN_STEPS_PER_COORDINATE * len(self.A))

    @property
    def supports_hessian(self) -> bool:
        return True

    def compute_hessian(self, x: Array) -> Array:
        return jnp.kron(self.A, jnp.eye(x.size // len(x), dtype=x.dtype))

    def _multiply_by_hessian(self, x: Array) -> Array:
        return matmul(x.T, self.A).T

    def _get_linear_term(self) -> Array:
        return self.b

    def _project_onto_null_space(self, direction: Array) -> Array:
        scales = compute_diagonal_scales(self.A)
        basis = compute_range_basis(self.A / jnp.outer(scales, scales))
        row_scales = expand_trailing_dims(scales, direction.ndim)
        return direction - matmul(basis, matmul(basis.T, direction * row_scales)) / row_scales

    @preserve_float64
    def lipschitz(self) -> Array:
        return bound_largest_eigenvalue(self._multiply_by_hessian, len(self.A), self.A.dtype)

    @preserve_float64
    def curvature(self, x: Array) -> Array:
        return jnp.broadcast_to(expand_trailing_dims(jnp.diagonal(self.A), x.ndim), x.shape)

    @preserve_float64
    def restrict(self, S: Any) -> Self:
        indices = validate_indices(S, len(self.A))
        return self.replace(A=jnp.asarray(self.A)[indices[:, None], indices], b=jnp.asarray(self.b)[indices])

    def restrict_to_indices(self, indices: Array, columns: None) -> Self:
        return self.restrict(indices[:, 0])

    @property
    def has_host_operator(self) -> bool:
        return self.multiplicity is None

    def create_host_operator(self) -> HostOperator:
        return _QuadraticHostOperator(self)


class _QuadraticHostOperator(HostOperator):
    def __init__(self, f: QuadraticFunction) -> None:
        self._f: Any = f
        self._gram_cache = GramCache(f.A.dtype)

    def restrict_to_indices(self, indices: np.ndarray) -> SolverLoss:
        coordinates = indices[:, 0]
        gram = self._gram_cache.update(indices, lambda changed: self._f.A[coordinates[changed]].take(coordinates, 1))
        return self._f.replace(A=gram, b=gather_values(self._f.b, indices))  # type: ignore[arg-type]

    def iterate_gradient_tiles(self, indices: np.ndarray, values: np.ndarray) -> Iterator[HostGradientTile]:
        product = values.swapaxes(1, -1) @ self._f.A[indices[:, 0]]
        yield HostGradientTile((product + self._f.b.T).T)


class GramQuadratic(QuadraticFunction, init=False):
    """A sum of squares in Gram form. It is bounded below, so it needs no unboundedness check."""

    constant: Array

    @property
    def unboundedness_check_interval(self) -> None:
        return None

    def value_and_grad(self, x: ArrayLike) -> tuple[Array, Array]:
        value, grad = super().value_and_grad(x)
        return value + self.constant, grad


class RestrictedSymmetricQuadratic(QuadraticFunction, init=False):
    """A quadratic in some lower-triangle entries of a symmetric matrix.

    Attributes:
        entry_counts: 1 for a diagonal entry, and 2 for an entry that also stands for its transpose.
    """

    entry_counts: Array

    @property
    def multiplicity(self) -> Array:
        return self.entry_counts

    @property
    def working_set_config(self) -> WorkingSetConfig:
        # The condition number of a Kronecker product is the product of those of its factors.
        return WorkingSetConfig(is_ill_conditioned=True)

    @preserve_float64
    def restrict(self, S: Any) -> Self:
        indices = validate_indices(S, len(self.A))
        return super().restrict(S).replace(entry_counts=jnp.asarray(self.entry_counts)[indices])
