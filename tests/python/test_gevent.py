"""The blocking client among gevent's greenlets."""

import os
import signal
import subprocess
import sys
import textwrap
import threading

import gevent
import gevent.event
import pytest

import larder
from tests.support.programs import PATIENCE, wait_until


def start_patched(daemon, program, *arguments):
    """The client is made and used before gevent comes in, as under gunicorn --preload."""
    start = f"""
        import larder, sys
        cache = larder.Client({str(daemon.socket)!r}, timeout={PATIENCE})
        cache.ping()
        from gevent import monkey; monkey.patch_all()
        import gevent, os, time
    """
    source = textwrap.dedent(start) + textwrap.dedent(program)
    return subprocess.Popen([sys.executable, "-c", source, *arguments], stdout=subprocess.PIPE)


def output_of(process):
    with process:
        try:
            output = process.communicate(timeout=PATIENCE)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return output.split()


def test_greenlets_compute_once(cache):
    runs = []

    def compute():
        runs.append(1)
        gevent.sleep(0.05)
        return "v"

    greenlets = [gevent.spawn(cache.get_or_compute, "k", 60, compute) for _ in range(100)]
    gevent.joinall(greenlets, PATIENCE, raise_error=True)
    assert {each.value for each in greenlets} == {b"v"} and len(runs) == 1


def test_two_workers_that_want_each_others_keys_both_finish(daemon):
    program = """
        own, other = sys.argv[1:]

        def compute():
            cache.set(own + " is held", "")
            while own + " is wanted" not in cache or other + " is wanted" not in cache:
                time.sleep(0.01)
            time.sleep(0.1)
            return own

        def want():
            while other + " is held" not in cache:
                time.sleep(0.01)
            cache.set(other + " is wanted", "")
            return cache.get_or_compute(other, 60, lambda: "twice", lease=600)

        both = gevent.spawn(cache.get_or_compute, own, 60, compute, lease=600), gevent.spawn(want)
        print(*(each.get().decode() for each in both))
    """
    workers = [start_patched(daemon, program, *keys) for keys in ("ab", "ba")]
    assert [output_of(worker) for worker in workers] == [[b"a", b"b"], [b"b", b"a"]]


def test_others_run_while_the_daemon_is_stopped(daemon, cache):
    daemon.process.send_signal(signal.SIGSTOP)
    write = gevent.spawn(cache.incr, "n")
    gevent.spawn_later(0.05, daemon.process.send_signal, signal.SIGCONT)
    assert write.get(timeout=PATIENCE) == 1


def test_a_holder_that_is_killed_or_times_out_gives_up_its_lease(cache):
    began = gevent.event.Event()

    def hang():
        began.set()
        gevent.sleep(600)

    def wait_briefly():
        with gevent.Timeout(0.01, False):
            cache.get_or_compute("k", 60, hang, lease=600)

    holder = gevent.spawn(cache.get_or_compute, "k", 60, hang, lease=600)
    assert began.wait(PATIENCE)
    gevent.spawn(wait_briefly).get(timeout=PATIENCE)
    waiter = gevent.spawn(cache.get_or_compute, "k", 60, lambda: "v")
    holder.kill()
    assert waiter.get(timeout=PATIENCE) == b"v"


def test_a_computation_may_ask_for_its_own_key_or_raise_stop_iteration(cache):
    def outer():
        return cache.get_or_compute("k", 60, lambda: "inner", lease=600) + b", outer"

    def main():
        assert cache.get_or_compute("k", 60, outer, lease=600) == b"inner, outer"
        with pytest.raises(StopIteration):
            cache.get_or_compute("none", 60, iter(()).__next__)

    gevent.spawn(main).get(timeout=PATIENCE)


def test_sync_reports_a_post_from_before_the_first_greenlet(cache):
    cache.set("text", "v")
    cache.post_incr("text")
    gevent.spawn(cache.ping).get()
    with pytest.raises(larder.NotInteger):
        cache.sync()


def test_a_client_that_is_dropped_closes(daemon):
    def use():
        larder.Client(daemon.socket, timeout=PATIENCE).ping()
        gevent.sleep(0.01)
        return len(os.listdir("/proc/self/fd"))

    counts = [gevent.spawn(use).get() for _ in range(5)]
    assert counts[-1] <= counts[0]


def test_a_patched_program_forks_and_ends(daemon, cache):
    program = """
        cache.incr("n")
        if (child := os.fork()) == 0:
            gevent.spawn(cache.incr, "n").get()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        gevent.spawn(lambda: print(cache.incr("n")))
        gevent.wait()  # which waits for that call, and then for nothing
        cache.post_incr("n")
    """
    assert output_of(start_patched(daemon, program)) == [b"3"]
    wait_until(lambda: cache.get("n") == b"4")


def test_a_thread_that_ends_closes_its_session(daemon, cache):
    for _ in range(10):
        thread = threading.Thread(target=lambda: gevent.spawn(cache.incr, "n").get())
        thread.start()
        thread.join()
    assert cache.get("n") == b"10"
    wait_until(lambda: int(cache.info()["connected_clients"]) < 5)


def test_a_finalizer_may_call_in_the_middle_of_a_call(daemon):
    program = """
        import gc

        class Garbage:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                cache.incr("finalized")

        def on_line(frame, event, argument):
            # Each line of the session's code is a place where a collection may begin.
            if frame.f_code.co_filename.endswith(("sessions.py", "greenlets.py")):
                Garbage()
                gc.collect(0)
                return on_line

        cache.ping()
        gc.disable()
        sys.settrace(on_line)
        sums = [cache.incr("n") for _ in range(5)]
        sys.settrace(None)
        print(*sums, int(cache.get("finalized")) > 5)
    """
    assert output_of(start_patched(daemon, program)) == b"1 2 3 4 5 True".split()
