"""The installed units, and larderd's side of systemd's protocols, with no service manager."""

import grp
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.installing import install, succeed
from tests.support.programs import PATIENCE, Daemon, die_with_parent, run, wait_until
from tests.support.redis_front import PONG, Client, free_port

UNITS = "lib/systemd/system"
CONFIG = "etc/larder/larder.toml"


def values(unit: Path, key):
    return re.findall(rf"^{key}=(.*)$", unit.read_text(), re.MULTILINE)


@pytest.fixture
def prefix(scratch):
    install(scratch / "the prefix")
    return scratch / "the prefix"


class Manager:
    """Plays systemd for the installed service, with its files moved to scratch folders."""

    def __init__(self, prefix, disk, memory):
        self.service = prefix / UNITS / "larderd.service"
        self.socket_unit = prefix / UNITS / "larderd.socket"
        self.config = prefix / CONFIG
        self.daemon = Daemon(disk, memory)
        self.notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notify.bind(str(disk / "notify"))

    def commands(self, key):
        [variable] = shlex.split(values(self.service, "Environment")[0])
        [listens] = values(self.socket_unit, "ListenSequentialPacket")
        [state] = values(self.service, "StateDirectory")
        files = ["--socket", listens, "--dir", f"/var/lib/{state}"]
        assert variable == f"LARDERD_FILES={shlex.join(files)}"
        for line in values(self.service, key):
            yield line.replace("$LARDERD_FILES", shlex.join(self.daemon.arguments()))

    def runtime_folders(self):
        return [Path("/run", name) for name in values(self.service, "RuntimeDirectory")[0].split()]

    def activate(self):
        """Leaves the socket listening. The first connection starts larderd in the same process."""
        [name] = values(self.socket_unit, "FileDescriptorName")
        [start] = self.commands("ExecStart")
        with self.daemon.log_file.open("ab") as log:
            journal = os.fstat(log.fileno())
            argv = [
                *("systemd-socket-activate", "--seqpacket", "-l", self.daemon.socket),
                f"--fdname={name}",
                *("-E", f"NOTIFY_SOCKET={self.notify.getsockname()}"),
                *("-E", "WATCHDOG_USEC=200000"),
                *("-E", f"JOURNAL_STREAM={journal.st_dev}:{journal.st_ino}"),
                *shlex.split(start),
            ]
            self.daemon.process = subprocess.Popen(argv, stderr=log, preexec_fn=die_with_parent)
        wait_until(lambda: "Listening on" in self.daemon.log(), "the socket")

    def start(self):
        self.activate()
        assert self.daemon.cli("ping").returncode == 0, self.daemon.log()
        self.expect("READY=1")

    def reload(self):
        """True if every ExecReload= command succeeds. Like systemd, it stops at a failure."""
        for line in self.commands("ExecReload"):
            argv = shlex.split(line.replace("${MAINPID}", str(self.daemon.process.pid)))
            if subprocess.run(argv, timeout=PATIENCE).returncode != 0:
                return False
        return True

    def expect(self, state):
        deadline = time.monotonic() + PATIENCE
        self.notify.settimeout(PATIENCE)
        while state not in self.notify.recv(4096).decode().splitlines():
            assert time.monotonic() < deadline, f"larderd never sent {state}"


@pytest.fixture
def manager(prefix, scratch, shm_scratch):
    made = Manager(prefix, scratch, shm_scratch)
    with made.notify:
        yield made
        made.daemon.kill()


def verify(prefix, *units):
    env = {**os.environ, "MANPATH": str(prefix / "share/man")}
    report = succeed("systemd-analyze", "verify", "--recursive-errors=no", *units, env=env)
    assert "larderd" not in report.stderr, "a line that systemd ignores is only a warning"


@pytest.mark.parametrize("name", ["larderd", "larderd@web"])
def test_units_verify(prefix, name):
    verify(prefix, prefix / UNITS / f"{name}.service", prefix / UNITS / f"{name}.socket")


@pytest.mark.parametrize("name", ["larderd", "larderd@web"])
def test_exposure_is_at_most_one_in_ten(prefix, name):
    service = prefix / UNITS / f"{name}.service"
    succeed("systemd-analyze", "security", "--offline=true", "--threshold=10", service)


