"""A Django cache backend: "BACKEND": "larder.django.LarderCache"."""

import pickle
from collections.abc import Iterable, Mapping
from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache
from django.core.exceptions import ImproperlyConfigured

from .client import Client
from .errors import NotInteger, Unavailable

_OPTIONS = ("database", "timeout", "name")
# Django's own, which larderd's maxmemory replaces.
_IGNORED_OPTIONS = ("max_entries", "cull_frequency")
_MAX_INCR_TRIES = 1000

# Django makes a backend for each thread or task. They share these.
_clients: dict[tuple[Any, ...], Client[bytes]] = {}


def _dumps(value: Any) -> bytes:
    # Integers are text, so that the daemon can add to them. A bool is not one.
    if type(value) is int and value.bit_length() < 64:
        return b"%d" % value
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _loads(data: bytes) -> Any:
    return pickle.loads(data) if data.startswith(pickle.PROTO) else int(data)


class LarderCache(BaseCache):  # type: ignore[misc]
    """LOCATION is the socket. close() is inherited, and does nothing."""

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        super().__init__(params)
        given = {name.lower(): value for name, value in params.get("OPTIONS", {}).items()}
        if unknown := given.keys() - {*_OPTIONS, *_IGNORED_OPTIONS}:
            raise ImproperlyConfigured(f"Larder's OPTIONS are {_OPTIONS}, not {sorted(unknown)}")
        options = {name: given[name] for name in _OPTIONS if name in given}
        identity = (location, *options.items())
        if identity not in _clients:
            _clients.setdefault(identity, Client(location or None, lazy_connect=True, **options))
        self.client = _clients[identity]
        self._database = options.get("database", 0)

    def _key(self, key: Any, version: int | None) -> str:
        made: str = self.make_key(key, version=version)
        self.validate_key(made)
        return made

    def get_backend_timeout(self, timeout: Any = DEFAULT_TIMEOUT) -> float | None:
        """Seconds from now: None is never, and 0 is at once."""
        if timeout is DEFAULT_TIMEOUT:
            timeout = self.default_timeout
        return None if timeout is None else max(float(timeout), 0)

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        data = self.client.get(self._key(key, version))
        return default if data is None else _loads(data)

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        asked = {self._key(key, version): key for key in keys}
        return {asked[key]: _loads(data) for key, data in self.client.get_many(asked).items()}

    def has_key(self, key: Any, version: int | None = None) -> bool:
        return self.client.exists(self._key(key, version))

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        key, data, ttl = self._key(key, version), _dumps(value), self.get_backend_timeout(timeout)
        if ttl == 0:
            self.client.delete(key)
        else:
            self.client.set(key, data, ttl)

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key, data, ttl = self._key(key, version), _dumps(value), self.get_backend_timeout(timeout)
        if ttl == 0:
            return not self.client.exists(key)
        return self.client.set(key, data, ttl, if_absent=True)

    def set_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        items = {self._key(key, version): _dumps(value) for key, value in data.items()}
        ttl = self.get_backend_timeout(timeout)
        if ttl == 0:
            self.client.delete_many(items)
        elif items:
            self.client.set_many(items, ttl)
        return []

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        key, ttl = self._key(key, version), self.get_backend_timeout(timeout)
        return self.client.delete(key) if ttl == 0 else self.client.expire(key, ttl)

    def delete(self, key: Any, version: int | None = None) -> bool:
        return self.client.delete(self._key(key, version))

    def incr(self, key: Any, delta: Any = 1, version: int | None = None) -> Any:
        made = self._key(key, version)
        try:
            if isinstance(delta, int):
                try:
                    return self.client.incr(made, delta, if_present=True)
                except NotInteger:
                    pass
            return self._add_in_python(made, delta)
        except KeyError:
            raise ValueError(f"Key {key!r} not found") from None

    def _add_in_python(self, key: str, delta: Any) -> Any:
        """For floats, and integers past 64 bits. It is atomic too."""
        for _ in range(_MAX_INCR_TRIES):
            old = self.client.get(key)
            if old is None:
                raise KeyError(key)
            total = _loads(old) + delta
            if self.client.set(key, _dumps(total), if_equal=old, keep_ttl=True):
                return total
        raise Unavailable(f"others kept changing {key!r}, and nothing was added; try again")

    def clear(self) -> None:
        # Dropping the copies would look like success, and the next read would fetch each key again.
        upstream = self.client.info("upstream").get(f"upstream_db{self._database:d}")
        if upstream is not None and "mode=transparent" not in upstream.split(","):
            raise ImproperlyConfigured(
                f"clear() cannot empty database {self._database}, which holds copies of an "
                'upstream\'s keys; set mode = "transparent" in its [[upstream]] to empty the '
                f"upstream's database, or run larder-cli -n {self._database} dropcopies to drop "
                "only this host's copies"
            )
        self.client.clear()
