"""larder-cli import --from, against a real redis-server."""

import os
import pty
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.cli.test_export import DONE, REFUSED, UNAVAILABLE, USAGE
from tests.support.contents import (  # noqa: F401
    PART, add, cli_fixture, contents, fill, front_fixture, larder_fixture, numbered, value_of,
)
from tests.support.programs import PATIENCE
from tests.support.redis_front import Client, Typed, error, free_port, status
from tests.support.upstreams import DATABASE, Server, start_near_cache

LEFT_OUT = 9
PASSWORD = "s3cr@t/QZ"


@pytest.fixture(autouse=True)
def no_inherited_password(monkeypatch):
    monkeypatch.delenv("REDISCLI_AUTH", raising=False)


@pytest.fixture
def redis(server):
    with server.connect() as client:
        yield client


def encode_reply(reply):
    if isinstance(reply, Typed):
        return f"{reply.marker}{reply.value}\r\n".encode()
    if isinstance(reply, list):
        return b"*%d\r\n%b" % (len(reply), b"".join(map(encode_reply, reply)))
    if isinstance(reply, int):
        return b":%d\r\n" % reply
    return b"$-1\r\n" if reply is None else b"$%d\r\n%b\r\n" % (len(reply), reply)


@contextmanager
def proxy(server, hook):
    """Gives a URL. hook(words) sees each command first, and may answer in the server's place."""

    def serve():
        caller = Client.__new__(Client)
        caller.socket = listener.accept()[0]
        caller.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        caller.input = caller.socket.makefile("rb")
        with caller, server.connect() as real, suppress(EOFError, ConnectionError):
            while True:
                words = caller.read()
                reply = hook(words)
                caller.write(encode_reply(real(*words) if reply is None else reply))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=serve)
        thread.start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def before(name, count, *commands, on):
    """A hook that runs the commands just before the `count`th of that name."""
    seen = []

    def hook(words):
        seen.append(words[0])
        if words[0] == name.encode() and seen.count(words[0]) == count:
            for command in commands:
                on(*command)

    return hook


def assert_copied(redis, larder):
    """A TTL is counted from before it was asked for, so a deadline may come a little early."""
    theirs, ours = contents(redis), contents(larder)
    assert ours.keys() == theirs.keys()
    for key, (value, deadline) in theirs.items():
        assert ours[key][0] == value, key
        earliest = deadline - PATIENCE * 1000 if deadline > 0 else deadline
        assert earliest <= ours[key][1] <= deadline, key


def test_copies_every_type_in_pieces_and_changes_nothing(cli, server, redis, larder):
    count = fill(redis)
    larder("set", f"hash:{3 * PART}", "old")
    redis("config", "resetstat")
    changes = redis.info()["rdb_changes_since_last_save"]
    result = cli("import", "--from", server.url)
    assert (result.returncode, result.stderr) == (DONE, b"")
    assert result.stdout == b"imported %d keys, skipped 0 expired\n" % count
    calls = redis.info("all")
    assert calls["rdb_changes_since_last_save"] == changes
    for name in ("hscan", "sscan", "zscan", "lrange"):
        assert int(calls[f"cmdstat_{name}"].split(",")[0].removeprefix("calls=")) > 5
    assert_copied(redis, larder)


def test_many_keys_take_few_round_trips_and_match_picks_some(cli, server, redis, larder):
    redis("eval", "for i = 1, 3000 do redis.call('hset', 'a' .. i, i, i) end", 0)
    redis("mset", *(word for i in range(3000) for word in (f"b{i}", i)))
    redis("config", "resetstat")
    assert cli("import", "--match", "b1??", f"--from=unix://{server.socket}").returncode == DONE
    assert sorted(larder("keys", "*")) == [b"b%d" % i for i in range(100, 200)]
    assert cli("import", "--from", server.url).stdout.startswith(b"imported 6000 keys")
    assert int(redis.info()["total_reads_processed"]) < 1000
    assert (larder("dbsize"), larder("hget", "a7", 7), larder("get", "b7")) == (6000, b"7", b"7")


