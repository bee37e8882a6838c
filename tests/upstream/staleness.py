"""Checks the bound on staleness: records writes and reads, and finds reads that came too late.

Times are time.monotonic(), which is CLOCK_MONOTONIC in every process.
"""

import itertools
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import PATIENCE, die_with_parent, program, wait_until
from tests.support.redis_front import is_error
from tests.support.upstreams import DATABASE, start_near_cache

MAX_STALE_MS = 200
MAX_STALE = MAX_STALE_MS / 1000
ABSENT = 0  # the version of a key that is not there
KEYS = [f"key:{number}" for number in range(24)]
LEAST_HITS = 500  # on each daemon, in each stretch of service
LEAST_REFUSALS = 3
# Its key is not declared, so only the invalidation can tell a daemon what it wrote.
SCRIPT = "return redis.call('set', ARGV[1], ARGV[2])"


class Write(NamedTuple):
    began: float
    ended: float  # infinite if it may yet take effect
    key: str
    version: int
    acknowledged: bool = True
    daemon: int | None = None  # None: straight to the upstream


class Read(NamedTuple):
    began: float
    ended: float
    key: str
    answer: str  # hit, fetched, missed; unavailable, failed
    version: int
    daemon: int

    @property
    def succeeded(self):
        return self.answer in ("hit", "fetched", "missed")


class Supersessions:
    """When each write to one key was certainly replaced by one of `writes`."""

    def __init__(self, writes):
        writes = sorted((each for each in writes if each.acknowledged), key=lambda w: w.began)
        self.beginnings = [each.began for each in writes]
        ends = (each.ended for each in reversed(writes))
        self.earliest_ends = list(itertools.accumulate(ends, min, initial=math.inf))[::-1]

    def of(self, write):
        return self.earliest_ends[bisect_right(self.beginnings, write.ended)]


def grouped(events, by):
    groups = defaultdict(list)
    for event in events:
        groups[by(event)].append(event)
    return groups


def violations(writes, reads):
    """A complaint about each successful read that no write can explain."""
    sources = grouped(writes, lambda write: (write.key, write.version))
    by_key = grouped(writes, lambda write: write.key)
    successes = (read for read in reads if read.succeeded)
    for (key, daemon), group in grouped(successes, lambda read: (read.key, read.daemon)).items():
        anywhere = Supersessions(by_key[key])
        here = Supersessions(write for write in by_key[key] if write.daemon == daemon)
        for read in group:
            begun = (write for write in sources[key, read.version] if write.began <= read.ended)
            source = max(begun, key=lambda write: write.ended, default=None)
            if source is None:
                yield f"never written: {read}"
            elif (age := read.began - anywhere.of(source)) > MAX_STALE:
                yield f"stale for {age:.3f} s: {read}"
            elif read.began > here.of(source):
                yield f"older than a write through its daemon: {read}"


def reader_environment(library):
    """A library built with ASan can only be loaded after ASan's own."""
    needed = subprocess.run(["ldd", library], capture_output=True, text=True, check=True).stdout
    runtime = re.search(r"/\S*/libasan\S*", needed)
    preload = {"LD_PRELOAD": runtime[0], "ASAN_OPTIONS": "detect_leaks=0"} if runtime else {}
    return os.environ | preload


class Reader:
    """A process that reads KEYS from one daemon's segment."""

    def __init__(self, scratch, daemon, number):
        library = program("larderd").parents[1] / "lib" / "liblarder.so"
        script = Path(__file__).with_name("staleness_reader.py")
        argv = [sys.executable, script, library, daemon.socket, str(DATABASE), *KEYS]
        self.number = number
        self.reads = []
        self.log = tempfile.NamedTemporaryFile("r", dir=scratch)
        self.unfinished_line = ""
        with open(self.log.name, "a") as output:
            self.process = subprocess.Popen(
                argv, stdout=output, env=reader_environment(library), preexec_fn=die_with_parent
            )

    def since(self, moment):
        assert self.process.poll() is None, "a reader has died"
        *lines, self.unfinished_line = (self.unfinished_line + self.log.read()).split("\n")
        for began, ended, key, answer, version in map(str.split, lines):
            read = Read(float(began), float(ended), key, answer, int(version), self.number)
            self.reads.append(read)
        return self.reads[bisect_right(self.reads, moment, key=lambda read: read.began):]

    def close(self):
        self.process.kill()
        self.process.wait(PATIENCE)
        self.log.close()


def start_checked(start_daemon, scratch, *servers, **keys):
    keys["max_stale"] = f"{MAX_STALE_MS}ms"
    return [start_near_cache(start_daemon, scratch, each.url, **keys) for each in servers]


def set_plainly(client, key, version):
    return client("set", key, version)


def set_in_any_way(client, key, version):
    """For transparent mode."""
    if version % 3 == 0:
        return client("set", key, version)
    if version % 3 == 1:
        return client("eval", SCRIPT, 0, key, version)
    if is_error(reply := client("multi")):
        return reply
    client("set", key, version)
    return client("exec")


