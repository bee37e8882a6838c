"""larder-cli as a script and a terminal see it: output, exit status and effect."""

import json
import os
import pty
import re
import signal
import time
import tty

import pytest

from tests.support.programs import run, wait_until

DONE, DECLINED, USAGE, UNAVAILABLE, REFUSED, UNKNOWN, INPUT_OUTPUT = range(7)
SCRIPT_FAILED = 8
EVERY_BYTE = bytes(range(256))
YEAR_2100 = 4102444800


@pytest.fixture
def expect(cli):
    def check(line, output, status=DONE, **options):
        result = cli(*(line.split() if isinstance(line, str) else line), **options)
        assert (result.stdout, result.returncode) == (output, status), result.stderr
        assert bool(result.stderr) == (status > DECLINED)
        return result

    return check


def minutes_left(cli, key):
    return round(int(cli("ttl", key).stdout) / 60)


def on_terminal(cli, *words):
    screen, terminal = pty.openpty()
    try:
        tty.setraw(terminal)
        cli(*words, stdout=terminal)
        os.write(terminal, b"<end>")
        shown = b""
        while not shown.endswith(b"<end>"):
            shown += os.read(screen, 4096)
        return shown.removesuffix(b"<end>")
    finally:
        os.close(screen)
        os.close(terminal)


def test_reads_and_deletes_in_any_letter_case(expect):
    expect("Ping", b"PONG\n")
    expect("get a", b"", DECLINED)
    expect("MSET a 1 b 2 c 3 A 4", b"OK\n")
    expect("gEt a", b"1")
    expect("mget a A", b"1\n4\n")
    expect("mget a x b", b"1\n\n2\n", DECLINED)
    expect("exists a b", b"2\n")
    expect("exists a x", b"1\n", DECLINED)
    expect("getdel c", b"3")
    expect("getdel c", b"", DECLINED)
    expect("del a b", b"2\n")
    expect("del a", b"0\n", DECLINED)
    expect("dbsize", b"1\n")


@pytest.mark.parametrize("value", ["-5", "--raw", "--", "-h", "", "nx", "two words"])
def test_any_argument_is_data(expect, value):
    expect(["set", value, value], b"OK\n")
    expect(["get", value], value.encode())


def test_standard_input_is_exact(cli, expect):
    large = EVERY_BYTE * 8000 + b"\n"
    expect("-x set k EX 600", b"OK\n", stdin=large)
    expect("get k", large)
    assert minutes_left(cli, "k") == 10
    expect("-x set k", b"OK\n", stdin=b"")
    expect("get k", b"")
    expect("-x incr", b"1\n", stdin=b"a\0key")
    expect("keys a*", b"a\0key\n")
    expect("-x set k v", b"", USAGE, stdin=b"another")


def test_terminal_gets_escapes(cli):
    value = b'\x1b[2J"\n\xff'
    cli("mset", "k", value, b"\x1bkey", "v")
    assert on_terminal(cli, "get", "k") == rb'"\x1b[2J\"\n\xff"' + b"\n"
    assert on_terminal(cli, "keys", "?key") == rb'"\x1bkey"' + b"\n"
    assert on_terminal(cli, "get", "absent") == b"(nil)\n"
    assert on_terminal(cli, "--raw", "get", "k") == value
    assert cli("-0", "mget", "k", "k").stdout == (value + b"\0") * 2
    assert b"\x1b" not in cli(value).stderr + cli("get", "k", value).stderr


def test_conditions(expect):
    expect("set k 0 XX", b"", DECLINED)
    expect("set k 1 nx", b"OK\n")
    expect("set k 2 NX", b"", DECLINED)
    expect("setnx k 2", b"0\n", DECLINED)
    expect("set k 3 IFEQ 2", b"", DECLINED)
    expect("set k 4 IFEQ 1", b"OK\n")
    expect("delifeq k 1", b"0\n", DECLINED)
    expect("delifeq k 4", b"1\n")
    expect("setnx k 5", b"1\n")
    expect("get k", b"5")


@pytest.mark.parametrize(
    "line",
    [
        *(f"{start} {end}" for start in ("set k v", "getex k", "incr new") for end in
          ("EX 600", "px 600000", "EXAT {at}", "PXAT {at}000")),
        "setex k 600 v",
        "psetex k 600000 v",
        "expire k 600",
        "pexpire k 600000",
        "expireat k {at}",
        "pexpireat k {at}000",
    ],
)  # fmt: skip
def test_every_way_to_give_ten_minutes(cli, line):
    cli("set", "k", "v")
    words = line.format(at=int(time.time()) + 600).split()
    assert cli(*words).returncode == DONE
    assert minutes_left(cli, words[1]) == 10