def test_counts_what_it_leaves(cli, server, redis, larder):
    redis("mset", "kept", "v", "json", "v", "k" * 65537, "v")
    redis("setrange", "long", 65 << 20, "x")
    for key in ("events", "more events"):
        redis("xadd", key, "*", "f", "v")
    add(redis, "set", "tags", [*numbered(3 * PART), b"m" * 65537])
    larder("set", "tags", "old")
    module_type = {(b"type", b"json"): status("ReJSON-RL")}
    with proxy(server, lambda words: module_type.get(tuple(words))) as url:
        result = cli("import", "--from", url)
    assert (result.returncode, result.stdout) == (LEFT_OUT, b"imported 1 key, skipped 0 expired\n")
    assert [line.split(", such as")[0] for line in result.stderr.decode().splitlines()] == [
        "larder-cli: left out 6 keys:",
        "  1 of type ReJSON-RL",
        "  1 of type set, too large",
        "  2 of type stream",
        "  2 of type string, too large",
    ]
    assert contents(larder) == {b"kept": (b"v", -1), b"tags": (b"old", -1)}


def test_a_hash_with_ttls_on_fields_is_left(cli, server, redis, larder):
    redis("hset", "plain", "f", "v")
    redis("hset", "timed", "f", "v")

    def as_redis_7_4(words):
        if words == [b"info"]:
            return redis("info").replace(b"avg_ttl=0", b"avg_ttl=0,subexpiry=1")
        return [5000 if words[1] == b"timed" else -1] if words[0] == b"hpttl" else None

    with proxy(server, as_redis_7_4) as url:
        result = cli("import", "--from", url)
    assert result.returncode == LEFT_OUT and b"1 of type hash, with TTLs on" in result.stderr
    assert contents(larder) == {b"plain": ({b"f": b"v"}, -1)}


def test_a_cache_that_is_too_small_is_reported(cli, server, redis, larder):
    larder("config", "set", "maxmemory", "1mb", "maxmemory-policy", "allkeys-lru")
    redis("rpush", "list", *["x" * 2000] * PART)
    result = cli("import", "--from", server.url)
    assert result.returncode == LEFT_OUT and b"1 of type list, too large" in result.stderr
    assert larder("dbsize") == 0

    redis("del", "list")
    redis("mset", *(word for i in range(PART) for word in (i, "x" * 2000)))
    result = cli("import", "--from", server.url)
    assert result.returncode == DONE and b"the cache is full, and evicted" in result.stderr
    larder("config", "set", "maxmemory-policy", "noeviction")
    larder("flushall")
    result = cli("import", "--from", server.url)
    assert result.returncode == REFUSED
    assert b"before that: imported %d keys" % larder("dbsize") in result.stderr


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
@pytest.mark.parametrize(
    "sizes",
    # Redis judges the last by its first elements, and takes it for less than maxmemory.
    [[9 << 20], [(8 << 20) - 2000], [1000] * 12_000, [10] * 6000 + [20_000] * 600],
    ids=len,
)
def test_a_collection_that_can_never_fit_costs_no_other_key(
    cli, server, redis, larder, policy, sizes
):
    larder("config", "set", "maxmemory", "8mb", "maxmemory-policy", policy)
    larder("mset", *(word for i in range(100) for word in (f"ours {i}", bytes(20_000))))
    redis("mset", *(word for i in range(100) for word in (f"theirs {i}", i)))
    redis("rpush", "list", *map(bytes, sizes))
    result = cli("import", "--from", server.url)
    assert result.returncode == LEFT_OUT and b"1 of type list, too large" in result.stderr
    assert larder("dbsize") == 200


