"""DELMATCH in a near cache."""

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, encode, is_error
from tests.support.upstreams import connect
from tests.upstream.cluster_steps import Cache
from tests.upstream.clusters import slot_of
from tests.upstream.holding_proxy import Flow
from tests.upstream.near_steps import OUTCOME_UNKNOWN, cli

KEYS = [f"k:{number}" for number in range(2500)]
PAIRS = [word for key in KEYS for word in (key, "v")]


def test_it_deletes_the_upstreams_keys_and_their_copies_in_pipeline_order(start, server):
    server.ok("mset", *PAIRS, "other", "v", "k:spared", "v")
    with connect(start(server.url, mode="transparent")) as client:
        assert client("get", "k:1") == b"v"
        client.write(encode("set", "k:before", 1) + encode("delmatch", "k:*", "except", "*spared")
                     + encode("get", "k:1") + encode("set", "k:after", 1))
        assert [client.read() for _ in range(4)] == [OK, len(KEYS) + 1, None, OK]
        assert client("multi") == OK and is_error(client("delmatch", "*"), "not allowed")
    assert sorted(server("keys", "*")) == [b"k:after", b"k:spared", b"other"]


def test_it_waits_for_the_invalidation_of_a_key_that_another_host_deleted(start, server, proxy):
    server.ok("set", "k:1", "v")
    front = start(proxy.url, mode="transparent")
    with connect(front) as client, connect(front) as bystander:
        assert client("delmatch", "none") == 0  # so that no handshake is held below
        assert client("get", "k:1") == b"v"
        proxy.hold(Flow.TRACKED)
        assert server("del", "k:1") == 1
        proxy.hold(Flow.FORWARDED, once=b"*0\r\n")
        client.write(encode("delmatch", "k:*") + encode("get", "k:1"))
        proxy.wait_until_held(b"*0\r\n")
        proxy.release(Flow.FORWARDED)
        assert bystander("dbsize") == 0  # so the daemon has had the scan's reply too
        proxy.release(Flow.TRACKED)
        assert [client.read(), client.read()] == [0, None]


def test_it_starts_again_after_a_swap(start, server, proxy):
    with server.connect() as direct, connect(start(proxy.url, mode="transparent")) as client:
        assert [direct("mset", *PAIRS), direct("swapdb", 0, 5), direct("mset", *PAIRS)] == [OK] * 3
        proxy.hold(Flow.REQUESTS, once=b"DEL")
        client.send("delmatch", "k:*[05]")
        proxy.wait_until_held(b"DEL")
        # The table that comes also has keys that the walk has not listed, behind its cursor.
        assert direct("select", 5) == direct("mset", *(f"{w}0" for w in PAIRS)) == OK
        assert direct("swapdb", 0, 5) == OK
        proxy.release(Flow.REQUESTS)
        assert not is_error(client.read())
    assert server("keys", "k:*[05]") == []


def test_a_range_means_what_it_does_in_a_local_database(start, server):
    server.ok("mset", b"k\x01", 1, "kA", 1, "kz", 1, b"k\xc3", 1)
    with connect(start(server.url, mode="transparent")) as client:
        assert client("delmatch", b"k[a-\xff]") == 2
    assert sorted(server("keys", "*")) == [b"k\x01", b"kA"]


def test_copies_mode_refuses_it_by_name_and_counts_that(start, server):
    server.ok("set", "k", "v")
    front = start(server.url, mode="copies")
    with connect(front) as client:
        assert is_error(client("delmatch", "*"), 'DELMATCH cannot find an upstream\'s keys in mode')
        assert b"delmatch@upstream" in client("info", "commandstats")
    assert server("dbsize") == 1


def test_an_upstream_that_refuses_is_reported(start, server):
    server.ok("set", "k", "v")
    daemon = start(server.url, mode="transparent").daemon
    for right in "-del", "-scan":
        server.ok("acl", "setuser", "default", right)
        refused = cli(daemon, "del", "--match", "*")
        assert refused.returncode not in (0, OUTCOME_UNKNOWN) and b"NOPERM" in refused.stderr
    assert server("dbsize") == 1


def test_an_upstream_that_is_lost_part_way_is_reported(start, server, proxy):
    server.ok("mset", *PAIRS)
    with connect(start(proxy.url, mode="transparent")) as client:
        proxy.hold(Flow.REQUESTS, once=b"DEL")
        client.send("delmatch", "k:*")
        proxy.wait_until_held(b"DEL")
        server.cut(tracking=False)
        assert is_error(client.read(), "only some of the matching keys were deleted")


@pytest.fixture
def cache(start_daemon, scratch, cluster):
    return Cache(start_daemon, scratch, cluster.nodes[0].url, mode="transparent")


def test_it_finds_a_key_that_migrates_to_a_master_that_it_has_finished(cluster, cache):
    last, middle, first = cluster.nodes[:3]  # in the order of the walk
    key = cluster.key_of_each_master()[last]
    assert cache("mset", "other", "v", key, "v", *PAIRS[:400]) == OK
    cluster.begin_move(slot_of(key), first)
    with connect(cache.front) as client:
        middle.pause()
        client.send("delmatch", "k*")
        wait_until(lambda: "scan" in first.calls(), "the first master's turn")
        cluster.move_keys(slot_of(key), first, key)
        middle.resume()
        assert client.read() == 201
    assert [left for node in cluster.nodes for left in node("keys", "*")] == [b"other"]
