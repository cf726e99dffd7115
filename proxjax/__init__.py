"""Sparse and composite optimization in JAX: minimize a smooth loss plus a penalty with a cheap prox."""

import importlib
from types import ModuleType

from proxjax.core.history import History
from proxjax.core.loss import Loss
from proxjax.core.penalty import Penalty
from proxjax.core.solution import ConvergenceWarning, Path, Solution, Status
from proxjax.linalg.linear_operator import LinearOperator
from proxjax.linalg.symmetric import SymmetricSparseIterate, tril_cartesian, tril_index
from proxjax.losses.dtrace import DTraceLoss
from proxjax.losses.glm.cox import CoxLoss
from proxjax.losses.glm.hinge import HingeLoss
from proxjax.losses.glm.huber import HuberLoss
from proxjax.losses.glm.least_squares import LeastSquaresLoss
from proxjax.losses.glm.logistic import LogisticLoss
from proxjax.losses.glm.multinomial import MultinomialLoss
from proxjax.losses.glm.poisson import PoissonLoss
from proxjax.losses.glm.quantile import QuantileLoss
from proxjax.losses.glm.sqrt_least_squares import SqrtLeastSquaresLoss
from proxjax.losses.glm.tweedie import TweedieLoss
from proxjax.losses.kron_quadratic import KronQuadratic
from proxjax.losses.logdet import LogDetLoss
from proxjax.losses.quadratic import QuadraticFunction
from proxjax.losses.smooth import SmoothLoss
from proxjax.migrations.reducers import register_package
from proxjax.penalties import (
    MCP,
    SCAD,
    Composed,
    ElasticNet,
    GraphTotalVariation,
    GroupMCP,
    GroupNormL2,
    GroupSCAD,
    IndBallL0,
    IndBallL1,
    IndBallL2,
    IndBox,
    IndNonnegative,
    IndPoint,
    IndPSD,
    IndSimplex,
    NormL0,
    NormL1,
    NormL2,
    NormLinf,
    NuclearNorm,
    PairwiseFused,
    RowElasticNet,
    RowNormL2,
    SortedL1,
    SparseGroup,
    SqrNormL2,
    TotalVariation,
    TrendFilter,
    ZeroFunction,
)
from proxjax.solvers.api import fista, solve, working_set
from proxjax.solvers.path import lambda_max, solve_path
from proxjax.utils.pytree import static

__all__ = [
    "MCP",
    "SCAD",
    "Composed",
    "ConvergenceWarning",
    "CoxLoss",
    "DTraceLoss",
    "ElasticNet",
    "GraphTotalVariation",
    "GroupMCP",
    "GroupNormL2",
    "GroupSCAD",
    "HingeLoss",
    "History",
    "HuberLoss",
    "IndBallL0",
    "IndBallL1",
    "IndBallL2",
    "IndBox",
    "IndNonnegative",
    "IndPSD",
    "IndPoint",
    "IndSimplex",
    "KronQuadratic",
    "LeastSquaresLoss",
    "LinearOperator",
    "LogDetLoss",
    "LogisticLoss",
    "Loss",
    "MultinomialLoss",
    "NormL0",
    "NormL1",
    "NormL2",
    "NormLinf",
    "NuclearNorm",
    "PairwiseFused",
    "Path",
    "Penalty",
    "PoissonLoss",
    "QuadraticFunction",
    "QuantileLoss",
    "RowElasticNet",
    "RowNormL2",
    "SmoothLoss",
    "Solution",
    "SortedL1",
    "SparseGroup",
    "SqrNormL2",
    "SqrtLeastSquaresLoss",
    "Status",
    "SymmetricSparseIterate",
    "TotalVariation",
    "TrendFilter",
    "TweedieLoss",
    "ZeroFunction",
    "fista",
    "lambda_max",
    "solve",
    "solve_path",
    "static",
    "tril_cartesian",
    "tril_index",
    "working_set",
]

register_package(__name__)


def __getattr__(name: str) -> ModuleType:
    """`proxjax.optax` is loaded on first use, since importing optax takes longer than all the rest."""
    if name == "optax":
        return importlib.import_module("proxjax.optax")
    raise AttributeError(f"module 'proxjax' has no attribute {name!r}")
