"""Each estimator with one alpha, against scikit-learn, cvxpy or optimality recomputed in NumPy."""

import functools

import cvxpy as cp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import is_classifier, is_regressor

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES

TIGHT_OPTIONS = {"tol": 1e-13, "max_iter": 100_000}


def assert_same_fit(actual, expected, atol=1e-5):
    assert actual.coef_.shape == expected.coef_.shape
    assert_allclose(actual.coef_, expected.coef_, atol=atol)
    assert_allclose(actual.intercept_, expected.intercept_, atol=10 * atol)
    assert_array_equal(actual.coef_ == 0, expected.coef_ == 0)


def assert_solves(model, compute_objective):
    """`compute_objective(coef, intercept)` is a cvxpy expression."""
    coef = cp.Variable(model.coef_.shape)
    intercept = cp.Variable()
    cp.Problem(cp.Minimize(compute_objective(coef, intercept))).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    assert_allclose(model.coef_, coef.value, atol=1e-4)
    assert_allclose(model.intercept_, intercept.value, atol=1e-4)


def assert_stationary(model, X, derivatives, thresholds, ridge=0):
    """`derivatives` is the derivative of the mean loss in the linear predictor."""
    grad = derivatives.T @ X + ridge * model.coef_
    coef = model.coef_
    violation = np.where(coef == 0, np.abs(grad) - thresholds, np.abs(grad + np.sign(coef) * thresholds))
    assert violation.max() < 1e-5 * model.alpha
    assert np.abs(derivatives.sum(axis=0)).max() < 1e-10
    assert 0 < np.count_nonzero(coef) < coef.size


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
@pytest.mark.parametrize("sample_weight", [None, data.make_sample_weights()], ids=["unweighted", "weighted"])
def test_least_squares_matches_sklearn(name, options, sample_weight):
    X, y = data.make_regression()
    actual = getattr(pe, name)(0.1, **options).fit(X, y, sample_weight)
    expected = getattr(linear_model, name)(0.1, **options, **TIGHT_OPTIONS).fit(X, y, sample_weight)
    assert_same_fit(actual, expected)
    assert actual.score(X, y, sample_weight) == pytest.approx(expected.score(X, y, sample_weight), abs=1e-6)
    assert_array_equal(actual.sparse_coef_.toarray(), actual.coef_[None])


@pytest.mark.parametrize("name", ["Lasso", "MultiTaskLasso"])
@pytest.mark.parametrize("n_tasks", [1, 3])
def test_multi_output_fit_matches_sklearn(name, n_tasks):
    X, Y = data.make_multi_task()
    Y = Y[:, :n_tasks]
    actual = getattr(pe, name)(0.3).fit(X, Y)
    expected = getattr(linear_model, name)(0.3, **TIGHT_OPTIONS).fit(X, Y)
    assert_same_fit(actual, expected)
    for attribute in ("intercept_", "dual_gap_"):
        assert np.shape(getattr(actual, attribute)) == np.shape(getattr(expected, attribute))
    assert actual.predict(X).shape == expected.predict(X).shape


@pytest.mark.parametrize(
    "model",
    [pe.Lasso(0.1), pe.Lasso(0.1, positive=True), pe.ElasticNet(0.1), pe.MultiTaskLasso(0.3)],
    ids=str,
)
def test_dual_gap_bounds_excess_objective(model):
    X, y = data.make_multi_task() if isinstance(model, pe.MultiTaskLasso) else data.make_regression()

    def compute_objective_and_gap(tol):
        model.set_params(tol=tol).fit(X, y)
        magnitude = np.linalg.norm(np.atleast_2d(model.coef_), axis=0)
        ratio = getattr(model, "l1_ratio", 1)
        penalty = model.alpha * np.sum(ratio * magnitude + (1 - ratio) * magnitude**2 / 2)
        return np.sum((y - model.predict(X)) ** 2) / (2 * N_SAMPLES) + penalty, model.dual_gap_

    # The solver is exact, so an inexact fit is a warm start that meets the loose tolerance.
    alpha = model.alpha
    model.set_params(alpha=1.02 * alpha, warm_start=True).fit(X, y).set_params(alpha=alpha)
    loose_objective, loose_gap = compute_objective_and_gap(0.3)
    tight_objective, tight_gap = compute_objective_and_gap(1e-11)
    assert 1e-10 < loose_objective - tight_objective <= loose_gap < loose_objective
    assert abs(tight_gap) < 1e-10


