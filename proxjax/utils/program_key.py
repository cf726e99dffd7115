"""The key of a compiled program on disk: a digest of everything that determines its machine code."""

import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import pkgutil
import platform
import re
import sys
from pathlib import Path
from types import FunctionType, NoneType
from typing import Any

import jax
import jaxlib
import numpy as np

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))
# JAX's options, except those of logs and of its own cache. Later imports define more, which proxjax does not use.
_OPTION_NAMES = sorted(name for name in jax.config.values if not re.search("cache|_log_|logging", name))
# XLA reads its flags once, before or after this import, so the key has their values both now and at each use.
_IMPORTED_XLA_FLAGS = os.environ.get("XLA_FLAGS", "")
# The lines of /proc/cpuinfo that give the model and the instruction sets, on x86 and on Arm.
_PROCESSOR_LINE = re.compile(r"^(?:model name|flags|CPU part|Features)\s*:.*", re.MULTILINE)
_BUILTIN_NODE_TYPES = (NoneType, tuple, list, dict)


class _ForeignValueError(Exception):
    """A value has code from outside proxjax, or no exact description."""


def compute_source_digest() -> str | None:
    """Return a digest of the package's source files, or None if it is installed without them."""
    digests = []
    try:
        for directory, subdirectories, file_names in os.walk(_PACKAGE_DIRECTORY):
            subdirectories[:] = set(subdirectories) - {"__pycache__"}
            for path in (os.path.join(directory, name) for name in file_names if name.endswith(".py")):
                with open(path, "rb", buffering=0) as file:
                    content = os.fsencode(path.removeprefix(_PACKAGE_DIRECTORY)) + file.read()
                digests.append(hashlib.sha256(content).digest())
    except OSError:
        return None
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest() if digests else None


# Computed on import, because an upgrade may replace the files while this process still runs their old code.
IMPORTED_SOURCE_DIGEST = compute_source_digest()


def _get_import_path(target: Any) -> str:
    """Return the path of a class or function of proxjax. A closure or a user's wrapper has none."""
    path = f"{target.__module__}:{target.__qualname__}"
    if not path.startswith("proxjax.") or "<" in path:
        raise _ForeignValueError(path)
    try:
        resolved = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise _ForeignValueError(path) from error
    if inspect.unwrap(resolved, stop=lambda wrapper: wrapper is target) is not target:
        raise _ForeignValueError(path)
    return path


def _describe_value(value: Any) -> Any:
    """Convert a static value to nested built-in values, whose `repr` is exact and the same in every process."""
    if type(value) in (NoneType, bool, int, float, str, bytes):
        return value
    if type(value) in (tuple, list):
        return type(value).__name__, [_describe_value(item) for item in value]
    if isinstance(value, np.dtype) and value.fields is None:
        return "dtype", value.name, value.str
    if isinstance(value, np.number | np.bool_):
        return "scalar", value.dtype.name, value.tobytes()
    if isinstance(value, jax.ShapeDtypeStruct) and value.sharding is None:
        return "array", _describe_value((value.shape, value.dtype, value.weak_type))
    if isinstance(value, jax.tree_util.PyTreeDef):
        return "tree", _describe_value(value.node_data()), _describe_value(value.children())
    if isinstance(value, type | FunctionType):
        return "code", value.__name__ if value in _BUILTIN_NODE_TYPES else _get_import_path(value)
    if isinstance(value, jax.stages.Wrapped) and hasattr(value, "__qualname__"):
        return "jit", _get_import_path(value)
    class_path = _get_import_path(type(value))
    if isinstance(value, enum.Enum):
        return class_path, _describe_value(value.value)
    if isinstance(value, tuple):
        return class_path, _describe_value(tuple(value))
    if dataclasses.is_dataclass(value):
        return class_path, _describe_value([getattr(value, field.name) for field in dataclasses.fields(value)])
    raise _ForeignValueError(class_path)


@functools.cache
def _describe_processor() -> Any:
    """Return the processor's model and instruction sets on Linux, and elsewhere the identity of this machine."""
    lines = _PROCESSOR_LINE.findall(Path("/proc/cpuinfo").read_text()) if sys.platform == "linux" else []
    return sorted(set(lines)) or tuple(platform.uname())


def _describe_xla_flags(flags: str) -> str:
    """Return the flags in a value of `XLA_FLAGS`, which may be the name of a file that holds them."""
    return Path(flags).read_text() if os.path.isfile(flags) else flags


def _describe_environment() -> Any:
    option_values = jax.config.values
    return (
        IMPORTED_SOURCE_DIGEST,
        (sys.version, jax.__version__, jaxlib.__version__, np.__version__),
        [(name, str(option_values[name])) for name in _OPTION_NAMES],
        [_describe_xla_flags(flags) for flags in (_IMPORTED_XLA_FLAGS, os.environ.get("XLA_FLAGS", ""))],
        _describe_processor(),
    )


def compute_program_key(signature: Any) -> str | None:
    """Return the key of a program under this thread's JAX options, or None if the program must not be stored.

    Args:
        signature: The function, the structure of its arguments and the types of their leaves, in nested tuples.
    """
    if IMPORTED_SOURCE_DIGEST is None:
        return None
    try:
        description = _describe_value(signature), _describe_environment()
    except _ForeignValueError, OSError:
        return None
    return hashlib.sha256(repr(description).encode()).hexdigest()
