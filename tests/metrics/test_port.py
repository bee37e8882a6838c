"""metrics-port, with requests and scrapers that misbehave."""

import socket
from contextlib import ExitStack

import pytest

from tests.metrics.scraping import scrape
from tests.support.programs import PATIENCE, Daemon, run
from tests.support.redis_front import encode, free_port, start_front

MAX_CONNECTIONS = 16
GET = b"GET /metrics HTTP/1.1\r\nHost: larder\r\n\r\n"


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def front(start_daemon, scratch, port):
    return start_front(start_daemon, scratch, "--metrics-port", port)


def open_to(port):
    return socket.create_connection(("127.0.0.1", port), PATIENCE)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def test_it_is_off_by_default_and_then_on_loopback_alone(daemon, front, port):
    assert "scrapers" not in daemon.log()
    assert scrape(port)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port), PATIENCE)


def test_metrics_bind_moves_it(start_daemon, port):
    start_daemon("--metrics-port", port, "--metrics-bind", "127.0.0.2")
    with socket.create_connection(("127.0.0.2", port), PATIENCE) as connection:
        connection.sendall(GET)
        assert read_all(connection).startswith(b"HTTP/1.1 200 ")


def test_a_port_that_is_taken_stops_the_start(front, port, scratch, shm_scratch):
    words = (*Daemon(scratch, shm_scratch).arguments(), "--metrics-port", port)
    assert b"choose another metrics-port or metrics-bind" in run("larderd", *words).stderr
    assert b"give each its own" in run("larderd", *words, "--port", port, "--check").stderr


def test_each_request_gets_its_status(front, port):
    for request, status, has_page in [
        (GET, 200, True),
        (b"GET /metrics?x=1 HTTP/1.0\n\n", 200, True),
        (GET + GET, 200, True),
        (GET.replace(b"GET", b"HEAD"), 200, False),
        (GET.replace(b"/metrics", b"/"), 404, False),
        (GET.replace(b"GET", b"POST") + bytes(20_000), 405, False),
        (b"GET /metrics HTTP/1.1\r\nCookie: " + b"x" * 9000, 431, False),
        (bytes(9000), 431, False),
        (b"\r\n\r\n", 400, False),
        (encode("ping"), 400, False),
    ]:
        with open_to(port) as connection:
            connection.sendall(request)
            response = read_all(connection)
        assert response.startswith(b"HTTP/1.1 %d " % status), request[:40]
        assert response.count(b"# TYPE larder_build_info") == has_page


def test_silent_scrapers_give_way_and_are_closed_in_time(front, port):
    with ExitStack() as stack:
        silent = [stack.enter_context(open_to(port)) for _ in range(2 * MAX_CONNECTIONS)]
        halting = silent.pop()
        halting.sendall(GET[:9])
        assert scrape(port)
        front.daemon.ok("set", "k", "v")
        for displaced in silent[:MAX_CONNECTIONS]:
            assert displaced.recv(1, socket.MSG_DONTWAIT) == b""
        halting.sendall(GET[9:])
        assert read_all(halting).startswith(b"HTTP/1.1 200 ")
        assert read_all(silent[-1]) == b""  # after 5 s


def test_a_scraper_that_does_not_read_holds_up_nobody(front, port):
    with front.connect() as client, socket.socket() as slow:
        for number in range(100):  # for a page that is larger than the sockets' buffers
            client("client", "setname", f"{number:x>1000}")
            client("get", "absent")
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        slow.settimeout(PATIENCE)
        slow.connect(("127.0.0.1", port))
        slow.sendall(GET)
        slow.recv(1, socket.MSG_PEEK)
        front.daemon.ok("set", "k", "v")
        assert scrape(port)
        head, body = read_all(slow).split(b"\r\n\r\n")
    assert len(body) > 500_000 and b"Content-Length: %d\r\n" % len(body) in head