class Checker:
    """Writes and reads KEYS throughout its `with` block, and judges the reads at the end.

    `fronts` are from start_checked(). Each key has one writer, straight to the upstream or through
    one daemon, so that a daemon's own writes cannot hide an invalidation that it has lost.
    `store` is how to write through a daemon; with None, all writes go straight to the upstream.
    """

    def __init__(self, scratch, upstream, fronts, store=set_plainly):
        self.scratch, self.upstream, self.fronts, self.store = scratch, upstream, fronts, store
        self.writes = [Write(0, 0, key, ABSENT) for key in KEYS]
        self.read_backs = []
        self.versions = itertools.count(1)
        daemons = range(len(fronts) if store else 0)
        self.turns = {daemon: threading.Lock() for daemon in (None, *daemons)}
        self.stopping = threading.Event()

    def __enter__(self):
        with ExitStack() as cleanup:
            self.readers = []
            for number, front in enumerate(self.fronts):
                self.readers.append(Reader(self.scratch, front.daemon, number))
                cleanup.callback(self.readers[-1].close)
            pool = ThreadPoolExecutor(len(self.turns))
            for share, daemon in enumerate(self.turns):
                writer = pool.submit(self.keep_writing, daemon, KEYS[share::len(self.turns)])
                cleanup.callback(writer.result)
            cleanup.callback(pool.shutdown, wait=False)
            cleanup.callback(self.stopping.set)
            self.expect_service()
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, failure, *_):
        with self.cleanup:
            if failure is None:
                self.expect_service()
            reads = [read for reader in self.readers for read in reader.since(0)]
        found = list(violations(self.writes, reads + self.read_backs))
        assert not found, f"{len(found)} bad reads, such as:\n" + "\n".join(found[:5])

    def expect_service(self):
        """Waits until each key is written, and then hit on each daemon when an old copy is late."""
        start = time.monotonic()

        def serves(reader):
            late = {}
            for write in self.writes:
                if write.began > start and write.acknowledged:
                    late.setdefault(write.key, write.ended + MAX_STALE)
            hits = [read for read in reader.since(start) if read.answer == "hit"]
            proven = {hit.key for hit in hits if hit.began > late.get(hit.key, math.inf)}
            return len(hits) >= LEAST_HITS and len(proven) == len(KEYS)

        time.sleep(MAX_STALE)
        for reader in self.readers:
            wait_until(lambda: serves(reader), f"hits on every key of daemon {reader.number}")

    def expect_hits(self, keys):
        """Waits until each daemon answers for these keys, some from copies. It needs no writer."""
        bound = time.monotonic() + MAX_STALE
        for reader in self.readers:

            def answers_all():
                reads = [read for read in reader.since(bound) if read.key in keys]
                answered = {read.key for read in reads if read.answer in ("hit", "missed")}
                return answered == keys and any(read.answer == "hit" for read in reads)

            wait_until(answers_all, f"hits on daemon {reader.number}")

    def expect_refusals(self, *fronts, keys=KEYS):
        """While these daemons cannot confirm their copies: past the bound, no read succeeds."""
        bound = time.monotonic() + MAX_STALE
        for front in fronts:
            reader = self.readers[self.fronts.index(front)]

            def refuses():
                reads = [read for read in reader.since(bound) if read.key in keys]
                served = next((read for read in reads if read.succeeded), None)
                assert served is None, f"served {served.began - bound:.3f} s late: {served}"
                return sum(read.answer == "unavailable" for read in reads) >= LEAST_REFUSALS

            wait_until(refuses, f"UNAVAILABLE from daemon {reader.number}")

    @contextmanager
    def erasing(self):
        """Around whatever empties the upstream."""
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self.writes.extend([Write(began, ended, key, ABSENT) for key in KEYS])

    @contextmanager
    def writers_held(self, *daemons):
        """Those that write through these daemons (None: through none), or else all."""
        with ExitStack() as held:
            for daemon in daemons or self.turns:
                held.enter_context(self.turns[daemon])
            yield

    def keep_writing(self, daemon, keys):
        target = self.upstream if daemon is None else self.fronts[daemon]
        while not self.stopping.wait(0.01):
            try:
                with target.connect() as client:
                    if daemon is not None:
                        client("select", DATABASE)
                    while not self.stopping.wait(0.003):
                        with self.turns[daemon]:
                            self.write(client, daemon, random.choice(keys))
            except (OSError, EOFError):
                pass  # the test has killed it

    def write(self, client, daemon, key):
        # Not through a daemon: a delete that may yet take effect would excuse every later miss.
        version = ABSENT if daemon is None and random.random() < 0.2 else next(self.versions)
        began = time.monotonic()
        unknown = Write(began, math.inf, key, version, False, daemon)
        store = set_plainly if daemon is None else self.store
        try:
            reply = client("del", key) if version == ABSENT else store(client, key, version)
        except (OSError, EOFError):
            # A daemon may have passed it on, but a dead server does nothing more.
            ended = time.monotonic() if daemon is None else math.inf
            self.writes.append(unknown._replace(ended=ended))
            raise
        if is_error(reply, "did not confirm the write"):
            self.writes.append(unknown)
        elif not is_error(reply):
            self.writes.append(Write(began, time.monotonic(), key, version, True, daemon))
            if daemon is not None:
                self.read_back(client, daemon, key)

    def read_back(self, client, daemon, key):
        began = time.monotonic()
        value = client("get", key)
        if not is_error(value):
            answer, version = ("fetched", int(value)) if value else ("missed", ABSENT)
            self.read_backs.append(Read(began, time.monotonic(), key, answer, version, daemon))
