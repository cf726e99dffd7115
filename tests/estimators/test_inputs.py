"""Input containers, degenerate data and invalid input."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.exceptions
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV

import proxjax as px
from proxjax import estimators as pe
from proxjax.estimators.convergence import format_convergence_message
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES


def make_wide_data():
    """Return integer features, half of them zero, in more columns than the smallest working set has."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 100, (40, 80)) * (rng.random((40, 80)) < 0.5)
    X[:, 5] = 0
    X[:, 6] = 7
    return X.astype(float), X[:, :3] @ [0.02, -0.01, 0.01] + 0.1 * rng.standard_normal(40)


def convert_to_duplicate_csc(X):
    half = scipy.sparse.csc_array(X / 2)
    return scipy.sparse.csc_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape)


CONTAINER_CONVERTERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "list": lambda X: X.tolist(),
    "jax": jax.numpy.asarray,
    "dataframe": lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("g").convert_dtypes(),
    "csr": scipy.sparse.csr_matrix,
    "csc32": lambda X: scipy.sparse.csc_array(X, dtype=np.float32),
    "duplicates": convert_to_duplicate_csc,
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("container", CONTAINER_CONVERTERS)
def test_fit_matches_sklearn_for_each_container(container, standardize):
    X, y = make_wide_data()
    weights = data.make_sample_weights()[:40]
    variance = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    scales = np.where((variance > 1e-9) & standardize, np.sqrt(variance), 1)
    alpha = 0.05 if standardize else 1.5
    expected = linear_model.Lasso(alpha, tol=1e-13).fit(X / scales, y, weights)
    actual = pe.Lasso(alpha, standardize=standardize).fit(CONTAINER_CONVERTERS[container](X), y, weights)
    assert np.count_nonzero(actual.coef_) >= 3
    assert_allclose(actual.coef_, expected.coef_ / scales, atol=1e-7)
    assert_allclose(actual.predict(CONTAINER_CONVERTERS[container](X)), expected.predict(X / scales), atol=1e-5)


def test_sparse_cv_matches_dense_cv():
    X, y = make_wide_data()
    dense, sparse = (pe.LassoCV(alphas=8, eps=0.1).fit(container, y) for container in (X, scipy.sparse.csr_array(X)))
    assert_allclose(sparse.alphas_, dense.alphas_)
    assert_allclose(sparse.mse_path_, dense.mse_path_, rtol=1e-4)
    assert_allclose(sparse.coef_path_, dense.coef_path_, atol=1e-7)


@pytest.mark.parametrize("container", [np.array, convert_to_duplicate_csc])
def test_fit_does_not_mutate_arguments(container):
    X, y = make_wide_data()
    weights = data.make_sample_weights()[:40]
    arguments = container(X), y.copy(), weights.copy(), y / 2
    pe.Lasso(0.05, standardize=True).fit(*arguments)
    assert_array_equal(scipy.sparse.csr_array(arguments[0]).toarray(), X)
    assert_array_equal(arguments[1:], [y, weights, y / 2])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_standardized_cv_is_scale_invariant(unit):
    X, y = data.make_regression()
    units = np.geomspace(1e-6, 1e6, N_FEATURES)
    baseline, scaled = (pe.LassoCV(alphas=8, standardize=True).fit(*pair) for pair in [(X, y), (X * units, y * unit)])
    assert scaled.alpha_ == pytest.approx(baseline.alpha_ * unit)
    assert_allclose(scaled.coef_ * units / unit, baseline.coef_, atol=1e-5)


def test_standardized_fit_is_shift_invariant():
    X, y = data.make_regression()
    baseline, shifted = (pe.Lasso(0.1, standardize=True).fit(container, y) for container in (X, X + 1e6))
    assert_allclose(shifted.coef_, baseline.coef_, atol=1e-5)


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_constant_response_gives_zero_path_and_finite_grid(level):
    model = pe.LassoCV(alphas=8).fit(data.make_regression()[0], np.full(N_SAMPLES, level))
    assert not model.coef_path_.any()
    assert model.intercept_ == pytest.approx(level)
    assert np.all((model.alphas_ > 0) & np.isfinite(model.alphas_))


