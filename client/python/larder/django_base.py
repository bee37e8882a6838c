"""What all the methods of the Django backend share: its settings, its clients and its keys."""

from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache

from . import aio
from .client import Client
from .django_operations import BlockingCalls, Operations
from .django_outdated import Outdated
from .django_settings import ClientSettings, client_settings, default_timeout


class Clients:
    """A process's clients for one set of settings. Each connects at its first use."""

    def __init__(self, settings: ClientSettings) -> None:
        socket, fail_open = settings.socket, settings.fail_open
        options: dict[str, Any] = {
            "database": settings.database, "timeout": settings.timeout, "name": settings.name
        }
        self.blocking: Client[bytes] = Client(
            socket, lazy_connect=True, fail_open=fail_open, **options
        )
        self.for_locks: Client[bytes] = (
            Client(socket, lazy_connect=True, **options) if fail_open else self.blocking
        )
        self.asynchronous: aio.Client[bytes] = aio.Client(socket, fail_open=fail_open, **options)
        self.outdated = Outdated()
        self.blocking_operations = Operations(BlockingCalls(self.blocking), settings, self.outdated)
        self.async_operations = Operations(self.asynchronous, settings, self.outdated)


# Django makes a backend for each thread or task. They share these.
_clients: dict[ClientSettings, Clients] = {}


def _clients_for(settings: ClientSettings) -> Clients:
    if settings not in _clients:
        _clients.setdefault(settings, Clients(settings))
    return _clients[settings]


class Backend(BaseCache):  # type: ignore[misc]
    def __init__(self, location: Any, params: dict[str, Any]) -> None:
        self._clients = _clients_for(client_settings(location, params.get("OPTIONS")))
        super().__init__({**params, "OPTIONS": {}})
        self.default_timeout = default_timeout(params)
        self.client = self._clients.blocking
        self.async_client = self._clients.asynchronous
        self._blocking = self._clients.blocking_operations
        self._async = self._clients.async_operations

    def get_backend_timeout(self, timeout: Any = DEFAULT_TIMEOUT) -> float | None:
        """Seconds from now: None is never, and 0 is at once."""
        if timeout is DEFAULT_TIMEOUT:
            timeout = self.default_timeout
        return None if timeout is None else max(float(timeout), 0)

    def _key(self, key: Any, version: int | None) -> str:
        made: str = self.make_key(key, version=version)
        self.validate_key(made)
        return made
