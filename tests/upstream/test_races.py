"""A near cache's fetches, writes and invalidations, in the orders that could leave a stale copy."""

import pytest

from tests.persistence.steps import contents
from tests.support.programs import wait_until
from tests.support.redis_front import OK, QUEUED, encode, error
from tests.support.upstreams import DATABASE, connect, link_count, wait_for_proof
from tests.upstream.holding_proxy import Flow
from tests.upstream.near_steps import (
    FETCHED_AT_ONCE, MISS, MODES, ask, ask_and_miss, assert_serves_local_keys, copies, get,
    is_unanswered, make_copy, wait_for_count, wait_for_hit,
)

DOTS = 16 * b"."
LONG_OLD = 2 * FETCHED_AT_ONCE * b"." + b"old"


def test_a_pipeline_runs_to_its_end_though_its_client_has_left(start, server):
    front = start(server.url)
    server.pause()
    with ask(front, "incr", "k") as client:
        wait_for_count(front.daemon, "forwarded", 1)
        client.write(99 * encode("incr", "k"))
    assert_serves_local_keys(front.daemon)  # by now it has seen the hang-up
    server.resume()
    wait_until(lambda: server("get", "k") == b"100", "every command to arrive")


# ---- Fetches and invalidations ----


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
def test_a_fetch_with_an_invalidation_right_behind_it_leaves_nothing(
    start, server, proxy, before, change, after
):
    front = start(proxy.url)
    if before:
        server("set", "k", before)
    proxy.hold(Flow.TRACKED, once=b":-")  # PTTL's reply
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b":-")
        server(*change)
        proxy.wait_until_held(b"invalidate")
        proxy.release(Flow.TRACKED)
        assert reader.read() == before
    wait_for_proof(front.daemon)
    assert get(front.daemon, "k") == after


@pytest.mark.parametrize(
    "change, after",
    [(("set", "k", "new"), b"new"), (("del", "k"), MISS), (("flushall",), MISS)],
    ids=["set", "del", "flushall"],
)
def test_a_long_value_that_an_invalidation_overtakes_leaves_nothing(
    start, server, proxy, change, after
):
    front = start(proxy.url)
    make_copy(front.daemon, server, "marker")
    server("set", "k", LONG_OLD)
    proxy.hold(Flow.FORWARDED, once=DOTS)
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b"old")
        server(*change)
        server("del", "marker")
        wait_until(lambda: copies(front.daemon) == 0, "the invalidations")
        proxy.release(Flow.FORWARDED)
        assert reader.read() == LONG_OLD
    assert get(front.daemon, "k") == after


def test_a_later_reader_does_not_join_a_stale_fetch(start, server, proxy):
    front = start(proxy.url)
    server("set", "k", LONG_OLD)
    proxy.hold(Flow.FORWARDED, once=DOTS)
    with ask(front, "get", "k") as early:
        proxy.wait_until_held(b"old")
        server("set", "k", "new")
        wait_for_count(front.daemon, "invalidations", 1)
        with ask_and_miss(front, "k") as late:
            proxy.release(Flow.FORWARDED)
            assert (early.read() == LONG_OLD, late.read()) == (True, b"new")
    assert contents(front.daemon, DATABASE) == {"k": "new"}


@pytest.mark.parametrize("before, after", [(None, b"new"), (b"old", None), (b"old", b"new")])
def test_a_key_changes_between_the_two_commands_of_its_fetch(start, server, proxy, before, after):
    """GETRANGE gives an empty string for an absent key, which must not pass for its value."""
    front = start(proxy.url)
    if before:
        server("set", "k", before)
    proxy.hold(Flow.REQUESTS, once=b"PTTL")
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b"PTTL")
        proxy.release_through(b"%d\r\n" % FETCHED_AT_ONCE)
        wait_until(lambda: "getrange" in server.calls(), "the first command")
        server("set", "k", after) if after else server("del", "k")
        proxy.release(Flow.REQUESTS)
        assert reader.read() in (before, after)
    wait_for_proof(front.daemon)
    assert get(front.daemon, "k") == (after or MISS)


# ---- Writes ----


