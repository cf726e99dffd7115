"""Warnings that are attributed to the user's line of code."""

import os
import warnings
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


def warn_at_caller(message: str, category: type[Warning]) -> None:
    """Issue a warning at the innermost stack frame outside the package."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_PREFIX,))
