"""@cached: a function's results, shared by every process on the host."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from . import compute
from .client import Client
from .codecs import BYTES, PLAIN, Codec
from .keys import KeyMaker
from .times import Duration

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def _default_client() -> Client[bytes]:
    return Client(lazy_connect=True)


class Cached(Generic[P, R]):
    """What @cached makes of a function."""

    __wrapped__: Callable[P, R]
    __qualname__: str

    def __init__(
        self, function: Callable[P, R], terms: compute.Terms, client: Client[Any] | None,
        codec: Codec[Any], make_key: KeyMaker,
    ) -> None:
        functools.update_wrapper(self, function)
        self._function: Callable[..., R] = function
        self._terms = terms
        self._client = client
        self._codec: Codec[R] = codec
        self._make_key = make_key
        self._bound: tuple[object, ...] = ()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return compute.get_or_compute(
            self._client or _default_client(), self.key(*args, **kwargs), self._terms,
            lambda: self._function(*self._bound, *args, **kwargs), self._codec,
        )

    def key(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """The key that holds the result for these arguments."""
        return self._make_key(self._bound + args, kwargs)

    def invalidate(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Forgets the result for these arguments, and one that is being computed."""
        return (self._client or _default_client()).delete(self.key(*args, **kwargs))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Cached[P, R]:
        ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Cached[..., R]:
        ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or self._bound:
            return self
        method = object.__new__(Cached)
        vars(method).update(vars(self), _bound=(instance,))
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        # By name, as a function is, so that multiprocessing can send it to a worker.
        if self._bound:
            return getattr, (*self._bound, self._function.__name__)
        return self.__qualname__


def cached(
    ttl: Duration | None, *, client: Client[Any] | None = None, codec: Codec[Any] | None = None,
    stale_for: Duration = 0, lease: Duration | None = None, name: str | None = None,
    key: Callable[..., object] | None = None,
) -> Callable[[Callable[P, R]], Cached[P, R]]:
    """Caches a function's results by its arguments, computing each once for the whole host.

    `name` starts the keys. `key` takes the function's arguments, and returns what identifies them.
    """
    if callable(ttl):
        raise TypeError("@cached needs a TTL: write @cached(ttl=60), or ttl=None for never")
    terms = compute.terms_of(ttl, stale_for, lease)
    chosen = codec or (PLAIN if client is None or client._codec is BYTES else client._codec)

    def decorate(function: Callable[P, R]) -> Cached[P, R]:
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError("a coroutine or generator cannot be cached; cache a function it calls")
        return Cached(function, terms, client, chosen, KeyMaker(function, name, key))

    return decorate
