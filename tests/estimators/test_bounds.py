"""Bounds on the coefficients, against cvxpy. test_glmnet.py compares them with glmnet's limits."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

from proxjax import estimators as pe
from proxjax.estimators.input_validation import validate_fit_arguments
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES

X, y = data.make_regression()
LOWER = np.r_[-np.inf, -0.3, np.resize([0, -0.05, -1e12], N_FEATURES - 2)]
UPPER = np.r_[0.7, 0, np.resize([np.inf, 0.03], N_FEATURES - 2)]
WEIGHTS = np.r_[0, np.linspace(0.5, 2, N_FEATURES - 1)]


def compute_objective(model, coef, intercept):
    scaled_coef = cp.multiply(X.std(axis=0) if model.standardize else 1, coef)
    terms = model.l1_ratio * cp.abs(scaled_coef) + (1 - model.l1_ratio) * cp.square(scaled_coef) / 2
    return cp.sum_squares(y - X @ coef - intercept) / (2 * N_SAMPLES) + model.alpha * WEIGHTS @ terms


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_bounded_fit_matches_cvxpy_and_gap_bounds_its_suboptimality(l1_ratio, standardize):
    model = pe.ElasticNet(
        0.05, l1_ratio=l1_ratio, penalty_weights=WEIGHTS, bounds=(LOWER, UPPER), standardize=standardize
    )
    coef = cp.Variable(N_FEATURES)
    constraints = [coef >= LOWER.clip(-100), coef <= UPPER.clip(max=100)]
    problem = cp.Problem(cp.Minimize(compute_objective(model, coef, cp.Variable())), constraints)
    minimum = problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    for features in (X, scipy.sparse.csc_array(X)):
        model.fit(features, y)
        assert_allclose(model.coef_, coef.value, atol=1e-6)
        assert model.coef_[:2].tolist() == [0.7, -0.3]
        assert abs(model.dual_gap_) < 1e-6

    # The fit at another alpha is feasible but suboptimal.
    validated = validate_fit_arguments(model, X, y, None, None)
    training_problem = model._make_problem_factory(validated)(validated.weights)
    fit = training_problem.solve(model._build_penalty(validated).with_lam(0.048), None, model.tol, model.max_iter)
    model._finalize_fit(training_problem, fit)
    excess = compute_objective(model, model.coef_, model.intercept_).value - minimum
    assert 1e-8 < excess <= model.dual_gap_ < 0.01


def compute_gamma_loss(costs, eta):
    return cp.sum(eta + cp.multiply(costs / costs.mean(), cp.exp(-eta)))


def compute_breslow_loss(response, eta):
    times, events = response.T
    return sum(cp.log_sum_exp(eta[times >= times[index]]) - eta[index] for index in np.flatnonzero(events))


@pytest.mark.parametrize(
    ("name", "options", "response", "compute_loss"),
    [
        ("SparseGammaRegression", {}, data.make_costs()[1], compute_gamma_loss),
        ("SparseCoxRegression", {"ties": "breslow"}, data.make_survival()[1][:, 1:], compute_breslow_loss),
    ],
    ids=["gamma", "cox"],
)
def test_bounded_glm_and_its_cv_class_match_cvxpy(name, options, response, compute_loss):
    lower, upper = LOWER.clip(-100) / 4, UPPER.clip(max=100) / 4
    coef = cp.Variable(N_FEATURES)
    loss = compute_loss(response, X @ coef + (cp.Variable() if name == "SparseGammaRegression" else 0))
    objective = loss / N_SAMPLES + 0.05 * X.std(axis=0) @ cp.abs(coef)
    cp.Problem(cp.Minimize(objective), [coef >= lower, coef <= upper]).solve(cp.CLARABEL)
    options = options | {"bounds": (lower, upper), "standardize": True}
    for model in (getattr(pe, name)(0.05, **options), getattr(pe, name + "CV")(alphas=[0.05], cv=2, **options)):
        assert_allclose(model.fit(X, response).coef_, coef.value, atol=1e-5)
        assert model.coef_[0] == upper[0]
        assert np.any((model.coef_ == lower) & (lower < 0))


def test_bounds_apply_to_every_output():
    Y = data.make_multi_task()[1]
    model = pe.Lasso(0.05, bounds=(LOWER, UPPER), standardize=True)
    expected = [model.fit(X, column).coef_ for column in Y.T]
    assert_allclose(model.fit(X, Y).coef_, expected, atol=1e-6)
    assert_allclose(model.dual_gap_, np.zeros(3), atol=1e-6)


def test_series_bounds_are_aligned_by_name():
    dataframe = pd.DataFrame(X).add_prefix("x")
    bounds = tuple(pd.Series(bound, dataframe.columns)[::-1] for bound in (LOWER, UPPER))
    assert_array_equal(
        pe.Lasso(0.05, bounds=bounds).fit(dataframe, y).coef_,
        pe.Lasso(0.05, bounds=(LOWER, UPPER)).fit(dataframe, y).coef_,
    )


def test_cross_validation_keeps_bounds_in_units_of_data_on_each_fold():
    options = {"bounds": (LOWER, UPPER), "standardize": True}
    model = pe.LassoCV(alphas=5, eps=0.02, cv=3, relax=[0, 1], **options).fit(X, y)
    expected = cross_val_score(pe.Lasso(model.alphas_[-1], **options), X, y, cv=3, scoring="neg_mean_squared_error")
    assert_allclose(model.scores_[1, -1], expected, rtol=1e-5)
    assert np.all((model.coef_path_.T >= LOWER - 1e-15) & (model.coef_path_.T <= UPPER + 1e-15))


def test_default_grid_ignores_directions_that_bounds_forbid():
    correlations = (y - y.mean()) @ X / N_SAMPLES
    model = pe.LassoCV(alphas=2, eps=0.5, cv=2, bounds=(None, 0)).fit(X, y)
    assert model.alphas_[0] == pytest.approx(-correlations.min())


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((0.1, 1), "lower bounds must be at most 0, but 0.1 was given"),
        ((None, np.nan), "upper bounds must be at least 0"),
        (1.0, "bounds must be a pair"),
        ((-1, [1, 2]), r"one entry per feature, 20, but their shapes are \(\) and \(2,\)"),
    ],
)
def test_invalid_bounds_raise(bounds, message):
    with pytest.raises(ValueError, match=message):
        pe.Lasso(bounds=bounds, standardize=True).fit(X, y)
