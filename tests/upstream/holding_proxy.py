"""A proxy between larderd and its upstream that holds back one kind of bytes, to order a race."""

import select
import socket
import tempfile
import threading
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path

from tests.support.programs import wait_until


class Flow(Flag):
    REQUESTS = auto()
    TRACKED = auto()  # what the tracking connection receives: fetches, pings and invalidations
    FORWARDED = auto()  # what the others receive: replies to writes, and long values
    REPLIES = TRACKED | FORWARDED


@dataclass
class Pipe:
    sink: socket.socket
    flow: Flow
    held: bytes = b""


class HoldingProxy:
    """A hold also applies to later connections. Passing on a long value can block."""

    def __init__(self, scratch, target):
        path = Path(tempfile.mkdtemp(dir=scratch)) / "proxy.sock"
        self.url = f"unix://{path}"
        self._target = target
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        self._pipes = {}  # by the socket that each reads
        self._holding = {}  # for each flow, the bytes that start its hold
        self._lock = threading.Lock()
        self._closing = False
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        for each in (self._listener, *self._pipes):
            each.close()

    def hold(self, flows, once=b""):
        """With `once`, a connection flows until it carries those bytes, as a handshake must."""
        with self._lock:
            self._holding.update(dict.fromkeys(flows, once))

    def release(self, flows):
        with self._lock:
            for flow in flows:
                del self._holding[flow]
            for pipe in self._pipes.values():
                self._pass_unless_held(pipe)

    def release_through(self, part):
        """Passes what is held up to the end of `part`, and goes on holding the rest."""
        with self._lock:
            (pipe,) = (pipe for pipe in self._pipes.values() if part in pipe.held)
            self._pass(pipe, pipe.held.index(part) + len(part))

    def wait_until_held(self, part):
        def is_held():
            with self._lock:
                return any(part in pipe.held for pipe in self._pipes.values())

        wait_until(is_held, f"the proxy to hold {part!r}")

    def _run(self):
        while not self._closing:
            ready, _, _ = select.select([self._listener, *self._pipes], [], [], 0.02)
            with self._lock:
                for source in ready:
                    if source is self._listener:
                        self._accept()
                    elif source in self._pipes:
                        self._receive(source)

    def _accept(self):
        client, _ = self._listener.accept()
        server = socket.socket(socket.AF_UNIX)
        server.connect(str(self._target))
        self._pipes[client] = Pipe(server, Flow.REQUESTS)
        self._pipes[server] = Pipe(client, Flow.FORWARDED)

    def _receive(self, source):
        pipe = self._pipes[source]
        try:
            data = source.recv(1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            for each in (source, pipe.sink):
                del self._pipes[each]
                each.close()
            return
        if pipe.flow is Flow.REQUESTS and b"TRACKING" in data:
            self._pipes[pipe.sink].flow = Flow.TRACKED
        pipe.held += data
        self._pass_unless_held(pipe)

    def _pass_unless_held(self, pipe):
        if pipe.flow not in self._holding or self._holding[pipe.flow] not in pipe.held:
            self._pass(pipe, len(pipe.held))

    @staticmethod
    def _pass(pipe, size):
        data, pipe.held = pipe.held[:size], pipe.held[size:]
        try:
            pipe.sink.sendall(data)
        except ConnectionError:
            pass  # reading that socket tells of it too
