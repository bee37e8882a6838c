"""What larder-cli and Redis clients get from a database that has an upstream."""

import random
import re
from contextlib import ExitStack

import pytest

from tests.commands.test_differential import DATA, SEEDS, WORDS, Generator, Roughly, normalise
from tests.support.programs import wait_until
from tests.support.redis_front import NULL, OK, QUEUED, as_bytes, encode, is_error
from tests.support.upstreams import DATABASE, Server, connect, link_count, start_near_cache
from tests.upstream.near_steps import FETCHED_AT_ONCE

FAR = 5_000_000_000_000  # a deadline, in milliseconds
REFUSED = 4  # larder-cli's exit status


@pytest.fixture
def server(scratch):
    with Server(scratch, "--proto-max-bulk-len", "64mb") as started:
        yield started


@pytest.fixture
def start(start_daemon, scratch, server):
    def start(*flags, url=server.url, **keys):
        return start_near_cache(start_daemon, scratch, url, *flags, max_stale="60s", **keys)

    return start


@pytest.fixture
def front(start):
    return start()


@pytest.fixture
def client(front):
    with connect(front) as connected:
        yield connected


def calls(server):
    """How often the server has run each command, but for those that the link sends unasked."""
    unasked = ("ping", "info", "hello", "touch")
    return {name: count for name, count in server.calls().items() if name not in unasked}


def calls_since(server, before):
    now = calls(server).items()
    return {name: count - before.get(name, 0) for name, count in now if count != before.get(name)}


# ---- The same answers ----

