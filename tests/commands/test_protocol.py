"""The Redis front's framing, guards and limits, and how it gets along with linked clients."""

import resource
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.persistence.steps import ALWAYS, contents, journals, wait_for_saves
from tests.support.programs import run, wait_until
from tests.support.redis_front import (
    NULL_ARRAY, OK, PONG, QUEUED, Client, Typed, encode, error, is_error, start_front,
)

KIB = 1 << 10
MIB = 1 << 20


@pytest.fixture
def start(start_daemon, scratch):
    return lambda *flags, **options: start_front(start_daemon, scratch, *flags, **options)


@pytest.fixture
def front(start):
    return start("--maxmemory", "128mb")


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda front: stack.enter_context(front.connect())


@pytest.fixture
def client(front, connect):
    return connect(front)


def pipeline(client, *commands):
    client.write(b"".join(encode(*words) for words in commands))
    return [client.read() for _ in commands]


def fill(client, names, value="v"):
    assert client("mset", *(word for name in names for word in (name, value))) == OK


def buffers(client):
    return int(client.info("memory")["mem_clients_normal"])


def wait_for_drop(front, reason):
    wait_until(lambda: reason in front.daemon.log(), f"a client to be dropped: {reason}")


# ---- Framing ----


def test_a_request_may_be_cut_anywhere(front, client, connect):
    raw = encode("set", "k", "a\r\nb") + b"\r\nappend k ' c'\n" + encode("get", "k")
    witness = connect(front)
    for byte in raw:
        client.write(bytes([byte]))
        assert witness("ping") == PONG  # by now the daemon has read that byte alone
    assert [client.read() for _ in range(3)] == [OK, 6, b"a\r\nb c"]


def test_a_long_pipeline_is_answered_in_order_after_the_client_stops_writing(start):
    with Client(start(tcp=True).port) as client:
        client.write((encode("incr", "n") + b"INCR n\r\n") * 20_000)
        client.socket.shutdown(socket.SHUT_WR)
        assert client.input.read() == b"".join(b":%d\r\n" % n for n in range(1, 40_001))


def test_half_a_request_is_never_run(front, client):
    with front.connect() as leaver:
        leaver.write(encode("set", "whole", "v") + encode("set", "half", "value")[:-4])
    wait_until(lambda: client("exists", "whole") and client.info()["connected_clients"] == "1")
    assert client("keys", "*") == [b"whole"]


