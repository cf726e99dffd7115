"""A Griffe extension that shows the value of a default argument in place of the private name that holds it."""

import griffe


def _resolve_default(default: str | griffe.Expr | None, package: griffe.Module) -> str | griffe.Expr | None:
    """Return the value of a named constant, `...` for a function of the package, and any other default as it is."""
    if not isinstance(default, griffe.ExprName | griffe.ExprAttribute):
        return default
    package_name, _, member_path = default.canonical_path.partition(".")
    if package_name != package.name:
        return default
    target = package[member_path]
    return _resolve_default(target.value, package) if target.is_attribute else "..."


def _resolve_members(parent: griffe.Object, package: griffe.Module) -> None:
    for member in parent.members.values():
        if isinstance(member, griffe.Function):
            for parameter in member.parameters:
                parameter.default = _resolve_default(parameter.default, package)
        elif isinstance(member, griffe.Module | griffe.Class):
            _resolve_members(member, package)


class ResolveDefaults(griffe.Extension):
    """Rewrite the defaults of all functions, including the constructors that Griffe generates for dataclasses."""

    def on_package(self, *, pkg: griffe.Module, **kwargs: object) -> None:
        griffe.DataclassesExtension().on_package(pkg=pkg, **kwargs)
        _resolve_members(pkg, pkg)
