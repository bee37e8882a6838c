"""What the Django backend's methods do, written once for the blocking and the async ones.

Each operation is a coroutine. Over the blocking client none of them ever suspends, so run_to_end()
runs it without an event loop.
"""

import inspect
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core.exceptions import ImproperlyConfigured, SynchronousOnlyOperation

from . import aio
from .client import Client
from .django_outdated import OUTAGE, Outdated
from .django_settings import ClientSettings
from .django_values import MISSING, decode, encode
from .errors import Error, NotInteger, Unavailable
from .sessions import run_to_end

T = TypeVar("T")

_MAX_INCR_TRIES = 1000
_MAX_COMPUTE_TRIES = 3

# The keys whose callables enclose the running code. asgiref carries this to other threads.
_enclosing_keys: ContextVar[tuple[str, ...]] = ContextVar("larder_enclosing_keys", default=())
# How many tasks of each thread hold or await the right to compute each key.
_computing_tasks: Counter[tuple[int, str]] = Counter()


class BlockingCalls:
    """Gives the blocking client the interface of the async one."""

    def __init__(self, client: Client[bytes]) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        method = getattr(self._client, name)

        async def call(*arguments: Any, **options: Any) -> Any:
            return method(*arguments, **options)

        setattr(self, name, call)
        return call

    async def get_or_compute(
        self, key: str, ttl: float | None, produce: Callable[[], Coroutine[Any, Any, bytes]]
    ) -> bytes:
        return self._client.get_or_compute(key, ttl, lambda: run_to_end(produce()))


