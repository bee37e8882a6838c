"""Text for values that is the same in every process, and differs whenever the values do.

Each value is a literal, or a head and its parts in brackets. Strings are quoted and a class is a
digest, so the text of one value cannot be read as that of another, or of several.
"""

import copy
import functools
import hashlib
import inspect
import os
import re
import struct
import sys
import time as clock
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ContextDecorator
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from itertools import chain
from pathlib import PurePath
from types import (
    BuiltinFunctionType, CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType,
)
from typing import Any, NamedTuple
from uuid import UUID

from . import bytecode, key_origins
from .key_layouts import Layout, State, zone_name
from .key_origins import module_of

MAX_DEPTH = 1000
REMEDY = "give the argument's class a __cache_key__() method, or use @cached(..., key=...)"
# Py_TPFLAGS_IMMUTABLETYPE, which no class statement sets.
_WRITTEN_IN_C = 1 << 8

Parts = tuple[str, Iterable[Any]]
# The objects met in a State so far, by id, each with its number.
Seen = dict[int, tuple[int, Any]]


class Omitted:
    """Stands for an argument that was not given, and whose default is not known."""


_pack_float = struct.Struct("<d").pack
LITERALS: dict[type, Callable[[Any], str]] = {
    type(None): repr, bool: repr, type(...): repr, str: ascii, bytes: ascii,
    # Python refuses to write a huge integer in decimal.
    int: hex,
    # All NaNs have one repr, whatever their sign.
    float: lambda value: "f" + _pack_float(value).hex(),
    complex: lambda value: "c" + (_pack_float(value.real) + _pack_float(value.imag)).hex(),
    # The case of the exponent's letter depends on the thread's context.
    Decimal: lambda value: "d" + str(value).upper(),
    date: lambda value: f"D{value.toordinal()}",
    timedelta: repr,
    UUID: lambda value: "u" + hex(value.int),
    Omitted: lambda value: "-",
}
_HEADS: dict[type, str] = {
    tuple: "tuple", list: "list", set: "set", frozenset: "frozenset", State: "state",
}
_UNORDERED = frozenset({"set", "frozenset"})
# Python may or may not reuse one object for equal values of these types, so a key ignores which.
_IMMUTABLE = (
    tuple, frozenset, str, bytes, int, float, date, time, timedelta, tzinfo, Decimal, UUID,
    PurePath, Enum, type, CodeType,
)
# A lock holds nothing that a result could depend on, and gevent replaces one kind with another.
_LOCK = re.compile(
    r"_thread\.(lock|RLock)|threading\.(_RLock|\w*Semaphore|Condition)"
    r"|asyncio\.locks\.(Lock|\w*Semaphore|Condition)|gevent\.(thread|lock)\.\w+")
_SHOWN_BY_REPR = re.compile(
    r"builtins\.(range|slice|bytearray|\w+_descriptor)|operator\.\w+|fractions\.Fraction"
    r"|typing\.\w+|types\.(GenericAlias|UnionType)|ipaddress\.\w+|itertools\.count")
# Libraries whose objects hold only settings, apart from the attributes that are listed here.
_READABLE_LIBRARIES = {"dateutil": ("_filename",), "tenacity": ("_local",)}
# Entries that Python and attrs add to a class. They differ between equal classes, or appear later.
_CLASS_RECORDS = frozenset({
    "__module__", "__doc__", "__firstlineno__", "__annotations__", "__slotnames__", "_abc_impl",
    "__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__",
    "__static_attributes__", "__hash__",
})


class _Class(NamedTuple):
    name: str
    layout: Layout


# By id, since a metaclass can make classes equal. An entry goes when its class does.
_classes: dict[bool, dict[int, _Class]] = {False: {}, True: {}}
_first_of_name: dict[tuple[str, str], weakref.ref[type]] = {}
# For each description that leaves objects out, the objects of the first class that had it.
_left_out_of_class: dict[str, list[Any]] = {}


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


