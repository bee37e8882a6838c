"""Collections and Client.command against a real daemon."""

import json
import math
import sys

import pytest

import larder
from tests.support.programs import PATIENCE


def test_a_hash(cache):
    assert cache.hset("user", {"name": "Zoë", b"\0": b"", "photo": b"x" * 100_000}) == 3
    assert cache.hget("user", "name") == "Zoë".encode()
    assert cache.hget("user", b"photo") == b"x" * 100_000
    assert cache.hget("user", "age") is None
    assert cache.hget("user", "age", 0) == cache.hget("absent", "age", default=0) == 0
    assert cache.hmget("user", [b"\0", "age", "photo"]) == {b"\0": b"", "photo": b"x" * 100_000}
    assert cache.hdel("user", "photo", "age") == 1
    assert cache.hgetall("user") == {b"name": "Zoë".encode(), b"\0": b""}
    assert cache.hgetall("absent") == cache.hmget("absent", ["a"]) == cache.hmget("user", []) == {}
    assert cache.hset("user", {}) == cache.hdel("user") == 0


def test_a_set_and_a_sorted_set(cache):
    members = {b"%d" % number for number in range(5000)}
    assert cache.sadd("tag", *members, "0") == 5000
    assert cache.smembers("tag") == members and cache.smembers("absent") == set()
    assert cache.srem("tag", "7", "x") == 1
    assert cache.sismember("tag", "8") is True and cache.sismember("tag", "7") is False
    assert cache.command("zadd", "z", 0.1, "a", -math.inf, "b", 0, "c") == 3
    assert [cache.zscore("z", member) for member in "abcd"] == [0.1, -math.inf, 0, None]


def test_the_codec_is_for_a_hashes_values_alone(daemon):
    with larder.Client(daemon.socket, codec=json, timeout=PATIENCE) as cache:
        cache.hset("user", {"tags": ["a"], "age": None})
        cache.sadd("set", "member")
        assert cache.hget("user", "tags") == ["a"] and cache.hget("user", "age", 1) is None
        assert cache.hmget("user", ["tags"]) == {"tags": ["a"]}
        assert cache.hgetall("user") == {b"tags": ["a"], b"age": None}
        assert cache.smembers("set") == {b"member"}
        assert cache.command("hget", "user", "tags") == b'["a"]'
        cache.command("hset", "user", "bad", "{")
        for call in (lambda: cache.hget("user", "bad"), lambda: cache.hmget("user", ["bad"]),
                     lambda: cache.hgetall("user")):
            with pytest.raises(json.JSONDecodeError):
                call()


def test_another_type_raises_except_in_get_many(cache):
    cache.set("string", "v")
    cache.hset("hash", {"f": "v"})
    for name, *arguments in (
        ("get", "hash"), ("getdel", "hash"), ("incr", "hash"), ("sadd", "hash", "m"),
        ("get_or_compute", "hash", 60, lambda: "v"), ("smembers", "hash"), ("zscore", "hash", "m"),
        ("sismember", "hash", "m"), ("hget", "string", "f"), ("hmget", "string", ["f"]),
        ("hgetall", "string"), ("hset", "string", {"f": "v"}), ("command", "llen", "string"),
    ):
        with pytest.raises(larder.WrongType, match="WRONGTYPE"):
            getattr(cache, name)(*arguments)
    for copies in 1, 100:
        assert cache.get_many(["hash", "string"] * copies) == {"string": b"v"}
    assert "hash" in cache and cache.ttl("hash") == math.inf and cache.delete("hash")


def test_posts(cache):
    assert cache.hset("hash", {"a": "1", "b": "2"}, post=True) == 0
    cache.hdel("hash", "a", post=True)
    cache.sadd("hash", "m", post=True)
    with pytest.raises(larder.WrongType):
        cache.sync()
    assert cache.hgetall("hash") == {b"b": b"2"}


def test_a_command(cache):
    assert cache.command("rpush", b"list", "a", 2, bytearray(b"c")) == 3
    assert cache.command("lrange", "list", 0, -1) == [b"a", b"2", b"c"]
    assert cache.command("lindex", "list", 9) is None
    with pytest.raises(larder.CommandFailed, match="for Redis clients alone"):
        cache.command("select", 1)
    with pytest.raises(larder.InvalidArgument, match="name"):
        cache.command()


def test_bad_arguments_change_nothing(cache):
    for name, *arguments in (
        ("hget", "k"), ("hget", "k", 1), ("hget", "k", "f", 1, 2), ("hmget", "k", "one name"),
        ("hmget", "k", [1]), ("hgetall", 1), ("hset", "k", {"a": "1", 2: "2"}),
        ("hset", "k", {"a": 1}), ("sadd", "k", ["a list"]), ("sismember", "k"),
        ("command", "set", "k", None),
    ):
        with pytest.raises(TypeError):
            getattr(cache, name)(*arguments)
    assert cache.size() == 0
    cache.close()
    with pytest.raises(larder.Closed):
        cache.hgetall("k")


def test_reads_leak_no_objects(cache):
    cache.hset("hash", {"name": "value", "long": "x" * 5000})
    cache.sadd("set", "member")

    def read(times):
        for _ in range(times):
            cache.hget("hash", "long"), cache.hmget("hash", ["name"]), cache.hgetall("hash")
            cache.smembers("set"), cache.hget("hash", "absent", []), cache.hgetall("absent")
        return sys.getallocatedblocks()

    assert read(100) + 100 > read(2000)
