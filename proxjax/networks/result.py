"""`DifferentialNetwork`: the result of comparing two groups."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate names that are not imported.

import functools
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from proxjax.migrations.state import VersionedStateMixin
from proxjax.networks.edge_table import build_edge_table
from proxjax.networks.options import ColorBy
from proxjax.networks.path import compute_path
from proxjax.networks.selection import Selection
from proxjax.networks.summary import describe_selection, format_html, format_text
from proxjax.utils.extras import require_stats_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from networkx import Graph


class DifferentialNetwork(VersionedStateMixin):
    """An estimate of Δ = Ωx − Ωy. `differential_network` and `compare_groups` create it.

    A precision entry and its partial correlation have opposite signs, so a positive `delta` means that the
    conditional dependence is more positive, or less negative, in Y.

    Attributes:
        delta (scipy.sparse.csr_array): The refitted estimate, symmetric and of shape (p, p), in the column order of X
            and the units of the data. It has no units with `scale="within"` or a rank correlation.
        edges (pandas.DataFrame): One row for each edge, strongest first: `source`, `target`, `delta`,
            `delta_penalized`, and `strength`, which is |delta| on the standardized scale. Then
            `partial_correlation_x`, `partial_correlation_y` and `qvalue` from the test of `compare_edges`, and
            `change` from X to Y: "gained", "lost", "reversed", "stronger" or "weaker". Above 500 variables, `qvalue`
            is an upper bound. With `covariances=True`, these four columns hold missing values.
        nodes (pandas.DataFrame): One row for each variable, indexed by name: `degree`, `diagonal_change`, and the
            `variance_ratio` of X to Y.
        lam (float): λ, on the standardized scale.
        detectable_change (float | None): With `selection="fdr"`, the approximate partial correlation at which a
            single gained or lost edge would be found with 80% power. Otherwise None.
        cv (pandas.DataFrame | None): With `selection="cv"`, one row for each λ scored: `lam`, the validation `loss`
            minus that of the empty network, its `standard_error`, and the folds' mean `n_edges`. Otherwise None.
        group_names (tuple[str, str]): The names of X and Y.

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import differential_network
        >>> X, Y = np.random.default_rng(0).standard_normal((2, 400, 10))
        >>> Y[:, 1] = 0.6 * Y[:, 0] + 0.8 * Y[:, 1]
        >>> network = differential_network(X, Y)
        >>> network.delta.shape, network.hubs(2)["degree"].tolist()
        ((10, 10), [1, 1])
        >>> list(network.to_networkx().edges)
        [(0, 1)]

    References:
        Yuan, Xi, Chen and Deng (2017). Differential network analysis via lasso penalized D-trace loss.
        Biometrika 104(4).
    """

    def __init__(
        self,
        selection: Selection,
        edge_statistics: dict[str, np.ndarray],
        variance_ratios: np.ndarray,
        group_names: tuple[str, str],
    ) -> None:
        fit = selection.fit
        data = selection.data
        variable_count = len(data.names)
        self._data = data
        self._weights = selection.weights
        self._fit = fit
        self._summary_lines = describe_selection(selection, group_names)
        self.lam = float(fit.lam)
        self.detectable_change = selection.detectable_change
        self.cv = selection.cv
        self.group_names = group_names

        scales = data.compute_scales()[0] if data.options.is_pooled else np.ones(variable_count)
        units = scales[fit.rows] * scales[fit.columns]
        values = fit.refitted / units
        lower_triangle = sparse.csr_array((values, (fit.rows, fit.columns)), shape=(variable_count, variable_count))
        self.delta = sparse.csr_array(lower_triangle + sparse.tril(lower_triangle, -1).T)
        is_edge = fit.is_edge
        edges = build_edge_table(
            data.names,
            fit.rows[is_edge],
            fit.columns[is_edge],
            "strength",
            delta=values[is_edge],
            delta_penalized=(fit.penalized / units)[is_edge],
            strength=np.abs(fit.refitted[is_edge]),
            **edge_statistics,
        )
        self.edges = edges.astype({"change": "str"})
        node_columns = {
            "degree": self._sum_over_edges(np.ones(len(values))).astype(int),
            "diagonal_change": self.delta.diagonal(),
            "variance_ratio": variance_ratios,
        }
        self.nodes = pd.DataFrame(node_columns, index=data.names.rename("variable"))

    def _sum_over_edges(self, values: np.ndarray) -> np.ndarray:
        """Return each variable's sum of `values`, which has one item for each entry of the fit, over its edges."""
        fit = self._fit
        edge_values = values * fit.is_edge
        variable_count = len(self._data.names)
        return np.bincount(fit.rows, edge_values, variable_count) + np.bincount(
            fit.columns, edge_values, variable_count
        )

    def hubs(self, n: int = 10) -> pd.DataFrame:
        """Return the variables with the most edges.

        Args:
            n: The maximum number of variables.

        Returns:
            Their rows of `nodes`, with the total `strength` of their edges. Variables without an edge are omitted.
        """
        nodes = self.nodes.assign(strength=self._sum_over_edges(np.abs(self._fit.refitted)))
        return nodes[nodes["degree"] > 0].sort_values(["degree", "strength"], ascending=False).head(n)

    def to_networkx(self) -> Graph:
        """Convert the network to a NetworkX graph.

        Returns:
            A graph of all the variables, with the columns of `nodes` and `edges` as attributes.
        """
        with require_stats_extra("to_networkx"):
            import networkx as nx

        graph: Graph = nx.Graph(lam=self.lam)
        graph.add_nodes_from(self.nodes.to_dict("index").items())
        graph.add_edges_from((edge.pop("source"), edge.pop("target"), edge) for edge in self.edges.to_dict("records"))
        return graph

    @functools.cached_property
    def path(self) -> pd.DataFrame:
        """The penalized entries on the standardized scale, from λmax down to `lam`. The first access takes 20 fits.

        It has a row for each λ, and a column for each (source, target) that is nonzero at some λ. Candidates that
        `selection="fdr"` rejected are omitted, unless the network is empty: its path shows what would enter next.
        """
        with jax.enable_x64(True):
            return compute_path(self._data, self._weights, self._fit)

    def plot(
        self, ax: Axes | None = None, max_edges: int = 100, random_state: int = 0, *, color_by: ColorBy = "sign"
    ) -> Axes:
        """Draw the strongest edges, with widths that increase with `strength`.

        Args:
            ax: The axes to draw in. Default: None, for a new figure.
            max_edges: The maximum number of edges.
            random_state: The seed of the layout.
            color_by: "sign" for the sign of `delta`, or "change" for that column of `edges`.

        Returns:
            The axes.
        """
        from proxjax.networks import plots

        axes = None if ax is None else [ax]
        return plots.draw_networks(axes, [(self.edges, self.group_names)], max_edges, random_state, color_by)[0]

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Draw `path`: each penalized entry against λ. Edges that enter at a large λ have the most evidence.

        Args:
            ax: The axes to draw in. Default: None, for a new figure.

        Returns:
            The axes.
        """
        from proxjax.networks import plots

        return plots.draw_path(ax, self.path, self.edges, self.lam, self.group_names)

    def plot_cv(self, ax: Axes | None = None) -> Axes:
        """Draw `cv`: the validation loss against λ.

        Args:
            ax: The axes to draw in. Default: None, for a new figure.

        Returns:
            The axes.

        Raises:
            ValueError: If the network was not selected by cross-validation.
        """
        from proxjax.networks import plots

        if self.cv is None:
            raise ValueError('This network was not cross-validated. Pass selection="cv", without lam or n_edges.')
        return plots.draw_cross_validation(ax, self.cv, self.lam)

    def __repr__(self) -> str:
        return format_text(self._summary_lines, self.edges)

    def _repr_html_(self) -> str:
        return format_html(self._summary_lines, self.edges)