@pytest.mark.parametrize("seed", range(5))
def test_tol_bounds_duality_gap_as_in_sklearn(seed):
    X, y = data.make_regression(seed, n=50, p=3000)

    def compute_duality_gap(tol):
        coef = pe.Lasso(0.02, tol=tol).fit(X, y).coef_
        centered_y = y - y.mean()
        residual = centered_y - (X - X.mean(axis=0)) @ coef
        dual_point = residual / max(1, np.abs(residual @ X).max() / (0.02 * len(y)))
        primal_value = np.mean(residual**2) / 2 + 0.02 * np.abs(coef).sum()
        return primal_value - np.mean(centered_y**2 - (centered_y - dual_point) ** 2) / 2

    assert pe.Lasso(0.02, tol=1e-4).fit(X, y).dual_gap_ <= 1e-4 * np.var(y)
    # The second inequality fails if `tol` is ignored.
    assert compute_duality_gap(1e-4) <= 1e-4 * np.var(y) < compute_duality_gap(0.5)


def test_zero_and_infinite_penalty_weights():
    X, y = data.make_regression()
    weights = np.r_[np.inf, np.linspace(0.5, 2, N_FEATURES - 2), 0]
    model = pe.Lasso(0.3, penalty_weights=weights).fit(X, y)
    assert model.coef_[0] == 0
    assert model.coef_[-1] != 0
    assert abs(model.dual_gap_) < 1e-5
    model.coef_ = model.coef_[1:]
    included_columns = X[:, 1:]
    assert_stationary(
        model, included_columns, (included_columns @ model.coef_ + model.intercept_ - y) / N_SAMPLES, 0.3 * weights[1:]
    )


def test_group_lasso_matches_cvxpy():
    X, y = data.make_regression()
    labels = np.array(list("abcd") * 5)
    weights = np.array([1.0, 0.5, 2.0, 6.0])
    model = pe.GroupLasso(0.2, groups=labels, penalty_weights=weights).fit(X, y)

    def compute_objective(coef, intercept):
        norms = cp.hstack([cp.norm(coef[labels == label]) for label in "abcd"])
        return cp.sum_squares(y - X @ coef - intercept) / (2 * N_SAMPLES) + 0.2 * weights @ norms

    assert_solves(model, compute_objective)
    assert not model.coef_[labels == "d"].any()


