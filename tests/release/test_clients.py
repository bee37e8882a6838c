"""Each library against each daemon. The pairs of one version show that the checks are fair."""

import os
import signal

import pytest

from tests.release.versions import VERSIONS
from tests.support.programs import wait_until

pytestmark = [
    pytest.mark.parametrize("server", VERSIONS, ids="{}_daemon".format),
    pytest.mark.parametrize("library", VERSIONS, ids="{}_library".format),
]

READS = ("read", "read-in-threads-that-stay", "read-in-threads-that-end")


def await_counts(larderd, hits, misses):
    """A thread that only reads does not wait to be admitted, so its counts may come later."""

    def counts():
        return int(larderd.info("keyspace_hits")), int(larderd.info("keyspace_misses"))

    wait_until(lambda: counts() == (hits, misses), f"{hits} hits and {misses} misses in INFO")


def test_every_operation_gives_the_right_result(larderd, start_client, library, server):
    larderd.start_version(server)
    client = start_client(library)
    client.step("check-operations")
    client.finish()
    larderd.end("SIGTERM")
    assert "dropped the client" not in larderd.log()


def test_reads_are_counted_even_from_threads_that_only_read(larderd, start_client, library, server):
    larderd.start_version(server)
    client = start_client(library)
    client.step("write")
    hits = misses = 0
    for step in READS:
        more_hits, more_misses = client.step(step)
        hits, misses = hits + more_hits, misses + more_misses
        await_counts(larderd, hits, misses)
    client.finish()
    await_counts(larderd, hits, misses)


def test_reads_work_while_the_daemon_is_stopped(larderd, start_client, library, server):
    larderd.start_version(server)
    client = start_client(library)
    client.step("write")
    larderd.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, larderd.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    counts = [client.step(step) for step in READS]
    larderd.process.send_signal(signal.SIGCONT)
    await_counts(larderd, *map(sum, zip(*counts)))
    client.step("write")
    client.finish()


def test_reads_count_for_eviction(larderd, start_client, library, server):
    larderd.start_version(server, "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0,
                          "--lfu-decay-time", 0)
    client = start_client(library)
    client.step("write")
    with larderd.redis() as redis:
        before = redis("object", "freq", "fixed:1")
        client.step("read-in-threads-that-stay")
        wait_until(lambda: redis("object", "freq", "fixed:1") > before, "the key's counter to rise")
    client.finish()
