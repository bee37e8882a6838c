"""Nothing is refused in silence: errors, unknown commands and slow commands are all counted."""

import time

from tests.support.redis_front import OK, Client, encode, error, is_error, start_front
from tests.support.upstreams import Server


def fields(line):
    return dict(field.split("=", 1) for field in line.split(","))


def counts_of(client):
    commands = {
        name: (found["calls"], found["rejected_calls"], found["failed_calls"])
        for name, line in client.info("commandstats").items()
        if "unknown" not in (found := fields(line))
    }
    return commands, client.info("errorstats"), client.info("stats")["total_error_replies"]


def test_the_counts_are_those_of_redis(front, scratch):
    commands = [
        ("config", "resetstat"),
        ("set", "k", "text"),
        *[("get", "k")] * 40,
        ("get",),
        ("incr", "k"),
        ("junk",),
        ("evalsha", "0" * 40, 0),
        ("eval", "return redis.call('incr', 'k')", 0),
        ("eval", "return redis.error_reply('MINE all mine')", 0),
        ("multi",),
        ("get",),
        ("exec",),
        ("keys", "*"),
        ("client", "id"),
    ]
    with Server(scratch) as redis, Client(redis.socket) as theirs, front.connect() as ours:
        for command in commands:
            assert is_error(ours(*command)) == is_error(theirs(*command)), command
        assert counts_of(ours) == counts_of(theirs)


def test_an_unknown_command_is_logged_once_and_counted_by_name_and_client(front):
    with front.connect() as client:
        assert client("client", "setname", "shop") == OK
        for name in ("XADD", "xadd", "x:y\r\n\x1b"):
            assert is_error(client(name, "secret"), "unknown command")
        assert client("eval", "redis.pcall('sort', 'tags', 1) return 1", 0) == 1
        assert is_error(client("client", "junk"), "unknown subcommand")
        unknown = {
            name: fields(line)["rejected_calls"]
            for name, line in client.info("commandstats").items()
            if "unknown=1" in line
        }
        assert unknown == {
            "cmdstat_xadd": "2",
            "cmdstat_sort": "1",
            "cmdstat_client|junk": "1",
            r"cmdstat_x\x3ay\x0d\x0a\x1b": "1",
        }
        accounts = map(fields, client.info("clientstats").values())
        [shop] = (each for each in accounts if each["name"] == "shop")
        assert (shop["errors"], shop["unknown_commands"]) == ("5", "5")
        assert (shop["last_error"], shop["last_unknown_command"]) == ("ERR", "client|junk")
    log = front.daemon.log()
    assert log.count('"shop" sent the unknown command "xadd"') == 1 and '"sort"' in log
    assert "secret" not in log and "\x1b" not in log


def test_names_and_codes_that_clients_make_up_are_bounded(front):
    with front.connect() as client:
        for number in range(300):
            assert is_error(client(f"{number}{'n' * 1000}"))
            assert client("eval", "return {err = ARGV[1]}", 0, f"E{number} x") == error(
                f"E{number} x"
            )
        errors, commands = client.info("errorstats"), client.info("commandstats")
        assert len(errors) == 129 and errors["errorstat_(others)"] == "count=173"
        assert fields(commands["cmdstat_(others)"])["rejected_calls"] == "172"
        assert max(map(len, commands)) == len("cmdstat_") + 64
    assert front.daemon.log().count("unknown command") == 129


def test_a_stranger_cannot_write_to_the_log(start_daemon, scratch):
    front = start_front(start_daemon, scratch, "--requirepass", "open")
    with front.connect() as client:
        assert is_error(client("mistyped-password"))
        assert client("auth", "open") == OK
        assert client.info("stats")["total_error_replies"] == "1"
    assert "mistyped" not in front.daemon.log()


def test_a_linked_clients_errors_are_counted(front):
    front.daemon.ok("set", "k", "text")
    assert front.daemon.cli("get", "absent").returncode == 1
    assert front.daemon.cli("incr", "k").returncode != 0
    with front.connect() as client:
        assert client.info("errorstats") == {"errorstat_ERR": "count=1"}


def test_the_slow_log_is_that_of_redis(front, scratch):
    commands = [
        ("client", "setname", "me"),
        ("config", "set", "slowlog-max-len", 4, "slowlog-log-slower-than", 0),
        ("get", "forgotten"),
        ("set", "k", "v" * 200),
        ("mget", *range(40)),
        ("auth", "default", "secret"),
        ("get", "k"),
    ]

    def slow_log(client):
        for command in commands:
            assert not is_error(client(*command))
        lines = client("slowlog", "get", -1)
        assert all(abs(line[1] - time.time()) < 60 and line[2] >= 0 for line in lines)
        others = [("len",), ("get", -2), ("get", "x"), ("get", 1, 2), ("get", 0), ("reset",)]
        replies = [client("slowlog", *words) for words in [*others, ("len",)]]
        return [(line[0], line[3], line[5]) for line in lines], replies

    with Server(scratch) as redis, Client(redis.socket) as theirs, front.connect() as ours:
        assert slow_log(ours) == slow_log(theirs)
        assert ours("config", "set", "hz", 5, "REQUIREPASS", "secret") == OK
        [line] = ours("slowlog", "get", 1)
        assert line[3] == [b"config", b"set", b"hz", b"5", b"REQUIREPASS", b"(redacted)"]


def test_a_script_that_holds_the_loop_is_in_the_slow_log(front):
    with front.connect() as client:
        assert client("config", "set", "script-time-limit", "20ms") == OK
        client.write(encode("eval", "while true do end", 0))
        assert is_error(client.read(), "script-time-limit")
        line = client("slowlog", "get")[0]
        assert line[3][0] == b"eval" and line[2] >= 20_000
