"""A Django cache backend: "BACKEND": "larder.django.LarderCache"."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache

from .django_extras import DjangoRedisMethods
from .django_lock import Lock, LockError, LockNotOwnedError
from .django_values import decode
from .sessions import run_to_end

__all__ = ["LarderCache", "Lock", "LockError", "LockNotOwnedError"]

_HAVE_ASYNC_FORMS = (
    "get", "get_many", "has_key", "set", "set_many", "add", "get_or_set", "touch", "delete", "incr",
    "clear",
)


def _in_thread(name: str) -> Callable[..., Awaitable[Any]]:
    async def method(self: Any, *arguments: Any, **options: Any) -> Any:
        call = sync_to_async(getattr(self, name), thread_sensitive=True)
        return await call(*arguments, **options)

    return method


class LarderCache(DjangoRedisMethods):
    """Django builds decr, delete_many, incr_version, decr_version and their async forms from these.

    close() and aclose() are inherited too, and do nothing.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        """Keeps Django's rule that the other methods go through a subclass's blocking ones.

        Otherwise a subclass that encrypts in set(), say, would store plain values in aset().
        """
        super().__init_subclass__(**options)

        def is_overridden(name: str) -> bool:
            return getattr(cls, name) is not getattr(LarderCache, name)

        if is_overridden("get") or is_overridden("add"):
            for name in "get_or_set", "aget_or_set", "aget_many":
                if hasattr(BaseCache, name) and not is_overridden(name):
                    setattr(cls, name, getattr(BaseCache, name))
        for name in _HAVE_ASYNC_FORMS:
            if is_overridden(name) and not is_overridden("a" + name):
                setattr(cls, "a" + name, _in_thread(name))

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        key = self._key(key, version)
        if self._clients.outdated.keys:
            return run_to_end(self._blocking.get(key, default))
        return decode(self.client.get(key), default)  # A coroutine would cost more than the read.

    async def aget(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        return await self._async.get(self._key(key, version), default)

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        return run_to_end(self._blocking.get_many({self._key(key, version): key for key in keys}))

    async def aget_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        return await self._async.get_many({self._key(key, version): key for key in keys})

    def has_key(self, key: Any, version: int | None = None) -> bool:
        return run_to_end(self._blocking.has_key(self._key(key, version)))

    async def ahas_key(self, key: Any, version: int | None = None) -> bool:
        return await self._async.has_key(self._key(key, version))

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        run_to_end(self._blocking.set(key, value, ttl))

    async def aset(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        await self._async.set(key, value, ttl)

    def set_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        values = {self._key(key, version): value for key, value in data.items()}
        were_set = run_to_end(self._blocking.set_many(values, self.get_backend_timeout(timeout)))
        return [] if were_set else list(data)

    async def aset_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        values = {self._key(key, version): value for key, value in data.items()}
        were_set = await self._async.set_many(values, self.get_backend_timeout(timeout))
        return [] if were_set else list(data)

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return run_to_end(self._blocking.add(key, value, ttl))

    async def aadd(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return await self._async.add(key, value, ttl)

    def get_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return run_to_end(self._blocking.get_or_set(key, default, ttl))

    async def aget_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return await self._async.get_or_set(key, default, ttl)

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return run_to_end(self._blocking.touch(key, ttl))

    async def atouch(
        self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return await self._async.touch(key, ttl)

    def delete(self, key: Any, version: int | None = None) -> bool:
        return run_to_end(self._blocking.delete(self._key(key, version)))

    async def adelete(self, key: Any, version: int | None = None) -> bool:
        return await self._async.delete(self._key(key, version))

    def incr(
        self, key: Any, delta: Any = 1, version: int | None = None, *,
        ignore_key_check: bool = False,
    ) -> Any:
        key = self._key(key, version)
        return run_to_end(self._blocking.incr(key, delta, create=ignore_key_check))

    async def aincr(
        self, key: Any, delta: Any = 1, version: int | None = None, *,
        ignore_key_check: bool = False,
    ) -> Any:
        return await self._async.incr(self._key(key, version), delta, create=ignore_key_check)

    def clear(self) -> None:
        run_to_end(self._blocking.clear())

    async def aclear(self) -> None:
        await self._async.clear()
