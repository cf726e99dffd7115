"""The Cox estimators, against R's survival and glmnet, and statsmodels."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, LeaveOneOut, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import proxjax as px
from proxjax import estimators as pe
from proxjax.estimators.survival_metrics import compute_concordance
from tests.estimators import data
from tests.estimators.data import N_SAMPLES
from tests.estimators.r_script import evaluate_in_r

X, intervals = data.make_survival()
y = intervals[:, 1:]
X4 = X[:, :4]
weights = data.make_sample_weights()
offset = data.make_counts()[2]
strata = np.arange(N_SAMPLES) % 2
folds = np.arange(N_SAMPLES) % 5 + 1
TIMES = [0, 2, 3.5, 6, 100]
GRID = {"alphas": 6, "eps": 0.3, "cv": PredefinedSplit(folds)}

DEFINITIONS = """
y <- Surv(intervals[, 2], intervals[, 3])
intervals <- Surv(intervals[, 1], intervals[, 2], intervals[, 3])
X4 <- X[, 1:4]
glmnet.control(epsnr=1e-14, mxitnr=200)
penalized <- function(...) as.vector(coef(glmnet(X, ..., family="cox", lambda=0.1, thresh=1e-20, maxit=1e7)))
curve <- function(...) {
    cv <- cv.glmnet(X, ..., family="cox", nlambda=6, lambda.min.ratio=0.3, foldid=folds, thresh=1e-20)
    cv <- cv.glmnet(X, ..., family="cox", lambda=cv$lambda, foldid=folds, thresh=1e-20)
    c(cv$lambda.min, cv$lambda.1se, cv$lambda, cv$cvm, cv$cvsd)
}
unpenalized <- function(ties) {
    fit <- coxph(intervals ~ X4 + strata(s) + offset(o), weights=w, ties=ties, robust=FALSE)
    curves <- survfit(fit, newdata=list(X4=X4[1:2, ], s=s[1:2], o=o[1:2]), se.fit=FALSE)
    c(coef(fit), fit$concordance["concordance"], summary(curves, times=times, extend=TRUE)$surv)
}
"""
EXPRESSIONS = {
    "right_censored": "penalized(y, alpha=0.5, weights=w, offset=o)",
    "intervals": "penalized(stratifySurv(intervals, s))",
    "curve": "curve(y)",
    "efron": "unpenalized('efron')",
    "breslow": "unpenalized('breslow')",
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    inputs = {"X": X, "intervals": intervals, "w": weights, "o": offset, "s": strata, "folds": folds, "times": TIMES}
    return evaluate_in_r(tmp_path_factory.mktemp("cox"), inputs, DEFINITIONS, EXPRESSIONS)


def test_elastic_net_matches_glmnet(reference):
    model = pe.SparseCoxRegression(0.1, "breslow", l1_ratio=0.5, standardize=True).fit(X, y, weights, offset)
    assert 0 < np.count_nonzero(model.coef_) < X.shape[1]
    assert_allclose(model.coef_, reference["right_censored"], atol=1e-5)


def test_stratified_intervals_match_glmnet(reference):
    model = pe.SparseCoxRegression(0.1, "breslow", standardize=True).fit(X, intervals, strata=strata)
    assert_allclose(model.coef_, reference["intervals"], atol=1e-5)


def test_cv_matches_glmnet(reference):
    model = pe.SparseCoxRegressionCV(ties="breslow", standardize=True, **GRID).fit(X, y)
    actual = np.r_[model.alpha_best_, model.alpha_1se_, model.alphas_, -model.mean_scores_, model.score_errors_]
    assert_allclose(actual, reference["curve"], rtol=1e-4)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_fit_score_and_curves_match_coxph(reference, ties):
    model = pe.SparseCoxRegression(0, ties).fit(X4, intervals, weights, offset, strata=strata)
    score = model.score(X4, intervals, weights, offset, strata=strata)
    curves = model.predict_survival_function(X4[:2], TIMES, strata=strata[:2], offset=offset[:2])
    assert_allclose(np.r_[model.coef_, score, curves.ravel()], reference[ties], atol=1e-5)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_unpenalized_fit_matches_statsmodels(ties):
    regression = pytest.importorskip("statsmodels.duration.hazard_regression")
    start, stop, event = intervals.T
    expected = regression.PHReg(stop, X4, event, entry=start, strata=strata, offset=offset, ties=ties).fit()
    model = pe.SparseCoxRegression(0, ties).fit(X4, intervals, offset=offset, strata=strata)
    assert_allclose(model.coef_, expected.params, atol=1e-5)


def test_concordance_matches_pair_enumeration():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        start, stop, event = data.make_survival(seed)[1].T.round()
        stop += 1
        scores, labels, sample_weights = rng.integers(0, [[seed + 1], [3], [3]], (3, N_SAMPLES))
        concordant_weight = total_weight = 0
        for i, j in itertools.permutations(range(N_SAMPLES), 2):
            is_later = stop[j] > stop[i] or (stop[j] == stop[i] and not event[j])
            if event[i] and labels[i] == labels[j] and start[j] < stop[i] and is_later:
                total_weight += sample_weights[i] * sample_weights[j]
                concordant_weight += sample_weights[i] * sample_weights[j] * (1 + np.sign(scores[i] - scores[j])) / 2
        response = pd.DataFrame({"start": start, "stop": stop, "event": event, "strata": labels})
        assert_allclose(compute_concordance(response, scores, sample_weights), concordant_weight / total_weight)


def test_concordance_without_comparable_pair_is_nan():
    assert np.isnan(compute_concordance([[1, 0], [2, 1]], np.array([0.0, 1.0]), None))


def test_raw_data_give_same_curves():
    expected = pe.SparseCoxRegression(0.1, standardize=True).fit(X, y)
    order = np.random.default_rng(0).permutation(N_SAMPLES)
    raw_X = (X + 1e6) * np.logspace(-6, 6, X.shape[1])
    raw_y = np.rec.fromarrays([y[:, 1] == 1, 86400 * y[:, 0]], names="Status,Survival_in_seconds")
    model = clone(expected).fit(scipy.sparse.csr_array(raw_X[order]), raw_y[order])
    assert_array_equal(model.event_times_, 86400 * expected.event_times_)
    assert_allclose(model.predict_survival_function(raw_X), expected.predict_survival_function(X), atol=1e-5)


def test_splitting_follow_up_keeps_fit():
    rows = np.r_[:N_SAMPLES, :N_SAMPLES]
    split_y = intervals[rows]
    split_y[:N_SAMPLES, 0] = split_y[N_SAMPLES:, 1] = intervals[:, :2].mean(axis=1)
    split_y[N_SAMPLES:, 2] = 0
    expected = pe.SparseCoxRegression(0.1).fit(X, intervals)
    model = pe.SparseCoxRegression(0.05).fit(X[rows], split_y)  # The loss is a mean over twice as many rows.
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_allclose(model.score(X[rows], split_y), expected.score(X, intervals))


def test_zero_weight_drops_sample():
    is_kept = np.arange(N_SAMPLES) % 4 > 0
    expected = pe.SparseCoxRegression(0.1).fit(X[is_kept], y[is_kept])
    model = pe.SparseCoxRegression(0.1).fit(np.where(is_kept[:, None], X, 1e4), y, is_kept)
    assert_allclose(model.predict_survival_function(X), expected.predict_survival_function(X), atol=1e-5)


def test_monotone_likelihood_warns():
    with pytest.warns(px.ConvergenceWarning, match="UNBOUNDED"):
        pe.SparseCoxRegression(0).fit(X[:, :1], np.c_[np.exp(X[:, 0]), y[:, 1]])


def test_meta_estimators_match_named_class():
    response = pd.DataFrame({"time": y[:, 0], "event": y[:, 1], "strata": np.array(["a", "b"])[strata]})
    expected = pe.SparseCoxRegressionCV(scoring="concordance", **GRID).fit(X, y, strata=response["strata"])
    model = pe.CrossValidated(pe.GeneralizedLinearEstimator(family="cox"), scoring="concordance", **GRID)
    model = pickle.loads(pickle.dumps(model.fit(X, response)))
    assert_allclose(model.predict_survival_function(X, strata="b"), expected.predict_survival_function(X, strata="b"))

    pipeline = make_pipeline(StandardScaler(with_std=False), pe.SparseCoxRegression())
    search = GridSearchCV(pipeline, {"sparsecoxregression__alpha": expected.alphas_[-2:]}, cv=GRID["cv"])
    assert_allclose(search.fit(X, response).cv_results_["mean_test_score"], expected.mean_scores_[-2:])


def test_scorer_receives_survival_function_of_training_samples():
    def score_mean_survival(model, X, y):
        assert y.dtype.names == ("event", "time")
        return model.predict_survival_function(X, 4).mean()

    model = pe.SparseCoxRegressionCV(scoring=score_mean_survival, **GRID).fit(X, y, offset=offset)
    fold_model = pe.SparseCoxRegression(model.alphas_[-1]).fit(X[folds > 1], y[folds > 1], offset=offset[folds > 1])
    expected = fold_model.predict_survival_function(X[folds == 1], 4, offset=offset[folds == 1]).mean()
    assert_allclose(model.scores_[-1, 0], expected, atol=1e-5)


def test_cv_omits_folds_without_events():
    model = pe.SparseCoxRegressionCV(alphas=2, eps=0.5, cv=LeaveOneOut()).fit(X[:12], y[:12])
    assert_array_equal(np.isnan(model.scores_[0]), y[:12, 1] == 0)
    assert_allclose(model.mean_scores_, np.nanmean(model.scores_, axis=1))


def test_default_folds_are_stratified_by_event():
    order = np.argsort(y[:, 1])
    model = pe.SparseCoxRegressionCV(alphas=2, eps=0.5).fit(X[order], y[order])
    assert np.isfinite(model.scores_).all()


def test_plot_shows_survival_function_with_plain_labels():
    dataframe = pd.DataFrame(X).add_prefix("x").rename(index={0: "_first", 1: "$\\second$"})
    model = pe.SparseCoxRegression(0.1).fit(dataframe, y)
    ax = model.plot_survival_function(dataframe[:2], Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_first", "$\\second$"]
    assert_array_equal(ax.lines[1].get_xdata(), np.r_[0, model.event_times_])
    assert_allclose(ax.lines[1].get_ydata(), np.r_[1, model.predict_survival_function(dataframe)[1]])


def test_invalid_prediction_arguments_raise():
    model = pe.SparseCoxRegression(0.1).fit(X, y, strata=strata)
    with pytest.raises(ValueError, match=r"fitted with strata. Pass strata, from \[0, 1\]"):
        model.predict_survival_function(X)
    with pytest.raises(ValueError, match=r"unknown labels \[7\]"):
        model.predict_survival_function(X, strata=7)
    with pytest.raises(ValueError, match="times must be finite and non-negative, but -1"):
        model.predict_survival_function(X, -1, strata=0)
    with pytest.raises(ValueError, match="fitted with strata, so its score needs them"):
        model.score(X, y)
    with pytest.raises(ValueError, match="fitted without strata"):
        model.fit(X, y).predict_survival_function(X, strata=0)
    assert not hasattr(pe.CrossValidated(pe.Lasso()), "predict_survival_function")


def convert_to_times(y):
    """Return survival data for a target of scikit-learn's checks, or None if it is None."""
    return y if y is None else np.column_stack([np.abs(np.asarray(y)).astype(float), np.ones(len(np.asarray(y)))])


class CoxWithScalarTarget(pe.SparseCoxRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, convert_to_times(y), sample_weight)

    def score(self, X, y):
        return super().score(X, convert_to_times(y))


def test_check_estimator_passes_with_converted_target():
    results = check_estimator(CoxWithScalarTarget(0.1, "breslow"), on_fail=None, on_skip=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 40
