"""The estimators behave as scikit-learn's own do."""

import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data

SMALL_GRID = {"alphas": 8, "eps": 0.05, "cv": 3}
TINY_GRID = {"alphas": 3, "eps": 0.05, "cv": 2}
ESTIMATORS = [
    pe.Lasso(),
    pe.ElasticNet(),
    pe.MultiTaskLasso(),
    pe.MultiTaskElasticNet(),
    pe.GroupLasso(),
    pe.MCPRegression(),
    pe.SparseLogisticRegression(),
    pe.SparsePoissonRegression(),
    pe.SparseGammaRegression(),
    pe.GeneralizedLinearEstimator(),
    pe.Slope(),
    pe.QuantileRegressor(),
    pe.LassoCV(),
    pe.ElasticNetCV(),
    pe.SparseLogisticRegressionCV(alphas=8, eps=0.2, cv=2),
    pe.SparsePoissonRegressionCV(**TINY_GRID),
    pe.SparseGammaRegressionCV(**TINY_GRID),
    pe.MultiTaskLassoCV(**TINY_GRID),
    pe.MultiTaskElasticNetCV(**TINY_GRID),
    pe.GroupLassoCV(**TINY_GRID),
    pe.MCPRegressionCV(**TINY_GRID),
    pe.GeneralizedLinearEstimatorCV(**TINY_GRID),
    pe.SlopeCV(tol=1e-10, **TINY_GRID),  # One check needs 7 digits, and this penalty has no second-order solver.
    pe.CrossValidated(pe.Lasso(standardize=True), **SMALL_GRID),
]


def test_estimator_list_covers_public_classes():
    assert {type(estimator).__name__ for estimator in ESTIMATORS} == set(pe.__all__) - {
        "Family",
        "GraphicalLasso",  # test_graphical.py checks these three.
        "GraphicalLassoCV",
        "JointGraphicalLasso",
        "SparseCoxRegression",  # Their y has two columns, so test_cox.py adapts the checks.
        "SparseCoxRegressionCV",
        "enet_path",
        "lasso_path",
    }


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_check_estimator_passes(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 50
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("suffix", ["", "CV"])
@pytest.mark.parametrize("model_name", ["Lasso", "ElasticNet", "MultiTaskLasso", "MultiTaskElasticNet"])
def test_parameters_and_attributes_match_sklearn(model_name, suffix):
    name = model_name + suffix
    X, y = data.make_multi_task() if name.startswith("MultiTask") else data.make_regression()
    actual = getattr(pe, name)()
    expected = getattr(linear_model, name)()
    assert expected.get_params().keys() - {"n_alphas"} <= actual.get_params().keys()
    actual.fit(X, y)
    expected.fit(X, y)
    for attribute in (a for a in vars(expected) if a.endswith("_") and a != "eps_"):
        assert np.shape(getattr(actual, attribute)) == np.shape(getattr(expected, attribute)), attribute


def test_multiprocess_grid_search_matches_sklearn():
    X, y = data.make_regression()

    def search(lasso, n_jobs):
        grid = {"lasso__alpha": [0.01, 0.1, 1.0]}
        return GridSearchCV(make_pipeline(StandardScaler(), lasso), grid, cv=3, n_jobs=n_jobs).fit(X, y)

    actual = search(pe.Lasso(), 2)
    expected = search(linear_model.Lasso(tol=1e-12), None)
    assert actual.best_params_ == expected.best_params_
    assert_allclose(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-5)


class _JaxRejectingPickler(pickle.Pickler):
    def persistent_id(self, obj):
        assert not isinstance(obj, jax.Array)


@pytest.mark.parametrize(
    "estimator",
    [
        pe.Lasso(0.1),
        pe.LassoCV(**SMALL_GRID),
        pe.SparseLogisticRegressionCV(**SMALL_GRID),
        pe.GeneralizedLinearEstimator(penalty=px.NormL1(jax.numpy.array(0.1), jax.numpy.ones(32))),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_pickle_excludes_jax_arrays_and_training_data(estimator, tmp_path):
    X, eta, _ = data.make_design(p=32)
    fitted = clone(estimator).fit(X, eta > 0)
    with open(tmp_path / "model", "wb") as file:
        _JaxRejectingPickler(file).dump(fitted)
    pickle_bytes = (tmp_path / "model").read_bytes()
    assert len(pickle_bytes) < X.nbytes
    assert_array_equal(pickle.loads(pickle_bytes).predict(X), fitted.predict(X))


@pytest.mark.parametrize(
    "estimator", [pe.Lasso(0.1), pe.LassoCV(n_jobs=2, **SMALL_GRID)], ids=["single_fit", "threads"]
)
def test_fit_returns_float64_without_x64(estimator):
    X, y = data.make_regression()
    expected = clone(estimator).fit(X, y).coef_
    jax.config.update("jax_enable_x64", False)
    try:
        fitted = clone(estimator).fit(X, y)
        assert not jax.config.jax_enable_x64
    finally:
        jax.config.update("jax_enable_x64", True)
    assert type(fitted.coef_) is np.ndarray
    assert fitted.coef_.dtype == fitted.intercept_.dtype == fitted.predict(X.astype(np.float32)).dtype == np.float64
    assert_array_equal(fitted.coef_, expected)


def test_import_names_missing_extra_and_defers_slow_modules():
    script = """
import sys
sys.modules["sklearn"] = None
try:
    import proxjax.estimators
except ModuleNotFoundError as error:
    print(error)
del sys.modules["sklearn"]
import proxjax.estimators
print([name for name in ("matplotlib", "sklearn.metrics", "sklearn.model_selection") if name in sys.modules])
"""
    message, imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "pip install 'proxjax[stats]'" in message
    assert imported_modules == "[]"
