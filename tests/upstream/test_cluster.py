"""A near cache in front of a Cluster: routing, slots that move, and masters that fail over."""

import signal

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, encode, is_error
from tests.support.upstreams import DATABASE, connect, link_count, link_info, wait_for_proof
from tests.upstream.cluster_steps import Cache
from tests.upstream.clusters import SLOTS, Cluster, slot_of
from tests.upstream.near_steps import (
    MODES, add_user, assert_follows, documented_rights, get, wait_for_count,
)
from tests.upstream.staleness import KEYS, Checker, start_checked

UNAVAILABLE, REFUSED = 3, 4  # larder-cli's exit codes


@pytest.fixture
def cache(start_daemon, scratch, cluster):
    return Cache(start_daemon, scratch, cluster.nodes[0].url)


def test_a_key_of_every_slot_is_fetched_and_invalidated(cluster, cache):
    by_slot = {slot_of(key): key for key in map(str, range(200_000))}
    assert len(by_slot) == SLOTS
    keys = list(by_slot.values())

    def store_all(prefix):
        for first, last, *_ in cluster.nodes[0]("cluster", "slots"):
            with cluster.owner(first).connect() as client:
                for slot in range(first, last + 1):
                    client.send("set", by_slot[slot], prefix + by_slot[slot])
                assert all(client.read() == OK for _ in range(first, last + 1))

    store_all("old")
    assert cache.get_many(keys) == ["old" + key for key in keys]
    assert cache("dbsize") == SLOTS
    store_all("new")
    wait_until(lambda: cache("dbsize") == 0, "the invalidations")
    assert cache("mget", *keys) == [b"new" + key.encode() for key in keys]
    assert cluster.errors("MOVED") == 0
    assert [cache.count(field) for field in ("nodes", "connects", "drops")] == [3, 1, 0]


def test_tagged_and_binary_keys_go_straight_to_their_master(cluster, cache):
    shapes = ["{%d}", "a{%d}b", "{%d}{x}", "{}{%d}", "{{%d}}", "}%d{", "{%d", "}{%d}", "\xff\0%d"]
    keys = [b"", *((shape % n).encode("latin-1") for shape in shapes for n in range(8))]
    for key in keys:
        assert cache("set", key, b"old" + key) == OK
    assert cache("mget", *keys, "absent") == [*(b"old" + key for key in keys), None]
    assert cluster.errors("MOVED") == 0
    assert cache("dbsize") == len(keys)

    for key in keys:
        assert cluster("getset", key, "new") == b"old" + key
    wait_until(lambda: cache("mget", *keys) == [b"new"] * len(keys), "the invalidations")


def test_one_write_to_several_slots_is_refused(cluster, cache):
    assert cluster("set", "a", "kept") == OK
    refused = cache.cli("mset", "a", 1, "b", 2)
    assert refused.returncode == REFUSED and b"CROSSSLOT" in refused.stderr
    assert is_error(cache("mset", "a", 1, "b", 2), "one {tag}")
    assert is_error(cache("del", "a", "b"), "CROSSSLOT")
    assert [cluster("get", key) for key in "ab"] == [b"kept", None]

    cache.ok("mset", "{t}a", 1, "{t}b", 2)
    assert cluster("mget", "{t}a", "{t}b") == [b"1", b"2"]


@pytest.mark.parametrize("url", ["redis://localhost:{0.port}", "unix://{0.socket}"])
def test_the_url_may_name_a_node_otherwise_than_the_cluster_does(
    start_daemon, scratch, cluster, url
):
    cache = Cache(start_daemon, scratch, url.format(cluster.nodes[0]))
    wait_until(lambda: cache.count("nodes") == 3, "the first connection to be closed")
    for key in "abc":
        assert cluster("set", key, "old") == OK
        cache.wait_for_copy(key, b"old")
        assert cluster("set", key, "new") == OK
        cache.wait_for_copy(key, b"new")


def test_a_half_migrated_slot(cluster, cache):
    slot = slot_of("half")
    target = cluster.other_master(slot)
    assert cluster("mset", "{half}gone", 1, "{half}left", 2, "{half}also", 3) == OK
    assert cluster("set", "bystander", "b") == OK
    assert cache.get_many(["{half}gone", "{half}left", "bystander"]) == ["1", "2", "b"]

    cluster.reset_statistics()
    cluster.begin_move(slot, target)
    try:
        cluster.move_keys(slot, target, "{half}gone", "{half}also")
        wait_until(lambda: not cache.has_copy("{half}gone"), "the migration's invalidation")
        assert cache.get_many(["{half}gone", "{half}left", "{half}none"]) == ["1", "2", None]
        assert cluster.errors("ASK") > 0
        assert not cache.has_copy("{half}gone") and cache.has_copy("{half}left")

        # One command, a transaction, one of several keys, and a script.
        cache.ok("set", "{half}new", "n")
        assert cache.ok("incr", "{half}gone") == b"2\n"
        cache.ok("mset", "{half}gone", 10, "{half}also", 30)
        assert cache.ok("getdel", "{half}also") == b"30"
        assert cache.ok("incr", "{half}left") == b"3\n"
        assert target("cluster", "countkeysinslot", slot) == 2

        split = cache.cli("mset", "{half}gone", "x", "{half}left", "x")
        assert split.returncode == UNAVAILABLE and b"TRYAGAIN" in split.stderr
        assert cache.get_many(["{half}gone", "{half}left", "{half}new"]) == ["10", "3", "n"]
        assert cluster.errors("MOVED") == 0
    finally:
        cluster.finish_move(slot, target)

    cache.wait_for_copy("{half}gone", b"10")
    assert target("mset", "{half}gone", "moved", "{half}left", "moved") == OK
    cache.wait_for_copy("{half}gone", b"moved")
    cache.wait_for_copy("{half}left", b"moved")
    assert cache.has_copy("bystander")
    assert [cache.count(field) for field in ("connects", "drops")] == [1, 0]


