"""Conventions of scikit-learn's linear models that `check_estimator` does not cover."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES

TIGHT_OPTIONS = {"tol": 1e-13, "max_iter": 100_000}
SMALL_GRID = {"alphas": 8, "eps": 0.1, "cv": 3}


@pytest.mark.parametrize(
    "estimator",
    [
        pe.SparseLogisticRegression(0.03),
        pe.SparsePoissonRegression(0.03),
        pe.MCPRegression(0.03),
        pe.SparseLogisticRegressionCV(**SMALL_GRID),
        pe.CrossValidated(pe.Lasso(), **SMALL_GRID),
        pe.CrossValidated(pe.GeneralizedLinearEstimator(penalty=px.SCAD(1.0)), **SMALL_GRID),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_select_from_model_keeps_every_nonzero_feature(estimator):
    X, y = data.make_classification()
    selector = SelectFromModel(estimator).fit(X, y)
    assert selector.threshold_ == 1e-5
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.ravel() != 0)


@pytest.mark.parametrize(
    "estimator", [pe.SparseLogisticRegression(l1_ratio=0.5), pe.CrossValidated(pe.ElasticNet(), **SMALL_GRID)]
)
def test_select_from_model_thresholds_elastic_net_at_mean(estimator):
    selector = SelectFromModel(estimator).fit(*data.make_classification())
    assert selector.threshold_ == pytest.approx(np.abs(selector.estimator_.coef_).mean())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Lasso", {}),
        ("Lasso", {"l1_ratio": 1, "positive": True, "precompute": False}),
        ("ElasticNet", {"l1_ratio": 0.2, "coef_init": np.ones(N_FEATURES)}),
        ("LassoCV", {"alphas": np.geomspace(0.01, 1, 8)}),
        ("ElasticNetCV", {"eps": 0.1}),
        ("MultiTaskLasso", {"l1_ratio": 1}),
    ],
)
def test_path_matches_sklearn(name, options):
    X, y = data.make_multi_task() if name == "MultiTaskLasso" else data.make_regression()
    options = {"alphas": 8} | options
    alphas, coefs, gaps, n_iter = getattr(pe, name).path(X, y, tol=1e-9, return_n_iter=True, **options)
    expected_alphas, expected_coefs, expected_gaps = getattr(linear_model, name).path(X, y, **options, **TIGHT_OPTIONS)
    assert_allclose(alphas, expected_alphas, strict=True)
    assert_allclose(coefs, expected_coefs, atol=1e-6, strict=True)
    assert_allclose(gaps, expected_gaps, atol=1e-7, strict=True)
    assert len(n_iter) == 8


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"fit_intercept": True}, "unexpected keyword arguments .'fit_intercept'"),
        ({"coef_init": [0.0]}, r"coef_init must have shape \(20,\)"),
        ({"y": np.ones((N_SAMPLES, 2)), "positive": True}, "positive=True requires a vector y"),
    ],
)
def test_path_raises_on_invalid_input(overrides, message):
    X, y = data.make_regression()
    with pytest.raises(ValueError, match=message):
        pe.ElasticNet.path(**{"X": X, "y": y} | overrides)


def test_path_warns_on_max_iter():
    with pytest.warns(px.ConvergenceWarning, match=r"did not converge at \d of 8 alphas"):
        pe.ElasticNetCV.path(*data.make_regression(), l1_ratio=0.5, alphas=8, max_iter=1)


def test_check_input_false_gives_same_fit_and_is_not_routed():
    X, y = data.make_regression()
    assert_array_equal(pe.Lasso(0.1).fit(X, y, check_input=False).coef_, pe.Lasso(0.1).fit(X, y).coef_)
    assert pe.Lasso().get_metadata_routing().fit.requests.keys() == {"sample_weight", "offset"}


@pytest.mark.parametrize("name", ["Lasso", "MultiTaskLasso"])
def test_l1_ratio_is_attribute_but_not_parameter(name):
    model = getattr(pe, name)()
    assert model.l1_ratio == getattr(linear_model, name)().l1_ratio
    assert "l1_ratio" not in model.get_params()


@pytest.mark.parametrize("model", [pe.SparseLogisticRegression(), pe.SparseLogisticRegressionCV(**SMALL_GRID)])
def test_logistic_accepts_random_state_and_verbose(model):
    X, y = data.make_classification()
    actual = clone(model).set_params(random_state=3, verbose=1).fit(X, y)
    assert_array_equal(actual.coef_, clone(model).fit(X, y).coef_)


def test_warm_start_at_optimum_reports_zero_iterations():
    X, y = data.make_regression()
    model = pe.ElasticNet(0.1, tol=1e-9, warm_start=True).fit(X, y)
    assert model.set_params(tol=1e-6).fit(X, y).n_iter_ == 0


@pytest.mark.parametrize(
    "model",
    [
        pe.Lasso(0.003, max_iter=100),
        pe.LassoCV(max_iter=100),
        pe.ElasticNet(0.01, max_iter=100),
        pe.SparseLogisticRegression(0.001, max_iter=100),
        pe.GroupLasso(0.01, groups=4, max_iter=1000),
    ],
    ids=lambda model: type(model).__name__,
)
def test_max_iter_of_sklearn_suffices_on_collinear_raw_data(model):
    rng = np.random.default_rng(0)
    X = (5 * rng.standard_normal((60, 1)) + rng.standard_normal((60, 240))) * 10 ** rng.uniform(-1, 1, 240)
    y = X[:, :5] @ (1 / X[:, :5].std(axis=0)) + rng.standard_normal(60)
    assert model.fit(X, y > 0 if hasattr(model, "predict_proba") else y).converged_
