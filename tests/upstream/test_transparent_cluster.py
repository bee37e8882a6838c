"""A transparent near cache makes a Cluster look like one server."""

import select
import socket

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import NULL_ARRAY, OK, QUEUED, encode, error, is_error
from tests.support.upstreams import connect, wait_for_proof
from tests.upstream.cluster_steps import Cache
from tests.upstream.clusters import slot_of
from tests.upstream.near_steps import wait_for_hit

KEYS = [b"key:%d" % number for number in range(200)]


@pytest.fixture
def cache(start_daemon, scratch, cluster):
    return Cache(start_daemon, scratch, cluster.nodes[0].url, mode="transparent")


@pytest.fixture
def client(cache):
    with connect(cache.front) as connected:
        yield connected


def fill(cluster):
    with cluster.connect() as router:
        for key in KEYS:
            assert router("set", key, key) == OK


def stored(cluster):
    return {key: node("get", key) for node in cluster.nodes for key in node("keys", "*")}


def walk(client, *options):
    cursor, found = b"0", []
    for _ in range(10_000):
        cursor, keys = client("scan", cursor, *options)
        assert int(cursor) < 1 << 64
        found += keys
        if cursor == b"0":
            return sorted(set(found))
    pytest.fail("the walk does not end")


# ---- Commands that visit every master ----


def test_walks_see_the_keys_of_every_master(cluster, cache, client):
    assert (walk(client), client("keys", "*"), client("dbsize")) == ([], [], 0)
    fill(cluster)
    assert cluster("rpush", "list", "x") == 1
    everything = sorted([*KEYS, b"list"])
    assert walk(client) == walk(client, "count", 1000) == sorted(client("keys", "*")) == everything
    matching = sorted(key for key in KEYS if key.endswith(b"7"))
    assert walk(client, "match", "*7") == sorted(client("keys", "*7")) == matching
    assert walk(client, "type", "list") == [b"list"]
    assert client("dbsize") == int(cache.ok("dbsize")) == len(everything)
    assert sorted(cache.ok("keys", "*").split()) == everything


def test_a_walk_may_go_on_from_another_connection(cluster, cache):
    fill(cluster)
    assert walk(cache, "count", 30) == sorted(KEYS)


def test_a_walk_ends_in_an_error_if_slots_have_moved(cluster, cache, client):
    fill(cluster)
    cursor, _ = client("scan", 0, "count", 5)

    def is_noticed(slot):
        cluster.move(slot, cluster.other_master(slot))
        wait_for_proof(cache.daemon)
        return is_error(client("scan", cursor))

    # The cursor has room to tell only 255 changes in 256.
    assert any(is_noticed(slot_of(f"key:{number}")) for number in range(3))
    assert walk(client) == sorted(KEYS)


def test_randomkey_finds_a_key_wherever_it_is(cluster, client):
    assert client("randomkey") is None
    for master, key in cluster.key_of_each_master().items():
        master.ok("set", key, "v")
        assert {client("randomkey") for _ in range(10)} == {key.encode()}
        assert master("del", key) == 1


@pytest.mark.parametrize("way", ["redis", "cli"])
def test_a_flush_empties_every_master_and_the_copies(cluster, cache, client, way):
    fill(cluster)
    assert client("mget", *KEYS) == KEYS
    assert client("flushdb") == OK if way == "redis" else cache.ok("flushdb")
    assert client("mget", *KEYS) == [None] * len(KEYS)
    assert stored(cluster) == {}


def test_scripts_are_loaded_and_flushed_on_every_master(cluster, client):
    keys = cluster.key_of_each_master()
    sha = client("script", "load", "return redis.call('incr', KEYS[1])")
    assert [client("evalsha", sha, 1, key) for key in keys.values()] == [1] * len(keys)
    assert client("script", "exists", sha, 40 * "0") == [1, 0]
    for master in keys:
        master.ok("script", "flush")
        assert client("script", "exists", sha) == [0]
        assert client("script", "load", "return redis.call('incr', KEYS[1])") == sha
    assert client("script", "flush") == OK
    assert [master("script", "exists", sha) for master in keys] == [[0]] * len(keys)
    assert is_error(client("evalsha", sha, 1, "k"), "NOSCRIPT")


