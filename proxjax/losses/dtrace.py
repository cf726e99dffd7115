"""The D-trace loss, whose minimizer is the difference of two precision matrices."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from proxjax.linalg.iterates import VariableSpec
from proxjax.linalg.psd import validate_psd_matrix
from proxjax.linalg.storage import validate_matrix
from proxjax.losses.kronecker import KroneckerQuadratic, LowRankFactors, symmetrize_coo
from proxjax.utils import tree_math
from proxjax.utils.dataframes import get_column_names, get_column_order
from proxjax.utils.precision import construct_in_float64
from proxjax.utils.transfer import is_accelerator_preferred
from proxjax.utils.tree_math import add_at, matmul
from proxjax.utils.validation import as_numeric, get_working_dtype, validate_parameter


class DTraceLoss(KroneckerQuadratic):
    """Compute tr(Σx Δ Σy Δ)/2 + ⟨Σx − Σy, Δ⟩ over symmetric Δ. At the true covariances, Ωx − Ωy minimizes it.

    With singular covariances the penalized loss has no minimum below some λ, and solvers report `UNBOUNDED`.

    Args:
        Sx: The covariance of the first group, of shape (p, p).
        Sy: The covariance of the second group. Two DataFrames are aligned by column name, in the order of `Sx`.
        copy: Whether to copy both. If false, they are read in place and must not change while the loss is in use.

    Examples:
        >>> import proxjax as px
        >>> f = px.DTraceLoss([[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 1.0]])
        >>> px.solve(f, px.NormL1(0.2)).x.to_dense().round(4).tolist()
        [[0.4, 0.0], [0.0, 0.0]]

    References:
        Yuan, Xi, Chen and Deng (2017). Differential network analysis via lasso penalized D-trace loss.
        Biometrika 104(4).
    """

    A: Array
    B: Array

    @construct_in_float64
    def __init__(self, Sx: ArrayLike, Sy: ArrayLike, *, copy: bool = True) -> None:
        order = get_column_order(Sx, Sy, ("Sx", "Sy"))
        A = as_numeric("Sx", Sx)
        B = as_numeric("Sy", Sy)
        if A.shape != B.shape:
            raise ValueError(f"Sx has shape {A.shape}, but Sy has shape {B.shape}.")
        dtype = get_working_dtype(A, B)
        self._set_fields(
            A=validate_psd_matrix("Sx", A, dtype, copy),
            B=validate_psd_matrix("Sy", B, dtype, copy),
            symmetric=True,
            column_names=get_column_names(Sx),
        )
        if order and order != sorted(order):
            self._set_fields(B=validate_psd_matrix("Sy", B[order][:, order], dtype))

    @staticmethod
    def from_factors(
        Zx: ArrayLike, Zy: ArrayLike, ridge: ArrayLike | None = None, *, copy: bool = True
    ) -> FactoredDTraceLoss:
        """Create the loss for Σx = ZxᵀZx + ridge·I and Σy = ZyᵀZy + ridge·I.

        A working-set solve then forms no p × p array, and is also faster when n ≪ p.

        Args:
            Zx: A factor of shape (nx, p). For a sample covariance it is the centered data divided by √nx.
            Zy: A factor of shape (ny, p). Two DataFrames are aligned by column name.
            ridge: A non-negative scalar to add to the diagonals.
            copy: Whether to copy the factors. If false, they must not change while the loss is in use.

        Returns:
            (Loss): A loss with the same methods.
        """
        return FactoredDTraceLoss(Zx, Zy, ridge, copy=copy)

    def _get_linear_term(self) -> Array:
        return jnp.subtract(self.A, self.B)

    def _take_linear_entries(self, rows: Array, columns: Array) -> Array:
        A, B = self._get_kronecker_factors()
        return A[rows, columns] - B[rows, columns]

    def _take_linear_tile(self, origin: Array, shape: tuple[int, ...]) -> Array:
        A, B = self._get_kronecker_factors()
        return lax.dynamic_slice(A, tuple(origin), shape) - lax.dynamic_slice(B, tuple(origin), shape)

    def _add_linear_tile(self, grad: Any, rows: slice, columns: slice) -> None:
        grad += self.A[rows, columns]
        grad -= self.B[rows, columns]


class FactoredDTraceLoss(KroneckerQuadratic):
    """The D-trace loss with each covariance stored as a factor. `DTraceLoss.from_factors` documents it."""

    Zx: Array
    Zy: Array
    ridge: Array | None

    @construct_in_float64
    def __init__(self, Zx: ArrayLike, Zy: ArrayLike, ridge: ArrayLike | None = None, *, copy: bool = True) -> None:
        order = get_column_order(Zx, Zy, ("Zx", "Zy"))
        first = as_numeric("Zx", Zx)
        second = as_numeric("Zy", Zy)
        dtype = get_working_dtype(first, second)
        self._set_fields(
            Zx=validate_matrix("Zx", first, dtype, on_device=True, copy=copy),
            Zy=validate_matrix("Zy", second if order is None else second[:, order], dtype, on_device=True, copy=copy),
            ridge=None if ridge is None else tree_math.cast(validate_parameter("ridge", ridge), dtype),
            symmetric=True,
            column_names=get_column_names(Zx),
        )
        if self.Zx.shape[1] != self.Zy.shape[1]:
            raise ValueError(f"Zx has {self.Zx.shape[1]} columns, but Zy has {self.Zy.shape[1]}.")
        if is_accelerator_preferred(self.Zx.shape[1] ** 2):  # The work follows the gradient, not the factors.
            self._set_fields(Zx=jnp.asarray(self.Zx), Zy=jnp.asarray(self.Zy))

    @property
    def variable_spec(self) -> VariableSpec:
        p = self.Zx.shape[1]
        return self._create_spec((p, p), self.Zx.dtype)

    def precompute(self) -> DTraceLoss:
        A, B = self._get_kronecker_factors()
        return DTraceLoss.from_fields(A=A, B=B, symmetric=True)

    def _get_data(self) -> tuple[Array, Array]:
        return self.Zx, self.Zy

    def _get_kronecker_factors(self) -> tuple[Array, Array]:
        all_indices = jnp.arange(self.Zx.shape[1])
        return jax.tree.map(jnp.asarray, self)._take_factor_blocks(all_indices, all_indices)

    def _take_factor_blocks(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        A, B = (matmul(Z[:, rows].T, Z[:, columns]) for Z in self._get_data())
        if self.ridge is None:
            return A, B
        ridge = (rows[:, None] == columns[None, :]) * self.ridge
        return A + ridge, B + ridge

    def _get_linear_term(self) -> Array:
        return jnp.subtract(*self._get_kronecker_factors())

    def _take_linear_entries(self, rows: Array, columns: Array) -> Array:
        first, second = ((Z[:, rows] * Z[:, columns]).sum(axis=0) for Z in self._get_data())
        return first - second

    def _take_linear_tile(self, origin: Array, shape: tuple[int, ...]) -> Array:
        return jnp.zeros(shape, self.Zx.dtype)

    def _add_linear_tile(self, grad: Any, rows: slice, columns: slice) -> None:
        """Add nothing, because the factors include the linear term."""

    def _factor_whole_gradient(self, indices: Any, values: Any) -> tuple[Any, Any]:
        """Return the gradient as leftᵀ·right, where `left` is the stacked data and M = ZxΔZyᵀ.

        It omits the term ridge²·Δ, which is zero outside the support, where the KKT check reads the gradient.
        """
        xp = values.__array_namespace__()
        Zx, Zy = self._get_data()
        rows, columns, halves = symmetrize_coo(indices, values / 2)
        M = matmul(Zx[:, rows] * halves[None], Zy[:, columns].T)
        left = xp.vstack([Zx, Zy])
        right = xp.vstack([matmul(M, Zy) + Zx, matmul(M.T, Zx) - Zy])
        if self.ridge is None:
            return left, right
        terms = self.ridge * left[:, rows] * halves[None]
        ridge_term = add_at(xp.zeros_like(left), (slice(None), columns), terms)
        return xp.vstack([left, ridge_term]), xp.vstack([right + ridge_term, left])

    def _factor_gradient(self, indices: Array, values: Array) -> LowRankFactors:
        left, right = self._factor_whole_gradient(indices, values)
        return LowRankFactors(left.T[None], right[None])

    def _factor_gradient_on_host(self, indices: Any, values: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._factor_whole_gradient(indices, values)
