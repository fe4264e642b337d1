"""A Sphinx extension that appends the packages' public names to docs/api.md."""

import inspect
import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

from sphinx.application import Sphinx

import helpers
import posterior_clinic


def list_public_modules() -> list[ModuleType]:
    """Return posterior_clinic, its subpackages that define `__all__`, and all of helpers."""
    subpackages = [
        import_module(info.name)
        for info in pkgutil.walk_packages(posterior_clinic.__path__, "posterior_clinic.")
        if info.ispkg
    ]
    return [
        posterior_clinic,
        *(package for package in subpackages if hasattr(package, "__all__")),
        helpers,
        *(import_module(f"helpers.{info.name}") for info in pkgutil.iter_modules(helpers.__path__)),
    ]


def list_public_members(module: ModuleType) -> dict[str, Any]:
    """Return the objects in `__all__` or, without it, the functions and classes defined there."""
    defined = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
    members = {name: getattr(module, name) for name in getattr(module, "__all__", defined)}
    return {name: value for name, value in members.items() if not inspect.ismodule(value)}


def format_module(module: ModuleType, documented: dict[int, str]) -> str:
    """Return the module's section. `documented` maps each object's id to its first entry."""
    directives, references, constants = [], [], []
    for name, value in list_public_members(module).items():
        full_name = f"{module.__name__}.{name}"
        if not inspect.isclass(value) and not inspect.isroutine(value):
            constants.append(f"``{name}``")
        elif (entry := documented.setdefault(id(value), full_name)) != full_name:
            references.append(f":py:obj:`~{entry}`")
        elif inspect.isclass(value):
            kind = "exception" if issubclass(value, Exception) else "class"
            directives.append(f".. auto{kind}:: {name}\n   :members:")
        else:
            directives.append(f".. autofunction:: {name}")
    if not directives:
        return ""
    for label, names in [("Constants", constants), ("Also importable from here", references)]:
        if names:
            directives.insert(0, f"{label}: {', '.join(names)}.")
    body = "\n\n".join([f".. automodule:: {module.__name__}", *directives])
    return f"\n## `{module.__name__}`\n\n```{{eval-rst}}\n{body}\n```\n"


def append_reference(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname == "docs/api":
        documented: dict[int, str] = {}
        sections = {
            module.__name__: section
            for module in list_public_modules()
            if (section := format_module(module, documented))
        }
        contents = ", ".join(f"{{py:mod}}`{name}`" for name in sections)
        source[0] += f"\nModules: {contents}.\n{''.join(sections.values())}"


def skip_tuple_field(app: Sphinx, what: str, name: str, value: Any, *_: Any) -> bool | None:
    """Omit a NamedTuple's fields, which its own docstring describes."""
    return (getattr(value, "__doc__", None) or "").startswith("Alias for field number") or None


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("autodoc-skip-member", skip_tuple_field)
    app.connect("source-read", append_reference)
    return {"parallel_read_safe": True}
