"""Conversion of users' graphs to an array of edges."""

import sys
from typing import Any, NamedTuple

import numpy as np

from proxjax.penalties.base.labels import Labels
from proxjax.utils.tracing import is_traced


class Graph(NamedTuple):
    """An undirected graph.

    Attributes:
        edges: The indices of the two nodes of each edge, of shape (edge_count, 2).
        weights: The weight of each edge, or None.
        node_count: The number of nodes, or None if the format omits isolated nodes.
        node_labels: The label of each node, or None if the nodes are indices.
    """

    edges: np.ndarray
    weights: np.ndarray | None = None
    node_count: int | None = None
    node_labels: Labels | None = None


def _convert_adjacency(adjacency: Any) -> Graph:
    """Convert a SciPy matrix that is symmetric, or that holds each edge in only one of its two entries."""
    if adjacency.ndim != 2 or adjacency.shape[0] != adjacency.shape[1]:
        raise ValueError(f"A sparse graph must be a square adjacency matrix, but its shape is {adjacency.shape}.")
    matrix = adjacency.tocsr().astype(float)
    entries = matrix.tocoo()
    rows, columns = entries.coords
    mirrored = np.asarray(matrix[columns, rows]).ravel() if entries.nnz else entries.data
    is_inconsistent = (mirrored != 0) & (entries.data != 0) & (abs(mirrored - entries.data) > 1e-6 * abs(mirrored))
    if is_inconsistent.any():
        row, column = rows[is_inconsistent][0], columns[is_inconsistent][0]
        raise ValueError(
            f"graph has different weights at ({row}, {column}) and ({column}, {row}). Pass (graph + graph.T) / 2."
        )
    is_edge = (entries.data != 0) & (rows != columns) & ((rows < columns) | (mirrored == 0))
    return Graph(np.stack([rows, columns], axis=1)[is_edge], entries.data[is_edge], matrix.shape[0])


def _convert_networkx_graph(graph: Any) -> Graph:
    """Convert a graph whose nodes are 0, …, n − 1 in any order, or else are labels."""
    nodes = tuple(graph)
    are_indices = set(nodes) == set(range(len(nodes)))
    index_by_node = {node: int(node) if are_indices else index for index, node in enumerate(nodes)}
    edges = list(graph.edges(data="weight", default=1))
    return Graph(
        edges=np.array([(index_by_node[first], index_by_node[second]) for first, second, _ in edges]).reshape(-1, 2),
        weights=np.array([weight for *_, weight in edges]),
        node_count=len(nodes),
        node_labels=None if are_indices else nodes,
    )


def _convert_edge_list(edge_list: Any) -> Graph:
    """Convert pairs of indices or of string labels."""
    if is_traced(edge_list):
        raise TypeError("graph must be concrete. Create the penalty outside jit, and vary it with replace(lam=...).")
    try:
        edges = np.asarray(edge_list)
    except ValueError as error:
        raise ValueError(f"graph must hold two nodes for each edge, but {error}") from None
    if edges.size and (edges.ndim != 2 or edges.shape[1] != 2):
        raise ValueError(
            f"graph must be a list of edges of shape (edge_count, 2), but its shape is {edges.shape}. Pass an "
            "adjacency matrix as scipy.sparse.csr_array(graph), and the weights of a list as weights."
        )
    nodes = edges.ravel().tolist()
    if nodes and all(isinstance(node, str) for node in nodes):
        labels, indices = np.unique(nodes, return_inverse=True)
        return Graph(indices.reshape(-1, 2), node_labels=tuple(labels.tolist()))
    for node in nodes:
        if not isinstance(node, int | float) or not node >= 0 or node % 1:
            raise ValueError(
                f"The nodes of graph must be all non-negative integers or all strings, but one is {node!r}."
            )
    return Graph(edges)


def convert_graph(graph: Any) -> Graph:
    """Validate an edge list, a SciPy sparse adjacency matrix or a NetworkX graph."""
    # NetworkX is optional. If it has not been imported, `graph` is not one of its objects.
    networkx = sys.modules.get("networkx")
    if networkx is not None and isinstance(graph, networkx.Graph):
        result = _convert_networkx_graph(graph)
    else:
        result = _convert_adjacency(graph) if hasattr(graph, "tocsr") else _convert_edge_list(graph)
    if not result.edges.size:
        raise ValueError("graph has no edges. ZeroFunction() leaves a variable unpenalized.")
    return result._replace(edges=result.edges.astype(np.int32))