def test_a_write_is_seen_before_its_invalidation_comes(start, server, proxy):
    front = start(proxy.url)
    daemon = front.daemon

    def read_after(write):
        proxy.hold(Flow.TRACKED)
        write()
        assert copies(daemon) == 0
        with ask_and_miss(front, "k") as reader:
            proxy.release(Flow.TRACKED)
            return reader.read()

    for write, after in [
        (("set", "k", "new"), b"new"),
        (("set", "k", "new", "ifeq", "1"), b"new"),
        (("mset", "other", "v", "k", "new"), b"new"),
        (("incr", "k"), b"2"),
        (("del", "k"), None),
        (("getdel", "k"), None),
        (("pexpireat", "k", 1), None),
    ]:
        # After a miss, this write has a remembered absence to end.
        assert read_after(lambda: daemon.ok("-n", DATABASE, "set", "k", "1")) == b"1"
        wait_for_hit(daemon, "k", b"1")
        assert read_after(lambda: daemon.ok("-n", DATABASE, *write)) == after, write

    make_copy(daemon, server, "k")
    with connect(front) as writer:
        assert read_after(lambda: writer("append", "k", "er")) == b"older"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("old", [b"old", None])
def test_a_fetch_that_a_write_overtakes_leaves_nothing(start, server, proxy, mode, old):
    front = start(proxy.url, mode=mode)
    last_reply = b":-1\r\n" if old else b":-2\r\n"
    if old:
        server("set", "k", old)
    proxy.hold(Flow.TRACKED, once=last_reply)
    with ask(front, "get", "k") as early, connect(front) as writer:
        proxy.wait_until_held(last_reply)
        proxy.hold(Flow.TRACKED)
        assert writer("set", "k", "new") == OK
        with ask_and_miss(front, "k") as late:
            proxy.release_through(last_reply)  # but not the invalidation
            assert early.read() == old
            with ask_and_miss(front, "k") as latest:
                proxy.release(Flow.TRACKED)
                assert late.read() == latest.read() == b"new"


def test_a_write_behind_a_long_fetch_drops_the_copy_that_it_leaves(start, server, proxy):
    """A long copy takes several turns to store, so the write finds it still waiting."""
    front = start(proxy.url)
    old = (5 << 20) * b"." + b"old"
    server("set", "k", old)
    proxy.hold(Flow.FORWARDED, once=DOTS)
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b"old")
        proxy.hold(Flow.TRACKED)
        with ask(front, "set", "k", "new") as writer:
            wait_until(lambda: server("strlen", "k") == 3, "the write to arrive")
            proxy.release(Flow.FORWARDED)
            assert (reader.read() == old, writer.read()) == (True, OK)
    with ask_and_miss(front, "k") as late:
        proxy.release(Flow.TRACKED)
        assert late.read() == b"new"


UNDECLARED = "return redis.call('set', 'k', 'new')"


@pytest.mark.parametrize("way", ["eval", "evalsha", "fcall", "multi", "failing"])
def test_a_scripts_reply_waits_for_the_invalidations_that_it_caused(start, server, proxy, way):
    front = start(proxy.url, mode="transparent")
    library = f"#!lua name=l\nredis.register_function('f', function() {UNDECLARED} end)"
    assert server("function", "load", library) == b"l"
    words, reply = {
        "eval": (("eval", UNDECLARED, 0), OK),
        "evalsha": (("evalsha", server("script", "load", UNDECLARED), 0), OK),
        "fcall": (("fcall", "f", 0), OK),
        "multi": (("exec",), [OK]),
        "failing": (("eval", UNDECLARED[7:] + " return {err='ERR late'}", 0), error("ERR late")),
    }[way]
    server("set", "k", "old")
    wait_for_hit(front.daemon, "k", b"old")
    with connect(front) as client:
        if way == "multi":
            assert [client("multi"), client("eval", UNDECLARED, 0)] == [OK, QUEUED]
        proxy.hold(Flow.TRACKED)
        client.write(encode(*words) + encode("get", "k"))
        proxy.wait_until_held(b"invalidate")
        assert is_unanswered(client)
        proxy.release(Flow.TRACKED)
        assert [client.read(), client.read()] == [reply, b"new"]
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


def test_a_swapdb_upstream_is_noticed_though_it_sends_no_invalidation(start, server):
    daemon = start(server.url).daemon
    with server.connect() as other:
        assert other("select", 1) == other("set", "k", "swapped") == OK
    make_copy(daemon, server, "k")
    server.ok("swapdb", 0, 1)
    wait_for_count(daemon, "drops", 1)
    assert (get(daemon, "k"), link_count(daemon, "connects")) == (b"swapped", 1)
