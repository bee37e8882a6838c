"""Client.eval against a real daemon."""

import enum
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import larder
from tests.support.programs import PATIENCE, wait_until


@pytest.fixture
def daemon(start_daemon):
    """With the longest limit, so that a busy machine stops no script."""
    return start_daemon("--script-time-limit", "20s")


def test_replies_become_plain_values(cache):
    assert cache.eval("return nil") is None
    assert cache.eval(b"return -2^53") == -(2**53)
    assert cache.eval("return redis.call('set', KEYS[1], 'v')", ["k"]) == b"OK"
    assert cache.eval("return {1, {false, {}, {'a\\0'}}, ''}") == [1, [None, [], [b"a\0"]], b""]


def test_arguments_are_bytes_text_or_numbers(cache):
    class Level(enum.IntEnum):
        HIGH = 3

    given = ["é", b"\0\xff", bytearray(b"a"), memoryview(b"m"), -5, 0.1, Level.HIGH]
    assert cache.eval("return {KEYS, ARGV}", iter(["clé", b"\xff"]), iter(given)) == [
        ["clé".encode(), b"\xff"], ["é".encode(), b"\0\xff", b"a", b"m", b"-5", b"0.1", b"3"],
    ]
    value = os.urandom(1 << 20)
    assert cache.eval("return ARGV", args=[value, value]) == [value, value]


def test_other_inputs_are_refused_before_the_script_runs(cache):
    for keys, args in [("key", []), ([], b"arg"), ([1], []), ([], [None]), ([], [True])]:
        with pytest.raises(TypeError):
            cache.eval("redis.call('set', 'ran', 1)", keys, args)
    with pytest.raises(larder.TooLarge):
        cache.eval("redis.call('set', 'ran', 1)", ["k" * 65537])
    assert "ran" not in cache
    cache.close()
    with pytest.raises(larder.Closed):
        cache.eval("return 1")


def test_the_codec_is_not_applied(daemon):
    with larder.Client(daemon.socket, codec=json, timeout=PATIENCE) as cache:
        cache.set("k", {"n": 1})
        swap = "local old = redis.call('get', 'k') redis.call('set', 'k', ARGV[1]) return old"
        assert cache.eval(swap, args=["[2]"]) == b'{"n": 1}'
        assert cache.get("k") == [2]


def test_an_error_raises_unless_it_is_inside_a_list(cache):
    with pytest.raises(larder.CommandFailed, match="^LIMIT reached \ufffd$") as raised:
        cache.eval("redis.call('set', 'k', 'v') return redis.error_reply('LIMIT reached \\255')")
    assert raised.value.code == "LIMIT" and cache.get("k") == b"v"
    one, error = cache.eval("return {1, redis.pcall('incr', 'k')}")
    assert (one, type(error), error.code) == (1, larder.CommandFailed, "ERR")
    assert "not an integer" in str(error)


def test_a_deep_reply_needs_no_deep_stack(cache):
    def depth():
        reply, levels = cache.eval("local t = {} for i = 1, 1500 do t = {t} end return t"), 0
        while reply:
            (reply,), levels = reply, levels + 1
        return levels

    usual = threading.stack_size(64 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(depth).result() == 1500
    finally:
        threading.stack_size(usual)


def test_other_threads_run_while_a_script_does(daemon, cache):
    with ThreadPoolExecutor(1) as pool:
        endless = "redis.log(redis.LOG_WARNING, 'under' .. 'way') while true do end"
        running = pool.submit(cache.eval, endless)
        wait_until(lambda: "underway" in daemon.log())
        daemon.process.send_signal(signal.SIGKILL)
        with pytest.raises(larder.OutcomeUnknown):
            running.result()
