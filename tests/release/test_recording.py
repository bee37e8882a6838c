"""A recording with the released library attached, and with the released daemon."""

import pytest

from tests.advise.recording import Recording, is_reporting
from tests.release.versions import RELEASED, TODAY, VERSIONS
from tests.support.programs import run, wait_until


@pytest.mark.parametrize("library", VERSIONS)
def test_every_read_is_reported_or_counted_as_missing(larderd, start_client, scratch, library):
    larderd.start_version(TODAY)
    client = start_client(library)
    client.step("write")
    before = sum(client.step("read"))
    with Recording(larderd, scratch / "log") as recording:
        reads = sum(client.step("read")) + sum(client.step("read-in-threads-that-stay"))
        # A thread that only reads does not wait to be admitted.
        counts = ("keyspace_hits", "keyspace_misses")
        wait_until(lambda: sum(int(larderd.info(name)) for name in counts) == before + reads)
        totals = recording.log().totals
    client.finish()
    expected = (0, reads, True) if library == RELEASED else (reads, 0, False)
    assert (totals["reads"], totals["unreported-reads"], totals["old-clients"] > 0) == expected


def test_reads_go_on_if_the_release_takes_over_a_recording(larderd, start_client, scratch):
    larderd.start_version(TODAY)
    client = start_client(TODAY)
    client.step("write")
    with Recording(larderd, scratch / "log"):
        larderd.kill()
    larderd.start_version(RELEASED)
    assert is_reporting(larderd)
    assert client.step("read") == client.step("read") != [0, 0]
    client.step("read-in-threads-that-stay")
    client.finish()


def test_the_released_daemon_refuses_by_name(larderd):
    larderd.start_version(RELEASED)
    done = run("larder-cli", "--socket", larderd.socket, "hotkeys")
    assert done.returncode == 3 and b"upgrade larderd" in done.stderr
