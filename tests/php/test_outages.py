"""The apcu_* functions while the daemon is absent, stopped, restarted or full."""

import signal

import pytest

from tests.support.programs import wait_until

WRITES = """[apcu_store('k', 2), apcu_add('new', 2), apcu_inc('n', 1, $ok), $ok, apcu_dec('n'),
    apcu_cas('c', 1, 2), apcu_delete('d'), apcu_clear_cache(), apcu_store(['a' => 1, 5 => 2]),
    apcu_delete(['d', 'e'])]"""
FAILED = [False] * 8 + [{"a": -1, "5": -1}, ["d", "e"]]


def stop(daemon):
    daemon.process.send_signal(signal.SIGSTOP)


def test_with_no_daemon_every_call_fails_with_one_warning(start_php, scratch):
    # With this timeout, a call that waited would outlast the test's patience.
    php = start_php({"larder.socket": scratch / "absent", "larder.timeout_ms": 100_000})
    assert php.attempt("[apcu_fetch('k', $ok), $ok]").warned(str(scratch / "absent")) == [False] * 2
    assert php(WRITES) == FAILED
    assert php("[apcu_fetch(['k']), apcu_exists('k'), apcu_exists(['k']), apcu_key_info('k')]") == [
        [], False, [], None]
    assert php("[keys_of(new APCUIterator()), apcu_cache_info(), apcu_sma_info()]") == [
        [], False, False]
    assert php("apcu_entry('k', fn ($key) => [$key])") == ["k"]


def test_a_daemon_that_starts_late_is_found(php, daemon):
    daemon.stop()
    assert php.attempt("apcu_store('k', 1)").warned() is False
    daemon.start()
    wait_until(lambda: php("apcu_store('k', 2)"), "a write to succeed")
    assert php("apcu_fetch('k')") == 2


@pytest.mark.parametrize("attached", [True, False])
def test_a_stopped_daemon_is_waited_for_once(start_php, daemon, attached):
    php = start_php({"larder.timeout_ms": 300})
    if attached:
        wait_until(lambda: php.attempt("apcu_store('c', 1)").value)
    stop(daemon)
    assert php.attempt("apcu_store('k', 1)").warned() is False
    # If even one call in ten waited, this would outlast the test's patience.
    rounds = php(f"array_map(fn () => [{WRITES}, apcu_entry('e', fn () => 7)], range(1, 100))")
    assert rounds == [[FAILED, 7]] * 100
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: php.attempt("apcu_store('back', 1)").value, "a write to succeed")


def test_each_outage_has_its_own_warning(php, daemon):
    for _ in range(2):
        wait_until(lambda: php("apcu_store('k', 1)"), "a write to succeed")
        daemon.kill()
        assert php.attempt("[apcu_store('k', 2), apcu_fetch('other'), apcu_store('k', 3)]"
                           ).warned() == [False] * 3
        daemon.start()


@pytest.mark.parametrize("write", [
    "apcu_store('k', 'new')", "apcu_store(['k' => 'new'])",
    "apcu_delete('k')", "apcu_delete(['k'])", "apcu_delete(new APCUIterator(['k']))",
])
def test_a_key_whose_write_failed_is_not_served(start_php, daemon, write):
    php, other = start_php({"larder.prefix": "p:"}), start_php({"larder.prefix": "p:"})
    php("apcu_store(['k' => 'old', 'untouched' => 'kept'])")
    daemon.kill()
    php.attempt(write).warned()
    assert php("[apcu_fetch('k'), apcu_exists('k'), apcu_fetch(['k', 'untouched'])]") == [
        False, False, {"untouched": "kept"}]
    assert php("apcu_entry('k', fn () => 'computed')") == "computed"
    daemon.start()
    assert other("apcu_fetch('k')") == "old"

    def is_deleted():
        assert php("apcu_fetch('k')") is False
        return other("apcu_fetch('k')") is False

    wait_until(is_deleted, "the key to be deleted")
    other("apcu_store('k', 'newer')")
    assert php("apcu_fetch(['k', 'untouched'])") == {"k": "newer", "untouched": "kept"}


def test_a_failed_write_is_remembered_under_another_timeout(php, daemon):
    php("apcu_store('k', 'old'); ini_set('larder.timeout_ms', '14000'); apcu_store('j', 1);")
    daemon.kill()
    php.attempt("apcu_store('k', 'new')").warned()
    assert php("ini_restore('larder.timeout_ms'); return apcu_fetch(['k', 'j']);") == {"j": 1}


def test_a_restart_between_calls_goes_unnoticed(php, daemon):
    php("apcu_store('k', [1])")
    daemon.restart()
    assert php("[apcu_fetch('k'), apcu_inc('n')]") == [[1], 1]


def test_a_store_that_does_not_fit_removes_the_old_value(start_daemon, start_php):
    small = start_daemon("--maxmemory", "2mb", "--maxmemory-policy", "noeviction")
    php = start_php({"larder.socket": small.socket})
    php("apcu_store(['k' => 'old', 'j' => 'old']); $long = str_repeat('x', 3 << 20);")
    assert php.attempt("apcu_store('k', $long)").warned() is False
    assert php.attempt("apcu_store(['j' => $long, 'fits' => 1])").value == {"j": -1}
    assert small.ok("keys", "*").split() == [b"fits"]
    assert php.attempt("apcu_entry('e', fn () => $long) === $long").value is True
    assert small.info("leased_keys") == "0"


