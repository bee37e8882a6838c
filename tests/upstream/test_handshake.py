"""How a near cache finds its server and logs in, and what it says when it cannot."""

import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.support.programs import run, wait_until
from tests.support.redis_front import OK, is_error
from tests.support.upstreams import DATABASE, Server, link_info, wait_for_link
from tests.upstream.near_steps import (
    SECRET, UNAVAILABLE, add_user, ask, assert_serves_local_keys, cli, documented_rights, get,
    make_copy, wait_for_error,
)

# ---- Addresses and logins ----


@pytest.mark.parametrize("url", ["unix://{socket}?db=3", "redis://localhost:{port}/3"])
def test_a_url_names_the_server_and_its_database(start, server, url):
    daemon = start(url.format(socket=server.socket, port=server.port)).daemon
    server("set", "k", "of database 0")
    with server.connect() as other:
        other("select", 3)
        daemon.ok("-n", DATABASE, "set", "k", "old")
        assert other("get", "k") == get(daemon, "k") == b"old"
        other("set", "k", "new")
    wait_until(lambda: get(daemon, "k") == b"new", "an invalidation")


def test_a_database_that_the_server_lacks_is_named(start, server):
    daemon = start(f"{server.url}/99", linked=False).daemon
    wait_for_error(daemon, "it answered SELECT with")
    assert cli(daemon, "set", "k", "v").returncode == UNAVAILABLE
    assert server("dbsize") == 0


def assert_hides_the_password(front):
    daemon = front.daemon
    with ask(front, "get", "k") as client:
        told = [client.read(), client("info", "all"), client("config", "get", "*")]
    told += [daemon.ok("info", "all"), daemon.ok("config", "get", "*"), cli(daemon, "del", "k")]
    checked = run("larderd", *daemon.arguments(), "--check")
    assert checked.returncode == 0
    assert SECRET not in repr([told, checked.stdout, checked.stderr, daemon.log()])


@pytest.mark.parametrize("place", ["url", "password", "password-file"])
def test_a_user_with_the_documented_rights_logs_in(start, server, scratch, place):
    add_user(server, *documented_rights(), "+set", "+del")
    (scratch / "password").write_text(f"{SECRET}\n")
    url, keys = {
        "url": (server.url.replace("//", f"//larder:{SECRET}@"), {}),
        "password": (server.url, {"user": "larder", "password": SECRET}),
        "password-file": (server.url, {"user": "larder", "password_file": "../password"}),
    }[place]
    front = start(url, "--loglevel", "debug", **keys)
    make_copy(front.daemon, server, "k")
    front.daemon.ok("-n", DATABASE, "set", "k", "new")
    assert get(front.daemon, "k") == b"new"
    assert server("client", "list").count(b" user=larder ") == 2
    assert_hides_the_password(front)


def test_a_wrong_password_is_named_and_tried_again(start, server):
    with server.connect() as admin:
        admin("config", "set", "requirepass", "another")
        front = start(server.url, "--loglevel", "debug", linked=False, password=SECRET)
        wait_for_error(front.daemon, "check the user and the password")
        assert get(front.daemon, "k") == UNAVAILABLE
        assert_hides_the_password(front)
        assert admin("config", "set", "requirepass", SECRET) == OK
    wait_for_link(front.daemon)


def test_a_missing_password_is_named(start, scratch):
    with Server(scratch, "--requirepass", SECRET) as server:
        wait_for_error(start(server.url, linked=False).daemon, "NOAUTH")


def test_a_server_that_repeats_the_password_is_not_quoted(start, scratch):
    with Server(scratch, "--rename-command", "auth", "", "--rename-command", "hello", "") as server:
        assert is_error(server("hello", 3, "auth", "default", SECRET), SECRET)
        front = start(server.url, linked=False, password=SECRET)
        wait_for_error(front.daemon, "it refused to log the user in")
        assert_hides_the_password(front)


@pytest.mark.parametrize("keys", [{}, {"password": SECRET}], ids=["open", "password"])
def test_a_full_server_is_named(start, server, keys):
    with server.connect() as admin:
        assert admin("config", "set", "maxclients", 1) == OK
        daemon = start(server.url, linked=False, **keys).daemon
        wait_until(lambda: "max number of clients" in daemon.log(), "the server's words")


# ---- Peers that are not Redis ----


@contextmanager
def peer(scratch, answer):
    """Gives the url of a server that sends answer(bytes received), or hangs up if that is empty."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                while (request := self.request.recv(1 << 16)) and (reply := answer(request)):
                    self.request.sendall(reply)

    path = scratch / "peer.sock"
    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"unix://{path}"
        finally:
            server.shutdown()


OTHER_PROTOCOL = "it does not speak the Redis protocol"
OTHER_SERVER = "it is not Valkey or Redis"
PEERS = {
    "http": (lambda _: b"HTTP/1.1 400 Bad Request\r\n\r\n", OTHER_PROTOCOL),
    "tls": (lambda _: b"\x15\x03\x03\x00\x02\x02\x46", OTHER_PROTOCOL),
    "too deep": (lambda _: b"*1\r\n" * 100_000 + b":1\r\n", "reply to HELLO makes no sense"),
    "too long": (lambda _: b"*99999999999999\r\n", OTHER_PROTOCOL),
    "echo": (lambda request: request, OTHER_SERVER),
    "agrees to all": (lambda request: b"+OK\r\n" * request.count(b"*"), OTHER_SERVER),
    "hangs up": (lambda _: b"", "closed the connection"),
    "odd error": (lambda _: b"-a,link=up\x1b" + b"x" * 10_000 + b"\r\n", "it answered HELLO"),
}


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_that_is_not_redis_is_named(start, scratch, name):
    answer, cause = PEERS[name]
    with peer(scratch, answer) as url:
        daemon = start(url, linked=False).daemon
        wait_for_error(daemon, cause)
        fields = link_info(daemon)
        assert (fields["link"], fields["connects"]) == ("down", "0")
        assert fields["last_error"].isprintable() and len(fields["last_error"]) < 400
        assert get(daemon, "k") == UNAVAILABLE
        assert_serves_local_keys(daemon)
        assert daemon.stop() == 0
