"""Cross-validation, against scikit-learn and against a separate fit for each fold."""

import threading

import jax
import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES

TIGHT_OPTIONS = {"tol": 1e-12, "max_iter": 100_000}


def score_separate_fits(model, alphas, folds, metric, X, y, weights=None, offset=None):
    """Return `metric(fit, X, y, weights, offset)` on the test rows of each fold, for a fit to its training rows."""

    def select_rows(index):
        return [None if a is None else a[index] for a in (X, y, weights, offset)]

    models = [clone(model).set_params(alpha=alpha) for alpha in alphas]
    return np.array(
        [
            [metric(candidate.fit(*select_rows(train)), *select_rows(test)) for train, test in folds]
            for candidate in models
        ]
    )


def compute_squared_error(fit, X, y, weights, offset):
    return metrics.mean_squared_error(y, fit.predict(X, offset), sample_weight=weights)


def compute_log_loss(fit, X, y, weights, offset):
    return metrics.log_loss(y, fit.predict_proba(X, offset), sample_weight=weights, labels=fit.classes_)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}], ids=str)
def test_lasso_cv_matches_sklearn(seed, options):
    X, y = data.make_regression(seed)
    weights = data.make_sample_weights() if seed % 2 else None
    actual = pe.LassoCV(**options).fit(X, y, weights)
    expected = linear_model.LassoCV(**options, **TIGHT_OPTIONS).fit(X, y, sample_weight=weights)
    assert_allclose(actual.alphas_, expected.alphas_)
    assert actual.alpha_ == pytest.approx(expected.alpha_, rel=1e-12)
    assert_allclose(actual.mse_path_, expected.mse_path_, rtol=1e-4)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-5)
    assert actual.intercept_ == pytest.approx(expected.intercept_, abs=1e-5)


@pytest.mark.parametrize("grid", [{}, {"alphas": [0.01, 1, 0.1, 0.3]}], ids=str)
def test_elastic_net_cv_matches_sklearn(grid):
    X, y = data.make_regression()
    options = {"l1_ratio": [0.2, 0.9, 0.5], "cv": 3, **grid}
    actual = pe.ElasticNetCV(**options).fit(X, y)
    expected = linear_model.ElasticNetCV(**options, **TIGHT_OPTIONS).fit(X, y)
    assert (actual.l1_ratio_, actual.alpha_) == pytest.approx((expected.l1_ratio_, expected.alpha_))
    assert_allclose(actual.alphas_, expected.alphas_, strict=True)
    assert_allclose(actual.mse_path_, expected.mse_path_, rtol=1e-4, strict=True)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-5)


def test_coef_path_and_1se_rule_match_reference():
    X, y = data.make_regression()
    model = pe.LassoCV(rule="1se").fit(X, y)
    path = linear_model.lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=model.alphas_, **TIGHT_OPTIONS)[1]
    assert_allclose(model.coef_path_, path, atol=1e-5)
    assert_allclose(model.intercept_path_, y.mean() - X.mean(axis=0) @ path, atol=1e-5)

    mean = model.mse_path_.mean(axis=1)
    error = model.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    assert_allclose([model.mean_scores_, model.score_errors_], [-mean, error])
    assert model.alpha_best_ == model.alphas_[mean.argmin()]
    assert model.alpha_ == model.alpha_1se_ == model.alphas_[mean <= mean.min() + error[mean.argmin()]].max()
    assert model.alpha_1se_ > model.alpha_best_
    assert_allclose(model.coef_, clone(model.best_estimator_).fit(X, y).coef_, atol=1e-5)


GROUPS = np.arange(N_SAMPLES) % 7
_RNG = np.random.default_rng(0)
SPLITTERS = {
    "groups": GroupKFold(3),
    "series": TimeSeriesSplit(2, gap=3),
    "single": ShuffleSplit(1, test_size=0.3, random_state=0),
    "bootstrap": [(_RNG.integers(0, 40, 40), np.arange(40, N_SAMPLES))],
    "masks": [(GROUPS > 1, GROUPS <= 1), (GROUPS < 5, GROUPS >= 5)],
}


