"""Which reads a transparent near cache answers from copies, and when those copies go."""

import select

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, Typed, is_error
from tests.support.transparent import start_transparent, words_of
from tests.support.upstreams import Server
from tests.upstream.holding_proxy import Flow, HoldingProxy

MOST_MEMBERS = 4096
MIB = 1 << 20

STRING_READS = """
    get k; mget k k; exists k k; strlen k; getrange k 1 -2; getrange k 9 1; type k; ttl k; pttl k
"""
HASH_READS = """
    hget k a; hget k none; hmget k b none a; hexists k a; hexists k none; hlen k; hstrlen k b
    hgetall k; hkeys k; hvals k
"""
SET_READS = "sismember k a; sismember k none; smismember k none b; scard k; smembers k"
ANY_READS = "type k; exists k; ttl k; pttl k"
KINDS = {
    "string": ("set k value", STRING_READS),
    "hash": ("hset k b 22 a 1", f"{HASH_READS}; {ANY_READS}"),
    "set": ("sadd k a b", f"{SET_READS}; {ANY_READS}"),
}


def replies(client, script):
    """The members of a set are put in order, since it has none."""

    def reply_to(words):
        reply = client(*words)
        if words[0] != "smembers" or is_error(reply):
            return reply
        return (reply.marker, sorted(reply.value)) if isinstance(reply, Typed) else sorted(reply)

    return [(words, reply_to(words)) for words in words_of(script)]


def make_copy(near, client, kind):
    write, reads = KINDS[kind]
    near.server(*write.split())
    client(*words_of(reads)[0])
    near.wait_for_copies(1)


# ---- What is read from a copy ----


@pytest.mark.parametrize("kind", KINDS)
def test_reads_of_a_copy_stay_on_the_host(near, connect, kind):
    make_copy(near, connect(near), kind)
    reads = KINDS[kind][1]
    every_read = f"{STRING_READS}; {HASH_READS}; {SET_READS}"
    for protocol in (2, 3):
        ours, theirs = connect(near, protocol), connect(near.server, protocol)
        with near.recording() as reached:
            seen = replies(ours, reads)
        assert (seen, reached) == (replies(theirs, reads), set())
        assert replies(ours, every_read) == replies(theirs, every_read)


@pytest.mark.parametrize(
    "write", ["del k", "set k v", "hset k a 1", "sadd k a", "rpush k a", "zadd k 1 a"]
)
def test_reads_without_a_copy_get_the_upstreams_replies(near, connect, write):
    near.server(*write.split())
    for protocol in (2, 3):
        ours, theirs = connect(near, protocol), connect(near.server, protocol)
        for words in words_of(f"{STRING_READS}; {HASH_READS}; {SET_READS}"):
            assert ours("dropcopies") == OK
            assert [ours(*words), ours(*words)] == [theirs(*words)] * 2, words


@pytest.mark.parametrize("read", ["get", "mget", "exists"])
def test_these_reads_leave_a_copy_of_a_string(near, connect, read):
    client = connect(near)
    values = {"empty": b"", "binary": b"\0\r\n\xff", "long": b"v" * 3 * MIB}
    for key, value in values.items():
        near.server("set", key, value)
        assert client(read, key) == near.server(read, key)
    near.wait_for_copies(len(values))
    with near.recording() as reached:
        assert client("mget", *values) == list(values.values())
        assert near.daemon.ok("get", "binary") == values["binary"]
    assert reached == set()


def test_each_read_of_a_hash_or_a_set_leaves_a_copy(near, connect):
    client = connect(near)
    for kind, reads in (("hash", HASH_READS), ("set", SET_READS)):
        for words in words_of(reads):
            assert (client("flushdb"), near.copies()) == (OK, 0)
            client(*KINDS[kind][0].split())
            assert not is_error(client(*words))
            near.wait_for_copies(1)


def assert_stays_upstream(near, client, *read):
    """A small set that is asked for afterwards gets its copy, and is the only key with one."""
    expected = near.server(*read)
    assert client(*read) == expected
    client("sadd", "small", "a")
    assert client("scard", "small") == 1
    wait_until(near.copies, "a copy")
    with near.recording() as reached:
        assert client(*read) == expected
    assert read[0] in reached
    assert near.copies() == 1


