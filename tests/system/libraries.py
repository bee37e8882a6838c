"""What the tests of cache, session, lock and rate-limit libraries share.

With LIBRARIES_ON_REDIS=1 in the environment they run against redis-server instead of larderd, which
tells a mistake in a test from a fault in Larder.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from conftest import PATIENCE, die_with_parent
from redis_front import Client, start_front
from upstreams import Server

ON_REDIS = os.environ.get("LIBRARIES_ON_REDIS") == "1"


@dataclass
class Target:
    """The server that a library is given. target("get", "k") sends it one command."""

    port: int
    # Libraries send a script's hash first, and load the script when they get NOSCRIPT.
    allowed_errors: set[str] = field(default_factory=lambda: {"NOSCRIPT"})

    def __call__(self, *words):
        with Client(self.port) as client:
            return client(*words)

    def check_nothing_was_refused(self):
        """Many libraries hide an error reply, so only the server's counts can show one."""
        with Client(self.port) as client:
            stats, errors = client.info("stats"), client.info("errorstats")
        # Redis has no such field, and counts an unknown command as the error ERR.
        if not ON_REDIS:
            assert stats["total_unknown_commands"] == "0"
        codes = {name.removeprefix("errorstat_") for name in errors}
        assert codes <= self.allowed_errors, errors


@pytest.fixture(name="target")
def target_fixture(start_daemon, scratch):
    """Fails the test if the server refused anything that the test did not allow."""
    with ExitStack() as cleanup:
        if ON_REDIS:
            target = Target(cleanup.enter_context(Server(scratch)).port)
        else:
            target = Target(start_front(start_daemon, scratch, tcp=True).port)
        yield target
        target.check_nothing_was_refused()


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
