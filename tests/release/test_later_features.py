"""What happens when the released daemon, or the released library, lacks a feature."""

import json

import pytest

import larder
from tests.release.versions import RELEASED, TODAY
from tests.support.programs import PATIENCE


@pytest.fixture
def released(larderd):
    """The released daemon, with today's larder-cli."""
    larderd.start_version(RELEASED)
    larderd.cli_program = "larder-cli"
    return larderd


def test_a_script_is_refused_as_incompatible(released):
    refused = released.cli("eval", "redis.call('set', 'k', 'v')", 0)
    assert refused.returncode == 3 and b"needs a later daemon" in refused.stderr
    assert released.ok("dbsize") == b"0\n"


def test_top_gives_errors_as_unknown_and_the_rest_as_usual(released):
    released.ok("set", "k", "v")
    sample = json.loads(released.ok("top", "--json", "--interval", "0.05", "--count", 1))
    assert (sample["keys"], sample["writes_per_sec"]) == (1, 0)
    assert sample["errors_per_sec"] is sample["unknown_commands_per_sec"] is None
    assert sample["errors_by_code"] == sample["errors_by_client"] == []


def test_collections_and_commands_are_incompatible_until_the_daemon_is_upgraded(released):
    with larder.Client(released.socket, timeout=PATIENCE) as cache:
        cache.set("string", "v")
        for name, *arguments in (
            ("hget", "k", "f"), ("hmget", "k", ["f"]), ("hgetall", "k"), ("smembers", "k"),
            ("sismember", "k", "m"), ("zscore", "k", "m"), ("hset", "k", {"f": "v"}),
            ("hdel", "k", "f"), ("sadd", "k", "m"), ("srem", "k", "m"), ("command", "ping"),
            ("delete_matching", "*"),
        ):
            with pytest.raises(larder.Incompatible, match="upgrade larderd"):
                getattr(cache, name)(*arguments)
        assert cache.size() == 1

        released.end("SIGTERM")
        released.start_version(TODAY)
        assert released.info("last_start") == "warm"
        with released.redis() as redis:
            assert redis("hset", "k", "f", "v") == 1
        assert cache.hget("k", "f") == b"v"
        released.end("SIGKILL")
        assert cache.hget("k", "f") == b"v", "the read is local from then on"


def test_the_released_library_takes_no_collection_for_a_string(larderd, start_client):
    """A collection's head has 4081 to 4094 where that library expects the size of a key."""
    larderd.start_version(TODAY, "--maxmemory", "32mb")
    keys = {}
    with larderd.redis() as redis:
        for size in (2, 100, *range(4060, 4097), 65_536):
            for command in "hset", "sadd", "zadd", "rpush":
                for form, members in ("1", [1]), ("2", range(600)):
                    key = (command[0] + form).ljust(size, "\0")
                    in_pairs = [word for member in members for word in (member, member)]
                    assert redis(command, key, *in_pairs) >= len(members)
                    keys[key] = redis("memory", "usage", key)
        client = start_client(RELEASED)
        assert client.step("check-collections") == [len(keys)]
        client.finish()
        assert {key: redis("memory", "usage", key) for key in keys} == keys
