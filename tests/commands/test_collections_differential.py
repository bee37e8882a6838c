"""Compares larderd's hashes, sets, sorted sets and lists with redis-server's.

LARDER_SEEDS=1000 tries more seeds than the usual few.
"""

import os
from itertools import chain

import pytest

from tests.commands.differential import (  # noqa: F401
    Grammar, compare, elements, every_way, every_way_with_seeds, local_only, meeting_copies,
    servers_fixture,
)
from tests.support.redis_front import (
    OK, QUEUED, Client, Typed, as_bytes, encode, is_error, start_front,
)

SEEDS = range(int(os.environ.get("LARDER_SEEDS", 4)))
STEPS = 1500

# ---- Random commands ----

HASHES = """
    hset H FIELD FIELD*; hset H FIELDS; hmset H FIELD FIELD?; hsetnx H FIELD; hget H NAME
    hmget H NAME NAME*; hdel H NAME NAME*; hdel H NAMES; hlen H; hstrlen H NAME; hexists H NAME
    hincrby H NAME NUMBER; hincrbyfloat H NAME FLOAT; hgetall H; hkeys H; hvals H
    hrandfield H DRAWS?; hrandfield H DRAWS withvalues; hscan H SCAN
"""
SETS = """
    sadd S NAME NAME*; sadd S NAMES; srem S NAME NAME*; srem S NAMES; scard S; sismember S NAME
    smismember S NAME NAME*; smembers S; smove S S NAME; spop S NONE_OR_ALL; srandmember S DRAWS?
    sunion S S*; sinter S S*; sdiff S S*; sunionstore S S S*; sinterstore S S S?; sdiffstore S S S*
    sintercard 2 S S CARD_LIMIT*; sintercard COUNT S S*; sscan S SCAN
"""
SORTED_SETS = """
    zadd Z SCORED SCORED*; zadd Z ADD_OPTION* SCORED SCORED?; zadd Z ADD_OPTION? SCORES
    zadd Z SCORES; zincrby Z SCORED; zrem Z NAME NAME*; zrem Z NAMES; zcard Z; zscore Z NAME
    zmscore Z NAME NAME*; zrank Z NAME; zrevrank Z NAME; zcount Z BOUND BOUND; zscan Z SCAN
    zrange Z RANGE; zrange Z RANGE withscores; zrangestore Z Z RANGE
    zrevrange Z INDEX INDEX RANGE_OPTION?; zrangebyscore Z BOUND BOUND RANGE_OPTION*
    zrevrangebyscore Z BOUND BOUND RANGE_OPTION*; zremrangebyrank Z INDEX INDEX
    zremrangebyscore Z BOUND BOUND; zpopmin Z COUNT?; zpopmax Z COUNT?; zmpop 2 Z Z EXTREME MOST*
    zmpop COUNT Z EXTREME; zrandmember Z DRAWS?; zrandmember Z DRAWS withscores
    COMBINE SOURCES withscores; COMBINE SOURCES; COMBINE_INTO Z SOURCES; zdiff 2 Z Z withscores
    zintercard 2 Z SOURCE CARD_LIMIT*; zintercard COUNT Z Z*
"""
# Ranges of names are defined only where all scores are equal.
EQUAL_SCORES = """
    zadd lex 0 NAME 0 NAME; zadd lex LEVEL; zlexcount LEX EDGE EDGE; zremrangebylex LEX EDGE EDGE
    zrangebylex LEX EDGE EDGE RANGE_OPTION?; zrevrangebylex LEX EDGE EDGE RANGE_OPTION?
    zrange LEX EDGE EDGE bylex RANGE_OPTION*; zrangestore Z LEX EDGE EDGE bylex RANGE_OPTION*
    zrank lex NAME
"""
LISTS = """
    PUSH L VALUE VALUE*; PUSH L NAMES; lpop L COUNT?; rpop L COUNT?; llen L; lindex L INDEX
    lset L INDEX VALUE; lrange L INDEX INDEX; ltrim L INDEX INDEX; lrem L INDEX VALUE
    linsert L SIDE VALUE VALUE; lpos L VALUE POS_OPTION*; lmove L L END END; rpoplpush L L
    lmpop 2 L L END MOST*; lmpop COUNT L END
"""
OTHERS = """
    type KEY; exists KEY KEY; touch KEY; del KEY; rename KEY KEY; renamenx KEY KEY; move KEY 1
    copy KEY KEY; copy KEY KEY replace; pexpireat KEY 5000000000000; pexpiretime KEY; persist KEY
    scan 0 count 1000 type TYPE; dbsize; get KEY; mget KEY KEY; set KEY v SET_OPTION; setnx KEY v
    getset KEY v; getdel KEY; getex KEY persist; getex KEY ex 0; incr KEY; incrbyfloat KEY x
    append KEY v; strlen KEY; getrange KEY 0 1; setrange KEY 0 VALUE; msetnx KEY v
    command getkeys KEYED
"""
TRANSACTIONS = "multi; multi; exec; exec; exec; exec; watch KEY KEY; watch KEY; discard"
DIVIDERS = "swapdb 0 1; swapdb 2 3; swapdb 2 3; flushdb"
ALL_FORMS = [HASHES, SETS, SORTED_SETS, EQUAL_SCORES, LISTS, OTHERS, TRANSACTIONS, DIVIDERS]
WEIGHTS = [15, 15, 26, 7, 17, 10, 9, 0.5]

