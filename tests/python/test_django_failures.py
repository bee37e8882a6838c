"""The Django backend with a refused write, a value that it cannot load, and an outage."""

import asyncio
import pickle
import threading
import warnings
from contextlib import suppress

import pytest
from django.core.management import call_command
from django.test import override_settings

import larder
from tests.python.django_support import cache_of, fill, form_fixture, paused  # noqa: F401
from tests.support.programs import wait_until

SHORT = 0.2  # the timeout of calls that are meant to run into it
OUTAGE = (larder.Unavailable, larder.OutcomeUnknown)


@pytest.fixture
def small(start_daemon):
    return start_daemon("--maxmemory", "2mb")


@pytest.mark.parametrize("make_value, error", [
    (lambda: "x" * (3 << 20), larder.OutOfMemory),
    (lambda: bytes(65 << 20), larder.TooLarge),
    (threading.Lock, TypeError),
])
def test_a_refused_set_leaves_no_old_value(small, form, make_value, error):
    cache, value = form(cache_of(small)), make_value()
    cache.set_many(dict.fromkeys("abcd", "old"))
    with pytest.raises(error):
        cache.set("a", value)
    with pytest.raises(error):
        cache.set_many({"b": value, "c": "new"})
    with pytest.raises(error) if error is not larder.OutOfMemory else suppress(error):
        cache.add("d", value)
    assert cache_of(small, name="another").get_many("abcd") == {"d": "old"}


@pytest.mark.filterwarnings("ignore::larder.OutageWarning")
@pytest.mark.parametrize("ignores", [False, True])
def test_a_session_that_a_full_cache_refused_is_read_from_the_database(small, ignores):
    from django.contrib.sessions.backends.cached_db import SessionStore
    call_command("migrate", verbosity=0)
    entry = {"BACKEND": "larder.django.LarderCache", "LOCATION": small.socket,
             "OPTIONS": {"IGNORE_EXCEPTIONS": ignores}}
    with override_settings(CACHES={"default": entry}):
        session = SessionStore()
        session["state"] = "old"
        session.save()
        fill(small)
        session.update({"state": "new", "cart": "x" * 2000})
        with suppress(larder.OutOfMemory):  # Newer versions of Django log it themselves.
            session.save()
        if not ignores:
            # Loading a session writes it to the cache again.
            with pytest.raises(larder.OutOfMemory):
                SessionStore(session.session_key).load()
            small.ok("config", "set", "maxmemory-policy", "allkeys-lru")
        assert SessionStore(session.session_key)["state"] == "new"


def test_the_old_value_of_a_set_that_met_an_outage_is_never_read(daemon, form):
    blocking = cache_of(daemon, timeout=SHORT)
    cache = form(blocking)
    cache.set_many(dict.fromkeys("abc", "old"))
    assert blocking.get("a") == "old"
    daemon.stop()
    with pytest.raises(larder.Unavailable):
        cache.set_many({"a": "new", "b": "new"})
    with pytest.raises(larder.Unavailable):
        blocking.get("a")
    assert cache.get("c") == "old"
    daemon.start()
    assert cache.get("a") is None
    assert cache_of(daemon).get_many("abc") == {"c": "old"}


def test_the_next_write_deletes_the_key_of_a_set_whose_outcome_is_unknown(daemon, form):
    cache = form(cache_of(daemon, timeout=SHORT))
    cache.set("k", "old")
    with paused(daemon), pytest.raises(OUTAGE):
        cache.set("k", "new")
    cache.set("other", 1)
    assert "k" not in cache_of(daemon)
    cache.set("k", "newest")
    cache.set("other", 2)
    assert cache.get("k") == "newest"


RENAMED_CLASS = pickle.dumps(threading.Thread).replace(b"Thread", b"Absent")


@pytest.mark.parametrize("data", [RENAMED_CLASS, pickle.dumps("cut short")[:-3], b"text"])
def test_a_value_that_cannot_be_decoded_is_a_miss_and_is_computed_again(daemon, form, data):
    cache = form(cache_of(daemon))
    cache.client.set_many({":1:a": data, ":1:b": data, ":1:sound": b"1"})
    with pytest.warns(RuntimeWarning, match="cannot be decoded"):
        assert cache.get("a", "default") == "default"
        assert cache.get_many(["a", "sound"]) == {"sound": 1}
        with pytest.raises(ValueError, match="cannot be decoded"):
            cache.incr("a")
        assert cache.get_or_set("a", lambda: "new") == "new" == cache.get_or_set("b", "new")
    assert cache.get_many("ab") == {"a": "new", "b": "new"}