ONLY_LOCAL = ("move", "keys", "scan", "randomkey", "object", "memory", "dbsize", "select", "swapdb")
FORWARDED = ";".join(
    [form for form in re.split(r"[;\n]", DATA.strip()) if form.split()[0] not in ONLY_LOCAL]
    + ["get KEY", "mget KEY KEY KEY"] * 4  # so that other commands often meet a copy
    + ["delifeq KEY VALUE", "set KEY VALUE ifeq VALUE"]
).replace("COPY_OPTION*", "MODE?; copy KEY KEY; copy KEY KEY replace")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_commands_get_the_replies_that_the_upstream_gives(start, server, seed):
    generator = Generator(seed)
    front = start(url=f"{server.url}/3")
    with connect(front) as ours, server.connect() as theirs, server.connect() as behind:
        assert behind("select", 3) == OK
        for each in ours, theirs:
            assert not is_error(each("hello", 2 + seed // 2 % 2))
        for number in range(1000):
            if number % 50 == 0:
                key = generator.draw("KEY")[0]
                assert ours("del", key) == theirs("del", key)
                assert behind("rpush", key, "x") == theirs("rpush", key, "x") == 1
                assert ours("persist", key) == 0  # a write, so that no absence is remembered
            words = [as_bytes(word) for word in generator.expand(FORWARDED)]
            got, expected = (normalise(words, c(*words), exact=False) for c in (ours, theirs))
            assert got == expected, f"step {number}: {words!r:.400}"
        assert not is_error(theirs("hello", 2))
        for key in WORDS["KEY"]:
            assert behind("dump", key) == theirs("dump", key)
        assert int(front.daemon.info("keyspace_hits")) > 0


CLI_SCRIPT = f"""
    get k; exists k; pttl k; persist k; expire k 100; getdel k; getex k persist; del k; incr k xx
    set k v xx; set k v ifeq old; delifeq k v; setnx k v; setnx k w; get k; pttl k; persist k
    set k w ifeq other; set k w ifeq v ex 1000; pttl k; set k x keepttl; pttl k; persist k; pttl k
    getex k pxat {FAR}; pttl k; getex k; pttl k; getex k persist; pttl k; incr k; delifeq k v
    delifeq k x; incrby k 9223372036854775806 pxat {FAR}; incr k xx; incr k xx; incr k; pttl k
    pexpireat k 1; incr k pxat 1 withdeadline; get k; decr k withdeadline; mset k 1 l 2 k 3
    mget k absent l k; exists k absent l k; set l v pxat 1; del k absent l k
"""


def test_larder_cli_answers_as_for_a_local_database(front, server):
    for command in re.split(r"[;\n]", CLI_SCRIPT.strip()):
        words = command.split()
        answers = []
        for database in 0, DATABASE:
            done = front.daemon.cli("-n", database, *words)
            is_time = words[0] == "pttl" and int(done.stdout) > 0
            output = Roughly(int(done.stdout), 30_000) if is_time else done.stdout
            answers.append((done.returncode, output))
        assert answers[0] == answers[1], command
        with front.connect() as local:
            assert server("mget", "k", "l") == local("mget", "k", "l"), command


def test_a_pipeline_of_hits_misses_and_writes_is_answered_in_order(client, server):
    script = "set a 1; get a; get a; get b; ping; incr a; client reply skip; incr a; mget b a; "
    script += "client reply off; get c; del a; client reply on; strlen a; junk; exists a b"
    raw = b"".join(encode(*command.split()) for command in script.split(";")) * 50 + encode("quit")
    with server.connect() as direct:
        assert direct("select", 2) == OK
        for each in client, direct:
            each.write(raw)
        assert client.input.read() == direct.input.read() != b""


def test_a_deadline_is_reported_exactly_though_a_copy_expires_early(client, server):
    assert server("set", "k", "v", "pxat", FAR) == OK
    assert server("client", "pause", 50) == OK  # a slow fetch makes the copy's deadline earlier
    assert client("get", "k") == b"v"
    assert client("pexpiretime", "k") == FAR


def test_keys_of_other_types_are_treated_as_redis_treats_them(front, client, server):
    assert server("rpush", "list", "x") == 1
    assert server("set", "k", "v") == OK
    for command in "get list", "mget list k", "exists list k list", "type list", "incr list":
        assert client(*command.split()) == server(*command.split()), command
    done = front.daemon.cli("-n", DATABASE, "get", "list")
    assert done.returncode == REFUSED and b"WRONGTYPE" in done.stderr
    assert client("hello", 3) and client("mget", "list", "k") == [NULL, b"v"]


# ---- What goes upstream ----


def test_a_hit_sends_nothing_upstream(front, client, server):
    assert server("set", "k", "value", "ex", 1000) == OK
    before = calls(server)
    assert client("get", "k") == b"value"
    assert calls_since(server, before) == {"getrange": 1, "pttl": 1}

    before = calls(server)
    assert front.daemon.ok("-n", DATABASE, "get", "k").strip() == b"value"
    assert client("mget", "k", "k") == [b"value"] * 2
    assert client("exists", "k") == client("touch", "k") == 1
    assert client("strlen", "k") == 5
    assert client("getrange", "k", 1, 2) == b"al"
    assert 900 < client("ttl", "k") <= 1000
    assert calls_since(server, before) == {}
    assert link_count(front.daemon, "forwarded") == 0


@pytest.mark.parametrize("size", [0, FETCHED_AT_ONCE, FETCHED_AT_ONCE + 1, FETCHED_AT_ONCE + 2])
def test_a_value_is_copied_whole_with_its_ttl(client, server, size):
    value = random.Random(size).randbytes(size)
    assert server("set", "k", value, "ex", 1000) == OK
    assert client("get", "k") == value
    assert ("get" in calls(server)) == (size > FETCHED_AT_ONCE)
    wait_until(lambda: client("dbsize") == 1, "the copy")
    before = calls(server)
    assert client("get", "k") == value
    assert 900 < client("ttl", "k") <= 1000
    assert calls_since(server, before) == {}


def test_only_get_mget_and_exists_leave_copies(client, server):
    assert server("mset", "get", 1, "mget", 1, "exists", 1, "strlen", 1, "touch", 1) == OK
    for name in "get", "mget", "exists", "strlen", "touch":
        assert client(name, name) == server(name, name)
    assert client("set", "written", 1) == OK
    assert sorted(client("keys", "*")) == [b"exists", b"get", b"mget"]
    assert client("dbsize") == 3
    assert client("object", "encoding", "strlen") is None


def test_a_miss_is_fetched_once_however_many_wait_or_leave(front, server):
    assert server("set", "k", "v") == OK
    before = calls(server)
    with ExitStack() as stack:
        first, *others = (stack.enter_context(connect(front)) for _ in range(20))
        server.pause()
        for each in first, *others:
            each.send("get", "k")
        wait_until(lambda: link_count(front.daemon, "shared_fetches") == len(others), "all to wait")
        first.close()
        with front.connect() as local:
            assert local("set", "k", "local") == OK
        server.resume()
        assert [each.read() for each in others] == [b"v"] * len(others)
    assert calls_since(server, before) == {"getrange": 1, "pttl": 1}


def test_mget_fetches_each_of_its_misses_once(client, server):
    keys = [b"%d" % number for number in range(5000)]
    assert server("mset", *(word for key in keys for word in (key, key))) == OK
    assert client("mget", *keys[::5]) == keys[::5]
    before = calls(server)
    assert client("mget", *keys, "absent", *keys, "absent") == [*keys, None] * 2
    assert calls_since(server, before) == {"getrange": 4001, "pttl": 4001}


def remember_absence(front, client, server, key):
    def is_remembered():
        before = calls(server)
        assert client("get", key) is None
        return calls_since(server, before) == {}

    wait_until(is_remembered, "a miss that sends nothing upstream")
    assert link_count(front.daemon, "absent_hits") > 0


def test_an_absent_key_is_remembered_until_it_is_set(front, client, server):
    remember_absence(front, client, server, "theirs")
    assert server("set", "theirs", "v") == OK
    wait_until(lambda: link_count(front.daemon, "invalidations") == 1, "the invalidation")
    assert client("get", "theirs") == b"v"

    remember_absence(front, client, server, "ours")
    assert client("set", "ours", "v") == OK
    assert client("get", "ours") == b"v"


def test_an_absence_is_not_remembered_for_good(front, client, server):
    remember_absence(front, client, server, "k")
    fetches = link_count(front.daemon, "fetches")
    wait_until(lambda: client("get", "k") is None and link_count(front.daemon, "fetches") > fetches)


# ---- What stays local ----


@pytest.mark.parametrize("command", ["flushdb", "flushall"])
def test_flushing_drops_only_copies(front, client, server, command):
    assert server("set", "k", "v") == OK
    for flush in client, lambda word: front.daemon.ok("-n", DATABASE, word):
        assert client("get", "k") == b"v"
        assert client("dbsize") == 1
        before = calls(server)
        assert not is_error(flush(command))
        assert client("dbsize") == 0
        assert calls_since(server, before) == {}
    assert client("get", "k") == b"v"


def test_eviction_drops_only_copies(front, client, server):
    value = b"v" * (1 << 20)
    for key in range(24):
        assert server("set", key, value) == OK
    before = calls(server)
    for key in range(24):
        assert client("get", key) == value
    assert int(front.daemon.info("evicted_keys")) > 0
    assert calls_since(server, before) == {"getrange": 24, "get": 24, "pttl": 48}


def test_expiry_drops_only_the_copy(front, client, server):
    def leaves_a_copy():
        assert server("set", "k", "v", "px", 200) == OK
        return client("get", "k") and client("dbsize") == 1

    before = calls(server)
    # While writes are paused the server expires nothing, so no invalidation drops the copy.
    wait_until(lambda: leaves_a_copy() and server("client", "pause", 60_000, "write") == OK)
    wait_until(lambda: client("dbsize") == 0, "the copy to expire")
    assert server("client", "unpause") == OK
    assert client("strlen", "other") == 0  # behind anything that the daemon has sent
    sent = {name for name in calls_since(server, before) if not name.startswith("client")}
    assert sent == {"set", "getrange", "pttl", "strlen"}


def test_other_databases_stay_local(front, client, server):
    assert server("set", "k", "upstream") == OK
    before = calls(server)
    for database in 0, 2:
        assert client("select", database) == OK
        assert client("get", "k") is None
        assert [client("watch", "k"), client("multi"), client("incr", "k")] == [OK, OK, QUEUED]
        assert client("exec") == [1]
        assert front.daemon.ok("-n", database, "incr", "k").strip() == b"2"
    assert client("swapdb", 0, 2) == OK
    assert calls_since(server, before) == {}
    assert server("flushall") == OK
    assert client("get", "k") == b"2"


# ---- Refusals ----


@pytest.mark.parametrize(
    "database, command",
    [
        (DATABASE, "watch k"),
        (DATABASE, "move k 2"),
        (DATABASE, "copy k l db 2"),
        (DATABASE, "copy k l replace DB 2"),
        (DATABASE, f"swapdb {DATABASE} 0"),
        (0, f"swapdb 0 {DATABASE}"),
        (0, f"move k {DATABASE}"),
        (0, f"copy k l db {DATABASE}"),
    ],
)
def test_what_cannot_be_forwarded_is_refused(client, server, database, command):
    assert client("select", database) == client("set", "k", "v") == OK
    assert client("get", "k") == b"v"
    before = calls(server)
    assert is_error(client(*command.split()), "upstream")
    assert calls_since(server, before) == {}
    assert client("mget", "k", "l") == [b"v", None]


def test_commands_on_collections_are_refused_and_counted(front, client, server):
    assert server("hset", "h", "f", "v") == 1
    for command in ("hget h f", "hset h f w", "hscan h 0", "zunion 1 z", "lmpop 1 l left"):
        assert is_error(client(*command.split()), "only strings"), command
    assert client("select", 0) == OK
    script = f"redis.call('select', {DATABASE}) return redis.pcall('sadd', 's', 1)"
    assert is_error(client("eval", script, 0), "only strings")
    assert (server("hget", "h", "f"), server("dbsize")) == (b"v", 1)
    assert client.info("commandstats")["cmdstat_hget@upstream"].endswith("unknown=1")
    assert 'unknown command "hset@upstream"' in front.daemon.log()


def test_a_transaction_that_would_reach_the_upstream_is_refused_whole(client, server):
    assert client("multi") == OK
    assert is_error(client("get", "k"), "upstream")
    assert is_error(client("exec"), "EXECABORT")

    assert client("select", 0) == client("multi") == OK
    assert client("set", "k", "v") == client("select", DATABASE) == QUEUED
    assert is_error(client("set", "k", "v"), "upstream")
    assert is_error(client("exec"), "EXECABORT")
    assert client("get", "k") is server("get", "k") is None

    assert client("select", DATABASE) == client("multi") == OK
    assert client("select", 0) == client("set", "k", "v") == QUEUED
    assert client("exec") == [OK, OK]
    assert server("get", "k") is None


@pytest.mark.parametrize("command", ["mget", "exists"])
def test_one_read_takes_65536_keys(client, server, command):
    assert server("set", "k", "v") == OK
    keys = ["k"] * 65_536
    assert client(command, *keys) == server(command, *keys)
    assert is_error(client(command, *keys, "k"), "65,536")


def test_the_upstreams_refusals_come_back_in_its_words(front, client, server):
    assert server("config", "set", "maxmemory", 1) == OK
    assert client("set", "k", "v") == server("set", "k", "v") != OK
    done = front.daemon.cli("-n", DATABASE, "set", "k", "v")
    assert done.returncode == REFUSED and b"OOM command not allowed" in done.stderr

    assert server("acl", "setuser", "default", "resetkeys", "~allowed") == OK
    for command in "get", "mget", "exists", "del":
        assert is_error(server(command, "k"), "NOPERM")
        assert client(command, "k") == server(command, "k")
