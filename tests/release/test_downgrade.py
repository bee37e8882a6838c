"""The release knows no collections. It must neither serve one as a string nor harm its files."""

import pytest

from tests.persistence.saved_collections import add, differences, dump, fill, ok
from tests.persistence.steps import ALWAYS, saved_files
from tests.release.versions import RELEASED, TODAY, build_of
from tests.support.programs import run

SNAPSHOTS = ("--persistence", "snapshot")


@pytest.mark.parametrize(
    ("flags", "saves", "how"),
    [(SNAPSHOTS, True, "SIGTERM"), (ALWAYS, False, "SIGKILL"), (ALWAYS, True, "SIGKILL")],
)
def test_the_release_refuses_files_with_collections(larderd, flags, saves, how):
    larderd.start_version(TODAY, *flags)
    with larderd.redis() as redis:
        ok(redis, "set", "first", "v")
        ok(redis, "save")
        fill(redis, large=500)
        if saves:
            ok(redis, "save")
        expected = dump(redis)
    larderd.end(how)
    files = saved_files(larderd)

    refused = run(str(build_of(RELEASED) / "bin/larderd"), *larderd.arguments())
    assert refused.returncode == 1
    assert b"has format version 2, and needs a newer Larder" in refused.stderr
    assert saved_files(larderd) == files

    for last_start in ("warm", "disk"):
        larderd.start_version(TODAY, *flags)
        assert larderd.info("last_start") == last_start
        with larderd.redis() as redis:
            assert not differences(dump(redis), expected)
        larderd.end("SIGTERM")
        larderd.segment.unlink()


@pytest.mark.parametrize(("key", "members"), [("k", 1), ("k", 1000), ("k" * 5000, 1)])
def test_the_release_replaces_a_segment_with_a_collection(larderd, key, members):
    larderd.start_version(TODAY, *SNAPSHOTS)
    with larderd.redis() as redis:
        ok(redis, "set", "saved", "v")
        ok(redis, "save")
        add(redis, "hash", key, range(members))
    larderd.end("SIGKILL")

    larderd.start_version(RELEASED, *SNAPSHOTS)
    assert "replacing the segment" in larderd.log() and "stale" in larderd.log()
    with larderd.redis() as redis:
        assert redis("keys", "*") == [b"saved"]


@pytest.mark.parametrize("flags", [SNAPSHOTS, ALWAYS])
@pytest.mark.parametrize("last_start", ["warm", "disk"])
def test_the_release_takes_over_once_the_collections_are_deleted(larderd, flags, last_start):
    larderd.start_version(TODAY, *flags)
    with larderd.redis() as redis:
        ok(redis, "set", "string", "v")
        add(redis, "zset", "large", range(3000))
        ok(redis, "save")
        add(redis, "list", "small", range(3))
        ok(redis, "del", "large", "small")
        ok(redis, "save")
    larderd.end("SIGTERM")
    if last_start == "disk":
        larderd.segment.unlink()

    larderd.start_version(RELEASED, *flags, "--load-stale-snapshot", "false")
    assert larderd.info("last_start") == last_start
    with larderd.redis() as redis:
        assert redis("keys", "*") == [b"string"] and redis("get", "string") == b"v"
