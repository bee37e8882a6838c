"""Starts that must lose nothing: with no memory to spare, and with a kill on the way."""

import mmap
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.persistence.steps import (
    ALWAYS, contents, fill, make_keys, now_ms, put, saved_files, sleep_past,
)
from tests.support.programs import PATIENCE, die_with_parent, program, run, wait_until
from tests.support.redis_front import OK, Client, start_front

LRU = ("--maxmemory-policy", "allkeys-lru")


@pytest.mark.parametrize("mode", ["snapshot", "journal"])
def test_a_cache_that_was_full_comes_back_whole(start_daemon, scratch, mode):
    front = start_front(start_daemon, scratch, "--persistence", mode, "--maxmemory", "4mb", *LRU)
    daemon = front.daemon
    with front.connect() as redis:
        fill(redis, 60_000)
        for i in range(70_000):
            redis.send("set", b"one:%08d" % i, "v")
        assert all(redis.read() == OK for _ in range(70_000))
    assert int(daemon.info("evicted_keys")) > 0
    keys = int(daemon.ok("dbsize"))
    assert daemon.stop() == 0
    daemon.reboot()
    assert int(daemon.ok("dbsize")) == keys


def test_no_key_goes_for_one_that_the_journal_goes_on_to_drop(start_daemon):
    daemon = start_daemon(*ALWAYS, *LRU)
    keys = put(daemon, make_keys("live", 1000, 1000))
    put(daemon, make_keys("flushed", 30, 100_000), database=1)
    deleted = put(daemon, make_keys("deleted", 30, 100_000))
    brief = put(daemon, make_keys("brief", 10, 100_000))
    daemon.ok("save")
    shortened = put(daemon, make_keys("shortened", 30, 100_000))
    for key in brief:
        daemon.ok("pexpire", key, 500)
    deadline = now_ms() + 500
    daemon.ok("del", *deleted)
    daemon.ok("-n", 1, "flushdb")
    keys |= put(daemon, dict.fromkeys(shortened, "v"))
    daemon.kill()
    sleep_past(deadline)
    daemon.reboot(*ALWAYS, *LRU, "--maxmemory", "1500kb")
    assert contents(daemon) == keys


def test_no_key_goes_for_an_old_segment_that_a_client_holds(on_tmpfs):
    daemon = on_tmpfs("segment", "24m")
    daemon.start(*LRU)
    keys = put(daemon, make_keys("k", 1400, 10_000))
    assert daemon.stop() == 0
    files = saved_files(daemon)
    with daemon.segment.open("rb") as file:
        held = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    daemon.segment.unlink()

    refused = run("larderd", *daemon.arguments())
    assert refused.returncode == 1 and b"restart those" in refused.stderr
    assert saved_files(daemon) == files and not list(daemon.segment.parent.iterdir())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (wait_until(lambda: "waiting" in daemon.log()), held.close()))
        daemon.start()
    assert contents(daemon) == keys


@pytest.mark.parametrize("start", ["move", "load", "restore"])
def test_a_kill_during_a_start_changes_nothing(start_daemon, scratch, start):
    count = 450_000
    strict = ("--load-stale-snapshot", "false", *LRU)
    front = start_front(start_daemon, scratch, *strict, "--maxmemory", "32mb")
    daemon = front.daemon
    with Client(front.unixsocket) as redis:
        fill(redis, count)
    if start == "restore":
        daemon.ok("backup", scratch / "backup")
        daemon.ok("flushall")
    assert daemon.stop() == 0
    if start == "load":
        daemon.segment.unlink()
    elif start == "restore":
        daemon.ok("restore", scratch / "backup", daemon.dir)

    draft = daemon.segment.with_suffix(".new")
    smaller = [*daemon.arguments()[:6], *strict, "--maxmemory", "8mb"]
    with subprocess.Popen([program("larderd"), *smaller], preexec_fn=die_with_parent) as killed:
        give_up = time.monotonic() + PATIENCE
        while not draft.exists() and time.monotonic() < give_up:
            time.sleep(0.0005)
        killed.kill()
        killed.wait(PATIENCE)
    if not draft.exists():
        pytest.skip("the start had finished before the kill")

    daemon.start()
    assert int(daemon.ok("dbsize")) == count
    assert not draft.exists()
    daemon.ok("del", "key:00000000")
    assert daemon.stop() == 0
    daemon.reboot()
    assert int(daemon.ok("dbsize")) == count - 1
