"""larder-cli in a database whose upstream is transparent."""

import json

import pytest

from tests.support.contents import PART, add, contents, fill, numbered, value_of
from tests.support.programs import run, wait_until
from tests.support.redis_front import is_error
from tests.support.upstreams import DATABASE, Server, link_info, start_near_cache
from tests.upstream.clusters import Cluster

DONE, DECLINED, USAGE, UNAVAILABLE, REFUSED = range(5)
BAD_FILE, SCRIPT_FAILED, LEFT_OUT = 7, 8, 9
N = ("-n", DATABASE)


@pytest.fixture
def start(start_daemon, scratch):
    def started(url, *flags, mode="transparent", max_stale="20s", **keys):
        return start_near_cache(
            start_daemon, scratch, url, *flags, mode=mode, max_stale=max_stale, **keys
        ).daemon

    return started


@pytest.fixture
def near(start, server):
    return start(server.url)


def lines_of(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()


def copies(daemon):
    return sum(json.loads(row)["keys"] for row in daemon.ok(*N, "--json", "prefixes").splitlines())


def sample(daemon):
    return json.loads(daemon.ok("top", "--json", "--count", 1, "--interval", "0.05"))


def assert_same(server, expected):
    with server.connect() as client:
        found = contents(client)
    assert found.keys() == expected.keys()
    for key, (value, deadline) in expected.items():
        # A TTL travels as the time left.
        about = deadline if deadline < 0 else pytest.approx(deadline, abs=5000)
        assert found[key] == (value, about)


@pytest.mark.parametrize("mode", ["copies", "transparent"])
def test_dropcopies_leaves_the_upstream_alone(start, server, mode):
    near = start(server.url, mode=mode)
    server("set", "k", "v")
    assert near.ok(*N, "get", "k") == b"v" and copies(near) == 1
    assert near.ok(*N, "dropcopies") == b"OK\n"
    assert copies(near) == 0 and server("get", "k") == b"v"

    near.ok("set", "own", "1")
    result = near.cli("dropcopies")
    assert result.returncode == REFUSED and b"upstream" in result.stderr
    assert near.ok("get", "own") == b"1"
    assert near.cli(*N, "dropcopies", "k").returncode == USAGE


def test_walks_and_flushes_mean_the_upstreams_keys(near, server):
    for flush in ("flushdb", "flushall"):
        server("mset", "a:1", "v", "a:2", "v")
        server("rpush", "list", "v")
        assert sorted(near.ok(*N, "keys", "a:*").split()) == [b"a:1", b"a:2"]
        assert near.ok(*N, "scan", 0, "match", "l*", "count", 1000) == b"0\nlist\n"
        assert near.ok(*N, "dbsize") == b"3\n" and near.ok(*N, "get", "a:1") == b"v"
        assert near.ok(*N, flush) == b"OK\n"
        assert server("dbsize") == 0 and near.cli(*N, "get", "a:1").returncode == DECLINED


def test_flushall_empties_the_side_that_it_is_sent_to(near, server):
    server("set", "k", "v")
    near.ok("flushall")
    assert server("move", "k", 5) == 1
    near.ok("set", "own", "1")
    near.ok(*N, "flushall")
    assert b"db5" not in server("info", "keyspace") and near.ok("get", "own") == b"1"


def test_commands_give_what_they_give_in_a_local_database(near):
    for line in (
        "set s v ex 1000", "set s w nx", "set s w ifeq v", "get s", "mset a 1 b 2", "incrby a 5",
        "hset h f v g w", "hget h f", "hmget h f x", "hlen h", "get h", "mget a h x", "type h",
        "exists h s x", "ttl h", "expire h 1000", "persist h", "incr h", "getdel h", "hget s f",
        "sadd t m", "smembers t", "sismember t x", "zadd z 1.5 m", "zrange z 0 -1 withscores",
        "zscore z m", "rpush l a b", "lpop l 5", "lpop l", "eval return{1,KEYS[1]} 1 s",
        "call rename s r", "getex r persist", "delifeq r w", "del h t x", "dbsize",
    ):
        local, through = near.cli(*line.split()), near.cli(*N, *line.split())
        assert (through.returncode, through.stdout) == (local.returncode, local.stdout), line


def test_prefixes_says_that_it_counts_copies(near, server):
    server("mset", "a:1", "v", "a:2", "v")
    near.ok(*N, "get", "a:1")
    assert copies(near) == 1 and b"this host's copies" in near.cli(*N, "prefixes").stderr
    assert near.cli("prefixes").stderr == b""


def test_export_and_import_carry_every_type(near, server, scratch):
    with server.connect() as client:
        count = fill(client)
        expected = contents(client)
    server("xadd", "events", "*", "a", "b")
    result = near.cli(*N, "export", scratch / "keys")
    assert (result.returncode, result.stdout) == (LEFT_OUT, b"exported %d keys\n" % count)
    assert b'1 of type stream, such as "events"' in result.stderr

    server("flushall")
    server("mset", "hash:6", "old", f"list:{3 * PART}", "old")
    assert near.ok(*N, "get", "hash:6") == b"old"
    assert near.ok(*N, "import", scratch / "keys").startswith(b"imported %d keys" % count)
    assert_same(server, expected)
    assert near.ok(*N, "hlen", "hash:6") == b"6\n"


def test_export_leaves_out_a_hash_with_ttls_on_its_fields(start, server, scratch):
    near = start(server.url, "--readonly-socket", scratch / "readonly.sock")
    server("hset", "plain", "f", "v")
    server("hset", "timed", "f", "v")
    has_ttls = not is_error(server("hexpire", "timed", 1000, "fields", 1, "f"))
    if not has_ttls:  # before Redis 7.4, where asking for them must do no harm
        server("del", "timed")
    result = near.cli(*N, "export")
    assert result.returncode == (LEFT_OUT if has_ttls else DONE)
    assert (b"with TTLs on fields" in result.stderr) == has_ttls
    assert json.loads(result.stdout)["members"] == [["f", "v"]]

    result = run("larder-cli", "-s", scratch / "readonly.sock", *N, "export")
    assert result.returncode == UNAVAILABLE and b"through the other one" in result.stderr


def test_export_leaves_out_a_string_that_is_too_large(near, server):
    server("setrange", "huge", 64 << 20, "x")
    server("set", "small", "v")
    result = near.cli(*N, "export")
    assert result.returncode == LEFT_OUT and b'too large, such as "huge"' in result.stderr
    assert json.loads(result.stdout)["key"] == "small"


def test_import_from_redis_takes_collections(near, server, scratch):
    with Server(scratch) as source, source.connect() as client:
        fill(client)
        near.ok(*N, "import", "--from", source.url)
        assert_same(server, contents(client))


def test_the_daemons_maxmemory_does_not_limit_an_import(near, server, scratch):
    members = [f"{i:01000}" for i in range(20_000)]
    (scratch / "in").write_bytes(lines_of({"key": "l", "type": "list", "members": members}))
    for _ in range(2):  # the second time, beside its old value
        near.ok(*N, "import", scratch / "in")
    with Server(scratch) as source, source.connect() as client:
        add(client, "list", "m", members)
        near.ok(*N, "import", "--from", source.url)
    assert [server("llen", key) for key in "lm"] == [len(members)] * 2 and server("dbsize") == 2


@pytest.mark.parametrize("size", [1, 2 * PART])
def test_the_upstreams_maxmemory_does(near, server, size):
    server("set", "k", "old")
    server("config", "set", "maxmemory", 1)
    entry = {"key": "k", "type": "list", "members": ["m"] * size}
    result = near.cli(*N, "import", stdin=lines_of(entry))
    assert result.returncode == REFUSED and b"OOM" in result.stderr
    assert server("keys", "*") == [b"k"] and server("get", "k") == b"old"


def test_an_import_that_fails_halfway_does_not_claim_that_nothing_changed(near, server):
    server("acl", "setuser", "default", "-sadd")
    entries = {"key": "a", "value": "1"}, {"key": "b", "type": "set", "members": ["m"]}
    result = near.cli(*N, "import", stdin=lines_of(*entries))
    assert result.returncode == SCRIPT_FAILED and b"may or may not be stored" in result.stderr


def test_transfers_reach_every_master_of_a_cluster(start, scratch):
    names = ["plain", "a{tag}b", "{}x", "a}b", "{", ""]
    members = numbered(PART + 1)
    entries = [{"key": f"s{i}", "value": "v"} for i in range(20)]
    entries += [{"key": f"t{i}", "type": "set", "members": ["m"]} for i in range(20)]
    entries += [
        {"key": name, "type": "list", "members": [each.decode() for each in members]}
        for name in names
    ]
    with Cluster(scratch, masters=2) as cluster, cluster.connect() as router:
        near = start(cluster.nodes[0].url)
        near.ok(*N, "import", stdin=lines_of(*entries))
        assert all(value_of(router, name) == members for name in names)
        assert near.ok(*N, "dbsize") == b"%d\n" % len(entries)
        exported = {json.loads(line)["key"] for line in near.ok(*N, "export").splitlines()}
        assert exported == {entry["key"] for entry in entries}
        near.ok(*N, "flushdb")
        assert [node("dbsize") for node in cluster.nodes] == [0, 0]


def test_what_leaves_the_upstream_out_says_so(near, server, scratch):
    server("set", "k", "old")
    near.ok("set", "own", "1")
    result = near.cli("export")
    assert json.loads(result.stdout)["key"] == "own"
    assert b"name one with -n to export the upstream's keys" in result.stderr

    result = near.cli("backup", scratch / "backup")
    assert result.returncode == DONE and b"database 1, are not in the backup" in result.stderr
    server("set", "k", "new")
    result = near.cli("restore", scratch / "backup")
    assert result.returncode == DONE and b"database 1, are as they were" in result.stderr
    assert server("get", "k") == b"new"


def test_with_every_database_mapped_a_transfer_needs_a_number(start, server, scratch):
    near = start(server.url, database="all")
    line = lines_of({"db": 7, "key": "k", "type": "set", "members": ["m"], "deadline_ms": None})
    assert near.cli("import", stdin=line).returncode == BAD_FILE
    near.ok("-n", 7, "import", stdin=line)
    with server.connect() as client:
        assert list(client.info("keyspace")) == ["db7"]
    assert json.loads(near.ok("-n", 7, "export")) == json.loads(line)
    assert near.ok("-n", 6, "export") == b""

    (scratch / "out").write_bytes(line)
    result = near.cli("export", scratch / "out")
    assert result.returncode == REFUSED and b"name one with -n" in result.stderr
    assert (scratch / "out").read_bytes() == line
    assert near.cli("import", "--from", server.url).returncode == LEFT_OUT
    assert near.cli("backup", scratch / "backup").stderr.count(b"every database") == 1


def test_nothing_passes_for_the_upstreams_keys_while_it_is_away(start, server):
    near = start(server.url, max_stale="1s", stale_if_error="1h")
    server("set", "k", "v")
    assert near.ok(*N, "get", "k") == b"v" and "stale_databases" not in sample(near)
    server.kill()
    wait_until(lambda: link_info(near)["stale"] == "1", "stale copies to be served")
    assert sample(near)["stale_databases"] == [DATABASE] and near.ok(*N, "get", "k") == b"v"
    for line in ("keys *", "scan 0", "dbsize", "export", "flushdb", "flushall"):
        assert near.cli(*N, *line.split()).returncode == UNAVAILABLE, line
    near.ok(*N, "dropcopies")
    assert near.cli(*N, "get", "k").returncode == UNAVAILABLE


def test_a_master_that_is_down_is_shown_and_fails_an_export(start, scratch):
    with Cluster(scratch, masters=2) as cluster:
        near = start(cluster.nodes[0].url, max_stale="1s")
        assert "upstream_nodes_down" not in sample(near)
        cluster.nodes[1].kill()
        wait_until(lambda: sample(near).get("upstream_nodes_down") == 1, "top to show it")
        assert near.cli(*N, "export").returncode == UNAVAILABLE


@pytest.mark.parametrize("scheme", ["rediss", "valkeys", "redis+sentinel", "rediss+sentinel"])
def test_import_does_not_connect_to_a_url_that_only_the_daemon_speaks(daemon, server, scheme):
    url = f"{scheme}://:secret@127.0.0.1:{server.port}" + "/main" * ("sentinel" in scheme)
    result = daemon.cli("import", "--from", url)
    assert result.returncode == USAGE and b"only an [[upstream]]" in result.stderr
    assert b"secret" not in result.stderr and b"cmdstat_auth" not in server("info", "commandstats")
