"""What info, clients and prefixes report, and --json."""

import base64
import json
import signal
import time

import pytest

from tests.support.programs import LONG_PATIENCE, run, wait_until
from tests.support.redis_front import start_front


def objects(daemon, *words):
    return [json.loads(line) for line in daemon.ok("--json", *words).splitlines()]


def info(daemon, *section):
    (fields,) = objects(daemon, "info", *section)
    return fields


def load(daemon, keys, **fields):
    lines = (json.dumps({"key": key, "value": "v", **fields}) for key in keys)
    daemon.ok("import", stdin="\n".join(lines).encode(), timeout=LONG_PATIENCE)


def test_info_as_json_has_every_field_with_its_type(daemon):
    daemon.ok("set", "k", "v")
    fields = json.loads(daemon.ok("info", "--json"))
    lines = daemon.ok("info").decode().splitlines()
    assert list(fields) == [line.split(":")[0] for line in lines if ":" in line]
    assert fields["maxmemory"] == 16 << 20
    assert fields["last_start"] == "empty"
    assert fields["db0"] == {"keys": 1, "expires": 0, "avg_ttl": 0}
    assert isinstance(fields["used_cpu_user"], float)
    assert all(isinstance(fields[name], str) for name in ("run_id", "larder_version"))
    assert "client_0" not in fields and "client_0" in info(daemon, "all")


def test_reading_commands_give_json_and_others_refuse_it(daemon):
    daemon.ok("set", "text", "é\x1b", "ex", 100)
    daemon.ok("-n", 1, "-x", "set", b"\xff", stdin=b"\0")
    assert daemon.ok("--json", "get", "text") == b'{"key":"text","value":"\\u00e9\\u001b"}\n'
    missed = daemon.cli("--json", "-n", 1, "mget", b"\xff", "--json")
    assert missed.returncode == 1
    assert [json.loads(line) for line in missed.stdout.splitlines()] == [
        {"key_base64": "/w==", "value_base64": "AA=="},
        {"key": "--json", "value": None},
    ]
    assert objects(daemon, "keys", "*") == [{"key": "text"}]
    assert objects(daemon, "scan", 0) == [{"cursor": 0, "keys": [{"key": "text"}]}]
    assert objects(daemon, "config", "get", "hz") == [{"hz": "10"}]
    assert objects(daemon, "dbsize") + objects(daemon, "ping") == [1, "PONG"]
    assert daemon.cli("--json", "del", "text").returncode == 2
    assert objects(daemon, "exists", "text") == [1]


