"""What the tests of the Redis-protocol front share: its addresses, and a raw client."""

import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tests.support.programs import PATIENCE, Daemon, Word

Address = Path | int  # a Unix socket, or a port on 127.0.0.1
MAX_HELD_PORTS = 64  # more than any one test uses
PORT_HOLDERS: list[socket.socket] = []


@dataclass(frozen=True)
class Typed:
    """Any reply but a bulk string (bytes), a null one (None), an integer or an array (list)."""

    marker: str
    value: Any = None


def status(text: str) -> Typed:
    return Typed("+", text)


def error(text: str) -> Typed:
    return Typed("-", text)


def is_error(reply: Any, part: str = "") -> bool:
    return isinstance(reply, Typed) and reply.marker == "-" and part in reply.value


OK = status("OK")
PONG = status("PONG")
QUEUED = status("QUEUED")
NULL = Typed("_")
NULL_ARRAY = Typed("*")


def as_bytes(word: Word) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()


def encode(*words: Word) -> bytes:
    bulks = (b"$%d\r\n%b\r\n" % (len(word), word) for word in map(as_bytes, words))
    return b"*%d\r\n%b" % (len(words), b"".join(bulks))


class Client:
    """client("set", "k", 1) sends one command and returns its reply. Errors are replies too."""

    def __init__(self, address: Address) -> None:
        is_port = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        try:
            self.socket.connect(("127.0.0.1", address) if is_port else str(address))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE)
        self.input = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, *words: Word) -> Any:
        self.send(*words)
        return self.read()

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def send(self, *words: Word) -> None:
        self.write(encode(*words))

    def write(self, raw: bytes) -> None:
        self.socket.sendall(raw)

    def read(self) -> Any:
        """The next reply. A map's value is a list of pairs. Raises EOFError if there is none."""
        line = self.input.readline()
        if not line.endswith(b"\r\n"):
            raise EOFError(line)
        marker, text = chr(line[0]), line[1:-2].decode("latin-1")
        if marker in "+-,":
            return Typed(marker, text)
        if marker == "_":
            return NULL
        number = int(text)
        if marker == ":":
            return number
        if number == -1:
            return {"$": None, "*": NULL_ARRAY}[marker]
        value: Any
        if marker in "$=":
            value = self.input.read(number)
            if self.input.read(2) != b"\r\n":
                raise EOFError(line)
        elif marker == "%":
            value = [(self.read(), self.read()) for _ in range(number)]
        else:
            assert marker in "*~>", line
            value = [self.read() for _ in range(number)]
        return value if marker in "$*" else Typed(marker, value)

    def info(self, *sections: str) -> dict[str, str]:
        """INFO's fields, in RESP2."""
        lines = self("info", *sections).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)


def free_port() -> int:
    """A port that the kernel gives to nobody else, while a server can still listen on it.

    A socket stays bound to it without listening. Both that and the server have SO_REUSEADDR.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    PORT_HOLDERS.append(holder)
    if len(PORT_HOLDERS) > MAX_HELD_PORTS:
        PORT_HOLDERS.pop(0).close()
    return int(holder.getsockname()[1])


@dataclass
class Front:
    """A larderd, and where it listens for Redis clients."""

    daemon: Daemon
    unixsocket: Path
    port: int  # 0: none

    def connect(self) -> Client:
        return Client(self.unixsocket)


def start_front(
    start_daemon: Callable[..., Daemon], scratch: Path, *flags: Word, tcp: bool = False
) -> Front:
    """Takes the fixtures of the same names, which also clean up."""
    path = Path(tempfile.mkdtemp(dir=scratch)) / "redis.sock"
    port = free_port() if tcp else 0
    listen = ("--unixsocket", path, "--port", port, "--bind", "127.0.0.1")
    return Front(start_daemon(*listen, *flags), path, port)
