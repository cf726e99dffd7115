"""Compiled programs in memory, on disk and across processes."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import proxjax as px
from proxjax.utils import compilation_cache, disk_cache, program_key
from proxjax.utils.compilation_cache import CachedProgram, release_programs

TIMEOUT_SECONDS = 300
X = np.array([3.0, -0.5, -2.0])
PROX = CachedProgram(px.NormL1.prox)

# Runs programs with LAPACK calls, and prints their results and the number of compilations.
LAPACK_SCRIPT = """
import json, jax, numpy as np, proxjax as px
from proxjax.utils.compilation_cache import CachedProgram
jax.config.update("jax_enable_x64", True)
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, duration, **metadata: events.append(event))
options = jax.config.values
matrix = np.array([[2.0, 1.0], [1.0, 3.0]])
loss = px.LogDetLoss.from_fields(**{name: np.asarray(field) for name, field in vars(px.LogDetLoss(np.eye(2))).items()})
events.clear()
value, gradient = CachedProgram(px.LogDetLoss.value_and_grad)(loss, matrix)
projection = CachedProgram(px.IndPSD.prox)(px.IndPSD(), np.array([[0.0, 2.0], [2.0, 0.0]]), 1.0)
assert jax.config.values == options
compilation_count = sum("backend_compile" in event for event in events)
print(json.dumps([compilation_count, float(value), gradient.tolist(), projection.tolist()]))
"""

# Exits with status 3 while XLA compiles a large program.
EXIT_SCRIPT = """
import sys, threading, jax, jax.numpy as jnp, numpy as np
from proxjax.utils.compilation_cache import CachedProgram
def apply_layers(x):
    for index in range(100):
        x = jnp.sort(jnp.sin(x @ x + index), axis=0)
    return x
is_lowered = threading.Event()
def record_event(event, duration, **metadata):
    if "mlir" in event:
        is_lowered.set()
    if "backend_compile" in event:
        print("compiled")
jax.monitoring.register_event_duration_secs_listener(record_event)
threading.Thread(target=CachedProgram(apply_layers), args=[np.ones((8, 8), np.float32)], daemon=True).start()
is_lowered.wait()
print("exiting")
sys.exit(3)
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PROXJAX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    release_programs()
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    """The signature of each compiled program. A new name for each keeps it from hitting JAX's persistent cache."""
    signatures = []
    compile_executable = compilation_cache._compile_executable

    def record_compilation(signature, leaf_specs):
        def run_function(*args):
            return signature.function(*args)

        run_function.__name__ = f"run_{os.urandom(8).hex()}"
        signatures.append(signature)
        return compile_executable(signature._replace(function=run_function), leaf_specs)

    monkeypatch.setattr(compilation_cache, "_compile_executable", record_compilation)
    return signatures


def start_process(script, **variables):
    command = [sys.executable, "-c", script]
    return subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def check_lapack_process(process):
    """Check the output of `LAPACK_SCRIPT`, and return its number of compilation stages."""
    output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, errors) == (0, "")
    event_count, value, gradient, projection = json.loads(output)
    np.testing.assert_allclose(value, 5 - np.log(5))
    np.testing.assert_allclose(gradient, np.eye(2) - np.linalg.inv([[2, 1], [1, 3]]))
    np.testing.assert_allclose(projection, np.ones((2, 2)))
    return event_count


def run_prox_twice(penalty):
    """Run a program, release it from memory, and run it again."""
    for _ in range(2):
        release_programs()
        np.testing.assert_array_equal(PROX(penalty, X, 1.0), [2.0, 0.0, -1.0])


@pytest.mark.filterwarnings("error")
def test_float64_leaves_are_truncated_silently_without_x64():
    with jax.enable_x64(False):
        total = CachedProgram(lambda *leaves: sum(leaves))(X, X.astype(np.float32), np.int64(1), np.int32(1))
    np.testing.assert_array_equal(total, (2 * X + 2).astype(np.float32), strict=True)


def test_program_returns_numpy_leaves_in_same_structure():
    penalty = px.NormL1(2.0, positive=True)
    result = CachedProgram(lambda *args: args)(penalty, None, {"count": np.int32(2)})
    assert jax.tree.structure(result) == jax.tree.structure((penalty, None, {"count": 0}))
    assert {type(leaf) for leaf in jax.tree.leaves(result)} == {np.ndarray}


def test_python_scalar_is_weakly_typed():
    assert CachedProgram(jnp.multiply)(X.astype(np.float32), 2.0).dtype == np.float32


def test_program_is_compiled_for_structure_and_not_for_values(compilations):
    np.testing.assert_array_equal(PROX(px.NormL1(1.0), X, 1.0), [2.0, 0.0, -1.0])
    np.testing.assert_array_equal(PROX(px.NormL1(0.25), X, 2.0), [2.5, 0.0, -1.5])
    assert len(compilations) == 1
    np.testing.assert_array_equal(PROX(px.NormL1(1.0, positive=True), X, 1.0), [2.0, 0.0, 0.0])
    assert len(compilations) == 2


