"""A full disk, a full tmpfs, and the room that the files take."""

import os
import random
import time
from contextlib import suppress

import pytest

from tests.persistence.steps import (
    ALWAYS, EVERYSEC, batches, contents, journals, make_keys, put, saved_files, wait_for_saves,
)
from tests.support.programs import run, wait_until
from tests.support.redis_front import OK, Client, encode, is_error


def fill_beside(path):
    filler = path.with_name("filler")
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while file.write(bytes(1 << 16)):
            pass
    assert os.statvfs(filler).f_bavail == 0
    return filler


def test_a_full_disk_keeps_the_last_snapshot_and_heals(on_tmpfs):
    daemon = on_tmpfs("dir", "4m")
    daemon.start("--persistence", "snapshot")
    keys = put(daemon, make_keys("old", 500))
    daemon.ok("save")
    good = saved_files(daemon)
    filler = fill_beside(daemon.dir)
    keys |= put(daemon, make_keys("new", 500))

    assert b"No space left" in daemon.cli("save").stderr
    assert daemon.info("rdb_last_bgsave_status") == "err"
    assert "No space left" in daemon.info("last_save_error")
    assert saved_files(daemon) == good
    keys |= put(daemon, {"still": "serving"})

    filler.unlink()
    wait_until(lambda: daemon.info("rdb_last_bgsave_status") == "ok", "a retry")
    daemon.reboot()
    assert contents(daemon) == keys


def test_a_stop_that_cannot_save_keeps_the_segment(on_tmpfs):
    daemon = on_tmpfs("dir", "1m")
    daemon.start("--keep-segment", "no")
    keys = put(daemon, make_keys("k", 500))
    fill_beside(daemon.dir)
    assert daemon.stop() == 1
    daemon.start()
    assert contents(daemon) == keys


@pytest.mark.parametrize("flags", [ALWAYS, EVERYSEC], ids=["always", "everysec"])
def test_a_full_disk_under_the_journal_heals(on_tmpfs, flags):
    daemon = on_tmpfs("dir", "4m")
    daemon.start(*flags)
    keys = put(daemon, make_keys("old", 500))
    filler = fill_beside(daemon.dir)
    keys["big"] = "v" * 50_000
    outcome_unknown, unavailable = (5, 3) if flags == ALWAYS else (0, 0)
    assert daemon.cli("set", "big", keys["big"]).returncode == outcome_unknown
    wait_until(lambda: daemon.info("aof_last_write_status") == "err")
    assert "No space left" in daemon.info("last_journal_error")
    assert daemon.cli("set", "during", "v").returncode == unavailable
    if flags == EVERYSEC:
        keys["during"] = "v"
    assert contents(daemon) == keys

    filler.unlink()
    wait_until(lambda: daemon.info("aof_last_write_status") == "ok", "a retry")
    keys |= put(daemon, {"after": "the last value"})
    wait_until(lambda: b"the last value" in journals(daemon)[-1].read_bytes())
    daemon.reboot(*flags, "--load-stale-snapshot", "false")
    assert contents(daemon) == keys


def test_every_way_to_remove_a_key_works_while_writes_are_refused(on_tmpfs, scratch):
    daemon = on_tmpfs("dir", "1m")
    daemon.start(*ALWAYS, "--unixsocket", scratch / "redis.sock")
    put(daemon, dict.fromkeys("abcde", "v"))
    put(daemon, {"f": "v"}, database=1)
    fill_beside(daemon.dir)
    daemon.cli("set", "a", "v" * 50_000)
    removals = {"a": "del a", "b": "unlink b", "c": "getdel c", "d": "delifeq d v", "e": "flushdb"}
    for key, command in [*removals.items(), ("f", "flushall")]:
        exists = ("-n", int(key == "f"), "exists", key)
        assert daemon.cli(*exists).returncode == 0
        with Client(scratch / "redis.sock") as redis:
            assert is_error(redis("set", "refused", "v"), "No space left")
            assert is_error(redis(*command.split()), "may not be on disk"), command
        assert daemon.cli(*exists).returncode == 1, command


def test_a_delete_by_pattern_is_in_doubt_while_the_journal_is_broken(on_tmpfs):
    """Even when it finds nothing, since the files still have what the first one deleted."""
    daemon = on_tmpfs("dir", "1m")
    daemon.start(*ALWAYS)
    put(daemon, {"k": "v"})
    fill_beside(daemon.dir)
    daemon.cli("set", "long", "v" * 50_000)
    for _ in range(2):
        done = daemon.cli("del", "--match", "k*")
        assert done.returncode == 5 and b"may not be on disk" in done.stderr
        assert daemon.cli("exists", "k").returncode == 1


