"""Cross-validation of the refitted estimate on the validation D-trace loss.

The penalized estimate would select far too many edges, because it needs a small λ to offset its own shrinkage.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxjax.core.solution import ConvergenceWarning
from proxjax.networks.covariances import CovariancePair
from proxjax.networks.data import SampleData, validate_rank_memory, validate_row_counts
from proxjax.networks.problem import FitFailure, NetworkFit, NetworkProblem
from proxjax.utils.progress import show_progress
from proxjax.utils.warnings import warn_at_caller

# The grid of λ/λmax. On simulated graphs, a grid with half this spacing found the edges no better.
_LAMBDA_RATIOS = 0.9 ** np.arange(1, 66)
# The search stops once the loss exceeds its minimum by this many standard errors...
_EARLY_STOP_STANDARD_ERRORS = 2
# ...and the edge count has grown by this factor plus this offset, because outliers cause an early local maximum.
_EARLY_STOP_GROWTH = (1.5, 15)
# If the increase of the loss is not significant, it stops after this larger growth.
_MAX_GROWTH_WITHOUT_IMPROVEMENT = (3, 100)


class NetworkFold(NamedTuple):
    """The problem for a fold's training rows, and the covariances of its validation rows."""

    training: NetworkProblem
    validation: CovariancePair

    def compute_validation_loss(self, fit: NetworkFit) -> float:
        """Return the validation loss of the refitted estimate."""
        return self.validation.evaluate_loss(fit.rows, fit.columns, fit.refitted)


class LambdaScore(NamedTuple):
    """The results at one λ.

    Attributes:
        losses: Each fold's validation loss, minus that of its fit with every penalized entry at zero.
        mean_edge_count: The mean number of penalized edges over the folds.
    """

    lam: float
    losses: np.ndarray
    mean_edge_count: float


def validate_folds(data: SampleData, labels: tuple[str, str]) -> None:
    """Raise unless the groups, which messages call `labels`, can be split into `n_folds` folds."""
    fold_count = int(data.options.n_folds)
    validate_row_counts(data, 2 * fold_count, f"{fold_count}-fold cross-validation", "Give lam or n_edges.", labels)
    validate_rank_memory(data, extra_loss_count=2 * fold_count)


def assign_folds(row_counts: tuple[int, int], fold_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the index of the validation fold of each row, for each group."""
    return [rng.permutation(row_count) % fold_count for row_count in row_counts]


def compute_training_lambda(lam: float, fold_count: int) -> float:
    """Return the λ that has the same ratio to the noise in a fold's training rows as `lam` has in all rows."""
    return lam * math.sqrt(fold_count / (fold_count - 1))


def _build_fold(data: SampleData, problem: NetworkProblem, validation_masks: list[np.ndarray]) -> NetworkFold:
    training_data = data.take_rows([~mask for mask in validation_masks])
    training = problem.with_covariances(training_data.compute_covariances(data.row_counts), is_distributed=True)
    training.validate_bounded(" in a fold")
    return NetworkFold(training, data.take_rows(validation_masks).compute_covariances(ensure_semidefinite=False))


def _compute_standard_error(losses: np.ndarray) -> float:
    return float(losses.std(ddof=1)) / math.sqrt(len(losses))


def _get_best_score(scores: list[LambdaScore]) -> LambdaScore:
    return min(scores, key=lambda score: score.losses.mean())


def _should_stop_early(scores: list[LambdaScore]) -> bool:
    best = _get_best_score(scores)
    increases = scores[-1].losses - best.losses
    is_significant = increases.mean() > _EARLY_STOP_STANDARD_ERRORS * _compute_standard_error(increases)
    factor, offset = _EARLY_STOP_GROWTH if is_significant else _MAX_GROWTH_WITHOUT_IMPROVEMENT
    return scores[-1].mean_edge_count >= factor * best.mean_edge_count + offset


def _score_lambdas(problem: NetworkProblem, folds: list[NetworkFold]) -> tuple[list[LambdaScore], NetworkFit | None]:
    """Score decreasing λ until the loss has reached its minimum. Also return the failed fit that ended it, if any."""
    scores = [LambdaScore(problem.lambda_max, np.zeros(len(folds)), 0)]
    null_losses = [fold.compute_validation_loss(fold.training.null_fit) for fold in folds]
    # The end of the grid is rarely reached. An iterator has no length, so the progress bar shows no total.
    lams = iter(problem.lambda_max * _LAMBDA_RATIOS if problem.lambda_max else ())
    for lam in show_progress(lams, "Cross-validating", " lam", enabled=problem.options.progress):
        losses = []
        edge_counts = []
        for fold in folds:
            fit = fold.training.fit(compute_training_lambda(lam, len(folds)))
            if fit.failure:
                return scores, fit._replace(lam=lam)
            losses.append(fold.compute_validation_loss(fit))
            edge_counts.append(fit.edge_count - problem.null_fit.edge_count)
        scores.append(LambdaScore(lam, np.subtract(losses, null_losses), float(np.mean(edge_counts))))
        if _should_stop_early(scores):
            break
    return scores, None


def _warn_incomplete_search(selected_lam: float, failed_lam: float, failure: FitFailure) -> None:
    warn_at_caller(
        f"Cross-validation stopped before the validation loss reached a minimum: at lam={failed_lam:.3g} the fit "
        f"{failure.description}. The selected lam={selected_lam:.3g} may omit edges. "
        f"To search further, {failure.hint}.",
        ConvergenceWarning,
    )


def cross_validate(
    data: SampleData, problem: NetworkProblem, rng: np.random.Generator
) -> tuple[NetworkFit, pd.DataFrame]:
    """Return the fit with the lowest validation loss, and a table of the λ that were scored.

    The empty network is selected unless another has a loss that is lower by one standard error.
    """
    fold_count = int(data.options.n_folds)
    fold_indices = assign_folds(data.row_counts, fold_count, rng)
    folds = [_build_fold(data, problem, [indices == fold for indices in fold_indices]) for fold in range(fold_count)]
    scores, failed_fit = _score_lambdas(problem, folds)
    if _get_best_score(scores) is not scores[-1]:
        failed_fit = None
    table = pd.DataFrame(
        {
            "lam": [score.lam for score in scores],
            "loss": [score.losses.mean() for score in scores],
            "standard_error": [_compute_standard_error(score.losses) for score in scores],
            "n_edges": [score.mean_edge_count for score in scores],
        }
    )
    selected_fit = problem.null_fit._replace(lam=problem.lambda_max)
    improvements = table[table["loss"] < -table["standard_error"]]
    for lam in improvements.sort_values("loss", kind="stable")["lam"]:
        fit = problem.fit(lam)
        if not fit.failure:
            selected_fit = fit
            break
        failed_fit = fit
    if failed_fit is not None and failed_fit.failure:
        _warn_incomplete_search(selected_fit.lam, failed_fit.lam, failed_fit.failure)
    return selected_fit, table
