"""Clients go on working while a daemon of one version takes over from one of the other."""

import shutil

import pytest

from tests.release.versions import RELEASED, TODAY, VERSIONS

# Each handover catches the threads at other points, and every second one is the way back.
HANDOVERS = 6


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("library", VERSIONS, ids="{}_library".format)
def test_clients_under_load_outlast_upgrades_and_the_way_back(larderd, start_client, library, how):
    server = library
    larderd.start_version(server)
    client = start_client(library)
    client.step("write")
    client.step("start-load")
    client.step("await-rounds")
    for _ in range(HANDOVERS):
        larderd.end(how)
        client.step("read")
        client.step("read-in-threads-that-end")
        server = TODAY if server == RELEASED else RELEASED
        larderd.start_version(server)
        assert larderd.info("last_start") == "warm", larderd.log()
        client.step("await-rounds")
    [unknown_outcomes] = client.step("finish-load")
    client.step("read")
    client.finish()

    assert how == "SIGKILL" or unknown_outcomes == 0, "a clean stop left a write in doubt"
    assert "dropped the client" not in larderd.log()


def test_a_released_client_outlasts_an_emptied_dir(larderd, start_client):
    """It holds a control file that no later daemon can reach."""
    larderd.start_version(TODAY)
    client = start_client(RELEASED)
    client.step("write")
    larderd.end("SIGTERM")
    shutil.rmtree(larderd.dir)
    larderd.start_version(TODAY)
    assert larderd.info("last_start") == "warm", larderd.log()
    client.step("write")
    assert f"{larderd.dir}/control\n" in client.maps()
    client.step("read")
    client.finish()


def test_an_upgrade_takes_a_reader_off_the_control_file(larderd, start_client):
    larderd.start_version(RELEASED)
    client = start_client(TODAY)
    client.step("write")
    larderd.end("SIGTERM")
    larderd.start_version(TODAY)
    client.step("read")
    larderd.end("SIGTERM")
    (larderd.dir / "control").write_bytes(b"")
    client.step("read")
    client.finish()
