"""Export and import of hashes, sets, sorted sets and lists."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.cli.test_export import BAD_FILE, DONE, GOOD, REFUSED, lines_of
from tests.support.contents import (  # noqa: F401
    PART, YEAR_2100_MS, add, cli_fixture, contents, fill, front_fixture, larder_fixture, numbered,
    value_of,
)
from tests.support.programs import PATIENCE, program, wait_until
from tests.support.redis_front import is_error

STAGING = "larder-cli:importing:*"


@contextmanager
def running(front, *words):
    """larder-cli, which stands still while its pipes are neither fed nor read."""
    argv = [program("larder-cli"), "--socket", front.daemon.socket, *words]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            yield process
        finally:
            process.kill()


def part(number, more, members=("a",), **fields):
    return {"key": "k", "type": "list", "part": number, "more": more, "members": members, **fields}


def test_the_lines_of_each_type(cli, larder):
    larder("hset", "h", "f", b"\xff")
    larder("sadd", "s", "é")
    larder("zadd", "z", "-inf", "a", "0.1", "b")
    larder("rpush", "l", "1", "")
    larder("pexpireat", "l", YEAR_2100_MS)
    assert sorted(cli("export").stdout.decode().splitlines()) == [
        '{"db":0,"key":"h","type":"hash","members":[["f",{"value_base64":"/w=="}]],'
        '"deadline_ms":null}',
        '{"db":0,"key":"l","type":"list","members":["1",""],"deadline_ms":4102444800123}',
        '{"db":0,"key":"s","type":"set","members":["é"],"deadline_ms":null}',
        '{"db":0,"key":"z","type":"zset","members":[["a","-inf"],["b",0.1]],"deadline_ms":null}',
    ]


def test_every_type_round_trips_and_replaces_what_was_there(cli, larder, scratch):
    count = fill(larder)
    before = contents(larder)
    assert cli("export", scratch / "all").stdout == b"exported %d keys\n" % count
    lines = [json.loads(line) for line in (scratch / "all").read_bytes().splitlines()]
    assert max(len(line.get("members", [])) for line in lines) == PART
    for key in before:
        larder("del", key)
        larder("hset", key, "old", "field")
        larder("expire", key, 600)
    assert cli("import", scratch / "all").stdout.startswith(b"imported %d keys," % count)
    assert contents(larder) == before


def test_export_works_on_the_read_only_socket(start_daemon, scratch):
    daemon = start_daemon("--readonly-socket", scratch / "readonly")
    daemon.ok("sadd", "s", "a")
    assert daemon.ok("--socket", scratch / "readonly", "export") == daemon.ok("export") != b""


def test_long_members_make_short_parts(cli, larder):
    values = [bytes([65 + i]) * (600 << 10) for i in range(5)]
    larder("rpush", "k", *values)
    lines = cli("export").stdout
    assert [len(json.loads(line)["members"]) for line in lines.splitlines()] == [2, 2, 1]
    assert cli("import", stdin=lines).returncode == DONE
    is_same = value_of(larder, "k") == values  # apart, or a failure would print it
    assert is_same


def test_takes_what_people_write(cli, larder):
    typed = (
        b'{"Members": {"price": 1.50, "b": {"value_base64": "AA"}}, "TYPE": "Hash", "key": "h"}\n'
        b'{"key": "z", "type": "zset", "members": {"a": "+inf", "7": "2", "c": -0.0}}\n'
        b'{"key": "s", "type": "set", "members": [1, "1", 2], "value": null}\n'
        b'{"key": "v", "type": "string", "value": "x", "members": null}\n'
        b'{"key": "v", "type": "set", "members": [1], "deadline_ms": 1000000000000}\n'
    )
    typed += lines_of(part(1, True, key="v"), part(2, False, key="v", deadline_ms=10**12))
    typed += lines_of({"key": "l", "type": "list", "members": list(range(10 * PART))})
    assert cli("import", stdin=typed).stdout == b"imported 5 keys, skipped 2 expired\n"
    assert {key: value for key, (value, _) in contents(larder).items()} == {
        b"h": {b"price": b"1.50", b"b": b"\0"},
        b"z": [(b"c", 0), (b"7", 2), (b"a", float("inf"))],
        b"s": {b"1", b"2"},
        b"v": b"x",
        b"l": [b"%d" % i for i in range(10 * PART)],
    }


BAD_INPUTS = [
    ([{"type": "stream", "members": ["a"]}], b'"type" must be'),
    ([{"members": ["a"]}], b'needs a "type"'),
    ([{"type": "set", "value": ["a"]}], b'"type" and "members" instead'),
    ([{"type": "set", "value": "a"}], b'no "value"'),
    ([{"type": "set"}], b'"members" is missing'),
    ([{"type": "set", "members": []}], b"is empty"),
    ([{"type": "set", "members": "a"}], b"must be an array"),
    ([{"type": "set", "members": [None]}], b"must be an array"),
    ([{"type": "set", "members": [{}]}], b"must be an array"),
    ([{"type": "set", "members": [{"value_base64": "?"}]}], b"not base64"),
    ([{"type": "set", "members": [["a", "b"]]}], b'are written ["a"'),
    ([{"type": "set", "members": ["a", "x" * 65537]}], b"member 2 has 65537 bytes"),
    ([{"type": "hash", "members": ["a", "b"]}], b'are written [["field"'),
    ([{"type": "hash", "members": [["a"], ["b"]]}], b"must be an array"),
    ([{"type": "hash", "members": {"a": ["b"]}}], b"must be an array"),
    ([{"type": "zset", "members": [[1, "a"]]}], b"it comes after the member"),
    ([{"type": "zset", "members": [["a", "nan"]]}], b"must be a number"),
    ([{"type": "zset", "members": [["a", "1e999"]]}], b"must be a number"),
    ([part(1, None)], b"go together"),
    ([part(1, "no")], b"true or false"),
    ([part(0, False)], b"from 1"),
    ([part(2, False)], b"does not follow part 1"),
    ([part(1, True)], b"ends before part 2"),
    ([part(1, True), part(3, False)], b'part 2 of "k" should come here'),
    ([part(1, True), part(1, False)], b"should come here"),
    ([part(1, True), part(2, False, key="j")], b"should come here"),
    ([part(1, True), part(2, False, type="set")], b"should come here"),
    ([part(1, True), part(2, False, db=1)], b"should come here"),
]


def test_a_mistake_leaves_no_part_and_keeps_the_old_value(cli, larder, scratch):
    larder("set", "k", "old")
    for entries, cause in BAD_INPUTS:
        lines = lines_of(*({"key": "k", **entry} for entry in entries))
        (scratch / "in").write_bytes(GOOD + lines)
        for result in (cli("import", scratch / "in"), cli("import", stdin=lines)):
            assert result.returncode == BAD_FILE and cause in result.stderr, result.stderr
        assert contents(larder) == {b"k": (b"old", -1)}


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-random", "volatile-ttl"])
@pytest.mark.parametrize("deadline", [-1, YEAR_2100_MS])
def test_a_collection_that_does_not_fit_keeps_the_old_value(cli, larder, policy, deadline):
    larder("config", "set", "maxmemory", "1mb", "maxmemory-policy", policy)
    old = b"o" * 100_000  # worth evicting
    larder("set", "k", old, *(("pxat", deadline) if deadline > 0 else ()))
    in_parts = [part(i, i < 100, ["x" * 20_000]) for i in range(1, 101)]
    for entries in (in_parts, [{"key": "k", "type": "list", "members": ["x" * 1_500_000]}]):
        result = cli("import", stdin=lines_of(*entries))
        assert result.returncode == REFUSED and b"maxmemory" in result.stderr
        assert contents(larder) == {b"k": (old, deadline)}


def test_a_file_with_a_collection_that_can_never_fit_changes_nothing(cli, larder, scratch):
    larder("config", "set", "maxmemory", "8mb", "maxmemory-policy", "allkeys-lru")
    larder("set", "other", bytes(2 << 20))
    in_parts = [part(i, i < 100, ["x" * 100_000]) for i in range(1, 101)]
    (scratch / "in").write_bytes(GOOD + lines_of(*in_parts))
    result = cli("import", scratch / "in")
    assert result.returncode == REFUSED and b"larger than maxmemory" in result.stderr
    assert larder("keys", "*") == [b"other"]


def test_other_keys_are_evicted_before_the_old_value(front, larder):
    larder("config", "set", "maxmemory", "2mb", "maxmemory-policy", "volatile-ttl")
    larder("set", "k", "old", "ex", 300)
    for key in range(90):
        larder("set", key, "x" * 20_000, "ex", 900)
    cut_short = lines_of(*(part(i, True, ["x" * 20_000]) for i in range(1, 30)))
    assert front.daemon.cli("import", stdin=cut_short).returncode == BAD_FILE
    assert larder("dbsize") < 80 and larder("get", "k") == b"old"


@contextmanager
def half_imported(front, larder):
    larder("set", "k", "old")
    with running(front, "import") as process:
        process.stdin.write(lines_of(part(1, True)))
        wait_until(lambda: larder("keys", STAGING), "the first part")
        yield process


def test_nobody_sees_a_part(front, cli, larder):
    with half_imported(front, larder) as process:
        assert larder("get", "k") == b"old"
        assert [json.loads(line)["key"] for line in cli("export").stdout.splitlines()] == ["k"]
        process.communicate(lines_of(part(2, False, ["b"])), PATIENCE)
    assert contents(larder) == {b"k": ([b"a", b"b"], -1)}


@pytest.mark.parametrize("members", [["b"], []])
def test_losing_the_earlier_parts_is_noticed(front, larder, members):
    with half_imported(front, larder) as process:
        larder("del", *larder("keys", STAGING))
        _, complaint = process.communicate(lines_of(part(2, False, members)), PATIENCE)
        assert process.returncode == REFUSED and b"evicted or deleted" in complaint
    assert contents(larder) == {b"k": (b"old", -1)}


def test_a_signal_leaves_no_part(front, larder):
    with half_imported(front, larder) as process:
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM
    assert contents(larder) == {b"k": (b"old", -1)}


def test_what_a_killed_import_leaves_expires(front, larder):
    with half_imported(front, larder) as process:
        process.kill()
    assert 0 < larder("ttl", *larder("keys", STAGING)) <= 600


def export_around(front, larder, *commands):
    """Runs the commands while "k" is being exported, and imports the result to database 1."""
    with running(front, "export") as process:
        start = process.stdout.read(1)
        for command in commands:
            larder(*command)
        lines = start + process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == DONE
    front.daemon.ok("-n", 1, "import", stdin=lines)
    now = contents(larder)
    larder("select", 1)
    return now, contents(larder)


@pytest.mark.parametrize(
    "kind, command",
    [
        ("hash", ("del", "k")),
        ("set", ("set", "k", "a string")),
        ("list", ("del", "k")),
        ("list", ("lpush", "k", "first")),
        ("list", ("lpop", "k")),
        ("list", ("ltrim", "k", 0, 5)),
        ("list", ("rpush", "k", "last")),
        ("zset", ("pexpireat", "k", YEAR_2100_MS)),
    ],
)
def test_a_collection_that_changes_during_an_export(front, larder, kind, command):
    add(larder, kind, "k", numbered(20 * PART))
    now, imported = export_around(front, larder, command)
    assert imported == now


@pytest.mark.parametrize("kind", ["hash", "set", "zset"])
def test_members_that_stay_are_exported_while_others_go(front, larder, kind):
    members = numbered(30 * PART)
    add(larder, kind, "k", members)
    remove = {"hash": "hdel", "set": "srem", "zset": "zrem"}[kind]
    _, imported = export_around(front, larder, (remove, "k", *members[PART:]))
    value = imported[b"k"][0]
    assert set(members[:PART]) <= set(value if kind == "set" else dict(value)) < set(members)


def test_a_collection_is_never_exported_with_the_deadline_of_another_value(front, cli):
    become_hash = "redis.call('del', 'k') redis.call('hset', 'k', 'f', 'v') " \
                  f"redis.call('pexpireat', 'k', '{YEAR_2100_MS}')"
    deadlines = []

    def export_until_enough():
        while len(deadlines) < 40:
            lines = map(json.loads, cli("export").stdout.splitlines())
            deadlines.extend(line["deadline_ms"] for line in lines if "members" in line)

    with ThreadPoolExecutor(1) as pool, front.connect() as writer:
        exporting = pool.submit(export_until_enough)
        while not exporting.done():
            writer("eval", become_hash, 0)
            writer("set", "k", "never expires")
        exporting.result()
    assert set(deadlines) == {YEAR_2100_MS}


def test_withdeadline_takes_any_read_of_one_collection(larder):
    larder("rpush", "l", "a", "b")
    assert larder("withdeadline", "LRANGE", "l", 0, -1) == [-1, [b"a", b"b"]]
    larder("pexpireat", "l", 2**62 + 1)
    assert larder("withdeadline", "llen", "l") == [2**62 + 1, 2]
    assert larder("withdeadline", "scard", "absent") == [-2, 0]
    assert is_error(larder("withdeadline", "scard", "l")[1], "WRONGTYPE")
    for words in ("lpop l", "lrange l", "get l", "sunion l", "nonsense l", "withdeadline llen l"):
        assert is_error(larder("withdeadline", *words.split()), "reads one collection"), words