def test_a_computation_outlives_the_daemon(php, daemon, gate):
    php.send(f"apcu_entry('k', function () {{ {gate}; return 'computed'; }})")
    gate.reached()
    daemon.kill()
    gate.open()
    assert php.receive().warned() == "computed"


@pytest.mark.parametrize("write", [
    "apcu_store(['k' => [2], 'j' => [2]])", "apcu_delete(['k', 'j'])",
    "apcu_delete(new APCUIterator(['k', 'j']))",
])
def test_a_warning_may_be_turned_into_an_exception_that_uses_the_cache(php, daemon, write):
    """Laravel and Symfony throw from their error handlers."""
    php("apcu_store(['k' => 1, 'j' => 1])")
    daemon.kill()
    outcome = php.attempt("""
        set_error_handler(function ($level, $message) {
            apcu_store('logged', $message);
            throw new ErrorException($message);
        });
        try { %s; } finally { restore_error_handler(); }""" % write)
    assert outcome.thrown["class"] == "ErrorException"
    assert php("apcu_fetch(['k', 'j'])") == []


@pytest.mark.parametrize("taken_again", ["'lock', 'other', 60", "'lock', 'token', 60"])
def test_a_late_delete_spares_a_lock_that_was_taken_since(start_php, daemon, taken_again):
    php, other = start_php(), start_php()
    php("apcu_add('lock', 'token', 60)")
    daemon.kill()
    php.attempt("apcu_delete('lock')").warned()
    daemon.start()
    daemon.ok("del", "lock")  # as if it had expired
    assert other(f"apcu_add({taken_again})") is True
    assert php("[apcu_add('lock', 'third'), apcu_exists('lock')]") == [False, True]


def attached_with_a_short_timeout(start_php):
    """The key n holds 5."""
    php = start_php({"larder.timeout_ms": 200})
    wait_until(lambda: php.attempt("apcu_store('n', 5)").value)
    return php


@pytest.mark.parametrize("key, write", [
    ("n", "apcu_store('n', 6)"), ("n", "apcu_inc('n')"), ("n", "apcu_cas('n', 5, 6)"),
    ("new", "apcu_add('new', 6)"),
])
def test_a_write_that_is_applied_late_does_not_undo_a_failed_delete(start_php, daemon, key, write):
    php = attached_with_a_short_timeout(start_php)
    stop(daemon)
    assert php.attempt(f"[{write}, apcu_delete('{key}')]").value == [False, False]
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: php.attempt(f"apcu_add('{key}', 7)").value, "the key to be deleted")


def test_a_computed_value_that_is_stored_late_does_not_undo_a_failed_delete(start_php, daemon,
                                                                            gate):
    php = attached_with_a_short_timeout(start_php)
    php.send(f"[apcu_entry('k', function () {{ {gate}; return 'stale'; }}), apcu_delete('k')]")
    gate.reached()
    stop(daemon)
    gate.open()
    assert php.receive().value == ["stale", False]
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: php.attempt("apcu_add('k', 7)").value, "the key to be deleted")


def test_an_add_that_times_out_leaves_the_key_alone(start_php, daemon):
    php = attached_with_a_short_timeout(start_php)
    stop(daemon)
    assert php.attempt("[apcu_add('n', 6), apcu_fetch('n')]").value == [False, 5]
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: php.attempt("apcu_store('back', 1)").value, "a write to succeed")
    assert php("apcu_fetch('n')") == 5


def test_a_read_asks_nothing_of_the_daemon_after_an_increment_timed_out(start_php, daemon):
    def requests_during(action):
        before = int(daemon.info("total_commands_processed"))
        action()
        return int(daemon.info("total_commands_processed")) - before

    php = attached_with_a_short_timeout(start_php)
    stop(daemon)
    assert php.attempt("apcu_inc('n')").value is False
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: daemon.ok("get", "n").strip() == b"6", "the increment")
    assert requests_during(lambda: php("apcu_fetch('n')")) == requests_during(lambda: None)


def test_keys_deleted_by_name_through_an_iterator_are_not_served(start_php, daemon):
    php = attached_with_a_short_timeout(start_php)
    stop(daemon)
    calls = "[apcu_delete(new APCUIterator(['other', 'n'])), apcu_fetch('n')]"
    assert php.attempt(calls).value == [False, False]
    daemon.kill()
    daemon.start()
    wait_until(lambda: php.attempt("apcu_add('n', 7)").value, "the key to be deleted")


def test_a_reader_without_rights_forgets_its_failed_writes(start_daemon, start_php, scratch):
    daemon = start_daemon("--readonly-socket", scratch / "readonly")
    daemon.ok("set", "k", "kept")
    php = start_php({"larder.socket": scratch / "readonly"})
    assert php("apcu_fetch('k')") == "kept"
    daemon.kill()
    php.attempt("apcu_store('k', 'new')").warned()
    daemon.start()
    assert php("apcu_fetch('k')") == "kept"
