"""larder.Client on a database that has an upstream."""

import math
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest

import larder
from tests.support.programs import PATIENCE, wait_until
from tests.support.upstreams import DATABASE, link_count, link_info, start_near_cache
from tests.upstream.holding_proxy import Flow, HoldingProxy

SEEDS = range(int(os.environ.get("LARDER_SEEDS", 4)))


@pytest.fixture
def daemon(start_daemon, scratch, server):
    flags = ("--readonly-socket", scratch / "readonly.sock")
    return start_near_cache(start_daemon, scratch, server.url, *flags, max_stale="60s").daemon


def open_near(socket):
    return larder.Client(socket, database=DATABASE, timeout=PATIENCE)


@pytest.fixture
def near(daemon):
    with open_near(daemon.socket) as client:
        yield client


def gets(server):
    """A fetch starts with GETRANGE, which bounds its reply."""
    with server.connect() as client:
        figures = client.info("commandstats").get("cmdstat_getrange", "calls=0")
    return int(figures.split(",")[0].removeprefix("calls="))


# ---- The same answers as from a local database ----

KEYS = [b"a", b"b", b"", b"\0\xff\r\n", b"k" * 65_536]
VALUES = [b"", b"v", b"7", b"-1", b"07", b"\0\r\n\xfe", b"%d" % (2**63 - 2), b"long" * 5000]
AMOUNTS = [0, 1, -1, 5, 2**53 + 1, 2**63 - 1, -(2**63)]
# Nothing expires during a run, and any two of these are further apart than a run is long.
TTLS = [None, None, 1000, 5000, 1e15, datetime(2200, 1, 1), datetime(2000, 1, 1)]


def draw_call(draw):
    key, value, ttl = draw(KEYS), draw(VALUES), draw(TTLS)
    keys = [draw(KEYS) for _ in range(draw([0, 1, 3, 40]))]
    post = {"post": draw([False, False, True])}
    comparison = {"if_equal": draw(VALUES)}
    condition = draw([{}, {}, {"if_absent": True}, {"if_present": True}, comparison, comparison])
    setting = ("set", (key, value, ttl), {**condition, **post, "keep_ttl": draw([False, True])})
    return draw([
        setting,
        setting,
        setting,
        ("get", (key,), {}),
        ("get_many", (keys,), {}),
        ("exists", (key,), {}),
        ("ttl", (key,), {}),
        ("set_many", ({each: draw(VALUES) for each in keys}, ttl), post),
        ("delete", (key,), post),
        ("delete", (key,), {**comparison, **post}),
        ("getdel", (key,), {}),
        ("getex", (key, ttl), {}),
        ("incr", (key, draw(AMOUNTS), ttl), {}),
        ("incr", (key, draw(AMOUNTS), ttl), {"if_present": True}),
        ("post_incr", (key, draw(AMOUNTS), ttl), {}),
        ("expire", (key, ttl), post),
    ])


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except (larder.Error, KeyError) as error:
        return type(error)


