"""What the tests of cache, session, lock and rate-limit libraries share.

Each runs against larderd, and through larderd as a transparent near cache.

With LIBRARIES_ON_REDIS=1 in the environment they run against redis-server instead, which tells a
mistake in a test from a fault in Larder.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

from tests.support.programs import PATIENCE, die_with_parent, wait_until
from tests.support.redis_front import Client, start_front
from tests.support.transparent import EVERY_WAY, Near, counts_in, fields_of, near_cache
from tests.support.upstreams import Server

ON_REDIS = os.environ.get("LIBRARIES_ON_REDIS") == "1"


@dataclass
class Target:
    """The server that a library is given.

    target("get", "k") sends one command to the server that holds the keys. With a near cache that
    is the upstream, so what a test finds this way has really reached it.
    """

    port: int
    near: Near | None = None
    # Libraries send a script's hash first, and load the script when they get NOSCRIPT.
    allowed_errors: set[str] = field(default_factory=lambda: {"NOSCRIPT"})

    def __call__(self, *words):
        with Client(self.near.server.port if self.near else self.port) as client:
            return client(*words)

    @property
    def larder_holds_keys(self):
        return not (ON_REDIS or self.near)

    def check_nothing_was_refused(self):
        """Many libraries hide an error reply, so only the servers' counts can show one."""
        stats = fields_of(self("info", "all"))
        errors = error_counts(stats)
        if self.near:
            # The daemon finds out that a key is no string by trying to fetch it as one.
            fetches = counts_in(stats.get("cmdstat_getrange", "failed_calls=0"))
            errors["WRONGTYPE"] = errors.get("WRONGTYPE", 0) - int(fetches["failed_calls"])
            stats = fields_of(self.near.daemon.ok("info", "all"))
            assert set(error_counts(stats)) <= self.allowed_errors
        assert {code for code in errors if errors[code]} <= self.allowed_errors, errors
        # Redis has no such field, and counts an unknown command as the error ERR.
        if not ON_REDIS:
            assert stats["total_unknown_commands"] == "0"

    def check_copies(self):
        """No more are left than there are keys, and the near cache reads what the upstream has."""
        wait_until(lambda: self.near.copies() <= self("dbsize"), "copies of deleted keys to go")
        read = ("mget", "absent", *self("keys", "*"))
        with self.near.connect() as client:
            # More than once only if a key expires or is evicted between the two.
            wait_until(lambda: client(*read) == self(*read), "the copies to agree")


def error_counts(stats):
    names = (name for name in stats if name.startswith("errorstat_"))
    return {name.removeprefix("errorstat_"): int(counts_in(stats[name])["count"]) for name in names}


@pytest.fixture(name="target", params=[None] if ON_REDIS else EVERY_WAY)
def target_fixture(request, start_daemon, scratch):
    """Fails the test if a server refused anything that the test did not allow."""
    with ExitStack() as cleanup:
        if ON_REDIS:
            target = Target(cleanup.enter_context(Server(scratch)).port)
        elif request.param:
            near = cleanup.enter_context(near_cache(start_daemon, scratch, request.param))
            target = Target(near.port, near)
        else:
            target = Target(start_front(start_daemon, scratch, tcp=True).port)
        yield target
        target.check_nothing_was_refused()
        if target.near:
            target.check_copies()


def run_together(count, *words):
    """Runs `count` copies of a program at once, and returns the JSON that each one prints.

    The program prints the line "ready" and then reads its input to the end. No input ends until
    every copy is ready, so the time that a copy takes to start cannot keep them from overlapping.
    """
    with ExitStack() as cleanup:
        start_signal, writer = os.pipe()
        cleanup.callback(os.close, start_signal)
        with open(writer, "wb"):
            copies = [start(cleanup, words, start_signal) for _ in range(count)]
            for copy in copies:
                line = copy.stdout.readline()
                assert line == b"ready\n", line + b"".join(copy.communicate(timeout=PATIENCE))
        return [result_of(copy) for copy in copies]


def run_alone(*words):
    return run_together(1, *words)[0]


def start(cleanup, words, stdin):
    # Without a buffer, reading the first line cannot take output that communicate() should get.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    argv = list(map(str, words))
    process = subprocess.Popen(argv, stdin=stdin, preexec_fn=die_with_parent, **pipes)
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return process


def result_of(process):
    output, warnings = process.communicate(timeout=PATIENCE)
    assert (process.returncode, warnings.decode()) == (0, ""), output
    return json.loads(output)
