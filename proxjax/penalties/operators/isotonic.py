"""Non-increasing, non-negative isotonic regression, by pooling all adjacent violators at once."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def compute_block_means(sums: Array, weights: Array, labels: Array) -> Array:
    """Return for each entry the total of `sums` over its block, divided by that of `weights`."""
    totals = jax.ops.segment_sum(jnp.stack([sums, weights], axis=-1), labels, num_segments=len(sums))
    return totals[labels, 0] / totals[labels, 1]


def find_isotonic_blocks(sums: Array, weights: Array) -> tuple[Array, Array]:
    """Return the label of each entry's block, and the weighted least-squares fit to `sums / weights`.

    The fit is the block mean where that is positive, and otherwise 0. Blocks that are zero anyway are not pooled.
    """

    def find_violators(means: Array) -> Array:
        return jnp.concatenate([jnp.zeros(1, bool), means[1:] > jnp.maximum(means[:-1], 0)])

    def pool_violators(state: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, means = state
        is_start = (labels != jnp.roll(labels, 1)) & ~find_violators(means)
        labels = jnp.cumsum(is_start.at[0].set(False), dtype=labels.dtype)
        return labels, compute_block_means(sums, weights, labels)

    singletons = (jnp.arange(len(sums), dtype=jnp.int32), sums / weights)
    labels, means = lax.while_loop(lambda state: find_violators(state[1]).any(), pool_violators, singletons)
    return labels, jnp.maximum(means, 0)
