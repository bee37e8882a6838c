"""What the blocking client and the asyncio one have in common, beside their calls."""

import os
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from ._core import POST, Handle
from .codecs import BYTES, Codec
from .outages import Outage
from .times import Duration, milliseconds

V = TypeVar("V")
C = TypeVar("C", bound="BaseClient[Any]")
Socket = str | os.PathLike[str] | None


class BaseClient(Generic[V]):
    _outage: Outage | None

    def _open(
        self, handle: Handle, socket: Socket, codec: Codec[V] | None, database: int,
        timeout: Duration, name: str | None, lazy_connect: bool, fail_open: bool,
    ) -> None:
        if codec is not None and not (hasattr(codec, "dumps") and hasattr(codec, "loads")):
            raise TypeError("a codec needs dumps() and loads(): pass larder.TEXT, json or pickle")
        # A client that is to outlast an outage must also start during one.
        Handle.__init__(
            handle, None if socket is None else os.fspath(socket), database,
            milliseconds(timeout, "timeout"), name, None if codec is None else codec.loads,
            lazy_connect or fail_open, fail_open, isinstance(self, Handle),
        )
        self._codec: Codec[Any] = BYTES if codec is None else codec
        self._place = (handle._socket(), database)
        self._options = {"codec": codec, "database": database, "timeout": timeout, "name": name}
        self._outage = Outage.at(self._place) if fail_open else None
        # Nobody would learn which key a failed post had left with its old value.
        self._post = 0 if fail_open else POST
        self._siblings: dict[tuple[type, bool], BaseClient[V]] = {}
        self._is_closed = False

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client cannot be pickled or copied; open another one where it is needed")

    def _like(self, kind: type[C], fail_open: bool) -> C:
        """This client, or one that has its options and closes with it."""
        fail_open |= self._outage is not None
        if isinstance(self, kind) and fail_open == (self._outage is not None):
            return self
        sibling = self._siblings.get((kind, fail_open))
        if sibling is None:
            make: Callable[..., BaseClient[V]] = kind
            sibling = make(self._place[0], fail_open=fail_open, lazy_connect=True, **self._options)
            sibling = self._siblings.setdefault((kind, fail_open), sibling)
            if self._is_closed:
                sibling._close()
        assert isinstance(sibling, kind)
        return sibling

    def _close(self) -> None:
        self._is_closed = True
        for sibling in list(self._siblings.values()):
            sibling._close()

    def _load(self, data: bytes | None) -> V | None:
        return None if data is None else self._codec.loads(data)
