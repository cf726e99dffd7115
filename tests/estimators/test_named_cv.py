"""The cross-validated classes that take the parameters of their model, and the multi-task elastic net."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data

GRID = {"alphas": 6, "eps": 0.05, "cv": 3}
TIGHT_OPTIONS = {"tol": 1e-13, "max_iter": 100_000}
WEIGHTS = np.linspace(0.5, 2, data.N_FEATURES)


@pytest.mark.parametrize("name", [name for name in pe.__all__ if name + "CV" in pe.__all__])
def test_cv_class_has_parameters_and_defaults_of_its_model(name):
    expected = getattr(pe, name)().get_params()
    for ignored_name in ("alpha", "warm_start", "precompute", "covariance", "verbose"):
        expected.pop(ignored_name, None)
    assert expected.items() <= getattr(pe, name + "CV")().get_params().items()


@pytest.mark.parametrize("name", [name for name in pe.__all__ if name + "CV" in pe.__all__])
def test_model_takes_alpha_as_first_positional_parameter(name):
    parameter = next(iter(inspect.signature(getattr(pe, name)).parameters.values()))
    assert (parameter.name, parameter.kind) == ("alpha", parameter.POSITIONAL_OR_KEYWORD)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GroupLasso", {"groups": 4, "positive": True}),
        ("MCPRegression", {"gamma": 5.0, "standardize": True}),
        ("SparsePoissonRegression", {"l1_ratio": 0.5, "penalty_weights": WEIGHTS}),
        ("GeneralizedLinearEstimator", {"family": "poisson", "penalty": px.NormL1()}),
    ],
)
def test_cv_class_matches_cross_validated_and_survives_pickling(name, options):
    X, y, offset = data.make_counts()
    actual = pickle.loads(pickle.dumps(getattr(pe, name + "CV")(**options, **GRID).fit(X, y, offset=offset)))
    expected = pe.CrossValidated(getattr(pe, name)(**options), **GRID).fit(X, y, offset=offset)
    assert_array_equal(actual.scores_, expected.scores_)
    assert_array_equal(actual.predict(X, offset), expected.predict(X, offset))


@pytest.mark.parametrize("l1_ratio", [0.0, 0.3])
def test_multi_task_elastic_net_matches_sklearn(l1_ratio):
    X, Y = data.make_multi_task()
    actual = pe.MultiTaskElasticNet(0.3, l1_ratio=l1_ratio, tol=1e-9).fit(X, Y)
    expected = linear_model.MultiTaskElasticNet(0.3, l1_ratio=l1_ratio, **TIGHT_OPTIONS).fit(X, Y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-7)
    assert_allclose(actual.intercept_, expected.intercept_, atol=1e-7)
    assert abs(actual.dual_gap_) < 1e-9


@pytest.mark.parametrize(
    ("name", "options"), [("MultiTaskLassoCV", {}), ("MultiTaskElasticNetCV", {"l1_ratio": [0.3, 0.9]})]
)
def test_multi_task_cv_matches_sklearn(name, options):
    X, Y = data.make_multi_task()
    actual = getattr(pe, name)(**options, **GRID).fit(X, Y)
    expected = getattr(linear_model, name)(**options, **GRID, **TIGHT_OPTIONS).fit(X, Y)
    assert_allclose(actual.alphas_, expected.alphas_)
    assert_allclose(actual.mse_path_, expected.mse_path_, rtol=1e-5)
    assert actual.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("make_data", [data.make_regression, data.make_multi_task])
def test_path_function_matches_sklearn(name, make_data):
    X, y = make_data()
    alphas, coefs, gaps = getattr(pe, name)(X, y, alphas=6, eps=0.05, tol=1e-9)
    expected_alphas, expected_coefs, _ = getattr(linear_model, name)(X, y, alphas=6, eps=0.05, **TIGHT_OPTIONS)
    assert_allclose(alphas, expected_alphas)
    assert_allclose(coefs, expected_coefs, atol=1e-6)
    assert_allclose(gaps, np.zeros(6), atol=1e-7)


def test_multi_task_cv_without_l1_term_requires_alphas():
    with pytest.raises(ValueError, match=r"l1_ratio=0.*Pass alphas"):
        pe.MultiTaskElasticNetCV(l1_ratio=0).fit(*data.make_multi_task())