# A key of over 4 KiB leaves no room for members beside it.
KEYS = {kind: [kind + "1", kind + "1", kind + "2", kind * 4100] for kind in "HSZL"}
ANY_KEY = sorted(set(chain(*KEYS.values())))
EDGES = [2**63 - 1, -(2**63), 2**63, "", "x", "1.5", "01"]
# Either side of what fits in an entry, and of what fits in one chunk.
LONG = ["n" * 253, "n" * 254, "n" * 255, "o" * 4000, "o" * 5000]
SHORT = ["", "a", "b", "ab", b"\0\xff\r\n", 0, 1, 2, 7, -3, 100, 511, "m1", "m7", "m200"]
SCORES = [0, 1, 1, 2, 3, -1, 0.1, 2.5, 100, "1e17", "-1e300", "5e-324", "inf", "-inf", "+inf"]
ODD_SCORES = ["nan", "", "x", " 1", "1 ", "1e999", "1e-999", "0x10", "+2", ".5", "Infinity", "1e"]
WORDS = {
    **{kind: keys * 20 + ANY_KEY for kind, keys in KEYS.items()},
    "KEY": ANY_KEY,
    "LEX": ["lex"] * 9 + ["absent"],
    "NAME": SHORT * 6 + LONG,
    "VALUE": SHORT * 5 + LONG + [2**63 - 1, "1.5", "inf"],
    "NUMBER": [0, 1, -1, 42, 2**62] * 3 + EDGES,
    "FLOAT": [1, -1, 0.1, "1e3", "3.0e30", "inf", "nan", "1e5000", "x"],
    "SCORE": SCORES * 8 + ODD_SCORES,
    "BOUND": [*SCORES, *(f"({each}" for each in SCORES), "-inf", "inf"] * 5 + ODD_SCORES + ["("],
    "EDGE": ["-", "+", "[", "(", "[a", "(a", "[m1", "(m7", "[m200", "(2", "[" + LONG[1]] * 4
    + ["", "a", "+a", "-a"],
    "INDEX": [0, 0, 1, 2, 5, 130, 300, -1, -1, -1, -2, -5, -130, -300, 9999, -9999] * 4 + EDGES,
    "COUNT": [0, 1, 1, 1, 2, 2, 3, 70, 300, -1] * 4 + EDGES,
    # Larder refuses two things that Redis 7.0 lets by: the lowest rank, whose opposite overflows,
    # and in COMMAND GETKEYS a count that only starts with digits.
    "RANK": [0, 1, 2, 5, -1, -2, -5, 300, 2**63 - 1, "x"],
    "KEY_COUNT": [0, 1, 2, 3, 9, -1, "x"],
    "NONE_OR_ALL": [0, 0, 99_999, -1, "x"],
    "DRAWS": [0, 1, 3, 100, 99_999, -1, -5] * 2 + [2**63 - 1, -(2**63), "x"],
    "CURSOR": [0] * 12 + ["x", "+0"],
    "GLOB": ["*", "m1*", "?", "*[0-3]", "n*", ""],
    "ADD_OPTION": ["nx", "XX", "gt", "lt", "ch", "ch", "incr", "incr"],
    "COMBINE": ["zunion", "zinter", "zdiff"],
    "COMBINE_INTO": ["zunionstore", "zinterstore", "zdiffstore"],
    "AGGREGATE": ["sum", "MIN", "max"],
    "EXTREME": ["min", "MAX"],
    "PUSH": ["lpush", "rpush", "lpush", "rpush", "lpushx", "rpushx"],
    "END": ["left", "RIGHT"],
    "SIDE": ["before", "AFTER"],
    "TYPE": ["string", "hash", "SET", "zset", "list", "stream"],
    "SET_OPTION": ["nx", "xx", "get", "keepttl"],
    "JUNK": ["junk", ""],
}
PHRASES = {
    "FIELD": "NAME VALUE",
    "SCORED": "SCORE NAME",
    "SCAN": "CURSOR count 99999 SCAN_OPTION*",
    "SCAN_OPTION": "match GLOB; match GLOB; match GLOB; count 0; count x; type set",
    "CARD_LIMIT": "limit COUNT",
    "RANGE": "INDEX INDEX RANGE_OPTION?; BOUND BOUND byscore RANGE_OPTION*",
    "RANGE_OPTION": "rev; withscores; limit INDEX INDEX; limit COUNT COUNT",
    "MOST": "count COUNT",
    "SOURCE": "Z; Z; S",
    "SOURCES": """1 SOURCE; 2 Z SOURCE; 2 Z SOURCE weights SCORE SCORE; COUNT Z Z*
        3 Z Z SOURCE aggregate AGGREGATE; 3 Z Z S weights SCORE 0.1 SCORE aggregate AGGREGATE""",
    "POS_OPTION": "rank RANK; count COUNT; maxlen COUNT",
    "KEYED": """zunionstore a KEY_COUNT b c; zinter KEY_COUNT a b; lmpop KEY_COUNT a b left
        smove a b c; sintercard KEY_COUNT a b; zrangestore a b 0 1; sdiffstore a b c""",
}
# Either side of the most entries that a small set, list and hash may have.
SIZES = [20, 60, 127, 128, 129, 255, 256, 257, 511, 512, 513, 900]
SCRIPT = "redis.setresp(%d) return redis.pcall(unpack(ARGV))"