def test_a_collection_that_takes_more_in_redis_than_maxmemory_may_fit(cli, server, redis, larder):
    larder("config", "set", "maxmemory", "2mb")
    add(redis, "set", "k", numbered(50 * PART))
    assert redis("memory", "usage", "k") > 2 << 20
    assert cli("import", "--from", server.url).returncode == DONE
    assert_copied(redis, larder)


@pytest.mark.parametrize(
    "kind, moment, commands",
    [
        ("hash", ("type", 1), [("del", "k")]),
        ("hash", ("hlen", 1), [("set", "k", "v")]),
        ("hash", ("multi", 1), [("del", "k")]),
        ("hash", ("multi", 3), [("del", "k")]),
        ("set", ("multi", 1), [("del", "k"), ("rpush", "k", "a")]),
        ("zset", ("multi", 3), [("set", "k", "v", "ex", 600)]),
        ("list", ("multi", 3), [("lpush", "k", "first")]),
        ("list", ("multi", 3), [("lpop", "k")]),
    ],
)
def test_a_key_that_changes_meanwhile(cli, server, redis, larder, kind, moment, commands):
    add(redis, kind, "k", numbered(4 * PART))
    with proxy(server, before(*moment, *commands, on=redis)) as url:
        result = cli("import", "--from", url)
    assert (result.returncode, result.stderr) == (DONE, b"")
    assert_copied(redis, larder)


def test_a_list_that_never_rests_is_read_in_one_piece(cli, server, redis, larder):
    add(redis, "list", "k", numbered(10 * PART))

    def rotate(words):
        if words == [b"multi"]:
            redis("lmove", "k", "k", "left", "right")

    with proxy(server, rotate) as url:
        assert cli("import", "--from", url).returncode == DONE
    assert value_of(larder, "k") == value_of(redis, "k")


def test_a_key_that_always_changes_type_is_counted(cli, server, redis):
    redis("set", "k", "v")

    def change_type(words):
        if words == [b"multi"]:
            redis("sadd", "new", "a") if redis("get", "k") == b"v" else redis("set", "new", "v")
            redis("rename", "new", "k")

    with proxy(server, change_type) as url:
        result = cli("import", "--from", url)
    assert result.returncode == LEFT_OUT and b"changing too fast" in result.stderr


def test_a_source_that_fails_half_way_leaves_no_part(cli, server, redis, larder):
    add(redis, "hash", "k", numbered(5 * PART))
    larder("set", "k", "old")
    with proxy(server, before("multi", 4, (), on=server.kill)) as url:
        result = cli("import", "--from", url)
    assert result.returncode == UNAVAILABLE and b"nothing was imported" in result.stderr
    assert contents(larder) == {b"k": (b"old", -1)}


def test_databases(cli, scratch):
    def imported(*options, path=""):
        cli("flushall")
        result = cli(*options, "import", "--from", source.url + path)
        values = {n: cli("-n", n, "get", "k").stdout for n in (0, 3, 5)}
        return result.returncode, {n: int(value) for n, value in values.items() if value}

    with Server(scratch, "--databases", 32) as source, source.connect() as redis:
        for database in (3, 0, 20):
            redis("select", database)
            redis("set", "k", database)
            if database == 3:
                assert imported("-n", 5) == (DONE, {5: 3})
        assert imported() == (LEFT_OUT, {0: 0, 3: 3})
        assert imported(path="/3") == (DONE, {3: 3})
        assert imported(path="/0") == (DONE, {0: 0})
        assert imported(path="/20") == (LEFT_OUT, {})
        assert imported("-n", 5, path="/20") == (DONE, {5: 20})
        assert imported("-n", 5) == (REFUSED, {})
        assert imported(path="/40") == (UNAVAILABLE, {})


