"""Computing a value once for the whole host."""

import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, TypeVar

from ._core import DEFAULT_LEASE_MS, NO_TTL, Handle
from .codecs import Codec
from .errors import NotStoredWarning
from .times import Duration, milliseconds

V = TypeVar("V")
Produce = Callable[[], bytes]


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


def _ctrl_c_raises_here() -> bool:
    return (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )


def _interruptibly(call: Callable[[Produce], V], produce: Produce) -> V:
    """Makes the call, which no signal can end, in another thread. produce() runs in this one."""
    woken = threading.Event()
    produced: Future[bytes] = Future()
    finished: Future[V] = Future()

    def ask_for_value() -> bytes:
        woken.set()
        return produced.result()

    def wait() -> None:
        try:
            finished.set_result(call(ask_for_value))
        except Exception as error:
            finished.set_exception(error)
        woken.set()

    try:
        threading.Thread(target=wait, name="larder-wait", daemon=True).start()
        woken.wait()
        if not finished.done():
            produced.set_result(produce())
        return finished.result()
    finally:
        # If there is no value, the other thread gives up the lease, now or when it gets it.
        produced.cancel()


def get_or_compute(
    handle: Handle, key: str | bytes, terms: Terms, function: Callable[[], V], codec: Codec[V]
) -> V:
    data, deadline_ms = handle._get_with_deadline(key)
    if data is not None and deadline_ms - time.time() * 1000 > terms.stale_for_ms:
        return codec.loads(data)

    def produce() -> bytes:
        value = codec.dumps(function())
        return value.encode() if isinstance(value, str) else value

    call = partial(handle._compute, key, *terms)
    # A caller that has an old value does not wait for anybody.
    if data is None and _ctrl_c_raises_here():
        data, problem = _interruptibly(call, produce)
    else:
        data, problem = call(produce)
    if problem:
        reason = problem.decode(errors="replace")
        warnings.warn(f"a computed value was not cached: {reason}", NotStoredWarning, stacklevel=3)
    return codec.loads(data)
