"""The Django backend: beside Django's own, and under gunicorn."""

import json
import math
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from django.core.cache.backends.base import CacheKeyWarning
from django.core.cache.backends.locmem import LocMemCache

import larder
from larder.django import LarderCache
from tests.python.django_support import form_fixture  # noqa: F401
from tests.support.programs import PATIENCE, die_with_parent, wait_until


@pytest.fixture(params=[LarderCache, LocMemCache])
def backend(request, daemon, form):
    """Whatever is asked of Larder's backend is asked of Django's own too."""
    return lambda **params: form(request.param(str(daemon.socket), params))


def test_values_keep_their_types(backend):
    cache = backend()
    for value in None, True, False, 0, -7, 1 << 63, -(1 << 63), 1.0, "1", b"1", "é", {"a": (1,)}:
        cache.set("k", value)
        assert repr(cache.get("k", "absent")) == repr(value)
        assert repr(cache.get_many(["k", "absent"])) == repr({"k": value})
        assert "k" in cache and not cache.add("k", 2)
    cache.set(5, 10**5000)
    assert cache.get(5) == 10**5000
    assert cache.delete("k") is True and cache.delete("k") is False
    assert cache.get_or_set("k", lambda: None) is None and cache.get_or_set("k", 1) is None
    with pytest.warns(CacheKeyWarning):
        cache.set("a key with spaces", 1)


def test_timeouts(backend):
    cache = backend()
    for timeout in 0, -1:
        assert cache.set_many({"a": 1, "b": 1, "c": 1}) == []
        assert not cache.add("a", 2, timeout) and cache.get("a") == 1
        cache.set("a", 2, timeout)
        cache.set_many({"b": 2}, timeout)
        assert cache.touch("c", timeout) and cache.add("d", 1, timeout)
        assert cache.get_many("abcd") == {}
    cache.set_many({"a": 1, "b": 1}, None)
    assert cache.touch("a", None) and cache.touch("b", 0.05) and not cache.touch("absent")
    wait_until(lambda: "b" not in cache)
    assert cache.get("a") == 1


def test_incr(backend):
    cache = backend()
    for delta in 1, 1.5:
        with pytest.raises(ValueError):
            cache.incr("n", delta)
    cache.set("n", 41)
    assert [cache.incr("n"), cache.decr("n", 50), cache.incr("n", 0.5)] == [42, -8, -7.5]
    cache.set("n", (1 << 63) - 1)
    assert [cache.incr("n"), cache.decr("n", 1 << 63), cache.incr("n")] == [1 << 63, 0, 1]
    cache.set("n", "text")
    with pytest.raises(TypeError):
        cache.incr("n")


def test_get_or_set(backend):
    cache = backend()
    assert cache.get_or_set("k", lambda: [1]) == [1] == cache.get_or_set("k", pytest.fail)
    assert cache.get_or_set("k", 2, version=2) == 2 == cache.get("k", version=2)
    assert cache.get_or_set("k", pytest.fail, 0) == [1]
    assert cache.get_or_set("unkept", lambda: 3, 0) == 3 and "unkept" not in cache
    with pytest.raises(ZeroDivisionError):
        cache.get_or_set("raises", lambda: 1 / 0)
    assert cache.get_or_set("raises", lambda: 4, 0.05) == 4
    wait_until(lambda: "raises" not in cache)
    blocking = getattr(cache, "blocking", cache)
    assert cache.get_or_set("raced", lambda: blocking.set("raced", "first") or "late") == "first"


def test_versions_and_prefixes(backend):
    cache, second, other = backend(), backend(VERSION=2), backend(KEY_PREFIX="other")
    cache.set("k", "one")
    assert second.get("k") is other.get("k") is None and second.get("k", version=1) == "one"
    assert cache.incr_version("k") == 2
    assert (cache.get("k"), second.get("k")) == (None, "one")
    cache.delete_many(["k"], version=2)
    assert "k" not in second
    custom = backend(KEY_FUNCTION=lambda key, prefix, version: f":1:{key}x")
    custom.set("k", 3)
    assert cache.get("kx") == 3
    cache.clear()
    assert "kx" not in cache


def test_ttls_in_the_daemon(daemon):
    cache = LarderCache(str(daemon.socket), {"TIMEOUT": 100, "OPTIONS": {"DATABASE": 3}})
    raw = larder.Client(daemon.socket, database=3)
    cache.set("n", 1)
    cache.incr("n")
    assert raw.get(":1:n") == b"2"
    cache.incr("n", 1 << 70)
    assert 60 < raw.ttl(":1:n") <= 100
    cache.touch("n", None)
    assert raw.ttl(":1:n") == math.inf


def test_backends_connect_late_and_share_a_client_that_close_keeps(daemon):
    daemon.stop()
    first, second = (LarderCache(str(daemon.socket), {}) for _ in range(2))
    assert first.client is second.client
    with pytest.raises(larder.Unavailable):
        first.get("k")
    daemon.start()
    first.set("k", 1)
    daemon.stop()
    first.close()
    assert second.get("k") == 1  # only a client that is still attached can read now


@pytest.mark.parametrize("threads", [1, 4])
def test_under_gunicorn_with_preload(daemon, threads):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        # Workers are replaced all along, each forked from a master that has used the cache.
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", "--preload", "--workers=3", f"--threads={threads}",
             f"--max-requests={20 if threads == 1 else 0}", f"--bind=fd://{listener.fileno()}",
             "django_site"],
            cwd=Path(__file__).parent, env={**os.environ, "LARDER_SOCKET": str(daemon.socket)},
            pass_fds=[listener.fileno()], preexec_fn=die_with_parent)

    def fetch(path):
        with closing(HTTPConnection(*address, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    try:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(fetch, ["/count"] * 100))
            daemon.restart()
            replies += pool.map(fetch, ["/count"] * 100)
            page = fetch("/page")
            assert list(pool.map(fetch, ["/page"] * 30)) == [page] * 30
    finally:
        server.terminate()
        server.wait(PATIENCE)
    assert sorted(reply["hits"] for reply in replies) == list(range(1, 201))
    assert {reply["loaded by"] for reply in replies} == {server.pid}
    assert server.pid not in {reply["pid"] for reply in replies}
