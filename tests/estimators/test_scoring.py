"""Scorers and metadata routing in cross-validation."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_SAMPLES

SMALL_GRID = {"alphas": 8, "eps": 0.2}
GROUPS = np.arange(N_SAMPLES) % 7


@pytest.fixture
def _enable_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def assert_matches_grid_search(model, estimator, X, y, **params):
    """Assert that the scores of a fitted `model` are those of `GridSearchCV` with the same options."""
    search = GridSearchCV(
        estimator, {"alpha": model.alphas_}, cv=model.cv, scoring=model.scoring, refit=False, error_score="raise"
    )
    search.fit(X, y, **params)
    assert_allclose(model.mean_scores_, search.cv_results_["mean_test_score"], rtol=1e-4)


def test_callable_scorer_receives_each_fit():
    model = pe.LassoCV(alphas=8, scoring=lambda fit, X, y: -abs(np.log(fit.alpha / 0.1))).fit(*data.make_regression())
    assert model.alpha_ == model.alphas_[np.abs(np.log(model.alphas_ / 0.1)).argmin()]


def test_class_weights_are_not_passed_to_scorer():
    X, y = data.make_regression()
    options = {"alphas": 8, "eps": 0.2, "class_weight": "balanced"}
    callable_model, named_model = (
        pe.SparseLogisticRegressionCV(scoring=scoring, **options).fit(X, y > np.quantile(y, 0.7))
        for scoring in (lambda fit, X, y: np.mean(fit.predict(X) == y), "accuracy")
    )
    assert_allclose(callable_model.scores_, named_model.scores_)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("scoring", ["neg_log_loss", metrics.get_scorer("neg_log_loss")], ids=["name", "scorer"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_log_loss_scores_folds_that_lack_a_class(scoring, class_count):
    X, _ = data.make_regression()
    y = np.array(["common", "frequent"])[np.arange(N_SAMPLES) % (class_count - 1)]
    y[[3, 30]] = "rare"
    actual = pe.SparseLogisticRegressionCV(scoring=scoring, **SMALL_GRID).fit(X, y)
    expected = pe.SparseLogisticRegressionCV(**SMALL_GRID).fit(X, y)
    assert np.isfinite(actual.scores_).all()
    assert_allclose(actual.scores_, expected.scores_)


@pytest.mark.parametrize(
    ("scoring", "metric"), [("neg_log_loss", metrics.log_loss), ("neg_brier_score", metrics.brier_score_loss)]
)
def test_leave_one_out_scores_every_fold(scoring, metric):
    X, y = data.make_classification()
    X = X[:12]
    y = y[:12] + 1  # A metric cannot infer the positive class from one label in {1, 2}.
    model = pe.SparseLogisticRegressionCV(cv=LeaveOneOut(), scoring=scoring, **SMALL_GRID).fit(X, y)
    estimator = pe.SparseLogisticRegression(model.alphas_[4])
    probabilities = cross_val_predict(estimator, X, y, cv=LeaveOneOut(), method="predict_proba")
    assert np.isfinite(model.scores_).all()
    assert model.mean_scores_[4] == pytest.approx(-metric(y, probabilities[:, 1]), rel=1e-4)


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:Only one class")
def test_cv_warns_when_score_is_undefined_on_some_folds():
    X, _ = data.make_regression()
    y = np.isin(np.arange(N_SAMPLES), [3, 30])
    with pytest.warns(UserWarning, match="'roc_auc' is undefined on 3 of 5 folds"):
        model = pe.SparseLogisticRegressionCV(scoring="roc_auc", **SMALL_GRID).fit(X, y)
    assert np.isfinite(model.scores_).all(axis=0).sum() == 2


@pytest.mark.parametrize("scoring", ["neg_brier_score", "average_precision", "f1"])
def test_named_scorer_accepts_string_labels(scoring):
    X, y = data.make_classification()
    model = pe.SparseLogisticRegressionCV(cv=3, scoring=scoring, **SMALL_GRID).fit(X, np.array(["ham", "spam"])[y])
    assert_array_equal(model.classes_, ["ham", "spam"])
    assert_matches_grid_search(model, pe.SparseLogisticRegression(), X, y)


def test_scorer_object_receives_original_labels():
    X, y = data.make_classification()
    labels = np.array(["ham", "spam"])[y]
    scorer = metrics.make_scorer(metrics.recall_score, pos_label="ham")
    model = pe.SparseLogisticRegressionCV(cv=3, scoring=scorer, **SMALL_GRID).fit(X, labels)
    assert_matches_grid_search(model, pe.SparseLogisticRegression(), X, labels)


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize("scoring", ["neg_max_error", lambda fit, X, y: fit.score(X, y)], ids=["name", "function"])
def test_cv_warns_when_scorer_lacks_sample_weight(scoring):
    X, y = data.make_regression()
    weights = data.make_sample_weights()
    with pytest.warns(UserWarning, match="does not accept sample_weight") as records:
        model = pe.LassoCV(cv=3, scoring=scoring, **SMALL_GRID).fit(X, y, weights)
    assert [record.filename for record in records] == [__file__]
    assert_matches_grid_search(model, linear_model.Lasso(tol=1e-12), X, y, sample_weight=weights)


def test_scorer_function_receives_sample_weight():
    def compute_score(fit, X, y, sample_weight):
        return fit.score(X, y, sample_weight=sample_weight)

    X, y = data.make_regression()
    weights = data.make_sample_weights()
    model = pe.LassoCV(cv=3, scoring=compute_score, **SMALL_GRID).fit(X, y, weights)
    assert_matches_grid_search(model, linear_model.Lasso(tol=1e-12), X, y, sample_weight=weights)


@pytest.mark.usefixtures("_enable_routing")
def test_pipeline_routes_groups_and_sample_weight_like_sklearn():
    X, y = data.make_regression()
    actual = pe.LassoCV(cv=GroupKFold(3), **SMALL_GRID)
    expected = linear_model.LassoCV(cv=GroupKFold(3), tol=1e-12, **SMALL_GRID)
    for model in (actual, expected):
        make_pipeline(StandardScaler(), model).fit(X, y, groups=GROUPS, sample_weight=data.make_sample_weights())
    assert_allclose(actual.mse_path_, expected.mse_path_, rtol=1e-4)


@pytest.mark.usefixtures("_enable_routing")
@pytest.mark.parametrize("score_request", [True, False, "score_weight"])
def test_cv_honors_score_request(score_request):
    X, y = data.make_regression()
    scorer = metrics.get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=score_request)
    params = {"sample_weight": data.make_sample_weights()}
    if score_request == "score_weight":
        params["score_weight"] = pd.Series(data.make_sample_weights(seed=2), index=np.arange(N_SAMPLES)[::-1])
    model = pe.LassoCV(cv=3, scoring=scorer, **SMALL_GRID).fit(X, y, **params)
    assert_matches_grid_search(model, linear_model.Lasso(tol=1e-12), X, y, **params)


@pytest.mark.usefixtures("_enable_routing")
def test_cv_routes_aliased_groups_to_splitter():
    X, y = data.make_regression()
    splitter = GroupKFold(3).set_split_request(groups="site")
    model = pe.LassoCV(cv=splitter, scoring="r2", **SMALL_GRID).fit(X, y, site=GROUPS)
    assert_matches_grid_search(model, linear_model.Lasso(tol=1e-12), X, y, site=GROUPS)


@pytest.mark.parametrize("is_routing_enabled", [False, True])
def test_cv_raises_on_unrequested_metadata(is_routing_enabled):
    with sklearn.config_context(enable_metadata_routing=is_routing_enabled), pytest.raises(TypeError, match="site"):
        pe.LassoCV().fit(*data.make_regression(), site=GROUPS)
