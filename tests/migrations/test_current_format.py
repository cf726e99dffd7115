"""Pickles in the current format, and copies."""

import copy
import dataclasses
import functools
import json
import pickle
import pickletools
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import proxjax as px
from proxjax import estimators, migrations, networks
from proxjax.migrations.names import PUBLIC_PACKAGES, RECORD_NAMES
from proxjax.migrations.state import VERSION_KEY
from tests.migrations import subclasses
from tests.migrations.files import EXPECTED, assert_matches_expected, load_pickle, select_names
from tests.migrations.observations import TARGETS, X

STABLE_NAMES = [name for name in EXPECTED if name not in select_names("loss_")]
LATER_VERSION = migrations.FORMAT_VERSION + 1
DATA_PACKAGES = {"__builtin__", "builtins", "functools", "numpy", "pandas", "pyarrow", "scipy", "_codecs"}
# The classes of these objects' owners and members belong to scikit-learn or to the user.
OTHER_PACKAGES = {"sklearn", "tests"}


class Parameters(NamedTuple):
    weights: jax.Array


class LassoWithoutCallback(estimators.LassoCV):
    """A subclass that replaces both state methods, without calling the inherited ones."""

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "callback"}

    def __setstate__(self, state):
        vars(self).update(state, callback=None)


def round_trip(instance, protocol=None):
    return pickle.loads(pickle.dumps(instance, protocol))


def assert_public_and_plain(instance):
    """Check the import paths in a pickle. Protocol 2 states each of them as the argument of a GLOBAL opcode."""
    operations = list(pickletools.genops(pickle.dumps(instance, protocol=2)))
    for module_name, name in (argument.split() for opcode, argument, _ in operations if opcode.name == "GLOBAL"):
        if module_name.startswith("proxjax"):
            assert module_name == "proxjax.migrations"
            assert name in migrations.__all__
        else:
            assert module_name.partition(".")[0] in DATA_PACKAGES | OTHER_PACKAGES
    for opcode, argument, _ in operations:
        if opcode.name == "BINUNICODE" and argument.startswith("proxjax"):
            assert argument.rpartition(".")[0] in PUBLIC_PACKAGES


@pytest.mark.parametrize("name", STABLE_NAMES)
def test_pickle_names_only_public_paths(name):
    assert_public_and_plain(load_pickle(name))


@pytest.mark.parametrize("name", EXPECTED)
def test_round_trip_matches_recorded_values(name):
    assert_matches_expected(round_trip(load_pickle(name)), name)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("name", ["lasso_cv", "generalized_family", "path_sparse", "penalty_Ridge"])
def test_round_trip_with_each_protocol(name, protocol):
    assert_matches_expected(round_trip(load_pickle(name), protocol), name)


@pytest.mark.parametrize("name", ["pipeline", "path_jit", "network_cached_path"])
def test_joblib_round_trip_with_memory_mapping(name, tmp_path):
    joblib.dump(load_pickle(name), tmp_path / "object")
    assert b"proxjax.migrations" in (tmp_path / "object").read_bytes()
    assert_matches_expected(joblib.load(tmp_path / "object", mmap_mode="r"), name)


def test_pickle_of_new_estimator_converts_jax_parameters():
    model = estimators.LassoCV(alphas=jnp.array([0.5, 0.1]), cv=2, standardize=True).fit(X, TARGETS["real"])
    assert_public_and_plain(model)
    assert vars(round_trip(model)).keys() == vars(model).keys()
    assert_array_equal(round_trip(model).coef_path_, model.coef_path_)


def test_pickle_of_new_group_comparison_keeps_results():
    data = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 4)), columns=X.columns)
    data.loc[100:, "b"] += data["a"]
    comparison = networks.compare_groups(data, np.repeat(["u", "v"], 100), progress=False)
    assert_public_and_plain(comparison)
    loaded = round_trip(comparison)
    assert len(loaded.edges) > 0
    pd.testing.assert_frame_equal(loaded.edges, comparison.edges)
    pd.testing.assert_frame_equal(loaded.networks["u", "v"].path, comparison.networks["u", "v"].path)
    assert vars(loaded.networks["u", "v"]).keys() == vars(load_pickle("network_cached_path")).keys()


def test_pickle_of_labeled_penalty_keeps_labels():
    penalty = px.NormL1(1.0, pd.Series({"b": 2.0, "a": 1.0}))
    assert_public_and_plain(penalty)
    assert_array_equal(round_trip(penalty).align_to_columns(["a", "b"]).weights, [1.0, 2.0])


def test_pickle_of_solution_converts_leaves_of_custom_nodes():
    solution = load_pickle("solution_dense")
    solution = solution.replace(_iterate=solution._iterate.replace(values=Parameters(jnp.arange(4.0))))
    assert_public_and_plain(solution)
    assert_array_equal(round_trip(solution).x.weights, np.arange(4.0))


def test_round_trip_keeps_status_member():
    assert_public_and_plain(px.Status.MAX_SUPPORT)
    assert round_trip(px.Status.MAX_SUPPORT) is px.Status.MAX_SUPPORT


