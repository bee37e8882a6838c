"""The fixtures that every folder's tests may use."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.support.installing import SOURCE
from tests.support.programs import Daemon, Finished, Word
from tests.support.redis_front import Client, Front, start_front
from tests.support.upstreams import Server

# scripts/unpack-tools puts redis-server and the like there.
os.environ["PATH"] += f":{SOURCE}/build-tools"


@pytest.fixture
def scratch() -> Iterator[Path]:
    """A folder whose path, unlike tmp_path's, is short enough to hold a socket."""
    with tempfile.TemporaryDirectory(prefix="larder-scratch-", dir="/tmp") as path:
        yield Path(path)


@pytest.fixture
def shm_scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="larder-scratch-", dir="/dev/shm") as path:
        yield Path(path)


@pytest.fixture
def start_daemon(scratch: Path, shm_scratch: Path) -> Iterator[Callable[..., Daemon]]:
    """start_daemon("--maxmemory", "8mb") gives a running Daemon, on files of its own."""
    with ExitStack() as cleanup:

        def start(*flags: Word, **options: Any) -> Daemon:
            disk, memory = (Path(tempfile.mkdtemp(dir=root)) for root in (scratch, shm_scratch))
            started = Daemon(disk, memory)
            cleanup.callback(started.kill)
            started.start(*flags, **options)
            return started

        yield start


@pytest.fixture
def daemon(start_daemon: Callable[..., Daemon]) -> Daemon:
    return start_daemon()


@pytest.fixture
def front(start_daemon: Callable[..., Daemon], scratch: Path) -> Front:
    """A larderd that listens for Redis clients. A file that needs other flags overrides this."""
    return start_front(start_daemon, scratch)


@pytest.fixture
def redis(front: Front) -> Iterator[Client]:
    with front.connect() as client:
        yield client


@pytest.fixture
def cli(daemon: Daemon) -> Callable[..., Finished]:
    """cli("set", "k", "v", stdin=b"") runs larder-cli against the `daemon` fixture."""
    return daemon.cli


@pytest.fixture
def on_tmpfs(scratch, shm_scratch):
    """on_tmpfs("dir", "4m") gives a Daemon, not yet started, with that path on a private tmpfs."""
    with ExitStack() as cleanup:

        def make(attribute, size):
            point = scratch / "tmpfs"
            point.mkdir()
            # The mount lasts until cat's input closes, and is reached through its /proc entry.
            script = f"mount -t tmpfs -o size={size},mode=700 tmpfs {point} && echo ok && exec cat"
            user = [] if os.geteuid() == 0 else ["--map-root-user"]
            holder = cleanup.enter_context(
                subprocess.Popen(
                    ["unshare", *user, "--mount", "sh", "-c", script],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
            )
            if not holder.stdout.readline():
                pytest.skip("mounting a tmpfs in a new mount namespace is not permitted")
            daemon = Daemon(scratch, shm_scratch)
            setattr(daemon, attribute, Path(f"/proc/{holder.pid}/root{point}/{attribute}"))
            cleanup.callback(daemon.kill)
            return daemon

        yield make


@pytest.fixture
def server(scratch: Path) -> Iterator[Server]:
    """A private redis-server."""
    with Server(scratch) as started:
        yield started
