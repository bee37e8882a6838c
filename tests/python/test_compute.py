"""get_or_compute and @cached, within a process and across them."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import larder
from tests.support.programs import PATIENCE, wait_until

PROCESSES = 32


@pytest.fixture
def fork():
    children = []

    def start(target, *args):
        children.append(multiprocessing.get_context("fork").Process(target=target, args=args))
        children[-1].start()
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.join()


def never():
    pytest.fail("this should not have been computed")


@pytest.mark.parametrize("kill_holder", [False, True])
def test_32_processes_compute_once(cache, fork, kill_holder):
    def compute():
        cache.set("holder", str(os.getpid()))
        cache.incr("computations")
        wait_until(lambda: "go" in cache)
        return str(os.getpid())

    def work(number):
        cache.incr("asking")
        cache.set(f"got:{number}", cache.get_or_compute("k", 60, compute, lease=600))

    children = [fork(work, number) for number in range(PROCESSES)]
    wait_until(lambda: cache.get("asking") == b"%d" % PROCESSES and "computations" in cache)
    if kill_holder:
        os.kill(int(cache.get("holder")), signal.SIGKILL)
        wait_until(lambda: cache.get("computations") != b"1")
    cache.set("go", "")
    for child in children:
        child.join(PATIENCE)
    got = cache.get_many(f"got:{number}" for number in range(PROCESSES))
    assert list(got.values()) == [cache.get("holder")] * (PROCESSES - kill_holder)
    assert int(cache.get("computations")) == 1 + kill_holder


def test_others_get_the_stale_value_while_one_refreshes(cache):
    assert cache.get_or_compute("k", 0.01, lambda: "old", stale_for=600) == b"old"
    wait_until(lambda: cache.ttl("k") < 599.9)
    with ThreadPoolExecutor() as pool:

        def refresh():
            other = pool.submit(cache.get_or_compute, "k", 60, never, stale_for=600)
            return other.result() + b", then new"

        wait_until(lambda: cache.get_or_compute("k", 60, refresh, stale_for=600) != b"old")
    assert cache.get_or_compute("k", 60, never, stale_for=600) == b"old, then new"


def test_a_failure_reaches_the_caller_and_frees_the_lease(cache):
    def check():
        with pytest.raises(ZeroDivisionError):
            cache.get_or_compute("k", 60, lambda: 1 / 0, lease=600)
        with pytest.raises(TypeError):
            cache.get_or_compute("k", 60, lambda: None, lease=600)
        thread = cache.get_or_compute("k", 60, lambda: str(threading.get_ident()))
        assert int(thread) == threading.get_ident() and cache.delete("k")

    check()
    with ThreadPoolExecutor() as pool:
        pool.submit(check).result()


@pytest.mark.filterwarnings("error")
def test_a_value_that_is_not_stored_is_still_returned(cache):
    huge = bytes(20 << 20)
    with pytest.warns(larder.NotStoredWarning, match="not cached: .+"):
        assert cache.get_or_compute("k", 60, lambda: huge) == huge
    assert cache.get_or_compute("k", 60, lambda: cache.set("k", "newer") and "mine") == b"mine"
    assert cache.get("k") == b"newer"


def test_ctrl_c_ends_a_wait(cache, fork):
    def hold():
        cache.set("held", "")
        time.sleep(600)

    def wait():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            cache.get_or_compute("k", 60, never, lease=600)

    fork(lambda: cache.get_or_compute("k", 60, hold, lease=600))
    wait_until(lambda: "held" in cache)
    waiter = fork(wait)
    waiter.join(PATIENCE)
    assert waiter.exitcode == 0


def test_a_signal_handler_may_use_the_client_during_a_wait(cache, fork):
    def hold():
        cache.set("held", "")
        wait_until(lambda: "signalled" in cache)
        return "v"

    def wait():
        signal.signal(signal.SIGALRM, lambda *_: cache.set("signalled", ""))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        assert cache.get_or_compute("k", 60, never, lease=600) == b"v"

    fork(lambda: cache.get_or_compute("k", 60, hold, lease=600))
    wait_until(lambda: "held" in cache)
    waiter = fork(wait)
    waiter.join(PATIENCE)
    assert waiter.exitcode == 0


@dataclass
class Point:
    x: int


@pytest.mark.parametrize("value", [None, "", b"", "b", b"null", 0, False, 1.5, {"a": [1, None]}])
def test_cached_keeps_a_result_as_it_is(cache, value):
    results = [value]
    f = larder.cached(ttl=60, client=cache, name="f")(lambda: results.pop())
    assert repr(f()) == repr(f()) == repr(value)


def test_cached_pickles_only_when_asked(cache):
    for value in (1, 2), {1: 2}, [Point(1)]:
        with pytest.raises(TypeError, match="codec=pickle"):
            larder.cached(60, client=cache, name=repr(value))(lambda: value)()
        f = larder.cached(60, client=cache, name=repr(value), codec=pickle)(lambda: value)
        assert f() == f() == value
    with pytest.raises(TypeError, match="name="):
        larder.cached(60)(lambda: 1)
    with pytest.raises(TypeError, match="needs a TTL"):
        larder.cached(never)


def test_a_value_that_cannot_be_decoded_is_computed_again(cache):
    function = larder.cached(None, client=cache, codec=pickle, name="f")(lambda: [1])
    renamed_class = pickle.dumps(ThreadPoolExecutor).replace(b"Thread", b"Renamd")
    for stored in b"[1]", renamed_class:
        cache.set(function.key(), stored)
        assert function() == [1] == pickle.loads(cache.get(function.key()))


def test_a_caller_computes_for_itself_if_such_values_keep_coming(daemon, cache):
    class Codec:
        dumps = str

        def loads(self, data):
            if data != b"good":
                cache.incr("k")  # as another release's process might, before this one deletes it
                raise ValueError(data)
            return data

    cache.set("k", "0")
    with larder.Client(daemon.socket, codec=Codec()) as client:
        assert client.get_or_compute("k", 60, lambda: "good") == b"good"


def text():
    return "v"


def test_one_function_with_two_codecs_has_two_keys(cache):
    assert larder.cached(60, client=cache)(text)() == "v"
    assert larder.cached(60, client=cache, codec=larder.TEXT)(text)() == "v"
