"""DataFrames as input: errors that name columns, and parameters aligned by label."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import proxjax as px
from proxjax import estimators as pe
from tests.estimators import data
from tests.estimators.data import N_FEATURES, N_SAMPLES

X, y = data.make_regression()
NAMES = [f"g{index}" for index in range(N_FEATURES)]
COLUMNS = dict(zip(NAMES, X.T, strict=True))
PERMUTATION = np.random.default_rng(0).permutation(N_FEATURES)
WEIGHTS = np.linspace(8, 0.1, N_FEATURES)
GROUP_LABELS = np.repeat(list("abcd"), 5)
parametrize_libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def make_permuted_series(values):
    return pd.Series(values, NAMES).iloc[PERMUTATION]


@pytest.mark.parametrize(
    ("library", "column", "message"),
    [
        (pd, ["a"] * N_SAMPLES, "not numeric:"),
        (pl, ["a"] * N_SAMPLES, "not numeric:"),
        (pd, np.arange(N_SAMPLES).astype("datetime64[ms]"), "not numeric:"),
        (pl, np.arange(N_SAMPLES).astype("datetime64[ms]"), "not numeric:"),
        (pd, [np.nan, *X[1:, 3]], "1 NaN .* columns"),
        (pd, [np.inf, *X[1:, 3]], "1 NaN .* columns"),
        (pd, [pd.NA, *X[1:, 3]], "1 NaN .* columns"),
        (pd, pd.array([None, *X[1:, 3]], "Float64"), "1 NaN .* columns"),
        (pl, [None, *X[1:, 3]], "1 NaN .* columns"),
    ],
)
@pytest.mark.parametrize("model", [pe.Lasso(), pe.LassoCV(alphas=8, standardize=True)], ids=["Lasso", "LassoCV"])
def test_fit_and_predict_name_invalid_column(model, library, column, message):
    invalid_X = library.DataFrame(COLUMNS | {"g3": column})
    with pytest.raises(ValueError, match=rf"^X .*{message} \['g3'\]"):
        clone(model).fit(invalid_X, y)
    fitted = clone(model).fit(library.DataFrame(COLUMNS), y)
    with pytest.raises(ValueError, match=rf"^X .*{message} \['g3'\]"):
        fitted.predict(invalid_X)


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (pe.Lasso(), pd.Series([pd.NA, *y[1:]]), "y has 1 NaN"),
        (pe.Lasso(), pl.Series([None, *y[1:]]), "y has 1 NaN"),
        (pe.Lasso(), pd.Series(["a"] * N_SAMPLES), "y must hold real numbers"),
        (pe.MultiTaskLasso(), pd.DataFrame({"u": y, "v": [pd.NA, *y[1:]]}), r"y has 1 NaN .* \['v'\]"),
        (pe.SparseLogisticRegression(), pd.Series([None, *"ab" * 24, "a"], dtype="string"), "y has 1 missing"),
        (pe.SparseLogisticRegression(), pl.Series([None, *"ab" * 24, "a"]), "y has 1 missing"),
        (pe.SparseLogisticRegression(), np.ma.masked_equal([2, *[0, 1] * 24, 0], 2), "y has 1 missing"),
    ],
)
def test_fit_raises_on_invalid_response(model, target, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, target)


@parametrize_libraries
def test_dataframe_fit_matches_array_fit(library):
    dataframe = library.DataFrame(COLUMNS)
    model = pe.Lasso(0.1).fit(dataframe, library.Series(y))
    assert_array_equal(model.feature_names_in_, NAMES)
    assert_allclose(model.predict(dataframe), pe.Lasso(0.1).fit(X, y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(dataframe[NAMES[::-1]])


@parametrize_libraries
@pytest.mark.parametrize(
    "build_model",
    [
        lambda convert: pe.Lasso(0.2, penalty_weights=convert(WEIGHTS)),
        lambda convert: pe.MCPRegression(0.2, penalty_weights=convert(WEIGHTS)),
        lambda convert: pe.LassoCV(alphas=8, penalty_weights=convert(WEIGHTS)),
        lambda convert: pe.GroupLasso(0.4, groups=convert(GROUP_LABELS)),
        lambda convert: pe.GeneralizedLinearEstimator(penalty=px.NormL1(0.2, convert(WEIGHTS))),
        lambda convert: pe.GeneralizedLinearEstimator(penalty=px.IndBox(-convert(WEIGHTS), convert(1 / WEIGHTS))),
    ],
    ids=["Lasso", "MCPRegression", "LassoCV", "GroupLasso", "penalty_weights", "penalty_bounds"],
)
def test_series_parameters_are_aligned_with_column_names(build_model, library):
    actual = clone(build_model(make_permuted_series)).fit(library.DataFrame(COLUMNS), y)
    expected = build_model(np.asarray).fit(X, y)
    positional = build_model(make_permuted_series).fit(X, y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-9)
    assert getattr(actual, "dual_gap_", 0) == pytest.approx(getattr(expected, "dual_gap_", 0), abs=1e-9)
    assert np.abs(positional.coef_ - expected.coef_).max() > 0.01


def test_group_weights_are_aligned_with_group_labels():
    weights = pd.Series({"d": 6.0, "b": 0.5, "a": 3.0, "c": 2.0})
    actual = pe.GroupLasso(0.2, groups=GROUP_LABELS, penalty_weights=weights).fit(X, y)
    expected = pe.GroupLasso(0.2, groups=GROUP_LABELS, penalty_weights=[3.0, 0.5, 2.0, 6.0]).fit(X, y)
    assert_array_equal(actual.coef_, expected.coef_)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (pd.Series(WEIGHTS, NAMES).rename({"g3": "G3"}), r"missing labels: \['g3'\]; extra labels: \['G3'\]"),
        (pd.Series(WEIGHTS, NAMES).drop("g3"), r"missing labels: \['g3'\]"),
    ],
)
def test_fit_names_mismatched_penalty_weight_labels(weights, message):
    with pytest.raises(ValueError, match=f"penalty_weights .*{message}"):
        pe.Lasso(penalty_weights=weights).fit(pd.DataFrame(COLUMNS), y)
