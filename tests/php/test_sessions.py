"""session.save_handler = larder."""

import itertools
import os
import signal

import pytest

from tests.php.interpreter import together
from tests.support.programs import wait_until

HANDLER = {"session.save_handler": "larder", "session.gc_maxlifetime": 1000}
OPEN = "session_id('ada'); session_start();"
KEY = "php-session:ada"


@pytest.fixture
def visitor(start_php):
    return lambda settings=(): start_php({**HANDLER, **dict(settings)})


@pytest.fixture
def pool(start_fpm):
    return start_fpm(www=HANDLER)["www"]


def stored(daemon, key=KEY):
    return daemon.cli("get", key).stdout.strip()


def test_a_session_is_one_key_with_a_ttl(start_fpm, daemon):
    fpm = start_fpm(shop={**HANDLER, "larder.prefix": "shop:"}, blog=HANDLER)
    fpm["shop"](OPEN + "$_SESSION['name'] = 'Ada';")
    assert fpm["shop"](OPEN + "return $_SESSION;") == {"name": "Ada"}
    assert fpm["blog"](OPEN + "return $_SESSION;") == []
    assert stored(daemon, "php-session:shop:ada") == b'name|s:3:"Ada";'
    assert 900 < int(daemon.ok("ttl", "php-session:shop:ada")) <= 1000


@pytest.mark.parametrize("request_code", [
    "session_start(['read_and_close' => true]);",
    "session_start(['lazy_write' => true]); session_write_close();",
    "session_start(['lazy_write' => false]); session_write_close();",
])
def test_a_request_that_changes_nothing_renews_the_ttl(visitor, daemon, request_code):
    daemon.ok("set", KEY, "n|i:1;", "ex", 50)
    assert visitor()(f"session_id('ada'); {request_code} return $_SESSION;") == {"n": 1}
    assert int(daemon.ok("ttl", KEY)) > 900
    assert (stored(daemon), daemon.info("leased_keys")) == (b"n|i:1;", "0")


def test_strict_mode_takes_only_ids_that_exist(visitor, daemon):
    php = visitor({"session.use_strict_mode": 1})
    given = php(OPEN + "$_SESSION['n'] = 1; session_write_close(); return session_id();")
    assert given != "ada"
    assert daemon.ok("keys", "*").decode().split() == [f"php-session:{given}"]
    assert php(f"session_id('{given}'); session_start(); return [session_id(), $_SESSION];") == [
        given, {"n": 1}]


def test_strict_mode_keeps_a_session_that_is_still_empty(visitor):
    php = visitor({"session.use_strict_mode": 1})
    request = "session_start(); session_write_close(); return session_id();"
    assert php(request) == php(request)


@pytest.mark.parametrize("delete_old", [True, False])
def test_regenerating_the_id_moves_the_data_and_the_lock(visitor, daemon, delete_old):
    daemon.ok("set", KEY, "n|i:1;")
    php = visitor()
    new = php(OPEN + f"session_regenerate_id({delete_old}); return session_id();")
    assert daemon.info("leased_keys") == "1"
    assert visitor()(OPEN + "return $_SESSION;") == ([] if delete_old else {"n": 1})
    php("$_SESSION['n']++; session_write_close();")
    assert stored(daemon, f"php-session:{new}") == b"n|i:2;"


def test_destroying_and_aborting(visitor, daemon):
    daemon.ok("set", KEY, "n|i:1;")
    php = visitor()
    assert php(OPEN + "$_SESSION['n'] = 2; session_reset(); return $_SESSION;") == {"n": 1}
    php("$_SESSION['n'] = 3; session_abort();")
    assert (stored(daemon), daemon.info("leased_keys")) == (b"n|i:1;", "0")
    assert php(OPEN + "return [session_gc(), session_destroy()];") == [0, True]
    assert (daemon.ok("dbsize").strip(), daemon.info("leased_keys")) == (b"0", "0")


