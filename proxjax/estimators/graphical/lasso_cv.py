"""The graphical lasso with cross-validation."""

import functools
import numbers
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from proxjax.estimators.convergence import ConvergenceWarning
from proxjax.estimators.cross_validation import get_thread_count, show_fit_progress
from proxjax.estimators.graphical.base import BaseGraphicalLasso
from proxjax.estimators.graphical.covariance import (
    compute_log_likelihood,
    compute_moments,
    reject_zero_variance,
    validate_fit_features,
)
from proxjax.estimators.input_validation import validate_sample_weights
from proxjax.estimators.type_aliases import MatrixLike, SplitterLike
from proxjax.utils.parallel import map_in_threads
from proxjax.utils.validation import validate_parameter, validate_positive_integer
from proxjax.utils.warnings import warn_at_caller

# The first grid spans this ratio, and so does a grid that extends the search downward. It is scikit-learn's.
_GRID_RATIO = 0.01

type _Fold = tuple[np.ndarray, np.ndarray]
"""The training weight and the test weight of every sample."""


def _refine_grid(alphas: np.ndarray, mean_scores: np.ndarray, count: int) -> np.ndarray:
    """Return `count` values on a log scale between the neighbors of the best of the decreasing `alphas`."""
    best_index = int(np.nanargmax(mean_scores))
    upper = alphas[max(best_index - 1, 0)]
    if best_index == len(alphas) - 1:
        return np.geomspace(alphas[-1], _GRID_RATIO * alphas[-1], count + 2)[1:-1]
    return np.geomspace(upper, alphas[best_index + 1], count + 2)[1:-1]


