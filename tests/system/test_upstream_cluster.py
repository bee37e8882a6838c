"""A near cache in front of a Cluster: routing, slots that move, and masters that fail over."""

import json
import signal
import tempfile
import time

import pytest
from clusters import SLOTS, Cluster, slot_of
from conftest import wait_until
from redis_front import OK, is_error
from staleness import KEYS, Checker, start_checked
from upstreams import DATABASE, connect, link_count, start_near_cache

UNAVAILABLE, REFUSED = 3, 4  # larder-cli's exit codes


class Cache:
    """A daemon whose bound is so long that only an invalidation can explain a new value."""

    def __init__(self, start_daemon, scratch, url):
        self.front = start_near_cache(start_daemon, scratch, url, max_stale="60s")
        self.daemon = self.front.daemon

    def __call__(self, *words):
        with connect(self.front) as client:
            return client(*words)

    def cli(self, *words):
        return self.daemon.cli("-n", DATABASE, *words)

    def ok(self, *words):
        return self.daemon.ok("-n", DATABASE, *words)

    def get_many(self, keys):
        done = self.cli("--json", "mget", *keys)
        assert not done.stderr
        return [json.loads(line)["value"] for line in done.stdout.splitlines()]

    def count(self, field):
        return link_count(self.daemon, field)

    def has_copy(self, key):
        return key.encode() in self("keys", "*")

    def wait_for_round(self):
        """Until the daemon has heard all that its masters know now."""
        start = time.monotonic()
        wait_until(
            lambda: (time.monotonic() - start) * 1000 > self.count("unconfirmed_ms") + 1, "a round"
        )

    def wait_for_copy(self, key, value):
        wait_until(lambda: self("get", key) == value and self.has_copy(key), f"a copy of {key}")


@pytest.fixture(scope="module")
def shared_cluster():
    """Shared, because a new master serves nothing for two seconds."""
    with tempfile.TemporaryDirectory(prefix="larder-scratch-", dir="/tmp") as folder:
        with Cluster(folder, masters=3, spares=1) as started:
            yield started


@pytest.fixture
def cluster(shared_cluster):
    """Three masters have slots, but not always the same ones."""
    for master in shared_cluster.masters():
        master.ok("flushall")
    shared_cluster.reset_statistics()
    return shared_cluster


@pytest.fixture
def cache(start_daemon, scratch, cluster):
    return Cache(start_daemon, scratch, cluster.nodes[0].url)


def redirections(cluster, kind):
    counts = (node.info("errorstats").get(f"errorstat_{kind}", "count=0") for node in cluster.nodes)
    return sum(int(count.removeprefix("count=")) for count in counts)


def other_master(cluster, slot):
    owner = cluster.owner(slot)
    return next(node for node in cluster.nodes if node is not owner and node not in cluster.spares)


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
    assert redirections(cluster, "MOVED") == 0
    assert [cache.count(field) for field in ("nodes", "connects", "drops")] == [3, 1, 0]


def test_tagged_and_binary_keys_go_straight_to_their_master(cluster, cache):
    shapes = ["{%d}", "a{%d}b", "{%d}{x}", "{}{%d}", "{{%d}}", "}%d{", "{%d", "}{%d}", "\xff\0%d"]
    keys = [b"", *((shape % n).encode("latin-1") for shape in shapes for n in range(8))]
    for key in keys:
        assert cache("set", key, b"old" + key) == OK
    assert cache("mget", *keys, "absent") == [*(b"old" + key for key in keys), None]
    assert redirections(cluster, "MOVED") == 0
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
    target = other_master(cluster, slot)
    assert cluster("mset", "{half}gone", 1, "{half}left", 2, "{half}also", 3) == OK
    assert cluster("set", "bystander", "b") == OK
    assert cache.get_many(["{half}gone", "{half}left", "bystander"]) == ["1", "2", "b"]

    cluster.reset_statistics()
    cluster.begin_move(slot, target)
    try:
        cluster.move_keys(slot, target, "{half}gone", "{half}also")
        wait_until(lambda: not cache.has_copy("{half}gone"), "the migration's invalidation")
        assert cache.get_many(["{half}gone", "{half}left", "{half}none"]) == ["1", "2", None]
        assert redirections(cluster, "ASK") > 0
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
        assert redirections(cluster, "MOVED") == 0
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
    target = other_master(cluster, slot)
    assert cluster("set", "moved", 1) == OK
    with connect(cache.front) as client:
        # Stopped, the daemon meets the request before it can learn of the move.
        cache.daemon.process.send_signal(signal.SIGSTOP)
        cluster.move(slot, target)
        cluster.reset_statistics()
        client.send(command, "moved")
        cache.daemon.process.send_signal(signal.SIGCONT)
        assert client.read() == reply
    assert redirections(cluster, "MOVED") > 0
    assert target("get", "moved") == left


def test_nodes_that_disagree_are_not_followed_for_ever(cluster, cache):
    slot = slot_of("disputed")
    source, target = cluster.owner(slot), other_master(cluster, slot)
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
        wait_until(lambda: redirections(cluster, "ASK") > 200, "requests to half-moved slots")
        for slot in homes:
            cluster.finish_move(slot, cluster.spares[0])
        checker.expect_service()
        for slot, home in homes.items():
            cluster.move(slot, home)


def test_the_urls_node_leaves_the_cluster_and_keeps_running(start_daemon, scratch):
    with Cluster(scratch, masters=1, spares=1) as cluster:
        master, leaver = cluster.nodes
        cache = Cache(start_daemon, scratch, leaver.url)
        leaver.ok("cluster", "reset")
        assert master("client", "kill", "type", "pubsub") == 1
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
        cache.wait_for_round()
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
