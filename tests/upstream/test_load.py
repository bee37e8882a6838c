"""A near cache under load: big reads on a slow link, pipelines, and keys that are hot."""

import time
from contextlib import ExitStack

import pytest

from tests.support import linked
from tests.support.programs import wait_until
from tests.support.redis_front import OK, encode
from tests.support.upstreams import DATABASE, connect, link_count, wait_for_proof
from tests.upstream.holding_proxy import Flow
from tests.upstream.near_steps import MODES, ask, get, wait_for_hit
from tests.upstream.relays import Relay

# ---- Big reads ----

ROOMY = ("--maxmemory", "128mb")
RATE = 4 << 20  # at which each of these reads takes a quarter of a minute


@pytest.fixture
def wire(scratch, server):
    with Relay(scratch, server.socket) as started:
        yield started


def begin_slow_read(front, server, wire, *words):
    server.ok("mset", "hot", "v", "changing", "old", "cold", "v")
    wait_for_hit(front.daemon, "hot", b"v")
    wait_for_hit(front.daemon, "changing", b"old")
    wire.rate = RATE
    reader = ask(front, *words)
    wait_until(lambda: wire.replied > 500_000, "the read to be under way")
    return reader


def assert_serves_others(front, server):
    daemon = front.daemon
    assert get(daemon, "hot") == get(daemon, "cold") == b"v"
    server.ok("set", "changing", "new")
    wait_for_proof(daemon)
    with connect(front) as client:
        assert client("get", "changing") == b"new"
        assert client("set", "written", "v") == OK
    assert (link_count(daemon, "connects"), link_count(daemon, "drops")) == (1, 0)


@pytest.mark.parametrize("mode", MODES)
def test_a_batch_of_pages_does_not_hold_up_others(start, server, wire, mode):
    pages = {f"page{number}": b"%08d" % number * 8192 for number in range(1000)}
    server.ok("mset", *(word for pair in pages.items() for word in pair))
    front = start(wire.url, *ROOMY, mode=mode)
    with begin_slow_read(front, server, wire, "mget", *pages) as reader:
        assert_serves_others(front, server)
        assert wire.replied < 60_000_000, "the others have waited for the batch"
        wire.rate = None
        assert reader.read() == list(pages.values())


def test_a_value_may_take_longer_than_max_stale_to_come(start, server, wire):
    size, max_stale = 60_000_000, 2
    assert server("setrange", "huge", size - 1, "x") == size
    front = start(wire.url, *ROOMY, max_stale=f"{max_stale}s")
    with begin_slow_read(front, server, wire, "get", "huge") as reader:
        while wire.replied < 1.25 * max_stale * RATE:
            assert get(front.daemon, "hot") == b"v"
            time.sleep(0.1)
        assert_serves_others(front, server)
        assert wire.replied < size, "the others have waited for the value"
        wire.rate = None
        assert reader.read() == bytes(size - 1) + b"x"


# ---- Pipelines ----


@pytest.mark.parametrize("mode", MODES)
def test_posts_go_in_order_without_waiting_for_replies(start, server, proxy, mode):
    daemon = start(proxy.url, mode=mode).daemon
    server.ok("config", "set", "slowlog-log-slower-than", 0, "slowlog-max-len", 100_000)
    posts = [[b"k%d" % (number % 7), b"%d" % number] for number in range(50)]
    with linked.Linked(daemon, DATABASE) as near:
        near.post_set(b"dials", b"v")
        assert near.sync() == linked.OK
        proxy.hold(Flow.FORWARDED)
        for key, value in posts:
            near.post_set(key, value)
        wait_until(lambda: server("get", posts[-1][0]) == posts[-1][1], "the last post to arrive")
        proxy.release(Flow.FORWARDED)
        assert near.sync() == linked.OK
        assert {key: near.get(key) for key in dict(posts)} == dict(posts)
    commands = [entry[3] for entry in reversed(server("slowlog", "get", -1))]
    assert [words[1:3] for words in commands if words[0].lower() == b"set"][1:] == posts


@pytest.mark.parametrize("mode", MODES)
def test_a_pipeline_goes_in_order_without_waiting_for_replies(start, server, proxy, mode):
    with connect(start(proxy.url, mode=mode)) as client:
        assert client("set", "k", 0) == OK
        proxy.hold(Flow.FORWARDED)
        client.write(b"".join(encode("getset", "k", number + 1) for number in range(50)))
        wait_until(lambda: server("get", "k") == b"50", "the last command to arrive")
        proxy.release(Flow.FORWARDED)
        assert [int(client.read()) for _ in range(50)] == list(range(50))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("late", [b"GETRANGE", b"new"], ids=["fetch", "write"])
def test_a_pipelines_reads_and_writes_do_not_overtake_each_other(start, server, proxy, mode, late):
    """They go on different connections, one of which is slow."""
    with connect(start(proxy.url, mode=mode)) as client:
        assert client("set", "k", "old") == OK
        proxy.hold(Flow.REQUESTS, once=late)
        client.write(encode("get", "k") + encode("set", "k", "new") + encode("get", "k"))
        proxy.wait_until_held(late)
        time.sleep(0.05)  # for the other connection to get ahead, if it can
        proxy.release(Flow.REQUESTS)
        assert [client.read() for _ in range(3)] == [b"old", OK, b"new"]


# ---- Hot keys ----


def test_the_upstream_hears_of_local_hits(start, server):
    """Whatever the local policy, and whoever reads. With these settings, FREQ counts accesses."""
    server.ok("config", "set", "maxmemory-policy", "allkeys-lfu")
    server.ok("config", "set", "lfu-log-factor", 0, "lfu-decay-time", 0)
    modes = {"allkeys-lru": "copies", "allkeys-s3fifo": "transparent", "noeviction": "copies"}
    fronts = {
        policy: start(server.url, "--maxmemory-policy", policy, mode=mode)
        for policy, mode in modes.items()
    }
    first = {}
    for policy, front in fronts.items():
        for key in (f"{policy} {reader}" for reader in ("cli", "redis", "nobody")):
            server.ok("set", key, "v")
            wait_for_hit(front.daemon, key, b"v")
            first[key] = server("object", "freq", key)

    def accesses(key):
        return server("object", "freq", key) - first[key]

    began = time.monotonic()
    with ExitStack() as stack:
        clients = {policy: stack.enter_context(connect(front)) for policy, front in fronts.items()}

        def all_are_told():
            for policy, front in fronts.items():
                assert get(front.daemon, f"{policy} cli") == b"v"
                assert clients[policy]("get", f"{policy} redis") == b"v"
            return all(accesses(key) >= 3 for key in first if "nobody" not in key)

        wait_until(all_are_told, "the hot keys to be touched")
    assert all(accesses(key) <= 1 for key in first if "nobody" in key)
    assert max(map(accesses, first)) <= 2 + 2 * (time.monotonic() - began), "told too often"
    for front in fronts.values():
        assert link_count(front.daemon, "touched") >= 4
        assert link_count(front.daemon, "fetches") == 3
