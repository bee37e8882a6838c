"""A near cache whose daemon stops, restarts or gets new settings."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.persistence.steps import ALWAYS, contents, make_keys, put, saved_files
from tests.support.linked import Linked
from tests.support.programs import PATIENCE, run, wait_until
from tests.support.upstreams import DATABASE, wait_for_link, write_config
from tests.upstream.holding_proxy import Flow
from tests.upstream.near_steps import (
    LONG, MISS, SHORT, SHORT_SECONDS, UNAVAILABLE, cli, copies, get, make_copy,
)


def flags_for(scratch, url, **keys):
    return "--maxmemory", "16mb", "--config", write_config(scratch, url, **keys)


# ---- The daemon fails ----


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM])
def test_readers_keep_the_bound_without_the_daemon(start, server, how):
    daemon = start(server.url, max_stale=SHORT).daemon
    daemon.ok("set", "local", "v")
    with Linked(daemon, DATABASE) as near, Linked(daemon, 0) as local:
        make_copy(daemon, server, "unchanged")
        make_copy(daemon, server, "k")
        daemon.process.send_signal(how)
        if how == signal.SIGSTOP:
            os.waitpid(daemon.process.pid, os.WUNTRACED)
        else:
            daemon.process.wait(PATIENCE)
        server("set", "k", "new")
        time.sleep(SHORT_SECONDS)
        assert (near.get(b"k"), local.get(b"local")) == ("unavailable", b"v")

        def serves():
            value = near.get(b"k")
            assert value in ("unavailable", b"new")
            return value == b"new"

        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(wait_until, serves, "reads to resume")
            daemon.process.send_signal(signal.SIGCONT) if how == signal.SIGSTOP else daemon.start()
            reading.result()
    assert cli(daemon, "keys", "unchanged").stdout == b""


def test_a_restart_drops_the_copies_once_it_is_linked(start, server, proxy):
    daemon = start(proxy.url).daemon
    make_copy(daemon, server, "k")
    daemon.kill()
    server("set", "k", "new")
    proxy.hold(Flow.REQUESTS)
    daemon.start()
    assert get(daemon, "k") == b"old"
    proxy.release(Flow.REQUESTS)
    wait_for_link(daemon)
    assert get(daemon, "k") == b"new"


def test_a_shorter_max_stale_holds_from_the_restart(start, server, scratch):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    assert daemon.stop() == 0
    server.pause()
    daemon.start(*flags_for(scratch, server.url, max_stale=SHORT))
    time.sleep(SHORT_SECONDS)
    assert get(daemon, "k") == UNAVAILABLE


# ---- Files, and changes of settings ----


@pytest.mark.parametrize("flags", [(), ALWAYS], ids=["snapshot", "journal"])
def test_copies_never_reach_the_disk(start, server, flags):
    daemon = start(server.url, *flags).daemon
    daemon.ok("set", "local", "v")
    make_copy(daemon, server, "copy before")
    daemon.ok("save")
    make_copy(daemon, server, "copy after")
    daemon.ok("-n", DATABASE, "set", "copy written", "v")
    assert daemon.info("rdb_changes_since_last_save") == "0"
    daemon.ok("set", "local", "last")
    assert daemon.stop() == 0
    saved = b"".join(saved_files(daemon).values())
    assert b"local" in saved and b"copy" not in saved

    daemon.reboot("--maxmemory", "16mb", *flags)
    assert (contents(daemon), contents(daemon, DATABASE)) == ({"local": "last"}, {})


@pytest.mark.parametrize("flags", [(), ALWAYS], ids=["snapshot", "journal"])
@pytest.mark.parametrize("segment", ["kept", "lost"])
def test_keys_of_its_own_refuse_the_start(start_daemon, server, scratch, flags, segment):
    plain = ("--maxmemory", "16mb", *flags)
    daemon = start_daemon(*plain)
    keys = put(daemon, make_keys("own", 10), DATABASE)
    assert daemon.stop() == 0
    if segment == "lost":
        daemon.segment.unlink()

    daemon.flags = [*map(str, flags_for(scratch, server.url)), *flags]
    refused = run("larderd", *daemon.arguments())
    assert refused.returncode == 1
    assert f"database {DATABASE} has keys of its own".encode() in refused.stderr

    daemon.start(*plain)
    assert contents(daemon, DATABASE) == keys
    daemon.reboot()
    assert contents(daemon, DATABASE) == keys


def test_without_its_upstream_a_database_is_empty_and_local(start, server):
    daemon = start(server.url, *ALWAYS).daemon
    make_copy(daemon, server, "k")
    assert daemon.stop() == 0
    daemon.start("--maxmemory", "16mb", *ALWAYS)
    assert get(daemon, "k") == MISS
    daemon.ok("-n", DATABASE, "set", "own", "v")
    assert server("exists", "own") == 0
    daemon.reboot()
    assert contents(daemon, DATABASE) == {"own": "v"}


def test_new_settings_keep_the_link_and_the_bound(start, server):
    daemon = start(server.url, max_stale=SHORT).daemon
    make_copy(daemon, server, "k")
    daemon.ok("config", "set", "maxmemory", "8mb")
    config = Path(daemon.flags[daemon.flags.index("--config") + 1])
    config.write_text("hz = 1\n" + config.read_text().replace(SHORT, LONG))
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded the settings" in daemon.log(), "the reload")
    assert re.search(r"upstream.*restart", daemon.log())

    server("set", "k", "new")
    wait_until(lambda: get(daemon, "k") == b"new", "an invalidation")
    server.pause()
    wait_until(lambda: get(daemon, "k") == UNAVAILABLE, "the first max-stale to pass")


def test_a_start_with_less_memory_drops_copies_and_keeps_local_keys(start, server, scratch):
    daemon = start(server.url).daemon
    keys = put(daemon, make_keys("local", 100))
    for i in range(6):
        make_copy(daemon, server, f"k{i}", b"v" * 2_000_000)
    assert daemon.stop() == 0
    server.pause()
    size = ("--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru")
    daemon.start(*size, "--config", write_config(scratch, server.url))
    assert "to a segment that suits maxmemory" in daemon.log()
    assert (get(daemon, "k5"), copies(daemon)) == (UNAVAILABLE, 0)
    assert contents(daemon) == keys
