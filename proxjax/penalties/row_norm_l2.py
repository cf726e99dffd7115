"""The sum of the ℓ2 norms of rows."""

from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.blockwise import BlockwisePenalty
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import (
    Coordinates,
    Parameter,
    take_coordinates,
    validate_entrywise_shape,
    validate_penalty_weights,
)
from proxjax.utils.pytree import static
from proxjax.utils.validation import validate_parameter


class RowNormL2(BlockwisePenalty):
    """The weighted sum of the ℓ2 norms of the rows xᵢ: λ·Σᵢ wᵢ‖xᵢ‖₂.

    With several responses, it selects the same features for all of them.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        weights: The non-negative weights w: a scalar, or an array of shape (n_rows,). 0 leaves a row unpenalized,
            and +∞ fixes it at zero. A Series is aligned by name with the columns of X. `None` means 1.
        positive: Whether to add the constraint x ≥ 0.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.RowNormL2(2.5).prox(jnp.array([[3.0, 4.0], [1.0, 1.0]]), 1.0).tolist()
        [[1.5, 2.0], [0.0, 0.0]]

    References:
        Obozinski, Taskar and Jordan (2010). Joint covariate selection and joint subspace selection for multiple
        classification problems. Statistics and Computing 20(2).
    """

    _preserves_symmetry: ClassVar[bool] = False

    lam: Parameter
    weights: Parameter | None
    positive: bool = static()

    def __init__(self, lam: ArrayLike = 1.0, weights: ArrayLike | None = None, positive: bool = False) -> None:
        self._set_fields(
            lam=validate_parameter("lam", lam),
            weights=validate_penalty_weights(weights),
            positive=positive,
            _labels=collect_labels(weights=weights),
        )

    def _sum_blocks(self, entries: Array) -> Array:
        return jnp.sum(entries, axis=tuple(range(1, entries.ndim)))

    def _compute_block_curvature(self, curvature: Array) -> Array:
        return jnp.max(curvature, axis=tuple(range(1, curvature.ndim)), keepdims=True)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        if self.weights is not None and self.weights.ndim > 1:
            raise ValueError(f"weights must have one entry for each row, but its shape is {self.weights.shape}.")
        validate_entrywise_shape("weights", self.weights, shape, symmetric)

    @property
    def has_critical_lambdas(self) -> bool:
        return True

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        return self._compute_critical_block_lambdas(self._sum_squared_dual_entries(grad))

    def restrict(self, S: Coordinates) -> Self:
        return self.replace(weights=take_coordinates(self.weights, S))

    def supports_restriction(self, index_ndim: int) -> bool:
        return index_ndim == 1
