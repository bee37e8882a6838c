"""Names for functions and their arguments that are the same in every process."""

import dataclasses
import hashlib
import inspect
import os
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

_LITERALS = frozenset({type(None), bool, int, float, complex, str, bytes})


class KeyMaker:
    """Gives the key for each call of one function. `name` and `key` are the options of @cached."""

    def __init__(
        self, function: Callable[..., Any], name: str | None, key: Callable[..., object] | None
    ) -> None:
        self._name = name or function_name(function)
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._key = key

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        if self._key is not None:
            text = describe(self._key(*args, **kwargs))
        else:
            call = self._signature.bind(*args, **kwargs)
            call.apply_defaults()
            text = ",".join(map(describe, call.arguments.values()))
        return f"{self._name}:{hashlib.blake2b(text.encode(), digest_size=16).hexdigest()}"


def _name_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def function_name(function: Callable[..., Any]) -> str:
    inner = inspect.unwrap(function)
    if (
        not inspect.isfunction(inner)
        or inner.__name__ == "<lambda>"
        or set(inner.__code__.co_freevars) - {"__class__"}
    ):
        raise TypeError(
            f"{function!r} is a lambda, a closure or a bound object, so others may share its name; "
            "use @cached(..., name=...)"
        )
    # Every script is __main__, and they all share the cache.
    if inner.__module__ in ("__main__", "__mp_main__"):
        return f"{os.path.realpath(inner.__code__.co_filename)}:{inner.__qualname__}"
    return _name_of(inner)


def describe(value: Any) -> str:
    """Differs for values of different types, even equal ones such as 1, 1.0 and True."""
    kind = type(value)
    if kind in _LITERALS:
        return ascii(value)
    if isinstance(value, type):
        return f"<{_name_of(value)}>"
    parts: Any
    if hasattr(kind, "__cache_key__"):
        parts = [describe(value.__cache_key__())]
    elif isinstance(value, Enum):
        parts = [describe(value.value)]
    elif isinstance(value, (tuple, list)):
        parts = map(describe, value)
    elif isinstance(value, (set, frozenset)):
        parts = sorted(map(describe, value))
    elif kind is dict:
        parts = sorted(map(describe, value.items()))
    elif isinstance(value, (datetime, time)):
        parts = [value.isoformat(), ascii(value.tzname()), ascii(getattr(value.tzinfo, "key", ""))]
    elif isinstance(value, (str, date, timedelta, Decimal, UUID, PurePath)):
        parts = [ascii(str(value))]
    elif dataclasses.is_dataclass(value):
        parts = (describe(getattr(value, field.name)) for field in dataclasses.fields(value))
    else:
        raise TypeError(
            f"a {kind.__name__} has no name that is the same in every process; "
            "give its class a __cache_key__() method, or use @cached(..., key=...)"
        )
    return f"{_name_of(kind)}({','.join(parts)})"
