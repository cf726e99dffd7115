"""The fused penalty on pairs."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from proxjax.penalties.base.labels import collect_labels
from proxjax.penalties.base.parameters import Parameter, validate_penalty_weights
from proxjax.penalties.base.separable import SeparablePenalty
from proxjax.penalties.operators.elementwise import soft_threshold
from proxjax.utils.validation import validate_parameter


class PairwiseFused(SeparablePenalty):
    """The fused lasso on pairs: Σⱼ wⱼ(λ₁(|aⱼ| + |bⱼ|) + λ₂|aⱼ − bⱼ|).

    It gives two sparse estimates that agree in most entries. The pairs lie along the last axis: a = `x[..., 0]` and
    b = `x[..., 1]`. A regression with two responses has this layout, as does `jnp.stack([a, b], axis=-1)`.

    Args:
        lam: The sparsity strength λ₁, a non-negative scalar. A path varies it.
        lam_fuse: The fusion strength λ₂, a non-negative scalar. It is constant along a path.
        weights: The non-negative weights w: a scalar, or an array with the shape of a or of its leading axes. 0
            leaves a pair unpenalized, and +∞ fixes it at zero. A Series is aligned by name with the columns of X.
            `None` means 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.PairwiseFused(1.0, lam_fuse=1.0)
        >>> g.prox(jnp.array([[3.0, 4.0], [6.0, 0.0]]), 1.0).tolist()
        [[2.5, 2.5], [4.0, 0.0]]

    References:
        Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple
        classes. Journal of the Royal Statistical Society B 76(2).
    """

    _preserves_symmetry: ClassVar[bool] = False

    lam: Parameter
    lam_fuse: Parameter
    weights: Parameter | None

    def __init__(self, lam: ArrayLike, lam_fuse: ArrayLike, weights: ArrayLike | None = None) -> None:
        self._set_fields(
            lam=validate_parameter("lam", lam),
            lam_fuse=validate_parameter("lam_fuse", lam_fuse),
            weights=validate_penalty_weights(weights),
            _labels=collect_labels(weights=weights),
        )

    def _compute_entry_values(self, x: Array) -> Array:
        return jnp.abs(x) * self.lam + jnp.abs(x - x[..., ::-1]) * self.lam_fuse / 2

    def _compute_entry_prox(self, v: Array, step: Array) -> Array:
        swapped = v[..., ::-1]
        fusion_threshold = step * self.lam_fuse
        is_fused = (jnp.abs(v - swapped) <= 2 * fusion_threshold) & (fusion_threshold > 0)
        fused = jnp.where(is_fused, (v + swapped) / 2, v - fusion_threshold * jnp.sign(v - swapped))
        return soft_threshold(fused, step * self.lam)

    def _get_derivative_at_zero(self) -> Parameter:
        return self.lam

    def _compute_dual_magnitude(self, grad: Array) -> Array:
        """Return the larger rate of two directions: both entries of a pair together, or one with the fusion cost."""
        swapped = grad[..., ::-1]
        weights, _ = self._split_infinite_weights(grad.ndim)
        single_rate = jnp.maximum(jnp.abs(grad), jnp.abs(swapped)) - weights * self.lam_fuse
        joint_rate = jnp.abs(grad + swapped) / 2
        return jnp.maximum(single_rate, joint_rate)

    def _compute_block_curvature(self, curvature: Array) -> Array:
        return jnp.max(curvature, axis=-1, keepdims=True)

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if len(shape) < 2 or shape[-1] != 2:
            raise ValueError(f"PairwiseFused needs a variable of shape (p, ..., 2), but its shape is {shape}.")
        if self.weights is not None and self.weights.ndim >= len(shape):
            raise ValueError(f"weights must have one entry for each pair, but its shape is {self.weights.shape}.")
        super()._validate_shape(shape, symmetric)

    def supports_restriction(self, index_ndim: int) -> bool:
        return index_ndim == 1
