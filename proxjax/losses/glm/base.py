"""The base class of regression losses."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from proxjax.core.capabilities import GradientTile, WorkingSetConfig
from proxjax.core.host_operator import HostOperator
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.design import Design, center
from proxjax.linalg.iterates import SparseIterate, VariableSpec, validate_indices
from proxjax.linalg.linear_operator import is_function
from proxjax.linalg.operator_design import MatrixFreeDesign, OperatorDesign
from proxjax.linalg.psd import bound_largest_eigenvalue
from proxjax.linalg.storage import MatrixLike, as_design
from proxjax.losses.glm.hessian import SampleHessian
from proxjax.losses.glm.host_operator import RegressionHostOperator, compute_intercept_on_host
from proxjax.losses.glm.intercept import invert_intercept_hessian, solve_intercept
from proxjax.losses.glm.matrix_free import flatten_samples
from proxjax.losses.glm.quadratic_model import QuadraticModel
from proxjax.losses.glm.reductions import sum_samples
from proxjax.utils.control_flow import map_batch
from proxjax.utils.dataframes import get_column_names
from proxjax.utils.precision import construct_in_float64, preserve_float64, to_result_type
from proxjax.utils.pytree import Tree, static
from proxjax.utils.sharding import enable_auto_sharding
from proxjax.utils.tracing import is_in_host_memory, is_under_jit, to_host
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import as_numeric, validate_array, validate_values

# Up to this many features, a working set of all of them is still faster than the unrestricted loss.
_FULL_WORKING_SET_MAX_FEATURES = 2048
# A product of X with this many vectors takes little longer than with one.
_PATH_BATCH_SIZE = 8
# From this many rows on, the unused columns of a small working set cost milliseconds in each step.
_MIN_LONG_COLUMN_LENGTH = 2**15
# A lasso has at most n nonzeros, and up to this many fit in the first working set of a single fit.
_MAX_SHORT_COLUMN_LENGTH = 80
# The Hessian for a sparse X or for several outputs needs a dense workspace. This many values take 134 MB.
_MAX_HESSIAN_WORKSPACE_VALUES = 2**24


class RegressionLoss(SolverLoss):
    """The loss Σᵢ wᵢ·φ(yᵢ, ηᵢ) of the linear predictor η = Xβ + offset + intercept.

    The intercept is minimized out, so it is never penalized and is not part of the solvers' variable. A subclass
    defines φ and its derivatives in η.
    """

    y: Array
    design: Design
    weights: Array | None
    offset: Array | None
    fit_intercept: bool = static()

    second_derivative_bound: ClassVar[float | None] = None
    """An upper bound on φ″, if there is one."""

    _accepts_complex: ClassVar[bool] = False
    """Whether the loss of a complex sample is the sum of those of its real and imaginary parts."""

    @construct_in_float64
    def __init__(
        self,
        y: ArrayLike,
        X: MatrixLike = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        fit_intercept: bool = False,
        copy: bool = True,
    ) -> None:
        is_matrix_free = X is None or is_function(X)
        if is_matrix_free:
            y, X, weights, offset = flatten_samples(y, X, weights, offset, self._accepts_complex and not fit_intercept)
        if not isinstance(X, Design) and np.ndim(y) == 2 and np.ndim(X) == 1:
            raise ValueError(
                f"X must be a matrix, but its shape is {np.shape(X)}, and y's is {np.shape(y)}. "
                "The arguments are (y, X)."
            )
        design = as_design(X, copy=copy)
        row_count = design.shape[0]
        response = as_numeric("y", y)
        if response.shape[:1] != (row_count,):
            raise ValueError(f"X has {row_count} rows, but y has shape {response.shape}. The arguments are (y, X).")
        self._set_fields(
            design=design,
            weights=None if weights is None else _validate_weights(weights, row_count, design.dtype),
            fit_intercept=bool(fit_intercept),
            column_names=get_column_names(X) if hasattr(X, "columns") else None,
        )
        self._set_fields(y=self._validate_response(response, design.dtype))
        if is_matrix_free and self.y.ndim > 1:
            raise TypeError(f"{type(self).__name__} needs a matrix as X, because it has several outputs per sample.")
        self._set_fields(
            offset=None if offset is None else _validate_shaped("offset", offset, self.y.shape, design.dtype)
        )

    # The family.

    def _validate_response(self, y: Any, dtype: DTypeLike) -> Array:
        """Validate `y`, and give it the shape of η."""
        return validate_array("y", y, (1,), dtype)

    def _compute_sample_losses(self, eta: Array) -> Array:
        """Return φ of each sample."""
        raise NotImplementedError

    def _compute_first_derivative(self, eta: Array) -> Array:
        """Return φ′ of each sample."""
        raise NotImplementedError

    def _compute_second_derivative(self, eta: Array) -> Array:
        """Return φ″ of each sample, or a positive surrogate of that magnitude."""
        raise NotImplementedError

    def _apply_link(self, mean: Array) -> Array:
        """Return the constant η that best fits responses with this mean."""
        return mean

    def _compute_hessian(self, eta: Array) -> SampleHessian:
        return SampleHessian(self._apply_weights(self._compute_second_derivative(eta)))

    def _sum_sample_losses(self, eta: Array) -> Array:
        return jnp.sum(self._apply_weights(self._compute_sample_losses(eta)))

    def _solve_intercept(self, eta: Array) -> Array:
        return self._solve_intercept_by_newton(eta, self._compute_hessian, predictor_scale=1)

    # Weights, offset and intercept.

    def _mask_overflow(self, terms: Array) -> Array:
        """Zero the non-finite terms of samples with weight 0. Finite terms stay, for derivatives in the weights."""
        if self.weights is None:
            return terms
        return jnp.where((expand_trailing_dims(self.weights, terms.ndim) == 0) & ~jnp.isfinite(terms), 0, terms)

    def _apply_weights(self, terms: Array) -> Array:
        if self.weights is None:
            return terms
        return expand_trailing_dims(self.weights, terms.ndim) * self._mask_overflow(terms)

    def _compute_mean(self, terms: Array) -> Array:
        total_weight = len(terms) if self.weights is None else jnp.sum(self.weights)
        return sum_samples(self._apply_weights(terms)) / total_weight

    def _solve_intercept_by_newton(
        self, eta: Array, compute_hessian: Callable[[Array], SampleHessian], predictor_scale: ArrayLike
    ) -> Array:
        initial_intercept = self._apply_link(self._compute_mean(self.y)) - self._compute_mean(eta)
        if initial_intercept.ndim:  # Coupled intercepts sum to zero.
            initial_intercept -= jnp.mean(initial_intercept)
        return solve_intercept(
            lambda intercept: self._apply_weights(self._compute_first_derivative(eta + intercept[None])),
            lambda intercept: compute_hessian(eta + intercept[None]),
            initial_intercept,
            predictor_scale,
        )

    def _predict_without_intercept(self, x: ArrayLike) -> Array:
        x = jnp.asarray(x)
        self.variable_spec.validate_shape("x", x)
        eta = self.design.matvec(x)
        return eta if self.offset is None else eta + self.offset

    def _add_intercept(self, eta: Array) -> Array:
        return eta + self._solve_intercept(eta)[None] if self.fit_intercept else eta

    def _complete_predictor(self, product: Array) -> Array:
        """Return η, given the product Xβ."""
        return self._add_intercept(product if self.offset is None else product + self.offset)

    def _predict(self, x: ArrayLike) -> Array:
        return self._add_intercept(self._predict_without_intercept(x))

    def _compute_predictor_gradient(self, eta: Array) -> Array:
        """Return the gradient in η. It sums to zero at the best intercept, and centering removes the rounding error."""
        derivatives = self._compute_first_derivative(eta)
        if self.fit_intercept:
            derivatives = center(self._mask_overflow(derivatives), self.weights)
        return self._apply_weights(derivatives)

    def _shift_columns(self, design: Design) -> Design:
        return design.shift_columns(self.weights) if self.fit_intercept else design

    # The public interface.

    @preserve_float64
    def intercept(self, x: ArrayLike) -> Array:
        """Compute the intercept that minimizes the loss.

        Args:
            x: The coefficients, of shape (p,) or (p, k).

        Returns:
            The intercept, of shape () or (k,). It is zero unless `fit_intercept` is true.
        """
        is_host_supported = self.fit_intercept and not (self.has_user_code or self.design.is_matrix_free)
        if is_host_supported and is_in_host_memory((self, x)) and not is_under_jit():
            return to_result_type(compute_intercept_on_host(to_host(self), x))  # type: ignore[return-value]
        return self._compute_intercept_on_device(x)

    @enable_auto_sharding
    def _compute_intercept_on_device(self, x: ArrayLike) -> Array:
        eta = self._predict_without_intercept(x)
        return self._solve_intercept(eta) if self.fit_intercept else jnp.zeros(eta.shape[1:], eta.dtype)

    @preserve_float64
    @enable_auto_sharding
    def value(self, x: ArrayLike) -> Array:
        return self._sum_sample_losses(self._predict(x))

    @preserve_float64
    @enable_auto_sharding
    def value_and_grad(self, x: ArrayLike) -> tuple[Array, Array]:
        eta = self._predict(x)
        return self._sum_sample_losses(eta), self.design.rmatvec(self._compute_predictor_gradient(eta))

    def start(self) -> Array:
        return jnp.zeros(self.variable_spec.shape, self.variable_spec.dtype)

    @preserve_float64
    def lipschitz(self) -> Array:
        if self.second_derivative_bound is None:
            return super().lipschitz()

        def multiply_by_gram(v: Array) -> Array:
            eta = self.design.matvec(v.reshape(self.design.input_shape))
            eta = center(eta, self.weights) if self.fit_intercept else eta
            return self.design.rmatvec(self._apply_weights(eta)).ravel()

        eigenvalue = bound_largest_eigenvalue(multiply_by_gram, self.design.shape[1], self.design.dtype)
        return self.second_derivative_bound * eigenvalue

    @preserve_float64
    def curvature(self, x: Array) -> Array:
        hessian = self._compute_hessian(self._predict(x))
        if isinstance(self.design, MatrixFreeDesign):
            return self.design.estimate_gram_diagonal(hessian.full_diagonal, self.fit_intercept)
        return hessian.compute_column_curvature(self.design, self.fit_intercept, x.shape)

    @preserve_float64
    def restrict(self, S: Any) -> Self:
        indices = validate_indices(S, self.design.shape[1])
        return self.replace(design=self.design.take_columns(indices))

    # The solver interface.

    @property
    def has_user_code(self) -> bool:
        return self.design.has_user_code or super().has_user_code

    def convert_closure(self, x: Tree) -> SolverLoss:
        if not isinstance(self.design, OperatorDesign):
            return self
        return self.replace(design=self.design.replace(operator=self.design.operator.convert_closure(x)))

    @property
    def variable_spec(self) -> VariableSpec:
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(self.design.dtype))
        return VariableSpec((*self.design.input_shape, *self.y.shape[1:]), dtype)

    @property
    def is_model_approximate(self) -> bool:
        return True

    @property
    def working_set_config(self) -> WorkingSetConfig:
        if self.design.is_matrix_free:
            return WorkingSetConfig()
        n, p = self.design.shape
        return WorkingSetConfig(
            max_capacity=min(p, max(p // 2, _FULL_WORKING_SET_MAX_FEATURES)),
            min_capacity=min(2 * math.isqrt(p), n // 3),  # A Gram matrix costs n·K², and a support rarely nears n.
            path_batch_size=_PATH_BATCH_SIZE,
            has_long_columns=n >= _MIN_LONG_COLUMN_LENGTH,
            has_short_columns=self.is_model_approximate and n <= _MAX_SHORT_COLUMN_LENGTH < p,
        )

    def precompute(self) -> SolverLoss:
        return self.replace(design=self._shift_columns(self.design))

    def build_quadratic_model(self, x: Array, damping: Array) -> QuadraticModel:
        eta = self._predict(x)
        hessian = self._compute_hessian(eta).add_damping(damping + jnp.finfo(x.dtype).eps, self.weights)
        inverse_hessian = invert_intercept_hessian(hessian.compute_intercept_hessian()) if self.fit_intercept else None
        return QuadraticModel(
            design=self.design,
            origin=x,
            origin_value=self._sum_sample_losses(eta),
            derivatives=self._compute_predictor_gradient(eta),
            hessian=hessian,
            inverse_intercept_hessian=inverse_hessian,
        )

    @property
    def supports_hessian(self) -> bool:
        if self.design.is_matrix_free:
            return False
        n, p = self.design.shape
        output_count = math.prod(self.y.shape[1:])
        if self.design.is_dense and output_count == 1:
            return True
        return n * p * output_count <= _MAX_HESSIAN_WORKSPACE_VALUES

    def compute_hessian(self, x: Array) -> Array:
        return self.build_quadratic_model(x, damping=jnp.zeros((), x.dtype)).compute_hessian(x)

    def compute_partial_hessian(self, x: Array, entries: Array) -> Array:
        return self.build_quadratic_model(x, damping=jnp.zeros((), x.dtype)).compute_partial_hessian(x, entries)

    def pad_samples(self, row_count: int) -> Self:
        """Return a concrete loss with samples of weight 0 appended. The design matrix is not changed."""
        padding = (0, row_count - len(self.y))
        row_indices = np.pad(np.arange(len(self.y)), padding)
        weights = np.ones(len(self.y), self.y.dtype) if self.weights is None else self.weights
        offset = np.zeros_like(self.y) if self.offset is None else np.asarray(self.offset)
        return self.replace(
            y=np.asarray(self.y)[row_indices], weights=np.pad(weights, padding), offset=offset[row_indices]
        )

    @property
    def has_host_operator(self) -> bool:
        return not self.design.is_matrix_free

    def create_host_operator(self) -> HostOperator:
        return RegressionHostOperator(self)

    def gather_columns(self, indices: Array) -> Design:
        return self._shift_columns(self.design.take_columns(indices[:, 0]))

    def restrict_to_indices(self, indices: Array, columns: Design) -> SolverLoss:
        return self.replace(design=columns)

    def reduce_gradient_tiles[T](
        self,
        iterate: SparseIterate,
        columns: Design,
        map_tile: Callable[[GradientTile], T],
        combine: Callable[[T, T], T],
        initial_value: T,
    ) -> T:
        restricted = self.replace(design=columns)

        def compute_gradient(values: Array) -> Array:
            return self.design.rmatvec(self._compute_predictor_gradient(restricted._predict(values)))

        return map_tile(GradientTile(map_batch(compute_gradient, iterate.values)))


def _validate_shaped(name: str, value: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    array = validate_array(name, value, dtype=dtype)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but its shape is {array.shape}.")
    return array


def _validate_weights(weights: ArrayLike, row_count: int, dtype: DTypeLike) -> Array:
    weights = _validate_shaped("weights", weights, (row_count,), dtype)
    weights = validate_values("weights", weights, lambda w: w >= 0, "non-negative")
    return validate_values("The largest weight", weights, lambda w: w.max() > np.zeros(row_count), "positive")
