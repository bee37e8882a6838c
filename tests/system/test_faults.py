"""Torn and damaged files, full disks, a small tmpfs, and a wall clock that steps."""

import os
import random
import time
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import run, wait_until
from persistence import (
    ALWAYS,
    EVERYSEC,
    FILE_HEADER_SIZE,
    batches,
    contents,
    journals,
    make_keys,
    now_ms,
    put,
    saved_files,
    wait_for_saves,
)
from redis_front import OK, Client, encode, is_error

# ---- Torn tails ----

TEARS = {
    "cut in the body": lambda frame: frame[:-5],
    "cut in the header": lambda frame: frame[:10],
    "garbage": lambda frame: random.Random(1).randbytes(len(frame)),
    "zeros": lambda frame: bytes(4096),
    "a blank sector": lambda frame: frame[:100] + bytes(1024) + frame[1124:],
}


@pytest.mark.parametrize("tear", TEARS)
def test_a_torn_tail_is_cut_off_and_reported(start_daemon, tear):
    daemon = start_daemon(*ALWAYS)
    keys = put(daemon, make_keys("k", 10))
    (journal,) = journals(daemon)
    whole = journal.read_bytes()
    daemon.ok("set", "torn", "v" * 2000)
    daemon.kill()
    tail = TEARS[tear](journal.read_bytes()[len(whole):])
    journal.write_bytes(whole + tail)
    daemon.reboot()

    assert f"torn tail of {len(tail)} bytes" in daemon.log()
    assert journal.read_bytes() == whole
    keys |= put(daemon, {"later": "v"})
    daemon.reboot()
    assert contents(daemon) == keys


@pytest.mark.parametrize("flags", [EVERYSEC, ALWAYS], ids=["unsynced", "synced"])
def test_a_blank_before_good_frames_is_a_tear_only_if_it_was_never_synced(start_daemon, flags):
    daemon = start_daemon(*flags)
    wait_until(lambda: journals(daemon), "the journal")
    (journal,) = journals(daemon)
    for key in ("holed", "later"):
        size = journal.stat().st_size
        daemon.ok("set", key, "v" * 2000)
        wait_until(lambda: journal.stat().st_size > size + 2000, "a frame")
    daemon.kill()
    data = journal.read_bytes()
    journal.write_bytes(data[:512] + bytes(512) + data[1024:])
    unsynced_before_second_frame = int.from_bytes(data[size + 4:size + 8], "little")
    assert flags is EVERYSEC or unsynced_before_second_frame == 0
    if unsynced_before_second_frame:
        daemon.reboot()
        assert "torn tail" in daemon.log()
        assert contents(daemon) == {}
    else:
        assert b"damaged" in run("larderd", *daemon.arguments()).stderr


@pytest.mark.parametrize("bytes_in_first_sector", [1, 15])
def test_a_blank_at_the_very_start_of_a_frame_is_a_tear(start_daemon, bytes_in_first_sector):
    daemon = start_daemon(*EVERYSEC)
    frame_and_record_headers = 24 + 26
    size = 512 - bytes_in_first_sector
    keys = put(daemon, {"k": "v" * (size - FILE_HEADER_SIZE - frame_and_record_headers - 1)})
    for key in ("holed", "later"):
        wait_until(lambda: journals(daemon) and journals(daemon)[0].stat().st_size >= size)
        last_frame = journals(daemon)[0].stat().st_size
        daemon.ok("set", key, "v" * 100)
        size = last_frame + 150
    (journal,) = journals(daemon)
    wait_until(lambda: journal.stat().st_size >= size, "the last frame")
    daemon.kill()
    data = journal.read_bytes()
    if int.from_bytes(data[last_frame + 4:last_frame + 8], "little") < 150:
        pytest.skip("the machine was so busy that the journal was synced between two writes")
    journal.write_bytes(data[:512 - bytes_in_first_sector].ljust(512, b"\0") + data[512:])
    daemon.reboot()
    assert contents(daemon) == keys


def test_restoring_older_files_under_a_warm_segment_leads_to_a_new_snapshot(start_daemon):
    daemon = start_daemon()
    daemon.ok("set", "deleted", "v")
    daemon.ok("save")
    older = (daemon.dir / "snapshot").read_bytes()
    daemon.ok("del", "deleted")
    assert daemon.stop() == 0
    (daemon.dir / "snapshot").write_bytes(older)
    daemon.start()
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == {}


