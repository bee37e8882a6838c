"""Symfony's RedisTagAwareAdapter and Lock, unchanged, against larderd."""

from itertools import chain
from pathlib import Path

import pytest

from tests.libraries.targets import run_alone, run_together, target_fixture  # noqa: F401
from tests.support.redis_front import OK

PROGRAMS = Path(__file__).parent / "php"


@pytest.fixture
def cache(target):
    """The command line of the program, up to its scenario. Symfony refuses allkeys policies."""
    if target.larder_holds_keys:
        # One script invalidates a whole tag, which is slow in a build with sanitizers.
        settings = ["maxmemory-policy", "volatile-s3fifo", "script-time-limit", "5s"]
    else:
        settings = ["maxmemory-policy", "volatile-lru"]
    assert target("config", "set", *settings) == OK
    return "php", PROGRAMS / "symfony_cache.php", target.port


@pytest.fixture
def lock(target):
    return "php", PROGRAMS / "symfony_lock.php", target.port


def test_invalidating_a_tag_drops_its_items_and_no_others(cache, target):
    assert run_alone(*cache, "invalidate_tags") == {
        "saved": [True] * 4,
        "at first": ["apple", "pear", "brick", "air"],
        "unused tag": [True, ["apple", "pear", "brick", "air"]],
        "red": [True, ["pear", "air"]],
        "saved again": [True, ["pear", "brick", "air"]],
        "both": [True, ["air"]],
    }
    assert target("keys", "*") == [b"app:air"]


def test_an_item_leaves_its_tags_when_it_is_deleted_or_tagged_anew(cache, target):
    assert run_alone(*cache, "leave_tags") == {
        "delete": [True, ["retagged", "kept"]],
        "old": [True, ["deleted", "retagged"]],
        "new": [True, ["deleted"]],
    }
    assert target("keys", "*") == [b"app:deleted"]


def test_clear_drops_the_items_and_tags_of_one_namespace(cache, target):
    seen = run_alone(*cache, "clear_namespace")
    assert seen == {"cleared": True, "here": [], "in the other": ["page"]}
    tag, item = sorted(target("keys", "*"))
    assert item == b"other:page"
    assert target("smembers", tag) == [item]


def test_a_tag_of_many_items_is_invalidated(cache, target):
    # Symfony passes each SSCAN's members to Lua's unpack(), which takes fewer than 8,000.
    seen = run_alone(*cache, "invalidate_large_tag", 9000)
    assert seen == {"before": 9000, "invalidated": True, "after": ["other"]}
    assert target("dbsize") == 2


def test_eviction_takes_items_but_never_the_set_of_their_tag(cache, target):
    assert target("config", "set", "maxmemory", "3mb") == OK
    seen = run_alone(*cache, "invalidate_large_tag", 6000)
    assert 0 < seen.pop("before") < 6000
    assert seen["invalidated"] is True
    # Redis also evicts to make room for a long request, and may take the other item then.
    assert seen["after"] == ["other"] or seen["after"] == [] and not target.larder_holds_keys
    assert target("keys", "app:page*") == []


def test_no_item_outlives_a_tag_that_processes_invalidate_together(cache, target):
    assert run_together(4, *cache, "race_on_tag", 10) == [[]] * 4
    assert target("dbsize") == 0


def test_exclusive_lock_has_one_holder(lock, target):
    assert run_alone(*lock, "pass_exclusive_lock") == {
        "first takes": True,
        "first takes again": True,
        "second takes while held": False,
        "second reads while held": False,
        "first holds after second releases": True,
        "first holds after it releases": False,
        "second takes": True,
    }
    assert 1000 < target("ttl", "job") <= 5000


def test_shared_lock_admits_readers_and_keeps_writers_out(lock, target):
    assert run_alone(*lock, "share_lock") == {
        "both read": True,
        "writer takes from two": False,
        "first is promoted beside second": False,
        "writer takes from one": False,
        "first is promoted alone": True,
        "second reads after promotion": False,
        "first is demoted": True,
        "second reads after demotion": True,
    }
    assert target("exists", "job") == 0


def test_each_holder_of_a_lock_expires_by_itself(lock, target):
    assert run_alone(*lock, "outlive_holders") == {
        "reads after the writer lapsed": True,
        "lapsed writer renews": False,
        "holds after another reader lapsed": True,
        "is promoted": True,
    }
    assert target("zscore", "job", "__write__") is not None


def test_lock_keeps_a_writer_apart_from_other_processes(lock, target):
    reports = run_together(4, *lock, "count_under_lock", 15)
    assert sorted(chain(*(report["written"] for report in reports))) == list(range(1, 61))
    assert [report["changes under a reader"] for report in reports] == [0] * 4
    assert target("exists", "job") == 0
