"""What the tests of snapshots, journals and their faults share."""

import itertools
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import Daemon, wait_until
from tests.support.redis_front import OK, Client

Keys = dict[str, str]

ALWAYS = ("--persistence", "journal", "--appendfsync", "always")
EVERYSEC = ("--persistence", "journal", "--appendfsync", "everysec")
FILE_HEADER_SIZE = 72


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def sleep_past(deadline_ms: int) -> None:
    wait_until(lambda: now_ms() > deadline_ms, "the deadline")


def make_keys(prefix: str, count: int, size: int = 100) -> Keys:
    """The values differ, and compress only to half."""
    source = random.Random(prefix)
    return {f"{prefix}:{i}": source.randbytes(size // 2).hex() for i in range(count)}


def batches(keys: Keys, most_bytes: int = 200_000) -> Iterator[list[str]]:
    """Arguments for mset."""
    pairs = list(keys.items())
    step = max(1, min(1000, most_bytes // len(pairs[0][1])))
    for start in range(0, len(pairs), step):
        yield [word for pair in pairs[start:start + step] for word in pair]


def put(daemon: Daemon, keys: Keys, database: int = 0) -> Keys:
    for batch in batches(keys):
        daemon.ok("-n", database, "mset", *batch)
    return keys


def fill(redis: Client, count: int) -> None:
    """With many small keys, quickly."""
    for start in range(0, count, 20_000):
        names = (b"key:%08d" % i for i in range(start, min(start + 20_000, count)))
        assert redis("mset", *(word for name in names for word in (name, b"v"))) == OK


def contents(daemon: Daemon, database: int = 0) -> Keys:
    def lines(*words: str) -> list[str]:
        done = daemon.cli("-n", database, "-0", *words)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout.decode("latin-1").split("\0")[:-1]

    names = lines("keys", "*")
    values = [v for i in range(0, len(names), 1000) for v in lines("mget", *names[i:i + 1000])]
    return dict(zip(names, values, strict=True))


def assert_deadline(daemon: Daemon, key: str, deadline_ms: int, database: int = 0) -> None:
    before = now_ms()
    left = int(daemon.ok("-n", database, "pttl", key))
    slack = 20  # clients may read a coarse clock
    assert before - slack <= deadline_ms - left <= now_ms() + slack


def journals(daemon: Daemon) -> list[Path]:
    return sorted(daemon.dir.glob("journal-??????"))


def kept_files(daemon: Daemon) -> list[Path]:
    return sorted(daemon.dir.glob("*.kept-*"))


def saved_files(daemon: Daemon) -> dict[str, bytes]:
    paths = [*daemon.dir.glob("snapshot"), *journals(daemon)]
    return {path.name: path.read_bytes() for path in paths}


def wait_for_saves(daemon: Daemon, count: int = 1) -> None:
    wait_until(lambda: int(daemon.info("rdb_saves")) >= count, "a snapshot")


@dataclass
class Rounds:
    """Each round is one mset that gives every key a value naming the key and the round."""

    names = [f"round:{i}" for i in range(200)]
    begun: int = 0
    acknowledged: int = 0

    @staticmethod
    def value(name: str, number: int) -> str:
        return f"{number} {name} " * (20 + number * 37 % 100)

    def found_in(self, keys: Keys) -> set[int]:
        """The rounds that the values are from. Each value must be whole."""
        numbers = {name: int(keys[name].split()[0]) for name in self.names}
        assert all(keys[name] == self.value(name, number) for name, number in numbers.items())
        return set(numbers.values())

    @contextmanager
    def writing(self, daemon: Daemon) -> Iterator[None]:
        done = threading.Event()

        def write() -> None:
            while not done.is_set():
                self.begun += 1
                pairs = ((name, self.value(name, self.begun)) for name in self.names)
                words = itertools.chain.from_iterable(pairs)
                if daemon.cli("--timeout", 300, "mset", *words).returncode == 0:
                    self.acknowledged = self.begun

        with ThreadPoolExecutor(1) as pool:
            before = self.acknowledged
            writer = pool.submit(write)
            try:
                wait_until(lambda: self.acknowledged > before or writer.done(), "a write")
                yield
            finally:
                done.set()
                writer.result()
