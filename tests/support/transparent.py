"""What the tests share that go through a transparent near cache."""

import re
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, Front, is_error, start_front
from tests.support.upstreams import Server, write_config

# Debian 12 has no Valkey, so its tests run only where someone has put it on PATH.
_needs_valkey = pytest.mark.skipif(not shutil.which("valkey-server"), reason="no valkey-server")

# Values of `program`: the upstream's, or None for a larderd that holds the keys itself.
UPSTREAMS = [
    pytest.param("redis-server", id="near-redis"),
    pytest.param("valkey-server", id="near-valkey", marks=_needs_valkey),
]
EVERY_WAY = [pytest.param(None, id="local"), *UPSTREAMS]

# What the link sends of its own accord, whatever clients do.
LINK_COMMANDS = {"ping", "touch", "hello", "info", "command", "select"}


def fields_of(text):
    return dict(line.split(":", 1) for line in text.decode().splitlines() if ":" in line)


def counts_in(field):
    return dict(re.findall(r"(\w+)=([^,]*)", field))


def words_of(script):
    """The commands of a text in which semicolons or lines separate them."""
    return [command.split() for command in re.split(r"[;\n]", script) if command.strip()]


@dataclass
class Near(Front):
    """A daemon, and its upstream."""

    server: Server

    def copies(self, database=0):
        keyspace = fields_of(self.daemon.ok("info", "keyspace"))
        return int(counts_in(keyspace.get(f"db{database}", "keys=0"))["keys"])

    def wait_for_copies(self, count, database=0):
        wait_until(lambda: self.copies(database) == count, f"{count} copies")

    def wait_for_blocked(self, count):
        wait_until(
            lambda: self.server.info("clients")["blocked_clients"] == str(count),
            f"{count} blocked clients",
        )

    def upstream_clients(self):
        lines = self.server("client", "list").decode().splitlines()
        return [dict(field.split("=", 1) for field in line.split()) for line in lines]

    def _calls(self):
        stats = self.server.info("commandstats")
        counts = {name.removeprefix("cmdstat_"): counts_in(stats[name]) for name in stats}
        return {name: (each["calls"], each["rejected_calls"]) for name, each in counts.items()}

    @contextmanager
    def recording(self):
        """Gives a set, which afterwards names the commands that reached the upstream meanwhile."""
        names, before = set(), self._calls()
        yield names
        names.update(name for name, calls in self._calls().items() if calls != before.get(name))
        names -= {name for name in names if name.partition("|")[0] in LINK_COMMANDS}


def start_transparent(start_daemon, scratch, server, url, database="all"):
    """A Near whose link is up. `url` leads to the server."""
    config = write_config(scratch, url, database=database, mode="transparent", max_stale="10m")
    size = ("--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
    front = start_front(start_daemon, scratch, "--config", config, *size, tcp=True)

    def states():
        return set(re.findall(rb"\blink=(\w+)", front.daemon.ok("info", "upstream")))

    wait_until(lambda: states() == {b"up"}, "the link to be up")
    assert server("config", "resetstat") == OK
    return Near(front.daemon, front.unixsocket, front.port, server)


@contextmanager
def near_cache(start_daemon, scratch, program, *server_flags, path="", database="all"):
    """A Near with an upstream of its own, whose url ends with `path`."""
    with Server(scratch, *server_flags, program=program) as server:
        near = start_transparent(start_daemon, scratch, server, server.url + path, database)
        yield near
        assert near.daemon.process.poll() is None, near.daemon.log()


@pytest.fixture(name="program", params=UPSTREAMS)
def program_fixture(request):
    return request.param


@pytest.fixture(name="near")
def near_fixture(start_daemon, scratch, program):
    with near_cache(start_daemon, scratch, program) as near:
        yield near


@pytest.fixture(name="connect")
def connect_fixture():
    """connect(near, 3) gives a RESP3 client that is closed after the test. It takes Servers too."""
    with ExitStack() as cleanup:

        def connect(target, protocol=2):
            client = cleanup.enter_context(target.connect())
            assert protocol == 2 or not is_error(client("hello", protocol))
            return client

        yield connect
