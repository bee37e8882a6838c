"""CLIENT INFO, LIST, KILL, NO-EVICT, NO-TOUCH and REPLY."""

from contextlib import ExitStack

import pytest
import redis

from tests.support.programs import PATIENCE, wait_until
from tests.support.redis_front import OK, PONG, Client, error, start_front, status
from tests.support.transparent import Near, near_cache

MIB = 1 << 20


@pytest.fixture
def start(start_daemon, scratch):
    return lambda *flags: start_front(start_daemon, scratch, *flags, tcp=True)


@pytest.fixture
def front(start):
    return start("--maxmemory", "128mb")


@pytest.fixture
def near(start_daemon, scratch):
    with near_cache(start_daemon, scratch, "redis-server") as started:
        yield started


@pytest.fixture(params=["front", "near", "server"])
def either(request):
    """Larder, alone and as a near cache, and Redis, to show that the test expects what it does."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connected(target, tcp=False):
            client = stack.enter_context(Client(target.port) if tcp else target.connect())
            client.id = client("client", "id")
            return client

        yield connected


def fields_of(text):
    line = text if isinstance(text, bytes) else text.value
    return dict(field.split("=", 1) for field in line.decode().split())


def own_fields(client):
    return fields_of(client("client", "info"))


def listed(witness, client):
    """Empty once the client has gone."""
    return fields_of(witness("client", "list", "id", client.id))


def address_of(client):
    return "{}:{}".format(*client.socket.getsockname())


def is_closed(client):
    return client.input.read() == b""


# ---- INFO and LIST ----


def test_the_fields_are_those_of_redis_in_its_order(front, server, connect):
    expected = [name for name in own_fields(connect(server)) if not name.startswith("lib-")]
    assert list(own_fields(connect(front))) == [*expected, "lib-name", "lib-ver"]


def test_redis_py_reads_them(front):
    with redis.Redis("127.0.0.1", front.port, client_name="py", socket_timeout=PATIENCE) as client:
        info = client.client_info()
        assert (info["id"], info["name"], info["argv-mem"]) == (client.client_id(), "py", 10)
        assert [each["name"] for each in client.client_list()] == ["py"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("select 3", {"flags": "N", "db": "3", "redir": "-1", "events": "r", "argv-mem": "0"}),
        ("client no-evict on", {"flags": "e", "cmd": "client|no-evict"}),
        ("hello 3; client tracking on", {"flags": "t", "redir": "0", "resp": "3"}),
        ("hello 3; client tracking on bcast; subscribe c", {"flags": "PtB", "sub": "1"}),
        ("watch k; set k 1", {"flags": "d"}),
        ("multi; get k", {"flags": "x", "multi": "1"}),
        ("junk", {"cmd": "NULL", "obl": "0", "oll": "0", "omem": "0", "multi-mem": "0"}),
    ],
)
def test_the_fields_follow_what_the_client_does(either, connect, script, expected):
    if isinstance(either, Near) and ("bcast" in script or "watch" in script):
        pytest.skip("a near cache refuses BCAST, and only its upstream knows of a tripped watch")
    client = connect(either, tcp=True)
    for command in script.split(";"):
        client(*command.split())
    fields = listed(connect(either), client)
    assert {name: fields[name] for name in expected} == expected
    assert (fields["addr"], fields["laddr"]) == (address_of(client), f"127.0.0.1:{either.port}")


def test_the_fields_show_what_the_buffers_hold(front, connect):
    client, witness = connect(front), connect(front)
    client("multi")
    client("set", "k", "v" * 1000)
    assert int(listed(witness, client)["multi-mem"]) > 1000
    client("discard")

    witness("setrange", "long", 8 * MIB, "x")
    client.write(b"get long\r\nunfinished")
    wait_until(lambda: listed(witness, client)["events"] == "rw")
    fields = listed(witness, client)
    assert (fields["flags"], fields["qbuf"], fields["oll"], fields["obl"]) == ("U", "10", "1", "2")
    assert int(fields["tot-mem"]) >= int(fields["omem"]) > 8 * MIB


# ---- KILL ----


def test_kill_refuses_what_redis_refuses(front, server, connect):
    ours, theirs = connect(front), connect(server)
    for words in (
        *("", "nowhere:1", "id 0", "id -1", "id x", "id 99", "id 99 id", "type x", "type master"),
        *("type slave", "user x", "user DEFAULT", "skipme x", "x y", "addr x", "laddr x"),
    ):
        assert ours("client", "kill", *words.split()) == theirs("client", "kill", *words.split())
    assert ours("client", "kill", "maxage", 0) == error("ERR maxage should be greater than 0")


@pytest.mark.parametrize(
    ("words", "reply", "victims"),
    [
        ("{address}", OK, {"tcp"}),
        ("addr {address}", 1, {"tcp"}),
        ("laddr 127.0.0.1:{port}", 1, {"tcp"}),
        ("id {id}", 1, {"unix"}),
        ("id {id} type pubsub", 0, set()),
        ("type pubsub", 1, {"subscriber"}),
        ("type normal", 2, {"tcp", "unix"}),
        ("user default skipme yes", 3, {"tcp", "unix", "subscriber"}),
    ],
)
def test_kill_closes_the_clients_that_match(either, connect, words, reply, victims):
    killer = connect(either)
    clients = {name: connect(either, tcp=name == "tcp") for name in ("tcp", "unix", "subscriber")}
    clients["subscriber"]("subscribe", "c")
    words = words.format(
        address=address_of(clients["tcp"]), port=either.port, id=clients["unix"].id
    )
    killer.write(f"client kill {words}\r\nclient list\r\n".encode())
    assert killer.read() == reply
    assert len(killer.read().splitlines()) == 4 - len(victims)
    for name, client in clients.items():
        assert is_closed(client) if name in victims else client("ping")


def test_killing_oneself_gives_the_reply_first_and_runs_nothing_more(either, connect):
    client = connect(either)
    client.write(b"client kill id %d skipme no\r\nset k 1\r\n" % client.id)
    assert client.read() == 1
    assert is_closed(client)
    assert connect(either)("exists", "k") == 0


def test_kill_by_age(front, connect):
    old, killer = connect(front), connect(front)
    assert killer("client", "kill", "maxage", 1000) == 0
    wait_until(lambda: listed(killer, old)["age"] != "0")
    assert killer("client", "kill", "maxage", 1) == 1
    assert is_closed(old)


# ---- NO-EVICT and NO-TOUCH ----


def hold_replies(witness, client, key):
    """The client asks for a long value and does not read it."""
    client.send("get", key)
    wait_until(lambda: "w" in listed(witness, client).get("events", "w"), "the reply to wait")


@pytest.mark.parametrize("all_ask", [False, True])
def test_no_evict_is_passed_over_while_the_limit_can_be_kept(front, connect, all_ask):
    witness = connect(front)
    witness("setrange", "longest", 62 * MIB, "x")
    witness("setrange", "long", 58 * MIB, "x")
    largest, *others = (connect(front) for _ in range(18))
    for client in [largest, *others] if all_ask else [largest]:
        assert client("client", "no-evict", "on") == OK
    hold_replies(witness, largest, "longest")
    for client in others:
        hold_replies(witness, client, "long")
    assert witness.info()["dropped_connections"] == "1"
    assert bool(listed(witness, largest)) != all_ask


def test_no_touch_reads_without_counting_an_access(start, connect):
    client = connect(start("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0,
                           "--lfu-decay-time", 0))
    client("set", "k", "v")

    def accesses_by(script):
        before = client("object", "freq", "k")
        for command in script.split(";"):
            client(*command.split())
        return client("object", "freq", "k") - before

    assert accesses_by("client no-touch on; get k") == 0
    assert accesses_by("touch k") == 1
    assert accesses_by("client no-touch off; get k") == 1
    assert accesses_by("multi; get k; client no-touch on; get k; exec") == 1
    assert accesses_by("reset; get k") == 1


def test_reset_undoes_the_switches(front, connect):
    client = connect(front, tcp=True)
    client("hello", 3)
    for switch in ("no-evict", "no-touch", "tracking"):
        assert client("client", switch, "maybe") == error("ERR syntax error")
        assert client("client", switch, "on") == OK
    assert own_fields(client)["flags"] == "teT"
    assert client("reset") == status("RESET")
    assert own_fields(client)["flags"] == "N"


# ---- REPLY ----


@pytest.mark.parametrize("mode", ["off", "skip"])
@pytest.mark.parametrize("protocol", [2, 3])
def test_subscriptions_are_confirmed_while_replies_are_not_sent(either, connect, mode, protocol):
    client = connect(either)
    client("hello", protocol)

    def next_message():
        reply = client.read()
        return reply if protocol == 2 else reply.value

    client.send("client", "reply", mode)
    client.send("subscribe", "a", "b")
    assert [next_message(), next_message()] == [[b"subscribe", b"a", 1], [b"subscribe", b"b", 2]]
    connect(either)("publish", "a", "news")
    assert next_message() == [b"message", b"a", b"news"]
    client.send("unsubscribe", "a", "b")
    assert [next_message()[0], next_message()[0]] == [b"unsubscribe"] * 2
    assert (client("client", "reply", "on"), client("ping")) == (OK, PONG)
