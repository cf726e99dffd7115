"""The total variation of a signal, an image or a volume."""

import numbers
from collections.abc import Sequence

from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from proxjax.core.split_term import SplitTerm
from proxjax.linalg.differences import GridGradient
from proxjax.penalties.base.difference import DifferencePenalty
from proxjax.penalties.base.pointwise_norm import PointwiseNorm
from proxjax.penalties.norm_l1 import NormL1
from proxjax.utils.pytree import static
from proxjax.utils.validation import validate_parameter


def _validate_axes(axes: object) -> tuple[int, ...] | None:
    if axes is None:
        return None
    values = tuple(axes) if isinstance(axes, Sequence) else (axes,)
    if not values or not all(isinstance(axis, numbers.Integral) for axis in values):
        raise ValueError(f"axes must be an integer, a non-empty sequence of integers or None, but {axes!r} was given.")
    return tuple(map(int, values))


class TotalVariation(DifferencePenalty):
    """The total variation: λ·Σⱼ|xⱼ₊₁ − xⱼ| for a vector, and λ·Σⱼ‖∇xⱼ‖ for an image or a volume.

    It gives piecewise constant solutions. ∇xⱼ holds the forward difference along each axis, which is zero at the end
    of that axis. Along one axis the prox is exact and takes O(n) time, also for one step size for each entry. Along
    several axes there is no prox, so `solve` uses the splitting solver. Adding `NormL1` gives the fused lasso.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        isotropic: Whether ‖∇xⱼ‖ is the ℓ2 norm. The alternative, the ℓ1 norm, favors edges along the axes.
        axes: The axis or the axes along which to take differences. `None` means all. `axes=(0, 1)` penalizes each
            channel of a color image separately.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.TotalVariation(1.0).prox(jnp.array([1.0, 2.0, 7.0, 8.0]), 1.0).tolist()
        [2.0, 2.0, 7.0, 7.0]
        >>> float(px.TotalVariation(1.0)(jnp.array([[0.0, 3.0], [4.0, 4.0]])))
        6.0

    References:
        Rudin, Osher and Fatemi (1992). Nonlinear total variation based noise removal algorithms. Physica D 60.

        Johnson (2013). A dynamic programming algorithm for the fused lasso and L0-segmentation. Journal of
        Computational and Graphical Statistics 22(2).
    """

    isotropic: bool = static()
    axes: tuple[int, ...] | None = static()

    def __init__(
        self, lam: ArrayLike = 1.0, *, isotropic: bool = True, axes: int | Sequence[int] | None = None
    ) -> None:
        self._set_fields(lam=validate_parameter("lam", lam), isotropic=bool(isotropic), axes=_validate_axes(axes))

    def _resolve_axes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the non-negative axes that have differences, or one axis of length 1 if none has."""
        try:
            axes = normalize_axis_tuple(range(len(shape)) if self.axes is None else self.axes, len(shape))
        except ValueError:
            raise ValueError(
                f"axes must be distinct axes of the variable, whose shape is {shape}, but {self.axes} was given."
            ) from None
        return tuple(axis for axis in axes if shape[axis] > 1) or axes[:1]

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        self._resolve_axes(shape)

    def _find_chain_axis(self, shape: tuple[int, ...]) -> int | None:
        axes = self._resolve_axes(shape)
        return axes[0] if len(axes) == 1 else None

    def _build_term(self, shape: tuple[int, ...]) -> SplitTerm:
        axes = self._resolve_axes(shape)
        if self.isotropic and len(axes) > 1:
            return SplitTerm(PointwiseNorm(self.lam), GridGradient(axes))
        return SplitTerm(NormL1.from_fields(lam=self.lam, weights=None, positive=False), GridGradient(axes))
