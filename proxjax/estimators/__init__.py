"""scikit-learn estimators. They return NumPy arrays, and compute in float64 regardless of JAX's x64 setting."""

from proxjax.migrations.reducers import register_package
from proxjax.utils.extras import require_stats_extra

with require_stats_extra(__name__):
    from proxjax.estimators.cox import SparseCoxRegression, SparseCoxRegressionCV
    from proxjax.estimators.cross_validated import CrossValidated
    from proxjax.estimators.families import Family
    from proxjax.estimators.gamma import SparseGammaRegression, SparseGammaRegressionCV
    from proxjax.estimators.generalized_linear import GeneralizedLinearEstimator
    from proxjax.estimators.generalized_linear_cv import GeneralizedLinearEstimatorCV
    from proxjax.estimators.graphical.joint import JointGraphicalLasso
    from proxjax.estimators.graphical.lasso import GraphicalLasso
    from proxjax.estimators.graphical.lasso_cv import GraphicalLassoCV
    from proxjax.estimators.group_lasso import GroupLasso, GroupLassoCV
    from proxjax.estimators.lasso import ElasticNet, Lasso
    from proxjax.estimators.lasso_cv import ElasticNetCV, LassoCV
    from proxjax.estimators.logistic import SparseLogisticRegression, SparseLogisticRegressionCV
    from proxjax.estimators.mcp import MCPRegression, MCPRegressionCV
    from proxjax.estimators.multi_task_lasso import (
        MultiTaskElasticNet,
        MultiTaskElasticNetCV,
        MultiTaskLasso,
        MultiTaskLassoCV,
    )
    from proxjax.estimators.path_functions import enet_path, lasso_path
    from proxjax.estimators.poisson import SparsePoissonRegression
    from proxjax.estimators.poisson_cv import SparsePoissonRegressionCV
    from proxjax.estimators.quantile import QuantileRegressor
    from proxjax.estimators.slope import Slope, SlopeCV

__all__ = [
    "CrossValidated",
    "ElasticNet",
    "ElasticNetCV",
    "Family",
    "GeneralizedLinearEstimator",
    "GeneralizedLinearEstimatorCV",
    "GraphicalLasso",
    "GraphicalLassoCV",
    "GroupLasso",
    "GroupLassoCV",
    "JointGraphicalLasso",
    "Lasso",
    "LassoCV",
    "MCPRegression",
    "MCPRegressionCV",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "QuantileRegressor",
    "Slope",
    "SlopeCV",
    "SparseCoxRegression",
    "SparseCoxRegressionCV",
    "SparseGammaRegression",
    "SparseGammaRegressionCV",
    "SparseLogisticRegression",
    "SparseLogisticRegressionCV",
    "SparsePoissonRegression",
    "SparsePoissonRegressionCV",
    "enet_path",
    "lasso_path",
]

register_package(__name__)