def about(seconds):
    return None if seconds is None else pytest.approx(seconds, abs=PATIENCE, rel=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_do_what_they_do_locally(cache, near, server, seed):
    draw = random.Random(seed).choice
    with server.connect() as direct:
        for number in range(1000):
            name, arguments, options = draw_call(draw)
            step = f"step {number}: {name} {arguments!r:.60} {arguments[1:]!r:.200} {options!r:.99}"
            expected, got = (
                outcome(getattr(client, name), *arguments, **options) for client in (cache, near)
            )
            assert got == (about(expected) if name == "ttl" else expected), step
            assert outcome(near.sync) == outcome(cache.sync), step
            for key in arguments[:1] if isinstance(arguments[0], bytes) else set(arguments[0]):
                left = direct("pttl", key)
                ttl = {-2: None, -1: math.inf}.get(left, left / 1000)
                assert direct("get", key) == cache.get(key), step
                assert ttl == about(cache.ttl(key)), step


def test_a_counter_whose_deadline_has_passed_is_never_there(near, server):
    assert {near.incr("k", 5, datetime(2000, 1, 1)) for _ in range(200)} == {5}
    assert server("exists", "k") == 0


@pytest.mark.parametrize("size", [0, 4096, 4097, 1 << 20, 17 << 20])
def test_values_come_back_though_larger_than_the_buffer_or_maxmemory(near, server, size):
    value = os.urandom(size)
    assert near.set("k", value)
    assert near.get_many(["k", "absent"]) == {"k": value}
    assert near.get("k") == near.getex("k", 1000) == server("get", "k") == value
    assert server("ttl", "k") == about(1000)
    assert near.getdel("k") == value
    assert near.get("k") is server("get", "k") is None


def test_a_key_of_another_type_is_refused_and_left_alone(near, server):
    assert server("rpush", "list", "x") == 1
    for call in (
        lambda: near.get("list"),
        lambda: near.get_many(["absent", "list"]),
        lambda: near.exists("list"),
        lambda: near.getdel("list"),
        lambda: near.getex("list", 100),
        lambda: near.incr("list", ttl=100),
        lambda: near.incr("list", if_present=True),
        lambda: near.set("list", "v", if_equal="x"),
        lambda: near.delete("list", if_equal="x"),
        lambda: near.get_or_compute("list", 100, lambda: "v"),
    ):
        with pytest.raises(larder.InvalidArgument, match="WRONGTYPE"):
            call()
    for command in "get", "incr":
        with pytest.raises(larder.WrongType, match="WRONGTYPE"):
            near.command(command, "list")
    assert not near.set("list", "v", if_absent=True)
    assert (server("lrange", "list", 0, -1), server("ttl", "list")) == ([b"x"], -1)
    assert near.set("list", "v")
    assert near.get("list") == b"v"


# ---- Reading ----


def test_hits_need_neither_the_upstream_nor_the_daemon(near, daemon, server):
    server("set", "k", "v", "ex", 1000)
    assert near.get("k") == b"v"
    server.kill()
    daemon.kill()
    assert near.get("k") == near.get_or_compute("k", 1, lambda: "computed") == b"v"
    assert near.get_many(["k"] * 100) == {"k": b"v"}
    assert near.ttl("k") == about(1000)


def test_get_many_fetches_each_of_its_misses_once(near, server):
    values = {b"%d" % n: b"%d" % n * (200 if n % 100 == 1 else 1) for n in range(10_000)}
    server("mset", *(word for pair in values.items() for word in pair))
    keys = list(values)
    assert len(near.get_many(keys[::10])) == gets(server) == 1000
    assert near.get_many(key for key in [*keys, *keys] for _ in range(2)) == values
    assert gets(server) == len(keys)


def test_threads_that_miss_together_share_one_fetch(near, daemon, server):
    server("set", "k", "v")
    reads = [lambda: near.get("k") == b"v", lambda: near.exists("k"), lambda: near.get_many(["k"])]
    server.pause()
    with ThreadPoolExecutor(9) as pool:
        answers = [pool.submit(read) for read in reads * 3]
        wait_until(lambda: link_info(daemon)["shared_fetches"] == "8", "all to wait")
        server.resume()
        assert all(answer.result() for answer in answers)
    assert gets(server) == 1


# ---- Writing ----


@pytest.mark.parametrize("many", [False, True])
def test_a_crowd_on_one_long_value_stays_within_the_transfer_budget(near, daemon, server, many):
    size, crowd = 24 << 20, 32
    server("set", "k", b"v" * size)

    def read(_):
        return len(near.get_many(["k"])["k"] if many else near.get("k"))

    with ThreadPoolExecutor(crowd) as pool:
        assert list(pool.map(read, range(crowd))) == [size] * crowd
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) << 10
    assert peak < size * crowd


def test_a_write_is_seen_at_once_by_every_client(near, daemon):
    with open_near(daemon.socket) as other:
        for number in range(500):
            near.set("k", str(number))
            assert other.get("k") == other.get("k") == b"%d" % number
            if number % 2:
                near.delete("k")
                assert other.get("k") is None


