"""stale-if-error: copies outlive max-stale while the upstream cannot be reached."""

import time

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import is_error
from tests.support.upstreams import link_count, link_info, wait_for_link
from tests.upstream.near_steps import (
    LONG, MODES, SHORT, SHORT_SECONDS, UNAVAILABLE, ask, cli, get, wait_for_count, wait_for_hit,
)


def silence_with_a_copy(daemon, server):
    """Returns with the server paused, max-stale past, and a copy of k."""

    def keeps_its_copy():
        server.resume()
        server.ok("set", "k", "old")
        wait_for_hit(daemon, "k", b"old")
        drops = link_count(daemon, "drops")
        server.pause()
        time.sleep(SHORT_SECONDS)
        # More than once only if a busy machine lets max-stale pass too early.
        return link_count(daemon, "drops") == drops

    wait_until(keeps_its_copy, "a copy to outlive max-stale")


@pytest.mark.parametrize("mode, fault", zip(MODES, ["dead", "silent"]))
def test_only_copies_are_served_until_the_upstream_is_back(start, server, mode, fault):
    front = start(server.url, mode=mode, max_stale=SHORT, stale_if_error=LONG)
    daemon = front.daemon
    silence_with_a_copy(daemon, server)
    assert get(daemon, "k") == b"old"
    if fault == "dead":
        server.kill()
    wait_for_link(daemon, "down")
    assert link_count(daemon, "stale") == 1
    assert link_count(daemon, "unconfirmed_ms") >= SHORT_SECONDS * 1000
    assert get(daemon, "uncopied") == UNAVAILABLE
    assert cli(daemon, "set", "k", "refused").returncode == UNAVAILABLE
    with ask(front, "set", "k", "refused") as client:
        assert is_error(client.read(), "the upstream is unavailable")
        assert client("get", "k") == get(daemon, "k") == b"old"

    server.start() if fault == "dead" else server.resume()
    server.ok("set", "k", "new")
    wait_for_hit(daemon, "k", b"new")
    wait_until(lambda: link_count(daemon, "stale") == 0, "info to say that copies are fresh")


def test_the_extra_time_ends(start, server):
    front = start(server.url, max_stale=SHORT, stale_if_error=SHORT)
    server.ok("set", "k", "old")
    wait_for_hit(front.daemon, "k", b"old")
    server.kill()
    time.sleep(2 * SHORT_SECONDS)
    assert get(front.daemon, "k") == UNAVAILABLE
    with ask(front, "get", "k") as client:
        assert is_error(client.read(), "the upstream is unavailable")
    assert link_count(front.daemon, "stale") == 0


def test_it_is_off_by_default(start, server):
    daemon = start(server.url, max_stale=SHORT).daemon
    silence_with_a_copy(daemon, server)
    assert (get(daemon, "k"), link_count(daemon, "stale")) == (UNAVAILABLE, 0)


def test_a_copy_is_not_stale_within_max_stale(start, server):
    daemon = start(server.url, stale_if_error=LONG).daemon
    server.ok("set", "k", "old")
    wait_for_hit(daemon, "k", b"old")
    server.ok("set", "k", "new")
    wait_for_count(daemon, "invalidations", 1)
    wait_for_hit(daemon, "k", b"new")
    server.kill()
    wait_for_link(daemon, "down")
    assert (get(daemon, "k"), link_info(daemon)["stale"]) == (b"new", "0")
