"""A near cache's races, and its link to a standalone server: failures, restarts and logins."""

import ctypes
import os
import re
import signal
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from conftest import PATIENCE, program, run, wait_until
from holding_proxy import Flow, HoldingProxy
from persistence import ALWAYS, contents, make_keys, put, saved_files
from redis_front import OK, encode, is_error
from upstreams import DATABASE, Server, link_info, start_near_cache, wait_for_link, write_config

MISS, UNAVAILABLE, OUTCOME_UNKNOWN = 1, 3, 5  # larder-cli's exit statuses
LONG = "10m"  # a max-stale that plays no part in the test
SHORT, SHORT_SECONDS = "300ms", 0.3
SECRET = "open-sesame"


@pytest.fixture
def server(scratch):
    with Server(scratch) as started:
        yield started


@pytest.fixture
def proxy(scratch, server):
    with HoldingProxy(scratch, server.socket) as started:
        yield started


@pytest.fixture
def start(start_daemon, scratch):
    """start_near_cache, whose max-stale is LONG unless it is given."""
    return partial(start_near_cache, start_daemon, scratch, max_stale=LONG)


def cli(daemon, *words):
    return daemon.cli("-n", DATABASE, *words)


def get(daemon, key):
    """The value, or else the exit status."""
    done = cli(daemon, "get", key)
    return done.returncode or done.stdout


def ask(front, *words):
    """Sends a command as a Redis client, and gives the connection that its reply will come on."""
    client = front.connect()
    assert client("select", DATABASE) == OK
    client.send(*words)
    return client


def copies(daemon):
    return int(daemon.ok("-n", DATABASE, "dbsize"))


def count(daemon, field):
    return int(link_info(daemon)[field])


def wait_for_count(daemon, field, least):
    wait_until(lambda: count(daemon, field) >= least, f"{field} to reach {least}")


def wait_for_error(daemon, part):
    wait_until(lambda: link_info(daemon)["last_error"], "a last_error")
    assert part in link_info(daemon)["last_error"]


def make_copy(daemon, server, key, value=b"old"):
    assert server("set", key, value) == OK
    # More than once only if a busy machine lets a short max-stale pass.
    wait_until(lambda: get(daemon, key) == value and cli(daemon, "keys", key).stdout, "a copy")


def assert_serves_local_keys(daemon):
    daemon.ok("set", "local", "v")
    assert daemon.ok("get", "local") == b"v"


def flags_for(scratch, url, **keys):
    return "--maxmemory", "16mb", "--config", write_config(scratch, url, **keys)


# ---- Races ----


def test_a_pipeline_runs_to_its_end_though_its_client_has_left(start, server):
    front = start(server.url)
    server.pause()
    with ask(front, "incr", "k") as client:
        wait_for_count(front.daemon, "forwarded", 1)
        client.write(99 * encode("incr", "k"))
    assert_serves_local_keys(front.daemon)  # by now it has seen the hang-up
    server.resume()
    wait_until(lambda: server("get", "k") == b"100", "every command to arrive")


@pytest.mark.parametrize(
    "before, change, after",
    [
        (b"old", ("set", "k", "new"), b"new"),
        (None, ("set", "k", "new"), b"new"),
        (b"old", ("del", "k"), MISS),
        (b"old", ("flushall",), MISS),
    ],
    ids=["set", "created", "del", "flushall"],
)
def test_a_fetch_that_an_invalidation_overtakes_leaves_nothing(
    start, server, proxy, before, change, after
):
    front = start(proxy.url)
    make_copy(front.daemon, server, "marker")
    if before:
        server("set", "k", before)
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b":-1\r\n" if before else b":-2\r\n")  # PTTL's reply
        server(*change)
        server("del", "marker")
        wait_until(lambda: copies(front.daemon) == 0, "the invalidations")
        proxy.release(Flow.REPLIES)
        assert reader.read() == before
    assert get(front.daemon, "k") == after


def test_a_later_reader_does_not_join_a_stale_fetch(start, server, proxy):
    front = start(proxy.url)
    server("set", "k", "old")
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "k") as early:
        proxy.wait_until_held(b"old\r\n:-1\r\n")
        server("set", "k", "new")
        wait_for_count(front.daemon, "invalidations", 1)
        with ask(front, "get", "k") as late:
            wait_until(lambda: front.daemon.info("keyspace_misses") == "2", "the later miss")
            proxy.release_through(b"old\r\n:-1\r\n")
            assert early.read() == b"old"
            assert copies(front.daemon) == 0
            proxy.release(Flow.REPLIES)
            assert late.read() == b"new"
    assert contents(front.daemon, DATABASE) == {"k": "new"}


