"""fail_open, on both clients and on the decorator."""

import asyncio
import contextlib
import os
import signal
import threading
import warnings

import pytest

import larder
import larder.aio
import larder.outages
from tests.support.programs import PATIENCE, wait_until
from tests.support.upstreams import start_near_cache

DAY = 86_400


class Awaiting:
    """Calls the asyncio client as if it were the other one."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        async def call(*args, **options):
            return await getattr(self._client, name)(*args, **options)

        return lambda *args, **options: self._runner.run(call(*args, **options))


@pytest.fixture(params=["blocking", "asyncio"])
def open_client(request):
    """Unless a test gives a timeout, a call that waited for it would never end."""
    with asyncio.Runner() as runner:

        def open_one(socket, timeout=DAY):
            if request.param == "blocking":
                return larder.Client(socket, timeout=timeout, fail_open=True)
            return Awaiting(runner, larder.aio.Client(socket, timeout=timeout, fail_open=True))

        yield open_one


@pytest.fixture
def warned():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", larder.OutageWarning)
        yield caught


def fill(cache):
    for size in 500, 1:
        with contextlib.suppress(larder.OutOfMemory):
            for number in range(100_000):
                cache.set(f"filler{size}:{number}", "x" * size)


def test_with_no_daemon_every_call_does_without(scratch, open_client, warned):
    client = open_client(scratch / "none")
    assert client.get("k", default=1) == 1 == client.hget("k", "f", 1)
    assert client.get_many(["k"]) == client.hmget("k", ["f"]) == client.hgetall("k") == {}
    assert not client.exists("k") and not client.sismember("k", "m") and not client.smembers("k")
    assert client.ttl("k") is client.zscore("k", "m") is client.getdel("k") is None
    assert client.incr("n") is client.incr("n", if_present=True) is client.getex("k", 1) is None
    assert client.set("k", "v") is client.delete("k") is client.expire("k", 1) is False
    assert client.set("k", "v", post=True) is False
    assert client.hset("h", {"f": "v"}) == client.sadd("s", "m") == client.delete_many(["k"]) == 0
    client.set_many({"k": "v"})
    client.clear()
    client.sync()
    assert client.get_or_compute("c", 60, lambda: "v") == b"v"
    assert len(warned) == 1 and "no daemon is listening" in str(warned[0].message)
    for call in client.ping, client.size, lambda: client.command("get", "k"):
        with pytest.raises(larder.Unavailable):
            call()


def test_mistakes_are_still_errors(scratch, open_client, warned):
    client = open_client(scratch / "none")
    with pytest.raises(larder.TooLarge):
        client.set("k" * 70_000, "v")
    with pytest.raises(TypeError):
        client.get(1)
    assert not warned


def test_a_dropped_write_leaves_no_old_value(daemon, cache, open_client, warned):
    client = open_client(daemon.socket)
    cache.set_many(dict.fromkeys(["set", "deleted", "many", "kept", "lock", "count"], "1"))
    assert client.get("kept") == b"1"
    daemon.kill()
    assert cache.get("kept") == b"1" and client.get("kept") is None
    client.set("set", "2")
    client.delete(b"deleted")
    client.set_many({"many": "2"})
    client.set("lock", "2", if_absent=True)
    client.delete("lock", if_equal="2")
    client.incr("count")
    daemon.start()
    assert client.get("set") is None
    assert set(cache.scan()) == {b"kept", b"lock", b"count"}
    assert client.set("set", "3") and client.get("set") == b"3" and len(warned) == 1

    daemon.kill()
    client.clear()
    daemon.start()
    assert client.get("kept") is None and cache.size() == 0 and len(warned) == 2


def test_a_key_that_is_yet_to_be_deleted_misses(daemon, cache, open_client, warned):
    client = open_client(daemon.socket)
    cache.set_many({"dropped": "1", "other": "1"})
    daemon.kill()
    client.delete("dropped")
    daemon.start()
    outage = larder.outages.Outage.at((str(daemon.socket), 0))
    outage._next_try = float("inf")  # as while another thread is deleting
    assert client.get("dropped") is None and not client.get_many(["dropped"])
    assert client.get_or_compute("dropped", 60, lambda: "2") == b"2"
    assert client.get("other") == cache.get("dropped") == b"1"
    assert client.incr("dropped", 5) == 5 and client.get("dropped") == b"5"


def test_a_stopped_daemon_costs_one_timeout(daemon, cache, open_client, warned):
    client = open_client(daemon.socket, timeout=0.5)
    assert client.set("k", "1")
    daemon.process.send_signal(signal.SIGSTOP)
    assert not client.set("first", "v")
    # If each of these waited, they would outlast the timer, and the last ones would succeed.
    timer = threading.Timer(PATIENCE, daemon.process.send_signal, [signal.SIGCONT])
    timer.start()
    try:
        assert not any(client.set("k", "2") or client.get("k") for _ in range(200))
    finally:
        timer.cancel()
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: client.set("last", "v"))
    assert cache.get("k") is None and len(warned) == 1


def test_a_full_cache(start_daemon, open_client, warned):
    daemon = start_daemon("--maxmemory", "2mb")
    client = open_client(daemon.socket)
    with larder.Client(daemon.socket, timeout=PATIENCE) as cache:
        cache.set_many({"k": "old", "other": "v"})
        fill(cache)
        for _ in range(3):
            assert client.set("k", "new" * 10_000, post=True) is False and cache.get("k") is None
            assert client.get_or_compute("c", 60, lambda: "v" * 10_000) == b"v" * 10_000
            assert client.get("other") == b"v" and client.expire("other", 600)
    assert len(warned) == 1


def test_too_many_dropped_keys_are_not_forgotten_in_silence(scratch, open_client, warned):
    client = open_client(scratch / "none")
    client.set_many(dict.fromkeys(map(str, range(larder.outages.MAX_DROPPED_KEYS + 2)), ""))
    assert len(warned) == 2 and any("old values" in str(each.message) for each in warned)


def test_the_functions_own_error_is_not_taken_for_an_outage(daemon, open_client, warned):
    runs = []

    def function():
        runs.append(1)
        raise larder.Unavailable("another cache")

    with pytest.raises(larder.Unavailable, match="another cache"):
        open_client(daemon.socket).get_or_compute("k", 60, function)
    assert len(runs) == 1 and not warned


def test_the_decorator_fails_open_on_a_client_that_does_not(daemon, warned):
    strict = larder.Client(daemon.socket, timeout=DAY)
    prices = {"a": 1}

    @larder.cached(60, client=strict, name="price", fail_open=True)
    def price(sku):
        return prices[sku]

    @larder.cached(60, client=strict, name="price", fail_open=True)
    async def awaited(sku):
        return prices[sku]

    assert price("a") == 1
    daemon.kill()
    prices["a"] = 2
    assert not asyncio.run(awaited.invalidate("a"))
    assert price("a") == asyncio.run(awaited("a")) == 2
    daemon.start()
    assert price("a") == 2
    prices["a"] = 3
    assert price("a") == asyncio.run(awaited("a")) == 2 and len(warned) == 1


def test_the_warning_points_at_the_caller(scratch, warned):
    larder.Client(scratch / "none", fail_open=True).set("k", "v")
    assert warned[0].filename == __file__


def test_a_bad_key_does_not_keep_the_others_from_being_deleted(daemon, open_client, warned):
    client = open_client(daemon.socket)
    daemon.kill()
    client.clear()
    for key in "k" * 70_000, None:
        with contextlib.suppress(larder.TooLarge, TypeError):
            client.delete(key)
    daemon.start()
    assert client.set("k", "v") and client.get("k") == b"v"


@pytest.mark.parametrize("next_try", [0, float("inf")])
def test_only_one_forked_worker_makes_a_dropped_clear(daemon, cache, warned, next_try):
    client = larder.Client(daemon.socket, fail_open=True)
    cache.set("old", "v")
    daemon.kill()
    client.clear()
    client.delete("old")
    daemon.start()
    larder.outages.Outage.at((str(daemon.socket), 0))._next_try = next_try
    for _ in range(3):
        if (child := os.fork()) == 0:
            try:
                client.incr("workers")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    assert client.get_many(["old", "workers"]) == {"workers": b"3"}


def test_callers_do_not_take_turns_at_a_value_that_cannot_be_stored(start_daemon, warned):
    daemon = start_daemon("--maxmemory", "2mb")
    client = larder.aio.Client(daemon.socket, timeout=PATIENCE, fail_open=True)
    began = []

    async def compute():
        began.append(1)
        is_first = len(began) == 1
        await asyncio.sleep(0.05)
        while not is_first and len(began) < 10:
            await asyncio.sleep(0.01)
        return "v" * 3_000_000

    async def main():
        calls = (client.get_or_compute("k", 60, compute, lease=600) for _ in range(10))
        return await asyncio.wait_for(asyncio.gather(*calls), PATIENCE)

    assert len(asyncio.run(main())) == 10 and len(warned) == 1


def test_a_subclass_keeps_its_methods_and_its_names(daemon, cache, warned):
    class Prefixed(larder.Client):
        _open = _close = _post = _options = _sessions = _socket = _connection = None

        def get(self, key):
            return super().get("mine:" + key, default="none")

    class AsyncPrefixed(larder.aio.Client):
        async def get(self, key):
            return await super().get("mine:" + key, default="none")

    cache.set_many({"k": "another's", "mine:k": "mine"})
    awaited = AsyncPrefixed(daemon.socket, fail_open=True)
    with Prefixed(daemon.socket, fail_open=True) as client:
        assert client.get("k") == asyncio.run(awaited.get("k")) == b"mine"
        daemon.kill()
        assert client.get("k") == asyncio.run(awaited.get("k")) == "none"


def test_a_dropped_delete_matching_hides_every_key_until_it_is_made(daemon, open_client, warned):
    client = open_client(daemon.socket)
    client.set_many({"page:a": "old", "page:b": "old", "user": "kept"})
    daemon.stop()
    assert client.delete_matching("page:*") == 0
    daemon.start()

    def is_back():
        assert client.get("page:a") is None
        return client.set("page:b", "new")

    wait_until(is_back)
    assert client.get_many(["page:a", "page:b", "user"]) == {"page:b": b"new", "user": b"kept"}
    assert len(warned) == 1


def test_a_dropped_delete_matching_that_is_then_refused_is_given_up(
        start_daemon, scratch, server, open_client, warned):
    daemon = start_near_cache(start_daemon, scratch, server.url, database=0, mode="copies").daemon
    server.ok("set", "k", "v")
    client = open_client(daemon.socket)
    daemon.stop()
    assert client.delete_matching("*") == 0
    daemon.start()
    wait_until(lambda: client.get("k") == b"v")
    assert any("keys that match '*' stay" in str(each.message) for each in warned)
