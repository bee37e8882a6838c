"""How values become bytes. The modules pickle and json are codecs as they are."""

import json
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

V = TypeVar("V")


class Codec(Protocol[V]):
    def dumps(self, value: V, /) -> str | bytes:
        """Text is stored as UTF-8."""

    def loads(self, data: bytes, /) -> V:
        """The inverse of dumps()."""


class _Unchanged(Generic[V]):
    def __init__(self, loads: Callable[[bytes], V]) -> None:
        self.loads = loads

    def dumps(self, value: Any, /) -> str | bytes:
        if isinstance(value, (bytes, str)):
            return value
        if isinstance(value, (bytearray, memoryview)):
            return bytes(value)
        raise TypeError(
            f"a value must be bytes or str, not {type(value).__name__}; "
            "for other types, open the client with codec=json or codec=pickle"
        )


def _check_json(value: Any) -> None:
    """Refuses what would come back changed, such as a tuple, or a dict with int keys."""
    kind = type(value)
    if kind is list or (kind is dict and all(type(key) is str for key in value)):
        for item in value if kind is list else value.values():
            _check_json(item)
    elif value is not None and kind not in (str, int, float, bool):
        raise TypeError(
            f"this {kind.__name__} would not come back from JSON as it is; "
            "use @cached(..., codec=pickle)"
        )


class _Plain:
    """Bytes, or whatever JSON gives back unchanged. No JSON text starts with "b"."""

    def dumps(self, value: Any, /) -> str | bytes:
        if type(value) is bytes:
            return b"b" + value
        _check_json(value)
        return json.dumps(value, separators=(",", ":"))

    def loads(self, data: bytes, /) -> Any:
        return data[1:] if data.startswith(b"b") else json.loads(data.decode())


BYTES: Codec[Any] = _Unchanged(bytes)
TEXT: Codec[str] = _Unchanged(bytes.decode)
PLAIN: Codec[Any] = _Plain()
