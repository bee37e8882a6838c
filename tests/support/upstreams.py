"""What the tests of near caches share: servers that can be stopped, and daemons in front."""

import json
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.programs import PATIENCE, die_with_parent, wait_until
from tests.support.redis_front import OK, Client, free_port, start_front

DATABASE = 1  # the local one that has the upstream


class Server:
    """A private redis-server on a loopback port and a Unix socket, which it keeps over restarts.

    With `tls`, a certificates.Identity, the port speaks only TLS.
    """

    def __init__(self, scratch, *flags, program="redis-server", tls=None):
        self.program, self.tls = program, tls
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.socket = self.folder / "redis.sock"
        self.port = free_port()
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}"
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

    def ok(self, *words):
        reply = self(*words)
        assert reply == OK, reply

    def info(self, section):
        with self.connect() as client:
            return client.info(section)

    def calls(self):
        """How often it has run each command."""
        found = re.findall(r"cmdstat_(\S+):calls=(\d+)", self("info", "commandstats").decode())
        return {name: int(count) for name, count in found}

    def connections(self, tracking):
        """The ids of its clients that track keys, or of those that do not."""
        with self.connect() as client:
            own, listed = client("client", "id"), client("client", "list").decode()
        found = re.findall(r"^id=(\d+) .* flags=(\S+)", listed, re.MULTILINE)
        return [int(n) for n, flags in found if ("t" in flags) == tracking and int(n) != own]

    def cut(self, tracking):
        """Closes those connections, and says how many there were."""
        return sum(self("client", "kill", "id", each) for each in self.connections(tracking))

    def wait_for_master(self, master):
        """Until this replica has all that the master has now."""
        offset = int(master.info("replication")["master_repl_offset"])

        def has_caught_up():
            fields = self.info("replication")
            is_linked = fields.get("master_link_status") == "up"
            return is_linked and int(fields["slave_repl_offset"]) >= offset

        wait_until(has_caught_up, "the replica to catch up")

    def arguments(self):
        port = ("--port", self.port)
        if self.tls:
            port = ("--port", 0, "--tls-port", self.port, *self.tls.server_flags())
        listen = ("--bind", "127.0.0.1", *port, "--unixsocket", self.socket)
        return (*listen, "--dir", self.folder, "--save", "", "--logfile", "log", *self.flags)

    def start(self):
        argv = [self.program, *map(str, self.arguments())]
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


def wait_for_proof(daemon):
    """Until the daemon has heard all that its upstream knows now."""
    start = time.monotonic()

    def is_proven():
        elapsed_ms = (time.monotonic() - start) * 1000
        return 0 <= link_count(daemon, "unconfirmed_ms") < elapsed_ms - 1

    wait_until(is_proven, "a proof of freshness")


def start_near_cache(start_daemon, scratch, url, *flags, linked=True, database=DATABASE, **keys):
    """A redis_front.Front. Unless told otherwise, it returns once the link is up."""
    size = ("--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru")
    config = write_config(scratch, url, database, **keys)
    front = start_front(start_daemon, scratch, "--config", config, *size, *flags)
    if linked:
        wait_for_link(front.daemon, database=0 if database == "all" else database)
    return front