class Generator(Grammar):
    def __init__(self, seed):
        super().__init__(seed, WORDS, PHRASES)

    def invent(self, name):
        """Many members at once. The longest ones fill 4 KiB before they are too many."""
        prefix = self.random.choice(["", "", "m", "m", "member-" * 5])
        numbers = list(range(self.random.choice(SIZES)))
        self.random.shuffle(numbers)
        kinds = self.random.choice([1, 3, 1000])
        shapes = {
            "NAMES": lambda number: [f"{prefix}{number}"],
            "FIELDS": lambda number: [f"{prefix}{number}", number % kinds],
            "SCORES": lambda number: [number % kinds / 4, f"{prefix}{number}"],
            "LEVEL": lambda number: [0, f"{prefix}{number}"],
        }
        return list(chain(*map(shapes[name], numbers)))

    def step(self):
        forms = self.random.choices(ALL_FORMS, WEIGHTS)[0]
        words = self.command(forms)
        if words[0].lower() == b"spop" and len(words) == 2:
            words.append(b"0")  # each server would draw another member
        if forms is not TRANSACTIONS and self.random.random() < 0.2:
            words = [b"eval", (SCRIPT % self.random.choice([2, 3])).encode(), b"0", *words]
        return self.random.choice([0, 0, 1]), words


