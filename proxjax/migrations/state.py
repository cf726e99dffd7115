"""The mixin that records the format version in an object's state, and upgrades an older state."""

import copy
from typing import Any, Self

from proxjax.migrations import FORMAT_VERSION, validate_version
from proxjax.migrations.version_0 import State, upgrade_state

VERSION_KEY = "__proxjax_format_version__"


class VersionedStateMixin:
    """Pickling with a format version, which users' subclasses inherit.

    `copy` would use the registered reducers, which convert JAX arrays to NumPy. The copy methods bypass them.
    """

    def __getstate__(self) -> State:
        state: Any = super().__getstate__() or {}
        return state | {VERSION_KEY: FORMAT_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(VERSION_KEY, 0)
        validate_version(version)
        if version == 0:
            state = upgrade_state(type(self), state)
        set_state = getattr(super(), "__setstate__", vars(self).update)
        set_state(state)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__setstate__(self.__getstate__())
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = object.__new__(type(self))
        memo[id(self)] = duplicate
        duplicate.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return duplicate
