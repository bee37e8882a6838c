"""Runs pieces of PHP in a process that lives as long as the test needs it."""

import json
import os
import select
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.programs import PATIENCE, die_with_parent, program, wait_until

PROGRAMS = Path(__file__).parent / "extension"
# A test that is not about timeouts must not meet one on a busy machine.
PATIENT = {"larder.timeout_ms": int(PATIENCE * 1000 / 2)}
DEFAULTS = {
    "error_reporting": -1,
    "display_errors": "stderr",
    "html_errors": 0,
    "log_errors": 0,
    "include_path": "/usr/share/php",
    "session.use_cookies": 0,
    "session.cache_limiter": "",
}


def module():
    return program("larderd").parents[1] / "lib/php/larder.so"


def options(settings, extensions=("larder",)):
    """For php and php-fpm. They read no php.ini, because the machine's may load APCu."""
    words = ["-n"]
    for name in extensions:
        words += ["-d", f"extension={module() if name == 'larder' else name}"]
    own = {"apc.enable_cli": 1} if "apcu" in extensions else {}
    for name, value in {**DEFAULTS, **PATIENT, **own, **settings}.items():
        words += ["-d", f'{name}="{value}"']
    return words


def run_program(name, *arguments, settings, extensions=("larder",)):
    """The output of one of PROGRAMS, which must succeed and say nothing on stderr."""
    argv = ["php", *options(settings, extensions), PROGRAMS / name, *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stderr) == (0, b""), done.stdout[-1000:]
    return done.stdout.decode("latin-1")


@dataclass
class Outcome:
    """What a piece of PHP did. Each byte of one of its strings is one character here."""

    value: Any
    warnings: list[str]
    thrown: dict[str, Any] | None  # class, code and message

    def clean(self):
        assert (self.warnings, self.thrown) == ([], None), self
        return self.value

    def warned(self, *parts):
        """The value, if there was exactly one warning and it has all these parts."""
        assert self.thrown is None and len(self.warnings) == 1, self
        assert all(part in self.warnings[0] for part in parts), self
        return self.value


class Php:
    """php("1 + 1") gives the value of an expression, or of statements that end with a return.

    It fails the test on a warning or an exception. Variables last from one call to the next.
    """

    def __init__(self, settings, extensions=("larder",)):
        self.errors = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            ["php", *options(settings, extensions), PROGRAMS / "console.php"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            preexec_fn=die_with_parent,
            process_group=0,
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        """Unless the test ended it, it must shut down without a crash."""
        try:
            if self.process.returncode is None and not failure:
                assert self.finish() == 0, self.stderr()
        finally:
            self.kill()
            self.errors.close()

    def __call__(self, code):
        return self.attempt(code).clean()

    def attempt(self, code):
        self.send(code)
        return self.receive()

    def send(self, code):
        self.process.stdin.write(json.dumps(code).encode() + b"\n")
        self.process.stdin.flush()

    def has_answered(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def receive(self):
        assert self.has_answered(PATIENCE), "PHP did not answer"
        line = self.process.stdout.readline()
        assert line.startswith(b"{"), f"{line!r} {self.process.poll()} {self.stderr()}"
        return Outcome(**json.loads(line))

    def stderr(self):
        return os.pread(self.errors.fileno(), 1 << 16, 0).decode(errors="replace")

    def finish(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def kill(self):
        """With the children that it forked."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(PATIENCE)


class Gate:
    """In PHP code, f"{gate};" is a statement that waits until the test opens the gate."""

    def __init__(self, scratch):
        self.folder = Path(tempfile.mkdtemp(dir=scratch))

    def __str__(self):
        return f"wait_at('{self.folder}')"

    def reached(self):
        """Waits for a process to get there, and gives its id."""
        wait_until((self.folder / "reached").exists, "PHP to reach the gate")
        return int((self.folder / "reached").read_text())

    def open(self):
        (self.folder / "open").touch()


def together(processes, code):
    """Runs the code in all of them at once, and gives their values."""
    for each in processes:
        each("null")  # so that none is still starting
    for each in processes:
        each.send(code)
    return [each.receive().clean() for each in processes]
