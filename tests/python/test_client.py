"""larder.Client against a real daemon."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

import larder
from tests.support.programs import PATIENCE, wait_until


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 9000, 1 << 20])
def test_values_of_every_size_come_back(cache, size):
    value = os.urandom(size)
    assert cache.set(b"\0\xff", value)
    assert cache.get(b"\0\xff") == cache.getex(b"\0\xff", 5) == cache.getdel(b"\0\xff") == value
    assert cache.get(b"\0\xff") is cache.getdel(b"\0\xff") is cache.getex(b"\0\xff", 5) is None


def test_text_is_utf8_and_objects_need_a_codec(daemon, cache):
    cache.set("clé", "thé")
    assert cache.get("clé".encode()) == "thé".encode()
    assert larder.Client(daemon.socket, codec=larder.TEXT).get("clé") == "thé"
    assert cache.get("absent", 1) == cache.get("absent", default=1) == 1
    cache.set("k", bytearray(b"ab"))
    with pytest.raises(TypeError, match="codec=pickle"):
        cache.set("k", {"a": 1})
    assert cache.get("k") == b"ab"
    for codec in json, pickle:
        objects = larder.Client(daemon.socket, codec=codec)
        objects.set_many({"k": {"a": 1}, "none": None})
        assert objects.get_many(["k", "none", "absent"]) == {"k": {"a": 1}, "none": None}
        assert cache.get("k") != {"a": 1}


@pytest.mark.parametrize("count", [0, 1, 32, 33, 3000])
def test_get_many_gives_the_hits_in_order_whatever_their_size(cache, daemon, count):
    sizes = [0, 1, 255, 256, 257, 4096, 4097]
    keys = [f"é{n}" if n % 2 else b"%d" % n for n in range(count)]
    hits = {k: os.urandom(sizes[n % len(sizes)]) for n, k in enumerate(keys) if n % 5 != 4}
    for key, value in hits.items():
        cache.set(key, value)
    with larder.Client(daemon.socket, lazy_connect=True) as unconnected:
        for client in cache, unconnected:
            assert list(client.get_many(iter(keys)).items()) == list(hits.items())
    assert cache.get_many(keys * 2) == hits


@pytest.mark.parametrize("others", [[], ["absent"] * 100])
def test_get_many_raises_what_get_would(cache, daemon, others):
    cache.set("k", "not json")
    with larder.Client(daemon.socket, codec=json) as objects:
        for error, key in (TypeError, 1), (larder.TooLarge, "k" * 65537), (ValueError, "k"):
            with pytest.raises(error):
                objects.get_many([*others, key])
    with pytest.raises(larder.Closed):
        objects.get_many([*others, "k"])


def test_get_many_leaves_out_a_key_that_goes_before_its_second_read(cache, daemon):
    cache.set_many({"small": "v", "large": bytes(10_000)})
    codec = SimpleNamespace(dumps=bytes, loads=lambda data: cache.delete("large"))
    with larder.Client(daemon.socket, codec=codec) as deleting:
        assert deleting.get_many(["small", "large"]) == {"small": True}


def test_conditions(cache):
    assert not cache.set("k", "0", if_present=True)
    assert cache.set("k", "1", 50, if_absent=True)
    assert not cache.set("k", "2", if_absent=True)
    assert not cache.set("k", "2", if_equal="")
    assert cache.set("k", "2", if_equal="1", keep_ttl=True)
    assert cache.ttl("k") <= 50
    assert not cache.delete("k", if_equal="1")
    assert cache.delete("k", if_equal="2")
    assert not cache.delete("k")


def test_expiry(cache):
    for ttl in 100, 100.0, timedelta(seconds=100), datetime.now() + timedelta(seconds=100):
        cache.set("k", "v", ttl)
        assert 60 < cache.ttl("k") <= 100.001
    assert cache.expire("k", None) and cache.expire("k", None)
    assert cache.ttl("k") == math.inf
    assert cache.expire("k", 0.0001)
    wait_until(lambda: "k" not in cache)
    assert cache.ttl("k") is None and not cache.expire("k", 1)


def test_counters(cache):
    assert [cache.incr("n", ttl=50), cache.incr("n", -3, ttl=500)] == [1, -2]
    assert cache.ttl("n") <= 50
    with pytest.raises(KeyError):
        cache.incr("absent", if_present=True)
    cache.set("text", "x")
    for key, by in ("text", 1), ("n", 1 << 63), ("n", -(1 << 63)):
        with pytest.raises(larder.NotInteger):
            cache.incr(key, by)


def test_posts_and_questions(cache):
    for number in range(3000):
        cache.set(f"k{number}", "v", post=True)
        cache.post_incr("n")
    cache.sync()
    assert (cache.get("n"), cache.size()) == (b"3000", 3001)
    assert set(cache.scan("k*")) == {b"k%d" % number for number in range(3000)}
    cache.post_incr("k1")
    with pytest.raises(larder.NotInteger):
        cache.sync()
    assert cache.delete_many(["k1", "k2", "absent"]) == 2
    cache.config_set("maxmemory-policy", "allkeys-lfu")
    assert cache.config_get("maxmemory-policy") == {"maxmemory-policy": "allkeys-lfu"}
    assert cache.info()["maxmemory_policy"] == "allkeys-lfu"
    cache.save()
    cache.clear()
    assert cache.size() == 0


def test_bad_arguments_change_nothing(daemon, cache):
    for error, call in [
        *((larder.InvalidArgument, lambda ttl=ttl: cache.set("k", "v", ttl))
          for ttl in (0, -1, math.nan, math.inf, 10**400)),
        (TypeError, lambda: cache.set("k", "v", "60")),
        (TypeError, lambda: cache.get(1)),
        (TypeError, lambda: cache.get()),
        (TypeError, lambda: cache.get("k", fallback=1)),
        (TypeError, lambda: cache.get_many("key")),
        (TypeError, lambda: cache.set_many({"k": "v", 1: "v"})),
        (TypeError, lambda: larder.Client(daemon.socket, codec="pickle")),
        (UnicodeEncodeError, lambda: cache.get("\ud800")),
        (larder.TooLarge, lambda: cache.get("k" * 65537)),
        (larder.InvalidArgument, lambda: cache.set("k", "v", if_absent=True, if_present=True)),
        (larder.InvalidArgument, lambda: larder.Client(daemon.socket, database=16)),
        (larder.Unavailable, lambda: larder.Client(daemon.socket.with_name("absent"))),
    ]:
        with pytest.raises(error):
            call()
    assert cache.size() == 0


def test_a_client_outlives_fork_and_restart(daemon, cache):
    cache.set("k", "parent")
    if (child := os.fork()) == 0:
        try:
            cache.set("k", cache.get("k") + b", child")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    daemon.restart()
    assert cache.get("k") == b"parent, child"


def in_call(pool, call):
    """Returns once call() waits in another thread, which it can only do without the GIL."""
    started = threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        future = pool.submit(lambda: (started.set(), call())[1])
        started.wait()
    finally:
        sys.setswitchinterval(interval)
    return future


@pytest.mark.parametrize("call, answer", [
    (lambda cache: cache.get("k"), b"v"),
    (lambda cache: cache.ttl("k"), math.inf),
    (lambda cache: cache.set("k", "w"), True),
])
def test_a_waiting_call_frees_the_gil_and_survives_close(daemon, call, answer):
    daemon.ok("set", "k", "v")
    cache = larder.Client(daemon.socket, lazy_connect=True, timeout=PATIENCE)
    daemon.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        waiting = in_call(pool, lambda: call(cache))
        cache.close()
        with pytest.raises(larder.Closed):
            call(cache)
        assert not waiting.done()
        daemon.process.send_signal(signal.SIGCONT)
        assert waiting.result() == answer


def test_python_exits_cleanly_while_daemon_threads_are_in_calls(daemon):
    script = """if True:
        import larder, sys, threading, time
        cache = larder.Client(sys.argv[1])
        inside = threading.Event()
        def forever():
            while True:
                inside.set()
                cache.set("k", "v")
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=cache.get_or_compute, args=("c", 9, forever), daemon=True).start()
        inside.wait()
    """
    subprocess.run([sys.executable, "-c", script, daemon.socket], check=True, timeout=PATIENCE)
