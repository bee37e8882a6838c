"""A near cache over TLS: whom it trusts, and that nobody else is told the password."""

import random
from contextlib import ExitStack

import pytest

from tests.support.programs import Daemon, run, wait_until
from tests.support.redis_front import OK, encode
from tests.support.upstreams import Server, connect, link_count, link_info, write_config
from tests.upstream.certificates import Authority
from tests.upstream.clusters import Cluster
from tests.upstream.near_steps import (
    MODES, SECRET, UNAVAILABLE, add_user, assert_follows, get, wait_for_error,
)
from tests.upstream.relays import Relay
from tests.upstream.sentinels import Sentinels

LOOPBACK = "IP:127.0.0.1"
ALL_RIGHTS = ("~*", "&*", "+@all")


@pytest.fixture
def serve(scratch, authority):
    """serve(names) gives a server with a certificate for those names."""
    with ExitStack() as cleanup:

        def serve(names=LOOPBACK, *flags, issuer=authority, days=30):
            return cleanup.enter_context(Server(scratch, *flags, tls=issuer.issue(names, days)))

        yield serve


def was_greeted(server):
    return bool({"hello", "auth"} & set(server.calls()))


def assert_never_linked(daemon):
    assert (link_info(daemon)["link"], link_count(daemon, "connects")) == ("down", 0)
    assert get(daemon, "k") == UNAVAILABLE
    assert SECRET not in daemon.log() + link_info(daemon)["last_error"]


@pytest.mark.parametrize("mode", MODES)
def test_everything_travels_encrypted(start, scratch, authority, serve, mode):
    server = serve()
    login = add_user(server, *ALL_RIGHTS)
    with Relay(scratch, server.port) as wire:
        url = f"rediss://127.0.0.1:{wire.port}"
        front = start(url, mode=mode, tls_ca_file=authority.file, **login)
        assert_follows(front.daemon, server, "a telling key")
        # Values that take many records, and more than a socket holds.
        values = [random.Random(size).randbytes(size) for size in (16_384, 100_000, 5 << 20)]
        with connect(front) as client:
            client.write(b"".join(encode("set", n, value) for n, value in enumerate(values)))
            assert [client.read() for _ in values] == [OK] * len(values)
            assert client("mget", 0, 1, 2) == server("mget", 0, 1, 2) == values
        assert SECRET.encode() not in wire.requests and b"a telling key" not in wire.requests
        assert link_count(front.daemon, "connects") == 1
        assert front.daemon.stop() == 0


@pytest.mark.parametrize(
    "names, host, keys",
    [
        ("DNS:localhost", "localhost", {}),
        ("DNS:cache.test", "127.0.0.1", {"tls_server_name": "cache.test"}),
        ("DNS:*.cache.test", "127.0.0.1", {"tls_server_name": "a.cache.test"}),
    ],
)
def test_a_certificate_with_the_right_name_is_accepted(start, authority, serve, names, host, keys):
    server = serve(names)
    daemon = start(f"rediss://{host}:{server.port}", tls_ca_file=authority.file, **keys).daemon
    assert_follows(daemon, server)


@pytest.mark.parametrize(
    "fault", ["name", "address", "server name", "authority", "system's authorities", "expired"]
)
def test_a_bad_certificate_is_not_told_the_password(start, scratch, authority, serve, fault):
    keys = {"tls_ca_file": authority.file}
    if fault == "name":
        server = serve("DNS:other.test")
    elif fault == "address":
        server = serve("IP:127.0.0.2")
    elif fault == "server name":
        server, keys["tls_server_name"] = serve("DNS:other.test"), "cache.test"
    elif fault == "authority":
        server = serve(issuer=Authority(scratch))
    elif fault == "system's authorities":
        server, keys = serve(), {}
    else:
        server = serve(days=-1)
    daemon = start(server.url, linked=False, **keys, **add_user(server, *ALL_RIGHTS)).daemon
    wait_for_error(daemon, "certificate")
    assert_never_linked(daemon)
    assert not was_greeted(server)


def test_a_connection_for_writes_is_verified_too(start, authority, serve):
    server = serve()
    front = start(server.url, tls_ca_file=authority.file, **add_user(server, *ALL_RIGHTS))
    wrong = authority.issue("DNS:other.test")
    server.ok("config", "set", "tls-cert-file", wrong.certificate, "tls-key-file", wrong.key)
    server.ok("config", "resetstat")
    with connect(front) as client:
        assert "certificate" in client("set", "k", "v").value
    assert not was_greeted(server) and server("dbsize") == 0


