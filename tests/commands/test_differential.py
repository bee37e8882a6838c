"""Sends the same commands to redis-server and larderd, and compares every reply.

LARDER_SEEDS=1000 tries more seeds than the usual few.
"""

import os
from functools import partial

import pytest

from tests.commands.differential import (  # noqa: F401
    ADMINISTERING, Grammar, compare, every_way_with, every_way_with_seeds, local_only,
    meeting_copies, servers_fixture,
)
from tests.support.redis_front import OK, QUEUED, Client, Typed, as_bytes, encode, error, is_error

SEEDS = range(int(os.environ.get("LARDER_SEEDS", 8)))
STEPS = 1000

# ---- Random commands ----

# Nothing expires during a run: a deadline is either days away or deletes its key at once.
DATA = """
    get KEY; set KEY VALUE; set KEY NUMBER; set KEY VALUE SET_OPTION*; set KEY NUMBER SET_OPTION?
    setnx KEY VALUE; setex KEY SECONDS VALUE; psetex KEY MS VALUE; getset KEY VALUE; getdel KEY
    getex KEY GETEX_OPTION*; mget KEY KEY*; mset PAIR PAIR*; msetnx PAIR PAIR?; incr KEY; decr KEY
    incrby KEY NUMBER; decrby KEY NUMBER; incrbyfloat KEY FLOAT; append KEY VALUE; strlen KEY
    getrange KEY INDEX INDEX; substr KEY INDEX INDEX; setrange KEY OFFSET VALUE
    del KEY KEY*; unlink KEY KEY*; exists KEY KEY*; touch KEY KEY*; type KEY; rename KEY KEY
    renamenx KEY KEY; copy KEY KEY COPY_OPTION*; move KEY DB; keys GLOB; scan CURSOR SCAN_OPTION*
    randomkey; expire KEY SECONDS WHEN*; pexpire KEY MS WHEN*; expireat KEY AT WHEN*
    pexpireat KEY AT_MS WHEN*; expireat KEY 1 WHEN?; persist KEY; ttl KEY; pttl KEY; expiretime KEY
    pexpiretime KEY; object encoding KEY; object freq KEY; object idletime KEY
    memory usage KEY SAMPLES?; dbsize; select DB; swapdb DB DB
"""
RARE = """
    flushdb MODE?; flushall MODE?; function flush MODE?; time; lastsave; ping VALUE?; echo VALUE
    hello PROTOCOL?; hello PROTOCOL HELLO_OPTION*; auth USER? VALUE; reset; client id
    client getname; client setname NAME; client list type JUNK; config get SETTING
    config set maxmemory-samples COUNT; config set JUNK VALUE; config resetstat
    command getkeys KEYED; command info JUNK JUNK; JUNK VALUE*; CONTAINER JUNK?
"""
TRANSACTIONS = "multi; multi; exec; exec; exec; discard; watch KEY KEY*; watch KEY; unwatch"
PUBLISHING = """
    publish CHANNEL VALUE; spublish CHANNEL VALUE; pubsub channels GLOB?; pubsub numpat
    pubsub numsub CHANNEL*; pubsub shardchannels GLOB?; pubsub shardnumsub CHANNEL*
"""
SUBSCRIBING = """
    subscribe CHANNEL CHANNEL*; psubscribe TOPICS TOPICS*; ssubscribe CHANNEL CHANNEL*
    unsubscribe CHANNEL*; punsubscribe TOPICS*; sunsubscribe CHANNEL*; ping VALUE?; get KEY
    hello PROTOCOL; reset
"""