@pytest.mark.parametrize("command, reply, left", [("get", b"1", b"1"), ("incr", 2, b"2")])
def test_moved_is_followed(cluster, cache, command, reply, left):
    slot = slot_of("moved")
    target = cluster.other_master(slot)
    assert cluster("set", "moved", 1) == OK
    with connect(cache.front) as client:
        # Stopped, the daemon meets the request before it can learn of the move.
        cache.daemon.process.send_signal(signal.SIGSTOP)
        cluster.move(slot, target)
        cluster.reset_statistics()
        client.send(command, "moved")
        cache.daemon.process.send_signal(signal.SIGCONT)
        assert client.read() == reply
    assert cluster.errors("MOVED") > 0
    assert target("get", "moved") == left


@pytest.mark.parametrize("mode", MODES)
def test_a_pipeline_keeps_its_order_when_it_is_redirected(start_daemon, scratch, cluster, mode):
    cache = Cache(start_daemon, scratch, cluster.nodes[0].url, mode=mode)
    slot = slot_of("moved")
    with connect(cache.front) as client:
        assert client("set", "moved", 0) == OK
        cache.daemon.process.send_signal(signal.SIGSTOP)
        cluster.move(slot, cluster.other_master(slot))
        client.write(b"".join(encode("getset", "moved", n + 1) for n in range(2000)))
        cache.daemon.process.send_signal(signal.SIGCONT)
        assert [int(client.read()) for _ in range(2000)] == list(range(2000))


def test_nodes_that_disagree_are_not_followed_for_ever(cluster, cache):
    slot = slot_of("disputed")
    source, target = cluster.owner(slot), cluster.other_master(slot)
    cluster.begin_move(slot, target)
    target.ok("cluster", "setslot", slot, "stable")
    try:
        refused = cache.cli("set", "disputed", "v")
    finally:
        source.ok("cluster", "setslot", slot, "stable")
    assert refused.returncode == UNAVAILABLE and b"disagree" in refused.stderr
    assert cache("get", "disputed") is None
    cache.ok("set", "disputed", "v")


def test_a_slot_moves_to_an_empty_master_and_back(cluster, cache):
    slot = slot_of("k")
    source, newcomer = cluster.owner(slot), cluster.spares[0]
    assert cluster("set", "k", 1) == OK
    cache.wait_for_copy("k", b"1")

    cluster.begin_move(slot, newcomer)
    cluster.move_keys(slot, newcomer, "k")
    assert cache.ok("incr", "k") == b"2\n"
    cluster.finish_move(slot, newcomer)
    cache.wait_for_copy("k", b"2")
    assert cache.count("nodes") == 4
    assert newcomer("set", "k", 3) == OK
    cache.wait_for_copy("k", b"3")

    cluster.move(slot, source)
    wait_until(lambda: cache.count("nodes") == 3, "the empty master to be let go")
    assert source("set", "k", 4) == OK
    cache.wait_for_copy("k", b"4")
    assert cache.count("connects") == 1


def test_resharding_under_load(start_daemon, scratch, cluster):
    fronts = start_checked(start_daemon, scratch, *cluster.nodes[:2])
    homes = {slot: cluster.owner(slot) for slot in map(slot_of, KEYS[:9])}
    with Checker(scratch, cluster, fronts) as checker:
        for slot in homes:
            cluster.begin_move(slot, cluster.spares[0])
        for key in KEYS[:9:2]:
            cluster.move_keys(slot_of(key), cluster.spares[0], key)
        wait_until(lambda: cluster.errors("ASK") > 200, "requests to half-moved slots")
        for slot in homes:
            cluster.finish_move(slot, cluster.spares[0])
        checker.expect_service()
        for slot, home in homes.items():
            cluster.move(slot, home)


def test_hot_keys_are_touched_on_their_own_masters(cluster, cache):
    keys = [f"hot{number}" for number in range(30)]
    for key in keys:
        assert cluster("set", key, "v") == OK
    cluster.reset_statistics()

    def all_are_told():
        assert cache.get_many(keys) == ["v"] * len(keys)
        return all("touch" in node.calls() for node in cluster.key_of_each_master())

    wait_until(all_are_told, "a TOUCH on every master")
    assert cluster.errors("CROSSSLOT") == cluster.errors("MOVED") == 0