def test_keeping_and_removing_a_ttl(cli, expect):
    expect("ttl k", b"-2\n", DECLINED)
    expect("expire k 5", b"0\n", DECLINED)
    expect("setex k 600 v", b"OK\n")
    expect("set k w KEEPTTL", b"OK\n")
    expect("getex k", b"w")
    assert 500_000 < int(cli("pttl", "k").stdout) < 601_000
    expect("getex k PERSIST", b"w")
    expect("ttl k", b"-1\n")
    expect("persist k", b"0\n", DECLINED)
    expect("expire k 600", b"1\n")
    expect("persist k", b"1\n")
    expect("pttl k", b"-1\n")


@pytest.mark.parametrize("line", ["expire k 0", "pexpire k -5", "expireat k 0", "expireat k 1"])
def test_a_time_that_has_passed_deletes(expect, line):
    expect("set k v", b"OK\n")
    expect(line, b"1\n")
    expect("exists k", b"0\n", DECLINED)


def test_counters(expect):
    expect("incr n XX", b"", DECLINED)
    expect(f"incrby n 10 EXAT {YEAR_2100}", b"10\n")
    expect("decr n EX 5 XX WITHDEADLINE", b"9\n%d000\n" % YEAR_2100)
    expect("decrby n -3", b"12\n")
    expect("incr other withdeadline", b"1\n-1\n")
    expect(f"incrby n {2**63 - 1}", b"", REFUSED)
    expect("set n text", b"OK\n")
    expect("incr n", b"", REFUSED)


def test_databases(expect):
    for database in (0, 1, 15):
        expect(f"-n {database} set k {database}", b"OK\n")
    expect("-n 1 flushdb", b"OK\n")
    expect("-n 1 get k", b"", DECLINED)
    expect("-n 15 get k", b"15")
    expect("flushall ASYNC", b"OK\n")
    expect("-n 15 dbsize", b"0\n")


def test_scan_and_keys(cli):
    cli("mset", *(word for i in range(3000) for word in (f"k{i}", "v")))
    expected = sorted(b"k%d" % i for i in range(7, 3000, 10))
    assert sorted(cli("keys", "k*7").stdout.split()) == expected
    cursor, found = b"0", []
    while True:
        cursor, *keys = cli("scan", cursor, "COUNT", 500, "match", "*7").stdout.split()
        found += keys
        if cursor == b"0":
            break
    assert sorted(set(found)) == expected


def test_info_and_config(cli, expect):
    expect("config SET maxmemory-policy allkeys-lfu", b"OK\n")
    expect("CONFIG get maxmemory-p*", b"maxmemory-policy\nallkeys-lfu\n")
    expect("config get nothing", b"", DECLINED)
    expect("config set hz fast", b"", REFUSED)
    assert b"maxmemory_policy:allkeys-lfu" in cli("info").stdout.split(b"\n")


EVERY_TYPE = "return {7, {'a\\n', {}, {false, '\\255'}}, {ok = 'FINE'}, {err = 'ODD \\27'}}"


def test_eval_splits_keys_from_arguments(expect):
    expect(["EVAL", "return {#KEYS, KEYS, ARGV}", 2, "a", "--json", "c"], b"2\na\n--json\nc\n")
    store = "return redis.call('set', KEYS[1], ARGV[1])"
    expect(["-n", 2, "-x", "eval", store, 1, "k"], b"OK\n", stdin=EVERY_BYTE)
    expect(["-n", 2, "eval", "return redis.call('get', 'k')", 0], EVERY_BYTE)
    expect(["eval", "return redis.call('get', 'k')", 0], b"", DECLINED)
    expect(["eval", "return 0", 0], b"0\n")


def test_eval_prints_for_a_pipe_a_terminal_or_json(cli, expect):
    expect(["eval", EVERY_TYPE, 0], b"7\na\n\n\n\xff\nFINE\nODD \x1b\n")
    assert on_terminal(cli, "eval", EVERY_TYPE, 0).decode().splitlines() == [
        "1) 7",
        r'2) 1) "a\n"',
        "   2) (empty array)",
        "   3) 1) (nil)",
        r'      2) "\xff"',
        "3) FINE",
        r"4) (error) ODD \x1b",
    ]
    assert json.loads(cli("--json", "eval", EVERY_TYPE, 0).stdout) == [
        7, ["a\n", [], [None, {"value_base64": "/w=="}]], {"status": "FINE"}, {"error": "ODD \x1b"},
    ]
    expect(["--json", "eval", "return nil", 0], b"null\n", DECLINED)
    deep = "local t = 1 for i = 1, 1500 do t = {t} end return t"
    expect(["--json", "eval", deep, 0], b"[" * 1500 + b"1" + b"]" * 1500 + b"\n")


def test_a_script_error_is_escaped_and_has_its_own_status(expect):
    script = "redis.call('set', 'k', 'v') return redis.error_reply('BAD \\27[2J')"
    assert expect(["eval", script, 0], b"", SCRIPT_FAILED).stderr == b"larder-cli: BAD \\x1b[2J\n"
    expect("get k", b"v")


