"""The lock of the Django backend, which follows redis-py's, as django-redis's does."""

import math
import os
import threading
import time
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from .client import Client
from .django_values import encode
from .errors import Error, OutcomeUnknown

# Code that was written for django-redis catches redis-py's exceptions.
try:
    from redis.exceptions import LockError as _LockError
    from redis.exceptions import LockNotOwnedError as _LockNotOwnedError
except ImportError:
    _LockError = _LockNotOwnedError = ValueError


class LockError(Error, _LockError):  # type: ignore[misc]
    """The lock was not acquired in time, or was used without being acquired."""


class LockNotOwnedError(LockError, _LockNotOwnedError):  # type: ignore[misc]
    """The lock was acquired, but has since expired or been deleted."""


class Lock:
    """A key that holds its owner's token. Every change to it is conditional on that token.

    The client must not be one that fails open, which would report an outage as a taken lock.
    """

    def __init__(
        self, client: Client[bytes], name: str, *, timeout: float | None, sleep: float,
        blocking: bool, blocking_timeout: float | None, thread_local: bool,
    ) -> None:
        self.name = name
        self.timeout = timeout
        self.sleep = sleep
        self.blocking = blocking
        self.blocking_timeout = blocking_timeout
        self._client = client
        self._owner: Any = threading.local() if thread_local else SimpleNamespace()

    def __enter__(self) -> "Lock":
        if not self.acquire():
            raise LockError(
                f"the lock {self.name!r} is held by another; try later, or raise blocking_timeout"
            )
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def acquire(
        self, *, sleep: float | None = None, blocking: bool | None = None,
        blocking_timeout: float | None = None, token: str | bytes | None = None,
    ) -> bool:
        """False if another holds the lock. An argument that is None takes the lock's value."""
        sleep = self.sleep if sleep is None else sleep
        blocking = self.blocking if blocking is None else blocking
        limit = self.blocking_timeout if blocking_timeout is None else blocking_timeout
        start = time.monotonic()
        while not self._try_to_acquire(token):
            if not blocking or (limit is not None and time.monotonic() + sleep > start + limit):
                return False
            time.sleep(sleep)
        return True

    def release(self) -> None:
        token = self._require_token("release")
        # Forgotten first: with thread_local=False, the next owner may use this same object.
        self._owner.token = None
        try:
            was_owned = self._client.delete(self.name, if_equal=token)
        except Error:
            self._owner.token = self._token() or token  # so that the caller can try again
            raise
        if not was_owned:
            raise self._not_owned("release")

    def extend(self, additional_time: float, replace_ttl: bool = False) -> bool:
        """Adds seconds to the time left, or with replace_ttl makes them the time left."""
        token = self._require_token("extend")
        if not self.timeout:
            raise LockError(f"cannot extend the lock {self.name!r}; make it with a timeout")
        left = 0 if replace_ttl else self._client.ttl(self.name)
        if left is None or left == math.inf:
            raise self._not_owned("extend")
        if not self._client.set(self.name, token, left + additional_time, if_equal=token):
            raise self._not_owned("extend")
        return True

    def reacquire(self) -> bool:
        """Gives the lock its whole timeout again."""
        return self.extend(self.timeout or 0, replace_ttl=True)

    def locked(self) -> bool:
        """Whether anyone holds the lock."""
        return self._client.exists(self.name)

    def owned(self) -> bool:
        token = self._token()
        return token is not None and self._client.get(self.name) == token

    def _try_to_acquire(self, chosen: str | bytes | None) -> bool:
        # Encoded as a value is, or get_or_set() on the lock's key would replace it as undecodable.
        token = encode(chosen.encode() if isinstance(chosen, str) else chosen or os.urandom(16))
        try:
            if not self._client.set(self.name, token, self.timeout or None, if_absent=True):
                return False
        except OutcomeUnknown:
            # The daemon may yet grant the lock, and nobody would release it. A token that the
            # caller chose may also be that of the present owner, so it is left alone.
            if not chosen:
                with suppress(Error):
                    self._client.delete(self.name, if_equal=token, post=True)
            raise
        self._owner.token = token
        return True

    def _token(self) -> bytes | None:
        return getattr(self._owner, "token", None)

    def _require_token(self, action: str) -> bytes:
        token = self._token()
        if token is None:
            raise LockError(
                f"cannot {action} the lock {self.name!r}; acquire it first, with this object and, "
                "unless thread_local is False, in this thread"
            )
        return token

    def _not_owned(self, action: str) -> LockNotOwnedError:
        return LockNotOwnedError(
            f"cannot {action} the lock {self.name!r}, which has expired, or was deleted or "
            "evicted; give it a timeout that is longer than the work"
        )
