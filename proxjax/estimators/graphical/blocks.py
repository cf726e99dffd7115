"""Exact screening of the variables into independent blocks, and the sizes at which blocks are solved.

References:
    Witten, Friedman and Simon (2011). New insights and faster computations for the graphical lasso. Journal of
    Computational and Graphical Statistics 20(4).
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from proxjax.estimators.graphical.edge_penalties import EdgePenalty
from proxjax.utils.buckets import round_up_to_bucket

# A solve of this size is mostly overhead, so smaller components are packed together.
_MIN_BLOCK_SIZE = 32
# Padded sizes double up to this one, where a solve is still faster than a compilation.
_MAX_DOUBLED_SIZE = 256
# Beyond it a padded size has this many significant bits, since the time grows with the cube of the size.
_LARGE_SIZE_BITS = 3


def get_padded_size(size: int) -> int:
    """Return the size at which a block of `size` variables is solved, so that similar sizes share compiled code."""
    return round_up_to_bucket(max(size, _MIN_BLOCK_SIZE), 1 if size <= _MAX_DOUBLED_SIZE else _LARGE_SIZE_BITS)


def find_blocks(weighted_covariances: np.ndarray, penalty: EdgePenalty) -> list[np.ndarray]:
    """Return the indices of disjoint blocks with no edges between them. Other variables have a closed-form solution.

    The connected components of the solution are those of the entries that violate optimality at a diagonal Θ.
    """
    adjacency = scipy.sparse.csr_array(penalty.find_violators(weighted_covariances))
    _, labels = connected_components(adjacency, directed=False)
    components = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    blocks: list[np.ndarray] = []
    for component in sorted(components, key=len, reverse=True):
        if len(component) == 1 and not penalty.penalizes_diagonal:
            break
        if blocks and len(blocks[-1]) + len(component) <= get_padded_size(len(blocks[-1])):
            blocks[-1] = np.concatenate([blocks[-1], component])
        else:
            blocks.append(component)
    return blocks