def test_always_loses_nothing_acknowledged_if_the_disk_stays_full(on_tmpfs):
    daemon = on_tmpfs("dir", "1m")
    daemon.start(*ALWAYS)
    acknowledged = put_until_refused(daemon)[0]
    daemon.reboot()
    assert acknowledged
    assert contents(daemon).items() >= acknowledged.items()


def start_evicting(daemon, scratch, maxmemory, flags):
    eviction = ("--maxmemory", maxmemory, "--maxmemory-policy", "allkeys-lru")
    daemon.start(*flags, *eviction, "--unixsocket", scratch / "redis.sock")
    return daemon


def write_noise(socket, megabytes):
    """As fast as the daemon takes it, in values that do not compress."""
    noise = random.Random(1)
    with Client(socket) as redis:
        for first in range(0, 20 * megabytes, 200):
            names = range(first, first + 200)
            redis.write(b"".join(encode("set", name, noise.randbytes(50_000)) for name in names))
            assert [redis.read() for _ in names] == [OK] * len(names)


@pytest.mark.parametrize("flags", [ALWAYS, EVERYSEC], ids=["always", "everysec"])
def test_a_burst_of_writes_does_not_fill_the_disk(on_tmpfs, scratch, flags):
    """The disk holds two snapshots and a journal half their size."""
    daemon = start_evicting(on_tmpfs("dir", "20m"), scratch, "8mb", flags)
    write_noise(scratch / "redis.sock", 150)
    assert int(daemon.info("rdb_saves")) > 5
    assert "error" not in daemon.log()


def test_a_save_that_failed_once_does_not_fail_a_later_burst(on_tmpfs, scratch):
    daemon = start_evicting(on_tmpfs("dir", "20m"), scratch, "8mb", ALWAYS)
    in_the_way = daemon.dir / "snapshot.new"
    in_the_way.mkdir()
    began = time.monotonic()
    assert daemon.cli("save").returncode != 0
    took = time.monotonic() - began
    in_the_way.rmdir()
    # The daemon waits this long at most before it may try again.
    time.sleep(min(1 + 10 * took, 30))
    write_noise(scratch / "redis.sock", 30)
    assert "at their limit" not in daemon.log()


def test_the_first_snapshot_after_failures_leaves_room_for_the_next(on_tmpfs, scratch):
    """The journal grows until it fits beside one snapshot, but not beside two."""
    daemon = start_evicting(on_tmpfs("dir", "128m"), scratch, "32mb", ALWAYS)
    in_the_way = daemon.dir / "snapshot.new"
    in_the_way.mkdir()
    assert daemon.cli("save").returncode != 0
    write_noise(scratch / "redis.sock", 70)
    in_the_way.rmdir()
    wait_until(lambda: daemon.info("rdb_saves") != "0", "a retry")
    daemon.ok("save")
    assert "No space left" not in daemon.log()


@pytest.mark.parametrize("flags", [ALWAYS, EVERYSEC], ids=["always", "everysec"])
def test_starts_that_cannot_save_do_not_pile_up_journals(start_daemon, flags):
    """On a full disk, those would take the room that is kept for healing."""
    daemon = start_daemon(*flags)
    keys = put(daemon, {"k": "v"})
    daemon.restart()
    (daemon.dir / "snapshot.new").mkdir()
    for _ in range(5):
        daemon.kill()
        daemon.start()
        wait_until(lambda: daemon.info("last_save_error"), "a snapshot to fail")
    assert len(journals(daemon)) == 2
    daemon.reboot()
    assert contents(daemon) == keys


def test_reboots_on_a_full_disk_do_not_pile_up_journals(on_tmpfs):
    daemon = on_tmpfs("dir", "1m")
    daemon.start(*ALWAYS)
    keys = put(daemon, make_keys("k", 20, 10_000))
    filler = fill_beside(daemon.dir)
    os.truncate(filler, filler.stat().st_size - (32 << 10))
    for _ in range(4):
        assert daemon.cli("set", "refused", "v").returncode != 0
        wait_until(lambda: daemon.info("last_save_error"), "a snapshot to fail")
        daemon.reboot()
    assert len(journals(daemon)) == 2
    assert contents(daemon) == keys


