"""Penalties and constraints. Each class has a module of its own."""

from proxjax.penalties.composed import Composed
from proxjax.penalties.elastic_net import ElasticNet
from proxjax.penalties.graph_total_variation import GraphTotalVariation
from proxjax.penalties.group_mcp import GroupMCP
from proxjax.penalties.group_norm_l2 import GroupNormL2
from proxjax.penalties.group_scad import GroupSCAD
from proxjax.penalties.ind_ball_l0 import IndBallL0
from proxjax.penalties.ind_ball_l1 import IndBallL1
from proxjax.penalties.ind_ball_l2 import IndBallL2
from proxjax.penalties.ind_box import IndBox
from proxjax.penalties.ind_nonnegative import IndNonnegative
from proxjax.penalties.ind_point import IndPoint
from proxjax.penalties.ind_psd import IndPSD
from proxjax.penalties.ind_simplex import IndSimplex
from proxjax.penalties.mcp import MCP
from proxjax.penalties.norm_l0 import NormL0
from proxjax.penalties.norm_l1 import NormL1
from proxjax.penalties.norm_l2 import NormL2
from proxjax.penalties.norm_linf import NormLinf
from proxjax.penalties.nuclear_norm import NuclearNorm
from proxjax.penalties.pairwise_fused import PairwiseFused
from proxjax.penalties.row_elastic_net import RowElasticNet
from proxjax.penalties.row_norm_l2 import RowNormL2
from proxjax.penalties.scad import SCAD
from proxjax.penalties.sorted_l1 import SortedL1
from proxjax.penalties.sparse_group import SparseGroup
from proxjax.penalties.sqr_norm_l2 import SqrNormL2
from proxjax.penalties.total_variation import TotalVariation
from proxjax.penalties.trend_filter import TrendFilter
from proxjax.penalties.zero_function import ZeroFunction

__all__ = [
    "MCP",
    "SCAD",
    "Composed",
    "ElasticNet",
    "GraphTotalVariation",
    "GroupMCP",
    "GroupNormL2",
    "GroupSCAD",
    "IndBallL0",
    "IndBallL1",
    "IndBallL2",
    "IndBox",
    "IndNonnegative",
    "IndPSD",
    "IndPoint",
    "IndSimplex",
    "NormL0",
    "NormL1",
    "NormL2",
    "NormLinf",
    "NuclearNorm",
    "PairwiseFused",
    "RowElasticNet",
    "RowNormL2",
    "SortedL1",
    "SparseGroup",
    "SqrNormL2",
    "TotalVariation",
    "TrendFilter",
    "ZeroFunction",
]
