"""The rights that a near cache's user needs: those in the manual, and those that it once gave."""

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, QUEUED, is_error
from tests.support.upstreams import DATABASE, connect, link_count, wait_for_proof
from tests.upstream.near_steps import (
    FETCHED_AT_ONCE, MODES, add_user, assert_follows, documented_rights, get, wait_for_hit,
)

RELEASED_RIGHTS = (
    "+client|id +client|tracking +subscribe +ping +select +cluster|slots +asking +get +pttl "
    "+multi +exec +eval &__redis__:invalidate ~*"
).split()
LONG_VALUE = 2 * FETCHED_AT_ONCE * b"v"


@pytest.mark.parametrize(
    "used, command, output",
    [
        ("+get", "get k", "1"),
        ("+get", "mget k k", "1 1"),
        ("+get", "exists k", "1"),
        ("+set", "set k 2 keepttl", "OK"),
        ("+set", "mset k 2 l 3", "OK"),
        ("+get +set", "set k 2 ifeq 1", "OK"),
        ("+del", "del k", "1"),
        ("+get +del", "delifeq k 1", "1"),
        ("+get +getdel", "getdel k", "1"),
        ("+get +getex", "getex k ex 100", "1"),
        ("+incrby", "incr k", "2"),
        ("+set +incrby", "incr new ex 100", "1"),
        ("+get +incrby", "incr k xx", "2"),
        ("+pexpire", "pexpire k 100000", "1"),
        ("+persist", "persist k", "1"),
    ],
)
def test_the_documented_rights_are_enough(start, server, used, command, output):
    login = add_user(server, *documented_rights(), *used.split())
    with server.connect() as direct:
        assert direct("select", 3) == direct("set", "k", 1, "ex", 1000) == OK
    front = start(f"{server.url}/3", **login)
    assert front.daemon.ok("-n", DATABASE, *command.split()).decode().split() == output.split()
    assert server("acl", "log") == []


@pytest.mark.parametrize("mode", MODES)
def test_the_documented_rights_cover_all_that_the_link_does_unasked(start, server, mode):
    daemon = start(server.url, mode=mode, **add_user(server, *documented_rights(mode))).daemon
    server.ok("mset", "k", "v", "long", LONG_VALUE)
    wait_for_hit(daemon, "long", LONG_VALUE)
    wait_until(lambda: get(daemon, "k") == b"v" and "touch" in server.calls(), "a TOUCH")
    assert server("acl", "log") == []


def test_transparent_mode_needs_only_the_rights_of_its_programs_besides(start, server):
    used = "+set +hset +hget +sadd +sismember +scan +dbsize +flushdb +watch +publish +lpush +blpop"
    if server("command", "info", "hpttl") != [None]:
        used += " +hpttl"
    login = add_user(server, *documented_rights("transparent"), *used.split(), "&news")
    front = start(f"{server.url}/3", mode="transparent", **login)
    with connect(front) as client:
        for command, reply in [
            ("hset h f v", 1),
            ("hget h f", b"v"),
            ("sadd s m", 1),
            ("sismember s m", 1),
            ("watch k", OK),
            ("multi", OK),
            ("set k v", QUEUED),
            ("exec", [OK]),
            ("get k", b"v"),
            ("eval return(1) 0", 1),
            ("lpush l x", 1),
            ("blpop l 0", [b"l", b"x"]),
            ("publish news x", 0),
            ("scan 0 match k", [b"0", [b"k"]]),
            ("dbsize", 3),
            ("flushdb", OK),
            ("hget h f", None),
        ]:
            assert client(*command.split()) == reply, command
        assert server("acl", "log") == []
        assert is_error(client("lpop", "l"), "NOPERM")


def test_a_user_with_the_released_rights_keeps_working(start, server):
    front = start(server.url, **add_user(server, *RELEASED_RIGHTS, "+set"))
    daemon = front.daemon
    assert_follows(daemon, server)
    server.ok("mset", "long", LONG_VALUE, "empty", "", "a", 1, "b", 2)
    wait_for_hit(daemon, "long", LONG_VALUE)
    with connect(front) as client:
        assert client("mget", "a", "absent", "empty", "b") == [b"1", None, b"", b"2"]
    for _ in range(10):  # long enough for a TOUCH to be due
        assert get(daemon, "a") == b"1"
        wait_for_proof(daemon)
    assert_follows(daemon, server)
    assert (link_count(daemon, "connects"), link_count(daemon, "drops")) == (1, 0)
