"""Fixtures and steps for tests that drive a near cache through larder-cli."""

import re
import select
from functools import partial

import pytest

from tests.support.installing import SOURCE
from tests.support.programs import wait_until
from tests.support.redis_front import OK
from tests.support.upstreams import DATABASE, connect, link_count, link_info, start_near_cache
from tests.upstream.holding_proxy import HoldingProxy

MISS, UNAVAILABLE, OUTCOME_UNKNOWN = 1, 3, 5  # larder-cli's exit statuses
LONG = "10m"  # a max-stale that plays no part in the test
SHORT, SHORT_SECONDS = "300ms", 0.3
MODES = ["copies", "transparent"]
SECRET = "open-sesame"
FETCHED_AT_ONCE = 131_072  # a longer value is read on a connection that does not track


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


def ask_and_miss(front, key):
    """ask() for a GET, which the daemon has found no copy for by the time that this returns."""
    before = int(front.daemon.info("keyspace_misses"))
    client = ask(front, "get", key)
    wait_until(lambda: int(front.daemon.info("keyspace_misses")) > before, f"a miss of {key}")
    return client


def is_unanswered(client):
    return not select.select([client.socket], [], [], 0.1)[0]


def copies(daemon):
    return int(daemon.ok("-n", DATABASE, "dbsize"))


def wait_for_count(daemon, field, least):
    wait_until(lambda: link_count(daemon, field) >= least, f"{field} to reach {least}")


def wait_for_error(daemon, part):
    wait_until(lambda: link_info(daemon)["last_error"], "a last_error")
    found = link_info(daemon)["last_error"]
    assert part in found, found


def make_copy(daemon, server, key, value=b"old"):
    assert server("set", key, value) == OK
    # More than once only if a busy machine lets a short max-stale pass.
    wait_until(lambda: get(daemon, key) == value and cli(daemon, "keys", key).stdout, "a copy")


def wait_for_hit(daemon, key, value):
    """Until the value is read without a fetch. KEYS shows no copies in transparent mode."""

    def hits():
        before = link_count(daemon, "fetches")
        return get(daemon, key) == value and link_count(daemon, "fetches") == before

    wait_until(hits, f"a hit on {key}")


def assert_follows(daemon, server, key="k"):
    """It copies the server's key, hears of a change, and writes there."""
    for value in b"old", b"new":
        assert server("set", key, value) == OK
        wait_for_hit(daemon, key, value)
    daemon.ok("-n", DATABASE, "set", key, "written")
    assert get(daemon, key) == server("get", key) == b"written"


def documented_rights(mode="copies"):
    """The ACL rules that the manual prints for that mode."""
    page = (SOURCE / "docs/upstream.md").read_text()
    rights = []
    for first in ["ping", "command"] if mode == "transparent" else ["ping"]:
        [line] = re.findall(rf"^\+{first}\b.*", page, re.MULTILINE)
        rights += line.split()
    return rights


def add_user(server, *rights):
    """Gives the keys of an [[upstream]] that logs in as that user."""
    server.ok("acl", "setuser", "larder", "reset", "resetchannels", "on", f">{SECRET}", *rights)
    return {"user": "larder", "password": SECRET}


def assert_serves_local_keys(daemon):
    daemon.ok("set", "local", "v")
    assert daemon.ok("get", "local") == b"v"
