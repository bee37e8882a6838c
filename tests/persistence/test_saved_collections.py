"""Collections through restarts, snapshots, journals and backups."""

import hashlib
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.cli.test_export import UNAVAILABLE
from tests.persistence.saved_collections import ADDERS, add, change, differences, dump, fill, ok
from tests.persistence.steps import ALWAYS, journals, now_ms, saved_files, sleep_past
from tests.support.programs import wait_until
from tests.support.redis_front import OK, Client, is_error

FIXTURE = Path(__file__).parent / "fixtures" / "v2"
SNAPSHOTS = ("--persistence", "snapshot")
LEFT_OUT = 9


@pytest.fixture
def listen(scratch):
    return ("--unixsocket", scratch / "redis.sock")


@pytest.fixture
def connect(scratch):
    return lambda: Client(scratch / "redis.sock")


def versions(daemon):
    return [content[8] for content in saved_files(daemon).values()]


@pytest.mark.parametrize(
    ("flags", "saves_midway", "stops", "last_start"),
    [
        (("--persistence", "none"), False, False, "warm"),
        (SNAPSHOTS, False, True, "disk"),
        (ALWAYS, False, False, "disk"),
        (ALWAYS, True, False, "disk"),
    ],
)
def test_every_type_comes_back(
    start_daemon, listen, connect, flags, saves_midway, stops, last_start
):
    daemon = start_daemon(*listen, *flags)
    with connect() as redis:
        fill(redis)
        if saves_midway:
            ok(redis, "save")
        change(redis)
        expected = dump(redis)
        deadline = now_ms() + 100
        add(redis, "set", "short-lived", range(500))
        ok(redis, "pexpireat", "short-lived", deadline)
    if stops:
        assert daemon.stop() == 0
    daemon.kill()
    sleep_past(deadline)
    daemon.start() if last_start == "warm" else daemon.reboot()
    assert daemon.info("last_start") == last_start
    with connect() as redis:
        assert not differences(dump(redis), expected)


def test_only_a_file_with_a_collection_has_version_2(start_daemon, listen, connect):
    daemon = start_daemon(*listen, *ALWAYS)
    with connect() as redis:
        for command, expected in [
            ("set string v", [1]),
            ("save", [1, 1]),
            ("sadd set a", [1, 2]),
            ("save", [2, 1]),
            ("del set", [2, 1]),
            ("save", [1, 1]),
        ]:
            ok(redis, *command.split())
            assert versions(daemon) == expected, command


def test_a_write_to_a_large_collection_adds_little_to_the_journal(start_daemon, listen, connect):
    daemon = start_daemon(*listen, *ALWAYS)
    with connect() as redis:
        for kind in ADDERS:
            add(redis, kind, kind, range(5000))
            before = journals(daemon)[-1].stat().st_size
            add(redis, kind, kind, range(5000, 5001))
            assert 0 < journals(daemon)[-1].stat().st_size - before < 100


@pytest.mark.parametrize("flags", [SNAPSHOTS, ALWAYS])
def test_large_collections_are_saved_while_they_are_written(start_daemon, listen, connect, flags):
    daemon = start_daemon(*listen, *flags, "--maxmemory", "64mb")
    size = 20_000
    with connect() as redis, connect() as saver, ThreadPoolExecutor(1) as pool:
        for kind in ADDERS:
            add(redis, kind, kind, range(size), size=100)
        before = dump(redis)
        save = pool.submit(saver, "save")
        rounds = 0
        while not save.done() or rounds == 0:
            rounds += 1
            commands = [
                command
                for number in range(rounds * 25, rounds * 25 + 25)
                for command in (
                    ("hset", "hash", "round", number),
                    ("sadd", "set", number),
                    ("zadd", "zset", number, "round"),
                    ("lpush", "list", number),
                )
            ]
            for command in commands:
                redis.send(*command)
            assert not any(is_error(redis.read()) for _ in commands)
        assert save.result() == OK
        after = dump(redis)
    daemon.reboot()
    with connect() as redis:
        found = dump(redis)
    if flags == ALWAYS:
        assert not differences(found, after)
    for name, (_, members, _) in before.items():
        assert not set(members) - set(found[name][1]), f"{name} has lost members"
    pushed = found[0, b"list"][1]
    assert pushed == after[0, b"list"][1][-len(pushed):]


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-s3fifo", "noeviction"])
def test_a_smaller_maxmemory_leaves_no_part_of_a_collection(
    start_daemon, listen, connect, is_warm, policy
):
    flags = (*listen, *ALWAYS, "--maxmemory-policy", policy)
    daemon = start_daemon(*flags, "--maxmemory", "32mb")
    keys = [(kind, f"{kind}:{number}") for number in range(4) for kind in ADDERS]
    with connect() as redis:
        for kind, key in keys:
            add(redis, kind, key, range(1000), size=200)
        add(redis, "hash", "too large", range(50), size=100_000)
        ok(redis, "save")
        for kind, key in [*keys, ("hash", "too large")]:
            add(redis, kind, key, range(1000, 1010))
        expected = dump(redis)
    daemon.kill()
    (daemon.start if is_warm else daemon.reboot)(*flags, "--maxmemory", "2mb")
    with connect() as redis:
        found = dump(redis)
    assert not differences(found, {name: expected[name] for name in found})
    if policy == "noeviction":
        assert len(found) == len(expected)
    else:
        assert 3 <= len(found) < len(keys), "the one that is too large must not evict the others"
        assert int(daemon.info("used_memory")) <= 2 << 20
        assert is_warm == ("moved" in daemon.log())


