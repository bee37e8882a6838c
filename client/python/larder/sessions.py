"""Waiting for the daemon without stopping an event loop, be it asyncio's or gevent's.

The logic is written once, as coroutines. Under gevent their waits block the greenlet instead of
suspending, so run_to_end() can drive them.
"""

from __future__ import annotations

import os
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

from . import _core
from ._core import Handle, Pending
from .arguments import Key
from .completions import Completion, result_of
from .errors import Error, Incompatible, OutcomeUnknown, QueueFull

if TYPE_CHECKING:
    from .connection import Connection

T = TypeVar("T")
S = TypeVar("S", bound="Session")

# A task that makes one request after another lets the others run at least this often.
_TURN_SECONDS = 0.001


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, and gives its result."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking call was suspended")


class Waiter(Protocol):
    def done(self) -> bool:
        """True also if whoever waited has given up."""

    def set_result(self, result: Any, /) -> None:
        """Wakes whoever waits."""


class Session(_core.Session):
    """One client's requests from one event loop. That loop keeps it alive, and calls collect()."""

    def __init__(self, connection: Connection) -> None:
        """It keeps no reference to the connection, which must close when its client is dropped."""
        super().__init__(connection)
        self._loads = connection.codec.loads
        self._open_again = connection.opener()
        self._blocking: Handle | None = None
        # By tag, whichever came first: the waiter or the completion. A call that a finalizer or a
        # signal handler makes can collect the completion of the call that it has interrupted.
        self._requests: dict[int, Waiter | Completion] = {}
        self._waiting_for_room: deque[Waiter] = deque()
        self.users = 0
        self._turn_ends: float | None = None  # None once the loop has had a round
        self._is_retired = False

    # ---- What an event loop provides ----

    def _make_waiter(self) -> Waiter:
        raise NotImplementedError

    def _wait(self, waiter: Any) -> Awaitable[Any]:
        raise NotImplementedError

    def _call_soon(self, function: Callable[[], None]) -> None:
        raise NotImplementedError

    def _call_soon_threadsafe(self, function: Callable[[], None]) -> None:
        raise NotImplementedError

    def _stop_watching(self) -> None:
        raise NotImplementedError

    async def _call_blocking(self, name: str, args: tuple[Any, ...]) -> Any:
        """For a daemon from before sessions."""
        raise NotImplementedError

    def _open_blocking(self) -> Handle:
        if self._blocking is None:
            self._blocking = self._open_again()
        return self._blocking

    # ---- Requests ----

    async def call(self, name: str, args: tuple[Any, ...], lease: Lease | None = None) -> Any:
        """What the extension's method of that name gives."""
        self.users += 1
        try:
            if self._blocking is not None and name == "sync":
                await self._call_blocking(name, args)
            try:
                result = getattr(self, name)(*args)
            except QueueFull:
                result = await self._start_when_there_is_room(name, args)
            if type(result) is not Pending:
                return result
            tag, number = result
            if lease is not None and lease.number == 0:
                lease.number = number
            if self.users == (1 if lease is None else 2):
                self._spin_briefly()
            if tag in self._requests:
                completion = self._requests.pop(tag)
            else:
                waiter = self._make_waiter()
                is_first = self._requests.setdefault(tag, waiter) is waiter
                completion = await self._wait(waiter) if is_first else self._requests.pop(tag)
            return result_of(name, args, cast("Completion", completion), self._loads)
        except Incompatible:
            if lease is not None:
                raise
            return await self._call_blocking(name, args)
        finally:
            self.leave()

    async def _start_when_there_is_room(self, name: str, args: tuple[Any, ...]) -> Any:
        """Each request ahead of it has a timeout, so this wait ends."""
        queue = self._waiting_for_room.append
        while True:
            waiter = self._make_waiter()
            queue(waiter)
            is_still_full = False
            try:
                await self._wait(waiter)
                return getattr(self, name)(*args)
            except QueueFull:
                queue, is_still_full = self._waiting_for_room.appendleft, True
            finally:
                if not waiter.done():
                    waiter.set_result(None)
                if not is_still_full:
                    self._offer_room()

    def _offer_room(self) -> None:
        """Wakes one caller that waits for room, which wakes the next in turn."""
        while self._waiting_for_room:
            waiter = self._waiting_for_room.popleft()
            if not waiter.done():
                return waiter.set_result(None)

    def _spin_briefly(self) -> None:
        """A lone request is often answered in less time than a round of the loop would take."""
        now, turn_ends = monotonic(), self._turn_ends
        if turn_ends is None:
            turn_ends = self._turn_ends = now + _TURN_SECONDS
            self._call_soon(self._end_turn)
        if now < turn_ends and self._spin():
            self.collect()

    def _end_turn(self) -> None:
        self._turn_ends = None

    def collect(self) -> None:
        while (completion := self._next()) is not None:
            self._complete(completion)
        self._offer_room()

    def _complete(self, completion: Completion) -> None:
        waiter = self._requests.setdefault(completion[0], completion)
        if not isinstance(waiter, tuple):
            del self._requests[completion[0]]
            if not waiter.done():
                waiter.set_result(completion)

    # ---- Ending ----

    def leave(self) -> None:
        self.users -= 1
        if self._is_retired:
            self._close_if_unused()

    def retire(self) -> None:
        """Closes it once the calls under way have finished."""
        self._is_retired = True
        self._call_soon_threadsafe(self._close_if_unused)

    def _close_if_unused(self) -> None:
        if self.users == 0:
            self._close()

    def _close(self) -> None:
        self._stop_watching()
        self.close()

    def _give_up_after_fork(self) -> None:
        self._close()
        for tag in list(self._requests):
            error = OutcomeUnknown("the process forked, and the parent gets this call's answer")
            self._complete((tag, 0, 0, error))
        self._offer_room()


