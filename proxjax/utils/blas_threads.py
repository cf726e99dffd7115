"""A limit on the threads of NumPy's BLAS. They spin after each call, and so take the cores from other threads."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any


class _SharedLimit:
    """The limit is global, so the first of several overlapping contexts sets it and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._context_count = 0
        self._limiter: Any = None

    @functools.cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController  # It takes milliseconds to find the loaded libraries.

        return ThreadpoolController()

    @contextlib.contextmanager
    def limit_threads(self, thread_count: int) -> Iterator[None]:
        """Let BLAS use `thread_count` threads inside this context."""
        with self._lock:
            if not self._context_count:
                self._limiter = self._controller.limit(limits=thread_count, user_api="blas")
            self._context_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._context_count -= 1
                if not self._context_count:
                    self._limiter.restore_original_limits()


limit_blas_threads = _SharedLimit().limit_threads