def read_everything():
    yield from ((who, [b"discard"]) for who in (0, 1))
    for key in [*ANY_KEY, "lex"]:
        for form in ("hgetall", "smembers", "zrange 0 -1 withscores", "lrange 0 -1"):
            name, *rest = form.split()
            yield 0, [as_bytes(word) for word in (name, key, *rest)]


# ---- What cannot be equal ----


def shape_of(reply):
    if isinstance(reply, list):
        return [shape_of(each) for each in reply]
    return reply.marker if isinstance(reply, Typed) else type(reply)


def without_negative_zero(reply):
    if isinstance(reply, list):
        return [without_negative_zero(each) for each in reply]
    return {b"-0": b"0", Typed(",", "-0"): Typed(",", "0")}.get(reply, reply)


def in_pairs(flat):
    return list(zip(flat[::2], flat[1::2], strict=True))


def normalise(words, reply):
    name = words[3 if words[0] == b"eval" else 0].lower().decode()
    if reply == QUEUED or is_error(reply):
        return reply
    if name in ("srandmember", "hrandfield", "zrandmember"):
        return shape_of(reply)
    if name in ("smembers", "sunion", "sinter", "sdiff", "spop", "hkeys", "hvals"):
        return getattr(reply, "marker", "*"), sorted(elements(reply))
    if name == "hgetall":
        return sorted(in_pairs(reply)) if isinstance(reply, list) else {"map": sorted(reply.value)}
    if name in ("scan", "sscan"):
        return reply[0], sorted(reply[1])
    if name == "hscan":
        return reply[0], sorted(in_pairs(reply[1]))
    if name == "zscan":
        # How Redis prints a large whole score here depends on its encoding.
        return reply[0], sorted((member, float(score)) for member, score in in_pairs(reply[1]))
    return without_negative_zero(reply) if name.startswith("z") else reply


def read_whole(words):
    reads = {b"H": b"hgetall", b"S": b"smembers"}
    keys = [word for word in words[1:] if word in map(as_bytes, KEYS["H"] + KEYS["S"])]
    return [reads[keys[0][:1]], keys[0]] if keys else None


@every_way_with_seeds(SEEDS)
def test_random_commands_get_the_same_replies_and_events(servers, seed):
    generator = Generator(seed)
    steps = chain((generator.step() for _ in range(STEPS)), read_everything())
    if servers.near:
        steps = meeting_copies(steps, read_whole)
    events = ["KEAn", "EAn", "EAn", "Ehz", "Kslg"][seed % 5]
    compare(servers, steps, seed, normalise, events)


