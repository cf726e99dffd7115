"""The thread pool of the package."""

import collections
import contextlib
import contextvars
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import jax

# The number of items submitted for each thread in advance, so that one slow item does not idle the other threads.
_QUEUE_DEPTH = 2
# JAX's thread-local options that determine a result or its device. A new thread does not inherit them.
_JAX_OPTIONS: tuple[Any, ...] = (jax.enable_x64, jax.default_device, jax.default_matmul_precision)
# It is set once the caller of `map_in_threads` no longer waits for the running task.
_cancellation: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancellation", default=None)


def raise_if_cancelled() -> None:
    """End a task of `map_in_threads` whose caller has left, as after `KeyboardInterrupt`, which reaches no worker."""
    cancellation = _cancellation.get()
    if cancellation is not None and cancellation.is_set():
        raise CancelledError


def map_in_threads[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    devices: Sequence[jax.Device | None],
) -> Iterator[R]:
    """Yield `function(item)` for each item in order, with one thread for each entry of `devices`.

    Items are consumed lazily and distributed round-robin over `devices`. Threads of the same device share a queue.
    Each call sees the caller's context variables and JAX options. An exception cancels the queued items, and the
    running ones when they next call `raise_if_cancelled`.

    Args:
        function: The function to apply. It must be thread-safe.
        items: Its arguments.
        devices: JAX's default device in each thread, or None for that of the caller. With a single entry,
            `function` runs in the calling thread, on the caller's default device.
    """
    if len(devices) == 1:
        yield from map(function, items)
        return
    option_values = [option.value for option in _JAX_OPTIONS]
    cancellation = threading.Event()

    def run_task(device: jax.Device | None, item: T) -> R:
        _cancellation.set(cancellation)
        with contextlib.ExitStack() as contexts:
            for option, value in zip(_JAX_OPTIONS, option_values, strict=True):
                contexts.enter_context(option(value))
            if device is not None:
                contexts.enter_context(jax.default_device(device))
            return function(item)

    thread_counts = collections.Counter(devices)
    executors = {device: ThreadPoolExecutor(thread_count) for device, thread_count in thread_counts.items()}
    pending: collections.deque[Future[R]] = collections.deque()
    try:
        for item, device in zip(items, itertools.cycle(devices), strict=False):
            context = contextvars.copy_context()
            pending.append(executors[device].submit(context.run, run_task, device, item))
            if len(pending) == _QUEUE_DEPTH * len(devices):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancellation.set()
        for future in pending:
            future.cancel()
        for executor in executors.values():
            executor.shutdown()