def test_only_restarts_without_the_pause_can_reach_the_limit_on_starts(prefix):
    service = prefix / UNITS / "larderd.service"
    [interval], [burst] = (values(service, f"StartLimit{key}") for key in ("IntervalSec", "Burst"))
    [pause] = re.findall(r"sleep (\d+)", values(service, "ExecStopPost")[0])
    unpaused_attempt_seconds = 0.5
    assert int(interval) / int(pause) < int(burst) < int(interval) / unpaused_attempt_seconds


def belongings(prefix, instance):
    """The accounts and paths that an instance's units name; for "", those of the plain units."""
    stem = "larderd@" if instance else "larderd"
    service, listener = (prefix / UNITS / f"{stem}.{kind}" for kind in ("service", "socket"))
    assert values(service, "Requires") == [f"{stem}{'%i' if instance else ''}.socket"]
    [account] = {*values(service, "(?:User|Group)"), *values(listener, "Socket(?:User|Group)")}
    [listens] = values(listener, "ListenSequentialPacket")
    [state] = values(service, "StateDirectory")
    assert values(service, "StateDirectoryMode") == ["0700"]
    assert values(listener, "SocketMode") == ["0660"]
    assert f"--socket {listens} --dir /var/lib/{state}" in values(service, "Environment")[0]
    named = [
        f"account {account}",
        f"/var/lib/{state}",
        str(Path(listens).parent),
        shlex.split(values(service, "ExecStart")[0])[2],
        *(f"/run/{folder}" for folder in values(service, "RuntimeDirectory")[0].split()),
    ]
    return [name.replace("%i", instance) for name in named]


def test_instances_share_no_account_and_no_path(prefix):
    instances = ("", "web", "larder", "redis", "readonly")
    named = [name for instance in instances for name in belongings(prefix, instance)]
    assert len(set(named)) == len(named)


def protections(service):
    report = succeed("systemd-analyze", "security", "--offline=true", "--json=short", service)
    return {row["json_field"] for row in json.loads(report.stdout) if row["set"]}


def test_the_network_drop_in_opens_the_network_and_nothing_else(prefix):
    service = prefix / UNITS / "larderd.service"
    before = protections(service)
    link = prefix / UNITS / "larderd.service.d/network.conf"
    link.parent.mkdir()
    link.symlink_to(prefix / "share/larder/network.conf")
    verify(prefix, service)
    assert before - protections(service) == {
        "PrivateNetwork",
        "IPAddressDeny",
        "RestrictAddressFamilies_AF_INET_INET6",
    }
    assert "RestrictAddressFamilies_AF_UNIX" not in protections(service)


def test_the_example_unixsocket_is_in_a_folder_that_the_service_may_write(manager, scratch):
    [example] = re.findall(r'^# unixsocket = "(.*)"$', manager.config.read_text(), re.MULTILINE)
    assert Path(example).parent in manager.runtime_folders()

    moved = scratch / Path(example).name
    manager.config.write_text(f'unixsocket = "{moved}"\nunixsocketperm = "0660"\n')
    manager.start()
    assert moved.stat().st_mode & 0o777 == 0o660
    with Client(moved) as client:
        assert client("ping") == PONG


def test_the_example_readonly_socket_works_beside_the_activated_one(manager, scratch):
    config = manager.config.read_text()
    [example] = re.findall(r'^# readonly-socket = "(.*)"$', config, re.MULTILINE)
    assert Path(example).parent in manager.runtime_folders()
    assert values(manager.service, "SystemCallFilter")[-1] == "@chown", "to set its group"

    moved = scratch / "readonly.sock"
    manager.config.write_text(
        f'readonly-socket = "{moved}"\nreadonly-socket-group = "{os.getegid()}"\n'
    )
    manager.start()
    manager.daemon.ok("set", "key", "value")
    assert run("larder-cli", "--socket", moved, "get", "key").stdout.strip() == b"value"
    assert b"read-only" in run("larder-cli", "--socket", moved, "del", "key").stderr
    assert manager.daemon.ok("get", "key").strip() == b"value"


