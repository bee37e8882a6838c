"""larder-cli record, hotkeys and advise --live, against a real daemon."""

import json
import signal
from collections import Counter

import pytest

from tests.advise.recording import Background, Recording, is_reporting, parse_log
from tests.support.programs import run, wait_until
from tests.support.redis_front import PONG, encode, is_error, start_front
from tests.support.upstreams import DATABASE, start_near_cache

DONE, USAGE, UNAVAILABLE, REFUSED, INPUT_OUTPUT = 0, 2, 3, 4, 6
ODD_KEY = b'a "b"\\\n\x1b[2J\xff'


@pytest.fixture
def path(scratch):
    return scratch / "traffic.log"


def pipeline(redis, commands):
    for start in range(0, len(commands), 500):
        some = commands[start:start + 500]
        redis.write(b"".join(encode(*words) for words in some))
        for _ in some:
            redis.read()


def test_the_log_has_each_access_of_every_client_once_and_in_order(front, redis, path):
    daemon = front.daemon
    redis("set", "old", "12345")
    with Recording(daemon, path) as recording:
        daemon.cli("get", "old")
        redis("get", ODD_KEY)
        daemon.cli("get", "new")
        redis("set", "new", "v" * 300, "ex", 100)
        daemon.ok("get", "new")
        for peek in ("exists", "ttl", "type"):
            redis(peek, "new")
        daemon.ok("exists", "new")
        redis("eval", "return redis.call('mget', 'old', 'none')", 0)
        redis("select", 3)
        redis("hset", "hash", "field", "v" * 5000)
        daemon.ok("-n", 3, "hget", "hash", "field")
        redis("hlen", "hash")
        redis("expire", "hash", 50)
        redis("del", "hash")
        redis("swapdb", 3, 4)
        redis("flushdb")
        log = recording.log()
    hash_size = log.lines[7][3]
    assert 5000 < hash_size < 7000
    assert [(kind, db, size, key) for _, kind, db, size, _, key in log.lines] == [
        ("hit", 0, 5, b"old"),
        ("miss", 0, 0, ODD_KEY),
        ("miss", 0, 0, b"new"),
        ("set", 0, 300, b"new"),
        ("hit", 0, 300, b"new"),
        ("hit", 0, 5, b"old"),
        ("miss", 0, 0, b"none"),
        ("set", 3, hash_size, b"hash"),
        ("hit", 3, hash_size, b"hash"),
        ("hit", 3, hash_size, b"hash"),
        ("expire", 3, 0, b"hash"),
        ("delete", 3, 0, b"hash"),
        ("swap", 3, 4, b""),
        ("flush", 3, 0, b""),
    ]
    ttls = [line[4] for line in log.lines]
    assert ttls[0] is None and 60_000 < ttls[4] < 101_000 and 20_000 < ttls[10] < 51_000
    assert (log.totals["reads"], log.totals["misses"], log.totals["lost"]) == (8, 3, 0)
    assert log.totals["hit-bytes"] == 310 + 2 * hash_size and log.totals["used-memory"] > 0
    assert not is_reporting(daemon)
    assert b"8 reads in" in run("larder-cli", "advise", path, "--sizes", "1mb").stdout


def test_long_keys_stay_apart_and_keep_their_weight(front, redis, path):
    with Recording(front.daemon, path) as recording:
        for end in "ab":
            redis("set", "k" * 999 + end, "v")
            front.daemon.ok("get", "k" * 999 + end)
        lines = recording.log().lines
    assert {size + len(key) for _, _, _, size, _, key in lines} == {1001}
    assert sorted(Counter(line[5] for line in lines).values()) == [2, 2]


def test_a_sample_has_all_accesses_of_its_keys_in_one_database(front, redis, path):
    with Recording(front.daemon, path, "--sample", "1/10", before=("-n", 0)) as recording:
        redis("mget", *range(3000))
        front.daemon.cli("mget", *range(3000))
        front.daemon.cli("-n", 1, "mget", *range(3000))
        log = recording.log()
    counts = Counter(log.accesses())
    assert 200 < len(counts) < 400 and set(counts.values()) == {2}
    assert (log.heading["one-in"], log.heading["database"]) == ("10", "0")
    assert log.totals["reads"] == 6000


@pytest.mark.parametrize("mode", ["strings", "transparent"])
def test_a_near_cache_reports_a_fetch_as_one_miss(start_daemon, scratch, server, path, mode):
    keys = {"mode": mode} if mode == "transparent" else {}
    front = start_near_cache(start_daemon, scratch, server.url, max_stale="20s", **keys)
    server.ok("mset", "short", "v", "long", "v" * 200_000)
    with Recording(front.daemon, path) as recording, front.connect() as redis:
        redis("select", DATABASE)
        for key in ("short", "short", "long", "none"):
            front.daemon.cli("-n", DATABASE, "get", key)
        redis("get", "short")
        if keys:
            redis("hget", "hash", "field")
        accesses = recording.log().accesses()
    assert [kind for kind, key in accesses if key == b"short"] == ["miss", "set", "hit", "hit"]
    reads = Counter(key for kind, key in accesses if kind in ("hit", "miss"))
    assert (reads[b"long"], reads[b"none"], reads[b"hash"]) == (1, 1, len(keys))


def test_a_second_recorder_is_refused_until_the_first_is_killed(daemon, path):
    with Recording(daemon, path) as first:
        second = daemon.cli("hotkeys")
        assert second.returncode == REFUSED and b"another record" in second.stderr
        assert daemon.cli("call", "record", "stop").returncode == REFUSED
        assert is_reporting(daemon)
        first.process.kill()
        wait_until(lambda: not is_reporting(daemon), "reporting to end")
    assert not path.exists()
    assert daemon.ok("record", "--for", "10ms", path).startswith(b"recorded 0 accesses")