class Operations:
    """Keys are the daemon's, with prefix and version. A ttl of None is never, and 0 is at once."""

    def __init__(
        self, client: "aio.Client[bytes] | BlockingCalls", settings: ClientSettings,
        outdated: Outdated,
    ) -> None:
        self._client: Any = client
        self._is_async = not isinstance(client, BlockingCalls)
        self._settings = settings
        self._outdated = outdated

    async def get(self, key: str, default: Any = MISSING) -> Any:
        await self.before_reading([key])
        return await self._convert(decode, await self._client.get(key), default)

    async def get_many(self, asked: Mapping[str, Any]) -> dict[Any, Any]:
        """`asked` maps each key to the one that the result should have."""
        await self.before_reading(asked)
        found = await self._client.get_many(asked)
        values = {asked[key]: await self._convert(decode, data) for key, data in found.items()}
        return {key: value for key, value in values.items() if value is not MISSING}

    async def has_key(self, key: str) -> bool:
        await self.before_reading([key])
        return bool(await self._client.exists(key))

    async def set(self, key: str, value: Any, ttl: float | None) -> None:
        try:
            data = await self._convert(encode, value)
            await self._outdated.delete(self._client)
            await (self._client.delete(key) if ttl == 0 else self._client.set(key, data, ttl))
        except Exception as failure:
            await self._remove_old_values([key], failure)
            raise

    async def set_many(self, values: Mapping[str, Any], ttl: float | None) -> bool:
        """False if they were dropped, which only a client that fails open does."""
        try:
            items = {key: await self._convert(encode, value) for key, value in values.items()}
            await self._outdated.delete(self._client)
            if ttl == 0 or not items:
                await self._client.delete_many(items)
                return True
            await self._client.set_many(items, ttl)
        except Exception as failure:
            await self._remove_old_values(values, failure)
            raise
        # All or none were set, and the key of a dropped write reads as absent.
        return not self._settings.fail_open or bool(await self._client.exists(next(iter(items))))

    async def add(self, key: str, value: Any, ttl: float | None) -> bool:
        data = await self._convert(encode, value)
        await self._outdated.delete(self._client)
        if ttl == 0:
            return not await self._client.exists(key)
        return bool(await self._client.set(key, data, ttl, if_absent=True))

    async def touch(self, key: str, ttl: float | None) -> bool:
        if ttl == 0:
            return await self.delete(key)
        await self._outdated.delete(self._client)
        return bool(await self._client.expire(key, ttl))

    async def delete(self, key: str) -> bool:
        await self._outdated.delete(self._client)
        return bool(await self._client.delete(key))

    async def get_or_set(self, key: str, default: Any, ttl: float | None) -> Any:
        computed = MISSING if callable(default) else default

        async def compute() -> Any:
            nonlocal computed
            if computed is MISSING:
                result = default()
                must_wait = self._is_async and inspect.isawaitable(result)
                computed = await result if must_wait else result
            return computed

        async def produce() -> Any:
            before = _enclosing_keys.get()
            _enclosing_keys.set((*before, key))
            try:
                return await self._convert(encode, await compute())
            finally:
                _enclosing_keys.set(before)

        await self.before_reading([key])
        data = await self._client.get(key)
        for _ in range(_MAX_COMPUTE_TRIES):
            if (value := await self._convert(decode, data)) is not MISSING:
                return value
            if ttl == 0:
                break
            if data is not None:
                await self._client.delete(key, if_equal=data)
            if not callable(default):
                await self.add(key, default, ttl)
            elif self._may_wait_for(key):
                data = await self._get_or_compute(key, ttl, produce)
            else:
                # Without the lease, a delete could not stop it being stored. The holder stores one.
                await compute()
            if computed is not MISSING:
                # As in Django's own backends, a value that was set meanwhile comes first.
                return await self.get(key, computed)
        return await compute()

    def _may_wait_for(self, key: str) -> bool:
        """False if whoever computes the key could not finish while this caller waits."""
        blocks_a_task = not self._is_async and (threading.get_ident(), key) in _computing_tasks
        return not blocks_a_task and key not in _enclosing_keys.get()

    async def _get_or_compute(self, key: str, ttl: float | None, produce: Callable[[], Any]) -> Any:
        if not self._is_async:
            return await self._client.get_or_compute(key, ttl, produce)
        entry = (threading.get_ident(), key)
        _computing_tasks[entry] += 1
        try:
            return await self._client.get_or_compute(key, ttl, produce)
        finally:
            _computing_tasks[entry] -= 1
            if not _computing_tasks[entry]:
                del _computing_tasks[entry]

    async def incr(self, key: str, delta: Any, *, create: bool) -> Any:
        """None if the write was dropped. An absent key raises ValueError, unless `create`."""
        await self._outdated.delete(self._client)
        daemon_can_add = isinstance(delta, int) and delta.bit_length() < 64
        for _ in range(_MAX_INCR_TRIES):
            try:
                # Adding 0 tells an absent key from an outage, which a read that fails open cannot.
                by = delta if daemon_can_add else 0
                total = await self._client.incr(key, by, if_present=not create)
                if daemon_can_add or total is None:
                    return total
            except KeyError:
                raise ValueError(f"Key {key!r} not found") from None
            except NotInteger:
                pass
            if (total := await self._try_to_add_in_python(key, delta)) is not MISSING:
                return total
        raise Unavailable(f"others kept changing {key!r}, and nothing was added; try again")

    async def _try_to_add_in_python(self, key: str, delta: Any) -> Any:
        """For floats, and integers past 64 bits. MISSING if the key changed meanwhile."""
        old = await self._client.get(key)
        if old is None:
            return MISSING
        if (value := await self._convert(decode, old)) is MISSING:
            raise ValueError(f"the value of {key!r} cannot be decoded; set it again")
        total = value + delta
        new = await self._convert(encode, total)
        return total if await self._client.set(key, new, if_equal=old, keep_ttl=True) else MISSING

    async def clear(self) -> None:
        await self.refuse_copies("clear()")
        await self._client.clear()

    async def refuse_copies(self, method: str) -> None:
        """As require_all_keys(), but with fail_open an outage is left to the delete after it."""
        try:
            await self.require_all_keys(method)
        except OUTAGE:
            if not self._settings.fail_open:
                raise

    async def require_all_keys(self, method: str) -> None:
        """Acting on an upstream's copies alone would look like success, and change nothing."""
        database = self._settings.database
        upstream = (await self._client.info("upstream")).get(f"upstream_db{database}")
        if upstream is not None and "mode=transparent" not in upstream.split(","):
            raise ImproperlyConfigured(
                f"{method} cannot reach every key of database {database}, which holds copies of "
                'an upstream\'s keys; set mode = "transparent" in its [[upstream]] to act on the '
                f"upstream's database, or run larder-cli -n {database} dropcopies to drop only "
                "this host's copies"
            )

    def before_reading(self, keys: Collection[str]) -> Coroutine[Any, Any, None]:
        return self._outdated.delete_before_reading(self._client, keys)

    async def _remove_old_values(self, keys: Collection[str], failure: Exception) -> None:
        try:
            # After an outage a delete would only wait, and fail, a second time.
            if not isinstance(failure, OUTAGE):
                await self._client.delete_many(keys)
                return
        except OUTAGE:
            pass
        except Error as error:
            failure.add_note(f"The old value could not be deleted either: {error}")
            return
        self._outdated.remember_keys(keys, failure)

    async def _convert(self, convert: Callable[..., T], *arguments: Any) -> T:
        try:
            return convert(*arguments)
        except SynchronousOnlyOperation:
            if not self._is_async:
                raise
        # Pickling a QuerySet runs its query, which Django allows only outside the event loop.
        result: T = await sync_to_async(convert, thread_sensitive=True)(*arguments)
        return result
