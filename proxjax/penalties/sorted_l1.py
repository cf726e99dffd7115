"""The sorted ℓ1 norm."""

from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from proxjax.penalties.base.norm import NormPenalty
from proxjax.penalties.base.parameters import Coordinates, Parameter, to_index
from proxjax.penalties.operators.isotonic import compute_block_means, find_isotonic_blocks
from proxjax.utils.tracing import get_array_namespace
from proxjax.utils.validation import validate_parameter

# A reordering usually is the last within a few rounds. This limit only ends a cycle that rounding errors cause.
_MAX_REORDERING_COUNT = 100
# Entries with equal critical λ must enter a working set by rank, so lower ranks lose up to this fraction of theirs.
_TIE_BREAKING_MARGIN = 1e-10


class _Clustering(NamedTuple):
    """The indices of the entries by decreasing magnitude of the prox, and in that order their blocks and values."""

    order: Array
    labels: Array
    values: Array


def _find_clustering(magnitudes: Array, levels: Array, curvature: Array) -> _Clustering:
    """Minimize Σⱼ curvatureⱼ(xⱼ − magnitudeⱼ)²/2 + Σᵢ levelᵢ·x₍ᵢ₎ over x ≥ 0.

    For a given order of x this is an isotonic regression. With equal curvatures the order is that of the magnitudes.
    Otherwise the result is optimal once the entries of each tie are ordered by their subgradients, and reordering
    them lowers the objective until then.
    """

    def compute_subgradients(clustering: _Clustering) -> Array:
        return curvature[clustering.order] * (magnitudes[clustering.order] - clustering.values)

    def needs_reordering(state: tuple[_Clustering, Array]) -> Array:
        clustering, round_count = state
        is_tied = jnp.diff(clustering.values) == 0
        is_misordered = jnp.any(is_tied & (jnp.diff(compute_subgradients(clustering)) > 0))
        return (round_count == 0) | (is_misordered & (round_count < _MAX_REORDERING_COUNT))

    def reorder(state: tuple[_Clustering, Array]) -> tuple[_Clustering, Array]:
        clustering, round_count = state
        *_, order = lax.sort((-clustering.values, -compute_subgradients(clustering), clustering.order), num_keys=2)
        labels, values = find_isotonic_blocks((curvature * magnitudes)[order] - levels, curvature[order])
        return _Clustering(order, labels, values), round_count + 1

    indices = jnp.arange(len(magnitudes), dtype=jnp.int32)
    initial = _Clustering(indices, indices, values=jnp.maximum(magnitudes - levels[-1] / curvature, 0))
    return lax.while_loop(needs_reordering, reorder, (initial, jnp.int32(0)))[0]


def validate_rank_weights(name: str, weights: ArrayLike) -> Parameter:
    """Return `weights` as a finite, non-negative array that is non-increasing in row-major order."""

    def is_valid(values: Parameter) -> Parameter:
        sequence = values.ravel()
        is_ordered = get_array_namespace(values).concatenate([sequence[:1] > 0, sequence[1:] <= sequence[:-1]])
        return is_ordered.reshape(values.shape) & (values >= 0) & (values < np.inf)

    requirement = "finite, non-negative and non-increasing from a positive value"
    return validate_parameter(name, weights, is_valid, requirement, scalar=False)


