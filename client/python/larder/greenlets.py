"""The blocking client under gevent: a call that must wait lets the other greenlets run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gevent
import gevent.event
import gevent.hub
import gevent.monkey

from ._core import Handle
from .errors import Error, Incompatible
from .sessions import Lease, Session, Sessions, Waiter, run_to_end
from .times import milliseconds

if TYPE_CHECKING:
    from .client import Client

_READABLE = 1


class GreenletSession(Session):
    def __init__(self, client: Client[Any]) -> None:
        super().__init__(client, client._codec.loads)
        options: Any = client._options
        self._blocking_options = (
            *client._place, milliseconds(options["timeout"], "timeout"), options["name"],
            self._loads, True, client._outage is not None, False,
        )
        self._blocking: Handle | None = None
        self.earlier_failure: Error | None = None
        self._hub = gevent.get_hub()
        # Unless somebody waits for it, it must not keep the hub from finding that all is done.
        self._watcher = self._hub.loop.io(self.fileno(), _READABLE, ref=False)
        self._watcher.start(self.collect)
        self._waiting = 0

    def _make_waiter(self) -> Waiter:
        waiter: Waiter = gevent.event.AsyncResult()
        return waiter

    async def _wait(self, waiter: Any) -> Any:
        self._count_waiting(1)
        try:
            return waiter.get()
        finally:
            self._count_waiting(-1)

    def _count_waiting(self, change: int) -> None:
        self._waiting += change
        if self._watcher is not None:
            self._watcher.ref = self._waiting != 0

    def _call_soon(self, function: Callable[[], None]) -> None:
        self._hub.loop.run_callback(function)

    def _call_soon_threadsafe(self, function: Callable[[], None]) -> None:
        if self._hub.loop is not None:
            self._hub.loop.run_callback_threadsafe(function)

    def _stop_watching(self) -> None:
        if self._watcher is not None:
            self._watcher.stop()
            self._watcher.close()
            self._watcher = None

    async def _call_blocking(self, name: str, args: tuple[Any, ...]) -> Any:
        return getattr(self.open_blocking(), name)(*args)

    def open_blocking(self) -> Handle:
        if self._blocking is None:
            self._blocking = Handle(*self._blocking_options)
        return self._blocking


def is_among_greenlets(sessions: Sessions[GreenletSession]) -> bool:
    current = gevent.getcurrent()
    if isinstance(current, gevent.hub.Hub):
        return False  # a callback or a signal handler, which has nothing to switch to
    if isinstance(current, gevent.Greenlet) or gevent.monkey.is_module_patched("socket"):
        return True
    # Once a thread has a session it keeps to it, so that its writes stay in order.
    return bool(sessions.by_loop) and id(gevent.get_hub()) in sessions.by_loop


def call(client: Client[Any], name: str, args: tuple[Any, ...]) -> Any:
    session = _session_of(client)
    if name == "_compute":
        return _compute(session, client._place, *args)
    result = run_to_end(session.call(name, args))
    if name == "sync":
        failure, session.earlier_failure = session.earlier_failure, None
        if failure is not None:
            raise failure
        client._sync_threads()
    return result


def _session_of(client: Client[Any]) -> GreenletSession:
    hub = id(gevent.get_hub())
    session = client._sessions.by_loop.get(hub)
    if session is None:
        session = client._sessions.by_loop[hub] = GreenletSession(client)
        try:
            client._sync_threads()  # or the session's writes could overtake earlier posts
        except Error as error:
            session.earlier_failure = error
    return session


def _compute(
    session: GreenletSession, place: tuple[str, int], key: str | bytes, ttl_ms: int,
    stale_for_ms: int, lease_ms: int, produce: Callable[[], bytes],
) -> tuple[bytes, bool, Exception | None]:
    with Lease(session, place, key) as lease:
        try:
            data = run_to_end(lease.get_or_take(stale_for_ms, lease_ms))
        except Incompatible:
            return session.open_blocking()._compute(key, ttl_ms, stale_for_ms, lease_ms, produce)
        if data is not None:
            return data, False, None
        data = produce()
        return data, True, run_to_end(lease.fulfil(data, ttl_ms))
