"""Least squares with the group lasso penalty."""

import numbers
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from proxjax.core.solver_penalty import SolverPenalty
from proxjax.estimators.base import BaseLinearModel
from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.named_cv import BaseNamedCV
from proxjax.estimators.penalty_parameters import validate_penalty_weights
from proxjax.penalties.group_norm_l2 import GroupNormL2
from proxjax.utils.validation import validate_positive_integer


def _expand_groups(groups: int | ArrayLike, feature_count: int) -> ArrayLike:
    """Return a group label for each feature, given `groups` in any form that `GroupLasso` accepts."""
    if isinstance(groups, numbers.Integral):
        group_size = validate_positive_integer("groups", groups)
        if feature_count % group_size:
            raise ValueError(f"{feature_count} features do not divide into groups of {groups}. Pass a label for each.")
        return np.arange(feature_count) // group_size
    if isinstance(groups, list | tuple) and any(map(np.ndim, groups)):
        column_indices = np.hstack(groups)
        if not np.array_equal(np.sort(column_indices), np.arange(feature_count)):
            raise ValueError(f"The lists in groups must contain each column index 0..{feature_count - 1} exactly once.")
        group_sizes = [np.size(group) for group in groups]
        labels = np.repeat(np.arange(len(groups)), group_sizes)
        return labels[np.argsort(column_indices)]
    if np.shape(groups) != (feature_count,):
        raise ValueError(f"groups must have one label per feature, {feature_count}, but has shape {np.shape(groups)}.")
    return groups


@dataclass(eq=False, repr=False)
class GroupLasso(BaseLinearModel):
    """Fit least squares with a penalty that selects whole groups of features.

    The objective is ‖y − Xβ − b‖²/(2n) + α·Σₖ wₖ‖βₖ‖₂, where βₖ holds the coefficients of group k. With sample weights,
    the mean over the n samples is weighted.

    Args:
        alpha: The penalty strength α ≥ 0.
        groups: A label for each feature, of shape (n_features,); or a list of column indices for each group; or the
            size of consecutive groups. A pandas Series of labels is aligned with the column names of X.
        penalty_weights: The non-negative weights w, of shape (n_groups,), in the order of the sorted labels or of the
            lists. A pandas Series is aligned with the labels. 0 leaves a group unpenalized, and `np.inf` excludes it.
            By default all 1, regardless of group size.
        positive: Whether to constrain the coefficients to be non-negative.
        fit_intercept: Whether to fit the intercept b, which is never penalized.
        standardize: Whether to penalize the coefficients of columns scaled to unit variance. `coef_` stays in the units
            of X.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of solver steps for each alpha.
        warm_start: Whether `fit` starts from the previous `coef_`.

    Attributes:
        coef_ (np.ndarray): The coefficients β in the units of X, of shape (n_features,).
        intercept_ (float): The intercept b.
        n_iter_ (int): The number of solver steps.
        residual_ (float): The largest violation of the optimality conditions, relative to the penalty level of each
            coefficient.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = GroupLasso(alpha=0.5, groups=4).fit(X, 3 * X[:, 5])
        >>> np.flatnonzero(model.coef_).tolist()
        [4, 5, 6, 7]

    References:
        Yuan and Lin (2006). Model selection and estimation in regression with grouped variables. Journal of the Royal
        Statistical Society B 68(1).
    """

    alpha: float = 1.0
    _: KW_ONLY
    groups: int | ArrayLike = 1
    penalty_weights: ArrayLike | None = None
    positive: bool = False

    def _build_penalty(self, data: ValidatedData) -> SolverPenalty:
        feature_count = data.X.shape[1]
        labels = _expand_groups(self.groups, feature_count)
        group_count = len(np.unique(GroupNormL2(1.0, labels).groups))
        if self.penalty_weights is not None:
            validate_penalty_weights(self.penalty_weights, group_count, "group")
        return GroupNormL2(1.0, labels, self.penalty_weights, bool(self.positive)).align_to_columns(data.column_names)


@dataclass(kw_only=True, eq=False, repr=False)
class GroupLassoCV(BaseNamedCV):
    """Fit `GroupLasso` with alpha selected by cross-validation.

    It takes the parameters of `GroupLasso` except `alpha` and `warm_start`, and those of `CrossValidated` except
    `estimator`. It has the attributes of `CrossValidated`.

    The parameter `groups` labels the features. The `groups` argument of `fit` labels the samples, for the splitter.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((60, 20))
        >>> model = GroupLassoCV(groups=4, alphas=8, eps=0.1).fit(X, 3 * X[:, 5])
        >>> np.flatnonzero(model.coef_).tolist()
        [4, 5, 6, 7]

    References:
        Yuan and Lin (2006). Model selection and estimation in regression with grouped variables. Journal of the Royal
        Statistical Society B 68(1).
    """

    _model_class = GroupLasso

    groups: int | ArrayLike = 1
    penalty_weights: ArrayLike | None = None
    positive: bool = False
