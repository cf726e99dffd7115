"""The graphical lasso."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from proxjax.estimators.graphical.base import BaseGraphicalLasso
from proxjax.estimators.graphical.covariance import (
    Moments,
    compute_moments,
    densify_rows,
    reject_zero_variance,
    validate_fit_features,
)
from proxjax.estimators.input_validation import validate_sample_weights
from proxjax.estimators.type_aliases import MatrixLike
from proxjax.linalg.psd import validate_psd_matrix
from proxjax.utils.validation import validate_parameter


@dataclass(eq=False, repr=False)
class GraphicalLasso(BaseGraphicalLasso):
    """Estimate a sparse precision matrix of Gaussian data.

    The objective is tr(SΘ) − log det Θ + α·Σᵢ≠ⱼ|Θᵢⱼ|, where S is the empirical covariance, divided by n. S may be
    singular if α > 0.

    Args:
        alpha: The penalty strength α ≥ 0, in the units of S.
        covariance: "precomputed" if `fit` receives S in place of the samples.
        assume_centered: Whether the mean is known to be zero.
        tol: The largest `residual_` at which a fit has converged.
        max_iter: The maximum number of gradient steps for each connected component.
        mode: Accepted for compatibility with scikit-learn, and ignored.
        enet_tol: Accepted for compatibility with scikit-learn, and ignored.
        eps: Accepted for compatibility with scikit-learn, and ignored.
        verbose: Accepted for compatibility with scikit-learn, and ignored.

    Attributes:
        precision_ (np.ndarray): Θ, of shape (n_features, n_features). It is positive definite.
        covariance_ (np.ndarray): Its inverse, up to the tolerance.
        location_ (np.ndarray): The mean, of shape (n_features,).
        dual_gap_ (float): The duality gap, which bounds the excess of the objective over its minimum.
        costs_ (list[tuple[float, float]]): One pair: scikit-learn's cost at the solution, and `dual_gap_`.
        n_iter_ (int): The largest number of gradient steps for a connected component.
        residual_ (float): The largest entry of the inverse of `covariance_` that violates the optimality conditions,
            for features scaled to unit variance.
        converged_ (bool): Whether the solver reached `tol`.
        n_features_in_ (int): The number of columns of X.
        feature_names_in_ (np.ndarray): Their names, if X was a DataFrame with string column names.

    Examples:
        >>> S = [[1.0, 0.6, 0.0], [0.6, 1.0, 0.05], [0.0, 0.05, 1.0]]
        >>> GraphicalLasso(0.1, covariance="precomputed").fit(S).precision_.round(2).tolist()
        [[1.33, -0.67, 0.0], [-0.67, 1.33, 0.0], [0.0, 0.0, 1.0]]

    References:
        Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical lasso.
        Biostatistics 9(3).
    """

    alpha: float = 0.01
    _: KW_ONLY
    covariance: Literal["precomputed"] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.covariance == "precomputed"
        return tags

    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If the solver does not converge, warn once and set `converged_` to False.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features). With
                `covariance="precomputed"`, S, of shape (n_features, n_features).
            y: Ignored.
            sample_weight: Non-negative weights of shape (n_samples,), by default all 1.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, or a feature is constant.
        """
        alpha = validate_parameter("alpha", self.alpha)
        if not isinstance(self.covariance, str | None) or self.covariance not in (None, "precomputed"):
            raise ValueError(f"covariance must be None or 'precomputed', but {self.covariance!r} was given.")
        features = validate_fit_features(self, X)
        row_count = features.shape[0]
        if self.covariance is None:
            weights = validate_sample_weights(sample_weight, row_count)
            moments = compute_moments(features, weights, self._get_known_location())
        elif sample_weight is None:
            with jax.enable_x64(True):
                covariance = validate_psd_matrix("X", densify_rows(features, np.arange(row_count)), np.float64)
            moments = Moments(np.zeros(row_count), np.asarray(covariance))
        else:
            raise ValueError("sample_weight requires samples, but covariance='precomputed' was given.")
        reject_zero_variance(self, moments.covariance)
        self._set_fitted_attributes(moments, self._solve(moments.covariance, alpha))
        return self