def test_post_is_applied_after_the_program_exits(cli, expect):
    expect("--post incrby n 5", b"")
    wait_until(lambda: cli("get", "n").stdout == b"5")


def test_oversized_input_changes_nothing(expect):
    expect("set k v", b"OK\n")
    expect("-x set k", b"", REFUSED, stdin=bytes(20 << 20))
    expect("-x set k", b"", REFUSED, stdin=bytes((64 << 20) + 1))
    expect(["del", "k", "x" * 65537], b"", REFUSED)
    expect(["mset", "k", "w", "x" * 65537, "w"], b"", REFUSED)
    expect("get k", b"v")


def test_full_output_is_reported(cli):
    cli("set", "k", "v")
    with open("/dev/full", "wb") as full:
        assert cli("get", "k", stdout=full).returncode == INPUT_OUTPUT


def test_socket_from_the_environment(daemon):
    environment = {**os.environ, "LARDER_SOCKET": str(daemon.socket)}
    assert run("larder-cli", "ping", env=environment).stdout == b"PONG\n"


def test_no_daemon(scratch):
    result = run("larder-cli", "--socket", scratch / "none.sock", "get", "k")
    assert (result.returncode, result.stdout) == (UNAVAILABLE, b"")
    assert b"none.sock" in result.stderr


def test_stopped_daemon_times_out(daemon, expect):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WNOWAIT)
    expect("--timeout 50 set k v", b"", UNAVAILABLE)


@pytest.mark.parametrize(
    "line, cause",
    [
        ("", "no command"),
        ("fetch k", 'unknown command "fetch"'),
        ("--fast get k", 'unknown option "--fast"'),
        ("-n", "needs a value"),
        ("-n 16 get k", "0 to 15"),
        ("--timeout 0 get k", "1 to 86400000"),
        ("--post get k", "cannot take --post"),
        ("get", "key is missing"),
        ("get a b", 'unexpected "b"'),
        ("mset a 1 b", "value is missing"),
        ("set k v EX", "time is missing"),
        ("set k v EX 0", "above zero"),
        ("set k v EX 1.5", '"1.5"'),
        ("set k v EX 5 KEEPTTL", "only one"),
        ("set k v NX XX", "only one"),
        (f"set k v PX {2**63 - 1}", "out of range"),
        (f"expire k {2**62}", "out of range"),
        (f"decrby k {-(2**63)}", "64 bits"),
        ("scan -1", "cursor"),
        ("flushall now", 'unexpected "now"'),
        ("eval return", "number of keys is missing"),
        ("eval return -1", "0 or more"),
        ("eval return 2 k", "number of keys is 2"),
        ("--post eval return 0", "cannot take --post"),
        ("config reset", "GET, SET or RESETSTAT"),
    ],
)
def test_mistakes_are_named_without_a_daemon(scratch, line, cause):
    result = run("larder-cli", "--socket", scratch / "none.sock", *line.split())
    assert (result.returncode, result.stdout) == (USAGE, b"")
    assert cause in result.stderr.decode()


def test_help():
    assert b"pexpireat KEY UNIX_MS" in run("larder-cli", "--help").stdout
    assert run("larder-cli", "help", "GET").stdout.startswith(b"usage: larder-cli get KEY\n")


def test_every_command_describes_itself(scratch):
    names = re.findall(rb"^  ([a-z]+)\b", run("larder-cli", "--help").stdout, re.MULTILINE)
    assert {b"set", b"get", b"flushall", b"export", b"metrics"} <= set(names)
    reader, terminal = pty.openpty()
    tty.setraw(terminal)
    with open(reader, "rb", 0) as screen, open(terminal, "wb", 0):
        for name in set(names) - {b"advise"}:
            words = ("--socket", scratch / "none.sock", name, "--help")
            result = run("larder-cli", *words, stdout=terminal, cwd=scratch)
            assert (result.returncode, result.stderr) == (DONE, b""), name
            assert screen.readline().split()[:3] == [b"usage:", b"larder-cli", name]
            assert screen.readline().strip()
    assert list(scratch.iterdir()) == []


def test_the_word_help_is_still_data_to_a_script(cli, expect):
    assert cli("set", "--help").stdout.startswith(b"usage: larder-cli set KEY VALUE")
    expect("set k --help", b"OK\n")
    expect("get k", b"--help")
    expect("set --help v", b"OK\n")
    expect("-x set --help", b"OK\n", stdin=b"piped")
    result = cli("get", "--help")
    assert (result.returncode, result.stdout) == (DONE, b"piped")
    assert b"usage: larder-cli get KEY" in result.stderr
    expect("set k --help ex soon", b"", USAGE)


def test_config_resetstat_zeroes_the_statistics(daemon, expect):
    expect("get absent", b"", DECLINED)
    assert daemon.info("keyspace_misses") == "1"
    expect("config RESETSTAT", b"OK\n")
    assert daemon.info("keyspace_misses") == "0"
