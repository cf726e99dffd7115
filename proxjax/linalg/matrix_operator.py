"""A stored matrix as a linear operator."""

from jax import Array

from proxjax.linalg.design import Design
from proxjax.linalg.operator import Operator
from proxjax.utils.pytree import static


class MatrixOperator(Operator):
    """The product of a matrix with a vector, or with each column of a matrix.

    Attributes:
        design: The matrix.
        bandwidth: See `Operator.bandwidth`.
    """

    design: Design
    bandwidth: int | None = static(default=None)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.design.shape

    @property
    def is_dense(self) -> bool:
        return self.design.is_dense

    def square_entries(self) -> MatrixOperator | None:
        return None if self.design.has_user_code else self.replace(design=self.design.square_entries())

    def apply(self, x: Array) -> Array:
        return self.design.matvec(x)

    def apply_adjoint(self, u: Array, x: Array) -> Array:
        return self.design.rmatvec(u)