def test_poisson_predicts_zero_for_zero_counts():
    X = data.make_regression()[0]
    assert_allclose(pe.SparsePoissonRegression().fit(X, np.zeros(N_SAMPLES)).predict(X), 0, atol=1e-15)


def test_single_feature_and_single_sample_match_closed_forms():
    X, y = data.make_regression()
    slope = (np.cov(X[:, 0], y, ddof=0)[0, 1] - 0.1) / X[:, 0].var()
    assert pe.Lasso(0.1).fit(X[:, :1], y).coef_ == pytest.approx([slope])
    single = pe.Lasso(0.1, standardize=True).fit(X[:1], y[:1])
    assert not single.coef_.any()
    assert single.intercept_ == y[0]


def test_zero_alpha_matches_least_squares():
    X, y = data.make_regression()
    assert_allclose(pe.Lasso(0).fit(X, y).coef_, linear_model.LinearRegression().fit(X, y).coef_, atol=1e-7)


def test_fit_warns_once_at_caller_on_max_iter():
    with pytest.warns(px.ConvergenceWarning, match=r"Regression did not converge.* tol is 1e-06.*max_iter") as records:
        model = pe.MCPRegression(0.01, max_iter=1).fit(*data.make_regression())
    (warning,) = records
    assert isinstance(warning.message, sklearn.exceptions.ConvergenceWarning)
    assert warning.filename == __file__
    assert f"the residual is {model.residual_:.2g}" in str(warning.message)
    assert not model.converged_
    assert model.n_iter_ == 1


def test_stalled_fit_suggests_larger_tol_if_accurate():
    with pytest.warns(px.ConvergenceWarning, match="STALLED: tol is below the rounding error"):
        model = pe.Lasso(0.1, tol=1e-30).fit(*data.make_regression())
    assert model.residual_ < 1e-10


@pytest.mark.parametrize("status", [px.Status.STALLED, px.Status.MAX_ITER])
def test_convergence_hint_omits_tol_if_inaccurate(status):
    message = format_convergence_message(np.array([status, status]), np.array([1e-9, 1.1]), 1e-12)
    summary, hint = message.split(f"{status.name}:")
    assert "the residual is 1.1" in summary
    assert "tol" not in hint
    assert "standardize=True" in hint


def test_separable_classes_warn_only_at_zero_alpha():
    X, eta, _ = data.make_design()
    assert pe.SparseLogisticRegression(1e-3).fit(X, eta > 0).converged_
    with pytest.warns(px.ConvergenceWarning, match="separable"):
        assert pe.SparseLogisticRegression(0).fit(X, eta > 0).score(X, eta > 0) == 1


def test_unequal_folds_and_new_alphas_do_not_recompile():
    X, y = data.make_regression(n=53)
    pe.LassoCV(alphas=8).fit(X[:40], y[:40])
    pe.Lasso().fit(X[:40], y[:40])
    events = []

    def record_event(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        pe.LassoCV(alphas=8, cv=7, standardize=True, tol=1e-4).fit(X, y, np.arange(53))
        GridSearchCV(pe.Lasso(), {"alpha": [1, 0.1, np.float32(0.01)]}, cv=7).fit(X, y)
        assert [event for event in events if "compile" in event] == []
        jax.jit(lambda x: x + 1)(0)
        assert any("compile" in event for event in events), "the listener must record a compilation"
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)


def inject_value(a, value=np.nan):
    a = np.array(a, float)
    a.flat[3] = value
    return a


X, y = data.make_regression()


