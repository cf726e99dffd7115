"""The sparse-group lasso."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import PenaltyModel, SolverPenalty
from proxjax.penalties.base.grouped import GroupPenalty
from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import (
    Coordinates,
    Parameter,
    take_coordinates,
    validate_entrywise_shape,
    validate_l1_ratio,
    validate_penalty_weights,
)
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.norm_l1 import NormL1
from proxjax.utils.pytree import static
from proxjax.utils.tree_math import expand_trailing_dims
from proxjax.utils.validation import validate_parameter


class SparseGroup(GroupPenalty):
    """The sparse-group lasso: λ·(r·Σⱼ uⱼ|xⱼ| + (1 − r)·Σₖ wₖ‖xₖ‖₂), where xₖ holds the entries of group k.

    It selects few groups, and few entries within them.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        l1_ratio: The fraction r of the ℓ1 term, a scalar in [0, 1].
        groups: The group label of each entry or row, with the shape of x or of its leading axes. Labels may be of
            any sortable type, and groups need not be contiguous or of equal size. A Series or a DataFrame is
            aligned by name with the columns of X.
        weights: The non-negative weights w: a scalar, an array of shape (n_groups,) in the order of the sorted
            labels, or a Series indexed by the labels. 0 leaves a group unpenalized, and +∞ fixes it at zero.
            `None` means 1, whatever the size of the group.
        positive: Whether to add the constraint x ≥ 0.
        l1_weights: The non-negative weights u: a scalar, or an array with the shape of x or of its leading axes. A
            Series or a DataFrame is aligned by name with the columns of X. `None` gives each entry the weight of
            its group, so that w multiplies both terms.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.SparseGroup(2.0, l1_ratio=0.5, groups=[0, 0, 1])
        >>> g.prox(jnp.array([5.0, 0.5, 1.5]), 1.0).tolist()
        [3.0, 0.0, 0.0]

    References:
        Simon, Friedman, Hastie and Tibshirani (2013). A sparse-group lasso. Journal of Computational and Graphical
        Statistics 22(2).
    """

    lam: Parameter
    l1_ratio: Parameter
    groups: Parameter
    weights: Parameter | None
    positive: bool = static()
    l1_weights: Parameter | None

    def __init__(
        self,
        lam: ArrayLike,
        l1_ratio: ArrayLike,
        groups: ArrayLike,
        weights: ArrayLike | None = None,
        positive: bool = False,
        l1_weights: ArrayLike | None = None,
    ) -> None:
        self._set_groups(groups, weights)
        self._set_fields(
            lam=validate_parameter("lam", lam),
            l1_ratio=validate_l1_ratio(l1_ratio),
            positive=positive,
            l1_weights=validate_penalty_weights(l1_weights, "l1_weights"),
            _labels=collect_labels(groups=groups, l1_weights=l1_weights),
        )

    def _build_norm_penalty(self) -> SeparablePenalty:
        return super()._build_norm_penalty().with_lam(self.lam * (1 - self.l1_ratio))

    def _build_l1_penalty(self) -> NormL1:
        weights = self.l1_weights
        if weights is None and self.weights is not None:
            weights = self._broadcast_blocks(self.weights, self.groups.ndim)
        return NormL1.from_fields(lam=self.lam * self.l1_ratio, weights=weights, positive=self.positive)

    def _compute_value(self, x: Array) -> Array:
        return self._build_l1_penalty()._compute_value(x) + super()._compute_value(x)

    def _compute_prox(self, v: Array, step: Array) -> Array:
        thresholded = self._build_l1_penalty()._compute_prox(v, step)
        return super()._compute_prox(thresholded, step)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        validate_entrywise_shape("l1_weights", self.l1_weights, shape, symmetric)

    def _compute_violation(self, grad: Array) -> Array:
        l1_violation = self._build_l1_penalty().kkt_violation(grad)
        dual_norms = self._compute_block_norms(jnp.where(l1_violation < 0, 0, l1_violation))
        # If the ℓ1 term alone keeps a group at zero, adding its margin makes the result negative even at r = 1.
        l1_margin = jnp.minimum(self._compute_block_maxima(l1_violation), 0)
        return self._build_norm_penalty().kkt_violation(dual_norms) + l1_margin

    def _find_unpenalized_entries(self, zeros: Array) -> Array:
        """Return the mask of the entries that neither term penalizes at any `lam`."""
        unit_penalty = self.with_lam(1.0)
        group_violation = unit_penalty._build_norm_penalty().kkt_violation(self._compute_block_norms(zeros))
        l1_violation = unit_penalty._build_l1_penalty().kkt_violation(zeros)
        return (l1_violation == 0) & self._broadcast_blocks(group_violation == 0, zeros.ndim)

    def _compute_lambda_max(self, grad: Array) -> Array:
        zeros = jnp.zeros_like(grad)
        weights = self._build_l1_penalty().weights
        entry_weights = zeros + (1 if weights is None else expand_trailing_dims(jnp.asarray(weights), grad.ndim))
        # The bisection skips a group that has an unpenalized entry, so exclude such entries by an infinite weight.
        l1_weights = jnp.where(self._find_unpenalized_entries(zeros), jnp.inf, entry_weights)
        return SolverPenalty.compute_lambda_max(self.replace(l1_weights=l1_weights), grad)

    def build_model(self, x: Array) -> PenaltyModel:
        model = super().build_model(x)
        l1_model = self._build_l1_penalty().build_model(x)
        return model._replace(
            positive_slope=model.positive_slope + l1_model.positive_slope,
            negative_slope=model.negative_slope + l1_model.negative_slope,
        )

    @property
    def has_critical_lambdas(self) -> bool:
        return False

    @property
    def is_fully_penalized(self) -> bool:
        return super().is_fully_penalized and NormL1.from_fields(weights=self.l1_weights).is_fully_penalized

    def restrict(self, S: Coordinates) -> Self:
        return super().restrict(S).replace(l1_weights=take_coordinates(self.l1_weights, S))
