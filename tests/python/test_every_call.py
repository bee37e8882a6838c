"""Each call gives the same through asyncio and among greenlets as it does when it blocks."""

import asyncio
import inspect
import json
import math

import gevent
import pytest
import uvloop

import larder
import larder.aio
from tests.support.programs import PATIENCE
from tests.support.upstreams import DATABASE, start_near_cache

LONG = "long" * 100_000


def call(name, *args, **options):
    return name, args, options


CALLS = [
    call("clear"), call("ping"), call("get", "a"), call("get", "a", default=(1, 2)),
    call("set", "a", [1]), call("get", "a"), call("get", b"a", 0), call("exists", "a"),
    call("exists", "b"), call("ttl", "a"), call("ttl", "b"), call("set", "a", 2, if_absent=True),
    call("set", "a", 3, if_equal=[1]), call("set", "a", 4, 0), call("set", "a" * 70_000, 1),
    call("set", "long", LONG), call("get", "long"), call("set_many", {"b": 5, "c": None}, 600),
    call("get_many", ["a", "long", "none", b"c"]), call("get_many", []), call("get_many", "a"),
    call("get_many", [f"k{i}" for i in range(50)] + ["long"]), call("incr", "b", 2),
    call("incr", "c"), call("incr", "none", if_present=True), call("incr", "b", 2**64),
    call("post_incr", "b"), call("set", "d", 6, post=True), call("sync"), call("get", "b"),
    call("post_incr", "c"), call("sync"), call("sync"), call("expire", "a", 600),
    call("expire", "a", None), call("expire", "a", None), call("expire", "none", 1),
    call("getex", "long", 600), call("getdel", "long"), call("getdel", "long"),
    call("delete", "d", if_equal=7), call("delete", "d"), call("delete", "d"),
    call("hset", "h", {"f": 1, "g": LONG}), call("hset", "h", {}), call("hget", "h", "g"),
    call("hget", "h", "x", default=8), call("hget", "none", "x"), call("hgetall", "h"),
    call("hmget", "h", ["g", "x", b"f"]), call("hgetall", "none"), call("get", "h"),
    call("get_many", ["h", "a"]), call("hget", "a", "f"), call("hdel", "h", "f", "x"),
    call("sadd", "s", "m", "n"), call("sadd", "s", "o", post=True), call("sync"),
    call("srem", "s", "n"), call("smembers", "s"), call("smembers", "none"),
    call("sismember", "s", "m"), call("sismember", "s", "n"),
    call("command", "zadd", "z", 1.5, "m", "inf", "n"), call("zscore", "z", "m"),
    call("zscore", "z", "n"), call("zscore", "z", "x"), call("command", "nonsense"),
    call("eval", "return {1, {KEYS[1], ARGV[1]}, false}", ["a"], [2]),
    call("get_or_compute", "e", 600, lambda: [9]), call("get_or_compute", "e", 600, list),
    call("get_or_compute", "h", 600, list), call("get_or_compute", "f", 600, lambda: 1 / 0),
    call("scan", "[a-e]"), call("size"), call("delete_many", ["a", "none"]),
    call("delete_matching", "[b-e]"), call("delete_matching", b"[b-e]"), call("get", "b"),
    call("delete_matching", "*" * 1025), call("delete_matching", None),
    call("config_set", "hz", 11), call("config_get", "hz"), call("config_set", "none", 1),
    call("info", "nonsense"), call("save"),
]


def outcome(function):
    try:
        result = function()
        return sorted(result) if inspect.isgenerator(result) else result
    except Exception as error:
        return type(error)


def blocking(open_client):
    with open_client(larder.Client) as client:
        yield lambda name, args, options: outcome(lambda: getattr(client, name)(*args, **options))


def in_greenlets(open_client):
    for run in blocking(open_client):
        yield lambda *each: gevent.spawn(run, *each).get()


def in_asyncio(open_client, make_loop=asyncio.new_event_loop):
    async def run(name, args, options):
        if name == "scan":
            return sorted([key async for key in client.scan(*args)])
        return await getattr(client, name)(*args, **options)

    with asyncio.Runner(loop_factory=make_loop) as runner:
        client = open_client(larder.aio.Client)
        yield lambda *each: outcome(lambda: runner.run(run(*each)))
        runner.run(client.close())


def in_uvloop(open_client):
    return in_asyncio(open_client, uvloop.new_event_loop)


def results(way, socket, database, afresh=False, **options):
    """With `afresh`, each call is a new client's first, so that not even a read can be local."""
    def open_client(kind):
        return kind(socket, codec=json, database=database, timeout=PATIENCE, lazy_connect=True,
                    **options)

    if afresh:
        return [run(*each) for each in WITHOUT_POSTS for run in way(open_client)]
    return [run(*each) for run in way(open_client) for each in CALLS]


WITHOUT_POSTS = [each for each in CALLS if "post" not in each[0] and "post" not in each[2]]
WAYS = [in_asyncio, in_uvloop, in_greenlets]


def test_the_calls_cover_both_clients():
    def methods(kind):
        return {name for name in dir(kind) if not name.startswith("_")} - {"close"}

    assert methods(larder.Client) == methods(larder.aio.Client) == {each[0] for each in CALLS}


@pytest.mark.parametrize("afresh", [False, True])
def test_in_a_local_database(daemon, afresh):
    expected = results(blocking, daemon.socket, 0, afresh)
    assert expected[3:6] == [(1, 2), True, [1]] and math.inf in expected
    for way in WAYS:
        assert results(way, daemon.socket, 0, afresh) == expected, way


@pytest.mark.parametrize("mode", ["transparent", "copies"])
def test_in_a_near_cache(start_daemon, scratch, server, mode):
    front = start_near_cache(start_daemon, scratch, server.url, mode=mode, max_stale="60s")

    def afresh(way):
        server("flushall")
        front.daemon.ok("-n", DATABASE, "dropcopies")
        return results(way, front.daemon.socket, DATABASE)

    expected = afresh(blocking)
    for way in WAYS:
        assert afresh(way) == expected, way


def test_fail_open_changes_nothing_on_a_healthy_cache(daemon):
    def without_posts(outcomes):
        return [result for each, result in zip(CALLS, outcomes)
                if each in WITHOUT_POSTS and each[0] != "sync"]

    expected = without_posts(results(blocking, daemon.socket, 0))
    for way in (blocking, *WAYS):
        assert without_posts(results(way, daemon.socket, 0, fail_open=True)) == expected, way