def test_a_write_is_seen_before_its_invalidation_comes(start, server, proxy):
    front = start(proxy.url)
    daemon = front.daemon
    proxy.hold(Flow.INVALIDATIONS)
    for write, after in [
        (("set", "k", "new"), b"new"),
        (("set", "k", "new", "ifeq", "1"), b"new"),
        (("mset", "other", "v", "k", "new"), b"new"),
        (("incr", "k"), b"2"),
        (("del", "k"), MISS),
        (("getdel", "k"), MISS),
        (("pexpireat", "k", 1), MISS),
    ]:
        # After a miss, this write has a remembered absence to end.
        daemon.ok("-n", DATABASE, "set", "k", "1")
        assert get(daemon, "k") == b"1"
        assert copies(daemon) == 1
        daemon.ok("-n", DATABASE, *write)
        assert get(daemon, "k") == after, write

    make_copy(daemon, server, "relayed")
    with ask(front, "append", "relayed", "er") as writer:
        assert writer.read() == 5
    assert get(daemon, "relayed") == b"older"
    assert count(daemon, "invalidations") == 0


def test_a_write_behind_a_fetch_drops_the_copy_that_it_leaves(start, server, proxy):
    front = start(proxy.url)
    server("set", "k", "old")
    proxy.hold(Flow.INVALIDATIONS)
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "k") as reader:
        proxy.wait_until_held(b"old")
        with ask(front, "set", "k", "new") as writer:
            proxy.wait_until_held(b"+OK")
            proxy.release(Flow.REPLIES)
            assert (reader.read(), writer.read()) == (b"old", OK)
    assert get(front.daemon, "k") == b"new"


@pytest.mark.parametrize("flush", ["flushall", "flushdb"])
def test_a_flush_upstream_drops_the_copies_and_no_local_key(start, server, flush):
    daemon = start(server.url).daemon
    daemon.ok("set", "local", "v")
    make_copy(daemon, server, "k")
    server(flush)
    wait_until(lambda: get(daemon, "k") == MISS, "the copy to go")
    assert (count(daemon, "drops"), count(daemon, "connects")) == (1, 1)
    assert contents(daemon) == {"local": "v"}


# ---- The link fails ----


@pytest.mark.parametrize("kind", ["normal", "pubsub"])
def test_a_write_that_a_lost_connection_hid_is_seen(start, server, kind):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    with server.connect() as other:
        other("multi")
        other("client", "kill", "type", kind)
        other("set", "k", "new")
        assert other("exec")[0] >= 1
    wait_for_count(daemon, "connects", 2)
    assert get(daemon, "k") == b"new"
    assert count(daemon, "invalidations") == 0

    server("set", "k", "tracked again")
    wait_until(lambda: get(daemon, "k") == b"tracked again", "an invalidation")


@pytest.mark.parametrize("flow", list(Flow))
def test_silence_on_either_connection_ends_reads_at_max_stale(start, server, proxy, flow):
    daemon = start(proxy.url, max_stale=SHORT).daemon
    make_copy(daemon, server, "k")
    proxy.hold(flow)
    if flow is Flow.INVALIDATIONS:
        server("set", "k", "new")
    time.sleep(SHORT_SECONDS)
    assert get(daemon, "k") == UNAVAILABLE
    assert cli(daemon, "set", "refused", "v").returncode == UNAVAILABLE
    assert link_info(daemon)["link"] in ("silent", "down")
    assert count(daemon, "unconfirmed_ms") >= SHORT_SECONDS * 1000

    proxy.release(flow)
    wait_for_link(daemon)
    assert copies(daemon) == 0
    wait_until(lambda: get(daemon, "k") == server("get", "k"), "reads to resume")
    assert server("exists", "refused") == 0


def test_a_stopped_upstream_is_given_up_and_local_keys_are_served(start, server):
    front = start(server.url, max_stale=SHORT)
    daemon = front.daemon
    make_copy(daemon, server, "k")
    server.pause()
    with ask(front, "get", "uncopied") as waiting:
        assert_serves_local_keys(daemon)
        assert is_error(waiting.read(), "the upstream is unavailable")
    wait_for_link(daemon, "down")
    wait_for_error(daemon, "it does not answer")
    assert get(daemon, "k") == UNAVAILABLE
    with ask(front, "get", "k") as reader:
        assert is_error(reader.read(), "it does not answer")
    assert_serves_local_keys(daemon)

    server.resume()
    wait_until(lambda: get(daemon, "k") == b"old", "reads to resume")