@pytest.mark.parametrize("name", SPLITTERS)
def test_cv_standardizes_on_training_rows(name):
    X, y = data.make_regression()
    weights = data.make_sample_weights()
    cv = SPLITTERS[name]
    X[-3:] *= 10
    groups = GROUPS if name == "groups" else None
    model = pe.LassoCV(alphas=8, eps=0.05, cv=cv, standardize=True).fit(X, y, weights, X[:, 9], groups)
    folds = cv if isinstance(cv, list) else list(cv.split(X, y, groups))
    expected = score_separate_fits(
        pe.Lasso(standardize=True), model.alphas_, folds, compute_squared_error, X, y, weights, X[:, 9]
    )
    assert_allclose(model.mse_path_, expected, rtol=1e-4)
    assert np.isfinite(model.score_errors_).all()


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_logistic_cv_scores_stratified_folds_with_offset(class_count, scoring):
    X, class_indices = data.make_classification(class_count)
    weights = data.make_sample_weights()
    labels = np.array(["c", "a", "b"])[class_indices]
    offset = X[:, 9] if class_count == 2 else X[:, 9:12]
    model = pe.SparseLogisticRegressionCV(alphas=8, eps=0.1, cv=3, scoring=scoring).fit(X, labels, weights, offset)
    folds = list(StratifiedKFold(3).split(X, labels))
    expected = score_separate_fits(
        pe.SparseLogisticRegression(), model.alphas_, folds, compute_log_loss, X, labels, weights, offset
    )
    assert_allclose(model.scores_, -expected, rtol=1e-4)
    assert model.alpha_ == model.alphas_[expected.mean(axis=1).argmin()]
    assert model.coef_path_.shape == (*model.coef_.shape, 8)
    assert np.abs(model.coef_path_[..., 0]).max() < 1e-12 < np.abs(model.coef_path_[..., 1]).max()


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_poisson_cv_scores_deviance_with_offset(scoring):
    X, y, offset = data.make_counts()
    model = pe.CrossValidated(pe.SparsePoissonRegression(), alphas=8, eps=0.1, cv=3, scoring=scoring)
    model.fit(X, y, offset=offset)

    def compute_deviance(fit, X, y, _, offset):
        return metrics.mean_poisson_deviance(y, fit.predict(X, offset))

    expected = score_separate_fits(
        model.estimator, model.alphas_, list(KFold(3).split(X)), compute_deviance, X, y, None, offset
    )
    assert_allclose(model.scores_, -expected, rtol=1e-4)
    assert not hasattr(model.estimator, "coef_")


