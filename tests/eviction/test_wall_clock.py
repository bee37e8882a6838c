"""A wall clock that steps."""

import os
from pathlib import Path

import pytest

from tests.persistence.steps import contents, now_ms, wait_for_saves
from tests.support.programs import wait_until


@pytest.fixture
def stepping(start_daemon, scratch):
    """A daemon, and a function that sets its wall clock, and no other, so many seconds off."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    assert library, "libfaketime is not installed; run scripts/test"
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
