"""Cross-validation folds, as weights on the samples."""

import numbers
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from proxjax.estimators.input_validation import ValidatedData
from proxjax.estimators.type_aliases import SplitterLike

# That of scikit-learn's `check_cv`.
_DEFAULT_FOLD_COUNT = 5


class RegressionFold(NamedTuple):
    """The training weight of every sample, and the indices of the test samples that have a positive weight."""

    train_weights: np.ndarray
    test_indices: np.ndarray


def _get_split_labels(cv: SplitterLike | None, data: ValidatedData) -> tuple[np.ndarray, bool]:
    """Return the y that the splitter receives, and whether a number of folds is stratified by it."""
    if data.target.dtype.names is None:
        return data.target, data.classes is not None
    is_event = data.target["event"]
    # `StratifiedKFold` warns of a class with fewer samples than folds, which is harmless for the censored ones.
    fold_count = int(cv) if isinstance(cv, numbers.Integral) else _DEFAULT_FOLD_COUNT
    return is_event, bool(np.count_nonzero(~is_event) >= fold_count)


def split_folds(
    cv: SplitterLike | None, data: ValidatedData, split_params: Mapping[str, object]
) -> list[RegressionFold]:
    """Return the folds of `cv`. `split_params` are the keyword arguments of the splitter's `split`."""
    from sklearn.model_selection import check_cv

    labels, is_stratified = _get_split_labels(cv, data)
    splitter = check_cv(cv, labels, classifier=is_stratified)
    sample_indices = np.arange(len(data.y))
    other_params = dict(split_params)
    groups = other_params.pop("groups", None)
    folds: list[RegressionFold] = []
    # A splitter yields indices, possibly repeated, or masks.
    for train, test in splitter.split(data.X, labels, groups, **other_params):
        train_counts = np.bincount(sample_indices[train], minlength=len(sample_indices))
        train_weights = data.weights * train_counts
        if not train_weights.any():
            raise ValueError(f"Fold {len(folds)} of cv has no training row with a positive weight.")
        test_indices = sample_indices[test]
        folds.append(RegressionFold(train_weights, test_indices[data.weights[test_indices] > 0]))
    if not any(len(fold.test_indices) for fold in folds):
        raise ValueError("cv holds out no row with a positive weight. If it is a generator, it may be exhausted.")
    return folds