def test_members_that_the_journal_removes_take_no_room(start_daemon, listen, connect):
    flags = (*listen, *ALWAYS, "--maxmemory-policy", "allkeys-lru")
    daemon = start_daemon(*flags)
    with connect() as redis:
        ok(redis, "set", "string", "v")
        add(redis, "list", "queue", range(30), size=100_000)
        ok(redis, "save")
        add(redis, "hash", "hash", range(30), size=100_000)
        add(redis, "hash", "hash", range(30), size=1)
        for _ in range(29):
            ok(redis, "lpop", "queue")
        expected = dump(redis)
    daemon.reboot(*flags, "--maxmemory", "2mb")
    assert daemon.info("rdb_last_load_keys_evicted") == "0"
    with connect() as redis:
        assert not differences(dump(redis), expected)


def test_a_collection_may_run_out_of_room_at_any_edit(start_daemon, listen, connect):
    flags = (*listen, *ALWAYS, "--maxmemory-policy", "allkeys-lru")
    daemon = start_daemon(*flags)
    with connect() as redis:
        add(redis, "hash", "hash", range(2000))
        for number in range(19):
            ok(redis, "hset", "hash", f"{number}:", bytes(100_000))
    daemon.reboot(*flags, "--maxmemory", "1536kb")
    assert daemon.info("rdb_last_load_keys_evicted") == "1"
    assert int(daemon.ok("dbsize")) == 0


def leave_a_gap(daemon, connect, commands):
    """As if a kill had kept these from the journal. The next daemon cannot save a snapshot."""
    journal = journals(daemon)[-1]
    size = journal.stat().st_size
    with connect() as redis:
        for command in commands:
            ok(redis, *command.split())
    daemon.kill()
    os.truncate(journal, size)
    (daemon.dir / "snapshot.new").mkdir()
    daemon.start()


@pytest.mark.parametrize("in_script", [False, True])
def test_a_write_that_is_repeated_after_a_gap_survives(start_daemon, listen, connect, in_script):
    daemon = start_daemon(*listen, *ALWAYS)
    with connect() as redis:
        for key in ("grown", "shrunk", "emptied", "source", "target"):
            ok(redis, "sadd", key, "old")
        ok(redis, "sadd", "shrunk", "other")
    repeated = ["sadd grown new", "srem shrunk old", "srem emptied old", "zadd created 1 new"]
    leave_a_gap(daemon, connect, [*repeated, "sadd target moved", "sadd source moved"])
    script = ("eval", "return redis.call(unpack(ARGV))", 0) if in_script else ()
    with connect() as redis:
        assert [redis(*script, *command.split()) for command in repeated] == [0, 0, 0, 0]
        assert redis(*script, "smove", "source", "target", "moved") == 1
        expected = dump(redis)
    daemon.reboot()
    with connect() as redis:
        assert not differences(dump(redis), expected)


@pytest.mark.parametrize("follows_snapshot", [False, True])
@pytest.mark.parametrize("is_closed", [False, True])
def test_the_log_names_a_collection_that_is_loaded_over_a_gap(
    start_daemon, listen, connect, is_closed, follows_snapshot
):
    daemon = start_daemon(*listen, *ALWAYS, "--maxmemory", "32mb")
    with connect() as redis:
        add(redis, "hash", "large", range(50), size=100_000)
        add(redis, "hash", "small", range(50))
        if follows_snapshot:
            ok(redis, "save")
    leave_a_gap(daemon, connect, ["hset large in-gap v", "hset small in-gap v"])
    with connect() as redis:
        for key in ("large", "small"):
            ok(redis, "hset", key, "later", "v")
        if is_closed:
            (daemon.dir / "snapshot.new").rmdir()
            ok(redis, "save")
    daemon.reboot()
    with connect() as redis:
        assert redis("hmget", "small", "in-gap", "later") == [b"v", b"v"]
        assert redis("hmget", "large", "in-gap", "later") == [b"v" if is_closed else None, b"v"]
    warnings = [line for line in daemon.log().splitlines() if "gap in the journal" in line]
    assert ["large" in line for line in warnings] == ([] if is_closed else [True]), daemon.log()


