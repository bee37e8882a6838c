"""delete_matching(): its timeout, its place among a client's other requests, and leases."""

import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import larder
import larder.aio
from tests.support.programs import PATIENCE, wait_until
from tests.support.upstreams import DATABASE, start_near_cache
from tests.upstream.holding_proxy import Flow, HoldingProxy


def delete_then_set(socket, **options):
    with larder.Client(socket, **options) as cache:
        cache.set("k:before", "v", post=True)
        return [cache.delete_matching("k:*"), cache.set("k:after", "v")]


def delete_and_set_in_a_session(socket, **options):
    async def run():
        async with larder.aio.Client(socket, **options) as cache:
            await cache.set("k:before", "v", post=True)
            return await asyncio.gather(cache.delete_matching("k:*"), cache.set("k:after", "v"))

    return asyncio.run(run())


@pytest.mark.parametrize("calls", [delete_then_set, delete_and_set_in_a_session])
def test_it_outlasts_the_timeout_while_the_daemon_makes_progress(start_daemon, scratch, server,
                                                                 calls):
    """An upstream makes it slow, since there the test can set the pace."""
    server.ok("mset", *(word for number in range(12_000) for word in (number, "v")))
    no_keys = b"*0\r\n"
    with HoldingProxy(scratch, server.socket) as proxy, ThreadPoolExecutor(1) as pool:
        front = start_near_cache(
            start_daemon, scratch, proxy.url, mode="transparent", max_stale="10m")
        front.daemon.ok("-n", DATABASE, "set", "other", "v")  # so that no handshake is held below
        proxy.hold(Flow.FORWARDED, once=no_keys)
        results = pool.submit(calls, front.daemon.socket, database=DATABASE, timeout=1)
        for _ in range(9):
            proxy.wait_until_held(no_keys)
            time.sleep(0.15)
            proxy.release_through(no_keys)
        proxy.release(Flow.FORWARDED)
        assert results.result() == [1, True]
    assert server("keys", "k:*") == [b"k:after"]


def test_a_silent_daemon_still_times_it_out_and_finishes_it_later(daemon, cache):
    async def in_a_session():
        async with larder.aio.Client(daemon.socket, timeout=0.3) as client:
            await client.delete_matching("none")
            daemon.process.send_signal(signal.SIGSTOP)
            await client.delete_matching("a*")

    cache.set_many({"a": "v", "b": "v"})
    with larder.Client(daemon.socket, timeout=0.3) as blocking:
        blocking.delete_matching("none")
        with pytest.raises(larder.OutcomeUnknown):
            asyncio.run(in_a_session())
        with pytest.raises(larder.OutcomeUnknown):
            blocking.delete_matching("b*")
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: cache.size() == 0, "both deletes")


@pytest.mark.parametrize("is_near", [False, True], ids=["local", "near"])
def test_a_value_that_was_being_computed_is_not_stored(start_daemon, scratch, server, is_near):
    daemon = start_near_cache(
        start_daemon, scratch, server.url, mode="transparent", max_stale="10m").daemon
    with larder.Client(daemon.socket, database=DATABASE if is_near else 0,
                       timeout=PATIENCE) as cache:
        def compute():
            assert daemon.ok("-n", DATABASE if is_near else 0, "del", "--match", "page:*") == b"0\n"
            return "old"

        for key in "page:/", "user":
            assert cache.get_or_compute(key, 60, compute) == b"old"
        assert cache.get_many(["page:/", "user"]) == {"user": b"old"}


@pytest.mark.filterwarnings("ignore::larder.OutageWarning")
def test_a_dropped_pattern_is_made_once_however_many_callers_write(daemon):
    async def run():
        async with larder.aio.Client(daemon.socket, timeout=PATIENCE, fail_open=True) as cache:
            await cache.set("k:old", "v")
            daemon.stop()
            await cache.delete_matching("k:*")
            daemon.start()
            keys = [f"k:{number}" for number in range(10)]
            stored = await asyncio.gather(*(cache.set(key, "v") for key in keys))
            found = await cache.get_many(["k:old", *keys])
            assert any(stored) and [key in found for key in keys] == stored and "k:old" not in found
            return await cache.info("commandstats")

    assert asyncio.run(run())["cmdstat_delmatch"].startswith("calls=1,")
