"""The clients' arguments as the extension takes them, and its answers as the clients give them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from ._core import IF_ABSENT, IF_EQUAL, IF_PRESENT, KEEP_TTL, NO_TTL
from .codecs import Codec
from .errors import InvalidArgument, NotInteger
from .times import Expiry, time_and_flags

T = TypeVar("T")
Key = str | bytes
Word = str | bytes | bytearray | memoryview | int | float

UNSET: Any = object()
# What a fail-open client has for the sum of an increment that it dropped.
NO_SUM: Any = object()
KEYS_PER_SCAN = 1000


def several(items: Iterable[T], what: str = "keys") -> Iterable[T]:
    if isinstance(items, (str, bytes, bytearray, memoryview)):
        raise TypeError(f"expected several {what}, not one; put it in a list")
    return items


def word(value: Word) -> str | bytes:
    if isinstance(value, (str, bytes)):
        return value
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    # A bool is refused because Lua takes every string as true, "0" and "False" included.
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return repr(int(value) if isinstance(value, int) else float(value))
    raise TypeError(
        f"an argument must be bytes, str, int or float, not {type(value).__name__}; "
        "the client's codec is not applied, so encode it first"
    )


def for_set(
    codec: Codec[Any], key: Key, value: Any, ttl: Expiry, if_absent: bool, if_present: bool,
    if_equal: Any, keep_ttl: bool, flags: int,
) -> tuple[Key, str | bytes, int, int, str | bytes]:
    time, time_flags = time_and_flags(ttl)
    compares = if_equal is not UNSET
    if if_absent + if_present + compares > 1:
        raise InvalidArgument("give at most one of if_absent, if_present and if_equal")
    flags |= (
        time_flags | (if_absent and IF_ABSENT) | (if_present and IF_PRESENT)
        | (compares and IF_EQUAL) | (keep_ttl and KEEP_TTL)
    )
    return key, codec.dumps(value), time, flags, codec.dumps(if_equal) if compares else b""


def for_set_many(
    codec: Codec[Any], items: Mapping[Any, Any], ttl: Expiry, flags: int
) -> tuple[tuple[tuple[Key, str | bytes], ...], int, int]:
    time, flags = for_time(ttl, flags)
    return tuple((key, codec.dumps(value)) for key, value in items.items()), time, flags


def for_delete(
    codec: Codec[Any], key: Key, if_equal: Any, flags: int
) -> tuple[Key, int, str | bytes]:
    if if_equal is UNSET:
        return key, flags, b""
    return key, flags | IF_EQUAL, codec.dumps(if_equal)


def for_incr(key: Key, by: int, ttl: Expiry, flags: int) -> tuple[Key, int, int, int]:
    if isinstance(by, int) and not -1 << 63 <= by < 1 << 63:
        raise NotInteger("the increment does not fit in 64 bits")
    return key, by, *for_time(ttl, flags)


def for_time(ttl: Expiry, flags: int) -> tuple[int, int]:
    time, time_flags = time_and_flags(ttl)
    return time, flags | time_flags


def for_hset(codec: Codec[Any], fields: Mapping[Any, Any]) -> tuple[str | bytes, ...]:
    return tuple(each for name, value in fields.items() for each in (name, codec.dumps(value)))


def for_eval(
    script: str | bytes, keys: Iterable[Key], args: Iterable[Word]
) -> tuple[str | bytes, tuple[Key, ...], tuple[str | bytes, ...]]:
    words = tuple(map(word, several(args, "arguments")))
    return script, tuple(several(keys)), words


def sum_from(key: Key, total: int | None) -> Any:
    if total is None:
        raise KeyError(key)
    return None if total is NO_SUM else total


def seconds_from(left_ms: int | None) -> float | None:
    return None if left_ms is None else math.inf if left_ms == NO_TTL else left_ms / 1000


def info_from(pieces: list[bytes]) -> dict[str, str]:
    lines = b"".join(pieces).decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def settings_from(pieces: list[bytes]) -> dict[str, str]:
    words = [piece.decode(errors="replace") for piece in pieces]
    return dict(zip(words[::2], words[1::2]))
