"""Trend filtering."""

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.split_term import SplitTerm
from proxjax.linalg.differences import SequenceDifference
from proxjax.penalties.base.difference import DifferencePenalty
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.norm_l1 import NormL1
from proxjax.utils.pytree import static
from proxjax.utils.tracing import get_array_namespace
from proxjax.utils.validation import validate_parameter, validate_positive_integer, validate_values


def _compute_intervals(positions: ArrayLike) -> Parameter:
    """Validate `positions`, and return their differences, which lose no digits in a conversion to float32."""
    values = validate_parameter("positions", positions, lambda value: abs(value) < np.inf, "finite", scalar=False)
    if values.ndim != 1:
        raise ValueError(f"positions must have one dimension, but its shape is {values.shape}.")
    requirement = "positive, so sort the samples and merge those at equal positions"
    intervals = get_array_namespace(values).diff(values)
    return validate_values("Each difference of positions", intervals, lambda value: value > 0, requirement)


class TrendFilter(DifferencePenalty):
    """The ℓ1 norm of the k-th differences along the first axis: λ·‖diff(x, k)‖₁, where k is `order`.

    It gives piecewise polynomial solutions of degree k − 1: constant for k = 1, linear for k = 2 and quadratic for
    k = 3. Tibshirani (2014) and R's genlasso call that degree the order. For k = 1 it is `TotalVariation`. For larger
    k there is no prox, so `solve` uses the splitting solver.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        order: The order k of the differences, a positive integer.
        positions: The strictly increasing position t of each entry or row, of shape (n,). For j < k, the j-th
            differences are divided by (tᵢ₊ⱼ − tᵢ)/j, so that the solution is a piecewise polynomial in t. `None`
            means 0, 1, …, n − 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> x = jnp.array([0.0, 1.0, 2.0, 5.0])
        >>> float(px.TrendFilter(1.0)(x)), float(px.TrendFilter(1.0, positions=[0, 1, 2, 5])(x))
        (2.0, 0.0)

    References:
        Kim, Koh, Boyd and Gorinevsky (2009). ℓ1 trend filtering. SIAM Review 51(2).

        Tibshirani (2014). Adaptive piecewise polynomial estimation via trend filtering. Annals of Statistics 42(1).
    """

    order: int = static()
    intervals: Parameter | None

    def __init__(self, lam: ArrayLike = 1.0, order: int = 2, *, positions: ArrayLike | None = None) -> None:
        self._set_fields(
            lam=validate_parameter("lam", lam),
            order=int(validate_positive_integer("order", order)),
            intervals=None if positions is None else _compute_intervals(positions),
        )

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        if shape[0] <= self.order:
            raise ValueError(
                f"order={self.order} needs a variable with at least {self.order + 1} entries along its first axis, "
                f"but its shape is {shape}."
            )
        if self.intervals is not None and len(self.intervals) + 1 != shape[0]:
            raise ValueError(f"positions has {len(self.intervals) + 1} entries, but the variable has shape {shape}.")

    def _find_chain_axis(self, shape: tuple[int, ...]) -> int | None:
        return 0 if self.order == 1 else None

    def _compute_spacings(self) -> tuple[Parameter, ...] | None:
        """Return (tᵢ₊ⱼ − tᵢ)/j for each j below the order."""
        if self.intervals is None:
            return None
        spacings = []
        spans = self.intervals
        for order in range(1, self.order):
            spacings.append(spans / order)
            spans = spans[:-1] + self.intervals[order:]
        return tuple(spacings)

    def _build_term(self, shape: tuple[int, ...]) -> SplitTerm:
        norm = NormL1.from_fields(lam=self.lam, weights=None, positive=False)
        return SplitTerm(norm, SequenceDifference(self.order, shape[0], self._compute_spacings()))  # type: ignore[arg-type]