def test_posts_arrive_in_order_and_sync_reports_a_failure(near, server):
    near.set("text", "v", post=True)
    near.post_incr("text")
    for number in range(300):
        near.set("k", str(number), if_equal=str(number - 1), post=True)
        near.set("k", "0", if_absent=True, post=True)
    with pytest.raises(larder.NotInteger):
        near.sync()
    assert near.get("k") == server("get", "k") == b"299"


def test_posts_outlive_their_client(daemon, server):
    server.pause()
    with open_near(daemon.socket) as client:
        for _ in range(100):
            client.post_incr("k")
    server.resume()
    wait_until(lambda: server("get", "k") == b"100", "every post to arrive")


def test_a_daemon_that_stops_first_forwards_its_posts(near, daemon, server):
    server.pause()
    for _ in range(100):
        near.post_incr("k")
    daemon.process.terminate()
    wait_until(lambda: not daemon.socket.exists(), "the daemon to begin stopping")
    server.resume()
    assert daemon.process.wait(PATIENCE) == 0
    assert server("get", "k") == b"100"


@pytest.mark.parametrize("doubt", ["of another thread", "from before"])
def test_a_lost_post_does_not_hide_one_in_doubt(start_daemon, scratch, server, doubt):
    with HoldingProxy(scratch, server.socket) as proxy, ThreadPoolExecutor(1) as other_thread:
        daemon = start_near_cache(start_daemon, scratch, proxy.url, max_stale="60s").daemon
        with open_near(daemon.socket) as near:
            near.set("k", "12344")
            proxy.hold(Flow.REPLIES)
            if doubt == "of another thread":
                other_thread.submit(near.post_incr, "k").result()
                proxy.wait_until_held(b"12345")
            else:
                near.post_incr("k")
                proxy.wait_until_held(b"12345")
                server("client", "kill", "type", "normal")
                near.ping()  # answered only after the post
            daemon.process.send_signal(signal.SIGSTOP)
            os.waitpid(daemon.process.pid, os.WUNTRACED)
            near.post_incr("never started")
            daemon.kill()
            with pytest.raises(larder.OutcomeUnknown):
                near.sync()
            near.sync()
    assert server("mget", "k", "never started") == [b"12345", None]


def test_a_batch_over_the_limit_is_refused_whole(near, server):
    values = {str(number): "v" for number in range(65_537)}
    with pytest.raises(larder.TooLarge, match="65,536 keys"):
        near.set_many(values)
    assert server("dbsize") == 0
    del values["0"]
    near.set_many(values)
    assert server("dbsize") == 65_536


def test_a_command_denied_inside_a_script_is_a_matter_of_permission(near, server):
    near.set("k", "v")
    server("acl", "setuser", "default", "-getdel")
    with pytest.raises(larder.PermissionDenied):
        near.getdel("k")


@pytest.mark.parametrize("options", [{}, {"all_databases": True}, {"post": True}])
def test_clear_drops_only_copies(near, server, options):
    server("mset", "read", "v", "unread", "v")
    assert near.get("read") == b"v"
    assert list(near.scan()) == [b"read"]
    near.clear(**options)
    near.sync()
    assert list(near.scan()) == []
    assert near.get_many(["read", "unread"]) == {"read": b"v", "unread": b"v"}


def test_a_read_only_client_fetches_but_cannot_write(daemon, scratch, server):
    server("mset", "k", 1, "l", 2, "m", 3)
    with open_near(scratch / "readonly.sock") as reader:
        assert reader.get("k") == b"1"
        assert reader.ttl("l") == math.inf
        assert reader.get_or_compute("m", 100, lambda: "computed") == b"3"
        for call in (
            lambda: reader.set("k", "v"),
            lambda: reader.set_many({"k": "v"}),
            lambda: reader.delete("k"),
            lambda: reader.getdel("k"),
            lambda: reader.getex("k", 1),
            lambda: reader.incr("k"),
            lambda: reader.expire("k", 1),
            lambda: reader.expire("k", None),
            lambda: reader.clear(),
            lambda: reader.get_or_compute("absent", 100, lambda: "computed"),
            lambda: (reader.post_incr("k"), reader.sync()),
        ):
            with pytest.raises(larder.PermissionDenied):
                call()
    assert link_info(daemon)["forwarded"] == "0"
    assert server("mget", "k", "absent") == [b"1", None]


