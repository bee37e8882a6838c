"""The journal: what survives losing both the daemon and the segment."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.persistence.steps import (
    ALWAYS, EVERYSEC, FILE_HEADER_SIZE, Rounds, assert_deadline, contents, journals, make_keys,
    now_ms, put, sleep_past, wait_for_saves,
)
from tests.support.programs import PATIENCE, wait_until

FIXTURES = Path(__file__).parent / "fixtures"


def test_always_keeps_every_acknowledged_write_and_no_half_of_one(start_daemon):
    daemon = start_daemon(*ALWAYS, "--load-stale-snapshot", "false")
    rounds = Rounds()
    for _ in range(3):
        with rounds.writing(daemon):
            time.sleep(0.05)
            daemon.kill()
        daemon.reboot()
        (number,) = rounds.found_in(contents(daemon))
        assert rounds.acknowledged <= number <= rounds.begun


def test_everysec_writes_without_being_asked(start_daemon):
    daemon = start_daemon(*EVERYSEC)
    keys = put(daemon, make_keys("k", 2000) | {"last": "the last value"})
    wait_until(lambda: b"the last value" in journals(daemon)[-1].read_bytes())
    daemon.reboot()
    assert contents(daemon) == keys


@pytest.mark.parametrize("snapshot", [False, True])
def test_every_kind_of_effect_is_replayed(start_daemon, snapshot):
    daemon = start_daemon(*ALWAYS)
    daemon.ok("-n", 3, "set", "flushed with all", "v")
    daemon.ok("flushall")
    daemon.ok("mset", "deleted", "v", "taken", "v", "counter", 1, "ended", "v")
    daemon.ok("-n", 2, "set", "flushed", "v")
    daemon.ok("set", "lasting", "v", "ex", 1000)
    if snapshot:
        daemon.ok("save")
    daemon.ok("del", "deleted")
    daemon.ok("getdel", "taken")
    daemon.ok("incrby", "counter", 41)
    daemon.ok("pexpireat", "ended", 1)
    daemon.ok("persist", "lasting")
    daemon.ok("-n", 2, "flushdb")
    daemon.ok("-n", 2, "set", "after", "v")
    for _ in range(2):
        daemon.reboot()
        found = [contents(daemon, n) for n in (0, 2, 3)]
        assert found == [{"counter": "42", "lasting": "v"}, {"after": "v"}, {}]
        assert int(daemon.ok("ttl", "lasting")) == -1


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_ttl_extended_past_a_deadline_that_has_since_passed(start_daemon, snapshot):
    daemon = start_daemon(*ALWAYS)
    first, later = now_ms() + 1000, now_ms() + 3_600_000
    for key in ("extended", "left"):
        daemon.ok("set", key, "v", "pxat", first)
    if snapshot:
        daemon.ok("save")
    if daemon.cli("pexpireat", "extended", later).returncode != 0 and now_ms() >= first:
        pytest.skip("the machine was too busy to extend the TTL in time")
    daemon.kill()
    sleep_past(first)
    daemon.reboot()
    assert int(daemon.ok("dbsize")) == 1
    assert_deadline(daemon, "extended", later)


def test_evictions_are_replayed(start_daemon):
    flags = (*ALWAYS, "--maxmemory-policy", "allkeys-random")
    daemon = start_daemon(*flags, "--maxmemory", "2mb")
    put(daemon, make_keys("k", 4000, 1000))
    kept = contents(daemon)
    assert len(kept) < 4000
    daemon.reboot(*flags)  # with room for all of them
    assert contents(daemon) == kept


def test_compaction_keeps_the_journal_bounded(start_daemon):
    daemon = start_daemon(*EVERYSEC)
    for number in range(50):
        daemon.ok("-x", "set", "k", stdin=b"%02d" % number * 500_000)
    wait_for_saves(daemon)
    wait_until(lambda: int(daemon.info("aof_current_size")) <= 16 << 20)
    assert daemon.stop() == 0
    assert sum(path.stat().st_size for path in daemon.dir.iterdir()) < 17 << 20
    daemon.reboot()
    assert daemon.ok("get", "k") == b"49" * 500_000


def test_writes_that_a_kill_kept_from_the_journal_reach_the_disk(start_daemon):
    daemon = start_daemon(*EVERYSEC)
    daemon.ok("set", "deleted", "v")
    daemon.restart()
    keys = put(daemon, make_keys("k", 100))
    daemon.ok("del", "deleted")
    daemon.kill()
    with journals(daemon)[-1].open("r+b") as journal:
        journal.truncate(FILE_HEADER_SIZE)  # as if the kill had come sooner
    daemon.start()
    assert daemon.info("last_start") == "warm"
    wait_for_saves(daemon)
    daemon.reboot()
    assert contents(daemon) == keys


@pytest.mark.parametrize("warm_first", [False, True])
def test_kills_during_compaction_lose_nothing(start_daemon, warm_first):
    daemon = start_daemon(*ALWAYS)
    still = put(daemon, make_keys("still", 500, 10_000))
    rounds = Rounds()
    draft = daemon.dir / "snapshot.new"
    for delay in (0, 0.005, 0.03):
        with rounds.writing(daemon), ThreadPoolExecutor(1) as pool:
            save = pool.submit(daemon.cli, "--timeout", 300, "save")
            give_up = time.monotonic() + PATIENCE
            while not draft.exists() and not save.done():
                assert time.monotonic() < give_up
                time.sleep(0.0005)
            time.sleep(delay)
            daemon.kill()
        if warm_first:
            daemon.start()
        daemon.reboot()
        found = contents(daemon)
        (number,) = rounds.found_in(found)
        assert rounds.acknowledged <= number <= rounds.begun
        assert found.items() >= still.items()


def test_version_1_files_still_open(start_daemon):
    daemon = start_daemon("--persistence", "none")
    assert daemon.stop() == 0
    shutil.rmtree(daemon.dir)
    daemon.dir.mkdir(0o700)
    for name in ("snapshot", "journal-000002"):
        shutil.copy(FIXTURES / "v1" / name, daemon.dir)
    daemon.reboot(*ALWAYS)

    expected = json.loads((FIXTURES / "v1" / "expected.json").read_text())
    for database in range(16):
        here = sum(entry["database"] == database for entry in expected)
        assert int(daemon.ok("-n", database, "dbsize")) == here
    for entry in expected:
        database, key = entry["database"], entry["key"]
        value = entry["value"].encode("latin-1") * entry.get("repeat", 1)
        assert daemon.ok("-n", database, "get", key) == value
        if "deadline" in entry:
            assert_deadline(daemon, key, entry["deadline"], database)
        else:
            assert int(daemon.ok("-n", database, "ttl", key)) == -1
