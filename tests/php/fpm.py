"""A private php-fpm, and enough of FastCGI to send it pieces of PHP."""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.php.interpreter import PROGRAMS, Outcome, options
from tests.support.programs import PATIENCE, die_with_parent, wait_until

BEGIN_REQUEST, PARAMS, STDIN, STDOUT = 1, 4, 5, 6
HEADER = struct.Struct(">BBHHBx")
READY = "ready to handle connections"


@cache
def fpm_program():
    """Debian puts PHP's version in its name."""
    code = "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;"
    return "php-fpm" + subprocess.check_output(["php", "-n", "-r", code], text=True)


def record(kind, body=b""):
    return HEADER.pack(1, kind, 1, len(body), 0) + body


class Request:
    """One that has been sent, and whose answer has not yet been read."""

    def __init__(self, path, code):
        body = code.encode()
        parameters = {
            "SCRIPT_FILENAME": str(PROGRAMS / "page.php"),
            "REQUEST_METHOD": "POST",
            "CONTENT_LENGTH": str(len(body)),
        }
        pairs = b"".join(
            struct.pack(">II", len(name) | 1 << 31, len(value) | 1 << 31) + name + value
            for name, value in (map(os.fsencode, pair) for pair in parameters.items())
        )
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.socket.sendall(
            record(BEGIN_REQUEST, struct.pack(">HB5x", 1, 0))
            + record(PARAMS, pairs) + record(PARAMS) + record(STDIN, body) + record(STDIN)
        )

    def has_answered(self, seconds):
        return bool(select.select([self.socket], [], [], seconds)[0])

    def text(self):
        """The page, with any error that PHP showed. It is empty if the worker died."""
        output = b""
        with self.socket, self.socket.makefile("rb") as stream:
            try:
                while header := stream.read(HEADER.size):
                    _, kind, _, length, padding = HEADER.unpack(header)
                    body = stream.read(length + padding)[:length]
                    output += body if kind == STDOUT else b""
            except ConnectionResetError:
                pass
        return output.partition(b"\r\n\r\n")[2].decode()

    def receive(self):
        text = self.text()
        assert text.startswith("{") and text.endswith("}\n"), text
        return Outcome(**json.loads(text))


class Pool:
    """Like interpreter.Php, except that each call is a request of its own."""

    def __init__(self, path):
        self.path = path

    def __call__(self, code):
        return self.attempt(code).clean()

    def attempt(self, code):
        return self.send(code).receive()

    def send(self, code):
        return Request(self.path, code)


class Fpm:
    """fpm["shop"] is the Pool of that name. A setting of a pool is a php_value there."""

    def __init__(self, scratch, pools, workers):
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.workers = workers
        self.configure(pools)
        (self.folder / "log").touch()
        self.process = subprocess.Popen(
            [fpm_program(), *options({"display_errors": 1}), "--nodaemonize",
             "--allow-to-run-as-root", "--fpm-config", self.folder / "fpm.conf"],
            stderr=subprocess.DEVNULL,
            preexec_fn=die_with_parent,
            process_group=0,
        )

    def __enter__(self):
        try:
            self.wait_for_start(1)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        assert "SIGSEGV" not in self.log() and "SIGABRT" not in self.log(), self.log()

    def __getitem__(self, name):
        return Pool(self.folder / f"{name}.sock")

    def configure(self, pools):
        lines = ["[global]", f"error_log = {self.folder}/log"]
        for name, settings in pools.items():
            lines += [f"[{name}]", f"listen = {self[name].path}", "pm = static"]
            lines += [f"pm.max_children = {self.workers}"]
            lines += [f'php_value[{key}] = "{value}"' for key, value in settings.items()]
        (self.folder / "fpm.conf").write_text("\n".join(lines) + "\n")

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for_start(self, count):
        def is_ready():
            assert self.process.poll() is None, self.log()
            return self.log().count(READY) >= count

        wait_until(is_ready, "php-fpm to start")

    def reload(self):
        starts = self.log().count(READY)
        self.process.send_signal(signal.SIGUSR2)
        self.wait_for_start(starts + 1)

    def kill(self):
        """The master and its workers."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(PATIENCE)
