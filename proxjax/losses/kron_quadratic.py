"""The general quadratic in a matrix variable with a Kronecker-product Hessian."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from proxjax.linalg.psd import validate_psd_matrix
from proxjax.linalg.symmetric import symmetrize
from proxjax.losses.kronecker import KroneckerQuadratic
from proxjax.utils.precision import construct_in_float64
from proxjax.utils.validation import as_numeric, get_working_dtype, validate_array


class KronQuadratic(KroneckerQuadratic):
    """Compute ⟨Δ, AΔB⟩/2 + ⟨C, Δ⟩ without forming B ⊗ A.

    Solvers start from a dense zero matrix. With a `SymmetricSparseIterate` as `x0` they minimize over symmetric
    matrices, where the gradient is (AΔB + BΔA)/2 + (C + Cᵀ)/2.

    Args:
        A: A symmetric positive semidefinite matrix of shape (m, m).
        B: A symmetric positive semidefinite matrix of shape (n, n).
        C: The linear term, of shape (m, n).

    Examples:
        >>> f = KronQuadratic([[2.0]], [[1.0, 0.0], [0.0, 3.0]], [[1.0, -1.0]])
        >>> f.grad([[1.0, 1.0]]).tolist()
        [[3.0, 5.0]]
    """

    A: Array
    B: Array
    C: Array

    @construct_in_float64
    def __init__(self, A: ArrayLike, B: ArrayLike, C: ArrayLike) -> None:
        A = as_numeric("A", A)
        B = as_numeric("B", B)
        dtype = get_working_dtype(A, B)
        self._set_fields(
            A=validate_psd_matrix("A", A, dtype),
            B=validate_psd_matrix("B", B, dtype),
            C=validate_array("C", C, (2,), dtype, on_device=True),
            symmetric=False,
        )
        shape = self.variable_spec.shape
        if self.C.shape != shape:
            raise ValueError(f"C must have shape {shape} to match A and B, but its shape is {self.C.shape}.")

    def _get_linear_term(self) -> Array:
        return symmetrize(jnp.asarray(self.C)) if self.symmetric else jnp.asarray(self.C)

    def _take_linear_entries(self, rows: Array, columns: Array) -> Array:
        return (self.C[rows, columns] + self.C[columns, rows]) / 2 if self.symmetric else self.C[rows, columns]

    def _add_linear_tile(self, grad: Any, rows: slice, columns: slice) -> None:
        grad += (self.C[rows, columns] + self.C[columns, rows].T) / 2 if self.symmetric else self.C[rows, columns]
