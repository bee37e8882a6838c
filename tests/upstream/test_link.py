"""A near cache's link to a standalone server: how it fails, and what info says of it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, is_error
from tests.support.upstreams import (
    DATABASE, Server, link_count, link_info, wait_for_link, wait_for_proof,
)
from tests.upstream.holding_proxy import Flow
from tests.upstream.near_steps import (
    MISS, OUTCOME_UNKNOWN, SHORT, SHORT_SECONDS, UNAVAILABLE, ask, assert_serves_local_keys, cli,
    copies, get, make_copy, wait_for_count, wait_for_error,
)

# ---- The link fails ----


def test_a_write_that_a_lost_connection_hid_is_seen(start, server):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    [tracking] = server.connections(tracking=True)
    with server.connect() as other:
        other("multi")
        other("client", "kill", "id", tracking)
        other("set", "k", "new")
        assert other("exec")[0] >= 1
    wait_for_count(daemon, "connects", 2)
    assert get(daemon, "k") == b"new"
    assert link_count(daemon, "invalidations") == 0

    server("set", "k", "tracked again")
    wait_until(lambda: get(daemon, "k") == b"tracked again", "an invalidation")


def test_the_connection_for_writes_is_dialled_on_first_use_and_again(start, server):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    assert server.connections(tracking=False) == []
    for value in b"first", b"second":
        daemon.ok("-n", DATABASE, "set", "k", value)
        daemon.ok("-n", DATABASE, "set", "other", value)
        assert get(daemon, "k") == value
        assert server.cut(tracking=False) == 1
        wait_for_proof(daemon)


def test_silence_on_the_connection_for_writes_ends_a_write(start, server, proxy):
    front = start(proxy.url, max_stale="1s")
    make_copy(front.daemon, server, "k", b"12344")
    proxy.hold(Flow.FORWARDED, once=b":12345")
    with ask(front, "incr", "k") as writer:
        assert is_error(writer.read(), "did not confirm the write")
    proxy.release(Flow.FORWARDED)
    wait_for_link(front.daemon)
    assert get(front.daemon, "k") in (b"12345", UNAVAILABLE)
    wait_until(lambda: cli(front.daemon, "set", "k", "v").returncode == 0, "writes to resume")


@pytest.mark.parametrize("flow", [Flow.REQUESTS, Flow.TRACKED])
def test_silence_in_either_direction_ends_reads_at_max_stale(start, server, proxy, flow):
    daemon = start(proxy.url, max_stale=SHORT).daemon
    make_copy(daemon, server, "k")
    proxy.hold(flow)
    if flow is Flow.TRACKED:
        server("set", "k", "new")
    time.sleep(SHORT_SECONDS)
    assert get(daemon, "k") == UNAVAILABLE
    assert cli(daemon, "set", "refused", "v").returncode == UNAVAILABLE
    assert link_info(daemon)["link"] in ("silent", "down")
    assert link_count(daemon, "unconfirmed_ms") >= SHORT_SECONDS * 1000

    proxy.release(flow)
    wait_for_link(daemon)
    assert copies(daemon) == 0
    wait_until(lambda: get(daemon, "k") == server("get", "k"), "reads to resume")
    assert server("exists", "refused") == 0


def test_a_stopped_upstream_is_given_up_and_local_keys_are_served(start, server):
    front = start(server.url, max_stale=SHORT)
    daemon = front.daemon
    make_copy(daemon, server, "k")
    server.pause()
    with ask(front, "get", "uncopied") as waiting:
        assert_serves_local_keys(daemon)
        assert is_error(waiting.read(), "the upstream is unavailable")
    wait_for_link(daemon, "down")
    wait_for_error(daemon, "it does not answer")
    assert get(daemon, "k") == UNAVAILABLE
    with ask(front, "get", "k") as reader:
        assert is_error(reader.read(), "it does not answer")
    assert_serves_local_keys(daemon)

    server.resume()
    wait_until(lambda: get(daemon, "k") == b"old", "reads to resume")


def test_hits_outlive_the_upstream_until_it_is_back(start, server):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    server.kill()
    wait_for_link(daemon, "down")
    assert get(daemon, "k") == b"old"
    assert get(daemon, "uncopied") == UNAVAILABLE
    assert cli(daemon, "set", "k", "refused").returncode == UNAVAILABLE

    server.start()
    wait_for_link(daemon)
    assert get(daemon, "k") == MISS


def test_the_upstream_may_come_after_the_daemon(start, server):
    server.kill()
    daemon = start(f"unix://{server.socket}", linked=False).daemon
    wait_for_error(daemon, "Connection refused")
    assert (link_info(daemon)["link"], link_count(daemon, "unconfirmed_ms")) == ("down", -1)
    assert get(daemon, "k") == UNAVAILABLE
    assert_serves_local_keys(daemon)
    assert daemon.log().count("Connection refused") == 1

    server.start()
    wait_for_link(daemon)
    make_copy(daemon, server, "k")


def test_a_write_under_way_has_an_unknown_outcome(start, server, proxy):
    daemon = start(proxy.url).daemon
    daemon.ok("-n", DATABASE, "set", "dials", "v")
    make_copy(daemon, server, "k", b"1")
    proxy.hold(Flow.REPLIES)
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(cli, daemon, "incr", "k")
        wait_until(lambda: server("get", "k") == b"2", "the write to arrive")
        server("client", "kill", "type", "normal")
    assert write.result().returncode == OUTCOME_UNKNOWN
    assert b"did not confirm the write" in write.result().stderr
    assert get(daemon, "k") == UNAVAILABLE

    proxy.release(Flow.REPLIES)
    wait_for_link(daemon)
    assert get(daemon, "k") == b"2"


def test_a_replica_refuses_writes_and_is_dialled_again(start, server, scratch):
    with Server(scratch) as master:
        daemon = start(server.url).daemon
        assert server("replicaof", "127.0.0.1", master.port) == OK
        refused = cli(daemon, "set", "k", "v")
        assert refused.returncode == UNAVAILABLE
        assert b"READONLY" in refused.stderr
        wait_for_count(daemon, "connects", 2)
        wait_for_error(daemon, "it is a replica")

        assert server("replicaof", "no", "one") == OK
        daemon.ok("-n", DATABASE, "set", "k", "v")
        assert server("get", "k") == b"v"


# ---- Info ----


def test_info_counts_what_it_says(start, server, proxy):
    front = start(proxy.url)
    daemon = front.daemon
    expected = dict.fromkeys(
        ["fetches", "shared_fetches", "absent_hits", "forwarded", "invalidations", "drops"], 0
    ) | {"cluster": 0, "nodes": 1, "connects": 1, "nodes_down": 0, "stale": 0}

    def expect(**changes):
        expected.update(changes)
        fields = link_info(daemon)
        assert {name: int(fields[name]) for name in expected} == expected

    expect()
    assert (link_info(daemon)["url"], link_info(daemon)["last_error"]) == (proxy.url, "")
    assert (link_info(daemon)["mode"], link_count(daemon, "touched")) == ("copies", 0)

    server("mset", "a", "1", "b", "2")
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "a") as first, ask(front, "get", "a") as second:
        wait_for_count(daemon, "shared_fetches", 1)
        proxy.release(Flow.REPLIES)
        assert first.read() == second.read() == b"1"
    assert get(daemon, "a") == b"1"
    expect(fetches=1, shared_fetches=1)
    assert (daemon.info("keyspace_hits"), daemon.info("keyspace_misses")) == ("1", "2")
    assert server.calls()["getrange"] == 1

    daemon.ok("-n", DATABASE, "set", "a", "3")
    wait_for_count(daemon, "invalidations", 1)
    expect(forwarded=1, invalidations=1)

    assert get(daemon, "b") == b"2"
    server("flushall")
    wait_for_count(daemon, "drops", 1)
    expect(fetches=2, drops=1)

    # An absence is forgotten after a second, which a busy machine may take between two reads.
    misses = 0
    while link_count(daemon, "absent_hits") == 0:
        assert get(daemon, "absent") == MISS
        misses += 1
        assert misses < 20
    expect(fetches=2 + misses - 1, absent_hits=1)

    proxy.hold(Flow.TRACKED)
    proxy.wait_until_held(b"PONG")
    time.sleep(0.05)
    assert link_count(daemon, "unconfirmed_ms") >= 50
    proxy.hold(Flow.REQUESTS)  # so that no later ping replaces the figure
    proxy.release(Flow.TRACKED)
    wait_for_count(daemon, "lag_us", 50_000)
