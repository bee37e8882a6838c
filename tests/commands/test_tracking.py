"""CLIENT TRACKING: Redis's replies, and that no change leaves a client with a stale value."""

import json
import random
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.programs import PATIENCE, wait_until
from tests.support.redis_front import NULL, OK, PONG, Typed, encode, is_error, start_front
from tests.support.upstreams import DATABASE, start_near_cache
from tests.upstream.holding_proxy import Flow, HoldingProxy

KIB = 1 << 10
MIB = 1 << 20
EVERYTHING = Typed(">", [b"invalidate", NULL])
ENDLESS_SCRIPT = "redis.call('set', 'k', 'lost') redis.call('get', 'k') while true do end"


@pytest.fixture
def start(start_daemon, scratch):
    return lambda *flags, **options: start_front(start_daemon, scratch, *flags, **options)


@pytest.fixture
def front(start):
    return start("--maxmemory", "128mb", "--script-time-limit", "50ms")


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda target: stack.enter_context(target.connect())


@pytest.fixture
def track(connect):
    """track(front, "optin") gives a client that tracks with those options."""

    def connected(target, *options):
        client = connect(target)
        client("hello", 3)
        assert client("client", "tracking", "on", *options) == OK
        return client

    return connected


@pytest.fixture
def writer(front, connect):
    return connect(front)


def invalidation(key):
    return Typed(">", [b"invalidate", [key]])


def is_push(reply):
    return isinstance(reply, Typed) and reply.marker == ">"


def all_before_ping(client):
    """All that the server has had for the client so far."""
    client.send("ping")
    return list(iter(client.read, PONG))


def pipeline(client, script):
    """The replies to commands that semicolons separate, with the invalidations among them."""
    client.write(b"".join(encode(*command.split()) for command in script.split(";")))
    return all_before_ping(client)


def stat(client, field):
    return int(client.info()[field])


# ---- Compared with Redis ----

