"""The elastic net on the ℓ2 norms of rows."""

from numpy.typing import ArrayLike

from proxjax.penalties.base.parameters import Parameter, validate_l1_ratio
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.elastic_net import ElasticNet
from proxjax.penalties.row_norm_l2 import RowNormL2


class RowElasticNet(RowNormL2):
    """The elastic net on the ℓ2 norms of the rows xᵢ: λ·Σᵢ wᵢ(r‖xᵢ‖₂ + (1 − r)‖xᵢ‖₂²/2).

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        l1_ratio: The fraction r of the norm term, a scalar in [0, 1]. At 0 no λ makes the solution zero, so
            `solve_path` needs `lams`.
        weights: The non-negative weights w: a scalar, or an array of shape (n_rows,). 0 leaves a row unpenalized,
            and +∞ fixes it at zero. A Series is aligned by name with the columns of X. `None` means 1.
        positive: Whether to add the constraint x ≥ 0.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.RowElasticNet(2.0, l1_ratio=0.5).prox(jnp.array([[0.0, 5.0], [0.5, 0.5]]), 1.0).round(4).tolist()
        [[0.0, 2.0], [0.0, 0.0]]

    References:
        Simon, Friedman and Hastie (2013). A blockwise descent algorithm for group-penalized multiresponse and
        multinomial regression. arXiv:1311.6529.
    """

    l1_ratio: Parameter

    def __init__(
        self, lam: ArrayLike = 1.0, l1_ratio: ArrayLike = 0.5, weights: ArrayLike | None = None, positive: bool = False
    ) -> None:
        super().__init__(lam, weights, positive)
        self._set_fields(l1_ratio=validate_l1_ratio(l1_ratio))

    def _build_norm_penalty(self) -> SeparablePenalty:
        return ElasticNet.from_fields(lam=self.lam, l1_ratio=self.l1_ratio, weights=self.weights, positive=False)