class SortedL1(NormPenalty):
    """The sorted ℓ1 norm, or SLOPE penalty: λ·Σᵢ wᵢ|x|₍ᵢ₎, where |x|₍₁₎ ≥ |x|₍₂₎ ≥ … are the sorted magnitudes.

    It gives sparse solutions in which correlated entries have equal magnitudes. The prox is exact for a scalar step
    size and for one step size for each entry.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        weights: The weights w by rank, with the shape of x. They are finite, non-negative and non-increasing in
            row-major order, and the first is positive.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> px.SortedL1(1.0, [3.0, 2.0, 1.0]).prox(jnp.array([0.5, -5.0, 4.5]), 1.0).tolist()
        [0.0, -2.25, 2.25]

    References:
        Bogdan, van den Berg, Sabatti, Su and Candès (2015). SLOPE: adaptive variable selection via convex
        optimization. Annals of Applied Statistics 9(3).
    """

    sparse: ClassVar[bool] = True
    couples_step_sizes: ClassVar[bool] = True
    _is_absolute: ClassVar[bool] = True

    weights: Parameter

    def __init__(self, lam: ArrayLike, weights: ArrayLike) -> None:
        self._set_fields(lam=validate_parameter("lam", lam), weights=validate_rank_weights("weights", weights))

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        if self.weights.shape != shape:
            raise ValueError(f"weights has shape {self.weights.shape}, but the variable has shape {shape}.")

    def _compute_value(self, x: Array) -> Array:
        return jnp.sum(jnp.sort(jnp.abs(x).ravel(), descending=True) * self.weights.ravel()) * self.lam

    def _compute_prox(self, v: Array, step: Array) -> Array:
        signs = jnp.where(v < 0, -1, 1).astype(v.dtype)
        magnitudes = (signs * v).ravel()
        # The largest step size is factored out, so that a step size of 0 needs no division.
        max_step = jnp.max(step)
        curvature = jnp.broadcast_to(jnp.where(max_step > 0, max_step, 1) / jnp.where(max_step > 0, step, 1), v.shape)
        curvature = curvature.ravel()
        levels = max_step * self.lam * self.weights.ravel()
        order, labels, _ = _find_clustering(*lax.stop_gradient((magnitudes, levels, curvature)))
        means = compute_block_means((curvature * magnitudes)[order] - levels, curvature[order], labels)
        is_zero = (means <= 0) & (levels[0] > 0)
        x = jnp.zeros_like(means).at[order].set(jnp.where(is_zero, 0, means)).reshape(v.shape)
        return signs * x + 0.0  # The sum turns −0 into 0.

    def _compute_level(self, subgradient: Array) -> Array:
        return jnp.maximum(jnp.abs(subgradient), self.lam * jnp.mean(self.weights))

    def _compute_dual_norm(self, grad: Array) -> Array:
        magnitudes = jnp.sort(jnp.abs(grad).ravel(), descending=True)
        return jnp.max(jnp.cumsum(magnitudes) / jnp.cumsum(self.weights.ravel()))

    def urgency(self, grad: Array, nonzero: Array) -> Array:
        """Return for each entry the largest mean violation among the sets of top-ranked entries that contain it."""
        magnitudes = jnp.abs(grad).ravel()
        order = jnp.argsort(magnitudes, descending=True)
        excess = jnp.cumsum(magnitudes[order] - self.lam * self.weights.ravel())
        scores = lax.cummax(excess / jnp.arange(1, grad.size + 1, dtype=excess.dtype), reverse=True)
        return jnp.zeros_like(scores).at[order].set(scores).reshape(grad.shape)

    @property
    def has_critical_lambdas(self) -> bool:
        return True

    def compute_critical_lambdas(self, grad: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
        """Return for each entry the largest `lam` at which a set of top-ranked entries that contains it violates."""
        magnitudes = np.abs(grad.reshape(-1, grad.shape[-1]).T, order="C")
        order = np.argsort(-magnitudes, axis=1)
        sums = np.take_along_axis(magnitudes, order, axis=1).cumsum(axis=1, dtype=np.float64)
        sorted_lambdas = np.maximum.accumulate((sums / np.cumsum(self.weights))[:, ::-1], axis=1)[:, ::-1]
        sorted_lambdas *= np.linspace(1, 1 - _TIE_BREAKING_MARGIN, self.weights.size)
        lambdas = np.empty_like(sorted_lambdas)
        np.put_along_axis(lambdas, order, sorted_lambdas, axis=1)
        return lambdas.T.reshape(*support_mask.shape, -1, grad.shape[-1]).max(axis=-2)

    def restrict(self, S: Coordinates) -> Self:
        """Keep the largest weights, since the other coordinates are zero and so rank last."""
        ranks = np.arange(len(to_index(S, len(self.weights))[0]))
        return self.replace(weights=self.weights[np.minimum(ranks, len(self.weights) - 1)])

    def supports_restriction(self, index_ndim: int) -> bool:
        return index_ndim == 1
