"""What stands between a daemon and its servers on a real network: a balancer, or a slow link."""

import itertools
import socket
import tempfile
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path


def dial(address):
    """`address` is a Unix socket, or a port on 127.0.0.1."""
    if isinstance(address, int):
        return socket.create_connection(("127.0.0.1", address))
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(address))
    return connection


def hang_up(*connections):
    for each in connections:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Relay:
    """Passes each new connection to the next of `targets`. It listens as the first one does."""

    def __init__(self, scratch, *targets):
        self.targets = targets
        self.rate = None  # of replies on each connection, in bytes a second
        self.accepted = 0
        self.replied = 0  # bytes
        self.requests = bytearray()
        if isinstance(targets[0], int):
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.port = self._listener.getsockname()[1]
            self.url = f"redis://127.0.0.1:{self.port}"
        else:
            path = Path(tempfile.mkdtemp(dir=scratch)) / "relay.sock"
            self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
            self.url = f"unix://{path}"
        self._connections, self._pumps = [], []
        self._acceptor = threading.Thread(target=self._accept)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        hang_up(self._listener)
        self._acceptor.join()
        hang_up(*self._connections)
        for pump in self._pumps:
            pump.join()
        for each in self._listener, *self._connections:
            each.close()

    def _accept(self):
        for turn in itertools.count():
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            self.accepted += 1
            far = dial(self.targets[turn % len(self.targets)])
            self._connections += [near, far]
            for ends in (near, far, self._on_request), (far, near, self._on_reply):
                self._pumps.append(threading.Thread(target=self._pump, args=ends))
                self._pumps[-1].start()

    def _on_request(self, data):
        self.requests += data

    def _on_reply(self, data):
        self.replied += len(data)
        if rate := self.rate:
            time.sleep(len(data) / rate)

    @staticmethod
    def _pump(source, sink, on_data):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                on_data(data)
                sink.sendall(data)
        hang_up(source, sink)


class Mirrors:
    """Servers that are kept alike, as a balancer's are: each command goes to all of them."""

    def __init__(self, *servers):
        self.servers = servers

    def __call__(self, *words):
        return [server(*words) for server in self.servers][0]

    def connect(self):
        return nullcontext(self)
