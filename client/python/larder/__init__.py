"""Client of Larder, a cache shared by all the processes of one Linux host."""

from ._core import VERSION as __version__
from .client import Client
from .codecs import TEXT, Codec
from .decorator import Cached, cached
from .errors import (
    Closed, CommandFailed, Error, Incompatible, InvalidArgument, NotInteger, NotStoredWarning,
    OutcomeUnknown, OutOfMemory, PermissionDenied, TooLarge, Unavailable, WrongType,
)

__all__ = [
    "TEXT", "Cached", "Client", "Closed", "Codec", "CommandFailed", "Error", "Incompatible",
    "InvalidArgument", "NotInteger", "NotStoredWarning", "OutOfMemory", "OutcomeUnknown",
    "PermissionDenied", "TooLarge", "Unavailable", "WrongType", "__version__", "cached",
]