class Describer:
    """Describes values. Threads may share one whose attributes they leave alone.

    With `portable`, code is known by its module's name and not by its path, so that applications
    can share the key. An object in a `State` that cannot be described is added to `unreadable`, or
    raises TypeError if that is None.
    """

    def __init__(self, portable: bool) -> None:
        self.unreadable: list[Any] | None = None
        # A function whose defaults reach the key as arguments.
        self.without_defaults: object = None
        # Set while describing the wrappers of a function at a module's top level: its globals.
        self.top_level: dict[str, Any] | None = None
        self._portable = portable
        self._classes = _classes[portable]
        # Set while describing class bodies: the classes met so far that a name does not identify.
        self._bodies_due: list[type] | None = None

    def describe(self, values: Iterable[Any], seen: Seen | None = None) -> str:
        # A loop, so that the limit does not depend on how deep the caller's own stack is.
        outer: list[tuple[str, Iterator[Any], list[str], bool]] = []
        texts: list[str] = []
        head, rest, in_state = "", iter(values), False
        while True:
            for value in rest:
                kind = type(value)
                if kind in LITERALS:
                    texts.append(LITERALS[kind](value))
                    continue
                if len(outer) == MAX_DEPTH:
                    raise TypeError(
                        f"a value contains itself, or is nested over {MAX_DEPTH} deep; {REMEDY}")
                outer.append((head, rest, texts, in_state))
                if in_state:
                    seen = {} if seen is None else seen
                    head, parts = self._open_state(value, seen)
                elif kind in _HEADS:
                    head, parts, in_state = _HEADS[kind], value, kind is State
                else:
                    head, parts = self._open(value)
                rest, texts = iter(parts), []
                break
            else:
                if head in _UNORDERED:
                    texts.sort()
                text = f"{head}({','.join(texts)})"
                if not outer:
                    return text
                head, rest, texts, in_state = outer.pop()
                texts.append(text)

    def _open(self, value: Any) -> Parts:
        kind = type(value)
        if kind is dict:
            return "dict", chain.from_iterable(value.items())
        if issubclass(kind, type):
            return "class" + self._class(value).name, ()
        name, layout = self._classes.get(id(kind)) or self._class(kind)
        if layout.parts:
            return name, layout.parts(value)
        # A lazy proxy claims the class of the object behind it, and copying it gives that object.
        claimed = value.__class__
        if claimed is not kind and self._class(claimed).layout.parts:
            if type(behind := copy.copy(value)) is claimed:
                return name, [behind]
        raise TypeError(
            f"a {kind.__name__} has no name that is the same in every process; {REMEDY}")

    def _open_state(self, value: Any, seen: Seen) -> Parts:
        kind = type(value)
        if not issubclass(kind, _IMMUTABLE):
            if _LOCK.fullmatch(f"{module_of(kind)}.{kind.__qualname__}") or value is clock.sleep:
                return "waits", ()
            if id(value) in seen:
                return "again", [seen[id(value)][0]]
            seen[id(value)] = len(seen), value
        if kind is FunctionType:
            return "function", self._function(value)
        if kind is CodeType:
            return "code", [_code_digest(value)]
        if issubclass(kind, ModuleType):
            return "module", [self._module(object.__getattribute__(value, "__name__"))]
        if kind in _HEADS:
            return _HEADS[kind], value
        if kind is dict or issubclass(kind, type):
            return self._open(value)
        name, layout = self._class(kind)
        if layout.parts:
            try:
                return name, layout.parts(value)
            except Exception:
                # The object has no key yet: it is still being made, or needs a request.
                if self.unreadable is None:
                    raise
                self.unreadable.append(value)
                return name, ()
        parts = _standard_parts(value, layout)
        return name, self._object(value, layout) if parts is None else parts

    def _object(self, value: Any, layout: Layout) -> Iterable[Any]:
        kind = type(value)
        library = module_of(kind).partition(".")[0]
        if library == "werkzeug":
            # Flask's `request` and `current_app` are proxies for whichever object is current.
            return self._unreadable(value, [])
        is_wrapper = inspect.getattr_static(value, "__wrapped__", None) is not None
        if is_wrapper and hasattr(kind, "_self_wrapper"):
            # wrapt's wrappers have no attributes of their own but these.
            return value.__wrapped__, value._self_wrapper, value._self_instance
        attributes = layout.attributes(value)
        if is_wrapper:
            if key_origins.is_larder(module_of(kind)):
                return value.__wrapped__, value._bound
            attributes = _not_copied(attributes, value.__wrapped__)
        elif library in _READABLE_LIBRARIES:
            skipped = _READABLE_LIBRARIES[library]
            attributes = [(name, part) for name, part in attributes if name not in skipped]
        elif library == "django" and issubclass(kind, ContextDecorator):
            # transaction.atomic and translation.override hold only their arguments.
            pass
        elif key_origins.is_library(module_of(kind)) and not issubclass(kind, tzinfo):
            # A library's objects often hold process ids, connections and counts, which would give
            # each process its own keys.
            return self._unreadable(value, [])
        return self._unreadable(value, attributes) if layout.hides_state else attributes

    def _unreadable(self, value: Any, known: Iterable[Any]) -> Iterable[Any]:
        if self.unreadable is None:
            raise TypeError(
                f"an argument holds a {type(value).__name__}, which has no name that is the same "
                f"in every process; {REMEDY}")
        self.unreadable.append(value)
        return known

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code, namespace = function.__code__, function.__globals__
        path = key_origins.function_file(function)
        yield path and self._file(path), getattr(code, "co_qualname"), code
        if function is not self.without_defaults:
            yield function.__defaults__, function.__kwdefaults__
        # A method's own class is in the key of `self`, and does not exist yet when it is decorated.
        cells = zip(code.co_freevars, function.__closure__ or ())
        yield [self._held(function, name, cell) for name, cell in cells if name != "__class__"]
        yield _not_copied(sorted(vars(function).items()), vars(function).get("__wrapped__"))
        if path is None:
            # With no file to say which globals it has, they are part of what the function is.
            yield [(name, namespace[name]) for name in bytecode.globals_read(code)
                   if name in namespace and name != function.__name__]

    def _held(self, function: FunctionType, name: str, cell: CellType) -> Any:
        """A closure's variable, unless it records what this process has done so far."""
        try:
            value = cell.cell_contents
        except ValueError:
            return Omitted()
        if self.top_level is None or hasattr(type(value), "__cache_key__"):
            return value
        # As in @metrics.timed, where `metrics` is a global that counts for every module.
        is_shared = name == "self" and any(
            value is each for each in [*self.top_level.values(), *function.__globals__.values()])
        # As in a rate limiter, which keeps the time of the last call.
        is_time = type(value) is float and name in bytecode.variables_assigned(function.__code__)
        return self._unreadable(value, ()) if is_shared or is_time else value

    def _file(self, path: str) -> str:
        by_name = self._portable or key_origins.is_installed(path)
        return key_origins.split_at_package(path)[1] if by_name else path

    def _module(self, name: str) -> str:
        path = key_origins.module_file(key_origins.namespace_of(name))
        if path and not self._portable and not key_origins.is_installed(path):
            return path
        return key_origins.import_name(name)

    def _class(self, kind: type) -> _Class:
        known = self._classes
        if found := known.get(id(kind)):
            return found
        layout = Layout(kind)
        text = ascii((self._module(module_of(kind)), kind.__qualname__)) + layout.field_names
        if _shares_its_name(kind):
            if self._bodies_due is None:
                text += self._bodies(kind)
            else:
                text += str(len(self._bodies_due))
                self._bodies_due.append(kind)
        found = known[id(kind)] = _Class("@" + digest(text), layout)
        if self._bodies_due is None:
            weakref.finalize(kind, functools.partial(known.pop, id(kind), None)).atexit = False
        return found

    def _bodies(self, kind: type) -> str:
        """The body of a class that its name does not identify, and of each such class in that."""
        inner = Describer(self._portable)
        # It numbers classes in the order that it meets them, so it needs a table of its own.
        inner.unreadable, inner._classes, inner._bodies_due = [], {}, []
        inner._class(kind)
        seen: Seen = {}
        # The list grows as the bodies are read.
        text = digest("".join(
            inner.describe([State(_class_body(each))], seen) for each in inner._bodies_due))
        first = _left_out_of_class.setdefault(text, inner.unreadable) if inner.unreadable else []
        if any(mine is not other for mine, other in zip(inner.unreadable, first)):
            # The class differs from an earlier one only in objects that cannot be read.
            return os.urandom(16).hex()
        return text


