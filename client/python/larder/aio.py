"""The client for asyncio: larder.Client's calls as coroutines, none of which blocks the loop."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, overload

from . import arguments, compute
from ._core import IF_PRESENT, AsyncReads
from .arguments import UNSET, Key, Word
from .asyncio_connection import AsyncioConnection
from .codecs import Codec
from .connection import Options, Socket
from .times import Duration, Expiry

V = TypeVar("V")
D = TypeVar("D")
K = TypeVar("K", bound=str | bytes)
Self = TypeVar("Self", bound="Client[Any]")


class Client(AsyncReads, Generic[V]):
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
        connection = AsyncioConnection(
            Options(socket, codec, database, timeout, name, True, bool(fail_open)))
        super().__init__(connection, fail_open)
        self._larder = connection

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._larder.close()

    async def close(self) -> None:
        """Calls under way finish; later ones raise Closed."""
        self._larder.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client cannot be pickled or copied; open another one where it is needed")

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
        found: dict[K, V] = await self._larder.call("_get_many", tuple(arguments.several(keys)))
        return found

    async def exists(self, key: Key) -> bool:
        return await self._larder.call("_time_left", key) is not None

    async def ttl(self, key: Key) -> float | None:
        return arguments.seconds_from(await self._larder.call("_time_left", key))

    async def set(
        self, key: Key, value: V | str, ttl: Expiry = None, *, if_absent: bool = False,
        if_present: bool = False, if_equal: V | str = UNSET, keep_ttl: bool = False,
        post: bool = False,
    ) -> bool:
        return bool(await self._larder.call("_set", *arguments.for_set(
            self._larder.codec, key, value, ttl, if_absent, if_present, if_equal, keep_ttl,
            post and self._larder.post)))

    async def set_many(
        self, items: Mapping[K, V | str], ttl: Expiry = None, *, post: bool = False
    ) -> None:
        own = self._larder
        await own.call(
            "_set_many", *arguments.for_set_many(own.codec, items, ttl, post and own.post))

    async def delete(self, key: Key, *, if_equal: V | str = UNSET, post: bool = False) -> bool:
        own = self._larder
        return bool(await own.call(
            "_delete", *arguments.for_delete(own.codec, key, if_equal, post and own.post)))

    async def delete_many(self, keys: Iterable[Key]) -> int:
        return sum([await self.delete(key) for key in arguments.several(keys)])

    async def delete_matching(self, pattern: Key) -> int:
        """This loop's later requests through this client wait for it."""
        return await self._larder.call("_delete_matching", pattern) or 0

    async def getdel(self, key: Key) -> V | None:
        data = await self._larder.call("_getdel", key)
        value: V | None = self._larder.load(data)
        return value

    async def getex(self, key: Key, ttl: Expiry) -> V | None:
        data = await self._larder.call("_getex", key, *arguments.for_time(ttl, 0))
        value: V | None = self._larder.load(data)
        return value

    async def incr(
        self, key: Key, by: int = 1, ttl: Expiry = None, *, if_present: bool = False
    ) -> int:
        added = await self._larder.call(
            "_incr", *arguments.for_incr(key, by, ttl, if_present and IF_PRESENT))
        total: int = arguments.sum_from(key, added)
        return total

    async def post_incr(self, key: Key, by: int = 1, ttl: Expiry = None) -> None:
        await self._larder.call("_incr", *arguments.for_incr(key, by, ttl, self._larder.post))

    async def expire(self, key: Key, ttl: Expiry, *, post: bool = False) -> bool:
        own = self._larder
        return bool(await own.call("_expire", key, *arguments.for_time(ttl, post and own.post)))

    async def clear(self, *, all_databases: bool = False, post: bool = False) -> None:
        await self._larder.call("_clear", all_databases, post and self._larder.post)

    async def sync(self) -> None:
        """Waits for what was posted from this loop; raises if any of it failed."""
        await self._larder.call("sync")

    async def hmget(self, key: Key, names: Iterable[K]) -> dict[K, V]:
        found: dict[K, V] = await self._larder.call(
            "_hmget", key, tuple(arguments.several(names, "names")))
        return found

    async def hgetall(self, key: Key, /) -> dict[bytes, V]:
        found: dict[bytes, V] = await self._larder.call("hgetall", key)
        return found

    async def smembers(self, key: Key, /) -> builtins.set[bytes]:
        found: builtins.set[bytes] = await self._larder.call("smembers", key)
        return found

    async def sismember(self, key: Key, member: Key, /) -> bool:
        return bool(await self._larder.call("sismember", key, member))

    async def zscore(self, key: Key, member: Key, /) -> float | None:
        score: float | None = await self._larder.call("zscore", key, member)
        return score

    async def hset(self, key: Key, fields: Mapping[K, V | str], *, post: bool = False) -> int:
        own = self._larder
        return int(await own.call(
            "_hset", key, arguments.for_hset(own.codec, fields), post and own.post))

    async def hdel(self, key: Key, *names: Key, post: bool = False) -> int:
        return int(await self._larder.call("_hdel", key, names, post and self._larder.post))

    async def sadd(self, key: Key, *members: Key, post: bool = False) -> int:
        return int(await self._larder.call("_sadd", key, members, post and self._larder.post))

    async def srem(self, key: Key, *members: Key, post: bool = False) -> int:
        return int(await self._larder.call("_srem", key, members, post and self._larder.post))

    async def get_or_compute(
        self, key: Key, ttl: Duration | None, fn: Callable[[], V | str | Awaitable[V | str]], *,
        stale_for: Duration = 0, lease: Duration | None = None,
    ) -> V:
        """fn() may give an awaitable. If its task is cancelled, a waiter takes over."""
        terms = compute.terms_of(ttl, stale_for, lease)
        value: V = await compute.get_or_compute_async(
            self._larder, key, terms, fn, self._larder.codec)
        return value

    async def command(self, *words: Word) -> Any:
        return await self._larder.call("_command", *map(arguments.word, words))

    async def eval(
        self, script: str | bytes, keys: Iterable[Key] = (), args: Iterable[Word] = ()
    ) -> Any:
        return await self._larder.call("_eval", *arguments.for_eval(script, keys, args))

    async def scan(self, pattern: Key = "*") -> AsyncIterator[bytes]:
        cursor = 0
        while True:
            cursor, keys = await self._larder.call(
                "_scan", cursor, pattern, arguments.KEYS_PER_SCAN)
            for key in keys:
                yield key
            if cursor == 0:
                return

    async def size(self) -> int:
        return int(await self._larder.call("size"))

    async def ping(self) -> None:
        await self._larder.call("ping")

    async def save(self) -> None:
        await self._larder.call("save")

    async def info(self, section: str | None = None) -> dict[str, str]:
        return arguments.info_from(await self._larder.call("_info", section))

    async def config_get(self, pattern: str = "*") -> dict[str, str]:
        return arguments.settings_from(await self._larder.call("_config_get", pattern))

    async def config_set(self, name: str, value: str | int) -> None:
        await self._larder.call("_config_set", name, str(value))
