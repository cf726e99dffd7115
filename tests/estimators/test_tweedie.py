"""The Gamma and Tweedie families, against scikit-learn and statsmodels. test_glmnet.py has the ℓ1 penalty."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data

X, costs = data.make_costs()
claims = costs * (np.arange(len(X)) % 3 > 0)
weights = data.make_sample_weights()


@pytest.mark.parametrize(
    ("family", "power", "y"), [("gamma", 2, costs), ("tweedie", 1.5, claims), (pe.Family.create_tweedie(3), 3, costs)]
)
def test_ridge_fit_matches_sklearn(family, power, y):
    solver = "newton-cholesky" if power <= 2 else "lbfgs"
    expected = TweedieRegressor(power=power, alpha=0.1, link="log", solver=solver, tol=1e-12, max_iter=1000)
    expected.fit(X, y, weights)
    model = pe.GeneralizedLinearEstimator(family=family, penalty=px.ElasticNet(0.1, 0)).fit(X, y, weights)
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-5)
    assert_allclose(model.score(X, y, weights), expected.score(X, y, weights), rtol=1e-5)


def test_unpenalized_fit_matches_statsmodels():
    api = pytest.importorskip("statsmodels.api")
    offset = data.make_counts()[2]
    family = api.families.Gamma(api.families.links.Log())
    reference_model = api.GLM(costs, api.add_constant(X), family, offset=offset, var_weights=weights)
    expected = reference_model.fit(maxiter=5000, tol=1e-13)
    assert expected.converged
    model = pe.SparseGammaRegression(0).fit(X, costs, weights, offset)
    assert_allclose(np.r_[model.intercept_, model.coef_], expected.params, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_unit_of_y_changes_only_intercept(unit):
    expected = pe.SparseGammaRegression(0.1).fit(X, costs)
    model = pe.SparseGammaRegression(0.1).fit(X, unit * costs)
    assert_allclose(
        np.r_[model.intercept_ - np.log(unit), model.coef_], np.r_[expected.intercept_, expected.coef_], atol=1e-6
    )


def test_gamma_with_zero_response_raises():
    with pytest.raises(ValueError, match="y must be positive for the Gamma family"):
        pe.SparseGammaRegression().fit(X, claims)
