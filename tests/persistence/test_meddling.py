"""Files in dir that someone removes or replaces."""

import shutil
import signal

import pytest

from tests.persistence.steps import (
    ALWAYS, contents, journals, kept_files, make_keys, put, wait_for_saves,
)
from tests.support.programs import run, wait_until

STRICT = ("--load-stale-snapshot", "false")


def remove(pattern):
    def meddle(daemon):
        for path in daemon.dir.glob(pattern):
            path.unlink()

    return meddle


MEDDLING = {
    "rm journals": remove("journal-*"),
    "rm snapshot": remove("snapshot"),
    "rm everything": remove("*"),
    "mv dir": lambda daemon: daemon.dir.rename(daemon.dir.with_name("moved")),
    "truncate the journal": lambda daemon: journals(daemon)[-1].write_bytes(b""),
}


@pytest.mark.parametrize("meddling", MEDDLING)
def test_always_acknowledges_nothing_into_files_that_are_gone(start_daemon, meddling):
    daemon = start_daemon(*ALWAYS, *STRICT)
    keys = put(daemon, make_keys("old", 100))
    daemon.ok("set", "session", "v")
    daemon.ok("save")
    MEDDLING[meddling](daemon)
    wait_until(lambda: daemon.cli("set", "new", "v").returncode == 0, "a write to succeed")
    daemon.ok("del", "session")
    daemon.reboot()
    assert contents(daemon) == keys | {"new": "v"}
    assert "removed or changed by another program" in daemon.log()


@pytest.mark.parametrize("mode", ["snapshot", "journal"])
def test_an_idle_daemon_replaces_a_snapshot_that_is_gone(start_daemon, mode):
    daemon = start_daemon("--persistence", mode, "--save-interval", "0", *STRICT)
    keys = put(daemon, make_keys("k", 100))
    daemon.ok("save")
    (daemon.dir / "snapshot").unlink()
    wait_for_saves(daemon, 2)
    daemon.reboot()
    assert contents(daemon) == keys


@pytest.mark.parametrize("mode", ["snapshot", "journal"])
def test_a_stop_notices_at_the_last_moment(start_daemon, mode):
    daemon = start_daemon("--persistence", mode, *STRICT)
    keys = put(daemon, make_keys("k", 100))
    daemon.ok("save")
    remove("*")(daemon)
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == keys


def test_touching_a_file_or_copying_it_back_changes_nothing(start_daemon):
    daemon = start_daemon(*ALWAYS)
    daemon.ok("set", "k", "v")
    daemon.ok("save")
    journals(daemon)[-1].touch()
    shutil.copy(daemon.dir / "snapshot", daemon.dir / "copy")
    (daemon.dir / "copy").rename(daemon.dir / "snapshot")
    daemon.ok("set", "k", "w")
    assert daemon.info("rdb_saves") == "1" and not kept_files(daemon)


def test_the_lock_comes_back(daemon, scratch, shm_scratch):
    remove("*")(daemon)
    wait_until(lambda: "lock" in daemon.log(), "the lock")
    second = ("--socket", scratch / "second", "--segment", shm_scratch / "second")
    assert b"already running" in run("larderd", *second, "--dir", daemon.dir).stderr


def test_a_daemon_that_has_lost_dir_leaves_the_new_owners_files_alone(start_daemon):
    first, second = start_daemon(*ALWAYS), start_daemon(*ALWAYS)
    first.ok("set", "k", "first")
    second.kill()
    first.process.send_signal(signal.SIGSTOP)
    first.dir.rename(first.dir.with_name("moved"))
    second.dir = first.dir
    second.reboot()
    second.ok("set", "k", "second")
    second.ok("save")
    files = {path: path.read_bytes() for path in second.dir.iterdir()}
    second.process.send_signal(signal.SIGSTOP)
    assert first.stop() == 1
    assert "already running" in first.log()
    assert {path: path.read_bytes() for path in second.dir.iterdir()} == files


def test_a_segment_that_is_removed_is_reported_and_saved(daemon):
    keys = put(daemon, make_keys("k", 100))
    daemon.segment.unlink()
    wait_until(lambda: "has been removed" in daemon.log(), "the log")
    daemon.restart()
    assert contents(daemon) == keys


def test_a_last_journal_that_is_gone_makes_the_files_stale(start_daemon):
    daemon = start_daemon(*ALWAYS, *STRICT)
    daemon.ok("set", "session", "v")
    daemon.restart()
    daemon.ok("del", "session")
    daemon.kill()
    journals(daemon)[-1].unlink()
    daemon.reboot()
    assert contents(daemon) == {}


# ---- Files that are not loaded ----


@pytest.fixture
def backup(start_daemon):
    """Another daemon's snapshot."""
    other = start_daemon(*ALWAYS)
    put(other, make_keys("backup", 100))
    other.ok("save")
    return (other.dir / "snapshot").read_bytes()


@pytest.mark.parametrize("mode", ["snapshot", "journal"])
@pytest.mark.parametrize("when", ["running", "stopped", "rebooted"])
def test_a_snapshot_that_is_not_loaded_is_kept(start_daemon, backup, mode, when):
    daemon = start_daemon("--persistence", mode, *STRICT)
    keys = put(daemon, make_keys("own", 10))
    daemon.ok("save")
    if when != "running":
        assert daemon.stop() == 0
        remove("journal-*")(daemon)
    (daemon.dir / "snapshot").write_bytes(backup)
    if when == "stopped":
        daemon.start()
    elif when == "rebooted":
        daemon.reboot()
        keys = put(daemon, {"new": "v"})
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == keys
    assert backup in [path.read_bytes() for path in kept_files(daemon)]
    assert "snapshot.kept-" in daemon.log()


def test_a_journal_that_a_foreign_snapshot_would_supersede_is_kept(start_daemon, backup):
    daemon = start_daemon(*ALWAYS)
    daemon.ok("set", "k", "v")
    assert daemon.stop() == 0
    (journal,) = journals(daemon)
    only_copy = journal.read_bytes()
    (daemon.dir / "snapshot").write_bytes(backup)
    daemon.reboot()
    assert only_copy in [path.read_bytes() for path in kept_files(daemon)]


def test_an_older_copy_of_the_whole_dir_does_not_pass_for_the_present(daemon, scratch):
    daemon.ok("set", "deleted", "v")
    assert daemon.stop() == 0
    shutil.copytree(daemon.dir, scratch / "copy")
    daemon.start()
    daemon.ok("del", "deleted")
    assert daemon.stop() == 0
    shutil.copytree(scratch / "copy", daemon.dir, dirs_exist_ok=True)
    daemon.start()
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == {}
