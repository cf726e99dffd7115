"""Input containers, alignment by name, and errors for invalid input."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from benchmarks.planted_edges import get_pairs
from proxjax.networks import compare_edges, differential_network
from tests.networks.simulate import add_column_names, make_groups

X, Y = add_column_names(*make_groups()[:2])
LAM = 0.15


def fit_edges(first=X, second=Y, **options):
    return differential_network(first, second, LAM, **options).edges


def test_dataframes_are_aligned_by_name():
    order = X.columns[np.random.default_rng(0).permutation(10)]
    pd.testing.assert_frame_equal(fit_edges(X, Y[order]), fit_edges())
    net, reordered = differential_network(X, Y, LAM), differential_network(X[order], Y, LAM)
    assert reordered.nodes.index.tolist() == order.tolist()
    indices = X.columns.get_indexer(order)
    np.testing.assert_allclose(reordered.delta.toarray(), net.delta.toarray()[np.ix_(indices, indices)], atol=1e-10)


def test_array_takes_names_of_dataframe():
    pd.testing.assert_frame_equal(fit_edges(X.to_numpy(), Y), fit_edges())
    pd.testing.assert_frame_equal(fit_edges(X, Y.to_numpy()), fit_edges())


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.int8),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(object),
        lambda a: a.tolist(),
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: pd.DataFrame(a).astype("Int64"),
        sparse.csr_array,
    ],
)
def test_network_is_independent_of_container(convert):
    first, second = np.round(10 * X.to_numpy()), np.round(10 * Y.to_numpy())
    pd.testing.assert_frame_equal(fit_edges(convert(first), convert(second)), fit_edges(first, second))


def test_multiindex_columns_become_tuples():
    columns = pd.MultiIndex.from_product([["a", "b"], range(5)])
    net = differential_network(X.set_axis(columns, axis=1), Y.set_axis(columns, axis=1), LAM)
    assert net.edges["source"].isin(columns.tolist()).all()
    assert net.to_networkx().number_of_edges() == len(fit_edges())
    assert net.path.shape[1] >= len(net.edges)


def test_inputs_are_copied():
    first, weights = X.to_numpy(copy=True), np.ones((10, 10))
    net = differential_network(first, Y, LAM, weights=weights)
    first[:], weights[:] = 0, 5
    pd.testing.assert_frame_equal(net.path, differential_network(X, Y, LAM).path)


def test_covariance_inputs_are_copied():
    first = X.cov().to_numpy(copy=True)
    net = differential_network(first, Y.cov(), LAM, covariances=True)
    first[:] = 0
    pd.testing.assert_frame_equal(net.path, differential_network(X.cov(), Y.cov(), LAM, covariances=True).path)


def test_tall_tables_are_read_in_place():
    tables = np.random.default_rng(0).standard_normal((2, 20_000, 64))
    tables.flags.writeable = False
    compare_edges(*tables[:, :100])  # Loading the compiled program allocates memory too.
    tracemalloc.start()
    try:
        compare_edges(*tables)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The normal scores and the residuals each have the size of the data.
    assert peak_bytes < 2.6 * tables.nbytes


def test_weights_are_aligned_by_name():
    source, target = fit_edges().loc[0, ["source", "target"]]
    weights = pd.DataFrame(1.0, X.columns[::-1], np.roll(X.columns, 3))
    weights.loc[source, target] = weights.loc[target, source] = np.inf
    assert get_pairs(fit_edges(weights=weights)) >= get_pairs(fit_edges()) - {(source, target)}
    assert (source, target) not in get_pairs(fit_edges(weights=weights))


def test_covariates_are_aligned_by_row_label():
    age = X["g0"] + np.random.default_rng(0).standard_normal(500)
    shuffled = age.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(fit_edges(covariates=(shuffled, None)), fit_edges(covariates=(age.to_numpy(), None)))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Y.assign(g3=Y["g3"].mask(Y.index == 7)), r"Y has missing.*\['g3'\]"),
        (Y.assign(g3=Y["g3"].astype("Float64").mask(Y.index == 7)), r"Y has missing.*\['g3'\]"),
        (Y.assign(g3=[None, *Y["g3"][1:]]), r"Y has missing.*\['g3'\]"),
        (Y.assign(g3=np.inf, g5=np.nan), r"infinite.*\['g3', 'g5'\]"),
        (np.ma.masked_greater(Y.to_numpy(), Y.max(axis=None) - 1e-9), r"Y has missing.*\['g\d'\]"),
        (Y.assign(g4=0.1), r"Y has constant columns: \['g4'\]"),
        (Y.assign(g2="tumor"), r"not real numbers: \['g2'\]"),
        (Y.assign(g2=pd.Categorical(Y["g2"] > 0)), r"not real numbers: \['g2'\]"),
        (Y.assign(g2=pd.Timestamp("2020-01-01")), r"not real numbers: \['g2'\]"),
        (Y.rename(columns={"g1": "g0"}), r"Y repeats column names: \['g0'\]"),
        (Y.rename(columns={"g1": "h1"}), r"Only in X: \['g1'\]; only in Y: \['h1'\]"),
        (Y.to_numpy()[:, :9], "X has 10 columns, but Y has 9"),
        (Y["g0"], r"Y must be a table.*\(500,\)"),
        (Y[:0], "Y is empty"),
        (Y[:2], "Y has too few rows: 2"),
        (Y[:3], "Y has too few rows to test edges: 3, where 4 are needed"),
        ("condition", "compare_groups"),
        (pl.DataFrame(Y.to_dict("list")).with_columns(g2=pl.lit("tumor")), r"not real numbers: \['g2'\]"),
    ],
)
def test_invalid_table_raises_with_column_names(second, message):
    with pytest.raises(ValueError, match=message):
        differential_network(X, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": 0.1, "n_edges": 3}, "not both"),
        ({"lam": -1}, "lam must be finite and non-negative"),
        ({"lam": np.nan}, "lam must be finite"),
        ({"n_edges": 46}, "n_edges must be an integer from 0 to 45"),
        ({"n_edges": 2.5}, "n_edges must be an integer"),
        ({"lam": Y}, "compare_groups"),
        ({"fdr": 0}, r"fdr must be in \(0, 1\)"),
        ({"selection": "bic"}, "selection must be one of"),
        ({"n_folds": 1}, "n_folds must be"),
        ({"scale": "own"}, "scale must be one of"),
        ({"correlation": "rank"}, "correlation must be one of"),
        ({"penalty": "l2"}, "penalty must be one of"),
        ({"shrinkage": 1}, r"shrinkage must be in \[0, 1\)"),
        ({"group_names": "ab"}, "group_names must be a pair"),
        ({"sample_sizes": (5, 5)}, "covariances=True"),
        ({"covariances": True, "lam": 0.1}, "X must be a square matrix"),
        ({"weights": np.ones((9, 9))}, "X has 10 columns, but weights has 9"),
        ({"weights": np.tri(10)}, "weights must be symmetric"),
        ({"weights": -np.ones((10, 10))}, "weights must be non-negative"),
        ({"covariates": X["g0"]}, "covariates must be a pair"),
        ({"covariates": (np.ones(3), None)}, "has 3 rows, but X has 500"),
        ({"covariates": (None, Y[["g0"]].set_axis(range(1, 501)))}, "other row labels than Y"),
        ({"covariates": (pd.DataFrame({"sex": [None] + ["f"] * 499}), None)}, r"missing.*\['sex'\]"),
        ({"covariates": (3 * X["g6"] + 1, None)}, r"explain all of the columns: \['g6'\]"),
        ({"covariates": (np.arange(500).astype(str), None)}, "too few rows.*with these covariates"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        differential_network(X, Y, **options)


@pytest.mark.parametrize(
    ("Sy", "options", "message"),
    [
        (np.eye(2), {}, "cannot be cross-validated"),
        (np.eye(2), {"lam": 1, "correlation": "kendall"}, "need the data"),
        (np.diag([1, -1]), {"lam": 1}, r"no positive variance for: \[1\]"),
        ([[1, 0.5], [0, 1]], {"lam": 1}, "must be symmetric"),
        ([[1, 2], [2, 1]], {"lam": 1}, "positive semidefinite"),
    ],
)
def test_invalid_covariances_raise(Sy, options, message):
    with pytest.raises(ValueError, match=message):
        differential_network(np.eye(2), Sy, covariances=True, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": "spearman"},
        {"correlation": "kendall"},
        {"penalize_diagonal": False},
        {"weights": np.broadcast_to(1.0, (20_000, 20_000))},
    ],
)
def test_dense_option_raises_above_max_gigabytes(options):
    first, second = np.random.default_rng(0).standard_normal((2, 10, 20_000))
    with pytest.raises(ValueError, match=f"{next(iter(options))}.* GB for 20000 variables"):
        differential_network(first, second, **options)


def test_mixed_covariate_rows_keep_numeric_columns():
    rows = [[k % 60, "mf"[k % 7 < 3]] for k in range(len(X))]
    pd.testing.assert_frame_equal(fit_edges(covariates=(rows, None)), fit_edges(covariates=(pd.DataFrame(rows), None)))


def test_unnamed_column_raises():
    with pytest.raises(ValueError, match="X has no name for column 1"):
        fit_edges(*(table.rename(columns={"g1": np.nan}) for table in (X, Y)))


def test_cv_raises_on_too_few_rows():
    with pytest.raises(ValueError, match=r"Y has too few rows for 5-fold cross-validation: 9.*Give lam or n_edges"):
        differential_network(X, Y[:9], selection="cv")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pytest.importorskip("anndata").AnnData(frame.rename(index=str)),
    ],
)
def test_polars_and_anndata_match_pandas(convert):
    pd.testing.assert_frame_equal(fit_edges(convert(X), convert(Y.iloc[:, ::-1])), fit_edges())
