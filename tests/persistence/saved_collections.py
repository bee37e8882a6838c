"""Collections of every type and shape, for the tests that save and load them."""

import random
from typing import Any

from tests.support.programs import Word
from tests.support.redis_front import Client, is_error

YEAR_2100_MS = 4_102_444_800_000
ADDERS = {"hash": "hset", "set": "sadd", "zset": "zadd", "list": "rpush"}
READERS: dict[str, tuple[Word, ...]] = {
    "string": ("get",),
    "hash": ("hgetall",),
    "set": ("smembers",),
    "zset": ("zrange", 0, -1, "withscores"),
    "list": ("lrange", 0, -1),
}
# From a database and a key to its type, its contents and its deadline.
Dump = dict[tuple[int, bytes], tuple[str, Any, int]]


def ok(redis: Client, *words: Word) -> Any:
    reply = redis(*words)
    assert not is_error(reply), (words[:2], reply)
    return reply


def add(redis: Client, kind: str, key: Word, numbers: range, size: int = 10) -> None:
    """Members that are named by their numbers, and have `size` bytes more."""
    source = random.Random(size)
    for start in range(0, len(numbers), 5000):
        words: list[Word] = []
        for number in numbers[start:start + 5000]:
            name, rest = b"%d:" % number, source.randbytes(size)
            score = str(number % 1000 / 7 - 50)
            words += {"hash": [name, rest], "zset": [score, name + rest]}.get(kind, [name + rest])
        ok(redis, ADDERS[kind], key, *words)


def fill(redis: Client, large: int = 3000) -> None:
    """`large` is the number of members in the largest collections."""
    for kind in ADDERS:
        add(redis, kind, f"{kind}:small", range(20))
        add(redis, kind, f"{kind}:large", range(large))
        add(redis, kind, f"{kind}:long", range(3), size=5000)
        add(redis, kind, f"{kind}:volatile", range(3))
        ok(redis, "pexpireat", f"{kind}:volatile", YEAR_2100_MS)
    ok(redis, "hset", "", "", "")
    ok(redis, "rpush", "k" * 5000, "", "")
    ok(redis, "zadd", "scores", "-inf", "a", "inf", "b", "-0", "c", "5e-324", "d", "-1e308", "e")
    ok(redis, "set", "string", "v")
    ok(redis, "copy", "set:small", "flushed", "db", 2)
    ok(redis, "copy", "list:small", "swapped", "db", 3)


def change(redis: Client) -> None:
    """Every kind of change to what fill() has made."""
    script = """
        hset hash:small 3: overwritten new field; hdel hash:small 5:; hset hash:small 5: again
        hdel hash:large 1: 2: 3:; hincrby hash:large counter 5; hincrby hash:large counter 2
        spop set:large 100; sadd set:small new; smove set:small set:created new
        zremrangebyrank zset:large 10 50; zincrby scores 1.5 c; zpopmin zset:small 19
        lpop list:large 300; lpush list:large first; linsert list:large after first second
        lset list:small 4 changed; lmove list:small list:long left right; ltrim list:small 2 -3
        persist hash:volatile; hset hash:volatile after persist; sadd set:volatile keeps-ttl
        pexpireat zset:small 4102444800001; del list:volatile; sadd list:volatile now-a-set
        del string; rpush string now-a-list; set zset:volatile now-a-string
        rename hash:long renamed; hset renamed after rename; move set:long 1
        sadd rotated a; sadd rotated b; srem rotated a; sadd emptied a; srem emptied a
        multi; zadd zset:large 0 new; pexpireat zset:large 4102444800002; lpop string; exec
        select 2; flushdb; sadd flushed anew; swapdb 3 4; select 4; rpush swapped last; select 0
    """
    for command in script.replace("\n", ";").split(";"):
        if command.strip():
            ok(redis, *command.split())


def dump(redis: Client) -> Dump:
    """A small hash is in its own order, which loading keeps."""
    found = {}
    for database in range(16):
        ok(redis, "select", database)
        for key in ok(redis, "keys", "*"):
            kind = ok(redis, "type", key).value
            command, *options = READERS[kind]
            value = ok(redis, command, key, *options)
            if kind == "hash":
                value = list(zip(value[::2], value[1::2]))
            if kind == "set" or (kind == "hash" and not key.endswith(b":small")):
                value.sort()
            found[database, key] = (kind, value, ok(redis, "pexpiretime", key))
    ok(redis, "select", 0)
    return found


def differences(found: Dump, expected: Dump) -> list[tuple[int, bytes]]:
    """Only the keys, since the whole of both would bury them in megabytes of output."""
    return [name for name in found | expected if found.get(name) != expected.get(name)]
