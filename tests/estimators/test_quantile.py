"""`QuantileRegressor` against scikit-learn's linear program."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, KFold

from proxjax import estimators as pe
from tests.estimators import data


def make_raw_data(seed):
    """Return columns in units from 0.01 to 10,000, among them years and dummies, and prices with heavy tails."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((200, 5))
    X = np.c_[Z[:, :4] * [1e-2, 1, 1e4, 5] + [0, 0, 5e4, 2010], Z[:, 4] > 1]
    return X, 2e5 + 1e4 * (Z[:, :3] @ [2.0, -1.0, 1.0] + rng.standard_t(2, len(X)))


def compute_objective(model, X, y, weights):
    loss = mean_pinball_loss(y, model.predict(X), sample_weight=weights, alpha=model.quantile)
    return loss + model.alpha * np.abs(model.coef_).sum()


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0.0), (0.9, 0.01), (0.05, 1.0)])
def test_fit_matches_sklearn_on_raw_columns(quantile, alpha, convert):
    X, y = make_raw_data(seed=0)
    weights = np.random.default_rng(1).uniform(-0.5, 3, len(y)).clip(0)
    actual = pe.QuantileRegressor(quantile=quantile, alpha=alpha).fit(convert(X), y, weights)
    expected = linear_model.QuantileRegressor(quantile=quantile, alpha=alpha).fit(X, y, weights)
    assert actual.converged_
    assert_allclose(compute_objective(actual, X, y, weights), compute_objective(expected, X, y, weights), rtol=1e-6)
    assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-4)
    assert_array_equal(actual.coef_ == 0, expected.coef_ == 0)


def test_parameters_include_those_of_sklearn():
    assert linear_model.QuantileRegressor().get_params().items() <= pe.QuantileRegressor().get_params().items()


def test_cross_validation_minimizes_pinball_loss():
    X, y = data.make_regression()
    alphas, folds = [0.3, 0.05, 0.001], KFold(3)

    def compute_score(model, X, y):
        return -mean_pinball_loss(y, model.predict(X), alpha=0.7)

    actual = pe.CrossValidated(pe.QuantileRegressor(quantile=0.7), alphas=alphas, cv=folds).fit(X, y)
    model = linear_model.QuantileRegressor(quantile=0.7)
    expected = GridSearchCV(model, {"alpha": alphas}, scoring=compute_score, cv=folds).fit(X, y)
    assert actual.alpha_ == expected.best_params_["alpha"]
    assert_allclose(actual.coef_, expected.best_estimator_.coef_, atol=1e-4)


def test_invalid_quantile_raises():
    with pytest.raises(ValueError, match=r"quantile must be in \(0, 1\), but 50 was given"):
        pe.QuantileRegressor(quantile=50).fit(*data.make_regression())
