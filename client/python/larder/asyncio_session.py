"""A session that an asyncio loop watches."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from typing import Any

from ._core import Handle
from .compute import Terms
from .errors import Incompatible
from .sessions import Lease, Session, Waiter


class AsyncioSession(Session):
    def __init__(
        self, handle: Handle, loads: Callable[[bytes], Any], loop: asyncio.AbstractEventLoop
    ) -> None:
        super().__init__(handle, loads)
        self._handle = handle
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
        return await self._loop.run_in_executor(self._thread, getattr(self._handle, name), *args)

    async def compute(
        self, place: tuple[str, int], key: str | bytes, terms: Terms,
        produce: Callable[[], Coroutine[Any, Any, bytes]],
    ) -> tuple[bytes, bool, Exception | None]:
        """What Handle._compute() gives."""
        with Lease(self, place, key) as lease:
            try:
                data = await lease.get_or_take(terms.stale_for_ms, terms.lease_ms)
            except Incompatible:
                return await asyncio.to_thread(
                    self._handle._compute, key, *terms,
                    lambda: asyncio.run_coroutine_threadsafe(produce(), self._loop).result())
            if data is not None:
                return data, False, None
            data = await produce()
            return data, True, await lease.fulfil(data, terms.ttl_ms)
