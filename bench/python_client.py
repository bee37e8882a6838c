"""Times the Python clients against redis-py and diskcache, which take turns in one run.

    PYTHONPATH=build/python /usr/bin/python3 bench/python_client.py
"""

import argparse
import asyncio
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import diskcache
import redis
import redis.asyncio

import larder
import larder.aio

VALUE = b"v" * 64
TTL = 3600
START_SECONDS = 30
# Beside a busy thread, a call that lets go of the GIL takes milliseconds.
CONTENDED_CALLS = 40
# Two kinds of hit differ so little that telling them apart takes a longer round.
HIT_REPEATS = 20
TASKS = 50
PACED_CALLS = 200
PAUSE_SECONDS = 0.001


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


async def time_awaited_gets(store: Any, keys: list[str]) -> float:
    get = store.get
    start = time.perf_counter()
    for key in keys:
        if await get(key) is None:
            raise SystemExit(f"{store!r} has lost {key}")
    return (time.perf_counter() - start) / len(keys)


async def time_awaited_sets(store: Any, keys: list[str]) -> float:
    start = time.perf_counter()
    for key in keys:
        await store.set(key, VALUE, TTL)
    return (time.perf_counter() - start) / max(len(keys), 1)


async def time_sets_from_tasks(store: Any, keys: list[str]) -> float:
    start = time.perf_counter()
    await asyncio.gather(*(time_awaited_sets(store, keys[task::TASKS]) for task in range(TASKS)))
    return (time.perf_counter() - start) / len(keys)


async def time_paced_sets(store: Any, keys: list[str]) -> float:
    """The server has gone to sleep before each."""
    times = []
    for key in keys[:PACED_CALLS]:
        await asyncio.sleep(PAUSE_SECONDS)
        times.append(await time_awaited_sets(store, [key]))
    return statistics.median(times)


AWAITED_ROWS = {
    "await get": time_awaited_gets, "await set": time_awaited_sets,
    f"await set, {TASKS} tasks": time_sets_from_tasks, "await set, paced": time_paced_sets,
}
Measure = Callable[[list[str]], float]


def comparisons(
    stores: dict[str, Any], awaited: dict[str, Any], run: Callable[[Any], Any], keys: list[str]
) -> Iterator[tuple[str, dict[str, Measure]]]:
    """Each row's contestants. The ratios are to the first."""
    def in_loop(measure: Callable[[Any, list[str]], Any], store: Any) -> Measure:
        return lambda chosen: float(run(measure(store, chosen)))

    for row, blocking in ROWS.items():
        yield row, {name: partial(blocking, store) for name, store in stores.items()}
    awaited_gets = in_loop(time_awaited_gets, awaited["larder"])
    yield "hit", {
        "get": lambda chosen: time_gets(stores["larder"], chosen * HIT_REPEATS),
        "await get": lambda chosen: awaited_gets(chosen * HIT_REPEATS),
    }
    for row, measure in AWAITED_ROWS.items():
        yield row, {name: in_loop(measure, store) for name, store in awaited.items()}

    @larder.cached(TTL, client=stores["larder"], name="shared")
    def plain(key: str) -> bytes:
        return VALUE

    @larder.cached(TTL, client=stores["larder"], name="shared")
    async def coroutine(key: str) -> bytes:
        return VALUE

    for key in keys:
        plain(key)
    yield "@cached hit", {
        "def": partial(time_gets, SimpleNamespace(get=plain)),
        "async def": in_loop(time_awaited_gets, SimpleNamespace(get=coroutine)),
    }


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


def open_stores(stack: ExitStack, larderd: str, folder: str) -> dict[str, Any]:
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
    # scripts/unpack-tools puts the servers there.
    os.environ["PATH"] += f":{Path(__file__).resolve().parents[1]}/build-tools"

    keys = [f"key:{number:012}" for number in range(options.keys)]
    zipf = [rank ** -0.99 for rank in range(1, len(keys) + 1)]
    chance = random.Random(1)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="larder-", dir="/dev/shm"))
        stores = open_stores(stack, options.larderd, folder)
        for store in stores.values():
            time_sets(store, keys)
        run = stack.enter_context(asyncio.Runner()).run
        theirs = redis.asyncio.Redis(unix_socket_path=f"{folder}/redis.sock")
        stack.callback(run, theirs.connection_pool.disconnect())
        awaited = {"larder": larder.aio.Client(f"{folder}/larder.sock"), "redis": theirs}

        for row, contestants in comparisons(stores, awaited, run, keys):
            times: dict[str, list[float]] = {name: [] for name in contestants}
            for _ in range(options.rounds):
                chosen = chance.choices(keys, zipf, k=options.calls)
                # In any order, since the first also warms the processor's caches for the others.
                for name, measure in chance.sample(list(contestants.items()), len(contestants)):
                    times[name].append(measure(chosen))
            medians = {name: statistics.median(rounds) for name, rounds in times.items()}
            first = next(iter(medians.values()))
            print(f"{row:20}", *(
                f"{name} {median * 1e9:,.0f} ns ({median / first:.2f}x) "
                for name, median in medians.items()))


if __name__ == "__main__":
    main()
