"""Conversion of the estimators' parameters to penalties."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.input_validation import ValidatedData
from proxjax.penalties.base.bounded import Bounds
from proxjax.penalties.base.labels import align_parameter, collect_labels
from proxjax.penalties.elastic_net import ElasticNet
from proxjax.penalties.norm_l1 import NormL1
from proxjax.penalties.row_elastic_net import RowElasticNet
from proxjax.penalties.row_norm_l2 import RowNormL2
from proxjax.utils.validation import validate_parameter


def validate_penalty_weights(
    penalty_weights: ArrayLike, count: int, unit: str, column_names: Sequence[Hashable] | None = None
) -> np.ndarray:
    """Return `penalty_weights` as an array, or raise unless it has a non-negative entry for each of `count` units.

    A labeled Series is put in the order of `column_names`, if they are given.
    """
    weights = validate_parameter(
        "penalty_weights", penalty_weights, lambda values: values >= 0, "non-negative", scalar=False
    )
    labels = collect_labels(penalty_weights=penalty_weights)
    if labels and column_names is not None:
        weights = align_parameter(weights, labels[0], column_names)
    if weights.shape != (count,):
        raise ValueError(f"penalty_weights must have one entry per {unit}, {count}, but has shape {weights.shape}.")
    return weights


def build_feature_weights(penalty_weights: ArrayLike | None, data: ValidatedData) -> np.ndarray | None:
    """Return `penalty_weights` in the order of the columns of X."""
    if penalty_weights is None:
        return None
    return validate_penalty_weights(penalty_weights, data.X.shape[1], "feature", data.column_names)


def build_feature_bounds(bounds: Bounds | None, data: ValidatedData) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the lower and the upper bound of each column of X."""
    if bounds is None:
        return None
    feature_count = data.X.shape[1]
    penalty = NormL1(bounds=bounds).align_to_columns(data.column_names)
    lower, upper = np.asarray(penalty.lower), np.asarray(penalty.upper)
    if not {lower.shape, upper.shape} <= {(), (feature_count,)}:
        raise ValueError(
            f"Each of bounds must be a scalar or have one entry per feature, {feature_count}, but their shapes are "
            f"{lower.shape} and {upper.shape}."
        )
    return np.full(feature_count, lower), np.full(feature_count, upper)


def build_elastic_net_penalty(
    l1_ratio: float, weights: np.ndarray | None, positive: bool, bounds: Bounds | None = None
) -> SolverPenalty:
    """Return the penalty Σⱼ wⱼ(r|βⱼ| + (1 − r)βⱼ²/2), where r is `l1_ratio`. At r = 1 it is the cheaper `NormL1`."""
    if validate_parameter("l1_ratio", l1_ratio) == 1:
        return NormL1(1.0, weights, bool(positive), bounds=bounds)
    return ElasticNet(1.0, l1_ratio, weights, bool(positive), bounds=bounds)


def build_multi_task_penalty(l1_ratio: float, weights: np.ndarray | None) -> SolverPenalty:
    """Return the penalty of `build_elastic_net_penalty` on the ℓ2 norm of each feature's coefficients."""
    if validate_parameter("l1_ratio", l1_ratio) == 1:
        return RowNormL2(1.0, weights)
    return RowElasticNet(1.0, l1_ratio, weights)


def get_elastic_net_name(l1_ratio: ArrayLike) -> str:
    """Return scikit-learn's name for the penalty with this `l1_ratio`."""
    return "l1" if np.all(np.asarray(l1_ratio) == 1) else "elasticnet"
