"""Keeps all the daemon's threads busy at once. scripts/test-threads runs this to find races."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.persistence.saved_collections import add, ok
from tests.persistence.steps import ALWAYS, EVERYSEC, fill
from tests.support.redis_front import OK, start_front

# Enough for recovery to share the table among threads.
KEYS = 110_000
HASHES = {"in parts": 3000, "whole": 100}


@pytest.mark.parametrize("flags", [ALWAYS, EVERYSEC, ()], ids=["always", "everysec", "snapshot"])
def test_writes_saves_settings_and_restarts_overlap(start_daemon, scratch, flags):
    front = start_front(start_daemon, scratch, *flags, "--maxmemory", "64mb")
    daemon = front.daemon
    done = threading.Event()

    def write(name, size):
        count = 0
        with front.connect() as redis:
            while not done.is_set() or count == 0:
                count += 1
                assert redis("set", name, b"%8d" % count * size) == OK
        return count

    def edit():
        """A hash that is saved in parts, and one that is saved whole."""
        count = 0
        with front.connect() as redis:
            while not done.is_set() or count == 0:
                count += 1
                for name in HASHES:
                    ok(redis, "hset", name, count % 500, count)

    with front.connect() as redis, ThreadPoolExecutor(3) as pool:
        fill(redis, KEYS)
        for name, fields in HASHES.items():
            add(redis, "hash", name, range(fields), size=1000)
        editor = pool.submit(edit)
        writers = {"short": pool.submit(write, "short", 1)}
        writers["long"] = pool.submit(write, "long", 300_000)
        try:
            for size in ("60mb", "64mb", "62mb"):
                assert redis("config", "set", "maxmemory", size) == OK
                assert redis("save") == OK
                redis.info()
        finally:
            done.set()
    editor.result()

    for start in (daemon.start, daemon.reboot):
        assert daemon.stop() == 0
        start()
        assert int(daemon.ok("dbsize")) == KEYS + len(HASHES) + len(writers)
        for name, writer in writers.items():
            assert int(daemon.ok("get", name)[:8]) == writer.result()