@functools.lru_cache(maxsize=1024)
def _code_digest(code: CodeType) -> str:
    return digest(Describer(portable=True).describe([State(bytecode.behaviour(code))]))


def _not_copied(attributes: Iterable[tuple[str, Any]], wrapped: Any) -> list[tuple[str, Any]]:
    """What a wrapper wraps, and the attributes that functools.wraps did not copy from that."""
    copied = getattr(wrapped, "__dict__", {})
    return [("__wrapped__", wrapped)] + [
        (name, value) for name, value in attributes
        if not (name[:2] == name[-2:] == "__" or name in copied and copied[name] is value)
    ]


def _standard_parts(value: Any, layout: Layout) -> Iterable[Any] | None:
    """The parts of the standard library's objects that wrappers and classes commonly hold."""
    kind = type(value)
    name = f"{module_of(kind)}.{kind.__qualname__}"
    if value is sys.stdout or value is sys.stderr or kind.__name__ == "_tuplegetter":
        return ()
    if kind in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary) and not value:
        return ()
    if _SHOWN_BY_REPR.fullmatch(name) and " at 0x" not in repr(value):
        return [repr(value)]
    if issubclass(kind, tzinfo) and (zone := zone_name(value)):
        return [zone]
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind is BuiltinFunctionType:
        return value.__qualname__, value.__self__
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget]
    if kind is functools.cached_property:
        return [value.func]
    if issubclass(kind, functools.partial):
        attributes = _not_copied(layout.attributes(value), vars(value).get("__wrapped__"))
        return value.func, value.args, value.keywords, attributes
    if kind is re.Pattern:
        return value.pattern, value.flags
    if kind is MappingProxyType:
        return [dict(value)]
    if name == "functools._lru_cache_wrapper":
        return [value.__wrapped__]
    if name.startswith("contextlib._") and hasattr(value, "kwds"):
        # A method's `self` is often a tracer or a pool, whose state differs between processes.
        is_method = "self" in inspect.signature(value.func).parameters
        return None if is_method else (value.func, value.args, value.kwds)
    if name == "collections.deque":
        return value.maxlen, *value
    if name == "inspect.Signature":
        return [(p.name, p.kind, p.default) for p in value.parameters.values()]
    if name in ("types.SimpleNamespace", "argparse.Namespace"):
        return layout.attributes(value)
    if name == "_contextvars.ContextVar" or any(
        (parent.__module__, parent.__name__) == ("logging", "Logger") for parent in kind.__mro__
    ):
        return [key_origins.import_name(value.name)]
    return None


def _shares_its_name(kind: type) -> bool:
    """Whether other classes may have the module and name that this one has."""
    if kind.__flags__ & _WRITTEN_IN_C:
        return False
    namespace = key_origins.namespace_of(module_of(kind))
    if not key_origins.module_file(namespace) and not key_origins.is_library(module_of(kind)):
        return True
    if key_origins.look_up(namespace, kind.__qualname__) is not kind:
        return True
    first = _first_of_name.setdefault((module_of(kind), kind.__qualname__), weakref.ref(kind))
    return first() is not kind


def _class_body(kind: type) -> Iterator[Any]:
    yield kind.__bases__
    if issubclass(kind, Enum):
        yield [(name, member._value_) for name, member in kind.__members__.items()]
    for name, member in sorted(vars(kind).items()):
        # An enum keeps its records under names such as _member_map_, and adds to them in use.
        is_enum_record = issubclass(kind, Enum) and name[:1] == name[-1:] == "_"
        if name not in _CLASS_RECORDS and (not is_enum_record or type(member) is FunctionType):
            yield name, member
