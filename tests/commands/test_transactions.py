"""EXEC, a DEL of several keys and a script take effect whole or not at all."""

import mmap
import signal
import struct
import time

import pytest

from tests.persistence.steps import ALWAYS
from tests.support.programs import PATIENCE
from tests.support.redis_front import OK, QUEUED, Client, encode, is_error, start_front
from tests.support.upstreams import Server

KEYS = 30_000
NAMES = [f"key:{i}" for i in range(KEYS)]
PENDING_BATCH_OFFSET = 4480
FOREVER = "while true do end"


def queue(client, *commands):
    client.write(encode("multi") + b"".join(encode(*command) for command in commands))
    assert [client.read() for _ in range(1 + len(commands))] == [OK] + [QUEUED] * len(commands)


def begin_exec(client):
    # Each kind of step: a third of the keys get a value, a third a deadline, and a third go.
    kinds = [("set", "new"), ("expire", 100_000), ("del",)]
    queue(client, *((kinds[i % 3][0], name, *kinds[i % 3][1:]) for i, name in enumerate(NAMES)))
    client.send("exec")


def begin_script(client):
    script = """for i = 0, ARGV[1] - 1, 3 do
        redis.call('set', 'key:' .. i, 'new')
        redis.call('expire', 'key:' .. i + 1, 100000)
        redis.call('del', 'key:' .. i + 2)
    end"""
    client.send("eval", script, 0, KEYS)


def begin_del(client):
    client.send("del", *NAMES[2::3])


def state_of(client):
    """How many keys have the new value, have a deadline, and are gone."""
    values = client("mget", *NAMES)
    expires = int(client.info("keyspace")["db0"].split(",")[1].removeprefix("expires="))
    return values.count(b"new"), expires, values.count(None)


def kill_in_the_commit(front, begin):
    """False if the daemon was too quick for that."""
    with open(front.daemon.segment, "rb") as file, front.connect() as client:
        header = mmap.mmap(file.fileno(), 8192, prot=mmap.PROT_READ)
        assert client("mset", *(word for name in NAMES for word in (name, "old"))) == OK
        begin(client)
        client.socket.setblocking(False)
        deadline = time.monotonic() + PATIENCE

        def is_committing():
            return struct.unpack_from("I", header, PENDING_BATCH_OFFSET) != (0,)

        while not is_committing() and not client.input.peek(1):
            assert time.monotonic() < deadline
        front.daemon.kill()
        return is_committing()


@pytest.mark.parametrize("keeps_segment", [True, False], ids=["segment", "journal"])
@pytest.mark.parametrize("begin", [begin_exec, begin_script, begin_del])
def test_a_kill_in_the_commit_leaves_all_or_nothing(start_daemon, scratch, begin, keeps_segment):
    front = start_front(start_daemon, scratch, *ALWAYS, "--script-time-limit", "20s")
    third = KEYS // 3
    whole = (0, 0, third) if begin is begin_del else (third, third, third)
    for _ in range(50):
        was_committing = kill_in_the_commit(front, begin)
        front.daemon.start() if keeps_segment else front.daemon.reboot()
        with front.connect() as client:
            found = state_of(client)
        if was_committing:
            assert found == (whole if keeps_segment else (0, 0, 0))
            return
        assert found in (whole, (0, 0, 0))
    pytest.fail("no kill fell inside a commit")


def test_a_journal_that_is_cut_short_has_none_of_the_last_transaction(start_daemon, scratch):
    front = start_front(start_daemon, scratch, *ALWAYS)
    with front.connect() as client:
        assert client("mset", *(word for name in NAMES for word in (name, "old"))) == OK
        begin_exec(client)
        assert len(client.read()) == KEYS
    front.daemon.kill()
    last = max(front.daemon.dir.glob("journal-??????"))
    last.write_bytes(last.read_bytes()[:-100])
    front.daemon.reboot()
    with front.connect() as client:
        assert state_of(client) == (0, 0, 0)


