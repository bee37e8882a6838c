"""phpredis's sessions and Laravel's cache, unchanged, against larderd."""

from itertools import chain
from pathlib import Path

from tests.libraries.targets import run_alone, run_together, target_fixture  # noqa: F401

PROGRAMS = Path(__file__).parent / "php"
SESSION = "PHPREDIS_SESSION:visitor"


def sessions(target):
    return "php", PROGRAMS / "sessions.php", target.port


def laravel(target):
    return "php", PROGRAMS / "laravel.php", target.port


def test_session_is_locked_only_during_a_request(target):
    seen = run_alone(*sessions(target), "watch_lock")
    assert seen == {"before": False, "during": True, "after": False}
    assert target("get", SESSION) == b'name|s:3:"Ada";'
    assert 0 < target("ttl", SESSION) <= 1000


def test_concurrent_requests_lose_no_write_to_a_session(target):
    written = run_together(4, *sessions(target), "count_visits", 25)
    assert sorted(chain(*written)) == list(range(1, 101))
    assert target("get", SESSION) == b"visits|i:100;"
    assert target("keys", "*") == [SESSION.encode()]


def test_destroyed_session_is_gone(target):
    assert run_alone(*sessions(target), "log_out") == {"before": {"name": "Ada"}, "after": []}
    assert target("dbsize") == 0


def test_laravel_flush_empties_the_database(target):
    target("set", "of another host", 1)
    assert run_alone(*laravel(target), "flush_all") == ["Ann", True, None]
    assert target("dbsize") == 0


def test_laravel_add_has_one_winner_for_each_key(target):
    reports = run_together(4, *laravel(target), "add_keys", 200)
    wins = [(key, {"owner": report["id"]}) for report in reports for key in report["won"]]
    assert len(wins) == 200
    assert [report["values"] for report in reports] == [dict(wins)] * 4
    assert 0 < target("ttl", "app:key1") <= 1000


def test_laravel_lock_is_released_only_by_its_owner(target):
    assert run_alone(*laravel(target), "pass_lock") == {
        "first takes": True,
        "second takes while held": False,
        "second releases while held": False,
        "first releases": True,
        "first releases again": False,
        "second takes": True,
        "restored copy releases": True,
    }
    assert target("dbsize") == 0


def test_laravel_lock_admits_one_process_at_a_time(target):
    written = run_together(4, *laravel(target), "count_under_lock", 25)
    assert sorted(chain(*written)) == list(range(1, 101))
    assert target("keys", "*") == [b"app:count"]


def test_laravel_limiter_of_3_lets_3_of_20_through(target):
    seen = run_alone(*laravel(target), "attempt_logins", 3, 20)
    assert seen["passed"] == [True] * 3 + [False] * 17
    assert 0 < seen["wait"] <= 1000
    assert seen["passed after clear"] is True
    assert target("get", "app:login") == b"1"


def test_laravel_limiter_counts_every_concurrent_hit(target):
    # Laravel's hit() can overwrite the count when processes race for the first hit, on Redis too.
    assert run_alone(*laravel(target), "hit_limiter", 1) == [1]
    counts = run_together(4, *laravel(target), "hit_limiter", 50)
    assert sorted(chain(*counts)) == list(range(2, 202))
    assert 0 < target("ttl", "app:login") <= 1000
    assert 0 < target("ttl", "app:login:timer") <= 1000


def test_laravel_flush_drops_the_items_of_a_tag_and_no_others(target):
    assert run_alone(*laravel(target), "flush_tags") == {
        "at first": ["Ann", "Bob", "7", "Cy"],
        "unused": ["Ann", "Bob", "7", "Cy"],
        "authors": [None, "Bob", "7", "Cy"],
        "people": [None, None, "7", "Cy"],
        "visits": [None, None, None, "Cy"],
    }
    # A flush also renames the tag, which would hide its items even if they had not been deleted.
    assert [target("keys", f"*:{name}") for name in ("ann", "bob", "home")] == [[]] * 3


def test_laravel_flush_drops_a_tag_of_many_items(target):
    assert run_alone(*laravel(target), "flush_large_tag", 2500) == [2500, True, 0]
    assert target("keys", "*") == [b"app:tag:pages:key"]


def test_laravel_throttle_of_30_lets_30_of_100_concurrent_attempts_through(target):
    passed = run_together(4, *laravel(target), "throttle", 30, 25)
    assert sorted(chain(*passed)) == [False] * 70 + [True] * 30
    assert target("hget", "mail", "count") == b"100"
    assert 1000 < target("ttl", "mail") <= 2000


def test_laravel_funnel_of_3_admits_3_at_a_time(target):
    assert run_alone(*laravel(target), "fill_funnel", 3) == [3, 3]
    assert target("dbsize") == 0