def test_a_handler_in_php_may_wrap_it(visitor, daemon):
    """Symfony and many applications do so."""
    visitor()("""
        session_set_save_handler(new class extends SessionHandler {
            function write($id, $data): bool { return parent::write($id, strtoupper($data)); }
        });""" + OPEN + "$_SESSION['n'] = null; session_write_close();")
    assert stored(daemon) == b"N|N;"


def test_concurrent_requests_lose_no_write(visitor):
    written = together([visitor() for _ in range(4)], f"""array_map(function () {{
        {OPEN}
        $visit = $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
        usleep(500);
        session_write_close();
        return $visit;
    }}, range(1, 25))""")
    assert sorted(sum(written, [])) == list(range(1, 101))


def test_clearing_the_cache_frees_no_lock(visitor, daemon):
    holder = visitor()
    holder(OPEN)
    assert visitor()("apcu_clear_cache()") is True
    assert daemon.info("leased_keys") == "1"


def test_the_wait_for_a_lock_ends_and_blocks_no_other_session(visitor):
    holder, other = visitor(), visitor({"larder.lock_wait_ms": 50})
    holder(OPEN + "$_SESSION['n'] = 1;")
    refused = other.attempt("session_id('ada'); return session_start();")
    assert refused.value is False and "lock" in refused.warnings[0]
    assert other("session_id('bob'); return session_start() && session_write_close();") is True
    holder("session_write_close()")
    assert other(OPEN + "return $_SESSION;") == {"n": 1}


def test_the_wait_for_a_lock_may_outlast_the_timeout(visitor):
    holder, waiter = visitor(), visitor({"larder.timeout_ms": 1000})
    holder(OPEN + "$_SESSION['n'] = 1;")
    waiter.send(OPEN + "return $_SESSION;")
    assert not waiter.has_answered(1.3)
    holder("session_write_close()")
    assert waiter.receive().clean() == {"n": 1}


@pytest.mark.parametrize("ending", ["killed", "fatal error", "memory limit"])
def test_the_lock_is_freed_when_its_request_dies(pool, daemon, gate, ending):
    daemon.ok("set", KEY, "n|i:1;")
    fatal = "trigger_error('no', E_USER_ERROR)" if ending == "fatal error" else (
        "ini_set('memory_limit', '8M'); str_repeat('x', 1 << 25)")
    holder = pool.send(f"{OPEN} $_SESSION['n'] = 2; {gate}; {fatal};")
    worker = gate.reached()
    waiter = pool.send(OPEN + "return $_SESSION;")
    assert not waiter.has_answered(0.1)
    if ending == "killed":
        os.kill(worker, signal.SIGKILL)
    else:
        gate.open()
    # Well before larder.lock_wait_ms. PHP saves the session even after a fatal error.
    assert waiter.has_answered(10)
    assert waiter.receive().clean() == {"n": 1 if ending == "killed" else 2}
    assert ("Fatal error" in holder.text()) == (ending != "killed")


def test_a_restart_alone_loses_no_write(visitor, daemon):
    php = visitor()
    for visit in 1, 2:  # a new session, and then one that exists
        php(OPEN + f"$_SESSION['n'] = {visit};")
        daemon.restart()
        php("session_write_close()")
        assert stored(daemon) == b"n|i:%d;" % visit


@pytest.mark.parametrize("before, meanwhile, after", [
    ("n|i:1;", "$_SESSION['n'] = 3; session_write_close();", b"n|i:3;"),
    (None, "$_SESSION['n'] = 3; session_write_close();", b"n|i:3;"),
    ("n|i:1;", "session_destroy();", None),
])
def test_a_request_that_lost_its_lock_overwrites_nothing(visitor, daemon, before, meanwhile, after):
    if before:
        daemon.ok("set", KEY, before)
    slow = visitor()
    slow(OPEN + "$_SESSION['n'] = 2;")
    daemon.restart()
    visitor()(OPEN + meanwhile)
    assert slow.attempt("session_write_close()").warnings
    assert stored(daemon) == after if after else daemon.ok("dbsize").strip() == b"0"