# A command that begins with ! is another client's.
CONVERSATIONS = {
    "off": "client trackinginfo; client getredir; client caching yes; client tracking off; get a;"
    "!set a 1; client tracking on; get a; client tracking off bcast optin; !set a 2",
    "bad options": "client tracking; client tracking x; client tracking on x;"
    "client tracking on prefix; client tracking on prefix a; client tracking on bcast optin;"
    "client tracking on optin optout; client tracking on redirect x; client trackinginfo",
    "changing mode": "client tracking on optin; client tracking on optout;"
    "client tracking on bcast; client tracking on noloop; client trackinginfo; client getredir;"
    "client caching yes; client tracking off; client tracking on bcast; client trackinginfo;"
    "client tracking on",
    "overlaps": "client tracking on bcast prefix a prefix ab; client tracking on bcast prefix ab "
    "prefix a; client tracking on bcast prefix bb prefix a; client tracking on bcast prefix b;"
    "client tracking on bcast prefix bbb; client tracking on bcast prefix c; client trackinginfo;"
    "client tracking on bcast; client tracking on bcast prefix z; client trackinginfo",
    "default": "client tracking on; get a; !set a 1; !set a 2; mget a b; !del b; !set b 1; !del a;"
    "exists a; strlen b; !rename b a; ttl a; !expire a 999; type a; !persist a; getrange a 0 1;"
    "append a x; getex a; !incr b; get b; !set b 5 nx; !select 2; !set b 1",
    "optin": "client tracking on optin; get a; !set a 1; client caching no; client caching x;"
    "client caching yes; client trackinginfo; get a; get b; !mset a 2 b 2;"
    "client caching yes; multi; pttl a; get b; exec; get c; !del a; !del b; !set c 1",
    "optout": "client tracking on optout; client caching yes; client caching no;"
    "client trackinginfo; get a; get b; !mset a 1 b 1; client caching no; junk; get a; !del a",
    "broadcast": "client tracking on bcast prefix a prefix bc; !set a 1; !set a 2; !set b 1;"
    "get b; !del b; !set bcd 1; !del ax; set ay 1; !expire a 999",
    "noloop": "client tracking on noloop; get a; set a 1; get a; !set a 2; client tracking off;"
    "client tracking on bcast noloop; set a 3; !set a 4; flushdb",
    "flush": "client tracking on; get a; !flushall; !set a 1; get a; !flushdb; flushdb",
    "own write": "client tracking on; get a; multi; set a 1; get b; exec; set b 1",
    "reset": "client tracking on; get a; reset; !set a 1; hello 3; client trackinginfo",
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_replies_and_invalidations_are_those_of_redis(front, server, connect, name):
    def converse(target):
        client, other = connect(target), connect(target)
        client("hello", 3)
        heard = []
        for step in CONVERSATIONS[name].split(";"):
            command, *words = step.split()
            if command.startswith("!"):
                assert not is_error(other(command[1:], *words))
                heard.append((step, all_before_ping(client)))
            elif command == "hello":
                client(command, *words)  # its reply names the server's version
            else:
                # No PING follows, since it would use up a CLIENT CACHING.
                heard.append((step, client(command, *words)))
        heard.append(("the end", all_before_ping(client)))
        return heard

    assert converse(front) == converse(server)


def test_what_could_not_be_invalidated_is_refused(front, connect, writer):
    client = connect(front)
    assert is_error(client("client", "tracking", "on"), "send HELLO 3")
    client("hello", 3)
    other_id = writer("client", "id")
    assert is_error(client("client", "tracking", "on", "redirect", other_id), "without it")
    assert stat(writer, "tracking_clients") == 0

    assert pipeline(client, "client tracking on; get k") == [OK, NULL]
    assert is_error(client("hello", 2), "CLIENT TRACKING OFF")
    writer("set", "k", 1)
    assert all_before_ping(client) == [invalidation(b"k")]
    assert client("client", "tracking", "off") == OK
    assert isinstance(client("hello", 2), list)


# ---- Every change is heard of ----


@pytest.mark.parametrize("options", [(), ("bcast",)])
def test_a_change_is_heard_of_whoever_makes_it(front, track, writer, options):
    changes = [
        lambda: front.daemon.ok("set", "k", "linked"),
        lambda: front.daemon.ok("del", "k"),
        lambda: writer("eval", "redis.call('set', 'k', 'script')", 0),
        lambda: pipeline(writer, "multi; incr k; set k x; exec"),
        lambda: pipeline(writer, "multi; expire k 999; exec"),
        lambda: writer("persist", "k"),
        lambda: writer("del", "k", "absent"),
    ]
    client = track(front, *options)
    for change in changes:
        client("get", "k")
        change()
        assert all_before_ping(client) == [invalidation(b"k")]


def test_expiry_is_heard_of_without_a_read(front, track):
    client = track(front, "noloop")
    # One transaction has one time, so the key is read before it can expire.
    for words in (["multi"], ["set", "k", "v", "px", 20], ["get", "k"]):
        client(*words)
    assert client("exec") == [OK, b"v"]
    assert client.read() == invalidation(b"k")


def test_eviction_is_heard_of_even_by_the_noloop_client_that_causes_it(start, track):
    client = track(start("--maxmemory-policy", "volatile-ttl"), "noloop")
    assert pipeline(client, "set k v ex 100; get k") == [OK, b"v"]
    heard = []
    for number in range(200):
        client.send("set", number, b"x" * (128 * KIB), "ex", 10000)
        heard += all_before_ping(client)
    assert [reply for reply in heard if reply != OK] == [invalidation(b"k")]


def test_a_swap_invalidates_everything(front, track, writer):
    client = track(front)
    client("get", "k")
    assert writer("swapdb", 0, 1) == OK
    assert all_before_ping(client) == [EVERYTHING]
    assert stat(writer, "tracking_total_keys") == 0
    client("get", "k")
    writer("set", "k", 1)
    assert all_before_ping(client) == [invalidation(b"k")]


def test_a_script_tracks_what_it_reads_for_its_caller(front, track, writer):
    client = track(front, "optin")
    script = "redis.call('get', ARGV[1])"
    client("client", "caching", "yes")
    client("eval", script, 0, "asked")
    client("eval", script, 0, "unasked")
    writer("mset", "asked", 1, "unasked", 1)
    assert all_before_ping(client) == [invalidation(b"asked")]


def test_noloop_goes_on_tracking_a_key_that_the_client_has_written(front, track, writer):
    client = track(front, "noloop")
    assert pipeline(client, "multi; set k mine; get k; exec")[-1] == [OK, b"mine"]
    writer("set", "k", "theirs")
    assert all_before_ping(client) == [invalidation(b"k")]


def test_a_write_that_is_given_up_is_not_seen_and_leaves_the_key_tracked(front, track, writer):
    writer("set", "k", "old")
    client = track(front)
    assert client("get", "k") == b"old"
    client("multi")
    client("eval", ENDLESS_SCRIPT, 0)
    client("get", "k")
    stopped, value = client("exec")
    assert is_error(stopped)
    assert (value, all_before_ping(client)) == (b"old", [])
    writer("set", "k", "new")
    assert all_before_ping(client) == [invalidation(b"k")]


def test_each_client_hears_of_exactly_the_keys_under_its_prefixes(front, track, writer):
    choose = random.Random(1)

    def word(longest):
        return bytes(choose.choices(b"ab\xff", k=choose.randint(0, longest)))

    prefixes = {word(4) for _ in range(60)}
    clients = {prefix: track(front, "bcast", "prefix", prefix) for prefix in prefixes}
    assert stat(writer, "tracking_total_prefixes") == len(prefixes)
    keys = [word(6) for _ in range(300)]
    for key in keys:
        writer("set", key, 1)
    for prefix, client in clients.items():
        assert all_before_ping(client) == [invalidation(k) for k in keys if k.startswith(prefix)]


# ---- Order ----


def test_an_invalidation_follows_the_reply_that_it_concerns(front, track):
    client = track(front)
    assert pipeline(client, "multi; get k; set k 1; get k; exec; get k")[-3:] == [
        [NULL, OK, b"1"],
        invalidation(b"k"),
        b"1",
    ]


def test_a_read_of_several_turns_leaves_no_stale_value(front, track, writer):
    client = track(front)
    writer("setrange", "k", 24 * MIB, "x")
    for letter in (b"a", b"b", b"c"):
        client.send("get", "k")
        writer("setrange", "k", 0, letter)
        kept = None
        for reply in all_before_ping(client):
            kept = None if is_push(reply) else reply[:1]
        assert kept in (None, letter)
        writer("setrange", "k", 0, "-")
        assert all_before_ping(client) == ([invalidation(b"k")] if kept else [])


def test_invalidations_arrive_while_replies_are_off(front, track, writer):
    client = track(front)
    client.write(b"client reply off\r\nget k\r\nset k 1\r\nget other\r\n")
    assert client.read() == invalidation(b"k")
    wait_until(lambda: stat(writer, "tracking_total_keys") == 1)
    writer("set", "other", 1)
    assert client.read() == invalidation(b"other")


@pytest.mark.parametrize("options", [(), ("optin",), ("optout", "noloop"), ("bcast",)])
def test_what_is_read_from_an_upstream_is_invalidated_after_the_reply(
    start_daemon, scratch, server, connect, track, options
):
    server("set", "k", "v")
    with HoldingProxy(scratch, server.socket) as proxy:
        front = start_near_cache(start_daemon, scratch, proxy.url, max_stale="30s")
        client = track(front, *options)
        client("select", DATABASE)
        proxy.hold(Flow.REPLIES)
        client.send("get", "k")
        proxy.wait_until_held(b"$1\r\nv")
        proxy.release(Flow.REPLIES)
        assert all_before_ping(client) == [b"v", invalidation(b"k")]
        assert pipeline(client, "get k; mget k absent") == [
            *(b"v", invalidation(b"k")),
            *([b"v", NULL], invalidation(b"k"), invalidation(b"absent")),
        ]
        assert stat(connect(front), "tracking_total_keys") == 0


# ---- Limits ----


def test_info_counts_what_is_tracked_until_the_clients_leave(front, track, writer):
    def counts():
        fields = ("tracking_clients", "tracking_total_keys", "tracking_total_prefixes")
        return [stat(writer, field) for field in fields]

    reader, listener = track(front), track(front, "bcast", "prefix", "x", "prefix", "y")
    reader("mget", "a", "b", "c", "a")
    assert counts() == [2, 3, 2]
    reader.close()
    listener.close()
    wait_until(lambda: counts() == [0, 0, 0])


@pytest.mark.parametrize(("count", "size", "kept"), [(1 << 20, 8, 1 << 20), (4096, 64 * KIB, 4083)])
def test_a_full_table_invalidates_its_oldest_keys(front, track, writer, count, size, kept):
    first, greedy = track(front), track(front)
    first("get", "oldest")
    for begin in range(0, count, count // 32):
        keys = [b"%0*d" % (size, number) for number in range(begin, begin + count // 32)]
        bulks = b"".join([b"$%d\r\n%b\r\n" % (size, key) for key in keys])
        greedy.write(b"*%d\r\n$6\r\nexists\r\n%b" % (len(keys) + 1, bulks))
        assert greedy.read() == 0
    assert all_before_ping(first) == [invalidation(b"oldest")]
    assert all_before_ping(greedy) == [
        invalidation(b"%0*d" % (size, number)) for number in range(count - kept)
    ]
    assert stat(writer, "tracking_total_keys") == kept

    # These evictions happen while the reply is half written.
    one, two = "x" * size, "y" * size
    assert pipeline(greedy, f"multi; get {one}; get {two}; exec")[3:] == [
        [NULL, NULL],
        *(invalidation(b"%0*d" % (size, count - kept + number)) for number in range(2)),
    ]


@pytest.mark.parametrize(("count", "size"), [(1 << 18, 8), (1 << 14, KIB)])
def test_prefixes_are_limited_for_all_clients_together(front, track, count, size):
    words = [word for number in range(count) for word in (b"prefix", b"%0*d" % (size, number))]
    other = track(front)
    other("client", "tracking", "off")
    request = ("client", "tracking", "on", "bcast", "prefix")
    assert is_error(other(*request, "x" * (KIB + 1)), "1024 bytes")
    greedy = track(front, "bcast", *words)
    assert is_error(other(*request, "x"), "262,144 or 16 MiB")
    assert other("client", "getredir") == -1
    greedy("client", "tracking", "off")
    assert other(*request, "x") == OK


def test_a_client_that_does_not_read_its_invalidations_is_dropped(front, track, writer):
    track(front, "bcast")
    for _ in range(600):
        writer("set", "k" * (64 * KIB), 1)
    wait_until(lambda: "32 MiB behind with its invalidations" in front.daemon.log())
    assert stat(writer, "tracking_clients") == 0


def test_a_long_reply_is_not_falling_behind(front, track, writer):
    writer("setrange", "k", 40 * MIB, "x")
    client = track(front)
    client.send("get", "k")
    wait_until(lambda: stat(writer, "tracking_total_keys") == 1)
    writer("del", "k")
    assert len(client.read()) == 40 * MIB + 1
    assert client.read() == invalidation(b"k")


# ---- A real client-side cache ----

NODE_PROGRAM = """
import { BasicClientSideCache, createClient } from "redis";

const socket = { host: "127.0.0.1", port: Number(process.argv[1]), reconnectStrategy: false };
const cache = new BasicClientSideCache();
const client = await createClient({ socket, RESP: 3, clientSideCache: cache }).connect();
const writer = await createClient({ socket }).connect();
const values = [];
for (const change of [["SET", "k", "one"], ["SET", "k", "two"], ["FLUSHALL"]]) {
  await writer.sendCommand(change);
  await client.ping(); // the invalidation comes before this reply
  values.push(await client.get("k"), await client.get("k"));
}
console.log(JSON.stringify({ values, hits: cache.stats().hitCount }));
await Promise.all([client.close(), writer.close()]);
"""


def test_node_redis_reads_from_its_own_cache_until_the_key_changes(start):
    packages = Path(__file__).parents[1] / "node"
    assert (packages / "node_modules").is_dir(), "run scripts/test, or npm ci in tests/node"
    argv = ["node", "--input-type=module", "--eval", NODE_PROGRAM, str(start(tcp=True).port)]
    done = subprocess.run(argv, cwd=packages, capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr
    values = ["one", "one", "two", "two", None, None]
    assert json.loads(done.stdout) == {"values": values, "hits": 3}
