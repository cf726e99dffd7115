"""Data of a new shape reuse the compiled programs of earlier data, in the same process and in a new one."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from proxjax.networks import compare_edges, compare_groups, differential_network, permutation_test, stability_selection
from tests.networks.simulate import make_groups, make_wide_groups

SCRIPT = """
import json, sys
import jax, numpy as np
from proxjax.networks import differential_network

events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, duration, **_: events.append(name))
X, Y = np.random.default_rng(0).standard_normal((2, *map(int, sys.argv[1:])))
Y[:, 1] = 0.6 * Y[:, 0] + 0.8 * Y[:, 1]
edges = differential_network(X, Y).edges[["source", "target"]].to_numpy().tolist()
print(json.dumps({"edges": edges, "compilation_count": sum("backend_compile" in name for name in events)}))
"""


@pytest.fixture
def compilations():
    """Return a list that receives the name of each function that JAX compiles, in any thread."""
    names = []

    def record_event(event, duration, fun_name=None, **_):
        if "backend_compile" in event:
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    yield names
    jax.monitoring.unregister_event_duration_listener(record_event)


def compare_stacked_groups(X, Y):
    return compare_groups(np.vstack([X, Y]), np.repeat(["x", "y"], [len(X), len(Y)]))


ANALYSES = {
    "default": differential_network,
    "path": lambda X, Y: differential_network(X, Y).path,
    "n_edges": lambda X, Y: differential_network(X, Y, n_edges=5, correlation="spearman"),
    "cross_validation": lambda X, Y: differential_network(X, Y, selection="cv", n_folds=2),
    "compare_edges": compare_edges,
    "compare_groups": compare_stacked_groups,
    "permutation_test": lambda X, Y: permutation_test(X, Y, 3, penalize_diagonal=False),
    "stability_selection": lambda X, Y: stability_selection(X, Y, n_resamples=2),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_new_shapes_compile_nothing(name, compilations):
    ANALYSES[name](*make_groups(p=30, sizes=(400, 300))[:2])
    compilations.clear()
    ANALYSES[name](*make_groups(p=7, sizes=(350, 410))[:2])
    ANALYSES[name](*make_groups(p=71, sizes=(523, 611))[:2])
    assert compilations == []


def test_wide_data_reuse_programs_of_tall_data(compilations):
    differential_network(*make_groups()[:2])
    compilations.clear()
    assert len(differential_network(*make_wide_groups(p=401, n=43)).edges) == 2
    assert compilations == []


def test_dense_networks_of_similar_size_share_programs(compilations):
    differential_network(*make_groups(p=25)[:2], lam=0.01)
    compilations.clear()
    assert len(differential_network(*make_groups(p=31)[:2], lam=0.01).edges) > 300
    assert compilations == []


def test_new_process_compiles_nothing_for_new_shape(tmp_path):
    environment = os.environ | {"PROXJAX_CACHE_DIR": str(tmp_path), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    first, second = (
        json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, *shape], env=environment))
        for shape in (("400", "12"), ("333", "100"))
    )
    assert first["edges"] == second["edges"] == [[0, 1]]
    assert first["compilation_count"] == 2
    assert second["compilation_count"] == 0
