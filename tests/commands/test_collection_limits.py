"""What collections do that cannot be compared with Redis: limits, a full cache, chance, cursors."""

import json
from collections import Counter
from itertools import chain, count

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, QUEUED, is_error, start_front

KIB = 1 << 10
MIB = 1 << 20

# For each type: the words that add a member, and those that read every member.
TYPES = {
    "hash": (lambda name: ("hset", name, "v"), ("hgetall",)),
    "set": (lambda name: ("sadd", name), ("smembers",)),
    "zset": (lambda name: ("zadd", 1, name), ("zrange", 0, -1)),
    "list": (lambda name: ("rpush", name), ("lrange", 0, -1)),
}
NAMED = ["hash", "set", "zset"]


def adding(kind, key, names):
    words = [TYPES[kind][0](name) for name in names]
    return words[0][0], key, *chain(*(each[1:] for each in words))


def contents(client, kind, key):
    command, *rest = TYPES[kind][1]
    return client(command, key, *rest)


def names(first, end):
    return [b"member-%d" % number for number in range(first, end)]


@pytest.fixture
def start(start_daemon, scratch):
    def start(maxmemory="16mb", policy="noeviction"):
        flags = ("--maxmemory", maxmemory, "--maxmemory-policy", policy, "--persistence", "none")
        return start_front(start_daemon, scratch, *flags)

    return start


@pytest.fixture
def client(start):
    with start().connect() as connected:
        yield connected


# ---- Limits ----


@pytest.mark.parametrize("kind", NAMED)
def test_a_member_may_have_64_kib_and_a_longer_one_refuses_its_whole_command(client, kind):
    longest = b"m" * 64 * KIB
    assert client(*adding(kind, "k", [longest])) == 1
    before = contents(client, kind, "k")
    assert before[0] == longest
    for key, members in (("k", ["a", longest + b"m", "b"]), ("new", [longest + b"m"])):
        assert is_error(client(*adding(kind, key, members)), "64 KiB")
    assert (contents(client, kind, "k"), client("exists", "new")) == (before, 0)

    assert client("multi") == OK
    for members in (["c"], ["a", longest + b"m"], ["d"]):
        assert client(*adding(kind, "k", members)) == QUEUED
    first, refused, last = client("exec")
    assert (first, is_error(refused, "64 KiB"), last) == (1, True, 1)
    assert set(contents(client, kind, "k")) - set(before) == {b"c", b"d"}


def test_draws_and_replies_are_bounded(client):
    assert client("hset", "h", "f", "v" * MIB) == 1
    assert is_error(client("hrandfield", "h", -(2**62)), "1,048,576")
    assert is_error(client("hrandfield", "h", -(2**20), "withvalues"), "256 MiB")
    assert client("hrandfield", "absent", -(2**62)) == []


def test_a_command_that_would_move_too_much_of_a_collection_does_nothing(start):
    with start("300mb").connect() as client:
        assert client("config", "set", "script-time-limit", "10s") == OK
        for size in range(1, 6):
            assert client("rpush", "l", b"e" * 52 * MIB) == size
        assert is_error(client("lpop", "l", 5), "nothing was done")
        assert is_error(client("copy", "l", "m"), "200 MiB")
        # After a swap a transaction edits a copy, and one that is cut short must answer nothing.
        script = "redis.call('swapdb', 2, 3) return redis.pcall('lset', 'l', 4, 'e')"
        assert is_error(client("eval", script, 0), "200 MiB")
        assert (client("llen", "l"), client("exists", "m")) == (5, 0)
        # Without a journal a new name copies nothing, in a script either.
        assert client("eval", "return redis.call('rename', 'l', 'm')", 0) == OK
        assert (client("exists", "l"), client("llen", "m")) == (0, 5)


@pytest.mark.parametrize(
    "command",
    ["'sadd', 's', ARGV[1]", "'srem', 's', ARGV[1] .. 'x'", "'sadd', 's', ARGV[1] .. 'x', ARGV[2]"],
)
def test_edits_that_come_to_nothing_count_toward_a_scripts_memory(client, command):
    assert client("config", "set", "script-time-limit", "10s", "script-memory-limit", "8mb") == OK
    script = f"redis.call('sadd', 's', ARGV[1]) for _ = 1, 400 do redis.pcall({command}) end"
    reply = client("eval", script, 0, "m" * 60 * KIB, "m" * 65 * KIB)
    assert is_error(reply, "script-memory-limit") and client("exists", "s") == 0


