"""redis-py's Lock and django-redis, unchanged, against larderd."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from django.conf import settings
from django.core.cache import CacheHandler
from redis.exceptions import LockNotOwnedError

from tests.libraries.targets import target_fixture  # noqa: F401
from tests.support.programs import PATIENCE, wait_until

THREADS = 4


@pytest.fixture
def client(target):
    with redis.Redis("127.0.0.1", target.port, socket_timeout=PATIENCE) as connected:
        yield connected


@pytest.fixture
def cache(target):
    if not settings.configured:
        settings.configure()
    options = {"SOCKET_TIMEOUT": PATIENCE, "CLOSE_CONNECTION": True}
    backend = {"BACKEND": "django_redis.cache.RedisCache", "OPTIONS": options}
    caches = CacheHandler({"default": {**backend, "LOCATION": f"redis://127.0.0.1:{target.port}"}})
    yield caches["default"]
    caches["default"].close()


def call_from_threads(function, times):
    """Calls `function` that many times on each thread, all at once. Returns the results, sorted."""
    start = threading.Barrier(THREADS, timeout=PATIENCE)

    def repeat():
        start.wait()
        return [function() for _ in range(times)]

    with ThreadPoolExecutor(THREADS) as pool:
        threads = [pool.submit(repeat) for _ in range(THREADS)]
        return sorted(result for thread in threads for result in thread.result())


def count_under_lock(store):
    """Adds one to a number with a read and a write, through redis-py or django-redis."""
    with store.lock("job", timeout=1000, sleep=0.001, blocking_timeout=PATIENCE):
        number = int(store.get("count") or 0) + 1
        time.sleep(0.001)  # Without the lock, another thread would read the old number meanwhile.
        store.set("count", number)
    return number


# ---- redis-py ----


def test_lock_is_held_until_it_is_released(client, target):
    first, second = client.lock("job"), client.lock("job")
    assert first.acquire(blocking=False)
    assert not second.acquire(blocking=False)
    assert (first.owned(), second.owned(), second.locked()) == (True, False, True)
    first.release()
    assert not second.locked()
    assert second.acquire(blocking=False)
    assert target("get", "job") == second.local.token


def test_lock_is_extended_and_reacquired(client, target):
    lock = client.lock("job", timeout=1000)
    assert lock.acquire(blocking=False)
    assert lock.extend(5000)
    assert 5000 < client.ttl("job") <= 6000
    assert lock.extend(3000, replace_ttl=True)
    assert 2000 < client.ttl("job") <= 3000
    assert lock.reacquire()
    assert 0 < client.ttl("job") <= 1000
    assert 0 < target("ttl", "job") <= 1000


@pytest.mark.parametrize(
    "action",
    [lambda lock: lock.release(), lambda lock: lock.extend(5000), lambda lock: lock.reacquire()],
    ids=["release", "extend", "reacquire"],
)
def test_lock_that_expired_cannot_change_the_next_owners(client, target, action):
    expired, current = client.lock("job", timeout=0.01), client.lock("job", timeout=1000)
    assert expired.acquire(blocking=False)
    wait_until(lambda: current.acquire(blocking=False), "the first lock to expire")
    deadline = client.execute_command("PEXPIRETIME", "job")
    with pytest.raises(LockNotOwnedError):
        action(expired)
    assert current.owned()
    assert client.execute_command("PEXPIRETIME", "job") == target("pexpiretime", "job") == deadline


def test_lock_loads_its_script_again_after_a_flush(client, target):
    for _ in range(2):
        with client.lock("job", blocking_timeout=PATIENCE):
            assert client.exists("job")
        assert not client.exists("job")
        assert client.script_flush()
    assert b"errorstat_NOSCRIPT:count=2\r\n" in target("info", "errorstats")


def test_lock_admits_one_thread_at_a_time(client, target):
    assert call_from_threads(lambda: count_under_lock(client), 25) == list(range(1, 101))
    assert client.keys() == [b"count"]
    assert target("get", "count") == b"100"


# ---- django-redis ----


def test_django_incr_counts_every_call_from_four_threads(cache, target):
    cache.set("hits", 0, timeout=1000)
    assert call_from_threads(lambda: cache.incr("hits"), 100) == list(range(1, 401))
    assert cache.get("hits") == 400
    assert 0 < cache.ttl("hits") <= 1000
    assert target("get", ":1:hits") == b"400"


def test_django_incr_creates_a_missing_key_only_if_asked(cache, target):
    with pytest.raises(ValueError, match="not found"):
        cache.incr("hits")
    assert cache.incr("hits", 5, ignore_key_check=True) == 5
    assert cache.decr("hits", 7) == -2
    assert target("get", ":1:hits") == b"-2"


def test_django_incr_falls_back_when_its_script_fails(cache, target):
    # The sum does not fit in 64 bits, so INCRBY fails in the script and django-redis does the sum.
    target.allowed_errors.add("ERR")
    cache.set("hits", 2**63 - 1)
    assert cache.incr("hits") == 2**63
    assert cache.get("hits") == 2**63
    assert b"errorstat_ERR:count=1\r\n" in target("info", "errorstats")


def test_django_lock_admits_one_thread_at_a_time(cache, target):
    assert call_from_threads(lambda: count_under_lock(cache), 25) == list(range(1, 101))
    assert cache.keys("*") == ["count"]
    assert target("get", ":1:count") == b"100"


def test_django_delete_pattern_under_a_lock(cache, target):
    cache.set_many({f"{kind}:{number}": 1 for kind in ("page", "user") for number in range(50)})
    with cache.lock("purge", blocking_timeout=PATIENCE):
        assert cache.delete_pattern("page:*") == 50
    assert set(cache.keys("*")) == {f"user:{number}" for number in range(50)}
    assert target("dbsize") == 50


def test_django_clear_empties_the_database(cache, target):
    cache.set_many({"read": 1, "unread": 2})
    target("set", ":1:of another host", 3)
    assert cache.get("read") == 1
    cache.clear()
    assert cache.get_many(["read", "unread", "of another host"]) == {}
    assert target("dbsize") == 0