def test_a_database_with_an_upstream_is_written_only_by_name(start_daemon, scratch, server, redis):
    redis("select", DATABASE)
    redis("set", "k", "v")
    redis("sadd", "s", "a")
    with Server(scratch) as upstream:
        cli = start_near_cache(start_daemon, scratch, upstream.url, max_stale="10s").daemon.cli
        result = cli("import", "--from", server.url)
        assert result.returncode == LEFT_OUT and b"2 in database 1, which has an" in result.stderr
        assert upstream("dbsize") == 0
        result = cli("-n", DATABASE, "import", "--from", server.url)
        assert result.returncode == LEFT_OUT and upstream("keys", "*") == [b"k"]


def test_passwords(cli, server, redis, monkeypatch):
    def attempt(login, *more):
        result = cli("import", "--from", server.url.replace("//", f"//{login}"), *more)
        assert b"QZ" not in result.stdout + result.stderr
        return result.returncode, result.stderr.decode()

    fill(redis)
    assert "it has no password" in attempt(f":{PASSWORD}@")[1]
    redis("config", "set", "requirepass", PASSWORD)
    rights = ("+@read", "+@transaction", "+info", "+select")
    redis("acl", "setuser", "reader", "on", f">{PASSWORD}", "~hash*", *rights)
    assert attempt(f":{PASSWORD}@") == (DONE, "")
    assert "it needs a password" in attempt("")[1]
    assert "password is wrong" in attempt(":otherQZ@")[1]
    assert attempt("QZ@")[0] == attempt("", "--password=QZ")[0] == attempt("", "QZ")[0] == USAGE
    url = f"redis://:{PASSWORD}@127.0.0.1:{server.port}"
    for words in (("import", url), (f"--from={url}", "import"), ("import", "--from", url, url)):
        result = cli(*words)
        assert result.returncode == USAGE and b"QZ" not in result.stderr

    monkeypatch.setenv("REDISCLI_AUTH", PASSWORD)
    assert attempt("") == attempt("reader@", "--match", "hash*") == (DONE, "")
    assert "the user needs +@read" in attempt("reader@")[1]
    with proxy(server, lambda words: error(f"ERR unknown command, with args {words}")) as url:
        assert b"QZ" not in cli("import", "--from", url).stderr


def test_sources_that_would_give_a_partial_copy(cli, scratch, server):
    with Server(scratch, "--cluster-enabled", "yes", "--cluster-port", free_port()) as node:
        result = cli("import", "--from", node.url)
    assert result.returncode == REFUSED and b"a node of a cluster" in result.stderr
    for info, cause in ((b"loading:1\r\n# Keyspace", b"loading"), (b"# Sentinel", b"sentinel")):
        with proxy(server, lambda _: info) as url:
            result = cli("import", "--from", url)
        assert result.returncode == REFUSED and cause in result.stderr
    result = cli("import", "--from", server.url.replace("redis:", "rediss:"))
    assert result.returncode == USAGE and b"TLS" in result.stderr


def test_a_source_that_is_silent_garbled_or_gone(cli, server):
    def complaint(url, *options):
        result = cli(*options, "import", "--from", url)
        assert result.returncode == UNAVAILABLE and url.encode() in result.stderr
        return result.stderr

    with proxy(server, lambda _: Typed("H", "TTP/1.1 400")) as url:
        assert b"does not speak the Redis protocol" in complaint(url)
    with proxy(server, lambda words: [b"0", [1]] if words[0] == b"scan" else None) as url:
        server("set", "k", "v")
        assert b"not one that Redis gives" in complaint(url)
    server.pause()
    assert b"no answer within 1000 ms" in complaint(server.url, "--timeout", 1000)
    server.kill()
    assert b"cannot connect" in complaint(server.url)


def test_a_terminal_gets_a_progress_bar(cli, server):
    server("mset", *range(8 * PART))
    screen, terminal = pty.openpty()
    assert cli("import", "--from", server.url, stderr=terminal).returncode == DONE
    os.write(terminal, b"<end>")
    shown = b""
    while not shown.endswith(b"<end>"):
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert b"Importing [" + b"#" * 20 in shown and shown.endswith(b"%\r\x1b[K<end>")
