"""The prefix, the database, bad settings, and living beside APCu."""

import pytest


def keys(daemon, *flags):
    return sorted(daemon.ok(*flags, "keys", "*").decode().split())


def test_clearing_and_iterating_cover_only_the_prefix(start_php, daemon):
    # Read as a pattern, the prefix would match the other keys and not its own.
    php = start_php({"larder.prefix": "[ab]*?:"})
    others = ["a12:k", "b1:k", "k"]
    for key in others:
        daemon.ok("set", key, "theirs")
    for clear in "apcu_clear_cache()", "apcu_delete(new APCUIterator())":
        php("apcu_store(['k' => 1, 'j' => 2])")
        assert keys(daemon) == ["[ab]*?:j", "[ab]*?:k", *others]
        assert php("keys_of(new APCUIterator('/^.$/'))") == ["j", "k"]
        assert php("apcu_cache_info()")["num_entries"] == 2
        assert php(clear) is True
        assert keys(daemon) == others


@pytest.mark.parametrize("prefix, key", [
    ("", "php-session:ada"), ("php-", "php-session:php-:ada"), ("shop:", "php-session:shop:ada"),
])
def test_clearing_and_iterating_leave_sessions_alone(start_php, daemon, prefix, key):
    php = start_php({"larder.prefix": prefix, "session.save_handler": "larder"})
    php("session_id('ada'); session_start(); $_SESSION['n'] = 1; session_write_close();")
    for clear in "apcu_clear_cache()", "apcu_delete(new APCUIterator())":
        php("apcu_store('k', 1)")
        assert php("keys_of(new APCUIterator())") == ["k"]
        assert php(clear) is True
        assert keys(daemon) == [key]


def test_settings_take_effect_when_they_are_changed(php, daemon, start_daemon):
    other = start_daemon()
    php("apcu_store('first', 1)")
    php("ini_set('larder.prefix', 'p:'); apcu_store('second', 1);")
    php("ini_set('larder.database', '15'); apcu_store('third', 1);")
    php(f"ini_set('larder.socket', '{other.socket}'); apcu_store('fourth', 1);")
    assert php("apcu_clear_cache() && apcu_store('fifth', 1)") is True
    assert keys(daemon) == ["first", "p:second"]
    assert (keys(daemon, "-n", 15), keys(other, "-n", 15)) == (["p:third"], ["p:fifth"])
    php("array_map('ini_restore', ['larder.socket', 'larder.database', 'larder.prefix'])")
    assert php("apcu_fetch(['first', 'second', 'third', 'fifth'])") == {"first": 1}


@pytest.mark.parametrize("name, value", [
    ("larder.database", "abc"), ("larder.database", "16"), ("larder.database", "-1"),
    ("larder.database", "1x"), ("larder.timeout_ms", "soon"), ("larder.timeout_ms", "0"),
])
def test_a_bad_setting_is_named_and_touches_no_database(start_php, daemon, name, value):
    daemon.ok("set", "k", "kept")
    php = start_php({name: value})
    calls = "[apcu_fetch('k'), apcu_store('k', 1), apcu_delete('k'), apcu_clear_cache()]"
    assert php.attempt(calls).warned(name) == [False] * 4
    assert name in php.attempt(r"(new Larder\Client())->get('k')").thrown["message"]
    assert php(f"ini_set('{name}', '{0 if 'database' in name else 9000}'); return apcu_fetch('k');"
               ) == "kept"


def test_settings_that_change_inside_a_callback(php, daemon):
    """The computation holds on to a connection that the new settings replace."""
    assert php("""apcu_entry('k', function () {
        foreach (range(1, 15) as $number) {
            ini_set('larder.database', "$number");
            ini_set('larder.prefix', "p$number:");
            apcu_store('inner', 1);
        }
        return 'computed';
    })""") == "computed"
    assert (keys(daemon), keys(daemon, "-n", 15)) == (["k"], ["p15:inner"])
    assert daemon.info("leased_keys") == "0"


@pytest.mark.parametrize("order", [("apcu", "larder"), ("larder", "apcu")])
def test_beside_apcu(start_php, daemon, order):
    php = start_php({"session.save_handler": "larder"}, extensions=order)
    assert php("[apcu_store('k', 1), keys_of(new APCUIterator()), ini_get('apc.shm_size')]") == [
        True, ["k"], "32M"]
    php(r"(new Larder\Client())->set('own', 'v')")
    php("session_id('ada'); session_start(); $_SESSION['n'] = 1; session_write_close();")
    assert keys(daemon) == ["own", "php-session:ada"]
    (warning,) = php.stderr().strip().splitlines()
    assert "Warning" in warning and "APCu" in warning


def test_starting_is_silent_and_needs_no_daemon(start_php, scratch):
    php = start_php({"larder.socket": scratch / "absent"})
    assert "larder.socket" in php("ob_start(); phpinfo(INFO_MODULES); return ob_get_clean();")
    assert php.stderr() == ""


def test_a_prefix_that_is_too_long_to_clear_is_named(start_php):
    assert start_php({"larder.prefix": "*" * 500})("apcu_clear_cache()") is True
    php = start_php({"larder.prefix": "p" * 501})
    assert php.attempt("apcu_clear_cache()").warned("larder.prefix") is False


@pytest.mark.parametrize("name", ["Larder.Database", "larder.db"])
def test_an_unknown_setting_is_named_at_startup(start_php, name):
    php = start_php({name: 1})
    php("null")
    assert php.stderr().count("there is no setting") == 1 and name in php.stderr()