EDGES = [2**63 - 1, -(2**63), 2**63, "", "x", "1.5", " 1", "+1", "01", "-0"]
WORDS = {
    "KEY": ["a", "b", "c", "ab", "", b"\0\xff\r\n", "k" * 300],
    "VALUE": ["", "v", "two words", "7", b"\0\r\n\xfe", "w" * 45, "long" * 5000],
    "NUMBER": [0, 1, -1, 5, 42, -1000, 2**62, 2**63 - 2] * 3 + EDGES,
    "FLOAT": [1, -1, 0.1, -2.5, "1e3", "1e-20", "3.0e30", ".5", "0x10", "inf", "nan", "1e5000"]
    + EDGES,
    "INDEX": [0, 1, 2, 5, -1, -2, -5, 100, -100] * 3 + EDGES,
    "OFFSET": [0, 0, 1, 3, 50, 70_000, -1, 2**29, 2**62, "x"],
    "DB": [0, 1] * 8 + [15, 16, -1, 2**31, "x"],
    "GLOB": ["*", "?", "a*", "*b", "[a-b]", "[^a]*", "[b-a]?", "\\a", "[", "a\\", "", "c*"],
    "CURSOR": [0] * 9 + ["x", "", "+0", "-0", " 0", 2**64],
    "COUNT": [1, 5, 64],
    "WHEN": ["nx", "XX", "gt", "Lt"],
    "MODE": ["sync", "ASYNC"],
    "PROTOCOL": [2, 3] * 4 + [1, 4, "x"],
    "USER": ["default", "nobody"],
    "SETTING": ["maxmemory-samples", "MAXMEMORY-Policy", "maxmemory-sam*", "databases", "nothing"],
    "CHANNEL": ["c1", "c2", "d"],
    "TOPICS": ["c*", "c[12]", "?", "d"],
    "CONTAINER": ["client", "config", "object", "memory", "pubsub", "function"],
    "JUNK": ["junk", "", "ju\r\nnk", "J" * 128],
    "NAME": ["", "me", "two words", b"\n"],
}
PHRASES = {
    "PAIR": "KEY VALUE; KEY NUMBER",
    "EXPIRY": "ex SECONDS; px MS; exat AT; pxat AT_MS",
    "SET_OPTION": "nx; xx; get; keepttl; EXPIRY; EXPIRY; GETEX_OPTION",
    "GETEX_OPTION": "persist; EXPIRY; EXPIRY",
    "COPY_OPTION": "replace; db DB",
    "SCAN_OPTION": "match GLOB; count 1000; count 0; count x; type string; type list",
    "SAMPLES": "samples 0; samples 5; samples -1; samples x",
    "HELLO_OPTION": "auth USER VALUE; setname NAME",
    "KEYED": "get KEY; mset PAIR PAIR; rename KEY KEY; del KEY KEY*; ping x; JUNK x; get a b",
}


