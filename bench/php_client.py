"""Times the PHP extension against APCu, and against phpredis in requests to php-fpm.

    /usr/bin/python3 bench/php_client.py --valkey /path/to/valkey-server [--busy 4]
"""

import argparse
import errno
import os
import random
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

PROGRAMS = Path(__file__).resolve().parent / "php"
START_SECONDS = 30
# Without php.ini, and with the opcode cache that a server would have.
COMMON = [
    "zend_extension=opcache", "opcache.enable_cli=1", "opcache.file_update_protection=0",
    "include_path=/usr/share/php", "memory_limit=512M",
]
# Room and slots for every key, so that APCu is at its best.
APCU = ["extension=apcu", "apc.enable_cli=1", "apc.shm_size=256M", "apc.entries_hint=65536"]
# By default phpredis spends a round trip on checking a persistent connection.
REDIS = ["extension=igbinary", "extension=redis", "redis.pconnect.echo_check_liveness=0"]
REQUESTS = {
    "50 reads": {"writes": 0, "batch": 0},
    "50 reads, 2 writes": {"writes": 2, "batch": 0},
    "1 read of 50, 2 writes": {"writes": 2, "batch": 1},
}
BEGIN_REQUEST, PARAMS, STDIN = 1, 4, 5
FASTCGI_HEADER = struct.Struct(">BBHHBx")

# Takes a seed, and gives nanoseconds.
Measure = Callable[[int], float]


