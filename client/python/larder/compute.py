"""Computing a value once for the whole host."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ._core import DEFAULT_LEASE_MS, IF_EQUAL, NO_TTL, Handle
from .codecs import Codec
from .errors import NotStoredWarning, OutOfMemory
from .outages import COMPUTE, FAILURES, Outage
from .times import Duration, milliseconds

if TYPE_CHECKING:
    from .asyncio_connection import AsyncioConnection
    from .connection import BlockingConnection

V = TypeVar("V")

# A value that cannot be decoded is deleted, and computed again. If processes of another release
# keep putting theirs back, the caller computes one for itself alone after this many tries.
_MAX_TRIES = 3
# A caller that gets the lease later than this has waited for another, whose value was not stored.
_WAITED_SECONDS = 0.01


class _GiveUpLease(OutOfMemory):
    """While values cannot be stored, keeping the lease would make callers compute one by one."""


class Terms(NamedTuple):
    ttl_ms: int
    stale_for_ms: int
    lease_ms: int


def terms_of(ttl: Duration | None, stale_for: Duration, lease: Duration | None) -> Terms:
    return Terms(
        NO_TTL if ttl is None else milliseconds(ttl, "ttl"),
        milliseconds(stale_for, "stale_for") if stale_for else 0,
        DEFAULT_LEASE_MS if lease is None else milliseconds(lease, "lease"),
    )


class _Computation:
    """One call that has not found a fresh value."""

    def __init__(
        self, outage: Outage | None, function: Callable[[], Any], codec: Codec[Any]
    ) -> None:
        self._outage = outage
        self._function = function
        self._codec = codec
        self._has_begun = False
        self._asked_at = time.monotonic()

    def _begin(self) -> None:
        if self._outage is not None and self._outage.is_under_way():
            if time.monotonic() - self._asked_at > _WAITED_SECONDS:
                raise _GiveUpLease
        self._has_begun = True

    def produce(self) -> bytes:
        self._begin()
        return self._encode(self._function())

    async def produce_async(self) -> bytes:
        self._begin()
        value = self._function()
        return self._encode(await value if inspect.isawaitable(value) else value)

    def _encode(self, value: object) -> bytes:
        data = self._codec.dumps(value)
        return data.encode() if isinstance(data, str) else data

    def check(self, handle: Handle, key: str | bytes) -> None:
        if self._outage is not None:
            self._outage.check(handle, COMPUTE, (key,))

    def does_without(self, error: Exception) -> bool:
        """An error of the function's own is never the cache's, whatever its type."""
        if self._outage is None or self._has_begun:
            return False
        if not isinstance(error, _GiveUpLease):
            self._outage.on_failure(error)
        return True

    def on_stored(self, error: Exception | None) -> None:
        if self._outage is not None and isinstance(error, FAILURES):
            self._outage.on_failure(error)
        elif error is not None:
            warnings.warn(f"a computed value was not cached: {error}", NotStoredWarning, 4)
        elif self._outage is not None:
            self._outage.on_write()


def get_or_compute(
    connection: BlockingConnection, key: str | bytes, terms: Terms, function: Callable[[], V],
    codec: Codec[V],
) -> V:
    tries = _MAX_TRIES
    while tries:
        if connection.outage is None:
            data = connection._get_if_fresh(key, terms.stale_for_ms)
        else:
            data = connection.call("_get_if_fresh", key, terms.stale_for_ms)
        if data is None:
            computation = _Computation(connection.outage, function, codec)
            try:
                computation.check(connection, key)
                data, is_own, problem = connection._compute(key, *terms, computation.produce)
            except FAILURES as error:
                if computation.does_without(error):
                    break
                raise
            if is_own:
                computation.on_stored(problem)
                return codec.loads(data)
        try:
            return codec.loads(data)
        except Exception:
            tries -= 1
        connection.call("_delete", key, IF_EQUAL, data)
    return codec.loads(_Computation(None, function, codec).produce())


async def get_or_compute_async(
    connection: AsyncioConnection, key: str | bytes, terms: Terms,
    function: Callable[[], Any], codec: Codec[V],
) -> V:
    """The same steps. The function may give an awaitable."""
    tries = _MAX_TRIES
    while tries:
        if connection.outage is None:
            data = connection._get_if_fresh(key, terms.stale_for_ms)
        else:
            data = await connection.call("_get_if_fresh", key, terms.stale_for_ms)
        if data is None:
            computation = _Computation(connection.outage, function, codec)
            try:
                computation.check(connection, key)
                data, is_own, problem = await connection.compute(
                    key, terms, computation.produce_async)
            except FAILURES as error:
                if computation.does_without(error):
                    break
                raise
            if is_own:
                computation.on_stored(problem)
                return codec.loads(data)
        try:
            return codec.loads(data)
        except Exception:
            tries -= 1
        await connection.call("_delete", key, IF_EQUAL, data)
    return codec.loads(await _Computation(None, function, codec).produce_async())
