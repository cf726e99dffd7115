"""Access to the pickles of format version 0 and to their recorded values."""

import json
import pickle
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.migrations.observations import observe

DIRECTORY = Path(__file__).parent / "data" / "version_0"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


def select_names(prefix):
    return [name for name in EXPECTED if name.startswith(prefix)]


def load_pickle(name):
    return pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())


def assert_matches_expected(instance, name):
    actual = observe(instance)
    assert actual.keys() == EXPECTED[name].keys()
    for key, expected in EXPECTED[name].items():
        if np.asarray(expected).dtype.kind == "f":
            # A network's path is solved again, to the solver's tolerance.
            tolerance = 1e-4 if key == "path" else 1e-10
            assert_allclose(actual[key], expected, rtol=tolerance, atol=tolerance, err_msg=key)
        else:
            assert actual[key] == expected, key
