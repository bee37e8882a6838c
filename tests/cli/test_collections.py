"""larder-cli's commands for collections, and `call`."""

import json
import re

from tests.cli.test_commands import (  # noqa: F401
    DECLINED, REFUSED, SCRIPT_FAILED, USAGE, expect, on_terminal,
)
from tests.support.programs import run
from tests.support.redis_front import start_front


def test_each_type_takes_negative_numbers_and_dashes(expect):  # noqa: F811
    expect("HSET -h --json -1", b"1\n")
    expect("hincrby -h --json -4", b"-5\n")
    expect("hgetall -h", b"--json\n-5\n")
    expect("sadd s --help", b"1\n")
    expect("smembers s", b"--help\n")
    expect("zadd z -inf a -1.5 -b 2 c", b"3\n")
    expect("zrangebyscore z -inf (2 WITHSCORES", b"a\n-inf\n-b\n-1.5\n")
    expect("rpush l a -x c", b"3\n")
    expect("lrange l -2 -1", b"-x\nc\n")
    expect("-x hset h f", b"1\n", stdin=b"\0\n")
    expect("hget h f", b"\0\n")


def test_a_miss_or_an_unmet_condition_is_status_1(expect):  # noqa: F811
    expect("hset h a 1 b 2", b"2\n")
    expect("hset h a 3", b"0\n")
    expect("hget h x", b"", DECLINED)
    expect("hmget h a x", b"3\n\n", DECLINED)
    expect("hgetall x", b"", DECLINED)
    expect("hexists h a", b"1\n")
    expect("hsetnx h a 1", b"0\n", DECLINED)
    expect("hdel h a", b"1\n")
    expect("hdel h a b", b"1\n", DECLINED)
    expect("sismember x a", b"0\n", DECLINED)
    expect("lpop x", b"", DECLINED)
    expect("llen x", b"0\n")
    expect("type x", b"none\n", DECLINED)


def test_mistakes(expect):  # noqa: F811
    assert b"the value is missing\nusage: larder-cli hset" in expect("hset h f", b"", USAGE).stderr
    assert b"the score is missing" in expect("zadd z", b"", USAGE).stderr
    expect("hget h f g", b"", USAGE)
    expect("--post sadd s a", b"", USAGE)
    assert b"not a valid float" in expect("zadd z x a", b"", REFUSED).stderr
    expect("sadd s a", b"1\n")
    for line in ("get s", "incr s", "getdel s", "hget s f"):
        assert b"type" in expect(line, b"", REFUSED).stderr.lower()


def test_output_for_a_terminal_and_as_json(cli):
    cli("hset", "h", b"\x1b", b"\xff")
    assert on_terminal(cli, "hgetall", "h") == b'1) "\\x1b"\n2) "\\xff"\n'
    assert json.loads(cli("--json", "hgetall", "h").stdout) == ["\x1b", {"value_base64": "/w=="}]
    assert cli("--json", "type", "h").stdout == b'"hash"\n'


def test_call_runs_other_commands(expect):  # noqa: F811
    expect("call append a xy", b"2\n")
    expect("call RENAME a b", b"OK\n")
    expect("--json call getrange b -1 -1", b'"y"\n')
    expect("call get a", b"", DECLINED)
    assert b"\x1b" not in expect("call blpop \x1b 0", b"", REFUSED).stderr
    expect("call multi", b"", REFUSED)
    expect("call eval error() 0", b"", SCRIPT_FAILED)
    expect("call", b"", USAGE)


def test_the_commands_for_keys_take_every_type(cli, expect):  # noqa: F811
    for line in ("hset a:hash f v", "sadd a:set m", "zadd a:zset 1 m"):
        cli(*line.split())
    cli("rpush", "b:list", *[f"{i:0100}" for i in range(1000)])
    keys = ["a:hash", "a:set", "a:zset", "b:list"]
    for key in keys:
        expect(["type", key], key[2:].encode() + b"\n")
        expect(["expire", key, 600], b"1\n")
        assert 0 < int(cli("ttl", key).stdout) <= 600
    assert sorted(cli("keys", "*").stdout.decode().split()) == keys
    assert sorted(cli("scan", 0, "count", 100).stdout.decode().split()) == ["0", *keys]
    large, small = map(json.loads, cli("prefixes", "--json").stdout.splitlines())
    assert (small["prefix"], small["keys"], small["keys_with_ttl"]) == ("a:", 3, 3)
    assert 100_000 <= large["bytes"] < 150_000
    expect("mget a:set", b"\n", DECLINED)
    expect(["exists", *keys], b"4\n")
    expect(["del", *keys], b"4\n")


def test_every_command_in_the_help_is_the_daemons_and_takes_its_syntax(start_daemon, scratch):
    text = run("larder-cli", "--help").stdout.decode()
    text = text[text.index("Hashes:"):text.index("Scripts and")]
    names = re.findall(r"(?m)^  ([a-z]+) ", text)
    assert len(names) > 80
    with start_front(start_daemon, scratch).connect() as client:
        for name, (_, arity, *_) in zip(names, client("command", "info", *names), strict=True):
            fewest = ["1"] * (abs(arity) - 1)
            absent = ("--socket", scratch / "absent")
            assert run("larder-cli", *absent, name, *fewest).returncode != USAGE, name
            assert run("larder-cli", *absent, name, *fewest[1:]).returncode == USAGE, name
