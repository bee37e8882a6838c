"""larder-cli's commands for files: export, import, save and verify."""

import base64
import json
import random
import re
import resource
import shutil
import signal
import time

import pytest

from tests.support.programs import LONG_PATIENCE, run, wait_until
from tests.support.redis_front import free_port
from tests.support.upstreams import DATABASE, Server, start_near_cache

DONE, USAGE, UNAVAILABLE, REFUSED, INPUT_OUTPUT, BAD_FILE = 0, 2, 3, 4, 6, 7
YEAR_2100_MS = 4102444800123
GOOD = b'{"key":"a","value":"1"}\n'


def lines_of(*entries):
    return b"".join(json.dumps(entry).encode() + b"\n" for entry in entries)


def exported(cli, *options):
    result = cli(*options, "export")
    assert (result.returncode, result.stderr) == (DONE, b"")
    entries = map(json.loads, result.stdout.splitlines())
    return sorted(entries, key=lambda entry: (entry["db"], entry.get("key", "")))


def entry(db, key, value, deadline_ms=None):
    return {"db": db, "key": key, "value": value, "deadline_ms": deadline_ms}


def test_text_stays_readable_and_other_bytes_are_base64(cli):
    cli("set", "café", 'a "b"\n', "pxat", YEAR_2100_MS)
    cli("-n", 15, "-x", "set", b"\xff", stdin=b"\0")
    assert cli("export").stdout.decode().splitlines() == [
        r'{"db":0,"key":"café","value":"a \"b\"\n","deadline_ms":4102444800123}',
        '{"db":15,"key_base64":"/w==","value_base64":"AA==","deadline_ms":null}',
    ]


