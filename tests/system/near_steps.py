"""Fixtures and steps for tests that drive a near cache through larder-cli."""

from functools import partial

import pytest
from conftest import wait_until
from holding_proxy import HoldingProxy
from redis_front import OK
from upstreams import DATABASE, connect, link_count, link_info, start_near_cache

MISS, UNAVAILABLE, OUTCOME_UNKNOWN = 1, 3, 5  # larder-cli's exit statuses
LONG = "10m"  # a max-stale that plays no part in the test
SHORT, SHORT_SECONDS = "300ms", 0.3


@pytest.fixture(name="proxy")
def proxy_fixture(scratch, server):
    with HoldingProxy(scratch, server.socket) as started:
        yield started


@pytest.fixture(name="start")
def start_fixture(start_daemon, scratch):
    """start_near_cache, whose max-stale is LONG unless it is given."""
    return partial(start_near_cache, start_daemon, scratch, max_stale=LONG)


def cli(daemon, *words):
    return daemon.cli("-n", DATABASE, *words)


def get(daemon, key):
    """The value, or else the exit status."""
    done = cli(daemon, "get", key)
    return done.returncode or done.stdout


def ask(front, *words):
    """Sends a command as a Redis client, and gives the connection that its reply will come on."""
    client = connect(front)
    client.send(*words)
    return client


def copies(daemon):
    return int(daemon.ok("-n", DATABASE, "dbsize"))


def wait_for_count(daemon, field, least):
    wait_until(lambda: link_count(daemon, field) >= least, f"{field} to reach {least}")


def wait_for_error(daemon, part):
    wait_until(lambda: link_info(daemon)["last_error"], "a last_error")
    assert part in link_info(daemon)["last_error"]


def make_copy(daemon, server, key, value=b"old"):
    assert server("set", key, value) == OK
    # More than once only if a busy machine lets a short max-stale pass.
    wait_until(lambda: get(daemon, key) == value and cli(daemon, "keys", key).stdout, "a copy")


def assert_serves_local_keys(daemon):
    daemon.ok("set", "local", "v")
    assert daemon.ok("get", "local") == b"v"
