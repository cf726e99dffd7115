"""The grid of alphas for a path."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.penalty import Penalty
from proxjax.estimators.problem import TrainingProblem
from proxjax.penalties.elastic_net import ElasticNet
from proxjax.penalties.row_elastic_net import RowElasticNet
from proxjax.utils.validation import validate_parameter, validate_positive_integer

_DEFAULT_ALPHA_COUNT = 100


def build_alpha_grid(
    alphas: int | ArrayLike | None, eps: float, problem: TrainingProblem, penalty: Penalty
) -> np.ndarray:
    """Return the values `alphas` in decreasing order, or that many on a log scale from alpha_max to `eps` times it."""
    if alphas is not None and not isinstance(alphas, numbers.Integral):
        grid = validate_parameter("alphas", alphas, scalar=False)
        if grid.ndim != 1 or not len(grid):
            raise ValueError(f"alphas must be an integer or a non-empty sequence, but {alphas!r} was given.")
        return -np.sort(-grid)
    alpha_count = validate_positive_integer("alphas", _DEFAULT_ALPHA_COUNT if alphas is None else alphas)
    min_ratio = validate_parameter("eps", eps, lambda value: (value > 0) & (value <= 1), "in (0, 1]")
    if isinstance(penalty, ElasticNet | RowElasticNet) and penalty.l1_ratio == 0:
        raise ValueError("With l1_ratio=0 no alpha makes the fit zero, so there is no default grid. Pass alphas.")
    # If alpha_max is 0, every alpha gives the same fit.
    alpha_max = problem.compute_alpha_max(penalty) or 1.0
    return alpha_max * min_ratio ** np.linspace(0, 1, alpha_count)