def test_a_script_runs_no_command_once_it_is_too_large_to_be_applied(start):
    with start("300mb").connect() as client:
        assert client("config", "set", "script-time-limit", "10s") == OK
        assert client("config", "set", "script-memory-limit", "1gb") == OK
        for _ in range(5):
            client("rpush", "l", bytes(45 * MIB))
        # After a write and a swap, a new deadline takes a copy of the list, which is cut short.
        script = """redis.call('set', 'x', 1) redis.call('swapdb', 2, 3)
                    redis.call('expire', 'l', 100) return redis.call('memory', 'usage', 'l')"""
        assert is_error(client("eval", script, 0), "200 MiB")
        assert (client("llen", "l"), client("ttl", "l"), client("exists", "x")) == (5, -1, 0)


def test_the_cost_of_combining_follows_the_smallest_set(client):
    assert client(*adding("set", "large", names(0, 20_000))) == 20_000
    assert client("sadd", "small", "member-7", "other") == 2
    # Passing over the large set each time would be past the limit of 50,000,000 members.
    assert client("sinter", *["large"] * 3000, "small") == [b"member-7"]
    assert client("sdiff", "small", *["large"] * 3000) == [b"other"]


# ---- A full cache ----


@pytest.mark.parametrize("kind", TYPES)
def test_a_write_that_does_not_fit_is_refused_whole(start, kind):
    with start("2mb").connect() as client:
        assert client(*adding(kind, "k", names(0, 1000))) == 1000
        before = contents(client, kind, "k")
        too_many = [name * 20 for name in names(0, 15_000)]
        for key in ("k", "new"):
            assert is_error(client(*adding(kind, key, too_many)), "OOM")
        assert (contents(client, kind, "k"), client("exists", "new")) == (before, 0)


def test_removals_succeed_in_a_full_cache(start):
    with start("2mb").connect() as client:
        for kind in TYPES:
            assert client(*adding(kind, kind, names(0, 2000))) == 2000
            assert client(*adding(kind, "small-" + kind, names(0, 50))) == 50
        numbers = count()

        def fill():
            for size in (20_000, 500, 1):
                while (reply := client("set", next(numbers), "v" * size)) == OK:
                    pass
                assert is_error(reply, "OOM")

        for form in (
            "hdel {}hash member-1; srem {}set member-1; spop {}set 9; zrem {}zset member-1"
            "; zpopmin {}zset; zmpop 1 {}zset max; zremrangebyrank {}zset 3 9; lpop {}list"
            "; lrem {}list 0 member-9; ltrim {}list 3 -3; ltrim {}list 5 20; rpop {}list 3"
            "; zremrangebyrank {}zset 9 -1"
        ).split("; "):
            for prefix in ("", "small-"):
                fill()
                reply = client(*form.format(prefix).split())
                assert reply and not is_error(reply), (form, prefix)


def fill_with_strings(client, prefix, until_used):
    for first in count(0, 500):
        if int(client.info("memory")["used_memory"]) >= until_used:
            return
        pairs = ((prefix + name, "v" * 200) for name in names(first, first + 500))
        assert client("mset", *chain(*pairs)) == OK


@pytest.mark.parametrize(
    "kind, command, reply",
    [
        ("list", "lmove large small left right", bytes(20 * MIB)),
        ("set", "sunionstore result large small", 40_100),
        ("zset", "zunionstore result 2 small large", 40_100),
        ("zset", "zrangestore result large 0 -1", 40_000),
    ],
    ids=lambda value: "long" if len(str(value)) > 100 else None,
)
def test_a_write_that_makes_room_over_several_turns_evicts_no_key_that_it_reads(
    start, kind, command, reply
):
    with start("64mb", "allkeys-s3fifo").connect() as client:
        # These go first, and take more than one turn. The two collections are next in line.
        fill_with_strings(client, b"older-", 2 * MIB)
        client(*adding(kind, "small", names(0, 100)))
        long_names = [name.ljust(200) for name in names(0, 40_000)]
        client(*adding(kind, "large", [bytes(20 * MIB), "e"] if kind == "list" else long_names))
        fill_with_strings(client, b"newer-", 63 * MIB + 512 * KIB)
        assert client.info("stats")["evicted_keys"] == "0"
        is_right = client(*command.split()) == reply  # apart, or a failure would print it
        assert is_right and client("exists", "large") == 1
        assert int(client.info("stats")["evicted_keys"]) > 10_000


