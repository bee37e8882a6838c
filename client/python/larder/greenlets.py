"""The blocking client under gevent: a call that must wait lets the other greenlets run."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import gevent
import gevent.event
import gevent.hub
import gevent.monkey

from .connection import Connection
from .errors import Error, Incompatible
from .sessions import Lease, Session, Sessions, Waiter, run_to_end

_READABLE = 1


class _ThreadsSessions:
    """Closes them when their thread ends, since gevent never lets go of that thread's hub."""

    def __init__(self) -> None:
        self.all: weakref.WeakSet[Session] = weakref.WeakSet()

    def __del__(self) -> None:
        for session in list(self.all):
            session.close()


_in_thread = gevent.monkey.get_original("_thread", "_local")()
_waiting: set[object] = set()  # greenlets


class GreenletSession(Session):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        if not hasattr(_in_thread, "sessions"):
            _in_thread.sessions = _ThreadsSessions()
        _in_thread.sessions.all.add(self)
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
        current = gevent.getcurrent()
        self._count_waiting(1)
        try:
            _waiting.add(current)
            return waiter.get()
        finally:
            _waiting.discard(current)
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
        return getattr(self._open_blocking(), name)(*args)


def call(connection: Connection, name: str, args: tuple[Any, ...]) -> Any:
    session = _session_of(connection)
    if name == "_compute":
        return _compute(session, connection.place, *args)
    result = run_to_end(session.call(name, args))
    if name == "sync":
        failure, session.earlier_failure = session.earlier_failure, None
        if failure is not None:
            raise failure
        connection._sync_threads()
    return result


def _session_of(connection: Connection) -> GreenletSession:
    hub = id(gevent.get_hub())
    session: GreenletSession | None = connection.sessions.by_loop.get(hub)
    if session is None:
        session = connection.sessions.by_loop[hub] = GreenletSession(connection)
        try:
            connection._sync_threads()  # or the session's writes could overtake earlier posts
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
            return session._open_blocking()._compute(key, ttl_ms, stale_for_ms, lease_ms, produce)
        if data is not None:
            return data, False, None
        data = produce()
        return data, True, run_to_end(lease.fulfil(data, ttl_ms))


# Last, so that whoever finds it finds the whole module.
def is_among_greenlets(sessions: Sessions[GreenletSession]) -> bool:
    current = gevent.getcurrent()
    # A callback, a signal handler or a finalizer cannot switch away from the hub, nor from a
    # greenlet that is already on its way there.
    if isinstance(current, gevent.hub.Hub) or current in _waiting:
        return False
    if isinstance(current, gevent.Greenlet) or gevent.monkey.is_module_patched("socket"):
        return True
    # Once a thread has a session it keeps to it, so that its writes stay in order.
    return bool(sessions.by_loop) and id(gevent.get_hub()) in sessions.by_loop