def test_get_or_set_gives_a_value_that_does_not_fit(small, form):
    with pytest.warns(larder.NotStoredWarning):
        assert len(form(cache_of(small)).get_or_set("k", lambda: "x" * (3 << 20))) == 3 << 20


def test_ignore_exceptions_with_no_daemon(daemon, form):
    daemon.stop()
    cache = form(cache_of(daemon, timeout=SHORT, IGNORE_EXCEPTIONS=True))
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert cache.get("k", "default") == "default" and cache.get_many("ab") == {}
        assert cache.set("k", 1) is None and cache.set_many({"a": 1, "b": 2}) == ["a", "b"]
        assert not (cache.add("k", 1) or cache.touch("k") or cache.delete("k") or "k" in cache)
        assert cache.get_or_set("k", lambda: 1) == 1 and cache.get_or_set("k", 2) == 2
        assert cache.incr("n") is cache.incr("n", 0.5) is cache.incr("n", 1 << 70) is None
        cache.delete_many("ab")
        cache.clear()
        assert cache.ttl("k") == 0 and not cache.expire("k", 1)
        assert cache.delete_pattern("*") is None and cache.keys("*") is None
    assert [each.category for each in seen] == [larder.OutageWarning]
    with pytest.raises(larder.Unavailable), cache.lock("job", blocking_timeout=0):
        pytest.fail("the lock was granted")
    daemon.start()
    wait_until(lambda: cache.set_many({"k": "back"}) == [])
    assert cache.get("k") == "back"


@pytest.mark.filterwarnings("ignore::larder.OutageWarning")
def test_a_dropped_write_hides_the_old_value_from_both_forms(daemon):
    cache = cache_of(daemon, timeout=SHORT, IGNORE_EXCEPTIONS=True)
    cache.set_many(dict.fromkeys("abc", "old"))
    assert asyncio.run(cache.aget("a")) == "old"
    daemon.stop()
    cache.set("a", "new")
    asyncio.run(cache.aset("b", "new"))
    assert cache.get_many("ab") == asyncio.run(cache.aget_many("ab")) == {}
    daemon.start()
    wait_until(lambda: cache.add("back", 1))
    wait_until(lambda: cache_of(daemon).get_many("abc") == {"c": "old"})


def test_a_dropped_delete_pattern_is_made_once_the_daemon_is_back(daemon, form):
    cache = form(cache_of(daemon, timeout=SHORT, IGNORE_EXCEPTIONS=True))
    cache.set_many({"page:a": "old", "page:b": "old", "user": "kept"})
    daemon.stop()
    with pytest.warns(larder.OutageWarning):
        assert cache.delete_pattern("page:*") is None
    daemon.start()

    def is_back():
        assert cache.get("page:a") is None
        return cache.get("user") == "kept"

    wait_until(is_back)
    assert cache_of(daemon).keys("*") == ["user"]


def test_ignore_exceptions_with_a_full_cache(small, form):
    cache, large = form(cache_of(small, IGNORE_EXCEPTIONS=True)), "x" * (3 << 20)
    cache.set_many(dict.fromkeys("abc", "old"))
    with pytest.warns(larder.OutageWarning):
        cache.set("a", large)
        assert cache.set_many({"b": "new", "large": large}) == ["b", "large"]
    assert cache_of(small).get_many("abc") == {"c": "old"}
    with pytest.raises(TypeError):  # A bug in the caller is no outage.
        cache.set("c", threading.Lock())
    assert "c" not in cache


@pytest.mark.filterwarnings("ignore::larder.OutageWarning")
def test_a_dropped_add_does_not_free_a_key_that_another_added(daemon, form):
    owner, cache = cache_of(daemon), form(cache_of(daemon, timeout=SHORT, IGNORE_EXCEPTIONS=True))
    assert owner.add("job", "owner") and not cache.add("job", "other")
    daemon.stop()
    assert not cache.add("job", "other")
    daemon.start()
    wait_until(lambda: cache.add("back", 1))
    assert owner.get("job") == "owner"


def test_a_lock_is_not_left_taken_by_an_acquire_that_raised(daemon):
    cache = cache_of(daemon, timeout=SHORT, IGNORE_EXCEPTIONS=True)
    held = cache.lock("held")
    assert held.acquire()
    with paused(daemon), pytest.raises(OUTAGE):
        cache.lock("job").acquire()
    with cache.lock("job", blocking_timeout=2):
        pass
    daemon.stop()
    with pytest.raises(larder.Unavailable):
        held.release()
    daemon.start()
    held.release()
    assert not held.locked()