@pytest.mark.parametrize("settings, session_id, named", [
    ({"larder.lock_wait_ms": "30s"}, "ada", "larder.lock_wait_ms"),
    ({"larder.database": "abc"}, "ada", "larder.database"),
    ({"session.gc_maxlifetime": 0}, "ada", "session.gc_maxlifetime"),
    ({}, "shop:ada", "id"),  # which would be the session of a pool with a prefix
])
def test_a_bad_setting_or_id_starts_no_session(visitor, daemon, settings, session_id, named):
    refused = visitor(settings).attempt(f"session_id('{session_id}'); return session_start();")
    assert refused.value is False and "Larder" in refused.warnings[0]
    assert named in refused.warnings[0] and daemon.ok("dbsize").strip() == b"0"


def test_a_forked_child_leaves_its_parents_lock_alone(visitor, daemon):
    php = visitor()
    assert php(OPEN + "if (pcntl_fork() === 0) { exit(0); } pcntl_wait($end); return $end;") == 0
    assert daemon.info("leased_keys") == "1"
    php("$_SESSION['n'] = 1; session_write_close();")
    assert (stored(daemon), daemon.info("leased_keys")) == (b"n|i:1;", "0")


def test_no_session_starts_without_the_daemon(visitor, daemon):
    php = visitor()
    php(OPEN + "$_SESSION['n'] = 1; session_write_close();")
    daemon.kill()
    refused = php.attempt("ini_set('larder.timeout_ms', '50'); return session_start();")
    assert refused.value is False and refused.warnings
    daemon.start()
    wait_until(lambda: php.attempt("session_id('ada'); return session_start();").value)
    assert php("$_SESSION") == {"n": 1}


def test_a_lock_that_is_granted_too_late_is_not_kept(visitor, daemon):
    hasty = visitor({"larder.timeout_ms": 200})
    wait_until(lambda: hasty.attempt(OPEN + "return session_write_close();").value)
    daemon.process.send_signal(signal.SIGSTOP)
    assert hasty.attempt("session_start()").value is False
    daemon.process.send_signal(signal.SIGCONT)
    assert visitor({"larder.lock_wait_ms": 5000})(OPEN + "return session_status();") == 2


def test_in_strict_mode_a_waiting_request_does_not_revive_a_session(visitor, daemon):
    daemon.ok("set", KEY, "n|i:1;")
    leaving, waiting = visitor(), visitor({"session.use_strict_mode": 1})
    leaving(OPEN)
    waiting("null")
    clients = int(daemon.info("total_connections_received"))
    waiting.send(OPEN + "$_SESSION['n'] = 2; session_write_close();")
    asked = itertools.count(1)
    # It connects once to check the id, and then again for the lock. So does each question here.
    wait_until(lambda: int(daemon.info("total_connections_received")) - next(asked) >= clients + 2)
    leaving("session_destroy()")
    assert "not saved" in waiting.receive().warnings[0]
    assert daemon.ok("dbsize").strip() == b"0"


def test_a_setting_moves_the_next_session_but_not_the_open_one(visitor, daemon):
    php = visitor()
    new = php(OPEN + """$_SESSION['n'] = 1; ini_set('larder.prefix', 'tenant:');
        session_regenerate_id(true); session_write_close(); return session_id();""")
    php(OPEN + "session_write_close();")
    assert sorted(daemon.ok("keys", "*").decode().split()) == sorted(
        [f"php-session:{new}", "php-session:tenant:ada"])


def test_a_forked_child_does_not_cost_its_parent_the_session(visitor, daemon):
    visitor()(OPEN + """$_SESSION['a'] = 1;
        if (pcntl_fork() === 0) { @session_write_close(); exit(0); }
        pcntl_wait($end); $_SESSION['b'] = 2; session_write_close();""")
    assert stored(daemon) == b"a|i:1;b|i:2;"