def test_hits_outlive_the_upstream_until_it_is_back(start, server):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    server.kill()
    wait_for_link(daemon, "down")
    assert get(daemon, "k") == b"old"
    assert get(daemon, "uncopied") == UNAVAILABLE
    assert cli(daemon, "set", "k", "refused").returncode == UNAVAILABLE

    server.start()
    wait_for_link(daemon)
    assert get(daemon, "k") == MISS


def test_the_upstream_may_come_after_the_daemon(start, server):
    server.kill()
    daemon = start(f"unix://{server.socket}", linked=False).daemon
    wait_for_error(daemon, "Connection refused")
    assert (link_info(daemon)["link"], count(daemon, "unconfirmed_ms")) == ("down", -1)
    assert get(daemon, "k") == UNAVAILABLE
    assert_serves_local_keys(daemon)
    assert daemon.log().count("Connection refused") == 1

    server.start()
    wait_for_link(daemon)
    make_copy(daemon, server, "k")


def test_a_write_under_way_has_an_unknown_outcome(start, server, proxy):
    daemon = start(proxy.url).daemon
    make_copy(daemon, server, "k", b"1")
    proxy.hold(Flow.INVALIDATIONS)
    proxy.hold(Flow.REPLIES)
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(cli, daemon, "incr", "k")
        wait_until(lambda: server("get", "k") == b"2", "the write to arrive")
        server("client", "kill", "type", "normal")
    assert write.result().returncode == OUTCOME_UNKNOWN
    assert b"did not confirm the write" in write.result().stderr
    assert get(daemon, "k") == UNAVAILABLE

    proxy.release(Flow.INVALIDATIONS)
    proxy.release(Flow.REPLIES)
    wait_for_link(daemon)
    assert get(daemon, "k") == b"2"


def test_a_replica_refuses_writes_and_is_dialled_again(start, server, scratch):
    with Server(scratch) as master:
        daemon = start(server.url).daemon
        assert server("replicaof", "127.0.0.1", master.port) == OK
        refused = cli(daemon, "set", "k", "v")
        assert refused.returncode == UNAVAILABLE
        assert b"READONLY" in refused.stderr
        wait_for_count(daemon, "connects", 2)
        wait_for_error(daemon, "it is a replica")

        assert server("replicaof", "no", "one") == OK
        daemon.ok("-n", DATABASE, "set", "k", "v")
        assert server("get", "k") == b"v"


# ---- The daemon fails ----


@contextmanager
def attached_reader(daemon, database):
    """Gives read(key): the value, or the status's name. larder-cli needs a daemon to attach."""
    path = program("../lib/liblarder.so")
    if b"__asan_init" in path.read_bytes():
        pytest.skip("Python cannot load a library that needs ASan's runtime")
    library = ctypes.CDLL(str(path))
    library.larder_options_new.restype = ctypes.c_void_p
    options, client = ctypes.c_void_p(library.larder_options_new()), ctypes.c_void_p()
    library.larder_options_set_database(options, database)
    library.larder_options_set_timeout(options, ctypes.c_int64(10_000))
    assert library.larder_open(bytes(daemon.socket), options, ctypes.byref(client)) == 0
    library.larder_options_free(options)

    def read(key):
        value, size = ctypes.create_string_buffer(100), ctypes.c_size_t()
        key_size, room = ctypes.c_size_t(len(key)), ctypes.c_size_t(len(value))
        status = library.larder_get(client, key, key_size, value, room, ctypes.byref(size))
        return {0: value.raw[: size.value], 1: "miss", 4: "unavailable"}[status]

    try:
        yield read
    finally:
        library.larder_close(client)


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM])
def test_readers_keep_the_bound_without_the_daemon(start, server, how):
    daemon = start(server.url, max_stale=SHORT).daemon
    daemon.ok("set", "local", "v")
    with attached_reader(daemon, DATABASE) as read, attached_reader(daemon, 0) as read_local:
        make_copy(daemon, server, "unchanged")
        make_copy(daemon, server, "k")
        daemon.process.send_signal(how)
        if how == signal.SIGSTOP:
            os.waitpid(daemon.process.pid, os.WUNTRACED)
        else:
            daemon.process.wait(PATIENCE)
        server("set", "k", "new")
        time.sleep(SHORT_SECONDS)
        assert (read(b"k"), read_local(b"local")) == ("unavailable", b"v")

        def serves():
            value = read(b"k")
            assert value in ("unavailable", b"new")
            return value == b"new"

        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(wait_until, serves, "reads to resume")
            daemon.process.send_signal(signal.SIGCONT) if how == signal.SIGSTOP else daemon.start()
            reading.result()
    assert cli(daemon, "keys", "unchanged").stdout == b""