@pytest.mark.parametrize(
    "estimator",
    [
        pe.MultiTaskLasso(),
        pe.GroupLasso(groups=4),
        pe.MCPRegression(gamma=30, standardize=True),  # Convex at this gamma, so a path and a cold fit agree.
        pe.GeneralizedLinearEstimator(penalty=px.SqrNormL2()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_cross_validated_matches_separate_fits(estimator):
    X, y = data.make_multi_task() if isinstance(estimator, pe.MultiTaskLasso) else data.make_regression()
    alphas = np.geomspace(2, 0.1, 8) if isinstance(estimator, pe.GeneralizedLinearEstimator) else 8
    model = pe.CrossValidated(estimator, alphas=alphas, eps=0.05).fit(X, y)
    expected = score_separate_fits(estimator, model.alphas_, list(KFold(5).split(X)), compute_squared_error, X, y)
    assert_allclose(model.scores_, -expected, rtol=1e-4)
    assert_allclose(model.predict(X), clone(model.best_estimator_).fit(X, y).predict(X), atol=1e-4)


def test_alpha_grid_starts_at_alpha_max_of_penalized_features():
    X, y = data.make_regression()
    model = pe.LassoCV(alphas=8, eps=0.9, penalty_weights=np.r_[0, np.ones(N_FEATURES - 1)]).fit(X, y)
    null_model = linear_model.LinearRegression().fit(X[:, :1], y)
    assert model.alphas_[0] == pytest.approx(np.abs((y - null_model.predict(X[:, :1])) @ X).max() / N_SAMPLES, rel=1e-9)
    assert_allclose(model.coef_path_[:, 0], np.r_[null_model.coef_, np.zeros(N_FEATURES - 1)], atol=1e-5)
    assert np.count_nonzero(model.coef_path_[:, 1]) == 2


def test_grid_search_routes_offset_to_score():
    X, y = data.make_regression()
    with sklearn.config_context(enable_metadata_routing=True):
        lasso = pe.Lasso().set_fit_request(offset=True).set_score_request(offset=True)
        search = GridSearchCV(lasso, {"alpha": [0.1]}, cv=2).fit(X, y, offset=X[:, 0])
    expected = score_separate_fits(lasso, [0.1], list(KFold(2).split(X)), pe.Lasso.score, X, y, None, X[:, 0])
    assert search.best_score_ == pytest.approx(expected.mean())


def test_n_jobs_and_verbose_preserve_scores(capsys):
    X, y = data.make_regression()
    baseline = pe.LassoCV(alphas=8, verbose=False).fit(X, y)
    assert capsys.readouterr().err == ""
    assert_array_equal(pe.LassoCV(alphas=8, n_jobs=2, verbose=True).fit(X, y).scores_, baseline.scores_)
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize(("delay_seconds", "is_shown"), [(0, True), (600, False)])
def test_default_progress_bar_appears_after_delay(delay_seconds, is_shown, monkeypatch, capsys):
    monkeypatch.setattr("proxjax.estimators.cross_validation.DEFAULT_DELAY_SECONDS", delay_seconds)
    pe.LassoCV(alphas=8).fit(*data.make_regression())
    assert ("6/6" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_cv_excludes_unconverged_alphas(n_jobs):
    X, y = data.make_regression(n=25, p=30)  # Small alphas nearly interpolate, which takes many steps.
    lasso = pe.GroupLasso(groups=1, max_iter=4)
    with pytest.warns(px.ConvergenceWarning, match=r"left out \d+ of 100 alphas.*tol is 1e-06") as records:
        model = pe.CrossValidated(lasso, scoring=lambda fit, *_: -fit.alpha, n_jobs=n_jobs).fit(X, y)
    assert [warning.filename for warning in records] == [__file__]
    is_converged = np.isfinite(model.scores_).all(axis=1) & np.isfinite(model.coef_path_).all(axis=0)
    assert 0 < is_converged.sum() < 100
    assert_array_equal(np.isfinite(model.mean_scores_), is_converged)
    assert model.alpha_ == model.alphas_[is_converged].min() > model.alphas_[-1]
    assert model.converged_


def test_cv_falls_back_to_largest_converged_alpha():
    X, y = data.make_regression()
    with pytest.warns(px.ConvergenceWarning, match="none left to compare") as records:
        model = pe.CrossValidated(pe.GroupLasso(groups=1, max_iter=1), alphas=8).fit(X, y)
    assert len(records) == 1
    assert model.converged_
    assert_allclose(model.predict(X), y.mean())
    with pytest.raises(RuntimeError, match="left out 2 of 2 alphas"):
        pe.GroupLassoCV(groups=1, alphas=[0.1, 0.01], max_iter=1).fit(X, y)


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:Only one class", "ignore:.*is undefined on")
@pytest.mark.parametrize(("cv", "scoring"), [(5, None), (KFold(5), None), (5, "roc_auc"), (KFold(5), "accuracy")])
def test_logistic_cv_is_finite_with_rare_class(cv, scoring):
    X = data.make_design(n=66)[0]
    model = pe.SparseLogisticRegressionCV(alphas=8, eps=0.05, cv=cv, scoring=scoring).fit(X, np.arange(66) < 2)
    assert np.isfinite([model.mean_scores_, model.score_errors_]).all()
    assert np.isfinite(model.scores_).all() or scoring == "roc_auc"
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_logistic_cv_fits_fold_with_missing_class():
    X, y = data.make_classification()
    y[:2] = 2
    train = np.arange(10, N_SAMPLES)
    test = np.arange(2, 10)
    folds = [(train, test), (train, np.arange(10))]
    model = pe.SparseLogisticRegressionCV(alphas=8, eps=0.1, cv=folds).fit(X, y)
    # With an ℓ1 penalty, the multinomial fit to two classes predicts as the binomial one does.
    expected = score_separate_fits(pe.SparseLogisticRegression(), model.alphas_, folds[:1], compute_log_loss, X, y)
    assert_allclose(model.scores_[:, :1], -expected, rtol=1e-4)
    assert np.isfinite(model.scores_).all()


@pytest.mark.parametrize(
    "estimator", [pe.Lasso(), pe.Lasso(standardize=True), pe.SparsePoissonRegression(standardize=True)], ids=str
)
@pytest.mark.parametrize("constant", ["column", "y"])
def test_cv_handles_constant_column_or_response_in_fold(estimator, constant):
    X, y, _ = data.make_counts()
    if constant == "y":
        y[10:] = 0
    else:
        X[10:, 0] = 0
        X[10:, 1] = 0.1
    model = pe.CrossValidated(estimator, alphas=8, eps=0.1).fit(X, y)
    assert np.isfinite(model.scores_).all()
    if constant == "column":
        reduced_model = pe.CrossValidated(estimator, alphas=model.alphas_).fit(X[:, 2:], y)
        assert_allclose(model.scores_[:, 0], reduced_model.scores_[:, 0], rtol=1e-4)


def test_mean_scores_exclude_fold_with_zero_test_weight():
    model = pe.LassoCV(alphas=8).fit(*data.make_regression(), sample_weight=np.arange(N_SAMPLES) >= 10)
    assert_allclose(model.mean_scores_, model.scores_[:, 1:].mean(axis=1))


def record_thread_state(model):
    """Fit a cross-validated model, and return the distinct thread-local states in which its scorer ran."""
    states = set()

    def record_state(fit, X, y):
        states.add((threading.current_thread(), jax.default_device.value, sklearn.get_config()["working_memory"]))
        return 0.0

    model.set_params(alphas=8, scoring=record_state).fit(*data.make_regression())
    return states


def test_cv_threads_inherit_jax_and_sklearn_contexts():
    device = jax.devices()[-1]
    with jax.default_device(device), sklearn.config_context(working_memory=123):
        states = record_thread_state(pe.LassoCV(n_jobs=2))
    assert {state[1:] for state in states} == {(device, 123)}
    assert threading.current_thread() not in {state[0] for state in states}


@pytest.mark.parametrize(
    ("config", "n_jobs", "uses_calling_thread"),
    [
        ({"n_jobs": 1}, None, True),
        ({"backend": "sequential"}, None, True),
        ({"n_jobs": 2}, None, False),
        ({"n_jobs": 1}, 2, False),
    ],
    ids=str,
)
def test_default_n_jobs_follows_joblib_parallel_config(config, n_jobs, uses_calling_thread):
    with joblib.parallel_config(**config):
        threads = {state[0] for state in record_thread_state(pe.LassoCV(n_jobs=n_jobs))}
    assert (threads == {threading.current_thread()}) == uses_calling_thread


@pytest.mark.parametrize(("feature_count", "tol_ratio"), [(30, 1e-3), (80, 1)], ids=["small", "large"])
def test_tol_controls_accuracy_of_cv_path(feature_count, tol_ratio):
    X, y = data.make_regression(n=25, p=feature_count)
    X -= X.mean(axis=0)

    def compute_max_violation(tol):
        # Groups of one give the lasso by FISTA. The solver of LassoCV is exact at any tol.
        model = pe.CrossValidated(pe.GroupLasso(groups=1, tol=tol), alphas=8, eps=0.01).fit(X, y)
        coef = model.coef_path_
        correlations = X.T @ (y[:, None] - X @ coef) / (len(y) * model.alphas_)
        return np.where(coef == 0, np.abs(correlations) - 1, np.abs(correlations - np.sign(coef))).max()

    for tol in (1e-2, 1e-6):
        assert 1e-2 * tol_ratio * tol < compute_max_violation(tol) <= 2 * tol_ratio * tol
