"""A user's script, which `fresh_process` times: import a library, simulate data and make one call at the defaults.

It prints the seconds of that call, and the number of programs that JAX began to compile.
"""

import importlib
import sys
import time

import numpy as np

_SUPPORT_SIZE = 10


def count_compilations() -> list[str]:
    """Return a list that gains an item whenever JAX lowers a program, which precedes each compilation."""
    events = []

    def record_event(event: str, duration: float, **metadata: object) -> None:
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            events.append(event)

    if jax := sys.modules.get("jax"):
        jax.monitoring.register_event_duration_secs_listener(record_event)
    return events


def simulate_regression(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([n, p])
    X = rng.standard_normal((n, p))
    support_size = min(_SUPPORT_SIZE, p // 2)
    return X, X[:, :support_size] @ rng.choice([-2.0, 2.0], support_size) + rng.normal(0, 0.5, n)


def simulate_groups(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulate independent variables, with a few correlated pairs in the second group."""
    X, Y = np.random.default_rng([n, p]).standard_normal((2, n, p))
    Y[:, :_SUPPORT_SIZE] = (Y[:, :_SUPPORT_SIZE] + Y[:, -_SUPPORT_SIZE:]) / np.sqrt(2)
    return X, Y


def main(module_name: str, name: str, n: int, p: int) -> None:
    target = getattr(importlib.import_module(module_name), name)
    compilations = count_compilations()
    is_estimator = isinstance(target, type)
    arguments = (simulate_regression if is_estimator else simulate_groups)(n, p)
    start_time = time.perf_counter()
    (target().fit if is_estimator else target)(*arguments)
    print(time.perf_counter() - start_time, len(compilations))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
