"""Selection of alpha from the scores of the folds."""

from typing import NamedTuple

import numpy as np

from proxjax.core.solution import Status
from proxjax.estimators.convergence import ConvergenceWarning, format_convergence_message
from proxjax.estimators.cross_validation import CrossValidationResult
from proxjax.utils.warnings import warn_at_caller


class CandidateScores(NamedTuple):
    """The test scores of all candidate models.

    Attributes:
        by_fold: Shape (n_candidates, n_gammas, n_alphas, n_folds). The other fields lack the last axis.
        is_converged: Whether the fits to each fold and to all samples converged.
        means: The weighted mean over the folds that have scores, or NaN unless `is_converged`.
        standard_errors: Those of `means`.
    """

    by_fold: np.ndarray
    is_converged: np.ndarray
    means: np.ndarray
    standard_errors: np.ndarray


class GridIndex(NamedTuple):
    """The indices of a γ of the relaxed lasso and of an alpha."""

    gamma_index: int
    alpha_index: int


class AlphaSelection(NamedTuple):
    """The index of the best candidate model, and two points of its grid."""

    candidate_index: int
    best: GridIndex
    one_se: GridIndex


def find_unscored_folds(scores: np.ndarray) -> np.ndarray:
    """Return the mask of folds whose `scores`, of shape (..., n_folds), are all NaN."""
    return np.isnan(scores).all(axis=tuple(range(scores.ndim - 1)))


def aggregate_scores(result: CrossValidationResult, gamma_count: int, fold_weights: np.ndarray) -> CandidateScores:
    """Average the scores over the folds. `fold_weights` has shape (n_folds,) and any scale."""
    by_fold = result.scores.reshape(len(result.scores), gamma_count, -1, len(fold_weights))
    is_converged = (result.status == Status.CONVERGED).all(axis=2).reshape(by_fold.shape[:-1])
    is_scored = ~find_unscored_folds(by_fold)
    scores = by_fold[..., is_scored]
    weights = fold_weights[is_scored]
    with np.errstate(invalid="ignore"):  # An infinite score has no standard error.
        means = np.where(is_converged, np.sum(weights * scores, axis=-1) / weights.sum(), np.nan)
        variances = np.sum(weights * np.square(scores - means[..., None]), axis=-1) / weights.sum()
        standard_errors = np.sqrt(variances / max(len(weights) - 1, 1))
    return CandidateScores(by_fold=by_fold, is_converged=is_converged, means=means, standard_errors=standard_errors)


def _find_most_regularized(is_eligible: np.ndarray) -> GridIndex:
    """Return the largest eligible alpha, which comes first, with its largest eligible γ, which comes last."""
    alpha_index = np.argmax(is_eligible.any(axis=0))
    return GridIndex(int(np.flatnonzero(is_eligible[:, alpha_index])[-1]), int(alpha_index))


def _select_alpha(mean_scores: np.ndarray, standard_errors: np.ndarray) -> AlphaSelection:
    """Select the highest mean score, and the most regularized fit within one standard error of it.

    Both arguments have shape (n_candidates, n_gammas, n_alphas).
    """
    is_best = mean_scores == np.nanmax(mean_scores)
    candidate_index = int(np.argmax(is_best.any(axis=(1, 2))))
    best = _find_most_regularized(is_best[candidate_index])
    threshold = mean_scores[candidate_index][best] - np.nan_to_num(standard_errors[candidate_index][best])
    return AlphaSelection(
        candidate_index, best, one_se=_find_most_regularized(mean_scores[candidate_index] >= threshold)
    )


def select_converged_alpha(
    estimator_name: str, result: CrossValidationResult, scores: CandidateScores, tol: float
) -> AlphaSelection:
    """Select among the alphas at which every fit converged, and warn of the others."""
    is_converged = scores.is_converged[:, 0]  # It is the same for each γ.
    if is_converged.all():
        return _select_alpha(scores.means, scores.standard_errors)

    message = (
        f"{estimator_name} left out {np.sum(~is_converged)} of {is_converged.size} alphas, at which a fit did "
        f"not converge: {format_convergence_message(result.status, result.residual, tol)}"
    )
    if is_converged.any():
        warn_at_caller(message, ConvergenceWarning)
        return _select_alpha(scores.means, scores.standard_errors)
    fallback_indices = np.argwhere(result.status[..., -1] == Status.CONVERGED)
    if not len(fallback_indices):
        raise RuntimeError(message)
    message += " With none left to compare, it selected the largest alpha whose fit to all samples converged."
    warn_at_caller(message, ConvergenceWarning)
    candidate_index, alpha_index = fallback_indices[0].tolist()
    fallback = GridIndex(gamma_index=scores.means.shape[1] - 1, alpha_index=alpha_index)
    return AlphaSelection(candidate_index, best=fallback, one_se=fallback)
