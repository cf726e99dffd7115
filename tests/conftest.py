"""Enable x64 for all tests. A test of float32 passes float32 data."""

import os
import tempfile

import jax
import pytest

from proxjax.utils.compilation_cache import release_programs

jax.config.update("jax_enable_x64", True)
# By default a process reserves most of a GPU's memory, which leaves none for the processes that tests start.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# The tests' programs are large and run for microseconds, so disabling backend optimization saves most of the time.
# XLA reads this flag when its backend is initialized. The documentation pages and notebooks run without it.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_optimization_level=0"


def pytest_configure(config):
    """Share compiled programs between modules and xdist's workers, outside the user's cache directory."""
    for variable in ("PROXJAX_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"):
        if variable not in os.environ:
            directory = tempfile.TemporaryDirectory(prefix="proxjax-tests-")
            config.add_cleanup(directory.cleanup)
            os.environ[variable] = directory.name
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_code():
    """Clear JAX's caches after each module: compiled programs hold memory mappings, which the kernel limits."""
    yield
    jax.clear_caches()
    release_programs()