@pytest.mark.parametrize("mode", MODES)
def test_the_documented_rights_are_enough_for_a_cluster(start_daemon, scratch, cluster, mode):
    for node in cluster.nodes:
        login = add_user(node, *documented_rights(mode), "+set")
    cache = Cache(start_daemon, scratch, cluster.nodes[0].url, mode=mode, **login)
    for key in cluster.key_of_each_master().values():
        assert_follows(cache.daemon, cluster, key)
    slot = slot_of("asked")
    target = cluster.other_master(slot)
    cluster.begin_move(slot, target)
    try:
        assert [cache("set", "asked", "v"), cache("get", "asked")] == [OK, b"v"]
    finally:
        cluster.finish_move(slot, target)
    assert [node("acl", "log") for node in cluster.nodes] == [[]] * len(cluster.nodes)


# ---- Masters that fail ----


def test_a_lost_connection_to_one_master_does_not_restart_the_link(cluster, cache):
    keys = cluster.key_of_each_master()
    for master, key in keys.items():
        assert master("set", key, "old") == OK
        cache.wait_for_copy(key, b"old")
        [tracking] = master.connections(tracking=True)
        with master.connect() as other:
            other("multi")
            other("client", "kill", "id", tracking)
            other("set", key, "hidden")
            assert other("exec") == [1, OK]
        cache.wait_for_copy(key, b"hidden")
        assert_follows(cache.daemon, master, key)
    assert [cache.count(field) for field in ("connects", "nodes", "nodes_down")] == [1, 3, 0]


def test_a_silent_master_makes_only_its_own_slots_unavailable(start_daemon, scratch, cluster):
    (silent, lost_key), *others = cluster.key_of_each_master().items()
    daemon = Cache(start_daemon, scratch, silent.url, mode="transparent", max_stale="1s").daemon
    assert_follows(daemon, silent, lost_key)
    silent.pause()
    wait_until(lambda: get(daemon, lost_key) == UNAVAILABLE, "its copy to be refused")
    wait_for_count(daemon, "nodes_down", 1)
    wait_for_proof(daemon)
    for master, key in others:
        assert_follows(daemon, master, key)
    assert daemon.cli("-n", DATABASE, "set", lost_key, "refused").returncode == UNAVAILABLE
    assert get(daemon, lost_key) == UNAVAILABLE
    fields = link_info(daemon)
    assert [fields[name] for name in ("link", "nodes_down", "connects")] == ["up", "1", "1"]

    silent.resume()
    wait_until(lambda: get(daemon, lost_key) == b"written", "its slots to be served")
    assert_follows(daemon, silent, lost_key)
    assert link_count(daemon, "nodes_down") == 0


def test_masters_fall_silent_under_load(start_daemon, scratch, cluster):
    first, second, _ = cluster.key_of_each_master()
    lost = [key for key in KEYS if cluster.owner(slot_of(key)) is first]
    fronts = start_checked(start_daemon, scratch, first, second)
    with Checker(scratch, cluster, fronts) as checker:
        try:
            first.pause()
            checker.expect_refusals(*fronts, keys=lost)
            checker.expect_hits(set(KEYS) - set(lost))
            # The last one may be the one that is cut off, and has been replaced.
            second.pause()
            checker.expect_refusals(*fronts)
        finally:
            first.resume()
            second.resume()


def test_the_urls_node_leaves_the_cluster_and_keeps_running(start_daemon, scratch):
    with Cluster(scratch, masters=1, spares=1) as cluster:
        master, leaver = cluster.nodes
        cache = Cache(start_daemon, scratch, leaver.url)
        leaver.ok("cluster", "reset")
        assert master.cut(tracking=True) == 1
        wait_until(lambda: cache.count("connects") == 2, "the link to come back")
        cache.ok("set", "k", "v")
        assert master("get", "k") == b"v"


def test_the_only_master_is_replaced_by_its_replica(start_daemon, scratch):
    with Cluster(scratch, masters=1, spares=1) as cluster:
        first, second = cluster.nodes
        cluster.replicate(second, first)
        assert first("set", "k", "old") == OK
        cache = Cache(start_daemon, scratch, second.url)
        cache.wait_for_copy("k", b"old")

        # No connection breaks and no key changes, but the new master tracks nothing.
        second.ok("cluster", "failover")
        wait_until(lambda: not cache.has_copy("k"), "the old master's copies to go")
        assert [cache.count(field) for field in ("connects", "drops")] == [1, 1]
        wait_until(lambda: len(second("cluster", "slots")[0]) == 4, "the replica to be listed")
        wait_for_proof(cache.daemon)
        cache.wait_for_copy("k", b"old")

        cluster.kill(second)
        first.ok("cluster", "failover", "takeover")
        wait_until(lambda: first("set", "k", "new") == OK, "the replica to take writes")
        cache.wait_for_copy("k", b"new")

        # A server that only inherits a node's address is not the upstream.
        cluster.kill(first)
        first.flags = ()
        first.start()

        def is_turned_down():
            assert cache.count("connects") == 2
            return "cluster support disabled" in cache.daemon.info(f"upstream_db{DATABASE}")

        wait_until(is_turned_down, "the daemon to try the standalone server")