@pytest.fixture
def front(start_daemon, scratch):
    return start_front(start_daemon, scratch, "--script-time-limit", "50ms")


def test_an_exec_that_does_not_fit_changes_nothing(front):
    with front.connect() as client, front.connect() as listener:
        listener("subscribe", "news")
        assert client("set", "a", "old") == OK
        value = bytes(6 << 20)
        queue(
            client,
            ("set", "a", "new"),
            ("publish", "news", "too soon"),
            ("select", 1),
            *(("set", name, value) for name in "bcd"),
        )
        assert is_error(client("exec"), "EXECABORT Transaction discarded because of: OOM ")
        assert client("get", "a") == b"old"
        assert client("publish", "news", "next") == 1
        assert listener.read() == [b"message", b"news", b"next"]
        assert list(client.info("keyspace")) == ["db0"]


def test_an_exec_whose_writes_outgrow_the_journal_is_refused(start_daemon, scratch):
    front = start_front(start_daemon, scratch, "--maxmemory", "48mb")
    with front.connect() as client:
        queue(client, *(("setrange", name, 60 << 20, "x") for name in "abcde"))
        assert is_error(client("exec"), "200 MiB")
        assert client("dbsize") == 0


def test_a_script_that_is_stopped_inside_an_exec_loses_only_its_own_writes(front):
    stopped = f"redis.call('incr', 'n') redis.call('flushall') redis.call('set', 'x', 1) {FOREVER}"
    with front.connect() as client:
        queue(client, ("incr", "n"), ("eval", stopped, 0), ("incr", "n"))
        first, script, last = client("exec")
        assert (first, last) == (1, 2) and is_error(script, "script-time-limit")
        assert client("keys", "*") == [b"n"]


def test_a_stopped_script_trips_no_watch_and_tells_no_subscriber(front):
    with front.connect() as client, front.connect() as watcher, front.connect() as listener:
        assert client("config", "set", "notify-keyspace-events", "E$") == OK
        listener("psubscribe", "*")
        assert watcher("watch", "k") == OK
        stopped = f"redis.call('set', 'k', 1) redis.call('publish', 'c', 'm') {FOREVER}"
        assert is_error(client("eval", stopped, 0), "script-time-limit")
        queue(watcher, ("publish", "c", "next"))
        assert watcher("exec") == [1]
        assert listener.read() == [b"pmessage", b"*", b"c", b"next"]


def test_a_long_list_of_keys_is_not_broken_by_a_message(front):
    names = {b"%010000d" % i for i in range(200)}
    with front.connect() as client, front.connect() as publisher:
        assert client("mset", *(word for name in names for word in (name, "v"))) == OK
        client("hello", 3)
        client("subscribe", "c")
        # Each script uses up a turn, so that a message comes between any two slices of the reply.
        one_turn = encode("publish", "c", "m") + encode("eval", "for i = 1, 1e5 do end", 0)
        front.daemon.process.send_signal(signal.SIGSTOP)
        client.send("keys", "*")
        publisher.write(one_turn * 100)
        front.daemon.process.send_signal(signal.SIGCONT)
        replies = [client.read() for _ in range(101)]
    [listed] = (reply for reply in replies if isinstance(reply, list))
    assert sorted(listed) == sorted(names)


def test_a_database_with_an_upstream_refuses_scripts(start_daemon, scratch):
    with Server(scratch) as upstream, Client(upstream.socket) as direct:
        config = scratch / "near.toml"
        config.write_text(f'[[upstream]]\ndatabase = 1\nurl = "unix://{upstream.socket}"\n')
        front = start_front(start_daemon, scratch, "--config", config, "--maxmemory", "16mb")
        with front.connect() as client:
            reaches = "redis.call('select', 1) return redis.call('set', 'k', 'v')"
            assert is_error(client("eval", reaches, 0), "no scripts")
            assert client("select", 1) == OK
            assert is_error(client("eval", "return 1", 0), "no scripts")
            assert client("del", "k", "l") == 0
        assert direct("dbsize") == 0