@pytest.mark.parametrize("optional", ["", "-"])
def test_a_bind_address_that_is_not_up_is_a_warning_unless_it_is_optional(start_daemon, optional):
    absent = "203.0.113.7"  # This is reserved for documentation, so no machine has it.
    flags = ("--port", free_port(), f"--bind={optional}{absent}", "--requirepass", "secret")
    log = start_daemon(*flags).log()
    assert (f"does not have the address {absent}" in log) == (not optional)
    assert (f"may connect to {absent}" in log) == (not optional)


def test_sysusers_makes_the_accounts_that_the_units_name(prefix):
    conf = prefix / "lib/sysusers.d/larder.conf"
    plan = succeed("systemd-sysusers", "--dry-run", f"--root={prefix}", conf).stderr
    [user] = values(prefix / UNITS / "larderd.service", "User")
    [group] = values(prefix / UNITS / "larderd.socket", "SocketGroup")
    assert re.search(rf"Creating user '?{user}\b", plan)
    assert re.search(rf"Creating group '?{group}\b", plan)


def test_installing_again_keeps_the_configuration(prefix):
    (prefix / CONFIG).write_text("hz = 7\n")
    install(prefix)
    assert (prefix / CONFIG).read_text() == "hz = 7\n"


def test_a_staged_install_names_the_final_paths(scratch):
    final, stage = scratch / "final", scratch / "stage"
    install(final, env={**os.environ, "DESTDIR": str(stage)})
    staged = stage / final.relative_to("/")
    [start] = values(staged / UNITS / "larderd.service", "ExecStart")
    assert shlex.split(start)[:3] == [f"{final}/bin/larderd", "--config", f"{final}/{CONFIG}"]
    assert (staged / CONFIG).is_file() and not final.exists()


def test_activation_watchdog_and_stop(manager):
    manager.start()
    assert manager.daemon.info("maxmemory_policy") == "allkeys-lru"
    for _ in range(3):
        manager.expect("WATCHDOG=1")

    manager.daemon.process.terminate()
    manager.expect("STOPPING=1")
    assert manager.daemon.process.wait(PATIENCE) == 0
    assert manager.daemon.socket.is_socket(), "the socket belongs to systemd"


def test_config_get_describes_the_socket_that_systemd_made(manager):
    manager.config.write_text('socket-group = "unused"\n')
    manager.activate()
    listening = manager.daemon.socket
    listening.chmod(0o660)
    expected = {
        "socket": str(listening),
        "socket-mode": "660",
        "socket-group": grp.getgrgid(listening.stat().st_gid).gr_name,
    }
    assert json.loads(manager.daemon.ok("config", "get", "socket*", "--json")) == expected
    manager.daemon.ok("config", "set", "hz", 20)
    assert json.loads(manager.daemon.ok("config", "get", "socket*", "--json")) == expected
    assert b"socket" not in manager.daemon.ok("info", "settings")


def test_reload_applies_a_good_file_and_fails_on_a_bad_one(manager):
    manager.start()
    manager.config.write_text('maxmemory-policy = "volatile-ttl"\n')
    assert manager.reload()
    manager.expect("RELOADING=1")
    manager.expect("READY=1")
    assert manager.daemon.info("maxmemory_policy") == "volatile-ttl"

    manager.config.write_text("maxmemory-policy noeviction\n")
    assert not manager.reload()
    assert manager.daemon.info("maxmemory_policy") == "volatile-ttl"


def test_a_bare_sighup_with_a_bad_file_is_logged_as_an_error(manager):
    manager.start()
    manager.config.write_text("hz fast\n")
    manager.daemon.process.send_signal(signal.SIGHUP)
    manager.expect("RELOADING=1")
    manager.expect("READY=1")
    assert re.search(r"^<3>.*larder\.toml:1: ", manager.daemon.log(), re.MULTILINE)
    assert re.search(r"^<6>", manager.daemon.log(), re.MULTILINE)


def test_no_priorities_when_the_journal_is_another_stream(start_daemon):
    log = start_daemon(env={**os.environ, "JOURNAL_STREAM": "1:1"}).log()
    assert log and not re.search(r"^<\d>", log, re.MULTILINE)
