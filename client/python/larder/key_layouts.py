"""How to take a value apart, so that nothing that a function could see in it is left out."""

import dataclasses
import functools
import struct
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from itertools import chain
from pathlib import PurePath
from types import MemberDescriptorType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from .key_origins import is_library, module_of

_POINTER_SIZE = struct.calcsize("P")
_is_library = functools.cache(is_library)


class State(tuple[Any, ...]):
    """Values that an object holds privately, which need not be of the types that arguments are."""


def zone_name(zone: tzinfo) -> str | None:
    """The repr of a library's time zone, which has the zone's name in it. None if it has none."""
    if not _is_library(module_of(type(zone))):
        return None
    text = repr(zone)
    return None if " at 0x" in text or "(...)" in text else text


def _moment(base: Any, value: datetime | time) -> Iterable[Any]:
    # Zones that agree at this moment can differ at another, so the offset is not enough.
    zone = value.tzinfo
    if zone is None:
        return base.isoformat(value), value.fold
    if type(zone) is ZoneInfo and zone.key:
        return base.isoformat(value), value.fold, zone.key
    return base.isoformat(value), value.fold, value.tzname(), zone_name(zone) or State([zone])


def _default_dict(value: Any) -> Iterable[Any]:
    return State([value.default_factory]), *chain.from_iterable(dict.items(value))


# These call the base's methods, since a subclass can override its own to hide the contents.
_CONTENTS: dict[type, Callable[[Any], Iterable[Any]]] = {
    tuple: tuple.__iter__,
    list: list.__iter__,
    set: lambda value: [frozenset(set.__iter__(value))],
    frozenset: lambda value: [frozenset(frozenset.__iter__(value))],
    dict: lambda value: chain.from_iterable(dict.items(value)),
    OrderedDict: lambda value: chain.from_iterable(OrderedDict.items(value)),
    defaultdict: _default_dict,
    str: lambda value: [str.__str__(value)],
    bytes: lambda value: [bytes(memoryview(value))],
    int: lambda value: [int.__int__(value)],
    float: lambda value: [float.__float__(value)],
    complex: lambda value: [complex.__complex__(value)],
    datetime: functools.partial(_moment, datetime),
    time: functools.partial(_moment, time),
    date: lambda value: [date.toordinal(value)],
    timedelta: lambda value: [timedelta.__repr__(value)],
    Decimal: lambda value: [Decimal(value)],
    UUID: lambda value: [value.int],
    PurePath: lambda value: [PurePath.__str__(value)],
}


class Layout:
    """The parts of one class's instances. It does not keep the class alive."""

    def __init__(self, kind: type) -> None:
        base = next((parent for parent in kind.__mro__ if parent in _CONTENTS), None)
        slots = [
            name for parent in kind.__mro__ if "__slots__" in vars(parent)
            for name, member in vars(parent).items() if type(member) is MemberDescriptorType
        ]
        # A class that is written in C keeps its state where no attribute shows it.
        pointers = len(slots) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
        self.hides_state = base is None and (
            kind.__itemsize__ > 0
            or kind.__basicsize__ > object.__basicsize__ + pointers * _POINTER_SIZE)

        is_dataclass = dataclasses.is_dataclass(kind)
        fields = [field.name for field in dataclasses.fields(kind)] if is_dataclass else []
        # Reading a cached property stores its value, which must not change the object's key.
        self._skipped = frozenset(fields).union(
            name for parent in kind.__mro__ for name, member in vars(parent).items()
            if any(made_by.__name__ == "cached_property" for made_by in type(member).__mro__)
        ).union(getattr(base, "__slots__", ()))
        self._slots = [name for name in slots if name not in self._skipped]
        self._has_dict = kind.__dictoffset__ != 0
        self._fields = fields
        self.field_names = ascii((fields, getattr(kind, "_fields", ()) if base is tuple else ()))
        self._contents = _contents_of(kind, base)

        # None if an instance cannot be an argument.
        self.parts: Callable[[Any], Iterable[Any]] | None = None
        if hasattr(kind, "__cache_key__"):
            self.parts = lambda value: [value.__cache_key__()]
        elif issubclass(kind, Enum):
            self.parts = lambda value: (value._name_, _as_state(value._value_))
        elif self._contents and not (fields or self._has_dict or self._slots):
            self.parts = self._contents
        elif self._contents or is_dataclass and not self.hides_state:
            self.parts = self._parts

    def _parts(self, value: Any) -> Iterable[Any]:
        parts = [getattr(value, name) for name in self._fields] if self._fields else []
        if self._contents:
            parts += self._contents(value)
        if (self._has_dict or self._slots) and (attributes := self.attributes(value)):
            parts.append(State(attributes))
        return parts

    def attributes(self, value: Any) -> list[tuple[str, Any]]:
        """The names and values of the attributes that are not a dataclass's fields."""
        stored = value.__dict__ if self._has_dict else {}
        if not self._slots and self._skipped.issuperset(stored):
            return []
        found = {name: stored[name] for name in stored.keys() - self._skipped}
        for name in self._slots:
            try:
                found[name] = object.__getattribute__(value, name)
            except AttributeError:
                pass
        return sorted(found.items())


def _as_state(value: Any) -> Any:
    return value if type(value) in (int, str) else State([value])


def _contents_of(kind: type, base: type | None) -> Callable[[Any], Iterable[Any]] | None:
    if base is None:
        is_error = issubclass(kind, BaseException) and dataclasses.is_dataclass(kind)
        return (lambda value: [State(value.args)]) if is_error else None
    if base is tuple and hasattr(kind, "n_sequence_fields"):
        # A struct_time or a stat_result has more fields than items.
        return lambda value: tuple(value.__reduce__()[1])
    contents = _CONTENTS[base]
    if base in (datetime, timedelta) and kind is not base:
        # pandas keeps nanoseconds in C, and shows them in the text.
        return lambda value: (*contents(value), str(value))
    return contents