def test_a_union_of_many_sets_evicts_neither_them_nor_the_old_result(start):
    front = start("64mb", "allkeys-s3fifo")
    with front.connect() as client, front.connect() as listener:
        assert client("config", "set", "notify-keyspace-events", "Kes") == OK
        fill_with_strings(client, b"older-", 2 * MIB)
        keys = names(0, 100)
        for key in ["result", *keys]:
            members = [(b"%r" % key + name).ljust(200) for name in names(0, 400)]
            assert client(*adding("set", key, members)) == 400
        fill_with_strings(client, b"newer-", 63 * MIB + 512 * KIB)
        listener("subscribe", "__keyspace@0__:result")
        assert client("sunionstore", "result", *keys) == 40_000
        assert (client("exists", *keys), listener.read()[2]) == (len(keys), b"sunionstore")


# ---- Chance and cursors ----


@pytest.mark.parametrize("size, wanted", [(10, 3), (10, -3), (200, 5), (200, 150)])
def test_every_member_has_its_chance(client, size, wanted):
    assert client(*adding("set", "s", names(0, size))) == size
    drawn = Counter()
    for _ in range(100 * size // abs(wanted)):
        members = client("srandmember", "s", wanted)
        assert len(set(members) if wanted > 0 else members) == abs(wanted)
        drawn.update(members)
    assert set(drawn) == set(names(0, size))
    # Each is expected 100 times, and these bounds are over six standard deviations away.
    assert 35 < min(drawn.values()) and max(drawn.values()) < 180


def test_popping_gives_each_member_once(client):
    assert client(*adding("set", "s", names(0, 1000))) == 1000
    popped = [client("spop", "s")]
    for wanted in (1, 98, 800, 99):
        popped += client("spop", "s", wanted)
        assert client("scard", "s") == 1000 - len(popped)
    assert sorted(popped + client("smembers", "s")) == sorted(names(0, 1000))


@pytest.mark.parametrize("kind", NAMED)
def test_a_scan_gives_every_member_that_stays_while_others_come_and_go(client, kind):
    scan, remove = {"hash": "hscan hdel", "set": "sscan srem", "zset": "zscan zrem"}[kind].split()
    assert client(*adding(kind, "k", names(0, 6000))) == 6000
    seen, cursor = set(), 0
    for step in count():
        cursor, found = client(scan, "k", cursor, "match", "*0", "count", 100)
        assert len(found) < 200
        seen.update(found if kind == "set" else found[::2])
        if cursor == b"0":
            break
        client(remove, "k", *names(2000 + step * 200, 2200 + step * 200))
        client(*adding(kind, "k", names(100_000 + step * 30, 100_030 + step * 30)))
    assert step > 5 and all(name.endswith(b"0") for name in seen)
    assert seen >= set(names(0, 2000)[::10])


# ---- The key as a whole ----


@pytest.mark.parametrize("kind", TYPES)
def test_memory_usage_is_what_the_collection_takes(client, kind):
    def used():
        return int(client.info("memory")["used_memory"])

    assert client("set", "first", 1) == OK
    before = used()
    assert client("multi") == OK
    assert client(*adding(kind, "k", names(0, 5000))) == client("memory", "usage", "k") == QUEUED
    assert client("exec") == [5000, client("memory", "usage", "k")]
    assert client("memory", "usage", "k") == pytest.approx(used() - before, abs=200)


def test_a_command_is_one_access_whether_or_not_it_changes_anything(start):
    with start(policy="allkeys-lfu").connect() as client:
        assert client("config", "set", "lfu-log-factor", 0, "lfu-decay-time", 0) == OK
        assert client("sadd", "s", "a") == 1
        for command in ("sadd s b", "sadd s b", "scard s", "srem s c", "sunion s", "touch s"):
            before = client("object", "freq", "s")
            client(*command.split())
            assert client("object", "freq", "s") == before + 1, command


def test_a_source_that_has_expired_is_empty(client):
    for key in "abc":
        assert client("sadd", key, key, "all") == 2
    assert client("pexpire", "b", 1) == 1
    wait_until(lambda: len(client("sunion", "a", "b", "c")) == 3, "the key to expire")
    assert client("smove", "a", "b", "all") == 1
    assert (client("smembers", "b"), client("ttl", "b")) == ([b"all"], -1)


def test_a_linked_clients_string_operations_leave_a_collection_alone(start):
    front = start()
    with front.connect() as client:
        assert client("hset", "h", "f", 1) == 1
        for command in ("incr h", "getdel h"):
            assert front.daemon.cli(*command.split()).returncode != 0, command
        for command in ("delifeq h 1", "set h 2 ifeq 1"):
            assert is_error(client(*command.split()), "WRONGTYPE"), command
        assert client("mget", "h") == [None]
        assert client("hgetall", "h") == [b"f", b"1"]
        front.daemon.ok("set", "h", "v")
        assert client("get", "h") == b"v"


def test_a_survey_gives_what_a_collection_takes(start):
    front = start()
    with front.connect() as client:
        assert client(*adding("set", "tag:1", names(0, 5000))) == 5000
        [row] = map(json.loads, front.daemon.ok("--json", "prefixes").splitlines())
        assert row["bytes"] == pytest.approx(client("memory", "usage", "tag:1"), abs=20)


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_trimming_most_of_a_list_that_fills_the_cache_evicts_nothing(start, policy):
    with start("16mb", policy).connect() as client:
        for _ in range(150):
            client("rpush", "l", *[b"e" * 100] * 1000)
        assert client("llen", "l") == 150_000
        assert client("ltrim", "l", 0, 59_999) == OK
        assert client("llen", "l") == 60_000
        assert "evicted_keys:0" in str(client("info", "stats"))


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_a_trim_that_keeps_a_few_long_elements_evicts_nothing(start, policy):
    with start("16mb", policy).connect() as client:
        client("rpush", "l", *[b"e"] * 20_000)
        client("rpush", "l", *[b"e" * 200_000] * 40)
        for name in names(0, 1500):
            assert client("set", name, b"v" * 4000) == OK
        assert client("ltrim", "l", -40, -1) == OK
        assert (client("llen", "l"), client("dbsize")) == (40, 1501)


def test_a_trim_may_keep_more_than_one_command_can_write(start):
    with start("512mb", "noeviction").connect() as client:
        for _ in range(3):
            client("rpush", "l", *[b"e"] * 100_000)
        for _ in range(4):
            client("rpush", "l", bytes(51 * MIB))
        assert client("ltrim", "l", -4, -1) == OK
        assert client("llen", "l") == 4


def test_a_trim_may_remove_more_than_one_command_can_write(start):
    with start("1gb", "noeviction").connect() as client:
        for name in names(0, 3500):
            client("zadd", "z", 1, name.ljust(64 * KIB))
        assert client("zremrangebyrank", "z", 0, 3399) == 3400
        assert client("zcard", "z") == 100


def test_the_trims_of_one_transaction_share_the_room_for_copies(start):
    with start("64mb", "noeviction").connect() as client:
        lists = names(0, 14)
        for key in lists:
            assert client("rpush", key, *[b"e" * 1000] * 4000) == 4000
        client("multi")
        for key in lists:
            client("ltrim", key, 0, 1499)
        assert client("exec") == [OK] * len(lists)
        assert [client("llen", key) for key in lists] == [1500] * len(lists)


def test_the_trims_of_one_transaction_may_keep_more_than_it_can_write(start):
    with start("1gb", "noeviction").connect() as client:
        for key in ("a", "b"):
            for _ in range(25):
                client("rpush", key, *[bytes(MIB)] * 10)
        client("multi")
        for key in ("a", "b"):
            client("ltrim", key, 0, 104)
        assert client("exec") == [OK, OK]
        assert (client("llen", "a"), client("llen", "b")) == (105, 105)
