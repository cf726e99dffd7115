"""Differential networks: the conditional dependencies between variables that differ between groups."""

from proxjax.migrations.reducers import register_package
from proxjax.utils.extras import require_stats_extra

with require_stats_extra(__name__):
    from proxjax.networks.analysis import differential_network
    from proxjax.networks.edge_comparison import compare_edges
    from proxjax.networks.group_comparison import GroupComparison, compare_groups
    from proxjax.networks.permutation import PermutationTest, permutation_test
    from proxjax.networks.result import DifferentialNetwork
    from proxjax.networks.stability import stability_selection

__all__ = [
    "DifferentialNetwork",
    "GroupComparison",
    "PermutationTest",
    "compare_edges",
    "compare_groups",
    "differential_network",
    "permutation_test",
    "stability_selection",
]

register_package(__name__)