# ---- Commands that are split ----


@pytest.mark.parametrize("delete", ["del", "unlink"])
def test_commands_on_several_slots_are_split(cluster, client, delete):
    fill(cluster)
    assert client("mget", *KEYS, "absent", KEYS[0]) == [*KEYS, None, KEYS[0]]
    pairs = [word for key in KEYS for word in (key, b"new" + key)]
    assert client("mset", KEYS[0], "overwritten", *pairs) == OK
    assert stored(cluster) == {key: b"new" + key for key in KEYS}
    assert client("mget", *KEYS) == pairs[1::2]
    for count in "exists", "touch":
        assert client(count, *KEYS, "absent", KEYS[0]) == len(KEYS) + 1
    assert client(delete, *KEYS[1:], "absent", KEYS[1]) == len(KEYS) - 1
    assert client("mget", *KEYS) == [pairs[1]] + [None] * (len(KEYS) - 1)
    assert list(stored(cluster)) == [KEYS[0]]


def test_a_linked_clients_set_many_is_split(cluster, cache):
    fill(cluster)
    names = [key.decode() for key in KEYS]
    assert cache.get_many(names) == names
    cache.ok("mset", *(word for key in KEYS for word in (key, b"new" + key)))
    assert cache.get_many(names) == ["new" + name for name in names]
    assert stored(cluster) == {key: b"new" + key for key in KEYS}


def test_a_part_that_is_refused_fails_the_command(cluster, client):
    keys = cluster.key_of_each_master()
    for full in keys:
        full.ok("config", "set", "maxmemory", 1)
        try:
            reply = client("mset", *(word for key in keys.values() for word in (key, full.port)))
        finally:
            full.ok("config", "set", "maxmemory", 0)
        assert is_error(reply, "OOM")
        assert client("mget", *keys.values()) == [node("get", key) for node, key in keys.items()]


@pytest.mark.parametrize(
    "command", ["msetnx a 1 b 2", "rename a b", "sunionstore a b", "eval return(1) 2 a b", "mset a"]
)
def test_what_cannot_be_split_gets_the_clusters_refusal(cluster, client, command):
    refusal = "wrong number" if command == "mset a" else "CROSSSLOT"
    assert is_error(client(*command.split()), refusal)
    assert stored(cluster) == {}


def test_a_pipeline_to_several_masters_is_answered_in_order(client):
    steps = []
    for key in KEYS:
        steps += [(("set", key, 1), OK), (("get", key), b"1"), (("incr", key), 2)]
    steps += [(("dbsize",), len(KEYS)), (("del", *KEYS), len(KEYS)), (("get", KEYS[0]), None)]
    client.write(b"".join(encode(*words) for words, _ in steps))
    assert [client.read() for _ in steps] == [reply for _, reply in steps]


# ---- Transactions and scripts ----


def test_a_transaction_runs_on_its_slots_master(cluster, cache, client):
    for master, key in cluster.key_of_each_master().items():
        master.ok("set", key, 1)
        wait_for_hit(cache.daemon, key, b"1")
        assert client("multi") == OK
        assert client("incr", key) == client("rpush", f"{{{key}}}list", "x") == QUEUED
        assert client("get", key) == QUEUED
        assert client("exec") == [2, 1, b"2"]
        assert client("get", key) == master("get", key) == b"2"
        assert [client("multi"), client("incr", key), client("discard")] == [OK, QUEUED, OK]
        assert master("get", key) == b"2"


def test_watch_sees_another_hosts_write(cluster, client):
    for master, key in cluster.key_of_each_master().items():
        for meddles in True, False:
            assert client("watch", key) == OK
            if meddles:
                master.ok("set", key, "theirs")
            assert [client("multi"), client("set", key, "ours")] == [OK, QUEUED]
            assert client("exec") == (NULL_ARRAY if meddles else [OK])
            assert master("get", key) == (b"theirs" if meddles else b"ours")