@pytest.mark.parametrize(
    ("model", "overrides", "message"),
    [
        (pe.Lasso(), {"X": inject_value(X)}, "X has 1 NaN"),
        (pe.Lasso(), {"X": inject_value(X), "sample_weight": np.arange(N_SAMPLES)}, "X has 1 NaN"),
        (pe.Lasso(standardize=True), {"X": inject_value(X, np.inf)}, "X (has|contains)"),
        (pe.LassoCV(standardize=True), {"X": scipy.sparse.csr_array(inject_value(X))}, "X (has|contains)"),
        (pe.Lasso(), {"X": np.ma.masked_greater(X, 3)}, "X has masked"),
        (pe.Lasso(), {"X": pd.DataFrame(X).add_prefix("g").assign(site="a")}, "site"),
        (pe.Lasso(), {"y": inject_value(y)}, "y has 1 NaN"),
        (pe.Lasso(), {"y": y[1:]}, "inconsistent numbers of samples"),
        (pe.Lasso(), {"offset": inject_value(y)}, "offset has 1 NaN"),
        (pe.Lasso(), {"offset": y[1:]}, r"offset must have shape \(50,\)"),
        (pe.Lasso(), {"sample_weight": inject_value(y**2)}, "sample_weight has 1 NaN"),
        (pe.Lasso(), {"sample_weight": -(y**2)}, "sample_weight must be non-negative"),
        (pe.Lasso(), {"X": X * 1e200, "y": y * 1e200}, "overflowed"),
        (pe.Lasso(-1), {}, "alpha must be finite and non-negative"),
        (pe.Lasso([1, 2]), {}, "alpha must be a single number"),
        (pe.Lasso(tol=-1), {}, "tol must be"),
        (pe.Lasso(max_iter=0), {}, "max_iter must be"),
        (pe.Lasso(standardize="False"), {}, "standardize must be True or False"),
        (pe.Lasso(penalty_weights=[1, 2]), {}, "one entry per feature, 20"),
        (pe.Lasso(penalty_weights=-np.ones(N_FEATURES)), {}, "penalty_weights must be non-negative"),
        (pe.ElasticNet(l1_ratio=2), {}, "l1_ratio must be"),
        (pe.MCPRegression(gamma=0), {}, "gamma must be"),
        (pe.MultiTaskLasso(), {}, "a column for each task"),
        (pe.GroupLasso(groups=3), {}, "do not divide"),
        (pe.GroupLasso(groups=[[0, 1], [1, 2]]), {}, "exactly once"),
        (pe.GroupLasso(groups=[0, 1]), {}, "one label per feature"),
        (pe.GroupLasso(groups=4, penalty_weights=np.ones(N_FEATURES)), {}, "one entry per group, 5"),
        (pe.SparsePoissonRegression(), {}, "y must be non-negative"),
        (pe.SparseLogisticRegression(), {"y": np.ones(N_SAMPLES)}, "1 class"),
        (pe.SparseLogisticRegression(class_weight={"yes": 2}), {"y": y > 3}, "class_weight names"),
        (pe.SparseLogisticRegression(class_weight="even"), {"y": y > 3}, "class_weight must be"),
        (pe.GeneralizedLinearEstimator(family="gumbel"), {}, "family must be one of"),
        (pe.GeneralizedLinearEstimator(penalty="l1"), {}, "penalty must be a Penalty"),
        (pe.LassoCV(alphas=[]), {}, "alphas"),
        (pe.LassoCV(alphas=0.1), {}, "alphas must be an integer or"),
        (pe.LassoCV(alphas=[1, -1]), {}, "alphas must be finite and non-negative"),
        (pe.LassoCV(eps=0), {}, "eps must be"),
        (pe.LassoCV(rule="min"), {}, "rule must be"),
        (pe.LassoCV(scoring=["r2"]), {}, "scoring must be one scorer"),
        (pe.LassoCV(cv=iter([])), {}, "holds out no row"),
        (pe.LassoCV(cv=2), {"sample_weight": np.arange(N_SAMPLES) < 5}, "Fold 0 of cv has no training row"),
        (pe.ElasticNetCV(l1_ratio=[0.5, 0]), {}, "no default grid"),
        (pe.CrossValidated(linear_model.Lasso()), {}, "estimator must be a proxjax model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fit_raises_on_invalid_input(model, overrides, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"X": X, "y": y} | overrides)


def test_predict_raises_on_missing_offset():
    with pytest.raises(ValueError, match="fitted with an offset"):
        pe.Lasso().fit(X, y, offset=y / 2).predict(X)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("n", range(30, 40))
def test_standardize_constant_sparse_column_matches_dense(n):
    X, y = (a[:n].copy() for a in data.make_regression())
    X[:, 7] = 1
    dense, sparse = (pe.Lasso(0.1, standardize=True).fit(A, y).coef_ for A in (X, scipy.sparse.csr_array(X)))
    assert_allclose(sparse, dense, atol=1e-7)
