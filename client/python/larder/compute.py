"""Computing a value once for the whole host."""

import time
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ._core import DEFAULT_LEASE_MS, NO_TTL, Handle
from .codecs import Codec
from .errors import NotStoredWarning
from .times import Duration, milliseconds

V = TypeVar("V")


class Terms(NamedTuple):
    ttl_ms: int
    stale_for_ms: int
    lease_ms: int


def terms_of(ttl: Duration | None, stale_for: Duration, lease: Duration | None) -> Terms:
    return Terms(
        NO_TTL if ttl is None else milliseconds(ttl, "ttl"),
        milliseconds(stale_for, "stale_for") if stale_for else 0,
        DEFAULT_LEASE_MS if lease is None else milliseconds(lease, "lease"),
    )


def get_or_compute(
    handle: Handle, key: str | bytes, terms: Terms, function: Callable[[], V], codec: Codec[V]
) -> V:
    data, deadline_ms = handle._get_with_deadline(key)
    if data is not None and deadline_ms - time.time() * 1000 > terms.stale_for_ms:
        return codec.loads(data)

    def produce() -> bytes:
        value = codec.dumps(function())
        return value.encode() if isinstance(value, str) else value

    data, problem = handle._compute(key, *terms, produce)
    if problem:
        reason = problem.decode(errors="replace")
        warnings.warn(f"a computed value was not cached: {reason}", NotStoredWarning, stacklevel=3)
    return codec.loads(data)
