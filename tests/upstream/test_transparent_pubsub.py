"""Subscriptions through a transparent near cache, which are the upstream's."""

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import NULL, OK, PONG, Typed, encode, is_error, status

protocols = pytest.mark.parametrize("protocol", [2, 3])


def pushed(protocol, *words):
    return list(words) if protocol == 2 else Typed(">", list(words))


def subscribers(near):
    return near.server("pubsub", "numsub", "news")[1]


@protocols
@pytest.mark.parametrize(
    ("kind", "name", "publish", "heading"),
    [
        (b"", b"news", "publish", [b"message"]),
        (b"p", b"n*", "publish", [b"pmessage", b"n*"]),
        (b"s", b"news", "spublish", [b"smessage"]),
    ],
    ids=["channel", "pattern", "shard"],
)
def test_messages_cross_between_hosts(near, connect, protocol, kind, name, publish, heading):
    subscribe, unsubscribe = kind + b"subscribe", kind + b"unsubscribe"
    listeners = connect(near, protocol), connect(near.server, protocol)
    for listener in listeners:
        assert listener(subscribe, name) == pushed(protocol, subscribe, name, 1)
    for publisher, text in ((connect(near), b"from\r\nhere"), (near.server, b"far" * 100_000)):
        assert publisher(publish, "news", text) == 2
        for listener in listeners:
            assert listener.read() == pushed(protocol, *heading, b"news", text)
    for listener in listeners:
        assert listener(unsubscribe) == pushed(protocol, unsubscribe, name, 0)
    assert near.server(publish, "news", "unheard") == 0
    assert (listeners[0]("ping"), listeners[0]("incr", "n")) == (PONG, 1)


def test_a_subscriber_in_resp2_may_do_little_else(near, connect):
    client = connect(near)
    near.server("set", "k", "v")
    assert client("get", "k") == b"v"
    client("subscribe", "news")
    for words in (["get", "k"], ["set", "k", "w"], ["echo", "x"], ["multi"]):
        assert is_error(client(*words), "allowed in this context"), words
    assert client("ping", "x") == [b"pong", b"x"]
    assert near.server("get", "k") == b"v"


def test_a_subscriber_in_resp3_gets_replies_among_its_messages(near, connect):
    client, publisher = connect(near, 3), connect(near.server)
    client("subscribe", "news")
    assert client("get", "n") == NULL
    for number in range(200):
        client.write(encode("incr", "n") + encode("get", "n"))
        publisher.send("publish", "news", number)
    read = [client.read() for _ in range(600)]
    messages = [each for each in read if isinstance(each, Typed)]
    assert messages == [pushed(3, b"message", b"news", b"%d" % number) for number in range(200)]
    replies = [each for each in read if not isinstance(each, Typed)]
    assert replies == [each for number in range(1, 201) for each in (number, b"%d" % number)]


@protocols
def test_a_subscribers_ping_is_the_upstreams_to_answer(near, connect, protocol):
    """Libraries send it to learn whether messages can still reach them."""
    client = connect(near, protocol)
    client("subscribe", "news")
    assert client("ping", "x") == ([b"pong", b"x"] if protocol == 2 else b"x")
    assert [each["cmd"] for each in near.upstream_clients() if each["sub"] == "1"] == ["ping"]


def test_a_pipeline_goes_into_a_subscription_and_out_again(near, connect):
    raw = b"""set k v
        subscribe a b
        get k
        psubscribe c*
        unsubscribe b a none
        ping
        punsubscribe
        get k
        unsubscribe
        ping
        quit
    """
    ours, theirs = connect(near), connect(near.server)
    for client in (ours, theirs):
        client.write(raw)
    assert ours.input.read() == theirs.input.read() != b""


def test_a_reply_that_looks_like_a_message_is_a_reply(near, connect):
    client = connect(near)
    for words in ([b"message", b"news", b"text"], [b"subscribe", b"news", b"1"]):
        client("rpush", words[0], *words)
        assert client("lrange", words[0], 0, -1) == words
    assert client("ping") == PONG


def test_keyspace_events_are_the_upstreams_and_copies_raise_none(near, connect):
    listener, client = connect(near), connect(near)
    assert near.server("config", "set", "notify-keyspace-events", "KA") == OK
    near.daemon.ok("config", "set", "notify-keyspace-events", "KA")
    listener("subscribe", "__keyspace@0__:k")
    near.server("set", "k", "v")
    assert (client("get", "k"), client("dropcopies"), client("append", "k", "!")) == (b"v", OK, 2)
    assert [listener.read()[2], listener.read()[2]] == [b"set", b"append"]


@protocols
def test_a_subscription_ends_with_a_reset_or_with_its_client(near, connect, protocol):
    client = connect(near, protocol)
    client("subscribe", "news")
    assert connect(near)("pubsub", "numsub", "news") == [b"news", 1]
    assert client("reset") == status("RESET")
    wait_until(lambda: subscribers(near) == 0, "the subscription to end")
    assert client("subscribe", "news") == [b"subscribe", b"news", 1]
    client.close()
    wait_until(lambda: subscribers(near) == 0, "the subscription to end")


@protocols
def test_a_client_whose_subscription_is_lost_is_closed(near, connect, protocol):
    client, other = connect(near, protocol), connect(near)
    client("subscribe", "news")
    assert near.server("client", "kill", "type", "pubsub") == 1
    assert client.input.read() == b""
    assert other("publish", "news", "unheard") == 0
