"""The total variation on a graph."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.split_term import SplitTerm
from proxjax.linalg.differences import EdgeDifference
from proxjax.penalties.base.difference import DifferencePenalty
from proxjax.penalties.base.graph import convert_graph
from proxjax.penalties.base.labels import Labels, find_label_indices
from proxjax.penalties.base.parameters import Parameter
from proxjax.penalties.norm_l1 import NormL1
from proxjax.utils.pytree import static
from proxjax.utils.validation import validate_parameter


def _compute_bandwidth(edges: np.ndarray) -> int:
    return int(np.abs(edges[:, 0] - edges[:, 1]).max())


class GraphTotalVariation(DifferencePenalty):
    """The total variation on a graph: λ·Σ wᵢⱼ|xᵢ − xⱼ| over the edges (i, j). The nodes index the first axis of x.

    It gives solutions that are constant on connected sets of nodes. There is no prox, so `solve` uses the splitting
    solver. Adding `NormL1` gives the fused lasso on the graph.

    Args:
        lam: The penalty strength λ, a non-negative scalar.
        graph: A list of edges of shape (edge_count, 2), a SciPy sparse adjacency matrix, or a NetworkX graph. An
            adjacency matrix may hold an edge in one or both of its entries. Nodes are indices, or labels that are
            aligned by name with the columns of X. Without column names, NetworkX's labeled nodes keep their order.
        weights: The finite, non-negative weights w, a scalar or an array of shape (edge_count,). `None` means the
            entries of an adjacency matrix, NetworkX's edge attribute "weight", and otherwise 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> import proxjax as px
        >>> g = px.GraphTotalVariation(1.0, [(0, 1), (1, 2), (2, 0)], weights=[1, 1, 2])
        >>> float(g(jnp.array([1.0, 1.0, 4.0])))
        9.0

    References:
        Tibshirani and Taylor (2011). The solution path of the generalized lasso. Annals of Statistics 39(3).
    """

    edges: Parameter
    weights: Parameter | None
    _bandwidth: int = static(repr=False)
    _min_node_count: int = static(repr=False)
    _node_count: int | None = static(repr=False)
    _node_labels: Labels | None = static(repr=False)
    """The labels of the nodes, until `align_to_columns`."""

    def __init__(self, lam: ArrayLike, graph: Any, weights: ArrayLike | None = None) -> None:
        edges, graph_weights, node_count, node_labels = convert_graph(graph)
        weights = graph_weights if weights is None else weights
        edge_weights = None if weights is None else validate_parameter("weights", weights, scalar=False)
        if edge_weights is not None and edge_weights.shape not in ((), (len(edges),)):
            raise ValueError(
                f"weights must have one entry for each of {len(edges)} edges, but its shape is {edge_weights.shape}."
            )
        self._set_fields(
            lam=validate_parameter("lam", lam),
            edges=edges,
            weights=edge_weights,
            _bandwidth=_compute_bandwidth(edges),
            _min_node_count=int(edges.max()) + 1,
            _node_count=node_count,
            _node_labels=node_labels,
        )

    def _validate_shape(self, shape: tuple[int, ...], symmetric: bool) -> None:
        super()._validate_shape(shape, symmetric)
        if self._node_count is None and self._node_labels is not None:
            raise ValueError(
                f"graph has labeled nodes, such as {self._node_labels[0]!r}, but the variable has no column names. "
                "Pass X as a DataFrame, or the edges as pairs of indices."
            )
        if self._node_count not in (None, shape[0]):
            raise ValueError(f"graph has {self._node_count} nodes, but the variable has shape {shape}.")
        if self._min_node_count > shape[0]:
            raise ValueError(f"graph has the node {self._min_node_count - 1}, but the variable has shape {shape}.")

    def _build_term(self, shape: tuple[int, ...]) -> SplitTerm:
        norm = NormL1.from_fields(lam=self.lam, weights=self.weights, positive=False)
        return SplitTerm(norm, EdgeDifference(self.edges, self._bandwidth))  # type: ignore[arg-type]

    def align_to_columns(self, column_names: Sequence[Hashable] | None) -> Self:
        if self._node_labels is None or column_names is None:
            return self
        # A column that is not a node is an isolated node.
        known_labels = set(self._node_labels)
        labels = (*self._node_labels, *(name for name in column_names if name not in known_labels))
        column_indices = np.argsort(find_label_indices("graph", labels, column_names, "the column names"))
        edges = column_indices[np.asarray(self.edges)].astype(np.int32)
        return self.replace(
            edges=edges, _bandwidth=_compute_bandwidth(edges), _node_count=len(column_names), _node_labels=None
        )
