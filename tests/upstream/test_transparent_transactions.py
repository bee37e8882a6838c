"""MULTI and WATCH through a transparent near cache."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.programs import PATIENCE
from tests.support.redis_front import NULL, NULL_ARRAY, OK, QUEUED, encode, is_error
from tests.support.transparent import words_of


def transact(client, script):
    assert client("multi") == OK
    for words in words_of(script):
        assert client(*words) == QUEUED, words
    return client("exec")


def test_nothing_is_sent_before_exec(near, connect):
    client = connect(near)
    with near.recording() as reached:
        assert [client("multi"), client("incr", "dropped"), client("discard")] == [OK, QUEUED, OK]
        assert [client("multi"), client("incr", "n"), client("get", "n")] == [OK, QUEUED, QUEUED]
    assert reached <= {"discard", "unwatch"}
    assert client("exec") == [1, b"1"]
    assert near.server("keys", "*") == [b"n"]


@pytest.mark.parametrize("protocol", [2, 3])
def test_transactions_get_the_upstreams_replies(near, connect, protocol):
    script = """
        exec; discard; multi; exec; set k old; get k
        multi; get k; set k new; get k; lpush k x; ping; echo x; exec; get k
        multi; xadd x 1-1 f v; xrange x - +; blpop none 0; zadd z 1.5 a; zscore z a; exec
        multi; set k lost; junk a; exec; get k
        multi; set k lost; xadd x; exec; get k
        multi; set k lost; get a b; exec; get k
        multi; set k lost; object junk; exec; get k
        multi; set k lost; object encoding; exec; get k
        multi; set k nested; multi; exec; get k
        multi; set k watched; watch k; exec; get k
        multi; set k lost; discard x; exec; get k
        multi; set k lost; exec x; exec; get k
        multi; set k lost; reset; exec; get k; flushall
    """
    ours, theirs = (
        [(words, client(*words)) for words in words_of(script)]
        for client in (connect(near, protocol), connect(near.server, protocol))
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "command", ["client setname me", "hello 3", "auth secret", "subscribe c", "psubscribe c*"]
)
def test_commands_on_the_connection_are_refused_inside(near, connect, command):
    client = connect(near)
    assert (client("multi"), client("set", "k", "v")) == (OK, QUEUED)
    assert is_error(client(*command.split()))
    assert is_error(client("exec"), "EXECABORT")
    assert (client("get", "k"), client("client", "getname")) == (None, None)


def test_select_inside_outlasts_the_transaction(near, connect):
    client, behind = connect(near), connect(near.server)
    behind("select", 2)
    assert transact(client, "set k zero; select 2; set k two") == [OK] * 3
    assert (client("get", "k"), client("append", "k", "!")) == (b"two", 4)
    assert (near.server("get", "k"), behind("get", "k")) == (b"zero", b"two!")

    # Not if it fails, or is never run.
    assert is_error(transact(client, "select 99")[0])
    client("watch", "k")
    behind("append", "k", "!")
    assert transact(client, "select 0") == NULL_ARRAY
    assert (client("append", "k", "!"), client("get", "k")) == (6, b"two!!!")


@pytest.mark.parametrize(("protocol", "aborted"), [(2, NULL_ARRAY), (3, NULL)])
def test_any_write_trips_a_watch(near, connect, protocol, aborted):
    client, other = connect(near, protocol), connect(near)
    for write in (near.server, other, client, near.daemon.ok):
        assert client("watch", "k") == OK
        write("set", "k", "theirs")
        assert transact(client, "set k mine") == aborted
        assert near.server("get", "k") == b"theirs"
    assert client("watch", "k") == OK
    assert transact(client, "set k mine") == [OK]
    assert other("get", "k") == near.server("get", "k") == b"mine"


@pytest.mark.parametrize(
    "ending", ["unwatch", "multi; discard", "multi; exec", "multi; junk; exec", "reset"]
)
def test_reads_skip_the_copies_for_as_long_as_a_watch_lasts(near, connect, ending):
    def forwarded_reads(reader):
        with near.recording() as reached:
            assert (reader("get", "k"), reader("hget", "h", "f")) == (b"v", b"w")
        return reached

    client, other = connect(near), connect(near)
    near.server("set", "k", "v")
    near.server("hset", "h", "f", "w")
    forwarded_reads(client)
    near.wait_for_copies(2)
    assert client("watch", "another") == OK
    assert (forwarded_reads(client), forwarded_reads(other)) == ({"get", "hget"}, set())
    for words in words_of(ending):
        client(*words)
    assert client("dbsize") == 2  # whatever ends the watch upstream has arrived
    assert forwarded_reads(client) == set()
    near.server("set", "another", 1)
    assert transact(client, "incr n") == [1]


def test_optimistic_counting_loses_nothing_beside_another_host(near, connect):
    clients = [connect(near), connect(near, 3), connect(near), connect(near.server)]
    start = threading.Barrier(len(clients), timeout=PATIENCE)

    def count(client):
        start.wait()
        done = 0
        while done < 50:
            client("get", "n")  # leaves a copy
            client("watch", "n")
            done += transact(client, f"set n {int(client('get', 'n')) + 1}") == [OK]

    near.server("set", "n", 0)
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(count, clients))
    assert near.server("get", "n") == b"200"


def test_pipelined_transactions_are_answered_in_order(near, connect):
    client = connect(near)
    commands = words_of("watch n; multi; incr n; get n; exec; get n")
    client.write(b"".join(encode(*words) for words in commands) * 100)
    for number in range(1, 101):
        text = b"%d" % number
        assert [client.read() for _ in commands] == [OK, OK, QUEUED, QUEUED, [number, text], text]


def test_a_client_whose_watch_is_lost_is_closed(near, connect):
    client, other = connect(near), connect(near)
    assert (client("watch", "k"), other("set", "k", "v")) == (OK, OK)
    [watcher] = (each for each in near.upstream_clients() if each["cmd"] == "watch")
    assert near.server("client", "kill", "id", watcher["id"]) == 1
    assert client.input.read() == b""
    assert other("get", "k") == b"v"
