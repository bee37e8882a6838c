"""The methods that come from django-redis, beside django-redis itself on a redis-server."""

import hashlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from urllib.parse import quote

# This comes first, because django_redis reads Django's settings as it is imported.
from tests.python import django_support  # noqa: F401

import pytest
from django.core.exceptions import ImproperlyConfigured
from django_redis.cache import RedisCache
from redis.exceptions import LockError, LockNotOwnedError

from larder.django import LarderCache
from tests.support.programs import PATIENCE, die_with_parent, wait_until


@pytest.fixture
def redis_socket(scratch):
    socket, log = scratch / "redis.sock", scratch / "redis.log"
    log.touch()
    with subprocess.Popen(
            ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", scratch,
             "--logfile", log], preexec_fn=die_with_parent) as server:
        try:
            wait_until(lambda: "ready to accept" in log.read_text().lower(), "redis-server")
            yield socket
        finally:
            server.kill()


@pytest.fixture(params=[LarderCache, RedisCache])
def backend(request):
    """Both take the same settings, but for the socket."""
    if request.param is LarderCache:
        socket = request.getfixturevalue("daemon").socket
    else:
        socket = request.getfixturevalue("redis_socket")
    options = {"CLIENT_CLASS": "django_redis.client.DefaultClient", "SOCKET_TIMEOUT": PATIENCE}
    return lambda **params: request.param(f"unix://{socket}?db=2", {"OPTIONS": options, **params})


def test_ttl_and_persist(backend):
    cache = backend()
    start = time.monotonic()
    cache.set("k", 1, 100.9)
    seconds, milliseconds = cache.ttl("k"), cache.pttl("k")
    least = 100.89 - (time.monotonic() - start)
    assert type(seconds) is type(milliseconds) is int
    assert round(least) <= seconds <= 101 and least * 1000 <= milliseconds <= 100_900
    assert cache.ttl("k", version=2) == cache.ttl("absent") == cache.pttl("absent") == 0
    assert [cache.persist("k"), cache.persist("k"), cache.persist("absent")] == [True, False, False]
    assert cache.ttl("k") is cache.pttl("k") is None


def test_expire_and_its_kin(backend):
    cache, now = backend(), datetime.now(timezone.utc)
    hour, stamp = timedelta(hours=1), int(now.timestamp())
    for method, later, past in [
        (cache.expire, 3600, 0), (cache.expire, hour, -hour), (cache.pexpire, 3_600_000, -1),
        (cache.pexpire, hour, -hour), (cache.expire_at, stamp + 3600, stamp - 1),
        (cache.pexpire_at, (stamp + 3600) * 1000, stamp),
        (cache.expire_at, now.astimezone() + hour, now.astimezone() - hour),
        (cache.pexpire_at, now.astimezone() + hour, now.astimezone() - hour),
    ]:
        cache.set("k", 1, None)
        assert method("k", later) is True and 3500 < cache.ttl("k") <= 3600
        assert method("k", past) is True and "k" not in cache
        assert method("k", later) is False


def test_incr_creates_a_key_only_if_asked(backend):
    cache = backend()
    assert cache.incr("n", 5, ignore_key_check=True) == 5 and cache.ttl("n") is None


@pytest.mark.parametrize("prefix", ["", "site", "s*", "s?te", "[s]ite"])
def test_patterns_stay_within_the_prefix_and_the_version(backend, prefix):
    cache = backend(KEY_PREFIX=prefix)
    other = backend(KEY_PREFIX="" if prefix == "site" else "site")
    keys = dict.fromkeys(["a:1", "a:2", "a:10", "b:é", "a*"], 1)
    for each, version in (cache, 1), (cache, 2), (other, 1):
        each.set_many(keys, version=version)
    assert sorted(cache.keys("a:?")) == ["a:1", "a:2"] and set(cache.iter_keys("*")) == set(keys)
    assert cache.keys("a[*]") == cache.keys(r"a\*") == ["a*"] and cache.keys("b*") == ["b:é"]
    assert cache.delete_pattern("a:*", itersize=2) == 3 and cache.delete_pattern("a:*") == 0
    assert sorted(cache.keys("*")) == ["a*", "b:é"] and other.get_many(keys) == keys
    assert cache.delete_pattern("*", version=2) == 5
    assert cache.delete_pattern("*", prefix=other.key_prefix) == 5 and len(cache.keys("*")) == 2


def test_patterns_with_a_key_function(backend):
    cache = backend(KEY_FUNCTION=lambda key, prefix, version: f"{key.lower()}#{version}",
                    REVERSE_KEY_FUNCTION=lambda made: made.upper())
    cache.set_many({f"Page{number}": 1 for number in range(1500)})
    assert cache.keys("PAGE7") == ["PAGE7#1"] and cache.delete_pattern("Page*") == 1500


def test_patterns_that_django_redis_gets_wrong(daemon):
    def make(**params):
        return LarderCache(str(daemon.socket), params)

    make(KEY_PREFIX="ab:c").set("k", 1)
    cache = make(KEY_PREFIX=r"a\b:c")
    cache.set("own", 1)
    assert cache.keys("*") == ["own"] and cache.delete_pattern("*") == 1
    for rewrite in quote, lambda key: hashlib.sha1(key.encode()).hexdigest():
        with pytest.raises(ImproperlyConfigured, match="KEY_FUNCTION"):
            make(KEY_FUNCTION=lambda key, prefix, version: rewrite(key)).delete_pattern("page*")


def test_a_lock_admits_one_thread_at_a_time(backend):
    cache = backend()
    cache.set("n", 0)
    shared = cache.lock("job", sleep=0.001, blocking_timeout=PATIENCE)

    def add_one(_):
        with shared:
            before = cache.get("n")
            time.sleep(0.001)
            cache.set("n", before + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert cache.get("n") == 40 and not shared.locked()


def test_only_its_owner_changes_a_lock(backend):
    cache = backend()
    first, second = cache.lock("job", timeout=100), cache.lock("job", timeout=100)
    assert first.acquire() and first.owned() and second.locked() and not second.owned()
    assert not second.acquire(blocking=False) and not first.acquire(blocking=False)
    assert not second.acquire(sleep=0.01, blocking_timeout=0.03)
    assert cache.lock("job", version=2).acquire(blocking=False)
    with pytest.raises(LockError), cache.lock("job", blocking_timeout=0):
        pytest.fail("the lock was granted twice")
    with pytest.raises(LockError):
        second.release()
    # In a thread that has never acquired it, redis-py's lock lacks an attribute.
    error = LockError if isinstance(cache, LarderCache) else (LockError, AttributeError)
    with ThreadPoolExecutor(1) as pool, pytest.raises(error):
        pool.submit(first.release).result()
    cache.pexpire("job", 1)
    assert second.acquire(sleep=0.01, blocking_timeout=PATIENCE) and not first.owned()
    for change in lambda: first.extend(500), first.reacquire, first.release:
        with pytest.raises(LockNotOwnedError):
            change()
    assert second.owned() and cache.ttl("job") <= 100


def test_the_time_of_a_lock(backend):
    cache = backend()
    with cache.lock("job", timeout=100) as lock:
        assert lock.extend(100) and 150 < cache.ttl("job") <= 200
        assert lock.extend(50, replace_ttl=True) and 0 < cache.ttl("job") <= 50
        assert lock.reacquire() and 50 < cache.ttl("job") <= 100
    lock = cache.lock("job", thread_local=False)
    assert lock.acquire(token="mine") and cache.ttl("job") is None
    with pytest.raises(LockError):
        lock.extend(1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lock.release).result()
    assert "job" not in cache
