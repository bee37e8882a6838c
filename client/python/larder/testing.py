"""A throwaway larderd for your tests. pytest finds the fixtures once larder is installed."""

from __future__ import annotations

import os
import secrets
import select
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from . import decorator
from .client import Client
from .errors import OutcomeUnknown, Unavailable

_PATIENCE = 30.0
_CLIENT_TIMEOUT = 10.0

# A killed test runs no teardown, so a shell cleans up once its input, the control socket, has
# ended. It has a session of its own and is not the test's child, because Ctrl-C kills a whole group
# and some runners a whole tree. Only the daemon keeps the shell's output open.
# client/include/larder/testing.hpp has the same script.
_SUPERVISOR = """
folder=$1
shift
unset NOTIFY_SOCKET
exec 3<&0
{
  "$@" 3<&- 4>&1 >"$folder/larderd.log" 2>&1 &
  trap '' HUP INT PIPE TERM
  exec >/dev/null
  echo $! >&3
  read -r _ <&3
  kill -KILL $!
  wait
  command -p rm -rf "$folder"
} &
"""


def _new_folder() -> Path:
    return Path(f"/dev/shm/larder-test-{secrets.token_hex(8)}")


class Daemon:
    """A larderd that reads no file of settings, and keeps its files in a private folder.

    Both go at close(), or with this process, however that ends. The flags are larderd's, and may
    replace the defaults --maxmemory 16mb --persistence none. The program is $LARDERD by default,
    else larderd on PATH. If it does not start, Unavailable is raised with its log.
    """

    def __init__(
        self, *flags: str | os.PathLike[str], program: str | os.PathLike[str] | None = None,
        _folder: Path | None = None,
    ) -> None:
        program = program or os.environ.get("LARDERD") or "larderd"
        self._folder = folder = _folder or _new_folder()
        self._owner = os.getpid()
        self.socket = str(folder / "larder.sock")
        # The last of two flags wins, so the caller's cannot move the files.
        words = [program, "--maxmemory", "16mb", "--persistence", "none", *flags,
                 "--socket", self.socket, "--segment", folder / "segment",
                 "--dir", folder / "state"]
        self._control, shells_end = socket.socketpair()
        self._control.settimeout(_PATIENCE)
        folder.mkdir(mode=0o700)
        try:
            with shells_end, subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, "sh", folder, *words], stdin=shells_end.fileno(),
                stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True,
            ) as shell:
                shells_end.close()
                self.pid = int(self._control.recv(16))
                assert shell.stdout is not None
                self._await_answer(os.fspath(program), shell.stdout.fileno())
        except BaseException:
            self.close()
            if folder.exists():  # the shell never ran
                folder.rmdir()
            raise

    def _await_answer(self, program: str, ends_with_daemon: int) -> None:
        exits = select.poll()
        exits.register(ends_with_daemon, select.POLLIN)
        deadline = time.monotonic() + _PATIENCE
        while not self._answers():
            exited = exits.poll(2)
            if exited or time.monotonic() >= deadline:
                raise Unavailable(
                    f"{program} did not {'start' if exited else 'answer in 30 s'}; check its "
                    f"flags, and that larderd is on PATH or named by $LARDERD. Its log:\n"
                    f"{self.log()}"
                )

    def _answers(self) -> bool:
        try:
            with Client(self.socket, timeout=_CLIENT_TIMEOUT) as client:
                client.ping()
        except (Unavailable, OutcomeUnknown):
            return False
        return True

    def log(self) -> str:
        """What the daemon has logged."""
        return (self._folder / "larderd.log").read_text(errors="replace")

    def close(self) -> None:
        """Returns once the daemon and its files are gone. A forked child leaves both alone."""
        with self._control:
            if self._control.fileno() >= 0 and os.getpid() == self._owner:
                self._control.shutdown(socket.SHUT_WR)
                while self._control.recv(16):
                    pass

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@pytest.fixture(scope="session")
def _larder_folder() -> Path:
    # Each test's daemon gets the same socket, so that a client which outlives a test, such as
    # Django's, reaches the next test's daemon.
    return _new_folder()


@pytest.fixture
def larder_flags() -> Sequence[str]:
    """The flags of larder_daemon. Override this fixture, or parametrize it."""
    return ()


@pytest.fixture
def larder_daemon(larder_flags: Sequence[str], _larder_folder: Path) -> Iterator[Daemon]:
    """A new, empty larderd, which $LARDER_SOCKET and @larder.cached reach during the test."""
    with (
        Daemon(*larder_flags, _folder=_larder_folder) as daemon,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("LARDER_SOCKET", daemon.socket)
        decorator._default_client.cache_clear()
        yield daemon
        decorator._default_client.cache_clear()


@pytest.fixture
def larder_client(larder_daemon: Daemon) -> Iterator[Client[bytes]]:
    """A client of larder_daemon."""
    with Client(larder_daemon.socket, timeout=_CLIENT_TIMEOUT) as client:
        yield client
