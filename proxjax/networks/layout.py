"""Node positions for drawing a graph that may have many components."""

import math

import numpy as np
import pandas as pd

from proxjax.utils.extras import require_stats_extra

with require_stats_extra("Plotting"):
    import networkx as nx

COMPONENT_GAP = 1.2
"""The distance between components, in edge lengths."""


def _compute_component_layout(graph: nx.Graph, random_state: int) -> np.ndarray:
    """Return nonnegative positions for a connected graph, with a median edge length of 1."""
    if len(graph) == 2:
        # On a horizontal edge, two long labels would overlap.
        return np.array([[0.0, 0.0], [0.8, 0.6]])
    layout = nx.kamada_kawai_layout(graph, pos=nx.spring_layout(graph, seed=random_state))
    edge_length = np.median([math.dist(layout[source], layout[target]) for source, target in graph.edges])
    positions = np.array([layout[node] for node in graph]) / edge_length
    return positions - positions.min(axis=0)


def _pack_components(graph: nx.Graph, random_state: int) -> np.ndarray:
    """Return positions for nodes numbered from zero. Components are packed in rows, largest first."""
    node_lists = sorted(map(sorted, nx.connected_components(graph)), key=len, reverse=True)
    components = [nx.Graph(graph.edges(nodes)) for nodes in node_lists]
    layouts = [_compute_component_layout(component, random_state) for component in components]
    extents = np.array([layout.max(axis=0) + COMPONENT_GAP for layout in layouts])
    row_width = max(math.sqrt(extents.prod(axis=1).sum()), extents[:, 0].max())
    positions = np.empty((len(graph), 2))
    left = top = bottom = 0.0
    for component, layout, (width, height) in zip(components, layouts, extents, strict=True):
        if left + width / 2 > row_width:
            left = 0.0
            top = bottom
        positions[list(component)] = (layout + np.array([left, top])) * (1, -1)
        left += width
        bottom = max(bottom, top + height)
    return positions


def compute_layout(edges: pd.DataFrame, random_state: int) -> pd.DataFrame:
    """Return the columns `x` and `y` for each variable that is a `source` or a `target` of `edges`, indexed by name."""
    codes, names = pd.factorize(edges[["source", "target"]].to_numpy().ravel())
    graph: nx.Graph = nx.Graph(codes.reshape(-1, 2).tolist())
    positions = _pack_components(graph, random_state) if len(codes) else np.empty((0, 2))
    return pd.DataFrame(positions, index=pd.Index(names, tupleize_cols=False), columns=["x", "y"])
