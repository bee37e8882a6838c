"""An exception for each failure of the C API."""


class Error(Exception):
    """Any failure of Larder. The message gives the cause and the remedy."""


class OutOfMemory(Error):
    """maxmemory is reached, and the policy finds nothing to evict."""


class Unavailable(Error, ConnectionError):
    """The request was not applied, and never will be. It is safe to retry."""


class OutcomeUnknown(Error):
    """The request was queued, and then came a timeout or a crash. It may yet be applied."""


class InvalidArgument(Error, ValueError):
    """Nothing has changed."""


class NotInteger(Error, ValueError):
    """The value is not an integer, or the sum is past 64 bits."""


class TooLarge(Error, ValueError):
    """A key or a member is over 64 KiB, a value over 64 MiB, or a whole call over its limits."""


class PermissionDenied(Error, PermissionError):
    """The socket's mode keeps this user out, or it is the read-only socket."""


class Incompatible(Error):
    """This package and the daemon cannot talk. Upgrade the older one."""


class CommandFailed(Error):
    """A command or a script ended in an error. If a script raised, its earlier writes stand."""

    @property
    def code(self) -> str:
        """The message's first word, such as ERR."""
        return str(self).partition(" ")[0]


class WrongType(Error, TypeError):
    """The key holds another type, such as a hash for get(). Nothing has changed."""


class Closed(Error, ValueError):
    """The client was used after close()."""


class NotStoredWarning(RuntimeWarning):
    """A computed value was returned, but could not be cached."""


class OutageWarning(RuntimeWarning):
    """A client with fail_open has begun to do without the cache."""


class QueueFull(Error):
    """Never reaches the caller: a session's call waits for room."""


_CLOSED = 15
_BY_STATUS = {
    3: OutOfMemory, 4: Unavailable, 5: OutcomeUnknown, 7: InvalidArgument, 8: NotInteger,
    9: TooLarge, 10: PermissionDenied, 11: Incompatible, 13: CommandFailed, 14: WrongType,
    17: QueueFull,
}


def _make(status: int, message: bytes) -> Error:
    """Called by the extension."""
    if status == _CLOSED:
        return Closed("the client is closed; make a new one")
    return _BY_STATUS.get(status, Error)(message.decode(errors="replace"))
