"""Today's programs open what the released ones stored, with every key, value and deadline."""

import base64
import json
import random
from collections import defaultdict

import pytest

from tests.persistence.steps import ALWAYS, journals, kept_files, now_ms, saved_files, sleep_past
from tests.release.versions import RELEASED, TODAY
from tests.support.redis_front import OK, is_error

YEAR_2100_MS = 4_102_444_800_000
NO_FILES = ("--persistence", "none")
SNAPSHOTS = ("--persistence", "snapshot")


class Writer:
    """Changes a daemon's keys, and keeps its own account of what they should then be."""

    def __init__(self, redis):
        self.redis = redis
        self.databases = defaultdict(dict)
        self.random = random.Random(1)

    def expected(self):
        """Maps a database and a key to a value and a deadline, which is None without a TTL."""
        return {(db, key): keys[key] for db, keys in self.databases.items() for key in keys}

    def send(self, db, *words):
        assert self.redis("select", db) == OK
        reply = self.redis(*words)
        assert not is_error(reply), reply

    def set(self, db, key, value, deadline=None):
        self.send(db, "set", key, value, *(("pxat", deadline) if deadline else ()))
        self.databases[db][key] = (value, deadline)

    def set_many(self, db, prefix, count):
        pairs = {b"%b:%d" % (prefix, i): self.random.randbytes(i % 300) for i in range(count)}
        self.send(db, "mset", *(word for pair in pairs.items() for word in pair))
        self.databases[db].update((key, (value, None)) for key, value in pairs.items())

    def set_deadline(self, db, key, deadline):
        self.send(db, *(("pexpireat", key, deadline) if deadline else ("persist", key)))
        self.databases[db][key] = (self.databases[db][key][0], deadline)

    def delete(self, db, key):
        self.send(db, "del", key)
        del self.databases[db][key]

    def clear(self, db):
        self.send(db, "flushdb")
        self.databases[db].clear()

    def swap(self, one, other):
        self.send(0, "swapdb", one, other)
        self.databases[one], self.databases[other] = self.databases[other], self.databases[one]

    def fill(self):
        # These are enough to split the table, and to give a snapshot more than one frame.
        self.set_many(0, b"many", 6000)
        for db in (0, 1, 7, 15):
            self.set(db, b"text", f'"café" \\ \n in {db}'.encode(), YEAR_2100_MS + db)
            self.set(db, b"empty", b"")
            self.set(db, b"", b"the empty key")
            self.set(db, bytes(range(256)), self.random.randbytes(50), YEAR_2100_MS - db)
            self.set(db, b"k" * 65536, b"the longest key")
            # With a key of 9 bytes, the first of these is the largest that is not chained.
            for size in (4071, 4072, 100_000):
                self.set(db, b"%9d" % size, self.random.randbytes(size), YEAR_2100_MS + size)
        self.swap(0, 3)
        self.set(0, b"after the swap", b"0")

    def change(self):
        """Makes every kind of journal record, on both sides of a second swap."""
        self.set(3, b"text", b"overwritten")
        self.delete(3, b"many:17")
        self.set_deadline(1, b"empty", YEAR_2100_MS)
        self.set_deadline(1, b"text", None)
        self.clear(7)
        self.set(7, b"after the clear", self.random.randbytes(70_000), YEAR_2100_MS)
        self.swap(3, 15)
        self.set_many(15, b"more", 100)
        self.delete(3, bytes(range(256)))

    def set_short_lived(self):
        """The key is no part of the account. Returns its deadline."""
        deadline = now_ms() + 200
        self.send(1, "set", "short-lived", "v", "pxat", deadline)
        return deadline


def served(larderd):
    """What the daemon itself finds."""
    found = {}
    with larderd.redis() as redis:
        for db in range(16):
            assert redis("select", db) == OK
            for key in redis("keys", "*"):
                redis.send("get", key)
                redis.send("pexpiretime", key)
                value, deadline = redis.read(), redis.read()
                found[db, key] = (value, None if deadline == -1 else deadline)
    return found


def exported(larderd):
    """What larder-cli finds, which reads each value from the segment."""

    def field(line, name):
        return line[name].encode() if name in line else base64.b64decode(line[f"{name}_base64"])

    return {
        (line["db"], field(line, "key")): (field(line, "value"), line["deadline_ms"])
        for line in map(json.loads, larderd.ok("export").splitlines())
    }