def test_the_body_of_an_http_request_is_never_run(front, client, connect):
    client.write(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nset k v\r\n")
    assert client.input.read() == b""
    assert connect(front)("dbsize") == 0


# ---- Guards ----


def test_a_password_is_asked_for_until_it_is_given(start, connect):
    front = start("--requirepass", "secret")
    first, second = connect(front), connect(front)
    assert first("set", "k", "v") == error("NOAUTH Authentication required.")
    assert is_error(first("hello", 3), "NOAUTH")
    for wrong in (["secre"], ["secretsecret"], [""], ["other", "secret"]):
        assert is_error(first("auth", *wrong), "WRONGPASS")
    assert pipeline(first, ["auth", "secret"], ["dbsize"]) == [OK, 0]

    assert is_error(second("hello", 3, "auth", "default", "wrong"), "WRONGPASS")
    assert is_error(second("subscribe", "c"), "NOAUTH")
    assert (b"proto", 3) in second("hello", 3, "auth", "default", "secret", "setname", "me").value
    assert second("client", "getname") == b"me"
    assert second("config", "set", "requirepass", "another") == OK
    assert is_error(connect(front)("auth", "secret"), "WRONGPASS")
    assert "secret" not in front.daemon.log() and "another" not in front.daemon.log()


def test_a_client_without_the_password_can_make_the_daemon_hold_little(start, connect):
    front = start("--requirepass", "secret")
    for raw, problem in [(b"*11\r\n", "multibulk"), (b"*2\r\n$16385\r\n", "bulk")]:
        stranger = connect(front)
        stranger.write(raw)
        assert stranger.read() == error(f"ERR Protocol error: unauthenticated {problem} length")
    with pytest.raises(ConnectionError):
        connect(front).write(b"ping\n" * MIB)
    wait_for_drop(front, "before AUTH")


@pytest.mark.parametrize("bind", ["0.0.0.0", "127.0.0.1 ::", "*"])
def test_a_bind_beyond_loopback_needs_a_password(scratch, bind):
    (scratch / "empty.toml").touch()
    flags = ("--check", "--config", scratch / "empty.toml", "--port", 6379, "--bind", bind)
    refused = run("larderd", *flags)
    assert refused.returncode != 0 and b"set requirepass" in refused.stderr
    assert run("larderd", *flags, "--requirepass", "secret").returncode == 0


def test_paths_and_addresses_cannot_be_set(client, scratch):
    before = client("config", "get", "*")
    for name in ("dir", "DIR", "socket", "segment", "unixsocket", "dbfilename", "logfile", "bind"):
        assert is_error(client("config", "set", "hz", 20, name, scratch / "new"), "CONFIG SET")
    assert client("config", "get", "*") == before


def test_maxclients_counts_both_kinds_of_client(start, connect):
    front = start("--maxclients", 2)
    first = connect(front)
    wait_until(lambda: first.info()["linked_clients"] == "0")
    with front.connect() as second:
        assert second("ping") == PONG
        assert connect(front).input.read() == b"-ERR max number of clients reached\r\n"
        assert front.daemon.cli("--timeout", 200, "ping").returncode != 0
    wait_until(lambda: first.info()["connected_clients"] == "1")
    assert connect(front)("ping") == PONG


# ---- Limits ----


@pytest.mark.parametrize(
    "raw, problem",
    [
        (b"*1048577\r\n", "invalid multibulk length"),
        (b"*1\r\n$67108865\r\n", "invalid bulk length"),
        (b"x" * 64 * KIB, "too big inline request"),
        (b"*" + b"1" * 64 * KIB, "too big mbulk count string"),
        (b"*1\r\n$" + b"1" * 64 * KIB, "too big bulk count string"),
    ],
    ids=["arguments", "argument", "inline", "count", "size"],
)
def test_an_oversized_request_is_refused_before_the_rest_arrives(client, raw, problem):
    client.write(b"ping\r\n" + raw)
    assert client.input.read() == f"+PONG\r\n-ERR Protocol error: {problem}\r\n".encode()


def test_a_request_is_refused_at_the_argument_that_makes_it_too_large(client):
    header = b"$%d\r\n" % (64 * MIB)
    client.write(b"*4\r\n$4\r\nmset\r\n")
    for _ in range(2):
        client.write(header + bytes(64 * MIB) + b"\r\n")
    client.write(header)
    assert is_error(client.read(), "larger than 160 MiB")


def test_announcing_a_size_reserves_nothing(front, client, connect):
    for _ in range(20):
        announcer = connect(front)
        announcer.write(b"ping\r\n*1048576\r\n$67108864\r\n")
        assert announcer.read() == PONG
    assert buffers(client) < MIB


def test_a_word_past_its_limit_is_an_error_that_changes_nothing(client):
    key, pattern = "k" * 64 * KIB, "?" * KIB
    assert client("set", key, "v") == OK
    for words, part in [
        (["mset", "a", "v", key + "k", "v"], "64 KiB"),
        (["rename", key, key + "k"], "64 KiB"),
        (["setrange", key, 64 * MIB, "v"], "maximum allowed size"),
        (["publish", key + "k", "v"], "64 KiB"),
        (["subscribe", key + "k"], "64 KiB"),
        (["psubscribe", pattern + "?"], "1024 bytes"),
        (["keys", pattern + "?"], "1024 bytes"),
        (["scan", 0, "match", pattern + "?"], "1024 bytes"),
        (["client", "setname", pattern + "?"], "1024 bytes"),
        (["config", "get", *["hz"] * 257], "256 patterns"),
    ]:
        assert is_error(client(*words), part), words[0]
    assert pipeline(client, ["dbsize"], ["get", key], ["keys", pattern]) == [1, b"v", []]


def test_a_transaction_past_its_limit_is_discarded(client):
    half = b"*524289\r\n$3\r\ndel\r\n" + b"$1\r\nk\r\n" * 524_288
    assert pipeline(client, ["set", "k", "v"], ["multi"]) == [OK, OK]
    client.write(half * 2)
    assert client.read() == QUEUED
    assert is_error(client.read(), "split it")
    assert is_error(client("exec"), "EXECABORT")
    assert client("get", "k") == b"v"


def test_watches_and_patterns_are_limited(front, client, connect):
    assert is_error(client("watch", *range(2**18 + 1)), "262,144")
    patterns = [f"{i:01024}" for i in range(129)]
    client.send("psubscribe", *patterns[:128])
    assert [client.read()[2] for _ in range(128)] == list(range(1, 129))
    other = connect(front)
    assert is_error(other("psubscribe", patterns[128]), "128 KiB of patterns")
    assert client("punsubscribe", patterns[0])[2] == 127
    assert other("psubscribe", patterns[128])[2] == 1


def test_patterns_that_search_a_channel_count_for_more(client):
    client.send("psubscribe", *(f"*{i}" for i in range(513)))
    assert [client.read()[2] for _ in range(512)] == list(range(1, 513))
    assert is_error(client.read(), "128 KiB of patterns")


def test_a_transaction_that_would_read_for_minutes_still_writes(client):
    fill(client, range(100_000))
    searches = [["keys", "*x"]] * 20_000
    replies = pipeline(client, ["multi"], *searches, ["set", "last", "v"], ["exec"])[-1]
    assert is_error(replies[-2], "read outside MULTI") and replies[-1] == OK
    assert client("get", "last") == b"v"


def test_a_reply_past_its_limit_becomes_an_error(client):
    assert client("set", "k", bytes(8 * MIB)) == OK
    huge, after = pipeline(client, ["mget", *["k"] * 10_000], ["ping"])
    assert is_error(huge, "larger than 256 MiB") and after == PONG
    wait_until(lambda: buffers(client) < MIB, "the buffers to be freed")


# ---- Slow clients and slow commands ----


def test_a_slow_reader_waits_alone_and_loses_nothing(front, client, connect):
    value = bytes(MIB)
    assert client("set", "k", value) == OK
    slow = connect(front)
    slow.write((encode("get", "k") + encode("incr", "n")) * 200)
    wait_until(lambda: int(client("get", "n") or 0) >= 31)
    front.daemon.ok("set", "linked", "v")
    assert int(client("get", "n")) < 40 and buffers(client) < 100 * MIB
    assert all((slow.read(), slow.read()) == (value, n) for n in range(1, 201))


def test_a_client_that_only_writes_is_dropped(front, client, connect):
    request = encode("echo", bytes(MIB))
    with pytest.raises(ConnectionError):
        for _ in range(200):
            client.write(request)
    wait_for_drop(front, "without reading its replies")
    assert buffers(connect(front)) < MIB


def test_a_subscriber_that_falls_behind_is_dropped(front, client, connect):
    assert connect(front)("subscribe", "c") == [b"subscribe", b"c", 1]
    for _ in range(40):
        receivers = client("publish", "c", bytes(MIB))
    assert receivers == 0 and buffers(client) < 8 * MIB
    wait_for_drop(front, "32 MiB behind")


@pytest.mark.parametrize(
    "count, size, pattern",
    [(100_000, 10, "*x"), (200, 60 * KIB, "*0" * 500 + "*x")],
    ids=["many keys", "many stars"],
)
def test_others_are_served_during_keys(front, client, connect, count, size, pattern):
    fill(client, (f"{i:0{size}}" for i in range(count)))
    witness = connect(front)

    def caught_halfway():
        client.send("keys", pattern)
        begun = b"cmd=keys" in witness("client", "list")
        finished, _, _ = select.select([client.socket], [], [], 0)
        assert client.read() == [] and client("ping") == PONG
        return begun and not finished

    wait_until(caught_halfway, "a reply to another client in the middle of KEYS")
    assert client("set", "done", 0) == OK
    with ThreadPoolExecutor(1) as pool:
        # A minute of work or more, which the writes below must not have to wait for.
        pool.submit(client.write, (encode("keys", pattern) + b"incr done\r\n") * 10_000)
        for n in range(1, 11):
            assert int(front.daemon.ok("incr", "linked")) == n
        assert int(front.daemon.ok("get", "done")) < 10_000
        front.daemon.kill()


def test_keys_gives_each_lasting_key_once_while_others_write(front, client, connect):
    names = [b"old:%d" % i for i in range(50_000)]
    fill(client, names)
    writer = connect(front)
    client.send("keys", "old:*")
    for batch in range(20):
        fill(writer, (f"new:{batch}:{i}" for i in range(2000)))
    assert sorted(client.read()) == sorted(names)


# ---- One keyspace ----


def listen(front, connect, classes):
    """Gives a function that returns the next event and its key."""
    listener = connect(front)
    assert listener("config", "set", "notify-keyspace-events", "E" + classes) == OK
    listener("psubscribe", "__keyevent@0__:*")

    def next_event():
        _, _, channel, key = listener.read()
        return channel.decode().split(":")[1], key.decode()

    return next_event


def test_linked_writes_trip_watches_and_notify(front, client, connect):
    next_event = listen(front, connect, "A")
    for command, event in [
        ("set k 1", "set"),
        ("incr k", "incrby"),
        ("expire k 1000", "expire"),
        ("persist k", "persist"),
        ("del k", "del"),
        ("mset k 2", "set"),
        ("flushall", None),
    ]:
        assert pipeline(client, ["watch", "k"], ["multi"], ["ping"]) == [OK, OK, QUEUED]
        front.daemon.ok(*command.split())
        assert client("exec") == NULL_ARRAY, command
        assert event is None or next_event() == (event, "k")

    assert pipeline(client, ["watch", "k"], ["multi"], ["ping"]) == [OK, OK, QUEUED]
    front.daemon.ok("-n", 1, "set", "k", "v")
    assert front.daemon.cli("del", "k").stdout == b"0\n"
    assert client("exec") == [PONG]


def test_a_key_that_expires_unread_notifies_and_trips_a_watch(front, client, connect):
    next_event = listen(front, connect, "x")
    assert pipeline(client, ["set", "k", "v"], ["watch", "k"], ["multi"]) == [OK] * 3
    assert connect(front)("set", "other", "v", "px", 20) == OK
    assert next_event() == ("expired", "other")
    assert client("exec") == []

    replies = pipeline(client, ["set", "k", "v", "px", 500], ["watch", "k"], ["exists", "k"])
    assert next_event() == ("expired", "k")
    assert pipeline(client, ["multi"], ["exec"]) == [OK, NULL_ARRAY if replies[2] else []]


def test_every_evicted_key_is_announced(start, connect):
    front = start("--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru")
    client, next_event = connect(front), listen(front, connect, "e")
    names = {f"k{i}" for i in range(100)}
    assert {client("set", name, bytes(100 * KIB)) for name in names} == {OK}
    gone = names - {name.decode() for name in client("keys", "*")}
    assert len(gone) == int(client.info()["evicted_keys"]) > 50
    assert {next_event() for _ in gone} == {("evicted", name) for name in gone}


def test_a_client_hears_its_own_message_outside_the_reply(client):
    client("hello", 3)
    client("subscribe", "c")
    assert pipeline(client, ["multi"], ["publish", "c", "m"], ["ping"], ["exec"])[3] == [1, PONG]
    assert client.read() == Typed(">", [b"message", b"c", b"m"])


def test_hits_and_misses_include_local_reads(front, client):
    def counts():
        fields = client.info("stats")
        return int(fields["keyspace_hits"]), int(fields["keyspace_misses"])

    assert pipeline(client, ["set", "k", "v"], ["get", "k"], ["get", "no"]) == [OK, b"v", None]
    assert [front.daemon.cli("get", key).returncode for key in ("k", "k", "no")] == [0, 0, 1]
    wait_until(lambda: counts() == (3, 2), "the local reads to be counted")
    assert client("config", "resetstat") == OK
    assert counts() == (0, 0)


# ---- Durability ----


def test_acknowledged_writes_survive_the_loss_of_the_segment(start, connect):
    front = start(*ALWAYS)
    script = """
        mset a 1 b 2 c 3 d 4; append a x; setrange b 2 y; incrbyfloat c 0.5; expireat d 5000000000
        rename d e; copy a f; move b 1; swapdb 0 2; multi; set g 5; select 2; getdel f; exec
    """
    commands = [line.split() for line in script.strip().replace("\n", ";").split(";")]
    assert not any(map(is_error, pipeline(connect(front), *commands)))
    front.daemon.reboot()

    expected = [b"5"], [b"2\0y"], [b"1x", b"3.5", b"4"]
    client = connect(front)
    for database, names in enumerate(["g", "b", "ace"]):
        replies = pipeline(client, ["select", database], ["dbsize"], ["mget", *names])
        assert replies == [OK, len(names), expected[database]]
    assert client("expiretime", "e") == 5_000_000_000


def test_a_reply_waits_for_the_journal_and_is_withdrawn_if_that_fails(start, connect):
    front = start(*ALWAYS)
    client = connect(front)
    assert client("set", "kept", "v") == OK
    size = journals(front.daemon)[-1].stat().st_size
    resource.prlimit(front.daemon.process.pid, resource.RLIMIT_FSIZE, (size + KIB, size + KIB))
    client.write(encode("append", "kept", bytes(range(256)) * 16) + encode("ping"))
    assert is_error(client.read(), "MISCONF the journal failed")
    assert client.input.read() == b""


def test_save_returns_once_the_snapshot_is_on_disk(start, connect):
    front = start("--persistence", "snapshot")
    replies = pipeline(connect(front), ["set", "k", "v"], ["save"], ["echo", "after"])
    assert replies == [OK, OK, b"after"]
    front.daemon.reboot()
    assert contents(front.daemon) == {"k": "v"}


def test_a_swap_during_a_snapshot_leaves_no_write_in_the_wrong_database(start, connect):
    front = start("--persistence", "snapshot")
    during = ["bgsave"], ["swapdb", 0, 1], ["set", "after", "v"]
    pipeline(connect(front), ["set", "before", "v"], ["multi"], *during, ["exec"])
    wait_for_saves(front.daemon)
    front.daemon.reboot()
    assert contents(front.daemon, 1) == {"before": "v"}
