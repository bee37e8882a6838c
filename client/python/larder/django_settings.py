"""Reads an entry of Django's CACHES, which may have been written for another backend.

A setting either keeps the meaning that it has there, or raises ImproperlyConfigured. No message
repeats a URL or the value of a refused option, since either may hold a password.
"""

import math
import os
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

Option = tuple[str, Any]


class ClientSettings(NamedTuple):
    socket: str | None = None
    database: int = 0
    timeout: float = 1
    name: str | None = None
    fail_open: bool = False


def _refuse(problem: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"CACHES, for larder.django.LarderCache: {problem}")


def _number(value: Any) -> float:
    """NaN if it is not one, which is inside no range."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _database(name: str, value: Any) -> int:
    if (number := _number(value)) not in range(16):
        raise _refuse(f"{name} must be a number from 0 to 15, not {value!r}")
    return int(number)


def _seconds(name: str, value: Any) -> float:
    if not 0 < (seconds := _number(value)) <= 86400:
        raise _refuse(f"{name} must be seconds, above 0 and at most a day, not {value!r}")
    return seconds


def _text(name: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise _refuse(f"{name} must be a string, not {value!r}")
    return value


def _switch(name: str, value: Any) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "1", "yes", "on"):
        return True
    if word in ("false", "0", "no", "off", "none", ""):
        return False
    raise _refuse(f"{name} must be True or False, not {value!r}")


# Each option's field of ClientSettings, and its reader. The connect timeout is only checked.
_READ: dict[str, tuple[str, Callable[[str, Any], Any]]] = {
    "database": ("database", _database),
    "db": ("database", _database),
    "timeout": ("timeout", _seconds),
    "socket_timeout": ("timeout", _seconds),
    "connect_timeout": ("connect_timeout", _seconds),
    "socket_connect_timeout": ("connect_timeout", _seconds),
    "name": ("name", _text),
    "client_name": ("name", _text),
    "ignore_exceptions": ("fail_open", _switch),
    "ignore_exc": ("fail_open", _switch),
    "fail_open": ("fail_open", _switch),
}

# The daemon's maxmemory replaces the first two. The others tune connections, and change no answer.
_IGNORED = {
    "max_entries", "cull_frequency", "close_connection", "health_check_interval", "max_connections",
    "max_pool_size", "no_delay", "parser_class", "socket_keepalive", "use_pooling",
}

_NO_LOGIN = "the socket's mode and group decide who may connect"
_PICKLED = "values are stored as plain pickles of the highest protocol"
_NO_REDIS_CLIENT = "no Redis client is used, and one daemon holds every key"

# The values that ask for what this backend does anyway, and the reason that no other can work.
_FIXED: dict[str, tuple[tuple[str, ...], str]] = {
    "username": ((), _NO_LOGIN),
    "password": ((), _NO_LOGIN),
    "serializer": (
        ("django_redis.serializers.pickle.PickleSerializer",
         "django.core.cache.backends.redis.RedisSerializer"),
        _PICKLED,
    ),
    "serde": ((), _PICKLED),
    "compressor": (("django_redis.compressors.identity.IdentityCompressor",), _PICKLED),
    "pickle_version": (("-1", str(pickle.HIGHEST_PROTOCOL)), _PICKLED),
    "client_class": (
        ("django_redis.client.DefaultClient", "django_redis.client.default.DefaultClient"),
        _NO_REDIS_CLIENT,
    ),
    "pool_class": (("redis.ConnectionPool", "redis.connection.ConnectionPool"), _NO_REDIS_CLIENT),
    "sentinels": ((), "name the Sentinels in the url of an [[upstream]] of larderd"),
    "key_prefix": ((), "set KEY_PREFIX beside OPTIONS"),
}
_FIXED["connection_pool_class"] = _FIXED["pool_class"]


def _check_fixed(name: str, value: Any) -> None:
    accepted, reason = _FIXED[name.lower()]
    if isinstance(value, type):
        value = f"{value.__module__}.{value.__qualname__}"
    if value is not None and str(value) not in ("", *accepted):
        raise _refuse(f"remove the option {name}: {reason}")


def _options_of(options: Any, name: str = "OPTIONS") -> Iterator[Option]:
    if options is not None and not isinstance(options, Mapping):
        raise _refuse(f"{name} must be a dict, not a {type(options).__name__}")
    for key, value in (options or {}).items():
        # django-redis gives these to its connections, so they may name a database or a password.
        if str(key).lower() == "connection_pool_kwargs":
            yield from _options_of(value, key)
        else:
            yield str(key), value


def _fields_of(options: list[Option]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    given_as: dict[str, str] = {}
    for name, value in options:
        if name.lower() in _READ:
            field, read = _READ[name.lower()]
            value = read(name, value)
            if fields.setdefault(field, value) != value:
                raise _refuse(
                    f"{given_as[field]} is {fields[field]!r}, but {name} is {value!r}; "
                    "keep one of them, in LOCATION or in OPTIONS"
                )
            given_as[field] = name
        elif name.lower() in _FIXED:
            _check_fixed(name, value)
        elif name.lower() not in _IGNORED:
            raise _refuse(
                f"remove the option {name}, which is not supported; "
                "Larder's own are database, timeout, name and IGNORE_EXCEPTIONS"
            )
    if fields.pop("connect_timeout", None) and "timeout" not in fields:
        raise _refuse(
            f"{given_as['connect_timeout']} has no effect alone; "
            'set the option "timeout", which limits the whole call'
        )
    return fields


# A path may hold a comma or a semicolon, so one separates servers only if another follows it.
_SEPARATOR = re.compile(r"\s*[;,]\s*(?=/|unix:|[\w+]+://|[\w.-]+:\d|$)")
_NETWORK_ADDRESS = re.compile(r"^[\w+]+://|:\d+(/\d+)?$|^[\d.]+$|^localhost$")


def _only_server(location: Any) -> str:
    servers: set[str] = set()
    for each in location if isinstance(location, (list, tuple, set)) else [location or ""]:
        if not isinstance(each, (str, bytes, os.PathLike)):
            raise _refuse(f"LOCATION must be the socket's path, not a {type(each).__name__}")
        text = os.fsdecode(each)
        servers.update([text] if _is_socket(text) else _SEPARATOR.split(text.strip()))
    servers.discard("")
    if len(servers) > 1:
        raise _refuse(
            f"LOCATION names {len(servers)} servers; give only the socket of this host's larderd, "
            "which can keep copies of a shared Redis if it has an [[upstream]]"
        )
    return servers.pop() if servers else ""


def _is_socket(path: str) -> bool:
    return os.path.exists(path) and Path(path).is_socket()


def _socket_and_options(server: str) -> tuple[str | None, list[Option]]:
    if not server or _is_socket(server):
        return server or None, []
    path, _, query = server.partition("?")
    if path.lower().startswith("unix://"):
        before_path, slash, rest = path[len("unix://"):].partition("/")
        if "@" in path and before_path not in ("", "@", ":@"):
            raise _refuse(f"remove the user and the password from LOCATION: {_NO_LOGIN}")
        if before_path.strip(":@") or not rest:
            raise _refuse("a URL in LOCATION needs an absolute path, as in unix:///run/larder.sock")
        path = unquote(slash + rest)
    elif path.lower().startswith("unix:"):
        path = path[len("unix:"):]
    elif _NETWORK_ADDRESS.search(path):
        raise _refuse(
            "LOCATION is a network address; give the path of larderd's socket, or leave it out "
            "for the default one. To keep using that server, make it an [[upstream]] of larderd"
        )
    elif "/" not in path and not path.endswith((".sock", ".socket")) and not _is_socket(path):
        # Django's other backends take a host, a table or a mere label here.
        raise _refuse(
            "LOCATION is a name, and no socket has it; give the path of larderd's socket, with "
            "./ before a relative one, or leave it out for the default one"
        )
    if not path or os.path.isdir(path):
        raise _refuse(f"LOCATION must be the path of larderd's socket, not the folder {path!r}")
    return path, list(parse_qsl(query, keep_blank_values=True))


def _ignores_exceptions_by_default() -> bool:
    name = "DJANGO_REDIS_IGNORE_EXCEPTIONS"
    # A backend can be made by a program that has no settings.
    has_settings = settings.configured or os.environ.get("DJANGO_SETTINGS_MODULE")
    return _switch(name, getattr(settings, name, False)) if has_settings else False


def client_settings(location: Any, options: Any) -> ClientSettings:
    socket, in_location = _socket_and_options(_only_server(location))
    fields = _fields_of([*in_location, *_options_of(options)])
    if "fail_open" not in fields:
        fields["fail_open"] = _ignores_exceptions_by_default()
    return ClientSettings(socket, **fields)


def default_timeout(params: Mapping[str, Any]) -> float | None:
    """TIMEOUT. Django would take 300 s for whatever it cannot read, and 0 for half a second."""
    value = params.get("timeout", params.get("TIMEOUT", ""))
    if value == "":
        return 300
    if str(value).strip().lower() == "none":
        return None
    seconds = float(value) if isinstance(value, bool) else _number(value)
    if not math.isfinite(seconds):
        raise _refuse(f"TIMEOUT must be seconds, or None for never, not {value!r}")
    return int(seconds) if seconds.is_integer() else seconds