# ---- Files that cannot be used ----


def flip(offset):
    def change(data):
        changed = bytearray(data)
        changed[offset] ^= 0x10
        return changed

    return change


DAMAGE = {
    "header": (flip(20), "damaged"),
    "frame header": (flip(FILE_HEADER_SIZE + 1), "damaged"),
    "first frame": (flip(FILE_HEADER_SIZE + 40), "damaged"),
    "last byte": (flip(-1), "damaged"),
    "emptied": (lambda data: b"", "damaged"),
    "newer": (lambda data: data[:8] + b"\x02" + data[9:], "newer Larder"),
    "missing": (None, "missing"),
}


@pytest.fixture
def stopped(start_daemon):
    """It has left a snapshot, journal-000002 and journal-000003, with two frames each."""
    daemon = start_daemon(*ALWAYS)
    put(daemon, make_keys("saved", 50))
    daemon.ok("save")
    for key in "abcd":
        if key == "c":
            daemon.restart()
        daemon.ok("set", key, "v" * 50)
    assert daemon.stop() == 0
    return daemon


@pytest.mark.parametrize("name", ["snapshot", "journal-000002"])
def test_an_unusable_file_stops_start_up_and_is_left_alone(stopped, name):
    path = stopped.dir / name
    good = path.read_bytes()
    for warm in (True, False):
        if not warm:
            stopped.segment.unlink()
        for kind, (change, cause) in DAMAGE.items():
            if change:
                path.write_bytes(change(good))
            else:
                path.unlink()
            before = saved_files(stopped)
            done = run("larderd", *stopped.arguments())
            assert done.returncode == 1, kind
            for words in (str(path), cause, "Restore it from a backup"):
                assert words in done.stderr.decode(), kind
            assert saved_files(stopped) == before, kind
    path.write_bytes(good)
    stopped.start()
    assert len(contents(stopped)) == 54


@pytest.mark.parametrize(("load_stale", "keys"), [("true", 50), ("false", 0)])
def test_a_snapshot_without_its_journals_is_stale(stopped, load_stale, keys):
    for journal in journals(stopped):
        journal.unlink()
    stopped.reboot(*ALWAYS, "--load-stale-snapshot", load_stale)
    assert len(contents(stopped)) == keys
    assert any("journal-000002" in line and "missing" in line for line in stopped.log().split("\n"))


# ---- Full file systems ----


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


# ---- The wall clock ----


@pytest.fixture
def stepping(start_daemon, scratch):
    """A daemon, and a function that sets its wall clock, and no other, so many seconds off."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("libfaketime is not installed")
    offset = scratch / "offset"

    def step(seconds):
        draft = scratch / "offset.new"
        draft.write_text(f"{seconds:+}\n")
        draft.rename(offset)

    step(0)
    environment = os.environ | {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    daemon = start_daemon("--save-interval", "50ms", env=environment)
    pid = daemon.process.pid
    # libfaketime would leave these behind at a kill.
    for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
        Path("/dev/shm", name).unlink(missing_ok=True)
    return daemon, step


def test_a_step_forward_expires_only_what_is_due_and_for_good(stepping):
    daemon, step = stepping
    daemon.ok("set", "lasting", "v")
    daemon.ok("set", "week", "v", "ex", 7 * 86_400)
    daemon.ok("set", "hour", "v", "ex", 3600)
    step(86_400)
    wait_until(lambda: daemon.info("expired_keys") == "1")
    assert int(daemon.info("uptime_in_seconds")) < 3600
    step(0)
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == {"lasting": "v", "week": "v"}


def test_a_step_back_stalls_neither_saving_nor_expiry(stepping):
    daemon, step = stepping
    step(-86_400)
    # That has passed for everyone but the daemon.
    daemon.ok("set", "k", "v", "pxat", now_ms() - 3_600_000)
    wait_for_saves(daemon)
    assert int(daemon.info("rdb_last_save_time")) < now_ms() // 1000 - 80_000
    assert daemon.info("expired_keys") == "0"
    daemon.ok("set", "brief", "v", "pxat", now_ms() - 86_400_000 + 200)
    wait_until(lambda: daemon.info("db0").startswith("keys=1,"), "expiry by the daemon's clock")
    step(0)
    wait_until(lambda: b"db0" not in daemon.ok("info", "keyspace"), "expiry after the step")
