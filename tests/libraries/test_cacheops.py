"""django-cacheops, unchanged, against larderd.

It patches Django's models for good, so the tests run this file as a program:
python3 -m tests.libraries.test_cacheops PORT SCENARIO
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import django
import pytest
import redis
from django.conf import settings
from django.db import connection, models

from tests.libraries.targets import run_alone, target_fixture  # noqa: F401
from tests.support.installing import SOURCE
from tests.support.programs import PATIENCE, wait_until

CALLERS = 4


def run(target, scenario):
    python = ("env", "--chdir", SOURCE, sys.executable, "-B")
    return run_alone(*python, "-m", __name__, target.port, scenario.__name__)


def test_a_query_is_cached_until_a_save_or_a_flush(target):
    assert run(target, invalidate) == {
        "at first": ["ann"],
        "after a write that cacheops does not see": ["ann"],
        "after a save": ["bob", "cy"],
        "after a flush": ["di", "di"],
    }
    assert target("dbsize") == 0


def test_callers_wait_for_the_one_that_holds_the_lock(target):
    if target.larder_holds_keys:
        pytest.skip("they wait with BRPOPLPUSH, which only an upstream has")
    assert run(target, compute_once) == {"results": ["page"] * CALLERS, "computed": 1}
    [key] = (key for key in target("keys", "as:*") if not key.endswith(b":signal"))
    assert b"page" in target("get", key)


# ---- The program ----


def invalidate(model, _):
    from cacheops import invalidate_all

    def names():
        return list(model.objects.order_by("id").values_list("name", flat=True).cache())

    model.objects.create(name="ann")
    seen = {"at first": names()}
    model.objects.update(name="bob")
    seen["after a write that cacheops does not see"] = names()
    model.objects.create(name="cy")
    seen["after a save"] = names()
    model.objects.update(name="di")
    invalidate_all()
    seen["after a flush"] = names()
    invalidate_all()
    return seen


def compute_once(model, port):
    from cacheops import cached_as

    computers = []

    @cached_as(model, lock=True)
    def render():
        computers.append(threading.get_ident())
        with redis.Redis("127.0.0.1", port) as client:
            wait_until(lambda: client.info()["blocked_clients"] == CALLERS - 1, "the others")
        return "page"

    with ThreadPoolExecutor(CALLERS) as pool:
        calls = [pool.submit(render) for _ in range(CALLERS)]
        return {"results": [call.result() for call in calls], "computed": len(computers)}


def main(port, scenario):
    settings.configure(
        INSTALLED_APPS=["cacheops"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        CACHEOPS_REDIS={"host": "127.0.0.1", "port": port, "socket_timeout": PATIENCE},
        CACHEOPS={"tests.*": {"timeout": 1000}},
    )
    django.setup()

    class Person(models.Model):
        name = models.TextField()

        class Meta:
            app_label = "tests"

    with connection.schema_editor() as editor:
        editor.create_model(Person)
    print("ready", flush=True)
    sys.stdin.read()
    print(json.dumps(globals()[scenario](Person, port)))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