def test_many_keys_round_trip(cli, start_daemon):
    entries = [entry(0, "", "")]
    entries += [entry(i // 1500, f"{i:05}", "é" * (i % 50), YEAR_2100_MS + i) for i in range(5000)]
    assert cli("import", stdin=lines_of(*entries)).stdout.startswith(b"imported 5001 keys,")
    other = start_daemon().cli
    assert other("import", "-", stdin=cli("export").stdout).returncode == DONE
    assert exported(other) == entries


@pytest.mark.parametrize("value", [bytes(range(256)), b"\xed\xa0\x80", b"\xc0\x80", b"caf\xc3"])
def test_bytes_round_trip(cli, value):
    cli("-x", "set", "k", stdin=value)
    assert base64.b64decode(exported(cli)[0]["value_base64"]) == value
    cli("-n", 1, "import", stdin=cli("export").stdout)
    assert cli("-n", 1, "get", "k").stdout == value


def test_the_largest_value_round_trips(start_daemon, scratch, shm_scratch):
    if shutil.disk_usage(shm_scratch).free < 512 << 20:
        pytest.skip("needs 512 MiB in /dev/shm")
    cli = start_daemon("--maxmemory", "300mb", "--persistence", "none").cli
    value = random.Random(1).randbytes(64 << 20)
    cli("-x", "set", "k", stdin=value)
    assert cli("export", scratch / "all", timeout=LONG_PATIENCE).stdout == b"exported 1 key\n"
    cli("flushall")
    assert cli("import", scratch / "all", timeout=LONG_PATIENCE).returncode == DONE
    is_same = cli("get", "k").stdout == value  # apart, or a failure would print it
    assert is_same


def test_n_picks_one_database_and_never_merges_two(cli, scratch):
    entries = [entry(1, "k", "one"), entry(2, "k", "two")]
    cli("import", stdin=lines_of(*entries))
    assert exported(cli, "-n", 0) == []
    assert exported(cli, "-n", 2) == entries[1:]
    cli("export", scratch / "all")
    assert b"line 2: -n would merge" in cli("-n", 3, "import", scratch / "all").stderr
    assert exported(cli) == entries


def test_takes_what_people_write(cli):
    typed = (
        b'\xef\xbb\xbf\r\n{ "Key": "price", "VALUE": 1.50 }\r\n  \r\n'
        b'{"key": 7, "value": 123456789012345678901234567890, "ttl": null}\r\n'
        b'{"key": "price", "value": "old", "deadline_ms": 1000000000000.0}\r\n'
        b'{"db": "1", "key": "s", "value_base64": "aGk", "ttl": 600}\r\n'
        b'{"db": 1.0, "key": "t", "value": -5, "ttl_ms": 600000}'
    )
    before = time.time() * 1000
    assert cli("import", stdin=typed).stdout == b"imported 4 keys, skipped 1 expired\n"
    found = exported(cli)
    assert found[:2] == [entry(0, "7", "123456789012345678901234567890"), entry(0, "price", "1.50")]
    assert [each["value"] for each in found[2:]] == ["hi", "-5"]
    for each in found[2:]:
        assert before - 1 <= each["deadline_ms"] - 600_000 <= time.time() * 1000


BAD_LINES = [
    (b'{"key":"k","value":"v","expires\\u001b":5}', b'unknown field "expires\\x1b"'),
    (b'{"key":"k","value":"v",}', b"bad JSON at column 24"),
    (b'{"key":"k","value":"v"} {}', b"bad JSON"),
    (b'{"key":"k","value":"v"}\r{"key":"j","value":"v"}', b"not CR alone"),
    (b'{"key":"k","value":"caf\xe9"}', b"UTF-8"),
    (b'{"key":"k","value":"v"}\0more', b"NUL"),
    (b'[{"key":"k","value":"v"}]', b"one object"),
    (b'{"key":"k"}', b'"value" is missing'),
    (b'{"key":"k","value":{}}', b'"value" must be a string'),
    (b'{"key":"k","value":"v","key":"j"}', b"twice"),
    (b'{"key":"k","value":"v","value_base64":""}', b"only one"),
    (b'{"key":"k","value_base64":"aGk=aGk="}', b"not base64"),
    (b'{"key":"k","value":"v","db":16}', b"0 to 15"),
    (b'{"key":"k","value":"v","ttl":0}', b"above zero"),
    (b'{"key":"k","value":"v","ttl":"5m"}', b"number of seconds"),
    (b'{"key":"k","value":"v","ttl":1,"ttl_ms":1}', b"only one"),
    (b'{"key":"k","value":"v","deadline_ms":4102444800}', b"milliseconds"),
    (b'{"value":"v","key":"%s"}' % (b"k" * 65537), b"over the limit"),
]


def test_a_mistake_in_a_file_changes_nothing(cli, scratch):
    for line, cause in BAD_LINES:
        (scratch / "in").write_bytes(GOOD + b"\n" + line + b"\n")
        result = cli("import", scratch / "in")
        assert result.returncode == BAD_FILE, cause
        assert b"line 3: " in result.stderr and cause in result.stderr
        assert result.stderr.endswith(b"nothing was imported\n")
    assert exported(cli) == []


def test_a_mistake_in_a_pipe_says_what_came_before(cli):
    result = cli("import", stdin=GOOD + b"oops\n" + lines_of(entry(0, "b", "2")))
    assert result.returncode == BAD_FILE
    assert b"line 2: " in result.stderr and b"up to line 1: imported 1 key," in result.stderr
    assert exported(cli) == [entry(0, "a", "1")]


def test_a_refusal_says_what_came_before(cli):
    result = cli("import", stdin=GOOD + lines_of(entry(0, "b", "x" * (17 << 20))) + GOOD)
    assert result.returncode == REFUSED
    assert b"lines 2 to 2 were not stored" in result.stderr
    assert b"up to line 1: imported 1 key," in result.stderr
    assert exported(cli) == [entry(0, "a", "1")]


@pytest.mark.parametrize(
    "handler, status", [(signal.SIG_IGN, INPUT_OUTPUT), (signal.SIG_DFL, -signal.SIGXFSZ)]
)
def test_an_unfinished_export_leaves_the_old_file(cli, tmp_path, handler, status):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    for key in "abcde":
        cli("-x", "set", key, stdin=b"x" * (1 << 20))
    (tmp_path / "out").write_bytes(GOOD)
    assert cli("export", tmp_path / "out", preexec_fn=limit_file_size).returncode == status
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [GOOD]


def test_export_keeps_a_link_and_permissions(cli, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    cli("export", "file", cwd=tmp_path)
    assert file.stat().st_mode & 0o777 == 0o600
    file.chmod(0o640)
    link.symlink_to(file)
    cli("set", "a", "1")
    cli("export", link)
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert json.loads(file.read_bytes()) == entry(0, "a", "1")


def test_files_that_cannot_be_used(cli, scratch):
    assert cli("export", "--all", cwd=scratch).returncode == USAGE
    for command in ("export", "import"):
        assert cli(command, scratch / "no" / "file").returncode == INPUT_OUTPUT
        assert cli(command, scratch).returncode == INPUT_OUTPUT


@pytest.fixture
def near(start_daemon, scratch, server):
    """A daemon with a copy of the upstream's "shared", and a key in the database on each side."""
    server("mset", "shared", "new", "unread", "1")
    daemon = start_near_cache(start_daemon, scratch, server.url, max_stale="2s").daemon
    assert daemon.ok("-n", DATABASE, "get", "shared") == b"new"
    for database in (DATABASE - 1, DATABASE + 1):
        daemon.ok("-n", database, "set", "own", "1")
    return daemon


def check_that_only_own_keys_are_exported(daemon, file):
    own = [entry(DATABASE - 1, "own", "1"), entry(DATABASE + 1, "own", "1")]
    piped, filed = daemon.cli("export"), daemon.cli("export", file)
    for result, lines in ((piped, piped.stdout), (filed, file.read_bytes())):
        assert result.returncode == DONE
        assert list(map(json.loads, lines.splitlines())) == own
        assert b"has an upstream (%d); name one with -n" % DATABASE in result.stderr


def test_copies_from_an_upstream_are_exported_only_by_name(near, scratch):
    check_that_only_own_keys_are_exported(near, scratch / "all")
    assert exported(near.cli, "-n", DATABASE) == [entry(DATABASE, "shared", "new")]


def test_an_upstream_is_imported_to_only_by_name(near, server, scratch):
    old = lines_of(entry(DATABASE, "shared", "old"))
    (scratch / "in").write_bytes(GOOD + old)
    for result in (near.cli("import", stdin=old), near.cli("import", scratch / "in")):
        assert result.returncode == BAD_FILE and b"alone with -n %d" % DATABASE in result.stderr
    assert server("get", "shared") == b"new" and near.ok("keys", "*") == b"own\n"

    near.ok("-n", DATABASE, "import", stdin=old)
    assert server("get", "shared") == b"old"


def test_import_to_a_cluster_takes_keys_of_several_slots(start_daemon, scratch):
    with Server(scratch, "--cluster-enabled", "yes", "--cluster-port", free_port()) as node:
        node("cluster", "addslots", *range(16384))
        wait_until(lambda: b"cluster_state:ok" in node("cluster", "info"), "the cluster")
        daemon = start_near_cache(start_daemon, scratch, node.url, max_stale="10s").daemon
        daemon.ok("-n", DATABASE, "import", stdin=GOOD + lines_of(entry(0, "b", "2")))
        assert [node("get", key) for key in "ab"] == [b"1", b"2"]


def test_an_unavailable_upstream_is_shown_and_stops_only_its_own_transfers(near, server, scratch):
    def sample():
        return json.loads(near.ok("top", "--json", "--count", 1, "--interval", "0.05"))

    assert "unavailable_databases" not in sample()
    server.kill()
    wait_until(lambda: near.cli("-n", DATABASE, "get", "shared").returncode == UNAVAILABLE)
    assert sample()["unavailable_databases"] == [DATABASE]

    file = scratch / "all"
    check_that_only_own_keys_are_exported(near, file)
    before = file.read_bytes()
    assert near.cli("-n", DATABASE, "export", file).returncode == UNAVAILABLE
    assert file.read_bytes() == before
    assert near.cli("-n", DATABASE, "import", stdin=GOOD).returncode == UNAVAILABLE


def test_save_then_verify(start_daemon):
    daemon = start_daemon("--persistence", "snapshot")
    daemon.cli("mset", "a", "1", "b", "2")
    assert daemon.cli("save").stdout == b"OK\n"
    daemon.kill()
    (file,) = daemon.dir.glob("snapshot*")
    result = run("larder-cli", "verify", file)
    assert result.returncode == DONE
    assert re.fullmatch(rb"kind:snapshot\nversion:1\ncreated:20\S+Z\nkeys:2\n", result.stdout)

    good = file.read_bytes()
    for content, fault in [
        (good[:-1] + bytes([good[-1] ^ 1]), b"fails its checksum"),
        (good[:-1], b"is damaged"),
        (good[:8] + b"\x63" + good[9:], b"format version 99"),
        (GOOD, b"does not begin as"),
    ]:
        file.write_bytes(content)
        result = run("larder-cli", "verify", file)
        assert result.returncode == BAD_FILE and fault in result.stderr


def test_a_torn_journal_is_reported_but_passes(start_daemon):
    daemon = start_daemon("--persistence", "journal", "--appendfsync", "always")
    daemon.cli("save")
    for key in "ab":
        daemon.cli("set", key, "1")
    daemon.kill()
    file = max(daemon.dir.glob("journal-*"))
    whole = run("larder-cli", "verify", file)
    assert whole.stdout.startswith(b"kind:journal\n") and whole.stderr == b""
    assert whole.stdout.endswith(b"records:2\n")
    file.write_bytes(file.read_bytes()[:-1])
    torn = run("larder-cli", "verify", file)
    assert torn.returncode == DONE and b"torn tail" in torn.stderr
    assert torn.stdout.endswith(b"records:1\n")
