"""The minimax concave penalty on groups."""

from typing import ClassVar

from numpy.typing import ArrayLike

from proxjax.penalties.base.grouped import GroupPenalty
from proxjax.penalties.base.parameters import Parameter, validate_gamma
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.mcp import MCP
from proxjax.utils.validation import validate_parameter


class GroupMCP(GroupPenalty):
    """The group MCP: Σₖ wₖ·φ(‖xₖ‖₂), where xₖ holds the entries of group k and φ is that of `MCP`.

    It is not convex, so a converged solution is a stationary point.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        gamma: The concavity parameter γ, a scalar greater than 0.
        groups: The group label of each entry or row, with the shape of x or of its leading axes. Labels may be of
            any sortable type, and groups need not be contiguous or of equal size. A Series or a DataFrame is
            aligned by name with the columns of X.
        weights: The non-negative weights w: a scalar, an array of shape (n_groups,) in the order of the sorted
            labels, or a Series indexed by the labels. 0 leaves a group unpenalized, and +∞ fixes it at zero.
            `None` means 1, whatever the size of the group.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.GroupMCP(1.0, gamma=3.0, groups=[0, 0, 1])
        >>> g.prox(jnp.array([3.0, 4.0, 0.5]), 1.0).tolist()
        [3.0, 4.0, 0.0]

    References:
        Huang, Breheny and Ma (2012). A selective review of group selection in high-dimensional models. Statistical
        Science 27(4).
    """

    is_convex: ClassVar[bool] = False
    positive: ClassVar[bool] = False

    lam: Parameter
    gamma: Parameter
    groups: Parameter
    weights: Parameter | None

    def __init__(self, lam: ArrayLike, gamma: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None) -> None:
        self._set_groups(groups, weights)
        self._set_fields(lam=validate_parameter("lam", lam), gamma=validate_gamma(gamma, lower_bound=0))

    def _build_norm_penalty(self) -> SeparablePenalty:
        return MCP.from_fields(lam=self.lam, gamma=self.gamma, weights=self.weights)
