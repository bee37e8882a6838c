"""larder-cli top, in a private tmux and through a pipe."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import PATIENCE, die_with_parent, program, run, wait_until
from redis_front import start_front


class Terminal:
    """One tmux window. Its shell is dash, which does not mend what a job leaves behind."""

    def __init__(self, scratch):
        self.socket = scratch / "tmux.sock"

    def tmux(self, *words):
        argv = ["tmux", "-u", "-S", self.socket, *map(str, words)]
        return subprocess.check_output(argv, encoding="utf-8", timeout=PATIENCE)

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def ask(self, formats):
        return self.tmux("display-message", "-p", formats).strip()

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.screen(), re.MULTILINE), pattern)

    def state(self):
        modes = subprocess.check_output(["stty", "-g", "-F", self.ask("#{pane_tty}")])
        return modes, self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}")

    def job(self):
        shell = self.ask("#{pane_pid}")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def start_top(self, socket, locale="C.UTF-8"):
        argv = [program("larder-cli"), "-s", socket, "--timeout", 500, "top", "--interval", 0.1]
        self.type(f"LC_ALL={locale} {shlex.join(map(str, argv))}", "Enter")
        self.wait_for("^Hit ratio")


@pytest.fixture
def terminal(scratch):
    window = Terminal(scratch)
    argv = ["tmux", "-u", "-D", "-f", os.devnull, "-S", window.socket]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, preexec_fn=die_with_parent) as server:
        try:
            wait_until(window.socket.exists, "tmux")
            window.tmux("new-session", "-d", "-x", 80, "-y", 24, "env", "PS1=ready>", "dash", "-i")
            window.wait_for("ready>")
            yield window
        finally:
            server.terminate()


@pytest.mark.parametrize("ending", ["q", "C-c", signal.SIGTERM])
def test_it_gives_the_terminal_back_when_it_ends(terminal, daemon, ending):
    before = terminal.state()
    terminal.start_top(daemon.socket)
    assert terminal.state()[0] != before[0] and terminal.state()[1] == "1 0 0"
    if isinstance(ending, str):
        terminal.type(ending)
    else:
        os.kill(terminal.job(), ending)
    terminal.wait_for("ready>$")
    assert terminal.state() == before
    terminal.type("echo status $?", "Enter")
    terminal.wait_for("status " + {"q": "0", "C-c": "130", signal.SIGTERM: "143"}[ending])


def test_it_gives_the_terminal_back_while_suspended(terminal, daemon):
    before = terminal.state()
    terminal.start_top(daemon.socket)
    drawing = terminal.state()
    for _ in range(2):
        terminal.type("C-z")
        terminal.wait_for(r"Stopped[^>]*ready>\s*\Z")
        assert terminal.state() == before
        terminal.type("fg", "Enter")
        terminal.wait_for("^Hit ratio")
        assert terminal.state() == drawing


def test_it_shows_load_at_any_size_and_outlives_the_daemon(terminal, start_daemon, scratch):
    socket = scratch / "read-only.sock"
    daemon = start_daemon("--readonly-socket", socket)
    daemon.ok("set", "k", "v")
    terminal.start_top(socket)

    def shows_a_read():
        daemon.cli("mget", "k", "k", "k", "absent")
        wanted = r'Hit ratio +75\.0% +[ ▁-█]*▆.*75\.0% .*"larder-cli"'
        return re.search(wanted, terminal.screen(), re.DOTALL)

    wait_until(shows_a_read)
    daemon.ok("config", "set", "hz", 20)
    terminal.wait_for('hz "10" -> "20"')
    for columns, rows, whole in [(9, 2, r"\ALarder .*\nHit ratio\n\Z"), (1, 1, r"\AL\n\Z")]:
        terminal.tmux("resize-window", "-x", columns, "-y", rows)
        terminal.wait_for(whole)
    terminal.tmux("resize-window", "-x", 120, "-y", 30)
    daemon.kill()
    terminal.wait_for("NO ANSWER")
    daemon.start()
    terminal.wait_for("start: warm")
    wait_until(shows_a_read)


def test_graphs_are_ascii_in_an_ascii_locale(terminal, daemon):
    terminal.start_top(daemon.socket, locale="C")
    terminal.wait_for("^Clients +[0-9]+  [-#=]{3}")
    assert terminal.screen().isascii()


@contextmanager
def samples_of(daemon):
    argv = [program("larder-cli"), "-s", daemon.socket, "top", "--json", "--interval", "0.05"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, preexec_fn=die_with_parent) as top:
        try:
            # Bounded, so that a sample that never comes fails the test.
            yield (json.loads(line) for _, line in zip(range(int(PATIENCE / 0.05)), top.stdout))
        finally:
            top.kill()


def test_json_has_a_gap_where_the_counters_start_again(start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    with samples_of(front.daemon) as samples:
        assert next(samples)["reads_per_sec"] == 0
        with front.connect() as client:
            client("client", "setname", "web")
            client("mget", "a", "b")
            busy = next(each for each in samples if each["reads_per_sec"])
            assert busy["hit_ratio"] == 0
            assert [(each["name"], each["misses"]) for each in busy["by_name"]] == [("web", 2)]
            client("config", "resetstat")
        gap = next(each for each in samples if each["reads_per_sec"] != 0)
        assert gap["reads_per_sec"] is None and gap["keys"] == 0
        front.daemon.kill()
        assert next(each for each in samples if "error" in each)["keys"] is None
        front.daemon.start()
        assert next(each for each in samples if "error" not in each)["reads_per_sec"] is None
        assert next(samples)["reads_per_sec"] == 0


def test_a_pipe_gets_one_line_a_sample(daemon):
    daemon.ok("set", "k", "v")
    lines = daemon.ok("top", "--interval", "0.05", "--count", 3).decode().splitlines()
    samples = [dict(pair.split("=") for pair in line.split()) for line in lines]
    assert [(each["keys"], each["hit_ratio"]) for each in samples] == [("1", "-")] * 3
    with open("/dev/full", "wb") as full:
        ended = run("larder-cli", "-s", daemon.socket, "top", "--interval", "0.05", stdout=full)
    assert ended.returncode == 6
