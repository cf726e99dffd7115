"""The reducers that write the current format: stable names, a format version and plain data.

`copyreg` selects a reducer by exact type. A user's subclass is therefore pickled under its own import path.
"""

import copyreg
import dataclasses
import enum
import functools
import pkgutil
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import jax
import numpy as np

from proxjax.migrations import FORMAT_VERSION, create_instance, get_object, restore_value
from proxjax.migrations.aliases import install_aliases
from proxjax.migrations.names import RECORD_NAMES_BY_PACKAGE

_format_names: dict[Callable[..., Any], str] = {}


@dataclasses.dataclass(frozen=True)
class _Reference:
    """A class or function that is pickled by its format name. `pickle` would write the module that defines it."""

    target: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the target. `functools.partial` accepts only a callable."""
        return self.target(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return get_object, (_format_names[self.target], FORMAT_VERSION)


def _export(value: Any) -> Any:
    """Replace JAX arrays by NumPy arrays, and proxjax's classes and functions by references, inside containers too."""
    if isinstance(value, jax.Array):
        return np.array(value)
    if isinstance(value, type | FunctionType):
        return _Reference(value) if value in _format_names else value
    if type(value) is functools.partial and not vars(value):
        return functools.partial(_export(value.func), *_export(value.args), **_export(value.keywords))
    if type(value) in (list, tuple):
        return type(value)(map(_export, value))
    if type(value) is dict:
        return {key: _export(item) for key, item in value.items()}
    return value


def _get_fields(value: Any) -> dict[str, Any]:
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _reduce_value(value: Any) -> tuple[Any, ...]:
    return restore_value, (_format_names[type(value)], FORMAT_VERSION, _export(_get_fields(value)))


def _reduce_dense_iterate(iterate: Any) -> tuple[Any, ...]:
    """Convert the leaves first: the variable may be a pytree of any node types."""
    return _reduce_value(jax.tree.map(_export, iterate))


def _reduce_instance(instance: Any) -> tuple[Any, ...]:
    return create_instance, (_format_names[type(instance)], FORMAT_VERSION), _export(instance.__getstate__())


def _select_reducer(name: str, target: Any) -> Callable[[Any], tuple[Any, ...]] | None:
    """Return the reducer for instances of `target`, or None if they are pickled in the default way."""
    # A loss holds its data on a device and in the solver's layout, so it has no stable format.
    if not isinstance(target, type) or issubclass(target, (Warning, get_object("proxjax.Loss", FORMAT_VERSION))):
        return None
    if name == "dense_iterate":
        return _reduce_dense_iterate
    # An estimator may be a dataclass of its parameters, but `fit` adds attributes to it.
    is_record = dataclasses.is_dataclass(target) and not hasattr(target, "fit")
    is_immutable = issubclass(target, enum.Enum | tuple) or is_record
    return _reduce_value if is_immutable else _reduce_instance


def register_package(package_name: str) -> None:
    """Set up the writing and reading of pickles for a public package, once it has imported its exports."""
    package = sys.modules[package_name]
    targets = {f"{package_name}.{name}": getattr(package, name) for name in package.__all__}
    targets |= {name: pkgutil.resolve_name(path) for name, path in RECORD_NAMES_BY_PACKAGE[package_name].items()}
    for name, target in targets.items():
        _format_names[target] = name
        if reducer := _select_reducer(name, target):
            copyreg.pickle(target, reducer)
    install_aliases()