def test_group_lasso_accepts_labels_lists_and_size():
    X, y = data.make_regression()
    lists = np.arange(N_FEATURES).reshape(5, 4)[::-1].tolist()
    fits = [pe.GroupLasso(0.4, groups=groups).fit(X, y) for groups in (np.arange(N_FEATURES) // 4, lists, 4)]
    assert 0 < np.count_nonzero(fits[0].coef_) < N_FEATURES
    assert_same_fit(fits[0], fits[1])
    assert_same_fit(fits[0], fits[2])


def test_mcp_fit_is_stationary():
    X, y = data.make_regression()
    model = pe.MCPRegression(0.3, gamma=4).fit(X, y)
    magnitude = np.abs(model.coef_)
    assert np.any((magnitude > 0) & (magnitude < 4 * 0.3)), "gamma must matter"
    assert_stationary(model, X, (model.predict(X) - y) / N_SAMPLES, np.maximum(0.3 - magnitude / 4, 0))


def test_mcp_matches_firm_thresholding_on_orthogonal_design():
    X = np.linalg.qr(data.make_regression()[0])[0] * np.sqrt(N_SAMPLES)
    z = np.linspace(-3, 3, N_FEATURES)
    expected = np.where(np.abs(z) > 3 * 0.5, z, np.sign(z) * np.maximum(np.abs(z) - 0.5, 0) / (1 - 1 / 3))
    assert_allclose(pe.MCPRegression(0.5, gamma=3, fit_intercept=False).fit(X, X @ z).coef_, expected, atol=1e-5)


@pytest.mark.parametrize(("class_count", "l1_ratio"), [(2, 1.0), (2, 0.5), (3, 1.0)])
def test_logistic_fit_is_optimal_with_weights_and_offset(class_count, l1_ratio):
    X, class_indices = data.make_classification(class_count)
    weights = data.make_sample_weights()
    offset = np.random.default_rng(2).standard_normal(N_SAMPLES if class_count == 2 else (N_SAMPLES, class_count))
    labels = np.array(["cat", "dog", "eel"])[class_indices]
    model = pe.SparseLogisticRegression(0.05, l1_ratio=l1_ratio).fit(X, labels, weights, offset)

    eta = X @ model.coef_.T + model.intercept_ + offset.reshape(N_SAMPLES, -1)
    probabilities = scipy.special.softmax(np.c_[np.zeros(N_SAMPLES), eta] if class_count == 2 else eta, axis=1)
    derivatives = (probabilities - np.eye(class_count)[class_indices]) * weights[:, None] / weights.sum()
    assert_stationary(
        model, X, derivatives[:, 1:] if class_count == 2 else derivatives, 0.05 * l1_ratio, 0.05 * (1 - l1_ratio)
    )
    assert_allclose(model.predict_proba(X, offset), probabilities)
    assert_array_equal(model.predict(X, offset), model.classes_[probabilities.argmax(axis=1)])


@pytest.mark.parametrize("class_count", [2, 3])
def test_logistic_matches_sklearn_with_scaled_alpha(class_count):
    X, y = data.make_classification(class_count)
    expected = linear_model.LogisticRegression(
        alpha=N_SAMPLES * 0.05, l1_ratio=1, solver="saga", class_weight="balanced", random_state=0, **TIGHT_OPTIONS
    )
    assert_same_fit(pe.SparseLogisticRegression(0.05, class_weight="balanced").fit(X, y), expected.fit(X, y))


def test_zero_weight_class_matches_dropped_class():
    X, y = data.make_classification(3)
    weighted = pe.SparseLogisticRegression(0.05, l1_ratio=0.5).fit(X, y, sample_weight=y != 1)
    # Two classes with opposite coefficients pay the ℓ1 term in full, and half of the ridge term.
    dropped = pe.SparseLogisticRegression(0.0375, l1_ratio=2 / 3).fit(X[y != 1], y[y != 1])
    assert_allclose(weighted.predict_proba(X), np.insert(dropped.predict_proba(X), 1, 0, axis=1), atol=1e-5)


def test_poisson_fit_is_optimal_with_offset():
    X, y, offset = data.make_counts()
    model = pe.SparsePoissonRegression(0.2).fit(X, y, offset=offset)
    mean = np.exp(X @ model.coef_ + model.intercept_ + offset)
    assert_stationary(model, X, (mean - y) / N_SAMPLES, 0.2)
    assert_allclose(model.predict(X, offset), mean)
    assert_allclose(model.predict(X, offset=0), mean / np.exp(offset))


def test_poisson_ridge_matches_sklearn():
    X, y, _ = data.make_counts()
    actual = pe.SparsePoissonRegression(0.2, l1_ratio=0).fit(X, y)
    expected = linear_model.PoissonRegressor(alpha=0.2, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_same_fit(actual, expected)
    assert actual.score(X, y) == pytest.approx(expected.score(X, y))


def test_generalized_linear_estimator_matches_cvxpy():
    X, y = data.make_regression()
    family = pe.Family(functools.partial(px.HuberLoss, delta=0.5))
    model = pe.GeneralizedLinearEstimator(family=family, penalty=px.NormLinf(0.05)).fit(X, y)
    assert_solves(model, lambda c, b: cp.sum(cp.huber(y - X @ c - b, 0.5)) / (2 * N_SAMPLES) + 0.05 * cp.norm_inf(c))


def test_family_determines_estimator_type():
    X, y = data.make_classification()
    model = pe.GeneralizedLinearEstimator(0.05, family="logistic")
    assert is_classifier(model)
    assert_same_fit(model.fit(X, y), pe.SparseLogisticRegression(0.05).fit(X, y))
    assert is_regressor(model.set_params(family="poisson"))
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("standardize", [False, True])
def test_warm_start_resumes_from_previous_coef(standardize):
    X, y = data.make_regression()
    model = pe.GroupLasso(0.02, groups=1, warm_start=True, standardize=standardize)  # It counts FISTA's steps.
    cold_n_iter = model.fit(X, y).n_iter_
    coef = model.coef_
    assert model.fit(X, y).n_iter_ < cold_n_iter / 3
    assert_allclose(model.coef_, coef, atol=1e-5)
    assert_same_fit(model.fit(X[:, :5], y), pe.GroupLasso(0.02, groups=1, standardize=standardize).fit(X[:, :5], y))