def test_a_swap_that_is_all_of_its_journal_outlasts_reboots(start_daemon, scratch):
    """Each start replaces such a file."""
    daemon = start_daemon(*ALWAYS, "--unixsocket", scratch / "redis.sock")
    keys = put(daemon, {"k": "v"})
    daemon.restart()
    with Client(scratch / "redis.sock") as redis:
        assert redis("swapdb", 0, 1) == OK
    for _ in range(3):
        daemon.reboot()
        assert (contents(daemon, 0), contents(daemon, 1)) == ({}, keys)
    assert len(journals(daemon)) == 2


def test_a_failed_save_keeps_a_journal_that_has_no_writes(on_tmpfs):
    """There is no room for another, and without one the complete files would count as stale."""
    daemon = on_tmpfs("dir", "1m")
    daemon.start(*EVERYSEC)
    keys = put(daemon, {"k": "v"})
    daemon.kill()
    daemon.start()
    wait_for_saves(daemon, 1)
    daemon.restart()
    filler = fill_beside(daemon.dir)
    assert b"No space left" in daemon.cli("save").stderr
    assert daemon.stop() == 0, daemon.log()
    filler.unlink()
    daemon.reboot(*EVERYSEC, "--load-stale-snapshot", "false")
    assert contents(daemon) == keys


def test_drafts_that_a_kill_left_are_removed(start_daemon):
    daemon = start_daemon(*ALWAYS)
    put(daemon, {"k": "v"})
    daemon.kill()
    for name in ("snapshot", journals(daemon)[-1].name):
        (daemon.dir / f"{name}.new").write_text("half a file")
    daemon.reboot()
    wait_until(lambda: not list(daemon.dir.glob("*.new")), "the drafts to go")


@pytest.mark.parametrize("flags", [ALWAYS, EVERYSEC], ids=["always", "everysec"])
def test_a_cache_too_large_for_its_disk_heals_once_it_is_flushed(on_tmpfs, flags):
    daemon = on_tmpfs("dir", "4m")
    daemon.start(*flags, "--load-stale-snapshot", "false")

    def add_keys_and_fail_to_save():
        # A refused write is not enough. The journal can run out of room beside the draft of a
        # snapshot that still fits, and it then heals by itself.
        keys = make_keys(f"after {int(daemon.ok('dbsize'))}", 20, 10_000)
        daemon.cli("mset", *next(batches(keys)))
        errors = map(daemon.info, ("last_save_error", "last_journal_error"))
        return all("No space left" in error for error in errors)

    daemon.ok("set", "first", "v")
    wait_until(add_keys_and_fail_to_save, "the disk to fill")
    outcome_unknown = 5
    assert daemon.cli("del", "first").returncode in (0, outcome_unknown)
    assert daemon.cli("exists", "first").returncode == 1
    assert daemon.cli("flushall").returncode in (0, outcome_unknown)
    wait_until(lambda: daemon.info("last_journal_error") == "", "the journal to heal")
    daemon.ok("set", "after", "v")
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == {"after": "v"}


def put_until_refused(daemon):
    stored = {}
    for batch in batches(make_keys("k", 2000, 10_000), 400_000):
        done = daemon.cli("mset", *batch)
        if done.returncode != 0:
            return stored, done
        stored.update(zip(batch[::2], batch[1::2], strict=True))
    pytest.fail("20 MB were accepted")


def test_a_16_mb_tmpfs_is_used_as_far_as_it_goes(on_tmpfs):
    daemon = on_tmpfs("segment", "16m")
    daemon.flags = ["--maxmemory", "64mb"]
    refused = run("larderd", *daemon.arguments())
    assert refused.returncode == 1
    assert b"--shm-size" in refused.stderr

    daemon.start("--maxmemory", "0")
    stored, refusal = put_until_refused(daemon)
    assert refusal.returncode == 4
    assert len(stored) > 800
    daemon.kill()
    daemon.start()
    assert contents(daemon) == stored


def test_a_tmpfs_filled_by_someone_else_gives_errors(on_tmpfs):
    daemon = on_tmpfs("segment", "16m")
    daemon.start("--maxmemory", "0")
    keys = put(daemon, make_keys("old", 500))
    filler = fill_beside(daemon.segment)
    stored, refusal = put_until_refused(daemon)
    assert refusal.returncode == 4
    assert b"file system is full" in refusal.stderr
    daemon.ok("save")
    daemon.kill()
    daemon.start()
    assert contents(daemon) == keys | stored

    filler.unlink()
    put(daemon, make_keys("new", 300, 10_000))
