"""What is behind larder.aio.Client: a session for each loop, which that loop watches."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from typing import Any

from .compute import Terms
from .connection import Connection
from .errors import Incompatible
from .outages import RULES, Args, call_or_do_without
from .sessions import Lease, Session, Waiter

Produce = Callable[[], Coroutine[Any, Any, bytes]]
# As from Handle._compute().
Computed = tuple[bytes, bool, Exception | None]


class AsyncioSession(Session):
    def __init__(self, connection: Connection, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(connection)
        self._loop = loop
        self._descriptor: int | None = self.fileno()
        self._thread: ThreadPoolExecutor | None = None
        # In an empty context, or the loop would keep the first caller's for good.
        Context().run(loop.add_reader, self.fileno(), self.collect)

    def _make_waiter(self) -> Waiter:
        return self._loop.create_future()

    def _wait(self, waiter: Awaitable[Any]) -> Awaitable[Any]:
        return waiter

    def _call_soon(self, function: Callable[[], None]) -> None:
        self._loop.call_soon(function)

    def _call_soon_threadsafe(self, function: Callable[[], None]) -> None:
        # A loop that has closed has let go of the session, which then closes by itself.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def _stop_watching(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            self._loop.remove_reader(descriptor)

    async def _call_blocking(self, name: str, args: tuple[Any, ...]) -> Any:
        # Always the same thread, so that the writes stay in order.
        if self._thread is None:
            self._thread = ThreadPoolExecutor(1, "larder")
        method = getattr(self._open_blocking(), name)
        return await self._loop.run_in_executor(self._thread, method, *args)


class AsyncioConnection(Connection):
    def call(self, name: str, *args: Any) -> Coroutine[Any, Any, Any]:
        """Makes the extension's call of that name, failing open if it is to."""
        if self.outage is not None and name in RULES:
            return call_or_do_without(self.outage, self, self._call_unguarded, name, args)
        return self._call_unguarded(name, args)

    async def _call_unguarded(self, name: str, args: Args) -> Any:
        return await self._session().call(name, args)

    def _session(self) -> AsyncioSession:
        loop = asyncio.get_running_loop()
        session: AsyncioSession | None = self.sessions.by_loop.get(id(loop))
        if session is None:
            session = self.sessions.by_loop[id(loop)] = AsyncioSession(self, loop)
        return session

    async def compute(self, key: str | bytes, terms: Terms, produce: Produce) -> Computed:
        with Lease(self._session(), self.place, key) as lease:
            try:
                data = await lease.get_or_take(terms.stale_for_ms, terms.lease_ms)
            except Incompatible:
                return await self._compute_with_thread(lease, key, terms, produce)
            if data is not None:
                return data, False, None
            data = await produce()
            return data, True, await lease.fulfil(data, terms.ttl_ms)

    async def _compute_with_thread(
        self, lease: Lease, key: str | bytes, terms: Terms, produce: Produce
    ) -> Computed:
        """A daemon without sessions gives leases only to threads, so a thread holds this one."""
        turn: Future[None] = Future()
        value: Future[bytes] = Future()

        def wait_for_value() -> bytes:
            turn.set_result(None)
            return value.result()

        # Not from a pool, which the computations that this one waits for could use up.
        thread = ThreadPoolExecutor(1, "larder")
        done = asyncio.wrap_future(thread.submit(self._compute, key, *terms, wait_for_value))
        thread.shutdown(wait=False)
        try:
            either: list[asyncio.Future[Any]] = [done, asyncio.wrap_future(turn)]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not done.done():
                lease.is_held = True
                value.set_result(await produce())
            return await done
        finally:
            done.cancel()
            value.cancel()
