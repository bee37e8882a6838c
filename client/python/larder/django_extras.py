"""The methods that django-redis adds to Django's, with its arguments and its results."""

import math
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.utils.module_loading import import_string

from .django_base import Backend
from .django_lock import Lock
from .django_outdated import OUTAGE
from .django_patterns import KeyPattern
from .sessions import run_to_end


def _seconds(timeout: float | timedelta, unit: float) -> float:
    return timeout.total_seconds() if isinstance(timeout, timedelta) else float(timeout) * unit


def _seconds_until(when: float | datetime, unit: float) -> float:
    return (when.timestamp() if isinstance(when, datetime) else float(when) * unit) - time.time()


class DjangoRedisMethods(Backend):
    def __init__(self, location: Any, params: dict[str, Any]) -> None:
        super().__init__(location, params)
        reverse = params.get("REVERSE_KEY_FUNCTION")
        self._reverse_key = import_string(reverse) if isinstance(reverse, str) else reverse

    def ttl(self, key: Any, version: int | None = None) -> int | None:
        """The seconds left: None if the key never expires, and 0 if it is absent."""
        left = self.pttl(key, version)
        return None if left is None else (left + 500) // 1000

    def pttl(self, key: Any, version: int | None = None) -> int | None:
        key = self._key(key, version)
        run_to_end(self._blocking.before_reading([key]))
        left = self.client.ttl(key) or 0
        return None if left == math.inf else round(left * 1000)

    def persist(self, key: Any, version: int | None = None) -> bool:
        """Removes the TTL. False if the key is absent, or had none."""
        had_ttl = self.pttl(key, version) is not None
        return run_to_end(self._blocking.touch(self._key(key, version), None)) and had_ttl

    def expire(self, key: Any, timeout: float | timedelta, version: int | None = None) -> bool:
        return self._expire(key, _seconds(timeout, 1), version)

    def pexpire(self, key: Any, timeout: float | timedelta, version: int | None = None) -> bool:
        return self._expire(key, _seconds(timeout, 0.001), version)

    def expire_at(self, key: Any, when: float | datetime, version: int | None = None) -> bool:
        return self._expire(key, _seconds_until(when, 1), version)

    def pexpire_at(self, key: Any, when: float | datetime, version: int | None = None) -> bool:
        return self._expire(key, _seconds_until(when, 0.001), version)

    def lock(
        self, key: Any, version: int | None = None, timeout: float | None = None,
        sleep: float = 0.1, *, blocking: bool = True, blocking_timeout: float | None = None,
        thread_local: bool = True,
    ) -> Lock:
        return Lock(
            self._clients.for_locks, self._key(key, version), timeout=timeout, sleep=sleep,
            blocking=blocking, blocking_timeout=blocking_timeout, thread_local=thread_local,
        )

    def iter_keys(
        self, search: str, itersize: int | None = None, *, version: int | None = None
    ) -> Iterator[str]:
        """The keys that match a glob. One may come more than once."""
        pattern = self._pattern(search, version, None)
        reverse = self._reverse_key or pattern.original_key
        run_to_end(self._blocking.require_all_keys("iter_keys() or keys()"))
        for key in self.client.scan(pattern.glob):
            yield reverse(key.decode())

    def keys(self, search: str, version: int | None = None) -> list[str] | None:
        """None if an outage is ignored."""
        try:
            return list(dict.fromkeys(self.iter_keys(search, version=version)))
        except OUTAGE as error:
            self._ignore_or_raise(error)
            return None

    def delete_pattern(
        self, pattern: str, version: int | None = None, prefix: str | None = None, *,
        itersize: int | None = None,
    ) -> int | None:
        """Deletes the keys that match a glob, and counts them. None if an outage is ignored."""
        glob = self._pattern(pattern, version, prefix).glob
        run_to_end(self._blocking.refuse_copies("delete_pattern()"))
        # Unlike the client's method, this tells a dropped call from one that found no key.
        deleted: int | None = self.client._larder.call("_delete_matching", glob)
        return deleted

    def _expire(self, key: Any, seconds: float, version: int | None) -> bool:
        return run_to_end(self._blocking.touch(self._key(key, version), max(seconds, 0)))

    def _pattern(self, pattern: str, version: int | None, prefix: str | None) -> KeyPattern:
        if prefix is None:
            return KeyPattern(pattern, lambda key: self.make_key(key, version=version))
        chosen = self.version if version is None else version
        return KeyPattern(pattern, lambda key: self.key_func(key, prefix, chosen))

    def _ignore_or_raise(self, error: Exception) -> None:
        outage = self.client._larder.outage
        if outage is None:
            raise error
        outage.on_failure(error)
