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

from tests.support.programs import PATIENCE, die_with_parent, program, run, wait_until
from tests.support.redis_front import start_front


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


def test_refusals_stay_on_a_small_screen_beside_the_active_clients(terminal, start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    with front.connect() as client:
        for number in range(20):
            client("client", "setname", f"app{number}")
            client(f"unheard-of-{number}")
        client("client", "setname", "web")
        for _ in range(3):
            client("evalsha", "0" * 40, 0)
            client(b"h\x1b:,x")
        terminal.start_top(front.daemon.socket)
        terminal.wait_for(r"^Errors so far: ERR 23, NOSCRIPT 3$")
        terminal.wait_for(r"^Unknown commands: h\\x1b:,x 3, unheard-of-0 1.* and 1\d more$")
        terminal.wait_for(r'^ +6 +3  ERR +h\\x1b:,x +"web"$')
        terminal.wait_for(r"^and 1\d more; see larder-cli info clientstats$")

        def shows_the_latest_first():
            for number in range(20):
                client("client", "setname", f"app{number}")
                client("get", "absent")
            client("evalsha", "0" * 40, 0)
            wanted = r'^Errors/s +[1-9].* 0\.0% .*so far: NOSCRIPT.*CLIENT\n[^\n]*"app19"'
            return re.search(wanted, terminal.screen(), re.DOTALL | re.MULTILINE)

        wait_until(shows_the_latest_first)
        client("config", "resetstat")
    wait_until(lambda: "Errors so far" not in terminal.screen())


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


def test_json_names_the_refusals_of_each_interval(start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    with front.connect() as client:
        client("client", "setname", "web")
        client("earlier")
        with samples_of(front.daemon) as samples:
            quiet = next(samples)
            assert (quiet["errors_per_sec"], quiet["errors_by_client"]) == (0, [])
            client("42")
            busy = next(each for each in samples if each["errors_per_sec"])
            assert busy["unknown_commands_per_sec"] == busy["errors_per_sec"]
            assert busy["errors_by_code"] == [{"name": "ERR", "count": 1}]
            assert busy["unknown_commands_by_name"] == [{"name": "42", "count": 1}]
            last = {"last_error": "ERR", "last_unknown_command": "42"}
            assert busy["errors_by_client"] == [
                {"name": "web", "errors": 1, "unknown_commands": 1, **last}
            ]
            front.daemon.cli("eval", "return redis.error_reply('LIMIT reached')", 0)
            linked = next(each for each in samples if each["errors_per_sec"])
            assert linked["errors_by_code"] == [{"name": "LIMIT", "count": 1}]
            assert [each["name"] for each in linked["errors_by_client"]] == ["larder-cli"]
            assert linked["unknown_commands_by_name"] == []


def test_info_as_json_has_the_lists_that_top_reads(start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    with front.connect() as client:
        client("get", "k")
        client("a:b,\r\n")
    fields = json.loads(front.daemon.ok("info", "all", "--json"))
    assert fields["errorstat_ERR"] == {"count": 1}
    assert fields["cmdstat_get"]["calls"] == 1
    assert isinstance(fields["cmdstat_get"]["usec_per_call"], float)
    unknown = fields[r"cmdstat_a\x3ab\x2c\x0d\x0a"]
    assert (unknown["rejected_calls"], unknown["unknown"]) == (1, 1)


def test_a_pipe_gets_one_line_a_sample(daemon):
    daemon.ok("set", "k", "v")
    lines = daemon.ok("top", "--interval", "0.05", "--count", 3).decode().splitlines()
    samples = [dict(pair.split("=") for pair in line.split()) for line in lines]
    assert [(each["keys"], each["hit_ratio"]) for each in samples] == [("1", "-")] * 3
    with open("/dev/full", "wb") as full:
        ended = run("larder-cli", "-s", daemon.socket, "top", "--interval", "0.05", stdout=full)
    assert ended.returncode == 6


@pytest.mark.parametrize("tables, last_row", [(1, r"^  shared .* 19\.00M "), (16, "^and 13 more")])
def test_it_shows_the_limits_that_fit(terminal, start_daemon, scratch, tables, last_row):
    file = scratch / "larder.toml"
    text = "".join(f'[[database]]\nnumber = {15 - n}\nmaxmemory = "1mb"\n' for n in range(tables))
    file.write_text('maxmemory = "20mb"\n' + text)
    daemon = start_daemon("--config", file)
    daemon.ok("-n", 15, "-x", "set", "k", stdin=bytes(600_000))
    terminal.start_top(daemon.socket)
    terminal.wait_for(last_row)

    def shows_a_refusal():
        daemon.cli("-n", 15, "-x", "set", "other", stdin=bytes(600_000))
        row = r" 15 .*K +1\.00M +\d+\.\d% +1 +0 +[1-9]\d* +noeviction"
        return re.search(row, terminal.screen())

    wait_until(shows_a_refusal)
