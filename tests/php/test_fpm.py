"""The apcu_* functions in the workers of a real php-fpm."""

import os
import signal

import pytest

from tests.support.programs import wait_until


def test_pools_keep_to_their_own_settings(start_fpm, daemon):
    fpm = start_fpm(
        shop={"larder.prefix": "shop:"}, blog={"larder.prefix": "blog:"},
        wiki={"larder.prefix": "shop:", "larder.database": 3}, broken={"larder.database": "abc"},
    )
    names = "shop", "blog", "wiki"
    for name in names:
        assert fpm[name](f"apcu_store('k', '{name}')") is True
    assert fpm["broken"].attempt("apcu_store('k', 1)").warned("larder.database") is False
    assert [fpm[name]("apcu_fetch('k')") for name in names] == list(names)
    assert fpm["shop"]("apcu_clear_cache()") is True
    assert [fpm[name]("apcu_fetch('k')") for name in names] == [False, "blog", "wiki"]
    assert daemon.ok("keys", "*").split() == [b"blog:k"]


def test_a_requests_own_settings_end_with_it(start_fpm):
    pool = start_fpm(workers=1, www={"larder.prefix": "www:"})["www"]
    pool("apcu_store('k', 'usual')")
    for name, value in ("larder.prefix", "other:"), ("larder.database", "2"):
        assert pool(f"ini_set('{name}', '{value}'); return apcu_add('k', 'changed');") is True
        assert pool("apcu_fetch('k')") == "usual"


def test_a_worker_connects_once(start_fpm, daemon):
    pool = start_fpm(workers=1, www={})["www"]
    request = r"[apcu_inc('n'), (new Larder\Client())->increment('m'), scandir('/proc/self/fd')]"
    first = pool(request)
    before = int(daemon.info("total_connections_received"))
    for number in range(2, 22):
        assert pool(request) == [number, number, first[2]]
    # Asking for the count is itself a connection.
    assert int(daemon.info("total_connections_received")) == before + 1


def test_the_cache_outlives_a_reload(start_fpm, daemon, gate):
    fpm = start_fpm(www={})
    fpm["www"]("apcu_store('k', ['kept'])")
    interrupted = fpm["www"].send(f"apcu_entry('e', function () {{ {gate}; return 'old'; }})")
    gate.reached()
    fpm.reload()
    assert interrupted.text() == ""
    wait_until(lambda: daemon.info("leased_keys") == "0", "the key to be freed")
    assert fpm["www"]("[apcu_fetch('k'), apcu_entry('e', fn () => 'new')]") == [["kept"], "new"]


def test_a_waiter_takes_over_from_a_killed_worker(start_fpm, gate):
    pool = start_fpm(www={})["www"]
    holder = pool.send(f"apcu_entry('k', function () {{ {gate}; return 'first'; }})")
    worker = gate.reached()
    waiter = pool.send("apcu_entry('k', fn () => 'second')")
    assert not waiter.has_answered(0.1)
    os.kill(worker, signal.SIGKILL)
    # Well before the lease of 30 s would have run out.
    assert waiter.has_answered(10)
    assert (holder.text(), waiter.receive().clean(), pool("apcu_fetch('k')")) == (
        "", "second", "second")


ENDINGS = {
    "fatal error": ("trigger_error('gave up', E_USER_ERROR);", "gave up"),
    "exit": ("exit('gave up');", "gave up"),
    "exception": ("throw new Exception('gave up');", "gave up"),
    "memory limit": ("ini_set('memory_limit', '8M'); str_repeat('x', 1 << 25);", "memory size"),
    "time limit": ("set_time_limit(1); while (true);", "Maximum execution time"),
    "fatal error in a fiber": (
        "(new Fiber(fn () => apcu_entry('f', fn () => trigger_error('gave up', E_USER_ERROR))))"
        "->start();", "gave up"),
    "fatal error beside a suspended fiber": (
        "$fiber = new Fiber(fn () => apcu_entry('f', fn () => Fiber::suspend()));"
        "$fiber->start(); trigger_error('gave up', E_USER_ERROR);", "gave up"),
    "exit beside a suspended fiber": (
        "$fiber = new Fiber(fn () => apcu_entry('f', fn () => Fiber::suspend()));"
        "$fiber->start(); exit('gave up');", "gave up"),
    "fatal error while storing": (
        "class Bad { function __sleep() { trigger_error('gave up', E_USER_ERROR); } }"
        "return new Bad();", "gave up"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_ending_inside_entry_frees_the_keys(start_fpm, start_php, daemon, gate, ending):
    code, message = ENDINGS[ending]
    pool, waiter = start_fpm(workers=1, www={})["www"], start_php()
    holder = pool.send(
        f"apcu_entry('k', fn () => apcu_entry('j', function () {{ {gate}; {code} }}))")
    worker = gate.reached()
    waiter.send("apcu_entry('k', fn () => 'second')")
    gate.open()
    assert message in holder.text()
    assert waiter.has_answered(10) and waiter.receive().clean() == "second"
    # The worker lives on, so its death is not what freed them.
    assert pool("[getmypid(), apcu_fetch(['k', 'j'])]") == [worker, {"k": "second"}]
    assert daemon.info("leased_keys") == "0"
    for key in "jf":
        assert pool(f"[apcu_entry('{key}', fn () => [1]), apcu_fetch('{key}')]") == [[1], [1]]


def test_a_value_past_the_memory_limit_ends_only_its_request(start_fpm):
    """It is only a little past, since at twice the limit PHP itself may end the worker."""
    pool = start_fpm(workers=1, www={})["www"]
    worker = pool("apcu_store(['long' => str_repeat('x', 6 << 20), 'k' => 1]); return getmypid();")
    for read in (
        "apcu_fetch('long')", "apcu_fetch(['k', 'long'])", "apcu_entry('long', fn () => 1)",
        "iterator_to_array(new APCUIterator())", r"(new Larder\Client())->get('long')",
        r"(new Larder\Client())->getMany(['long'])",
        r"(new Larder\Client())->command('get', 'long')",
    ):
        assert "memory size" in pool.send(f"ini_set('memory_limit', '6M'); {read};").text(), read
        assert pool("[getmypid(), apcu_store('k', 2), strlen(apcu_fetch('long'))]") == [
            worker, True, 6 << 20]


def test_an_outage_is_one_warning_for_a_worker_not_for_a_request(start_fpm, daemon):
    pool = start_fpm(workers=1, www={})["www"]
    pool("apcu_store(['k' => 'old', 'j' => 'kept'])")
    daemon.kill()
    assert pool.attempt("apcu_store('k', 'new')").warned() is False
    assert pool("[apcu_store('i', 1), apcu_fetch(['k', 'j'])]") == [False, {"j": "kept"}]
    daemon.start()
    wait_until(lambda: pool("apcu_store('i', 1)"), "a write to succeed")
    assert sorted(daemon.ok("keys", "*").split()) == [b"i", b"j"]
