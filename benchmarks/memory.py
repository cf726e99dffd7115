"""The memory that this process has allocated, on Linux."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Filling a large allocation takes longer than this, so no large peak falls between two samples.
_SAMPLE_INTERVAL_SECONDS = 0.01


def read_allocated_bytes() -> int:
    """Return the resident anonymous memory, which excludes the pages of mapped files."""
    return 1024 * int(re.search(r"RssAnon:\s+(\d+) kB", Path("/proc/self/status").read_text())[1])


def measure_peak_bytes[T](function: Callable[[], T]) -> tuple[T, int]:
    """Call `function`, and return its result and the largest `read_allocated_bytes` during the call."""
    is_finished = threading.Event()

    def sample_peak() -> int:
        peak_bytes = 0
        while not is_finished.wait(_SAMPLE_INTERVAL_SECONDS):
            peak_bytes = max(peak_bytes, read_allocated_bytes())
        return max(peak_bytes, read_allocated_bytes())

    with ThreadPoolExecutor(1) as executor:
        peak = executor.submit(sample_peak)
        try:
            result = function()
        finally:
            is_finished.set()
    return result, peak.result()
