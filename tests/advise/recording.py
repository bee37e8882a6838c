"""Runs a recording in the background, and reads its log."""

import ast
import signal
import struct
import subprocess
from dataclasses import dataclass

from tests.support.programs import PATIENCE, die_with_parent, program, wait_until

RECORDING_WORD = 176  # offsetof(shm::Header, recording)


def is_reporting(daemon):
    """Whether the segment tells readers to report."""
    with daemon.segment.open("rb") as segment:
        segment.seek(RECORDING_WORD)
        return struct.unpack("q", segment.read(8)) != (0,)


@dataclass
class Log:
    heading: dict
    lines: list  # of (time, kind, database, size, ttl, key)
    totals: dict

    def accesses(self):
        return [(kind, key) for _, kind, _, _, _, key in self.lines]


def parse_log(text):
    def access(line):
        time, kind, database, size, ttl, key = line.split(" ", 5)
        ttl = None if ttl == "-" else int(ttl)
        return int(time), kind, int(database), int(size), ttl, ast.literal_eval("b" + key)

    first, *lines, last = text.decode("ascii").splitlines()
    heading, totals = (dict(word.split("=") for word in each.split()[1:]) for each in (first, last))
    return Log(heading, [*map(access, lines)], {name: int(n) for name, n in totals.items()})


class Background:
    """A larder-cli that has started a recording, and goes on until finish()."""

    def __init__(self, daemon, *words, **options):
        self.process = subprocess.Popen(
            [program("larder-cli"), "--socket", daemon.socket, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **{"preexec_fn": self.prepare, **options},
        )
        wait_until(lambda: is_reporting(daemon) or self.process.poll() is not None, "a recording")

    @staticmethod
    def prepare():
        die_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def wait(self):
        """The exit status, the output and the messages."""
        out, messages = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode, out, messages.decode()

    def finish(self):
        """Presses Ctrl-C, and gives the output and the messages of a run that must succeed."""
        self.process.send_signal(signal.SIGINT)
        status, out, messages = self.wait()
        assert status == 0, messages
        return out, messages


class Recording(Background):
    def __init__(self, daemon, path, *flags, before=(), **options):
        super().__init__(daemon, *before, "record", "--for", "5m", *flags, path, **options)
        self.path = path

    def log(self):
        self.finish()
        return parse_log(self.path.read_bytes())
