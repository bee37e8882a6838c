"""Client of Larder, a cache shared by all the processes of one Linux host."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import VERSION as __version__
from .client import Client
from .codecs import TEXT, Codec
from .decorator import AsyncCached, Cached, cached
from .errors import (
    Closed, CommandFailed, Error, Incompatible, InvalidArgument, NotInteger, NotStoredWarning,
    OutageWarning, OutcomeUnknown, OutOfMemory, PermissionDenied, TooLarge, Unavailable, WrongType,
)

__all__ = [
    "TEXT", "AsyncCached", "Cached", "Client", "Closed", "Codec", "CommandFailed", "Error",
    "Incompatible", "InvalidArgument", "NotInteger", "NotStoredWarning", "OutOfMemory",
    "OutageWarning", "OutcomeUnknown", "PermissionDenied", "TooLarge", "Unavailable", "WrongType",
    "__version__", "cached",
]

if TYPE_CHECKING:
    from . import aio  # noqa: F401
else:

    def __getattr__(name: str) -> object:
        # Importing asyncio takes longer than all the rest, so it waits until it is wanted.
        if name == "aio":
            return import_module(".aio", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