def test_clients_counts_by_name_whatever_its_bytes(start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    daemon = front.daemon
    daemon.ok("set", "k", "v")
    with front.connect() as client:
        client("client", "setname", "web,hits=9\\x41")
        for key in ("k", "k", "k", "absent"):
            client("get", key)
        client("set", "other", "v")
        # A linked client goes by its program's name.
        name = b"a\r\nb:\x1b[2J\xff"
        (scratch / "link").mkdir()
        link = scratch / "link" / name.decode(errors="surrogateescape")
        link.symlink_to(run("larder-cli", "--version").args[0])
        assert run(link, "-s", daemon.socket, "mget", "x", "y").returncode == 1
        linked, web, cli = objects(daemon, "clients")
    assert (base64.b64decode(linked["name_base64"]), linked["misses"]) == (name, 2)
    counts = {"connections": 1, "hits": 3, "misses": 1, "hit_ratio": 0.75, "writes": 1}
    assert web == {"name": "web,hits=9\\x41", **counts}
    assert (cli["name"], cli["writes"], cli["hit_ratio"]) == ("larder-cli", 1, None)
    table = daemon.ok("clients").splitlines()
    assert table[1].split() == [b"0", b"2", b"0.0%", b"0", b"0", rb'"a\r\nb:\x1b[2J\xff"']


def test_clients_lists_a_thousand_names(start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    with front.connect() as client:
        for number in range(1000):
            client("client", "setname", f"{number:,>60}")
            client("get", "absent")
    assert sum(row["misses"] == 1 for row in objects(front.daemon, "clients")) == 1000


def test_info_shows_the_last_change_of_settings_and_no_secret(start_daemon, scratch):
    file = scratch / "larder.toml"
    file.write_text('maxmemory = "16mb"\nrequirepass = "first-secret"\n')
    daemon = start_daemon("--config", file)
    assert info(daemon)["last_settings_change_by"] == "none"
    daemon.ok("config", "set", "hz", 20)
    daemon.ok("config", "set", "hz", 20)
    daemon.cli("config", "set", "hz", "many")
    assert info(daemon, "settings") == {
        "last_settings_change_time": pytest.approx(time.time(), abs=60),
        "last_settings_change_by": "config-set",
        "changed_setting_0": {"name": "hz", "old": "10", "new": "20"},
    }
    file.write_text('maxmemory = "8mb"\nrequirepass = "second-secret"\n')
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: info(daemon)["last_settings_change_by"] == "reload")
    assert list(info(daemon, "settings").values())[2:] == [
        {"name": "maxmemory", "old": str(16 << 20), "new": str(8 << 20)},
        {"name": "requirepass", "old": "(hidden)", "new": "(hidden)"},
    ]
    assert "-secret" not in daemon.ok("info", "all").decode() + daemon.log()


@pytest.mark.parametrize("due, error", [(40, 0), (10_000, 0.25)])
def test_the_backlog_is_the_expired_keys_not_yet_reclaimed(start_daemon, due, error):
    daemon = start_daemon("--hz", 1)
    load(daemon, (f"later:{n}" for n in range(5000)), ttl=3600)
    assert info(daemon)["expiry_backlog_keys"] == 0
    lifetime = 0.3

    def caught_between_ticks():
        nonlocal lifetime
        start = time.time()
        deadline = start + lifetime
        load(daemon, (f"soon:{n}" for n in range(due)), deadline_ms=int(deadline * 1000))
        # The keys must outlive their loading, however slow that is. Growing, the lifetime also
        # cannot keep step with the ticks.
        lifetime = max(lifetime + 0.1, 1.5 * (time.time() - start))
        time.sleep(max(0, deadline + 0.01 - time.time()))
        fields = info(daemon)
        left = fields["db0"]["keys"] - 5000
        if left == due:
            assert fields["expiry_backlog_keys"] == pytest.approx(due, rel=error)
        return left == due

    wait_until(caught_between_ticks)
    wait_until(lambda: info(daemon)["db0"]["keys"] == 5000)
    assert info(daemon)["expiry_backlog_keys"] == 0


def test_prefixes_groups_ranks_and_sums_the_rest(daemon):
    load(daemon, (f"user:eu:{n:04}" for n in range(3000)), ttl=3600)
    daemon.ok("mset", "user:7", "abc", "plain", "12", b"\x1b\xff:1", "", "a--b--c", "")
    daemon.ok("-x", "set", "blob:1", stdin=bytes(100_000))

    def rows(*options):
        return [tuple(row.values()) for row in objects(daemon, "prefixes", *options)]

    blob, user = ("blob:", 1, 0, 100_006), ("user:", 3001, 3000, 39_009)
    assert rows() == [blob, user, ("", 2, 0, 14), ("G/86", 1, 0, 4)]
    assert rows("--limit", 2) == [blob, user, (None, 3, 0, 18)]
    deeper = [("user:eu:", 3000, 3000, 39_000), ("user:", 1, 0, 9)]
    assert rows("DEPTH", 2, "MATCH", "user:*") == deeper
    assert rows("--separator", "--", "--depth", 5, "--match", "a*") == [("a--b--", 1, 0, 7)]
    table = daemon.ok("prefixes").splitlines()
    assert table[1].split() == [b"1", b"0", b"97.66K", b"71.9%", b'"blob:"']
    assert table[4].endswith(rb'"\x1b\xff:"')


def test_prefixes_is_no_read_and_works_on_the_read_only_socket(start_daemon, scratch):
    socket = scratch / "read-only.sock"
    flags = ("--readonly-socket", socket, "--maxmemory-policy", "allkeys-lfu")
    front = start_front(start_daemon, scratch, *flags)
    with front.connect() as client:
        client("set", "a:1", "v")
        fresh = client("object", "freq", "a:1")
        before = info(front.daemon)
        assert b'"a:"' in run("larder-cli", "-s", socket, "prefixes").stdout
        after = info(front.daemon)
        assert all(before[name] == after[name] for name in ("keyspace_hits", "keyspace_misses"))
        assert client("object", "freq", "a:1") == fresh
        client("get", "a:1")
        assert client("object", "freq", "a:1") > fresh


def test_prefixes_past_its_table_still_counts_every_key(daemon):
    load(daemon, (f"{n}:" for n in range(101_000)))
    done = daemon.cli("prefixes", "--json", "--limit", 100_000)
    assert done.returncode == 0 and b"first 100000 prefixes" in done.stderr
    rows = done.stdout.splitlines()
    assert (len(rows), json.loads(rows[-1])["keys"]) == (100_001, 1000)


@pytest.mark.parametrize(
    "line",
    ["prefixes --depth 0", "prefixes --limit 100001", "prefixes --separator ", "clients x"]
    + ["top --interval 0", "top --interval nan", "top --interval 1x", "top --count 0"],
)
def test_bad_options_are_refused_before_connecting(scratch, line):
    done = run("larder-cli", "-s", scratch / "absent.sock", *line.split(" "))
    assert done.returncode == 2 and b"usage: larder-cli" in done.stderr
