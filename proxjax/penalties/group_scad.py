"""The smoothly clipped absolute deviation penalty on groups."""

from typing import ClassVar

from numpy.typing import ArrayLike

from proxjax.penalties.base.grouped import GroupPenalty
from proxjax.penalties.base.parameters import Parameter, validate_gamma
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.scad import SCAD
from proxjax.utils.validation import validate_parameter


class GroupSCAD(GroupPenalty):
    """The group SCAD: Σₖ wₖ·φ(‖xₖ‖₂), where xₖ holds the entries of group k and φ is that of `SCAD`.

    It is not convex, so a converged solution is a stationary point.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        gamma: The concavity parameter γ, a scalar greater than 1.
        groups: The group label of each entry or row, with the shape of x or of its leading axes. Labels may be of
            any sortable type, and groups need not be contiguous or of equal size. A Series or a DataFrame is
            aligned by name with the columns of X.
        weights: The non-negative weights w: a scalar, an array of shape (n_groups,) in the order of the sorted
            labels, or a Series indexed by the labels. 0 leaves a group unpenalized, and +∞ fixes it at zero.
            `None` means 1, whatever the size of the group.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.GroupSCAD(1.0, gamma=3.7, groups=[0, 0, 1])
        >>> g.prox(jnp.array([3.0, 4.0, 0.5]), 1.0).tolist()
        [3.0, 4.0, 0.0]

    References:
        Wang, Chen and Li (2007). Group SCAD regression analysis for microarray time course gene expression data.
        Bioinformatics 23(12).
    """

    is_convex: ClassVar[bool] = False
    positive: ClassVar[bool] = False

    lam: Parameter
    gamma: Parameter
    groups: Parameter
    weights: Parameter | None

    def __init__(self, lam: ArrayLike, gamma: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None) -> None:
        self._set_groups(groups, weights)
        self._set_fields(lam=validate_parameter("lam", lam), gamma=validate_gamma(gamma, lower_bound=1))

    def _build_norm_penalty(self) -> SeparablePenalty:
        return SCAD.from_fields(lam=self.lam, gamma=self.gamma, weights=self.weights)
