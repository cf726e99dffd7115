"""The progress bar of the package."""

import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Self

# Work that ends sooner shows no progress bar.
DEFAULT_DELAY_SECONDS = 2.0


class ProgressBar:
    """A context that shows a bar once `delay_seconds` have passed. Shorter work does not even import tqdm."""

    def __init__(
        self,
        description: str,
        unit: str,
        total: int | None,
        *,
        enabled: bool = True,
        delay_seconds: float = DEFAULT_DELAY_SECONDS,
    ) -> None:
        self._options = {"desc": description, "unit": unit, "total": total, "leave": not delay_seconds}
        self._start_time = time.monotonic() + delay_seconds if enabled else float("inf")
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.set_count(0)
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def set_count(self, count: int) -> None:
        """Report that `count` units are complete."""
        if self._bar is not None:
            self._bar.update(count - self._bar.n)
        elif time.monotonic() >= self._start_time:
            from tqdm import tqdm

            self._bar = tqdm(initial=count, **self._options)


def show_progress[T](
    items: Iterable[T],
    description: str,
    unit: str,
    *,
    total: int | None = None,
    enabled: bool = True,
    delay_seconds: float = DEFAULT_DELAY_SECONDS,
) -> Iterator[T]:
    """Yield `items`, and count them in a `ProgressBar`."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    with ProgressBar(description, unit, total, enabled=enabled, delay_seconds=delay_seconds) as progress_bar:
        for count, item in enumerate(items, 1):
            yield item
            progress_bar.set_count(count)
