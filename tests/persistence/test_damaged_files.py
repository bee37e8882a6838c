"""Torn, damaged and missing snapshots and journals."""

import random

import pytest

from tests.persistence.steps import (
    ALWAYS, EVERYSEC, FILE_HEADER_SIZE, contents, journals, make_keys, put, saved_files,
)
from tests.support.programs import run, wait_until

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
    "newer": (lambda data: data[:8] + b"\x03" + data[9:], "newer Larder"),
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
