"""A near cache that asks Sentinels for its master."""

import time

import pytest

from tests.support.redis_front import OK
from tests.support.upstreams import (
    Server, connect, link_count, link_info, wait_for_link, wait_for_proof,
)
from tests.upstream.near_steps import (
    MODES, SECRET, SHORT, SHORT_SECONDS, UNAVAILABLE, add_user, assert_follows, cli,
    documented_rights, get, make_copy, wait_for_error, wait_for_hit,
)
from tests.upstream.sentinels import NAME, Sentinels, replicated


@pytest.fixture
def sentinels(scratch, server):
    with Sentinels(scratch, server) as started:
        yield started


def test_a_failover_is_followed(start, scratch):
    with replicated(scratch) as (first, second), Sentinels(scratch, first) as sentinels:
        front = start(sentinels.url, mode="transparent")
        assert_follows(front.daemon, first)
        with connect(front) as client:
            assert client("set", "early", "v") == OK
            second.wait_for_master(first)
            sentinels.fail_over(second)
            second.ok("set", "k", "promoted")
            wait_for_hit(front.daemon, "k", b"promoted")
            assert_follows(front.daemon, second)
            assert client("set", "late", "v") == OK
        assert second("mget", "early", "late") == [b"v", b"v"]


@pytest.mark.parametrize("mode", MODES)
def test_an_old_master_that_still_answers_is_left(start, scratch, server, sentinels, mode):
    front = start(sentinels.url, mode=mode)
    with Server(scratch) as successor, connect(front) as client:
        assert client("set", "k", "old") == OK
        wait_for_hit(front.daemon, "k", b"old")
        successor.ok("set", "k", "new")
        # The first that is listed never hears of it.
        for each in sentinels.all[1:]:
            each.name(successor)
        wait_for_hit(front.daemon, "k", b"new")
        assert client("set", "k", "later") == OK
        assert (server("get", "k"), successor("get", "k")) == (b"old", b"later")
        assert_follows(front.daemon, successor)


def test_one_sentinel_of_three_cannot_move_the_link(start, scratch, server, sentinels):
    daemon = start(sentinels.url).daemon
    make_copy(daemon, server, "k")
    with Server(scratch) as stranger:
        sentinels.all[0].name(stranger)
        wait_for_proof(daemon)
        assert_follows(daemon, server)
        assert_follows(start(sentinels.url).daemon, server)
        assert "hello" not in stranger.calls()
    assert (link_count(daemon, "connects"), link_count(daemon, "drops")) == (1, 0)


@pytest.mark.parametrize("count, fault", [(3, "pause"), (2, "kill")])
def test_copies_are_fresh_while_half_the_sentinels_answer(start, scratch, server, count, fault):
    with Sentinels(scratch, server, count) as sentinels:
        daemon = start(sentinels.url, max_stale=SHORT).daemon
        first, second = sentinels.all[:2]
        getattr(first, fault)()
        time.sleep(SHORT_SECONDS)
        make_copy(daemon, server, "k")

        getattr(second, fault)()
        time.sleep(SHORT_SECONDS)
        assert get(daemon, "k") == UNAVAILABLE
        assert cli(daemon, "set", "k", "refused").returncode == UNAVAILABLE
        assert link_info(daemon)["link"] != "up"

        second.resume() if fault == "pause" else second.start()
        wait_for_hit(daemon, "k", b"old")


def test_sentinels_do_not_vouch_for_a_silent_master(start, server, sentinels):
    daemon = start(sentinels.url, max_stale=SHORT).daemon
    make_copy(daemon, server, "k")
    server.pause()
    time.sleep(SHORT_SECONDS)
    assert get(daemon, "k") == UNAVAILABLE
    server.resume()
    wait_for_hit(daemon, "k", b"old")


def test_the_first_sentinel_may_be_down_from_the_start(start, server, sentinels):
    sentinels.all[0].kill()
    assert_follows(start(sentinels.url).daemon, server)


def test_a_master_that_the_sentinels_do_not_know_is_named(start, sentinels):
    daemon = start(sentinels.url.replace(NAME, "misspelt"), linked=False).daemon
    wait_for_error(daemon, "misspelt")
    assert get(daemon, "k") == UNAVAILABLE


@pytest.mark.parametrize("place", ["sentinel_password", "sentinel_password_file"])
def test_the_sentinels_and_the_master_have_their_own_logins(start, scratch, server, place):
    theirs = "watchword"
    (scratch / "password").write_text(f"{theirs}\n")
    keys = {"sentinel_user": "watcher", place: "../password" if "file" in place else theirs}
    add_user(server, *documented_rights(), "+set")
    with Sentinels(scratch, server, count=1) as sentinels:
        [sentinel] = sentinels.all
        url = sentinels.url.replace("//", f"//larder:{SECRET}@") + "/3"
        daemon = start(url, "--loglevel", "debug", linked=False, **keys).daemon
        wait_for_error(daemon, "password")

        sentinel.ok("acl", "setuser", "watcher", "on", f">{theirs}", "+@all")
        wait_for_link(daemon)
        assert b" user=watcher " in sentinel("client", "list")
        with server.connect() as direct:
            assert direct("select", 3) == OK
            assert_follows(daemon, direct)
        assert b" user=larder " in server("client", "list") and server("acl", "log") == []
        told = repr([daemon.log(), daemon.ok("info", "all"), daemon.ok("config", "get", "*")])
        assert SECRET not in told and theirs not in told
