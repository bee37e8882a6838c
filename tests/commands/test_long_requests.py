"""Requests with values so long that the daemon works on them over several turns."""

import random
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from tests.persistence.steps import ALWAYS
from tests.support.programs import wait_until
from tests.support.redis_front import OK, QUEUED, encode, is_error, start_front
from tests.support.upstreams import Server, connect, link_count
from tests.upstream.near_steps import copies, start_fixture  # noqa: F401

MIB = 1 << 20


def noise(seed, size=5 * MIB + 17):
    return random.Random(seed).randbytes(size)


def brief(reply):
    """So that a failure does not print megabytes."""
    if isinstance(reply, list):
        return [brief(each) for each in reply]
    return (len(reply), sha256(reply).hexdigest()) if isinstance(reply, bytes) else reply


def answers(client, commands):
    """Pipelined, so that the next request arrives while one is unfinished."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.write, b"".join(encode(*words) for words in commands))
        return [brief(client.read()) for _ in commands]


def fill(client, megabytes):
    for batch in range(megabytes):
        pairs = (word for i in range(2000) for word in (f"small:{batch}:{i}", 500 * b"v"))
        assert client("mset", *pairs) == OK


@pytest.fixture
def front(start_daemon, scratch):
    return start_front(start_daemon, scratch, "--maxmemory", "48mb", *ALWAYS)


def test_long_values_get_the_replies_that_redis_gives_and_reach_the_journal(front, scratch):
    commands = [
        ("set", "a", noise(1)), ("get", "a"), ("append", "a", "tail"), ("append", "a", noise(2)),
        ("setrange", "a", 3 * MIB, noise(3, 3 * MIB)), ("getrange", "a", 1000, 7 * MIB),
        ("setrange", "gap", 5 * MIB, "end"), ("getdel", "gap"), ("getset", "a", noise(4)),
        ("set", "a", noise(5), "get"), ("set", "a", noise(6), "nx"), ("copy", "a", "b"),
        ("rename", "b", "c"), ("getex", "c", "ex", 1000), ("mget", "a", "none", "c"),
        ("multi",), ("append", "c", "!"), ("get", "c"), ("set", "b", noise(7)), ("exec",),
        ("echo", noise(8)), ("incr", "a"), ("incrbyfloat", "a", 1), ("move", "b", 1), ("dbsize",),
    ]
    kept = [("get", "a"), ("get", "c"), ("select", 1), ("get", "b")]
    with Server(scratch) as redis, redis.connect() as peer:
        expected, expected_kept = answers(peer, commands), answers(peer, kept)
    with front.connect() as client:
        before = int(client.info("stats")["total_commands_processed"])
        assert answers(client, commands) == expected
        assert int(client.info("stats")["total_commands_processed"]) == before + len(commands) + 1
    front.daemon.reboot()
    with front.connect() as client:
        assert answers(client, kept) == expected_kept


def test_appends_from_several_clients_are_each_applied_once(front):
    def append(letter):
        with front.connect() as client:
            return [client("append", "log", letter) for _ in range(10)]

    with front.connect() as client, ThreadPoolExecutor(4) as pool:
        assert client("set", "log", noise(1)) == OK
        sizes = sorted(size for each in pool.map(append, "abcd") for size in each)
        assert sizes == list(range(len(noise(1)) + 1, len(noise(1)) + 41))
        log = client("get", "log")
    assert brief(log[:-40]) == brief(noise(1))
    assert sorted(log[-40:]) == sorted(10 * b"abcd")


def test_a_long_message_reaches_every_subscriber_whole(front):
    with front.connect() as publisher, front.connect() as first, front.connect() as second:
        for subscriber in (first, second):
            subscriber("subscribe", "news")
        assert answers(publisher, [("publish", "news", noise(i)) for i in (1, 2)]) == [2, 2]
        for subscriber in (first, second):
            assert [brief(subscriber.read()[2]) for _ in (1, 2)] == brief([noise(1), noise(2)])


def test_a_long_write_trips_a_watch(front):
    with front.connect() as watcher, front.connect() as writer:
        assert watcher("watch", "k") == OK
        assert writer("set", "k", noise(1)) == OK
        assert [watcher("multi"), watcher("set", "k", "mine")] == [OK, QUEUED]
        watcher("exec")
        assert brief(watcher("get", "k")) == brief(noise(1))


def test_others_write_while_a_long_value_evicts(start_daemon, scratch):
    """The events tell the order in which the daemon did things."""
    flags = ("--maxmemory", "48mb", "--maxmemory-policy", "allkeys-lru")
    front = start_front(start_daemon, scratch, *flags)
    with front.connect() as writer, front.connect() as other, front.connect() as listener:
        fill(writer, 50)
        assert writer("config", "set", "notify-keyspace-events", "E$e") == OK
        listener("psubscribe", "__keyevent@0__:*")
        with ThreadPoolExecutor(1) as pool:
            written = pool.submit(writer, "set", "long", noise(1, 40 * MIB))
            while not written.done():
                assert isinstance(other("incr", "count"), int)
            assert written.result() == OK
        in_a_row = [0]
        while (event := listener.read())[3] != b"long":
            if event[2].endswith(b"evicted"):
                in_a_row[-1] += 1
            else:
                in_a_row.append(0)
    assert sum(in_a_row) > 70_000
    assert max(in_a_row) < sum(in_a_row) - 1000


def peak_memory(daemon):
    with open(f"/proc/{daemon.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.mark.parametrize("near", [False, True], ids=["local", "near cache"])
def test_an_mget_that_cannot_be_answered_copies_little(start, server, near):
    front = start(server.url)
    with connect(front) if near else front.connect() as client:
        assert client("set", "k", noise(1, MIB)) == OK
        assert len(client("get", "k")) == MIB
        before = peak_memory(front.daemon)
        assert is_error(client("mget", *65_536 * ["k"]), "256 MiB")
    assert peak_memory(front.daemon) - before < 64 * MIB


def test_a_long_copy_is_kept_once_there_is_room_for_it(start, server):
    front = start(server.url)
    value = noise(1, 9 * MIB)
    assert server("set", "k", value) == OK
    with front.connect() as local, connect(front) as client:
        fill(local, 16)
        assert answers(client, 2 * [("get", "k")]) == 2 * [brief(value)]
        wait_until(lambda: copies(front.daemon) == 1, "the copy")
        assert brief(client("get", "k")) == brief(value)
    assert link_count(front.daemon, "fetches") == 1
