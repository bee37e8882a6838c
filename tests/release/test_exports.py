"""Export files pass between the versions, or are refused."""

from tests.release.versions import RELEASED, TODAY, build_of


def test_the_released_import_refuses_every_line_of_a_collection(larderd):
    larderd.start_version(TODAY)
    larderd.ok("hset", "hash", "f", "v")
    larderd.ok("rpush", "list", *range(1500))
    lines = larderd.ok("export").splitlines()
    assert len(lines) == 3
    larderd.ok("flushall")
    larderd.cli_program = str(build_of(RELEASED) / "bin/larder-cli")
    for line in lines:
        refused = larderd.cli("import", stdin=line)
        assert refused.returncode == 7 and b'unknown field "type"' in refused.stderr
    assert larderd.ok("dbsize") == b"0\n"


def test_strings_are_exported_and_imported_as_in_the_release(larderd):
    larderd.start_version(RELEASED)
    larderd.ok("set", "text", "é", "ex", 600)
    larderd.ok("-x", "set", b"\xff", stdin=b"\0")
    lines = larderd.ok("export")
    larderd.cli_program = "larder-cli"
    larderd.ok("flushall")
    assert larderd.ok("import", stdin=lines).startswith(b"imported 2 keys")
    assert sorted(larderd.ok("export").splitlines()) == sorted(lines.splitlines())
