"""The relaxed lasso, against explicit refits. test_glmnet.py compares its selection with glmnet's."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from proxjax import estimators as pe
from tests.estimators import data

X, y = data.make_regression()
GRID = {"alphas": 6, "eps": 0.05, "cv": KFold(3)}


@pytest.mark.parametrize("positive", [False, True])
def test_path_mixes_fit_with_least_squares_refit(positive):
    weights = data.make_sample_weights()
    options = GRID | {"standardize": True, "positive": positive}
    penalized = pe.LassoCV(**options).fit(X, y, weights)
    model = pe.LassoCV(relax=[0.25], **options).fit(X, y, weights)
    for index in range(1, 6):
        support = penalized.coef_path_[:, index] != 0
        refit = LinearRegression(positive=positive).fit(X[:, support], y, weights)
        expected = 0.25 * penalized.coef_path_[:, index]
        expected[support] += 0.75 * refit.coef_
        assert_allclose(model.coef_path_[:, index], expected, atol=1e-5)
        expected_intercept = 0.25 * penalized.intercept_path_[index] + 0.75 * refit.intercept_
        assert_allclose(model.intercept_path_[index], expected_intercept, atol=1e-5)


def test_refit_keeps_bounds():
    model = pe.LassoCV(relax=[0], bounds=(-0.5, 1), standardize=True, **GRID).fit(X, y)
    support = model.coef_ != 0
    expected = lsq_linear((X - X.mean(axis=0))[:, support], y - y.mean(), (-0.5, 1), "bvls")
    assert expected.active_mask.any()
    assert_allclose(model.coef_[support], expected.x, atol=1e-5)


def test_scores_have_axes_for_l1_ratio_and_gamma():
    options = GRID | {"l1_ratio": [0.5, 1], "scoring": "neg_mean_squared_error"}
    model = pe.ElasticNetCV(relax=[1, 0, 0.5], **options).fit(X, y)
    assert_array_equal(model.gammas_, [0, 0.5, 1])
    assert model.scores_.shape == (2, 3, 6, 3)
    assert_allclose(model.scores_, -model.mse_path_)
    assert_allclose(model.scores_[:, -1], pe.ElasticNetCV(**options).fit(X, y).scores_)
    ratio_index, gamma_index, alpha_index = np.unravel_index(model.mean_scores_.argmax(), (2, 3, 6))
    assert (model.gamma_, model.alpha_) == (model.gammas_[gamma_index], model.alphas_[ratio_index, alpha_index])
    assert_array_equal(model.coef_, model.coef_path_[:, alpha_index])
    assert_array_equal(model.predict(X), model.best_estimator_.predict(X))

    lines = model.plot_cv(Figure().subplots()).lines[:3]
    assert [line.get_label() for line in lines] == ["γ = 0", "γ = 0.5", "γ = 1"]
    assert_array_equal([line.get_ydata() for line in lines], model.mean_scores_[ratio_index])


def test_separating_support_keeps_penalized_fit():
    labels = X[:, 0] > 0
    model = pe.SparseLogisticRegressionCV(relax=[0], **GRID).fit(X, labels)
    assert model.coef_.any()
    assert_allclose(model.coef_path_, pe.SparseLogisticRegressionCV(**GRID).fit(X, labels).coef_path_)


def test_saturated_support_keeps_penalized_fit():
    options = {"alphas": [1e-3], "cv": 2}
    model = pe.LassoCV(relax=[0], **options).fit(X[:12], y[:12])
    assert np.count_nonzero(model.coef_) > 9
    assert_array_equal(model.coef_, pe.LassoCV(**options).fit(X[:12], y[:12]).coef_)


def test_relaxed_cox_model_matches_unpenalized_fit():
    survival_y = data.make_survival()[1][:, 1:]
    model = pe.SparseCoxRegressionCV(relax=[0], alphas=[0.3], cv=2).fit(X, survival_y)
    support = np.flatnonzero(model.coef_)
    expected = pe.SparseCoxRegression(0).fit(X[:, support], survival_y)
    assert_allclose(model.predict_survival_function(X), expected.predict_survival_function(X[:, support]), atol=1e-5)


@pytest.mark.parametrize(
    ("relax", "message"), [("yes", "True, False or a non-empty sequence"), ([], "non-empty"), ([0, 2], r"in \[0, 1\]")]
)
def test_invalid_relax_raises(relax, message):
    with pytest.raises(ValueError, match=f"relax must be .*{message}"):
        pe.LassoCV(relax=relax).fit(X, y)
