"""[[database]] tables in a real larderd: start, --check, reload, CONFIG SET, info and top."""

import json
import signal

import pytest

from tests.support.programs import Daemon, run, wait_until
from tests.support.redis_front import OK, is_error, start_front

MIB = 1 << 20
TOP = 'maxmemory = "8mb"\nmaxmemory-policy = "allkeys-lru"\n'


def table(number, size, policy=None):
    text = f'[[database]]\nnumber = {number}\nmaxmemory = "{size}"\n'
    return text + (f'maxmemory-policy = "{policy}"\n' if policy else "")


@pytest.fixture
def file(scratch):
    path = scratch / "larder.toml"
    path.write_text(TOP + table(1, "1mb", "noeviction") + table(2, "2mb"))
    return path


@pytest.fixture
def front(start_daemon, scratch, file):
    return start_front(start_daemon, scratch, "--config", file)


def info(daemon):
    return json.loads(daemon.ok("info", "--json"))


def limits(daemon):
    fields = info(daemon)
    tables = {name: each for name, each in fields.items() if name.startswith("limit_")}
    found = {name: (each["maxmemory"], each["maxmemory_policy"]) for name, each in tables.items()}
    return found, fields.get("shared_maxmemory")


def reload(daemon, file, text):
    """What the daemon logs of it."""
    start = len(daemon.log())
    file.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: " settings" in daemon.log()[start:], "the reload")
    return daemon.log()[start:]


def test_check_prints_the_tables_and_what_is_left(file, scratch, shm_scratch):
    result = run("larderd", "--config", file, *Daemon(scratch, shm_scratch).arguments(), "--check")
    assert result.stdout.decode().splitlines()[-3:] == [
        f"database number=1 maxmemory={MIB} maxmemory-policy=noeviction",
        f"database number=2 maxmemory={2 * MIB} maxmemory-policy=allkeys-lru",
        f"shared-maxmemory {13 * MIB}",  # of the flag's 16mb
    ]


@pytest.mark.parametrize("check", [[], ["--check"]])
@pytest.mark.parametrize(
    "text, cause",
    [
        (TOP + table(1, "4mb") + table(2, "4mb"), "add up to 8mb"),
        (table(1, "256mb"), "(it is not set)"),
        ("maxmemory = 0\n" + table(1, "60gb"), "(it is 0, for all that fits)"),
        (TOP + table(1, "1mb", "allkeys-lfu"), "allkeys-lru and database 1's allkeys-lfu"),
    ],
)
def test_tables_that_cannot_hold_stop_the_start(file, scratch, shm_scratch, check, text, cause):
    file.write_text(text)
    files = Daemon(scratch, shm_scratch)
    files.flags = ["--config", str(file)]
    result = run("larderd", *files.arguments(), *check)
    assert (result.returncode, result.stdout) == (1, b"")
    assert cause in result.stderr.decode()
    assert not files.segment.exists() and not files.socket.exists()


def test_a_reload_adds_changes_and_removes_tables(front, file):
    daemon = front.daemon
    log = reload(daemon, file, TOP + table(2, "3mb") + table(5, "1mb", "volatile-lru"))
    assert limits(daemon) == (
        {"limit_db2": (3 * MIB, "allkeys-lru"), "limit_db5": (MIB, "volatile-lru")},
        4 * MIB,
    )
    changes = [each for name, each in info(daemon).items() if name.startswith("changed_setting")]
    assert [tuple(each.values()) for each in changes] == [
        ("db1.maxmemory", str(MIB), "none"),
        ("db1.maxmemory-policy", "noeviction", "none"),
        ("db2.maxmemory", str(2 * MIB), str(3 * MIB)),
        ("db5.maxmemory", "none", str(MIB)),
        ("db5.maxmemory-policy", "none", "volatile-lru"),
    ]
    assert 'db5.maxmemory-policy is now "volatile-lru"' in log

    reload(daemon, file, TOP)
    assert not [name for name in info(daemon) if name.startswith(("limit_", "shared_"))]
    assert b"limits" not in daemon.ok("top", "--json", "--count", 1, "--interval", "0.05")


