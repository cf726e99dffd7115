"""A fresh process imports only the packages that its calls need."""

import subprocess
import sys

import pytest

OPTIONAL_MODULES = {"matplotlib", "networkx", "optax", "scipy.optimize", "scipy.stats", "jax.extend"}
UNUSED_BY_LASSO = {"pandas", "scipy.special", "sklearn.linear_model", "sklearn.metrics", "sklearn.model_selection"}
UNUSED_BY_IMPORT = {
    "jax.scipy.sparse",
    "jax.scipy.linalg",
    "jax.scipy.special",
    "narwhals",
    "scipy.linalg",
    "scipy.sparse",
    "sklearn",
}
DATA = "import numpy as np; X, Y = np.random.default_rng(0).standard_normal((2, 40, 5))"


@pytest.mark.parametrize(
    ("script", "unused_modules"),
    [
        ("import proxjax", UNUSED_BY_IMPORT | UNUSED_BY_LASSO),
        (f"from proxjax.estimators import Lasso; {DATA}; Lasso(0.1).fit(X, Y[:, 0]).predict(X)", UNUSED_BY_LASSO),
        (f"from proxjax.networks import differential_network; {DATA}; differential_network(X, Y)", {"sklearn"}),
    ],
    ids=["import", "Lasso", "differential_network"],
)
def test_unused_modules_are_not_imported(script, unused_modules):
    output = subprocess.check_output([sys.executable, "-c", f"{script}; import sys; print(*sys.modules)"], text=True)
    imported_modules = set(output.split())
    assert "proxjax" in imported_modules
    unexpected_modules = imported_modules & (unused_modules | OPTIONAL_MODULES)
    assert not unexpected_modules