@dataclass(kw_only=True, eq=False, repr=False)
class GraphicalLassoCV(BaseGraphicalLasso):
    """Fit `GraphicalLasso` with alpha selected by the cross-validated log-likelihood.

    The grids, folds and scores are those of scikit-learn's class. It has the attributes of `GraphicalLasso`, and its
    parameters except `alpha` and `covariance`, as well as these.

    Args:
        alphas: The values of α, of shape (n_alphas,), or their number in each grid. The first grid starts at the
            smallest α that gives no edges.
        n_refinements: The number of grids if `alphas` is a number. Each lies around the best α so far.
        cv: A number of folds, a scikit-learn splitter, or an iterable of (train, test) indices. By default 5 folds, not
            shuffled.
        n_jobs: The number of threads that fit folds, or -1 for one on each core. By default, that of
            `joblib.parallel_config`, or else one on each core up to 3.
        verbose: Whether to show a progress bar. By default, one appears after a few seconds.

    Attributes:
        alpha_ (float): The α with the best mean score.
        cv_results_ (dict[str, np.ndarray]): The decreasing "alphas", and for each of them "mean_test_score",
            "std_test_score" and "split0_test_score", "split1_test_score" and so on. NaN marks a fit that did not
            converge.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).standard_normal((200, 4)).cumsum(axis=1)
        >>> model = GraphicalLassoCV().fit(X)
        >>> (np.diagonal(model.precision_, offset=1) < -0.5).tolist()
        [True, True, True]

    References:
        Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical lasso.
        Biostatistics 9(3).
    """

    # The splitter requests `groups`, so this estimator does not have to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    alphas: int | ArrayLike = 4
    n_refinements: int = 4
    cv: SplitterLike | None = None
    n_jobs: int | None = None
    verbose: bool | int | None = None

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` routes metadata, if scikit-learn's metadata routing is enabled.

        Returns:
            A router from `fit` to the `split` method of `cv`.
        """
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _split_folds(self, X: Any, y: object, weights: np.ndarray, split_params: dict[str, Any]) -> list[_Fold]:
        from sklearn.model_selection import check_cv

        sample_indices = np.arange(len(weights))
        folds = []
        for split in check_cv(self.cv).split(X, y, **split_params):
            train, test = (weights * np.bincount(sample_indices[part], minlength=len(weights)) for part in split)
            if not train.any():
                raise ValueError("A fold of cv has no training row with a positive weight.")
            if test.any():
                folds.append((train, test))
        if not folds:
            raise ValueError("cv holds out no row with a positive weight. If it is a generator, it may be exhausted.")
        return folds

    def _score_fold(self, X: Any, alphas: np.ndarray, fold: _Fold) -> np.ndarray:
        """Return the test log-likelihood at each of the decreasing `alphas`."""
        train_weights, test_weights = fold
        train = compute_moments(X, train_weights, self._get_known_location())
        # As in scikit-learn, the test samples are centered at their own mean, unless that would make them zero.
        uses_train_location = self.assume_centered or np.count_nonzero(test_weights) == 1
        test = compute_moments(X, test_weights, train.location if uses_train_location else None)
        # A feature that is constant in this fold has no edges, so its term of the score does not depend on alpha.
        is_varying = np.diagonal(train.covariance) > 0
        block = np.ix_(is_varying, is_varying)
        covariance = train.covariance[block]
        scores = np.full(len(alphas), np.nan)
        unit_dual = None
        for index, alpha in enumerate(alphas):
            fit = self._solve(covariance, alpha, None if unit_dual is None else alpha * unit_dual)
            unit_dual = fit.dual / alpha
            if fit.is_converged:
                scores[index] = compute_log_likelihood(test.covariance[block], fit.precisions[0])
        return scores

    def _create_first_grid(self, covariance: np.ndarray) -> np.ndarray:
        if isinstance(self.alphas, numbers.Integral):
            alpha_max = np.abs(np.triu(covariance, 1)).max() or 1.0  # If it is 0, every alpha gives the same fit.
            return np.geomspace(alpha_max, _GRID_RATIO * alpha_max, validate_positive_integer("alphas", self.alphas))
        grid = validate_parameter(
            "alphas", self.alphas, lambda values: (values > 0) & (values < np.inf), "finite and positive", scalar=False
        )
        if grid.ndim != 1 or not len(grid):
            raise ValueError(f"alphas must be an integer or a non-empty sequence, but {self.alphas!r} was given.")
        return -np.sort(-grid)

    def _search_alphas(self, X: Any, folds: list[_Fold], grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the decreasing alphas of all grids, and their scores of shape (n_alphas, n_folds)."""
        grid_count = validate_positive_integer("n_refinements", self.n_refinements)
        grid_indices = range(grid_count if isinstance(self.alphas, numbers.Integral) else 1)
        threads = [None] * get_thread_count(self.n_jobs)
        alphas = np.zeros(0)
        scores = np.zeros((0, len(folds)))
        for _ in show_fit_progress(self, grid_indices, len(grid_indices), "grid"):
            fold_scores = list(map_in_threads(functools.partial(self._score_fold, X, grid), folds, threads))
            alphas = np.concatenate([alphas, grid])
            order = np.argsort(-alphas, stable=True)
            alphas = alphas[order]
            scores = np.concatenate([scores, np.transpose(fold_scores)])[order]
            if np.isnan(scores.mean(axis=1)).all():
                raise RuntimeError(f"No alpha converged on every fold with max_iter={self.max_iter}. Increase it.")
            grid = _refine_grid(alphas, scores.mean(axis=1), len(grid))
        return alphas, scores

    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Select alpha, and fit the model to all samples.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix, of shape (n_samples, n_features).
            y: Labels of shape (n_samples,) for a stratified splitter, and otherwise ignored.
            sample_weight: Non-negative weights of shape (n_samples,), for fitting and scoring. By default, all 1.
            groups: Labels of shape (n_samples,), for a splitter such as `GroupKFold`.
            **params: Metadata that `cv` requests, if scikit-learn's metadata routing is enabled.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If the data or a parameter is invalid, or a feature is constant.
            RuntimeError: If no alpha converged on every fold.
        """
        split_params = {"groups": groups} | process_routing(self, "fit", **params)["splitter"]["split"]
        features = validate_fit_features(self, X)
        weights = validate_sample_weights(sample_weight, features.shape[0])
        moments = compute_moments(features, weights, self._get_known_location())
        reject_zero_variance(self, moments.covariance)
        folds = self._split_folds(features, y, weights, split_params)
        alphas, scores = self._search_alphas(features, folds, self._create_first_grid(moments.covariance))

        mean_scores = scores.mean(axis=1)
        if failure_count := np.isnan(mean_scores).sum():
            warn_at_caller(
                f"{type(self).__name__} left out {failure_count} of {len(alphas)} alphas, at which a fit did not "
                "converge. Increase max_iter, or standardize the columns.",
                ConvergenceWarning,
            )
        self.cv_results_ = {
            "alphas": alphas,
            **{f"split{index}_test_score": column for index, column in enumerate(scores.T)},
            "mean_test_score": mean_scores,
            "std_test_score": scores.std(axis=1),
        }
        self.alpha_ = alphas[np.nanargmax(mean_scores)]
        self._set_fitted_attributes(moments, self._solve(moments.covariance, self.alpha_))
        return self
