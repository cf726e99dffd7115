"""The joint graphical lasso."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from proxjax.estimators.graphical.base import BaseGraphicalModel
from proxjax.estimators.graphical.covariance import (
    compute_log_likelihood,
    compute_moments,
    reject_zero_variance,
    validate_fit_features,
)
from proxjax.estimators.graphical.edge_penalties import EdgePenalty, FusedEdgePenalty, GroupEdgePenalty
from proxjax.estimators.graphical.problem import solve_precisions
from proxjax.estimators.input_validation import validate_prediction_features, validate_sample_weights
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.utils.dataframes import count_missing_values, format_labels
from proxjax.utils.validation import validate_parameter


def _split_weights(X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels that have a positive weight, and for each the weights of all samples in its group."""
    if y is None:
        raise ValueError("JointGraphicalLasso requires y to be passed, but the target y is None. Pass group labels.")
    labels = column_or_1d(y, warn=True)
    if missing_count := count_missing_values(y) or sum(label is None or label != label for label in labels.tolist()):
        raise ValueError(f"y has {missing_count} missing group label(s), such as NaN or None. Drop those samples.")
    check_consistent_length(X, labels)
    weights = validate_sample_weights(sample_weight, len(labels))
    classes = np.unique(labels[weights > 0])
    return classes, weights * (labels == classes[:, None])


@dataclass(eq=False, repr=False)
class JointGraphicalLasso(BaseGraphicalModel):
    """Estimate a sparse precision matrix for each of several groups, with a penalty that makes them similar.

    The objective is Σₖ wₖ(tr(SₖΘₖ) − log det Θₖ) + α·Σₖ Σᵢ≠ⱼ|Θₖᵢⱼ| + α_joint·P(Θ), where Sₖ is the empirical covariance
    of group k about its own mean. The fused penalty P = Σₖ<ₗ Σᵢⱼ|Θₖᵢⱼ − Θₗᵢⱼ| makes entries equal between groups. The
    group penalty P = Σᵢ≠ⱼ √(Σₖ Θₖᵢⱼ²) makes the groups share their edges, but not the values.

    Args:
        alpha: The strength α ≥ 0 of the ℓ1 penalty, in the units of S. It must be positive if a covariance is singular.
        alpha_joint: The strength α_joint ≥ 0 of P. At 0, each group gets its own graphical lasso.
        penalty: "fused" or "group".
        fuse_diagonal: Whether the fused penalty includes the entries with i = j.
        group_weights: "equal" for wₖ = 1, or "size" for the size of group k over the mean size.
        assume_centered: Whether the mean of each group is known to be zero.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of gradient steps for each connected component.

    Attributes:
        classes_ (np.ndarray): The sorted group labels, of shape (n_groups,).
        precision_ (np.ndarray): Θ, of shape (n_groups, n_features, n_features). Fused entries are exactly equal.
        covariance_ (np.ndarray): The inverse of each Θₖ, up to the tolerance.
        location_ (np.ndarray): The means, of shape (n_groups, n_features).
        dual_gap_ (float): The duality gap, which bounds the excess of the objective over its minimum.
        n_iter_ (int): The largest number of gradient steps for a connected component.
        residual_ (float): The largest violation of the optimality conditions, as in `GraphicalLasso`.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((400, 3))
        >>> X[200:, 1] += X[200:, 0]
        >>> model = JointGraphicalLasso(0.15, 0.05).fit(X, ["control"] * 200 + ["treated"] * 200)
        >>> [np.argwhere(np.triu(precision, 1)).tolist() for precision in model.precision_]
        [[], [[0, 1]]]

    References:
        Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple
        classes. Journal of the Royal Statistical Society B 76(2).
    """

    alpha: float = 0.01
    alpha_joint: float = 0.01
    _: KW_ONLY
    penalty: Literal["fused", "group"] = "fused"
    fuse_diagonal: bool = True
    group_weights: Literal["equal", "size"] = "equal"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _build_penalty(self) -> EdgePenalty:
        alpha = validate_parameter("alpha", self.alpha)
        alpha_joint = validate_parameter("alpha_joint", self.alpha_joint)
        if self.penalty == "fused":
            return FusedEdgePenalty(alpha, alpha_joint, fuses_diagonal=bool(self.fuse_diagonal))
        if self.penalty == "group":
            return GroupEdgePenalty(alpha, alpha_joint)
        raise ValueError(f"penalty must be 'fused' or 'group', but {self.penalty!r} was given.")

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If the solver does not converge, warn once and set `converged_` to False.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            y: The group label of each sample, of shape (n_samples,) and of any sortable type.
            sample_weight: Non-negative weights of shape (n_samples,), by default all 1.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, or a feature is constant within a group.
        """
        penalty = self._build_penalty()
        if not isinstance(self.group_weights, str) or self.group_weights not in ("equal", "size"):
            raise ValueError(f"group_weights must be 'equal' or 'size', but {self.group_weights!r} was given.")
        features = validate_fit_features(self, X)
        classes, weights = _split_weights(features, y, sample_weight)
        moments = [compute_moments(features, row, self._get_known_location()) for row in weights]
        for label, (_, covariance) in zip(classes.tolist(), moments, strict=True):
            reject_zero_variance(self, covariance, label)
        locations, covariances = map(np.stack, zip(*moments, strict=True))
        sizes = weights.sum(axis=1) if self.group_weights == "size" else np.ones(len(classes))
        group_weights = sizes / sizes.mean()
        fit = solve_precisions(covariances, group_weights, penalty, self.tol, self.max_iter)
        self.classes_ = classes
        self.location_ = locations
        self.covariance_ = covariances + fit.dual / group_weights[:, None, None]
        self.precision_ = fit.precisions
        self._report_convergence(fit)
        return self

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the mean log-likelihood of samples, each under the fitted Gaussian of its group.

        Args:
            X: The samples, of shape (n_samples, n_features).
            y: Their group labels, of shape (n_samples,), all among `classes_`.
            sample_weight: Non-negative weights of shape (n_samples,). By default, all 1.

        Returns:
            The mean log-likelihood.
        """
        check_is_fitted(self)
        features = validate_prediction_features(self, X)
        classes, weights = _split_weights(features, y, sample_weight)
        index_by_label = {label: index for index, label in enumerate(self.classes_.tolist())}
        if unknown_labels := [label for label in classes.tolist() if label not in index_by_label]:
            raise ValueError(f"y has the labels {format_labels(unknown_labels)}, which are not in classes_.")
        scores = []
        for label, row in zip(classes.tolist(), weights, strict=True):
            index = index_by_label[label]
            moments = compute_moments(features, row, self.location_[index])
            scores.append(compute_log_likelihood(moments.covariance, self.precision_[index]))
        return float(np.average(scores, weights=weights.sum(axis=1)))