def assert_holds(larderd, expected):
    for read in (exported, served):
        found = read(larderd)
        # Comparing the whole of both would bury the difference in megabytes of output.
        wrong = [name for name in found | expected if found.get(name) != expected.get(name)]
        assert not wrong[:5], f"{len(wrong)} keys differ as {read.__name__}"


def write_with_the_release(larderd, flags, between=lambda: None):
    """Returns what is stored, and the deadline of one more key that is about to expire."""
    larderd.start_version(RELEASED, *flags)
    with larderd.redis() as redis:
        writer = Writer(redis)
        writer.fill()
        between()
        writer.change()
        return writer.expected(), writer.set_short_lived()


def assert_opens(larderd, flags, last_start, expected, deadline):
    sleep_past(deadline)
    larderd.start_version(TODAY, *flags)
    assert larderd.info("last_start") == last_start, larderd.log()
    assert_holds(larderd, expected)


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_segment(larderd, how):
    stored = write_with_the_release(larderd, NO_FILES)
    larderd.end(how)
    assert not saved_files(larderd)
    assert_opens(larderd, NO_FILES, "warm", *stored)


def test_snapshot(larderd):
    stored = write_with_the_release(larderd, SNAPSHOTS)
    larderd.end("SIGTERM")
    larderd.segment.unlink()
    assert list(saved_files(larderd)) == ["snapshot"]
    assert_opens(larderd, SNAPSHOTS, "disk", *stored)


def test_snapshot_and_journal(larderd):
    saved = {}

    def save():
        larderd.ok("save")
        saved.update(saved_files(larderd))

    stored = write_with_the_release(larderd, ALWAYS, between=save)
    larderd.end("SIGKILL")
    larderd.segment.unlink()
    # The snapshot has not been replaced, so the later changes are in the journal alone.
    assert journals(larderd) and saved_files(larderd)["snapshot"] == saved["snapshot"]
    assert_opens(larderd, ALWAYS, "disk", *stored)


@pytest.mark.parametrize("mode", ["snapshot", "journal"])
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
@pytest.mark.parametrize(("writer", "reader"), [(RELEASED, TODAY), (TODAY, RELEASED)])
def test_files_that_hold_the_last_write_are_not_stale(larderd, mode, how, writer, reader):
    flags = ("--persistence", mode, "--appendfsync", "always", "--load-stale-snapshot", "false")
    if (writer, mode, how) == (TODAY, "snapshot", "SIGKILL"):
        flags = flags[:-2]  # the release knows nothing of the mark that says so
    larderd.start_version(writer, *flags)
    with larderd.redis() as redis:
        account = Writer(redis)
        account.fill()
        larderd.ok("save")
        if mode == "journal":
            account.change()
    larderd.end(how)
    larderd.segment.unlink()
    larderd.start_version(reader, *flags)
    assert_holds(larderd, account.expected())


def test_a_journal_is_not_stale_after_a_downgrade_and_the_way_back(larderd):
    flags = (*ALWAYS, "--load-stale-snapshot", "false")
    for version in (TODAY, RELEASED):
        larderd.start_version(version, *flags)
        larderd.ok("set", version, "v")
        larderd.ok("save")
        larderd.end("SIGKILL")
    larderd.segment.unlink()
    larderd.start_version(TODAY, *flags)
    assert int(larderd.ok("dbsize")) == 2


def test_a_backup_beside_the_releases_segment_is_kept(larderd):
    larderd.start_version(RELEASED, *SNAPSHOTS)
    larderd.ok("save")
    backup = saved_files(larderd)["snapshot"]
    larderd.ok("set", "k", "v")
    larderd.end("SIGTERM")
    (larderd.dir / "snapshot").write_bytes(backup)
    larderd.start_version(TODAY, *SNAPSHOTS)
    larderd.end("SIGTERM")
    assert [path.read_bytes() for path in kept_files(larderd)] == [backup]


def test_export(larderd, scratch):
    expected, deadline = write_with_the_release(larderd, NO_FILES)
    larderd.ok("export", scratch / "keys.jsonl")
    larderd.end("SIGTERM")
    larderd.segment.unlink()
    assert_opens(larderd, NO_FILES, "empty", {}, deadline)
    larderd.ok("import", scratch / "keys.jsonl")
    assert_holds(larderd, expected)
