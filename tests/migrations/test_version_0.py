"""Pickles that were written in format version 0, compared with what the writing release observed."""

import json
import pkgutil
import subprocess
import sys

import jax.numpy as jnp
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import proxjax as px
from proxjax import estimators
from proxjax.estimators.families import FAMILIES
from proxjax.migrations.version_0_names import MOVED_NAMES
from tests.migrations.files import DIRECTORY, EXPECTED, assert_matches_expected, load_pickle, select_names
from tests.migrations.observations import TARGETS, X, render_plot

ESTIMATOR_NAMES = [name for name, values in EXPECTED.items() if values.keys() & {"coef_", "repr"}]
# The exports that version 0 did not have.
LATER_NAMES = """
Composed IndPoint QuantileRegressor
GraphTotalVariation TotalVariation TrendFilter
GeneralizedLinearEstimatorCV GraphicalLasso GraphicalLassoCV GroupLassoCV JointGraphicalLasso MCPRegressionCV
MultiTaskElasticNet MultiTaskElasticNetCV MultiTaskLassoCV RowElasticNet Slope SlopeCV SortedL1 SparseCoxRegression
SparseCoxRegressionCV SparseGammaRegression SparseGammaRegressionCV SparsePoissonRegressionCV enet_path lasso_path
"""
CV_NAMES = ["lasso_cv", "elastic_net_cv", "logistic_cv", "cross_validated", "derived_lasso_cv"]


@pytest.mark.parametrize("name", EXPECTED)
def test_pickle_load_matches_recorded_values(name):
    assert_matches_expected(load_pickle(name), name)


@pytest.mark.parametrize("name", sorted(path.stem for path in DIRECTORY.glob("*.joblib")))
def test_joblib_load_matches_recorded_values(name):
    assert_matches_expected(joblib.load(DIRECTORY / f"{name}.joblib"), name)


def test_files_cover_every_estimator_and_penalty_of_version_0():
    exports = [getattr(px, name) for name in px.__all__]
    penalty_names = {export.__name__ for export in exports if px.Penalty in getattr(export, "__mro__", ())[1:]}
    missing_names = (penalty_names | set(estimators.__all__)) - {values["type"] for values in EXPECTED.values()}
    assert missing_names == set(LATER_NAMES.split())


@pytest.mark.parametrize(
    ("loader", "file_name", "allowed_imports"),
    [
        ("pickle", "path_sparse.pickle", set()),
        ("joblib", "pipeline.joblib", {"sklearn", "pandas"}),
        ("pickle", "generalized_family.pickle", {"sklearn", "pandas"}),
        ("pickle", "network_weights.pickle", {"networkx", "pandas"}),
    ],
)
def test_load_in_new_process_imports_only_required_packages(loader, file_name, allowed_imports):
    program = f"""
import json, sys, {loader}
instance = {loader}.load(open(sys.argv[1], "rb"))
print(json.dumps([type(instance).__name__, sorted({{"networkx", "optax", "pandas", "sklearn"}} & set(sys.modules))]))
"""
    type_name, imports = json.loads(subprocess.check_output([sys.executable, "-c", program, DIRECTORY / file_name]))
    assert type_name == EXPECTED[file_name.split(".")[0]]["type"]
    assert set(imports) <= allowed_imports


@pytest.mark.parametrize("module_name", MOVED_NAMES)
def test_moved_names_resolve_to_their_targets(module_name):
    module = pkgutil.resolve_name(f"{module_name}:")
    for name, target in MOVED_NAMES[module_name].items():
        assert getattr(module, name) is pkgutil.resolve_name(target)
    assert not hasattr(module, "undefined_name")


def test_import_of_unknown_module_raises():
    with pytest.raises(ModuleNotFoundError):
        pkgutil.resolve_name("proxjax.penalties.undefined_module:")


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_loaded_estimator_has_every_constructor_attribute(name):
    estimator = load_pickle(name)
    for model in (estimator, getattr(estimator, "best_estimator_", estimator)):
        assert vars(clone(model)).keys() <= vars(model).keys()


@pytest.mark.parametrize("name", ["lasso", "generalized_family"])
def test_loaded_estimator_refits_to_recorded_coefficients(name):
    assert_allclose(load_pickle(name).fit(X, TARGETS["real"]).coef_, EXPECTED[name]["coef_"], atol=1e-5)


@pytest.mark.parametrize("name", CV_NAMES)
def test_loaded_estimator_plots_recorded_path_and_scores(name):
    estimator = load_pickle(name)
    coef_path = np.reshape(EXPECTED[name]["coef_path_"], (-1, 4))
    curves = [line.get_ydata() for line in render_plot(estimator.plot_path).lines if len(line.get_ydata()) == 4]
    for coefficients in coef_path[coef_path.any(axis=1)]:
        assert any(np.allclose(curve, coefficients) for curve in curves)
    mean_scores = np.mean(EXPECTED[name]["scores_"], axis=-1).reshape(-1, 4)
    curve = render_plot(estimator.plot_cv).lines[0].get_ydata()
    assert any(np.allclose(np.abs(curve), np.abs(scores)) for scores in mean_scores)


@pytest.mark.parametrize("name", ["gaussian", "huber", "logistic", "poisson"])
def test_loaded_family_equals_named_family(name):
    assert vars(load_pickle(f"family_{name}")) == vars(FAMILIES[name])


def test_loaded_estimator_keeps_metadata_request():
    assert load_pickle("metadata_request").get_metadata_routing().fit.requests["sample_weight"] is True


@pytest.mark.parametrize("name", ["solution_sparse", "solution_dense", "solution_jit", "path_sparse", "path_jit"])
def test_loaded_solution_get_nonzeros_matches_recorded_x(name):
    expected = np.array(EXPECTED[name]["x"])
    indices, values = load_pickle(name).get_nonzeros()
    assert_allclose(indices, np.nonzero(expected))
    assert_allclose(values, expected[indices])


def test_loaded_penalty_solves_to_soft_threshold():
    loss = px.QuadraticFunction(jnp.eye(2), jnp.array([-3.0, -4.0]))
    assert_allclose(px.solve(loss, load_pickle("penalty_NormL1")).x, [2.5, 3.0], atol=1e-6)


@pytest.mark.parametrize("name", select_names("network_"))
def test_loaded_network_plots(name):
    network = load_pickle(name)
    labels = {text.get_text() for text in render_plot(network.plot).texts}
    assert labels >= set(map(str, EXPECTED[name]["edges.source"] + EXPECTED[name]["edges.target"]))
    assert len(render_plot(network.plot_path).lines) >= len(network.edges)
    assert EXPECTED[name]["headline"] in network._repr_html_()


def test_loaded_network_plot_cv_shows_recorded_losses():
    network = load_pickle("network_cv")
    curve = max((line.get_ydata() for line in render_plot(network.plot_cv).lines), key=len)
    assert_allclose(np.asarray(curve, float), np.array(EXPECTED["network_cv"]["cv"])[:, 1])


def test_loaded_network_has_missing_edge_statistics():
    network = load_pickle("network_lam")
    assert len(network.edges) > 0
    assert network.edges[["partial_correlation_x", "partial_correlation_y", "qvalue", "change"]].isna().all(axis=None)
    assert network.detectable_change is None


def test_loaded_network_keeps_cached_path():
    assert "path" in vars(load_pickle("network_cached_path"))
    assert "path" not in vars(load_pickle("network_lam"))