def test_round_trip_keeps_float64_without_x64():
    pickle_bytes = pickle.dumps(load_pickle("solution_jit"))
    with jax.enable_x64(False):
        x = pickle.loads(pickle_bytes).x
    assert_array_equal(x, np.array(EXPECTED["solution_jit"]["x"]), strict=True)


def test_round_trip_keeps_partial_loss():
    loss = round_trip(estimators.Family(functools.partial(px.HuberLoss, delta=2.0))).loss
    assert loss.func is px.HuberLoss
    assert loss.keywords == {"delta": 2.0}


def test_round_trip_keeps_reference_cycle():
    model = estimators.Lasso()
    model.owners = [model]
    for duplicate in (round_trip(model), copy.deepcopy(model)):
        assert duplicate.owners[0] is duplicate


def test_round_trip_keeps_jax_arrays_of_user_loss():
    assert isinstance(round_trip(subclasses.ScaledDistance(jnp.ones(2))).point, jax.Array)


def test_round_trip_calls_overridden_state_methods():
    model = LassoWithoutCallback(alphas=4, cv=2).fit(X, TARGETS["real"])
    model.callback = lambda: None
    for duplicate in (round_trip(model), copy.copy(model), copy.deepcopy(model)):
        assert duplicate.callback is None
        assert_array_equal(duplicate.coef_path_, model.coef_path_)


@pytest.mark.parametrize("copy_function", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("name", ["solution_jit", "lasso_cv", "generalized_family", "network_cached_path"])
def test_copy_matches_recorded_values(name, copy_function):
    instance = load_pickle(name)
    duplicate = copy_function(instance)
    assert duplicate is not instance
    assert vars(duplicate).keys() == vars(instance).keys()
    assert_matches_expected(duplicate, name)


@pytest.mark.parametrize("copy_function", [copy.copy, copy.deepcopy])
def test_copy_keeps_jax_arrays_and_tracers(copy_function):
    assert isinstance(copy_function(load_pickle("solution_jit")).objective, jax.Array)
    assert jax.grad(lambda lam: copy_function(px.NormL1(lam)).value(jnp.ones(2)))(1.0) == 2


def test_copy_shares_arrays_and_deepcopy_does_not():
    model = load_pickle("lasso")
    assert copy.copy(model).coef_ is model.coef_
    assert not np.shares_memory(copy.deepcopy(model).coef_, model.coef_)


def test_clone_keeps_family_and_penalty():
    model = clone(load_pickle("generalized_family"))
    assert model.family.loss.func is px.HuberLoss
    assert_array_equal(model.penalty.groups, [0, 0, 1, 1])


@pytest.mark.parametrize("name", ["lasso", "derived_lasso_cv", "solution_sparse", "penalty_Ridge", "network_lam"])
def test_load_of_later_version_raises(name, monkeypatch):
    instance = load_pickle(name)
    with monkeypatch.context() as patch:
        patch.setattr("proxjax.migrations.reducers.FORMAT_VERSION", LATER_VERSION)
        patch.setattr("proxjax.migrations.state.FORMAT_VERSION", LATER_VERSION)
        pickle_bytes = pickle.dumps(instance)
    with pytest.raises(pickle.UnpicklingError, match=f"format version {LATER_VERSION}.*Upgrade proxjax"):
        pickle.loads(pickle_bytes)


@pytest.mark.parametrize("name", ["proxjax.Undefined", "proxjax.core.solution.Solution", "math.sqrt", "undefined"])
def test_get_object_of_unknown_name_raises(name):
    with pytest.raises(pickle.UnpicklingError, match=name):
        migrations.get_object(name, migrations.FORMAT_VERSION)


def get_field_names(target):
    if dataclasses.is_dataclass(target) and not hasattr(target, "fit"):
        return {field.name for field in dataclasses.fields(target)}
    return set(getattr(target, "_fields", ()))


def collect_stored_names():
    """Return the names of the stored fields or attributes of each class, as this release writes them."""
    stored_names = {name: get_field_names(migrations.get_object(name, 1)) for name in RECORD_NAMES}
    for instance in map(load_pickle, STABLE_NAMES):
        package_name = ".".join(type(instance).__module__.split(".")[:2])
        if package_name.startswith("proxjax."):
            name = f"{package_name if package_name in PUBLIC_PACKAGES else 'proxjax'}.{type(instance).__name__}"
            attribute_names = get_field_names(instance) or instance.__getstate__().keys() - {VERSION_KEY}
            stored_names[name] = stored_names.get(name, set()) | attribute_names
    return {name: " ".join(sorted(names)) for name, names in sorted(stored_names.items()) if names}


def test_stored_names_match_format_version():
    """A change of these names needs a new `FORMAT_VERSION`, with a conversion from the previous one."""
    schema_path = Path(__file__).parent / "data" / f"version_{migrations.FORMAT_VERSION}_fields.json"
    assert collect_stored_names() == json.loads(schema_path.read_text())
