"""What identifies a function that was given no name=."""

import builtins
import inspect
import os
import re
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from . import bytecode, key_origins
from .key_layouts import State
from .key_values import Describer, Seen, digest

_THIS_PROCESS = os.urandom(16).hex()

# For each description that leaves objects out: the first function's code, and those objects.
_left_out: dict[str, tuple[CodeType, list[Any]]] = {}


class Identity(NamedTuple):
    # The readable start of each key.
    label: str
    text: str
    # Whether several applications may run the same code from the same place.
    needs_application: bool


def identify(
    function: Callable[..., Any], key: Callable[..., object] | None, defaults_are_arguments: bool
) -> Identity:
    """Describes the function, its wrappers and what they hold now. TypeError if it cannot."""
    inner = inspect.unwrap(function)
    if (
        not isinstance(inner, FunctionType)
        or inner.__name__ == "<lambda>"
        or set(inner.__code__.co_freevars) - {"__class__"}
    ):
        raise _needs_name(function, "is a lambda, a closure or a bound object")

    path = key_origins.function_file(inner)
    # A def has one set of wrappers. Code elsewhere may wrap the same function around one object in
    # this process and around another in the next, and nothing here would notice.
    is_wrapped_elsewhere = _is_defined_already(inner) and not _is_called_by_module_of(inner)
    is_top_level = path and not is_wrapped_elsewhere and "<locals>" not in inner.__qualname__

    describer = Describer(portable=False)
    describer.without_defaults = inner if defaults_are_arguments else None
    seen: Seen = {}

    def describe(part: object) -> tuple[str, list[Any]]:
        """The text, and the objects that had to be left out of it."""
        describer.unreadable = []
        try:
            return describer.describe([State([part])], seen), describer.unreadable
        except TypeError as error:
            raise _needs_name(function, "holds something that cannot be in a key") from error

    text, in_function = describe(inner)
    describer.top_level = inner.__globals__ if is_top_level else None
    wrappers, in_wrappers = describe(function)
    if in_wrappers and is_wrapped_elsewhere:
        raise _needs_name(function, _holds(in_wrappers[0]))
    # What `key` holds shows in its results, so nothing is lost where that cannot be read.
    text += wrappers + describe(key)[0]

    text += ascii(path) if path else _program_without_file(inner, in_function)
    left_out = in_function + in_wrappers
    if type(function) is MethodType and not isinstance(function.__self__, type):
        # Two objects that are alike now need not stay so.
        left_out.append(function.__self__)
    if left_out:
        text += _tell_from_earlier(function, inner, digest(text), left_out)
    module = key_origins.split_at_package(path)[1] if path else inner.__module__
    return Identity(
        f"{module}.{inner.__qualname__}", text, path is None or key_origins.is_installed(path))


def _needs_name(function: Callable[..., Any], cause: str) -> TypeError:
    return TypeError(
        f"{function!r} {cause}, so others may share its name; use @cached(..., name=...)")


def _holds(value: Any) -> str:
    return f"holds a {type(value).__name__}, which a key cannot tell from another"


def _is_defined_already(function: FunctionType) -> bool:
    found = key_origins.look_up(function.__globals__, function.__qualname__)
    return callable(found) and inspect.unwrap(found) is function


def _is_called_by_module_of(function: FunctionType) -> bool:
    """Whether @cached is being applied by a top-level statement of the function's own module."""
    frame = sys._getframe()
    while frame.f_back and key_origins.is_larder(str(frame.f_globals.get("__name__"))):
        frame = frame.f_back
    return frame.f_globals is function.__globals__ and frame.f_code.co_name == "<module>"


def _tell_from_earlier(
    function: Callable[..., Any], inner: FunctionType, description: str, objects: list[Any]
) -> str:
    """Checks that no earlier function has this description but other `objects` left out of it.

    If one has, this raises TypeError, or for a reloaded module gives random text to add to the key.
    """
    code = inner.__code__
    first_code, first_objects = _left_out.setdefault(description, (code, objects))
    for mine, other in zip(objects, first_objects):
        if mine is not other:
            # Reloading a module or running a notebook's cell again must not fail.
            is_reloaded = code is not first_code and (
                code.co_firstlineno == first_code.co_firstlineno
                or not key_origins.function_file(inner))
            if not is_reloaded:
                raise _needs_name(function, _holds(mine))
            return os.urandom(16).hex()
    return ""


def _program_without_file(function: FunctionType, unreadable: list[Any]) -> str:
    """What stands in for the path of a function that was typed in or given to exec."""
    namespace = function.__globals__
    main = key_origins.namespace_of("__main__")
    if namespace is main and not key_origins.module_file(main):
        if sys.argv[:1] == ["-c"] and function.__code__.co_filename == "<string>":
            # The program's text follows -c, which can end a group of options.
            if program := re.search(r"\0-[A-Za-z]*?c\0?([^\0]*)", "\0".join(sys.orig_argv)):
                return ascii((os.getcwd(), program[1]))
        return _THIS_PROCESS
    # Code given to exec is known by its globals, which must all be there to be read.
    defined = {function.__name__, *namespace, *vars(builtins)}
    if unreadable or not defined.issuperset(bytecode.globals_read(function.__code__)):
        return os.urandom(16).hex()
    return ascii(function.__module__)
