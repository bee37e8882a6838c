"""Runs either version: the release, built in $LARDER_RELEASE_DIR, or today's."""

import os
import select
from pathlib import Path

from tests.support.installing import build_folder
from tests.support.programs import LONG_PATIENCE, PATIENCE, Daemon
from tests.support.redis_front import Client

RELEASED = "released"
TODAY = "today"
VERSIONS = (RELEASED, TODAY)


def build_of(version):
    return build_folder() if version == TODAY else Path(os.environ["LARDER_RELEASE_DIR"]).resolve()


class EitherDaemon(Daemon):
    """One set of files, which the daemons of the two versions take turns to serve."""

    def start_version(self, version, *flags):
        """From now on, cli() runs the larder-cli of that version too."""
        self.daemon_program = str(build_of(version) / "bin/larderd")
        self.cli_program = str(build_of(version) / "bin/larder-cli")
        self.start("--unixsocket", self.socket.with_name("redis.sock"), *flags)
        assert os.path.samefile(f"/proc/{self.process.pid}/exe", self.daemon_program)

    def end(self, how):
        if how == "SIGKILL":
            self.kill()
        else:
            assert self.stop() == 0, self.log()

    def redis(self):
        return Client(self.socket.with_name("redis.sock"))


class ClientProgram:
    """A running release-client. Its steps are in client/main.cpp."""

    def __init__(self, process):
        self.process = process

    def step(self, name):
        """Returns the numbers that the step printed."""
        assert self.process.poll() is None, self.complaint()
        self.process.stdin.write(f"{name}\n".encode())
        assert select.select([self.process.stdout], [], [], LONG_PATIENCE)[0], f"{name} hangs"
        words = self.process.stdout.readline().split()
        assert words[:1] == [b"done"], f"{name}: {self.complaint()}"
        return [int(word) for word in words[1:]]

    def complaint(self):
        status = self.process.wait(PATIENCE)
        return f"the client ended with {status}: {self.process.stderr.read().decode()}"

    def maps(self):
        return Path(f"/proc/{self.process.pid}/maps").read_text()

    def libraries(self):
        """Each liblarder that the kernel says it has mapped."""
        lines = self.maps().splitlines()
        return {Path(line.split(maxsplit=5)[5]) for line in lines if "/liblarder.so" in line}

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0, self.complaint()
