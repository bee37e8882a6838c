"""@cached: a function's results, shared by every process on the host."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from . import compute
from .client import Client
from .codecs import BYTES, PLAIN, Codec
from .connection import BlockingConnection, Connection
from .keys import KeyMaker
from .times import Duration

if TYPE_CHECKING:
    from . import aio

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def _default_client() -> Client[bytes]:
    return Client(lazy_connect=True)


class _CachedFunction(Generic[P]):
    __qualname__: str

    def __init__(
        self, function: Callable[P, Any], terms: compute.Terms, given: Connection | None,
        fail_open: bool, codec: Codec[Any], make_key: KeyMaker,
    ) -> None:
        functools.update_wrapper(self, function)
        self._function: Callable[..., Any] = function
        self._terms = terms
        self._given = given
        self._fail_open = fail_open
        self._codec = codec
        self._make_key = make_key
        self._bound: tuple[object, ...] = ()
        self._chosen: list[Any] = [None, None]  # the last connection, and the one made from it

    def key(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """The key that holds the result for these arguments."""
        return self._make_key(self._bound + args, kwargs)

    def _connection(self) -> Any:
        base = self._given or _default_client()._larder
        last, chosen = self._chosen
        if last is not base:
            chosen = base.like(self._connection_type(), self._fail_open)
            self._chosen[:] = base, chosen
        return chosen

    def _connection_type(self) -> type[Connection]:
        return BlockingConnection

    def _bind(self, instance: object) -> Any:
        if instance is None or self._bound:
            return self
        method = object.__new__(type(self))
        vars(method).update(vars(self), _bound=(instance,))
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        # By name, as a function is, so that multiprocessing can send it to a worker.
        if self._bound:
            return getattr, (*self._bound, self._function.__name__)
        return self.__qualname__


class Cached(_CachedFunction[P], Generic[P, R]):
    """What @cached makes of a function."""

    __wrapped__: Callable[P, R]

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = self._bound + args
        result: R = compute.get_or_compute(
            self._connection(), self._make_key(arguments, kwargs), self._terms,
            lambda: self._function(*arguments, **kwargs), self._codec,
        )
        return result

    def invalidate(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Forgets the result for these arguments, and one that is being computed."""
        return bool(self._connection().call("_delete", self.key(*args, **kwargs), 0, b""))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Cached[P, R]:
        ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Cached[..., R]:
        ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bind(instance)


async def _any_coroutine_function(*args: Any, **kwargs: Any) -> None:
    pass


class AsyncCached(_CachedFunction[P], Generic[P, R]):
    """What @cached makes of an `async def`."""

    __wrapped__: Callable[P, Coroutine[Any, Any, R]]

    # Frameworks ask inspect.iscoroutinefunction() whether to await a callable. It takes whatever
    # has these for a function, and looks at the code's flags.
    __code__ = _any_coroutine_function.__code__
    __defaults__ = None
    __kwdefaults__ = None

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = self._bound + args
        result: R = await compute.get_or_compute_async(
            self._connection(), self._make_key(arguments, kwargs), self._terms,
            lambda: self._function(*arguments, **kwargs), self._codec,
        )
        return result

    async def invalidate(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Forgets the result for these arguments, and one that is being computed."""
        return bool(await self._connection().call("_delete", self.key(*args, **kwargs), 0, b""))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> AsyncCached[P, R]:
        ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> AsyncCached[..., R]:
        ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bind(instance)

    def _connection_type(self) -> type[Connection]:
        # Only now, since importing asyncio takes longer than all the rest.
        from .asyncio_connection import AsyncioConnection
        return AsyncioConnection


class _Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[misc]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncCached[P, R]:
        ...

    @overload
    def __call__(self, function: Callable[P, R], /) -> Cached[P, R]:
        ...


def _is_async(function: Callable[..., Any]) -> bool:
    call = type(function).__call__
    if any(inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each)
           for each in (function, call)):
        raise TypeError("a generator cannot be cached; cache a function that returns a list")
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(call)


def cached(
    ttl: Duration | None, *, client: Client[Any] | aio.Client[Any] | None = None,
    codec: Codec[Any] | None = None, stale_for: Duration = 0, lease: Duration | None = None,
    name: str | None = None, key: Callable[..., object] | None = None, fail_open: bool = False,
) -> _Decorator:
    """Caches a function's results by its arguments, computing each once for the whole host.

    `name` starts the keys. `key` takes the function's arguments, and returns what identifies them.
    With `fail_open`, the function simply runs while the daemon is down or full.
    """
    if callable(ttl):
        raise TypeError("@cached needs a TTL: write @cached(ttl=60), or ttl=None for never")
    terms = compute.terms_of(ttl, stale_for, lease)
    given = None if client is None else client._larder
    chosen = codec or (PLAIN if given is None or given.codec is BYTES else given.codec)

    def decorate(function: Callable[..., Any]) -> Any:
        kind = AsyncCached if _is_async(function) else Cached
        make_key = KeyMaker(function, name, key, chosen)
        return kind(function, terms, given, bool(fail_open), chosen, make_key)

    return decorate