def test_a_stopped_recorder_loses_its_recording(daemon, path):
    with Recording(daemon, path) as recording:
        recording.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: not is_reporting(daemon), "reporting to end")
        recording.process.send_signal(signal.SIGCONT)
        status, _, messages = recording.wait()
    assert status == UNAVAILABLE and "cut short" in messages
    assert parse_log(path.read_bytes()).totals["cut-short"] == 1


def test_a_killed_daemon_leaves_a_log_that_says_so(daemon, path):
    with Recording(daemon, path) as recording:
        daemon.kill()
        daemon.start()
        assert not is_reporting(daemon)
        status, _, messages = recording.wait()
    assert status == UNAVAILABLE and "cut short" in messages
    assert parse_log(path.read_bytes()).totals["cut-short"] == 1


def test_a_full_disk_ends_the_recording(front, redis):
    with Background(front.daemon, "record", "--for", "5m", "/dev/full") as recording:
        redis("mget", *range(1000))
        status, _, messages = recording.wait()
    assert status == INPUT_OUTPUT and "No space left" in messages
    wait_until(lambda: not is_reporting(front.daemon), "reporting to end")


def test_the_log_says_when_clients_were_refused(start_daemon, scratch, path):
    front = start_front(start_daemon, scratch, "--maxclients", 2)
    with Recording(front.daemon, path) as recording, front.connect() as redis:
        assert redis("ping") == PONG
        assert front.daemon.cli("ping").returncode == UNAVAILABLE
        assert "Raise maxclients" in recording.finish()[1]
    assert parse_log(path.read_bytes()).totals["refused-clients"] == 1


def test_only_the_socket_that_writes_can_start_one(start_daemon, scratch):
    front = start_front(start_daemon, scratch, "--readonly-socket", scratch / "ro.sock")
    done = run("larder-cli", "--socket", scratch / "ro.sock", "hotkeys")
    assert done.returncode == UNAVAILABLE and b"read-only" in done.stderr
    with front.connect() as redis:
        assert is_error(redis("record", "start", 1), "for larder-cli")
    with Recording(front.daemon, scratch / "log") as recording:
        run("larder-cli", "--socket", scratch / "ro.sock", "get", "k")
        assert recording.log().accesses() == [("miss", b"k")]


@pytest.mark.parametrize(
    "words, message",
    [
        (["record"], "file is missing"),
        (["record", "--for", "soon", "log"], "is not a duration"),
        (["record", "--sample", "10", "log"], "such as 1/100"),
        (["record", "--sample", "1/0", "log"], "such as 1/100"),
        (["record", "log", "more"], 'unexpected "more"'),
        (["advise", "log", "--sample", "1/2"], "needs --live"),
        (["advise", "--live", "5m", "--sizes", "1"], "1mb to 60gb"),
        (["advise", "--live", "5m", "log"], "name one trace"),
    ],
)
def test_a_slip_is_explained_before_anything_is_recorded(scratch, words, message):
    done = run("larder-cli", "--socket", scratch / "none", *words, cwd=scratch)
    assert done.returncode == USAGE and message in done.stderr.decode()


@pytest.mark.parametrize("as_json", [False, True])
def test_hotkeys_ranks_keys_and_escapes_them(front, redis, as_json):
    redis("set", "warm", "12345")
    flags = ["--json"] * as_json
    with Background(front.daemon, "hotkeys", "--for", "5m", "--limit", 2, *flags) as hotkeys:
        redis("mget", *[ODD_KEY] * 6, "cold")
        front.daemon.ok("mget", *["warm"] * 3)
        out, messages = hotkeys.finish()
    rows = out.decode("ascii").splitlines()
    assert messages == "" and b"\x1b" not in out
    if as_json:
        first, second = map(json.loads, rows)
        assert (first["reads"], first["misses"], "key_base64" in first) == (6, 6, True)
        counts = dict(reads=3, share=0.3, misses=0, writes=0, bytes=5)
        assert second == dict(key="warm", database=0, **counts)
    else:
        assert [row.split()[0] for row in rows] == ["READS", "6", "3"]
        assert rows[2].endswith(' "warm"')


def test_live_advice_marks_a_databases_own_limit(start_daemon, scratch):
    (scratch / "larder.toml").write_text(
        'maxmemory = "16mb"\n[[database]]\nnumber = 1\nmaxmemory = "3mb"\n'
        'maxmemory-policy = "allkeys-lfu"\n'
    )
    front = start_front(start_daemon, scratch, "--config", scratch / "larder.toml")
    words = ("-n", 1, "advise", "--live", "5m", "--sizes", "1mb", "--svg", scratch / "plot.svg")
    with Background(front.daemon, *words) as advise, front.connect() as redis:
        redis("select", 1)
        pipeline(redis, [step for n in range(100) for step in (("get", n), ("set", n, "v"))])
        redis("mget", *[*range(100)] * 3)
        report = advise.finish()[0].decode()
    assert "Present setting: 3mb allkeys-lfu. The real cache missed 25.00%" in report
    assert report.endswith("Recommended: --maxmemory 1mb --maxmemory-policy allkeys-lru "
                           "(25.00% misses)\n")
    plot = (scratch / "plot.svg").read_text()
    assert ">present: 3mb allkeys-lfu<" in plot and ">recommended: 1mb allkeys-lru<" in plot