class Generator(Grammar):
    def __init__(self, seed):
        super().__init__(seed, WORDS, PHRASES)
        # Without relative times, deadlines are the same on both sides to the millisecond.
        self.exact = seed % 2 == 0

    def time(self, name):
        scale = 1000 if name.endswith("MS") else 1
        absolute = name.startswith("AT")
        if self.random.random() < 0.15 or (self.exact and not absolute):
            return self.random.choice([0, -1, -(2**63), 2**63, "x", "1.5", 2**63 // scale + 1])
        if absolute:
            return (5_000_000_000 + self.random.randrange(4)) * scale + self.random.randrange(scale)
        # So far apart that GT and LT never depend on the clock.
        return self.random.randrange(1000, 10_000_000) * 100 * scale

    def invent(self, name):
        return [self.time(name)]

    def step(self):
        """Which of three clients speaks, and what it says."""
        forms = self.random.choices(
            [DATA, RARE, TRANSACTIONS, PUBLISHING, SUBSCRIBING], [65, 8, 14, 6, 7]
        )[0]
        words = self.command(forms)
        who = 2 if forms is SUBSCRIBING else self.random.choice([0, 0, 1])
        return who, words


# ---- What cannot be equal ----


class Roughly:
    """A time that was read from a clock."""

    def __init__(self, value, slack):
        self.value, self.slack = value, slack

    def __eq__(self, other):
        return isinstance(other, Roughly) and abs(self.value - other.value) <= self.slack

    def __repr__(self):
        return f"about {self.value}"


def normalise(words, reply, exact, identity=(b"version", b"id")):
    """`identity` names the fields of HELLO in which each server speaks of itself."""
    name = b" ".join(words[:2]).lower().decode("latin-1") + " "

    def among(*names):
        return name.startswith(tuple(each + " " for each in names))

    if reply == QUEUED or is_error(reply):
        return reply
    if isinstance(reply, int) and reply >= 0:
        if among("ttl", "lastsave", "object idletime") or among("expiretime") and not exact:
            return Roughly(reply, 30)
        if among("pttl") or among("pexpiretime") and not exact:
            return Roughly(reply, 30_000)
        if among("client id", "memory usage"):
            return "a number"
    # Redis's encoding tells how a value came about, and Larder's only what it is.
    if isinstance(reply, bytes) and among("randomkey", "object encoding"):
        return "a name"
    if among("keys", "pubsub channels", "pubsub shardchannels"):
        return sorted(reply)
    if among("scan"):
        return [reply[0], sorted(reply[1])]
    if among("time"):
        return [Roughly(int(reply[0]), 30), Roughly(int(reply[1]), 999_999)]
    if among("hello"):
        is_map = isinstance(reply, Typed)
        pairs = reply.value if is_map else zip(reply[::2], reply[1::2], strict=True)
        return is_map, [(k, type(v) if k in identity else v) for k, v in pairs]
    return reply


def read_whole(words):
    keys = [word for word in words[1:] if word in map(as_bytes, WORDS["KEY"])]
    return [b"get", keys[-1]] if keys else None


@every_way_with_seeds(SEEDS)
def test_random_commands_get_the_same_replies(servers, program, seed):
    generator = Generator(seed)
    steps = (generator.step() for _ in range(STEPS))
    if servers.near:
        steps = meeting_copies(steps, read_whole)
    events = ["KEAn", "KEA", "Eg", "K$"][seed // 4 % 4]
    adjust = partial(normalise, exact=generator.exact)
    if program == "valkey-server":
        adjust = partial(adjust, identity=(b"server", b"version", b"id", b"modules"))
    compare(servers, steps, seed, adjust, events)


# ---- Scripts, for what random commands cannot reach ----


def all_replies(address, raw):
    """The bytes that come back before the connection ends."""
    with Client(address) as client:
        client.write(raw + encode("quit"))
        return client.input.read()


SCRIPTS = [
    "client reply off; set a 1; junk; client reply skip; get a; client reply on; get a",
    "client reply skip; incr a; incr a; client reply skip; client reply skip; incr a; get a",
    "client reply junk; client reply off; reset; ping",
    "set a 1; set a 2 pxat 1 get; get a; set a 3 exat 1; exists a",
    "set a 12; object encoding a; set a 012; object encoding a",
    f"set a {'v' * 44}; object encoding a; set a {'v' * 45}; object encoding a",
    "config set maxmemory-policy allkeys-lfu; set a v; object freq a; object idletime a",
    "set a 1; expire a 100; ttl a; pexpire a 9223372036854775807; set a 1 ex 9223372036854775",
    "multi; save; exec; multi; quit; ping",
    "bgsave junk; config set dir /; config set databases 1; config set hz 1 hz 2",
    "config set requirepass s; reset; get a; junk; get; hello 3; auth t; exec; auth s; get a",
    "config set notify-keyspace-events Elg$; config get notify-keyspace-events",
    f"{'J' * 200} {'a' * 100} {'b' * 100} c; client {'J' * 200}",
    "set a \"\\x41\\n\\q\\xZZ\"; get a; set 'b\\'' 'x\\n'; get \"b'\"; ; \t ping  a\"b c\" ",
    'ping; echo "open; ping',
    "echo 'a'b",
    "*0; *-1; *1; $4; ping; *x",
    "*1; :1",
    "*1; $-1",
    "*1; $67108865",
]


def administers(script):
    return any(word in ADMINISTERING for word in script.replace(";", "").encode().split())


@every_way_with("script", SCRIPTS, [script for script in SCRIPTS if not administers(script)])
def test_scripts_get_the_same_bytes(servers, program, script):
    if (program, script) == ("valkey-server", "echo 'a'b"):
        pytest.skip("the daemon splits an inline request as Redis does, and Valkey allows more")
    raw = script.replace("; ", "\r\n").encode() + b"\r\n"
    assert all_replies(servers.larder, raw) == all_replies(servers.redis, raw) != b""


@local_only
def test_commands_have_the_arity_and_keys_that_redis_gives_them(servers):
    with Client(servers.redis) as theirs, Client(servers.larder) as ours:
        listed = {row[0]: row for row in ours("command")}
        assert ours("command", "count") == len(listed)
        for own in b"delifeq", b"delmatch", b"withdeadline", b"dropcopies", b"record":
            del listed[own]
        for row, expected in zip(listed.values(), theirs("command", "info", *listed), strict=True):
            assert row[:2] == expected[:2]
            # A shard's channel is a key only to a cluster.
            if row[0] not in (b"spublish", b"ssubscribe", b"sunsubscribe"):
                assert row[3:6] == expected[3:6], row[0]


@local_only
def test_the_conditions_that_came_after_redis_7(servers):
    syntax = error("ERR syntax error")
    with Client(servers.larder) as client:
        for command, expected in [
            ("set k new ifeq old", None),
            ("set k new ifeq old get", None),
            ("delifeq k old", 0),
            ("set k old", OK),
            ("set k new ifeq other", None),
            ("set k new ifeq other get", b"old"),
            ("set k new IFEQ old exat 5000000000", OK),
            ("set k newer get ifeq new keepttl", b"new"),
            ("expiretime k", 5_000_000_000),
            ("set k v ifeq newer nx", syntax),
            ("set k v xx ifeq newer", syntax),
            ("set k v ifeq", syntax),
            ("set k v ifeq newer ifeq newer", syntax),
            ("getex k ifeq newer", syntax),
            ("delifeq k", error("ERR wrong number of arguments for 'delifeq' command")),
            ("delifeq k new", 0),
            ("delifeq k newer", 1),
            ("exists k", 0),
        ]:
            assert client(*command.split()) == expected, command
