"""The group lasso."""

from numpy.typing import ArrayLike

from proxjax.penalties.base.grouped import GroupPenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.utils.pytree import static
from proxjax.utils.validation import validate_parameter


class GroupNormL2(GroupPenalty):
    """The group lasso: λ·Σₖ wₖ‖xₖ‖₂, where xₖ holds the entries of group k.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        groups: The group label of each entry or row, with the shape of x or of its leading axes. Labels may be of
            any sortable type, and groups need not be contiguous or of equal size. A Series or a DataFrame is
            aligned by name with the columns of X.
        weights: The non-negative weights w: a scalar, an array of shape (n_groups,) in the order of the sorted
            labels, or a Series indexed by the labels. 0 leaves a group unpenalized, and +∞ fixes it at zero.
            `None` means 1, whatever the size of the group.
        positive: Whether to add the constraint x ≥ 0.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.GroupNormL2(2.5, groups=["age", "site", "age"])
        >>> g.prox(jnp.array([3.0, 1.0, 4.0]), 1.0).tolist()
        [1.5, 0.0, 2.0]

    References:
        Yuan and Lin (2006). Model selection and estimation in regression with grouped variables. Journal of the
        Royal Statistical Society B 68(1).
    """

    lam: Parameter
    groups: Parameter
    weights: Parameter | None
    positive: bool = static()

    def __init__(
        self, lam: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None, positive: bool = False
    ) -> None:
        self._set_groups(groups, weights)
        self._set_fields(lam=validate_parameter("lam", lam), positive=positive)
