"""A frozen dataclass base whose subclasses are pytrees."""

import annotationlib
import dataclasses
import weakref
from collections.abc import Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from proxjax.migrations.state import VersionedStateMixin

type Tree = Any
"""An array, or any pytree of arrays."""

_float32_children: weakref.WeakKeyDictionary[Pytree, list[Any]] = weakref.WeakKeyDictionary()


def static(**options: Any) -> Any:
    """Declare a field of a loss or a penalty as part of the pytree's structure, and not a leaf.

    Python may branch on a static field under `jit`. Its value must be hashable, and each value compiles anew.

    Args:
        **options: The keyword arguments of `dataclasses.field`, such as `default`.

    Returns:
        A dataclass field.

    Examples:
        >>> import proxjax as px
        >>> class Power(px.Loss):
        ...     exponent: int = px.static(default=2)
        >>> jax.tree.leaves(Power())
        []
    """
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, dataclasses.field))
class Pytree(VersionedStateMixin):
    """Base class of frozen dataclasses that are registered with JAX.

    JAX unflattens a pytree with tracers and placeholders as leaves, so unflattening skips `__init__` and
    `__post_init__`. They receive only what a user passed, and may validate it.
    """

    _field_names: ClassVar[frozenset[str]]
    _caches_float32_leaves: ClassVar[bool] = False
    """Whether to flatten to cached float32 copies while x64 is off. `jit` would otherwise convert in every call."""

    def __init_subclass__(cls, init: bool = True) -> None:
        super().__init_subclass__()
        # A subclass that adds no field keeps the inherited `__init__`. `init=False` declares that to type checkers.
        annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF).values()
        adds_fields = any("ClassVar" not in str(annotation) for annotation in annotations)
        generates_init = init and adds_fields and "__init__" not in vars(cls)
        dataclasses.dataclass(frozen=True, eq=False, init=generates_init)(cls)
        cls._field_names = frozenset(field.name for field in dataclasses.fields(cls))  # type: ignore[arg-type]
        _register_pytree(cls)

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        """Create an instance from fields that are known to be valid, without validation."""
        node = object.__new__(cls)
        node._set_fields(**fields)
        return node

    def replace(self, **changes: Any) -> Self:
        """Replace some fields in a copy.

        Args:
            **changes: The new value of each field, by name. The values are not validated.

        Returns:
            The copy.
        """
        field_names = self._field_names
        if unknown_names := changes.keys() - field_names:
            raise TypeError(f"{type(self).__name__} has no field {min(unknown_names)!r}.")
        fields = {name: value for name, value in vars(self).items() if name in field_names}
        return self.from_fields(**(fields | changes))

    def _set_fields(self, **fields: Any) -> None:
        """Assign fields during construction."""
        vars(self).update(fields)


def _is_float64(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype == np.float64


def _get_float32_children(node: Pytree, children: list[Any]) -> list[Any]:
    if not any(map(_is_float64, children)):
        return children
    if node not in _float32_children:
        with jax.ensure_compile_time_eval():
            _float32_children[node] = [
                jax.device_put(np.asarray(child, np.float32)) if _is_float64(child) else child for child in children
            ]
    return _float32_children[node]


def _register_pytree(cls: type[Pytree]) -> None:
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    static_names = [field.name for field in fields if field.metadata.get("static")]
    child_names = [field.name for field in fields if field.name not in static_names]
    keys = [jax.tree_util.GetAttrKey(name) for name in child_names]

    def flatten(node: Pytree) -> tuple[list[Any], tuple[Any, ...]]:
        children = [getattr(node, name) for name in child_names]
        if cls._caches_float32_leaves and not jax.enable_x64.value:
            children = _get_float32_children(node, children)
        return children, tuple([getattr(node, name) for name in static_names])

    def flatten_with_keys(node: Pytree) -> tuple[list[Any], tuple[Any, ...]]:
        children, static_values = flatten(node)
        return list(zip(keys, children, strict=True)), static_values

    def unflatten(static_values: tuple[Any, ...], children: Iterable[Any]) -> Pytree:
        node = object.__new__(cls)
        vars(node).update(zip(child_names + static_names, (*children, *static_values), strict=True))
        return node

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