@pytest.mark.parametrize(("add", "count"), [("hset", "hlen"), ("sadd", "scard")])
@pytest.mark.parametrize(
    ("members", "width", "more"),
    [(MOST_MEMBERS, 1, 1), (28, MIB // 32, 5)],
    ids=["members", "bytes"],
)
def test_a_collection_is_copied_up_to_a_size(near, connect, add, count, members, width, more):
    def words(numbers):
        padded = [(number, str(number).zfill(width)) for number in numbers]
        return [word for pair in padded for word in (pair if add == "hset" else pair[1:])]

    client = connect(near)
    assert client(add, "k", *words(range(members))) == client(count, "k") == members
    near.wait_for_copies(1)
    with near.recording() as reached:
        assert client(count, "k") == members
        whole = client("hvals" if add == "hset" else "smembers", "k")
    assert reached == set()
    assert sorted(whole) == sorted(b"%0*d" % (width, number) for number in range(members))
    assert client(add, "k", *words(range(members, members + more))) == more
    assert_stays_upstream(near, client, count, "k")


def test_a_hash_with_a_field_that_expires_is_not_copied(near, connect):
    if near.server("command", "info", "hexpire") == [None]:
        pytest.skip("this upstream's fields have no TTLs")
    client = connect(near)
    make_copy(near, client, "hash")
    assert client("hexpire", "k", 1000, "fields", 1, "a") == [1]
    assert_stays_upstream(near, client, "hget", "k", "a")


@pytest.mark.parametrize(("write", "read"), [("rpush k a", "llen"), ("zadd k 1 a", "zcard")])
def test_lists_and_sorted_sets_are_not_copied(near, connect, write, read):
    near.server(*write.split())
    assert_stays_upstream(near, connect(near), read, "k")


# ---- When a copy goes ----


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_has_its_keys_deadline(near, connect, kind):
    client = connect(near)
    write, reads = KINDS[kind]
    near.server(*write.split())
    near.server("expire", "k", 1000)
    client(*words_of(reads)[0])
    near.wait_for_copies(1)
    with near.recording() as reached:
        assert 900 < client("ttl", "k") <= 1000 and 900_000 < client("pttl", "k") <= 1_000_000
    assert reached == set()
    assert client("pexpire", "k", 50) == 1
    client(*words_of(reads)[0])
    wait_until(lambda: client("exists", "k") == 0, "the key to expire")
    assert replies(client, reads) == replies(near.server, reads)


@pytest.mark.parametrize(
    ("kind", "write"),
    [("string", "append k !"), ("hash", "hdel k a"), ("set", "srem k a"), ("hash", "flushall")],
)
def test_another_hosts_write_drops_a_copy(near, connect, kind, write):
    client = connect(near)
    make_copy(near, client, kind)
    near.server(*write.split())
    near.wait_for_copies(0)
    assert replies(client, KINDS[kind][1]) == replies(near.server, KINDS[kind][1])


def test_dropcopies_drops_those_of_one_database_and_nothing_upstream(near, connect):
    client = connect(near)
    for database in (1, 0):
        client("select", database)
        # An invalidation names no database, so the names differ.
        string, members = f"k{database}", f"s{database}"
        assert (client("set", string, "v"), client("sadd", members, "a")) == (OK, 1)
        assert (client("get", string), client("scard", members)) == (b"v", 1)
        near.wait_for_copies(2, database)
    with near.recording() as reached:
        assert client("dropcopies") == OK
    assert (near.copies(0), near.copies(1), reached) == (0, 2, set())
    assert (near.server("dbsize"), client("get", "k0")) == (2, b"v")


# ---- Reading what this host wrote ----

UNDECLARED = "return redis.call('set', 'k', ARGV[1])"
FAILING = "redis.call('set', 'k', ARGV[1]) error('late')"
LIBRARY = """#!lua name=tests
    redis.register_function('put', function(_, args) return redis.call('set', 'k', args[1]) end)"""
# Each sets k to the value.
WRITES = {
    "set": lambda value: [("set", "k", value)],
    "rename": lambda value: [("set", "l", value), ("rename", "l", "k")],
    "transaction": lambda value: [("multi",), ("set", "k", value), ("exec",)],
    "script": lambda value: [("eval", UNDECLARED, 0, value)],
    "script that fails": lambda value: [("eval", FAILING, 0, value)],
    "queued script": lambda value: [("multi",), ("eval", UNDECLARED, 0, value), ("exec",)],
    "function": lambda value: [("fcall", "put", 0, value)],
}


@pytest.mark.parametrize("way", WRITES)
def test_a_write_is_seen_by_every_later_read(near, connect, way):
    writer, reader = connect(near), connect(near, 3)
    assert writer("function", "load", LIBRARY) == b"tests"
    assert writer("get", "k") is None  # its absence is remembered
    for number in range(100):
        value = b"%d" % number
        for words in WRITES[way](value):
            writer(*words)
        if number % 25 == 1:
            assert near.daemon.ok("get", "k") == value
        assert [reader("get", "k"), writer("get", "k")] == [value] * 2
    assert near.copies() == 1


@pytest.mark.parametrize("way", WRITES)
def test_no_write_is_answered_while_its_late_invalidation_leaves_a_stale_copy(
    start_daemon, scratch, program, connect, way
):
    with Server(scratch, program=program) as server, HoldingProxy(scratch, server.socket) as proxy:
        near = start_transparent(start_daemon, scratch, server, proxy.url)
        writer = connect(near)
        assert writer("function", "load", LIBRARY) == b"tests"
        make_copy(near, writer, "string")
        *before, last = WRITES[way]("new")
        for words in before:
            writer(*words)
        proxy.hold(Flow.TRACKED)
        writer.send(*last)
        proxy.wait_until_held(b"invalidate")
        # The daemon may hold the reply back, or else drop the copy without being told.
        if select.select([writer.socket], [], [], 0.05)[0]:
            assert near.copies() == 0
        proxy.release(Flow.TRACKED)
        writer.read()
        assert near.daemon.ok("get", "k") == b"new"


def test_a_scripts_write_to_another_database_is_seen(near, connect):
    writer, reader = connect(near), connect(near)
    reader("select", 4)
    for number in range(100):
        assert writer("eval", f"redis.call('select', 4) {UNDECLARED}", 0, number) == OK
        assert reader("get", "k") == b"%d" % number


def test_a_write_to_a_collection_is_seen_while_its_copy_is_being_made(near, connect):
    writer, reader = connect(near), connect(near)
    script = "redis.call('hset', 'h', 'f', ARGV[1]) redis.call('sadd', 's', ARGV[1])"
    for number in range(300):
        if number % 2:
            writer("eval", script, 0, number)
        else:
            writer("hset", "h", "f", number)
            writer("sadd", "s", number)
        for _ in range(1 + number % 3):
            assert (reader("hget", "h", "f"), reader("scard", "s")) == (b"%d" % number, number + 1)


def test_a_linked_clients_write_drops_the_copy_of_a_collection(near, connect):
    client = connect(near)
    make_copy(near, client, "hash")
    near.daemon.ok("del", "k")
    assert (client("hlen", "k"), near.server("exists", "k")) == (0, 0)