# ---- get_or_compute ----


def test_a_value_is_computed_once_and_stored_upstream(near, daemon, server):
    runs = []
    together = threading.Barrier(8)

    def compute():
        runs.append(None)
        asked = link_count(daemon, "absent_hits")
        wait_until(lambda: link_count(daemon, "absent_hits") > asked, "others to ask")
        return "computed"

    def ask(_):
        together.wait(PATIENCE)
        return near.get_or_compute("k", 1000, compute, lease=2 * PATIENCE)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ask, range(8))) == {b"computed"}
    assert len(runs) == 1
    assert (server("get", "k"), server("ttl", "k")) == (b"computed", about(1000))


def test_a_value_that_the_upstream_has_is_not_computed(near, server):
    server("set", "k", "theirs")
    assert near.get_or_compute("k", 1000, lambda: "computed") == b"theirs"


def test_a_stale_value_is_refreshed_upstream(near, server):
    server("set", "k", "stale", "ex", 500)
    wait_until(lambda: near.get_or_compute("k", 1000, lambda: "new", stale_for=1000) == b"new")
    assert (server("get", "k"), server("ttl", "k")) == (b"new", about(2000))


@pytest.mark.parametrize("writer", ["this host", "another host", "a delete"])
def test_a_write_during_the_computation_wins(near, server, writer):
    def compute():
        {
            "this host": lambda: near.set("k", "written"),
            "another host": lambda: server("set", "k", "written"),
            "a delete": lambda: near.delete("k"),
        }[writer]()
        return "computed"

    assert near.get_or_compute("k", 1000, compute) == b"computed"
    assert server("get", "k") == (None if writer == "a delete" else b"written")


def test_a_delete_that_is_still_on_its_way_wins_too(near, daemon, server):
    def forwarded():
        return link_count(daemon, "forwarded")

    def compute():
        server.pause()
        deleter.delete("k", post=True)
        wait_until(lambda: forwarded() == 1, "the delete to go out")
        return "computed"

    with open_near(daemon.socket) as deleter, ThreadPoolExecutor() as pool:
        computing = pool.submit(near.get_or_compute, "k", 1000, compute)
        wait_until(lambda: computing.done() or forwarded() == 2, "the value to be offered")
        server.resume()
        assert computing.result() == b"computed"
    assert server("get", "k") is None


def test_a_script_is_refused_and_reaches_no_key(near):
    with pytest.raises(larder.CommandFailed, match="upstream"):
        near.eval("return redis.call('set', KEYS[1], 'v')", ["k"])
    assert near.get("k") is None


def test_collections_are_refused_and_other_commands_are_forwarded(near, server):
    assert server("hset", "hash", "f", "v") == 1
    for call in (lambda: near.hget("hash", "f"), lambda: near.smembers("absent"),
                 lambda: near.hset("hash", {"f": "new"})):
        with pytest.raises(larder.CommandFailed, match="has only strings"):
            call()
    assert near.command("append", "k", "v") == 1
    assert near.command("mget", "k", "hash") == [b"v", None]
    assert (server("get", "k"), server("hget", "hash", "f")) == (b"v", b"v")


def test_a_command_that_loses_its_upstream_says_whether_it_may_have_applied(
    start_daemon, scratch, server
):
    with HoldingProxy(scratch, server.socket) as proxy, ThreadPoolExecutor(1) as other_thread:
        daemon = start_near_cache(start_daemon, scratch, proxy.url, max_stale="60s").daemon
        with open_near(daemon.socket) as near:
            near.set("k", "12344")
            proxy.hold(Flow.REPLIES)
            sent = other_thread.submit(near.command, "incr", "k")
            proxy.wait_until_held(b"12345")
            server("client", "kill", "type", "normal")
            with pytest.raises(larder.OutcomeUnknown, match="did not confirm"):
                sent.result()
            for command in "incr", "get":
                with pytest.raises(larder.Unavailable):
                    near.command(command, "k")