def test_a_server_may_require_a_client_certificate(start, scratch, authority, serve):
    server = serve(LOOPBACK, "--tls-auth-clients", "yes")
    for keys in {}, Authority(scratch).issue("DNS:client").client_keys():
        daemon = start(server.url, linked=False, tls_ca_file=authority.file, **keys).daemon
        wait_until(lambda: link_info(daemon)["last_error"], "a last_error")
        assert_never_linked(daemon)
    keys = authority.issue("DNS:client").client_keys()
    assert_follows(start(server.url, tls_ca_file=authority.file, **keys).daemon, server)


def test_tls_never_falls_back_to_plain_text(start, scratch, authority, server):
    keys = {"tls_ca_file": authority.file, **add_user(server, *ALL_RIGHTS)}
    with Relay(scratch, server.port) as wire:
        url = f"rediss://127.0.0.1:{wire.port}"
        daemon = start(url, linked=False, max_stale="1s", **keys).daemon
        wait_until(lambda: wire.accepted >= 2, "a second attempt")
        assert link_info(daemon)["last_error"]
        assert_never_linked(daemon)
        assert SECRET.encode() not in wire.requests and b"HELLO" not in wire.requests


def test_a_plain_url_does_not_link_to_a_tls_port(start, serve):
    daemon = start(f"redis://127.0.0.1:{serve().port}", linked=False).daemon
    wait_until(lambda: link_info(daemon)["last_error"], "a last_error")
    assert_never_linked(daemon)


@pytest.mark.parametrize(
    "key, fault",
    [
        ("tls_ca_file", "absent"),
        ("tls_ca_file", "junk"),
        ("tls_cert_file", "absent"),
        ("tls_cert_file", "junk"),
        ("tls_key_file", "absent"),
        ("tls_key_file", "another's"),
    ],
)
def test_a_bad_file_refuses_the_start(scratch, shm_scratch, authority, server, key, fault):
    keys = {"tls_ca_file": authority.file, **authority.issue("DNS:client").client_keys()}
    url = f"rediss://127.0.0.1:{server.port}"
    daemon = Daemon(scratch, shm_scratch)
    daemon.flags = ["--maxmemory", "16mb", "--config", write_config(scratch, url, **keys)]
    assert run("larderd", *daemon.arguments(), "--check").returncode == 0

    keys[key] = authority.key if fault == "another's" else scratch / fault
    (scratch / "junk").write_text("junk\n")
    daemon.flags[-1] = write_config(scratch, url, **keys)
    names = key.replace("_", "-"), str(keys[key])
    for check in ["--check"], []:
        refused = run("larderd", *daemon.arguments(), *check)
        assert refused.returncode in (1, 2)
        assert any(name in refused.stderr.decode() for name in names)


def test_a_cluster(start, scratch, authority):
    """Its nodes announce addresses. Each certificate may name that, or the url's host."""

    def present(node, names):
        issued = authority.issue(names)
        node.ok("config", "set", "tls-cert-file", issued.certificate, "tls-key-file", issued.key)

    with Cluster(scratch, masters=3, tls=authority.issue("DNS:localhost")) as cluster:
        first, second, third = cluster.nodes
        present(second, LOOPBACK)
        for node in cluster.nodes:
            login = add_user(node, *ALL_RIGHTS)
        keys = cluster.key_of_each_master()
        url = f"rediss://localhost:{first.port}"
        daemon = start(url, tls_ca_file=authority.file, **login).daemon
        for node, key in keys.items():
            assert_follows(daemon, node, key)

        present(third, "DNS:other.test")
        third.ok("config", "resetstat")
        third("client", "kill", "user", "larder")
        wait_until(lambda: "certificate" in link_info(daemon)["last_error"], "the refusal")
        assert get(daemon, f"{{{keys[third]}}}uncopied") == UNAVAILABLE
        assert_follows(daemon, first, keys[first])
        assert not was_greeted(third)


def test_sentinels(start, scratch, authority, serve):
    server, impostor = serve(), serve("DNS:other.test")
    login = add_user(server, *ALL_RIGHTS)
    with Sentinels(scratch, server, count=1, tls=server.tls) as sentinels:
        daemon = start(sentinels.url, tls_ca_file=authority.file, **login).daemon
        assert_follows(daemon, server)
        sentinels.name(impostor)
        wait_until(lambda: "certificate" in link_info(daemon)["last_error"], "the refusal")
        assert not was_greeted(impostor)
