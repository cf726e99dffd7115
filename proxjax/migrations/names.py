"""The names by which pickles refer to classes and functions. A name stays when its target moves."""

PUBLIC_PACKAGES = ("proxjax", "proxjax.estimators", "proxjax.networks")
"""Each export of these packages is named by its import path."""

_FAMILIES = "proxjax.estimators.families"

RECORD_NAMES_BY_PACKAGE = {
    "proxjax": {
        "dense_iterate": "proxjax.linalg.iterates:DenseIterate",
        "sparse_iterate": "proxjax.linalg.iterates:SparseIterate",
        "variable_spec": "proxjax.linalg.iterates:VariableSpec",
        "parameter_labels": "proxjax.penalties.base.labels:ParameterLabels",
        "penalty_sum": "proxjax.core.penalty_sum:PenaltySum",
        "scaled_penalty": "proxjax.core.scaled_penalty:ScaledPenalty",
        "penalty_adapter": "proxjax.core.solver_penalty:PenaltyAdapter",
    },
    "proxjax.estimators": {
        "coefficient_path": "proxjax.estimators.coefficient_path:CoefficientPath",
        "validation_curve": "proxjax.estimators.plots:ValidationCurve",
        "squared_error": f"{_FAMILIES}:_compute_squared_error",
        "r2": f"{_FAMILIES}:_compute_r2",
        "zero_intercept": f"{_FAMILIES}:_get_zero_intercept",
        "poisson_deviance": f"{_FAMILIES}:_compute_poisson_deviance",
        "poisson_d2": f"{_FAMILIES}:_compute_poisson_d2",
        "degenerate_poisson_intercept": f"{_FAMILIES}:_get_degenerate_poisson_intercept",
        "tweedie_deviance": f"{_FAMILIES}:_compute_tweedie_deviance",
        "tweedie_d2": f"{_FAMILIES}:_compute_tweedie_d2",
        "concordance": "proxjax.estimators.survival_metrics:compute_concordance",
        "baseline_hazard": "proxjax.estimators.baseline_hazard:BaselineHazard",
        "logistic_loss": f"{_FAMILIES}:_build_logistic_loss",
        "class_probabilities": f"{_FAMILIES}:_compute_probabilities",
        "log_loss": f"{_FAMILIES}:_compute_log_loss",
        "accuracy": f"{_FAMILIES}:_compute_accuracy",
        "degenerate_logistic_intercept": f"{_FAMILIES}:_get_degenerate_logistic_intercept",
    },
    "proxjax.networks": {
        "network_fit": "proxjax.networks.problem:NetworkFit",
        "network_options": "proxjax.networks.options:NetworkOptions",
        "sample_data": "proxjax.networks.data:SampleData",
        "covariance_data": "proxjax.networks.data:CovarianceData",
    },
}
"""The private classes and functions that occur inside public objects, under the package that imports them."""

RECORD_NAMES = {name: target for records in RECORD_NAMES_BY_PACKAGE.values() for name, target in records.items()}
