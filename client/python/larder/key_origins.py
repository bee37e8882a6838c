"""Where code comes from: its file, its module and its application."""

import functools
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from types import FunctionType
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(functools.__file__)) + os.sep
# Python and gunicorn load these from outside the application, before any of its code.
_STARTUP_MODULES = frozenset({"sitecustomize", "usercustomize", "__config__"})

# Remembered, so that a process keeps its keys when a deployment points a symlink elsewhere.
_real_path = functools.cache(os.path.realpath)


def module_file(namespace: Mapping[str, Any]) -> str | None:
    """The real path of the module that has these globals, if it has one."""
    path = namespace.get("__file__")
    if not isinstance(path, (str, os.PathLike)) or str(path).startswith("<"):
        return None
    return str(_real_path(str(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)))


def function_file(function: FunctionType) -> str | None:
    """None for code that was typed in or given to exec."""
    compiled_as = function.__code__.co_filename
    if compiled_as.startswith("<") and not compiled_as.startswith("<frozen "):
        return None
    # The name in the code can be that of the machine that compiled it.
    return module_file(function.__globals__)


def namespace_of(module: str) -> Mapping[str, Any]:
    try:
        # A lazy module would load itself if it were asked in the usual way.
        namespace: Mapping[str, Any] = object.__getattribute__(sys.modules[module], "__dict__")
    except (KeyError, AttributeError):
        return {}
    return namespace


def look_up(namespace: Mapping[str, Any], qualified_name: str) -> Any:
    """What a module has under a name such as Shop.title, or None."""
    first, *rest = qualified_name.split(".")
    found = namespace.get(first)
    for name in rest:
        found = vars(found).get(name) if issubclass(type(found), type) else None
    return found


@functools.cache
def split_at_package(path: str) -> tuple[str, str]:
    """The folder that a file is imported from and its name there, even if it runs as a script."""
    folder, file = os.path.split(path)
    names = [] if file.startswith("__init__.") else [file.partition(".")[0]]
    while folder != os.sep and os.path.isfile(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        names.insert(0, package)
    return folder, ".".join(names)


def import_name(module: str) -> str:
    """A module's name, or for a script the name that it would have if it were imported."""
    path = module in ("__main__", "__mp_main__") and module_file(namespace_of(module))
    return split_at_package(path)[1] if path else module


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(
        _STANDARD_LIBRARY)


def module_of(kind: type) -> str:
    # A proxy's class makes __module__ a property, which gives the module of the object behind it.
    return kind.__module__ if isinstance(kind.__module__, str) else ""


def is_larder(module: str) -> bool:
    return module.partition(".")[0] == __package__


def is_library(module: str) -> bool:
    """Whether a module is Python's or an installed one, and not the application's own."""
    path = module_file(namespace_of(module))
    return is_installed(path) if path else module.partition(".")[0] in sys.stdlib_module_names


@functools.cache
def application() -> str:
    """The virtual environment, or else the folder of the first module that is not installed."""
    if sys.prefix != sys.base_prefix:
        return os.path.realpath(sys.prefix)
    # A launcher such as gunicorn starts many applications, and so identifies none.
    launchers = {
        os.path.realpath(folder) for folder in
        ("/usr/bin", "/usr/local/bin", sysconfig.get_path("scripts"), f"{site.getuserbase()}/bin")
    }
    for name in list(sys.modules):
        if name in _STARTUP_MODULES or is_larder(name):
            continue
        path = module_file(namespace_of(name))
        if path and not is_installed(path) and os.path.dirname(path) not in launchers:
            return split_at_package(path)[0]
    return ""
