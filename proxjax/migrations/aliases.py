"""Resolution of the import paths of format version 0, for modules that were removed and for those that remain."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from proxjax.migrations.version_0_names import MOVED_NAMES


def _add_moved_names(module: ModuleType) -> None:
    """Give `module` a `__getattr__` that imports each moved name on access."""
    targets = MOVED_NAMES[module.__name__]

    def get_moved_attribute(name: str) -> object:
        if name not in targets:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(targets[name])

    vars(module).setdefault("__getattr__", get_moved_attribute)


class _RemovedModuleImporter:
    """The finder and loader of removed modules. It follows the standard finders, so it shadows no file."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED_NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Select the default module creation."""

    def exec_module(self, module: ModuleType) -> None:
        _add_moved_names(module)


_IMPORTER = _RemovedModuleImporter()


def install_aliases() -> None:
    """Make the removed modules importable, and add the moved names to the remaining modules that are imported."""
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.append(_IMPORTER)
    for module_name in MOVED_NAMES.keys() & sys.modules.keys():
        _add_moved_names(sys.modules[module_name])
