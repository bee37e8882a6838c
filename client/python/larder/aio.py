"""The client for asyncio: larder.Client's calls as coroutines, none of which blocks the loop."""

from __future__ import annotations

import builtins
from asyncio import get_running_loop
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import arguments, compute
from ._core import IF_PRESENT, AsyncReads, Handle
from .arguments import UNSET, Key, Word
from .asyncio_session import AsyncioSession
from .base import BaseClient, Socket
from .codecs import Codec
from .outages import RULES, call_or_do_without
from .sessions import Sessions
from .times import Duration, Expiry

V = TypeVar("V")
D = TypeVar("D")
K = TypeVar("K", bound=str | bytes)
Self = TypeVar("Self", bound="Client[Any]")


class Client(AsyncReads, BaseClient[V]):
    """One client serves any number of loops and threads, and stays usable in a forked child.

    It connects at its first call. A local read does not suspend its task.
    """

    @overload
    def __init__(
        self: Client[bytes], socket: Socket = None, *, codec: None = None, database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = True,
        fail_open: bool = False,
    ) -> None:
        ...

    @overload
    def __init__(
        self, socket: Socket = None, *, codec: Codec[V], database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = True,
        fail_open: bool = False,
    ) -> None:
        ...

    def __init__(
        self, socket: Socket = None, *, codec: Codec[V] | None = None, database: int = 0,
        timeout: Duration = 1, name: str | None = None, lazy_connect: bool = True,
        fail_open: bool = False,
    ) -> None:
        if not lazy_connect:
            raise TypeError("connecting here would block the loop; await client.ping() instead")
        self._handle = Handle.__new__(Handle)
        self._open(self._handle, socket, codec, database, timeout, name, True, fail_open)
        super().__init__(self._handle)
        self._sessions: Sessions[AsyncioSession] = Sessions()
        if fail_open:
            vars(self).update(
                get=lambda key, /, default=None: self._call("get", key, default),
                hget=lambda key, name, /, default=None: self._call("hget", key, name, default),
            )

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._close()

    async def close(self) -> None:
        """Calls under way finish; later ones raise Closed."""
        self._close()

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        async def get(self, key: Key, /) -> V | None:
            ...

        @overload
        async def get(self, key: Key, /, default: D) -> V | D:
            ...

        async def get(self, key: Key, /, default: Any = None) -> Any:
            """The key's value, or `default`."""

        @overload  # type: ignore[override]
        async def hget(self, key: Key, name: Key, /) -> V | None:
            ...

        @overload
        async def hget(self, key: Key, name: Key, /, default: D) -> V | D:
            ...

        async def hget(self, key: Key, name: Key, /, default: Any = None) -> Any:
            """A hash's field, or `default`."""

    async def get_many(self, keys: Iterable[K]) -> dict[K, V]:
        found: dict[K, V] = await self._call("_get_many", tuple(arguments.several(keys)))
        return found

    async def exists(self, key: Key) -> bool:
        return await self._call("_time_left", key) is not None

    async def ttl(self, key: Key) -> float | None:
        return arguments.seconds_from(await self._call("_time_left", key))

    async def set(
        self, key: Key, value: V | str, ttl: Expiry = None, *, if_absent: bool = False,
        if_present: bool = False, if_equal: V | str = UNSET, keep_ttl: bool = False,
        post: bool = False,
    ) -> bool:
        return bool(await self._call("_set", *arguments.for_set(
            self._codec, key, value, ttl, if_absent, if_present, if_equal, keep_ttl,
            post and self._post)))

    async def set_many(
        self, items: Mapping[K, V | str], ttl: Expiry = None, *, post: bool = False
    ) -> None:
        await self._call(
            "_set_many", *arguments.for_set_many(self._codec, items, ttl, post and self._post))

    async def delete(self, key: Key, *, if_equal: V | str = UNSET, post: bool = False) -> bool:
        return bool(await self._call(
            "_delete", *arguments.for_delete(self._codec, key, if_equal, post and self._post)))

    async def delete_many(self, keys: Iterable[Key]) -> int:
        return sum([await self.delete(key) for key in arguments.several(keys)])

    async def getdel(self, key: Key) -> V | None:
        return self._load(await self._call("_getdel", key))

    async def getex(self, key: Key, ttl: Expiry) -> V | None:
        return self._load(await self._call("_getex", key, *arguments.for_time(ttl, 0)))

    async def incr(
        self, key: Key, by: int = 1, ttl: Expiry = None, *, if_present: bool = False
    ) -> int:
        added = await self._call(
            "_incr", *arguments.for_incr(key, by, ttl, if_present and IF_PRESENT))
        total: int = arguments.sum_from(key, added)
        return total

    async def post_incr(self, key: Key, by: int = 1, ttl: Expiry = None) -> None:
        await self._call("_incr", *arguments.for_incr(key, by, ttl, self._post))

    async def expire(self, key: Key, ttl: Expiry, *, post: bool = False) -> bool:
        return bool(await self._call("_expire", key, *arguments.for_time(ttl, post and self._post)))

    async def clear(self, *, all_databases: bool = False, post: bool = False) -> None:
        await self._call("_clear", all_databases, post and self._post)

    async def sync(self) -> None:
        """Waits for what was posted from this loop; raises if any of it failed."""
        await self._call("sync")

    async def hmget(self, key: Key, names: Iterable[K]) -> dict[K, V]:
        found: dict[K, V] = await self._call(
            "_hmget", key, tuple(arguments.several(names, "names")))
        return found

    async def hgetall(self, key: Key, /) -> dict[bytes, V]:
        found: dict[bytes, V] = await self._call("hgetall", key)
        return found

    async def smembers(self, key: Key, /) -> builtins.set[bytes]:
        found: builtins.set[bytes] = await self._call("smembers", key)
        return found

    async def sismember(self, key: Key, member: Key, /) -> bool:
        return bool(await self._call("sismember", key, member))

    async def zscore(self, key: Key, member: Key, /) -> float | None:
        score: float | None = await self._call("zscore", key, member)
        return score

    async def hset(self, key: Key, fields: Mapping[K, V | str], *, post: bool = False) -> int:
        return await self._edit("_hset", key, arguments.for_hset(self._codec, fields), post)

    async def hdel(self, key: Key, *names: Key, post: bool = False) -> int:
        return await self._edit("_hdel", key, names, post)

    async def sadd(self, key: Key, *members: Key, post: bool = False) -> int:
        return await self._edit("_sadd", key, members, post)

    async def srem(self, key: Key, *members: Key, post: bool = False) -> int:
        return await self._edit("_srem", key, members, post)

    async def get_or_compute(
        self, key: Key, ttl: Duration | None, fn: Callable[[], V | str | Awaitable[V | str]], *,
        stale_for: Duration = 0, lease: Duration | None = None,
    ) -> V:
        """fn() may give an awaitable. If its task is cancelled, a waiter takes over."""
        terms = compute.terms_of(ttl, stale_for, lease)
        value: V = await compute.get_or_compute_async(self, key, terms, fn, self._codec)
        return value

    async def command(self, *words: Word) -> Any:
        return await self._call("_command", *map(arguments.word, words))

    async def eval(
        self, script: str | bytes, keys: Iterable[Key] = (), args: Iterable[Word] = ()
    ) -> Any:
        return await self._call("_eval", *arguments.for_eval(script, keys, args))

    async def scan(self, pattern: Key = "*") -> AsyncIterator[bytes]:
        cursor = 0
        while True:
            cursor, keys = await self._call("_scan", cursor, pattern, arguments.KEYS_PER_SCAN)
            for key in keys:
                yield key
            if cursor == 0:
                return

    async def size(self) -> int:
        return int(await self._call("size"))

    async def ping(self) -> None:
        await self._call("ping")

    async def save(self) -> None:
        await self._call("save")

    async def info(self, section: str | None = None) -> dict[str, str]:
        return arguments.info_from(await self._call("_info", section))

    async def config_get(self, pattern: str = "*") -> dict[str, str]:
        return arguments.settings_from(await self._call("_config_get", pattern))

    async def config_set(self, name: str, value: str | int) -> None:
        await self._call("_config_set", name, str(value))

    async def _edit(self, name: str, key: Key, strings: tuple[Key, ...], post: bool) -> int:
        return int(await self._call(name, key, strings, post and self._post))

    def _call(self, name: str, *args: Any) -> Coroutine[Any, Any, Any]:
        """Makes the extension's call of that name."""
        if self._outage is not None and name in RULES:
            return call_or_do_without(self._outage, self._handle, self._call_unguarded, name, args)
        return self._call_unguarded(name, args)

    async def _call_unguarded(self, name: str, args: tuple[Any, ...]) -> Any:
        return await self._session().call(name, args)

    def _compute(
        self, key: Key, terms: compute.Terms, produce: Callable[[], Coroutine[Any, Any, bytes]]
    ) -> Awaitable[tuple[bytes, bool, Exception | None]]:
        return self._session().compute(self._place, key, terms, produce)

    def _session(self) -> AsyncioSession:
        loop = get_running_loop()
        session = self._sessions.by_loop.get(id(loop))
        if session is None:
            session = AsyncioSession(self._handle, self._codec.loads, loop)
            self._sessions.by_loop[id(loop)] = session
        return session

    def _close(self) -> None:
        self._handle.close()
        self._sessions.close()
        super()._close()
