"""Python's ways to say a time, as the C API's milliseconds."""

from datetime import datetime, timedelta

from ._core import DEADLINE, NO_TTL
from .errors import InvalidArgument

Duration = float | timedelta
Expiry = Duration | datetime | None

# Over 30 million years, and two of them still add up within 64 bits.
_MAX_SECONDS = 1e15


def milliseconds(duration: Duration, name: str) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)):
        raise TypeError(f"{name} must be seconds or a timedelta, not {type(duration).__name__}")
    if not 0 < seconds <= _MAX_SECONDS:
        raise InvalidArgument(f"{name} must be above zero and at most 1e15 s, not {duration!r}")
    return round(seconds * 1000) or 1


def time_and_flags(ttl: Expiry) -> tuple[int, int]:
    if ttl is None:
        return NO_TTL, 0
    if isinstance(ttl, datetime):
        return round(ttl.timestamp() * 1000), DEADLINE
    return milliseconds(ttl, "ttl"), 0
