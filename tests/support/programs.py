"""Runs the built programs, which $LARDER_BIN_DIR holds."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

# Only a failure waits this long, so it allows for sanitizers on a busy machine.
PATIENCE = 30.0
# For a call that works for seconds, such as a compiler: sanitizers and load can multiply that.
LONG_PATIENCE = 300.0
PR_SET_PDEATHSIG = 1
LIBC = ctypes.CDLL(None)
# The commands with which tests of other things fill a daemon and look at it.
ROUTINE_COMMANDS = {"dbsize", "get", "info", "keys", "mget", "mset", "ping", "set"}

Word = str | bytes | int | Path
Finished = subprocess.CompletedProcess[bytes]


def program(name: str) -> Path:
    if "LARDER_BIN_DIR" not in os.environ:
        pytest.exit("Set LARDER_BIN_DIR to the build's bin folder, or run these through ctest.")
    return Path(os.environ["LARDER_BIN_DIR"]).resolve() / name


def wait_until(done: Callable[[], object], what: str = "the condition") -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


def die_with_parent() -> None:
    """For Popen's preexec_fn."""
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def run(name: str, *words: Word, stdin: bytes = b"", **options: Any) -> Finished:
    """Runs a built program to its end. Its output is captured as bytes."""
    argv = [str(word) if isinstance(word, int) else word for word in (program(name), *words)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": PATIENCE, **options}
    return subprocess.run(argv, input=stdin, check=False, **options)


def cli_for(words: tuple[Word, ...]) -> str:
    """larder-cli, or for a routine command the one that $LARDER_ROUTINE_CLI names, if it is set.

    A sanitized larder-cli takes five times as long to start, and the tests start it thousands of
    times. So .ci/run names the ordinary build's, and the tests of larder-cli itself clear the name.
    """
    command = next((word for word in words if isinstance(word, str) and word.isalpha()), None)
    return (command in ROUTINE_COMMANDS and os.environ.get("LARDER_ROUTINE_CLI")) or "larder-cli"


class Daemon:
    """A private larderd. Without --maxmemory or --config, maxmemory is 16mb."""

    process: subprocess.Popen[bytes]
    # To run the programs of another build, set these to their absolute paths.
    daemon_program = "larderd"
    cli_program: str | None = None

    def __init__(self, disk: Path, memory: Path) -> None:
        self.socket = disk / "larder.sock"
        self.segment = memory / "segment"
        self.dir = disk / "state"
        self.log_file = disk / "larderd.log"
        self.flags: list[str] = []

    def arguments(self) -> list[str]:
        files = ["--socket", self.socket, "--segment", self.segment, "--dir", self.dir]
        size = [] if {"--maxmemory", "--config"} & set(self.flags) else ["--maxmemory", "16mb"]
        return [*map(str, files), *size, *self.flags]

    def start(self, *flags: Word, **options: Any) -> None:
        """Returns once it answers a ping. With no flags, those of the last start are used."""
        self.flags = [str(flag) for flag in flags] or self.flags
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [program(self.daemon_program), *self.arguments()],
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
                **options,
            )

        def answers() -> bool:
            assert self.process.poll() is None, f"larderd did not start:\n{self.log()}"
            return self.socket.exists() and self.cli("ping").returncode == 0

        wait_until(answers, "larderd to answer")

    def stop(self) -> int:
        # First: a later SIGCONT could cancel the stop that LeakSanitizer makes at exit.
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        if hasattr(self, "process"):
            self.process.kill()
            self.process.wait(PATIENCE)

    def restart(self) -> None:
        assert self.stop() == 0, self.log()
        self.start()

    def reboot(self, *flags: Word) -> None:
        """Kills it if it still runs, and starts it with nothing but what is on disk."""
        self.kill()
        self.segment.unlink(missing_ok=True)
        self.start(*flags)

    def ok(self, *words: Word, **options: Any) -> bytes:
        """The output of a larder-cli command that must succeed."""
        done = self.cli(*words, **options)
        assert done.returncode == 0, f"{done.stderr!r}\n{self.log()}"
        return done.stdout

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def cli(self, *words: Word, **options: Any) -> Finished:
        target = ("--socket", self.socket, "--timeout", int(PATIENCE * 1000 / 2))
        return run(self.cli_program or cli_for(words), *target, *words, **options)

    def info(self, field: str) -> str:
        lines = self.cli("info").stdout.decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)[field]
