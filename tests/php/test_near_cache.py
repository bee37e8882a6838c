"""The extension on a database that has an upstream."""

import pytest

from tests.support.programs import wait_until
from tests.support.upstreams import DATABASE, start_near_cache


@pytest.fixture
def near(start_daemon, start_php, scratch, server):
    """near("copies") gives a Php on a host of its own, in front of the `server` fixture."""

    def start(mode, prefix="p:", **keys):
        daemon = start_near_cache(start_daemon, scratch, server.url, mode=mode, **keys).daemon
        return start_php({
            "larder.socket": daemon.socket, "larder.database": DATABASE, "larder.prefix": prefix,
            "session.save_handler": "larder",
        })

    return start


@pytest.mark.parametrize("mode", ["copies", "transparent"])
def test_hosts_share_the_upstreams_keys(near, server, mode):
    here, there = near(mode), near(mode)
    assert here("[apcu_store('k', [1.5], 500), apcu_store(['a' => 'x', 'n' => 1])]") == [True, []]
    assert (server("get", "p:a"), 400 < server("ttl", "p:k") <= 500) == (b"x", True)
    assert there("apcu_fetch(['k', 'a', 'absent'])") == {"k": [1.5], "a": "x"}
    assert there("[apcu_add('a', 1), apcu_inc('n'), apcu_cas('n', 2, 7), apcu_cas('n', 2, 8)]") == [
        False, 2, True, False]
    assert there("[apcu_exists('n'), apcu_entry('e', fn () => [1]), apcu_delete('n')]") == [
        True, [1], True]
    assert here("[apcu_entry('e', fn () => [2]), apcu_exists('n')]") == [[1], False]
    server.ok("set", "p:a", "changed")
    wait_until(lambda: there("apcu_fetch('a')") == "changed", "the copy to be dropped")

    server("hset", "p:hash", "field", "value")
    reads = here.attempt("[apcu_fetch('hash'), apcu_fetch(['hash', 'k'])]")
    # In copies mode the daemon refuses the read, which cannot be told from another refusal.
    assert (reads.warned() if mode == "copies" else reads.clean()) == [False, {"k": [1.5]}]

    visit = """session_id('ada'); session_start(); $_SESSION['n'] = ($_SESSION['n'] ?? 0) + 1;
        session_write_close(); return $_SESSION['n'];"""
    assert [host(visit) for host in (here, there, here, there)] == [1, 2, 3, 4]


def test_copies_mode_refuses_to_clear_or_list(near, server):
    php = near("copies")
    php("apcu_store('k', 1) && apcu_fetch('k')")
    assert php.attempt("apcu_clear_cache()").warned() is False
    assert php.attempt("apcu_delete(new APCUIterator())").value is False
    assert php.attempt("keys_of(new APCUIterator())").value == []
    assert (server("get", "p:k"), php("apcu_fetch('k')")) == (b"1", 1)


def test_transparent_mode_clears_the_prefix_upstream(near, server):
    php = near("transparent")
    server.ok("mset", "p:unread", 1, "p:read", 2, "other", 3)
    assert php("[apcu_fetch('read'), keys_of(new APCUIterator())]") == [2, ["read", "unread"]]
    assert php("[apcu_clear_cache(), apcu_fetch('read')]") == [True, False]
    assert server("keys", "*") == [b"other"]


def test_transparent_mode_refuses_to_clear_everything(near, server):
    server.ok("set", "other", 1)
    assert near("transparent", prefix="").attempt("apcu_clear_cache()").warned("prefix") is False
    assert server("dbsize") == 1


def test_a_lost_upstream_is_an_outage(near, server):
    php = near("transparent")
    php("apcu_store('k', 1)")
    server.kill()
    calls = "[apcu_store('k', 2), apcu_fetch('k'), apcu_fetch('j'), apcu_entry('e', fn () => 3)]"
    assert php.attempt(calls).warned() == [False, False, False, 3]
    server.start()
    wait_until(lambda: php("apcu_store('k', 4)"), "a write to succeed")
    assert server("get", "p:k") == b"4"


def test_hits_do_not_each_wait_to_delete_a_key_behind_a_silent_upstream(near, server):
    php = near("transparent", max_stale="60s")
    php("apcu_store('hot', 1); apcu_fetch('hot'); ini_set('larder.timeout_ms', '300');")
    wait_until(lambda: php.attempt("apcu_store('k', 1)").value, "the new connection")
    server.pause()
    assert php.attempt("apcu_store('k', 2)").value is False
    # If even one read in three waited, this would outlast the test's patience.
    reads = "array_map(function () { usleep(3000); return apcu_fetch('hot'); }, range(1, 300))"
    assert php.attempt(reads).value == [1] * 300
