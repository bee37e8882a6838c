"""larder.testing: the fixtures, in a pytest of their own, and the daemon that they give."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import larder
from larder.testing import Daemon
from tests.support.programs import PATIENCE, program, wait_until

USERS_TESTS = """
import os
import pytest
import larder

calls, daemons, kept = [], [], []

@larder.cached(ttl=60)
def price(sku):
    calls.append(sku)
    return 1

price("before")  # the default client is now one of the host's daemon

@pytest.mark.parametrize("turn", range(3))
def test_each_has_an_empty_cache(larder_daemon, larder_client, turn):
    daemons.append(larder_daemon)
    kept.append(larder.Client())
    assert [client.get("k") for client in kept] == [None] * len(kept)
    assert price("A") == price("A") and calls.count("A") == turn + 1
    assert larder_client.exists(price.key("A"))
    kept[0].set("k", "v")
    assert larder_client.get("k") == b"v"

@pytest.mark.parametrize("larder_flags", [["--maxmemory", "8mb"]])
def test_flags(larder_client):
    assert larder_client.config_get("maxmemory") == {"maxmemory": "8388608"}

def test_all_is_as_it_was_without_the_fixture():
    assert not [each for each in daemons if os.path.exists(f"/proc/{each.pid}")]
    assert not os.path.exists(os.path.dirname(daemons[0].socket))
    price("after")
"""


@pytest.fixture(autouse=True)
def built_daemon(monkeypatch):
    monkeypatch.setenv("LARDERD", str(program("larderd")))


def python(*words, **options):
    return subprocess.run(
        [sys.executable, *words], capture_output=True, text=True, timeout=PATIENCE, **options
    )


def is_gone(pid, socket):
    return not Path(f"/proc/{pid}").exists() and not Path(socket).parent.exists()


def test_the_fixtures_keep_tests_from_the_hosts_daemon(scratch, daemon, cache):
    (scratch / "test_shop.py").write_text(USERS_TESTS)
    done = python("-m", "pytest", "-p", "larder.testing", cwd=scratch,
                  env={**os.environ, "LARDER_SOCKET": str(daemon.socket)})
    assert "5 passed" in done.stdout and done.returncode == 0, done.stdout + done.stderr
    assert len(list(cache.scan())) == 2  # "before" and "after"


def test_importing_larder_does_not_import_pytest():
    assert python("-c", "import larder, sys; print('pytest' in sys.modules)").stdout == "False\n"


def test_a_failure_to_start_gives_the_log_and_leaves_nothing(shm_scratch):
    with pytest.raises(larder.Unavailable, match="plenty"):
        Daemon("--maxmemory", "plenty", _folder=shm_scratch / "daemon")
    with pytest.raises(larder.Unavailable, match="/nowhere/larderd did not start"):
        Daemon(program="/nowhere/larderd", _folder=shm_scratch / "daemon")
    assert not list(shm_scratch.iterdir())


def test_nothing_outlives_a_killed_process_group():
    script = """if True:
        import os, larder.testing
        daemon = larder.testing.Daemon()
        print(daemon.pid, daemon.socket, flush=True)
        os.killpg(0, 9)
    """
    done = python("-c", script, start_new_session=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    wait_until(lambda: is_gone(*done.stdout.split()), "the daemon and its folder to go")