class Sessions(Generic[S]):
    """A client's session for each event loop that has needed one."""

    _all: weakref.WeakSet[Sessions[Any]] = weakref.WeakSet()

    def __init__(self) -> None:
        # By the loop's id, which stays its own since the session refers to the loop.
        self.by_loop: weakref.WeakValueDictionary[int, S] = weakref.WeakValueDictionary()
        self._all.add(self)

    def close(self) -> None:
        for session in self._take_all():
            session.retire()

    __del__ = close

    def _take_all(self) -> list[S]:
        taken, self.by_loop = self.by_loop, type(self.by_loop)()
        return [session for each in taken.valuerefs() if (session := each()) is not None]

    @classmethod
    def _begin_child(cls) -> None:
        # Only if the child goes on running that loop: for now its poll set is the parent's.
        for sessions in list(cls._all):
            for session in sessions._take_all():
                session._call_soon_threadsafe(session._give_up_after_fork)


os.register_at_fork(after_in_child=Sessions._begin_child)

_innermost: ContextVar[Lease | None] = ContextVar("larder lease", default=None)


class Lease:
    """One task's turn to compute a value. Leaving its `with` block ends the turn, or the wait."""

    def __init__(self, session: Session, place: tuple[str, int], key: Key) -> None:
        self._session = session
        self._key = key.encode() if isinstance(key, str) else key
        self._place = place
        self.is_held = False
        self.number = 0

    def __enter__(self) -> Lease:
        self._session.users += 1
        self._outer = _innermost.get()
        _innermost.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_held = False
        if _innermost.get() is self:
            _innermost.set(self._outer)
        self._outer = None
        self._session._release(self.number)
        self._session.leave()

    async def get_or_take(self, stale_for_ms: int, lease_ms: int) -> bytes | None:
        """The value, or None if this task is to compute it."""
        outer = self._outer
        while outer is not None:
            # A computation that asks for its own key must not wait for itself.
            if outer.is_held and (outer._key, outer._place) == (self._key, self._place):
                return None
            outer = outer._outer
        data: bytes | None = await self._session.call(
            "_get_or_lease", (self._key, stale_for_ms, lease_ms), self)
        self.is_held = data is None
        return data

    async def fulfil(self, data: bytes, ttl_ms: int) -> Error | None:
        """Why the value could not be stored, if that was a failure."""
        try:
            if self.is_held:
                await self._session.call("_fulfil", (self.number, data, ttl_ms), self)
        except Error as error:
            return error
        return None
