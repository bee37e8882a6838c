"""What the tests share that send the same random commands to redis-server and to larderd."""

import random
from contextlib import ExitStack

from redis_front import OK, QUEUED, Client, Typed, as_bytes, error, is_error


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
        self.client.send(*(["ping", "end"] if self.queued is None else ["multi"]))
        ends = (b"end", [b"pong", b"end"], error("ERR MULTI calls can not be nested"))
        replies = []
        while (reply := self.client.read()) not in ends:
            replies.append(reply)
        return replies


class Side:
    """Two clients that write, one that subscribes, and one that hears the keyspace events."""

    def __init__(self, stack, address, seed, normalise, events):
        clients = [stack.enter_context(Client(address)) for _ in range(4)]
        for client in clients:
            assert not is_error(client("hello", 2 + seed // 2 % 2))
        assert clients[0]("config", "set", "notify-keyspace-events", events) == OK
        assert clients[0]("flushall") == OK
        clients[3]("psubscribe", "__key*")
        self.peers = [Peer(client, normalise) for client in clients]

    def step(self, who, words):
        replies = self.peers[who].say(words)
        return replies, sorted(self.peers[2].drain(), key=repr), self.peers[3].drain()


def compare(redis, larder, steps, *options):
    """Each step is the number of a client and its words. The options are those of a Side."""
    with ExitStack() as stack:
        theirs, ours = (Side(stack, each, *options) for each in (redis, larder))
        for number, (who, words) in enumerate(steps):
            expected = theirs.step(who, words)
            assert ours.step(who, words) == expected, f"step {number}: {who} said {words!r:.400}"
