"""larder-cli backup and restore."""

import os
import shutil

import pytest

from tests.persistence.steps import (
    ALWAYS, contents, journals, kept_files, make_keys, put, saved_files,
)
from tests.support.programs import run

REFUSED, BAD_FILE = 4, 7


@pytest.fixture
def backed_up(start_daemon, scratch, request):
    """A daemon whose keys have changed since the backup, that file, and the keys in it."""
    mode = getattr(request, "param", "journal")
    daemon = start_daemon("--persistence", mode, "--load-stale-snapshot", "false")
    keys = put(daemon, make_keys("old", 500))
    assert daemon.ok("backup", scratch / "backup") == b"OK\n"
    daemon.ok("del", "old:1")
    put(daemon, make_keys("new", 10))
    return daemon, scratch / "backup", keys


@pytest.mark.parametrize("backed_up", ["snapshot", "journal"], indirect=True)
def test_a_running_daemon_is_restored_and_keeps_what_it_had(backed_up):
    daemon, backup, keys = backed_up
    before, original = contents(daemon), backup.read_bytes()
    daemon.ok("config", "set", "hz", 7)
    assert daemon.ok("restore", backup) == b"OK\n"
    assert contents(daemon) == keys
    assert daemon.process.poll() is None and daemon.info("hz") == "7"
    assert backup.read_bytes() == original and backup.stat().st_mode & 0o077 == 0
    daemon.reboot()
    assert contents(daemon) == keys

    # Going back is a matter of giving the kept files their names again.
    assert daemon.stop() == 0
    for name in saved_files(daemon):
        (daemon.dir / name).unlink()
    for path in kept_files(daemon):
        path.rename(path.with_name(path.name.split(".")[0]))
    daemon.reboot(*daemon.flags[:2])
    assert contents(daemon) == before


def test_a_daemon_that_cannot_start_is_restored_through_its_dir(backed_up):
    daemon, backup, keys = backed_up
    assert daemon.stop() == 0
    (daemon.dir / "snapshot").write_bytes(b"damaged")
    assert b"larder-cli restore" in run("larderd", *daemon.arguments()).stderr
    assert b"give its dir" in daemon.cli("restore", backup).stderr
    assert b"next starts" in daemon.cli("restore", backup, daemon.dir).stderr
    daemon.start()
    assert contents(daemon) == keys
    assert b"damaged" in [path.read_bytes() for path in kept_files(daemon)]


def test_a_file_that_would_not_load_changes_nothing(backed_up, scratch):
    daemon, backup, _ = backed_up
    before = contents(daemon)
    (scratch / "cut").write_bytes(backup.read_bytes()[:-1])
    for path, cause in [
        (scratch / "cut", b"damaged"),
        (scratch / "absent", b"No such file"),
        (journals(daemon)[-1], b"is a journal"),
    ]:
        done = daemon.cli("restore", path)
        assert done.returncode == BAD_FILE and cause in done.stderr
    assert not (daemon.dir / "restore").exists()

    assert daemon.stop() == 0
    shutil.copy(scratch / "cut", daemon.dir / "restore")
    daemon.start()
    assert contents(daemon) == before
    assert "restored nothing" in daemon.log()


def test_a_backup_that_fails_leaves_the_last_one(backed_up):
    daemon, backup, _ = backed_up
    original = backup.read_bytes()
    (daemon.dir / "snapshot.new").mkdir()
    assert daemon.cli("backup", backup).returncode != 0
    assert backup.read_bytes() == original


def test_a_backup_replaces_only_a_plain_file(daemon, scratch):
    os.mkfifo(scratch / "pipe")
    assert b"not a plain file" in daemon.cli("backup", scratch / "pipe").stderr
    assert (scratch / "pipe").is_fifo()


def test_keys_in_an_upstreams_database_are_not_restored(backed_up, scratch):
    daemon, backup, _ = backed_up
    daemon.ok("flushall")
    keys = put(daemon, make_keys("own", 10), database=1)
    assert daemon.stop() == 0
    config = scratch / "larder.toml"
    config.write_text(f'[[upstream]]\ndatabase = 0\nurl = "unix://{scratch}/absent"\n')
    daemon.ok("restore", backup, daemon.dir)
    daemon.start("--config", config, "--maxmemory", "16mb")
    assert "restored nothing" in daemon.log()
    refused = daemon.cli("restore", backup)
    assert refused.returncode == REFUSED and b"upstream" in refused.stderr
    assert contents(daemon, 1) == keys


def test_both_say_that_persistence_none_has_no_snapshots(backed_up, start_daemon):
    _, backup, _ = backed_up
    daemon = start_daemon("--persistence", "none")
    for command in ("backup", "restore"):
        done = daemon.cli(command, backup)
        assert done.returncode == REFUSED and b"export" in done.stderr


def test_a_restore_says_how_many_keys_did_not_fit(start_daemon, scratch):
    large = start_daemon(*ALWAYS)
    put(large, make_keys("k", 3000, 1000))
    large.ok("backup", scratch / "backup")
    small = start_daemon("--maxmemory", "2mb", "--maxmemory-policy", "allkeys-lru")
    done = small.cli("restore", scratch / "backup")
    assert done.returncode == 0
    assert f"{3000 - len(contents(small))} keys did not fit".encode() in done.stderr
