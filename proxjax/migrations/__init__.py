"""The functions that a pickle calls to rebuild proxjax's objects.

A pickle refers to classes by names that do not depend on the module layout, and states its format version.
`pickle.load` calls these functions. An unpickler with an allowlist must allow them.
"""

import pickle
import pkgutil
from typing import Any

from proxjax.migrations.names import PUBLIC_PACKAGES, RECORD_NAMES

__all__ = ["FORMAT_VERSION", "create_instance", "get_object", "restore_value"]

FORMAT_VERSION: int = 1
"""The format version of the pickles that this release writes. It reads every version from 0 up to this one."""


def validate_version(version: int) -> None:
    """Raise unless this release reads the format `version`."""
    if version not in range(FORMAT_VERSION + 1):
        raise pickle.UnpicklingError(
            f"This pickle has format version {version!r}, but this release of proxjax reads versions 0 to "
            f"{FORMAT_VERSION}. Upgrade proxjax to load it."
        )


def get_object(name: str, version: int) -> Any:
    """Return the class or function that a pickle refers to by `name`.

    Args:
        name: A public import path, or the format's name for a part of an object, such as "coefficient_path".
        version: The format version of the pickle.

    Returns:
        The class or function.

    Raises:
        pickle.UnpicklingError: If `version` exceeds `FORMAT_VERSION`, or `name` is unknown.

    Examples:
        >>> get_object("proxjax.HuberLoss", 1).__name__
        'HuberLoss'
    """
    validate_version(version)
    if name in RECORD_NAMES:
        return pkgutil.resolve_name(RECORD_NAMES[name])
    package_name, _, attribute_name = name.rpartition(".")
    if package_name in PUBLIC_PACKAGES:
        package = pkgutil.resolve_name(package_name)
        if attribute_name in package.__all__:
            return getattr(package, attribute_name)
    raise pickle.UnpicklingError(
        f"This pickle refers to {name!r}, which this release of proxjax does not define. Upgrade proxjax to load it."
    )


def create_instance(name: str, version: int) -> Any:
    """Create an instance without attributes. The unpickler then sets its state, which may refer to the instance.

    Args:
        name: The name of the class, as in `get_object`.
        version: The format version of the pickle.

    Returns:
        The uninitialized instance.

    Raises:
        pickle.UnpicklingError: If `version` exceeds `FORMAT_VERSION`, or `name` is unknown.

    Examples:
        >>> vars(create_instance("proxjax.estimators.Lasso", 1))
        {}
    """
    return object.__new__(get_object(name, version))


def restore_value(name: str, version: int, fields: dict[str, Any]) -> Any:
    """Create an immutable object from its fields, which are not validated.

    Args:
        name: The name of the class, as in `get_object`.
        version: The format version of the pickle.
        fields: The value of each field, by name.

    Returns:
        The object.

    Raises:
        pickle.UnpicklingError: If `version` exceeds `FORMAT_VERSION`, or `name` is unknown.

    Examples:
        >>> restore_value("proxjax.Status", 1, {"value": 0})
        <Status.CONVERGED: 0>
    """
    value_class = get_object(name, version)
    if issubclass(value_class, tuple | int):  # A named tuple or an integer enumeration.
        return value_class(**fields)
    value = object.__new__(value_class)
    vars(value).update(fields)
    return value
