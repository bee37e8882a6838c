"""The client: Python's arguments and values around the extension's calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, overload

from . import arguments, compute
from ._core import IF_PRESENT, Front
from .arguments import UNSET, Key, Word
from .codecs import Codec
from .connection import BlockingConnection, Options, Socket
from .times import Duration, Expiry

V = TypeVar("V")
D = TypeVar("D")
K = TypeVar("K", bound=str | bytes)
Self = TypeVar("Self", bound="Client[Any]")


class Client(Front, Generic[V]):
    """One client serves all of a process's threads, and stays usable in a forked child.

    Values are given as bytes or str and come back as bytes, unless there is a codec. A ttl is
    seconds, a timedelta, a datetime, or None for never. With post=True a write returns once it is
    queued, and sync() reports how it went. With fail_open=True, while the daemon is down or full, a
    read misses and a write is dropped.
    """

    @overload
    def __init__(
        self: Client[bytes], socket: Socket = None, *, codec: None = None, database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = False,
        fail_open: bool = False,
    ) -> None:
        ...

    @overload
    def __init__(
        self, socket: Socket = None, *, codec: Codec[V], database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = False,
        fail_open: bool = False,
    ) -> None:
        ...

    def __init__(
        self, socket: Socket = None, *, codec: Codec[V] | None = None, database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = False,
        fail_open: bool = False,
    ) -> None:
        connection = BlockingConnection(
            Options(socket, codec, database, timeout, name, lazy_connect, bool(fail_open)))
        super().__init__(connection, fail_open)
        self._larder = connection

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls under way finish; later ones raise Closed."""
        self._larder.close()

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
        return self._get_many(tuple(arguments.several(keys)))

    def exists(self, key: Key) -> bool:
        return self._time_left(key) is not None

    __contains__ = exists

    def ttl(self, key: Key) -> float | None:
        """The seconds left: math.inf if the key never expires, and None if it is absent."""
        return arguments.seconds_from(self._time_left(key))

    def set(
        self, key: Key, value: V | str, ttl: Expiry = None, *, if_absent: bool = False,
        if_present: bool = False, if_equal: V | str = UNSET, keep_ttl: bool = False,
        post: bool = False,
    ) -> bool:
        """False if the condition does not hold."""
        own = self._larder
        return self._set(*arguments.for_set(
            own.codec, key, value, ttl, if_absent, if_present, if_equal, keep_ttl,
            post and own.post))

    def set_many(
        self, items: Mapping[K, V | str], ttl: Expiry = None, *, post: bool = False
    ) -> None:
        """Sets all or none."""
        own = self._larder
        self._set_many(*arguments.for_set_many(own.codec, items, ttl, post and own.post))

    def delete(self, key: Key, *, if_equal: V | str = UNSET, post: bool = False) -> bool:
        """False if the key is absent, or the condition does not hold."""
        own = self._larder
        return self._delete(*arguments.for_delete(own.codec, key, if_equal, post and own.post))

    def delete_many(self, keys: Iterable[Key]) -> int:
        """Deletes them one by one, and counts those that were there."""
        return sum(self.delete(key) for key in arguments.several(keys))

    def delete_matching(self, pattern: Key) -> int:
        """Deletes the keys that match a Redis glob, and counts them. It may outlast the timeout."""
        return self._delete_matching(pattern) or 0

    def getdel(self, key: Key) -> V | None:
        value: V | None = self._larder.load(self._getdel(key))
        return value

    def getex(self, key: Key, ttl: Expiry) -> V | None:
        """Reads a value and gives it a new TTL."""
        value: V | None = self._larder.load(self._getex(key, *arguments.for_time(ttl, 0)))
        return value

    def incr(self, key: Key, by: int = 1, ttl: Expiry = None, *, if_present: bool = False) -> int:
        """An absent key starts from 0 and gets `ttl`; with if_present, it raises KeyError."""
        added = self._incr(*arguments.for_incr(key, by, ttl, if_present and IF_PRESENT))
        total: int = arguments.sum_from(key, added)
        return total

    def post_incr(self, key: Key, by: int = 1, ttl: Expiry = None) -> None:
        self._incr(*arguments.for_incr(key, by, ttl, self._larder.post))

    def expire(self, key: Key, ttl: Expiry, *, post: bool = False) -> bool:
        """None removes the TTL. False if the key is absent."""
        return self._expire(key, *arguments.for_time(ttl, post and self._larder.post))

    def clear(self, *, all_databases: bool = False, post: bool = False) -> None:
        self._clear(all_databases, post and self._larder.post)

    def hmget(self, key: Key, names: Iterable[K]) -> dict[K, V]:
        """The fields that are there, in one version of the hash."""
        return self._hmget(key, tuple(arguments.several(names, "names")))

    def hset(self, key: Key, fields: Mapping[K, V | str], *, post: bool = False) -> int:
        """Sets all or none, and counts those that are new. The key keeps its TTL."""
        own = self._larder
        return self._hset(key, arguments.for_hset(own.codec, fields), post and own.post)

    def hdel(self, key: Key, *names: Key, post: bool = False) -> int:
        """Counts the fields that were there."""
        return self._hdel(key, names, post and self._larder.post)

    def sadd(self, key: Key, *members: Key, post: bool = False) -> int:
        """Counts the members that are new. The codec is not applied to members."""
        return self._sadd(key, members, post and self._larder.post)

    def srem(self, key: Key, *members: Key, post: bool = False) -> int:
        """Counts the members that were there."""
        return self._srem(key, members, post and self._larder.post)

    def get_or_compute(
        self, key: Key, ttl: Duration | None, fn: Callable[[], V | str], *,
        stale_for: Duration = 0, lease: Duration | None = None,
    ) -> V:
        """On a miss, one caller on the host runs fn(), and the others wait for its value.

        For `stale_for` after the TTL, the others get the old value instead of waiting.
        """
        terms = compute.terms_of(ttl, stale_for, lease)
        value: V = compute.get_or_compute(self._larder, key, terms, fn, self._larder.codec)
        return value

    def command(self, *words: Word) -> Any:
        """Runs a Redis command, and gives None, an int, bytes, or a list of such replies.

        The codec is applied to neither the words nor the reply. An error is raised, unless it is
        inside a list, where it is a CommandFailed item.
        """
        return self._command(*map(arguments.word, words))

    def eval(
        self, script: str | bytes, keys: Iterable[Key] = (), args: Iterable[Word] = ()
    ) -> Any:
        """Runs a Lua script. Its arguments and its reply are like those of command()."""
        return self._eval(*arguments.for_eval(script, keys, args))

    def scan(self, pattern: Key = "*") -> Iterator[bytes]:
        """The keys that match a Redis glob. One may come more than once."""
        cursor = 0
        while True:
            cursor, keys = self._scan(cursor, pattern, arguments.KEYS_PER_SCAN)
            yield from keys
            if cursor == 0:
                return

    def info(self, section: str | None = None) -> dict[str, str]:
        return arguments.info_from(self._info(section))

    def config_get(self, pattern: str = "*") -> dict[str, str]:
        return arguments.settings_from(self._config_get(pattern))

    def config_set(self, name: str, value: str | int) -> None:
        self._config_set(name, str(value))
