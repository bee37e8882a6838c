"""A near cache behind a balancer, which gives each connection to the next of its servers."""

from contextlib import ExitStack

import pytest

from tests.support.redis_front import OK, is_error
from tests.support.upstreams import DATABASE, Server, connect
from tests.upstream.near_steps import (
    MODES, UNAVAILABLE, assert_follows, cli, get, wait_for_count, wait_for_hit,
)
from tests.upstream.relays import Mirrors, Relay

pytestmark = pytest.mark.parametrize("mode", MODES)


@pytest.fixture
def other(scratch):
    with Server(scratch) as started:
        yield started


@pytest.fixture
def balancer(scratch, server, other):
    """Its first connection goes to `server`."""
    with Relay(scratch, server.socket, other.socket) as started:
        yield started


def test_reads_follow_the_servers(start, server, other, balancer, mode):
    daemon = start(balancer.url, mode=mode).daemon
    for value in b"old", b"new", 200_000 * b"long", 200_000 * b"more", b"last":
        assert Mirrors(server, other)("set", "k", value) == OK
        wait_for_hit(daemon, "k", value)


def test_a_long_value_comes_from_the_server_that_tracks_it(start, server, other, balancer, mode):
    daemon = start(balancer.url, mode=mode).daemon
    server.ok("set", "k", 200_000 * b"a")
    other.ok("set", "k", 200_000 * b"b")
    assert get(daemon, "k") == 200_000 * b"a"


def test_writes_go_to_the_server_that_tracks_and_are_seen_at_once(
    start, server, other, balancer, mode
):
    front = start(balancer.url, mode=mode)
    assert_follows(front.daemon, server)
    with ExitStack() as stack:
        for number in range(6):
            client = stack.enter_context(connect(front))
            assert client("set", "k", number) == OK
            assert client("get", "k") == get(front.daemon, "k") == b"%d" % number
            if mode == "transparent":
                assert client("eval", "return redis.call('set', 'k', 'script')", 0) == OK
                assert client("get", "k") == b"script"
    assert other("dbsize") == 0


def test_writes_move_with_the_tracking_connection(start, server, other, balancer, mode):
    front = start(balancer.url, mode=mode)
    with connect(front) as client:
        assert client("set", "k", "first") == OK
        assert_follows(front.daemon, server)
        balancer.targets = [other.socket]
        assert server.cut(tracking=True) == 1
        wait_for_count(front.daemon, "connects", 2)
        balancer.targets = [server.socket, other.socket]
        assert client("set", "moved", "v") == OK
    assert_follows(front.daemon, other)
    assert (server("get", "moved"), other("get", "moved")) == (None, b"v")


def test_a_write_that_cannot_reach_that_server_is_refused(start, server, other, balancer, mode):
    front = start(balancer.url, mode=mode)
    balancer.targets = [other.socket]
    with connect(front) as client:
        assert is_error(client("set", "k", "v"), "balancer")
        assert balancer.accepted <= 1 + 1 + 64
        refused = cli(front.daemon, "set", "k", "v")
        assert refused.returncode == UNAVAILABLE and b"balancer" in refused.stderr
        assert server("dbsize") == other("dbsize") == 0

        server.ok("set", "k", "still read")
        wait_for_hit(front.daemon, "k", b"still read")
        balancer.targets = [server.socket, other.socket]
        assert client("set", "k", "v") == OK
    front.daemon.ok("-n", DATABASE, "set", "l", "v")
    assert server("mget", "k", "l") == [b"v", b"v"]