@contextmanager
def running(command: list[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            # Only if it is asked to stop does php-fpm end its workers.
            process.terminate()


def serve(stack: ExitStack, command: list[str], path: str) -> None:
    server = stack.enter_context(running(command, stdout=subprocess.DEVNULL))
    deadline = time.monotonic() + START_SECONDS
    while True:
        with socket.socket(socket.AF_UNIX) as probe:
            # larderd's socket is of another type.
            if probe.connect_ex(path) in (0, errno.EPROTOTYPE):
                return
        if server.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"{command[0]} did not start")
        time.sleep(0.02)


def php_options(settings: list[str]) -> list[str]:
    return ["-n", *(word for setting in COMMON + settings for word in ("-d", setting))]


def read_line(php: "subprocess.Popen[str]") -> str:
    assert php.stdout
    return php.stdout.readline().strip()


def time_calls(php: "subprocess.Popen[str]", row: str, seed: int) -> float:
    print(seed, row, file=php.stdin, flush=True)
    return float(read_line(php))


def request(path: str, query: dict[str, object]) -> None:
    """On a new connection, as nginx makes by default."""
    def record(kind: int, body: bytes = b"") -> bytes:
        return FASTCGI_HEADER.pack(1, kind, 1, len(body), 0) + body

    parameters = {
        b"SCRIPT_FILENAME": bytes(PROGRAMS / "request.php"), b"REQUEST_METHOD": b"GET",
        b"QUERY_STRING": urlencode(query).encode(),
    }
    pairs = b"".join(
        struct.pack(">BI", len(name), len(value) | 1 << 31) + name + value
        for name, value in parameters.items())
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(record(BEGIN_REQUEST, struct.pack(">HB5x", 1, 0))
                           + record(PARAMS, pairs) + record(PARAMS) + record(STDIN))
        answer = b"".join(iter(partial(connection.recv, 65536), b""))
    if b"\r\n\r\ndone" not in answer:
        raise SystemExit(f"A request failed: {answer!r}")


def time_requests(path: str, query: dict[str, object], count: int, seed: int) -> float:
    start = time.perf_counter_ns()
    for number in range(count):
        request(path, {**query, "seed": seed * count + number})
    return (time.perf_counter_ns() - start) / count


def compare(row: str, contestants: dict[str, Measure], rounds: int) -> None:
    """Prints the medians, and their ratios to the first contestant's."""
    chance = random.Random(row)
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for seed in range(rounds):
        for name in chance.sample(list(contestants), len(contestants)):
            times[name].append(contestants[name](seed))
    medians = {name: statistics.median(each) for name, each in times.items()}
    first = next(iter(medians.values()))
    print(f"{row:24}", *(
        f"{name} {median:,.0f} ns ({median / first:.2f}x) " for name, median in medians.items()),
        flush=True)


def compare_calls(options: argparse.Namespace, larder: list[str]) -> None:
    engines = {"apcu": APCU, "larder": larder, "apcu-default": [*APCU, "apc.serializer=default"]}
    program = [str(word) for word in (PROGRAMS / "calls.php", options.keys, options.calls)]
    with ExitStack() as stack:
        started = {
            name: stack.enter_context(running(
                ["php", *php_options(settings), *program],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for name, settings in engines.items()}
        (rows,) = {read_line(php) for php in started.values()}
        for row in rows.split(";"):
            if options.only in row:
                contestants: dict[str, Measure] = {
                    name: partial(time_calls, php, row) for name, php in started.items()}
                compare(row, contestants, options.rounds)


def compare_requests(options: argparse.Namespace, larder: list[str], folder: str) -> None:
    valkey = f"{folder}/valkey.sock"
    pools = {}
    with ExitStack() as stack:
        serve(stack, [options.valkey, "--port", "0", "--unixsocket", valkey, "--save", "",
                      "--dir", folder], valkey)
        for name, settings in {"apcu": APCU, "larder": larder, "phpredis": REDIS}.items():
            pools[name] = f"{folder}/{name}-fpm.sock"
            config = Path(folder, f"{name}.conf")
            config.write_text(
                f"[global]\nerror_log = {folder}/fpm.log\nlog_level = warning\n"
                f"[www]\nlisten = {pools[name]}\npm = static\npm.max_children = 1\n")
            serve(stack, [options.fpm, *php_options(settings), "--nodaemonize",
                          "--allow-to-run-as-root", "--fpm-config", str(config)], pools[name])
            request(pools[name], {"redis": valkey, "fill": 1})
        for row, query in REQUESTS.items():
            if options.only in row:
                contestants: dict[str, Measure] = {
                    name: partial(time_requests, path, {"redis": valkey, **query}, options.requests)
                    for name, path in pools.items()}
                compare(row, contestants, options.rounds)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--larderd", default="build/bin/larderd")
    parser.add_argument("--extension", default="build/lib/php/larder.so")
    parser.add_argument("--valkey", default="valkey-server", help="or redis-server")
    parser.add_argument("--fpm", default="php-fpm8.2")
    parser.add_argument("--keys", type=positive, default=10_000)
    parser.add_argument("--calls", type=positive, default=10_000, help="in a round")
    parser.add_argument("--requests", type=positive, default=200, help="in a round")
    parser.add_argument("--rounds", type=positive, default=9)
    parser.add_argument("--busy", type=int, default=0, help="CPU-bound processes to run meanwhile")
    parser.add_argument("--only", default="", help="the rows whose names have this text")
    options = parser.parse_args()
    # scripts/unpack-tools puts the servers there.
    os.environ["PATH"] += f":{Path(__file__).resolve().parents[1]}/build-tools"

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="larder-", dir="/dev/shm"))
        path = f"{folder}/larder.sock"
        serve(stack, [options.larderd, "--socket", path, "--segment", f"{folder}/segment",
                      "--dir", f"{folder}/state", "--maxmemory", "256mb",
                      "--maxmemory-policy", "allkeys-lru"], path)
        for _ in range(options.busy):
            stack.enter_context(running([sys.executable, "-c", "while True: pass"]))
        larder = [f"extension={Path(options.extension).resolve()}", f"larder.socket={path}",
                  "larder.prefix=shop:", "larder.timeout_ms=30000"]
        compare_calls(options, larder)
        compare_requests(options, larder, folder)


if __name__ == "__main__":
    main()
