"""No read is staler than max-stale, whatever befalls an upstream or a daemon."""

import math
import signal
import time

import pytest

from tests.support.redis_front import OK
from tests.support.upstreams import Server, link_count, link_info
from tests.upstream.clusters import NODE_TIMEOUT_MS, Cluster, slot_of
from tests.upstream.relays import Mirrors, Relay
from tests.upstream.sentinels import Sentinels, replicated
from tests.upstream.staleness import (
    ABSENT, KEYS, MAX_STALE, Checker, Read, Write, set_in_any_way, start_checked, violations,
)

HISTORY = [
    Write(0, 0, "k", ABSENT),
    Write(10, 11, "k", 1),
    Write(20, 21, "k", 2, daemon=0),
    Write(30, math.inf, "k", 3, acknowledged=False, daemon=0),
    Write(40, 41, "k", ABSENT),
]


@pytest.mark.parametrize(
    "began, version, daemon, complaint",
    [
        (11 + MAX_STALE * 0.9, ABSENT, 1, None),
        (11 + MAX_STALE * 1.1, ABSENT, 1, "stale"),
        (21 + MAX_STALE * 0.9, 1, 1, None),
        (21 + MAX_STALE * 1.1, 1, 1, "stale"),
        (20.9, 1, 0, None),
        (21.001, 1, 0, "older than a write through its daemon"),
        (19, 2, 0, "never written"),
        (39, 2, 0, None),
        (50, 2, 0, "stale"),
        (50, 3, 0, None),
        (50, ABSENT, 0, None),
    ],
)
def test_the_checker_knows_a_bad_read(began, version, daemon, complaint):
    read = Read(began, began, "k", "missed" if version == ABSENT else "hit", version, daemon)
    found = list(violations(HISTORY, [read]))
    assert [each.startswith(complaint) for each in found] == ([True] if complaint else [])


@pytest.fixture
def fronts(start_daemon, scratch, server):
    return start_checked(start_daemon, scratch, server, server)


def test_the_upstream_is_flushed(scratch, server, fronts):
    with Checker(scratch, server, fronts) as checker:
        for command in (["flushall"], ["flushdb", "async"]):
            with checker.erasing():
                assert server(*command) == OK
            checker.expect_service()


def test_the_upstream_restarts(scratch, server, fronts):
    with Checker(scratch, server, fronts) as checker:
        with checker.erasing():
            server.kill()
            server.start()
        checker.expect_service()

        with checker.erasing():
            server.kill()
            checker.expect_refusals(*fronts)
            server.start()
    assert all(link_count(front.daemon, "connects") >= 3 for front in fronts)


def test_the_upstream_is_stopped(scratch, server, fronts):
    with Checker(scratch, server, fronts) as checker:
        server.pause()
        try:
            checker.expect_refusals(*fronts)
        finally:
            server.resume()


@pytest.mark.parametrize("tracking", [True, False])
def test_one_of_the_two_connections_is_cut(scratch, server, fronts, tracking):
    with Checker(scratch, server, fronts) as checker:
        with checker.writers_held():
            assert server.cut(tracking) >= 1


def test_a_daemon_is_stopped(scratch, server, fronts):
    with Checker(scratch, server, fronts) as checker:
        fronts[0].daemon.process.send_signal(signal.SIGSTOP)
        try:
            checker.expect_refusals(fronts[0])
        finally:
            fronts[0].daemon.process.send_signal(signal.SIGCONT)


def test_a_daemon_is_killed(scratch, server, fronts):
    daemon = fronts[0].daemon
    with Checker(scratch, server, fronts) as checker:
        daemon.kill()
        daemon.start()
        checker.expect_service()

        daemon.kill()
        checker.expect_refusals(fronts[0])
        daemon.start()


def test_a_clusters_masters_fail_over(start_daemon, scratch):
    """First a manual one. Then the new master, which a url names, dies for good."""
    with Cluster(scratch, masters=3, spares=1) as cluster:
        first, second = cluster.owner(slot_of(KEYS[0])), cluster.spares[0]
        cluster.replicate(second, first)
        lost = [key for key in KEYS if cluster.owner(slot_of(key)) is first]
        fronts = start_checked(start_daemon, scratch, first, second)
        with Checker(scratch, cluster, fronts) as checker:
            second.ok("cluster", "failover")
            cluster.wait_for_promotion(second)
            checker.expect_service()

            # A write that the replica lacks would be lost by the cluster itself.
            with checker.writers_held():
                first.wait_for_master(second)
                cluster.kill(second)
            checker.expect_refusals(*fronts, keys=lost)
            checker.expect_hits(set(KEYS) - set(lost))
            cluster.set_node_timeout(500)
            cluster.wait_for_promotion(first)
            cluster.set_node_timeout(NODE_TIMEOUT_MS)
        assert [link_info(front.daemon)["nodes"] for front in fronts] == ["3", "3"]


def suffer_faults(checker, server, fronts):
    with checker.writers_held():
        server.cut(tracking=True)
    checker.expect_service()
    server.pause()
    try:
        checker.expect_refusals(*fronts)
    finally:
        server.resume()
    checker.expect_service()
    with checker.erasing():
        server.kill()
        server.start()


def test_over_tls(start_daemon, scratch, authority):
    with Server(scratch, tls=authority.issue("IP:127.0.0.1")) as server:
        fronts = start_checked(start_daemon, scratch, server, server, tls_ca_file=authority.file)
        with Checker(scratch, server, fronts) as checker:
            suffer_faults(checker, server, fronts)


def test_in_transparent_mode_with_scripts_and_transactions(start_daemon, scratch, server):
    fronts = start_checked(start_daemon, scratch, server, server, mode="transparent")
    with Checker(scratch, server, fronts, set_in_any_way) as checker:
        suffer_faults(checker, server, fronts)


def test_behind_a_balancer(start_daemon, scratch, server):
    with Server(scratch) as other, Relay(scratch, server.socket, other.socket) as balancer:
        fronts = start_checked(start_daemon, scratch, balancer, balancer)
        with Checker(scratch, Mirrors(server, other), fronts, store=None) as checker:
            for each in server, other:
                each.cut(tracking=True)
                checker.expect_service()


@pytest.mark.parametrize("old_master", ["dies", "still answers"])
def test_sentinels_name_another_master(start_daemon, scratch, old_master):
    with replicated(scratch) as (first, second), Sentinels(scratch, first) as sentinels:
        fronts = start_checked(start_daemon, scratch, sentinels, sentinels)
        with Checker(scratch, sentinels, fronts) as checker:
            # A write that only the old master takes would be lost by the failover itself.
            with checker.writers_held(0, 1):
                with checker.writers_held(None):
                    second.wait_for_master(first)
                    if old_master == "dies":
                        sentinels.fail_over(second, meanwhile=first.kill)
                    else:
                        sentinels.name(second)
                        second.ok("replicaof", "no", "one")
                time.sleep(MAX_STALE)
