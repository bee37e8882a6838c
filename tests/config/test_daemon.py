"""A real larderd with its file, its flags, SIGHUP and CONFIG SET."""

import json
import os
import signal

import pytest

from tests.support.programs import Daemon, run, wait_until
from tests.support.redis_front import OK, Client, is_error
from tests.support.upstreams import DATABASE, Server, link_info, wait_for_link, write_config

MIB = 1 << 20


@pytest.fixture
def file(scratch):
    path = scratch / "larder.toml"
    path.write_text('maxmemory = "8 MiB"\nhz = 20\n')
    return path


def setting(daemon, name):
    return daemon.cli("config", "get", name).stdout.decode().split("\n")[1]


def reload(daemon, file, text):
    file.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)


@pytest.mark.parametrize("check", [[], ["--check"]])
@pytest.mark.parametrize(
    "line, remedy",
    [("maxmemory 1gb", 'maxmemory = "1gb"'), ("maxmemroy = 0", "nearest is maxmemory")],
)
def test_a_bad_file_stops_the_start(file, scratch, shm_scratch, check, line, remedy):
    file.write_text(f"# Larder\n{line}\n")
    files = Daemon(scratch, shm_scratch)
    result = run("larderd", *files.arguments(), "--config", file, *check)
    assert result.returncode > 0
    assert f"{file}:2: " in result.stderr.decode()
    assert remedy in result.stderr.decode()
    assert not files.segment.exists() and not files.socket.exists()


def test_check_prints_the_settings_and_creates_nothing(file, scratch):
    homes = {"XDG_RUNTIME_DIR": str(scratch), "XDG_STATE_HOME": str(scratch)}
    result = run("larderd", "--config", file, "--check", env={**os.environ, **homes})
    assert result.returncode == 0, result.stderr
    assert str(8 * MIB) in result.stdout.decode()
    assert f"{scratch}/larder/larder.sock" in result.stdout.decode()
    assert list(scratch.iterdir()) == [file]


def test_sighup_applies_a_good_file(start_daemon, file):
    daemon = start_daemon("--config", file)
    daemon.cli("set", "k", "v")
    assert daemon.info("maxmemory") == str(8 * MIB)

    reload(daemon, file, 'MaxMemory = "12MB"\r\nmaxmemory_policy = "AllKeys-LFU"\r\n')
    wait_until(lambda: daemon.info("maxmemory") == str(12 * MIB))
    assert daemon.info("maxmemory_policy") == "allkeys-lfu"
    assert setting(daemon, "hz") == "10"
    assert daemon.cli("get", "k").stdout == b"v"


def test_sighup_takes_nothing_from_a_bad_file(start_daemon, file):
    daemon = start_daemon("--config", file)
    reload(daemon, file, 'hz = 30\nmaxmemory = "lots"\n')
    wait_until(lambda: f"{file}:2: " in daemon.log())
    assert setting(daemon, "hz") == "20"

    reload(daemon, file, 'hz = 30\nmaxmemory = "8mb"\n')
    wait_until(lambda: setting(daemon, "hz") == "30")


def test_a_flag_wins_at_start_and_at_reload(start_daemon, file):
    daemon = start_daemon("--config", file, "--hz", 50)
    assert setting(daemon, "hz") == "50"
    reload(daemon, file, 'maxmemory = "8mb"\nhz = 30\n')
    wait_until(lambda: "--hz wins" in daemon.log())
    assert setting(daemon, "hz") == "50"


def test_config_set_lasts_until_its_key_changes_in_the_file(start_daemon, file):
    daemon = start_daemon("--config", file)
    assert daemon.cli("config", "set", "hz", 99).returncode == 0

    reload(daemon, file, 'maxmemory = "9mb"\nhz = 20\n')
    wait_until(lambda: daemon.info("maxmemory") == str(9 * MIB))
    assert setting(daemon, "hz") == "99"

    reload(daemon, file, 'maxmemory = "9mb"\nhz = 21\n')
    wait_until(lambda: setting(daemon, "hz") == "21")


def test_requirepass_file_is_read_at_start_and_at_each_reload(start_daemon, scratch):
    password, socket = scratch / "pw", scratch / "redis.sock"
    password.write_bytes(b"${FIRST_SECRET}\r\n")
    daemon = start_daemon("--requirepass-file", password, "--unixsocket", socket)

    def admits(word):
        with Client(socket) as client:
            return client("auth", word) == OK

    assert admits("${FIRST_SECRET}") and not admits("")
    reload(daemon, password, "SECOND_SECRET\n")
    wait_until(lambda: admits("SECOND_SECRET"))
    assert not admits("${FIRST_SECRET}")
    shown = run("larderd", *daemon.arguments(), "--check").stdout + daemon.ok("config", "get", "*")
    assert f"requirepass (hidden)\nrequirepass-file {password}\n" in shown.decode()

    reload(daemon, password, "")
    wait_until(lambda: "it is empty" in daemon.log())
    assert b"it is empty" in run("larderd", *daemon.arguments(), "--check").stderr
    with Client(socket) as client:
        assert client("auth", "SECOND_SECRET") == OK
        assert is_error(client("config", "set", "requirepass-file", ""), "by a client")
        assert is_error(client("config", "set", "requirepass", "$THIRD_SECRET"), "a variable")
    assert "SECRET" not in shown.decode() + daemon.log()


def test_an_upstream_keeps_its_password_until_a_restart(start_daemon, scratch):
    with Server(scratch, "--requirepass", "first secret") as server:
        file = write_config(scratch, server.url, password_file="pw", max_stale="10s")
        (file.parent / "pw").write_bytes(b"\xef\xbb\xbffirst secret\r\n")
        daemon = start_daemon("--config", file, "--maxmemory", "8mb")
        wait_for_link(daemon)

        (file.parent / "pw").write_text("second secret\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "[[upstream]] changed in the file; restart" in daemon.log())
        daemon.ok("-n", DATABASE, "set", "k", "v")

        daemon.restart()
        wait_until(lambda: "refused to log" in link_info(daemon)["last_error"])
        shown = daemon.ok("info", "all") + daemon.ok("config", "get", "*")
        shown += run("larderd", *daemon.arguments(), "--check").stdout
        assert "secret" not in shown.decode() + daemon.log()


def test_json_info_gives_an_upstream_as_it_was_configured(start_daemon, scratch):
    url = f"unix://{scratch}/a=b,c.sock"
    daemon = start_daemon("--config", write_config(scratch, url), "--maxmemory", "8mb")
    wait_until(lambda: link_info(daemon)["last_error"])
    link = json.loads(daemon.ok("--json", "info"))[f"upstream_db{DATABASE}"]
    assert link["url"] == url and link["last_error"].startswith(url)


def test_sighup_without_a_file_does_no_harm(daemon):
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "no file to reload" in daemon.log())
    assert daemon.cli("ping").returncode == 0


def test_save_interval_0_still_saves_at_a_clean_stop_as_help_says(start_daemon):
    assert b"0 is only at a clean stop and on save" in run("larderd", "--help").stdout
    daemon = start_daemon("--save-interval", 0)
    daemon.ok("set", "k", "v")
    assert daemon.stop() == 0
    daemon.reboot()
    assert daemon.ok("get", "k") == b"v"