def test_a_restart_drops_the_copies_once_it_is_linked(start, server, proxy):
    daemon = start(proxy.url).daemon
    make_copy(daemon, server, "k")
    daemon.kill()
    server("set", "k", "new")
    proxy.hold(Flow.REQUESTS)
    daemon.start()
    assert get(daemon, "k") == b"old"
    proxy.release(Flow.REQUESTS)
    wait_for_link(daemon)
    assert get(daemon, "k") == b"new"


def test_a_shorter_max_stale_holds_from_the_restart(start, server, scratch):
    daemon = start(server.url).daemon
    make_copy(daemon, server, "k")
    assert daemon.stop() == 0
    server.pause()
    daemon.start(*flags_for(scratch, server.url, max_stale=SHORT))
    time.sleep(SHORT_SECONDS)
    assert get(daemon, "k") == UNAVAILABLE


# ---- Files, and changes of settings ----


@pytest.mark.parametrize("flags", [(), ALWAYS], ids=["snapshot", "journal"])
def test_copies_never_reach_the_disk(start, server, flags):
    daemon = start(server.url, *flags).daemon
    daemon.ok("set", "local", "v")
    make_copy(daemon, server, "copy before")
    daemon.ok("save")
    make_copy(daemon, server, "copy after")
    daemon.ok("-n", DATABASE, "set", "copy written", "v")
    assert daemon.info("rdb_changes_since_last_save") == "0"
    daemon.ok("set", "local", "last")
    assert daemon.stop() == 0
    saved = b"".join(saved_files(daemon).values())
    assert b"local" in saved and b"copy" not in saved

    daemon.reboot("--maxmemory", "16mb", *flags)
    assert (contents(daemon), contents(daemon, DATABASE)) == ({"local": "last"}, {})


@pytest.mark.parametrize("flags", [(), ALWAYS], ids=["snapshot", "journal"])
@pytest.mark.parametrize("segment", ["kept", "lost"])
def test_keys_of_its_own_refuse_the_start(start_daemon, server, scratch, flags, segment):
    plain = ("--maxmemory", "16mb", *flags)
    daemon = start_daemon(*plain)
    keys = put(daemon, make_keys("own", 10), DATABASE)
    assert daemon.stop() == 0
    if segment == "lost":
        daemon.segment.unlink()

    daemon.flags = [*map(str, flags_for(scratch, server.url)), *flags]
    refused = run("larderd", *daemon.arguments())
    assert refused.returncode == 1
    assert f"database {DATABASE} has keys of its own".encode() in refused.stderr

    daemon.start(*plain)
    assert contents(daemon, DATABASE) == keys
    daemon.reboot()
    assert contents(daemon, DATABASE) == keys


def test_without_its_upstream_a_database_is_empty_and_local(start, server):
    daemon = start(server.url, *ALWAYS).daemon
    make_copy(daemon, server, "k")
    assert daemon.stop() == 0
    daemon.start("--maxmemory", "16mb", *ALWAYS)
    assert get(daemon, "k") == MISS
    daemon.ok("-n", DATABASE, "set", "own", "v")
    assert server("exists", "own") == 0
    daemon.reboot()
    assert contents(daemon, DATABASE) == {"own": "v"}


def test_new_settings_keep_the_link_and_the_bound(start, server):
    daemon = start(server.url, max_stale=SHORT).daemon
    make_copy(daemon, server, "k")
    daemon.ok("config", "set", "maxmemory", "8mb")
    config = Path(daemon.flags[daemon.flags.index("--config") + 1])
    config.write_text("hz = 1\n" + config.read_text().replace(SHORT, LONG))
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded the settings" in daemon.log(), "the reload")
    assert re.search(r"upstream.*restart", daemon.log())

    server("set", "k", "new")
    wait_until(lambda: get(daemon, "k") == b"new", "an invalidation")
    server.pause()
    wait_until(lambda: get(daemon, "k") == UNAVAILABLE, "the first max-stale to pass")