@local_only
def test_hits_and_misses_are_counted_alike(servers):
    def counts_after(client, words):
        client(*words)
        info = client.info("stats")
        assert client("config", "resetstat") == OK
        return info["keyspace_hits"], info["keyspace_misses"]

    generator = Generator(0)
    with Client(servers.redis) as theirs, Client(servers.larder) as ours:
        for _ in range(600):
            words = generator.command(generator.random.choice(ALL_FORMS[:5]))
            counts = counts_after(ours, words), counts_after(theirs, words)
            # Redis counts a hit when SPOP takes a whole set, though it is a write.
            assert counts[0] == counts[1] or words[0].lower() == b"spop", f"{words!r:.400}"


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_commands_leave_a_sound_cache_while_keys_expire_and_are_evicted(
    start_daemon, scratch, seed
):
    policy = ["allkeys-lru", "allkeys-s3fifo", "volatile-random"][seed // 2 % 3]
    front = start_front(start_daemon, scratch, "--maxmemory", "1mb", "--maxmemory-policy", policy)
    generator = Generator(seed)
    with front.connect() as client:
        for number in range(STEPS):
            client(*generator.step()[1])
            if number % 4 == 0:
                client("set", number, "v" * 20_000, "ex", 1000)
                client("pexpire", *generator.draw("KEY"), generator.random.choice([1, 10**6]))
        client("reset")
        assert int(client.info("stats")["evicted_keys"]) > 0
        assert int(client.info("memory")["used_memory"]) <= 1 << 20
        assert client("set", "witness", 1) == OK
    # A successor checks every reference, and gives up a segment that does not hold together.
    front.daemon.kill()
    front.daemon.start()
    assert front.daemon.ok("get", "witness").strip() == b"1"


# ---- What random commands do not reach, or do not compare in order ----


def numbered(form, count):
    return "; ".join(form.format(number * 7919 % count) for number in range(count))


@pytest.mark.parametrize(
    "script",
    [
        "hset h c 1 a 2 b 3; hset h a 4; hdel h c; hset h c 5; hgetall h; hkeys h; hvals h"
        "; hscan h 0 count 1; hrandfield h 9 withvalues; object encoding h",
        "sadd s 5 -1 30 4; sadd t 4 9 5; smembers s; sscan s 0 count 1; sunion t s; sinter s t"
        "; sdiff s t; srandmember s 9; object encoding s; spop s 4; sadd t 04; object encoding t",
        numbered("sadd s {}", 512) + "; smembers s; sscan s 0; sunionstore t s; smembers t"
        "; object encoding s; sadd s 512; object encoding s",
        numbered("zadd z 1 m{}", 128) + "; object encoding z; zscan z 0; zadd z 1 last"
        "; object encoding z; zrange z 0 -1",
        "rpush l first last; " + numbered("linsert l after first {}", 700) + "; "
        + numbered("linsert l before last {}", 700) + "; lrange l 0 -1; object encoding l",
        "sadd s a; spop s; spop s; exists s; sadd s a; srandmember s; srandmember s -3",
        "hello 3; zadd z 1.5 a; zrandmember z -2 withscores; zrandmember z -4611686018427387904"
        " withscores; hset h f v; hrandfield h -2 withvalues; hrandfield h",
        "zadd z 1 a 2 b 3 c 4 d; zrangebylex z (a [c; zlexcount z [b +; zremrangebylex z - (c",
        "zadd z inf a; zincrby z -inf a; zadd y -inf a; zunion 2 z y withscores"
        "; zinter 2 z y weights 0 1 withscores; zinter 2 z y weights 1 0 withscores",
        "sadd s 1; pexpireat s 5000000000000; sadd s 2; rename s t; copy t u db 1; move t 2"
        "; select 1; pexpiretime u; sunionstore u u; ttl u; select 2; smembers t; pexpiretime t",
    ],
    ids=lambda script: script[:30],
)
@every_way
def test_scripts_get_the_same_replies_in_the_same_order(servers, script):
    def replies(address):
        commands = [command.split() for command in script.split("; ")]
        with Client(address) as client:
            client.write(b"".join(encode(*words) for words in commands))
            return [(words, client.read()) for words in commands][commands[0][0] == "hello":]

    assert replies(servers.larder) == replies(servers.redis)


@local_only
def test_every_command_is_there_with_its_flags_but_those_that_block(servers):
    def flags(row):
        return {flag.value for flag in row[2]} & {"write", "readonly", "movablekeys", "noscript"}

    with Client(servers.redis) as theirs, Client(servers.larder) as ours:
        blocking, *families = (
            set(theirs("command", "list", "filterby", "aclcat", category))
            for category in ("blocking", "hash", "set", "sortedset", "list")
        )
        for name in set().union(*families):
            [row], [expected] = ours("command", "info", name), theirs("command", "info", name)
            if name in blocking or name.startswith(b"sort"):
                assert row is None
            else:
                assert flags(row) == flags(expected), name
