"""`compare_groups`: differential networks between the groups of one table."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate names that are not imported.

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from proxjax.migrations.state import VersionedStateMixin
from proxjax.networks.analysis import fit_networks
from proxjax.networks.data import read_sample_data
from proxjax.networks.grouped_inputs import split_groups
from proxjax.networks.inputs import Table
from proxjax.networks.options import ColorBy, RandomState, parse_options
from proxjax.networks.result import DifferentialNetwork
from proxjax.networks.selection import build_comparison
from proxjax.networks.summary import format_count, format_html, format_text
from proxjax.utils.dataframes import format_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GroupComparison(VersionedStateMixin):
    """The networks between pairs of groups. `compare_groups` creates it.

    Attributes:
        networks (dict[tuple[Hashable, Hashable], DifferentialNetwork]): The network of each pair of group labels
            (group_x, group_y).
        edges (pandas.DataFrame): The `edges` of all networks, after the columns `group_x` and `group_y`. Each
            `qvalue` is corrected over all pairs of variables in all comparisons.

    Examples:
        >>> import numpy as np
        >>> from proxjax.networks import compare_groups
        >>> data = np.random.default_rng(0).standard_normal((800, 10))
        >>> data[400:, 1] = 0.6 * data[400:, 0] + 0.8 * data[400:, 1]
        >>> result = compare_groups(data, groupby=["a"] * 400 + ["b"] * 400)
        >>> result.networks["a", "b"].edges["change"].tolist()
        ['gained']
    """

    def __init__(self, networks: dict[tuple[Hashable, Hashable], DifferentialNetwork]) -> None:
        self.networks = networks
        edges = pd.concat([network.edges for network in networks.values()], ignore_index=True)
        labels = pd.DataFrame(list(networks), columns=["group_x", "group_y"])
        edge_counts = [len(network.edges) for network in networks.values()]
        self.edges = labels.loc[labels.index.repeat(edge_counts)].reset_index(drop=True).join(edges)

    def plot(
        self,
        axes: Sequence[Axes] | np.ndarray | None = None,
        max_edges: int = 100,
        random_state: int = 0,
        *,
        color_by: ColorBy = "sign",
    ) -> list[Axes]:
        """Draw each network in its own panel. A variable has the same position in every panel.

        Args:
            axes: The axes to draw in, one for each network. Default: None, for a new figure.
            max_edges: The maximum number of edges in each panel.
            random_state: The seed of the layout.
            color_by: "sign" for the sign of `delta`, or "change" for that column of `edges`.

        Returns:
            The axes, in the order of `networks`.
        """
        from proxjax.networks import plots

        axes_list = None if axes is None else np.ravel(np.asarray(axes)).tolist()
        networks = [(network.edges, network.group_names) for network in self.networks.values()]
        return plots.draw_networks(axes_list, networks, max_edges, random_state, color_by)

    def _describe(self) -> list[str]:
        lines = [f"{format_count(len(self.networks), 'comparison')} with {format_count(len(self.edges), 'edge')}"]
        for network in self.networks.values():
            line = f"{' − '.join(network.group_names)}: {format_count(len(network.edges), 'edge')}"
            if network.edges.empty and network.detectable_change is not None:
                line += f"; the smallest detectable change is about {network.detectable_change:.2g}"
            lines.append(line)
        return lines

    def __repr__(self) -> str:
        return format_text(self._describe(), self.edges)

    def _repr_html_(self) -> str:
        return format_html(self._describe(), self.edges)


def _list_pairs(labels: list[Hashable], reference: Hashable | None) -> list[tuple[Hashable, Hashable]]:
    if reference is None:
        return list(itertools.combinations(labels, 2))
    if reference not in labels:
        raise ValueError(f"reference must be one of the groups {format_labels(labels)}, but {reference!r} was given.")
    return [(labels[labels.index(reference)], label) for label in labels if label != reference]


def compare_groups(
    data: Table,
    groupby: Hashable | ArrayLike,
    reference: Hashable | None = None,
    *,
    layer: str | None = None,
    covariates: Hashable | Sequence[Hashable] | None = None,
    lam: float | None = None,
    n_edges: int | None = None,
    weights: Table | None = None,
    random_state: RandomState = 0,
    **options: Any,
) -> GroupComparison:
    """Estimate the differential networks between two or more groups of rows in one table.

    The false discovery rate `fdr` and each `qvalue` refer to all comparisons together.

    Args:
        data: A pandas or polars DataFrame, an AnnData or an array, of shape (n, p). In a DataFrame, every column
            that is not named by `groupby` or `covariates` is a variable. The matrix of an AnnData may be sparse.
        groupby: The name of the column, or of the `obs` column, that holds the group labels. Or the n labels.
        reference: Compare this group, as X, with each other group. Default: None, which compares all pairs in the
            sorted order of their labels.
        layer: The layer of an AnnData to use. Default: None, for its `X`.
        covariates: The names of columns, or of `obs` columns, to regress out within each group.
        lam: The λ of every network, as in `differential_network`.
        n_edges: The approximate number of edges in every network.
        weights: Symmetric penalty weights of shape (p, p), as in `differential_network`.
        random_state: The seed of the folds for `selection="cv"`, or a NumPy generator.
        **options: `selection`, `fdr`, `scale`, `correlation`, `shrinkage`, `penalty`, `penalize_diagonal`, `n_folds`,
            `tol`, `max_iter`, `max_support`, `max_gigabytes`, `n_devices` and `progress` of `differential_network`.

    Returns:
        The `networks` keyed by pair of labels, and one table of their `edges`.

    Raises:
        ValueError: If there are fewer than two groups, a label is missing, a name does not exist, or a group is
            invalid input for `differential_network`.

    Examples:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from proxjax.networks import compare_groups
        >>> data = pd.DataFrame(np.random.default_rng(0).standard_normal((900, 10)), columns=list("abcdefghij"))
        >>> data["dose"] = np.repeat(["none", "low", "high"], 300)
        >>> data.loc[data["dose"] == "high", "b"] = 0.6 * data["a"] + 0.8 * data["b"]
        >>> result = compare_groups(data, groupby="dose", reference="none")
        >>> list(result.networks)
        [('none', 'high'), ('none', 'low')]
        >>> result.edges[["group_y", "source", "target", "change"]].to_numpy().tolist()
        [['high', 'a', 'b', 'gained']]

    References:
        Benjamini and Hochberg (1995). Controlling the false discovery rate: a practical and powerful approach to
        multiple testing. Journal of the Royal Statistical Society B 57(1).
    """
    network_options = parse_options(options)
    groups = split_groups(data, groupby, covariates, layer)
    pairs = _list_pairs(list(groups), reference)
    comparisons = []
    for label_x, label_y in pairs:
        group_x = groups[label_x]
        group_y = groups[label_y]
        labels = (f"Group {label_x!r}", f"Group {label_y!r}")
        pair_covariates = (group_x.covariates, group_y.covariates)
        pair_data = read_sample_data(group_x.table, group_y.table, pair_covariates, network_options, labels)
        comparisons.append(build_comparison(pair_data, weights, labels))
    group_names = [(str(label_x), str(label_y)) for label_x, label_y in pairs]
    networks = fit_networks(comparisons, group_names, lam, n_edges, random_state)
    return GroupComparison(dict(zip(pairs, networks, strict=True)))