def test_a_start_with_less_memory_drops_copies_and_keeps_local_keys(start, server, scratch):
    daemon = start(server.url).daemon
    keys = put(daemon, make_keys("local", 100))
    for i in range(6):
        make_copy(daemon, server, f"k{i}", b"v" * 2_000_000)
    assert daemon.stop() == 0
    server.pause()
    size = ("--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru")
    daemon.start(*size, "--config", write_config(scratch, server.url))
    assert "to a segment that suits maxmemory" in daemon.log()
    assert (get(daemon, "k5"), copies(daemon)) == (UNAVAILABLE, 0)
    assert contents(daemon) == keys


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
    page = (Path(__file__).parents[2] / "docs/upstream.md").read_text()
    rights = re.search(r"^\+client\|id .*", page, re.MULTILINE)[0].split()
    login = ("larder", "on", f">{SECRET}", "~*", "+get", "+set", "+del")
    assert server("acl", "setuser", *login, *rights) == OK
    (scratch / "password").write_text(f"{SECRET}\n")
    url, keys = {
        "url": (server.url.replace("//", f"//larder:{SECRET}@"), {}),
        "password": (server.url, {"user": "larder", "password": SECRET}),
        "password-file": (server.url, {"user": "larder", "password_file": "../password"}),
    }[place]
    front = start(url, "--loglevel", "debug", **keys)
    assert server("client", "list").count(b" user=larder ") == 2
    make_copy(front.daemon, server, "k")
    front.daemon.ok("-n", DATABASE, "set", "k", "new")
    assert get(front.daemon, "k") == b"new"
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
    with Server(scratch, "--rename-command", "auth", "") as server:
        assert is_error(server("auth", "default", SECRET), SECRET)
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
    "too deep": (lambda _: b"*1\r\n" * 1000, OTHER_PROTOCOL),
    "too long": (lambda _: b"*99999999999999\r\n", OTHER_PROTOCOL),
    "echo": (lambda request: request, OTHER_SERVER),
    "agrees to all": (lambda request: b"+OK\r\n" * request.count(b"*"), OTHER_SERVER),
    "hangs up": (lambda _: b"", "closed the connection"),
    "odd error": (lambda _: b"-a,link=up\x1b" + b"x" * 10_000 + b"\r\n", "it answered CLIENT"),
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


# ---- Info ----


def test_info_counts_what_it_says(start, server, proxy):
    front = start(proxy.url)
    daemon = front.daemon
    expected = dict.fromkeys(
        ["fetches", "shared_fetches", "absent_hits", "forwarded", "invalidations", "drops"], 0
    ) | {"cluster": 0, "nodes": 1, "connects": 1}

    def expect(**changes):
        expected.update(changes)
        fields = link_info(daemon)
        assert {name: int(fields[name]) for name in expected} == expected

    expect()
    assert (link_info(daemon)["url"], link_info(daemon)["last_error"]) == (proxy.url, "")

    server("mset", "a", "1", "b", "2")
    proxy.hold(Flow.REPLIES)
    with ask(front, "get", "a") as first, ask(front, "get", "a") as second:
        wait_for_count(daemon, "shared_fetches", 1)
        proxy.release(Flow.REPLIES)
        assert first.read() == second.read() == b"1"
    assert get(daemon, "a") == b"1"
    expect(fetches=1, shared_fetches=1)
    assert (daemon.info("keyspace_hits"), daemon.info("keyspace_misses")) == ("1", "2")
    assert b"cmdstat_get:calls=1," in server("info", "commandstats")

    daemon.ok("-n", DATABASE, "set", "a", "3")
    wait_for_count(daemon, "invalidations", 1)
    expect(forwarded=1, invalidations=1)

    assert get(daemon, "b") == b"2"
    server("flushall")
    wait_for_count(daemon, "drops", 1)
    expect(fetches=2, drops=1)

    # An absence is forgotten after a second, which a busy machine may take between two reads.
    misses = 0
    while count(daemon, "absent_hits") == 0:
        assert get(daemon, "absent") == MISS
        misses += 1
        assert misses < 20
    expect(fetches=2 + misses - 1, absent_hits=1)

    proxy.hold(Flow.INVALIDATIONS)
    proxy.wait_until_held(b"pong")
    time.sleep(0.05)
    assert count(daemon, "unconfirmed_ms") >= 50
    proxy.hold(Flow.REPLIES)  # so that no later ping replaces the figure
    proxy.release(Flow.INVALIDATIONS)
    wait_for_count(daemon, "lag_us", 50_000)