def test_a_transaction_on_several_masters_does_nothing(cluster, client):
    assert client("multi") == OK
    for key in cluster.key_of_each_master().values():
        client("set", key, "v")
    assert is_error(client("exec"))
    assert stored(cluster) == {}
    assert client("set", "k", "v") == OK


def test_a_scripts_write_is_seen_at_once(cluster, cache, client):
    script = "return redis.call('set', '{' .. KEYS[1] .. '}undeclared', ARGV[1])"
    for key in cluster.key_of_each_master().values():
        for number in range(20):
            assert client("eval", script, 1, key, number) == OK
            assert client("get", f"{{{key}}}undeclared") == b"%d" % number
    assert client("eval", "return 7", 0) == 7


def test_a_script_follows_a_slot_that_is_moving(cluster, client):
    slot = slot_of("moving")
    target = cluster.other_master(slot)
    words = ("eval", "return redis.call('incr', KEYS[1])", 1, "moving")
    assert client(*words) == 1
    cluster.begin_move(slot, target)
    try:
        cluster.move_keys(slot, target, "moving")
        assert client(*words) == 2
    finally:
        cluster.finish_move(slot, target)
    assert client(*words) == 3


@pytest.mark.parametrize(
    "text", ["MOVED 1 {address}", "MOVED {slot} {address}", "ASK {slot} {address}", "READONLY x"]
)
def test_a_scripts_own_error_is_only_passed_on(cluster, cache, client, text):
    assert cluster("set", "copied", "v") == OK
    wait_for_hit(cache.daemon, "copied", b"v")
    script = "redis.call('incr', KEYS[1]) return {err = ARGV[1]}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        text = text.format(slot=slot_of("runs"), address=f"127.0.0.1:{listener.getsockname()[1]}")
        assert client("eval", script, 1, "runs", text) == error(text)
        assert [client("multi"), client("eval", script, 1, "runs", text)] == [OK, QUEUED]
        assert client("exec") == [error(text)]
        wait_for_proof(cache.daemon)
        assert not select.select([listener], [], [], 0)[0], "the daemon has connected"
    assert client("get", "runs") == b"2"
    assert [cache.count(field) for field in ("connects", "drops", "nodes")] == [1, 0, 3]


# ---- Waiting ----


def test_messages_pass_between_the_host_and_every_master(cluster, cache, client):
    assert client("subscribe", "news") == [b"subscribe", b"news", 1]
    assert client("psubscribe", "other*") == [b"psubscribe", b"other*", 2]
    for master in cluster.key_of_each_master():
        master("publish", "news", master.id)
        assert client.read() == [b"message", b"news", master.id.encode()]
        with master.connect() as theirs:
            assert theirs("subscribe", "others") == [b"subscribe", b"others", 1]
            assert not is_error(cache("publish", "others", "hello"))
            assert theirs.read() == [b"message", b"others", b"hello"]
        assert client.read() == [b"pmessage", b"other*", b"others", b"hello"]
    assert client("unsubscribe") == [b"unsubscribe", b"news", 1]
    assert client("punsubscribe") == [b"punsubscribe", b"other*", 0]
    assert client("set", "k", "v") == OK


def test_a_shard_channel_is_its_slots_masters(cluster, cache):
    for channel in cluster.key_of_each_master().values():
        with connect(cache.front) as client:
            assert client("ssubscribe", channel) == [b"ssubscribe", channel.encode(), 1]
            assert cache("spublish", channel, "hello") == 1
            assert client.read() == [b"smessage", channel.encode(), b"hello"]


def test_a_blocked_client_holds_up_nobody(cluster, cache, client):
    for master, key in cluster.key_of_each_master().items():
        client.send("blpop", key, 0)
        wait_until(lambda: master.info("clients")["blocked_clients"] == "1", "the client to block")
        assert cache("get", f"{{{key}}}absent") is None
        assert cache("rpush", key, "x") == 1
        assert client.read() == [key.encode(), b"x"]

    client.send("blpop", key, 0)
    wait_until(lambda: master.info("clients")["blocked_clients"] == "1", "the client to block")
    client.close()
    wait_until(lambda: master.info("clients")["blocked_clients"] == "0", "its wait to end with it")
