"""The compilations of the first fit in a new process."""

import json
import os
import subprocess
import sys

PROGRAM = """
import json, sys
import jax, numpy as np
from proxjax.estimators import Lasso

events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name.rsplit("/", 1)[1]))
X = np.random.default_rng(0).standard_normal((int(sys.argv[1]), int(sys.argv[2])))
support = np.flatnonzero(Lasso(0.5).fit(X, 2 * X[:, 7]).coef_).tolist()
print(json.dumps({"support": support, "compilation_count": events.count("backend_compile_duration")}))
"""


def test_later_processes_compile_nothing_for_other_shapes(tmp_path):
    environment = os.environ | {"PROXJAX_CACHE_DIR": str(tmp_path), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    results = [
        json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, *shape], env=environment))
        for shape in [("50", "400"), ("211", "3000"), ("442", "10")]
    ]
    assert [result["support"] for result in results] == [[7]] * 3
    assert [result["compilation_count"] for result in results] == [1, 0, 0]
