"""Times the Python client against redis-py and diskcache, which take turns in one run.

    PYTHONPATH=build/python /usr/bin/python3 bench/python_client.py
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import diskcache
import redis

import larder

VALUE = b"v" * 64
TTL = 3600
START_SECONDS = 30
# Beside a busy thread, a call that lets go of the GIL takes milliseconds.
CONTENDED_CALLS = 40


def time_gets(store: Any, keys: list[str]) -> float:
    get = store.get
    start = time.perf_counter()
    for key in keys:
        if get(key) is None:
            raise SystemExit(f"{store!r} has lost {key}")
    return (time.perf_counter() - start) / len(keys)


def time_sets(store: Any, keys: list[str]) -> float:
    start = time.perf_counter()
    for key in keys:
        store.set(key, VALUE, TTL)
    return (time.perf_counter() - start) / len(keys)


def time_gets_beside_busy_thread(store: Any, keys: list[str]) -> float:
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        # Long enough for the threads to take turns, however fast the store is.
        times, end = [], time.monotonic() + 0.1
        while time.monotonic() < end:
            times.append(time_gets(store, keys[:CONTENDED_CALLS]))
        return statistics.mean(times)
    finally:
        done.set()
        thread.join()


ROWS = {"get": time_gets, "set": time_sets, "get, busy thread": time_gets_beside_busy_thread}


@contextmanager
def serving(command: list[str], ping: Callable[[], object]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while True:
                try:
                    ping()
                    break
                except (larder.Unavailable, redis.ConnectionError):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit(f"{command[0]} did not start") from None
                    time.sleep(0.02)
            yield
        finally:
            server.kill()


def open_stores(stack: ExitStack, larderd: str) -> dict[str, Any]:
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="larder-", dir="/dev/shm"))
    ours = stack.enter_context(larder.Client(f"{folder}/larder.sock", lazy_connect=True))
    theirs = redis.Redis(unix_socket_path=f"{folder}/redis.sock")
    stack.enter_context(serving(
        [larderd, "--socket", f"{folder}/larder.sock", "--segment", f"{folder}/segment",
         "--dir", f"{folder}/state", "--maxmemory", "256mb"], ours.ping))
    stack.enter_context(serving(
        ["redis-server", "--port", "0", "--unixsocket", f"{folder}/redis.sock", "--save", "",
         "--dir", folder], theirs.ping))
    files = stack.enter_context(diskcache.Cache(f"{folder}/diskcache"))
    return {"larder": ours, "redis": theirs, "diskcache": files}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--larderd", default="build/bin/larderd")
    parser.add_argument("--keys", type=positive, default=10_000)
    parser.add_argument("--calls", type=positive, default=5_000, help="for each store in a round")
    parser.add_argument("--rounds", type=positive, default=9)
    options = parser.parse_args()

    keys = [f"key:{number:012}" for number in range(options.keys)]
    zipf = [rank ** -0.99 for rank in range(1, len(keys) + 1)]
    chance = random.Random(1)
    with ExitStack() as stack:
        stores = open_stores(stack, options.larderd)
        for store in stores.values():
            time_sets(store, keys)
        for row, measure in ROWS.items():
            times: dict[str, list[float]] = {name: [] for name in stores}
            for _ in range(options.rounds):
                chosen = chance.choices(keys, zipf, k=options.calls)
                for name, store in stores.items():
                    times[name].append(measure(store, chosen))
            medians = {name: statistics.median(rounds) for name, rounds in times.items()}
            print(f"{row:18}", *(
                f"{name} {median * 1e9:,.0f} ns ({median / medians['larder']:.1f}x) "
                for name, median in medians.items()))


if __name__ == "__main__":
    main()
