"""The import paths in pickles of format version 0, which named each class by the module that defined it."""

from proxjax.migrations.names import RECORD_NAMES

_UNPARSED_RECORD = "proxjax.migrations.version_0:UnparsedRecord"


def _map_exports(package_name: str, *names: str) -> dict[str, str]:
    return {name: f"{package_name}:{name}" for name in names}


MOVED_NAMES: dict[str, dict[str, str]] = {
    "proxjax.linalg.entries": {
        "Entries": RECORD_NAMES["sparse_iterate"],
        "Space": RECORD_NAMES["variable_spec"],
        "Whole": RECORD_NAMES["dense_iterate"],
    },
    "proxjax.losses.classification": _map_exports("proxjax", "LogisticLoss", "MultinomialLoss"),
    "proxjax.losses.kron": _map_exports("proxjax", "KronQuadratic"),
    "proxjax.losses.least_squares": _map_exports("proxjax", "LeastSquaresLoss"),
    "proxjax.losses.poisson": _map_exports("proxjax", "PoissonLoss"),
    "proxjax.losses.robust": _map_exports("proxjax", "HuberLoss", "SqrtLeastSquaresLoss"),
    "proxjax.penalties.blockwise": _map_exports("proxjax", "NormL2", "RowNormL2"),
    "proxjax.penalties.box": _map_exports("proxjax", "IndBox", "IndNonnegative"),
    "proxjax.penalties.concave": _map_exports("proxjax", "MCP", "NormL0", "SCAD"),
    "proxjax.penalties.constraints": _map_exports(
        "proxjax", "IndBallL0", "IndBallL1", "IndBallL2", "IndPSD", "IndSimplex"
    ),
    "proxjax.penalties.elastic": _map_exports("proxjax", "ElasticNet", "SqrNormL2", "ZeroFunction"),
    "proxjax.penalties.fused": _map_exports("proxjax", "PairwiseFused"),
    "proxjax.penalties.group": _map_exports("proxjax", "GroupMCP", "GroupNormL2", "GroupSCAD", "SparseGroup"),
    "proxjax.penalties.l1": _map_exports("proxjax", "NormL1"),
    "proxjax.penalties.norms": _map_exports("proxjax", "NormLinf", "NuclearNorm"),
    "proxjax.estimators.cross_validation": _map_exports("proxjax.estimators", "CrossValidated"),
    "proxjax.estimators.families": {
        "_accuracy": RECORD_NAMES["accuracy"],
        "_log_loss": RECORD_NAMES["log_loss"],
        "_logistic_escape": RECORD_NAMES["degenerate_logistic_intercept"],
        "_logistic_loss": RECORD_NAMES["logistic_loss"],
        "_no_escape": RECORD_NAMES["zero_intercept"],
        "_poisson_d2": RECORD_NAMES["poisson_d2"],
        "_poisson_deviance": RECORD_NAMES["poisson_deviance"],
        "_poisson_escape": RECORD_NAMES["degenerate_poisson_intercept"],
        "_probabilities": RECORD_NAMES["class_probabilities"],
        "_r2": RECORD_NAMES["r2"],
        "_squared_error": RECORD_NAMES["squared_error"],
    },
    "proxjax.estimators.models": _map_exports(
        "proxjax.estimators",
        "ElasticNet",
        "GeneralizedLinearEstimator",
        "GroupLasso",
        "Lasso",
        "MCPRegression",
        "MultiTaskLasso",
        "SparseLogisticRegression",
        "SparsePoissonRegression",
    ),
    "proxjax.estimators.models_cv": _map_exports(
        "proxjax.estimators", "ElasticNetCV", "LassoCV", "SparseLogisticRegressionCV"
    ),
    "proxjax.estimators.plots": {"Curve": RECORD_NAMES["validation_curve"]},
    "proxjax.estimators.training": {"Fits": RECORD_NAMES["coefficient_path"]},
    "proxjax.networks.fitting": {"Fit": RECORD_NAMES["network_fit"]},
    "proxjax.networks.groups": {"Covariances": _UNPARSED_RECORD, "Samples": _UNPARSED_RECORD},
    "proxjax.networks.options": {"Options": _UNPARSED_RECORD},
    "proxjax.networks.resampling": _map_exports("proxjax.networks", "PermutationTest"),
}
"""For each module of version 0, the current location of each name. Named tuples were pickled by position."""
