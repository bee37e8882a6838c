"""A near cache's fetches, writes and invalidations, in the orders that could leave a stale copy."""

import pytest
from conftest import wait_until
from holding_proxy import Flow
from near_steps import MISS, ask, assert_serves_local_keys, copies, get, make_copy, wait_for_count
from near_steps import proxy_fixture, start_fixture  # noqa: F401
from persistence import contents
from redis_front import OK, encode
from upstreams import DATABASE, link_count
from upstreams import server_fixture  # noqa: F401


def test_a_pipeline_runs_to_its_end_though_its_client_has_left(start, server):
    front = start(server.url)
    server.pause()
    with ask(front, "incr", "k") as client:
        wait_for_count(front.daemon, "forwarded", 1)
        client.write(99 * encode("incr", "k"))
    assert_serves_local_keys(front.daemon)  # by now it has seen the hang-up
    server.resume()
    wait_until(lambda: server("get", "k") == b"100", "every command to arrive")


@pytest.mark.parametrize(
    "before, change, after",
    [
        (b"old", ("set", "k", "new"), b"new"),
        (None, ("set", "k", "new"), b"new"),
        (b"old", ("del", "k"), MISS),
        (b"old", ("flushall",), MISS),
    ],
    ids=["set", "created", "del", "flushall"],
)
def test_a_fetch_that_an_invalidation_overtakes_leaves_nothing(
    start, server, proxy, before, change, after
):
    front = start(proxy.url)
    make_copy(front.daemon, server, "marker")
    if before:
        server("set", "k", before)
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b":-1\r\n" if before else b":-2\r\n")  # PTTL's reply
        server(*change)
        server("del", "marker")
        wait_until(lambda: copies(front.daemon) == 0, "the invalidations")
        proxy.release(Flow.REPLIES)
        assert reader.read() == before
    assert get(front.daemon, "k") == after


def test_a_later_reader_does_not_join_a_stale_fetch(start, server, proxy):
    front = start(proxy.url)
    server("set", "k", "old")
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "k") as early:
        proxy.wait_until_held(b"old\r\n:-1\r\n")
        server("set", "k", "new")
        wait_for_count(front.daemon, "invalidations", 1)
        with ask(front, "get", "k") as late:
            wait_until(lambda: front.daemon.info("keyspace_misses") == "2", "the later miss")
            proxy.release_through(b"old\r\n:-1\r\n")
            assert early.read() == b"old"
            assert copies(front.daemon) == 0
            proxy.release(Flow.REPLIES)
            assert late.read() == b"new"
    assert contents(front.daemon, DATABASE) == {"k": "new"}


def test_a_write_is_seen_before_its_invalidation_comes(start, server, proxy):
    front = start(proxy.url)
    daemon = front.daemon
    proxy.hold(Flow.INVALIDATIONS)
    for write, after in [
        (("set", "k", "new"), b"new"),
        (("set", "k", "new", "ifeq", "1"), b"new"),
        (("mset", "other", "v", "k", "new"), b"new"),
        (("incr", "k"), b"2"),
        (("del", "k"), MISS),
        (("getdel", "k"), MISS),
        (("pexpireat", "k", 1), MISS),
    ]:
        # After a miss, this write has a remembered absence to end.
        daemon.ok("-n", DATABASE, "set", "k", "1")
        assert get(daemon, "k") == b"1"
        assert copies(daemon) == 1
        daemon.ok("-n", DATABASE, *write)
        assert get(daemon, "k") == after, write

    make_copy(daemon, server, "relayed")
    with ask(front, "append", "relayed", "er") as writer:
        assert writer.read() == 5
    assert get(daemon, "relayed") == b"older"
    assert link_count(daemon, "invalidations") == 0


# A long copy takes several turns to store, so the write finds it still waiting.
@pytest.mark.parametrize("old", [b"old", (5 << 20) * b"." + b"old"], ids=["short", "long"])
def test_a_write_behind_a_fetch_drops_the_copy_that_it_leaves(start, server, proxy, old):
    front = start(proxy.url)
    server("set", "k", old)
    proxy.hold(Flow.INVALIDATIONS)
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b"old")
        with ask(front, "set", "k", "new") as writer:
            proxy.wait_until_held(b"+OK")
            proxy.release(Flow.REPLIES)
            assert (reader.read() == old, writer.read()) == (True, OK)
    assert get(front.daemon, "k") == b"new"


@pytest.mark.parametrize("flush", ["flushall", "flushdb"])
def test_a_flush_upstream_drops_the_copies_and_no_local_key(start, server, flush):
    daemon = start(server.url).daemon
    daemon.ok("set", "local", "v")
    make_copy(daemon, server, "k")
    server(flush)
    wait_until(lambda: get(daemon, "k") == MISS, "the copy to go")
    assert (link_count(daemon, "drops"), link_count(daemon, "connects")) == (1, 1)
    assert contents(daemon) == {"local": "v"}