def test_thread_local_precision_selects_program(compilations):
    for _ in range(2):
        for is_enabled, expected_dtype in [(False, np.float32), (True, np.float64)]:
            with jax.enable_x64(is_enabled):
                assert PROX(px.NormL1(1.0), X, 1.0).dtype == expected_dtype
        release_programs()
    assert len(compilations) == 2


def test_matmul_precision_reaches_trace():
    program = CachedProgram(lambda: jax.default_matmul_precision.value == "highest")
    with jax.default_matmul_precision("highest"):
        assert program()
    assert not program()


def test_stored_program_is_not_compiled_again(compilations):
    run_prox_twice(px.NormL1(1.0))
    assert len(compilations) == 1


def test_user_subclass_is_not_stored(compilations, cache_directory):
    class UserPenalty(px.NormL1):
        pass

    run_prox_twice(UserPenalty(1.0))
    assert len(compilations) == 2
    assert not cache_directory.exists()


def test_program_is_not_stored_after_source_changes(compilations, monkeypatch):
    monkeypatch.setattr(program_key, "compute_source_digest", lambda: "changed")
    run_prox_twice(px.NormL1(1.0))
    assert len(compilations) == 2


def test_unusable_directory_costs_only_compilation(compilations, cache_directory):
    cache_directory.write_text("A file is in place of the directory.")
    run_prox_twice(px.NormL1(1.0))
    assert len(compilations) == 2


def test_corrupt_entry_is_replaced(compilations, cache_directory):
    run_prox_twice(px.NormL1(1.0))
    for path in cache_directory.glob("*/*"):
        path.write_bytes(path.read_bytes()[:-9])
    run_prox_twice(px.NormL1(1.0))
    assert len(compilations) == 2


def test_unloadable_entry_costs_only_compilation(compilations, monkeypatch):
    monkeypatch.setattr(disk_cache, "read_entry", lambda directory, key: b"not a program")
    run_prox_twice(px.NormL1(1.0))
    assert len(compilations) == 2


def test_loaded_program_count_is_bounded(compilations, monkeypatch):
    monkeypatch.setattr(compilation_cache, "MAX_LOADED_PROGRAM_COUNT", 2)
    program = CachedProgram(jnp.negative)
    for size in (1, 2, 3, 3, 2, 1):
        np.testing.assert_array_equal(program(X[:size]), -X[:size])
    assert len(compilations) == 4


def test_threads_share_compilation(compilations):
    is_released = threading.Event()

    @CachedProgram
    def double_values(x):
        assert is_released.wait(TIMEOUT_SECONDS)
        return 2 * x

    with ThreadPoolExecutor(4) as executor:
        results = executor.map(double_values, [X] * 4)
        is_released.set()
        np.testing.assert_array_equal(list(results), [2 * X] * 4)
    assert len(compilations) == 1


def test_tracing_error_reaches_caller_and_is_not_kept():
    divisors = [0, 1]
    program = CachedProgram(lambda x: x * (1 / divisors.pop(0)))
    with pytest.raises(ZeroDivisionError):
        program(X)
    np.testing.assert_array_equal(program(X), X)


@pytest.mark.skipif(os.name != "posix", reason="The test sends a POSIX signal.")
def test_interrupt_ends_wait_for_compilation(compilations):
    is_released = threading.Event()

    @CachedProgram
    def double_values(x):
        if not is_released.wait(0.1):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert is_released.wait(TIMEOUT_SECONDS)
        return 2 * x

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            double_values(X)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        is_released.set()
    np.testing.assert_array_equal(double_values(X), 2 * X)


def test_fresh_process_loads_lapack_programs_without_compiling():
    concurrent_processes = [start_process(LAPACK_SCRIPT) for _ in range(2)]
    assert max(map(check_lapack_process, concurrent_processes)) > 0
    assert check_lapack_process(start_process(LAPACK_SCRIPT)) == 0
    other_flags = os.environ["XLA_FLAGS"] + " --xla_cpu_enable_fast_min_max=false --xla_cpu_prefer_vector_width=128"
    assert check_lapack_process(start_process(LAPACK_SCRIPT, XLA_FLAGS=other_flags)) > 0


def test_hit_in_persistent_cache_of_jax_leaves_no_broken_entry(tmp_path):
    variables = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    check_lapack_process(start_process(LAPACK_SCRIPT, PROXJAX_CACHE_DIR="", **variables))
    for _ in range(2):
        check_lapack_process(start_process(LAPACK_SCRIPT, **variables))


def test_exit_during_compilation_keeps_status_and_output():
    process = start_process(EXIT_SCRIPT, XLA_FLAGS="")
    output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, errors) == (3, "")
    assert output.split() == ["exiting", "compiled"]
