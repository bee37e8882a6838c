"""What the tests of the Django backend share."""

import asyncio
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import django
import pytest
from django.conf import settings

import larder
from larder.django import LarderCache
from tests.support.programs import PATIENCE, wait_until

needs_async_api = pytest.mark.skipif(django.VERSION < (4,), reason="Django 4 added this method")

if not settings.configured:
    settings.configure(
        SECRET_KEY="test", USE_TZ=True, INSTALLED_APPS=["django.contrib.sessions"],
        # Shared, so that the thread of sync_to_async sees the same tables.
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3",
                               "NAME": "file:tests?mode=memory&cache=shared"}})
    django.setup()


def cache_of(daemon, **options):
    return LarderCache(str(daemon.socket), {"OPTIONS": {"timeout": PATIENCE, **options}})


class ThroughAsyncMethods:
    """Its set() runs the cache's aset() on a new event loop, and so on, if there is one."""

    def __init__(self, cache):
        self.blocking = cache

    def __getattr__(self, name):
        if not hasattr(self.blocking, "a" + name):
            return getattr(self.blocking, name)
        method = getattr(self.blocking, "a" + name)
        return lambda *arguments, **options: asyncio.run(method(*arguments, **options))

    def __contains__(self, key):
        return self.has_key(key)  # noqa: W601


@pytest.fixture(name="form", params=["blocking", "async"])
def form_fixture(request):
    """form(cache) is the cache itself, or the same cache used through its async methods."""
    return ThroughAsyncMethods if request.param == "async" else lambda cache: cache


def fill(daemon):
    """Leaves no room for a value of a few kilobytes."""
    with larder.Client(daemon.socket, timeout=PATIENCE) as client, suppress(larder.OutOfMemory):
        for number in range(10**5):
            client.set(f"filler{number}", b"x" * 500)


@contextmanager
def paused(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: "(stopped)" in Path(f"/proc/{daemon.process.pid}/status").read_text())
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)
