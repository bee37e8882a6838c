"""What the tests of near caches share: servers that can be stopped, and daemons in front."""

import json
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import PATIENCE, die_with_parent, wait_until
from redis_front import OK, Client, free_port, start_front

DATABASE = 1  # the local one that has the upstream


class Server:
    """A private redis-server on a loopback port and a Unix socket, which it keeps over restarts."""

    def __init__(self, scratch, *flags, program="redis-server"):
        self.program = program
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.socket = self.folder / "redis.sock"
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.flags = flags
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def __call__(self, *words):
        """Sends one command, on a connection of its own."""
        with self.connect() as client:
            return client(*words)

    def connect(self):
        return Client(self.socket)

    def start(self):
        listen = ("--bind", "127.0.0.1", "--port", self.port, "--unixsocket", self.socket)
        files = ("--dir", self.folder, "--save", "", "--logfile", "log")
        argv = [self.program, *map(str, (*listen, *files, *self.flags))]
        self.process = subprocess.Popen(argv, preexec_fn=die_with_parent)

        def listens():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            try:
                self.connect().close()
            except OSError:
                return False
            return True

        wait_until(listens, f"{self.program} to listen")

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture(name="server")
def server_fixture(scratch):
    with Server(scratch) as started:
        yield started


def write_config(scratch, url, database=DATABASE, **keys):
    """A file that binds `database`, a number or "all", to `url`. max_stale="1s" sets max-stale."""
    lines = ["[[upstream]]", f"database = {json.dumps(database)}", f'url = "{url}"']
    lines += [f'{key.replace("_", "-")} = "{value}"' for key, value in keys.items()]
    path = Path(tempfile.mkdtemp(dir=scratch)) / "larder.toml"
    path.write_text("\n".join(lines) + "\n")
    path.chmod(0o600)
    return path


def link_info(daemon, database=DATABASE):
    fields = daemon.info(f"upstream_db{database}").split(",")
    return dict(field.split("=", 1) for field in fields if "=" in field)


def link_count(daemon, field, database=DATABASE):
    return int(link_info(daemon, database)[field])


def connect(front):
    """A Redis client of the daemon, in DATABASE."""
    client = front.connect()
    assert client("select", DATABASE) == OK
    return client


def wait_for_link(daemon, state="up", database=DATABASE):
    wait_until(lambda: link_info(daemon, database)["link"] == state, f"the link to be {state}")


def start_near_cache(start_daemon, scratch, url, *flags, linked=True, database=DATABASE, **keys):
    """A redis_front.Front. Unless told otherwise, it returns once the link is up."""
    size = ("--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru")
    config = write_config(scratch, url, database, **keys)
    front = start_front(start_daemon, scratch, "--config", config, *size, *flags)
    if linked:
        wait_for_link(front.daemon, database=0 if database == "all" else database)
    return front
