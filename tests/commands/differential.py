"""What the tests share that send the same random commands to redis-server and to larderd.

Most run again with larderd as a transparent near cache. It is then compared with a second server of
its upstream's program.
"""

import random
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.redis_front import OK, QUEUED, Client, Typed, as_bytes, is_error, start_front
from tests.support.transparent import EVERY_WAY, Near, near_cache
from tests.support.upstreams import Server

every_way = pytest.mark.parametrize("program", EVERY_WAY)
local_only = pytest.mark.parametrize("program", EVERY_WAY[:1])


def every_way_with(name, values, near_values):
    """Like every_way, with one more parameter, which has fewer values for a near cache."""
    cases = [
        pytest.param(*way.values, value, marks=way.marks, id=f"{way.id}-{value!s:.40}")
        for way in EVERY_WAY
        for value in (near_values if way.values[0] else values)
    ]
    return pytest.mark.parametrize(("program", name), cases)


def every_way_with_seeds(seeds):
    """A step of three still meets both protocols, and both even and odd seeds."""
    return every_way_with("seed", seeds, seeds[::3])


@dataclass
class Servers:
    redis: Path
    larder: Path
    near: Near | None = None


@pytest.fixture(name="servers")
def servers_fixture(start_daemon, scratch, program):
    flags = ("--proto-max-bulk-len", "64mb")
    with Server(scratch, *flags, program=program or "redis-server") as reference:
        if program:
            with near_cache(start_daemon, scratch, program, *flags) as near:
                yield Servers(reference.socket, near.unixsocket, near)
        else:
            memory = ("--maxmemory", "64mb", "--maxmemory-policy", "noeviction")
            others = ("--maxmemory-samples", 5, "--script-time-limit", "20s")
            front = start_front(start_daemon, scratch, *memory, *others)
            yield Servers(reference.socket, front.unixsocket)


class Grammar:
    """Draws commands from forms that semicolons or lines separate.

    A word in capitals is drawn from `phrases`, from `words`, or else by invent(). With ? it may be
    left out, and with * repeated.
    """

    def __init__(self, seed, words, phrases):
        self.random = random.Random(seed)
        self.words, self.phrases = words, phrases

    def invent(self, name):
        raise NotImplementedError(name)

    def draw(self, name):
        if name in self.phrases:
            return self.expand(self.phrases[name])
        if name in self.words:
            return [self.random.choice(self.words[name])]
        return self.invent(name)

    def expand(self, forms):
        words = []
        for word in self.random.choice(forms.strip().replace("\n", ";").split(";")).split():
            if not word.isupper():
                words.append(word.upper() if self.random.random() < 0.2 else word)
                continue
            times = self.random.choice({"?": [0, 1], "*": [0, 1, 1, 2, 3]}.get(word[-1], [1]))
            for _ in range(times):
                words += self.draw(word.rstrip("?*"))
        return words

    def command(self, forms):
        """Now and then it has a mistake."""
        words = self.expand(forms)
        mistake = self.random.randrange(60)
        if mistake == 0:
            words += self.draw("JUNK")
        elif mistake == 1 and len(words) > 1:
            words.pop()
        elif mistake == 2 and len(words) > 2:
            words[self.random.randrange(2, len(words))] = "junk"
        return [as_bytes(word) for word in words]


def elements(reply):
    return reply.value if isinstance(reply, Typed) else reply


def in_any_order(words, replies):
    """Patterns are matched, and subscriptions dropped, in the order of a hash table."""
    if len(words) == 1 and words[0].lower().endswith(b"unsubscribe"):
        names = sorted(repr(elements(reply)[1]) for reply in replies)
        return names, [(type(reply), elements(reply)[::2]) for reply in replies]
    return replies


class Peer:
    """A client that knows when it has read all there is."""

    def __init__(self, client, normalise):
        self.client, self.normalise = client, normalise
        self.queued = None

    def say(self, words):
        reply = self.client(*words)
        name = words[0].lower()
        queued = self.queued
        if reply == QUEUED:
            queued.append(words)
        elif name == b"multi" and reply == OK:
            self.queued = []
        elif name == b"exec" or (name in (b"discard", b"reset") and not is_error(reply)):
            self.queued = None
        if name == b"exec" and isinstance(reply, list):
            return [self.normalise(*each) for each in zip(queued, reply, strict=True)]
        return in_any_order(words, [self.normalise(words, reply), *self.drain()])

    def drain(self):
        """Sends a command that changes nothing, and returns what comes before its reply."""
        if self.queued is not None:
            return []  # Valkey has no such command here. A stray reply shows at the next step.
        self.client.send("ping", "end")
        replies = []
        while (reply := self.client.read()) not in (b"end", [b"pong", b"end"]):
            replies.append(reply)
        return replies


class Side:
    """Two clients that write, one that subscribes, and one that hears the keyspace events."""

    def __init__(self, stack, address, keeper, seed, normalise, events):
        """`keeper` is the address of the server that holds the keys."""
        clients = [stack.enter_context(Client(address)) for _ in range(4)]
        for client in clients:
            assert not is_error(client("hello", 2 + seed // 2 % 2))
        with Client(keeper) as client:
            assert client("config", "set", "notify-keyspace-events", events) == OK
        assert clients[0]("flushall") == OK
        clients[3]("psubscribe", "__key*")
        self.peers = [Peer(client, normalise) for client in clients]

    def step(self, who, words):
        replies = self.peers[who].say(words)
        return replies, sorted(self.peers[2].drain(), key=repr), self.peers[3].drain()


# ---- Through a near cache ----

ADMINISTERING = (b"config", b"save", b"bgsave", b"lastsave")
NOT_IN_TRANSACTIONS = (b"client", b"hello", b"auth")
READS_OF_COPIES = b"""
    get mget exists strlen getrange type ttl pttl hget hmget hexists hlen hstrlen hgetall hkeys
    hvals sismember smismember scard smembers
""".split()


def is_beyond_near_cache(words, in_transaction):
    """It refuses the command, or it is a script's SWAPDB, which sends no invalidation."""
    name = words[0].lower()
    if name == b"eval":
        return b"swapdb" in map(bytes.lower, words)
    return name in ADMINISTERING or in_transaction and name in NOT_IN_TRANSACTIONS


def meeting_copies(steps, read_whole):
    """Adds reads, since few random commands would find a copy, or a copy that should have gone.

    read_whole(words) is a command that leaves a copy of one of those words' keys, or None.
    """
    for number, (who, words) in enumerate(steps):
        read = read_whole(words) if who < 2 else None
        if read and (words[0].lower() in READS_OF_COPIES or number % 3 == 0):
            yield from ((1 - who, read), (who, words), (1 - who, read))
        else:
            yield who, words


def compare(servers, steps, *options):
    """Each step is the number of a client and its words. The options are those of a Side."""
    near = servers.near
    with ExitStack() as stack:
        theirs = Side(stack, servers.redis, servers.redis, *options)
        ours = Side(stack, servers.larder, near.server.socket if near else servers.larder, *options)
        for number, (who, words) in enumerate(steps):
            if near and is_beyond_near_cache(words, theirs.peers[who].queued is not None):
                continue
            expected, got = theirs.step(who, words), ours.step(who, words)
            assert got == expected, (
                f"step {number}: {who} said {words!r:.400}\n{got=!r:.800}\n{expected=!r:.800}"
            )
    if near:
        assert int(near.daemon.info("keyspace_hits")) > 0
        assert keys_of(near.server.socket) == keys_of(servers.redis)


def keys_of(address):
    with Client(address) as client:
        return [(client("select", number), sorted(client("keys", "*"))) for number in range(16)]
