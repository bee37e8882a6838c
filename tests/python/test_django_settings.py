"""Entries of CACHES that were written for Django's other backends, or for django-redis."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import override_settings

import larder
from larder.django import LarderCache
from larder.django_settings import ClientSettings, client_settings
from tests.python.django_support import cache_of

SOCKET = "/nowhere/larder.sock"


def test_each_way_to_name_the_socket_and_the_database_reaches_them(daemon):
    path = str(daemon.socket)
    raw = larder.Client(path, database=3)
    entries = [(location, {"db": "3"}) for location in (
        path, daemon.socket, [path], (daemon.socket,), f"unix:{path}", f"unix://{path}",
        f"unix://@{path}", f"{path};{path}", f"{path}; ", f" {path}\n",
        "unix://" + path.replace(".", "%2E"))]
    entries += [(f"unix://{path}?db=3", None), ([f"{path}?db=3"], {"DATABASE": 3}),
                (path, {"CONNECTION_POOL_KWARGS": {"db": 3, "max_connections": 50}})]
    for number, (location, options) in enumerate(entries):
        LarderCache(location, {"OPTIONS": options}).set("k", number)
        assert raw.get(":1:k") == b"%d" % number, location


def test_a_socket_that_exists_is_taken_as_it_is_named(daemon, scratch, monkeypatch):
    cache_of(daemon).set("k", 1)
    monkeypatch.chdir(scratch)
    for name in "plain", "odd?db=2", "host:6379":
        Path(name).symlink_to(daemon.socket)
        assert LarderCache(name, {}).get("k") == 1


@pytest.mark.parametrize("location, socket", [
    ("", None), (None, None), ([], None), ("larder.sock", "larder.sock"), ("./cache", "./cache"),
    ("/nowhere/a,b;c/s", "/nowhere/a,b;c/s"), ("unix:///nowhere/a@b/s", "/nowhere/a@b/s"),
])
def test_locations_that_need_not_exist_yet(location, socket):
    assert client_settings(location, None) == ClientSettings(socket)


@pytest.mark.parametrize("location, remedy", [
    ("redis://:secret@cache.invalid:6379/1", "upstream"), ("rediss://cache.invalid", "upstream"),
    ("cache.invalid:11211", "upstream"), (["[2001:db8::1]:11211"], "upstream"),
    ("192.0.2.1", "upstream"), ("/nowhere/redis.sock:1", "path of larderd's socket"),
    ("a.invalid:11211;b.invalid:11211", "2 servers"), (f"{SOCKET},/nowhere/b", "2 servers"),
    ([SOCKET, "redis://:secret@cache.invalid"], "2 servers"),
    (f"unix://user:secret@{SOCKET}", "remove the user and the password"),
    (f"unix://user:secret?@{SOCKET}", "absolute path|password"),
    (f"unix://{SOCKET}?password=secret", "remove the option password"),
    (f"unix://{SOCKET}?db=16", "0 to 15"), (f"unix://{SOCKET}?db=1&db=2", "keep one"),
    ("unix://nowhere/larder.sock", "absolute path"), ("unix:", "path of larderd's socket"),
    ("unique-snowflake", "leave it out"), (Path(__file__).parent, "not the folder"),
    (6379, "socket's path"),
])
def test_locations_that_are_refused(location, remedy):
    with pytest.raises(ImproperlyConfigured, match=remedy) as refusal:
        LarderCache(location, {})
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("options, fields", [
    ({"DATABASE": 2, "Timeout": timedelta(seconds=3), "NAME": "site", "MAX_ENTRIES": 9},
     {"database": 2, "timeout": 3, "name": "site"}),
    ({"CLIENT_CLASS": "django_redis.client.DefaultClient", "PASSWORD": "", "PICKLE_VERSION": -1,
      "SERIALIZER": "django_redis.serializers.pickle.PickleSerializer", "SOCKET_TIMEOUT": "2.5",
      "SOCKET_CONNECT_TIMEOUT": 5, "IGNORE_EXCEPTIONS": "True"},
     {"timeout": 2.5, "fail_open": True}),
    ({"db": "10", "parser_class": "redis.connection.PythonParser", "password": None},
     {"database": 10}),
    ({"no_delay": True, "ignore_exc": True, "max_pool_size": 4, "use_pooling": True},
     {"fail_open": True}),
    *(({"IGNORE_EXCEPTIONS": off}, {}) for off in ("False", "0", "", 0, None)),
])
def test_options_that_keep_their_meaning(options, fields):
    assert client_settings(SOCKET, options) == ClientSettings(SOCKET, **fields)


@pytest.mark.parametrize("options, remedy", [
    ({"PASSWORD": "secret"}, "socket's mode"),
    ({"CONNECTION_POOL_KWARGS": {"password": "secret"}}, "socket's mode"),
    ({"SERIALIZER": "django_redis.serializers.json.JSONSerializer"}, "remove the option SERIAL"),
    ({"serializer": object()}, "pickles"),
    ({"COMPRESSOR": "django_redis.compressors.zlib.ZlibCompressor"}, "plain pickles"),
    ({"CLIENT_CLASS": "django_redis.client.HerdClient"}, "remove the option CLIENT_CLASS"),
    ({"SENTINELS": [("a.invalid", 26379)]}, "upstream"), ({"key_prefix": "a"}, "beside OPTIONS"),
    ({"behaviors": {"ketama": True}}, "remove the option behaviors"),
    ({"db": 1, "database": 2}, "keep one"), ({"db": "one"}, "0 to 15"), ({"db": 1.5}, "0 to 15"),
    ({"db": ""}, "0 to 15"), ({"timeout": None}, "seconds"), ({"timeout": "nan"}, "seconds"),
    ({"connect_timeout": 5}, 'set the option "timeout"'), ({"name": 5}, "string"),
    ({"IGNORE_EXCEPTIONS": "maybe"}, "True or False"), (["db"], "must be a dict"),
])
def test_options_that_are_refused(options, remedy):
    with pytest.raises(ImproperlyConfigured, match=remedy) as refusal:
        LarderCache(SOCKET, {"OPTIONS": options})
    assert "secret" not in str(refusal.value)


def test_the_global_setting_of_django_redis_is_the_default():
    with override_settings(DJANGO_REDIS_IGNORE_EXCEPTIONS=True):
        assert client_settings(SOCKET, {}).fail_open
        assert not client_settings(SOCKET, {"IGNORE_EXCEPTIONS": False}).fail_open


def test_a_timeout_is_not_replaced_by_300_seconds():
    for given, seconds in ("60", 60), (0.5, 0.5), ("None", None), (timedelta(hours=1), 3600):
        assert LarderCache(SOCKET, {"TIMEOUT": given}).get_backend_timeout() == seconds
    with pytest.raises(ImproperlyConfigured, match="TIMEOUT must be seconds"):
        LarderCache(SOCKET, {"TIMEOUT": "5m"})
