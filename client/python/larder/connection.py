"""What is behind a client: an object of its own, so that no subclass's names get in its way."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._core import POST, Handle
from .codecs import BYTES, Codec
from .outages import FAILURES, RULES, Args, Outage, call_or_do_without
from .sessions import Sessions, run_to_end
from .times import Duration, milliseconds

C = TypeVar("C", bound="Connection")
Socket = str | os.PathLike[str] | None


class Options(NamedTuple):
    socket: Socket
    codec: Codec[Any] | None
    database: int
    timeout: Duration
    name: str | None
    lazy_connect: bool
    fail_open: bool


class Connection(Handle):
    """Its methods are the extension's. They block, and do not fail open."""

    heeds_gevent = False

    def __init__(self, options: Options) -> None:
        socket, codec, database, timeout, name, lazy_connect, fail_open = options
        if codec is not None and not (hasattr(codec, "dumps") and hasattr(codec, "loads")):
            raise TypeError("a codec needs dumps() and loads(): pass larder.TEXT, json or pickle")
        # A client that is to outlast an outage must also start during one.
        super().__init__(
            None if socket is None else os.fspath(socket), database,
            milliseconds(timeout, "timeout"), name, None if codec is None else codec.loads,
            lazy_connect or fail_open, fail_open, self.heeds_gevent,
        )
        self.codec: Codec[Any] = BYTES if codec is None else codec
        self.place = (self._socket(), database)
        self.options = options._replace(socket=self.place[0], lazy_connect=True)
        self.outage = Outage.at(self.place) if fail_open else None
        # Nobody would learn which key a failed post had left with its old value.
        self.post = 0 if fail_open else POST
        self.sessions: Sessions[Any] = Sessions()
        self._siblings: dict[tuple[type, bool], Connection] = {}
        self._is_closed = False

    def like(self, kind: type[C], fail_open: bool) -> C:
        """This connection, or another that has the same options and closes with it."""
        fail_open |= self.outage is not None
        if isinstance(self, kind) and fail_open == (self.outage is not None):
            return self
        sibling = self._siblings.get((kind, fail_open))
        if sibling is None:
            sibling = kind(self.options._replace(fail_open=fail_open))
            sibling = self._siblings.setdefault((kind, fail_open), sibling)
            if self._is_closed:
                sibling.close()
        assert isinstance(sibling, kind)
        return sibling

    def opener(self) -> Callable[[], Connection]:
        """A function that opens a blocking connection with these options."""
        return functools.partial(Connection, self.options)

    def close(self) -> None:
        self._is_closed = True
        super().close()
        self.sessions.close()
        for sibling in list(self._siblings.values()):
            sibling.close()

    def load(self, data: bytes | None) -> Any:
        return None if data is None else self.codec.loads(data)


class BlockingConnection(Connection):
    heeds_gevent = True

    def call(self, name: str, *args: Any) -> Any:
        """Makes the extension's call of that name, failing open if it is to."""
        method: Callable[..., Any] = getattr(self, name)
        outage, rule = self.outage, RULES.get(name)
        if outage is None or rule is None:
            return method(*args)
        if rule.writes or outage.dropped or self._is_down():
            return run_to_end(call_or_do_without(outage, self, self._call_unguarded, name, args))
        # A read on a healthy cache is spared the coroutine, which costs more than it does.
        try:
            return method(*args)
        except FAILURES as error:
            outage.on_failure(error)
            return rule.result(args)

    async def _call_unguarded(self, name: str, args: Args) -> Any:
        return getattr(self, name)(*args)

    # The extension calls these two, once the process has imported gevent.

    def is_among_greenlets(self) -> bool:
        # It is missing if a finalizer or a signal handler has interrupted that module's import.
        ask = getattr(_greenlets(), "is_among_greenlets", None)
        return ask is not None and bool(ask(self.sessions))

    def call_among_greenlets(self, name: str, *args: Any) -> Any:
        return _greenlets().call(self, name, args)


@functools.cache
def _greenlets() -> Any:
    return importlib.import_module(".greenlets", __package__)