@pytest.mark.parametrize("adder, move", [
    ("sadd", "smove source target last"),
    ("rpush", "rpoplpush source target"),
    ("rpush", "lmove source target left right"),
])
def test_a_move_repeated_after_a_gap_loses_nothing(start_daemon, listen, connect, adder, move):
    daemon = start_daemon(*listen, *ALWAYS)
    with connect() as redis:
        ok(redis, adder, "source", "last")
        ok(redis, adder, "target", "old")
    leave_a_gap(daemon, connect, [move])
    with connect() as redis:
        assert not ok(redis, *move.split())
        expected = dump(redis)
    daemon.reboot()
    with connect() as redis:
        assert not differences(dump(redis), expected)


def test_a_transaction_that_the_journal_refuses_in_part_applies_nothing(
    start_daemon, listen, connect
):
    daemon = start_daemon(*listen, *ALWAYS)
    with connect() as redis:
        ok(redis, "rpush", "k", "old")
    (daemon.dir / "snapshot.new").mkdir()
    journals(daemon)[-1].unlink()
    wait_until(lambda: daemon.info("last_journal_error"), "the fault")
    with connect() as redis:
        for command in ("multi", "del k", "rpush k new"):
            ok(redis, *command.split())
        assert is_error(redis("exec"), "MISCONF")
        script = "redis.call('del', 'k') redis.pcall('rpush', 'k', 'new')"
        assert is_error(redis("eval", script, 0), "MISCONF")
        line = b'{"key": "k", "type": "list", "members": ["new"]}'
        assert daemon.cli("import", stdin=line).returncode == UNAVAILABLE
        assert redis("lrange", "k", 0, -1) == [b"old"]


@pytest.mark.parametrize("mode", ["none", "journal"])
def test_only_a_journal_limits_what_can_be_renamed(start_daemon, listen, connect, mode):
    start_daemon(*listen, "--persistence", mode, "--maxmemory", "256mb")
    with connect() as redis:
        for _ in range(4):
            ok(redis, "rpush", "old", bytes(51 << 20))
        if mode == "journal":
            script = "return redis.call('rename', 'old', 'new')"
            assert is_error(redis("eval", script, 0), "200 MiB")
        reply = redis("rename", "old", "new")
        assert reply == OK if mode == "none" else is_error(reply, "the journal can take 200 MiB")
        assert redis("llen", "new" if mode == "none" else "old") == 4


def test_backup_verify_and_restore(start_daemon, listen, connect, scratch):
    daemon = start_daemon(*listen, *ALWAYS)
    with connect() as redis:
        fill(redis, large=10)
        add(redis, "hash", "in parts", range(3000), size=1000)
        expected = dump(redis)
        daemon.ok("backup", scratch / "backup")
        change(redis)
    verified = daemon.ok("verify", scratch / "backup").decode().split()
    assert "version:2" in verified and f"keys:{len(expected)}" in verified
    daemon.ok("restore", scratch / "backup")
    with connect() as redis:
        assert not differences(dump(redis), expected)


def test_a_backup_that_leaves_out_a_collection_says_so(start_daemon, listen, connect, scratch):
    daemon = start_daemon(*listen, *SNAPSHOTS, "--maxmemory", "64mb")
    with connect() as redis:
        for key in ("a", "b"):
            add(redis, "list", key, range(8000), size=1000)
        ok(redis, "set", "string", "v")
        before = dump(redis)
    swap = "for _, pair in ipairs({{'a', 't'}, {'b', 'a'}, {'t', 'b'}}) do " \
           "redis.call('rename', pair[1], pair[2]) end"
    backups, done = [], threading.Event()

    def keep_swapping():
        with connect() as redis:
            while not done.is_set():
                ok(redis, "eval", swap, 0)

    def leaves_one_out():
        backups.append(daemon.cli("backup", scratch / "backup"))
        return backups[-1].returncode != 0

    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(keep_swapping)
        try:
            wait_until(leaves_one_out, "a backup to leave out a key")
        finally:
            done.set()
        swapping.result()
    assert (backups[-1].returncode, backups[-1].stdout) == (LEFT_OUT, b"")

    verified, restored = (daemon.cli(verb, scratch / "backup") for verb in ("verify", "restore"))
    assert (verified.returncode, restored.returncode) == (0, 0)
    with connect() as redis:
        after = dump(redis)
    assert (0, b"string") in after and all(key in before.values() for key in after.values())
    for result in (backups[-1], verified, restored):
        assert b"left out %d key" % (len(before) - len(after)) in result.stderr


def digests(keys):
    return {
        f"{database} {key[:20].decode()}": [
            kind, hashlib.sha256(repr(value).encode()).hexdigest()[:16], deadline
        ]
        for (database, key), (kind, value, deadline) in keys.items()
    }


def test_version_2_files_still_open(start_daemon, listen, connect):
    daemon = start_daemon("--persistence", "none")
    assert daemon.stop() == 0
    shutil.rmtree(daemon.dir)
    daemon.dir.mkdir(0o700)
    for name in ("snapshot", "journal-000002"):
        shutil.copy(FIXTURE / name, daemon.dir)
    daemon.reboot(*listen, *ALWAYS)
    with connect() as redis:
        assert digests(dump(redis)) == json.loads((FIXTURE / "expected.json").read_text())
