"""Fills a Redis or a Larder with keys of every type, and reads them back to be compared."""

import pytest

from tests.support.redis_front import start_front

PART = 1000  # members in one line of an export, and in one piece read from Redis
YEAR_2100_MS = 4102444800123
ODD = [b"", b"\0", b"\xff\xfe", "é\n\"".encode(), b"-1", b"007"]
SCORES = ["inf", "-inf", "0.1", "5e-324", "1.7976931348623157e308", "-9007199254740993"]
ADD = {"hash": "hset", "set": "sadd", "zset": "zadd", "list": "rpush"}


@pytest.fixture(name="front")
def front_fixture(start_daemon, scratch):
    return start_front(start_daemon, scratch)


@pytest.fixture(name="cli")
def cli_fixture(front):
    return front.daemon.cli


@pytest.fixture(name="larder")
def larder_fixture(front):
    """A Redis client of the daemon that `cli` talks to."""
    with front.connect() as client:
        yield client


def add(client, kind, key, members):
    for start in range(0, len(members), 20 * PART):
        words = []
        for i, member in enumerate(members[start:][:20 * PART], start):
            score = SCORES[i] if i < len(SCORES) else i / 7
            words += {"hash": (member, member[::-1]), "zset": (score, member)}.get(kind, [member])
        assert isinstance(client(ADD[kind], key, *words), int)


def numbered(count):
    return [b"member %d" % i for i in range(count)]


def fill(client):
    """Returns the number of keys."""
    client("set", b"string\xff", b"\0")
    client("set", "dated", "v", "pxat", YEAR_2100_MS)
    for kind in ADD:
        for size in (len(ODD), PART, PART + 1, 3 * PART):
            add(client, kind, f"{kind}:{size}", (ODD + numbered(size))[:size])
        client("pexpireat", f"{kind}:{PART}", YEAR_2100_MS)
        client("pexpireat", f"{kind}:{PART + 1}", YEAR_2100_MS)
    return client("dbsize")


def value_of(client, key):
    kind = client("type", key).value
    if kind == "hash":
        words = client("hgetall", key)
        return dict(zip(words[::2], words[1::2]))
    if kind == "zset":
        words = client("zrange", key, 0, -1, "withscores")
        return list(zip(words[::2], map(float, words[1::2])))
    if kind == "set":
        return set(client("smembers", key))
    return client("lrange", key, 0, -1) if kind == "list" else client("get", key)


def contents(client):
    """Each key's value and deadline."""
    return {key: (value_of(client, key), client("pexpiretime", key)) for key in client("keys", "*")}