def test_a_refused_change_changes_nothing(front, file):
    daemon = front.daemon
    reload(daemon, file, TOP + table(1, "4mb", "volatile-lru"))
    before = limits(daemon)
    assert "add up to 8mb" in reload(daemon, file, "hz = 33\n" + TOP + table(1, "8mb"))
    assert "cannot run together" in reload(daemon, file, TOP + table(1, "1mb", "allkeys-lrm"))
    assert b"larder_last_reload_successful 0\n" in daemon.ok("metrics")
    with front.connect() as client:
        assert is_error(client("config", "set", "hz", 33, "maxmemory", "4mb"), "add up to 4mb")
        reply = client("config", "set", "maxmemory-policy", "allkeys-s3fifo")
        assert is_error(reply, "allkeys-s3fifo and database 1's volatile-lru")
        assert limits(daemon) == before and client.info()["hz"] == "10"

        # The file fits by itself, but not the maxmemory that is in force.
        assert client("config", "set", "maxmemory", "5mb") == OK
        assert "maxmemory is 5mb" in reload(daemon, file, TOP + table(1, "6mb"))
    reload(daemon, file, TOP)
    assert b"larder_last_reload_successful 1\n" in daemon.ok("metrics")


def test_config_set_changes_an_inherited_policy(front):
    front.daemon.ok("config", "set", "maxmemory-policy", "allkeys-lfu")
    assert limits(front.daemon) == (
        {"limit_db1": (MIB, "noeviction"), "limit_db2": (2 * MIB, "allkeys-lfu")},
        5 * MIB,
    )


def test_info_top_and_the_metrics_count_for_each_limit(front):
    with front.connect() as client:
        stored = {}
        for database in (1, 2, 3):
            client("select", database)
            stored[database] = sum(client("set", n, bytes(100_000)) == OK for n in range(70))
    fields = info(front.daemon)
    one, two = fields["limit_db1"], fields["limit_db2"]
    assert (one["keys"], one["evicted_keys"]) == (stored[1], 0)
    assert one["refused_writes"] == 70 - stored[1] > 0
    assert two["evicted_keys"] == 70 - two["keys"] > 0 == two["refused_writes"]
    assert fields["shared_evicted_keys"] == 70 - fields["shared_keys"] > 0
    assert MIB / 2 < one["used_memory"] <= MIB < two["used_memory"] <= 2 * MIB
    assert fields["db1"].keys() == {"keys", "expires", "avg_ttl"}

    sample = json.loads(front.daemon.ok("top", "--json", "--count", 1, "--interval", "0.05"))
    assert [(each["database"], each["used_memory"]) for each in sample["limits"]] == [
        (1, one["used_memory"]),
        (2, two["used_memory"]),
        (None, fields["shared_used_memory"]),
    ]
    assert sample["keys"] == sum(each["keys"] for each in sample["limits"])
    assert {
        f'larder_database_refused_writes_total{{database="1"}} {one["refused_writes"]}',
        f'larder_database_evicted_keys_total{{database="2"}} {two["evicted_keys"]}',
        f'larder_limit_used_bytes{{database="1"}} {one["used_memory"]}',
        f'larder_limit_max_bytes{{database="shared"}} {5 * MIB}',
        'larder_limit_info{database="1",policy="noeviction"} 1',
    } <= set(front.daemon.ok("metrics").decode().splitlines())


def test_the_warning_about_copies_goes_by_the_databases_own_policy(start_daemon, file, server):
    upstream = f'[[upstream]]\ndatabase = 1\nurl = "{server.url}"\n'
    file.write_text('maxmemory = "8mb"\n' + table(1, "1mb", "allkeys-lru") + upstream)
    daemon = start_daemon("--config", file)
    assert "for good" not in daemon.log()
    log = reload(daemon, file, TOP + table(1, "1mb", "noeviction") + upstream)
    assert "may fill database 1 for good" in log


def test_an_import_that_outgrows_the_databases_limit_keeps_the_old_value(front):
    old = b"o" * 100_000
    front.daemon.ok("-n", 2, "-x", "set", "k", stdin=old)
    entry = {"key": "k", "type": "list", "members": ["x" * 20_000]}
    parts = [json.dumps({**entry, "part": n, "more": n < 150}) for n in range(1, 151)]
    result = front.daemon.cli("-n", 2, "import", stdin="\n".join(parts).encode())
    assert result.returncode == 4 and b"maxmemory" in result.stderr
    assert front.daemon.ok("-n", 2, "get", "k") == old


def test_an_import_knows_what_can_never_fit_the_databases_limit(front, scratch, server):
    members = ["x" * 100_000] * 30
    (scratch / "in").write_text(json.dumps({"key": "k", "type": "list", "members": members}))
    result = front.daemon.cli("-n", 2, "import", scratch / "in")
    assert b"larger than maxmemory (2.00M)" in result.stderr
    server("rpush", "k", *members)
    assert b"too large" in front.daemon.cli("-n", 2, "import", "--from", server.url).stderr
    front.daemon.ok("-n", 3, "import", "--from", server.url)
