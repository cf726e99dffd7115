"""The graphical models, against scikit-learn, cvxpy and their optimality conditions."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import covariance
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import proxjax as px
from proxjax import estimators as pe

TIGHT_OPTIONS = {"tol": 1e-10, "enet_tol": 1e-12, "max_iter": 2000}


def make_chain(n=60, p=8, seed=0, correlation=0.6):
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return np.random.default_rng(seed).multivariate_normal(np.arange(p), correlation**lags, n, method="cholesky")


def make_groups(group_count=3, p=6):
    tables = [make_chain(20 + 10 * index, p, index, 0.7 - 0.2 * index) for index in range(group_count)]
    labels = np.repeat(list("abc")[:group_count], [len(table) for table in tables])
    return np.vstack(tables), labels


def assert_optimal(model, X):
    """Check that `covariance_` is dual feasible, and that its objective matches that of `precision_`."""
    S = np.cov(X.T, bias=True)
    scales = np.sqrt(np.outer(np.diag(S), np.diag(S)))
    levels = model.alpha * (1 - np.eye(len(S)))
    assert np.all(np.abs(model.covariance_ - S) <= levels + 1e-13 * scales)
    log_dets = [
        2 * np.log(np.diag(np.linalg.cholesky(matrix))).sum() for matrix in (model.precision_, model.covariance_)
    ]
    gap = np.sum(S * model.precision_ + levels * np.abs(model.precision_)) - sum(log_dets) - len(S)
    assert abs(gap) <= model.tol * len(S)
    assert model.dual_gap_ == pytest.approx(gap, abs=1e-7)
    assert_array_equal(model.precision_, model.precision_.T)
    assert np.any(model.precision_ == 0)


@pytest.mark.parametrize("options", [{"alpha": 0.05}, {"alpha": 0.55}, {"alpha": 0.3, "assume_centered": True}])
def test_graphical_lasso_matches_sklearn(options):
    X, X_test = make_chain() - 0.9 * np.arange(8), make_chain(seed=1)
    actual = pickle.loads(pickle.dumps(pe.GraphicalLasso(tol=1e-10, **options).fit(X)))
    expected = covariance.GraphicalLasso(**options, **TIGHT_OPTIONS).fit(X)
    assert expected.get_params().keys() == actual.get_params().keys()
    assert_allclose(actual.location_, expected.location_)
    assert_allclose(actual.precision_, expected.precision_, atol=1e-7)
    assert_allclose(actual.covariance_, np.linalg.inv(expected.precision_), atol=1e-7)
    assert_array_equal(actual.get_precision() != 0, expected.precision_ != 0)
    assert actual.costs_[-1][0] == pytest.approx(expected.costs_[-1][0])
    assert actual.score(X_test) == pytest.approx(expected.score(X_test))
    assert actual.error_norm(np.eye(8), "spectral") == pytest.approx(expected.error_norm(np.eye(8), "spectral"))
    assert_allclose(actual.mahalanobis(X_test), expected.mahalanobis(X_test), rtol=1e-6)


@pytest.mark.parametrize(("row_count", "alpha"), [(569, 0.01), (569, 1e-5), (15, 0.01), (4, 0.01)])
def test_graphical_lasso_converges_on_raw_ill_conditioned_data(row_count, alpha):
    X = load_breast_cancer().data[:row_count]
    assert_optimal(pe.GraphicalLasso(alpha).fit(X), X)


@pytest.mark.parametrize("summed_columns", [[3], [3, 23], [2, 3, 4]], ids=["copy", "large_sum", "mixed_sum"])
def test_graphical_lasso_converges_on_exactly_collinear_raw_columns(summed_columns):
    X = load_breast_cancer().data
    X = np.column_stack([X, X[:, summed_columns].sum(axis=1)])
    assert_optimal(pe.GraphicalLasso().fit(X), X)


@pytest.mark.parametrize(("scale", "alpha"), [(1, 0.2), (1, 0.55), (100, 0.01)], ids=["connected", "screened", "raw"])
def test_graphical_lasso_converges_with_fewer_samples_than_features(scale, alpha):
    X = scale * make_chain(n=40, p=90)
    assert_optimal(pe.GraphicalLasso(alpha).fit(X), X)


def test_graphical_lasso_at_extreme_alphas_has_closed_form():
    X = make_chain()
    S = np.cov(X.T, bias=True)
    assert_allclose(pe.GraphicalLasso(0).fit(X).precision_, np.linalg.inv(S))
    assert_allclose(pe.GraphicalLasso(10).fit(X).precision_, np.diag(1 / np.diag(S)))


def test_graphical_lasso_gives_one_result_for_every_input_format():
    X = make_chain().round()
    counts = np.arange(len(X)) % 3
    repeated = np.repeat(X, counts, axis=0)
    expected = pe.GraphicalLasso(0.1).fit(repeated).precision_
    for features in (X + 1e7, X.astype(int), X.astype(np.float32), pd.DataFrame(X), scipy.sparse.coo_array(X)):
        assert_allclose(pe.GraphicalLasso(0.1).fit(features, sample_weight=counts).precision_, expected, atol=1e-5)
    precomputed = pe.GraphicalLasso(0.1, covariance="precomputed").fit(np.cov(repeated.T, bias=True))
    assert_allclose(precomputed.precision_, expected, atol=1e-5)


def test_graphical_lasso_warns_and_stays_positive_definite_at_max_iter():
    with pytest.warns(px.ConvergenceWarning, match="Increase max_iter"):
        model = pe.GraphicalLasso(max_iter=2).fit(load_breast_cancer().data)
    assert not model.converged_
    assert 0 < model.dual_gap_ < np.inf
    np.linalg.cholesky(model.precision_)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (pe.GraphicalLasso(), pd.DataFrame({"a": [1, 2, 4], "b": 0.1}), "columns .*'b'.* have zero variance"),
        (pe.GraphicalLasso(0), make_chain(n=4), "alpha=0 requires a nonsingular covariance, but its rank is 3"),
        (pe.GraphicalLasso(-1), make_chain(), "alpha must be"),
        (pe.GraphicalLasso(covariance="precomputed"), [[1, 2], [2, 1]], "positive semidefinite"),
        (pe.GraphicalLasso(covariance=np.eye(2)), make_chain(), "covariance must be None or 'precomputed'"),
        (pe.GraphicalLasso(assume_centered="no"), make_chain(), "assume_centered must be True or False"),
        (pe.GraphicalLassoCV(alphas=[0.1, 0]), make_chain(), "alphas must be finite and positive"),
    ],
)
def test_graphical_lasso_raises_on_invalid_input(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("alphas", [4, [0.01, 0.3, 0.1]])
def test_graphical_lasso_cv_matches_sklearn(alphas):
    X = make_chain()
    actual = pe.GraphicalLassoCV(alphas=alphas, cv=3, n_refinements=3).fit(X)
    expected = covariance.GraphicalLassoCV(alphas=alphas, cv=3, n_refinements=3, **TIGHT_OPTIONS).fit(X)
    assert expected.get_params().keys() == actual.get_params().keys()
    assert expected.cv_results_.keys() == actual.cv_results_.keys()
    for name, values in actual.cv_results_.items():
        assert_allclose(values, expected.cv_results_[name][:-1], atol=1e-5)  # scikit-learn appends alpha=0.
    assert actual.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(actual.precision_, expected.precision_, atol=1e-5)


def test_graphical_lasso_cv_scores_single_samples_about_training_mean():
    X = make_chain(n=10)
    scores = pe.GraphicalLassoCV(alphas=[0.2], cv=LeaveOneOut()).fit(X).cv_results_["split0_test_score"]
    assert scores[0] == pytest.approx(pe.GraphicalLasso(0.2).fit(X[1:]).score(X[:1]))


def test_graphical_lasso_cv_accepts_feature_that_is_constant_in_a_fold():
    X = np.column_stack([make_chain(), np.arange(60) == 0])
    assert np.isfinite(pe.GraphicalLassoCV(cv=3).fit(X).cv_results_["mean_test_score"]).all()


def test_graphical_lasso_cv_routes_groups_through_pipeline():
    X, groups = make_chain(), np.arange(60) % 3
    expected = pe.GraphicalLassoCV(alphas=[0.1], cv=list(GroupKFold(3).split(X, groups=groups))).fit(X)
    with sklearn.config_context(enable_metadata_routing=True):
        actual = make_pipeline(pe.GraphicalLassoCV(alphas=[0.1], cv=GroupKFold(3))).fit(X, groups=groups)[-1]
    assert actual.cv_results_["mean_test_score"] == expected.cv_results_["mean_test_score"]


def solve_joint_with_cvxpy(model, X, labels):
    tables = [X[labels == label] for label in np.unique(labels)]
    sizes = np.array([len(table) if model.group_weights == "size" else 1 for table in tables])
    off_diagonal = 1 - np.eye(X.shape[1])
    scales = [np.outer(table.std(axis=0), table.std(axis=0)) for table in tables]
    variables = [cp.Variable(off_diagonal.shape, symmetric=True) for _ in tables]
    matrices = [cp.multiply(variable, 1 / scale) for variable, scale in zip(variables, scales, strict=True)]
    edges = cp.vstack([cp.vec(cp.multiply(off_diagonal, matrix), order="C") for matrix in matrices])
    objective = model.alpha * cp.sum(cp.abs(edges))
    for table, weight, variable in zip(tables, sizes / sizes.mean(), variables, strict=True):
        objective += weight * (cp.trace(np.corrcoef(table.T) @ variable) - cp.log_det(variable))
    if model.penalty == "group":
        objective += model.alpha_joint * cp.sum(cp.norm(edges, axis=0))
    else:
        mask = 1 if model.fuse_diagonal else off_diagonal
        for first, second in itertools.combinations(matrices, 2):
            objective += model.alpha_joint * cp.sum(cp.abs(cp.multiply(mask, first - second)))
    cp.Problem(cp.Minimize(objective)).solve(cp.SCS, eps=1e-9)
    return np.array([matrix.value for matrix in matrices])


@pytest.mark.parametrize("alpha", [0.05, 0.5], ids=["connected", "screened"])
@pytest.mark.parametrize(
    "options", [{"group_weights": "size"}, {"fuse_diagonal": False}, {"penalty": "group", "group_weights": "size"}]
)
def test_joint_graphical_lasso_matches_cvxpy(alpha, options):
    X, labels = make_groups()
    X *= np.linspace(0.6, 1.5, X.shape[1])
    model = pe.JointGraphicalLasso(alpha, 0.06, **options).fit(X, labels)
    expected = solve_joint_with_cvxpy(model, X, labels)
    assert_allclose(model.precision_, expected, atol=2e-5)
    assert abs(model.dual_gap_) < 1e-6
    assert_array_equal(model.precision_ == 0, np.abs(expected) < 1e-6)
    assert_array_equal(model.precision_[0] == model.precision_[1], np.abs(expected[0] - expected[1]) < 1e-6)


@pytest.mark.parametrize("penalty", ["fused", "group"])
def test_joint_graphical_lasso_converges_on_raw_singular_covariances(penalty):
    model = pe.JointGraphicalLasso(penalty=penalty).fit(load_breast_cancer().data[:60], np.arange(60) // 20)
    assert abs(model.dual_gap_) < 1e-6
    np.linalg.cholesky(model.precision_)


@pytest.mark.parametrize("penalty", ["fused", "group"])
def test_joint_graphical_lasso_converges_on_groups_of_unequal_scale(penalty):
    X, labels = make_groups()
    X[labels == "a", :3] *= 100
    model = pe.JointGraphicalLasso(0.05, 0.05, penalty=penalty, max_iter=1000).fit(X, labels)
    assert_allclose(model.precision_, solve_joint_with_cvxpy(model, X, labels), atol=1e-4)


def test_joint_graphical_lasso_without_joint_penalty_fits_and_scores_each_group():
    X, labels = make_groups()
    model = pe.JointGraphicalLasso(0.1, 0).fit(X[::-1], labels[::-1])
    log_likelihood = 0
    for index, label in enumerate(model.classes_):
        table = X[labels == label]
        expected = covariance.GraphicalLasso(0.1, **TIGHT_OPTIONS).fit(table)
        assert_allclose(model.precision_[index], expected.precision_, atol=1e-5)
        log_likelihood += multivariate_normal(expected.location_, expected.covariance_).logpdf(table).sum()
    assert model.score(X, labels) == pytest.approx(log_likelihood / len(X))
    with pytest.raises(ValueError, match=r"labels .*'d'.*not in classes_"):
        model.score(X[:1], ["d"])


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"penalty": "l1"}, "aabb", "penalty must be 'fused' or 'group'"),
        ({"group_weights": [1, 2]}, "aabb", "group_weights must be 'equal' or 'size'"),
        ({}, "aaab", "zero variance in the group 'b'"),
        ({}, ["a", "a", None, "b"], "1 missing group label"),
    ],
)
def test_joint_graphical_lasso_raises_on_invalid_input(options, labels, message):
    with pytest.raises(ValueError, match=message):
        pe.JointGraphicalLasso(**options).fit(make_chain(n=4), list(labels))


@pytest.mark.parametrize(
    "model", [pe.GraphicalLasso(), pe.GraphicalLassoCV(cv=2, n_refinements=1), pe.JointGraphicalLasso()], ids=repr
)
def test_check_estimator_passes(model):
    """Four checks pass labels with which a column is constant within a group, so that no joint estimate exists."""
    results = check_estimator(model, on_fail=None, on_skip=None)
    errors = [str(result["exception"]) for result in results if result["status"] == "failed"]
    assert [error for error in errors if "zero variance in the group" not in error] == []
    assert sum(result["status"] == "passed" for result in results) >= 45
    check_dataframe_column_names_consistency(type(model).__name__, model)
