import threading
from concurrent.futures import CancelledError

import jax
import numpy as np
import pytest

from proxjax.utils.parallel import map_in_threads, raise_if_cancelled

TIMEOUT_SECONDS = 60


def test_map_in_threads_runs_concurrently_and_keeps_order():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def square_at_barrier(value):
        barrier.wait()
        return value**2

    assert list(map_in_threads(square_at_barrier, range(9), [None] * 3)) == [value**2 for value in range(9)]


def test_map_in_threads_uses_calling_thread_for_one_device():
    assert list(map_in_threads(lambda _: threading.current_thread(), [0], [None])) == [threading.current_thread()]


@pytest.mark.parametrize("is_x64_enabled", [False, True])
def test_map_in_threads_propagates_contexts(is_x64_enabled):
    def get_options(_):
        return jax.enable_x64.value, jax.default_device.value, jax.default_matmul_precision.value, np.geterr()["over"]

    device = jax.devices()[0]
    with (
        jax.enable_x64(is_x64_enabled),
        jax.default_device(device),
        jax.default_matmul_precision("highest"),
        np.errstate(over="raise"),
    ):
        actual = set(map_in_threads(get_options, range(4), [None] * 2))
    assert actual == {(is_x64_enabled, device, "highest", "raise")}


def test_map_in_threads_stops_consuming_items_after_exception():
    items = iter(range(1000))
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda value: 1 / (value - 5), items, [None] * 2))
    assert next(items) < 20


def test_exception_in_caller_cancels_running_tasks():
    is_started = threading.Event()
    outcomes = []

    def run_task(index):
        if index == 0:
            is_started.wait()
            raise KeyboardInterrupt
        is_started.set()
        try:
            while True:
                raise_if_cancelled()
        except CancelledError:
            outcomes.append("cancelled")

    with pytest.raises(KeyboardInterrupt):
        list(map_in_threads(run_task, range(2), [None, None]))
    assert outcomes == ["cancelled"]
