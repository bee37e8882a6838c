"""larder.Client and the Django backend on a database whose upstream is transparent."""

import asyncio

import pytest
from django.core.exceptions import ImproperlyConfigured

import larder
from larder.django import LarderCache
from tests.support.programs import PATIENCE
from tests.support.upstreams import DATABASE, start_near_cache
from tests.upstream.clusters import Cluster


@pytest.fixture
def start(start_daemon, scratch):
    def socket(url, mode="transparent", **keys):
        front = start_near_cache(start_daemon, scratch, url, mode=mode, max_stale="60s", **keys)
        return str(front.daemon.socket)

    return socket


@pytest.fixture
def near(start, server):
    with larder.Client(start(server.url), database=DATABASE, timeout=PATIENCE) as client:
        yield client


def django_cache(socket, **options):
    return LarderCache(socket, {"OPTIONS": {"timeout": PATIENCE, **options}})


def test_scan_size_and_clear_mean_the_upstreams_keys(near, server):
    keys = {b"k%d" % i for i in range(2500)}
    server("mset", *(word for key in keys for word in (key, "v")))
    server("rpush", "list", "a")
    assert set(near.scan("k*")) == keys and near.size() == len(keys) + 1
    assert near.get("k1") == b"v"
    near.clear()
    assert server("dbsize") == 0 and near.get("k1") is None and list(near.scan()) == []


def test_dropcopies_leaves_the_upstream_alone(near, server):
    near.set("k", "v")
    assert near.get("k") == b"v" and f"db{DATABASE}" in near.info("keyspace")
    assert near.command("DROPCOPIES") == b"OK"
    assert f"db{DATABASE}" not in near.info("keyspace") and server("get", "k") == b"v"


def test_a_command_that_can_block_is_refused(near, server):
    with pytest.raises(larder.Error, match="for Redis clients alone"):
        near.command("BLPOP", "q", "0")
    assert near.command("PFADD", "q", "x") == server("pfcount", "q") == 1


def test_collections_are_the_upstreams(near, server):
    server("hset", "h", "f", "1")
    server("sadd", "s", "a")
    server("zadd", "z", 1.5, "m")
    for _ in range(2):  # fetched, and then perhaps a copy
        assert near.hget("h", "f") == b"1" and near.hget("h", "absent") is None
        assert near.smembers("s") == {b"a"} and near.zscore("z", "m") == 1.5
        assert near.hgetall("absent") == {} and not near.sismember("absent", "a")
        with pytest.raises(larder.WrongType):
            near.get("h")
        with pytest.raises(larder.WrongType):
            near.smembers("h")
    assert near.hset("h", {"f": "2", "g": "3"}) == 1 and near.sadd("s", "b") == 1
    assert near.hgetall("h") == {b"f": b"2", b"g": b"3"} and near.smembers("s") == {b"a", b"b"}
    assert server("hget", "h", "g") == b"3" and server("scard", "s") == 2


def test_a_scripts_write_is_seen_by_the_next_read(near, server):
    near.set("n", "0")
    for number in range(1, 200):
        assert near.eval("return redis.call('incr', KEYS[1])", ["n"]) == number
        assert near.get("n") == b"%d" % number
    assert server("get", "n") == b"199"
    with pytest.raises(larder.CommandFailed, match="mine"):
        near.eval("return redis.error_reply('ERR mine')")


def test_posts_apply_in_order(near, server):
    near.set("gone", "v", post=True)
    near.clear(post=True)
    for number in range(3000):
        near.set("n", str(number), post=True)
        near.post_incr("n")
        near.hset("h", {"last": str(number)}, post=True)
    near.sync()
    assert server("mget", "n") == [b"3000"] and server("hget", "h", "last") == b"2999"
    assert server("exists", "gone") == 0


def test_a_cluster_is_one_database(start, scratch):
    items = {b"k%d" % i: b"%d" % i for i in range(300)}
    with Cluster(scratch, masters=2) as cluster:
        socket = start(cluster.nodes[0].url)
        with larder.Client(socket, database=DATABASE, timeout=PATIENCE) as near:
            near.set_many(items, 1000)
            assert near.get_many(items) == items and 0 < cluster("ttl", "k7") <= 1000
            assert set(near.scan()) == items.keys() and near.size() == len(items)
            near.clear()
        assert [node("dbsize") for node in cluster.nodes] == [0, 0]


def test_djangos_clear_empties_one_database_of_the_upstream(start, server):
    socket = start(server.url, database="all")
    cache, other = django_cache(socket), django_cache(socket, database=3)
    cache.set("page", "old")
    other.set("page", "kept")
    assert cache.get("page") == "old"
    cache.clear()
    assert cache.get("page") is None and server("dbsize") == 0 and other.get("page") == "kept"


def test_djangos_clear_refuses_to_drop_only_copies(start, server):
    socket = start(server.url, mode="copies")
    cache, local = django_cache(socket, database=DATABASE), django_cache(socket)
    cache.set("page", "old")
    local.set("page", "old")
    with pytest.raises(ImproperlyConfigured, match='mode = "transparent".*-n 1 dropcopies'):
        cache.clear()
    for call in (lambda: asyncio.run(cache.aclear()), lambda: cache.delete_pattern("*"),
                 lambda: cache.keys("*")):
        with pytest.raises(ImproperlyConfigured, match='mode = "transparent"'):
            call()
    local.clear()
    assert cache.get("page") == "old" and local.get("page") is None


def test_djangos_delete_pattern_reaches_keys_that_have_no_copy(start, server):
    cache = django_cache(start(server.url), database=DATABASE)
    server("mset", ":1:page:a", "1", ":1:page:b", "2", ":1:user", "3")
    assert cache.delete_pattern("page:*") == 2 and server("keys", "*") == [b":1:user"]


@pytest.mark.parametrize("mode", ["transparent", "copies"])
def test_djangos_lock_and_get_or_set_hold_across_hosts(start, server, mode):
    here, there = (django_cache(start(server.url, mode), database=DATABASE) for _ in range(2))
    with here.lock("job", timeout=100) as lock:
        assert not there.lock("job").acquire(blocking=False)
        assert lock.extend(100) and 150 < server("ttl", ":1:job") <= 200
    assert there.lock("job").acquire(blocking=False)
    assert here.get_or_set("k", lambda: "first") == "first" == there.get_or_set("k", "second")
