"""The client: Python's arguments and values around the extension's calls."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, overload

from . import compute
from ._core import IF_ABSENT, IF_EQUAL, IF_PRESENT, KEEP_TTL, NO_TTL, POST, Handle
from .codecs import BYTES, Codec
from .errors import InvalidArgument, NotInteger
from .times import Duration, Expiry, milliseconds, time_and_flags

V = TypeVar("V")
D = TypeVar("D")
K = TypeVar("K", bound=str | bytes)
Self = TypeVar("Self", bound="Client[Any]")
Key = str | bytes
Word = str | bytes | bytearray | memoryview | int | float
Socket = str | os.PathLike[str] | None

_UNSET: Any = object()
_KEYS_PER_SCAN = 1000


def _check_many(items: Iterable[D], what: str = "keys") -> Iterable[D]:
    if isinstance(items, (str, bytes, bytearray, memoryview)):
        raise TypeError(f"expected several {what}, not one; put it in a list")
    return items


def _word(value: Word) -> str | bytes:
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


class Client(Handle, Generic[V]):
    """One client serves all of a process's threads, and stays usable in a forked child.

    Values are given as bytes or str and come back as bytes, unless there is a codec. A ttl is
    seconds, a timedelta, a datetime, or None for never. With post=True a write returns once it is
    queued, and sync() reports how it went.
    """

    @overload
    def __init__(
        self: Client[bytes], socket: Socket = None, *, codec: None = None, database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = False,
    ) -> None:
        ...

    @overload
    def __init__(
        self, socket: Socket = None, *, codec: Codec[V], database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = False,
    ) -> None:
        ...

    def __init__(
        self, socket: Socket = None, *, codec: Codec[V] | None = None, database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = False,
    ) -> None:
        if codec is not None and not (hasattr(codec, "dumps") and hasattr(codec, "loads")):
            raise TypeError("a codec needs dumps() and loads(): pass larder.TEXT, json or pickle")
        super().__init__(
            None if socket is None else os.fspath(socket), database,
            milliseconds(timeout, "timeout"), name, lazy_connect,
            None if codec is None else codec.loads,
        )
        self._codec: Codec[Any] = BYTES if codec is None else codec

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client cannot be pickled or copied; open another one where it is needed")

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def get(self, key: Key, /) -> V | None:
            ...

        @overload
        def get(self, key: Key, /, default: D) -> V | D:
            ...

        def get(self, key: Key, /, default: Any = None) -> Any:
            """The key's value, or `default`."""

        @overload  # type: ignore[override]
        def hget(self, key: Key, name: Key, /) -> V | None:
            ...

        @overload
        def hget(self, key: Key, name: Key, /, default: D) -> V | D:
            ...

        def hget(self, key: Key, name: Key, /, default: Any = None) -> Any:
            """A hash's field, or `default`."""

        def hgetall(self, key: Key, /) -> dict[bytes, V]:
            """One version of a hash; empty if the key is absent."""

    def get_many(self, keys: Iterable[K]) -> dict[K, V]:
        """The keys that hold strings. Each is read on its own, not as a snapshot."""
        return self._get_many(tuple(_check_many(keys)))

    def exists(self, key: Key) -> bool:
        return self._time_left(key) is not None

    __contains__ = exists

    def ttl(self, key: Key) -> float | None:
        """The seconds left: math.inf if the key never expires, and None if it is absent."""
        left = self._time_left(key)
        return None if left is None else math.inf if left == NO_TTL else left / 1000

    def set(
        self, key: Key, value: V | str, ttl: Expiry = None, *, if_absent: bool = False,
        if_present: bool = False, if_equal: V | str = _UNSET, keep_ttl: bool = False,
        post: bool = False,
    ) -> bool:
        """False if the condition does not hold."""
        time, flags = time_and_flags(ttl)
        compares = if_equal is not _UNSET
        if if_absent + if_present + compares > 1:
            raise InvalidArgument("give at most one of if_absent, if_present and if_equal")
        flags |= (
            (if_absent and IF_ABSENT) | (if_present and IF_PRESENT) | (compares and IF_EQUAL)
            | (keep_ttl and KEEP_TTL) | (post and POST)
        )
        dumps = self._codec.dumps
        return self._set(key, dumps(value), time, flags, dumps(if_equal) if compares else b"")

    def set_many(
        self, items: Mapping[K, V | str], ttl: Expiry = None, *, post: bool = False
    ) -> None:
        """Sets all or none."""
        time, flags = time_and_flags(ttl)
        pairs = tuple((key, self._codec.dumps(value)) for key, value in items.items())
        self._set_many(pairs, time, flags | (post and POST))

    def delete(self, key: Key, *, if_equal: V | str = _UNSET, post: bool = False) -> bool:
        """False if the key is absent, or the condition does not hold."""
        if if_equal is _UNSET:
            return self._delete(key, post and POST, b"")
        return self._delete(key, IF_EQUAL | (post and POST), self._codec.dumps(if_equal))

    def delete_many(self, keys: Iterable[Key]) -> int:
        """Deletes them one by one, and counts those that were there."""
        return sum(self.delete(key) for key in _check_many(keys))

    def getdel(self, key: Key) -> V | None:
        return self._load(self._getdel(key))

    def getex(self, key: Key, ttl: Expiry) -> V | None:
        """Reads a value and gives it a new TTL."""
        return self._load(self._getex(key, *time_and_flags(ttl)))

    def incr(self, key: Key, by: int = 1, ttl: Expiry = None, *, if_present: bool = False) -> int:
        """An absent key starts from 0 and gets `ttl`; with if_present, it raises KeyError."""
        total = self._add(key, by, ttl, if_present and IF_PRESENT)
        if total is None:
            raise KeyError(key)
        return total

    def post_incr(self, key: Key, by: int = 1, ttl: Expiry = None) -> None:
        self._add(key, by, ttl, POST)

    def expire(self, key: Key, ttl: Expiry, *, post: bool = False) -> bool:
        """None removes the TTL. False if the key is absent."""
        time, flags = time_and_flags(ttl)
        return self._expire(key, time, flags | (post and POST))

    def clear(self, *, all_databases: bool = False, post: bool = False) -> None:
        self._clear(all_databases, post and POST)

    def hmget(self, key: Key, names: Iterable[K]) -> dict[K, V]:
        """The fields that are there, in one version of the hash."""
        return self._hmget(key, tuple(_check_many(names, "names")))

    def hset(self, key: Key, fields: Mapping[K, V | str], *, post: bool = False) -> int:
        """Sets all or none, and counts those that are new. The key keeps its TTL."""
        dumps = self._codec.dumps
        in_turn = tuple(each for name, value in fields.items() for each in (name, dumps(value)))
        return self._hset(key, in_turn, post and POST)

    def hdel(self, key: Key, *names: Key, post: bool = False) -> int:
        """Counts the fields that were there."""
        return self._hdel(key, names, post and POST)

    def sadd(self, key: Key, *members: Key, post: bool = False) -> int:
        """Counts the members that are new. The codec is not applied to members."""
        return self._sadd(key, members, post and POST)

    def srem(self, key: Key, *members: Key, post: bool = False) -> int:
        """Counts the members that were there."""
        return self._srem(key, members, post and POST)

    def get_or_compute(
        self, key: Key, ttl: Duration | None, fn: Callable[[], V | str], *,
        stale_for: Duration = 0, lease: Duration | None = None,
    ) -> V:
        """On a miss, one caller on the host runs fn(), and the others wait for its value.

        For `stale_for` after the TTL, the others get the old value instead of waiting.
        """
        terms = compute.terms_of(ttl, stale_for, lease)
        value: V = compute.get_or_compute(self, key, terms, fn, self._codec)
        return value

    def command(self, *words: Word) -> Any:
        """Runs a Redis command, and gives None, an int, bytes, or a list of such replies.

        The codec is applied to neither the words nor the reply. An error is raised, unless it is
        inside a list, where it is a CommandFailed item.
        """
        return self._command(*map(_word, words))

    def eval(
        self, script: str | bytes, keys: Iterable[Key] = (), args: Iterable[Word] = ()
    ) -> Any:
        """Runs a Lua script. Its arguments and its reply are like those of command()."""
        arguments = tuple(map(_word, _check_many(args, "arguments")))
        return self._eval(script, tuple(_check_many(keys)), arguments)

    def scan(self, pattern: Key = "*") -> Iterator[bytes]:
        """The keys that match a Redis glob. One may come more than once."""
        cursor = 0
        while True:
            cursor, keys = self._scan(cursor, pattern, _KEYS_PER_SCAN)
            yield from keys
            if cursor == 0:
                return

    def info(self, section: str | None = None) -> dict[str, str]:
        lines = b"".join(self._info(section)).decode(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def config_get(self, pattern: str = "*") -> dict[str, str]:
        words = [word.decode(errors="replace") for word in self._config_get(pattern)]
        return dict(zip(words[::2], words[1::2]))

    def config_set(self, name: str, value: str | int) -> None:
        self._config_set(name, str(value))

    def _load(self, data: bytes | None) -> V | None:
        return None if data is None else self._codec.loads(data)

    def _add(self, key: Key, by: int, ttl: Expiry, flags: int) -> int | None:
        time, time_flags = time_and_flags(ttl)
        try:
            return self._incr(key, by, time, flags | time_flags)
        except OverflowError:
            raise NotInteger("the increment does not fit in 64 bits") from None
