"""Imports of optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def require_stats_extra(feature_name: str) -> Iterator[None]:
    """Wrap imports that need the `stats` extra, so that the error for a missing package has the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature_name} needs {error.name}, which is not installed. Run: pip install 'proxjax[stats]'",
            name=error.name,
        ) from error
