"""Snapshots: when they are taken, and what comes back from them."""

import itertools
import re
import time

import pytest

from tests.persistence.steps import (
    Rounds, assert_deadline, contents, make_keys, now_ms, put, saved_files, sleep_past,
    wait_for_saves,
)
from tests.support.programs import wait_until

LRU = ("--maxmemory-policy", "allkeys-lru")


def test_a_clean_stop_keeps_values_deadlines_and_databases(daemon):
    keys = {n: put(daemon, make_keys(f"db{n}", 500), n) for n in (0, 7, 15)}
    odd = {"empty": b"", "large": bytes(range(256)) * 12_000}
    for key, value in odd.items():
        daemon.ok("-n", 1, "-x", "set", key, stdin=value)
    deadline = now_ms() + 3_600_000
    daemon.ok("-n", 7, "pexpireat", "db7:1", deadline)
    assert daemon.stop() == 0
    daemon.reboot()

    assert daemon.info("last_start") == "disk"
    assert {n: contents(daemon, n) for n in keys} == keys
    assert {key: daemon.ok("-n", 1, "get", key) for key in odd} == odd
    assert_deadline(daemon, "db7:1", deadline, 7)
    assert int(daemon.ok("-n", 7, "ttl", "db7:2")) == -1


def test_the_interval_saves_only_after_a_change(start_daemon):
    daemon = start_daemon("--save-interval", "50ms")
    for saves in (0, 1):
        daemon.cli("get", "k")
        daemon.cli("del", "absent")
        time.sleep(0.3)
        assert int(daemon.info("rdb_saves")) == saves
        daemon.ok("set", "k", saves)
        wait_for_saves(daemon, saves + 1)
    daemon.reboot()
    assert contents(daemon) == {"k": "1"}


def test_keys_that_expired_meanwhile_are_dropped(daemon):
    daemon.ok("set", "stays", "v")
    deadline = now_ms() + 700
    daemon.ok("set", "goes", "v", "pxat", deadline)
    assert daemon.stop() == 0
    in_time = now_ms() < deadline
    sleep_past(deadline)
    daemon.reboot()
    assert int(daemon.ok("dbsize")) == 1
    assert daemon.info("rdb_last_load_keys_expired") == "1" or not in_time


def test_a_smaller_maxmemory_evicts_in_the_saved_access_order(start_daemon):
    daemon = start_daemon(*LRU)
    hot = put(daemon, make_keys("hot", 200, 1000))
    cold = put(daemon, make_keys("cold", 6000, 1000))
    time.sleep(0.3)
    for _ in range(3):
        daemon.ok("mget", *hot)
    assert daemon.stop() == 0
    daemon.reboot(*LRU, "--maxmemory", "3mb")

    found = contents(daemon)
    assert int(daemon.info("used_memory")) <= 3 << 20
    assert found.items() <= (hot | cold).items()
    assert 1000 < len(found) < 3200
    assert len(found.keys() & hot.keys()) >= 180  # chance would keep under half


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_smaller_maxmemory_keeps_what_may_not_be_evicted(daemon, policy):
    keys = put(daemon, make_keys("k", 3000, 1000))
    assert daemon.stop() == 0
    daemon.reboot("--maxmemory", "1mb", "--maxmemory-policy", policy)
    assert contents(daemon) == keys
    assert "over maxmemory" in daemon.log()
    assert daemon.cli("set", "more", "v").returncode == 4


@pytest.mark.parametrize("start", ["start", "reboot"])
@pytest.mark.parametrize("mode", ["snapshot", "journal"])
def test_keys_evicted_at_start_do_not_come_back(start_daemon, mode, start):
    """Deleting such a key changes nothing in the cache, so nothing else would record it."""
    flags = ("--persistence", mode, *LRU)
    daemon = start_daemon(*flags)
    put(daemon, make_keys("k", 6000, 1000))
    assert daemon.stop() == 0
    getattr(daemon, start)(*flags, "--maxmemory", "2mb")
    kept = contents(daemon)
    assert daemon.stop() == 0
    daemon.reboot(*flags)
    assert len(kept) < 6000
    assert contents(daemon).keys() <= kept.keys()


def test_a_snapshot_taken_under_writes_is_right_key_by_key(daemon):
    still = put(daemon, make_keys("still", 20_000))
    rounds = Rounds()
    for _ in range(3):
        with rounds.writing(daemon):
            oldest = rounds.acknowledged
            daemon.ok("save")
        daemon.reboot()
        found = contents(daemon)
        assert all(oldest <= number <= rounds.begun for number in rounds.found_in(found))
        assert found.items() >= still.items()
        assert len(found) == len(still) + len(rounds.names)


def save_then_delete(daemon):
    daemon.ok("mset", "session", "v", "other", "v")
    daemon.ok("save")
    daemon.ok("del", "session")


def test_a_stale_snapshot_is_loaded_and_its_age_logged(daemon):
    save_then_delete(daemon)
    daemon.reboot()
    assert contents(daemon) == {"session": "v", "other": "v"}
    assert re.search(r"is \d+ s old.*stale.*load-stale-snapshot", daemon.log())


@pytest.mark.parametrize("mode", ["snapshot", "journal"])
def test_a_stale_snapshot_can_be_passed_over_for_good(daemon, mode):
    save_then_delete(daemon)
    daemon.reboot("--persistence", mode, "--load-stale-snapshot", "false")
    assert contents(daemon) == {}
    assert "starting empty" in daemon.log()
    daemon.ok("set", "new", "v")
    assert daemon.stop() == 0
    daemon.reboot()
    assert contents(daemon) == {"new": "v"}


def test_a_current_snapshot_is_not_stale_even_after_kills(start_daemon):
    daemon = start_daemon("--load-stale-snapshot", "false")
    daemon.ok("set", "k", "v")
    daemon.ok("save")
    for _ in range(2):
        daemon.reboot()
        assert contents(daemon) == {"k": "v"}


def test_persistence_none_writes_no_keys(start_daemon):
    daemon = start_daemon("--persistence", "none", "--save-interval", "10ms")
    daemon.ok("set", "k", "a secret")
    assert b"persistence" in daemon.cli("save").stderr
    assert daemon.stop() == 0
    assert saved_files(daemon) == {}
    assert not any(b"a secret" in path.read_bytes() for path in daemon.dir.iterdir())
    daemon.reboot()
    assert contents(daemon) == {}


@pytest.mark.parametrize("modes", itertools.permutations(["none", "snapshot", "journal"]), ids=str)
def test_switching_modes_loses_nothing(start_daemon, modes):
    daemon = start_daemon("--persistence", modes[-1])
    expected = put(daemon, make_keys("first", 10))
    for mode in modes:
        assert daemon.stop() == 0
        daemon.start("--persistence", mode, "--load-stale-snapshot", "false")
        daemon.ok("del", expected.popitem()[0])
        expected |= put(daemon, make_keys(mode, 10))
        if mode != "none":
            assert daemon.stop() == 0
            daemon.reboot()
        assert contents(daemon) == expected


def test_journals_are_read_and_then_removed_in_snapshot_mode(start_daemon):
    daemon = start_daemon("--persistence", "journal", "--appendfsync", "always")
    daemon.ok("set", "a", "1")
    daemon.reboot("--persistence", "snapshot", "--save-interval", "10ms")
    daemon.ok("set", "b", "2")
    wait_for_saves(daemon)
    wait_until(lambda: daemon.info("rdb_changes_since_last_save") == "0")
    assert list(saved_files(daemon)) == ["snapshot"]
    daemon.reboot()
    assert contents(daemon) == {"a": "1", "b": "2"}
