"""The Django backend among threads and tasks, and what its async methods keep from Django's."""

import asyncio
import inspect
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.core.cache.backends.base import BaseCache
from django.core.management import call_command

from larder.django import LarderCache
from tests.python.django_support import (  # noqa: F401
    cache_of, form_fixture, needs_async_api, paused,
)
from tests.support.programs import PATIENCE


@pytest.mark.parametrize("method, delta, total", [
    ("aincr", 1, 50), ("aincr", 0.5, 25), pytest.param("adecr", 1, -50, marks=needs_async_api)])
def test_tasks_lose_no_count_and_keep_the_ttl(daemon, method, delta, total):
    cache = cache_of(daemon)
    cache.set("n", 0, None)

    async def count():
        return await asyncio.gather(*(getattr(cache, method)("n", delta) for _ in range(50)))

    assert len(set(asyncio.run(count()))) == 50
    assert cache.get("n") == total and cache.client.ttl(":1:n") == math.inf


def test_get_or_set_computes_once_among_threads(daemon, form):
    calls, start = [], threading.Barrier(4, timeout=PATIENCE)

    def compute():
        calls.append(1)
        time.sleep(0.1)
        return {"call": len(calls)}

    def ask(_):
        cache = form(cache_of(daemon))
        start.wait()
        return cache.get_or_set("k", compute, 100)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == [{"call": 1}] * 4
    assert len(calls) == 1 and 60 < cache_of(daemon).ttl("k") <= 100


def test_aget_or_set_awaits_one_coroutine_among_tasks(daemon):
    cache, calls = cache_of(daemon), []

    async def compute():
        calls.append(1)
        await asyncio.sleep(0.05)
        return "page"

    async def ask():
        return await asyncio.gather(*(cache.aget_or_set("k", compute) for _ in range(20)))

    assert asyncio.run(ask()) == ["page"] * 20 and len(calls) == 1


def test_get_or_set_does_not_wait_for_a_caller_that_it_holds_up(daemon):
    cache = cache_of(daemon)

    async def block_the_loop():
        begun, may_end = asyncio.Event(), asyncio.Event()

        async def compute():
            begun.set()
            await may_end.wait()
            return "holder's"

        task = asyncio.create_task(cache.aget_or_set("a", compute))
        await begun.wait()
        value = cache.get_or_set("a", lambda: 1)
        may_end.set()
        return value, await task

    start = time.monotonic()
    assert asyncio.run(block_the_loop()) == (1, "holder's") and cache.get("a") == "holder's"
    in_thread = sync_to_async(lambda: cache.get_or_set("b", lambda: 2))
    assert asyncio.run(cache.aget_or_set("b", in_thread)) == 2
    assert cache.get_or_set("c", lambda: async_to_sync(cache.aget_or_set)("c", lambda: 3)) == 3
    assert time.monotonic() - start < 29, "a call waited for a lease of 30 s to run out"


def test_aset_many_is_seen_whole(daemon):
    cache = cache_of(daemon)

    async def watch():
        writer = asyncio.create_task(cache.aset_many(dict.fromkeys(range(100), "v")))
        while not writer.done():
            # Through the daemon, since a local reader may see a batch arrive key by key.
            assert cache.client.size() in (0, 100)
            await asyncio.sleep(0)
        return await writer

    assert asyncio.run(watch()) == []


CALLS = {
    "aadd": ("new", 1), "aclear": (), "aclose": (), "adecr": ("n",), "adecr_version": ("n",),
    "adelete": ("n",), "adelete_many": (["n"],), "aget": ("n",), "aget_many": (["n"],),
    "aget_or_set": ("absent", list), "ahas_key": ("n",), "aincr": ("n", 0.5),
    "aincr_version": ("n",), "aset": ("n", 1), "aset_many": ({"n": 1},), "atouch": ("n",),
}


def test_no_async_method_blocks_the_loop_while_the_daemon_is_paused(daemon):
    assert dict(inspect.getmembers(BaseCache, inspect.iscoroutinefunction)).keys() <= CALLS.keys()
    cache = cache_of(daemon)
    names = [name for name in CALLS if hasattr(cache, name)]
    assert "aset" in names

    async def call(name):
        await cache.aset("n", 1)
        with paused(daemon):
            # A call that blocked would keep the daemon paused until its timeout, and then raise.
            task = asyncio.create_task(getattr(cache, name)(*CALLS[name]))
            await asyncio.sleep(0.01)
        await task

    for name in names:
        asyncio.run(call(name))


class QueriesWhenLoaded:
    def __reduce__(self):
        return count_sessions, ()


def count_sessions():
    from django.contrib.sessions.models import Session
    return Session.objects.count()


def test_async_methods_take_values_whose_pickling_uses_the_database(daemon):
    from django.contrib.sessions.models import Session
    call_command("migrate", verbosity=0)
    Session.objects.all().delete()  # other tests share the database
    cache = cache_of(daemon)
    asyncio.run(cache.aset_many({"rows": Session.objects.all(), "count": QueriesWhenLoaded()}))
    rows = asyncio.run(cache.aget_or_set("more-rows", Session.objects.all))
    assert list(cache.get("rows")) == list(rows) == [] and asyncio.run(cache.aget("count")) == 0


def test_the_other_methods_go_through_those_of_a_subclass(daemon, form):
    class Reversing(LarderCache):
        def get(self, key, default=None, version=None):
            value = super().get(key, default, version)
            return value if value is default else value[::-1]

        def set(self, key, value, *arguments, **options):
            super().set(key, value[::-1], *arguments, **options)

        def add(self, key, value, *arguments, **options):
            return super().add(key, value[::-1], *arguments, **options)

    cache = form(Reversing(str(daemon.socket), {}))
    cache.set("a", "12")
    assert cache.get_or_set("b", lambda: "34") == "34" and cache.get_or_set("a", "56") == "12"
    assert cache.get("a") == "12" and cache_of(daemon).get_many("ab") == {"a": "21", "b": "43"}


def test_a_call_that_cannot_wait_for_the_lease_stores_nothing_after_a_delete(daemon):
    cache = cache_of(daemon)

    def inner():
        cache.delete_pattern("*")
        return "stale"

    assert cache.get_or_set("k", lambda: cache.get_or_set("k", inner)) == "stale"
    assert cache.get("k") is None
